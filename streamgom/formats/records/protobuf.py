"""Protobuf's descriptors as shapes."""

from collections.abc import Callable, Iterable, Iterator
from functools import partial
from typing import Any

import pyarrow as pa
from google.protobuf.descriptor import FieldDescriptor as Field
from google.protobuf.descriptor_pb2 import FileDescriptorSet
from google.protobuf.descriptor_pool import DescriptorPool
from google.protobuf.message import DecodeError

from streamgom.formats.records._read import Meaning, Op
from streamgom.formats.records.schemas import Schema, SchemaError
from streamgom.formats.records.shapes import DECIMAL, INSTANT, Member, Shape

_SCALARS: dict[int, tuple[Op, Meaning, pa.DataType]] = {
    Field.TYPE_DOUBLE: (Op.FIXED_64, Meaning.DOUBLE, pa.float64()),
    Field.TYPE_FLOAT: (Op.FIXED_32, Meaning.SINGLE, pa.float64()),
    Field.TYPE_INT64: (Op.VARINT, Meaning.WHOLE, pa.int64()),
    Field.TYPE_UINT64: (Op.VARINT, Meaning.UNSIGNED, pa.uint64()),
    Field.TYPE_INT32: (Op.SIGNED_32, Meaning.WHOLE, pa.int64()),
    Field.TYPE_UINT32: (Op.UNSIGNED_32, Meaning.WHOLE, pa.int64()),
    Field.TYPE_SINT32: (Op.ZIGZAG_32, Meaning.WHOLE, pa.int64()),
    Field.TYPE_SINT64: (Op.ZIGZAG, Meaning.WHOLE, pa.int64()),
    Field.TYPE_FIXED64: (Op.FIXED_64, Meaning.UNSIGNED, pa.uint64()),
    Field.TYPE_FIXED32: (Op.FIXED_32, Meaning.WHOLE, pa.int64()),
    Field.TYPE_SFIXED64: (Op.FIXED_64, Meaning.WHOLE, pa.int64()),
    Field.TYPE_SFIXED32: (Op.SIGNED_FIXED_32, Meaning.WHOLE, pa.int64()),
    Field.TYPE_BOOL: (Op.VARINT, Meaning.TRUTH, pa.bool_()),
    Field.TYPE_STRING: (Op.SIZED, Meaning.TEXT, pa.string()),
    Field.TYPE_BYTES: (Op.SIZED, Meaning.TEXT, pa.string()),
    Field.TYPE_ENUM: (Op.SIGNED_32, Meaning.SYMBOL, pa.string()),
}
#: Messages that are one value, and for each of their fields, which of its numbers that is.
_VALUES: dict[str, tuple[Meaning, pa.DataType, dict[str, int]]] = {
    "google.protobuf.Timestamp": (Meaning.INSTANT, INSTANT, {"seconds": 0, "nanos": 1}),
    "google.type.Date": (Meaning.CALENDAR, pa.date32(), {"year": 0, "month": 1, "day": 2}),
    "google.type.Decimal": (Meaning.TEXT, DECIMAL, {"value": 0}),
    "confluent.type.Decimal": (Meaning.SCALED, DECIMAL, {"value": 0, "scale": 1}),
}
#: Files whose messages only wrap a value, so that their fields add nothing to a name.
_WRAPPERS = ("google/protobuf/wrappers.proto", "google/protobuf/struct.proto")
_NULL = "google.protobuf.NullValue"


def protobuf_schema(descriptors: bytes) -> Schema:
    """From a `FileDescriptorSet` with each file after its imports. The last is the schema."""
    pool = DescriptorPool()
    try:
        *_, main = files = FileDescriptorSet.FromString(descriptors).file
        for file in files:
            pool.Add(file)
        roots = dict(_roots(pool, main.message_type, main.package, ()))
    except (DecodeError, TypeError, ValueError, KeyError) as error:
        raise SchemaError(f"it is not a whole set of Protobuf descriptors ({error})") from None
    return Schema("protobuf", roots)


def _roots(
    pool: DescriptorPool, messages: Iterable[Any], scope: str, indexes: tuple[int, ...]
) -> Iterator[tuple[tuple[int, ...], tuple[str, Callable[[], Shape]]]]:
    # The entries that protoc makes for maps are not in the text, by which serializers count.
    written = (message for message in messages if not message.options.map_entry)
    for index, message in enumerate(written):
        name = f"{scope}.{message.name}".removeprefix(".")
        yield (*indexes, index), (name, partial(_root, pool, pool.FindMessageTypeByName(name)))
        yield from _roots(pool, message.nested_type, name, (*indexes, index))


def _root(pool: DescriptorPool, message: Any) -> Shape:
    """The pool is only kept alive."""
    return _message(message, Op.RECORD, {})


def _message(message: Any, op: Op, shapes: dict[tuple[str, Op], Shape]) -> Shape:
    if (key := (message.full_name, op)) not in shapes:
        shapes[key] = shape = Shape(op)
        parts: dict[str, int] = {}
        if message.full_name in _VALUES:
            shape.meaning, shape.type, parts = _VALUES[message.full_name]
        for field in message.fields:
            if not shape.type:
                shape.members.append(_member(field, message.file.name not in _WRAPPERS, shapes))
            elif field.name in parts and field.type in _SCALARS:
                value = _shape(field, shapes)
                shape.members.append(Member(value, (), field.number, part=parts[field.name]))
    return shapes[key]


def _member(field: Any, is_named: bool, shapes: dict[tuple[str, Op], Shape]) -> Member:
    shape = _shape(field, shapes)
    return Member(
        shape,
        (field.name,) * is_named,
        field.number,
        repeated=field.is_repeated and shape.op != Op.MAP,
        implicit=not (field.is_repeated or field.has_presence),
        oneof=field.containing_oneof and field.containing_oneof.name,
    )


def _shape(field: Any, shapes: dict[tuple[str, Op], Shape]) -> Shape:
    if field.type == Field.TYPE_ENUM and field.enum_type.full_name == _NULL:
        return Shape(Op.SIGNED_32)
    if field.type in _SCALARS:
        values = field.enum_type.values if field.enum_type else ()
        symbols = {value.number: value.name.encode() for value in reversed(values)}
        return Shape(*_SCALARS[field.type], symbols=tuple(symbols.items()))
    if not field.message_type.GetOptions().map_entry:
        op = Op.GROUP if field.type == Field.TYPE_GROUP else Op.RECORD
        return _message(field.message_type, op, shapes)
    key, value = (_shape(each, shapes) for each in field.message_type.fields)
    return Shape(Op.MAP, key.meaning, size=key.op, members=[Member(value, (), 2, implicit=True)])
