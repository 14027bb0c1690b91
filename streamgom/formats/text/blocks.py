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
from streamgom.model.arrays import as_arrow, as_numpy, with_column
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
        loaded, decoded = self._load_and_decode()
        rejects = decoded.rejects
        if len(rejects) and (loaded.lines != len(loaded.records) or not self.framing.by_line):
            lines = loaded.lines_before(as_numpy(rejects["position"]), self.framing.newline)
            rejects = with_column(rejects, "line", as_arrow(lines))
        loaded.confirm()
        return replace(decoded, rejects=rejects, lines=loaded.lines, confirm=loaded.confirm)

    def _load_and_decode(self) -> tuple[LoadedBlock, Decoded]:
        if isinstance(self.load, _Lines) and self.load.start >= self.framing.first:
            (text, confirm), start = self.load.map(), self.load.start
            if found := self.decoder.decode_lines(text, start, self.framing, self.source):
                return LoadedBlock(found[0], text, start, len(found[0]), confirm), found[1]
        loaded = self.load()
        return loaded, self.decoder.decode(loaded.records, self.source, views=True, in_file=True)


@dataclass(frozen=True)
class _Lines:
    """Loads whole lines of a local file."""

    #: Gives the text, and what confirms that the file still held it.
    map: Callable[[], tuple[pa.Buffer, Callable[[], None]]]
    start: int
    framing: Framing

    def __call__(self) -> LoadedBlock:
        text, confirm = self.map()
        return replace(self.framing.splitter()(text, self.start, True), confirm=confirm)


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
        reach = block_bytes
        while start < size:
            nominal = min(start + reach, size)
            stop = self._line_end(nominal - 1, size)
            if stop is None:
                stop = self._last_line_start(start, nominal) if growing else size
                size = stop
            if self._framing.joins and stop > start and (growing or stop < size):
                whole = self._before_split_line(start, stop)
                if whole == start and stop < size:
                    reach *= 2
                    continue
                stop, size = whole, whole if stop == size else size
            if stop > start:
                length = min(stop, nominal + LONGEST_RECORD + 1) - start
                load = _Lines(partial(self._map, start, length), start, self._framing)
                yield stop, stop - start, load
            start, reach = stop, block_bytes

    def _before_split_line(self, start: int, stop: int) -> int:
        """`stop`, unless a runtime split a line across it. Mostly the last lines show that."""
        for since in dict.fromkeys([max(start, stop - LONGEST_RECORD), start]):
            text, confirm = self._map(since, stop - since)
            whole: int = since + self._framing.splitter()(text, since, False).text.size
            confirm()
            if whole == stop:
                break
        return whole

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

    def _map(self, start: int, length: int) -> tuple[pa.Buffer, Callable[[], None]]:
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

        return pa.foreign_buffer(mapping.address, length, mapping), confirm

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
