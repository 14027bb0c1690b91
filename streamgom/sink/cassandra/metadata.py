"""A job's records, in a table that all jobs of a keyspace share."""

from collections.abc import Callable

from streamgom.model.parts import cut_into_parts
from streamgom.sink.cassandra.connection import Connection, Row
from streamgom.sink.cassandra.migrations import Migrator
from streamgom.sink.cassandra.tables import Tables
from streamgom.sink.metadata import Metadata
from streamgom.sink.upserting.contract import MissingError

_PART_BYTES = 1 << 20


class KeyspaceMetadata(Metadata):
    def __init__(
        self,
        place: str,
        connection: Connection,
        migrator: Migrator,
        find_tables: Callable[[], Tables | None],
    ) -> None:
        """`find_tables` gives `None` while it is not known which job is meant."""
        self.place, self._connection, self._migrator = place, connection, migrator
        self._find_tables = find_tables
        self._found: Tables | None = None

    def save(self, name: str, data: bytes) -> None:
        if (tables := self._tables()) is None:
            tables = self._find_tables()
            assert tables, "a store is prepared before it takes records"
            self._migrator.ensure([tables.metadata])
        parts = cut_into_parts(data, _PART_BYTES)
        cql = f"INSERT INTO {tables.metadata} (owner, name, part, parts, data) VALUES (?,?,?,?,?)"
        # The first part says how many there are, so it goes last.
        for number, part in reversed(list(enumerate(parts))):
            self._run(cql, tables.name, name, number, len(parts), bytes(part))

    def load(self, name: str) -> bytes | None:
        if (tables := self._tables()) is None:
            return None
        cql = f"SELECT parts, data FROM {tables.metadata} WHERE owner=? AND name=? AND part=?"
        parts: list[bytes] = []
        count = 1
        while len(parts) < count:
            if not (found := self._run(cql, tables.name, name, len(parts))):
                return None
            count = count if parts else found[0][0]
            parts.append(found[0][1])
        return b"".join(parts)

    def names(self, prefix: str) -> list[str]:
        if (tables := self._tables()) is None:
            return []
        found = self._run(f"SELECT DISTINCT owner, name FROM {tables.metadata}")
        own = (name for owner, name in found if owner == tables.name)
        return sorted(name for name in own if name.startswith(prefix))

    def delete(self, name: str) -> None:
        if tables := self._tables():
            self._run(f"DELETE FROM {tables.metadata} WHERE owner=? AND name=?", tables.name, name)

    def look_again(self) -> None:
        """The table may have been dropped."""
        self._found = None

    def _tables(self) -> Tables | None:
        """`None` until the table of records exists."""
        if self._found is None and (tables := self._find_tables()):
            self._found = tables if tables.metadata.name in self._migrator.existing() else None
        return self._found

    def _run(self, cql: str, *values: object) -> list[Row]:
        try:
            return self._connection.run(cql, *values)
        except MissingError:
            self.look_again()
            raise
