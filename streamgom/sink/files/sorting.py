"""The order of the rows in a file: by key, then start, then id."""

from collections.abc import Iterator

import numpy as np
import pyarrow as pa

from streamgom.model.arrays import as_arrow, as_numpy
from streamgom.sink.files._sorting import sort_order
from streamgom.sink.plain import one_batch


def sort_rows(rows: pa.Table, batch_rows: int) -> Iterator[pa.RecordBatch]:
    """The same rows give the same batches, in whatever order they came."""
    if not len(rows):
        return
    whole = one_batch(rows)
    order = _order(whole)
    for first in range(0, len(order), batch_rows):
        yield whole.take(order[first : first + batch_rows])


def _order(rows: pa.RecordBatch) -> pa.Array:
    starts, order = as_numpy(rows["start"]), np.empty(len(rows), np.int64)
    sort_order(rows["key"], starts.ctypes.data, rows["id"], order.ctypes.data)
    return as_arrow(order)
