"""The order of the rows in a file: by key, then start, then id."""

from collections.abc import Iterator

import numpy as np
import pyarrow as pa

from streamgom.model.arrays import as_arrow, as_numpy
from streamgom.sink.files._sorting import sort_order
from streamgom.sink.plain import one_batch


def sort_rows(rows: pa.Table, batch_rows: int) -> Iterator[pa.RecordBatch]:
    if len(rows):
        yield from map(one_batch(rows).take, sorted_numbers(rows, batch_rows))


def sorted_numbers(rows: pa.Table, batch_rows: int) -> list[pa.Array]:
    """The rows' numbers, in batches. The same rows sort alike, in whatever order they came."""
    keys, starts, ids = one_batch(rows.select(["key", "start", "id"])).columns
    order = np.empty(len(rows), np.int64)
    sort_order(keys, as_numpy(starts).ctypes.data, ids, order.ctypes.data)
    return [as_arrow(order[at : at + batch_rows]) for at in range(0, len(rows), batch_rows)]
