"""An Iceberg table of results, partitioned by the day of `start`."""

import secrets
from collections.abc import Iterator
from contextlib import closing, contextmanager
from dataclasses import replace

import pyarrow as pa
import pyarrow.compute as pc
from pyiceberg.table.snapshots import Operation

from streamgom.config.sink import SinkSettings
from streamgom.model.events import BEFORE_ALL, NEVER
from streamgom.model.times import DAY
from streamgom.sink.address import Address
from streamgom.sink.base import Check, Description, Store
from streamgom.sink.description import refuse_differences
from streamgom.sink.files.folder import METADATA
from streamgom.sink.files.journal import REJECTED
from streamgom.sink.files.volume import Subfolder
from streamgom.sink.iceberg import data_files, owners, upkeep
from streamgom.sink.iceberg.appending import Appender
from streamgom.sink.iceberg.manifests import ALL_DAYS
from streamgom.sink.iceberg.place import TablePlace
from streamgom.sink.iceberg.sweeping import sweep
from streamgom.sink.iceberg.table import Change, IcebergTable
from streamgom.sink.iceberg.transaction import IcebergTransaction, describing, settle
from streamgom.sink.iceberg.version import OTHER, TableVersion
from streamgom.sink.layout import Tuner
from streamgom.sink.metadata import Metadata
from streamgom.sink.publishing.contract import (
    AFTER_A_CONFLICT,
    FileCommit,
    FileStore,
    ResultFile,
    Transaction,
)
from streamgom.sink.publishing.corrector import read_whole
from streamgom.sink.runs import Run
from streamgom.sink.selection import Selection


class IcebergStore(FileStore):
    def __init__(self, address: Address, settings: SinkSettings) -> None:
        self.address, self.settings = address, settings
        self._table = IcebergTable(address, settings)
        self.metadata = _Records(self._table, METADATA)
        self.rejected = _Records(self._table, REJECTED)
        self._appender = Appender(self._table, settings)
        self._background = upkeep.Background(self._table, settings)

    def describe(self) -> Description | None:
        version = self._table.load()
        return version.description if version else None

    def prepare(self, description: Description) -> None:
        def plan(version: TableVersion) -> Change | None:
            change = Change(Operation.APPEND, properties=upkeep.claim(version))
            return None if version.description else describing(version, description, change)

        if (held := self.describe()) is None:
            self._table.make_place()
            held = self._table.change(plan)[0].description
        refuse_differences(self.address, held.differences(description) if held else [])

    def files(self, since: int = BEFORE_ALL, until: int = NEVER) -> list[ResultFile]:
        def listed() -> list[ResultFile]:
            if (version := self._table.load()) is None:
                return []
            try:
                return owners.with_owners(version, version.files([days]))
            except FileNotFoundError as error:
                raise self._table.missing(version, error) from None

        days = range(since // DAY, (until - 1) // DAY + 1)
        return AFTER_A_CONFLICT.call(listed)

    def read_file(
        self, file: ResultFile, description: Description, selection: Selection
    ) -> Iterator[pa.RecordBatch]:
        version, names, unwanted = self._table.latest(), selection.needed(description), None
        if selection.final_only and OTHER in file.name:
            lost = [each for each in owners.lost(version) if each.is_open and each.day == file.day]
            unwanted = owners.ids_in(version.place.side, lost) or None
        read = names if unwanted is None or "id" in names else ["id", *names]
        try:
            for rows in data_files.decode(version, file, read, selection):
                yield rows if unwanted is None else _split(rows, unwanted)[1].select(names)
        except FileNotFoundError:
            raise self._table.missing(version, file.path, file) from None

    def create_file(self, file: ResultFile, rows: pa.Table, layout: Tuner | None) -> None:
        self._background.after_put(layout, self._appender.append(file, rows, layout))

    @contextmanager
    def lock(self) -> Iterator[Check]:
        place = self._table.make_place()
        with place.side.lock() as check:
            self.rejected.place = f"{place.side.root}/{REJECTED}"
            settle(self._table, self._table.current())
            AFTER_A_CONFLICT.call(lambda: self._take_back_provisional_files(check))
            yield check

    def transaction(self, check: Check, description: Description | None = None) -> Transaction:
        def when_due() -> None:
            self._upkeep(None).as_due()

        return IcebergTransaction(self._table, self.settings, check, description, when_due)

    def compact(self, description: Description, layout: Tuner | None) -> None:
        with self.lock():
            AFTER_A_CONFLICT.call(lambda: self._upkeep(layout).on([ALL_DAYS]))

    def erase_leftovers(self) -> list[str]:
        place = self._table.current().place
        for volume in (place.volume, place.side):
            volume.sweep(everything=True)
        return AFTER_A_CONFLICT.call(lambda: sweep(self._table, [ALL_DAYS], erasing=True))

    @contextmanager
    def scratch(self) -> Iterator[Store]:
        name = f"{self.address.name}_scratch_{secrets.token_hex(4)}"
        with IcebergStore(replace(self.address, name=name), self.settings) as store:
            try:
                yield store
            finally:
                store._background.close()
                if place := store._table.find_place():
                    store._table.entry.drop()
                    place.volume.delete_tree("")

    def close(self) -> None:
        self._background.close()
        self._table.entry.close()

    def _upkeep(self, layout: Tuner | None) -> upkeep.Upkeep:
        """For the holder of the lock."""
        return upkeep.Upkeep(self._table, self.settings, layout, True, Run.last(self.metadata))

    def _take_back_provisional_files(self, check: Check) -> None:
        """Where another engine has merged them into others, give their rows their names again."""
        version = self._table.current()
        if not (lost := owners.lost(version)) or not version.description:
            return
        commit = FileCommit()
        with closing(self.transaction(check)) as transaction:
            for day in sorted({file.day for file in lost}):
                ids = {f: owners.ids_in(version.place.side, [f]) for f in lost if f.day == day}
                found: dict[ResultFile, list[pa.Table]] = {file: [] for file in ids}
                for other in self.files(day * DAY, (day + 1) * DAY):
                    if OTHER not in other.name:
                        continue
                    whole = rest = read_whole(self, version.description, other)
                    for file, parts in found.items():
                        taken, rest = _split(rest, ids[file])
                        parts.append(taken)
                    if len(rest) < len(whole):
                        commit.files[other] = transaction.stage_rows(rest, None)
                for file, parts in found.items():
                    staged = (
                        transaction.stage_rows(pa.concat_tables(parts), None) if parts else None
                    )
                    commit.files[file] = staged
            transaction.commit(commit)


def _split(rows: pa.Table, ids: pa.Array) -> tuple[pa.Table, pa.Table]:
    """The rows with these ids, and the others."""
    among = pc.is_in(rows["id"], ids)
    return rows.filter(among), rows.filter(pc.invert(among))


class _Records(Metadata):
    """Files beside the table. The first that is saved creates the table, to have a location."""

    def __init__(self, table: IcebergTable, folder: str) -> None:
        self._table, self._folder, self.place = table, folder, table.name

    def save(self, name: str, data: bytes) -> None:
        self._in(self._table.make_place()).save(name, data)

    def load(self, name: str) -> bytes | None:
        return self._in(place).load(name) if (place := self._table.find_place()) else None

    def names(self, prefix: str) -> list[str]:
        return self._in(place).names(prefix) if (place := self._table.find_place()) else []

    def delete(self, name: str) -> None:
        if place := self._table.find_place():
            self._in(place).delete(name)

    def _in(self, place: TablePlace) -> Metadata:
        return Subfolder(place.side, self._folder, self.place)
