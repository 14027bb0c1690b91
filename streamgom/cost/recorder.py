"""Watches the rows that a process writes, and records their periods and statistics."""

import threading

import numpy as np
import pyarrow as pa

from streamgom.config import Config
from streamgom.config.base import micros
from streamgom.cost.journal import Holding
from streamgom.cost.sampling import SAMPLE_BYTES, SAMPLE_ROWS, RowShape, sample_of
from streamgom.cost.statistics import Statistics, keys_behind
from streamgom.model.arrays import as_numpy


class Recorder:
    """Counts rows and keeps a sample of them until the statistics are taken. Thread-safe."""

    def __init__(self, config: Config, streamed: bool) -> None:
        self._config, self._streamed = config, streamed
        self._lock = threading.Lock()
        self._rows = 0
        self._ends: list[int] = []
        self._sample: pa.Table | None = None

    def add(self, rows: pa.RecordBatch) -> None:
        if not len(rows):
            return
        ends = as_numpy(rows.column("end"))
        with self._lock:
            self._rows += len(rows)
            seen = [int(ends.min()), int(ends.max()), *self._ends]
            self._ends = [min(seen), max(seen)]
            if self._sample is None:
                self._sample = sample_of(pa.Table.from_batches([rows]))
            elif len(self._sample) < SAMPLE_ROWS and self._sample.nbytes < SAMPLE_BYTES:
                self._sample = sample_of(
                    pa.concat_tables([self._sample, pa.Table.from_batches([rows])])
                )

    def take(self) -> Statistics | None:
        """The statistics of the rows since the last call, if there were any."""
        with self._lock:
            rows, ends, sample = self._rows, self._ends, self._sample
            self._rows, self._ends, self._sample = 0, [], None
        if sample is None:
            return None
        shape = RowShape.of(sample, self._config.sink)
        return Statistics(rows, ends[0], ends[1], keys_behind(sample), shape, self._streamed)


def periods_of(rows: pa.RecordBatch, config: Config) -> set[int]:
    """The numbers of the periods in which these rows start."""
    return set(np.unique(as_numpy(rows.column("start")) // micros(config.workload.period)).tolist())


def holdings_of(store: str, periods: set[int], config: Config) -> list[Holding]:
    """One for each run of periods without a hole."""
    length = micros(config.workload.period)
    firsts = sorted(period for period in periods if period - 1 not in periods)
    lasts = sorted(period for period in periods if period + 1 not in periods)
    runs = zip(firsts, lasts, strict=True)
    return [Holding(first * length, (last + 1) * length, store) for first, last in runs]
