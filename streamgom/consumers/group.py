"""Step 1, group: hash one chunk of events by key into lists."""

import numpy as np
import pyarrow as pa

from streamgom.consumers._group import list_rows, number_keys
from streamgom.model._runs import merge_runs
from streamgom.model.arrays import as_arrow, as_numpy
from streamgom.model.events import KEY, ORDER, POSITION, SOURCE, TIME
from streamgom.model.lists import Lists


def group(events: pa.RecordBatch) -> Lists:
    """A list for each key. It keeps the chunk's order, so ordered input needs no sort."""
    keys, rows = events.column(KEY), events.drop_columns(KEY)
    if pa.types.is_dictionary(keys.type):
        # Parquet has done the grouping: only the dictionary's entries in use need hashing.
        entries = as_numpy(keys.indices)
        used = np.bincount(entries, minlength=len(keys.dictionary)) > 0
        keys = keys.dictionary.filter(as_arrow(used))
        codes, firsts, hashes = number_keys(keys)
        codes = codes[np.cumsum(used) - 1][entries] if len(codes) else codes
    else:
        codes, firsts, hashes = number_keys(keys)
    offsets, indices = list_rows(codes, len(hashes))
    if not _is_ordered(rows):
        merge_runs(rows, offsets, indices)
    return Lists(keys.take(as_arrow(firsts)), hashes, offsets, indices, rows)


def _is_ordered(rows: pa.RecordBatch) -> bool:
    """A quick yes for a chunk in perfect order. After a no, each list is looked at."""
    columns = (as_numpy(rows.column(name)) for name in (TIME, SOURCE, POSITION))
    return ORDER not in rows.schema.names and all(np.all(c[:-1] <= c[1:]) for c in columns)
