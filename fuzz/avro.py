"""Avro records of random schemas, read by the kernel and by Apache's own library."""

import io
import json
import math
import random
import struct
import uuid
from datetime import date, datetime, timedelta
from decimal import Decimal, localcontext
from functools import cache

import avro.errors
import avro.io
import avro.schema
import numpy as np

from streamgom.formats.records._read import Fault, Storage, read_records
from streamgom.formats.records.avro import avro_schema
from streamgom.formats.records.program import compile_program
from tests.formats.reading import as_records

SCHEMAS = 64
KEYS = ("k", "k.f0", "", "é")
_TIMES = [
    f"{zone}timestamp-{unit}" for zone in ("", "local-") for unit in ("millis", "micros", "nanos")
]
_VALUES = [
    *({"type": name} for name in ("boolean", "int", "long", "float", "double", "string", "bytes")),
    *({"type": "long", "logicalType": name} for name in (*_TIMES, "time-micros", "unheard-of")),
    *({"type": "int", "logicalType": name} for name in ("date", "time-millis")),
    {"type": "bytes", "logicalType": "decimal", "precision": 90, "scale": 38},
    {"type": "bytes", "logicalType": "decimal", "precision": 9},
    {"type": "fixed", "size": 9, "logicalType": "decimal", "precision": 20, "scale": 2},
    {"type": "fixed", "size": 16, "logicalType": "uuid"},
    {"type": "fixed", "size": 3},
    {"type": "enum", "symbols": ["A", "BEE", "A_SYMBOL_THAT_IS_LONG"]},
]
_UNITS = {"millis": 1000, "micros": 1, "nanos": 0}


class Case:
    """A schema, and its twin for the library, in which each value is a record of raw content.

    A record adds no bytes, so both read the same ones, and the twin's name tells the value's type.
    """

    def __init__(self, seed):
        self.rng, self.values, self._names = random.Random(seed), {}, iter(range(10**6))
        self.schema, self.twin, paths = self._record(0)
        self.paths = self.rng.sample(paths, min(len(paths), 12))
        self.parsed = avro.schema.parse(json.dumps(self.twin))
        [(_, shape)] = avro_schema(json.dumps(self.schema)).roots.values()
        self.program = compile_program(shape(), self.paths, False)
        self.neighbours = [self.written(self.rng), b"\xff", self.written(self.rng)]

    def _record(self, depth):
        name, fields, twins, paths = f"R{next(self._names)}", [], [], []
        for number in range(self.rng.randint(0 if depth else 4, 5)):
            kind, twin, inner = self._type(depth + 1)
            fields.append({"name": f"f{number}", "type": kind})
            twins.append({"name": f"f{number}", "type": twin})
            paths += [f"f{number}{path}" for path in inner]
        if self.rng.random() < 0.3:
            itself = {"name": "next", "type": ["null", name]}
            fields, twins = [*fields, itself], [*twins, itself]
            paths += [f"next.{path}" for path in paths[:2]]
        record = {"type": "record", "name": name}
        return record | {"fields": fields}, record | {"fields": twins}, paths

    def _type(self, depth, forms=("record", "array", "map", "union", "union")):
        form = self.rng.choice(forms) if depth < 4 and self.rng.random() < 0.5 else None
        if form == "record":
            kind, twin, paths = self._record(depth)
            return kind, twin, [f".{path}" for path in paths]
        if form == "union":
            branches = [self._type(depth, [each]) for each in self.rng.sample(forms[:3], 2)]
            distinct = {kind["type"]: (kind, twin, paths) for kind, twin, paths in branches}
            branches = [*distinct.values(), ("null", "null", [])]
            self.rng.shuffle(branches)
            kinds, twins, paths = zip(*branches, strict=True)
            return list(kinds), list(twins), sorted({path for some in paths for path in some})
        if form:
            kind, twin, paths = self._type(depth + 1)
            word, prefix = ("items", "") if form == "array" else ("values", ".k")
            paths = [prefix + path for path in paths]
            return {"type": form, word: kind}, {"type": form, word: twin}, paths
        kind, name = dict(self.rng.choice(_VALUES)), f"V{next(self._names)}"
        kind |= {"name": f"{name}x"} if kind["type"] in ("fixed", "enum") else {}
        raw = {word: kind[word] for word in ("type", "name", "size", "symbols") if word in kind}
        self.values[name] = kind
        field = {"name": name, "type": "bytes" if kind["type"] == "string" else raw}
        return kind, {"type": "record", "name": name, "fields": [field]}, [""]

    def written(self, rng):
        buffer = io.BytesIO()
        _Writer().write_data(
            self.parsed, _datum(rng, self.parsed, 0), avro.io.BinaryEncoder(buffer)
        )
        return buffer.getvalue()

    def by_library(self, record):
        """The texts, or `None` if it is not a record of the schema."""
        stream = io.BytesIO(record)
        try:
            datum = _Reader(self.parsed).read(avro.io.BinaryDecoder(stream))
        except (avro.errors.AvroException, TypeError, OverflowError):
            return None
        if stream.read():
            return None
        return [self._at(self.parsed, datum, path.split(".")) for path in self.paths]

    def _at(self, schema, datum, path):
        if schema.type == "union":
            return self._at(schema.schemas[datum[0]], datum[1], path)
        if schema.type == "array":
            return self._at(schema.items, datum[0], path) if datum else None
        if schema.type == "map":
            keys = ((".".join(path[:cut]), path[cut:]) for cut in range(1, len(path) + 1))
            found = [
                self._at(schema.values, datum[key], rest) for key, rest in keys if key in datum
            ]
            return next((text for text in found if text is not None), None)
        if schema.type == "null":
            return None
        if schema.name in self.values:
            return None if path else spelled(self.values[schema.name], datum[schema.name]) or None
        field = schema.fields_dict.get(path[0]) if path else None
        return field and self._at(field.type, datum[field.name], path[1:])


class _Writer(avro.io.DatumWriter):
    """A union's value comes with its branch, which the library would have to guess."""

    def write_union(self, writers_schema, datum, encoder):
        encoder.write_long(datum[0])
        self.write_data(writers_schema.schemas[datum[0]], datum[1], encoder)


class _Reader(avro.io.DatumReader):
    def read_union(self, writers_schema, readers_schema, decoder):
        branch = writers_schema.schemas[index := decoder.read_long()]
        return index, self.read_data(branch, branch, decoder)


def _datum(rng, schema, depth):
    match schema.type:
        case "record":
            return {field.name: _datum(rng, field.type, depth + 1) for field in schema.fields}
        case "union":
            kinds = [branch.type for branch in schema.schemas]
            index = kinds.index("null") if depth > 5 else rng.randrange(len(kinds))
            return index, _datum(rng, schema.schemas[index], depth)
        case "array":
            return [_datum(rng, schema.items, depth + 1) for _ in range(rng.randint(0, 2))]
        case "map":
            return {key: _datum(rng, schema.values, depth + 1) for key in rng.sample(KEYS, 2)}
        case "int" | "long":
            return whole(rng, 32 if schema.type == "int" else 64)
        case "float" | "double":
            return fraction(rng, schema.type == "float")
        case "bytes":
            return rng.randbytes(rng.choice([0, 1, 3, 8, 9, 12, 13, 17, 40, 70]))
        case "fixed":
            return rng.choice([rng.randbytes(schema.size), b"\xff" * schema.size])
        case "enum":
            return rng.choice(schema.symbols)
    return rng.random() < 0.5 if schema.type == "boolean" else None


def whole(rng, bits):
    edge = 1 << rng.randrange(bits)
    return rng.choice([rng.randrange(-edge, edge), edge - 1, -edge])


def fraction(rng, is_single):
    code = "<f" if is_single else "<d"
    usual = whole(rng, 40) / 10 ** rng.randrange(12)
    [odd] = struct.unpack(code, rng.randbytes(struct.calcsize(code)))
    return rng.choice([usual, usual, odd, rng.random(), math.nan, -math.inf, -0.0])


def spelled(kind, raw):
    """What the value should read as: bytes, or a float to be compared by its value."""
    logical = kind.get("logicalType", "unheard-of")
    if kind["type"] in ("float", "double"):
        return shortest(raw, kind["type"] == "float")
    if logical == "decimal":
        return as_decimal(raw, kind.get("scale", 0))
    if logical == "uuid":
        return str(uuid.UUID(bytes=raw)).encode()
    if logical == "unheard-of":
        return raw if isinstance(raw, bytes) else json.dumps(raw).strip('"').encode()
    if logical == "date":
        days = range(date.min.toordinal(), date.max.toordinal() + 1)
        day = raw + date(1970, 1, 1).toordinal()
        return date.fromordinal(day).isoformat().encode() if day in days else None
    micros = raw * _UNITS[logical.rpartition("-")[2]] or raw // 1000
    if logical.startswith("time-"):
        return moment(micros)[11:] if 0 <= micros < 86_400 * 10**6 else None
    return moment(micros, b"" if "local" in logical else b"Z")


def shortest(value, is_single):
    if math.isnan(value):
        return None
    if abs(value) < 2**63 and value == int(value):
        return str(int(value)).encode()
    return float(str(np.float32(value))) if is_single else value


def as_decimal(digits, scale):
    if len(digits) > 64 or abs(scale) > 200:
        return None
    with localcontext(prec=500):
        return f"{Decimal(int.from_bytes(digits, signed=True)).scaleb(-scale):f}".encode()


def moment(micros, zone=b""):
    try:
        time = datetime(1970, 1, 1) + timedelta(microseconds=micros)  # noqa: DTZ001
    except OverflowError:
        return None
    return time.isoformat(" ", "microseconds").encode() + zone


def by_kernel(program, count, record, neighbours=()):
    """Its fault and its texts, which are the same by itself and in a bundle."""
    alone = _last_read(program, count, [record], b"")
    assert _last_read(program, count, [*neighbours, record], bytes(64)) == alone
    return alone


def _last_read(program, count, values, padding):
    """Only a record with padding after it can be read in a bundle."""
    records, storages = as_records([*values, padding]).take(slice(-1)), [Storage.AS_BYTES] * count
    spans = records.data, records.starts, records.ends
    columns, faults = read_records(*spans, [program], records.starts[:0], storages)
    for column in columns:
        column.validate(full=True)
        assert len(column) == np.count_nonzero(faults == 0)
    return Fault(faults[-1]), None if faults[-1] else [column[-1].as_py() for column in columns]


def same(texts, expected):
    pairs = zip(texts, expected, strict=True)
    return [float(a) if isinstance(b, float) and a else a for a, b in pairs] == expected


case = cache(Case)


def record(data):
    """The first byte chooses a schema. Gives whether the rest is a record of it."""
    chosen, content = case(data[0] % SCHEMAS), data[1:]
    fault, texts = by_kernel(chosen.program, len(chosen.paths), content, chosen.neighbours)
    # The library checks less, and would follow any count.
    if fault in (Fault.SOUND, Fault.CUT_SHORT, Fault.LEFT_OVER):
        try:
            expected = chosen.by_library(content)
        except UnicodeDecodeError:  # in a map's key, which the kernel only compares
            return not fault
        assert expected is None if fault else expected and same(texts, expected), (texts, expected)
    return not fault


def seeds(rng=None):
    rng = rng or random.Random(0)
    return [bytes([number]) + case(number).written(rng) for number in range(SCHEMAS)]
