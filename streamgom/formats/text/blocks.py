"""Cutting text into blocks of whole records."""

import os
import weakref
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa

from streamgom.errors import InputError
from streamgom.formats.finishing import pooled_int64s, select
from streamgom.formats.limits import LONGEST_RECORD
from streamgom.formats.scan._scan import split
from streamgom.formats.text.decoder import TextDecoder
from streamgom.model.arrays import as_arrow, as_numpy
from streamgom.model.events import Int64s
from streamgom.model.records import Decoded, Records, nothing_to_confirm
from streamgom.sources._mapping import Mapping

#: Text columns have 32-bit offsets, and escaping can make text four times as long.
LARGEST_BLOCK = 256 << 20
_SEARCH_BYTES = 4096


@dataclass(frozen=True)
class Framing:
    """How a file's records are told apart."""

    newline: int = ord("\n")
    #: Set for a table, whose quoted cells may hold line ends.
    delimiter: int = 0
    columns: int = 0
    #: JSON objects that are indented, or in one array.
    objects: bool = False
    #: Where the records start, after any title and header.
    first: int = 0

    @property
    def by_line(self) -> bool:
        return not (self.delimiter or self.objects)

    def split(self, data: pa.Buffer, position: int, final: bool) -> "LoadedBlock":
        """The whole records of `data`, which lies at `position` in its file."""
        starts, ends, size, lines = split(
            data, self.newline, self.delimiter, self.columns, self.objects, final
        )
        positions = np.add(starts, position, out=pooled_int64s(len(starts)))
        records = Records(data, starts, ends, positions)
        if position < self.first:
            records = select(records, positions >= self.first)
        return LoadedBlock(records, size, lines)


@dataclass(frozen=True)
class LoadedBlock:
    records: Records
    size: int
    lines: int
    confirm: Callable[[], None] = nothing_to_confirm


@dataclass(frozen=True)
class TextBlock:
    stop: int
    stored_bytes: int
    load: Callable[[], LoadedBlock]
    decoder: TextDecoder
    framing: Framing
    source: int

    @property
    def layout(self) -> bytes:
        return self.decoder.layout.to_bytes()

    def records(self) -> Records:
        piece = self.load()
        records = replace(piece.records, data=pa.py_buffer(piece.records.data.to_pybytes()))
        piece.confirm()
        return self.decoder.without_blanks(records)

    def decode(self) -> Decoded:
        piece = self.load()
        decoded = self.decoder.decode(piece.records, self.source, views=True)
        rejects = decoded.rejects
        if len(rejects) and (piece.lines != len(piece.records) or not self.framing.by_line):
            starts = piece.records.starts[as_numpy(rejects["line"])]
            rejects = rejects.set_column(1, "line", as_arrow(self._lines_before(piece, starts)))
        piece.confirm()
        return replace(decoded, rejects=rejects, lines=piece.lines, confirm=piece.confirm)

    def _lines_before(self, piece: LoadedBlock, starts: Int64s) -> Int64s:
        text = np.frombuffer(piece.records.data, np.uint8, piece.size)
        return np.searchsorted(np.flatnonzero(text == self.framing.newline), starts)


#: Where a block stops, its share of the stored file, and how to get its records.
Cut = tuple[int, int, Callable[[], LoadedBlock]]


class LineFile:
    """A plain local file with a record on each line. Blocks are read by whoever decodes them."""

    def __init__(self, path: Path, framing: Framing) -> None:
        self._path, self._framing = path, framing
        try:
            # One descriptor for all blocks, so that a rotation in mid-run changes nothing.
            self._descriptor = os.open(path, os.O_RDONLY)
        except OSError as error:
            raise InputError(f"{path}: {error.strerror}") from None
        weakref.finalize(self, os.close, self._descriptor)

    def cuts(self, block_bytes: int, start: int, growing: bool) -> Iterator[Cut]:
        size = os.fstat(self._descriptor).st_size
        while start < size:
            nominal = min(start + block_bytes, size)
            stop = self._line_end(nominal - 1, size)
            if stop is None:
                stop = self._last_line_start(start, nominal) if growing else size
                size = stop
            if stop > start:
                length = min(stop, nominal + LONGEST_RECORD + 1) - start
                yield stop, stop - start, partial(self._load, start, length)
            start = stop

    def _line_end(self, position: int, size: int) -> int | None:
        reach = _SEARCH_BYTES
        while position < size:
            window = os.pread(self._descriptor, min(reach, size - position), position)
            if not window:
                raise self._shrank()
            if (found := window.find(self._framing.newline)) >= 0:
                return position + found + 1
            position, reach = position + len(window), min(4 * reach, LONGEST_RECORD)
        return None

    def _last_line_start(self, start: int, stop: int) -> int:
        window = os.pread(self._descriptor, stop - start, start)
        return start + window.rfind(self._framing.newline) + 1

    def _load(self, start: int, length: int) -> LoadedBlock:
        try:
            mapping = Mapping(self._descriptor, start, length)
        except OSError as error:
            raise InputError(
                f"{self._path} cannot be mapped into memory ({error.strerror}); pipe it in as -"
            ) from None

        def confirm() -> None:
            # What is cut off inside a page reads as zeros, and tears nothing.
            if mapping.torn or os.fstat(self._descriptor).st_size < start + length:
                raise self._shrank()

        data = pa.foreign_buffer(mapping.address, length, mapping)
        return replace(self._framing.split(data, start, final=True), confirm=confirm)

    def _shrank(self) -> InputError:
        return InputError(f"{self._path}: the file shrank or failed while it was read; run again")


def stream_pieces(
    stream: Any, framing: Framing, block_bytes: int, position: int, is_whole: Callable[[], bool]
) -> Iterator[tuple[int, LoadedBlock]]:
    """Pieces of a stream that stands at `position`, each with the position where it stops.

    At the stream's end, `is_whole` says whether an unfinished last record counts.
    """
    rest = b""
    while True:
        # Doubling keeps the time linear when one record is longer than a block.
        data = pa.allocate_buffer(len(rest) + max(block_bytes, len(rest)))
        view = memoryview(data).cast("B")
        view[: len(rest)] = rest
        filled = len(rest) + stream.readinto(view[len(rest) :])
        ended = filled < len(view)
        piece = framing.split(data.slice(0, filled), position, ended and is_whole())
        used, rest = piece.size, bytes(view[piece.size : filled])
        if not used and filled > LONGEST_RECORD and not ended:
            skipped, rest, ended = _skip_line(stream, framing.newline)
            if ended and not is_whole():
                return
            piece, used = framing.split(data, position, final=True), filled + skipped
        if used:
            position += used
            yield position, piece
        if ended:
            return


def _skip_line(stream: Any, newline: int) -> tuple[int, bytes, bool]:
    """The bytes up to and including a line end, what was read past it, and whether none came."""
    skipped = 0
    while chunk := stream.read(LONGEST_RECORD):
        if found := chunk.find(newline) + 1:
            return skipped + found, chunk[found:], False
        skipped += len(chunk)
    return skipped, b"", True
