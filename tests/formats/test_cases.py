"""Small inputs that once failed or were misread in silence, each run as a user would run it."""

import json
import os
from datetime import datetime
from decimal import Decimal
from pathlib import Path

import pyarrow.parquet as pq
import pytest
from typer.testing import CliRunner

from streamgom.cli.app import build_app
from streamgom.errors import InputError

CASES = Path(os.environ.get("STREAMGOM_CORPUS", "/nonexistent"), "cases", "cases.json")
ACCOUNT = ("results", "events", "filtered", "rejected")
MONEY = ("closing", "credits", "debits")
ORDER = ("key", "currency", "period", "start")


def observed(name, account, rows):
    """One of a case's facts, as the run gave it."""
    if name in ACCOUNT:
        return account[name]
    if name in ("keys", "key_values"):
        keys = sorted({row["key"] for row in rows})
        return len(keys) if name == "keys" else keys
    if name == "first_start":
        return min(row["start"] for row in rows)
    if name in ("bytes", "errors"):
        values = [row[name] for row in rows if row[name] is not None]
        return sum(values) if values else None
    if name == "balances":
        return [line["balance"] for row in rows for line in row["lines"]]
    return [row["entry_page" if name == "entry_pages" else name] for row in rows]


def expected(name, value):
    if name == "first_start":
        return datetime.fromisoformat(value)
    return list(map(Decimal, value)) if name in (*MONEY, "balances") else value


@pytest.mark.parametrize(
    "case", json.loads(CASES.read_text()) if CASES.exists() else [{}], ids=lambda c: c.get("file")
)
def test_a_case_gives_its_right_answer(corpus, tmp_path, case):
    (command, *flags), want, out = case["command"], case["want"], tmp_path / "out"
    arguments = [command, str(corpus / "cases" / case["file"]), *flags, "--to", str(out), "--json"]

    run = CliRunner().invoke(build_app(command), arguments)

    if want.get("refused"):
        assert run.exit_code != 0
        assert "currenc" in run.stderr
        return
    if case.get("or_refuse") and run.exit_code == InputError.exit_code:
        assert "pass --" in run.stderr
        return
    assert run.exit_code == 0, run.stderr or run.exception
    files = [file for file in out.rglob("*.parquet") if "/_" not in str(file.relative_to(tmp_path))]
    rows = [row for file in files for row in pq.read_table(file).to_pylist()]
    rows.sort(key=lambda row: [row[name] for name in ORDER if name in row])
    account = json.loads(run.stdout)
    assert {name: observed(name, account, rows) for name in want} == {
        name: expected(name, value) for name, value in want.items()
    }
