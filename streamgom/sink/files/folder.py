"""A folder of results: `date=YYYY-MM-DD/NAME.parquet`, and its records in `_streamgom/`."""

import itertools
import secrets
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from importlib import import_module
from pathlib import Path
from typing import Protocol, cast

import pyarrow as pa

from streamgom.config.sink import SinkSettings
from streamgom.errors import ConfigError, StateError, UnavailableError
from streamgom.model.events import BEFORE_ALL, NEVER
from streamgom.model.times import DAY, show_time
from streamgom.sink.address import Address
from streamgom.sink.base import Check, Description, Store
from streamgom.sink.description import DESTINATION, changes, refuse_differences
from streamgom.sink.files import journal
from streamgom.sink.files.merging import LAST_MERGE, Compactor, merged_on
from streamgom.sink.files.volume import PRIVATE, Disk, Subfolder, Volume
from streamgom.sink.layout import FileLayout, Tuner, layout_for
from streamgom.sink.publishing.contract import FileCommit, FileStore, ResultFile, Transaction
from streamgom.sink.selection import Selection, parse_time
from streamgom.sources.buckets import is_in_bucket

MANIFEST = f"{PRIVATE}/manifest.json"
METADATA = f"{PRIVATE}/notes"
_FILE_SUFFIXES = {".avro", ".csv", ".json", ".jsonl", ".ndjson", ".parquet", ".tsv"}


class FileFormat(Protocol):
    """The modules `parquet` and `avro`."""

    def encode(self, rows: pa.Table, layout: FileLayout) -> pa.Buffer: ...

    def decode(
        self, file: pa.NativeFile, schema: pa.Schema, columns: list[str], selection: Selection
    ) -> Iterator[pa.RecordBatch]: ...


class Folder(FileStore):
    def __init__(self, address: Address, settings: SinkSettings, suffix: str = "") -> None:
        self.address, self.settings, self._suffix = address, settings, suffix
        self.volume: Volume
        if is_in_bucket(address.name):
            from streamgom.sink.files.bucket import Bucket

            self.volume = Bucket(address.name)
        else:
            self.volume = Disk(address.name)
        self.metadata = Subfolder(self.volume, METADATA, address.name)
        self.rejected = Subfolder(
            self.volume, journal.REJECTED, f"{address.name}/{journal.REJECTED}"
        )

    def describe(self) -> Description | None:
        manifest = self._manifest()
        return manifest[0] if manifest else None

    def differences(self, description: Description) -> list[str]:
        if (manifest := self._manifest()) is None:
            return []
        stored, kind = manifest
        formats = changes({"format": kind}, {"format": self.address.kind}, "the ")
        return formats + stored.differences(description)

    def prepare(self, description: Description) -> None:
        if self.describe() is None:
            self._refuse_foreign_files()
            self.volume.write(MANIFEST, self.manifest_for(description), replace=False)
        refuse_differences(self.address.name, self.differences(description))
        self.volume.sweep()

    def adopt(self, description: Description, prefix: str) -> bool:
        if self.describe() or not (paths := self._data_paths()):
            return False
        if set(paths) != {file.path for file in self.files() if file.name.startswith(prefix)}:
            return False
        self.volume.write(MANIFEST, self.manifest_for(description), replace=False)
        return True

    def files(self, since: int = BEFORE_ALL, until: int = NEVER) -> list[ResultFile]:
        ending = f".{self._format_name()}{self._suffix}"
        return sorted(
            ResultFile(midnight // DAY, path[len(folder) + 1 : -len(ending)], path)
            for midnight, folder in self._date_folders()
            if since < midnight + DAY and midnight < until
            for path in self.volume.list(folder)
            if path.endswith(ending)
        )

    def files_to_read(self, since: int, until: int) -> list[ResultFile]:
        last_merge = self.metadata.load(LAST_MERGE)
        if not journal.is_half_published(self.volume):
            files = self.files(since, until)
            if self.metadata.load(LAST_MERGE) == last_merge:
                return files
        raise UnavailableError(
            f"{self.address.name}: a run or `compact` has published only some of its files; read "
            "again, or if it was killed, run it again"
        )

    def read_file(
        self, file: ResultFile, description: Description, selection: Selection
    ) -> Iterator[pa.RecordBatch]:
        file_format = _format(file.path.removesuffix(self._suffix).rpartition(".")[2])
        columns = selection.needed(description)
        try:
            with self.volume.open(file.path) as opened:
                yield from file_format.decode(opened, description.schema, columns, selection)
        except FileNotFoundError:
            raise StateError(
                f"{self.address.name}/{file.path} was replaced while it was being read; read again"
            ) from None
        except (OSError, ValueError, EOFError, LookupError) as error:
            raise StateError(
                f"{self.address.name}/{file.path} cannot be read as {description.job}: {error}; "
                "restore the file, or move it out of the folder"
            ) from error

    def create_file(self, file: ResultFile, rows: pa.Table, layout: Tuner | None) -> None:
        path = self.path_of(file, self.address.kind, rows.schema)
        if file.name not in merged_on(self.metadata, file.day):
            self.volume.write(path, self.encode(rows, self.address.kind, layout), replace=False)
        # Asked again, as the file of an earlier put may have been merged away meanwhile.
        if file.name in merged_on(self.metadata, file.day):
            self.volume.delete(path)

    def compact(self, description: Description, layout: Tuner | None) -> None:
        with self.lock() as check:
            Compactor(self, self.volume, description, layout, check).compact()

    @contextmanager
    def lock(self) -> Iterator[Check]:
        with self.volume.lock() as check:
            journal.settle(self.volume)
            yield check

    def transaction(self, check: Check, description: Description | None = None) -> Transaction:
        if description is not None:
            self._refuse_a_files_name()
            self._refuse_foreign_files()
            return _Transaction(self, check, description, self.address.kind, by_a_run=True)
        manifest = self._manifest()
        assert manifest, "only a run begins on an empty folder"
        return _Transaction(self, check, *manifest, by_a_run=False)

    def erase_leftovers(self) -> list[str]:
        self.volume.sweep(everything=True)
        return []

    @contextmanager
    def scratch(self) -> Iterator[Store]:
        folder = f"{PRIVATE}/scratch-{secrets.token_hex(8)}"
        address = replace(self.address, name=f"{self.address.name}/{folder}")
        try:
            yield Folder(address, self.settings, "-scratch")
        finally:
            self.volume.delete_tree(folder)

    def path_of(self, file: ResultFile, kind: str, schema: pa.Schema) -> str:
        # Readers make a column of the folder's name, which must not hide one of the job's.
        label = "date"
        while label in (column.lower() for column in schema.names):
            label = f"start_{label}"
        return f"{label}={show_time(file.day * DAY)[:10]}/{file.name}.{kind}{self._suffix}"

    def encode(self, rows: pa.Table, kind: str, layout: Tuner | None) -> pa.Buffer:
        return _format(kind).encode(rows, layout_for(rows, layout, self.settings))

    def manifest_for(self, description: Description) -> bytes:
        return DESTINATION.pack({"format": self.address.kind, **description.to_record()})

    def _manifest(self) -> tuple[Description, str] | None:
        if (data := self.volume.read(MANIFEST)) is None:
            return None
        record = DESTINATION.unpack(data, f"{self.address.name}/{MANIFEST}")
        return Description.from_record(record), record["format"]

    def _format_name(self) -> str:
        """A source needs no `avro:`, as the manifest names the format."""
        manifest = self._manifest()
        return manifest[1] if manifest else self.address.kind

    def _date_folders(self) -> Iterator[tuple[int, str]]:
        for folder in self.volume.list():
            if dated := journal.DATE_FOLDER.fullmatch(folder):
                yield parse_time(dated[1], folder), folder

    def _data_paths(self) -> list[str]:
        paths = self.volume.list(recursive=True)
        return [path for path in paths if path.endswith((".parquet", ".avro"))]

    def _refuse_foreign_files(self) -> None:
        # Asked twice, as another writer may begin meanwhile. Its manifest precedes its results.
        if not self.describe() and (found := self._data_paths()) and not self.describe():
            raise StateError(
                f"{self.address.name} holds files that are not its results, such as {found[0]}, "
                "and a reader would mix them in; name an empty or a new folder"
            )

    def _refuse_a_files_name(self) -> None:
        """`--to out.csv` would make a folder of that name, with Parquet files in it."""
        if Path(self.address.name).suffix.lower() in _FILE_SUFFIXES - {f".{self.address.kind}"}:
            raise ConfigError(
                f"{self.address}: a destination is a folder of Parquet files, or of Avro files "
                "after avro:; name a folder. `streamgom query FOLDER` then prints --csv or --json"
            )


class _Transaction(Transaction):
    def __init__(
        self, folder: Folder, check: Check, description: Description, kind: str, by_a_run: bool
    ) -> None:
        self._folder, self._check, self._description = folder, check, description
        self._kind, self._by_a_run = kind, by_a_run
        self._numbers = itertools.count()

    def stage_rows(self, rows: pa.Table, layout: Tuner | None) -> str:
        return self.stage_bytes(self._folder.encode(rows, self._kind, layout))

    def stage_bytes(self, data: bytes) -> str:
        name = str(next(self._numbers))
        self._folder.volume.write(f"{journal.STAGED}/{name}", data)
        return name

    def commit(self, commit: FileCommit) -> None:
        folder, schema = self._folder, self._description.schema
        targets: dict[str, str | None] = {}
        if self._by_a_run:
            targets[MANIFEST] = self.stage_bytes(folder.manifest_for(self._description))
        targets |= {f"{METADATA}/{name}": staged for name, staged in commit.metadata.items()}
        targets |= {f"{journal.REJECTED}/{name}": at for name, at in commit.rejected.items()}
        for file, staged in commit.files.items():
            # A file that takes the place of one in another format has another path.
            targets |= {file.path: None} if file.path else {}
            targets |= {folder.path_of(file, self._kind, schema): staged} if staged else {}
        moves = {target: staged for target, staged in targets.items() if staged}
        self._check()
        journal.write_journal(folder.volume, moves, set(targets), commit.gradual)
        journal.settle(folder.volume)

    def close(self) -> None:
        self._check()
        journal.settle(self._folder.volume)


def _format(kind: str) -> FileFormat:
    return cast(FileFormat, import_module(f"streamgom.sink.files.{kind}"))
