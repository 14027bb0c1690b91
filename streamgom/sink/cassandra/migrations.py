"""Brings a keyspace up to date. Any number of processes may do so at once."""

from collections.abc import Sequence
from typing import Any

from streamgom.config.sink import CassandraSettings
from streamgom.errors import ConfigError, StateError
from streamgom.sink.cassandra.connection import Connection
from streamgom.sink.cassandra.tables import Table, Tables, create_keyspace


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
            name: {"compaction": dict(compaction), "default_time_to_live": ttl}
            for name, compaction, ttl in found
        }

    def migrate(self, tables: Tables) -> None:
        existing = self.existing()
        if tables.name in existing:
            self._refuse_foreign(tables.main)
        if not existing and not keyspace_exists(self._connection, self._keyspace):
            copies = min(3, len(self._connection.local_nodes()))
            self._change(create_keyspace(self._keyspace, self._settings, copies), "the keyspace")
        self.ensure([tables.schema])
        cql = f"SELECT migration FROM {tables.schema} WHERE name = ?"
        applied = {number or 0 for (number,) in self._connection.run(cql, tables.name)}
        if applied and tables.name not in existing and self._dropped(tables.main):
            self._forget(tables)
            applied = set()
        statements = tables.migrations(self._settings)
        if max(applied, default=0) > len(statements):
            raise StateError(
                f"{tables.main} has had migration {max(applied)}, and this streamgom knows "
                f"{len(statements)}; upgrade it"
            )
        for number, statement in enumerate(statements, 1):
            if number not in applied:
                self._change(statement, f"migration {number} of {tables.main}")
                self._connection.run(tables.record_migration(number))

    def ensure(self, tables: Sequence[Table]) -> None:
        """Create those that are missing."""
        existing = self.existing()
        for table in tables:
            if table.name in existing:
                self._refuse_foreign(table)
            else:
                self._change(table.create(self._settings), f"the table {table}")

    def apply_options(self, tables: Sequence[Table]) -> None:
        existing = self.existing()
        for table in tables:
            stored = existing.get(table.name)
            if stored and not _has_options(stored, table.options(self._settings)):
                self._change(table.alter(self._settings), f"the ttl or compaction of {table}")

    def empty(self, tables: Tables) -> None:
        """By `TRUNCATE`: a `DELETE` would hide later rows, whose timestamps are event times."""
        existing = self.existing()
        parts = (tables.by_time, tables.by_host, tables.buckets, tables.items, tables.rejected)
        for table in (tables.main, *parts):
            if table.name in existing:
                self._refuse_foreign(table)
                self._connection.change_schema(f"TRUNCATE {table}")

    def _dropped(self, table: Table) -> bool:
        """For a table that has a record, which is written only after the table is made."""
        self._connection.await_agreement()
        return table.name not in self.existing()

    def _forget(self, tables: Tables) -> None:
        """The user dropped the main table to start again."""
        self.empty(tables)
        self._connection.run(f"DELETE FROM {tables.schema} WHERE name = ?", tables.name)
        if tables.notes.name in self.existing():
            for owner, name in self._connection.run(
                f"SELECT DISTINCT owner, name FROM {tables.notes}"
            ):
                if owner == tables.name:
                    cql = f"DELETE FROM {tables.notes} WHERE owner = ? AND name = ?"
                    self._connection.run(cql, owner, name)

    def _change(self, cql: str, subject: str) -> None:
        if not self._settings.create_schema:
            raise ConfigError(
                f"{self._keyspace}: {subject} must be set up, and create_schema is off; "
                "have an administrator run the CQL that `streamgom schema CONFIG` prints"
            )
        self._connection.change_schema(cql)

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
    ttl = "default_time_to_live"
    return wanted.get(ttl, stored[ttl]) == stored[ttl] and all(
        stored["compaction"].get(name, "").endswith(value)
        if name == "class"
        else stored["compaction"].get(name) == value
        for name, value in wanted.get("compaction", {}).items()
    )
