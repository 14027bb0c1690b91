"""Sessions the plain way: sort every event, then walk through them.

An event is a dict with `key`, `time` (microseconds), `source` and `position`, and optionally
`order` and the web fields. A session is a dict with `start` and `end` in microseconds.
"""

from itertools import groupby

import pyarrow as pa

SECOND = 1_000_000
EVENT_TYPES = {
    "key": pa.string(),
    "time": pa.int64(),
    "order": pa.binary(),
    "source": pa.int64(),
    "position": pa.int64(),
    "path": pa.string(),
    "status": pa.int64(),
    "bytes": pa.int64(),
    "referrer": pa.string(),
    "user_agent": pa.string(),
    "collected_0": pa.string(),
}


def in_order(events):
    return sorted(
        events, key=lambda e: (e["key"], e["time"], e.get("order", b""), e["source"], e["position"])
    )


def split_sessions(events, gap, max_duration=None):
    """Pairs of a session's events and why it ended."""
    for _, of_key in groupby(in_order(events), lambda event: event["key"]):
        session = []
        for event in of_key:
            if session and event["time"] - session[-1]["time"] > gap:
                yield session, "gap"
                session = []
            if session and max_duration and event["time"] - session[0]["time"] > max_duration:
                yield session, "max_duration"
                session = []
            session.append(event)
        yield session, "gap"


def sessions(events, gap=1800 * SECOND, max_duration=None):
    return [describe(*session) for session in split_sessions(events, gap, max_duration)]


def describe(events, closed_by):
    first, last = events[0], events[-1]
    statuses = [event["status"] for event in events if event.get("status") is not None]
    sizes = [event["bytes"] for event in events if event.get("bytes") is not None]
    return {
        "key": first["key"],
        "start": first["time"],
        "end": last["time"],
        "events": len(events),
        "duration": (last["time"] - first["time"]) / SECOND,
        "closed_by": closed_by,
        "bytes": sum(sizes) if sizes else None,
        "errors": sum(status >= 400 for status in statuses) if statuses else None,
        "entry_page": first.get("path"),
        "exit_page": last.get("path"),
        "referrer": first.get("referrer"),
        "user_agent": first.get("user_agent"),
    }


def event_batch(events):
    """The events as the engine takes them, with the columns that any of them has."""
    names = {"key", "time", "source", "position"}.union(*events)
    schema = pa.schema([column for column in EVENT_TYPES.items() if column[0] in names])
    return pa.RecordBatch.from_pylist(events, schema)


def rows_of(results, *, ids=False):
    """A table, or a list of batches, as dicts like those of `sessions`, by key and start."""
    table = results if isinstance(results, pa.Table) else pa.Table.from_batches(results)
    for name in ("start", "end"):
        table = table.set_column(table.column_names.index(name), name, table[name].cast("int64"))
    table = table.sort_by([(name, "ascending") for name in ("key", "start", "id")])
    return (table if ids else table.drop_columns("id")).to_pylist()
