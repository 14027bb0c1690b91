"""Lists: the one shape that group, order, merge and the jobs pass between them."""

from dataclasses import dataclass, replace

import numpy as np
import pyarrow as pa

from streamgom.model._take import take_lists
from streamgom.model.arrays import as_arrow, as_numpy, offsets_of, pick_rows, plain, take, take_rows
from streamgom.model.coding import CODED, take_coded
from streamgom.model.events import KEY, TIME, Hashes, Int64s, Mask

_NOT_PLAIN = (CODED, pa.string_view())


@dataclass(frozen=True)
class Lists:
    """For each key, a list of its events in time order. No list is empty.

    The events of key `i` are the rows `indices[offsets[i]:offsets[i + 1]]` of `rows`. The steps
    rearrange only `indices`, so a field is not copied until something reads it.

    A *segment* is a `Lists` whose keys are in the order of their hashes.
    """

    keys: pa.Array
    hashes: Hashes
    offsets: Int64s
    indices: Int64s
    rows: pa.RecordBatch

    def __len__(self) -> int:
        return len(self.hashes)

    @property
    def event_count(self) -> int:
        return len(self.indices)

    @property
    def nbytes(self) -> int:
        """The memory that it keeps alive."""
        arrays = self.hashes.nbytes + self.offsets.nbytes + self.indices.nbytes
        return int(arrays + self.keys.nbytes + self.rows.nbytes)

    def numbers(self, name: str) -> Int64s:
        """An `int64` column that has no nulls, list after list."""
        return as_numpy(self.rows.column(name))[self.indices]

    def column(self, name: str) -> pa.Array:
        """A column, list after list."""
        return take(self.rows.column(name), as_arrow(self.indices))

    def events(self) -> pa.RecordBatch:
        """Every column, list after list."""
        return take_rows(self.rows, as_arrow(self.indices))

    def time_range(self) -> tuple[int, int]:
        """The times of the first and the last event. There must be one."""
        times = as_numpy(self.rows.column(TIME))
        firsts, lasts = self.indices[self.offsets[:-1]], self.indices[self.offsets[1:] - 1]
        return int(times[firsts].min()), int(times[lasts].max())

    def take(self, chosen: Int64s) -> "Lists":
        """Whole lists, by number."""
        offsets, indices = take_lists(self.offsets, self.indices, chosen)
        keys = take(self.keys, as_arrow(chosen))
        return Lists(keys, self.hashes[chosen], offsets, indices, self.rows)

    def slice(self, start: int, stop: int) -> "Lists":
        """The lists from `start` up to `stop`."""
        offsets = self.offsets[start : stop + 1]
        indices = self.indices[offsets[0] : offsets[-1]]
        keys, hashes = self.keys[start:stop], self.hashes[start:stop]
        return Lists(keys, hashes, offsets - offsets[0], indices, self.rows)

    def filter(self, kept: Mask) -> "Lists":
        """Some events, chosen list after list. A key that is left with none is dropped."""
        lengths = np.diff(offsets_of(kept)[self.offsets])
        filled = np.flatnonzero(lengths)
        keys, offsets = take(self.keys, as_arrow(filled)), offsets_of(lengths[filled])
        return Lists(keys, self.hashes[filled], offsets, self.indices[kept], self.rows)

    def split(self, time: int) -> tuple["Lists", "Lists"]:
        """The events before a time, and the rest."""
        early = self.numbers(TIME) < time
        return self.filter(early), self.filter(~early)

    def trim(self) -> "Lists":
        """The same lists, on rows that are mostly their own. It copies only when it must."""
        if 4 * self.event_count >= 3 * len(self.rows):
            return self
        if self.event_count:
            first, last = int(self.indices.min()), int(self.indices.max())
            if 4 * self.event_count >= 3 * (last - first):
                return replace(self, indices=self.indices - first, rows=self.rows[first : last + 1])
        return self._on(pick_rows(self.rows, self.indices))

    def compact(self) -> "Lists":
        """The same lists, holding only their own rows, list after list."""
        if self.event_count == len(self.rows) and np.all(self.indices[:-1] < self.indices[1:]):
            columns = list(map(plain, self.rows.columns))
            return replace(self, rows=pa.record_batch(columns, self.rows.schema.names))
        return self._on(self.events())

    def coded(self) -> "Lists":
        """As `compact`, but text that is in a dictionary or behind views gets a small one."""
        if not any(kind in _NOT_PLAIN for kind in self.rows.schema.types):
            return self.compact()
        rows = as_arrow(self.indices)
        columns = [
            take_coded(column, self.indices) if column.type in _NOT_PLAIN else take(column, rows)
            for column in self.rows.columns
        ]
        return self._on(pa.record_batch(columns, self.rows.schema.names))

    def _on(self, rows: pa.RecordBatch) -> "Lists":
        """On rows that lie list after list."""
        return replace(self, indices=np.arange(len(rows)), rows=rows)

    def to_arrow(self, *, as_it_is: bool = False) -> pa.RecordBatch:
        """A row a key: `key`, `hash` and `events`, a list of structs.

        One that `coded` gave may be taken `as_it_is`.
        """
        events = (self if as_it_is else self.compact()).rows.to_struct_array()
        lists = pa.LargeListArray.from_arrays(as_arrow(self.offsets), events)
        return pa.record_batch([self.keys, as_arrow(self.hashes), lists], [KEY, "hash", "events"])

    @classmethod
    def from_arrow(cls, batch: pa.RecordBatch) -> "Lists":
        """The inverse of `to_arrow`, with no copy."""
        keys, hashes, lists = batch.columns
        offsets = as_numpy(lists.offsets)
        rows = pa.RecordBatch.from_struct_array(lists.flatten())
        return cls(keys, as_numpy(hashes), offsets - offsets[0], np.arange(len(rows)), rows)
