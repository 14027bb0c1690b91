import re
from datetime import timedelta

import pyarrow as pa
import pytest

from streamgom.config import parse_config
from streamgom.jobs import build_job
from streamgom.report import statements
from streamgom.report.page import make_report
from streamgom.sink.base import Description
from streamgom.sink.selection import Selection
from tests.report.pages import bars, figures, panel, report_of, rows
from tests.servers.commands import run_streamgom
from tests.sink.results import SESSIONS, at, many, result, run

VISITS = [
    ("ann", 0, "/"),
    ("ann", 3, "/shop"),
    ("ann", 100, "/pay"),
    ("ann", 7300, "/"),
    ("bob", 10, "/"),
    ("bob", 13, "/shop"),
    ("bob", 16, "/pay"),
    ("cy", 50, "/blog"),
]
EVENTS = pa.Table.from_pylist([{"user": u, "ts": at(s), "path": p} for u, s, p in VISITS])
LEDGER = pa.table(
    {
        "account": ["A", "A", "B", "A"],
        "time": [at(0), at(3600), at(60), at(0) + timedelta(days=40)],
        "amount": ["12345678901234567.89", "-0.39", "1.125", "5"],
        "memo": ["salary", "<b>fee</b>", None, "gift"],
    }
)
STATEMENTS = {"kind": "statements", "amount": "amount", "collect": "memo"}


def counted(page, title):
    return bars(panel(page, title))


def test_sessions_show_their_totals_pages_paths_and_pauses(tmp_path):
    page = report_of(tmp_path / "out", EVENTS, {"collect": "path", "pauses": True})
    assert figures(page) == {
        "Sessions": "4",
        "Visitors": "3",
        "Events": "8",
        "Bounce rate": "50.0%",
        "Mean duration": "26s",
    }
    assert counted(page, "Sessions over time") == ["Jan 01 00:00: 3", "Jan 01 02:01: 1"]
    assert counted(page, "Durations") == ["under 1s: 2", "1s to 10s: 1", "1m to 2m: 1"]
    assert rows(panel(page, "Entry pages")) == [["/", "3", "75.0%"], ["/blog", "1", "25.0%"]]
    assert rows(panel(page, "Exit pages"))[0] == ["/pay", "2", "50.0%"]
    assert rows(panel(page, "Common paths")) == [["/ → /shop → /pay", "2", "100.0%"]]
    assert counted(page, "Pauses") == ["2s to 4s: 3", "1.1m to 2.1m: 1", "1.1h to 2.3h: 1"]
    assert "Referrers" not in page


def test_sessions_without_the_optional_columns_say_what_is_estimated(tmp_path):
    page = report_of(tmp_path / "out", EVENTS, {})
    assert rows(panel(page, "Common paths")) == [["/ → /pay", "2", "100.0%"]]
    assert "--collect path" in panel(page, "Common paths")
    assert counted(page, "Pauses") == ["2s to 4s: 2", "32s to 1.1m: 2", "1.1h to 2.3h: 1"]
    assert "--pauses" in panel(page, "Pauses")


def test_bars_are_to_scale_and_stacked(tmp_path):
    events = pa.table({"user": ["a"] * 5, "ts": [at(s) for s in (0, 70, 140, 210, 310)]})
    chart = panel(report_of(tmp_path / "out", events, {"gap": "90s"}), "Pauses")
    assert re.findall(r'dy="4">(\d+)<', chart) == ["0", "1", "2", "3", "4"]
    inner, outer = re.findall(r'<rect.* x="(.*?)" y="(.*?)".* height="(.*?)"', chart)
    assert (inner[1:], outer) == (("59.0", "147.0"), (inner[0], "10.0", "49.0"))


def test_a_clickstream_shows_its_own_columns_and_funnels_and_nothing_of_the_web(tmp_path):
    clicks = [("a", "view", None), ("a", "<buy>", "19.99"), ("b", "view", None)]
    clicks += [("c", "<buy>", "1200.02"), ("d", "open", None)]
    events = [
        {"user": user, "ts": at(second), "event": event, "price": price}
        for second, (user, event, price) in enumerate(clicks)
    ]
    aggregates = {
        "paid": "sum(price)",
        "huge": "max(cast(9000000000000000000 as bigint))",
        "never": "avg(price) filter (where false)",
        "bought": "bool_or(event = '<buy>')",
        "path": "first(event)",
        "reached": "funnel(event = 'view', event = '<buy>', event in ('x', 'y'))",
    }
    page = report_of(tmp_path / "out", pa.Table.from_pylist(events), {"aggregates": aggregates})
    assert rows(panel(page, "Your columns"))[1:] == [
        ["paid", "2", "1,220.01", "610.00", "19.99", "1,200.02"],
        ["huge", "4", "36" + ",000" * 6, *["9" + ",000" * 6] * 3],
        ["never", "0", "", "", "", ""],
    ]
    assert rows(panel(page, "Funnel: reached")) == [
        ["All sessions", "4", "100.0%"],
        ["event = 'view'", "2", "50.0%"],
        ["event = '<buy>'", "1", "25.0%"],
        ["event in ('x', 'y')", "0", "0.0%"],
    ]
    assert rows(panel(page, "bought")) == [["false", "2", "50.0%"], ["true", "2", "50.0%"]]
    assert not re.search("<buy>|Entry pages|Common paths|Sent|skip-assets", page)


def test_text_is_shown_only_where_many_visitors_share_it(tmp_path):
    visits = [(f"visitor-{n}", 0) for n in range(200)] + [("ann", n * 9000) for n in range(50)]
    events = [
        {"user": user, "ts": at(second), "plan": "anns-own" if user == "ann" else "free"}
        for user, second in visits
    ]
    aggregates = {"who": "last(user)", "path": "first(plan)"}
    page = report_of(tmp_path / "out", pa.Table.from_pylist(events), {"aggregates": aggregates})
    assert rows(panel(page, "path")) == [["free", "200", "80.0%"]]
    assert not re.search("visitor-|>ann|<h2>who|Common paths", page)


def test_a_selection_narrows_the_page_and_may_leave_it_empty(tmp_path):
    assert figures(report_of(tmp_path / "out", EVENTS, {}, key="ann"))["Sessions"] == "2"
    assert "No results" in report_of(tmp_path / "out", EVENTS, {}, since="2030-01-01")


def test_flows_show_talkers_ports_and_states(tmp_path):
    config = parse_config({"job": {"kind": "flows"}})
    flows = [
        result(
            f"1:{number}",
            number,
            orig_h="10.0.0.1",
            resp_h=server,
            resp_p=port,
            conn_state=state,
            orig_pkts=2,
            resp_pkts=1,
            orig_ip_bytes=100,
            resp_ip_bytes=answered,
        )
        for number, (server, port, state, answered) in enumerate(
            [("10.0.0.2", 443, "SF", 3000), ("10.0.0.2", 443, "SF", 1700), ("::3", 22, "S0", 0)]
        )
    ]
    run(tmp_path, flows, description=Description.of(build_job(config), config.input))
    page = make_report(tmp_path, Selection(), lambda _: None)
    assert (figures(page)["Packets"], figures(page)["Traffic"]) == ("9", "5.0 kB")
    talkers = [["10.0.0.2", "4.7 kB", "94.0%"], ["10.0.0.1", "300 B", "6.0%"]]
    assert rows(panel(page, "Top talkers")) == talkers
    assert rows(panel(page, "Ports")) == [["443", "2", "66.7%"], ["22", "1", "33.3%"]]
    assert rows(panel(page, "States"))[1] == ["S0: no reply", "1", "33.3%"]


def test_a_statement_shows_exact_amounts_in_its_own_time_zone(tmp_path):
    page = report_of(tmp_path / "out", LEDGER, STATEMENTS | {"timezone": "Asia/Tokyo"})
    january, february, other = map(rows, page.split('class="statement"')[1:])
    assert january == [
        ["Time (Asia/Tokyo)", "memo", "Debit", "Credit", "Balance"],
        ["2026-01-01 09:00:00", "salary", "", *["12,345,678,901,234,567.89"] * 2],
        ["2026-01-01 10:00:00", "<b>fee</b>", "0.39", "", "12,345,678,901,234,567.50"],
        ["Total", "0.39", "12,345,678,901,234,567.89", "12,345,678,901,234,567.50"],
    ]
    assert february[-1] == ["Total", "0.00", "5.00", "12,345,678,901,234,572.50"]
    assert "2026-01-01 00:00 to 2026-02-10 00:00 UTC" in page
    assert other[1][1:] == ["", "", "1.125", "1.125"]


def test_statements_past_the_limit_are_counted_and_none_is_cut(tmp_path, monkeypatch):
    monkeypatch.setattr(statements, "MOST_LINES", 1)
    page = report_of(tmp_path / "out", LEDGER, STATEMENTS)
    assert "the first 1 of 3 statements" in page
    assert len(rows(page)) == 4


def test_a_users_job_gets_the_general_page_whatever_its_name(tmp_path):
    run(
        tmp_path,
        many(100),
        description=Description("flows", SESSIONS.schema, {"token": "s3cret"}, {}),
    )
    page = make_report(tmp_path, Selection(), lambda _: None)
    assert figures(page)["Results"] == "100"
    assert rows(panel(page, "Keys with the most results"))[0] == ["k0", "2", "2.0%"]
    assert "s3cret" not in page


def test_the_command_writes_one_file_and_prints_its_name(tmp_path):
    run(tmp_path / "out", many(3))
    assert run_streamgom("report", "out", cwd=tmp_path).stdout == "report.html\n"
    assert {path.name for path in tmp_path.iterdir()} == {"out", "report.html"}
    assert figures((tmp_path / "report.html").read_text())["Results"] == "3"


@pytest.mark.parametrize(
    ("arguments", "exit_code", "message"),
    [(["missing"], 3, "no results were written"), (["out", "--to", "a.log"], 2, "ends in .html")],
)
def test_a_mistake_is_explained_and_replaces_no_file(tmp_path, arguments, exit_code, message):
    run(tmp_path / "out", many(3))
    for name in ("a.log", "report.html"):
        (tmp_path / name).write_text("kept")
    assert message in run_streamgom("report", *arguments, cwd=tmp_path, exit_code=exit_code).stderr
    assert {(tmp_path / name).read_text() for name in ("a.log", "report.html")} == {"kept"}
