"""Cutting text into blocks of whole records."""

import os
import weakref
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any

import pyarrow as pa

from streamgom.errors import InputError
from streamgom.formats.limits import LONGEST_RECORD
from streamgom.formats.text.decoder import TextDecoder
from streamgom.formats.text.framing import Framing, LoadedBlock
from streamgom.model.arrays import as_arrow, as_numpy
from streamgom.model.records import Decoded, Records
from streamgom.sources._mapping import Mapping

#: Text columns have 32-bit offsets, and escaping can make text four times as long.
LARGEST_BLOCK = 256 << 20
_SEARCH_BYTES = 4096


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
        loaded = self.load()
        records = replace(loaded.records, data=pa.py_buffer(loaded.records.data.to_pybytes()))
        loaded.confirm()
        return self.decoder.without_blanks(self.decoder.unbatched(records))

    def decode(self) -> Decoded:
        loaded = self.load()
        decoded = self.decoder.decode(loaded.records, self.source, views=True, in_file=True)
        rejects = decoded.rejects
        if len(rejects) and (loaded.lines != len(loaded.records) or not self.framing.by_line):
            lines = loaded.lines_before(as_numpy(rejects["position"]), self.framing.newline)
            rejects = rejects.set_column(1, "line", as_arrow(lines))
        loaded.confirm()
        return replace(decoded, rejects=rejects, lines=loaded.lines, confirm=loaded.confirm)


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


def stream_blocks(
    stream: Any, framing: Framing, block_bytes: int, position: int, is_whole: Callable[[], bool]
) -> Iterator[tuple[int, LoadedBlock]]:
    """Blocks of a stream that stands at `position`, each with the position where it stops.

    At the stream's end, `is_whole` says whether an unfinished last record counts.
    """
    rest, split = b"", framing.splitter()
    while True:
        # Doubling keeps the time linear when one record is longer than a block.
        data = pa.allocate_buffer(len(rest) + max(block_bytes, len(rest)))
        view = memoryview(data).cast("B")
        view[: len(rest)] = rest
        filled = len(rest) + stream.readinto(view[len(rest) :])
        ended = filled < len(view)
        block = split(data.slice(0, filled), position, ended and is_whole())
        used, rest = block.text.size, bytes(view[block.text.size : filled])
        if not used and filled > LONGEST_RECORD and not ended:
            skipped, rest, ended = _skip_line(stream, framing.newline)
            if ended and not is_whole():
                return
            block, used = split(data, position, True), filled + skipped
        if used:
            position += used
            yield position, block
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
