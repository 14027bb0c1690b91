"""A folder of results: `date=YYYY-MM-DD/NAME.parquet`, and its records in `_streamgom/`."""

import re
import secrets
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from importlib import import_module
from typing import Protocol, cast

import pyarrow as pa

from streamgom.config.sink import SinkSettings
from streamgom.errors import StateError, UnavailableError
from streamgom.model.times import DAY, show_time
from streamgom.sink.address import Address
from streamgom.sink.base import Description, Mode, Sink, Staging, Store
from streamgom.sink.description import changes, pack, refuse_differences, unpack
from streamgom.sink.files.rolling import split_by_day
from streamgom.sink.files.volume import PRIVATE, Disk, Volume
from streamgom.sink.layout import Layout, Tuner
from streamgom.sink.selection import Found, Selection, parse_time

MANIFEST = f"{PRIVATE}/manifest.json"
NOTES = f"{PRIVATE}/notes"
JOURNAL = f"{PRIVATE}/journal.json"
_DATE_FOLDER = re.compile(r"(?:start_)*date=([0-9]{4}-[0-9]{2}-[0-9]{2})")


class FileFormat(Protocol):
    """The modules `parquet` and `avro`."""

    def encode(self, rows: pa.Table, layout: Layout) -> pa.Buffer: ...

    def decode(
        self, file: pa.NativeFile, schema: pa.Schema, columns: list[str], selection: Selection
    ) -> Iterator[pa.RecordBatch]: ...


class Folder(Store):
    def __init__(self, address: Address, settings: SinkSettings, suffix: str = "") -> None:
        self.address, self.settings, self._suffix = address, settings, suffix
        self.volume: Volume
        if address.name.startswith("s3://"):
            from streamgom.sink.files.bucket import Bucket

            self.volume = Bucket(address.name)
        else:
            self.volume = Disk(address.name)

    def describe(self) -> Description | None:
        manifest = self._manifest()
        return manifest[0] if manifest else None

    def prepare(self, description: Description) -> None:
        if self.describe() is None:
            self.refuse_foreign_files()
            self.volume.write(MANIFEST, self.manifest_for(description), replace=False)
        refuse_differences(self.address.name, self.differences(description))

    def sink(self, description: Description, layout: Tuner | None = None) -> Sink:
        self.prepare(description)
        self.volume.sweep()
        return _FolderSink(self, layout)

    def stage(
        self,
        description: Description,
        input_id: str | None,
        mode: Mode,
        layout: Tuner | None = None,
    ) -> Staging:
        from streamgom.sink.files.staging import FolderStaging

        return FolderStaging(self, description, input_id, mode, layout)

    def read(self, description: Description, selection: Selection) -> Iterator[Found]:
        if self.volume.read(JOURNAL) is not None:
            raise UnavailableError(
                f"{self.address.name}: a run has published only some of its files; read again, "
                "or if that run was killed, run it again"
            )
        # A source needs no `avro:`, as the manifest names the format.
        kind = (self._manifest() or (description, self.address.kind))[1]
        columns = selection.needed(description)
        for midnight, folder in self._date_folders():
            if selection.since < midnight + DAY and midnight < selection.until:
                for path in self.volume.list(folder):
                    is_open = path.startswith(f"{folder}/open-")
                    if path.endswith(kind + self._suffix) and not (
                        is_open and selection.final_only
                    ):
                        for rows in self._decode(kind, path, description, columns, selection):
                            yield Found(rows, midnight)

    @contextmanager
    def scratch(self) -> Iterator[Store]:
        folder = f"{PRIVATE}/scratch-{secrets.token_hex(8)}"
        address = replace(self.address, name=f"{self.address.name}/{folder}")
        try:
            yield Folder(address, self.settings, "-scratch")
        finally:
            self.volume.delete_tree(folder)

    def save(self, name: str, data: bytes) -> None:
        self.volume.write(f"{NOTES}/{name}", data)

    def load(self, name: str) -> bytes | None:
        return self.volume.read(f"{NOTES}/{name}")

    def names(self, prefix: str) -> list[str]:
        names = [path.removeprefix(f"{NOTES}/") for path in self.volume.list(NOTES, True)]
        return [name for name in names if name.startswith(prefix)]

    def delete(self, name: str) -> None:
        self.volume.delete(f"{NOTES}/{name}")

    def path_of(self, day: int, name: str, schema: pa.Schema) -> str:
        # Readers make a column of the folder's name, which must not hide one of the job's.
        label = "date"
        while label in (column.lower() for column in schema.names):
            label = f"start_{label}"
        return f"{label}={show_time(day * DAY)[:10]}/{name}.{self.address.kind}{self._suffix}"

    def encode(self, rows: pa.Table, layout: Tuner | None) -> pa.Buffer:
        proposed = layout(rows) if layout and len(rows) else Layout()
        return _format(self.address.kind).encode(rows, proposed.under(self.settings))

    def manifest_for(self, description: Description) -> bytes:
        return pack({"format": self.address.kind, **description.to_record()})

    def differences(self, description: Description) -> list[str]:
        if (manifest := self._manifest()) is None:
            return []
        stored, kind = manifest
        formats = changes({"format": kind}, {"format": self.address.kind}, "the ")
        return formats + stored.differences(description)

    def result_files(self) -> list[str]:
        return [
            path
            for path in self.volume.list(recursive=True)
            if path.endswith((".parquet", ".avro"))
        ]

    def refuse_foreign_files(self) -> None:
        # Asked twice, as another writer may begin meanwhile. Its manifest precedes its results.
        if not self.describe() and (found := self.result_files()) and not self.describe():
            raise StateError(
                f"{self.address.name} holds files that are not its results, such as {found[0]}, "
                "and a reader would mix them in; name an empty or a new folder"
            )

    def _manifest(self) -> tuple[Description, str] | None:
        if (data := self.volume.read(MANIFEST)) is None:
            return None
        record = unpack(data, f"{self.address.name}/{MANIFEST}")
        return Description.from_record(record), record["format"]

    def _date_folders(self) -> Iterator[tuple[int, str]]:
        for folder in self.volume.list():
            if dated := _DATE_FOLDER.fullmatch(folder):
                yield parse_time(dated[1], folder), folder

    def _decode(
        self,
        kind: str,
        path: str,
        description: Description,
        columns: list[str],
        selection: Selection,
    ) -> Iterator[pa.RecordBatch]:
        try:
            with self.volume.open(path) as file:
                yield from _format(kind).decode(file, description.schema, columns, selection)
        except FileNotFoundError:
            raise StateError(
                f"{self.address.name}/{path} was replaced while it was being read; read again"
            ) from None
        except (OSError, ValueError, EOFError, LookupError) as error:
            raise StateError(
                f"{self.address.name}/{path} cannot be read as {description.job}: {error}; "
                "restore the file, or move it out of the folder"
            ) from error


def written_by_a_run(path: str) -> bool:
    """Runs on files and the service share a folder by keeping to their own names."""
    folder, _, name = path.partition("/")
    return bool(_DATE_FOLDER.fullmatch(folder)) and name.startswith(("run-", "open-"))


class _FolderSink(Sink):
    """A put is a file for each date in it."""

    batched = True

    def __init__(self, folder: Folder, layout: Tuner | None) -> None:
        self._folder, self._layout = folder, layout

    def put(self, name: str, rows: pa.Table) -> None:
        days: dict[int, list[pa.RecordBatch]] = {}
        for batch in rows.to_batches():
            for day, part in split_by_day(batch):
                days.setdefault(day, []).append(part)
        for day, parts in days.items():
            data = self._folder.encode(pa.Table.from_batches(parts), self._layout)
            self._folder.volume.write(self._folder.path_of(day, name, rows.schema), data)


def _format(kind: str) -> FileFormat:
    return cast(FileFormat, import_module(f"streamgom.sink.files.{kind}"))
