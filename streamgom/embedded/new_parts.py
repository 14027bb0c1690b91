"""The unread part of a file, as the input of an incremental run."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np

from streamgom.consumers.clock import Clock
from streamgom.errors import StateError
from streamgom.model.arrays import as_arrow, as_numpy, with_column
from streamgom.model.events import BEFORE_ALL, TIME, Int64s
from streamgom.model.records import Block, Decoded, Records
from streamgom.model.times import show_time
from streamgom.replay.catalog import Unread


@dataclass(frozen=True)
class Limits:
    #: Events before this time are refused, and those before the watermark are late.
    earliest: int
    watermark: int
    #: The first time that only a wrong clock can have stamped.
    future: int
    repairing: bool


@dataclass(frozen=True)
class Seen:
    """A block's times. A few stamps far ahead do not move a clock."""

    first: int
    clock: int
    #: The clock that its stamps reach without those from the future.
    past_clock: int
    late: int


class NewPart:
    """An `InputFile` that refuses events that are too old, and records how far time has come."""

    def __init__(self, unread: Unread, limits: Limits) -> None:
        file = unread.source.file
        self.name, self.size, self.rank = file.name, file.size, file.rank
        self.description = file.description
        self.seen: list[Seen] = []
        self._unread, self._limits = unread, limits

    @property
    def warnings(self) -> Sequence[str]:
        return self._unread.source.file.warnings

    def blocks(self, block_bytes: int, start: int = 0, growing: bool = False) -> Iterator[Block]:
        """The catalog decides where to start, and whether the file is growing."""
        for block in self._unread.blocks(block_bytes):
            yield _NewBlock(block, self, block.stop, block.stored_bytes)

    def check(self, decoded: Decoded) -> Decoded:
        if len(decoded.events):
            self.seen.append(self._see(as_numpy(decoded.events[TIME])))
        if markers := decoded.markers:
            # One whose time is unknown stands before all events, and so before the watermark too.
            raised = as_arrow(np.maximum(as_numpy(markers[TIME]), self._limits.watermark))
            markers = with_column(markers, TIME, raised)
        lines = as_arrow(as_numpy(decoded.rejects["line"]) + self._unread.lines)
        rejects = with_column(decoded.rejects, "line", lines)
        return replace(decoded, rejects=rejects, markers=markers)

    def _see(self, times: Int64s) -> Seen:
        first, limits = int(times.min()), self._limits
        if first < limits.earliest:
            cure = "raise" if limits.repairing else "set"
            raise StateError(
                f"{self.name} has a new event at {show_time(first)}, but the destination's results "
                f"are closed up to {show_time(limits.earliest)}. Nothing was changed. Leave the "
                "file out, or run all the files again with --overwrite. To take such files in from "
                f"then on, {cure} repair.within (--repair-within)"
            )
        clock = past_clock = _clock_of(times)
        if clock >= limits.future:
            past_clock = _clock_of(times[times < limits.future])
        late = np.count_nonzero(times < limits.watermark) if first < limits.watermark else 0
        return Seen(first, clock, past_clock, int(late))


def _clock_of(times: Int64s) -> int:
    return Clock().after(times, 0)[0].time if len(times) else BEFORE_ALL


@dataclass(frozen=True)
class _NewBlock:
    block: Block
    part: NewPart
    stop: int
    stored_bytes: int

    @property
    def layout(self) -> bytes:
        return self.block.layout

    def records(self) -> Records:
        return self.block.records()

    def decode(self) -> Decoded:
        return self.part.check(self.block.decode())
