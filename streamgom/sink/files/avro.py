"""One Avro file of results, sorted by key and start."""

import io
import re
from collections.abc import Iterator, Set
from itertools import count, islice
from typing import Any

import fastavro
import pyarrow as pa

from streamgom.sink import plain
from streamgom.sink.files.sorting import sort_rows
from streamgom.sink.layout import FileLayout
from streamgom.sink.selection import Selection

_CODECS = {"none": "null", "gzip": "deflate", "zstd": "zstandard"}
#: So many rows are Python objects at a time.
_ROWS_AT_ONCE = 8192
_BLOCK_BYTES = 64_000


def encode(rows: pa.Table, layout: FileLayout) -> pa.Buffer:
    simple = plain.simple_schema(rows.schema, plain.to_common_type)
    schema = _avro_type(pa.struct(simple), count())
    records = (
        record
        for batch in sort_rows(rows, _ROWS_AT_ONCE)
        for record in plain.simplify(_as_struct(batch), _to_written_type).to_pylist()
    )
    file = io.BytesIO()
    fastavro.writer(
        file,
        schema,
        records,
        codec=_CODECS.get(layout.codec, "snappy"),
        sync_interval=_BLOCK_BYTES,
        # The default is random, and the same rows should give the same bytes.
        sync_marker=b"streamgom\x00\xf3\x9c\x51\xe8\x07\xb6",
    )
    return pa.py_buffer(file.getbuffer())


def decode(
    file: pa.NativeFile, schema: pa.Schema, columns: list[str], selection: Selection
) -> Iterator[pa.RecordBatch]:
    wanted = pa.schema([schema.field(name) for name in columns])
    names = dict(zip(schema.names, _avro_names(schema.names), strict=True))
    simple = plain.simple_schema(wanted, plain.to_common_type)
    kind = pa.struct([(names[field.name], _renamed(field.type)) for field in simple])
    records: Iterator[Any] = fastavro.reader(io.BufferedReader(file, 1 << 20))
    if selection.key_set is not None:
        records = _records_of(records, selection.keys or {selection.key or ""})
    while some := list(islice(records, _ROWS_AT_ONCE)):
        rows = pa.record_batch(pa.array(some, kind).flatten(), columns)
        yield plain.restore_rows(rows, wanted, plain.from_common_type)


def _records_of(records: Iterator[Any], keys: Set[str]) -> Iterator[Any]:
    last = max(keys)
    for record in records:
        if record["key"] > last:
            return
        if record["key"] in keys:
            yield record


def _as_struct(rows: pa.RecordBatch) -> pa.Array:
    struct = plain.simplify(rows.to_struct_array(), plain.to_common_type)
    return struct.view(_renamed(struct.type))


def _to_written_type(array: pa.Array, kind: pa.DataType) -> pa.Array:
    """fastavro takes a number for a time, which is far quicker to make than a datetime."""
    return array.view(pa.int64()) if pa.types.is_timestamp(kind) else array


def _avro_type(kind: pa.DataType, numbers: Iterator[int]) -> Any:
    """The Avro schema of a simplified type. `numbers` name the records."""
    if pa.types.is_struct(kind):
        name = f"Part{number}" if (number := next(numbers)) else "Result"
        fields = [
            {"name": spelt, "type": _nullable(field.type, numbers)}
            for spelt, field in zip(_avro_names(kind.names), kind.fields, strict=True)
        ]
        return {"type": "record", "name": name, "namespace": "streamgom", "fields": fields}
    if plain.is_list(kind):
        return {"type": "array", "items": _nullable(kind.value_type, numbers)}
    if pa.types.is_decimal(kind):
        digits = {"precision": kind.precision, "scale": kind.scale}
        return {"type": "bytes", "logicalType": "decimal", **digits}
    if pa.types.is_timestamp(kind):
        return {"type": "long", "logicalType": f"{'' if kind.tz else 'local-'}timestamp-micros"}
    return {
        pa.time64("us"): {"type": "long", "logicalType": "time-micros"},
        pa.date32(): {"type": "int", "logicalType": "date"},
        pa.bool_(): "boolean",
        pa.int32(): "int",
        pa.int64(): "long",
        pa.float32(): "float",
        pa.float64(): "double",
        pa.string(): "string",
        pa.binary(): "bytes",
    }[kind]


def _nullable(kind: pa.DataType, numbers: Iterator[int]) -> Any:
    # fastavro tries a union's types in order, and most values are not null.
    return "null" if pa.types.is_null(kind) else [_avro_type(kind, numbers), "null"]


def _avro_names(names: list[str]) -> list[str]:
    """Avro allows only letters, digits and underscores, so `user.id` becomes `user_id`."""
    spelt: list[str] = []
    for name in names:
        candidate = re.sub(r"[^A-Za-z0-9_]|^(?=[0-9])|^$", "_", name)
        while candidate in spelt or (candidate != name and candidate in names):
            candidate += "_"
        spelt.append(candidate)
    return spelt


def _renamed(kind: pa.DataType) -> pa.DataType:
    if pa.types.is_struct(kind):
        pairs = zip(_avro_names(kind.names), kind.fields, strict=True)
        return pa.struct([(name, _renamed(field.type)) for name, field in pairs])
    return pa.list_(_renamed(kind.value_type)) if plain.is_list(kind) else kind
