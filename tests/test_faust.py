"""Faust records for every job's results, and the example agent on real Kafka."""

import json
import sys
from pathlib import Path

import psutil
import pyarrow as pa
import pytest

import streamgom
from examples.traffic import write
from examples.visits import generate
from streamgom.errors import StateError
from streamgom.faust import Flow, Session, Statement
from streamgom.sink import payload
from tests.servers.commands import run_streamgom
from tests.servers.process import Process
from tests.sink.test_topic import records_in


def check_records(model, results):
    """Every column is declared, and comes back with the value and type that it has in Arrow."""
    assert len(results) > 0
    assert set(model._options.fields) == {"v", *results.column_names}
    for text, row in zip(payload.encode(results).to_pylist(), results.to_pylist(), strict=True):
        record = model.loads(text.encode()).asdict()
        if "lines" in record:
            record["lines"] = [line.asdict() for line in record["lines"]]
        assert record == {"v": 1, **row}
        assert all(type(record[name]) is type(value) for name, value in row.items())


@pytest.mark.parametrize("columns", [slice(None), slice(2)], ids=["web", "key-and-time-only"])
def test_sessions_become_records(columns):
    events = pa.Table.from_batches(generate(300))
    events = events.select(events.column_names[columns])
    check_records(Session, streamgom.sessions(events, key="client", time="time", pauses=True))


def test_flows_become_records(corpus):
    check_records(Flow, streamgom.flows(corpus / "captures/zeek-mixed-vlan-mpls.pcap"))


def test_statements_become_records_with_exact_amounts(tmp_path):
    ledger = tmp_path / "ledger.csv"
    ledger.write_text(
        "account,time,amount\n"
        "007,2026-01-05T09:00:00Z,12345678901234567890.1234\n"
        "007,2026-01-06T09:00:00.000001Z,-0.10\n"
    )
    statements = streamgom.statements(ledger, key="account", time="time", amount="amount")
    check_records(Statement, statements)


def test_an_undeclared_column_is_an_attribute_and_a_newer_version_is_refused():
    events = pa.Table.from_batches(generate(1))
    sessions = streamgom.sessions(events, key="client", time="time", collect="path")
    result = json.loads(payload.encode(sessions)[0].as_py())
    assert Session.loads(json.dumps(result).encode()).path == events["path"].to_pylist()
    with pytest.raises(StateError, match="version 2"):
        Session.loads(json.dumps(result | {"v": 2}).encode())


def test_the_example_agent_finds_abandoned_checkouts_and_opens_no_port(kafka, unique, tmp_path):
    log = write(tmp_path / "access.log", generate(20_000))
    run_streamgom("sessions", log, "--to", f"kafka://{kafka.brokers}/{unique}-sessions")
    sessions = streamgom.sessions(log).to_pylist()
    expected = {row["id"]: row["key"] for row in sessions if row["exit_page"] == "/checkout"}
    assert 0 < len(expected) < len(sessions)

    def found():
        records = records_in(kafka, f"{unique}-abandoned")
        return {record.key.decode(): Session.loads(record.value).key for record in records}

    faust = [sys.executable, "-m", "faust", "-A", "examples.agent", "--datadir", tmp_path]
    with Process(
        [*faust, "worker", "--without-web"],
        tmp_path / "agent.log",
        env={"PIPELINE": unique, "BROKER": f"kafka://{kafka.brokers}"},
        cwd=Path(__file__).parent.parent,
    ) as agent:
        agent.wait_until(lambda: len(found()) >= len(expected), "the abandoned checkouts")
        connections = psutil.Process(agent.pid).net_connections()
        assert psutil.CONN_LISTEN not in {connection.status for connection in connections}
    assert found() == expected
