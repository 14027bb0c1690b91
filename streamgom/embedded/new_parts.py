"""The unread part of a file, as the input of an incremental run."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np

from streamgom.consumers.clock import Clock
from streamgom.errors import StateError
from streamgom.model.arrays import as_arrow, as_numpy
from streamgom.model.events import TIME
from streamgom.model.records import Block, Decoded, Records
from streamgom.model.times import show_time
from streamgom.replay.catalog import Unread


class NewPart:
    """An `InputFile` that refuses events before `watermark`, and records how far time has come."""

    def __init__(self, unread: Unread, watermark: int) -> None:
        file = unread.source.file
        self.name, self.size, self.rank = file.name, file.size, file.rank
        self.description = file.description
        #: The clock that each block reaches by itself, so that a few stamps far ahead do not count.
        self.clocks: list[int] = []
        self._unread, self._watermark = unread, watermark

    @property
    def warnings(self) -> Sequence[str]:
        return self._unread.source.file.warnings

    def blocks(self, block_bytes: int, start: int = 0, growing: bool = False) -> Iterator[Block]:
        """The catalog decides where to start, and whether the file is growing."""
        for block in self._unread.blocks(block_bytes):
            yield _NewBlock(block, self, block.stop, block.stored_bytes)

    def check(self, decoded: Decoded) -> Decoded:
        if len(decoded.events):
            times = as_numpy(decoded.events[TIME])
            if times.min() < self._watermark:
                raise StateError(
                    f"{self.name} has a new event at {show_time(int(times.min()))}, but the "
                    f"destination's results are closed up to {show_time(self._watermark)}. Nothing "
                    "was changed. Leave the file out, or run all the files again with --overwrite"
                )
            self.clocks.append(Clock().after(times, 0)[0].time)
        if markers := decoded.markers:
            # One whose time is unknown stands before all events, and so before the watermark too.
            raised = as_arrow(np.maximum(as_numpy(markers[TIME]), self._watermark))
            markers = markers.set_column(markers.schema.get_field_index(TIME), TIME, raised)
        rejects = decoded.rejects
        lines = as_arrow(as_numpy(rejects["line"]) + self._unread.lines)
        column = rejects.schema.get_field_index("line")
        return replace(decoded, rejects=rejects.set_column(column, "line", lines), markers=markers)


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
