"""Many small logs, read as one. Recognising and decoding each alone would cost far more than its
lines do. Only a file of nothing but plain events is read this way, so no result depends on it.
"""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import compress

import numpy as np
import pyarrow as pa

from streamgom.formats.scan._scan import Outcome, find_parts
from streamgom.formats.text.decoder import TextDecoder
from streamgom.formats.text.file import TextFile, rank_of_line, scanned_times
from streamgom.formats.text.framing import Framing
from streamgom.model.arrays import as_arrow, as_numpy, offsets_of, valid_mask, with_column
from streamgom.model.events import POSITION, SOURCE, Int64s, Mask
from streamgom.model.records import Block, Decoded, InputFile, Records
from streamgom.sources.stored import Stored

SMALL_BYTES = 8 << 20
#: The room that a compressed file gets, as a multiple of its size. Logs seldom need half of it.
_MOST_EXPANSION = 32
_HEAD_BYTES = 4096
#: An earlier time may be a date that was taken for a count of seconds.
_YEAR_1980 = 315_532_800_000_000

Opener = Callable[[Stored], InputFile]


@dataclass(eq=False)
class SmallFile:
    """It begins as another file does, and is itself recognised only if it must be read alone."""

    stored: Stored
    rank: int
    description: str
    #: More bytes than it should hold.
    room: int
    decoder: TextDecoder
    open_alone: Opener

    def __post_init__(self) -> None:
        self.name, self.size = self.stored.name, self.stored.size
        self.warnings = self.stored.warnings

    def blocks(self, block_bytes: int, start: int = 0, growing: bool = False) -> Iterator[Block]:
        return self.open_alone(self.stored).blocks(block_bytes, start, growing)


def open_skimming(files: Sequence[Stored], open_alone: Opener) -> list[InputFile]:
    """Of small files whose first lines have one format and the same fields, recognise only one."""
    first, others = list(map(open_alone, files[:1])), files[1:]
    decoder = first[0].plain_decoder if others and isinstance(first[0], TextFile) else None
    if decoder is None:
        return [*first, *map(open_alone, others)]
    lines, rooms = zip(*map(_first_line, others), strict=True)
    starts = _starts(lines, decoder)
    models: dict[bytes, InputFile] = {}

    def opened(number: int, stored: Stored) -> InputFile:
        if number not in starts:
            return open_alone(stored)
        rank, kind = starts[number]
        if kind not in models:
            return models.setdefault(kind, open_alone(stored))
        model = models[kind]
        if model.warnings or not (isinstance(model, TextFile) and model.plain_decoder):
            return open_alone(stored)
        return SmallFile(stored, rank, model.description, rooms[number], decoder, open_alone)

    return [*first, *(opened(*each) for each in enumerate(others))]


def _first_line(stored: Stored) -> tuple[bytes, int]:
    """And the room that the file needs. Unless the file is small, the line is empty."""
    if stored.size is None or stored.size >= SMALL_BYTES:
        return b"", 0
    with stored.open() as stream:
        line = stream.readline(_HEAD_BYTES)
        room = stored.size * (_MOST_EXPANSION if stream.raw.compressed else 1) + 1
    return (
        (line.rstrip(b"\r\n"), room) if line.endswith(b"\n") and room <= SMALL_BYTES else (b"", 0)
    )


def _starts(lines: Sequence[bytes], decoder: TextDecoder) -> dict[int, tuple[int, bytes]]:
    """For each line that is an event: its file's rank, and a mark of its format and fields."""
    bounds = offsets_of(np.array(list(map(len, lines))))
    text = pa.py_buffer(b"".join(lines))
    arrays, outcomes, patterns, zoned = decoder.scanner.read(text, bounds[:-1], bounds[1:])
    events = np.flatnonzero(outcomes == Outcome.EVENT)
    if (times := scanned_times(decoder, arrays)) is None:
        return {}
    is_json = np.frombuffer(text, np.uint8)[bounds[events]] == ord("{")
    filled = [valid_mask(array) for array in arrays if array is not None]
    marks = np.column_stack([patterns[events], is_json, zoned, *filled])
    return {
        number: (rank_of_line(time, lines[number]), bytes(mark))
        for number, time, mark in zip(events.tolist(), as_numpy(times).tolist(), marks, strict=True)
        if time >= _YEAR_1980
    }


class SmallFiles:
    """The small ones among some files, as one input. Its blocks can only be decoded."""

    name = description = "small files"
    size, rank = None, 0

    def __init__(self, files: Sequence[InputFile]) -> None:
        self._files = files
        self._read: set[InputFile] = set()

    @property
    def warnings(self) -> list[str]:
        return [warning for file in self._files if file in self._read for warning in file.warnings]

    def left_out(self) -> list[InputFile]:
        """Once all blocks are decoded: the files that are yet to be read, each alone."""
        return [file for file in self._files if file not in self._read]

    def blocks(self, block_bytes: int, start: int = 0, growing: bool = False) -> Iterator["_Block"]:
        members: list[SmallFile] = []
        room = block_bytes
        for file in self._files:
            if isinstance(file, SmallFile) and file.room <= block_bytes:
                if file.room > room:
                    yield _Block(members, self._read)
                    members, room = [], block_bytes
                members.append(file)
                room -= file.room
        if members:
            yield _Block(members, self._read)


class _Block:
    stop, layout = 0, b""

    def __init__(self, files: list[SmallFile], read: set[InputFile]) -> None:
        """`read` is given the files that it has decoded."""
        self._files, self._read, self._decoder = files, read, files[0].decoder

    @property
    def stored_bytes(self) -> int:
        return sum(file.size or 0 for file in self._files if file in self._read)

    def records(self) -> Records:
        raise NotImplementedError("records of several files have no positions")

    def decode(self) -> Decoded:
        text, bounds = self._load()
        is_plain = np.diff(bounds) > 0
        found = self._decoder.decode_lines(text, 0, Framing(joins=True), 0)
        if found and _has_only_events(*found):
            decoded = found[1]
        else:
            decoded = self._without_odd_files(text, bounds, is_plain)
        self._read.update(compress(self._files, is_plain))
        return replace(decoded, events=self._placed(decoded.events, bounds))

    def _load(self) -> tuple[pa.Buffer, Int64s]:
        """The files' lines, and where each file's lie. A file that is not whole has none."""
        text = pa.allocate_buffer(sum(file.room for file in self._files))
        view, bounds = memoryview(text).cast("B"), [0]
        for file in self._files:
            start = bounds[-1]
            with file.stored.open() as stream:
                size = stream.readinto(view[start : start + file.room])
                is_whole = size < file.room and not stream.raw.cut_off
            if is_whole and size and view[start + size - 1] != ord("\n"):
                view[start + size], size = ord("\n"), size + 1
            bounds.append(start + size * is_whole)
        return text[: bounds[-1]], np.array(bounds)

    def _without_odd_files(self, text: pa.Buffer, bounds: Int64s, is_plain: Mask) -> Decoded:
        """Clears `is_plain` for a file with a split line, a reject, a remark or a batch."""
        records = Framing().split(text, 0, final=True).records
        records = records.take(records.ends > records.starts)
        lines = text, records.starts, records.ends
        are_odd = find_parts(*lines) | (self._decoder.scanner.read(*lines)[1] != Outcome.EVENT)
        odd = records.positions[are_odd]
        while True:
            is_plain[np.searchsorted(bounds, odd, "right") - 1] = False
            records = records.take(np.repeat(is_plain, _counts_by_file(records.positions, bounds)))
            decoded = self._decoder.decode(records, 0, views=True, in_file=True)
            # A derived field can reject what the scanner took.
            if not len(odd := as_numpy(decoded.rejects["position"])):
                return decoded

    def _placed(self, events: pa.RecordBatch, bounds: Int64s) -> pa.RecordBatch:
        """With the sources and positions that they have in their own files."""
        positions = as_numpy(events[POSITION])
        counts = _counts_by_file(positions, bounds)
        sources = np.repeat([file.rank for file in self._files], counts)
        events = with_column(events, SOURCE, as_arrow(sources))
        return with_column(events, POSITION, as_arrow(positions - np.repeat(bounds[:-1], counts)))


def _has_only_events(records: Records, decoded: Decoded) -> bool:
    filled = int(np.count_nonzero(records.ends > records.starts))
    return not len(decoded.rejects) and len(decoded.events) + decoded.filtered == filled


def _counts_by_file(positions: Int64s, bounds: Int64s) -> Int64s:
    return np.diff(np.searchsorted(positions, bounds))
