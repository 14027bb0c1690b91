"""The order of the rows in a file: by key, then start, then id."""

from collections.abc import Iterator

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from streamgom.model.arrays import as_arrow, as_numpy


def sort_rows(rows: pa.Table, batch_rows: int) -> Iterator[pa.RecordBatch]:
    """The same rows give the same batches, in whatever order they came."""
    if not len(rows):
        return
    batches = rows.to_batches()
    whole = batches[0] if len(batches) == 1 else pa.concat_batches(batches)
    order = _order(whole)
    for first in range(0, len(order), batch_rows):
        yield whole.take(order[first : first + batch_rows])


def _order(rows: pa.RecordBatch) -> pa.Array:
    """Sorting the distinct keys, and then numbers, is faster than Arrow's sort of the rows."""
    keys = pc.dictionary_encode(rows["key"])
    key_ranks = np.empty(len(keys.dictionary), np.int64)
    key_ranks[as_numpy(pc.sort_indices(keys.dictionary))] = np.arange(len(key_ranks))
    starts, start_ranks = np.unique(as_numpy(rows["start"]), return_inverse=True)
    ranks = key_ranks[as_numpy(keys.indices)] * len(starts) + start_ranks
    order = np.argsort(ranks)
    if np.diff(ranks[order]).all():
        return as_arrow(order)
    tied = pa.record_batch([as_arrow(ranks), rows["id"]], ["rank", "id"])
    return pc.sort_indices(tied, [("rank", "ascending"), ("id", "ascending")])
