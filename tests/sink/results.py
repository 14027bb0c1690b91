"""Results for the sinks' tests, and ways to read them back."""

import hashlib
import itertools
from contextlib import closing, contextmanager
from datetime import UTC, date, datetime, time, timedelta
from decimal import Decimal

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from streamgom.config.sink import SinkSettings
from streamgom.model.job import RESULT_COLUMNS, TIMESTAMP
from streamgom.sink.base import Description
from streamgom.sink.cassandra.batches import FramedBatch
from streamgom.sink.destinations import open_sink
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
REJECTS = pa.RecordBatch.from_pylist(
    [{"file": "a.log", "line": 7, "position": 512, "reason": "no time", "record": b'\xff "x"\n'}]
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


def of_every_type():
    """Results of a user's job, with a column of each ordinary type, and nulls in all of them."""
    line = pa.struct([("time", TIMESTAMP), ("amount", pa.decimal128(38, 4)), ("a.b", pa.string())])
    columns = {
        "flag": (pa.bool_(), [True, False]),
        "tiny": (pa.int8(), [-128, 127]),
        "large": (pa.int64(), [-(2**63), 2**63 - 1]),
        "unsigned": (pa.uint64(), [0, 2**64 - 1]),
        "single": (pa.float32(), [0.1, -3e38]),
        "double": (pa.float64(), [0.1 + 0.2, 1e300]),
        "money": (pa.decimal128(38, 2), [Decimal("-0.01"), Decimal("9" * 36 + ".99")]),
        "dust": (pa.decimal128(20, 10), [Decimal("1e-10"), Decimal(0)]),
        "user agent": (pa.string(), ['Tab 8" \\n \\ \n\x00\x1b é 😀 \u2028', ""]),
        "long": (pa.large_string(), ["007", "null"]),
        "raw": (pa.binary(), [b"\xff\x00", b""]),
        "date": (pa.date32(), [date(1, 1, 1), date(2026, 1, 1)]),
        "clock": (pa.time64("us"), [time(23, 59, 59, 999_999), time(0)]),
        "local": (pa.timestamp("ms"), [1, -1]),
        "zoned": (pa.timestamp("s", "Asia/Kathmandu"), [0, 1_767_225_600]),
        "fine": (pa.timestamp("ns", "UTC"), [1_000, 1_767_225_600_000_001_000]),
        "wait": (pa.duration("us"), [1, -5]),
        "label": (pa.dictionary(pa.int32(), pa.string()), ["b", "a"]),
        "nothing": (pa.null(), [None, None]),
        "counts": (pa.list_(pa.int64()), [[], [1, None]]),
        "pair": (pa.list_(pa.float64(), 2), [[1.5, 2], [0, None]]),
        "paths": (pa.large_list(pa.list_(pa.string())), [[["a"], None, []], []]),
        "lines": (pa.list_(line), [[(at(1), Decimal("1.5"), '"'), None], [(None, None, None)]]),
        "first": (line, [(at(2), Decimal(0), "x"), (None, None, None)]),
        "tags": (pa.map_(pa.string(), pa.int32()), [[("a", 1), ("b", None)], []]),
    }
    rows = table(result("k", n) for n in range(3)).select(["id", "key", "start", "end"])
    for name, (kind, values) in columns.items():
        rows = rows.append_column(name, pa.array([values[0], None, values[1]], kind))
    return Description("my.job:Funnel", rows.schema, {}, {}), rows


def put(to, name, results, description=SESSIONS, **settings):
    """What a reducer does with its results, in a process of its own."""
    with closing(open_sink(to, description, SinkSettings(**settings))) as sink:
        sink.put(name, table(results, description))


def in_order(results):
    return sorted(table(results).to_pylist(), key=lambda row: (row["start"], row["id"]))


def connected(address, description=SESSIONS, **settings):
    return closing(open_sink(address, description, SinkSettings(cassandra=settings)))


def sent_by(sink):
    """The batches that it sends from now on."""
    sent = []
    sink._store.connection.session.add_request_init_listener(
        lambda request: isinstance(request.query, FramedBatch) and sent.append(request)
    )
    return sent


class Killed(BaseException):
    pass


@contextmanager
def dying(kind, methods, kill_at):
    """Of the calls of these methods, none succeeds from the one with this number on."""
    steps = itertools.count()

    def mortal(method):
        def attempt(owner, name, *arguments, **options):
            # A lease is renewed by a thread of its own, and lapses in a process that is killed.
            if "lease-" not in str(name) and next(steps) >= kill_at:
                raise Killed
            return method(owner, name, *arguments, **options)

        return attempt

    with pytest.MonkeyPatch.context() as patch:
        for name in methods:
            patch.setattr(kind, name, mortal(getattr(kind, name)))
        yield
