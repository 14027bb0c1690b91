"""Brings a keyspace up to date. Any number of processes may do so at once."""

import uuid
from collections.abc import Sequence
from datetime import UTC, datetime, timedelta
from typing import Any

from streamgom.config.sink import CassandraSettings
from streamgom.errors import ConfigError, StateError
from streamgom.sink.cassandra.connection import Connection
from streamgom.sink.cassandra.tables import Table, Tables, create_keyspace, schema_table

_TTL = "default_time_to_live"
#: No row can expire later than this, unless the cluster is set up for it.
_LAST_EXPIRY = datetime(2038, 1, 19, tzinfo=UTC)


class Migrator:
    def __init__(self, connection: Connection, keyspace: str, settings: CassandraSettings) -> None:
        self._connection, self._keyspace, self._settings = connection, keyspace, settings

    def existing(self) -> dict[str, dict[str, Any]]:
        """The keyspace's tables, with the options that settings govern."""
        found = self._connection.run(
            "SELECT table_name, compaction, default_time_to_live FROM system_schema.tables "
            "WHERE keyspace_name = ?",
            self._keyspace,
        )
        return {
            name: {"compaction": dict(compaction), _TTL: ttl} for name, compaction, ttl in found
        }

    def migrate(self, tables: Tables) -> None:
        existing = self.existing()
        if tables.name in existing:
            self._refuse_foreign(tables.main)
        if not existing and not keyspace_exists(self._connection, self._keyspace):
            copies = min(3, len(self._connection.local_nodes()))
            self._change(create_keyspace(self._keyspace, self._settings, copies), "the keyspace")
        self.ensure([tables.schema])
        self._refuse_late_expiry(tables)
        cql = f"SELECT migration FROM {tables.schema} WHERE name = ?"
        applied = {number or 0 for (number,) in self._connection.run(cql, tables.name)}
        if applied and tables.name not in existing and self.dropped([tables.main]):
            self._forget(tables)
            applied = set()
        statements = tables.migrations(self._settings)
        if max(applied, default=0) > len(statements):
            raise StateError(
                f"{tables.main} has had migration {max(applied)}, and this streamgom knows "
                f"{len(statements)}; upgrade it"
            )
        if not applied:
            self.ensure([tables.main])
        for number, statement in enumerate(statements, 1):
            if number not in applied:
                if number > 1:
                    self._change(statement, f"migration {number} of {tables.main}")
                self._connection.run(tables.record_migration(number))

    def ensure(self, tables: Sequence[Table]) -> None:
        """Create those that are missing."""
        existing = self.existing()
        for table in tables:
            if table.name in existing:
                self._refuse_foreign(table)
            else:
                self._create(table)

    def dropped(self, tables: Sequence[Table]) -> list[Table]:
        """Those that are missing, of tables that are known to have been made."""
        if {table.name for table in tables} <= self.existing().keys():
            return []
        self._connection.await_agreement()
        existing = self.existing()
        return [table for table in tables if table.name not in existing]

    def lowers_ttl(self, table: Table) -> bool:
        """Whether `apply_options` would make its rows expire sooner."""
        if not (wanted := table.options(self._settings).get(_TTL)):
            return False
        stored = self.existing().get(table.name, {}).get(_TTL, wanted)
        return bool(stored == 0 or wanted < stored)

    def apply_options(self, tables: Sequence[Table]) -> None:
        existing = self.existing()
        for table in tables:
            stored = existing.get(table.name)
            if stored and not _has_options(stored, table.options(self._settings)):
                self._change(table.alter(self._settings), f"the ttl or compaction of {table}")

    def empty(self, tables: Sequence[Table]) -> None:
        """By `TRUNCATE`: a `DELETE` would hide later rows, whose timestamps are event times."""
        existing = self.existing()
        for table in tables:
            if table.name in existing:
                self._refuse_foreign(table)
                self._connection.change_schema(f"TRUNCATE {table}")

    def _forget(self, tables: Tables) -> None:
        """The user dropped the main table to start again."""
        self.empty(tables.others)
        self._connection.run(f"DELETE FROM {tables.schema} WHERE name = ?", tables.name)
        if tables.metadata.name in self.existing():
            delete = f"DELETE FROM {tables.metadata} WHERE owner = ? AND name = ?"
            records = self._connection.run(f"SELECT DISTINCT owner, name FROM {tables.metadata}")
            for owner, name in records:
                if owner == tables.name:
                    self._connection.run(delete, owner, name)

    def _create(self, table: Table) -> None:
        """Nodes that are asked at the same moment would each make up an id, and then disagree.

        So the workers agree on one first. It is new each time: under the id of a dropped table,
        that table's rows would come back from the commit log.
        """
        subject, schema = f"the table {table}", schema_table(self._keyspace)
        self._require_permission(subject)
        if table == schema:
            table_id = uuid.uuid5(uuid.NAMESPACE_URL, f"streamgom:{table}")
            self._change(table.create(self._settings, table_id), subject)
            return
        name, proposed = f"the id of {table.name}", str(uuid.uuid4())
        swap = (
            f"UPDATE {schema} USING TTL 600 SET description = ? WHERE name = ? IF description = ?"
        )
        (answer,) = self._connection.run_serially(swap, proposed, name, None)
        agreed = proposed if answer[0] else answer[1]
        self._change(table.create(self._settings, uuid.UUID(agreed)), subject)
        self._connection.run_serially(swap, None, name, agreed)

    def _refuse_late_expiry(self, tables: Tables) -> None:
        """The server takes any `ttl` for a table, and may then refuse every insert. So try one."""
        seconds = tables.items.options(self._settings).get(_TTL, 0)
        if datetime.now(UTC) + timedelta(seconds=seconds) > _LAST_EXPIRY:
            cql = f"UPDATE {tables.schema} USING TTL ? SET description = '' WHERE name = 'a ttl'"
            self._connection.run(cql, seconds)

    def _change(self, cql: str, subject: str) -> None:
        self._require_permission(subject)
        self._connection.change_schema(cql)

    def _require_permission(self, subject: str) -> None:
        if not self._settings.create_schema:
            raise ConfigError(
                f"{self._keyspace}: {subject} must be set up, and create_schema is off; "
                "have an administrator run the CQL that `streamgom schema CONFIG` prints"
            )

    def _refuse_foreign(self, table: Table) -> None:
        found = self._connection.run(
            "SELECT column_name FROM system_schema.columns "
            "WHERE keyspace_name = ? AND table_name = ?",
            self._keyspace,
            table.name,
        )
        # Another node may answer, and not have heard of the table yet.
        if found and not {name for (name,) in found} >= set(table.columns):
            raise StateError(
                f"{table} exists and is not streamgom's; name another keyspace, or another table "
                "as in cassandra://host:port/keyspace/table"
            )


def keyspace_exists(connection: Connection, name: str) -> bool:
    cql = "SELECT keyspace_name FROM system_schema.keyspaces WHERE keyspace_name = ?"
    return bool(connection.run(cql, name))


def _has_options(stored: dict[str, Any], wanted: dict[str, Any]) -> bool:
    """The server gives a strategy's full class name, and adds defaults."""
    return wanted.get(_TTL, stored[_TTL]) == stored[_TTL] and all(
        stored["compaction"].get(name, "").endswith(value)
        if name == "class"
        else stored["compaction"].get(name) == value
        for name, value in wanted.get("compaction", {}).items()
    )
