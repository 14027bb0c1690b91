"""One job's results in a keyspace, which other jobs may share."""

import secrets
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace

from streamgom.config.sink import CassandraSettings
from streamgom.errors import ConfigError, StateError
from streamgom.sink.address import Address
from streamgom.sink.base import Description, Mode, Staging, Store
from streamgom.sink.cassandra.connection import Connection
from streamgom.sink.cassandra.migrations import Migrator, keyspace_exists
from streamgom.sink.cassandra.reader import Reader
from streamgom.sink.cassandra.tables import Lookups, Tables, schema_table, table_name
from streamgom.sink.cassandra.writer import CassandraSink
from streamgom.sink.description import changes, pack, refuse_differences, unpack
from streamgom.sink.layout import Tuner
from streamgom.sink.selection import Found, Selection

#: A row does not tell who wrote it, so these notes say that a service has, or a run with no state.
BY_SERVICE, BY_PLAIN_RUN = "by-service", "by-plain-run"
_NOTE_PART_BYTES = 1 << 20


class Keyspace(Store):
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
        self.migrator = Migrator(self.connection, self._name, settings)
        self._table = address.table or (job and table_name(job))
        self._recorded: tuple[Description, Lookups] | None = None
        self._has_notes = False

    @property
    def tables(self) -> Tables:
        if not self._table and not self.describe():
            raise StateError(f"{self.address} holds no results yet")
        return Tables(self._name, str(self._table))

    def describe(self) -> Description | None:
        recorded = self.recorded()
        return recorded[0] if recorded else None

    def recorded(self) -> tuple[Description, Lookups] | None:
        existing, schema = self.migrator.existing(), schema_table(self._name)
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
        self._recorded = self._read_record(records[self._table]) if self._table in records else None
        return self._recorded

    def create(self, description: Description, replacing: bool = False) -> Lookups:
        """Make the tables, unless they hold other results that the caller is not `replacing`."""
        self._table = self.address.table or table_name(description.job)
        recorded = self.recorded()
        lookups = Lookups.of(self.settings, recorded[1] if recorded else None)
        if recorded and not replacing:
            self._refuse_others(recorded, description, lookups)
        wanted = self.tables.for_results(description, lookups)
        self.migrator.migrate(self.tables)
        self.migrator.ensure(wanted[1:])
        self.migrator.apply_options(wanted)
        self.connection.learn_replicas(self._name)
        return lookups

    def claim(self, description: Description, lookups: Lookups, replacing: bool = False) -> None:
        """Of several first writers with different settings, exactly one succeeds."""
        record = pack({**description.to_record(), **lookups.to_record()}).decode()
        cql = f"UPDATE {self.tables.schema} SET description = ? WHERE name = ?"
        if replacing:
            self.connection.run(cql, record, self._table)
        elif not self._recorded:
            (answer,) = self.connection.run(f"{cql} IF description = null", record, self._table)
            if not answer[0]:
                self._refuse_others(self._read_record(answer[1]), description, lookups)
        self._recorded = description, lookups

    def prepare(self, description: Description) -> None:
        self.claim(description, self.create(description))

    def sink(self, description: Description, layout: Tuner | None = None) -> CassandraSink:
        self.prepare(description)
        self.save(BY_SERVICE, pack({}))
        return self.writer()

    def writer(self) -> CassandraSink:
        assert self._recorded, "claim comes first"
        return CassandraSink(self.connection, self.tables, *self._recorded, self.settings)

    def stage(
        self,
        description: Description,
        input_id: str | None,
        mode: Mode,
        layout: Tuner | None = None,
    ) -> Staging:
        from streamgom.sink.cassandra.staging import KeyspaceStaging

        return KeyspaceStaging(self, description, mode)

    def read(self, description: Description, selection: Selection) -> Iterator[Found]:
        if recorded := self._recorded or self.recorded():
            reader = Reader(self.connection, self.tables, recorded[1])
            yield from reader.read(description, selection)

    @contextmanager
    def scratch(self) -> Iterator[Store]:
        name = f"{self._name[:30].lower()}_scratch_{secrets.token_hex(4)}"
        with Keyspace(replace(self.address, name=name), self.settings, None) as scratch:
            try:
                yield scratch
            finally:
                if keyspace_exists(self.connection, name):
                    self.connection.change_schema(f'DROP KEYSPACE IF EXISTS "{name}"')

    def save(self, name: str, data: bytes) -> None:
        if not self._notes_exist():
            self.migrator.ensure([self.tables.notes])
        starts = range(0, len(data) or 1, _NOTE_PART_BYTES)
        cql = f"INSERT INTO {self.tables.notes} (owner, name, part, parts, data) VALUES (?,?,?,?,?)"
        # The first part says how many there are, so it goes last.
        for part, start in reversed(list(enumerate(starts))):
            piece = data[start : start + _NOTE_PART_BYTES]
            self.connection.run(cql, self._table, name, part, len(starts), piece)

    def load(self, name: str) -> bytes | None:
        if not self._notes_exist():
            return None
        cql = f"SELECT parts, data FROM {self.tables.notes} WHERE owner=? AND name=? AND part=?"
        parts: list[bytes] = []
        count = 1
        while len(parts) < count:
            if not (found := self.connection.run(cql, self._table, name, len(parts))):
                return None
            count = count if parts else found[0][0]
            parts.append(found[0][1])
        return b"".join(parts)

    def names(self, prefix: str) -> list[str]:
        if not self._notes_exist():
            return []
        found = self.connection.run(f"SELECT DISTINCT owner, name FROM {self.tables.notes}")
        return sorted(
            name for owner, name in found if owner == self._table and name.startswith(prefix)
        )

    def delete(self, name: str) -> None:
        if self._notes_exist():
            cql = f"DELETE FROM {self.tables.notes} WHERE owner = ? AND name = ?"
            self.connection.run(cql, self._table, name)

    def holds_a_run(self) -> bool:
        return self.load(BY_PLAIN_RUN) is not None or super().holds_a_run()

    def close(self) -> None:
        self.connection.close()

    def _notes_exist(self) -> bool:
        if not self._has_notes and (self._table or self.describe()):
            self._has_notes = self.tables.notes.name in self.migrator.existing()
        return self._has_notes

    def _read_record(self, text: str) -> tuple[Description, Lookups]:
        record = unpack(text.encode(), f"{self.address}: the description of {self._table}")
        return Description.from_record(record), Lookups.from_record(record)

    def _refuse_others(
        self, recorded: tuple[Description, Lookups], description: Description, lookups: Lookups
    ) -> None:
        refuse_differences(
            self.address,
            recorded[0].differences(description)
            + changes(recorded[1].to_record(), lookups.to_record(), "sink.cassandra."),
        )
