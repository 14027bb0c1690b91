"""Putting records in time order within a memory budget."""

import mmap
import tempfile
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import pyarrow as pa

from streamgom.errors import UnavailableError
from streamgom.model.arrays import as_arrow, as_numpy, concat
from streamgom.model.events import POSITION, TIME, Int64s

#: The number of a record's file in its task. With time and position, it makes the order total,
#: so that every attempt at a task gives the same sequence.
PIECE = "piece"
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
        self._spill = spill
        self._held: list[pa.RecordBatch] = []
        self._spilled: list[pa.RecordBatch] = []
        self._maps: list[mmap.mmap] = []

    def add(self, run: pa.RecordBatch) -> None:
        self._held.append(run)
        if sum(each.nbytes for each in self._held) > self._room:
            self._spilled.append(self._to_disk(_merged(self._held)))
            self._held = []

    def take(self, until: int) -> Iterator[pa.RecordBatch]:
        """All rows before the time `until`, in order."""
        ready, self._held = _split(self._held, until)
        spilled, self._spilled = _split(self._spilled, until)
        runs = spilled + ([_merged(ready)] if ready else [])
        while runs:
            rows, runs = _step(runs, min(_STEP_BYTES * len(runs), self._room))
            yield rows
            for mapped in self._maps:
                mapped.madvise(mmap.MADV_DONTNEED)  # or the pages that were read count as ours

    def _to_disk(self, run: pa.RecordBatch) -> pa.RecordBatch:
        try:
            with tempfile.TemporaryFile(dir=self._spill) as file:
                with pa.ipc.new_stream(file, run.schema) as stream:
                    stream.write_batch(run)
                file.flush()
                mapped = mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ)
        except OSError as error:
            raise UnavailableError(
                f"cannot spill to {self._spill or tempfile.gettempdir()}: {error.strerror}; "
                "make room there, or set run.spill"
            ) from None
        self._maps.append(mapped)
        return pa.ipc.open_stream(pa.py_buffer(mapped)).read_next_batch()


def _split(
    runs: list[pa.RecordBatch], time: int
) -> tuple[list[pa.RecordBatch], list[pa.RecordBatch]]:
    cuts = [(run, int(np.searchsorted(as_numpy(run[TIME]), time))) for run in runs]
    before = [run[:cut] for run, cut in cuts if cut]
    return before, [run[cut:] for run, cut in cuts if cut < len(run)]


def _order_of(rows: pa.RecordBatch) -> Int64s:
    times, pieces, positions = (as_numpy(rows[name]) for name in (TIME, PIECE, POSITION))
    return np.lexsort((positions, pieces, times))


def _merged(runs: list[pa.RecordBatch]) -> pa.RecordBatch:
    rows = concat(runs)
    return rows.take(as_arrow(_order_of(rows))) if len(runs) > 1 else rows


def _step(runs: list[pa.RecordBatch], nbytes: int) -> tuple[pa.RecordBatch, list[pa.RecordBatch]]:
    """The first rows of the merge, looking at about `nbytes` of the runs, and what is left."""
    heads = [run[: max(1, len(run) * nbytes // (len(runs) * run.nbytes))] for run in runs]
    if len(runs) == 1:
        rows, counts = heads[0], [len(heads[0])]
    else:
        rows, lengths = concat(heads), np.array([len(head) for head in heads])
        order = _order_of(rows)
        # Past the end of a head, its run may have rows that come sooner than the others'.
        unfinished = np.cumsum(lengths)[lengths < [len(run) for run in runs]] - 1
        stops = np.flatnonzero(np.isin(order, unfinished))
        order = order[: stops[0] + 1] if len(stops) else order
        owners = np.repeat(np.arange(len(runs)), lengths)[order]
        rows, counts = rows.take(as_arrow(order)), np.bincount(owners, minlength=len(runs)).tolist()
    return rows, [run[count:] for run, count in zip(runs, counts, strict=True) if count < len(run)]
