"""Parquet and Arrow files, and streams of Arrow batches. A record's position is its row."""

import io
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import partial
from itertools import chain

import numpy as np
import pyarrow as pa

from streamgom.errors import InputError
from streamgom.formats.columnar.decoder import ColumnDecoder, as_csv
from streamgom.formats.decoders import text_decoder
from streamgom.formats.description import describe_columns
from streamgom.formats.layout import Layout
from streamgom.formats.spellings import settle_spellings
from streamgom.formats.text.file import first_rank
from streamgom.formats.wanted import Wanted
from streamgom.model.arrays import null_batch
from streamgom.model.records import Decoded, InputFile, Records
from streamgom.sources.stored import Stored

#: About what a row takes once its wanted columns are in memory.
ROW_BYTES = 32
SAMPLE_ROWS = 1024
#: A row group of up to this many blocks is read whole, by the thread that decodes it.
_MOST_BLOCKS_IN_GROUP = 4
#: Small row groups are joined, up to one part in so many of a block. More would save little.
_BLOCK_SHARE_OF_GROUPS = 3

#: A number of rows, and how to get them.
_Part = tuple[int, Callable[[], pa.RecordBatch]]
#: Gives the parts that hold these columns, of about this many rows each.
_Parts = Callable[[Sequence[str], int], Iterator[_Part]]


@dataclass(frozen=True)
class _Block:
    start: int
    stop: int
    stored_bytes: int
    load: Callable[[], pa.RecordBatch]
    file: "ColumnarFile"

    @property
    def layout(self) -> bytes:
        return self.file.decoder.layout.to_bytes()

    def records(self) -> Records:
        return as_csv(self._rows(), self.file.decoder.used, np.arange(self.start, self.stop))

    def decode(self) -> Decoded:
        positions = np.arange(self.start, self.stop)
        return self.file.decoder.decode(self._rows(), positions, self.file.rank)

    def _rows(self) -> pa.RecordBatch:
        with _reading(self.file.name):
            return _flat(self.load())[self.start - self.stop :]


class ColumnarFile:
    def __init__(
        self,
        name: str,
        kind: str,
        schema: pa.Schema,
        parts: _Parts,
        sample: Callable[[Sequence[str]], pa.RecordBatch | None],
        wanted: Wanted,
        size: int | None = None,
        rows: int | None = None,
    ) -> None:
        self.name, self.size, self._rows, self._parts = name, size, rows, parts
        columns = tuple(flat_schema(schema).names)
        self.warnings = []
        if wanted.settings.trusted_proxies and not {"forwarded_for", "peer"} & {
            *wanted.find_columns(columns)
        }:
            self.warnings.append(f"{name}: --trusted-proxies finds no forwarded-for column to use")
        layout = replace(Layout.of(wanted.settings), format="csv", delimiter=",", columns=columns)
        try:
            self.description = describe_columns(kind, columns, wanted)
            layout = replace(layout, columns=ColumnDecoder(layout, wanted).used)
            first = _flat(sample(layout.columns) or null_batch(schema))[:SAMPLE_ROWS]
            records = as_csv(first, layout.columns, np.arange(len(first)))
            layout = settle_spellings(layout, wanted, lambda: [records])
        except InputError as error:
            raise InputError(f"{name}: {error}") from None
        self.decoder = ColumnDecoder(layout, wanted, columns)
        self.rank = first_rank(text_decoder(layout, wanted), records) or 0

    def blocks(self, block_bytes: int, start: int = 0, growing: bool = False) -> Iterator[_Block]:
        stop = 0
        with _reading(self.name):
            for rows, load in self._parts(self.decoder.used, block_bytes // ROW_BYTES + 1):
                first, stop = stop, stop + rows
                share = (self.size or 0) * rows // self._rows if self._rows else 0
                if rows and stop > start:
                    yield _Block(max(first, start), stop, share, load, self)


def open_stream(reader: pa.RecordBatchReader, name: str, wanted: Wanted) -> InputFile:
    batches = filter(len, reader)
    head = next(batches, None)
    everything = batches if head is None else chain([head], batches)

    def parts(_: Sequence[str], rows: int) -> Iterator[_Part]:
        return _cut(everything, rows)

    return ColumnarFile(name, "a table", reader.schema, parts, lambda _: head, wanted)


def open_columnar(stored: Stored, form: str, wanted: Wanted) -> InputFile:
    with _reading(stored.name):
        connect = _connector(stored)
        return (_open_parquet if form == "parquet" else _open_arrow)(stored, connect, wanted)


def stored_schema(stored: Stored, form: str) -> pa.Schema:
    with _reading(stored.name):
        connect = _connector(stored)
        if form == "arrow":
            return _arrow_reader(connect).schema
        import pyarrow.parquet as pq

        return pq.read_schema(connect())


def held_in_memory(piped: Stored) -> Stored:
    """So that it can be read more than once."""
    with piped.open() as stream:
        return replace(piped, open_raw=partial(io.BytesIO, stream.read()))


def flat_schema(schema: pa.Schema) -> pa.Schema:
    return _flat(null_batch(schema)).schema


def _open_parquet(
    stored: Stored, connect: Callable[[], pa.NativeFile], wanted: Wanted
) -> InputFile:
    from streamgom.formats.columnar.row_groups import RowGroups

    groups = RowGroups(connect)

    def parts(names: Sequence[str], rows: int) -> Iterator[_Part]:
        for numbers, count in groups.neighbours(rows // _BLOCK_SHARE_OF_GROUPS, rows * ROW_BYTES):
            if count <= _MOST_BLOCKS_IN_GROUP * rows:
                yield count, partial(groups.read, names, numbers)
            else:
                yield from _cut(groups.batches(names, rows, numbers), rows)

    def sample(names: Sequence[str]) -> pa.RecordBatch | None:
        return next(groups.batches(names, SAMPLE_ROWS), None)

    sizes = stored.size, groups.rows
    return ColumnarFile(stored.name, "Parquet", groups.schema, parts, sample, wanted, *sizes)


def _arrow_reader(connect: Callable[[], pa.NativeFile]) -> pa.RecordBatchReader:
    if connect().read(6) != b"ARROW1":
        return pa.ipc.open_stream(connect())
    file = pa.ipc.open_file(connect())
    batches = map(file.get_batch, range(file.num_record_batches))
    return pa.RecordBatchReader.from_batches(file.schema, batches)


def _open_arrow(stored: Stored, connect: Callable[[], pa.NativeFile], wanted: Wanted) -> InputFile:
    reader = partial(_arrow_reader, connect)

    def parts(_: Sequence[str], rows: int) -> Iterator[_Part]:
        return _cut(map(_validated, reader()), rows)

    def sample(_: Sequence[str]) -> pa.RecordBatch | None:
        return next(filter(len, map(_validated, reader())), None)

    return ColumnarFile(stored.name, "Arrow", reader().schema, parts, sample, wanted, stored.size)


def _validated(batch: pa.RecordBatch) -> pa.RecordBatch:
    """Arrow takes a file's offsets and indices on trust, and would crash on damaged ones."""
    batch.validate(full=True)
    return batch


def _connector(stored: Stored) -> Callable[[], pa.NativeFile]:
    """These formats need to seek, so a pipe or a compressed file is first read into memory."""
    with stored.open() as stream:
        if stored.size is None or stream.raw.compressed:
            return partial(pa.BufferReader, stream.read())
    return partial(pa.OSFile, str(stored.path)) if stored.path else stored.open_raw


def _cut(batches: Iterator[pa.RecordBatch], rows: int) -> Iterator[_Part]:
    for batch in batches:
        for first in range(0, len(batch), rows):
            yield min(rows, len(batch) - first), partial(batch.slice, first, rows)


def _flat(rows: pa.RecordBatch) -> pa.RecordBatch:
    """The fields of structs as columns, under dotted names."""
    columns: dict[str, pa.Array] = {}
    for name, column in zip(rows.schema.names, rows.columns, strict=True):
        if pa.types.is_struct(column.type):
            inner = _flat(pa.record_batch(column.flatten(), column.type.names))
            columns |= {f"{name}.{each}": inner.column(each) for each in inner.schema.names}
        else:
            columns.setdefault(name, column)
    return pa.record_batch(list(columns.values()), list(columns))


@contextmanager
def _reading(name: str) -> Iterator[None]:
    try:
        yield
    except (pa.ArrowException, OSError, UnicodeDecodeError) as error:
        raise InputError(f"{name}: it is damaged or cut off: {error}") from None
