"""Where segments wait between reading and merging: in memory up to a budget, then on disk."""

import threading
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from streamgom.model.events import TIME, Int64s
from streamgom.model.lists import Lists
from streamgom.sources.spill import Spilled, SpillFile

#: One event's time is sampled for about this share of the budget.
SAMPLES_IN_BUDGET = 4096


@dataclass(frozen=True)
class Handle:
    """Stands for a segment in the buffer, and tells when its events happened."""

    number: int
    first: int
    last: int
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
        """Keep a segment that holds only its own rows."""
        nbytes = segment.nbytes
        with self._lock:
            number, self._count = self._count, self._count + 1
            fits = self._in_memory + nbytes <= self._budget
            self._in_memory += nbytes if fits else 0
        self._held[number] = segment if fits else self._spill.write(segment.to_arrow())

        times = segment.numbers(TIME)
        samples = min(len(times), 1 + nbytes * SAMPLES_IN_BUDGET // self._budget)
        sampled = times[np.arange(samples) * (len(times) - 1) // max(1, samples - 1)]
        return Handle(number, int(times.min()), int(times.max()), nbytes, sampled)

    def take(self, handle: Handle) -> Lists:
        held = self._held.pop(handle.number)
        if isinstance(held, Spilled):
            return Lists.from_arrow(self._spill.read(held))
        with self._lock:
            self._in_memory -= handle.nbytes
        return held

    def close(self) -> None:
        self._spill.close()
