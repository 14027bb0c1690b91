"""Where a run on files writes: staged for every destination, and published at the end."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, closing, contextmanager
from pathlib import Path

import pyarrow as pa

from streamgom.config.sink import SinkSettings
from streamgom.errors import ConfigError, StateError
from streamgom.model.arrays import as_numpy
from streamgom.sink.address import parse_address
from streamgom.sink.base import Description, Mode, Run, Staging, Store
from streamgom.sink.destinations import open_sink, open_store
from streamgom.sink.layout import Tuner
from streamgom.sink.spool import SinkStaging

_FILE_SUFFIXES = {".avro", ".csv", ".json", ".jsonl", ".ndjson", ".parquet", ".tsv"}


class Output:
    """Nothing given to it is visible before its context ends without an error."""

    def __init__(self, stagings: list[Staging], state: bytes | None) -> None:
        #: What the run that this one goes on from gave to `keep`.
        self.state = state
        #: Each is shown every batch of final results.
        self.watchers: list[Callable[[pa.RecordBatch], None]] = []
        self._stagings = stagings
        self._kept: bytes | None = None
        self._open_rows: pa.RecordBatch | None = None
        self._span: tuple[int, int] | None = None
        self._rejected = False

    def write(self, rows: pa.RecordBatch) -> None:
        """Final results. Files are largest if they come roughly in time order."""
        if len(rows):
            self._widen_span(rows)
            for staging in self._stagings:
                staging.write(rows)
            for watch in self.watchers:
                watch(rows)

    def reject(self, rows: pa.RecordBatch) -> None:
        """Records that were not read: `file`, `line`, `position`, `reason` and `record`."""
        if len(rows):
            self._rejected = True
            for staging in self._stagings:
                staging.reject(rows)

    def keep(self, state: bytes, open_rows: pa.RecordBatch) -> None:
        """A state for the next run to go on from, and the open results that it will replace."""
        self._kept, self._open_rows = state, open_rows
        if len(open_rows):
            self._widen_span(open_rows)

    @property
    def rejected_at(self) -> list[str]:
        places = [staging.rejected_at for staging in self._stagings if self._rejected]
        return [place for place in places if place]

    def _widen_span(self, rows: pa.RecordBatch) -> None:
        first, last = int(as_numpy(rows["start"]).min()), int(as_numpy(rows["end"]).max())
        earlier = self._span or (first, last)
        self._span = min(first, earlier[0]), max(last, earlier[1])

    def _publish(self, input_id: str | None, generation: int) -> None:
        run = Run(input_id, 0 if self._kept is None else generation + 1, self._span)
        for staging in self._stagings:
            staging.finish(run, self._kept, self._open_rows)
        # The first store's state is the one that counts, so it goes last. After a kill, the next
        # run does this generation again, and the others take that as a repeat.
        for staging in reversed(self._stagings):
            staging.publish()


@contextmanager
def open_output(
    destinations: Sequence[str | Path],
    description: Description,
    settings: SinkSettings,
    *,
    input_id: str | None,
    mode: Mode,
    layout: Tuner | None = None,
) -> Iterator[Output]:
    """`input_id` tells a repeat of an earlier run from another run; `None` never repeats."""
    refuse_repeats(destinations)
    _refuse_file_names(destinations)
    with ExitStack() as stack:
        stored: list[tuple[Store, Staging]] = []
        topics: list[Staging] = []
        for destination in destinations:
            if parse_address(destination).kind == "kafka":
                sink = stack.enter_context(closing(open_sink(destination, description, settings)))
                topics.append(stack.enter_context(closing(SinkStaging(sink))))
            else:
                store = stack.enter_context(open_store(destination, settings))
                staging = store.stage(description, input_id, mode, layout)
                stored.append((store, stack.enter_context(closing(staging))))
        generation, state = _resume(stored) if mode == "append" else (0, None)
        output = Output([staging for _, staging in stored] + topics, state)
        yield output
        output._publish(input_id, generation)


def refuse_repeats(destinations: Sequence[str | Path]) -> None:
    """Files in a folder inside another would count among the outer one's results."""
    places = sorted(parse_address(destination).place + "/" for destination in destinations)
    for number, outer in enumerate(places):
        for inner in places[number + 1 :]:
            if inner == outer or (inner.startswith(outer) and "cassandra://" not in outer):
                raise ConfigError(
                    f"{inner[:-1]} is, or is inside, {outer[:-1]}; give each a place of its own"
                )


def _refuse_file_names(destinations: Sequence[str | Path]) -> None:
    """`--to out.csv` would make a folder of that name, with Parquet files in it."""
    for address in map(parse_address, destinations):
        suffix = Path(address.name).suffix.lower()
        if not address.hosts and suffix in _FILE_SUFFIXES - {f".{address.kind}"}:
            raise ConfigError(
                f"{address}: a destination is a folder of Parquet files, or of Avro files after "
                "avro:; name a folder. `streamgom query FOLDER` then prints --csv or --json"
            )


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
    if (state := first.load(staging.previous.state_note)) is None:
        raise StateError(
            f"{first.address}: the state of the last incremental run is missing; "
            "start again with --overwrite"
        )
    return generation, state
