"""The tables of one job in a keyspace, and the CQL that makes them."""

import re
from collections.abc import Mapping
from dataclasses import dataclass
from datetime import timedelta
from typing import Any
from uuid import UUID

from streamgom.config.base import format_duration, parse_duration
from streamgom.config.sink import CassandraSettings, SinkSettings
from streamgom.errors import ConfigError
from streamgom.sink import payload, plain
from streamgom.sink.address import parse_address
from streamgom.sink.description import Description

LONGEST_KEY = 65_535
_ROW = "start timestamp, id text, final boolean, payload text"
#: Rows that others depend on outlive them, as they are written a moment earlier.
_GRACE = timedelta(days=1)


@dataclass(frozen=True)
class Table:
    keyspace: str
    name: str
    #: Names and types, the partition key first.
    definition: str
    partition: tuple[str, ...]
    clustering: tuple[str, ...] = ()
    #: How much longer than the `ttl` its rows live. `None` for tables that hold no results.
    outlives: timedelta | None = None

    def __str__(self) -> str:
        return f'"{self.keyspace}"."{self.name}"'

    @property
    def columns(self) -> list[str]:
        return [column.split()[0] for column in self.definition.split(", ")]

    @property
    def primary_key(self) -> tuple[str, ...]:
        return (*self.partition, *self.clustering)

    def create(self, settings: CassandraSettings, table_id: UUID | None = None) -> str:
        key = ", ".join([f"({', '.join(self.partition)})", *self.clustering])
        lines = ",\n  ".join([*self.definition.split(", "), f"PRIMARY KEY ({key})"])
        options = ({"ID": table_id} if table_id else {}) | self.options(settings)
        created = f"CREATE TABLE IF NOT EXISTS {self} (\n  {lines}\n)"
        return f"{created} WITH {_assignments(options)}" if options else created

    def alter(self, settings: CassandraSettings) -> str:
        return f"ALTER TABLE {self} WITH {_assignments(self.options(settings))}"

    def options(self, settings: CassandraSettings) -> dict[str, Any]:
        """Only what the user has set."""
        options: dict[str, Any] = {}
        if self.outlives is not None and settings.compaction is not None:
            options["compaction"] = {
                name: str(value).lower() if isinstance(value, bool) else str(value)
                for name, value in settings.compaction.items()
            }
        if self.outlives is not None and settings.ttl is not None:
            seconds = -((settings.ttl + self.outlives) // -timedelta(seconds=1))
            options["default_time_to_live"] = seconds if settings.ttl else 0
        return options

    def insert(self) -> str:
        """Its last value is the write's timestamp."""
        marks = ", ".join("?" * len(self.columns))
        return f"INSERT INTO {self} ({', '.join(self.columns)}) VALUES ({marks}) USING TIMESTAMP ?"

    def delete(self, key_columns: int | None = None) -> str:
        """By so many of the primary key's columns. Its first value is the timestamp."""
        tests = " AND ".join(f"{name} = ?" for name in self.primary_key[:key_columns])
        return f"DELETE FROM {self} USING TIMESTAMP ? WHERE {tests}"


@dataclass(frozen=True)
class LookupTables:
    """Their settings are recorded with the results, since each must hold every row."""

    kinds: tuple[str, ...]
    bucket: timedelta
    shards: int

    @classmethod
    def of(
        cls, settings: CassandraSettings, recorded: "LookupTables | None" = None
    ) -> "LookupTables":
        """What the user has not set stays as it was recorded."""
        wanted = cls(tuple(sorted({*settings.lookups})), settings.bucket, settings.shards)
        given, kept = settings.model_fields_set, recorded or wanted
        return cls(
            (wanted if "lookups" in given else kept).kinds,
            (wanted if "bucket" in given else kept).bucket,
            (wanted if "shards" in given else kept).shards,
        )

    @property
    def bucket_millis(self) -> int:
        return self.bucket // timedelta(milliseconds=1)

    def to_record(self) -> dict[str, Any]:
        bucket = format_duration(self.bucket)
        return {"lookups": list(self.kinds), "bucket": bucket, "shards": self.shards}

    @classmethod
    def from_record(cls, record: Mapping[str, Any]) -> "LookupTables":
        return cls(tuple(record["lookups"]), parse_duration(record["bucket"]), record["shards"])


class Tables:
    def __init__(self, keyspace: str, name: str) -> None:
        def table(
            suffix: str, definition: str, *key: tuple[str, ...], grace: bool = False
        ) -> Table:
            outlives = _GRACE if grace else timedelta(0)
            return Table(keyspace, name + suffix, definition, key[0], key[1], outlives)

        self.keyspace, self.name = keyspace, name
        row_key = ("start", "id")
        self.main = table("", f"key text, {_ROW}", ("key",), row_key)
        self.items = table(
            "_items",
            "key text, start timestamp, id text, field text, position int, payload text",
            ("key",),
            (*row_key, "field", "position"),
            grace=True,
        )
        place = "bucket timestamp, shard int"
        self.by_time = table("_by_time", f"{place}, {_ROW}", ("bucket", "shard"), row_key)
        self.by_host = table(
            "_by_host", f"host text, {place}, {_ROW}", ("host", "bucket", "shard"), row_key
        )
        self.buckets = table(
            "_buckets", "year int, bucket timestamp", ("year",), ("bucket",), grace=True
        )
        self.rejected = table(
            "_rejected",
            "file text, position bigint, line bigint, reason text, record blob",
            ("file", "position"),
            (),
        )
        self.others = [self.items, self.by_time, self.by_host, self.buckets, self.rejected]
        self.schema = schema_table(keyspace)
        self.metadata = Table(
            keyspace,
            "streamgom_notes",
            "owner text, name text, part int, parts int, data blob",
            ("owner", "name"),
            ("part",),
        )

    def for_results(self, description: Description, lookups: LookupTables) -> list[Table]:
        """The tables that these results are written to."""
        payload.refuse_clash(description.schema)
        if "host" in lookups.kinds and not description.columns_for("host"):
            raise ConfigError(
                f"sink.cassandra.lookups has `host`, but {description.job} have no host column"
            )
        wanted = {
            self.main: True,
            self.items: any(plain.is_list(field.type) for field in description.schema),
            self.by_time: "time" in lookups.kinds,
            self.by_host: "host" in lookups.kinds,
            self.buckets: bool(lookups.kinds),
        }
        return [table for table, needed in wanted.items() if needed]

    def migrations(self, settings: CassandraSettings) -> list[str]:
        """Numbered from 1. Add to the end only, and only statements that may be run twice.

        The other tables are optional, and are created in their newest form when first needed.
        """
        return [self.main.create(settings)]

    def record_migration(self, number: int) -> str:
        return f"INSERT INTO {self.schema} (name, migration) VALUES ('{self.name}', {number})"


def schema_table(keyspace: str) -> Table:
    """Each main table's description, and the migrations that it has had."""
    definition = "name text, migration int, description text static"
    return Table(keyspace, "streamgom_schema", definition, ("name",), ("migration",))


def table_name(job: str) -> str:
    return re.sub(r"[^a-z0-9_]", "_", job.lower())[:36]


def create_keyspace(keyspace: str, settings: CassandraSettings, default_copies: int = 3) -> str:
    copies = settings.replication or default_copies
    per_centre = copies if isinstance(copies, dict) else {"replication_factor": copies}
    replication = _literal({"class": "NetworkTopologyStrategy", **per_centre})
    return f'CREATE KEYSPACE IF NOT EXISTS "{keyspace}"\n  WITH replication = {replication}'


def script(description: Description, sink: SinkSettings) -> str:
    """All that streamgom would create in the sink's keyspaces, for an administrator to run."""
    settings, statements = sink.cassandra, []
    for address in map(parse_address, (*sink.to, *sink.choose)):
        if address.kind != "cassandra":
            continue
        tables = Tables(address.name.lower(), address.table or table_name(description.job))
        statements += [create_keyspace(tables.keyspace, settings), tables.schema.create(settings)]
        for number, statement in enumerate(tables.migrations(settings), 1):
            statements += [f"-- Migration {number}\n{statement}", tables.record_migration(number)]
        others = (*tables.for_results(description, LookupTables.of(settings))[1:], tables.rejected)
        statements += [table.create(settings) for table in (*others, tables.metadata)]
    if not statements:
        raise ConfigError(
            'the config names no keyspace; set to = "cassandra://host:port/keyspace" under [sink]'
        )
    return "\n\n".join(f"{statement};" for statement in statements) + "\n"


def _assignments(options: Mapping[str, Any]) -> str:
    return "\n  AND ".join(f"{name} = {_literal(value)}" for name, value in options.items())


def _literal(value: object) -> str:
    if isinstance(value, dict):
        pairs = (f"{_literal(name)}: {_literal(item)}" for name, item in value.items())
        return "{" + ", ".join(pairs) + "}"
    return "'" + value.replace("'", "''") + "'" if isinstance(value, str) else str(value)
