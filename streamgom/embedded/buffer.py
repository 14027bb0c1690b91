"""Where segments wait between reading and merging: in memory up to a budget, then on disk."""

import threading
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from streamgom.model.arrays import as_numpy, text_offsets
from streamgom.model.coding import CODED
from streamgom.model.events import TIME, Int64s
from streamgom.model.lists import Lists
from streamgom.sources.spill import Spilled, SpillFile

#: One event's time is sampled for about this share of the budget.
SAMPLES_IN_BUDGET = 4096
#: A slice has room for so many copies of plain text. Coded text is copied once, if a job reads it.
_COPIES_OF_TEXT = 3


@dataclass(frozen=True)
class Handle:
    """Stands for a segment in the buffer, and tells when its events happened."""

    number: int
    first: int
    last: int
    #: What it counts for in a slice.
    nbytes: int
    sampled_times: Int64s


class SegmentBuffer:
    """Thread-safe."""

    def __init__(self, budget: int, folder: Path | None = None) -> None:
        self._budget = budget
        self._spill = SpillFile(folder, "name another folder with --spill")
        self._lock = threading.Lock()
        self._held: dict[int, Lists | Spilled] = {}
        self._count = self._in_memory = 0

    @property
    def spilled_bytes(self) -> int:
        return self._spill.nbytes

    def put(self, segment: Lists) -> Handle:
        """Keep a copy of the segment that holds only its own rows."""
        segment = segment.coded()
        held, nbytes = segment.nbytes, segment.nbytes + _text_bytes(segment) // _COPIES_OF_TEXT
        with self._lock:
            number, self._count = self._count, self._count + 1
            fits = self._in_memory + held <= self._budget
            self._in_memory += held if fits else 0
        self._held[number] = segment if fits else self._spill.write(segment.to_arrow(as_it_is=True))

        times = segment.numbers(TIME)
        samples = min(len(times), 1 + nbytes * SAMPLES_IN_BUDGET // self._budget)
        sampled = times[np.arange(samples) * (len(times) - 1) // max(1, samples - 1)]
        return Handle(number, int(times.min()), int(times.max()), nbytes, sampled)

    def take(self, handle: Handle) -> Lists:
        held = self._held.pop(handle.number)
        if isinstance(held, Spilled):
            return Lists.from_arrow(self._spill.read(held))
        with self._lock:
            self._in_memory -= held.nbytes
        return held

    def close(self) -> None:
        self._spill.close()


def _text_bytes(segment: Lists) -> int:
    """What its coded columns stand for."""
    total = 0
    for column in segment.rows.columns:
        if column.type == CODED and len(column.dictionary):
            lengths = np.diff(text_offsets(column.dictionary))
            total += int(lengths.take(as_numpy(column.indices), mode="clip").sum())
    return total
