"""Rows in numbered shares, so that more of them than fit in memory can be taken a few at a time."""

import tempfile
from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping
from pathlib import Path
from threading import Lock
from typing import IO

import numpy as np
import pyarrow as pa

from streamgom.errors import UnavailableError
from streamgom.merge.packing import pack, unpack
from streamgom.model.arrays import as_arrow, concat, take_rows
from streamgom.model.events import Int64s


class Shares:
    """Holds `budget` bytes, and spills the rest to a file with no name. `add` is thread-safe."""

    def __init__(self, budget: int, folder: Path | None = None) -> None:
        #: The bytes in each share.
        self.sizes: Counter[int] = Counter()
        self._budget, self._folder = budget, folder
        self._held: list[tuple[pa.RecordBatch, Int64s]] = []
        self._held_bytes = 0
        self._file: IO[bytes] | None = None
        #: The offset and length of each spilled part of a share.
        self._spilled: dict[int, list[tuple[int, int]]] = defaultdict(list)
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
        parts = []
        for share, places in self._spilled.items():
            for offset, length in places if share in wanted else ():
                assert self._file is not None
                self._file.seek(offset)
                parts.append(unpack(self._file.read(length))["rows"])
        for rows, shares in self._held:
            chosen = (shares >= wanted.start) & (shares < wanted.stop)
            parts.append(rows if chosen.all() else rows.filter(as_arrow(chosen)))
        return concat(parts) if any(map(len, parts)) else None

    def close(self) -> None:
        self._held = []
        if self._file is not None:
            self._file.close()

    def _spill(self) -> None:
        rows = concat([rows for rows, _ in self._held])
        shares = np.concatenate([shares for _, shares in self._held])
        self._held, self._held_bytes = [], 0
        ranking = np.argsort(shares, kind="stable")
        try:
            self._file = self._file or tempfile.TemporaryFile(dir=self._folder)  # noqa: SIM115
            for chosen in np.split(ranking, np.flatnonzero(np.diff(shares[ranking])) + 1):
                data = pack({"rows": take_rows(rows, as_arrow(chosen))})
                self._spilled[int(shares[chosen[0]])].append((self._file.seek(0, 2), len(data)))
                self._file.write(data)
            self._file.flush()
        except OSError as error:
            raise UnavailableError(
                f"cannot spill to {self._folder or tempfile.gettempdir()}: {error.strerror}; "
                "name another folder in run.spill"
            ) from error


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
