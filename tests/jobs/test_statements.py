import json
import random
from datetime import UTC, datetime, timedelta
from decimal import Decimal, localcontext
from itertools import groupby, pairwise
from zoneinfo import ZoneInfo

import pyarrow as pa
import pytest

import streamgom
from streamgom.consumers.group import group
from streamgom.consumers.order import order
from streamgom.errors import ConfigError, InputError
from streamgom.jobs.statements.sums import to_decimals, to_limbs
from streamgom.merge.merger import Merger
from tests.jobs.driving import (
    at_once,
    from_stored_state,
    in_pieces,
    job_of,
    merger_with,
    without_ids,
)
from tests.reference import rows_of

EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
LABELS = {"day": "%Y-%m-%d", "week": "%G-W%V", "month": "%Y-%m"}


def micros(time):
    time = datetime.fromisoformat(time) if isinstance(time, str) else time
    return (time - EPOCH) // timedelta(microseconds=1)


def statements(**settings):
    return job_of(kind="statements", **({"amount": "a"} | settings))


def events_of(job, entries):
    """An entry is an account, a time, and then a value for each of the job's fields."""
    keys, times, *values = zip(*entries, strict=True)
    columns = {"key": keys, "time": [micros(time) for time in times]}
    columns |= {"source": [0] * len(keys), "position": list(range(len(keys)))}
    for field, column in zip(job.fields, values, strict=True):
        columns[field.name] = pa.array([v if v is None else str(v) for v in column]).cast(
            field.type
        )
    return pa.record_batch(columns)


def plain_statements(entries, period, zone, openings):
    """The plain reference. An entry is an account, a time, a credit and a debit."""

    def label(entry):
        return entry[1].astimezone(ZoneInfo(zone)).strftime(LABELS[period])

    balances, rows = dict(openings), []
    ordered = sorted(entries, key=lambda entry: entry[:2])
    for (account, name), of_period in groupby(ordered, lambda entry: (entry[0], label(entry))):
        opening, own, lines = balances.setdefault(account, 0), list(of_period), []
        for _, time, credit, debit in own:
            balances[account] += credit - debit
            lines.append({"time": time, "amount": credit - debit, "balance": balances[account]})
        rows.append(
            {"key": account, "start": micros(own[0][1]), "end": micros(own[-1][1]), "period": name}
            | {"events": len(own), "opening": opening, "closing": balances[account], "lines": lines}
            | {"credits": sum(e[2] for e in own), "debits": sum(e[3] for e in own)}
        )
    return rows


@pytest.mark.parametrize(
    ("form", "period", "zone"),
    [
        ({"amount": "a"}, "month", "UTC"),
        ({"amount": "a * b"}, "week", "Pacific/Kiritimati"),
        ({"amount": None, "credit": "c", "debit": "d"}, "day", "America/Sao_Paulo"),
    ],
)
def test_statements_agree_with_the_plain_reference_whole_and_in_pieces(form, period, zone):
    chance, openings = random.Random(period), {"0": Decimal("-12.5"), "1": Decimal(10**20)}
    job = statements(**form, period=period, timezone=zone, opening=openings)
    digits, given, plain = job.fields[0].type.precision, [], []
    with localcontext(prec=60):
        for _ in range(1500):
            account = str(int(chance.expovariate(0.3)))
            time = datetime(2017, 10, 1, tzinfo=UTC) + timedelta(hours=chance.randrange(3600))
            size = 10 ** chance.choice([3, 10, digits])
            values = [Decimal(chance.randrange(1 - size, size)) / 10**4 for _ in job.fields]
            if form["amount"]:
                amount = values[0] * (values[1] if len(values) > 1 else 1)
                plain.append((account, time, max(amount, 0), max(-amount, 0)))
            else:
                values[chance.randrange(2)] = chance.choice([None, 5])
                plain.append((account, time, values[0] or 0, values[1] or 0))
            given.append((account, time, *values))
        wanted = plain_statements(plain, period, zone, openings)
    events = events_of(job, given)
    rows = at_once(job, events)
    assert without_ids(rows) == wanted
    assert in_pieces(job, events, 30) == rows


@pytest.mark.parametrize(
    ("zone", "period", "boundary", "labels"),
    [
        ("Asia/Kathmandu", "month", "2026-01-31T18:15Z", ["2026-01", "2026-02"]),
        ("Europe/London", "day", "2050-07-01T23:00Z", ["2050-07-01", "2050-07-02"]),
        ("America/Sao_Paulo", "day", "2017-10-15T03:00Z", ["2017-10-14", "2017-10-15"]),
        ("America/Havana", "day", "2025-11-02T04:00Z", ["2025-11-01", "2025-11-02"]),
        ("Pacific/Apia", "day", "2011-12-30T10:00Z", ["2011-12-29", "2011-12-31"]),
        ("UTC", "week", "2021-01-04T00:00Z", ["2020-W53", "2021-W01"]),
        ("UTC", "week", "0001-01-08T00:00Z", ["0001-W01", "0001-W02"]),
        ("UTC", "month", "9999-12-01T00:00Z", ["9999-11", "9999-12"]),
    ],
    ids=["odd", "future", "no_midnight", "two_midnights", "no_day", "iso_year", "first", "last"],
)
def test_a_statement_is_finished_at_local_midnight_and_no_sooner(zone, period, boundary, labels):
    job, midnight = statements(period=period, timezone=zone), datetime.fromisoformat(boundary)
    entries = [("a", midnight - timedelta(microseconds=1), 1), ("a", midnight, 2)]
    merger = merger_with(job, events_of(job, entries))
    assert not len(merger.advance(micros(midnight) - 1))
    results = [merger.advance(micros(midnight)), merger.close("end")]
    assert [part.column("period").to_pylist() for part in results] == [labels[:1], labels[1:]]


def test_a_balance_is_carried_through_silence_and_past_the_end_of_the_input():
    job = statements(opening={"a": 5, "b": 5})
    entries = [("a", "2026-01-05T00:00Z", 1), ("b", "2026-01-05T00:00Z", -5)]
    merger = merger_with(job, events_of(job, entries))
    results = [merger.close("end"), merger.close("end")]
    merger.add(order(group(events_of(job, [entries[0], ("b", "2026-09-01T00:00Z", 2)]))))
    rows = rows_of([*results, merger.close("end")], ids=True)
    balances = sorted((row["key"], row["opening"], row["closing"]) for row in rows)
    assert balances == [("a", 5, 6), ("a", 6, 7), ("b", 0, 2), ("b", 5, 0)]
    assert len({row["id"] for row in rows}) == 4


def test_the_lines_of_a_busy_account_are_not_copied_at_every_step(monkeypatch):
    job, count, copied = statements(), 20_000, []
    events = events_of(job, [("a", EPOCH + timedelta(seconds=n), 1) for n in range(count)])
    advance, merger = job.advance, Merger(job)

    def counting(lists, state):
        copied.append(len(state.column("entries").flatten()))
        return advance(lists, state)

    monkeypatch.setattr(job, "advance", counting)
    for first in range(0, count, 100):
        merger.add(order(group(events.take(list(range(first, first + 100))))))
        merger.advance((first + 100) * 10**6)
    assert merger.open_results().column("closing").to_pylist() == [count]
    assert sum(copied) < 20 * count  # at every step it would be 100 times


def test_a_sum_past_38_digits_is_an_error_and_does_not_wrap():
    money = pa.decimal128(38, 0)
    with pytest.raises(InputError, match="outgrown 38 digits"):
        to_decimals(to_limbs(pa.array([9 * 10**37], money)) * 4, money)


def test_a_csv_file_gives_exact_lines_and_a_number_that_would_need_rounding_is_rejected(tmp_path):
    path = tmp_path / "bank.csv"
    path.write_text(
        "account,time,out,in,memo\n"
        "a,2026-01-02 10:00:00,,0.10,Interest\n"
        "a,2026-01-03 10:00:00,,0.20,\n"
        "a,2026-01-04 10:00:00,0.001,,Dust\n"
        'a,2026-01-05 10:00:00,1.00,,"Fee, monthly"\n'
    )
    columns = {"key": "account", "time": "time", "debit": "out", "credit": "in", "collect": "memo"}
    with pytest.warns(streamgom.InputWarning):
        (row,) = streamgom.statements(path, **columns, decimals=2).to_pylist()
    assert [(str(line["balance"]), line["memo"]) for line in row["lines"]] == [
        ("0.10", "Interest"),
        ("0.30", None),
        ("-0.70", "Fee, monthly"),
    ]


@pytest.mark.filterwarnings("ignore::streamgom.InputWarning")
def test_the_statements_of_a_real_shop_add_up_to_its_total(corpus):
    cases = json.loads((corpus / "logs/cases.json").read_text())
    (case,) = (case for case in cases if "amount_total" in case)
    options = {name: case[name] for name in ("key", "time", "amount")}
    rows = streamgom.statements(corpus / "logs" / case["file"], **options).to_pylist()
    assert (len(rows), sum(row["events"] for row in rows)) == (case["keys"], case["events"])
    assert sum(row["closing"] for row in rows) == Decimal(case["amount_total"])
    assert sum(row["credits"] - row["debits"] for row in rows) == Decimal(case["amount_total"])
    assert all(a["time"] <= b["time"] for row in rows for a, b in pairwise(row["lines"]))


@pytest.mark.parametrize(
    "text",
    [
        "a,1.50\nb c,-2\n",
        '\ufeffaccount,balance\r\n\r\n"a", +1.5\r\nb c,-2.00,\r\n,\r\n',
        "Account;Opening balance\na;1.5\nb c;-2",
        "a\t1.5\nb c\t-2\n",
        "Balance,Account\n1.5,a\n-2,b c\n",
        "account,limit,balance,note\na,100,1.5,new\nb c,100,-2\n",
        "sep=;\na;1,50\nb c;-2,00\n",
        "Opening balances, May\n\n,Account,Balance\n,a,1.5\n,b c,(2.00)\n",
        "Saldenliste\nKonto|Saldo\na|1,5\nb c|2-\n",
        ",name,account,balance\n0,Ann,a,1.5\n1,Bo,b c,\u22122\n",
    ],
)
def test_opening_balances_are_read_however_they_were_saved(tmp_path, text):
    path = tmp_path / "opening.csv"
    path.write_bytes(text.encode())
    assert statements(opening=path).identity == statements(opening={"b c": -2, "a": 1.5}).identity
    assert statements(opening=path).identity != statements(opening={"a": 1.5}).identity


@pytest.mark.parametrize("balance", ["1,234,567.50", "1.234.567,5", "1 234 567,50", "12,34,567.5"])
def test_an_opening_balance_may_have_its_digits_in_groups(tmp_path, balance):
    (path := tmp_path / "opening.csv").write_text(f'a,"{balance}"')
    assert statements(opening=path).identity == statements(opening={"a": "1234567.5"}).identity


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("a,1\nb,1,234.50\n", "line 2: expected an account and a balance"),
        ("A1,EUR 5\nA2,3\n", "line 1: expected an account and a balance"),
        ("account,balance\nann,n/a\nbo,3\n", "line 2: expected an account and a balance"),
        ("a;1,5\nb;2.5\n", "line 2 has a decimal point and line 1 a decimal comma"),
        ("a;7\nb;1.234\n", "line 2: the mark in '1.234' may stand for decimals or for thousands"),
        ('a,"1,234"\n', "decimals or for thousands"),
        ("a,1\n\na,2\n", "line 3: account 'a' is listed twice"),
        ("", "the file is empty"),
        ("account,balance\n\n", "a header and no balance"),
        ("account,old,new\na,1,2\n", "must have `balance` in its name"),
        ("a,0.00001\n", "more than 4 decimal places"),
    ],
)
def test_doubtful_opening_balances_are_refused(tmp_path, text, message):
    (tmp_path / "opening.csv").write_text(text)
    with pytest.raises(ConfigError, match=message):
        statements(opening=str(tmp_path / "opening.csv"))


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"amount": None}, "give either `amount`, or `debit` and `credit`"),
        ({"debit": "d"}, "give either `amount`, or `debit` and `credit`"),
        ({"amount": "a*b*c"}, "neither a field nor a product of two"),
        ({"timezone": "Europe"}, "unknown time zone 'Europe'"),
        ({"opening": "missing.csv"}, "missing.csv: No such file"),
        ({"opening": "1,250.00"}, "neither a file nor a number like -1234.50"),
        ({"opening": {"a": "1e40"}}, "too large"),
        ({"collect": "balance"}, "already has a column 'balance'"),
    ],
)
def test_wrong_settings_name_the_cause(settings, message):
    with pytest.raises(ConfigError, match=message):
        statements(**settings)


STORED_ENTRIES = [("a", f"2026-01-0{day}T00:00Z", day, f"Line {day}") for day in (1, 2, 3)]


def test_the_state_that_version_1_stored_is_carried_on():
    """The sample was taken after the first two entries."""
    job = statements(collect="memo", opening={"a": 10})
    events = events_of(job, STORED_ENTRIES)
    rows = from_stored_state(job, "statements-state-v1", micros("2026-01-03T00:00Z"), events[2:])
    assert rows == at_once(job, events)
