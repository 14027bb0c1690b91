"""Results into their tables. It never reads: a write's timestamp decides which version stays."""

import json
import time
from collections.abc import Iterator, Sequence
from itertools import chain

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from streamgom.config.sink import CassandraSettings
from streamgom.model.arrays import as_arrow, as_numpy, strings, valid_mask
from streamgom.model.events import Int64s
from streamgom.sink import cutting, payload, plain
from streamgom.sink.base import Description
from streamgom.sink.cassandra.batches import MAX_ROWS, FramedBatch, Requests, batches, fixed
from streamgom.sink.cassandra.connection import Connection
from streamgom.sink.cassandra.tables import LONGEST_KEY, LookupTables, Table, Tables
from streamgom.sink.cassandra.timestamps import Timestamps

#: In a payload, the lengths of the lists that are in child rows.
CHILDREN = "_children"
#: How such a payload begins.
WITH_CHILDREN = f'{{"{payload.VERSION_NAME}":{payload.PAYLOAD.version},"{CHILDREN}":'
_ROWS_AT_ONCE = 16_384
#: A host shares its partition key with a bucket and a shard.
_LONGEST_HOST = LONGEST_KEY - 32


class RowWriter:
    def __init__(
        self,
        connection: Connection,
        tables: Tables,
        description: Description,
        lookups: LookupTables,
        settings: CassandraSettings,
        timestamps: Timestamps,
    ) -> None:
        self._connection, self._tables, self._lookups = connection, tables, lookups
        self._hosts = description.columns_for("host") if "host" in lookups.kinds else []
        self._has_items = any(plain.is_list(field.type) for field in description.schema)
        self._settings, self._timestamps = settings, timestamps

    def upsert(self, table: pa.Table, final: bool, floor: int) -> None:
        for first in range(0, len(table), _ROWS_AT_ONCE):
            rows = plain.one_batch(table.slice(first, _ROWS_AT_ONCE))
            stamps = self._timestamps.of_results(rows, final, floor)
            self._send(*self._inserts(rows, final, stamps))

    def correct(self, gone: pa.RecordBatch, old: pa.RecordBatch, new: pa.Table, time: int) -> None:
        """`old` has the hosts of what is stored, so the main table, which gave them, goes last."""

        def stamps(rows: pa.RecordBatch) -> Int64s:
            return self._timestamps.of_correction(as_numpy(rows["start"]), time)

        added = plain.one_batch(new)
        main = [self._deletes(self._tables.main, [gone["key"]], gone, stamps(gone))]
        copies = [*self._time_deletes(gone, stamps(gone)), *self._host_deletes(old, stamps(old))]
        if len(added):
            inserts = self._inserts(added, True, stamps(added) + 1)
            main, copies = main + inserts[:1], copies + inserts[1:]
        self._send(*copies)
        self._connection.write(self._batches(Requests.concat(main), whole_partitions=True))
        for rows in (gone, added):
            self._send(*self._item_deletes(rows, stamps(rows)))

    def put_rejected(self, rows: pa.RecordBatch) -> None:
        numbers = [fixed(as_numpy(rows[name]), ">i8") for name in ("position", "line")]
        record = pc.binary_slice(rows["record"], 0, int(self._settings.max_row_size))
        columns = [rows["file"], *numbers, rows["reason"], record, _now(len(rows))]
        self._send(self._insert(self._tables.rejected, columns))

    def _inserts(self, rows: pa.RecordBatch, final: bool, stamps: Int64s) -> list[Requests]:
        """For the main table, and then for the look-up tables."""
        tables, payloads = self._tables, self._make_fit(rows, payload.encode(rows), stamps)
        finals = fixed(np.full(len(rows), final), "u1")
        row = [_starts(rows), rows["id"], finals, payloads, fixed(stamps, ">i8")]
        inserts = [self._insert(tables.main, [rows["key"], *row])]
        if not self._lookups.kinds:
            return inserts
        filled = np.unique(self._buckets(rows))
        years = filled.astype("datetime64[ms]").astype("datetime64[Y]").astype(np.int64) + 1970
        index = [fixed(years, ">i4"), fixed(filled, ">i8"), _now(len(filled))]
        inserts.append(self._insert(tables.buckets, index))
        copy = [*self._partitions(rows), *row]
        if "time" in self._lookups.kinds:
            inserts.append(self._insert(tables.by_time, copy))
        for hosts, kept in self._hosts_of(rows):
            inserts.append(self._insert(tables.by_host, [hosts, *copy]).filter(kept))
        return inserts

    def _time_deletes(self, rows: pa.RecordBatch, stamps: Int64s) -> Iterator[Requests]:
        if "time" in self._lookups.kinds and len(rows):
            yield self._deletes(self._tables.by_time, self._partitions(rows), rows, stamps)

    def _host_deletes(self, rows: pa.RecordBatch, stamps: Int64s) -> Iterator[Requests]:
        for hosts, kept in self._hosts_of(rows) if len(rows) else ():
            partition = [hosts, *self._partitions(rows)]
            yield self._deletes(self._tables.by_host, partition, rows, stamps).filter(kept)

    def _item_deletes(self, rows: pa.RecordBatch, stamps: Int64s) -> Iterator[Requests]:
        if self._has_items and len(rows):
            yield self._deletes(self._tables.items, [rows["key"]], rows, stamps)

    def _buckets(self, rows: pa.RecordBatch) -> Int64s:
        millis: Int64s = as_numpy(rows["start"]) // 1000
        return millis - millis % self._lookups.bucket_millis

    def _partitions(self, rows: pa.RecordBatch) -> list[pa.Array]:
        """Each row's bucket and shard."""
        shards = _shards(rows["id"], self._lookups.shards)
        return [fixed(self._buckets(rows), ">i8"), fixed(shards, ">i4")]

    def _hosts_of(self, rows: pa.RecordBatch) -> Iterator[tuple[pa.Array, pa.Array]]:
        """Each host column, and which of its values can be a key."""
        for name in self._hosts:
            hosts = rows[name].cast(pa.string())
            fitting = as_numpy(pc.binary_length(hosts)) <= _LONGEST_HOST
            kept = as_arrow(valid_mask(hosts) & fitting)
            yield pc.if_else(kept, hosts, strings([""])[0]), kept

    def _make_fit(self, rows: pa.RecordBatch, payloads: pa.Array, stamps: Int64s) -> pa.Array:
        """Children are written first, so a reader that finds a row finds all of it."""
        large = as_numpy(pc.binary_length(payloads)) > self._settings.max_row_size
        if not large.any():
            return payloads
        parents = [
            self._write_children(rows.slice(number, 1), int(stamps[number]))
            for number in np.flatnonzero(large)
        ]
        return pc.replace_with_mask(payloads, as_arrow(large), strings(parents).cast(payloads.type))

    def _write_children(self, row: pa.RecordBatch, stamp: int) -> str:
        """Returns the payload without them."""
        most, lengths, was_cut = int(self._settings.max_row_size), {}, False
        for field in row.schema:
            if plain.is_list(field.type) and len(items := plain.items_of(row[field.name])[1]):
                lengths[field.name] = count = len(items)
                every, texts = as_arrow(np.zeros(count, np.int64)), payload.encode_values(items)
                if (large := as_numpy(pc.binary_length(texts)) > most).any():
                    cut = [cutting.cut_item(items[n : n + 1], most) for n in np.flatnonzero(large)]
                    texts = pc.replace_with_mask(
                        texts, as_arrow(large), strings(cut).cast(texts.type)
                    )
                    was_cut = True
                parent = [column.take(every) for column in (row["key"], _starts(row), row["id"])]
                place = [strings([field.name]).take(every), fixed(np.arange(count), ">i4")]
                values = [*parent, *place, texts, fixed(np.full(count, stamp), ">i8")]
                self._send(self._insert(self._tables.items, values))
        rest = row.drop_columns(list(lengths))
        text = payload.encode(rest, versioned=False)[0].as_py()
        if was_cut or len(text.encode()) > most:
            text = cutting.cut_row(rest, most, versioned=False)
            cutting.report_cut(self._tables.main, row, "sink.cassandra.max_row_size")
        return f"{WITH_CHILDREN}{json.dumps(lengths)},{text[1:]}"

    def _insert(self, table: Table, values: Sequence[pa.Array]) -> Requests:
        statement = self._connection.prepare(table.insert())
        return Requests.of(statement, values, values[: len(table.partition)])

    def _deletes(
        self, table: Table, partition: list[pa.Array], rows: pa.RecordBatch, stamps: Int64s
    ) -> Requests:
        statement = self._connection.prepare(table.delete(len(partition) + 2))
        values = [fixed(stamps, ">i8"), *partition, _starts(rows), rows["id"]]
        return Requests.of(statement, values, partition)

    def _send(self, *requests: Requests) -> None:
        self._connection.write(chain.from_iterable(map(self._batches, requests)))

    def _batches(self, requests: Requests, whole_partitions: bool = False) -> Iterator[FramedBatch]:
        token_map = self._connection.cluster.metadata.token_map
        max_rows = MAX_ROWS if self._settings.batches else 1
        return batches(requests, self._tables.keyspace, token_map, max_rows, whole_partitions)


def _starts(rows: pa.RecordBatch) -> pa.Array:
    return fixed(as_numpy(rows["start"]) // 1000, ">i8")


def _shards(ids: pa.Array, shards: int) -> Int64s:
    """From the last four characters of the id, which is a hash."""
    tails = pc.binary_slice(ids.cast(pa.binary()), -4).cast(pa.binary(4))
    mixed = np.frombuffer(tails.buffers()[1], "<u4", len(tails)) * np.uint32(0x9E3779B1)
    numbers: Int64s = mixed.astype(np.int64) * shards >> 32
    return numbers


def _now(count: int) -> pa.Array:
    return fixed(np.full(count, time.time_ns() // 1000), ">i8")
