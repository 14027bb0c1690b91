"""What a scanner is told to do. Sets of slots are bit masks."""

from dataclasses import dataclass
from typing import NamedTuple

import pyarrow as pa

from streamgom.formats.scan._scan import Check, Epoch, Escape, Kind, Reach, Role, Syntax

MOST_SLOTS = 64
#: The fields that the scanner can know by their look.
LOOKS = ("client", "time", "request", "status", "bytes", "referrer", "user_agent", "forwarded_for")


@dataclass(frozen=True)
class Step:
    """A field of a line, and the literal text after it."""

    names: tuple[str, ...] = ()
    literal: bytes = b""
    reach: Reach = Reach.WORD
    check: Check = Check.ANYTHING
    #: What the field looks like in a line that has no fields added or missing.
    usual: Check = Check.ANYTHING
    escape: Escape = Escape.VERBATIM
    padded: bool = False
    blank: int = ord(" ")
    blanks: int = 0
    slots: int = 0


@dataclass(frozen=True)
class Pattern:
    title: str
    steps: tuple[Step, ...]
    needed: int
    absolute: bool = False
    #: How its times are written, if the format itself says so.
    time_format: str | None = None
    role: Role = Role.LINE
    #: For Combined and its kin: the step that reads the time, from 1, and the slots of `LOOKS`.
    time_step: int = 0
    looks: tuple[int, ...] = ()
    #: How its lines can begin. See text/openings.py.
    openings: bytes = b"\3" * 256


@dataclass(frozen=True)
class Member:
    """A member of a JSON object."""

    parent: int
    name: bytes
    node: int = -1
    slots: int = 0
    rank: int = 0
    first_of_array: bool = False
    #: It may be an array of keys and values, which stand for members of the record.
    has_pairs: bool = False


class Exit(NamedTuple):
    """Literal text that may follow a value, and the part that then comes next."""

    literal: bytes
    #: One past the last part, if nothing more is read.
    to: int
    #: The record must end after it.
    is_last: bool
    #: No other exit starts with it, so it can be tried first.
    may_lead: bool


class Part(NamedTuple):
    """A value that records of the usual shape may have."""

    syntax: Syntax
    step: Step
    #: Longest first. They lead only to later parts.
    exits: tuple[Exit, ...]
    #: Its number among the shape's kept values, or 0 if nobody wants it.
    kept: int
    #: How many JSON objects it lies in.
    depth: int
    #: It lies in an envelope's JSON string, and so is escaped once more.
    in_string: bool
    #: It must start with something that no line is trimmed of, or told from other records by.
    is_solid: bool
    #: It starts a line, and an envelope could start in the same way.
    may_be_enveloped: bool
    #: A column of whole numbers takes it.
    is_whole: bool


class Kept(NamedTuple):
    #: A record that lacks the value does not fit.
    needed: bool = False
    #: The value is a request line, of which the path is kept.
    is_request: bool = False


class Output(NamedTuple):
    column: int
    kept: int
    #: The value must be an address or a host name.
    is_host: bool


class Shape(NamedTuple):
    """The ways from a record's first value to its end. With no parts, it fits no record."""

    parts: tuple[Part, ...] = ()
    kept: tuple[Kept, ...] = ()
    outputs: tuple[Output, ...] = ()
    #: The line pattern that it is the shape of, or -1.
    pattern: int = -1
    absolute: bool = False


@dataclass(frozen=True)
class TimeRule:
    epoch: Epoch
    patterns: tuple[str, ...] = ()
    iso: bool = False
    #: Abbreviations of a zone, and what to read in the place of each.
    zones: tuple[tuple[str, str], ...] = ()


@dataclass(frozen=True)
class OutputColumn:
    """A column to fill. `source` is what the user calls it."""

    name: str
    source: str
    kind: Kind
    type: pa.DataType
    slots: tuple[int, ...]
    addresses: int = 0
    required: bool = False
    nullable: bool = True
    #: For a whole number: `-` is 0, as in the size of a response with no body.
    dash_is_zero: bool = False


@dataclass(frozen=True)
class Program:
    outputs: tuple[OutputColumn, ...]
    times: TimeRule
    joins_time: bool
    decimal_mark: str
    #: For each trusted network, its IPv6 address and mask.
    trusted: bytes
    #: Every record gets a row, null where a value cannot be read.
    lenient: bool = False

    #: In the order in which they are tried.
    patterns: tuple[Pattern, ...] = ()
    #: The format is the user's, so it may take in an envelope.
    is_given: bool = False

    members: tuple[Member, ...] = ()
    takes_objects: bool = False
    complete: int = 0
    keys: int = 0
    time_slots: int = 0
    inherited: int = 0
    #: Members whose array holds records.
    batch_names: tuple[bytes, ...] = ()

    delimiter: int = 0
    #: For a table padded with spaces: how many part two cells, and whether `cells` counts them.
    gap: int = 0
    counted: bool = False
    #: The slots of each column.
    cells: tuple[int, ...] = ()
    header: bytes = b""

    @property
    def main(self) -> Pattern | None:
        """The format's own first pattern."""
        return next((each for each in self.patterns if each.role == Role.LINE), None)
