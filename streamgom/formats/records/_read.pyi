from collections.abc import Sequence
from enum import IntEnum

import numpy as np
import numpy.typing as npt
import pyarrow as pa

from streamgom.formats.records.program import Node
from streamgom.model.events import Int64s

class Op(IntEnum):
    NOTHING = 0
    ZIGZAG = 1
    ZIGZAG_32 = 2
    VARINT = 3
    SIGNED_32 = 4
    UNSIGNED_32 = 5
    BYTE = 6
    FIXED_32 = 7
    SIGNED_FIXED_32 = 8
    FIXED_64 = 9
    SIZED = 10
    FIXED = 11
    RECORD = 12
    GROUP = 13
    UNION = 14
    ARRAY = 15
    MAP = 16

class Meaning(IntEnum):
    WHOLE = 0
    UNSIGNED = 1
    TRUTH = 2
    SYMBOL = 3
    SINGLE = 4
    DOUBLE = 5
    TEXT = 6
    UUID = 7
    DECIMAL = 8
    BIG_DECIMAL = 9
    SCALED = 10
    DAYS = 11
    CALENDAR = 12
    CLOCK = 13
    INSTANT = 14
    LOCAL = 15

class Fault(IntEnum):
    SOUND = 0
    TOO_LONG = 1
    CUT_SHORT = 2
    LEFT_OVER = 3
    BAD_NUMBER = 4
    BAD_CHOICE = 5
    BAD_TAG = 6
    TOO_DEEP = 7
    TOO_MANY = 8

class Storage(IntEnum):
    AS_BYTES = 0
    AS_TEXT = 1
    AS_INTEGER = 2
    AS_INSTANT = 3
    AS_LOCAL = 4

class Frame(IntEnum):
    EMPTY = -1
    UNFRAMED = -2
    FRAME_BYTES = 5

class Program:
    def __init__(self, nodes: Sequence[Node], is_protobuf: bool) -> None: ...

def read_records(
    data: pa.Buffer,
    starts: Int64s,
    ends: Int64s,
    programs: list[Program],
    choices: Int64s,
    storages: Sequence[Storage],
    frame: bytes | None = None,
) -> tuple[list[pa.Array], npt.NDArray[np.uint8]] | None: ...
def read_block(
    data: pa.Buffer, count: int, program: Program, storages: Sequence[Storage]
) -> tuple[list[pa.Array], int]: ...
def schema_ids(data: pa.Buffer, starts: Int64s, ends: Int64s) -> Int64s: ...
def message_indexes(data: pa.Buffer, starts: Int64s, ends: Int64s) -> tuple[Int64s, Int64s]: ...
