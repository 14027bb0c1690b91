"""Ledgers as banks export them: never wrong money in silence."""

import gzip
from dataclasses import replace
from decimal import Decimal

import orjson
import pyarrow as pa
import pytest

import streamgom
from streamgom.config import parse_config
from streamgom.errors import ConfigError, InputError, InputWarning
from streamgom.formats.decoders import decoder_for
from streamgom.formats.files import open_files
from streamgom.jobs import build_job
from tests.formats.reading import as_records

FIELDS = {"key": "account", "time": "date"}


def table(header, *rows):
    """Rows are of account A1, a day apart, unless they begin with their own account and date."""
    width = header.count(";") + 1
    lines = [
        row if row.count(";") >= width else f"A1;2026-01-{day:02};{row}"
        for day, row in enumerate(rows, 15)
    ]
    return "\n".join([f"account;date;{header}", *lines, ""])


@pytest.fixture
def run(tmp_path):
    def statements(*texts, **options):
        paths = [tmp_path / f"{number}.csv" for number in range(len(texts))]
        for path, text in zip(paths, texts, strict=True):
            path.write_text(text)
        amount = {} if {"debit", "credit"} & set(options) else {"amount": "amount"}
        return streamgom.statements(paths, **FIELDS | amount | options).to_pylist()

    return statements


def column(rows, name):
    return [row[name] for row in rows]


def balances(rows):
    return [line["balance"] for row in rows for line in row["lines"]]


def totals(rows):
    (row,) = rows
    return [f"{row[name]:.2f}" for name in ("credits", "debits", "closing")]


WAGES = ["2000.00", "1239.56", "760.44"]


def read_amount(text, decimal="."):
    """The number and the currency, as the service would read them."""
    job = {"kind": "statements", "amount": "a", "currency": "a"}
    config = parse_config({"job": job, "input": {"time": "t", "decimal": decimal}})
    decoder = decoder_for(None, config.input, build_job(config).fields)
    record = b'{"t":"2026-01-15","a":"%b"}' % text.encode(errors="surrogateescape")
    # Many equal records take the scanner's short cut.
    events = decoder.decode(as_records([record] * 80), 0).events.to_pylist()
    return {(event["amount"], event["currency"]) for event in events}


@pytest.mark.parametrize(
    ("text", "number", "currency"),
    [
        ("-1,200.50", "-1200.5", None),
        ("+5", "5", None),
        ("-$1,200.50", "-1200.5", "$"),
        ("$-.50", "-0.5", "$"),
        ("(€12.00)", "-12", "EUR"),
        ("12.00-", "-12", None),
        ("12.- Fr.", "12", "Fr"),
        ("usd 12", "12", "USD"),
        ("12CHF", "12", "CHF"),
        ("$10 CAD", "10", "CAD"),
        ("R$\u00a0\u22125", "-5", "BRL"),
        ("Rs.50", "50", "Rs"),
        ("₹1,23,456.00 Cr.", "123456", "INR"),
        ("5\u202fzł", "5", "PLN"),
        ("\u200f₪ 7", "7", "ILS"),
        ("1000円", "1000", "JPY"),
        ("5.00 DR", "-5", None),
        ("-5.00dr", "-5", None),
        ("CR £5", "5", "GBP"),
        ("5.00 D", "-5", None),
    ],
)
def test_an_amount_is_read_with_its_sign_and_currency(text, number, currency):
    assert read_amount(text) == {(Decimal(number), currency)}


def test_a_space_that_has_lost_its_last_byte_takes_no_digit_with_it():
    assert read_amount("-\udce2\udc8022") == set()


def test_a_dash_for_the_cents_is_no_minus():
    assert read_amount("1.200,- €", decimal=",") == {(1200, "EUR")}


@pytest.mark.parametrize(
    "text", ["10K", "10 PCS", "5%", "€10 USD", "-5 CR", "5 CR DR", "--5", "(5", "USD", "1 2 EUR"]
)
def test_an_amount_that_could_mean_something_else_is_rejected(text):
    assert read_amount(text) == set()


@pytest.mark.parametrize(
    ("header", "rows", "options"),
    [
        ("amount", ["2,000.00 CR", "5.00 DR", "1,234.56 DR"], {}),
        ("amount", ["2,000.00", "5.00 DR", "1,234.56 DR"], {}),
        ("amount", ["2,000.00 CR", "5.00", "1,234.56"], {"debit_sign": "positive"}),
        ("amount", ["-2000.00", "5.00", "1234.56"], {"debit_sign": "positive"}),
        ("amount;s", ["2.000,00;H", "5,00;S", "1.234,56;S"], {"side": "s"}),
        ("amount;s", ["2000,00;Bij", "5,00;Af", "1234,56; af "], {"side": "s"}),
        ("amount;s", ["2000.00;CREDIT", "-5.00;DEBIT", "-1234.56;DEBIT"], {"side": "s"}),
        ("amount;s", ["2000.00;Crédit", "5.00;DÉBIT", "1234.56;DBIT"], {"side": "s"}),
        ("d;c", [";2000.00", "-5.00;", "-1234.56;"], {"debit_sign": "negative"}),
        ("d;c", [";2000.00 Cr", "5.00 Dr;", "1234.56 Dr;"], {}),
    ],
)
def test_every_way_to_write_a_debit_gives_the_same_money(run, header, rows, options):
    columns = {"debit": "d", "credit": "c"} if header == "d;c" else {}
    assert totals(run(table(header, *rows), **options, **columns)) == WAGES


@pytest.mark.parametrize(
    ("header", "rows", "options", "message"),
    [
        ("d;c", [";9", "-5;", "(1);"], {"debit": "d", "credit": "c"}, "all debits in 'd' are neg"),
        ("d;c", ["2;", "-5;", "-1;"], {"debit": "d"}, "most debits"),
        ("amount", ["9 CR", "5"], {}, "none as a debit"),
        ("amount;s", ["9;D", "-5;D"], {"side": "s"}, "may be reversals"),
        ("amount;Dr/Cr", ["9;Cr", "5;Dr"], {}, "--side 'dr_cr'"),
        ("amount;Type", ["9;Deposit", "5;Withdrawal"], {}, "--side 'type'"),
        ("amount;Direction", ["9;+", "5;-"], {}, "--side 'direction'"),
    ],
)
def test_debits_that_could_go_either_way_are_refused(run, header, rows, options, message):
    with pytest.raises(InputError, match=f"0.csv: .*{message}.*--debit-sign"):
        run(table(header, *rows), **options)
    assert run(table(header, *rows), **options, debit_sign="positive")


@pytest.mark.parametrize(
    "lines", [("9;credit", "-5;debit"), ("2;S", "1;H", "1;XL"), ("3;D", "1;D")]
)
def test_a_type_column_is_let_be_unless_it_alone_says_the_side(run, lines):
    assert column(run(table("amount;type", *lines)), "closing") == [4]


def test_the_checks_leave_room_for_many_collected_fields(run):
    names = [f"note{number}" for number in range(40)]
    [row] = run(table(";".join(["amount", *names]), ";".join(["1", *names])), collect=names)
    assert row["lines"][0]["note39"] == "note39"


def test_a_reversal_among_debits_raises_the_balance(run):
    assert balances(run(table("d", "5", "7", "-5"), debit="d")) == [-5, -12, -7]


def test_a_side_may_be_a_plus_or_a_minus(run):
    assert balances(run(table("amount;s", "9;+", "5;-", "1;\u2212"), side="s")) == [9, 4, 3]


def test_a_minus_is_a_side_in_json_and_in_frames_too(run):
    lines = [{"account": "A1", "date": "2026-01-15", "amount": 1, "s": s} for s in "+--" * 400]
    [row] = run("\n".join(orjson.dumps(line).decode() for line in lines), side="s")
    frame = streamgom.statements(pa.Table.from_pylist(lines), **FIELDS, amount="amount", side="s")
    assert [row["closing"], *frame["closing"].to_pylist()] == [-400, -400]


def test_an_unknown_side_rejects_its_line(run):
    with pytest.warns(InputWarning) as heard:
        rows = run(table("amount;s", "9;C", "5;X"), side="s")
    assert balances(rows) == [9]
    assert any("neither a debit nor a credit" in str(each.message) for each in heard)


@pytest.mark.parametrize(
    ("texts", "field"),
    [
        ([table("amount", "$10.00", "€10.00", "£10.00")], "amount"),
        ([table("amount", "10 USD"), table("amount", "10 EUR")], "amount"),
        ([table("amount;Currency", "10;USD", "7;EUR")], "currency"),
    ],
)
def test_mixed_currencies_are_refused_unless_they_are_kept_apart(run, texts, field):
    with pytest.raises(InputError, match=f"'A1' has lines in more .*--currency '{field}'"):
        run(*texts)
    assert len(set(column(run(*texts, currency=field), "currency"))) > 1
    assert len(run(*texts, currency="none")) == 1


def test_each_account_may_have_its_own_currency_in_any_spelling(run):
    rows = run(table("amount", "€1", "2 eur", "3", "B2;2026-01-20;$4"))
    assert column(rows, "closing") == [6, 4]


def test_an_account_has_a_statement_for_each_currency(run, tmp_path):
    text = table("amount;c", "$10.00;USD", "7.00;€", "-2.50;usd", "A1;2026-01-15;1;GBP")
    (tmp_path / "opening.txt").write_text("Currency,Account,Balance\nusd,A1,100\n")
    rows = run(text, currency="c", opening=tmp_path / "opening.txt")
    assert [(row["key"], row["currency"], row["closing"]) for row in rows] == [
        ("A1", "EUR", 7),
        ("A1", "GBP", 1),
        ("A1", "USD", Decimal("107.5")),
    ]
    assert len(set(column(rows, "id"))) == 3
    with pytest.raises(ConfigError, match=r"write 'A1\|USD'"):
        run(text, currency="c", opening={"A1": 1})
    with pytest.raises(InputError, match="in EUR on a line whose currency is USD"):
        run(table("amount;c", "€10;USD"), currency="c")


NEWEST_FIRST = ["A1;2026-01-19;-1", "A1;2026-01-16;-80", "A1;2026-01-16;90", "A1;2026-01-15;10"]


def test_lines_of_one_day_are_turned_round_in_a_newest_first_export(run):
    assert balances(run(table("amount", *NEWEST_FIRST))) == [10, 100, 20, 19]
    assert balances(run(table("amount", *NEWEST_FIRST[::-1]))) == [10, 100, 20, 19]
    assert balances(run(table("amount", *NEWEST_FIRST), newest_first=False)) == [10, -70, 20, 19]
    assert balances(run(table("amount", *NEWEST_FIRST[1:3]), newest_first=True)) == [90, 10]
    by_account = NEWEST_FIRST + [line.replace("A1", "B2") for line in NEWEST_FIRST]
    assert balances(run(table("amount", *by_account))) == [10, 100, 20, 19] * 2


def test_each_file_has_its_own_order_and_an_order_field_outranks_it(run):
    later = table("amount", "A1;2026-01-20;5", "A1;2026-01-20;-24", "A1;2026-01-21;1")
    assert balances(run(table("amount", *NEWEST_FIRST), later)) == [10, 100, 20, 19, 24, 0, 1]
    numbered = [f"{line};{number}" for number, line in enumerate(NEWEST_FIRST)]
    assert balances(run(table("amount;n", *numbered), order="n")) == [10, -70, 20, 19]


def test_a_table_and_a_compressed_file_are_judged_like_a_plain_one(tmp_path):
    (tmp_path / "a.gz").write_bytes(gzip.compress(table("amount", *NEWEST_FIRST).encode()))
    cells = zip(*(line.split(";") for line in NEWEST_FIRST), strict=True)
    frame = pa.table(list(map(list, cells)), ["account", "date", "amount"])
    for source in (tmp_path / "a.gz", frame.to_reader(1)):
        rows = streamgom.statements(source, **FIELDS, amount="amount").to_pylist()
        assert balances(rows) == [10, 100, 20, 19]


def test_the_records_of_a_replay_decode_as_their_file_does(tmp_path):
    (tmp_path / "a.csv").write_text(table("amount", *NEWEST_FIRST, "A1;2026-01-14;?"))
    config = parse_config({"input": FIELDS, "job": {"kind": "statements", "amount": "amount"}})
    fields = build_job(config).fields
    (file,) = open_files([tmp_path / "a.csv"], config.input, fields)
    (block,) = file.blocks(1 << 16)
    sent = decoder_for(block.layout, config.input, fields).decode(block.records(), file.rank)
    assert file.description.endswith("newest first")
    assert (sent.events, sent.markers) == (block.decode().events, block.decode().markers)


def test_an_export_of_one_account_needs_no_key(run):
    text = (
        "date,memo,amount\n2026-01-15,Pay,2000.00\n2026-01-16,Tea,-5.00\n2026-01-17,Rent,-1234.56"
    )
    rows = run(text, key=None)
    assert (column(rows, "key"), totals(rows)) == (["account"], WAGES)
    assert column(run(text, key=None, opening="-760.44"), "closing") == [0]
    assert column(run(table("amount", "1", "2"), key=None), "closing") == [3]


def test_a_forgotten_key_is_noticed(run):
    text = table("amount", "1", "B2;2026-01-20;2")
    with pytest.raises(InputError, match=r"such as 'A1' and 'B2'.*--key 'account'"):
        run(text, key=None)
    with pytest.warns(InputWarning, match="'iban' has several values"):
        assert len(run(text.replace("account", "IBAN"), key=None)) == 1
    assert column(run(text.replace("account", "client"), key=None), "key") == ["A1", "B2"]


def test_a_bare_date_is_a_day_in_the_zone_of_the_periods(tmp_path):
    (path := tmp_path / "a.csv").write_text(table("amount", "A1;2026-02-01;1"))

    def periods(job, settings):
        job = {"kind": "statements", "amount": "amount", **job}
        return streamgom.compute({"input": FIELDS | settings, "job": job}, path)[
            "period"
        ].to_pylist()

    assert periods({"timezone": "America/New_York"}, {}) == ["2026-02"]
    assert periods({"timezone": "America/New_York"}, {"timezone": "UTC"}) == ["2026-01"]
    with pytest.warns(InputWarning, match="periods begin in UTC"):
        assert periods({}, {"timezone": "Asia/Tokyo"}) == ["2026-01"]


def test_an_opening_balance_that_matches_no_account_is_named(run):
    with pytest.warns(InputWarning, match="match no account.*: 'a-1'; the input has 'A1'"):
        assert column(run(table("amount", "1"), opening={"a-1": 5}), "closing") == [1]


@pytest.mark.parametrize(
    ("line", "marked"),
    [
        ("A1;2026-02-10;n/a", [(1, 0), (2, 1), (1, 1)]),
        ("A1;2026-02-10;1;234", [(1, 0), (2, 1), (1, 1)]),
        ("A1;2026-03-10;", [(1, 0), (1, 0), (2, 1)]),
        ("A1;2026-02-31;5", [(2, 1), (1, 1), (1, 1)]),
    ],
    ids=["amount", "stray_delimiter", "alone_in_its_period", "time"],
)
def test_a_statement_that_lacks_a_rejected_line_is_marked(run, line, marked):
    lines = [f"A1;2026-{month}-05;1" for month in ("01", "02", "04")] + ["B2;2026-02-05;1"]
    with pytest.warns(InputWarning) as heard:
        rows = run(table("amount", *lines, line), mark_rejected=True)
    assert [(row["events"], row["rejected"]) for row in rows] == [*marked, (1, 0)]
    assert [len(row["lines"]) for row in rows] == [1] * 4
    assert any("statements of 'A1' are incomplete" in str(each.message) for each in heard)


def test_a_rejected_record_of_a_topic_marks_the_account_in_its_kafka_key():
    job = {"kind": "statements", "amount": "a"}
    config = parse_config({"job": job, "input": {"key": "kafka:key", "time": "t"}})
    records = as_records([orjson.dumps({"t": "2026-01-15", "a": amount}) for amount in "1?2"])
    records = replace(records, metadata=pa.record_batch({"kafka:key": [b"A1", b"B2", b"C3"]}))
    decoded = decoder_for(None, config.input, build_job(config).fields).decode(records, 0)
    assert decoded.markers["key"].to_pylist() == ["B2"]


def test_a_rejected_line_with_no_account_is_said_to_put_all_in_doubt(run):
    with pytest.warns(InputWarning) as heard:
        assert column(run(table("amount", "1", ";2026-01-20;2")), "events") == [1]
    assert any("any statement may be incomplete" in str(each.message) for each in heard)


def test_a_rejected_line_with_no_currency_marks_each_of_its_account(run):
    with pytest.warns(InputWarning):
        rows = run(table("amount;c", "1;USD", "1;EUR", "1;", "x;EUR"), currency="c")
    assert column(rows, "events") == [3, 2]


@pytest.mark.filterwarnings("ignore::streamgom.InputWarning")
def test_empty_periods_run_from_an_account_s_first_to_the_input_s_last(run):
    lines = "A1;2026-01-15;10", "A1;2026-03-02;5", "B2;2026-02-03;1", "C3;2026-04-01;2"
    rows = run(table("amount", *lines), empty_periods=True, opening={"D4": 7, "E5": 0})
    closings = {key: [r["closing"] for r in rows if r["key"] == key] for key in column(rows, "key")}
    assert closings == {
        "A1": [10, 10, 15, 15],
        "B2": [1] * 3,
        "C3": [2],
        "D4": [7] * 4,
        "E5": [0] * 4,
    }
    assert (rows[1]["period"], rows[1]["events"], rows[1]["lines"]) == ("2026-02", 0, [])
    assert rows[1]["start"].isoformat() == "2026-02-01T00:00:00+00:00"
    last_moment = table("amount", "A1;2026-01-31T23:59:59.999999;1")
    assert len(run(last_moment, empty_periods=True)) == 1
    with pytest.raises(InputError, match="stray date"):
        run(table("amount", "1", "A1;2206-01-01;1"), empty_periods=True)


def test_derived_fields_and_dedupe_serve_statements(run):
    fields = {
        "way": "case when kind = 'fee' then 'D' else 'C' end",
        "sum": "concat(amount, ' EUR')",
    }
    text = table("amount;kind;n", "9;pay;1", "9;pay;1", "2;fee;2", "x;fee;3")
    with pytest.warns(InputWarning):
        rows = run(text, fields=fields, side="way", amount="sum", currency="sum", dedupe="n")
    assert (balances(rows), column(rows, "currency"), column(rows, "events")) == (
        [9, 7],
        ["EUR"],
        [3],
    )
