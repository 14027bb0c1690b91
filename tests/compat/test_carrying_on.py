"""What the release stored halfway is carried on to the rows of one run by the release."""

import json
from datetime import UTC, datetime, timedelta

import pytest

import streamgom
from examples.traffic import write
from examples.visits import generate
from tests import captures
from tests.servers.commands import run_streamgom, write_config
from tests.servers.process import free_port, http_get
from tests.service.deployment import Deployment, Differences

ROUTES = ("/healthz", "/readyz", "/metrics")


def web_log(folder):
    lines = write(folder / "all.log", generate(6000)).read_text().splitlines(keepends=True)
    return _halves(folder, ".log", "", lines)


def ledger(folder):
    first = datetime(2026, 1, 1, tzinfo=UTC)
    lines = [
        f"A-{n % 7},{first + timedelta(hours=5 * n):%FT%TZ},{(n * 37) % 200 - 90}.25\n"
        for n in range(500)
    ]
    return _halves(folder, ".csv", "account,time,amount\n", lines)


def capture(folder):
    packets = captures.traffic(200)
    middle = len(packets) // 2
    halves = {"1.pcap": packets[:middle], "2.pcap": packets[middle:]}
    return [captures.write_capture(folder / name, half) for name, half in halves.items()]


def _halves(folder, suffix, header, lines):
    paths, middle = [folder / f"{n}{suffix}" for n in (1, 2)], len(lines) // 2
    paths[0].write_text(header + "".join(lines[:middle]))
    paths[1].write_text(header + "".join(lines[middle:]))
    return paths


#: Each job's input in two halves, and its settings.
JOBS = {
    "sessions": (web_log, {"input": {"format": "combined"}, "job": {"collect": "path"}}),
    "statements": (
        ledger,
        {
            "input": {"format": "csv", "key": "account", "time": "time"},
            "job": {"kind": "statements", "amount": "amount"},
        },
    ),
    "flows": (capture, {"input": {}, "job": {"kind": "flows"}}),
}


@pytest.fixture(scope="module", params=JOBS)
def job(request, released, tmp_path_factory):
    """The halves, the settings, and the rows of the release's one run on both halves."""
    make_input, settings = JOBS[request.param]
    folder = tmp_path_factory.mktemp(request.param)
    halves = make_input(folder)
    config = write_config(folder / "one.toml", **settings, sink={"to": folder / "one"})
    released.run("run", config, *halves)
    return halves, settings, streamgom.query(folder / "one")


def assert_holds(destination, expected):
    found = streamgom.query(destination)
    assert found.schema == expected.schema
    assert len(expected) > 20 and Differences.between(expected, found) == Differences()


def test_a_config_with_nothing_new_keeps_its_rows_and_ids(job, tmp_path):
    halves, settings, expected = job
    streamgom.run(settings | {"sink": {"to": str(tmp_path / "out")}}, halves)
    assert_holds(tmp_path / "out", expected)


def test_folders_and_a_keyspace_are_read_and_take_the_same_run_again(
    job, released, new_table, tmp_path
):
    halves, settings, expected = job
    destinations = [str(tmp_path / "parquet"), f"avro:{tmp_path / 'avro'}", new_table]
    config = write_config(tmp_path / "run.toml", **settings, sink={"to": destinations})
    released.run("run", config, *halves)
    for destination in destinations:
        assert_holds(destination, expected)
    streamgom.run(config, halves)
    for destination in destinations:
        assert_holds(destination, expected)


def test_an_incremental_run_is_carried_on(job, released, new_table, tmp_path):
    halves, settings, _ = job
    destinations = [str(tmp_path / "out"), new_table]
    config = write_config(tmp_path / "run.toml", **settings, sink={"to": destinations})
    released.run("run", config, halves[0], "--incremental")
    run_streamgom("run", config, *halves, "--incremental")

    released.run("run", config, *halves, "--incremental", "--to", tmp_path / "one")
    for destination in destinations:
        assert_holds(destination, streamgom.query(tmp_path / "one"))


def test_a_live_pipeline_is_carried_on(job, released, kafka, new_table, unique, tmp_path):
    halves, settings, expected = job
    unset = dict.fromkeys(("format", "key", "time"))
    with Deployment(tmp_path, unique, kafka.brokers) as deployment:
        deployment.configure(
            input=unset | settings["input"],
            job=settings["job"],
            kafka={"session_timeout": "3s"},
            sink={"to": [deployment.out, new_table]},
        )
        # Open results must wait for the second half, however long this machine takes.
        deployment.configure(ingest={"files": str(tmp_path / "never/*")})
        released.run("replay", deployment.path, halves[0])
        port = free_port()
        with (
            _role(released, deployment, "consumer", "--listen", port),
            _role(released, deployment, "reducer"),
        ):
            deployment.settle()
            deployment.until(lambda _: _checkpointed(deployment), "a checkpoint")
            answers = [http_get(f"http://127.0.0.1:{port}{route}")[0] for route in ROUTES]
            status = json.loads(released.run("status", deployment.path, "--json"))
        assert status["open_keys"]

        # Both were killed, so the current code restores the checkpoint and reads the ledger.
        deployment.configure(ingest={"files": None})
        run_streamgom("replay", deployment.path, *halves, "--end")
        deployment.serve("--listen", port)
        deployment.settle()
        for destination in (deployment.out, new_table):
            assert_holds(destination, expected)
        assert [http_get(f"http://127.0.0.1:{port}{route}")[0] for route in ROUTES] == answers
        now = json.loads(run_streamgom("status", deployment.path, "--json").stdout)
        assert _keys(status) <= _keys(now)


def _role(released, deployment, role, *flags):
    log = deployment.folder / f"released-{role}.log"
    return released.process("serve", deployment.path, "--role", role, *flags, log_path=log)


def _checkpointed(deployment):
    topics = deployment.topics
    return all(commit for commit, _ in deployment.offsets(topics.shuffle, topics.reducer_group))


def _keys(status):
    inner = {f"{part}.{key}" for part in ("partitions", "reducers") for key in status[part][0]}
    return {*status, *status["account"], *inner}
