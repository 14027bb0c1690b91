"""Finds keys in a fixed set of them, without building a hash table for each batch."""

import numpy as np
import pyarrow as pa

from streamgom.model._keys import find_keys, hash_keys
from streamgom.model.arrays import as_arrow, take
from streamgom.model.events import Int64s


class KeyIndex:
    def __init__(self, keys: pa.Array) -> None:
        hashes = hash_keys(keys)
        ranking = np.argsort(hashes)
        self._keys, self._hashes = take(keys, as_arrow(ranking)), hashes[ranking]
        self._rows = np.append(ranking, -1)

    def __len__(self) -> int:
        return len(self._hashes)

    def rows_of(self, keys: pa.Array) -> Int64s:
        """Each one's row among the keys that it was made from, or -1."""
        hashes = hash_keys(keys)
        # In the order of their hashes, one search stays near the last in memory.
        ranking, places = np.argsort(hashes), np.empty(len(keys), np.int64)
        ranked = take(keys, as_arrow(ranking)), hashes[ranking]
        places[ranking] = find_keys(*ranked, self._keys, self._hashes)
        rows: Int64s = self._rows[places]
        return rows
