"""Results from the table that suits a selection: by key, by host, by time, or all of them."""

import heapq
import json
from collections.abc import Iterator
from itertools import chain, islice, pairwise
from operator import itemgetter
from typing import Any

import pyarrow as pa
from cassandra.metadata import MAX_LONG, MIN_LONG, Murmur3Token

from streamgom.errors import StateError
from streamgom.model.arrays import as_numpy, strings
from streamgom.model.events import BEFORE_ALL, EARLIEST, LATEST, NEVER
from streamgom.sink import payload
from streamgom.sink.base import Description
from streamgom.sink.cassandra.connection import Connection, Row
from streamgom.sink.cassandra.tables import LONGEST_KEY, LookupTables, Tables
from streamgom.sink.cassandra.writer import CHILDREN, WITH_CHILDREN
from streamgom.sink.selection import Found, Selection, parse_time

_ROWS_AT_ONCE = 4096
_BYTES_AT_ONCE = 32 << 20
_RANGES_IN_FLIGHT = 4
_PARTITIONS_IN_FLIGHT = 32


class RowReader:
    def __init__(self, connection: Connection, tables: Tables, lookups: LookupTables) -> None:
        self._connection, self._tables, self._lookups = connection, tables, lookups

    def read(self, description: Description, selection: Selection) -> Iterator[Found]:
        schema = pa.schema(
            [description.schema.field(name) for name in selection.needed(description)]
        )
        rows, by_start = self._rows(selection)
        texts = (
            self._with_children(row[0], schema) if row[0].startswith(WITH_CHILDREN) else row[0]
            for row in rows
            if row[0] and (row[1] or not selection.final_only)
        )
        while some := _next_texts(texts, min(selection.limit or NEVER, _ROWS_AT_ONCE)):
            found = payload.decode(strings(some), schema)
            # A clustering column keeps only milliseconds.
            floor = int(as_numpy(found["start"])[0]) // 1000 * 1000 if by_start else BEFORE_ALL
            yield Found(found, floor)

    def _rows(self, selection: Selection) -> tuple[Iterator[Row], bool]:
        """Rows that begin with `payload` and `final`, and whether they are in order of start."""
        tables, kinds = self._tables, self._lookups.kinds
        span = [max(selection.since, EARLIEST) // 1000, min(selection.until - 1, LATEST) // 1000]
        within = "AND start >= ? AND start <= ?"
        if selection.key_set is not None:
            cql = f"SELECT payload, final FROM {tables.main} WHERE key = ? {within}"
            keys = [
                key for key in selection.key_set.to_pylist() if 0 < len(key.encode()) <= LONGEST_KEY
            ]
            statements = (self._bind(cql, key, *span) for key in keys)
            partitions = self._connection.each(statements, _PARTITIONS_IN_FLIGHT)
            return chain.from_iterable(partitions), len(keys) <= 1
        in_partition = f"bucket = ? AND shard = ? {within}"
        if selection.host is not None and "host" in kinds:
            cql = f"SELECT payload, final, start FROM {tables.by_host} WHERE host = ? AND "
            return self._by_bucket(cql + in_partition, [selection.host], span), True
        bounded = (selection.since, selection.until) != (BEFORE_ALL, NEVER)
        if "time" in kinds and (bounded or selection.ordered):
            cql = f"SELECT payload, final, start FROM {tables.by_time} WHERE "
            return self._by_bucket(cql + in_partition, [], span), True
        return self._scan(), False

    def _by_bucket(self, cql: str, prefix: list[str], span: list[int]) -> Iterator[Row]:
        index = self._connection.run(f"SELECT bucket FROM {self._tables.buckets}")
        filled = sorted(parse_time(bucket, "bucket") // 1000 for (bucket,) in index)
        width, shards = self._lookups.bucket_millis, self._lookups.shards
        statements = (
            self._bind(cql, *prefix, bucket, shard, *span)
            for bucket in filled
            if span[0] < bucket + width and bucket <= span[1]
            for shard in range(shards)
        )
        partitions = self._connection.each(statements, _PARTITIONS_IN_FLIGHT)
        while bucket := list(islice(partitions, shards)):
            yield from heapq.merge(*bucket, key=itemgetter(2))

    def _scan(self) -> Iterator[Row]:
        """A token range at a time, so that one set of replicas answers each request."""
        cql = f"SELECT payload, final FROM {self._tables.main}"
        token_map = self._connection.cluster.metadata.token_map
        if token_map is None or token_map.token_class is not Murmur3Token:
            return self._connection.rows(self._bind(cql))
        ends = sorted({MIN_LONG, MAX_LONG, *(token.value for token in token_map.ring)})
        cql += " WHERE token(key) > ? AND token(key) <= ?"
        statements = (self._bind(cql, low, high) for low, high in pairwise(ends))
        return chain.from_iterable(self._connection.each(statements, _RANGES_IN_FLIGHT))

    def _with_children(self, text: str, schema: pa.Schema) -> str:
        parent = json.loads(text)
        row = parent["key"], parse_time(parent["start"], "start") // 1000, parent["id"]
        cql = (
            f"SELECT payload FROM {self._tables.items} "
            "WHERE key = ? AND start = ? AND id = ? AND field = ? AND position < ?"
        )
        for name, length in parent[CHILDREN].items():
            if name in schema.names:
                items = [item for (item,) in self._connection.run(cql, *row, name, length)]
                if len(items) != length:
                    raise StateError(
                        f"{self._tables.items} has {len(items):,} of the {length:,} {name} of "
                        f"result {parent['id']}; repair the table, or write the results again"
                    )
                text = f"{text[:-1]},{json.dumps(name)}:[{','.join(items)}]}}"
        return text

    def _bind(self, cql: str, *values: object) -> Any:
        return self._connection.prepare(cql).bind(values)


def _next_texts(texts: Iterator[str], most: int) -> list[str]:
    some, size = [], 0
    for text in texts:
        some.append(text)
        size += len(text)
        if len(some) >= max(most, 256) or size >= _BYTES_AT_ONCE:
            break
    return some
