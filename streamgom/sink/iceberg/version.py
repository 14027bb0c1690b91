"""A table as one load of it found it: what streamgom recorded in its properties, and its files.

Properties last through any engine's compaction and expiry, which snapshots and file names do not.
"""

import hashlib
import re
from collections.abc import Collection, Iterator
from dataclasses import dataclass, field
from functools import lru_cache

from pyiceberg.manifest import DataFile, DataFileContent, ManifestContent
from pyiceberg.table import Table
from pyiceberg.table.delete_file_index import DeleteFileIndex
from pyiceberg.transforms import DayTransform

from streamgom.errors import StateError
from streamgom.model.stored import Format
from streamgom.sink.description import Description
from streamgom.sink.iceberg.columns import FIXED_IDS, Columns
from streamgom.sink.iceberg.manifests import day_of
from streamgom.sink.iceberg.place import TablePlace
from streamgom.sink.publishing.contract import ResultFile

#: Covers the properties, the names of the files, and the records under `_streamgom/`.
ICEBERG_TABLE = Format(1)
VERSION, DESCRIPTION = "streamgom.version", "streamgom.description"
#: Is in the name of a file that another engine wrote, and of one that a correction made of it.
OTHER = "-other-"


@dataclass(frozen=True)
class Details:
    """The `details` of a `ResultFile`."""

    entry: DataFile
    #: Its rows' bytes before compression, or `None` if another engine wrote it.
    size: int | None
    #: Another engine's files of deleted positions.
    deletes: frozenset[DataFile] = field(default_factory=frozenset)


class TableVersion:
    def __init__(self, table: Table, place: TablePlace, name: str) -> None:
        self.table, self.place, self.name = table, place, name
        self.metadata, self.properties = table.metadata, table.metadata.properties
        self._own_name = re.compile(rf"(?s).*/([^/]+)\.([0-9]+)\.{place.token}-\w+\.parquet")
        if not self.properties.get(VERSION, "").isdigit():
            raise StateError(f"{name} is a table that streamgom did not make; name a new one")
        ICEBERG_TABLE.check(int(self.properties[VERSION]), name)
        fields = [(each.source_id, each.transform) for each in self.metadata.spec().fields]
        if fields != [(FIXED_IDS["start"], DayTransform())] or self.metadata.format_version != 2:
            raise self._altered()
        self.description: Description | None = None
        self.columns: Columns | None = None
        if text := self.properties.get(DESCRIPTION):
            self.description, self.columns = _unpack(text, name)

    def files(self, days: Collection[range]) -> list[ResultFile]:
        """Those of other engines count as the service's."""
        manifests, entries, deletes = self.place.manifests, [], DeleteFileIndex()
        for manifest in manifests.near(self.metadata, self.metadata.current_snapshot(), days):
            for entry in manifests.entries(manifest):
                if entry.data_file.content == DataFileContent.EQUALITY_DELETES:
                    raise StateError(
                        f"{self.name} has equality deletes, which streamgom cannot read; have "
                        "the engine that made them compact the table"
                    )
                if manifest.partition_spec_id != self.metadata.default_spec_id:
                    raise self._altered()
                if manifest.content == ManifestContent.DELETES:
                    deletes.add_delete_file(entry, entry.data_file.partition)
                elif any(day_of(entry.data_file) in some for some in days):
                    entries.append((entry.sequence_number or 0, entry.data_file))
        return sorted(
            self._file(file, deletes.for_data_file(number, file, file.partition))
            for number, file in entries
        )

    def files_on(self, days: Collection[int]) -> list[ResultFile]:
        return self.files([range(day, day + 1) for day in days])

    def changed(self, files: Collection[ResultFile]) -> Iterator[ResultFile]:
        """Those of the files that are gone, or have had rows deleted since they were listed."""
        now = {file.path: file.details for file in self.files_on({file.day for file in files})}
        return (file for file in files if now.get(file.path) != file.details)

    def _file(self, entry: DataFile, deletes: Collection[DataFile]) -> ResultFile:
        if own := self._own_name.fullmatch(entry.file_path):
            name, size = own[1], int(own[2])
        else:
            name, size = "part" + OTHER + _digest(entry.file_path), None
        details = Details(entry, size, frozenset(deletes))
        return ResultFile(day_of(entry), name, entry.file_path, details)

    def _altered(self) -> StateError:
        return StateError(
            f"{self.name} was altered: it must have format version 2, and all its files "
            "partitioned by day(start) alone; change it back, or name a new table"
        )


def pack_description(description: Description, columns: Columns) -> str:
    return ICEBERG_TABLE.to_json({**description.to_record(), "first_id": columns.first_id}).decode()


@lru_cache(16)
def _unpack(text: str, place: str) -> tuple[Description, Columns]:
    record = ICEBERG_TABLE.from_json(text, f"{place}: {DESCRIPTION}", "is damaged; restore it")
    description = Description.from_record(record)
    return description, Columns(description.schema, record["first_id"])


def _digest(path: str) -> str:
    return hashlib.sha256(path.encode()).hexdigest()[:16]
