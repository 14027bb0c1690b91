"""Adds the service's files, each exactly once, with no lock."""

import secrets
import threading
from dataclasses import dataclass

import pyarrow as pa
from pyiceberg.manifest import DataFile
from pyiceberg.table.snapshots import Operation

from streamgom.config.sink import SinkSettings
from streamgom.errors import UnavailableError
from streamgom.sink.iceberg import data_files, ledger, upkeep
from streamgom.sink.iceberg.sweeping import sweeps_of
from streamgom.sink.iceberg.table import Change, IcebergTable
from streamgom.sink.iceberg.version import TableVersion
from streamgom.sink.layout import Tuner
from streamgom.sink.publishing.contract import ResultFile

_MOST_WRITES = 5


@dataclass
class _Written:
    file: ResultFile
    entry: DataFile
    #: As they stood before it was written. A later sweep may have taken it for an orphan.
    sweeps: object
    #: Whether the table has a file of this name.
    done: bool = False


class Appender:
    """Files that threads write while a commit is under way share the next one."""

    def __init__(self, table: IcebergTable, settings: SinkSettings) -> None:
        self._table, self._settings = table, settings
        self._waiting: list[_Written] = []
        self._turn = threading.Lock()

    def append(self, file: ResultFile, rows: pa.Table, layout: Tuner | None) -> bool:
        """Gives whether upkeep is due, and is this process's to do."""
        due = False
        for _ in range(_MOST_WRITES):
            version = self._table.latest()
            if ledger.repeats(version, [file]):
                return due
            if version.columns is None:
                break
            place = version.place
            encoded, data = data_files.encode(rows, version.columns, layout, self._settings)
            place.volume.write(path := encoded.path(file, place, secrets.token_hex(8)), data)
            written = _Written(file, encoded.entry(place, path), sweeps_of(version))
            self._waiting.append(written)
            with self._turn:
                due |= self._commit_waiting()
            if written.done:
                return due
        raise UnavailableError(f"{self._table.name} kept changing while a file was added to it")

    def _commit_waiting(self) -> bool:
        batch = [self._waiting.pop(0) for _ in range(len(self._waiting))]
        if not batch:
            return False
        planned: list[Change] = []

        def plan(version: TableVersion) -> Change | None:
            repeats = ledger.repeats(version, [each.file for each in batch])
            whole = (each for each in batch if each.sweeps == sweeps_of(version))
            if not (new := {each.file: each.entry for each in whole if each.file not in repeats}):
                return None
            properties = ledger.as_property({*ledger.recent(version), *new}) | upkeep.claim(version)
            planned.append(Change(Operation.APPEND, [*new.values()], properties=properties))
            return planned[-1]

        version, committed = self._table.change(plan, fresh=False)
        there = ledger.repeats(version, [each.file for each in batch])
        for each in batch:
            each.done = each.file in there
        return committed and upkeep.is_claimed(planned[-1], version)
