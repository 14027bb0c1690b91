"""Arrow batches and segments as few bytes, which costs less than moving more through Kafka."""

from collections.abc import Mapping
from dataclasses import replace

import numpy as np
import pyarrow as pa

from streamgom.merge._keys import hash_keys
from streamgom.merge.wire import Bytes
from streamgom.model.arrays import as_arrow, as_numpy, offsets_of, valid_mask
from streamgom.model.events import KEY, TIME, Int64s
from streamgom.model.lists import Lists

#: An event's offset in its input partition. Left out where that is its `position`.
OFFSET = "kafka_offset"

_OPTIONS = pa.ipc.IpcWriteOptions(compression="lz4", use_threads=False)
_READ_OPTIONS = pa.ipc.IpcReadOptions(use_threads=False)
_NAME = b"part"
_BASE, _STEP = b"base", b"step"
#: How many values of a text column are looked at to see whether they repeat.
_SAMPLE = 1024


def pack(parts: Mapping[str, pa.RecordBatch]) -> bytes:
    """An Arrow IPC stream for each part, end to end, with the part's name on its batch."""
    packed = pa.BufferOutputStream()
    for name, batch in parts.items():
        with pa.ipc.new_stream(packed, batch.schema, options=_OPTIONS) as stream:
            stream.write_batch(batch, custom_metadata={_NAME: name})
    return bytes(packed.getvalue())


def unpack(packed: Bytes) -> dict[str, pa.RecordBatch]:
    source, parts = pa.BufferReader(packed), {}
    while source.tell() < len(packed):
        stream = pa.ipc.open_stream(source, options=_READ_OPTIONS)
        batch, metadata = stream.read_next_batch_with_custom_metadata()
        parts[metadata[_NAME].decode()] = batch
        stream.read_all()  # its end marker
    return parts


def narrow(segment: Lists) -> Lists:
    """Keep `int64` columns as `base + step * n` with a narrow `n`, and repeated text as codes.

    Only `pack_segment` can read the result. It is done once, before a segment is cut.
    """
    fields, columns = [], []
    for field, column in zip(segment.rows.schema, segment.rows.columns, strict=True):
        if field.type == pa.int64() and column.null_count < len(column):
            column, base, step = _narrow(column, (1_000_000, 1_000) if field.name == TIME else ())
            field = pa.field(field.name, column.type, metadata={_BASE: f"{base}", _STEP: f"{step}"})
        elif field.type == pa.string() and _repeats(column):
            column = column.dictionary_encode()
            field = pa.field(field.name, column.type)
        fields.append(field)
        columns.append(column)
    return replace(segment, rows=pa.record_batch(columns, schema=pa.schema(fields)))


def pack_segment(segment: Lists) -> bytes:
    if not len(segment):
        return b""
    lengths = as_arrow(_smallest(np.diff(segment.offsets)))
    keys = pa.record_batch([segment.keys, lengths], [KEY, "length"])
    # Not `events()`, which would drop the codes and the fields' metadata.
    events = segment.rows.take(as_arrow(segment.indices))
    for number, column in enumerate(events.columns):
        if pa.types.is_dictionary(column.type):
            events = events.set_column(number, events.schema.names[number], _prune(column))
    return pack({"keys": keys, "events": events})


def unpack_segment(packed: Bytes) -> Lists:
    parts = unpack(packed)
    keys, lengths = parts["keys"].columns
    events = parts["events"]
    columns = [_widen(*pair) for pair in zip(events.schema, events.columns, strict=True)]
    rows = pa.record_batch(columns, events.schema.names)
    return Lists(keys, hash_keys(keys), offsets_of(as_numpy(lengths)), np.arange(len(rows)), rows)


def _narrow(column: pa.Array, steps: tuple[int, ...]) -> tuple[pa.Array, int, int]:
    values, valid = as_numpy(column), None
    if column.null_count:
        valid = valid_mask(column)
        values = np.where(valid, values, values[valid.argmax()])
    base = int(values.min())
    # A span past 2**63 wraps round, and wraps back when the base is added.
    counts = values - base
    if valid is None and not counts.any():
        return pa.nulls(len(column)), base, 0
    for step in steps:
        if not (counts[:16] % step).any() and np.array_equal(counts // step * step, counts):
            return as_arrow(_smallest(counts // step), valid), base, step
    return as_arrow(_smallest(counts), valid), base, 1


def _repeats(column: pa.Array) -> bool:
    return len(column) >= _SAMPLE and len(column[:_SAMPLE].unique()) < 0.8 * _SAMPLE


def _prune(column: pa.DictionaryArray) -> pa.DictionaryArray:
    """Without the entries that only other reducers' events use."""
    codes, valid = as_numpy(column.indices), valid_mask(column)
    used = np.zeros(len(column.dictionary), bool)
    used[codes[valid] if column.null_count else codes] = True
    renumbered = _smallest(offsets_of(used)).take(codes, mode="clip")
    indices = as_arrow(renumbered, valid if column.null_count else None)
    entries = column.dictionary.filter(as_arrow(used))
    return pa.DictionaryArray.from_arrays(indices, entries, safe=False)


def _smallest(counts: Int64s) -> Int64s:
    unsigned = counts.view(np.uint64)
    return unsigned.astype(np.min_scalar_type(unsigned.max()), copy=False)


def _widen(field: pa.Field, column: pa.Array) -> pa.Array:
    if pa.types.is_dictionary(field.type):
        return column.dictionary.take(column.indices)
    if _BASE not in (field.metadata or {}):
        return column
    base, step = int(field.metadata[_BASE]), int(field.metadata[_STEP])
    if step == 0:
        return as_arrow(np.full(len(column), base, np.int64))
    values = as_numpy(column).astype(np.int64)
    if step > 1:
        values *= step
    values += base
    return as_arrow(values, valid_mask(column) if column.null_count else None)
