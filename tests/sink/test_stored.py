"""Destinations that the first release wrote must open, and take more rows, for ever."""

import shutil
from pathlib import Path

import pytest

from streamgom.config import parse_config
from streamgom.config.sink import SinkSettings
from streamgom.queries.querying import query
from streamgom.sink.output import open_output
from tests.sink.results import DAY, SESSIONS, at, batch, in_order, put, result

STORED = Path(__file__).parents[1] / "stored"
CLOSED = result("203.0.113.7", 0.25, 3, referrer="é", pages=["/a" * 200, "/b" * 200, "/c" * 200])


@pytest.fixture(params=["parquet", "avro", "keyspace"])
def sample(request, tmp_path, unique):
    if request.param != "keyspace":
        shutil.copytree(STORED / f"{request.param}-folder-v1", tmp_path / "copy")
        return f"{request.param}:{tmp_path / 'copy'}"
    dump = (STORED / "keyspace-v1/dump.cql").read_text("utf-8").replace("stored_sample", unique)
    for statement in dump.split(";\n")[:-1]:
        request.getfixturevalue("cql").execute(statement)
    return request.getfixturevalue("cassandra").url(unique)


def test_version_1_is_read_and_continued(sample):
    still_open, closed = result("b", DAY, closed_by="open"), result("b", DAY, events=2)
    assert query(sample, since=at(0), limit=9).to_pylist() == in_order([CLOSED, still_open])
    with open_output([sample], SESSIONS, SinkSettings(), input_id=None, mode="append") as output:
        assert output.state == b"state"
        output.write(batch([closed]))
        output.keep(b"", batch([]))
    assert query(sample, limit=9).to_pylist() == in_order([CLOSED, closed])
    assert query(sample, key="203.0.113.7").to_pylist() == in_order([CLOSED])


def test_an_iceberg_table_of_version_1_is_read_and_continued(tmp_path, monkeypatch):
    """Its locations are relative, so that it can be copied."""
    monkeypatch.chdir(shutil.copytree(STORED / "iceberg-v1", tmp_path / "copy"))
    catalogs = {"lake": {"uri": "sqlite:///catalog.db", "warehouse": "lake"}}
    config = parse_config({"sink": {"to": "iceberg://lake/web.sessions", "iceberg": catalogs}})
    served = [result("merged"), result("merged", 1), result("recent")]
    for number, row in enumerate(served):
        put(*config.sink.to, f"part-{number}", [row], iceberg=catalogs)
    with open_output(config.sink.to, SESSIONS, config.sink, input_id=None, mode="append") as output:
        assert output.state == b"state"
        output.write(batch([closed := result("b", DAY, events=2)]))
        output.keep(b"", batch([]))
    assert query(config, limit=9).to_pylist() == in_order([CLOSED, closed, *served])
