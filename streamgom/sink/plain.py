"""Rewrites nested Arrow arrays leaf by leaf, for formats that have fewer types than Arrow.

Every kind of list, and a map, becomes a plain list; a dictionary becomes its values.
"""

from collections.abc import Callable

import pyarrow as pa
import pyarrow.compute as pc

from streamgom.model.arrays import as_arrow, as_numpy, offsets_of, valid_mask

#: Converts an array that is not nested, given the type that the job declared.
Leaf = Callable[[pa.Array, pa.DataType], pa.Array]


def is_list(kind: pa.DataType) -> bool:
    return bool(pa.types.is_nested(kind)) and not pa.types.is_struct(kind)


def is_text(kind: pa.DataType) -> bool:
    return kind in (pa.string(), pa.large_string(), pa.string_view())


def is_binary(kind: pa.DataType) -> bool:
    varying = (pa.binary(), pa.large_binary(), pa.binary_view())
    return kind in varying or bool(pa.types.is_fixed_size_binary(kind))


def item_type(kind: pa.DataType) -> pa.DataType:
    return kind.field(0).type


def items_of(lists: pa.Array) -> tuple[pa.Array, pa.Array]:
    """The offsets, from 0, and the items of the lists that are not null."""
    if pa.types.is_map(lists.type):
        lists = lists.view(pa.list_(lists.type.field(0)))
    lengths = as_numpy(pc.list_value_length(lists)) * valid_mask(lists)
    return as_arrow(offsets_of(lengths)).cast(pa.int32()), lists.flatten()


def simplify(array: pa.Array, leaf: Leaf) -> pa.Array:
    kind = array.type
    if pa.types.is_dictionary(kind):
        return simplify(array.dictionary_decode(), leaf)
    if isinstance(kind, pa.BaseExtensionType):
        return simplify(array.storage, leaf)
    if pa.types.is_struct(kind):
        members = [simplify(member, leaf) for member in array.flatten()]
        return pa.StructArray.from_arrays(members, kind.names, mask=array.is_null())
    if is_list(kind):
        offsets, items = items_of(array)
        return pa.ListArray.from_arrays(offsets, simplify(items, leaf), mask=array.is_null())
    return leaf(array, kind)


def restore(array: pa.Array, kind: pa.DataType, leaf: Leaf) -> pa.Array:
    """The inverse of `simplify`."""
    if pa.types.is_dictionary(kind):
        return restore(array, kind.value_type, leaf).dictionary_encode().cast(kind)
    if isinstance(kind, pa.BaseExtensionType):
        return pa.ExtensionArray.from_storage(kind, restore(array, kind.storage_type, leaf))
    if pa.types.is_struct(kind):
        pairs = zip(array.flatten(), kind.fields, strict=True)
        members = [restore(member, field.type, leaf) for member, field in pairs]
        return pa.StructArray.from_arrays(members, fields=kind.fields, mask=array.is_null())
    if is_list(kind):
        offsets, items = items_of(array)
        items = restore(items, item_type(kind), leaf)
        if pa.types.is_map(kind):
            keys, values = items.flatten()
            return pa.MapArray.from_arrays(offsets, keys, values, kind, mask=array.is_null())
        return pa.ListArray.from_arrays(offsets, items, mask=array.is_null()).cast(kind)
    return leaf(array, kind)


def to_common_type(array: pa.Array, kind: pa.DataType) -> pa.Array:
    """As the nearest type that Avro and Iceberg have, without loss."""
    if pa.types.is_uint64(kind):
        return array.cast(pa.decimal128(20))
    if pa.types.is_timestamp(kind) and kind.unit != "ns":
        return array.cast(pa.timestamp("us", kind.tz and "UTC"))
    if pa.types.is_timestamp(kind) or pa.types.is_duration(kind) or kind == pa.time64("ns"):
        return array.view(pa.int64())
    if pa.types.is_time(kind):
        return array.cast(pa.time64("us"))
    if pa.types.is_date(kind):
        return array.cast(pa.date32())
    if pa.types.is_integer(kind):
        return array.cast(pa.int64() if kind in (pa.int64(), pa.uint32()) else pa.int32())
    if pa.types.is_float16(kind):
        return array.cast(pa.float32())
    if is_text(kind) or is_binary(kind):
        return array.cast(pa.string() if is_text(kind) else pa.binary())
    return array


def from_common_type(array: pa.Array, kind: pa.DataType) -> pa.Array:
    return array if array.type == kind else array.cast(kind)


def simple_schema(schema: pa.Schema, leaf: Leaf) -> pa.Schema:
    return pa.schema(
        [(field.name, simplify(pa.nulls(0, field.type), leaf).type) for field in schema]
    )


def restore_rows(rows: pa.RecordBatch, schema: pa.Schema, leaf: Leaf) -> pa.RecordBatch:
    columns = [restore(rows[field.name], field.type, leaf) for field in schema]
    return pa.record_batch(columns, schema=schema)


def one_batch(rows: pa.Table | pa.RecordBatch) -> pa.RecordBatch:
    if isinstance(rows, pa.RecordBatch):
        return rows
    columns = [
        column.chunk(0) if column.num_chunks == 1 else column.combine_chunks()
        for column in rows.columns
    ]
    return pa.record_batch(columns, schema=rows.schema)
