"""An Avro schema as a shape."""

from collections.abc import Sequence
from typing import Any

import orjson
import pyarrow as pa
from fastavro import parse_schema

from streamgom.formats.records._read import Meaning, Op
from streamgom.formats.records.schemas import Schema, SchemaError
from streamgom.formats.records.shapes import DECIMAL, INSTANT, LOCAL, Member, Shape, as_record

_PLAIN: dict[str, tuple[Op, Meaning, pa.DataType | None]] = {
    "null": (Op.NOTHING, Meaning.TEXT, None),
    "boolean": (Op.BYTE, Meaning.TRUTH, pa.bool_()),
    "int": (Op.ZIGZAG, Meaning.WHOLE, pa.int64()),
    "long": (Op.ZIGZAG, Meaning.WHOLE, pa.int64()),
    "float": (Op.FIXED_32, Meaning.SINGLE, pa.float64()),
    "double": (Op.FIXED_64, Meaning.DOUBLE, pa.float64()),
    "string": (Op.SIZED, Meaning.TEXT, pa.string()),
    "bytes": (Op.SIZED, Meaning.TEXT, pa.string()),
    "fixed": (Op.FIXED, Meaning.TEXT, pa.string()),
    "enum": (Op.ZIGZAG, Meaning.SYMBOL, pa.string()),
}
_UNITS = {"millis": 3, "micros": 6, "nanos": 9}
#: On any other type, a logical type is ignored, as the specification asks.
_LOGICAL: dict[tuple[str, str], tuple[Meaning, pa.DataType, int]] = {
    ("int", "date"): (Meaning.DAYS, pa.date32(), 0),
    ("int", "time-millis"): (Meaning.CLOCK, pa.string(), 3),
    ("long", "time-micros"): (Meaning.CLOCK, pa.string(), 6),
    **{("long", f"timestamp-{unit}"): (Meaning.INSTANT, INSTANT, n) for unit, n in _UNITS.items()},
    **{("long", f"local-timestamp-{u}"): (Meaning.LOCAL, LOCAL, n) for u, n in _UNITS.items()},
    ("bytes", "decimal"): (Meaning.DECIMAL, DECIMAL, 0),
    ("fixed", "decimal"): (Meaning.DECIMAL, DECIMAL, 0),
    ("bytes", "big-decimal"): (Meaning.BIG_DECIMAL, DECIMAL, 0),
    ("fixed", "uuid"): (Meaning.UUID, pa.string(), 0),
}
_UUID_BYTES = 16


def avro_schema(text: str | bytes, references: Sequence[str] = ()) -> Schema:
    """`references` define the types that it names, each after those that it names itself."""
    named: dict[str, Any] = {}
    try:
        for each in (*references, text):
            # Defaults are for readers with another schema, and old writers never checked them.
            parsed = parse_schema(orjson.loads(each), named, _ignore_default_error=True)
        shape = as_record(_Shapes(named).of(parsed))
    except Exception as error:  # fastavro trips over a malformed schema in many ways
        raise SchemaError(f"it is not an Avro schema ({type(error).__name__}: {error})") from None
    return Schema("avro", {(): ("", lambda: shape)})


class _Shapes:
    def __init__(self, named: dict[str, Any]) -> None:
        self._named, self._records = named, dict[str, Shape]()

    def of(self, schema: Any) -> Shape:
        if isinstance(schema, list):
            branches = [Member(self.of(branch)) for branch in schema]
            if any(branch.shape.op == Op.UNION for branch in branches):
                raise ValueError("a union holds a union")
            return Shape(Op.UNION, members=branches)
        if isinstance(schema, str):
            return _value({"type": schema}) if schema in _PLAIN else self.of(self._named[schema])
        match schema["type"]:
            case "record" | "error":
                return self._record(schema)
            case "array":
                return Shape(Op.ARRAY, members=[Member(self.of(schema["items"]))])
            case "map":
                return Shape(Op.MAP, members=[Member(self.of(schema["values"]))])
        return _value(schema)

    def _record(self, schema: dict[str, Any]) -> Shape:
        if (name := schema["name"]) not in self._records:
            self._records[name] = shape = Shape(Op.RECORD)
            taken = {field["name"] for field in schema["fields"]}
            for field in schema["fields"]:
                aliases = [alias for alias in field.get("aliases", ()) if alias not in taken]
                names = tuple(map(str, [field["name"], *aliases]))
                shape.members.append(Member(self.of(field["type"]), names))
        return self._records[name]


def _value(schema: dict[str, Any]) -> Shape:
    kind = schema["type"]
    shape = Shape(*_PLAIN[kind], size=_small(schema["size"]) if kind == "fixed" else 0)
    if kind == "enum":
        shape.symbols = tuple(enumerate(symbol.encode() for symbol in schema["symbols"]))
    logical = _LOGICAL.get((kind, str(schema.get("logicalType"))))
    if logical and (logical[0] != Meaning.UUID or shape.size == _UUID_BYTES):
        shape.meaning, shape.type, shape.scale = logical
    if shape.meaning == Meaning.DECIMAL:
        shape.scale = _small(schema.get("scale", 0))
    return shape


def _small(number: Any) -> int:
    if not 0 <= int(number) < 2**31:
        raise ValueError(f"{number} is no size or scale")
    return int(number)
