"""A result as JSON text, and back. Whole columns are converted at once.

Times are ISO 8601, decimals are strings so that no reader rounds them, and bytes are Base64.
JSON has no NaN or infinity, so those become null.
"""

import base64
import json
from functools import cache

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from streamgom.errors import ConfigError, StateError
from streamgom.model.arrays import strings
from streamgom.model.stored import Format
from streamgom.sink import plain

PAYLOAD = Format(1)
VERSION_NAME = "v"
#: Arrow's JSON reader fails on an object of a million bytes.
_LONGEST_FOR_ARROW = 900_000


def refuse_clash(schema: pa.Schema) -> None:
    if VERSION_NAME in schema.names:
        raise ConfigError(
            f"the job has a column named {VERSION_NAME!r}, which holds the version in JSON "
            "results; give the column another name"
        )


def encode(rows: pa.Table | pa.RecordBatch, versioned: bool = True) -> pa.Array:
    """An object a row, as a `large_string` array."""
    if versioned:
        refuse_clash(rows.schema)
    columns = [encode_values(column) for column in plain.one_batch(rows).columns]
    opening = f'{{"{VERSION_NAME}":{PAYLOAD.version},' if versioned else "{"
    return _objects(opening, rows.schema.names, columns)


def encode_values(array: pa.Array) -> pa.Array:
    return _json(plain.simplify(array, to_json_type))


def decode(payloads: pa.Array, schema: pa.Schema) -> pa.RecordBatch:
    """The schema's columns, from at least one payload."""
    wanted = plain.simple_schema(schema, _to_parsed_type).append(pa.field(VERSION_NAME, pa.int64()))
    try:
        rows = _parse(payloads, wanted)
        PAYLOAD.check(pc.max(rows[VERSION_NAME]).as_py() or 0, "a result's payload")
        return plain.restore_rows(rows, schema, _from_json_type)
    except (ValueError, TypeError) as error:
        raise StateError(f"a stored payload is not one that streamgom wrote: {error}") from None


def lines(texts: pa.Array) -> pa.Buffer:
    """The texts as the bytes of a file with one on each line."""
    ended = join(texts.cast(pa.large_string()), "\n")
    return ended.buffers()[2][: np.frombuffer(ended.buffers()[1], np.int64)[len(ended)]]


def join(*parts: pa.Array | str) -> pa.Array:
    pieces = [literal(part) if isinstance(part, str) else part for part in parts]
    return pc.binary_join_element_wise(*pieces, literal(""))


@cache
def literal(value: str) -> pa.Scalar:
    return strings([value]).cast(pa.large_string())[0]


def to_json_type(array: pa.Array, kind: pa.DataType) -> pa.Array:
    """As booleans, numbers or text."""
    if pa.types.is_timestamp(kind):
        # Arrow prints a time that has a zone many times more slowly.
        written = array.view(pa.timestamp(kind.unit)).cast(pa.large_string())
        written = pc.binary_replace_slice(written, 10, 11, "T")
        return join(written, "Z") if kind.tz else written
    if pa.types.is_duration(kind):
        return array.view(pa.int64())
    if pa.types.is_float16(kind):
        return array.cast(pa.float32())
    if pa.types.is_integer(kind) or pa.types.is_floating(kind) or pa.types.is_boolean(kind):
        return array
    if plain.is_binary(kind):
        values = [None if raw is None else base64.b64encode(raw) for raw in array.to_pylist()]
        return pa.array(values, pa.large_string())
    written = array.cast(pa.large_string())
    if pa.types.is_decimal(kind) and kind.scale > 6:
        # Arrow writes the smallest values with an exponent.
        decimals = [None if value is None else f"{value:f}" for value in array.to_pylist()]
        return pa.array(decimals, pa.large_string())
    return written


def _to_parsed_type(array: pa.Array, kind: pa.DataType) -> pa.Array:
    return array.cast(pa.float64()) if pa.types.is_floating(kind) else to_json_type(array, kind)


def _parse(payloads: pa.Array, schema: pa.Schema) -> pa.RecordBatch:
    from pyarrow import json as arrow_json

    if pc.max(pc.binary_length(payloads)).as_py() > _LONGEST_FOR_ARROW:
        return pa.RecordBatch.from_pylist(list(map(json.loads, payloads.to_pylist())), schema)
    data = lines(payloads)
    table = arrow_json.read_json(
        pa.BufferReader(data),
        arrow_json.ReadOptions(use_threads=False, block_size=len(data) + 1),
        arrow_json.ParseOptions(schema, unexpected_field_behavior="ignore"),
    )
    return plain.one_batch(table)


def _from_json_type(array: pa.Array, kind: pa.DataType) -> pa.Array:
    if pa.types.is_null(kind):
        return pa.nulls(len(array))
    if plain.is_binary(kind):
        values = [None if text is None else base64.b64decode(text) for text in array.to_pylist()]
        return pa.array(values, kind)
    if pa.types.is_time(kind):
        return join("1970-01-01T", array).cast(pa.timestamp(kind.unit)).cast(kind)
    return array.cast(kind)


def _json(array: pa.Array) -> pa.Array:
    kind = array.type
    if pa.types.is_struct(kind):
        written = _objects("{", kind.names, [_json(member) for member in array.flatten()])
        written = _null_unless(array.is_valid(), written)
    elif plain.is_list(kind):
        offsets, items = plain.items_of(array)
        lists = pa.ListArray.from_arrays(offsets, _json(items), mask=array.is_null())
        written = join("[", pc.binary_join(lists, literal(",")), "]")
    elif plain.is_text(kind):
        written = join('"', _escaped(array), '"')
    elif pa.types.is_floating(kind):
        # Readers that guess types would take a column that begins with whole numbers for integers.
        written = array.cast(pa.large_string())
        whole = pc.ascii_is_decimal(pc.ascii_ltrim(written, "-"))
        written = _null_unless(pc.is_finite(array), pc.if_else(whole, join(written, ".0"), written))
    else:
        written = array.cast(pa.large_string())
    return pc.coalesce(written, literal("null")) if written.null_count else written


def _objects(opening: str, names: list[str], members: list[pa.Array]) -> pa.Array:
    parts: list[pa.Array | str] = []
    for name, member in zip(names, members, strict=True):
        parts += [f"{',' if parts else opening}{json.dumps(name)}:", member]
    return join(*parts, "}")


def _null_unless(kept: pa.Array, written: pa.Array) -> pa.Array:
    if kept.true_count == len(kept):
        return written
    return pc.if_else(kept, written, literal("null"))


def _escaped(texts: pa.Array) -> pa.Array:
    """One pass for each special character that occurs at all, which is seldom any."""
    if not len(texts) or texts.buffers()[2] is None:
        return texts
    bounds = np.frombuffer(texts.buffers()[1], np.int64)[[texts.offset, texts.offset + len(texts)]]
    data = np.frombuffer(texts.buffers()[2], np.uint8)[bounds[0] : bounds[1]]
    special = data[(data < 0x20) | (data == ord('"')) | (data == ord("\\"))]
    # The backslash has the highest code, so it goes first.
    for code in np.flatnonzero(np.bincount(special))[::-1]:
        texts = pc.replace_substring(texts, chr(code), json.dumps(chr(code))[1:-1])
    return texts
