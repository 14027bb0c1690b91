"""Results into their tables. It never reads: a write's timestamp decides which version stays."""

import json
import time
from collections.abc import Iterator, Sequence
from itertools import chain

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from streamgom.config.sink import CassandraSettings
from streamgom.errors import StateError
from streamgom.model.arrays import as_arrow, as_numpy, strings, valid_mask
from streamgom.model.events import Int64s
from streamgom.model.times import show_time
from streamgom.sink import payload, plain
from streamgom.sink.base import Description, Sink
from streamgom.sink.cassandra.batches import MAX_ROWS, FramedBatch, batches, fixed
from streamgom.sink.cassandra.connection import Connection
from streamgom.sink.cassandra.tables import Lookups, Table, Tables

#: In a payload, the lengths of the lists that are in child rows.
CHILDREN = "_children"
#: How such a payload begins.
WITH_CHILDREN = f'{{"{payload.VERSION_NAME}":{payload.PAYLOAD.version},"{CHILDREN}":'
_ROWS_AT_ONCE = 16_384


class CassandraSink(Sink):
    def __init__(
        self,
        connection: Connection,
        tables: Tables,
        description: Description,
        lookups: Lookups,
        settings: CassandraSettings,
    ) -> None:
        self._connection, self._tables, self._lookups = connection, tables, lookups
        self._hosts = description.columns_for("host") if "host" in lookups.kinds else []
        self._settings = settings

    def put(self, name: str, rows: pa.Table) -> None:
        self._write(rows, final=True)

    def put_open(self, rows: pa.Table) -> None:
        self._write(rows, final=False)

    def put_rejected(self, rows: pa.Table) -> None:
        rows = plain.one_batch(rows)
        numbers = [fixed(as_numpy(rows[name]), ">i8") for name in ("position", "line")]
        columns = [rows["file"], *numbers, rows["reason"], rows["record"], _now(len(rows))]
        self._connection.write(self._inserts(self._tables.rejected, columns))

    def close(self) -> None:
        self._connection.close()

    def _write(self, table: pa.Table, final: bool) -> None:
        for first in range(0, len(table), _ROWS_AT_ONCE):
            rows = plain.one_batch(table.slice(first, _ROWS_AT_ONCE))
            millis, versions = as_numpy(rows["start"]) // 1000, _versions(rows, final)
            payloads = self._move_out_large_lists(rows, payload.encode(rows), versions)
            finals = fixed(np.full(len(rows), final), "u1")
            row = [fixed(millis, ">i8"), rows["id"], finals, payloads, fixed(versions, ">i8")]
            main = self._inserts(self._tables.main, [rows["key"], *row])
            self._connection.write(chain(main, self._lookup_inserts(rows, millis, row)))

    def _lookup_inserts(
        self, rows: pa.RecordBatch, millis: Int64s, row: list[pa.Array]
    ) -> Iterator[FramedBatch]:
        if not self._lookups.kinds:
            return
        buckets = millis - millis % self._lookups.bucket_millis
        filled = np.unique(buckets)
        years = filled.astype("datetime64[ms]").astype("datetime64[Y]").astype(np.int64) + 1970
        index = [fixed(years, ">i4"), fixed(filled, ">i8"), _now(len(filled))]
        yield from self._inserts(self._tables.buckets, index)
        placed = [fixed(buckets, ">i8"), fixed(_shards(rows["id"], self._lookups.shards), ">i4")]
        if "time" in self._lookups.kinds:
            yield from self._inserts(self._tables.by_time, [*placed, *row])
        for name in self._hosts:
            hosts = rows[name].cast(pa.string())
            columns = [column.filter(hosts.is_valid()) for column in (hosts, *placed, *row)]
            yield from self._inserts(self._tables.by_host, columns)

    def _move_out_large_lists(
        self, rows: pa.RecordBatch, payloads: pa.Array, versions: Int64s
    ) -> pa.Array:
        """Children are written first, so a reader that finds a row finds all of it."""
        large = as_numpy(pc.binary_length(payloads)) > self._settings.max_row_size
        if not large.any():
            return payloads
        parents = [
            self._write_children(rows.slice(number, 1), int(versions[number]))
            for number in np.flatnonzero(large)
        ]
        return pc.replace_with_mask(payloads, as_arrow(large), strings(parents).cast(payloads.type))

    def _write_children(self, row: pa.RecordBatch, version: int) -> str:
        """Returns the payload without them."""
        lengths = {}
        for field in row.schema:
            if plain.is_list(field.type) and len(items := plain.items_of(row[field.name])[1]):
                lengths[field.name] = count = len(items)
                every = as_arrow(np.zeros(count, np.int64))
                columns = [
                    row["key"].take(every),
                    fixed(np.full(count, as_numpy(row["start"])[0] // 1000), ">i8"),
                    row["id"].take(every),
                    strings([field.name]).take(every),
                    fixed(np.arange(count), ">i4"),
                    self._fitting(payload.encode_values(items), row),
                    fixed(np.full(count, version), ">i8"),
                ]
                self._connection.write(self._inserts(self._tables.items, columns))
        rest = self._fitting(payload.encode(row.drop_columns(list(lengths)), versioned=False), row)
        return f"{WITH_CHILDREN}{json.dumps(lengths)},{rest[0].as_py()[1:]}"

    def _fitting(self, payloads: pa.Array, row: pa.RecordBatch) -> pa.Array:
        if (size := pc.max(pc.binary_length(payloads)).as_py()) > self._settings.max_row_size:
            raise StateError(
                f"{self._tables.main}: the result for {row['key'][0].as_py()[:100]!r} at "
                f"{show_time(int(as_numpy(row['start'])[0]))} has {size:,} bytes that are not "
                "in a list, so they cannot be split; raise sink.cassandra.max_row_size"
            )
        return payloads

    def _inserts(self, table: Table, columns: Sequence[pa.Array]) -> Iterator[FramedBatch]:
        insert, metadata = (
            self._connection.prepare(table.insert()),
            self._connection.cluster.metadata,
        )
        max_rows = MAX_ROWS if self._settings.batches else 1
        return batches(insert, columns, len(table.partition), metadata, max_rows)


def _versions(rows: pa.RecordBatch, final: bool) -> Int64s:
    """Write timestamps that grow as a result does, so that a stale or repeated write never wins."""
    starts: Int64s = as_numpy(rows["start"])
    if "events" in rows.schema.names and pa.types.is_integer(rows["events"].type):
        events: Int64s = as_numpy(rows["events"].cast(pa.int64())) * valid_mask(rows["events"])
        return starts + 2 * events + int(final)
    ends: Int64s = np.maximum(starts, as_numpy(rows["end"]))
    return ends + int(final)


def _shards(ids: pa.Array, shards: int) -> Int64s:
    """From the last four characters of the id, which is a hash."""
    tails = pc.binary_slice(ids.cast(pa.binary()), -4).cast(pa.binary(4))
    mixed = np.frombuffer(tails.buffers()[1], "<u4", len(tails)) * np.uint32(0x9E3779B1)
    numbers: Int64s = mixed.astype(np.int64) * shards >> 32
    return numbers


def _now(count: int) -> pa.Array:
    return fixed(np.full(count, time.time_ns() // 1000), ">i8")
