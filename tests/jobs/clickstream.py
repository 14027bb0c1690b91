"""Random clickstreams and definitions, and their sessions the plain way, with no job's code.

An event is a dict of `key`, `time` in microseconds, `source`, `position` and its JSON fields.
"""

from decimal import Decimal
from itertools import groupby
from zoneinfo import ZoneInfo

from streamgom.model.times import as_datetime
from tests import reference

#: Half a minute before midnight in Paris.
START = 1_767_221_970
LIMIT = 4
STEPS = ("view", "view", "add", "buy")
RULES = {
    "split_daily": "Europe/Paris",
    "split_on_change": ["campaign", "device"],
    "split_before": "event = 'open'",
    "split_after": "event = 'leave' or price > 19",
    "max_duration": "40s",
}
FIELDS = {"campaign": "url_parameter(url, 'c')"}


def fields_of(chance):
    """Those of one event, beside its key and time. Ids repeat, near and far."""
    fields = {
        "id": chance.choice([None, *(f"m{number}" for number in range(12))]),
        "event": chance.choice(["view"] * 8 + ["add", "buy"] * 3 + ["open", "leave", None]),
        "url": chance.choice(["/"] * 8 + ["/?c=a", "/?x=1&c=a", "/?c=b"]),
        "device": chance.choice([None] * 8 + ["phone"] * 4 + ["desk"]),
        "sku": chance.choice([None, *"abcdef"]),
        "price": chance.choice([None, chance.randint(-200, 2000) / 100]),
    }
    return {name: value for name, value in fields.items() if value or chance.random() < 0.5}


def _values(events, name, event=None):
    chosen = (each for each in events if event in (None, each.get("event")))
    return [each[name] for each in chosen if each.get(name) is not None]


def _prices(events, event=None):
    return [Decimal(str(price)) for price in _values(events, "price", event)]


def _or_null(function, values):
    return function(values) if values else None


def _reached(events):
    reached = 0
    for event in events:
        reached += reached < len(STEPS) and event.get("event") == STEPS[reached]
    return reached


#: Each aggregate's expression, and its value from a session's events.
AGGREGATES = {
    "buys": ("count(*) filter (where event = 'buy')", lambda e: len(_values(e, "event", "buy"))),
    "priced": ("count(price)", lambda e: len(_prices(e))),
    "products": ("count(distinct sku)", lambda e: min(len({*_values(e, "sku")}), LIMIT)),
    "paid": ("sum(price) filter (where event = 'buy')", lambda e: _or_null(sum, _prices(e, "buy"))),
    "mean": ("avg(price)", lambda e: _or_null(lambda p: float(sum(p)) / len(p), _prices(e))),
    "least": ("min(price)", lambda e: min(_prices(e), default=None)),
    "most": ("max(price * 2)", lambda e: max((2 * p for p in _prices(e)), default=None)),
    "dear": ("bool_or(price > 15)", lambda e: _or_null(any, [p > 15 for p in _prices(e)])),
    "sound": ("bool_and(price > 0)", lambda e: _or_null(all, [p > 0 for p in _prices(e)])),
    "came_by": ("first(campaign)", lambda e: next(iter(_values(e, "campaign")), None)),
    "last_added": (
        "last(sku) filter (where event = 'add')",
        lambda e: next(reversed(_values(e, "sku", "add")), None),
    ),
    "bought_at": (
        "min(ts) filter (where event = 'buy')",
        lambda e: _or_null(lambda times: as_datetime(times[0]), _values(e, "time", "buy")),
    ),
    "viewed": (
        "list(sku) filter (where event = 'view')",
        lambda e: [each.get("sku") for each in e if each.get("event") == "view"][:LIMIT] or None,
    ),
    "kinds": (
        "list(distinct event)",
        lambda e: list(dict.fromkeys(each.get("event") for each in e))[:LIMIT],
    ),
    "reached": (f"funnel({', '.join(f'event = {step!r}' for step in STEPS)})", _reached),
}


def definition(chance, rules=None):
    """The config's `job` and `input`, with these rules or some at random."""
    rules = [name for name in RULES if chance.random() < 0.5] if rules is None else rules
    job = {"gap": "12s", "aggregate_limit": LIMIT} | {name: RULES[name] for name in rules}
    job["aggregates"] = {name: text for name, (text, _) in AGGREGATES.items()}
    return {"job": job, "input": {"key": "user", "time": "ts", "fields": FIELDS}}


def sessions(config, parts):
    """The rows, and each event with its session's row and its position there.

    An end of the input lies between two parts: it closes sessions, and forgets no `dedupe` value.
    """
    rows, labelled, seen = [], [], {}
    gap = config.job.gap.total_seconds() * reference.SECOND
    for part in parts:
        events = [event | {"campaign": _campaign(event)} for event in reference.in_order(part)]
        if config.input.dedupe:
            events = [event for event in events if not _is_duplicate(event, seen, gap)]
        for _, of_key in groupby(events, lambda event: event["key"]):
            for session, closed_by in _split(of_key, config.job, gap):
                own = {name: value(session) for name, (_, value) in AGGREGATES.items()}
                rows.append(reference.describe(session, closed_by) | own)
                labelled += [(event, rows[-1], n) for n, event in enumerate(session, 1)]
    return rows, labelled


def _campaign(event):
    return event["url"][-1] if "c=" in event["url"] else None


def _is_duplicate(event, seen, gap):
    if event.get("id") is None:
        return False
    counted = seen.get((event["key"], event["id"]))
    if counted is not None and event["time"] - counted <= gap:
        return True
    seen[event["key"], event["id"]] = event["time"]
    return False


def _split(events, job, gap):
    session = []
    for event in events:
        if session and (reason := _why_it_ends(session, event, job, gap)):
            yield session, reason
            session = []
        session.append(event)
        if job.split_after and (event.get("event") == "leave" or (event.get("price") or 0) > 19):
            yield session, "split"
            session = []
    if session:
        yield session, "gap"


def _why_it_ends(session, event, job, gap):
    def day(event):
        return as_datetime(event["time"]).astimezone(ZoneInfo(job.split_daily)).date()

    if event["time"] - session[-1]["time"] > gap:
        return "gap"
    if job.split_daily and day(event) != day(session[-1]):
        return "split"
    if job.split_before and event.get("event") == "open":
        return "split"
    for name in job.split_on_change:
        earlier = _values(session, name)
        if earlier and event.get(name) not in (None, earlier[-1]):
            return "split"
    longest = job.max_duration and job.max_duration.total_seconds() * reference.SECOND
    return "max_duration" if longest and event["time"] - session[0]["time"] > longest else None
