"""Avro container files: a header with the schema, and blocks. A position is a record's number."""

import io
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any, TypeAlias

import pyarrow as pa

from streamgom.errors import InputError
from streamgom.formats.columnar.decoder import ColumnDecoder
from streamgom.formats.columnar.file import ROW_BYTES, SAMPLE_ROWS, ColumnarFile
from streamgom.formats.records import _read, limits
from streamgom.formats.records.avro import avro_schema
from streamgom.formats.records.codecs import CODECS, decompress
from streamgom.formats.records.program import compile_program, field_names, path_of, storages_for
from streamgom.formats.records.reading import FAULTS
from streamgom.formats.records.schemas import SchemaError
from streamgom.formats.records.shapes import Shape, names_of, type_of, values_at
from streamgom.formats.wanted import Wanted
from streamgom.sources.compression import Decompressed
from streamgom.sources.stored import Stored

_Stream: TypeAlias = "io.BufferedReader[Decompressed]"

_MAGIC_BYTES, _SYNC_BYTES = 4, 16
#: A record is held whole, and so takes the room of about this many of a table's rows.
_ROWS_PER_RECORD = 4


@dataclass(frozen=True)
class _Header:
    shape: Shape
    codec: str


@dataclass(frozen=True)
class _Load:
    """Reads some of the file's blocks, on the thread that decodes them."""

    read: Callable[[int, int, list[bytes]], pa.RecordBatch]
    first: int
    count: int
    contents: list[bytes]
    stored_bytes: int

    def __call__(self) -> pa.RecordBatch:
        return self.read(self.first, self.count, self.contents)


def container_schema(stored: Stored, wanted: Wanted | None) -> pa.Schema:
    """With dotted names. Only the wanted fields have their types."""
    with stored.open() as stream:
        shape = _read_header(stream, stored.name).shape
    names = field_names(shape, wanted) if wanted else names_of(shape)
    typed = [names[column] for column in wanted.find_columns(names).values()] if wanted else []
    types = {name: type_of(values_at(shape, path_of(name))) for name in typed}
    return pa.schema([(name, types.get(name, pa.null())) for name in names])


class ContainerFile(ColumnarFile):
    def __init__(self, stored: Stored, wanted: Wanted) -> None:
        self._stored = stored
        with stored.open() as stream:
            header = _read_header(stream, stored.name)
        self._codec = header.codec
        try:
            names = field_names(header.shape, wanted)
            self._storages = storages_for(header.shape, wanted, names)
            self._program = compile_program(header.shape, list(self._storages), False)
        except (SchemaError, RecursionError) as error:
            raise InputError(f"{stored.name}: its schema cannot be used: {error}") from None
        schema = pa.schema([(name, pa.string()) for name in names])
        loads = self._loads(names, SAMPLE_ROWS * _ROWS_PER_RECORD, warn=False)
        first = next((load() for _, load in loads), None)
        super().__init__(
            stored.name, "Avro", schema, self._loads, lambda _: first, wanted, stored.size
        )
        self.decoder = ColumnDecoder(self.decoder.layout, wanted, names, clean=True)
        stored.warnings.extend(set(self.warnings) - set(stored.warnings))
        self.warnings = stored.warnings

    def blocks(self, block_bytes: int, start: int = 0, growing: bool = False) -> Iterator[Any]:
        for block in super().blocks(block_bytes, start, growing):
            assert isinstance(block.load, _Load)
            yield replace(block, stored_bytes=block.load.stored_bytes)

    def _loads(self, _: Sequence[str], rows: int, warn: bool = True) -> Iterator[tuple[int, _Load]]:
        first = count = size = counted = 0
        contents: list[bytes] = []
        with self._stored.open() as stream:
            blocks = self._stored_blocks(stream, warn)
            while (block := next(blocks, None)) or contents:
                if block:
                    contents.append(block[1])
                    count, size = count + block[0], size + len(block[1])
                if not block or count * _ROWS_PER_RECORD >= rows or size >= rows * ROW_BYTES:
                    consumed = stream.raw.consumed
                    yield count, _Load(self._read, first, count, contents, consumed - counted)
                    first, count, size, counted, contents = first + count, 0, 0, consumed, []

    def _stored_blocks(self, stream: _Stream, warn: bool) -> Iterator[tuple[int, bytes]]:
        """Each one's count of records, and its content."""
        first = 0
        try:
            _, sync = _read_entries(stream)
            while stream.peek(1):
                count = _read_length(stream, limits.LONGEST_BLOCK)
                content = _read_bytes(stream, _read_length(stream, limits.LONGEST_BLOCK))
                if _read_bytes(stream, _SYNC_BYTES) != sync:
                    raise ValueError("a block does not end with the file's marker")
                if count:
                    yield count, content
                first += count
        except EOFError:
            if warn:
                self._stored.warn(f"it is cut off within a block; {first:,} records come before")
        except ValueError as error:
            raise self._damaged(first, str(error)) from None

    def _read(self, first: int, count: int, contents: list[bytes]) -> pa.RecordBatch:
        try:
            data = pa.py_buffer(decompress(self._codec, contents, limits.LONGEST_BLOCK))
        except ValueError as error:
            raise self._damaged(first, str(error)) from None
        columns, fault = _read.read_block(data, count, self._program, [*self._storages.values()])
        if fault:
            sound = len(columns[0]) if columns else 0
            cause = f"a record does not fit the schema: {FAULTS[_read.Fault(fault)]}"
            raise self._damaged(first + sound, cause)
        return pa.record_batch(columns, list(self._storages))

    def _damaged(self, sound: int, cause: str) -> InputError:
        name = self._stored.name
        return InputError(f"{name}: it is damaged after record {sound:,} ({cause}); fetch it again")


def _read_header(stream: _Stream, name: str) -> _Header:
    try:
        entries, _ = _read_entries(stream)
        [(_, shape)] = avro_schema(entries.get(b"avro.schema", b"")).roots.values()
    except (EOFError, ValueError):
        raise InputError(f"{name}: its Avro header is damaged or cut off") from None
    except SchemaError as error:
        raise InputError(f"{name}: its schema cannot be used: {error}") from None
    if (codec := entries.get(b"avro.codec", b"null").decode(errors="replace")) not in CODECS:
        raise InputError(f"{name}: its codec {codec[:40]!r} is none of {', '.join(CODECS)}")
    return _Header(shape(), codec)


def _read_entries(stream: _Stream) -> tuple[dict[bytes, bytes], bytes]:
    """The header's map, and the marker that ends each block."""
    entries, room = {}, 2 * limits.LONGEST_SCHEMA
    _read_bytes(stream, _MAGIC_BYTES)
    while count := _read_long(stream):
        if count < 0:
            _read_long(stream)  # the size of this part of the map
        for _ in range(abs(count)):
            key, value = (_read_bytes(stream, _read_length(stream, room)) for _ in range(2))
            # The charge for each entry bounds their number too.
            entries[key], room = value, room - len(key) - len(value) - 4096
    return entries, _read_bytes(stream, _SYNC_BYTES)


def _read_long(stream: _Stream) -> int:
    number = 0
    for shift in range(0, 70, 7):
        [byte] = _read_bytes(stream, 1)
        number |= (byte & 0x7F) << shift
        if byte < 0x80:
            return number >> 1 ^ -(number & 1)
    raise ValueError("a number takes more than ten bytes")


def _read_length(stream: _Stream, most: int) -> int:
    if not 0 <= (length := _read_long(stream)) <= most:
        raise ValueError(f"a count or length is not between 0 and {most:,}")
    return length


def _read_bytes(stream: _Stream, size: int) -> bytes:
    if len(content := stream.read(size)) < size:
        raise EOFError
    return content
