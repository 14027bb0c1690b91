"""Each aggregate as the columns that it reads from events, its parts, and its result."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import TYPE_CHECKING, Any, Literal, TypeVar

import numpy as np
import pyarrow as pa

from streamgom.expressions._decimals import to_floats
from streamgom.expressions.operators import connect, is_null, negate, where
from streamgom.expressions.terms import (
    InputBatch,
    Term,
    Wrong,
    as_condition,
    as_number,
    as_text,
    cast,
    constant,
    is_true,
)
from streamgom.expressions.types import Type
from streamgom.jobs.sessions.parts import VALUE, Funnel, Pick, SpanPart, Total, Values
from streamgom.model.arrays import as_arrow, as_numpy, valid_mask
from streamgom.model.events import NEVER, Field, Int64s

if TYPE_CHECKING:
    from streamgom.expressions.compiler import Call

P = TypeVar("P", bound=SpanPart)

#: An event has a bit for each.
MOST_STEPS = 32
_TRUE = constant("true", Type.BOOLEAN)


@dataclass(frozen=True)
class Aggregate:
    column: pa.Field
    #: From whole sessions' spans.
    result: Callable[[pa.RecordBatch], pa.Array]
    #: Whether it stops at the limit.
    is_limited: bool = False


class Planner:
    """Gathers the fields and the parts that a job's expressions need."""

    def __init__(self, limit: int) -> None:
        self.parts: list[SpanPart] = []
        self._fields: dict[str, Field] = {}
        self._limit = limit

    @property
    def fields(self) -> tuple[Field, ...]:
        return tuple(self._fields.values())

    def field(self, term: Term) -> Field:
        name = f"computed_{len(self._fields)}"
        field = Field(name, term.type.carrier, term.sql, expression=term)
        return self._fields.setdefault(term.sql, field)

    def part(self, kind: Callable[..., P], term: Term, *arguments: Any, **options: Any) -> P:
        part = kind(f"part_{len(self.parts)}", self.field(term), *arguments, **options)
        self.parts.append(part)
        return part

    def aggregate(self, name: str, call: "Call") -> Aggregate:
        function, arguments = call.function, call.arguments
        if call.distinct and function not in ("count", "list"):
            raise Wrong("only count and list take distinct")
        if function == "funnel":
            return self._funnel(name, call)
        if len(arguments) != 1 and (arguments or function != "count"):
            raise Wrong(f"{function} takes one value")
        value = arguments[0] if arguments else _TRUE
        value = as_text(value) if value.type is Type.NULL else value
        filtered = partial(_where, call.condition)
        match function:
            case "count" if call.distinct:
                return self._count_distinct(name, filtered(as_text(value)))
            case "count":
                return Aggregate(Type.INTEGER.column(name), self._count(value, call.condition))
            case "sum":
                return self._total(name, filtered(_exact(value)), "sum")
            case "avg":
                return self._average(name, filtered(_exact(value)))
            case "min" | "max":
                value = as_number(value) if value.type is Type.TEXT else value
                return self._total(name, filtered(value), "min" if function == "min" else "max")
            case "bool_and" | "bool_or":
                how: Literal["min", "max"] = "min" if function == "bool_and" else "max"
                return self._total(name, filtered(as_condition(value)), how)
            case "first" | "last":
                return _as_it_is(
                    name, self.part(Pick, filtered(value), function == "last"), value.type
                )
        return self._list(name, value, call)

    def _total(self, name: str, value: Term, how: Literal["sum", "min", "max"]) -> Aggregate:
        return _as_it_is(name, self.part(Total, value, how), value.type)

    def _count(self, value: Term, condition: Term | None) -> Callable[[pa.RecordBatch], pa.Array]:
        tests = [*filter(None, [condition]), *([] if value is _TRUE else [negate(is_null(value))])]
        part = self.part(Total, connect("and", *tests or [_TRUE]), "sum")

        def result(spans: pa.RecordBatch) -> pa.Array:
            counts = spans.column(part.name)
            return as_arrow(as_numpy(counts) * valid_mask(counts))

        return result

    def _average(self, name: str, value: Term) -> Aggregate:
        total, count = self.part(Total, value, "sum"), self._count(value, None)

        def result(spans: pa.RecordBatch) -> pa.Array:
            counts = as_numpy(count(spans))
            totals = as_numpy(to_floats(spans.column(total.name)))
            return as_arrow(totals / counts.clip(min=1), counts > 0)

        return Aggregate(Type.FLOAT.column(name), result)

    def _count_distinct(self, name: str, value: Term) -> Aggregate:
        chosen = self.field(value)
        part = self.part(Values, value, chosen, self._limit, distinct=True, ordered=False)

        def result(spans: pa.RecordBatch) -> pa.Array:
            return as_arrow(_lengths(spans.column(part.name)))

        return Aggregate(Type.INTEGER.column(name), result, is_limited=True)

    def _list(self, name: str, value: Term, call: "Call") -> Aggregate:
        chosen = call.condition and self.field(_where(call.condition, _TRUE))
        part = self.part(Values, _where(call.condition, value), chosen, self._limit, call.distinct)

        def result(spans: pa.RecordBatch) -> pa.Array:
            lists = spans.column(part.name)
            values = value.type.from_carrier(lists.values.field(VALUE))
            is_empty = as_arrow(_lengths(lists) == 0)
            return pa.ListArray.from_arrays(
                as_arrow(as_numpy(lists.offsets)), values, mask=is_empty
            )

        return Aggregate(value.type.column(name, listed=True), result, is_limited=True)

    def _funnel(self, name: str, call: "Call") -> Aggregate:
        if not 0 < len(call.arguments) <= MOST_STEPS:
            raise Wrong(f"funnel takes 1 to {MOST_STEPS} conditions, one for each step")
        part = self.part(Funnel, _where(call.condition, _steps(call.arguments)))

        def result(spans: pa.RecordBatch) -> pa.Array:
            return part.settle(spans, np.full(len(spans), NEVER))[1]

        return Aggregate(Type.INTEGER.column(name).with_metadata(_titles(call)), result)


def _as_it_is(name: str, part: SpanPart, type: Type) -> Aggregate:
    return Aggregate(type.column(name), lambda spans: type.from_carrier(spans.column(part.name)))


def _where(condition: Term | None, value: Term) -> Term:
    return value if condition is None else where(condition, value)


def _exact(value: Term) -> Term:
    return cast(value if value.type is Type.BOOLEAN else as_number(value), Type.DECIMAL)


def _lengths(lists: pa.Array) -> Int64s:
    return np.diff(as_numpy(lists.offsets)).astype(np.int64)


def _steps(arguments: list[Term]) -> Term:
    """A bit for each step that an event fits, or null if it fits none."""
    steps = list(map(as_condition, arguments))

    def compute(batch: InputBatch) -> pa.Array:
        bits = np.zeros(batch.rows, np.int64)
        for number, step in enumerate(steps):
            bits[is_true(batch.array(step))] |= 1 << number
        return as_arrow(bits, bits != 0)

    return Term.of(f"steps({', '.join(step.sql for step in steps)})", Type.INTEGER, compute, *steps)


def _titles(call: "Call") -> dict[str, str]:
    """The report has only the stored schema to draw a funnel from."""
    return {"funnel": "\n".join(" ".join(step.split()) for step in call.written)}
