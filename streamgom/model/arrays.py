"""Small array operations, and copy-free passage between Arrow and NumPy.

`pa.array` and `to_numpy` import pandas where it is installed, which takes longer than a small run.
"""

from collections.abc import Sequence
from functools import cache
from typing import Any

import numpy as np
import numpy.typing as npt
import pyarrow as pa

from streamgom.model._take import Rows
from streamgom.model.events import Int64s, Mask

#: The types that the kernel takes rows from.
_WORDS = (pa.int64(), pa.timestamp("us", tz="UTC"), pa.float64())
_TEXTS = (pa.string(), pa.string_view(), pa.binary(), pa.dictionary(pa.int32(), pa.string()))
_arrow_type = cache(pa.from_numpy_dtype)


def as_arrow(values: npt.NDArray[Any], valid: Mask | None = None) -> pa.Array:
    """Numbers or booleans as an Arrow array, null where not `valid`."""
    data = _bitmap(values) if values.dtype == bool else pa.py_buffer(np.ascontiguousarray(values))
    validity = None if valid is None else _bitmap(valid)
    return pa.Array.from_buffers(_arrow_type(values.dtype), len(values), [validity, data])


def as_numpy(array: pa.Array) -> npt.NDArray[Any]:
    """The values of an array of numbers or timestamps. What stands for a null is undefined."""
    if pa.types.is_floating(array.type):
        kind = "f"
    else:
        kind = "u" if pa.types.is_unsigned_integer(array.type) else "i"
    width = array.type.byte_width
    data = array.buffers()[1] or b""
    return np.frombuffer(data, f"{kind}{width}", len(array), array.offset * width)


def valid_mask(array: pa.Array) -> Mask:
    """True where the array is not null."""
    if array.null_count in (0, len(array)):
        return np.full(len(array), array.null_count == 0)
    bits = np.unpackbits(np.frombuffer(array.buffers()[0], np.uint8), bitorder="little")
    return bits[array.offset : array.offset + len(array)].view(bool)


def plain(array: pa.Array) -> pa.Array:
    """With its values in buffers of its own, and not in a dictionary or behind views."""
    if isinstance(array, pa.DictionaryArray):
        return array.dictionary_decode()
    return array.cast(pa.string()) if isinstance(array, pa.StringViewArray) else array


def take(array: pa.Array, rows: pa.Array) -> pa.Array:
    """Some rows, as a plain array. A null row gives a null."""
    return take_columns([array], rows)[0]


def take_rows(batch: pa.RecordBatch, rows: pa.Array) -> pa.RecordBatch:
    """`take` for every column."""
    if not batch.num_columns:
        return batch.take(rows)
    columns = take_columns(batch.columns, rows)
    if all(new.type == old for new, old in zip(columns, batch.schema.types, strict=True)):
        return pa.record_batch(columns, schema=batch.schema)
    return pa.record_batch(columns, batch.schema.names)


def take_columns(columns: Sequence[pa.Array], rows: pa.Array) -> list[pa.Array]:
    checked = Rows(rows if rows.type == pa.int64() else rows.cast(pa.int64()), len(columns[0]))

    def taken(column: pa.Array) -> pa.Array:
        if column.type in _WORDS:
            return checked.take_words(column)
        return checked.take_text(column) if column.type in _TEXTS else plain(column.take(rows))

    return list(map(taken, columns))


def filter_rows(batch: pa.RecordBatch, kept: Mask) -> pa.RecordBatch:
    return pick_rows(batch, np.flatnonzero(kept))


def pick_rows(batch: pa.RecordBatch, rows: Int64s) -> pa.RecordBatch:
    """`pick` for every column."""
    return pa.record_batch([pick(column, rows) for column in batch.columns], schema=batch.schema)


def pick(column: pa.Array, rows: Int64s) -> pa.Array:
    """As `take`, but text stays in its dictionary or behind its views."""
    if not isinstance(column, pa.DictionaryArray | pa.StringViewArray):
        return take(column, as_arrow(rows))
    valid = valid_mask(column)[rows] if column.null_count else None
    if isinstance(column, pa.DictionaryArray):
        codes = as_arrow(as_numpy(column.indices).take(rows), valid)
        return pa.DictionaryArray.from_arrays(
            codes, column.dictionary, ordered=column.type.ordered, safe=False
        )
    _, views, *texts = column.buffers()
    # NumPy's one type of 16 bytes.
    views = np.frombuffer(views, np.complex128, len(column), 16 * column.offset).take(rows)
    buffers = [None if valid is None else _bitmap(valid), pa.py_buffer(views), *texts]
    return pa.Array.from_buffers(column.type, len(rows), buffers)


def strings(values: Sequence[str]) -> pa.Array:
    """A few Python strings as an Arrow array."""
    encoded = [value.encode() for value in values]
    offsets = offsets_of(np.array([len(value) for value in encoded], np.int64)).astype(np.int32)
    buffers = [None, pa.py_buffer(offsets), pa.py_buffer(b"".join(encoded))]
    return pa.Array.from_buffers(pa.string(), len(values), buffers)


def text_offsets(texts: pa.Array) -> npt.NDArray[np.int32]:
    """Where each value of a `string` or `binary` array starts in its data, and the last ends."""
    return np.frombuffer(texts.buffers()[1], np.int32, len(texts) + 1, 4 * texts.offset)


def texts_of(data: pa.Buffer, starts: Int64s, ends: Int64s) -> pa.Array:
    """A copy of these spans, as `large_binary`."""
    # As offsets, the bounds make the even values the spans, and the odd ones the gaps between.
    bounds = pa.py_buffer(np.append(np.column_stack([starts, ends]), data.size))
    values = pa.Array.from_buffers(pa.large_binary(), 2 * len(ends), [None, bounds, data])
    return values.take(as_arrow(2 * np.arange(len(ends))))


def pooled_int64s(count: int) -> Int64s:
    """Arrow's pool reuses its pages, where NumPy would fault new ones in for every block."""
    return np.frombuffer(pa.allocate_buffer(8 * count), np.int64)


def with_column(batch: pa.RecordBatch, name: str, values: pa.Array) -> pa.RecordBatch:
    """With other values in the column of this name."""
    return batch.set_column(batch.schema.get_field_index(name), name, values)


def null_batch(schema: pa.Schema, rows: int = 0) -> pa.RecordBatch:
    return pa.record_batch([pa.nulls(rows, field.type) for field in schema], schema=schema)


def concat(batches: Sequence[pa.RecordBatch]) -> pa.RecordBatch:
    """One batch from several. Where they differ, it is plain, and null for a missing column."""
    if len(batches) == 1:
        return batches[0]
    if all(batch.schema == batches[0].schema for batch in batches):
        return pa.concat_batches(batches)
    batches = [pa.record_batch(list(map(plain, b.columns)), b.schema.names) for b in batches]
    schema = pa.unify_schemas([batch.schema for batch in batches])
    return pa.concat_batches([conform(batch, schema) for batch in batches])


def conform(batch: pa.RecordBatch, schema: pa.Schema) -> pa.RecordBatch:
    """The schema's columns from the batch, null where it lacks one."""
    present = dict(zip(batch.schema.names, batch.columns, strict=True))
    columns = [
        present[field.name] if field.name in present else pa.nulls(len(batch), field.type)
        for field in schema
    ]
    return pa.record_batch(columns, schema=schema)


def offsets_of(lengths: Int64s | Mask) -> Int64s:
    """`[2, 3]` gives `[0, 2, 5]`."""
    offsets = np.zeros(len(lengths) + 1, np.int64)
    np.cumsum(lengths, out=offsets[1:])
    return offsets


def spread(starts: Int64s, lengths: Int64s) -> Int64s:
    """The members of several ranges: starts `[7, 2]` and lengths `[2, 1]` give `[7, 8, 2]`."""
    offsets = offsets_of(lengths)
    return np.repeat(starts - offsets[:-1], lengths) + np.arange(offsets[-1])


def _bitmap(mask: Mask) -> pa.Buffer:
    return pa.py_buffer(np.packbits(mask, bitorder="little"))
