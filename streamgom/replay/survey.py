"""Reading what is new in some files once, to learn its times before anything is sent."""

from collections.abc import Callable, Mapping, Sequence
from concurrent.futures import CancelledError, ThreadPoolExecutor
from dataclasses import dataclass, field
from itertools import compress

import numpy as np

from streamgom.config import Config
from streamgom.config.base import core_count, micros
from streamgom.consumers.clock import WINDOW
from streamgom.errors import InputError, StateError, StreamgomError
from streamgom.model.advice import rebuild_command
from streamgom.model.arrays import as_numpy
from streamgom.model.events import BEFORE_ALL, NEVER, TIME, Int64s
from streamgom.model.records import Block
from streamgom.model.times import show_time
from streamgom.replay.catalog import Catalog, Known, Unread, digest
from streamgom.replay.epochs import Addition, FileSplit, Scanned, Span, period_of
from streamgom.replay.sources import Source
from streamgom.sources.faults import naming_failures, raise_io_fault
from streamgom.sources.stored import Stored

#: A task holds a block of each file that it is in the middle of.
BLOCK_BYTES = 2 << 20
SAMPLES_PER_BLOCK = 32
_NO_TIMES = np.empty(0, np.int64)


@dataclass
class Survey:
    config: Config
    #: The earliest time that is sure to be taken in.
    floor: int
    #: Whether files are being watched. Lines added to a known one are then live traffic, whose
    #: lateness is for the pipeline to judge: refusing one would block the rest of the file.
    watching: bool
    #: Is called for every block, on any thread.
    beat: Callable[[], None]
    #: Set from another thread to make `run` give up.
    cancelled: bool = False
    #: The first time that the pipeline takes for a wrong clock's.
    future: int = NEVER

    additions: list[Addition] = field(default_factory=list)
    #: The catalog's entries that have changed.
    entries: dict[int, Known] = field(default_factory=dict)
    #: By file name.
    refused: dict[str, StreamgomError] = field(default_factory=dict)
    waiting: list[str] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)

    @property
    def block_bytes(self) -> int:
        return min(BLOCK_BYTES, self.config.ingest.task_max_size // 8, self.config.run.memory // 64)

    def run(self, sources: Sequence[Source], entries: Mapping[int, Known]) -> None:
        catalog, lateness = Catalog(entries), micros(self.config.input.lateness)
        with ThreadPoolExecutor(self.config.run.threads or core_count(), "survey") as pool:

            def read(found: list[Unread]) -> list[Unread]:
                return list(compress(found, pool.map(self._take, found)))

            waiting = catalog.read_new(
                sources,
                read,
                lambda: period_of(self.additions, self.future)[1] - lateness,
                self.refuse,
            )
        self.waiting = [unread.source.stored.name for unread in waiting]
        self.entries = {
            n: known for n, known in catalog.entries.items() if known is not entries.get(n)
        }
        self.additions.sort(key=lambda addition: (addition.split.rank, addition.blocks[0].span))

    def refuse(self, stored: Stored, error: StreamgomError) -> None:
        """An I/O fault ends the survey instead: an epoch without the file would make it too old."""
        raise_io_fault(error)
        self.refused[stored.name] = error

    def _take(self, unread: Unread) -> bool:
        source = unread.source
        try:
            with naming_failures(source.stored.name):
                blocks = self._scan(unread)
        except (InputError, StateError) as error:
            self.refuse(source.stored, error)
            return False
        self.warnings += source.file.warnings
        if blocks:
            split = FileSplit(unread.number, source.stored.name, source.file.rank, ())
            self.additions.append(Addition(split, blocks, source.seekable))
        return True

    def _scan(self, unread: Unread) -> list[Scanned]:
        blocks: list[Scanned] = []
        name, readable, reason = unread.source.stored.name, False, None
        first, last, ahead = NEVER, BEFORE_ALL, 0
        for block in unread.blocks(self.block_bytes):
            if self.cancelled:
                raise CancelledError
            self.beat()
            decoded = block.decode()
            readable |= bool(len(decoded.events) or decoded.filtered)
            reason = reason or next(iter(decoded.rejects["reason"][:1].to_pylist()), None)
            times = np.sort(as_numpy(decoded.events[TIME])) if len(decoded.events) else _NO_TIMES
            if len(times):
                first, last = min(first, int(times[0])), max(last, int(times[-1]))
                ahead += int(np.count_nonzero(times >= self.future))
            before = blocks[-1].span.latest if blocks else BEFORE_ALL
            if scanned := _describe(block, times, before, self.future):
                blocks.append(scanned)
        if reason and not readable and not unread.known:
            raise InputError(
                f"{name}: no record could be read as {unread.source.file.description}; the first "
                f"failed with: {reason}. Check `format`, `key` and `time` in [input]"
            )
        if first < self.floor:
            if not (self.watching and unread.known):
                raise self._too_old(name, first, last)
            self.warnings.append(
                f"{name}: new lines from {show_time(first)} may be counted as late"
            )
        if ahead:
            self.warnings.append(
                f"{name}: {ahead:,} of its events are from the future, up to {show_time(last)}. "
                "They go to the dead letters, unless all the input is ahead; check that host's "
                "clock, and input.timezone"
            )
        return blocks

    def _too_old(self, name: str, first: int, last: int) -> StateError:
        config = self.config
        if last < self.floor:
            cure = f"run {rebuild_command(config, first, last + 1, [name])}"
        else:  # it bears on results that are still open
            cure = f"stop the service, and run {rebuild_command(config, first, None, [name])}"
        return StateError(
            f"{name} has an event at {show_time(first)}, but the pipeline takes nothing before "
            f"{show_time(self.floor)}. To take it in, {cure}; for times that have no results "
            "yet, `streamgom run` serves too. If files come this much out of step, "
            f"{'raise' if config.repair.within else 'set'} repair.within"
        )


def _describe(block: Block, times: Int64s, time_before: int, future: int) -> Scanned | None:
    records = block.records()
    if not len(records):
        return None
    earliest, latest = (int(times[0]), int(times[-1])) if len(times) else (time_before,) * 2
    span = Span(int(records.positions[0]), digest(records, 0), block.stop, earliest, latest)
    strays = min(WINDOW // 2, len(times) // 100)
    steps = np.linspace(strays, len(times) - 1 - strays, min(len(times), SAMPLES_PER_BLOCK))
    nbytes = int((records.ends - records.starts).sum()) + len(records)
    past, ahead = np.split(times, [times.searchsorted(future)])
    highest = np.concatenate([past[-WINDOW:], ahead[-WINDOW:]])
    return Scanned(span, nbytes, len(records), times[steps.astype(np.int64)], highest)
