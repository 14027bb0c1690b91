"""Cuts a stream of results into files, each of one UTC date, within a bounded buffer."""

from collections.abc import Iterator
from dataclasses import dataclass, field

import numpy as np
import pyarrow as pa

from streamgom.model.arrays import as_arrow, as_numpy
from streamgom.model.times import DAY

#: A date with fewer rows is not cut early, so stragglers do not each make a file.
_WORTH_A_FILE = 4096


def split_by_day(rows: pa.RecordBatch) -> Iterator[tuple[int, pa.RecordBatch]]:
    """By the day of `start`, counted from 1970."""
    days = as_numpy(rows["start"]) // DAY
    if not len(days):
        return
    if days.min() == days.max():
        yield int(days[0]), rows
        return
    order = np.argsort(days, kind="stable")
    for chosen in np.split(order, np.flatnonzero(np.diff(days[order])) + 1):
        yield int(days[chosen[0]]), rows.take(as_arrow(chosen))


@dataclass
class _Waiting:
    batches: list[pa.RecordBatch] = field(default_factory=list)
    rows: int = 0
    size: int = 0


class Roller:
    """Holds about one full file's worth of rows at most, over all dates."""

    def __init__(self, file_size: int, file_rows: int) -> None:
        self._file_size, self._file_rows = file_size, file_rows
        self._days: dict[int, _Waiting] = {}
        self._size = 0

    def add(self, rows: pa.RecordBatch) -> Iterator[tuple[int, pa.Table]]:
        """The files that are now due, with their days."""
        parts = dict(split_by_day(rows))
        # Writing the dates that the stream has left behind overlaps with the run.
        earliest = min(parts, default=0)
        for day, waiting in list(self._days.items()):
            if day < earliest and waiting.rows >= _WORTH_A_FILE:
                yield self._cut(day)
        for day, part in parts.items():
            yield from self._fill(day, part)
        while self._size > self._file_size:
            yield self._cut(max(self._days, key=lambda day: self._days[day].size))

    def flush(self) -> Iterator[tuple[int, pa.Table]]:
        for day in sorted(self._days):
            yield self._cut(day)

    def _fill(self, day: int, rows: pa.RecordBatch) -> Iterator[tuple[int, pa.Table]]:
        width = -(-rows.nbytes // len(rows))
        while len(rows):
            waiting = self._days.setdefault(day, _Waiting())
            room = min(self._file_rows - waiting.rows, -((waiting.size - self._file_size) // width))
            taken, rows = rows[:room], rows[room:]
            waiting.batches.append(taken)
            waiting.rows += len(taken)
            waiting.size += len(taken) * width
            self._size += len(taken) * width
            if len(taken) == room:
                yield self._cut(day)

    def _cut(self, day: int) -> tuple[int, pa.Table]:
        waiting = self._days.pop(day)
        self._size -= waiting.size
        return day, pa.Table.from_batches(waiting.batches)
