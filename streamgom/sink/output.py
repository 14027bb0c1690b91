"""Where a run on files writes: staged for every destination, and published at the end."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, closing, contextmanager
from pathlib import Path

import pyarrow as pa

from streamgom.config.sink import SinkSettings
from streamgom.errors import ConfigError, StateError
from streamgom.model.arrays import as_numpy
from streamgom.sink.base import Description, Store
from streamgom.sink.destinations import (
    is_store,
    open_events_store,
    open_store,
    open_write_only,
    refuse_repeats,
)
from streamgom.sink.layout import Tuner
from streamgom.sink.metadata import Metadata
from streamgom.sink.publishing.contract import FileStore
from streamgom.sink.publishing.staging import FileStaging
from streamgom.sink.runs import Mode, Run, Staging
from streamgom.sink.spool import WriteOnlyStaging
from streamgom.sink.upserting.contract import UpsertStore
from streamgom.sink.upserting.staging import UpsertStaging


class _Stream:
    """One kind of rows, results or labelled events, and the destinations that get them."""

    def __init__(self, stagings: list[Staging]) -> None:
        self.stagings = stagings
        self.open_rows: pa.RecordBatch | None = None
        self.span: tuple[int, int] | None = None

    def write(self, rows: pa.RecordBatch) -> None:
        if len(rows):
            self._widen_span(rows)
            for staging in self.stagings:
                staging.write(rows)

    def replace(self, removed: pa.Table, added: pa.Table) -> None:
        for staging in self.stagings:
            staging.replace(removed, added)

    def keep(self, open_rows: pa.RecordBatch | None) -> None:
        self.open_rows = open_rows
        if open_rows:
            self._widen_span(open_rows)

    def _widen_span(self, rows: pa.RecordBatch) -> None:
        first, last = int(as_numpy(rows["start"]).min()), int(as_numpy(rows["end"]).max())
        earlier = self.span or (first, last)
        self.span = min(first, earlier[0]), max(last, earlier[1])


class Output:
    """Nothing given to it is visible before its context ends without an error."""

    def __init__(self, results: list[Staging], events: list[Staging]) -> None:
        #: The stores of results, and that of labelled events.
        self.stores: list[Store] = []
        self.events_store: Store | None = None
        #: What the run that this one goes on from gave to `keep`.
        self.state: bytes | None = None
        #: Each is shown every batch of final results.
        self.watchers: list[Callable[[pa.RecordBatch], None]] = []
        #: Records of `metadata` to delete once all is published.
        self.obsolete: list[str] = []
        self._results, self._events = _Stream(results), _Stream(events)
        self._kept: bytes | None = None
        self._rejected = False

    @property
    def metadata(self) -> Metadata:
        """That of the store whose state counts."""
        return next(filter(None, [*self.stores, self.events_store])).metadata

    @property
    def rejected_at(self) -> list[str]:
        places = [staging.rejected_at for staging in self._results.stagings if self._rejected]
        return [place for place in places if place]

    def write(self, rows: pa.RecordBatch) -> None:
        """Final results. Files are largest if they come roughly in time order."""
        self._results.write(rows)
        for watch in self.watchers if len(rows) else ():
            watch(rows)

    def write_events(self, rows: pa.RecordBatch) -> None:
        self._events.write(rows)

    def replace(self, removed: pa.Table, added: pa.Table) -> None:
        """As `Corrector.replace`, for results that earlier incremental runs have closed.

        It comes before the rows that this run writes, which may have the same ids.
        """
        self._results.replace(removed, added)

    def replace_events(self, removed: pa.Table, added: pa.Table) -> None:
        self._events.replace(removed, added)

    def withdraw(self, rows: pa.Table) -> None:
        """Take back open results of the last run whose ids are gone."""
        for staging in self._results.stagings if len(rows) else ():
            staging.withdraw(rows)

    def reject(self, rows: pa.RecordBatch) -> None:
        """Records that were not read: `file`, `line`, `position`, `reason` and `record`."""
        if len(rows):
            self._rejected = True
            for staging in self._results.stagings:
                staging.reject(rows)

    def keep(
        self, state: bytes, open_rows: pa.RecordBatch, open_events: pa.RecordBatch | None = None
    ) -> None:
        """A state for the next run to go on from, and the open rows that it will replace."""
        self._kept = state
        self._results.keep(open_rows)
        self._events.keep(open_events)

    def _publish(self, input_id: str | None, generation: int) -> None:
        streams = [self._results, self._events]
        for stream in streams:
            run = Run(input_id, 0 if self._kept is None else generation + 1, stream.span)
            for staging in stream.stagings:
                # Labelled events need no copy of a state that is kept with the results.
                spared = stream is self._events and self.stores
                staging.finish(run, None if spared else self._kept, stream.open_rows)
        # The first store's state is the one that counts, so it goes last. After a kill, the next
        # run does this generation again, and the others take that as a repeat.
        stagings = [staging for stream in streams for staging in stream.stagings]
        stagings.sort(key=lambda staging: isinstance(staging, WriteOnlyStaging))
        for staging in reversed(stagings):
            staging.publish()
        for name in self.obsolete:
            self.metadata.delete(name)


@contextmanager
def open_output(
    destinations: Sequence[str | Path],
    description: Description,
    settings: SinkSettings,
    *,
    input_id: str | None,
    mode: Mode,
    layout: Tuner | None = None,
    events: Description | None = None,
) -> Iterator[Output]:
    """`input_id` tells a repeat of an earlier run from another run; `None` never repeats.

    With `events`, labelled events of that description go to `settings.events_to`.
    """
    events_to = settings.events_to if events else None
    refuse_repeats([*destinations, events_to])
    with ExitStack() as stack:
        results: list[Staging] = []
        labelled: list[Staging] = []
        output = Output(results, labelled)
        stored: list[tuple[Store, Staging]] = []
        staging: Staging
        for destination in destinations:
            if is_store(destination):
                store = stack.enter_context(open_store(destination, settings))
                staging = _stage(store, description, input_id, mode, layout)
                stored.append((store, staging))
                output.stores.append(store)
            else:
                sink = open_write_only(destination, description, settings)
                staging = WriteOnlyStaging(stack.enter_context(closing(sink)))
            results.append(stack.enter_context(closing(staging)))
        if events and events_to:
            output.events_store = stack.enter_context(open_events_store(events_to, settings))
            staging = _stage(output.events_store, events, input_id, mode, None)
            labelled.append(stack.enter_context(closing(staging)))
            stored.append((output.events_store, staging))
        generation, output.state = _resume(stored) if mode == "append" else (0, None)
        yield output
        output._publish(input_id, generation)


def _stage(
    store: Store, description: Description, input_id: str | None, mode: Mode, layout: Tuner | None
) -> Staging:
    """Raises `StateError` if the run may not write there."""
    if isinstance(store, FileStore):
        return FileStaging(store, description, input_id, mode, layout)
    assert isinstance(store, UpsertStore), "a store keeps one of the two contracts"
    return UpsertStaging(store, description, mode)


def _resume(stored: list[tuple[Store, Staging]]) -> tuple[int, bytes | None]:
    """The generation and the state to go on from."""
    if not stored:
        raise ConfigError("--incremental keeps its state with the results; name a store in --to")
    generations = [staging.previous.generation if staging.previous else 0 for _, staging in stored]
    (first, staging), generation = stored[0], generations[0]
    for (store, _), other in zip(stored, generations, strict=True):
        if other not in (generation, generation + 1):
            raise StateError(
                f"{store.address} and {first.address} hold different incremental runs; list the "
                "destinations of the last run, or start again with --overwrite"
            )
    if not staging.previous or not generation:
        return 0, None
    if (state := first.metadata.load(staging.previous.state_name)) is None:
        raise StateError(
            f"{first.address}: the state of the last incremental run is missing; "
            "start again with --overwrite"
        )
    return generation, state
