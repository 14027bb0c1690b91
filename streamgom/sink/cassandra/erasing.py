"""What an erasure removes beside a key's results."""

from collections.abc import Collection, Container
from itertools import islice

import orjson

from streamgom.model.arrays import strings
from streamgom.sink.cassandra.connection import Connection
from streamgom.sink.cassandra.tables import LONGEST_KEY, Table, Tables
from streamgom.sink.corrections import Mentions

_RECORDS_AT_ONCE = 1000


def erase_traces(
    connection: Connection,
    tables: Tables,
    existing: Container[str],
    keys: Collection[str],
    time: int,
) -> None:
    wanted = {key for key in keys if 0 < len(key.encode()) <= LONGEST_KEY}
    # It hides whatever a stale reducer still writes, and no result that starts after `time`.
    for table in (tables.main, tables.items):
        if table.name in existing:
            delete = connection.prepare(table.delete(1))
            connection.write(delete.bind((time, key)) for key in wanted)
    # A writer that was killed may have left copies whose row is not in the main table.
    for table in (tables.by_time, tables.by_host):
        if table.name in existing:
            cql = f"SELECT payload, WRITETIME(payload), {', '.join(table.primary_key)} FROM {table}"
            delete = connection.prepare(table.delete())
            connection.write(
                delete.bind((max(time, written), *place))
                for text, written, *place in connection.rows(connection.prepare(cql).bind(()))
                if text and orjson.loads(text)["key"] in wanted
            )


def erase_rejected(connection: Connection, table: Table, mentions: Mentions, dry_run: bool) -> int:
    cql = f"SELECT WRITETIME(record), file, position, record, reason FROM {table}"
    records, delete = connection.rows(connection.prepare(cql).bind(())), table.delete()
    count = 0
    while some := list(islice(records, _RECORDS_AT_ONCE)):
        texts = [f"{row[3].decode(errors='backslashreplace')}\n{row[4]}" for row in some]
        found = [row for row, hit in zip(some, mentions.among(strings(texts)), strict=True) if hit]
        count += len(found)
        if not dry_run:
            connection.write(connection.prepare(delete).bind(row[:3]) for row in found)
    return count
