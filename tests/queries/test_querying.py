import csv
import io
import json
import random
import re
from datetime import UTC, date, datetime, timedelta
from decimal import Decimal
from types import SimpleNamespace

import pyarrow as pa
import pytest
from rich.console import Console

from streamgom.errors import ConfigError, InputError, StateError
from streamgom.model.job import RESULT_COLUMNS
from streamgom.queries import exporting
from streamgom.queries.printing import print_table
from streamgom.queries.querying import print_results, query
from streamgom.sink.base import Description
from streamgom.sink.selection import Selection, parse_time
from tests.servers.commands import run_streamgom, write_config
from tests.sink.results import (
    DAY,
    at,
    batch,
    by_id,
    in_order,
    in_parquet,
    many,
    parquet_files,
    put,
    result,
    run,
    table,
)

HOSTILE = [
    "=1+1",
    "@SUM(A1)",
    "-2+3",
    "\x1b[2Jwiped",
    "\x9b2J",
    "[bold]x[/bold]",
    'a,"b"\nc',
    "-12",
]


def printed(source, form, **selection):
    file = io.TextIOWrapper(io.BytesIO(), "utf-8", newline="", write_through=True)
    remarks = print_results(source, Selection.of(**selection), form, file)
    return file.buffer.getvalue().decode(), remarks


@pytest.mark.parametrize(
    "written",
    [
        "2026-01-01",
        "2026-01",
        "20260101",
        "1767225600",
        " 2026-01-01 00:00 UTC",
        "2026-01-01t00:00:00.000z",
        "2026-01-01T05:45+05:45",
        date(2026, 1, 1),
        at(0).replace(tzinfo=None),
    ],
)
def test_times_as_people_write_them(written):
    assert parse_time(written, "since") == 1_767_225_600_000_000


def test_a_time_may_be_counted_back_from_now():
    before = parse_time(datetime.now(UTC) - timedelta(hours=2), "since")
    assert before <= parse_time("2 hours ago", "since") < before + 3600e6


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"since": "01/02/2026"}, "not a time; write 2026-01-31"),
        ({"since": "2026-01-02", "until": "2026-01-02"}, "is not before until"),
        ({"columns": "key, evnts"}, "no column 'evnts'; did you mean 'events'"),
        ({"host": "192.0.2.1"}, "sessions have no host column"),
        ({"after": "yesterday"}, "START,ID"),
        ({"limit": 0}, "1 or more"),
    ],
)
def test_a_wrong_selection_is_explained(tmp_path, arguments, message):
    run(tmp_path, many(1))
    with pytest.raises(ConfigError, match=message):
        query(tmp_path, **arguments)


def test_a_config_finds_each_row_once_wherever_it_is(tmp_path):
    results, stores = many(300, step=DAY / 50, keys=5), [tmp_path / "a", f"avro:{tmp_path}/b"]
    random.Random(1).shuffle(results)
    put(stores[0], "r", results[:100], row_group_rows=4)
    put(stores[1], "r", results[100:])
    chosen = write_config(tmp_path / "choose.toml", sink={"choose": stores})
    assert by_id(query(chosen)) == by_id(table(results))
    assert query(chosen, limit=120).to_pylist() == in_order(results)[:120]
    expected = [row for row in in_order(results) if row["key"] == "k3" and row["start"] >= at(DAY)]
    assert query(chosen, key="k3", since=at(DAY)).to_pylist() == expected
    run([tmp_path / "c", f"avro:{tmp_path}/d"], results)
    both = write_config(tmp_path / "to.toml", sink={"to": [f"avro:{tmp_path}/d", tmp_path / "c"]})
    assert by_id(query(both)) == by_id(table(results))


def test_files_outside_the_range_or_past_the_limit_are_not_opened(tmp_path):
    run(tmp_path, many(4, step=DAY))
    for path in parquet_files(tmp_path)[::3]:
        path.write_bytes(b"damaged")
    assert len(query(tmp_path, since=at(DAY), until=at(3 * DAY))) == 2
    assert len(query(tmp_path, since=at(DAY), limit=1)) == 1


def test_users_text_stays_text_in_json_csv_and_the_terminal(tmp_path):
    run(tmp_path, [result(key, n, pages=[key]) for n, key in enumerate(HOSTILE)])
    lines = printed(tmp_path, "json", limit=99)[0]
    assert [json.loads(line)["key"] for line in lines.split("\n")[:-1]] == HOSTILE
    rows = list(csv.DictReader(io.StringIO(printed(tmp_path, "csv", limit=99)[0])))
    assert [row["key"] for row in rows] == ["'=1+1", "'@SUM(A1)", "'-2+3", *HOSTILE[3:]]
    assert [json.loads(row["pages"]) for row in rows] == [[key] for key in HOSTILE]
    shown = printed(tmp_path, "table")[0]
    assert "[bold]x[/bold]" in shown and r"\x1b[2Jwiped" in shown
    assert not {"\x1b", "\x9b"} & set(lines + shown)


def test_a_narrow_terminal_gets_the_columns_that_fit_and_the_names_of_the_rest():
    console = Console(file=io.StringIO(), width=60)
    rows = batch([result("203.0.113.7", 10), result("b", 0.25, events=120)])
    assert print_table(rows, console) == ["id", "end", "referrer", "pages"]
    assert [line.rstrip() for line in console.file.getvalue().splitlines()] == [
        "key          start                   events  closed_by",
        "203.0.113.7  2026-01-01 00:00:10          1  gap",
        "b            2026-01-01 00:00:00.25     120  gap",
    ]


def test_a_table_says_when_there_is_more_or_nothing(tmp_path):
    run(tmp_path, many(51))
    shown, remarks = printed(tmp_path, "table")
    assert (len(shown.splitlines()), remarks[0][:14]) == (51, "There are more")
    assert printed(tmp_path, "table", until=at(50))[1] == []
    assert printed(tmp_path, "table", key="absent") == ("", ["No results match."])
    assert printed(tmp_path, "csv", key="absent", columns="key,end") == ('"key","end"\n', [])


def test_the_command_pages_by_the_flag_that_it_prints(tmp_path):
    run(tmp_path, many(5))
    command = ["query", tmp_path, "--json", "--limit", 3, "--columns", "key"]
    first = run_streamgom(*command)
    second = run_streamgom(*command, *first.stderr.split()[-2:])
    assert (first.stdout + second.stdout).split() == [f'{{"key":"k{n}"}}' for n in range(5)]
    assert second.stderr == ""


def test_the_export_and_schema_commands(tmp_path):
    run(f"avro:{tmp_path}/a", many(48, step=3600))
    copied = run_streamgom(
        "export", tmp_path / "a", "--to", tmp_path / "b", "--since", "2026-01-02"
    )
    assert "Copied 24 results" in copied.stderr
    assert in_parquet(tmp_path / "b") == by_id(table(many(48, step=3600)[24:]))
    sink = {"to": "cassandra://127.0.0.1:1/net", "cassandra": {"lookups": "host", "ttl": "1d"}}
    config = write_config(tmp_path / "net.toml", job={"kind": "flows"}, sink=sink)
    script = run_streamgom("schema", config).stdout
    assert '"net"."flows_by_host"' in script and "default_time_to_live = 86400" in script


def test_export_keeps_to_its_rate_and_never_doubles_or_harms_its_source(tmp_path, monkeypatch):
    source, copy, pauses = tmp_path / "a", tmp_path / "b", []
    run(source, many(40, step=DAY / 10))
    # Not `time.sleep` itself, which the Cassandra driver's threads call too.
    clock = SimpleNamespace(monotonic=lambda: sum(pauses), sleep=pauses.append)
    monkeypatch.setattr(exporting, "time", clock)
    assert exporting.export(source, copy, rate=5) == 40
    assert pauses == [2, 2, 2, 2]
    exporting.export(source, copy)
    assert len(in_parquet(copy)) == 40
    with pytest.raises(StateError, match="--overwrite"):
        exporting.export(source, copy, until=at(DAY))
    with pytest.raises(ConfigError, match="is inside"):
        exporting.export(source, source, overwrite=True)
    with pytest.raises(InputError, match="no results were written here"):
        exporting.export(tmp_path / "absent", tmp_path / "c")
    assert not (tmp_path / "c").exists()


def test_a_table_leaves_out_the_web_columns_only_if_all_are_empty(tmp_path):
    web = ["bytes", "errors", "entry_page", "exit_page", "referrer", "user_agent"]
    schema = pa.schema([*RESULT_COLUMNS, *((name, pa.string()) for name in web)])
    rows = [result("app"), result("web", referrer="r")]
    run(tmp_path, rows, description=Description("sessions", schema, {}, {}))
    assert printed(tmp_path, "table", key="app")[0].split()[:5] == [
        *schema.names[:4],
        rows[0]["id"],
    ]
    assert "user_agent" in printed(tmp_path, "table", key="web")[0]
    assert "user_agent" in printed(tmp_path, "table", key="app", columns=web)[0]
    assert "user_agent" in printed(tmp_path, "csv", key="app")[0]


@pytest.mark.parametrize("form", ["table", "json", "csv"])
def test_sums_of_any_scale_are_printed_without_trailing_zeros(tmp_path, form):
    total = pa.field("total", pa.decimal128(38, 9), metadata={"decimals": "any"})
    rows = [result("a", n, total=Decimal(text)) for n, text in enumerate(["100", "0", "-1.50"])]
    run(
        tmp_path, rows, description=Description("sums", pa.schema([*RESULT_COLUMNS, total]), {}, {})
    )
    text = printed(tmp_path, form, key="a", columns=["total"])[0]
    assert re.findall(r"-?[0-9.]+", text) == ["100", "0", "-1.5"]
