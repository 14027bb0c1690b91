"""Currencies, empty periods, rejected and late lines: the same however the events are cut."""

import random
from collections import defaultdict
from datetime import UTC, datetime, timedelta
from decimal import Decimal
from zoneinfo import ZoneInfo

import pyarrow as pa
import pytest

from streamgom.consumers.group import group
from streamgom.consumers.order import order
from streamgom.formats.money import packed
from streamgom.merge.merger import Merger
from streamgom.model.arrays import concat
from tests.jobs.driving import at_once, from_bytes, from_stored_state, merger_with, to_bytes
from tests.jobs.test_statements import LABELS, events_of, micros, statements
from tests.reference import rows_of

ZONE = "America/Sao_Paulo"


def with_column(events, name, values):
    return events.append_column(name, pa.array(values, pa.int64()))


def plain_books(entries, period, openings, empty_periods):
    """The plain reference. An entry is an account, a time, an amount or `None`, and a currency."""

    def label(time):
        return time.astimezone(ZoneInfo(ZONE)).strftime(LABELS[period])

    first, last = entries[0][1], entries[-1][1]
    hours = range(int((last - first) / timedelta(hours=1)) + 1)
    periods = sorted({label(first + timedelta(hours=hour)) for hour in hours})
    books = defaultdict(lambda: defaultdict(list))
    for book in openings if empty_periods else ():
        books[book][periods[0]] = []
    for account, time, amount, currency in entries:
        books[f"{account}|{currency}"][label(time)].append(amount)
    rows = []
    for book, amounts in books.items():
        balance, rejected, shown = openings.get(book, 0), 0, 0
        for name in periods[periods.index(min(amounts)) :]:
            lines = [amount for amount in amounts[name] if amount is not None]
            balance, rejected = balance + sum(lines), rejected + amounts[name].count(None)
            if lines or empty_periods:
                rows.append((book, name, balance, len(lines) + rejected - shown, rejected))
                shown = rejected
    return sorted(rows)


def in_steps(job, events, steps, chance):
    """As on files, the watermark ends just after the last event."""
    times, merger, results = events["time"].to_pylist(), Merger(job), []
    seeds = job.seeds(times[0], times[-1])
    merger.add(order(group(events if seeds is None else concat([events, seeds]))))
    for watermark in [*sorted(chance.sample(times, steps)), times[-1] + 1]:
        results.append(merger.advance(watermark))
        parts = {name: from_bytes(to_bytes(part)) for name, part in merger.snapshot().items()}
        merger = Merger.restore(job, parts, merger.watermark)
    return sorted(rows_of([*results, merger.close("end")], ids=True), key=lambda row: row["id"])


@pytest.mark.parametrize("empty_periods", [False, True])
@pytest.mark.parametrize("period", ["day", "week", "month"])
def test_books_agree_with_the_plain_reference(period, empty_periods):
    chance, openings = random.Random(period), {"0|USD": 5, "9|EUR": -3, "quiet|USD": 1}
    hours = sorted(chance.choices(range({"day": 500, "week": 3000, "month": 9000}[period]), k=200))
    entries = [
        (
            str(int(chance.expovariate(0.3))),
            datetime(2017, 10, 1, tzinfo=UTC) + timedelta(hours=hour),
            chance.choice([None, *range(-3, 4)]),
            chance.choice(["USD", "USD", "EUR"]),
        )
        for hour in hours
    ]
    settings = {"period": period, "timezone": ZONE, "empty_periods": empty_periods}
    job = statements(**settings, currency="c", opening=openings, mark_rejected=True)
    markers = [1 if amount is None else None for _, _, amount, _ in entries]
    events = with_column(events_of(job, entries), "marker", markers)
    rows = in_steps(job, events, 0, chance)
    assert sorted(
        (f"{r['key']}|{r['currency']}", r["period"], r["closing"], r["events"], r["rejected"])
        for r in rows
    ) == plain_books(entries, period, openings, empty_periods)
    assert len({row["id"] for row in rows}) == len(rows)
    assert in_steps(job, events, 15, chance) == rows


def test_a_quiet_account_gets_each_statement_as_the_watermark_passes_and_none_twice():
    job = statements(empty_periods=True)
    merger = merger_with(job, events_of(job, [("a", "2026-01-05T00:00Z", 1)]))

    def periods(results):
        return results["period"].to_pylist()

    assert periods(merger.advance(micros("2026-03-10T00:00Z"))) == ["2026-01", "2026-02"]
    assert periods(merger.open_results()) == []
    assert periods(merger.close("end")) == ["2026-03"]
    assert periods(merger.close("end")) == []
    assert periods(merger.advance(micros("2026-05-01T00:00Z"))) == ["2026-04"]


def test_a_stream_s_line_in_another_currency_is_left_out_and_marked(caplog):
    job = statements(mark_rejected=True)
    entries = [
        ("a", f"2026-0{month}-05T00:00Z", n) for month, n in [(1, 5), (1, -5), (2, 7), (2, 1)]
    ]
    written = [packed("USD"), None, packed("EUR"), packed("USD")]
    events = with_column(events_of(job, entries), "written_currency", written)
    rows = at_once(job, events)
    assert [(r["closing"], r["events"], r["rejected"]) for r in rows] == [(0, 2, 0), (1, 2, 1)]
    assert "not in their account's currency" in caplog.text
    assert in_steps(job, events, 4, random.Random(0)) == sorted(rows, key=lambda row: row["id"])


def test_a_stream_s_negative_debits_are_said_to_raise_the_balance(caplog):
    job = statements(amount=None, debit="d")
    at_once(job, events_of(job, [("a", "2026-01-05T00:00Z", -5)]))
    assert "set debit_sign" in caplog.text


LATE = [
    ("a", f"2026-02-0{day}T00:00Z", amount) for day, amount in [(1, 1), (2, 2), (3, None), (4, 4)]
]


def late_events(job):
    events = with_column(events_of(job, LATE), "marker", [None, None, 1, None])
    return with_column(events, "own_time", [None, micros("2026-01-09T00:00Z"), None, None])


def test_a_late_line_keeps_its_time_in_the_open_period_also_in_stored_state():
    """The sample was taken after the first three entries."""
    job = statements()
    events = late_events(job)
    (row,) = rows = at_once(job, events)
    assert (row["period"], row["events"], row["closing"]) == ("2026-02", 4, 7)
    assert [f"{line['time']:%m-%d}" for line in row["lines"]] == ["02-01", "01-09", "02-04"]
    assert from_stored_state(job, "statements-state-extras", micros(LATE[3][1]), events[3:]) == rows


def test_a_statement_tells_the_state_after_it():
    job = statements(opening={"a": 10})
    events = events_of(job, [("a", "2026-01-05T00:00Z", 1), ("a", "2026-02-05T00:00Z", 2)])
    january = merger_with(job, events[:1]).close("end")
    resumed = job.resume(january)
    assert resumed.deadlines.tolist() == [micros("2026-02-01T00:00Z") - 1]
    lists = order(group(events[1:]))
    february = job.close(lists.keys, job.advance(lists, resumed.state).state, "end").results
    assert february.select(["opening", "closing"]).to_pylist() == [
        {"opening": Decimal(11), "closing": Decimal(13)}
    ]


@pytest.mark.parametrize(
    "settings", [{"currency": "none"}, {"debit_sign": "negative"}, {"newest_first": False}]
)
def test_waving_a_check_through_keeps_the_ids(settings):
    assert statements(**settings).identity == statements().identity
