"""The benchmarks' checks hold. No test here looks at how long anything took."""

import sys

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import streamgom
from benchmarks import answers, data, files, harness, results
from benchmarks.harness import Engine, Options, compare
from benchmarks.process import BenchmarkError
from examples.visits import generate

ONCE = Options(runs=1)


@pytest.fixture(autouse=True)
def private_folders(tmp_path, monkeypatch):
    monkeypatch.setattr(results, "FOLDER", tmp_path / "results")
    monkeypatch.setattr(harness, "CACHE", tmp_path / "cache")
    monkeypatch.setattr(data, "CACHE", tmp_path / "cache")


def engine(name, answer, code=""):
    return Engine(name, 1, lambda _: [sys.executable, "-c", code], lambda _: answer)


def test_engines_that_disagree_give_no_figure_even_when_run_apart():
    engines = [engine("one", "7 sessions"), engine("other", "8 sessions")]
    compare("test", "work", engines, Options(runs=1, only=["one"]))
    with pytest.raises(BenchmarkError, match="other gave 8 sessions, but one gave 7 sessions"):
        compare("test", "work", engines, Options(runs=1, only=["other"]))
    assert [row["engine"] for row in results.load("test")["rows"]] == ["one"]


def test_an_engine_that_fails_is_reported_with_its_output():
    with pytest.raises(BenchmarkError, match="status 1:\nno luck"):
        compare("test", "work", [engine("one", "", "raise SystemExit('no luck')")], ONCE)


def test_a_change_to_any_column_changes_the_answer_and_the_order_of_rows_does_not(tmp_path):
    sessions = streamgom.sessions(pa.Table.from_batches(generate(500)), key="client", time="time")

    def answer(table):
        pq.write_table(table, tmp_path / "sessions.parquet")
        return answers.of_parquet(tmp_path)

    right = answer(sessions)
    assert answer(sessions.sort_by("id")) == right
    for name in set(sessions.column_names) - {"id"}:
        rows = sessions.to_pylist()
        rows[0][name] = next((r[name] for r in rows if r[name] != rows[0][name]), "other")
        assert answer(pa.Table.from_pylist(rows, sessions.schema)) != right, name


@pytest.mark.parametrize("measure", [files.combined, files.json, files.parquet])
def test_the_peers_on_files_agree_with_streamgom(measure, monkeypatch):
    monkeypatch.setattr(data, "PER_DAY", 10_000)
    measure(Options(events=20_000, runs=1))
    rows = [row for row in results.load(measure.__name__)["rows"] if row["engine"] != "wc"]
    [answer] = {row["answer"] for row in rows}
    assert len(rows) >= 3
    assert "sessions of 20000 events" in answer


def test_many_files_agree_with_one():
    files.many_files(Options(events=2_000, runs=1, only=["one-file", "many-files"]))
    one, many = results.load("many-files")["rows"]
    assert one["answer"] == many["answer"] != "no results"
