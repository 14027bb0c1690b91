"""Writes and reads a table's Parquet files."""

from collections.abc import Iterator
from dataclasses import dataclass, replace

import pyarrow as pa
from pyiceberg.expressions import AlwaysTrue
from pyiceberg.manifest import DataFile, DataFileContent, FileFormat
from pyiceberg.schema import Schema
from pyiceberg.table import FileScanTask
from pyiceberg.typedef import Record

from streamgom.config.sink import SinkSettings
from streamgom.errors import StateError
from streamgom.model.arrays import as_numpy
from streamgom.model.times import DAY, show_time
from streamgom.sink.files import parquet
from streamgom.sink.iceberg.columns import FIXED_IDS, Columns
from streamgom.sink.iceberg.place import Place
from streamgom.sink.iceberg.table import PARTITION
from streamgom.sink.iceberg.version import Version
from streamgom.sink.layout import Tuner, layout_for
from streamgom.sink.publishing.contract import ResultFile
from streamgom.sink.selection import Selection


@dataclass(frozen=True)
class Encoded:
    """What the table must know of a file's rows."""

    rows: int
    size: int
    stored_size: int
    first_start: int
    last_start: int

    def path(self, file: ResultFile, place: Place, token: str) -> str:
        """No two writes share one, since old snapshots keep their files."""
        return f"{folder_of(file.day)}/{file.name}.{self.size}.{place.token}-{token}.parquet"

    def entry(self, place: Place, path: str) -> DataFile:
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
    version: Version, file: ResultFile, names: list[str], selection: Selection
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
    version: Version, columns: Columns, file: ResultFile, names: list[str]
) -> Iterator[pa.RecordBatch]:
    """By field ids and without deleted rows, for a file that another engine has had a part in."""
    from pyiceberg.io.pyarrow import ArrowScan

    projected = Schema(*(field for field in columns.iceberg.fields if field.name in names))
    scan = ArrowScan(version.metadata, version.place.io, projected, AlwaysTrue())
    wanted = pa.schema(map(columns.stored.field, names))
    for rows in scan.to_record_batches(
        [FileScanTask(file.details.entry, set(file.details.deletes))]
    ):
        yield rows.select(names).cast(wanted)
