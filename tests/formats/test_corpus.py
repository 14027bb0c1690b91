"""Real public logs give the counts that were computed for them independently."""

import json
import os
from pathlib import Path

import pytest

import streamgom
from streamgom.config import parse_config
from streamgom.embedded import runner

CASES = Path(os.environ.get("STREAMGOM_CORPUS", "/nonexistent"), "logs", "cases.json")


@pytest.mark.filterwarnings("ignore::streamgom.InputWarning")
@pytest.mark.parametrize(
    "case", json.loads(CASES.read_text()) if CASES.exists() else [{}], ids=lambda c: c.get("file")
)
def test_a_real_log_gives_its_counts(corpus, case):
    path = corpus / "logs" / case["file"]
    is_table = case["format"] in ("csv", "tsv")
    names = {"key": case["key"], "time": case["time"]} if is_table else {}

    summary = runner.run(parse_config({"input": names}), [path], runner.Discard())

    counts = summary.events, summary.rejected, summary.results
    assert counts == (case["events"], case["unparseable"], case["sessions_30m"])
    for gap, count in {"300": case["sessions_5m"], **case.get("sessions_other", {})}.items():
        sessions = streamgom.sessions(path, gap=gap, **names)
        assert (len(sessions), len(sessions["key"].unique())) == (count, case["keys"])
