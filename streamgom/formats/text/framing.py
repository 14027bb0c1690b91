"""How a text file's records are told apart."""

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np
import pyarrow as pa

from streamgom.formats.limits import LONGEST_RECORD
from streamgom.formats.scan._scan import Scanner, split
from streamgom.formats.text.batches import as_records
from streamgom.formats.text.split_lines import join_lines
from streamgom.model.arrays import pooled_int64s
from streamgom.model.events import Int64s
from streamgom.model.records import Records, nothing_to_confirm


@dataclass(frozen=True)
class LoadedBlock:
    records: Records
    #: The file's bytes that the records were found in, and the position of the first.
    text: pa.Buffer
    position: int
    lines: int
    confirm: Callable[[], None] = nothing_to_confirm

    def lines_before(self, positions: Int64s, newline: int) -> Int64s:
        line_ends = np.flatnonzero(np.frombuffer(self.text, np.uint8) == newline)
        return np.searchsorted(line_ends, positions - self.position)

    def between(self, start: int, stop: int, newline: int) -> "LoadedBlock":
        positions = self.records.positions
        records = self.records.take((positions >= start) & (positions < stop))
        text = self.text[start - self.position : stop - self.position]
        is_last = stop >= self.position + self.text.size
        return LoadedBlock(records, text, start, _count_lines(text, newline, is_last), self.confirm)


#: Gives the whole records of some data, which lies at a position in its file and may be the last.
Splitter = Callable[[pa.Buffer, int, bool], LoadedBlock]


@dataclass(frozen=True)
class Framing:
    newline: int = ord("\n")
    #: Set for a table, whose quoted cells may hold line ends.
    delimiter: int = 0
    columns: int = 0
    #: Where the records start, after any title and header.
    first: int = 0
    #: Set for JSON objects that do not have a line each. It tells a batch from an event.
    objects: Scanner | None = None
    #: Such objects may need the resource that their batch begins with.
    has_resources: bool = False
    #: A container runtime may have split long lines.
    joins: bool = False

    @property
    def by_line(self) -> bool:
        return not (self.delimiter or self.objects)

    def splitter(self) -> Splitter:
        """For one pass over a stream, each call starting where the last one stopped."""
        if self.objects:
            return _ObjectSplitter(self.objects, self.newline)
        return self._split_and_join if self.joins else self.split

    def split(self, data: pa.Buffer, position: int, final: bool) -> LoadedBlock:
        """Into lines or rows."""
        starts, ends, size, lines = split(data, self.newline, self.delimiter, self.columns, final)
        records = placed(data, starts, ends, position)
        if position < self.first:
            records = records.take(records.positions >= self.first)
        return LoadedBlock(records, data[:size], position, lines)

    def _split_and_join(self, data: pa.Buffer, position: int, final: bool) -> LoadedBlock:
        block = self.split(data, position, final)
        records, used = join_lines(block.records, final)
        if not used and data.size > LONGEST_RECORD:
            records, used = join_lines(block.records, final=True)
        if used == len(block.records):
            return replace(block, records=records)
        return LoadedBlock(records, data[: block.records.starts[used]], position, used)


def placed(data: pa.Buffer, starts: Int64s, ends: Int64s, position: int) -> Records:
    """Records of `data`, which lies at this position in its file."""
    return Records(data, starts, ends, np.add(starts, position, out=pooled_int64s(len(starts))))


class _ObjectSplitter:
    def __init__(self, scanner: Scanner, newline: int) -> None:
        self._scanner, self._newline = scanner, newline
        self._resource, self._depth = b"", 0

    def __call__(self, data: pa.Buffer, position: int, final: bool) -> LoadedBlock:
        shift = position - len(self._resource)
        text, items, size, self._resource, self._depth = self._scanner.find_objects(
            data, self._resource, self._depth, self._newline, final
        )
        used = text[position - shift :][:size]
        records = as_records(text, items, items[:, 0] + shift)
        return LoadedBlock(records, used, position, _count_lines(used, self._newline, final))


def _count_lines(text: pa.Buffer, newline: int, final: bool) -> int:
    is_end = np.frombuffer(text, np.uint8) == newline
    return int(np.count_nonzero(is_end)) + bool(final and len(is_end) and not is_end[-1])
