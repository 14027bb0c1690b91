"""The types of expressions, and how event batches carry their values."""

from enum import Enum

import pyarrow as pa

from streamgom.model.job import TIMESTAMP

#: Every exact number has this many decimal places, and is less than 10**20 unless it is a sum.
PLACES = 9


class Type(Enum):
    """Its name in lower case is what `[input.types]` calls it."""

    NULL = pa.null(), "null"
    TEXT = pa.string(), "text"
    BOOLEAN = pa.bool_(), "true or false"
    INTEGER = pa.int64(), "a whole number"
    DECIMAL = pa.decimal128(38, PLACES), "a number"
    FLOAT = pa.float64(), "a number"
    TIMESTAMP = TIMESTAMP, "a time"
    LOCAL_TIMESTAMP = pa.timestamp("us"), "a time"
    DATE = pa.date32(), "a date"

    def __init__(self, arrow: pa.DataType, in_words: str) -> None:
        self.arrow, self.in_words = arrow, in_words

    @classmethod
    def of(cls, arrow: pa.DataType) -> "Type":
        """The type that holds a column's values. What has none of its own is text."""
        if pa.types.is_dictionary(arrow):
            return cls.of(arrow.value_type)
        if pa.types.is_timestamp(arrow):
            return cls.TIMESTAMP if arrow.tz else cls.LOCAL_TIMESTAMP
        if pa.types.is_decimal(arrow) or arrow == pa.uint64():
            return cls.DECIMAL
        tests = {
            cls.BOOLEAN: pa.types.is_boolean,
            cls.INTEGER: pa.types.is_integer,
            cls.FLOAT: pa.types.is_floating,
            cls.DATE: pa.types.is_date,
        }
        return next((kind for kind, test in tests.items() if test(arrow)), cls.TEXT)

    @property
    def carrier(self) -> pa.DataType:
        """Event batches hold only text, decimals and 8-byte numbers."""
        return self.arrow if self in (Type.TEXT, Type.DECIMAL, Type.FLOAT) else pa.int64()

    def to_carrier(self, values: pa.Array) -> pa.Array:
        if self.carrier == self.arrow:
            return values
        return (values.view(pa.int32()) if self is Type.DATE else values).cast(pa.int64())

    def from_carrier(self, values: pa.Array) -> pa.Array:
        return (values.cast(pa.int32()) if self is Type.DATE else values).cast(self.arrow)

    def column(self, name: str, listed: bool = False) -> pa.Field:
        """A result's column. Its decimals are printed with only the places that they need."""
        metadata = {"decimals": "any"} if self is Type.DECIMAL else None
        return pa.field(name, pa.list_(self.arrow) if listed else self.arrow, metadata=metadata)


#: In order of rank: of two together, the later holds both.
NUMBERS = (Type.INTEGER, Type.DECIMAL, Type.FLOAT)
TIMES = (Type.DATE, Type.LOCAL_TIMESTAMP, Type.TIMESTAMP)


def common_type(first: Type, second: Type) -> Type | None:
    """The type in which two values are compared, or chosen between. Text gives way to any other."""
    if first is second or Type.NULL in (first, second):
        return second if first is Type.NULL else first
    if Type.TEXT in (first, second):
        other = second if first is Type.TEXT else first
        return Type.DECIMAL if other is Type.INTEGER else other
    for family in (NUMBERS, TIMES):
        if first in family and second in family:
            return max(first, second, key=family.index)
    return None
