"""One Parquet file of results, sorted by key and start."""

import base64
from collections.abc import Iterator
from functools import partial

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from streamgom.model.arrays import as_numpy, pick_rows
from streamgom.model.coding import with_used_entries
from streamgom.model.job import TIMESTAMP
from streamgom.model.threads import map_ahead, thread_pool
from streamgom.sink import plain
from streamgom.sink.files.dictionaries import coded_if_repeated
from streamgom.sink.files.sorting import sorted_numbers
from streamgom.sink.layout import FileLayout
from streamgom.sink.selection import Selection

_FALSE_POSITIVES = 0.01


def encode(rows: pa.Table, layout: FileLayout) -> pa.Buffer:
    """A run ends with its last file, so helpers sort and code, and stay a row group ahead."""
    group_rows, file = max(1, min(len(rows), layout.row_group_rows)), pa.BufferOutputStream()

    def joined(name: str) -> pa.Array:
        column = rows.column(name)
        may_repeat = layout.dictionary and column.type == pa.string() and name not in ("id", "key")
        return (may_repeat and coded_if_repeated(column)) or column.combine_chunks()

    with thread_pool(2, "sort") as helpers:
        groups = helpers.submit(sorted_numbers, rows, group_rows)
        columns = list(helpers.map(joined, rows.schema.names))
        # A column's type may lack the metadata of the fields inside it, such as Iceberg's ids.
        fields = [
            field if field.type == column.type else field.with_type(column.type)
            for field, column in zip(rows.schema, columns, strict=True)
        ]
        coded = pa.record_batch(columns, schema=pa.schema(fields, rows.schema.metadata))
        with _writer(file, rows.schema, coded.schema, layout, group_rows) as writer:
            for group in map_ahead(helpers, partial(_row_group, coded), groups.result(), 2):
                writer.write_batch(group, group_rows)
    return file.getvalue()


def _writer(
    file: pa.NativeFile, schema: pa.Schema, coded: pa.Schema, layout: FileLayout, group_rows: int
) -> pq.ParquetWriter:
    leaves = list(_leaves(schema))
    paths = [path for path, _ in leaves]
    texts = [path for path, field in leaves if plain.is_text(field.type) and path != "key"]
    # The least and greatest of free text, such as user agents, cost time and skip nothing.
    ranged = [path for path, field in leaves if path not in texts or _is_looked_up(field)]
    whole_numbers = [path for path, field in leaves if field.type in (pa.int64(), TIMESTAMP)]
    deltas = whole_numbers if layout.deltas else []
    plainly = [field.name for field in coded if plain.is_text(field.type)]
    writer = pq.ParquetWriter(
        file,
        coded,
        compression={path: _codec(path, layout) for path in paths},
        data_page_size=layout.page_size,
        data_page_version="1.0",
        use_dictionary=[path for path in texts if layout.dictionary and path not in plainly],
        column_encoding=dict.fromkeys(deltas, "DELTA_BINARY_PACKED"),
        write_statistics=ranged,
        write_page_index=True,
        write_page_checksum=True,
        sorting_columns=[pq.SortingColumn(paths.index(name)) for name in ("key", "start")],
        bloom_filter_options={"key": {"ndv": group_rows, "fpp": _FALSE_POSITIVES}},
        store_schema=False,
    )
    # Readers should see the job's types, and not which columns happened to be coded here.
    writer.add_key_value_metadata({"ARROW:schema": base64.b64encode(schema.serialize())})
    return writer


def _is_looked_up(field: pa.Field) -> bool:
    return b"lookup" in (field.metadata or {})


def _row_group(rows: pa.RecordBatch, numbers: pa.Array) -> pa.RecordBatch:
    """Each row group stores a dictionary, which should hold only that group's values."""
    group = pick_rows(rows, as_numpy(numbers))
    columns = [
        with_used_entries(c) if pa.types.is_dictionary(c.type) and not c.type.ordered else c
        for c in group.columns
    ]
    return pa.record_batch(columns, schema=rows.schema)


def decode(
    file: pa.NativeFile, schema: pa.Schema, columns: list[str], selection: Selection
) -> Iterator[pa.RecordBatch]:
    """The row groups that may hold selected rows."""
    parquet = pq.ParquetFile(file, page_checksum_verification=True)
    paths = [path for path, _ in _leaves(schema)]
    wanted, keys = pa.schema([schema.field(name) for name in columns]), selection.key_set
    for number in range(parquet.num_row_groups):
        if not _may_match(parquet.metadata.row_group(number), paths, selection):
            continue
        chosen = None if keys is None else _rows_of(parquet, number, keys)
        if chosen is None or len(chosen):
            rows = parquet.read_row_group(number, columns)
            rows = rows if chosen is None else rows.take(chosen)
            yield from rows.select(columns).cast(wanted).to_batches()


def _may_match(group: pq.RowGroupMetaData, paths: list[str], selection: Selection) -> bool:
    keys, starts, ends = (
        group.column(paths.index(name)).statistics for name in ("key", "start", "end")
    )
    if _bounded(starts) and (starts.max_raw < selection.since or starts.min_raw >= selection.until):
        return False
    if _bounded(ends) and ends.max_raw < selection.ends_from:
        return False
    if selection.key is not None and _bounded(keys):
        return bool(keys.min_raw <= selection.key.encode() <= keys.max_raw)
    return bool(group.num_rows)


def _codec(path: str, layout: FileLayout) -> str:
    """An id is a hash, in which a codec that only finds repeats finds nothing, slowly."""
    return "none" if path == "id" and layout.codec in ("snappy", "lz4") else layout.codec


def _rows_of(parquet: pq.ParquetFile, group: int, keys: pa.Array) -> pa.Array:
    """Where the keys' rows are. pyarrow reads no Bloom filter, but the keys alone are cheap."""
    held = parquet.read_row_group(group, ["key"], use_threads=False)["key"].combine_chunks()
    return pc.indices_nonzero(pc.equal(held, keys[0]) if len(keys) == 1 else pc.is_in(held, keys))


def _bounded(statistics: pq.Statistics | None) -> bool:
    return statistics is not None and bool(statistics.has_min_max)


def _leaves(fields: list[pa.Field], under: str = "") -> Iterator[tuple[str, pa.Field]]:
    """Parquet's columns, by their paths."""
    for field in fields:
        kind, path = field.type, under + field.name
        if pa.types.is_struct(kind):
            yield from _leaves(kind.fields, f"{path}.")
        elif pa.types.is_map(kind):
            yield from _leaves([kind.key_field, kind.item_field], f"{path}.key_value.")
        elif pa.types.is_nested(kind):
            yield from _leaves([kind.value_field.with_name("element")], f"{path}.list.")
        else:
            yield path, field
