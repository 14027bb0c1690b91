from enum import IntEnum

import numpy as np
import numpy.typing as npt
import pyarrow as pa

from streamgom.formats.scan.program import Program, Shape
from streamgom.model.events import Int64s, Mask

_Notes = npt.NDArray[np.uint8]
Scanned = tuple[list[pa.Array | None], _Notes, _Notes, Mask]

class Slot(IntEnum):
    MESSAGE = 0
    CLIENT = 1
    PEER = 2
    FORWARDED_FOR = 3
    REQUEST = 4
    METHOD = 5
    PATH = 6
    QUERY = 7
    DATE = 8
    TIME = 9

class Outcome(IntEnum):
    EVENT = 0
    NOT_A_RECORD = 1
    TOO_LONG = 2
    UNKNOWN_FORMAT = 3
    FOREIGN_MESSAGE = 4
    BROKEN_JSON = 5
    TOO_DEEP = 6
    OPEN_QUOTE = 7
    EXTRA_CELLS = 8
    MISSING = 9
    UNREADABLE = 10
    TOO_PRECISE = 11
    KEY_TOO_LONG = 12
    MISSING_CELLS = 13
    PART_OF_LINE = 14

class Escape(IntEnum):
    VERBATIM = 0
    BACKSLASHES = 1
    PLUS_FOR_SPACE = 2
    PERCENT_ENCODED = 3

class Epoch(IntEnum):
    NO_EPOCH = 0
    ANY_EPOCH = 1
    SECONDS = 2
    MILLISECONDS = 3
    MICROSECONDS = 4
    NANOSECONDS = 5
    EXCEL_DAYS = 6

class Reach(IntEnum):
    WORD = 0
    WORDS = 1
    QUOTED = 2
    PHRASE = 3

class Check(IntEnum):
    ANYTHING = 0
    NUMERAL = 1
    NUMERAL_OR_DASH = 2
    STAMP = 3
    ISO_DATE = 4
    STATUS = 5
    REFERRER = 6
    AGENT = 7
    FILLED = 8
    WHOLE_OR_DASH = 9
    CLOCK = 10
    VERB = 11
    ADDRESSES = 12
    HOSTS = 13
    DOTTED_HOSTS = 14
    ANY_CLIENT = 15
    SOCKET = 16
    STREAM_NAME = 17
    PART_TAG = 18
    PROGRAM_TAG = 19
    NO_HOUR = 20
    CAPTURES = 21
    UNLESS_EMPTY = 22
    BARE_STAMP = 23
    NO_ADDRESS = 24

class Role(IntEnum):
    LINE = 0
    ENVELOPE = 1
    PREFIX = 2
    BY_LOOK = 3
    LOGFMT = 4

class Kind(IntEnum):
    KEY = 0
    INSTANT = 1
    SORTABLE = 2
    TEXT = 3
    INTEGER = 4
    FLOAT = 5
    DECIMAL = 6
    VIEW = 7
    MARKS = 8
    SIDE = 9

class Syntax(IntEnum):
    NO_VALUE = 0
    LINE_WORD = 1
    JSON_OTHER = 2
    LINE_TEXT = 3
    JSON_TEXT = 4

class Shortcut:
    misses: int
    missed: list[bytes]
    def __init__(self, shape: Shape) -> None: ...

class Scanner:
    def __init__(self, program: Program) -> None: ...
    def read(
        self,
        data: pa.Buffer,
        starts: Int64s,
        ends: Int64s,
        views: bool = False,
        shortcut: Shortcut | None = None,
    ) -> Scanned: ...
    def read_lines(
        self, data: pa.Buffer, newline: int, shortcut: Shortcut, may_be_split: bool
    ) -> tuple[Int64s, Int64s, Scanned] | None: ...
    def read_cells(self, arrays: dict[int, pa.Array], count: int) -> Scanned: ...
    def find_records(self, data: pa.Buffer, starts: Int64s, ends: Int64s) -> Mask: ...
    def find_objects(
        self, data: pa.Buffer, resource: bytes, depth: int, newline: int, final: bool
    ) -> tuple[pa.Buffer, Int64s, int, bytes, int]: ...
    def find_batched(self, data: pa.Buffer, starts: Int64s, ends: Int64s) -> Int64s: ...

def split(
    data: pa.Buffer, newline: int, delimiter: int, columns: int, final: bool
) -> tuple[Int64s, Int64s, int, int]: ...
def find_parts(data: pa.Buffer, starts: Int64s, ends: Int64s) -> Mask: ...
