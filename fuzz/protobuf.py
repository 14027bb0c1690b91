"""Protobuf records, read by the kernel and by Google's own library."""

import random
import tempfile
from functools import cache
from pathlib import Path
from unittest.mock import patch

from google.protobuf import message_factory
from google.protobuf.descriptor import FieldDescriptor as Field
from google.protobuf.descriptor_pb2 import FileDescriptorSet
from google.protobuf.message import DecodeError
from google.protobuf.unknown_fields import UnknownFieldSet

from fuzz.avro import as_decimal, by_kernel, fraction, moment, same, shortest, whole
from streamgom.formats.records import protobuf, protoc
from streamgom.formats.records._read import Fault
from streamgom.formats.records.program import compile_program
from streamgom.formats.records.shapes import names_of

_SCALARS = "double float int32 int64 uint32 uint64 sint32 sint64 fixed32 fixed64 sfixed32 sfixed64"
_SCALARS = [*_SCALARS.split(), "bool", "bytes", "Side"]


def _fields(label, first):
    return "".join(
        f"{label} {kind} {label}_{kind.lower()} = {first + n};" for n, kind in enumerate(_SCALARS)
    )


SOURCES = {
    "old.proto": """syntax = "proto2";
        message Old {
          optional sint32 plain = 1 [default = 5];
          repeated int64 unpacked = 2;
          optional group Pair = 3 {
            optional bytes left = 4; repeated group Far = 5 { optional bool on = 1; }
          }
        }""",
    "main.proto": f"""syntax = "proto3";
        package shop;
        import "old.proto";
        import "confluent/type/decimal.proto";
        import "google/protobuf/struct.proto";
        import "google/protobuf/timestamp.proto";
        import "google/protobuf/wrappers.proto";
        import "google/type/date.proto";
        enum Side {{ NONE = 0; BELOW = -1; A_SIDE_WITH_A_LONG_NAME = 7; }}
        message Event {{
          {_fields("", 1)} {_fields("optional", 21)} {_fields("repeated", 41)}
          Inner inner = 16; repeated Inner many = 17; Old old = 18;
          google.protobuf.Timestamp at = 19; google.type.Date day = 20;
          confluent.type.Decimal price = 100; google.protobuf.Int64Value wrapped = 101;
          map<string, Inner> named = 102; map<sint32, float> numbered = 103;
          google.protobuf.Struct properties = 536870911;
        }}
        message Inner {{
          string text = 1; int32 count = 2; Inner next = 3; repeated string tags = 4;
          oneof kind {{ uint32 number = 5; Inner other = 6; google.protobuf.Timestamp since = 7; }}
        }}""",
}
_DEEP = [
    *("inner.next.count", "inner.other.number", "inner.other.other.text", "many.next.tags"),
    *("named.k.count", "named.k.number", "named.k.next.text", "numbered.-1", "numbered.0"),
    *("properties.k", "properties.k.k"),
]
_KEYS = {Field.TYPE_STRING: ["k", "", "other"], Field.TYPE_SINT32: [-1, 0, 300]}
CHOICES = 16


@cache
def _compiled():
    """The message's class, and its shape."""
    spy = patch.object(protobuf, "protobuf_schema", wraps=protobuf.protobuf_schema)
    with tempfile.TemporaryDirectory() as folder, spy as loaded:
        for name, text in SOURCES.items():
            Path(folder, name).write_text(text)
        schema = protoc.compile_file(Path(folder, "main.proto"))
    classes = message_factory.GetMessages(FileDescriptorSet.FromString(*loaded.call_args.args).file)
    return classes["shop.Event"], schema.roots[(0,)][1]()


@cache
def choice(number):
    shape = _compiled()[1]
    paths = random.Random(number).sample([*names_of(shape), *_DEEP], 40)
    return paths, compile_program(shape, paths, True)


@cache
def _neighbours():
    return [b"\xff", *(seed[1:] for seed in seeds()[:3])]


def _fill(rng, message, depth):
    for field in message.DESCRIPTOR.fields:
        if rng.random() < 0.5 or (field.message_type and depth > 3):
            continue
        holder = getattr(message, field.name)
        if field.message_type and field.message_type.GetOptions().map_entry:
            key, value = field.message_type.fields
            for name in rng.sample(_KEYS[key.type], 2):
                if value.message_type:
                    _fill(rng, holder[name], depth + 1)
                else:
                    holder[name] = _scalar(rng, value)
        elif field.is_repeated:
            for _ in range(rng.randint(1, 2)):
                if field.message_type:
                    _fill(rng, holder.add(), depth + 1)
                else:
                    holder.append(_scalar(rng, field))
        elif field.message_type:
            holder.SetInParent()
            _fill(rng, holder, depth + 1)
        else:
            setattr(message, field.name, _scalar(rng, field))
    return message


def _scalar(rng, field):
    match field.cpp_type:
        case Field.CPPTYPE_DOUBLE | Field.CPPTYPE_FLOAT:
            return fraction(rng, field.cpp_type == Field.CPPTYPE_FLOAT)
        case Field.CPPTYPE_STRING if field.type == Field.TYPE_BYTES:
            return rng.randbytes(rng.choice([0, 2, 11, 20]))
        case Field.CPPTYPE_STRING:
            return "é€ text of some length"[: rng.randrange(22)]
        case Field.CPPTYPE_BOOL:
            return rng.random() < 0.5
        case Field.CPPTYPE_ENUM:
            return rng.choice([0, -1, 7, 99])
    if field.containing_type.name in ("Date", "Decimal") and rng.random() < 0.9:
        return rng.randrange(14)
    bits = 32 if field.cpp_type in (Field.CPPTYPE_INT32, Field.CPPTYPE_UINT32) else 64
    unsigned = field.cpp_type in (Field.CPPTYPE_UINT32, Field.CPPTYPE_UINT64)
    return whole(rng, bits) % 2**bits if unsigned else whole(rng, bits)


class _Unclear(Exception):
    """The library sets a map's entry aside if it has a field of any other number."""


def _at(message, path, lists=0):
    """What the path should read as."""
    match message.DESCRIPTOR.name:
        case "Timestamp":
            in_calendar = moment(message.seconds * 10**6)
            return in_calendar and moment(message.seconds * 10**6 + message.nanos // 1000, b"Z")
        case "Date":
            whole_date = (
                0 < message.year < 10_000 and 0 < message.month < 13 and 0 < message.day < 32
            )
            return (
                b"%04d-%02d-%02d" % (message.year, message.month, message.day)
                if whole_date
                else None
            )
        case "Decimal":
            return as_decimal(message.value, message.scale)
        case "Int64Value" | "Struct" | "ListValue":
            field = message.DESCRIPTOR.fields[0]
        case "Value":
            kind = message.WhichOneof("kind") or "null_value"
            lists += kind == "list_value"
            if kind == "null_value" or lists > 1:
                return None
            field = message.DESCRIPTOR.fields_by_name[kind]
        case _:
            field, path = message.DESCRIPTOR.fields_by_name[path[0]], path[1:]
    value = getattr(message, field.name)
    if field.message_type and field.message_type.GetOptions().map_entry:
        if any(each.field_number == field.number for each in UnknownFieldSet(message)):
            raise _Unclear
        key = next((key for key in value if path and str(key) == path[0]), None)
        if key is None:
            return None
        field, value, path, lists = field.message_type.fields[1], value[key], path[1:], 0
    elif field.is_repeated:
        value = value[0] if value else None
    elif field.has_presence and not message.HasField(field.name):
        return None
    if value is None or field.message_type:
        return None if value is None else _at(value, path, lists)
    return None if path else _spelled(field, value) or None


def _spelled(field, value):
    if isinstance(value, float):
        return shortest(value, field.type == Field.TYPE_FLOAT)
    if field.enum_type and value in field.enum_type.values_by_number:
        return field.enum_type.values_by_number[value].name.encode()
    if isinstance(value, str | bytes):
        return value.encode() if isinstance(value, str) else value
    return str(value).lower().encode()


def record(data):
    """The first byte chooses the wanted fields. Gives whether both could read the rest."""
    (paths, program), content = choice(data[0] % CHOICES), data[1:]
    fault, texts = by_kernel(program, len(paths), content, _neighbours())
    try:
        message = _compiled()[0].FromString(content)
        expected = [_at(message, path.split(".")) for path in paths]
    except (DecodeError, _Unclear):  # the kernel does not look into what is not wanted
        return False
    # The library drops the bits of a number past the 64th, and the kernel refuses them.
    assert same(texts, expected) if not fault else fault == Fault.BAD_NUMBER, (
        fault,
        texts,
        expected,
    )
    return not fault


def seeds(rng=None):
    rng = rng or random.Random(0)

    def written():
        return _fill(rng, _compiled()[0](), 0).SerializeToString(deterministic=True)

    # Two messages in a row are one, merged.
    return [bytes([n]) + written() + written() * (n % 4 == 1) for n in range(CHOICES)]
