"""The service's destinations."""

from contextlib import ExitStack, closing

import pyarrow as pa

from streamgom.config import Config
from streamgom.cost.candidates import candidates, check_workload
from streamgom.cost.journal import open_journal
from streamgom.cost.review import Reviewer
from streamgom.cost.tuning import tuner
from streamgom.errors import StateError
from streamgom.sink.base import Description, Sink
from streamgom.sink.destinations import open_sink
from streamgom.sink.routing import Routing


class Stores:
    """With `to`, every sink takes every row. With `choose`, a `Routing` says which does."""

    def __init__(self, config: Config, description: Description) -> None:
        check_workload(config, description.schema.names)
        self._reviewer: Reviewer | None = None
        destinations = candidates(config)
        destinations |= {each: each for each in config.sink.to if each not in destinations.values()}
        with ExitStack() as stack:
            if len(config.sink.choose) > 1:
                journal = stack.enter_context(open_journal(config))
                self._reviewer = stack.enter_context(closing(Reviewer(config, journal)))
            layout = self._reviewer.tuning if self._reviewer else tuner(config)
            self.sinks: dict[str, Sink] = {}
            for name, destination in destinations.items():
                sink = open_sink(destination, description, config.sink, layout)
                stack.enter_context(closing(sink))
                self.sinks[name] = _Watched(sink, name, self._reviewer) if self._reviewer else sink
            #: For a reducer that has no checkpoint.
            self.first = self._reviewer.first() if self._reviewer else Routing.always(*self.sinks)
            self._cleanup = stack.pop_all()

    def restore(self, text: str) -> Routing:
        """The placement in a checkpoint. Rows since then must go where they went before."""
        stored = Routing.from_text(text)
        if self._reviewer is None:
            return self.first
        if len(stored.latest) > 1:
            raise StateError(
                f"the pipeline wrote every row to each of {' and '.join(stored.latest)}, so "
                "`query` on sink.choose would give them twice; go back to sink.to, or start a "
                "pipeline with another name and other stores"
            )
        if missing := {store for (store,) in stored.targets} - self.sinks.keys():
            raise StateError(
                f"the pipeline has written to {' and '.join(sorted(missing))}, which sink.choose "
                "no longer lists; list it again, and set workload.store to stop writing to it"
            )
        return stored

    def review(self, routing: Routing, now: float) -> str | None:
        """The change of store to log, if one is due. `now` is in seconds, on any steady clock."""
        return self._reviewer.review(routing, now) if self._reviewer else None

    def close(self) -> None:
        self._cleanup.close()


class _Watched(Sink):
    def __init__(self, sink: Sink, store: str, reviewer: Reviewer) -> None:
        self._sink, self._store, self._reviewer = sink, store, reviewer
        self.batched = sink.batched

    def put(self, name: str, rows: pa.Table) -> None:
        for batch in rows.to_batches():
            self._reviewer.note(self._store, batch)
        self._sink.put(name, rows)
        for batch in rows.to_batches():
            self._reviewer.count(batch)

    def put_open(self, rows: pa.Table) -> None:
        self._sink.put_open(rows)
