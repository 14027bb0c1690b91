"""Summaries that take results a batch at a time and stay small however many there are."""

from collections import Counter
from collections.abc import Sequence
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from streamgom.model.arrays import as_numpy
from streamgom.model.events import Int64s
from streamgom.model.times import DAY, HOUR, MINUTE, SECOND


class Ranking:
    """Totals by the values of some columns, largest first.

    It is exact up to `capacity` distinct values. Past that the smallest are forgotten, and a
    total may be short by at most `error`.
    """

    def __init__(self, capacity: int = 100_000) -> None:
        self.total = 0
        self.error = 0
        self._capacity = capacity
        self._parts: list[pa.Table] = []

    def add(self, columns: Sequence[pa.Array], weights: pa.Array | None = None) -> None:
        """Rows whose first column is null are left out."""
        if weights is None and len(columns) == 1:
            *columns, weights = pc.value_counts(columns[0]).flatten()
        counts = pa.repeat(1, len(columns[0])) if weights is None else weights.fill_null(0)
        names = [*map(str, range(len(columns))), "weight"]
        rows = pa.table([*columns, counts.cast(pa.int64())], names)
        rows = rows.filter(columns[0].is_valid()) if columns[0].null_count else rows
        self.total += pc.sum(rows["weight"], min_count=0).as_py()
        self._parts.append(rows)
        if sum(map(len, self._parts)) > 2 * self._capacity:
            self._shrink()

    def top(self, count: int) -> list[tuple[tuple[Any, ...], int]]:
        if not self._parts:
            return []
        totals = _summed(pa.concat_tables(self._parts))
        order = [("weight", "descending"), *((n, "ascending") for n in totals.column_names[:-1])]
        largest = totals.take(pc.select_k_unstable(totals, count, order)) if len(totals) else totals
        rows = [tuple(row.values()) for row in largest.to_pylist()]
        return [(row[:-1], row[-1]) for row in rows if row[-1] > 0]

    def _shrink(self) -> None:
        totals = _summed(pa.concat_tables(self._parts))
        if len(totals) > self._capacity:
            weights, kept = totals["weight"].to_numpy(), self._capacity // 4
            order = np.argpartition(-weights, kept)
            self.error += int(weights[order[kept]])
            totals = totals.take(order[:kept])
        self._parts = [totals]


def _summed(rows: pa.Table) -> pa.Table:
    names = rows.column_names[:-1]
    totals = rows.group_by(names, use_threads=False).aggregate([("weight", "sum")])
    return totals.select([*names, "weight_sum"]).rename_columns([*names, "weight"])


class Timeline:
    """Counts by start time, in steps that widen to keep the number of bars within a limit."""

    MOST_BARS = 200
    # Each step divides the next, so that counts carry over exactly.
    STEPS = (
        *(SECOND, 10 * SECOND, MINUTE, 5 * MINUTE, 15 * MINUTE, HOUR, 3 * HOUR, 6 * HOUR, DAY),
        *(7 * DAY * 2**doubling for doubling in range(13)),
    )

    def __init__(self) -> None:
        self.step = SECOND
        self._bounds: tuple[int, int] | None = None
        self._counts: Counter[int] = Counter()

    def add(self, times: Int64s) -> None:
        seen = (int(times.min()), int(times.max()), *(self._bounds or ()))
        first, last = self._bounds = min(seen), max(seen)
        step = next(s for s in self.STEPS if last // s - first // s < self.MOST_BARS)
        if step != self.step:
            finer, self._counts, self.step = self._counts, Counter(), step
            for time, count in finer.items():
                self._counts[time // step * step] += count
        for bar, count in enumerate(np.bincount(times // step - first // step).tolist()):
            self._counts[(first // step + bar) * step] += count

    def bars(self) -> list[tuple[int, int]]:
        """The start and the count of every step from the first result to the last."""
        first, last = self._bounds or (0, -1)
        times = range(first // self.step * self.step, last + 1, self.step)
        return [(time, self._counts[time]) for time in times]


class Histogram:
    """Bucket `i` counts the values from `edges[i - 1]` up to `edges[i]`. The ends are open."""

    def __init__(self, edges: Sequence[int]) -> None:
        self.edges = tuple(edges)
        self.counts = np.zeros(len(edges) + 1, np.int64)

    def add(self, values: Int64s) -> None:
        buckets = np.searchsorted(self.edges, values, side="right")
        self.counts += np.bincount(buckets, minlength=len(self.counts))


def total(column: pa.Array) -> int:
    # Summed as floats, since hostile or broken byte counts can overflow 64 bits.
    return int(pc.sum(column.cast(pa.float64(), safe=False), min_count=0).as_py())


def times_of(rows: pa.RecordBatch) -> tuple[Int64s, Int64s]:
    return as_numpy(rows.column("start")), as_numpy(rows.column("end"))
