"""Comparisons, logic, arithmetic and choices, with SQL's rules for null."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from streamgom.expressions._decimals import calculate
from streamgom.expressions.terms import (
    InputBatch,
    Term,
    Wrong,
    alike,
    as_condition,
    as_number,
    cast,
    constant,
    is_true,
)
from streamgom.expressions.types import NUMBERS, PLACES, Type
from streamgom.model.arrays import as_arrow, as_numpy, take, valid_mask
from streamgom.model.events import Mask

_COMPARISONS = {
    "=": "equal",
    "<>": "not_equal",
    "<": "less",
    "<=": "less_equal",
    ">": "greater",
    ">=": "greater_equal",
}
_ON_FLOATS = {"+": np.add, "-": np.subtract, "*": np.multiply, "/": np.divide, "%": np.fmod}


def kernel(name: str, type: Type, *inputs: Term, **options: object) -> Term:
    """One of Arrow's compute functions."""

    def compute(batch: InputBatch) -> pa.Array:
        first, *others = inputs
        return getattr(pc, name)(batch.array(first), *map(batch.operand, others), **options)

    spelt = [*(term.sql for term in inputs), *map(repr, options.values())]
    return Term.of(f"{name}({', '.join(spelt)})", type, compute, *inputs)


def compare(sign: str, left: Term, right: Term) -> Term:
    left, right = alike(left, right)
    function = getattr(pc, _COMPARISONS[sign])

    def compute(batch: InputBatch) -> pa.Array:
        is_equality = sign in ("=", "<>") and right.constant is not None and right.constant.is_valid
        if is_equality and isinstance(views := batch.column(left), pa.StringViewArray):
            return as_arrow(_equal_views(views, right.constant) == (sign == "="), valid_mask(views))
        return function(batch.array(left), batch.operand(right))

    return Term.of(f"({left.sql} {sign} {right.sql})", Type.BOOLEAN, compute, left, right)


def _equal_views(views: pa.Array, text: pa.Scalar) -> Mask:
    """A view begins with its text's length and first bytes, which settle most rows."""
    wanted = text.as_buffer().to_pybytes()
    head = int.from_bytes(len(wanted).to_bytes(4, "little") + wanted[:4], "little")
    heads = np.frombuffer(views.buffers()[1], "<u8", 2 * len(views), 16 * views.offset)[::2]
    rows = np.flatnonzero(same := heads == head)
    same[rows] = is_true(pc.equal(take(views, as_arrow(rows)), text))
    return np.asarray(same)


def is_null(term: Term) -> Term:
    def compute(batch: InputBatch) -> pa.Array:
        return as_arrow(~valid_mask(batch.column(term)))

    return Term.of(f"({term.sql} is null)", Type.BOOLEAN, compute, term)


def is_same(left: Term, right: Term) -> Term:
    """`is not distinct from`."""
    left, right = alike(left, right)
    return coalesce(compare("=", left, right), connect("and", is_null(left), is_null(right)))


def is_in(term: Term, options: Sequence[Term]) -> Term:
    term, *options = alike(term, *options)
    if not all(option.constant is not None and option.constant.is_valid for option in options):
        return connect("or", *(compare("=", term, option) for option in options))
    members = pa.concat_arrays([pa.repeat(option.constant, 1) for option in options])

    def compute(batch: InputBatch) -> pa.Array:
        values = batch.array(term)
        return as_arrow(is_true(pc.is_in(values, members)), valid_mask(values))

    listed = ", ".join(option.sql for option in options)
    return Term.of(f"({term.sql} in ({listed}))", Type.BOOLEAN, compute, term)


def negate(term: Term) -> Term:
    return kernel("invert", Type.BOOLEAN, as_condition(term))


def connect(word: str, *terms: Term) -> Term:
    """`and` or `or`."""
    first, *others = conditions = list(map(as_condition, terms))

    def undecided(so_far: pa.Array) -> Mask:
        return ~is_true(so_far if word == "or" else pc.invert(so_far))

    def compute(batch: InputBatch) -> pa.Array:
        so_far = batch.array(first)
        for other in others:
            with batch.only(partial(undecided, so_far)):
                so_far = pc.call_function(f"{word}_kleene", [so_far, batch.array(other)])
        return so_far

    sql = f" {word} ".join(condition.sql for condition in conditions)
    return Term.of(f"({sql})", Type.BOOLEAN, compute, *conditions)


def arithmetic(sign: str, left: Term, right: Term) -> Term:
    """A division gives a float. A result that is too large, or a division by zero, is null."""
    left, right = alike(as_number(left), as_number(right))
    sql = f"({left.sql} {sign} {right.sql})"
    if sign == "//" and left.type is Type.FLOAT:
        raise Wrong("// is for exact numbers; use /, or cast to decimal")
    if sign != "/" and left.type is not Type.FLOAT:
        exact = _exactly("q" if sign == "//" else sign, left, right, sql)
        return cast(exact, left.type)
    left, right = cast(left, Type.FLOAT), cast(right, Type.FLOAT)

    def compute(batch: InputBatch) -> pa.Array:
        lefts, rights = batch.array(left), batch.array(right)
        with np.errstate(all="ignore"):
            values = _ON_FLOATS[sign](as_numpy(lefts), as_numpy(rights)) + 0.0
        return as_arrow(values, valid_mask(lefts) & valid_mask(rights) & np.isfinite(values))

    return Term.of(sql, Type.FLOAT, compute, left, right)


def _exactly(sign: str, left: Term, right: Term, sql: str) -> Term:
    left, right = cast(left, Type.DECIMAL), cast(right, Type.DECIMAL)

    def compute(batch: InputBatch) -> pa.Array:
        return calculate(sign, batch.array(left), batch.array(right))

    return Term.of(sql, Type.DECIMAL, compute, left, right)


def rounded(term: Term, places: int = 0) -> Term:
    if not -PLACES <= places <= PLACES:
        raise Wrong(f"a number has at most {PLACES} decimal places")
    term, unit = as_number(term), constant(f"1e{-places}", Type.DECIMAL)
    return cast(_exactly("r", term, unit, f"round({term.sql}, {places})"), term.type)


def absolute(term: Term) -> Term:
    term, zero = as_number(term), constant("0", Type.INTEGER)
    return case([(compare("<", term, zero), arithmetic("-", zero, term))], term)


def coalesce(*terms: Term) -> Term:
    terms = tuple(alike(*terms))
    return kernel("coalesce", terms[0].type, *terms)


def where(condition: Term, value: Term) -> Term:
    """`case when condition then value end`, which for numbers copies nothing."""
    chosen = case([(condition, value)])
    if value.type not in NUMBERS:
        return chosen

    def compute(batch: InputBatch) -> pa.Array:
        rows = is_true(batch.array(condition))
        with batch.only(rows.copy):
            values = batch.array(value)
        validity = as_arrow(rows & valid_mask(values)).buffers()[1]
        data = values.buffers()[1].slice(values.offset * values.type.byte_width)
        return pa.Array.from_buffers(values.type, len(values), [validity, data])

    return replace(chosen, compute=compute)


def null_if(term: Term, other: Term) -> Term:
    return case([(compare("=", term, other), constant(None, Type.NULL))], term)


def case(branches: Sequence[tuple[Term, Term]], otherwise: Term | None = None) -> Term:
    conditions = [as_condition(condition) for condition, _ in branches]
    values = alike(*(value for _, value in branches), otherwise or constant(None, Type.NULL))

    def compute(batch: InputBatch) -> pa.Array:
        undecided, picks, picked = np.ones(batch.rows, bool), [], []
        for condition, value in zip(conditions, values, strict=False):
            with batch.only(undecided.copy):
                chosen = undecided & is_true(batch.array(condition))
            with batch.only(chosen.copy):
                picked.append(batch.operand(value))
            picks.append(as_arrow(chosen))
            undecided &= ~chosen
        with batch.only(undecided.copy):
            result = batch.operand(values[-1])
        for pick, chosen_values in zip(picks, picked, strict=True):
            result = pc.if_else(pick, chosen_values, result)
        return result

    whens = "".join(f"when {c.sql} then {v.sql} " for c, v in zip(conditions, values, strict=False))
    sql = f"case {whens}else {values[-1].sql} end"
    return Term.of(sql, values[0].type, compute, *conditions, *values)
