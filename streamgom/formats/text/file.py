"""A text file: log lines, JSON or a table, with what a sample shows about it."""

import codecs
import io
from collections.abc import Generator, Iterator, Sequence
from contextlib import closing
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
import pyarrow as pa

from streamgom.errors import InputError
from streamgom.formats.decoders import text_decoder
from streamgom.formats.description import describe
from streamgom.formats.layout import Layout
from streamgom.formats.ranks import rank_of
from streamgom.formats.scan._scan import Kind
from streamgom.formats.spellings import settle_spellings
from streamgom.formats.text.blocks import LARGEST_BLOCK, Cut, LineFile, TextBlock, stream_blocks
from streamgom.formats.text.decoder import TextDecoder
from streamgom.formats.text.framing import Framing, LoadedBlock
from streamgom.formats.text.recognise import recognise
from streamgom.formats.text.w3c import HEADER_MARKS, with_header
from streamgom.formats.wanted import Wanted
from streamgom.model.arrays import as_numpy
from streamgom.model.records import Records
from streamgom.sources.stored import REWINDABLE_BYTES, Stored

SAMPLE_BYTES = 256 << 10
#: How far to look for the first event, and for a value that settles how dates are written.
_FURTHEST_LOOK = REWINDABLE_BYTES // 2


class TextFile:
    def __init__(self, stored: Stored, wanted: Wanted) -> None:
        self._stored, self._wanted = stored, wanted
        self.name, self.size, self.warnings = stored.name, stored.size, stored.warnings
        with stored.open() as stream:
            self._is_plain = not (stream.raw.compressed or wanted.settings.encoding)
            sample = self._as_utf8(stream).read(SAMPLE_BYTES)
        try:
            self._layout, self._framing = recognise(sample, len(sample) < SAMPLE_BYTES, wanted)
            self._layout = settle_spellings(self._layout, wanted, self._first_records)
            self._decoder = text_decoder(self._layout, wanted)
            self.rank, records = self._find_first_event()
            self.description, warnings = describe(self._decoder, wanted, records)
        except InputError as error:
            message = str(error).removeprefix(f"{self.name}: ")
            raise InputError(f"{self.name}: {message}") from None
        for warning in warnings:
            stored.warn(warning)

    @property
    def plain_decoder(self) -> TextDecoder | None:
        """Its decoder, if it has a record on each line, and needs nothing that a sample showed."""
        settings, layout = self._wanted.settings, self._layout
        has_lines = replace(self._framing, joins=False) == Framing() and not settings.encoding
        is_plain = layout == Layout.of(settings) and not (layout.is_table or layout.columns)
        return self._decoder if has_lines and is_plain else None

    def blocks(
        self, block_bytes: int, start: int = 0, growing: bool = False
    ) -> Iterator[TextBlock]:
        block_bytes = min(block_bytes, LARGEST_BLOCK)
        # Only reading from the top tells which columns, or which resource, are in force at `start`.
        if self._layout.format in HEADER_MARKS and self._layout.columns:
            yield from self._following_headers(self._cuts(block_bytes, 0, growing), start)
            return
        cuts = self._cuts_from_the_top if self._framing.has_resources else self._cuts
        for cut in cuts(block_bytes, start, growing):
            yield TextBlock(*cut, self._decoder, self._framing, self.rank)

    def _cuts(self, block_bytes: int, start: int, growing: bool) -> Generator[Cut, None, None]:
        framing = self._framing
        if self._stored.path and self._is_plain and framing.by_line:
            yield from LineFile(self._stored.path, framing).cuts(block_bytes, start, growing)
            return
        with self._stored.open() as stream:
            text, counted = self._as_utf8(stream), 0
            for skipped in range(0, start, LARGEST_BLOCK // 16):
                text.read(min(LARGEST_BLOCK // 16, start - skipped))

            def is_whole() -> bool:
                return not (growing or stream.raw.cut_off)

            for stop, loaded in stream_blocks(text, framing, block_bytes, start, is_whole):
                stored_bytes, counted = stream.raw.consumed - counted, stream.raw.consumed
                yield stop, stored_bytes, partial(_loaded, loaded)

    def _following_headers(self, cuts: Iterator[Cut], start: int) -> Iterator[TextBlock]:
        """A server writes a new header when its settings change, so blocks end there."""
        decoder, newline = self._decoder, self._framing.newline
        for stop, stored_bytes, load in cuts:
            loaded = load()
            since = max(start, loaded.position)
            for until, layout in [*self._headers(loaded), (stop, None)]:
                if until > since:
                    part = partial(_loaded, loaded.between(since, until, newline))
                    yield TextBlock(until, stored_bytes, part, decoder, self._framing, self.rank)
                    since, stored_bytes = until, 0
                decoder = text_decoder(layout, self._wanted) if layout else decoder

    def _headers(self, loaded: LoadedBlock) -> Iterator[tuple[int, Layout]]:
        form, records = self._layout.format, loaded.records
        marks = HEADER_MARKS[form].finditer(memoryview(loaded.text).cast("B"))
        places = np.array([loaded.position + mark.start() for mark in marks], np.int64)
        for row in np.unique(np.searchsorted(records.positions, places, "right") - 1):
            line = records.data[records.starts[row] : records.ends[row]].to_pybytes()
            if layout := with_header(self._layout, form, line):
                yield int(records.positions[row]), layout

    def _cuts_from_the_top(self, block_bytes: int, start: int, growing: bool) -> Iterator[Cut]:
        for stop, stored_bytes, load in self._cuts(block_bytes, 0, growing):
            if stop > start:
                loaded = load()
                if loaded.position < start:
                    loaded = loaded.between(start, stop, self._framing.newline)
                yield stop, stored_bytes, partial(_loaded, loaded)

    def _first_records(self) -> Iterator[Records]:
        with closing(self._cuts(SAMPLE_BYTES, 0, growing=False)) as cuts:
            for stop, _, load in cuts:
                yield text_decoder(self._layout, self._wanted).unbatched(load().records)
                if stop > _FURTHEST_LOOK:
                    return

    def _find_first_event(self) -> tuple[int, Records | None]:
        """The file's rank, and the records among which its first event is, or else its first."""
        earliest = None
        for records in self._first_records():
            if (rank := first_rank(self._decoder, records)) is not None:
                return rank, records
            earliest = earliest or records
        return 0, earliest

    def _as_utf8(self, stream: Any) -> Any:
        encoding = self._wanted.settings.encoding
        return io.BufferedReader(_Recoded(stream, encoding, self.name)) if encoding else stream


def first_rank(decoder: TextDecoder, records: Records) -> int | None:
    """Filters and the time zone are left out of it, so that they do not reorder files."""
    arrays, outcomes, _, _ = decoder.scanner.read(records.data, records.starts, records.ends)
    events = np.flatnonzero(outcomes == 0)
    if not len(events):
        return None
    record = records.data[records.starts[events[0]] : records.ends[events[0]]].to_pybytes()
    times = scanned_times(decoder, arrays)
    return rank_of_line(0 if times is None else int(as_numpy(times)[0]), record)


def scanned_times(decoder: TextDecoder, arrays: Sequence[pa.Array | None]) -> pa.Array | None:
    """A derived time is none of the scanner's columns."""
    kinds = [output.kind for output in decoder.program.outputs]
    return arrays[kinds.index(Kind.INSTANT)] if Kind.INSTANT in kinds else None


def rank_of_line(time: int, line: bytes) -> int:
    return rank_of(time, line.removeprefix(codecs.BOM_UTF8).strip())


def _loaded(block: LoadedBlock) -> LoadedBlock:
    return block


class _Recoded(io.RawIOBase):
    def __init__(self, stream: Any, encoding: str, name: str) -> None:
        self._stream = pa.transcoding_input_stream(pa.PythonFile(stream, "r"), encoding, "utf-8")
        self._complaint = f"{name}: this is not {encoding} text"

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        try:
            return int(self._stream.readinto(buffer))
        except UnicodeError as error:
            raise InputError(f"{self._complaint} ({error}); check --encoding") from None
