"""Small made-up traffic, and what its results must be."""

import random
from datetime import UTC, datetime, timedelta

import orjson
import pyarrow as pa

import streamgom
from streamgom.queries.reading import read
from tests.service.deployment import Differences

INPUT = {"format": "json", "key": "client", "time": "time"}
START = datetime(2026, 1, 1, tzinfo=UTC)
HOUR, DAY = 3600, 86_400
#: Sections for `clicks`, with every way in which one event bears on another.
DEFINED = {
    "input": INPUT | {"dedupe": "message"},
    "job": {
        "split_daily": "Europe/Paris",
        "split_on_change": ["campaign"],
        "split_before": "event = 'open'",
        "split_after": "event = 'close'",
        "aggregates": {"last_event": "last(event)", "messages": "list(message)"},
    },
}


def at(second):
    return START + timedelta(seconds=second)


def visits(first, last, seed=0, keys=12, count=600):
    """`(key, second)` in time order. With the default gap, they make sessions of a few events."""
    chance = random.Random(seed)
    seconds = sorted(chance.randrange(first, last) for _ in range(count))
    return [(f"visitor-{chance.randrange(keys):04}", second) for second in seconds]


def clicks(seed):
    """Many share their time or their message."""
    chance = random.Random(seed)
    choices = {
        "message": "abcdef",
        "campaign": [None] * 8 + ["x", "y"],
        "event": ["view"] * 8 + ["open", "close"],
    }
    return [
        (key, second // 600 * 600, {name: chance.choice(some) for name, some in choices.items()})
        for key, second in visits(12 * HOUR, 30 * HOUR, seed, keys=3, count=400)
    ]


def records(events):
    """An event may have a dict of more fields."""
    return [
        orjson.dumps({"client": key, "time": int(at(second).timestamp()), **dict(*more)})
        for key, second, *more in events
    ]


def write(path, events):
    path.write_bytes(b"".join(record + b"\n" for record in records(events)))
    return path


def results_of(events, folder, **job):
    return streamgom.compute({"input": INPUT, "job": job}, write(folder / "all.jsonl", events))


def stored(address):
    return pa.Table.from_batches(read(address))


def assert_holds(address, expected):
    assert Differences.between(expected, stored(address)) == Differences()


def counts(corrected):
    return corrected.added, corrected.changed, corrected.removed, corrected.unchanged


def snapshot(folder):
    """The bytes of every file of results."""
    files = [*folder.rglob("*.parquet"), *folder.rglob("*.avro")]
    return {path: path.read_bytes() for path in files}
