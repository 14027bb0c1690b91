"""Putting records in time order within a memory budget."""

import mmap
from collections.abc import Iterator
from contextlib import closing
from pathlib import Path
from weakref import WeakSet

import numpy as np
import pyarrow as pa

from streamgom.model.arrays import as_arrow, as_numpy, concat
from streamgom.model.events import NEVER, POSITION, TIME, Int64s
from streamgom.sources.spill import SpillFile

#: The number of a record's file in its task. With time and position, it makes the order total,
#: so that every attempt at a task gives the same sequence.
SPLIT = "split"
#: Columns have 32-bit offsets.
_LARGEST_RUN = 256 << 20
_STEP_BYTES = 4 << 20


class TimeOrder:
    """Takes sorted runs, and gives their rows merged.

    Ordered input never waits long enough to spill. Other input goes to disk as longer runs.
    """

    def __init__(self, memory: int, spill: Path | None) -> None:
        # Merging copies what is held twice.
        self._room = min(memory // 4, _LARGEST_RUN)
        self._held: list[pa.RecordBatch] = []
        self._spill = _Spill(spill)
        self._spilled: list[pa.RecordBatch] = []

    def add(self, run: pa.RecordBatch) -> None:
        self._held.append(run)
        if sum(each.nbytes for each in self._held) > self._room:
            self._spill.write(_merged(self._held))
            self._held = []

    def take(self, until: int) -> Iterator[pa.RecordBatch]:
        """All rows before the time `until`, in order."""
        ready, self._held = _split(self._held, until)
        if self._spill.earliest < until:
            self._spilled += self._spill.read_back()
        spilled, self._spilled = _split(self._spilled, until)
        runs = spilled + ([_merged(ready)] if ready else [])
        while runs:
            rows, runs = _step(runs, min(_STEP_BYTES * len(runs), self._room))
            yield rows
            self._spill.release_pages()


class _Spill:
    """Runs on disk. A file goes when the last of its rows has been taken."""

    def __init__(self, folder: Path | None) -> None:
        self._folder = folder
        self._file: SpillFile | None = None
        self._maps: WeakSet[mmap.mmap] = WeakSet()
        #: The first time in the runs that have not been read back.
        self.earliest = NEVER

    def write(self, run: pa.RecordBatch) -> None:
        self._file = self._file or SpillFile(self._folder, "make room there, or set run.spill")
        self._file.write(run)
        self.earliest = min(self.earliest, int(as_numpy(run[TIME])[0]))

    def read_back(self) -> list[pa.RecordBatch]:
        assert self._file is not None
        with closing(self._file):
            runs, pages = self._file.mapped()
        self._maps.add(pages)
        self._file, self.earliest = None, NEVER
        return runs

    def release_pages(self) -> None:
        """Pages that were read would count as this process's memory."""
        for mapped in self._maps:
            mapped.madvise(mmap.MADV_DONTNEED)


def _split(
    runs: list[pa.RecordBatch], time: int
) -> tuple[list[pa.RecordBatch], list[pa.RecordBatch]]:
    cuts = [(run, int(np.searchsorted(as_numpy(run[TIME]), time))) for run in runs]
    before = [run[:cut] for run, cut in cuts if cut]
    return before, [run[cut:] for run, cut in cuts if cut < len(run)]


def _order_of(rows: pa.RecordBatch) -> Int64s:
    times, splits, positions = (as_numpy(rows[name]) for name in (TIME, SPLIT, POSITION))
    return np.lexsort((positions, splits, times))


def _merged(runs: list[pa.RecordBatch]) -> pa.RecordBatch:
    rows = concat(runs)
    return rows.take(as_arrow(_order_of(rows))) if len(runs) > 1 else rows


def _step(runs: list[pa.RecordBatch], nbytes: int) -> tuple[pa.RecordBatch, list[pa.RecordBatch]]:
    """The first rows of the merge, looking at about `nbytes` of the runs, and what is left."""
    wanted = [min(len(run), max(1, len(run) * nbytes // (len(runs) * run.nbytes))) for run in runs]
    if len(runs) == 1:
        rows, counts = runs[0][: wanted[0]], wanted
    else:
        # Past the end of its head, a run may have rows that come sooner than the others'.
        times = [as_numpy(run[TIME]) for run in runs]
        cut = [n for n, run in enumerate(runs) if wanted[n] < len(run)]
        bound = min((times[n][wanted[n] - 1] for n in cut), default=NEVER)
        lengths = [
            int(t[:n].searchsorted(bound, "right")) for t, n in zip(times, wanted, strict=True)
        ]
        rows = concat([run[:length] for run, length in zip(runs, lengths, strict=True) if length])
        order, ends = _order_of(rows), np.cumsum(lengths) - 1
        if cut:
            last_rows = [ends[n] for n in cut if lengths[n] == wanted[n]]
            order = order[: np.isin(order, last_rows).argmax() + 1]
        rows = rows.take(as_arrow(order))
        counts = np.bincount(np.searchsorted(ends, order), minlength=len(runs)).tolist()
    return rows, [run[count:] for run, count in zip(runs, counts, strict=True) if count < len(run)]
