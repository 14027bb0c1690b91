"""`[sink]`: where results go."""

from datetime import timedelta
from pathlib import Path
from typing import Any, Literal, Self

from pydantic import Field, PositiveInt, model_validator

from streamgom.config.base import Duration, Names, Settings, Size, Strings
from streamgom.config.kafka import KafkaSettings

Compression = Literal["snappy", "zstd", "lz4", "gzip", "none"]


class CassandraSettings(Settings):
    local_dc: str | None = Field(
        None,
        description="The data centre to talk to. The default is that of the first host to answer, "
        "so set it if the address names hosts of several.",
    )
    replication: PositiveInt | dict[str, PositiveInt] | None = Field(
        None,
        description="Copies in each data centre, or a table such as `{ east = 3, west = 2 }`. "
        "Used only to create the keyspace. The default is 3, or every node where there are fewer.",
    )
    compaction: dict[str, str | int | float | bool] | None = Field(
        None,
        description="The tables' compaction options, as in CQL: `{ class = \"LeveledCompaction"
        'Strategy" }`. The default leaves them to the server.',
    )
    ttl: Duration | None = Field(
        None,
        le=timedelta(days=7000),
        description="How long a row lives after it is written; 0 for ever. A change applies to "
        "rows written from then on. The default leaves the tables as they are.",
    )
    lookups: Names = Field(
        (),
        description="Look-up tables: `time`, and `host` for flows. Each is another copy of every "
        "row (two for `host`). Without one, such a query scans the whole table.",
    )
    bucket: Duration = Field(
        timedelta(hours=1),
        ge=timedelta(minutes=1),
        description="The time that one partition of a look-up table covers. Fixed once rows exist.",
    )
    shards: int = Field(
        8,
        ge=1,
        le=128,
        description="Partitions for each bucket. Too few make huge partitions, which stall "
        "compaction; too many slow reads. Fixed once rows exist.",
    )
    batches: bool = Field(
        True,
        description="Send rows that share their replicas as small unlogged batches. Off, each row "
        "is a request, which takes several times the CPU.",
    )
    concurrency: int = Field(
        64, ge=1, le=1024, description="Requests in flight. Too many make the server time out."
    )
    max_row_size: Size = Field(
        Size(4 << 20),
        ge=Size(1024),
        description="A result with more JSON than this keeps its lists in child rows. It must be "
        "under half of the server's `commitlog_segment_size`.",
    )
    create_schema: bool = Field(
        True,
        description="Create and migrate the keyspace and tables. Off, a missing one is an error, "
        "and `streamgom schema` prints the CQL to run.",
    )
    username: str | None = Field(
        None, description="The role to log in as. The default is `STREAMGOM_CASSANDRA_USERNAME`."
    )
    password_file: Path | None = Field(
        None,
        description="A file that holds the password. Without it, the password is the value of "
        "`STREAMGOM_CASSANDRA_PASSWORD`.",
    )
    tls: bool = Field(
        False,
        description="Encrypt, and check the server's certificate and name. Any of the three files "
        "below turns it on, as does `STREAMGOM_CASSANDRA_TLS=true`.",
    )
    ca_file: Path | None = Field(
        None,
        description="The certificates to trust, in PEM. The default is "
        "`STREAMGOM_CASSANDRA_CA_FILE`, or else the system's.",
    )
    cert_file: Path | None = Field(
        None, description="The client's certificate in PEM, for servers that demand one."
    )
    key_file: Path | None = Field(
        None, description="The client's private key, unless it is in `cert_file`."
    )

    @model_validator(mode="after")
    def _check(self) -> Self:
        for lookup in self.lookups:
            if lookup not in ("time", "host"):
                raise ValueError(f"unknown look-up table {lookup!r}; choose from time, host")
        if self.compaction is not None and "class" not in self.compaction:
            raise ValueError('compaction needs a class, such as "LeveledCompactionStrategy"')
        if self.key_file and not self.cert_file:
            raise ValueError("key_file needs cert_file")
        return self


class SinkSettings(Settings):
    to: Strings = Field((), description="Destinations. Each gets every row.")
    choose: Strings = Field((), description="Destinations of which the cost model picks one.")
    events_to: str | None = Field(
        None,
        description="A folder, bucket or Iceberg table for every event of a session, labelled with "
        "the session's id and its position in it.",
    )
    events_with: Names = Field((), description="The fields that labelled events keep.")
    open_results: bool = Field(
        False,
        description="Show the service's open results in Cassandra until their final rows replace "
        "them. It costs a write each time one changes.",
    )
    file_size: Size = Field(
        Size(128_000_000),
        ge=Size(1024),
        le=1 << 30,
        description="A file is cut when its rows take this much before compression. They wait in "
        "memory until then.",
    )
    file_rows: int = Field(2_500_000, ge=1, description="A file is cut at this many rows.")
    file_age: Duration = Field(
        timedelta(minutes=5),
        gt=timedelta(0),
        description="The service cuts a file when its oldest row has waited this long. A short age "
        "makes many small files, which slow every read.",
    )
    row_group_rows: int | None = Field(
        None,
        ge=1,
        description="Rows in a Parquet row group: few for look-ups, many for scans. The default is "
        "the cost model's choice, or 65,536.",
    )
    page_size: Size | None = Field(
        None,
        ge=Size(1024),
        le=1 << 30,
        description="The size of a Parquet page. The default is the cost model's choice, or 1 MiB.",
    )
    compression: Compression | None = Field(
        None,
        description="The files' codec. Avro has no `lz4`, and takes `snappy` for it. The default "
        "is the cost model's choice, or `snappy`.",
    )
    dictionary: bool | None = Field(
        None,
        description="Whether Parquet stores repeated text once. The default is the cost model's "
        "choice, or yes.",
    )
    cassandra: CassandraSettings = Field(default_factory=CassandraSettings)
    iceberg: dict[str, dict[str, Any]] = Field(
        default_factory=dict,
        repr=False,
        description="A table `[sink.iceberg.NAME]` of PyIceberg's properties, such as `uri` and "
        "`warehouse`, for each catalog. They add to those of PyIceberg's own config.",
    )
    kafka: KafkaSettings = Field(
        default_factory=KafkaSettings,
        description="TLS, SASL, partitions and replication for a kafka:// destination, with the "
        "keys of [kafka]. The brokers and topic come from the address.",
    )

    @model_validator(mode="after")
    def _check(self) -> Self:
        if self.to and self.choose:
            raise ValueError("set `to` (each gets every row) or `choose` (one does), not both")
        if self.events_with and not self.events_to:
            raise ValueError("events_with needs events_to, the folder for labelled events")
        return self
