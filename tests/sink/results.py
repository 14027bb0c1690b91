"""Results for the sinks' tests, and ways to read them back."""

import hashlib
from datetime import UTC, datetime, timedelta

import pyarrow as pa
import pyarrow.parquet as pq

from streamgom.config.sink import SinkSettings
from streamgom.model.job import RESULT_COLUMNS
from streamgom.sink.base import Description
from streamgom.sink.output import open_output

MIDNIGHT = datetime(2026, 1, 1, tzinfo=UTC)
DAY = 86_400
SCHEMA = pa.schema(
    [
        *RESULT_COLUMNS,
        ("events", pa.int64()),
        ("closed_by", pa.string()),
        ("referrer", pa.string()),
        ("pages", pa.list_(pa.string())),
    ]
)
SESSIONS = Description("sessions", SCHEMA, {"gap": "30m"}, {})
FLOWS = Description(
    "flows",
    pa.schema(
        [
            *RESULT_COLUMNS,
            ("events", pa.int64()),
            pa.field("orig_h", pa.string(), metadata={"lookup": "host"}),
            pa.field("resp_h", pa.string(), metadata={"lookup": "host"}),
            pa.field("orig_p", pa.int32(), metadata={"lookup": "port"}),
            pa.field("resp_p", pa.int32(), metadata={"lookup": "port"}),
        ]
    ),
    {},
    {},
)


def at(seconds):
    return MIDNIGHT + timedelta(seconds=seconds)


def result(key, seconds=0, events=1, ordinal=0, **columns):
    return {
        "id": hashlib.sha256(f"{key}/{seconds}/{ordinal}".encode()).hexdigest()[:32],
        "key": key,
        "start": at(seconds),
        "end": at(seconds + events - 1),
        "events": events,
        "closed_by": "gap",
        **columns,
    }


def table(results, description=SESSIONS):
    return pa.Table.from_pylist(list(results), schema=description.schema)


def batch(results, description=SESSIONS):
    return pa.RecordBatch.from_pylist(list(results), schema=description.schema)


def many(count, step=1, first=0, keys=97):
    return [result(f"k{n % keys}", first + n * step) for n in range(count)]


def by_id(rows):
    return sorted(rows.to_pylist(), key=lambda row: row["id"])


def run(to, results, *, input_id="a", mode="new", description=SESSIONS, **settings):
    """What a run on files does with its results."""
    destinations = to if isinstance(to, list) else [to]
    with open_output(
        destinations, description, SinkSettings(**settings), input_id=input_id, mode=mode
    ) as output:
        output.write(batch(results, description))


def parquet_files(folder):
    return sorted(folder.rglob("*.parquet"))


def in_parquet(folder):
    """The rows that any other tool finds."""
    files = [pq.ParquetFile(path).read() for path in parquet_files(folder)]
    return by_id(pa.concat_tables(files)) if files else []
