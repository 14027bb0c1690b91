"""Rows in numbered shares, so that more of them than fit in memory can be taken a few at a time."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping
from pathlib import Path
from threading import Lock

import numpy as np
import pyarrow as pa

from streamgom.model.arrays import as_arrow, concat, take_rows
from streamgom.model.events import Int64s
from streamgom.sources.spill import Spilled, SpillFile


class RowShares:
    """Holds `budget` bytes, and spills the rest. `add` is thread-safe."""

    def __init__(self, budget: int, folder: Path | None = None) -> None:
        #: The bytes in each share.
        self.sizes: Counter[int] = Counter()
        self._budget = budget
        self._held: list[tuple[pa.RecordBatch, Int64s]] = []
        self._held_bytes = 0
        self._file = SpillFile(folder, "name another folder in run.spill", compress=True)
        self._spilled: dict[int, list[Spilled]] = defaultdict(list)
        self._lock = Lock()

    def add(self, rows: pa.RecordBatch, shares: Int64s) -> None:
        if not len(rows):
            return
        nbytes = rows.nbytes
        numbers, counts = np.unique(shares, return_counts=True)
        sizes = counts * (nbytes // len(rows) + 1)
        with self._lock:
            self.sizes.update(dict(zip(numbers.tolist(), sizes.tolist(), strict=True)))
            self._held.append((rows, shares))
            self._held_bytes += nbytes
            if self._held_bytes > self._budget:
                self._spill()

    def take(self, wanted: range) -> pa.RecordBatch | None:
        """The rows of these shares, which stay here too."""
        places = (at for share, ats in self._spilled.items() if share in wanted for at in ats)
        parts = list(map(self._file.read, places))
        for rows, shares in self._held:
            chosen = (shares >= wanted.start) & (shares < wanted.stop)
            parts.append(rows if chosen.all() else rows.filter(as_arrow(chosen)))
        return concat(parts) if any(map(len, parts)) else None

    def close(self) -> None:
        self._held = []
        self._file.close()

    def _spill(self) -> None:
        rows = concat([rows for rows, _ in self._held])
        shares = np.concatenate([shares for _, shares in self._held])
        self._held, self._held_bytes = [], 0
        ranking = np.argsort(shares, kind="stable")
        for chosen in np.split(ranking, np.flatnonzero(np.diff(shares[ranking])) + 1):
            place = self._file.write(take_rows(rows, as_arrow(chosen)))
            self._spilled[int(shares[chosen[0]])].append(place)


def turns(budget: int, *sizes: Mapping[int, int]) -> Iterator[range]:
    """Runs of shares that together hold at most `budget` bytes, or else a single share."""
    total = sum(map(Counter, sizes), Counter[int]())
    first, held = None, 0
    for share in sorted(total):
        if first is not None and held + total[share] > budget:
            yield range(first, share)
            first, held = None, 0
        first, held = share if first is None else first, held + total[share]
    if first is not None:
        yield range(first, max(total) + 1)
