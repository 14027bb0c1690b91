"""A term is a compiled expression, and a batch is the rows that it is computed for."""

from collections import Counter
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import dataclass, replace

import numpy as np
import pyarrow as pa

from streamgom.expressions.conversions import Spelling, convert, converts
from streamgom.expressions.types import NUMBERS, Type, common_type
from streamgom.model.arrays import as_numpy, plain, strings, valid_mask
from streamgom.model.events import Int64s, Mask
from streamgom.model.field_counts import FieldCounts

_EXAMPLE_LENGTH = 60


class Wrong(Exception):
    """What is wrong with a part of an expression. The compiler adds the place."""


@dataclass(frozen=True, eq=False)
class Term:
    #: In a standard spelling. Terms that are spelt alike are computed once.
    sql: str
    type: Type
    compute: Callable[["InputBatch"], pa.Array]
    #: The input's fields that it reads, and of those the ones that it reads as numbers.
    reads: frozenset[str] = frozenset()
    numbers: frozenset[str] = frozenset()
    #: The derived fields that it uses, however indirectly.
    uses: frozenset[str] = frozenset()
    #: Set where the term is just a field of the input, or just a constant.
    field: str | None = None
    constant: pa.Scalar | None = None
    #: Its text is not the input's, and so does not share the input's decimal mark.
    foreign: bool = False
    #: It is computed for all rows, whoever asks, as a derived field is.
    shared: bool = False

    @classmethod
    def of(
        cls, sql: str, type: Type, compute: Callable[["InputBatch"], pa.Array], *inputs: "Term"
    ) -> "Term":
        def union(name: str) -> frozenset[str]:
            return frozenset().union(*(getattr(term, name) for term in inputs))

        foreign = any(term.foreign for term in inputs)
        sets = map(union, ("reads", "numbers", "uses"))
        return cls(sql, type, compute, *sets, foreign=foreign)  # type: ignore[arg-type, misc]


class InputBatch:
    """Rows of the input. Its text may be in a dictionary or behind views."""

    def __init__(
        self,
        columns: Mapping[str, pa.Array],
        rows: int,
        spelling: Spelling,
        times: Int64s | None = None,
    ) -> None:
        self.columns, self.rows, self.spelling = columns, rows, spelling
        #: The events' times, once they are known.
        self.times = times
        self._computed: dict[str, pa.Array] = {}
        self._conditions: list[Callable[[], Mask]] = []
        self._failed: dict[tuple[str, str], Mask] = {}
        self._examples: dict[tuple[str, str], str] = {}
        self._failures = 0
        self._found: dict[str, int] = {}

    def array(self, term: Term) -> pa.Array:
        if term.sql in self._computed:
            return self._computed[term.sql]
        failures, values = self._failures, term.compute(self)
        # What failed to convert is counted under each condition that asks for it.
        if failures == self._failures or term.shared:
            self._computed[term.sql] = values
        return values

    def operand(self, term: Term) -> pa.Array | pa.Scalar:
        """Arrow's kernels are quicker with a scalar."""
        return self.array(term) if term.constant is None else term.constant

    def column(self, term: Term) -> pa.Array:
        """As `array`, but the text of a bare field is not copied."""
        bare = self.columns.get(term.field) if term.field and term.type is Type.TEXT else None
        return self.array(term) if bare is None else bare

    @contextmanager
    def only(self, rows: Callable[[], Mask] | None) -> Iterator[None]:
        """Meanwhile, a value that will not convert counts only in these rows, or in all."""
        outer = self._conditions
        self._conditions = [*outer, rows] if rows else []
        try:
            yield
        finally:
            self._conditions = outer

    def convert(self, values: pa.Array, wanted: Type, name: str, foreign: bool) -> pa.Array:
        """It counts the values that fail, under this name."""
        converted = convert(values, wanted, self.spelling.standard() if foreign else self.spelling)
        if converted.null_count > values.null_count:
            self._failures += 1
            failed = valid_mask(values) & ~valid_mask(converted)
            for condition in self._conditions:
                failed &= condition()
            if failed.any():
                matter = name, wanted.in_words
                self._failed[matter] = failed | self._failed.get(matter, False)
                example = str(values[int(failed.argmax())])[:_EXAMPLE_LENGTH]
                self._examples.setdefault(matter, example)
        return converted

    def note_found(self, lookup: str, values: pa.Array) -> pa.Array:
        """A look-up that never finds anything is warned of, as a field that no record has is."""
        self._found[lookup] = len(values) - values.null_count
        return values

    def counts(self) -> FieldCounts:
        failed = Counter({matter: int(rows.sum()) for matter, rows in self._failed.items()})
        return FieldCounts(self.rows, self._found, failed, self._examples)


def is_true(values: pa.Array) -> Mask:
    return np.asarray(as_numpy(values.cast(pa.uint8())).view(bool) & valid_mask(values))


def input_field(name: str, sql: str, type: Type) -> Term:
    def compute(batch: InputBatch) -> pa.Array:
        if name not in batch.columns:
            return pa.nulls(batch.rows, type.arrow)
        return batch.convert(plain(batch.columns[name]), type, name, foreign=False)

    numbers = frozenset([name] if type in NUMBERS else [])
    return Term(sql, type, compute, frozenset([name]), numbers, field=name)


def constant(text: str | None, type: Type) -> Term:
    if text is None:
        value, sql = pa.nulls(1, type.arrow)[0], f"null::{type.name.lower()}"
    else:
        value = _read_constant(text, type)
        quoted = "'" + text.replace("'", "''") + "'"
        sql = quoted if type is Type.TEXT else f"{text}::{type.name.lower()}"
    return Term(sql, type, lambda batch: pa.repeat(value, batch.rows), constant=value)


def _read_constant(text: str, type: Type) -> pa.Scalar:
    for arrow in (type.arrow, *([Type.LOCAL_TIMESTAMP.arrow] * (type is Type.TIMESTAMP))):
        with suppress(pa.ArrowInvalid, UnicodeError):
            return strings([text]).cast(arrow).cast(type.arrow)[0]
    raise Wrong(f"{text!r} cannot be read as {type.in_words}")


def cast(term: Term, wanted: Type, counted: bool = True) -> Term:
    if term.type is wanted:
        return term
    if not converts(term.type, wanted):
        raise Wrong(f"{term.type.in_words} cannot be read as {wanted.in_words}")
    if term.constant is not None and not term.constant.is_valid:
        return constant(None, wanted)
    if term.constant is not None and term.type in (Type.TEXT, Type.INTEGER):
        try:
            return constant(str(term.constant), wanted)
        except Wrong:
            if counted and term.type is Type.TEXT and wanted is not Type.INTEGER:
                raise

    def compute(batch: InputBatch) -> pa.Array:
        if counted:
            return batch.convert(batch.array(term), wanted, term.sql, term.foreign)
        spelling = batch.spelling.standard() if term.foreign else batch.spelling
        return convert(batch.array(term), wanted, spelling)

    sql = f"{'cast' if counted else 'try_cast'}({term.sql} as {wanted.name.lower()})"
    made = Term.of(sql, wanted, compute, term)
    if wanted is Type.TEXT:
        return replace(made, foreign=True)
    is_number = wanted in NUMBERS and term.field
    return replace(
        made, foreign=False, numbers=made.numbers | term.reads if is_number else made.numbers
    )


def as_text(term: Term) -> Term:
    return cast(term, Type.TEXT)


def as_condition(term: Term) -> Term:
    if term.type not in (Type.BOOLEAN, Type.TEXT, Type.NULL):
        raise Wrong(
            f"a condition is needed here, not {term.type.in_words}; compare it with a value"
        )
    return cast(term, Type.BOOLEAN)


def as_number(term: Term) -> Term:
    if term.type not in (*NUMBERS, Type.TEXT, Type.NULL):
        raise Wrong(f"a number is needed here, not {term.type.in_words}")
    return term if term.type in NUMBERS else cast(term, Type.DECIMAL)


def alike(*terms: Term) -> list[Term]:
    """The terms in one type."""
    common = Type.NULL
    for term in terms:
        if (both := common_type(common, term.type)) is None:
            raise Wrong(
                f"{common.in_words} does not go with {term.type.in_words}; cast one of them"
            )
        common = both
    return [cast(term, Type.TEXT if common is Type.NULL else common) for term in terms]
