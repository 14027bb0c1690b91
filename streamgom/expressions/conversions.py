"""From one type to another. A value that will not convert is null."""

from typing import Protocol

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from streamgom.expressions._decimals import read_decimals, to_floats, to_integers, to_texts
from streamgom.expressions.types import NUMBERS, TIMES, Type
from streamgom.model.arrays import as_arrow, as_numpy, strings, valid_mask
from streamgom.model.times import DAY

_TRUTHS = ("true", "t", "yes", "y", "1")
_FALSEHOODS = ("false", "f", "no", "n", "0")


class Spelling(Protocol):
    """How an input writes its numbers and times."""

    @property
    def decimal_mark(self) -> str: ...

    def read(self, texts: pa.Array, wanted: Type) -> pa.Array:
        """As `DECIMAL`, `FLOAT`, `TIMESTAMP` or `LOCAL_TIMESTAMP`, in any form that input takes."""

    def standard(self) -> "Spelling":
        """For text that is not the input's own."""


def converts(given: Type, wanted: Type) -> bool:
    families = (*NUMBERS, Type.BOOLEAN), TIMES
    alike = any(given in family and wanted in family for family in families)
    return alike or given is Type.NULL or Type.TEXT in (given, wanted)


def convert(values: pa.Array, wanted: Type, spelling: Spelling) -> pa.Array:
    given = Type.of(values.type)
    if values.null_count == len(values):
        return pa.nulls(len(values), wanted.arrow)
    if given is wanted:
        return values
    if wanted is Type.TEXT:
        return to_texts(values) if given is Type.DECIMAL else values.cast(pa.string())
    if given is Type.TEXT:
        return _read(values, wanted, spelling)
    if given in TIMES:
        return _convert_time(values, given, wanted)
    if given is Type.BOOLEAN:
        return values.cast(pa.int64()).cast(wanted.arrow)
    if wanted in (Type.FLOAT, Type.BOOLEAN):
        floats = to_floats(values) if given is Type.DECIMAL else values
        return floats.cast(wanted.arrow, safe=False)
    if given is Type.FLOAT:
        # By its shortest spelling, so that 19.99 is that and not the nearest binary fraction.
        values = read_decimals(values.cast(pa.string()), ord("."))
    return to_integers(values) if wanted is Type.INTEGER else values.cast(wanted.arrow)


def _read(texts: pa.Array, wanted: Type, spelling: Spelling) -> pa.Array:
    if wanted is Type.BOOLEAN:
        words = pc.ascii_lower(pc.ascii_trim_whitespace(texts))
        found = pc.index_in(words, strings([*_TRUTHS, *_FALSEHOODS]))
        return as_arrow(as_numpy(found) < len(_TRUTHS), valid_mask(found))
    if wanted is Type.DATE:
        return convert(spelling.read(texts, Type.LOCAL_TIMESTAMP), wanted, spelling)
    if wanted not in (Type.INTEGER, Type.DECIMAL):
        return spelling.read(texts, wanted)
    numbers = read_decimals(texts, ord(spelling.decimal_mark))
    if numbers.null_count > texts.null_count:
        # Such as `$1,200.50`, which takes longer to read.
        numbers = pc.coalesce(numbers, spelling.read(texts, Type.DECIMAL))
    return convert(numbers, wanted, spelling)


def _convert_time(values: pa.Array, given: Type, wanted: Type) -> pa.Array:
    """A time with no zone counts as UTC here."""
    times = as_numpy(values).astype(np.int64) * (DAY if given is Type.DATE else 1)
    ticks = (times // DAY).astype(np.int32) if wanted is Type.DATE else times
    return as_arrow(ticks, valid_mask(values)).view(wanted.arrow)
