"""Records before and after decoding, and the account of what became of them."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Protocol

import numpy as np
import pyarrow as pa

from streamgom.model.arrays import as_arrow, text_offsets
from streamgom.model.events import Int64s, Mask
from streamgom.model.field_counts import FieldCounts

#: Rejected records. `line` counts from 0 at the start of the block.
REJECTS = pa.schema(
    [
        ("position", pa.int64()),
        ("line", pa.int64()),
        ("reason", pa.string()),
        ("record", pa.binary()),
    ]
)
#: Columns that a decoder adds on request, where some record was a batch. `int64`: an item's number
#: in its batch, from 1, or 0 for any other record. `binary`: the item, or that other record.
ITEM, ITEM_TEXT = "#item", "#item_text"


@dataclass(frozen=True)
class Records:
    """Undecoded records: record `i` is `data[starts[i]:ends[i]]`, found at `positions[i]`."""

    data: pa.Buffer
    starts: Int64s
    ends: Int64s
    positions: Int64s
    #: A row a record: those parts of a Kafka record that are wanted, as metadata.py names them.
    metadata: pa.RecordBatch | None = None

    @classmethod
    def of(cls, texts: pa.Array, positions: Int64s) -> "Records":
        """A record for each value of a `string` or `binary` array, with no copy."""
        bounds = text_offsets(texts).astype(np.int64)
        return cls(texts.buffers()[2] or pa.py_buffer(b""), bounds[:-1], bounds[1:], positions)

    def __len__(self) -> int:
        return len(self.starts)

    def take(self, rows: slice | Int64s | Mask) -> "Records":
        metadata = self.metadata
        if metadata is not None:
            metadata = metadata.take(as_arrow(np.arange(len(self))[rows]))
        return Records(
            self.data, self.starts[rows], self.ends[rows], self.positions[rows], metadata
        )

    def fingerprint(self, row: int) -> memoryview | bytes:
        """The bytes by which a record is recognised, the same in every release."""
        return memoryview(self.data)[self.starts[row] : self.ends[row]]


def nothing_to_confirm() -> None:
    pass


@dataclass(frozen=True)
class Decoded:
    """What a run of records held. Blank, comment and header lines count only in `lines`."""

    events: pa.RecordBatch
    rejects: pa.RecordBatch
    filtered: int
    lines: int
    #: Call it once the text behind views has been copied. It raises if their file has lost it.
    confirm: Callable[[], None] = nothing_to_confirm
    counts: FieldCounts = field(default_factory=FieldCounts)
    #: Events that stand for no record read as an event, such as a rejected line's place in its
    #: account. They go to the job, and count nowhere.
    markers: pa.RecordBatch | None = field(default=None, compare=False)
    #: How many of `filtered` were left out for each reason, where the decoder tells.
    filtered_by: Mapping[str, int] = field(default_factory=dict, compare=False)


@dataclass(frozen=True)
class Account:
    """What became of every record read."""

    events: int = 0
    filtered: int = 0
    late: int = 0
    rejected: int = 0

    @property
    def read(self) -> int:
        return self.events + self.filtered + self.late + self.rejected

    def __add__(self, other: "Account") -> "Account":
        return Account(*map(sum, zip(vars(self).values(), vars(other).values(), strict=True)))


class Decoder(Protocol):
    def decode(self, records: Records, source: int) -> Decoded:
        """Each record alone decides its outcome. Events keep the records' order. Thread-safe.

        A record that is a batch has an outcome for each item, all at the record's position.
        """


class Block(Protocol):
    """Whole records of one file. Making one is cheap: the work is in its thread-safe methods."""

    @property
    def stop(self) -> int:
        """The position at which the next block starts."""

    @property
    def stored_bytes(self) -> int:
        """The block's share of the file's size, for showing progress."""

    @property
    def layout(self) -> bytes:
        """The format and columns: all that a decoder elsewhere needs to read `records()`."""

    def records(self) -> Records:
        """The records, each of which decodes alone, at the positions that `decode` gives them."""

    def decode(self) -> Decoded:
        """Text may be left in a dictionary or behind views, until `arrays.take` reads it."""


class InputFile(Protocol):
    """A file, stream or table whose format is known."""

    @property
    def name(self) -> str: ...

    @property
    def size(self) -> int | None:
        """Bytes as stored, where that is known."""

    @property
    def rank(self) -> int:
        """The events' `source`. It follows from the first event, so no renaming changes it."""

    @property
    def description(self) -> str:
        """The format, key and time that were chosen, in words."""

    @property
    def warnings(self) -> Sequence[str]:
        """Complete once `blocks` is exhausted."""

    def blocks(self, block_bytes: int, start: int = 0, growing: bool = False) -> Iterator[Block]:
        """Blocks from position `start`. If `growing`, an unfinished last record is left out."""
