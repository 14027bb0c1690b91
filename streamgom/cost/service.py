"""The service's stores, when the cost model chooses among them."""

from contextlib import ExitStack, closing

import pyarrow as pa

from streamgom.config import Config
from streamgom.cost.candidates import check_workload
from streamgom.cost.journal import open_journal
from streamgom.cost.review import Reviewer
from streamgom.cost.tuning import tuner
from streamgom.errors import StateError
from streamgom.model.advice import start_afresh
from streamgom.sink.base import Description, Sink
from streamgom.sink.pipelines import Claim
from streamgom.sink.routing import Routing
from streamgom.sink.stores import Stores


def open_planned_stores(
    config: Config, description: Description, events: Description | None, claim: Claim | None
) -> Stores:
    """With one candidate or none, the model only lays out the files."""
    check_workload(config, description.schema.names)
    if len(config.sink.choose) > 1:
        return ChosenStores(config, description, events, claim)
    return Stores(config.sink, description, events=events, claim=claim, layout=tuner(config))


class ChosenStores(Stores):
    """A `Routing` says which one takes a row."""

    def __init__(
        self,
        config: Config,
        description: Description,
        events: Description | None,
        claim: Claim | None,
    ) -> None:
        with ExitStack() as stack:
            journal = stack.enter_context(open_journal(config))
            self._reviewer = stack.enter_context(closing(Reviewer(config, journal)))
            layout = self._reviewer.tuning
            super().__init__(config.sink, description, events=events, claim=claim, layout=layout)
            stack.callback(super().close)
            for name in self.first.latest:
                self.sinks[name] = _Watched(self.sinks[name], name, self._reviewer)
            self.first = self._reviewer.first()
            self._closing = stack.pop_all()

    def restore(self, text: str) -> Routing:
        """Rows since the checkpoint must go where they went before."""
        stored = Routing.from_text(text)
        if len(stored.latest) > 1:
            raise StateError(
                f"the pipeline wrote every row to each of {' and '.join(stored.latest)}, so "
                "`query` on sink.choose would give them twice; go back to sink.to, or name "
                f"other stores, {start_afresh()}"
            )
        if missing := {store for (store,) in stored.targets} - self.sinks.keys():
            raise StateError(
                f"the pipeline has written to {' and '.join(sorted(missing))}, which sink.choose "
                "no longer lists; list it again, and set workload.store to stop writing to it"
            )
        return stored

    def review(self, routing: Routing, now: float) -> str | None:
        return self._reviewer.review(routing, now)

    def close(self) -> None:
        self._closing.close()


class _Watched(Sink):
    def __init__(self, sink: Sink, store: str, reviewer: Reviewer) -> None:
        self._sink, self._store, self._reviewer = sink, store, reviewer
        self.batched = sink.batched

    def put(self, name: str, rows: pa.Table) -> None:
        for batch in rows.to_batches():
            self._reviewer.record_periods(self._store, batch)
        self._sink.put(name, rows)
        for batch in rows.to_batches():
            self._reviewer.count(batch)

    def put_open(self, rows: pa.Table) -> None:
        self._sink.put_open(rows)
