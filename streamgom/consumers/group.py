"""Step 1, group: hash one chunk of events by key into lists."""

import numpy as np
import pyarrow as pa

from streamgom.consumers._group import list_rows
from streamgom.model._numbering import number_entries, number_keys
from streamgom.model._runs import is_ordered, merge_runs
from streamgom.model.arrays import as_arrow, as_numpy, take
from streamgom.model.events import KEY, Hashes, Int64s
from streamgom.model.lists import Lists


def group(events: pa.RecordBatch) -> Lists:
    """A list for each key. It keeps the chunk's order, so ordered input needs no sort."""
    rows = events.drop_columns(KEY)
    codes, keys, hashes = _number(events.column(KEY))
    offsets, indices = list_rows(codes, len(keys))
    if not is_ordered(rows):
        merge_runs(rows, offsets, indices)
    return Lists(keys, hashes, offsets, indices, rows)


def _number(keys: pa.Array) -> tuple[Int64s, pa.Array, Hashes]:
    """Each row's code, and each code's key and hash."""
    if not pa.types.is_dictionary(keys.type):
        codes, firsts, hashes = number_keys(keys)
        return codes, take(keys, as_arrow(firsts)), hashes
    # Parquet has done the grouping, but two of its entries may have been respelled alike.
    entries = as_arrow(as_numpy(keys.indices).astype(np.int32, copy=False))
    codes, used = number_entries(entries, len(keys.dictionary))
    merged, distinct, hashes = _number(take(keys.dictionary, as_arrow(used)))
    return codes if len(distinct) == len(used) else merged[codes], distinct, hashes
