"""Sorts a topic's records by their schemas, and reads each sort into columns."""

from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field, replace
from functools import lru_cache

import numpy as np
import pyarrow as pa

from streamgom.formats.limits import LONGEST_RECORD
from streamgom.formats.records import _read, limits
from streamgom.formats.records._read import Fault, Frame, Program, Storage
from streamgom.formats.records.program import compile_program
from streamgom.formats.records.schemas import KnownSchemas, Schema, SchemaError
from streamgom.formats.records.shapes import Shape
from streamgom.model.events import Int64s
from streamgom.model.records import Records

FAULTS = {
    Fault.TOO_LONG: f"it is longer than {LONGEST_RECORD:,} bytes",
    Fault.CUT_SHORT: "it ends within a value",
    Fault.LEFT_OVER: "bytes are left after its last field",
    Fault.BAD_NUMBER: "a number has more than 64 bits",
    Fault.BAD_CHOICE: "a union, enum or boolean has a value that the schema does not allow",
    Fault.BAD_TAG: "a field has no valid tag",
    Fault.TOO_DEEP: f"it is nested more than {limits.DEEPEST_VALUE} deep",
    Fault.TOO_MANY: "it claims more items than it can hold",
}
_UNFRAMED = "the record does not begin with a zero byte and a schema's id, as a registry's do"


@dataclass(frozen=True)
class Projection:
    """The columns to read. Schemas with equal projections are read in one pass."""

    storages: tuple[tuple[str, Storage], ...]
    #: What to add to the reason when a record lacks a value that it needs.
    hint: str = ""
    #: All of the schema's fields.
    known: tuple[str, ...] = field(default=(), compare=False)


@dataclass(frozen=True)
class _Plan:
    projection: Projection
    program: Program
    #: What the records are supposed to be, in words.
    title: str


@dataclass
class Reading:
    """Records are given by their numbers, in order. Empty ones are nowhere."""

    columns: list[tuple[Int64s, Projection, pa.RecordBatch]] = field(default_factory=list)
    json: list[Int64s] = field(default_factory=list)
    rejected: list[tuple[Int64s, str]] = field(default_factory=list)


class RecordReader:
    """Of framed records, or of bare ones if there is a `schema`. Thread-safe."""

    def __init__(self, select: Callable[[Shape], Projection], schema: Schema | None = None) -> None:
        self._select, self._schema, self._known = select, schema, KnownSchemas()
        self._plan = lru_cache(1024)(self._make_plan)
        #: What all of the last records began with, and its plan. The next ones need no sorting.
        self._usual: tuple[bytes, _Plan] | None = None

    def read(self, records: Records) -> Reading:
        """Raises `SchemasNeeded` for ids that it has not been told about."""
        reading = Reading()
        if usual := self._usual:
            rows, (frame, plan) = np.arange(len(records)), usual
            if _read_alike(records, rows, rows[:0], [plan], reading, frame):
                return reading
        self._read_mixed(records, reading)
        return reading

    def _read_mixed(self, records: Records, reading: Reading) -> None:
        starts, choices, plans = records.starts.copy(), np.full(len(records), -1), list[_Plan]()
        alike, usual = defaultdict(list), None
        for rows, plan in self._sorts(records, starts, reading):
            if isinstance(plan, str):
                reading.rejected.append((rows, plan))
            elif len(rows):
                choices[rows] = len(plans)
                alike[plan.projection].append(len(plans))
                plans.append(plan)
                if len(rows) == len(records):
                    usual = records.data[records.starts[0] : starts[0]].to_pybytes(), plan
        self._usual, payloads = usual, replace(records, starts=starts, metadata=None)
        for numbers in alike.values():
            rows = np.flatnonzero(choices >= 0 if len(alike) == 1 else np.isin(choices, numbers))
            _read_alike(payloads.take(rows), rows, choices[rows], plans, reading)

    def _sorts(
        self, records: Records, starts: Int64s, reading: Reading
    ) -> Iterator[tuple[Int64s, _Plan | str]]:
        """Moves the `starts` on to the payloads."""
        if self._schema:
            [indexes] = self._schema.roots
            yield np.flatnonzero(starts < records.ends), self._plan(self._schema, indexes, None)
            return
        groups = _groups(_read.schema_ids(records.data, starts, records.ends))
        schemas = self._known.look_up(id for id in groups if id >= 0)
        starts += Frame.FRAME_BYTES
        for id, rows in groups.items():
            schema = schemas.get(id, _UNFRAMED)
            if isinstance(schema, str):
                if id != Frame.EMPTY:
                    yield rows, schema
            elif schema.format == "json":
                reading.json.append(rows)
            elif schema.format == "avro":
                yield rows, self._plan(schema, (), id)
            else:
                spelt, after = _read.message_indexes(records.data, starts[rows], records.ends[rows])
                starts[rows] = after
                for varints, some in _groups(spelt).items():
                    yield rows[some], self._plan(schema, _indexes(varints), id)

    def _make_plan(self, schema: Schema, indexes: tuple[int, ...], id: int | None) -> _Plan | str:
        title = "the schema" if id is None else f"schema {id}"
        if indexes not in schema.roots:
            return f"the record's message indexes name no message of {title}"
        try:
            shape = schema.roots[indexes][1]()
            projection = self._select(shape)
            names = [name for name, _ in projection.storages]
            program = compile_program(shape, names, schema.format == "protobuf")
        except SchemaError as error:
            return f"{title} cannot be used: {error}"
        except RecursionError:
            return f"{title} cannot be used: its types are nested too deeply"
        return _Plan(projection, program, f"{schema.format.title()} of {title}")


def _read_alike(
    payloads: Records,
    rows: Int64s,
    choices: Int64s,
    plans: list[_Plan],
    reading: Reading,
    frame: bytes | None = None,
) -> bool:
    """The chosen plans have one projection. False if a record lacks the `frame`."""
    projection = plans[choices[0] if len(choices) else 0].projection
    storages, programs = dict(projection.storages), [plan.program for plan in plans]
    spans = payloads.data, payloads.starts, payloads.ends
    if not (read := _read.read_records(*spans, programs, choices, [*storages.values()], frame)):
        return False
    columns, faults = read
    if faults.any():
        failed = np.flatnonzero(faults)
        codes = (choices[failed] << 8 if len(choices) else 0) | faults[failed].astype(np.int64)
        for code, some in _groups(codes).items():
            reason = f"the record is not {plans[code >> 8].title}: {FAULTS[Fault(code & 255)]}"
            reading.rejected.append((rows[failed[some]], reason))
        rows = rows[faults == 0]
    reading.columns.append((rows, projection, pa.record_batch(columns, list(storages))))
    return True


def _groups(values: Int64s) -> Mapping[int, Int64s]:
    """Where each distinct value stands."""
    if not len(values):
        return {}
    low, high = int(values.min()), int(values.max())
    if low == high:
        return {low: np.arange(len(values))}
    # NumPy sorts short integers in linear time.
    order = np.argsort((values - low).astype(np.min_scalar_type(high - low)), kind="stable")
    cuts = np.flatnonzero(np.diff(values[order])) + 1
    return {int(values[rows[0]]): rows for rows in np.split(order, cuts)}


def _indexes(varints: int) -> tuple[int, ...]:
    """Their count comes first. A count of none stands for the first message."""
    if varints <= 0:
        return (0,) * (varints == 0)
    numbers, number, shift = [], 0, 0
    for byte in varints.to_bytes(8, "little"):
        number, shift = number | (byte & 0x7F) << shift, shift + 7
        if byte < 0x80:
            numbers.append(number >> 1 ^ -(number & 1))
            number = shift = 0
    return tuple(numbers[1 : max(numbers[0], 0) + 1])
