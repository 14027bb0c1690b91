"""Loads a table and changes it. Each change is one snapshot, made on the version that it saw.

So of two writers that saw one version only one commits, and the other decides again. That holds
for a change of properties too, which Iceberg by itself would not guard.
"""

import secrets
import threading
import time
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from pyiceberg import types
from pyiceberg.manifest import DataFile
from pyiceberg.partitioning import PartitionField, PartitionSpec
from pyiceberg.schema import Schema
from pyiceberg.table import Table, update
from pyiceberg.table.refs import MAIN_BRANCH, SnapshotRefType
from pyiceberg.table.snapshots import Operation, Snapshot, Summary
from pyiceberg.table.sorting import SortField, SortOrder
from pyiceberg.transforms import DayTransform, IdentityTransform

from streamgom.config.sink import SinkSettings
from streamgom.errors import StateError, UnavailableError
from streamgom.retries import Backoff
from streamgom.sink.address import Address
from streamgom.sink.iceberg.catalog import CatalogEntry
from streamgom.sink.iceberg.columns import FIXED_IDS
from streamgom.sink.iceberg.place import TablePlace, token_of
from streamgom.sink.iceberg.version import ICEBERG_TABLE, VERSION, TableVersion
from streamgom.sink.publishing.contract import ConflictError, ResultFile

PARTITION = "start_utc_day"
#: Iceberg's own properties, as a new table has them. Its users may change them.
_DEFAULTS = {
    "format-version": "2",
    "history.expire.max-snapshot-age-ms": "3600000",
    "write.metadata.previous-versions-max": "10",
}


class _RacedError(ConflictError):
    """Another writer committed first."""


_AFTER_A_RACE = Backoff(0.005, 1, retries=40, jitter=0.1, on=_RacedError)


def now_ms() -> int:
    return time.time_ns() // 1_000_000


@dataclass
class Change:
    operation: Operation
    added: Sequence[DataFile] = ()
    removed: Sequence[DataFile] = ()
    properties: Mapping[str, str] = field(default_factory=dict)
    #: To take the place of the table's.
    schema: Schema | None = None
    #: Snapshots, by their ids.
    expired: Collection[int] = ()
    forget_deleted: bool = False


#: What to change in this version, if anything. It is asked again whenever the table moves on.
Plan = Callable[[TableVersion], Change | None]


class IcebergTable:
    """Any thread may call it."""

    def __init__(self, address: Address, settings: SinkSettings) -> None:
        self.name, self.entry = str(address), CatalogEntry(address, settings)
        #: That of the version that was last seen.
        self.place: TablePlace | None = None
        self._latest: TableVersion | None = None
        self._committing = threading.Lock()

    def load(self) -> TableVersion | None:
        table = self.entry.load()
        if table is None:
            self._latest = self.place = None
            return None
        if self.place:
            self.place.renew(table)
        return self._seen(table)

    def current(self) -> TableVersion:
        if (version := self.load()) is None:
            raise UnavailableError(f"{self.name} was dropped meanwhile")
        return version

    def latest(self) -> TableVersion:
        """It may be out of date, which a commit finds out."""
        return self._latest or self.current()

    def find_place(self) -> TablePlace | None:
        if self.place is None:
            self.load()
        return self.place

    def make_place(self) -> TablePlace:
        """Creates a table with the columns that all jobs share, if there is none."""
        if self.find_place() is None:
            self.entry.create(**_definition())
        return self.place or self.current().place

    def change(self, plan: Plan, *, fresh: bool = True) -> tuple[TableVersion, bool]:
        """A version that has the change or needed none, and which of the two.

        Unless `fresh`, it first tries the latest version that was seen.
        """
        snapshot_id = secrets.randbits(62) + 1
        loads = iter([self.current if fresh else self.latest])

        def attempt() -> tuple[TableVersion, bool]:
            with self._committing:
                version = next(loads, self.current)()
                # The answer to an earlier attempt may have been lost.
                if version.metadata.snapshot_by_id(snapshot_id):
                    return version, True
                try:
                    if (change := plan(version)) is None:
                        return version, False
                    return self._commit(version, change, snapshot_id), True
                except FileNotFoundError as error:
                    raise self.missing(version, error) from None

        return _AFTER_A_RACE.call(attempt)

    def missing(
        self, version: TableVersion, path: object, file: ResultFile | None = None
    ) -> Exception:
        """The error for a manifest of this version, or for a file, that is not there."""
        now = self.current()
        moved_on = now.table.metadata_location != version.table.metadata_location
        if any(now.changed([file])) if file else moved_on:
            return _RacedError(f"{self.name}: {path} expired while it was being read; read again")
        return StateError(f"{self.name}: {path} is missing; restore it, or roll the table back")

    def _commit(self, version: TableVersion, change: Change, snapshot_id: int) -> TableVersion:
        metadata, main = version.metadata, version.metadata.refs.get(MAIN_BRANCH)
        requirements: list[Any] = [
            update.AssertTableUUID(uuid=metadata.table_uuid),
            update.AssertRefSnapshotId(ref=MAIN_BRANCH, snapshot_id=main and main.snapshot_id),
        ]
        updates: list[Any] = []
        if change.schema:
            number = max(schema.schema_id for schema in metadata.schemas) + 1
            schema = Schema(*change.schema.fields, schema_id=number)
            updates += [
                update.AddSchemaUpdate(schema_=schema),
                update.SetCurrentSchemaUpdate(schema_id=-1),
            ]
            last = metadata.last_column_id
            requirements.append(update.AssertLastAssignedFieldId(last_assigned_field_id=last))
            metadata = update.update_table_metadata(metadata, tuple(updates))
        draft = Snapshot(
            snapshot_id=snapshot_id,
            # Java refuses a snapshot that is much older than the one before it.
            timestamp_ms=max([now_ms(), *(each.timestamp_ms for each in metadata.snapshots)]),
            manifest_list="",
            summary=Summary(change.operation),
            schema_id=metadata.current_schema_id,
        )
        snapshot = version.place.manifests.write_snapshot(
            metadata, draft, change.added, change.removed, change.forget_deleted
        )
        retention = main.model_dump(exclude={"snapshot_id", "snapshot_ref_type"}) if main else {}
        updates += [
            update.AddSnapshotUpdate(snapshot=snapshot),
            update.SetSnapshotRefUpdate(
                ref_name=MAIN_BRANCH,
                type=SnapshotRefType.BRANCH,
                snapshot_id=snapshot_id,
                **retention,
            ),
            update.SetPropertiesUpdate(updates=dict(change.properties)),
            # Older REST catalogs take one at a time.
            *(update.RemoveSnapshotsUpdate(snapshot_ids=[each]) for each in change.expired),
        ]
        try:
            return self._seen(self.entry.commit(version.table, requirements, updates))
        except ConflictError as error:
            raise _RacedError(str(error)) from None

    def _seen(self, table: Table) -> TableVersion:
        place = self.place
        if not place or (place.location, place.token) != (table.metadata.location, token_of(table)):
            place = TablePlace(table, self.entry.load)
        version = TableVersion(table, place, self.name)
        self.place, self._latest = place, version
        return version


def _definition() -> dict[str, Any]:
    kinds = types.StringType(), types.StringType(), types.TimestamptzType()
    columns = zip(FIXED_IDS.items(), kinds, strict=True)
    order = (SortField(FIXED_IDS[name], IdentityTransform()) for name in ("key", "start"))
    day = PartitionField(FIXED_IDS["start"], 1000, DayTransform(), PARTITION)
    return {
        "schema": Schema(*(types.NestedField(id, name, kind) for (name, id), kind in columns)),
        "partition_spec": PartitionSpec(day),
        "sort_order": SortOrder(*order),
        "properties": {**_DEFAULTS, VERSION: str(ICEBERG_TABLE.version)},
    }
