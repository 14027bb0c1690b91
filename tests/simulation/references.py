"""Each job's rows the plain way, with none of its code: sort the events, and walk through them.

An event is a dict of its decoded fields and its `record`. A row has times in microseconds,
and no id.
"""

from decimal import Decimal
from itertools import groupby

import orjson

from streamgom.config.base import micros
from streamgom.model.times import DAY, as_datetime
from tests import reference
from tests.jobs import clickstream
from tests.jobs.plain_flows import plain_flows


def sessions(config, parts):
    job = config.job
    longest = job.max_duration and micros(job.max_duration)
    return [row for part in parts for row in reference.sessions(part, micros(job.gap), longest)]


def defined(config, parts):
    return [_as_configured(row, config) for row in clickstream.sessions(config, _clicks(parts))[0]]


def labelled(config, parts):
    return [
        {"key": event["key"], "time": event["time"], "sku": event.get("sku")}
        | {"position": position, "session": _as_configured(session, config)}
        for event, session, position in clickstream.sessions(config, _clicks(parts))[1]
    ]


def _as_configured(row, config):
    unused = clickstream.AGGREGATES.keys() - config.job.aggregates.keys()
    return {name: value for name, value in row.items() if name not in unused}


def _clicks(parts):
    """From the records themselves, so that no expression is taken on trust."""
    return [
        [
            {"url": "/"}
            | orjson.loads(event["record"])
            | {name: event[name] for name in ("key", "time", "source", "position")}
            for event in part
        ]
        for part in parts
    ]


def flows(packets, config, parts):
    return [row for part in parts for row in plain_flows([packets[e["position"]] for e in part])]


def trails(config, parts):
    rows = []
    for part in parts:
        for events, _ in reference.split_sessions(part, 8 * reference.SECOND):
            for first in range(0, len(events), 5):
                five = events[first : first + 5]
                paths = "".join(event["field_0"] for event in five)
                rows.append(_extent(five) | {"paths": paths})
    return rows


def statements(config, parts):
    """An end closes a period's statement early, and its balance goes on."""
    rows, balances = [], {}
    for part in parts:
        by_day = groupby(reference.in_order(part), lambda e: (e["key"], e["time"] // DAY))
        for (account, _), of_day in by_day:
            events, opening, lines = list(of_day), balances.setdefault(account, Decimal(0)), []
            for event in events:
                balances[account] += event["amount"]
                line = {"time": as_datetime(event["time"]), "amount": event["amount"]}
                lines.append(line | {"balance": balances[account], "path": event["collected_0"]})
            rows.append(
                _extent(events)
                | {"period": lines[0]["time"].date().isoformat(), "lines": lines}
                | {"opening": opening, "closing": balances[account]}
                | {"credits": sum(max(event["amount"], 0) for event in events)}
                | {"debits": sum(max(-event["amount"], 0) for event in events)}
            )
    return rows


def _extent(events):
    first, last = events[0], events[-1]
    return {"key": first["key"], "start": first["time"], "end": last["time"], "events": len(events)}
