"""An event batch is an Arrow record batch: the columns below, then the job's fields.

A key's events go in the order of `(time, order, source, position)`. None of these is ever null.
"""

from dataclasses import dataclass
from typing import Any, Literal

import numpy as np
import numpy.typing as npt
import pyarrow as pa

Int64s = npt.NDArray[np.int64]
Hashes = npt.NDArray[np.uint64]
Mask = npt.NDArray[np.bool_]

#: `string`, or `binary` where the job spells the key itself. Never empty.
KEY = "key"
#: `int64` microseconds since 1970, UTC, from `EARLIEST` to `LATEST`.
TIME = "time"
#: `binary`, compared byte by byte. Present only when the user names an order field.
ORDER = "order"
#: `int64`: the file's rank, or the Kafka partition.
SOURCE = "source"
#: `int64`: the record's first byte (or its row) in the file, or its Kafka offset.
POSITION = "position"
#: `string`, and may be null: what tells a duplicate. Present only when the user names such a field.
DEDUPE = "dedupe_value"
#: `int64`, optional: the real time of a late event that is booked at a later `time`.
OWN_TIME = "own_time"
#: `int64`, optional: not null in a row that is no event, but tells its job something.
MARKER = "marker"

EARLIEST = -62_135_596_800_000_000  # the start of the year 1
LATEST = 253_402_300_799_999_999  # the end of the year 9999
#: Watermarks and deadlines outside all event time.
BEFORE_ALL = -(2**62)
NEVER = 2**62


@dataclass(frozen=True)
class Field:
    """A column that a job wants in its events.

    `type` is `string`, `int64`, `float64` or a `decimal128`, and `source` is the input's name for
    it, dots allowed. An empty value is null.

    A `required` field must exist in the input, and an unreadable value rejects its record, as an
    empty one does unless the field is `nullable`. Any other field is null where it is unreadable,
    and is left out of the batch where the input lacks it.

    A field named `key` or `time` is no column of its own. It gives that column a `default`.
    """

    name: str
    type: pa.DataType
    source: str
    required: bool = False
    nullable: bool = True
    #: An `int64` may instead hold the marks around an amount, or the side that a word names.
    reads: Literal["value", "marks", "side"] = "value"
    default: str | int | None = None
    #: A log's dash stands for 0, and not for a missing value.
    dash_is_zero: bool = False
    #: A compiled expression that fills the column, whose text `source` then is.
    expression: Any = None
