"""The commit of a run or a correction: one snapshot, and the records that go with it.

Records are files beside the table, which a journal moves into place as in a folder. The journal
waits under a name of its own, and counts once a commit has put that name in the table.
"""

import itertools
import secrets
from collections.abc import Callable, Mapping
from functools import partial

import pyarrow as pa
from pyiceberg.manifest import DataFile
from pyiceberg.table.snapshots import Operation

from streamgom.config.sink import SinkSettings
from streamgom.sink.base import Check, Description
from streamgom.sink.files import journal, parquet
from streamgom.sink.files.folder import METADATA
from streamgom.sink.iceberg import data_files, owners, upkeep
from streamgom.sink.iceberg.columns import Columns
from streamgom.sink.iceberg.manifests import ALL_DAYS
from streamgom.sink.iceberg.sweeping import WAITING_JOURNAL
from streamgom.sink.iceberg.table import Change, IcebergTable
from streamgom.sink.iceberg.version import DESCRIPTION, TableVersion, pack_description
from streamgom.sink.layout import Tuner
from streamgom.sink.publishing.contract import ConflictError, FileCommit, ResultFile, Transaction
from streamgom.sink.selection import Selection

_COMMIT = "streamgom.commit"


def columns_for(version: TableVersion, description: Description) -> Columns:
    """Other columns get new ids, as earlier snapshots still use the old ones."""
    held = version.description
    if held and version.columns and held.schema.equals(description.schema, check_metadata=True):
        return version.columns
    return Columns(description.schema, version.metadata.last_column_id + 1)


def describing(version: TableVersion, description: Description, change: Change) -> Change:
    """The change, and with it what makes the table one of such results."""
    columns = columns_for(version, description)
    change.properties = {**change.properties, DESCRIPTION: pack_description(description, columns)}
    change.schema = None if columns is version.columns else columns.iceberg
    return change


def settle(table: IcebergTable, version: TableVersion) -> None:
    """For the holder of the lock: finish the last transaction if it committed, or else drop it."""
    side = version.place.side
    for path in side.list(journal.STAGED):
        if path.startswith(WAITING_JOURNAL):
            version, _ = table.change(partial(_unless_committed, path))
            if _has(version, path):
                side.move(path, journal.JOURNAL)
    journal.settle(side)


def _unless_committed(waiting_journal: str, version: TableVersion) -> Change | None:
    """Its request may still be on its way to the catalog, and fails after any new snapshot."""
    return None if _has(version, waiting_journal) else Change(Operation.REPLACE)


def _has(version: TableVersion, waiting_journal: str) -> bool:
    return WAITING_JOURNAL + version.properties.get(_COMMIT, "") == waiting_journal


class IcebergTransaction(Transaction):
    def __init__(
        self,
        table: IcebergTable,
        settings: SinkSettings,
        check: Check,
        run: Description | None,
        when_due: Callable[[], None],
    ) -> None:
        """`run` is the description of a run's results. `when_due` does the upkeep."""
        self._table, self._settings, self._check, self._run = table, settings, check, run
        self._began, self._when_due = table.current(), when_due
        columns = columns_for(self._began, run) if run else self._began.columns
        assert columns, "only a run begins on an empty table"
        self._columns, self._place = columns, self._began.place
        self._token, self._numbers = secrets.token_hex(8), itertools.count()
        self._encoded: dict[str, data_files.Encoded] = {}
        self._due = False

    def stage_rows(self, rows: pa.Table, layout: Tuner | None) -> str:
        if not len(rows):
            return ""  # the ledger, and not an empty file, keeps a repeated put out
        encoded, data = data_files.encode(rows, self._columns, layout, self._settings)
        self._encoded[name := self.stage_bytes(data)] = encoded
        return name

    def stage_bytes(self, data: bytes) -> str:
        name = f"{self._token}-{next(self._numbers)}"
        self._place.side.write(f"{journal.STAGED}/{name}", data)
        return name

    def commit(self, commit: FileCommit) -> None:
        records = {f"{METADATA}/{name}": staged for name, staged in commit.metadata.items()}
        records |= {f"{journal.REJECTED}/{name}": at for name, at in commit.rejected.items()}
        records |= self._stage_owners(commit.files)
        moves = {target: staged for target, staged in records.items() if staged}
        self._check()
        waiting = WAITING_JOURNAL + self._token
        journal.write_journal(self._place.side, moves, set(records), False, waiting)
        added = [self._add(file, staged) for file, staged in commit.files.items() if staged]
        removed = [file for file in commit.files if file.path]
        operation = Operation.OVERWRITE if removed else Operation.APPEND
        planned: list[Change] = []

        def plan(version: TableVersion) -> Change | None:
            if _has(version, waiting):
                return None
            self._check()
            self._refuse_conflicts(version, removed)
            properties = {_COMMIT: self._token} | upkeep.claim(version)
            change = Change(operation, added, [file.details.entry for file in removed], properties)
            planned.append(describing(version, self._run, change) if self._run else change)
            return change

        version, _ = self._table.change(plan)
        settle(self._table, version)
        self._due = upkeep.is_claimed(planned[-1], version)

    def close(self) -> None:
        self._check()
        settle(self._table, self._began)
        if self._due:
            self._when_due()

    def _add(self, file: ResultFile, staged: str) -> DataFile:
        place, encoded = self._place, self._encoded[staged]
        path = encoded.path(file, place, self._token)
        place.volume.move(f"{place.side_path}/{journal.STAGED}/{staged}", path)
        return encoded.entry(place, path)

    def _refuse_conflicts(self, version: TableVersion, removed: list[ResultFile]) -> None:
        run, held = self._run, version.description
        # A service that starts on an empty table describes it with no lock.
        described = held != self._began.description and (run is None or held != run)
        if (
            version.place.token != self._place.token
            or described
            or (run and columns_for(version, run).first_id != self._columns.first_id)
            or any(version.changed(removed))
            or (run and owners.lost(version))
        ):
            raise ConflictError(
                f"{self._table.name}: another writer changed the same files or columns meanwhile, "
                "so nothing was published; run it again"
            )

    def _stage_owners(self, files: Mapping[ResultFile, str | None]) -> dict[str, str | None]:
        """The records of `owners.py`, as they are to be after this commit."""
        side, records = self._place.side, dict[str, str | None]()
        if self._run:
            records |= dict.fromkeys(map(owners.ids_path, owners.provisional(side)))
        for file, staged in files.items():
            if owners.is_provisional(file):
                records[owners.ids_path(file)] = self._stage_ids(staged) if staged else None
        if self._run or any(file.by_a_run for file in files):
            version = self._table.current()
            held = owners.with_owners(version, version.files([ALL_DAYS]))
            after = {*held} - {*files} | {file for file, staged in files.items() if staged}
            records[owners.RUN_DAYS] = self.stage_bytes(owners.pack_run_days(after))
        return records

    def _stage_ids(self, staged: str) -> str:
        with self._place.side.open(f"{journal.STAGED}/{staged}") as file:
            ids = parquet.decode(file, self._columns.stored, ["id"], Selection())
            return self.stage_bytes(owners.pack_ids(ids))
