"""Text in dictionaries. Events repeat theirs, and a job reads few of them, so it stays coded."""

from collections.abc import Sequence

import numpy as np
import pyarrow as pa

from streamgom.model._coding import code_texts
from streamgom.model._numbering import number_entries
from streamgom.model.arrays import as_arrow, as_numpy, concat, pick, plain, take, valid_mask
from streamgom.model.events import Int64s

CODED = pa.dictionary(pa.int32(), pa.string())
_SAMPLE_ROWS = 4096


def take_coded(texts: pa.Array, rows: Int64s) -> pa.Array:
    """Some rows of views or of a dictionary, with a dictionary of their own unless none repeats."""
    if isinstance(texts, pa.DictionaryArray):
        return with_used_entries(pick(texts, rows))
    if _are_unique(texts[:_SAMPLE_ROWS]):
        return take(texts, as_arrow(rows))
    valid = valid_mask(texts)
    codes, entries, _, _ = code_texts(texts, valid, rows, np.array([0, len(rows)]))
    indices = as_arrow(codes.astype(np.int32), valid[rows] if texts.null_count else None)
    return pa.DictionaryArray.from_arrays(indices, take(texts, as_arrow(entries)), safe=False)


def _are_unique(sample: pa.Array) -> bool:
    rows = np.arange(len(sample))
    entries = code_texts(sample, valid_mask(sample), rows, np.array([0, len(rows)]))[1]
    return 8 * len(entries) > 7 * len(rows)


def with_used_entries(column: pa.Array) -> pa.Array:
    indices, valid = as_numpy(column.indices).copy(), valid_mask(column.indices)
    codes, used = number_entries(as_arrow(indices[valid].astype(np.int32)), len(column.dictionary))
    indices[valid] = codes
    values = take(column.dictionary, as_arrow(used))
    return pa.DictionaryArray.from_arrays(as_arrow(indices, valid), values, safe=False)


def join_coded(chunks: Sequence[pa.Array]) -> pa.Array:
    """Dictionaries are laid end to end. Arrow would hash each entry, to keep it only once."""
    codes, values = np.empty(sum(map(len, chunks)), np.int32), list[pa.Array]()
    row = entries = 0
    for chunk in chunks:
        is_worth_it = chunk.type == CODED and len(chunk.dictionary) <= len(chunk)
        own = as_numpy(chunk.indices) if is_worth_it else np.arange(len(chunk), dtype=np.int32)
        values.append(chunk.dictionary if is_worth_it else plain(chunk))
        np.add(own, entries, out=codes[row : row + len(chunk)])
        row, entries = row + len(chunk), entries + len(values[-1])
    has_nulls = any(chunk.null_count for chunk in chunks)
    indices = as_arrow(codes, np.concatenate(list(map(valid_mask, chunks))) if has_nulls else None)
    return pa.DictionaryArray.from_arrays(indices, pa.concat_arrays(values), safe=False)


def concat_coded(batches: Sequence[pa.RecordBatch]) -> pa.RecordBatch:
    """As `concat`, but a column that is coded in any batch stays so."""
    coded = {field.name for batch in batches for field in batch.schema if field.type == CODED}
    if not coded or len(batches) == 1:
        return concat(batches)
    others = concat([b.drop_columns(list(coded.intersection(b.schema.names))) for b in batches])

    def joined(name: str) -> pa.Array:
        return join_coded(
            [b[name] if name in b.schema.names else pa.nulls(len(b), pa.string()) for b in batches]
        )

    names = dict.fromkeys(name for batch in batches for name in batch.schema.names)
    return pa.record_batch({n: joined(n) if n in coded else others[n] for n in names})
