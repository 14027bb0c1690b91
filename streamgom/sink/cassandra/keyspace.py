"""One job's results in a keyspace, which other jobs may share."""

import secrets
from collections.abc import Collection, Iterator
from contextlib import contextmanager
from dataclasses import replace

import pyarrow as pa
import pyarrow.compute as pc

from streamgom.config.sink import CassandraSettings
from streamgom.errors import ConfigError, StateError
from streamgom.model.arrays import concat, null_batch
from streamgom.problems import PROBLEMS, Kind
from streamgom.sink import plain
from streamgom.sink.address import Address
from streamgom.sink.base import Description, Store
from streamgom.sink.cassandra import erasing
from streamgom.sink.cassandra.connection import Connection
from streamgom.sink.cassandra.metadata import KeyspaceMetadata
from streamgom.sink.cassandra.migrations import Migrator, keyspace_exists
from streamgom.sink.cassandra.reader import RowReader
from streamgom.sink.cassandra.tables import LookupTables, Table, Tables, schema_table, table_name
from streamgom.sink.cassandra.timestamps import Timestamps, counts_events, record_lower_ttl
from streamgom.sink.cassandra.writer import RowWriter
from streamgom.sink.corrections import Mentions, gone, identities
from streamgom.sink.description import DESTINATION, changes, refuse_differences
from streamgom.sink.selection import Found, Selection
from streamgom.sink.upserting.contract import UpsertStore


class Keyspace(UpsertStore):
    metadata: KeyspaceMetadata

    def __init__(self, address: Address, settings: CassandraSettings, job: str | None) -> None:
        self.address, self.settings = address, settings
        self.connection = Connection(address, settings)
        try:
            # As in CQL, `Web` means `web`, unless someone made a keyspace "Web".
            exists = keyspace_exists(self.connection, address.name)
            self._name = address.name if exists else address.name.lower()
            self.connection.learn_replicas(self._name)
        except BaseException:
            self.close()
            raise
        self._migrator = Migrator(self.connection, self._name, settings)
        self.metadata = KeyspaceMetadata(
            str(address), self.connection, self._migrator, self._find_tables
        )
        self._table = address.table or (job and table_name(job))
        #: The description and the look-ups, as they were last seen.
        self._recorded: tuple[Description, LookupTables] | None = None
        self._timestamps: Timestamps | None = None

    @property
    def tables(self) -> Tables:
        if (tables := self._find_tables()) is None:
            raise StateError(f"{self.address} holds no results yet")
        return tables

    def describe(self) -> Description | None:
        recorded = self._look_up()
        return recorded[0] if recorded else None

    def make_room(self, description: Description, *, resetting: bool) -> None:
        self._create(description, resetting)
        self.rejected_at = f"the table {self._name}.{self.tables.rejected.name}"

    def prepare(self, description: Description) -> None:
        """Of several first writers with different settings, exactly one succeeds."""
        lookups = self._create(description, resetting=False)
        if (recorded := self._look_up()) is None:
            cql = f"UPDATE {self.tables.schema} SET description = ? WHERE name = ?"
            record = _record(description, lookups)
            (answer,) = self.connection.run(f"{cql} IF description = null", record, self._table)
            recorded = None if answer[0] else self._read_record(answer[1])
        if recorded:
            self._refuse_others(recorded, description, lookups)
        self._recorded, self._timestamps = (description, lookups), Timestamps.load(self.metadata)

    def reset(self, description: Description) -> None:
        lookups = self._create(description, resetting=True)
        self._migrator.empty([self.tables.main, *self.tables.others])
        cql = f"UPDATE {self.tables.schema} SET description = ? WHERE name = ?"
        self.connection.run(cql, _record(description, lookups), self._table)
        self._recorded, self._timestamps = (description, lookups), Timestamps.load(self.metadata)

    def read(self, description: Description, selection: Selection) -> Iterator[Found]:
        if recorded := self._recorded or self._look_up():
            reader = RowReader(self.connection, self.tables, recorded[1])
            yield from reader.read(description, selection)

    def upsert(self, rows: pa.Table, *, final: bool, floor: int) -> None:
        self._writer().upsert(rows, final, floor)

    def correct(self, removed: pa.Table, added: pa.Table, time: int) -> None:
        touched = plain.one_batch(identities(removed, added))
        old = self._old_rows(touched)
        timestamps = Timestamps.load(self.metadata)
        for rows in filter(len, (touched, old, plain.one_batch(added))):
            timestamps = timestamps.noting_days_ahead(self.metadata, rows, time)
        self._timestamps = timestamps
        self._writer().correct(plain.one_batch(gone(removed, added)), old, added, time)

    def erase_traces(self, keys: Collection[str], time: int) -> None:
        erasing.erase_traces(self.connection, self.tables, self._migrator.existing(), keys, time)

    def put_rejected(self, rows: pa.Table) -> None:
        self._migrator.ensure([self.tables.rejected])
        if len(rows):
            self._writer().put_rejected(plain.one_batch(rows))

    def erase_rejected(self, mentions: Mentions, dry_run: bool) -> int:
        if self.tables.rejected.name not in self._migrator.existing():
            return 0
        return erasing.erase_rejected(self.connection, self.tables.rejected, mentions, dry_run)

    @contextmanager
    def scratch(self) -> Iterator[Store]:
        name = f"{self._name[:30].lower()}_scratch_{secrets.token_hex(4)}"
        with Keyspace(replace(self.address, name=name), self.settings, None) as scratch:
            try:
                yield scratch
            finally:
                if keyspace_exists(self.connection, name):
                    self.connection.change_schema(f'DROP KEYSPACE IF EXISTS "{name}"')

    def close(self) -> None:
        self.connection.close()

    def _find_tables(self) -> Tables | None:
        return Tables(self._name, str(self._table)) if self._table or self._look_up() else None

    def _held(self) -> tuple[Description, LookupTables]:
        recorded = self._recorded or self._look_up()
        assert recorded, "a store is prepared before it is written"
        return recorded

    def _writer(self) -> RowWriter:
        timestamps = self._timestamps = self._timestamps or Timestamps.load(self.metadata)
        return RowWriter(self.connection, self.tables, *self._held(), self.settings, timestamps)

    def _old_rows(self, results: pa.RecordBatch) -> pa.RecordBatch:
        """The stored rows of these results, if deleting them takes their hosts or their ends."""
        description, lookups = self._held()
        hosts = description.columns_for("host") if "host" in lookups.kinds else []
        columns = ("id", "key", "start", "end", *hosts)
        found = [null_batch(description.schema).select(columns)]
        if hosts or not counts_events(description.schema):
            wanted = Selection(keys=frozenset(results["key"].to_pylist()), columns=columns)
            found += [each.rows.select(columns) for each in self.read(description, wanted)]
        rows = concat(found)
        return rows.filter(pc.is_in(rows["id"], results["id"]))

    def _look_up(self) -> tuple[Description, LookupTables] | None:
        existing, schema = self._migrator.existing(), schema_table(self._name)
        if schema.name not in existing:
            return None
        found = self.connection.run(f"SELECT DISTINCT name, description FROM {schema}")
        records = {name: text for name, text in found if text and name in existing}
        if not self._table and len(records) > 1:
            raise ConfigError(
                f"{self.address} holds several jobs' results; name one: "
                + " or ".join(f"{self.address}/{name}" for name in sorted(records))
            )
        self._table = self._table or next(iter(records), None)
        if self._table not in records:
            return None
        self._recorded = self._read_record(records[self._table])
        return self._recorded

    def _create(self, description: Description, resetting: bool) -> LookupTables:
        """Make the tables, unless they hold other results that the caller is not `resetting`."""
        self._table = self.address.table or table_name(description.job)
        self.metadata.look_again()
        recorded, tables = self._look_up(), self.tables
        # After a DROP TABLE, a service keeps the look-ups that it had found.
        known = recorded or self._recorded
        lookups = LookupTables.of(self.settings, known[1] if known else None)
        wanted = tables.for_results(description, lookups)
        if recorded and not resetting:
            self._refuse_others(recorded, description, lookups)
            self._report_dropped(wanted)
        self._migrator.migrate(tables)
        self._migrator.ensure(wanted[1:])
        if self._migrator.lowers_ttl(tables.main):
            record_lower_ttl(self.metadata)
        self._migrator.apply_options(wanted)
        self.connection.learn_replicas(self._name)
        return lookups

    def _report_dropped(self, wanted: list[Table]) -> None:
        for table in self._migrator.dropped(wanted):
            message = (
                f"{table} was dropped, and is made again; it lacks the earlier results, so "
                f"`streamgom export` {self.address} to a new keyspace if they are needed"
            )
            PROBLEMS.report(Kind.STORAGE_REMADE, message, str(table))

    def _read_record(self, text: str) -> tuple[Description, LookupTables]:
        place = f"{self.address}: the description of {self._table}"
        record = DESTINATION.unpack(text.encode(), place)
        return Description.from_record(record), LookupTables.from_record(record)

    def _refuse_others(
        self,
        recorded: tuple[Description, LookupTables],
        description: Description,
        lookups: LookupTables,
    ) -> None:
        refuse_differences(
            self.address,
            recorded[0].differences(description)
            + changes(recorded[1].to_record(), lookups.to_record(), "sink.cassandra."),
        )


def _record(description: Description, lookups: LookupTables) -> str:
    return DESTINATION.pack({**description.to_record(), **lookups.to_record()}).decode()
