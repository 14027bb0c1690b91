"""A JSON Schema as a shape. It gives only the fields' types: the records are read as any JSON."""

from functools import reduce
from typing import Any

import orjson
import pyarrow as pa

from streamgom.formats.records._read import Op
from streamgom.formats.records.schemas import Schema, SchemaError
from streamgom.formats.records.shapes import DECIMAL, INSTANT, Member, Shape

_TYPES = {"integer": pa.int64(), "number": DECIMAL, "boolean": pa.bool_(), "string": pa.string()}
_FORMATS = {"date-time": INSTANT, "date": pa.date32()}


def json_schema(text: str) -> Schema:
    def shape() -> Shape:
        try:
            root = orjson.loads(text)
            return _shape(root, root, {})
        except (ValueError, LookupError, TypeError, AttributeError, RecursionError) as error:
            raise SchemaError(f"it is not a JSON Schema ({error})") from None

    return Schema("json", {(): ("", shape)})


def _shape(schema: Any, root: Any, made: dict[int, Shape]) -> Shape:
    """What another document defines is left without a type."""
    if id(schema) in made or not isinstance(schema, dict):
        return made.get(id(schema), Shape(Op.RECORD))
    made[id(schema)] = shape = Shape(Op.RECORD)
    kinds = schema.get("type", [])
    for kind in {kinds} & _TYPES.keys() if isinstance(kinds, str) else _TYPES.keys() & kinds:
        named = _FORMATS.get(schema.get("format", "")) if kind == "string" else None
        shape.members.append(Member(Shape(Op.SIZED, type=named or _TYPES[kind])))
    alike = [each for word in ("oneOf", "anyOf", "allOf") for each in schema.get(word, ())]
    if (reference := schema.get("$ref", "")).startswith("#"):
        alike.append(reduce(lambda inner, name: inner[name], reference.split("/")[1:], root))
    shape.members += [Member(_shape(each, root, made)) for each in alike]
    for name, inner in schema.get("properties", {}).items():
        shape.members.append(Member(_shape(inner, root, made), (name,)))
    return shape
