"""Writes and reads a table's Parquet files."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from itertools import chain

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq
from pyiceberg.manifest import DataFile, DataFileContent, FileFormat
from pyiceberg.typedef import Record

from streamgom.config.sink import SinkSettings
from streamgom.errors import StateError
from streamgom.model.arrays import as_arrow, as_numpy
from streamgom.model.times import DAY, show_time
from streamgom.sink import plain
from streamgom.sink.files import parquet
from streamgom.sink.iceberg.columns import FIXED_IDS, Columns
from streamgom.sink.iceberg.place import TablePlace
from streamgom.sink.iceberg.table import PARTITION
from streamgom.sink.iceberg.version import TableVersion
from streamgom.sink.layout import Tuner, layout_for
from streamgom.sink.publishing.contract import ResultFile
from streamgom.sink.selection import Selection, text


@dataclass(frozen=True)
class Encoded:
    """What the table must know of a file's rows."""

    rows: int
    size: int
    stored_size: int
    first_start: int
    last_start: int

    def path(self, file: ResultFile, place: TablePlace, token: str) -> str:
        """No two writes share one, since old snapshots keep their files."""
        return f"{folder_of(file.day)}/{file.name}.{self.size}.{place.token}-{token}.parquet"

    def entry(self, place: TablePlace, path: str) -> DataFile:
        """It has no bounds of `key`, which would outlive the key's erasure."""
        start = FIXED_IDS["start"]
        return DataFile.from_args(
            content=DataFileContent.DATA,
            file_path=f"{place.location}/{path}",
            file_format=FileFormat.PARQUET,
            partition=Record(self.first_start // DAY),
            record_count=self.rows,
            file_size_in_bytes=self.stored_size,
            value_counts={start: self.rows},
            null_value_counts={start: 0},
            lower_bounds={start: self.first_start.to_bytes(8, "little", signed=True)},
            upper_bounds={start: self.last_start.to_bytes(8, "little", signed=True)},
        )


def folder_of(day: int) -> str:
    return f"data/{PARTITION}={show_time(day * DAY)[:10]}"


def encode(
    rows: pa.Table, columns: Columns, layout: Tuner | None, settings: SinkSettings
) -> tuple[Encoded, pa.Buffer]:
    """For one or more rows of one day."""
    laid_out = replace(layout_for(rows, layout, settings), deltas=False)
    data = parquet.encode(columns.store(rows), laid_out)
    starts = as_numpy(rows["start"].combine_chunks())
    return Encoded(len(rows), rows.nbytes, data.size, int(starts.min()), int(starts.max())), data


def decode(
    version: TableVersion, file: ResultFile, names: list[str], selection: Selection
) -> Iterator[pa.RecordBatch]:
    """Raises `FileNotFoundError` if the file has expired."""
    columns = version.columns
    assert columns, "a table with files has a description"
    try:
        if file.details.size is None or file.details.deletes:
            yield from map(columns.restore, _scan(version, columns, file, names))
            return
        volume, path = version.place.locate(file.path)
        with volume.open(path) as opened:
            yield from map(
                columns.restore, parquet.decode(opened, columns.stored, names, selection)
            )
    except FileNotFoundError:
        raise
    except (OSError, ValueError, EOFError, LookupError) as error:
        raise StateError(
            f"{version.name}: {file.path} cannot be read: {error}; restore the file"
        ) from error


def _scan(
    version: TableVersion, columns: Columns, file: ResultFile, names: list[str]
) -> Iterator[pa.RecordBatch]:
    """By field ids and without deleted rows, for a file that another engine has had a part in.

    PyIceberg's own reader turns a null list of structs into an empty one.
    """
    wanted, done = pa.schema(map(columns.stored.field, names)), 0
    deleted = _deleted_positions(version.place, file)
    with version.place.io.new_input(file.path).open() as opened:
        held = pq.ParquetFile(opened)
        by_ids = {_ids_in(field): field.name for field in held.schema_arrow}
        if lacking := [field.name for field in wanted if _ids_in(field) not in by_ids]:
            raise LookupError(f"it has no column with the field ids of {lacking[0]}")
        spelt = [by_ids[_ids_in(field)] for field in wanted]
        for rows in held.iter_batches(columns=spelt):
            kept = ~np.isin(np.arange(done, done := done + len(rows)), deleted)
            arrays = [
                plain.restore(rows[name], field.type, plain.from_common_type)
                for name, field in zip(spelt, wanted, strict=True)
            ]
            yield pa.record_batch(arrays, schema=wanted).filter(as_arrow(kept))


def _ids_in(field: pa.Field) -> tuple[bytes | None, ...]:
    inner = (_ids_in(field.type.field(number)) for number in range(field.type.num_fields))
    return (field.metadata or {}).get(b"PARQUET:field_id"), *chain.from_iterable(inner)


def _deleted_positions(place: TablePlace, file: ResultFile) -> list[int]:
    positions = []
    for deletes in file.details.deletes:
        with place.io.new_input(deletes.file_path).open() as opened:
            rows = pq.ParquetFile(opened).read(["file_path", "pos"])
        positions += rows["pos"].filter(pc.equal(rows["file_path"], text(file.path))).to_pylist()
    return positions
