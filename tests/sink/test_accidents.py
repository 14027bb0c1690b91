"""Accidents that happen to destinations: each is made good, or named."""

import asyncio
import shutil
import socket
import subprocess
import sys
import threading
from contextlib import closing, contextmanager
from dataclasses import replace

import pytest

from streamgom.config.sink import SinkSettings
from streamgom.errors import ConfigError, StateError, UnavailableError
from streamgom.jobs import build_job
from streamgom.problems import PROBLEMS, Kind
from streamgom.queries.querying import query
from streamgom.service.destinations import open_stores
from streamgom.sink.cassandra import connection
from streamgom.sink.cutting import MARK
from streamgom.sink.pipelines import Claim
from streamgom.sink.stores import Stores
from tests.servers.commands import run_streamgom
from tests.servers.process import free_port
from tests.service.deployment import Deployment, event
from tests.sink.results import DAY, SESSIONS, at, connected, many, put, result, run, table
from tests.sink.test_corrections import correcting, holds

WEB = Claim("web", "0000aaaa", "clicks", "id-1", (0, 0))
LINE = b'203.0.113.7 - - [01/Jan/2026:00:00:00 +0000] "GET /%s HTTP/1.1" 200 5 "-" "-"\n'


@contextmanager
def serving(destination, claim=WEB, **settings):
    stores = Stores(SinkSettings(to=str(destination), **settings), SESSIONS, claim=claim)
    with closing(stores):
        yield next(iter(stores.sinks.values()))


def remade(place):
    problems = [each for each in PROBLEMS.current() if each.kind == Kind.STORAGE_REMADE]
    return [problem.message for problem in problems if str(place) in problem.message]


def test_a_path_of_450000_bytes_that_are_not_utf8_is_cut_and_marked(
    new_table, cql, keyspace, unique, tmp_path
):
    (tmp_path / "access.log").write_bytes(LINE % (b"\xe9" * 450_000))
    finished = run_streamgom("sessions", tmp_path / "access.log", "--to", new_table)
    (row,) = query(new_table).to_pylist()
    assert row["events"] == 1 and row["entry_page"].endswith(MARK)
    assert cql.execute(f"SELECT payload FROM {keyspace}.{unique}").one()[0].endswith('"_cut":true}')
    assert "max_row_size" in finished.stderr


def test_a_second_pipeline_on_the_same_input_is_refused_until_a_rebuild(tmp_path):
    second = replace(WEB, name="web2", token="0000bbbb")
    with serving(tmp_path) as sink:
        sink.put("part-0000aaaa-0", table(many(1)))
    for rival in (second, replace(WEB, token="0000cccc"), replace(second, topic_id="")):
        with pytest.raises(StateError, match=r"would double.*rebuild"), serving(tmp_path, rival):
            pass
    with serving(tmp_path), serving(tmp_path, replace(second, token="other", topic_id="id-2")):
        pass
    with correcting(tmp_path) as store:
        store.restart()
    with serving(tmp_path, second), pytest.raises(StateError, match="web2"), serving(tmp_path):
        pass


def test_cassandra_takes_a_second_pipeline_only_from_the_same_offsets(new_table):
    second = replace(WEB, name="web2", token="0000bbbb")
    with serving(new_table), serving(new_table, second):
        pass
    later = replace(second, token="0000cccc", origins=(0, 7))
    with pytest.raises(StateError, match="would double"), serving(new_table, later):
        pass


def test_a_new_name_may_take_over_where_a_stopped_pipeline_left_off(kafka, unique, tmp_path):
    def start_successor(name, start):
        with Deployment(tmp_path, name, kafka.brokers, kafka={"topic": unique}) as successor:
            successor.configure(service={"start": start})
            config, pipeline = successor.config, successor.start_pipeline()
            open_stores(config, build_job(config), pipeline).close()

    with Deployment(tmp_path, unique, kafka.brokers, kafka={"topic": unique}) as first:
        first.ship([event("a", 0)])
        worker = first.serve()
        first.finish()
        with pytest.raises(StateError, match="would double"):
            start_successor(f"{unique}-beside", "latest")
        first.stop(worker)
    for name, start in (("again", "earliest"), ("overlapping", "2020-01-01T00:00:00Z")):
        with pytest.raises(StateError, match="would double"):
            start_successor(f"{unique}-{name}", start)
    start_successor(f"{unique}-after", "latest")


@pytest.mark.parametrize("lost", ["everything", "its records"])
def test_a_folder_that_is_emptied_under_the_service_is_made_again(tmp_path, lost):
    with serving(folder := tmp_path / "out") as sink:
        sink.put("part-0000aaaa-0", table([result("a")]))
        shutil.rmtree(folder if lost == "everything" else folder / "_streamgom")
        sink.put("part-0000aaaa-1", table([result("b")]))
    assert "rebuild" in remade(folder)[0]
    assert holds(folder, [result("a")] * (lost != "everything") + [result("b")])
    with pytest.raises(StateError, match="would double"), serving(folder, replace(WEB, token="b")):
        pass


def test_a_pipeline_knows_its_own_files_in_a_folder_that_lost_its_manifest(tmp_path):
    with serving(tmp_path) as sink:
        sink.put("part-0000aaaa-0", table(many(1)))
    shutil.rmtree(tmp_path / "_streamgom")
    with pytest.raises(StateError, match="not its"), serving(tmp_path, replace(WEB, token="b")):
        pass
    with serving(tmp_path):
        assert remade(tmp_path) and holds(tmp_path, many(1))


@pytest.fixture
def no_pauses(monkeypatch):
    monkeypatch.setattr(connection, "BACKOFF", replace(connection.BACKOFF, first=0, jitter=0))


def test_what_is_dropped_under_the_service_is_made_again_under_a_new_id(
    cassandra, cql, unique, no_pauses
):
    def table_id():
        where = "keyspace_name = %s AND table_name = 'sessions'"
        return cql.execute(f"SELECT id FROM system_schema.tables WHERE {where}", [unique]).one()

    address, ids = cassandra.url(unique), set()
    with serving(address, cassandra={"lookups": "time"}) as sink:
        sink.put("a", table([result("a")]))
        for number, dropped in enumerate([f"TABLE {unique}.sessions", f"KEYSPACE {unique}"]):
            ids.add(table_id())
            cql.execute(f"DROP {dropped}")
            sink.put("b", table([result("b", number)]))
            assert holds(address, [result("b", number)])
            assert len(query(address, since=at(0))) == 1
        assert len(ids | {table_id()}) == 3
        assert "rebuild" in remade(address)[0]
        cql.execute(f"DROP TABLE {unique}.sessions_by_time")
        sink.put("c", table([result("c")]))
        assert "lacks the earlier results" in remade(f'"{unique}"."sessions_by_time"')[0]
    with serving(address, cassandra={"create_schema": False}) as sink:
        cql.execute(f"DROP KEYSPACE {unique}")
        with pytest.raises(ConfigError, match="create_schema is off"):
            sink.put("d", table([result("d")]))


def test_a_ttl_that_the_cluster_cannot_record_is_refused_before_it_is_set(new_table):
    put(new_table, "a", many(1))
    with pytest.raises(ConfigError, match=r"2038.*lower sink\.cassandra\.ttl"):
        put(new_table, "a", [], cassandra={"ttl": "7000d"})
    put(new_table, "b", many(2))


def test_writing_again_with_a_lower_ttl_shortens_a_rows_life(new_table, cql, keyspace, unique):
    for days in (0, 30, 2, 9, 1):
        run(new_table, many(1), cassandra={"ttl": f"{days}d"})
        left = cql.execute(f"SELECT TTL(payload) FROM {keyspace}.{unique}").one()[0]
        assert round((left or 0) / DAY) == days


@contextmanager
def forwarding(host, port, target):
    """A node's address, which is gone with all its connections when the block ends."""

    async def pipe(reader, writer):
        with closing(writer):
            while data := await reader.read(1 << 16):
                writer.write(data)

    async def forward(reader, writer):
        answers, requests = await asyncio.open_connection(*target)
        await asyncio.gather(pipe(reader, requests), pipe(answers, writer), return_exceptions=True)

    async def serve():
        server = await asyncio.start_server(forward, host, port)
        listening.set()
        await asyncio.to_thread(done.wait)
        server.close()

    listening, done = threading.Event(), threading.Event()
    thread = threading.Thread(target=asyncio.run, args=[serve()])
    thread.start()
    try:
        assert listening.wait(60)
        yield
    finally:
        done.set()
        thread.join()


def test_it_connects_anew_when_the_only_node_has_a_new_address(
    new_table, keyspace, unique, monkeypatch, no_pauses, caplog
):
    monkeypatch.setattr("streamgom.problems.GRACE_SECONDS", 0)
    node = new_table.split("/")[2].split(":")
    port, resolve, address = free_port(), socket.getaddrinfo, "127.0.0.2"

    def resolving(host, *arguments, **options):
        return resolve(address if host == "db.test" else host, *arguments, **options)

    monkeypatch.setattr(socket, "getaddrinfo", resolving)
    with forwarding(address, port, node):
        sink = connected(f"cassandra://db.test:{port}/{keyspace}/{unique}").thing
        sink.put("a", table(many(1)))
    address = "127.0.0.3"
    with forwarding(address, port, node), closing(sink):
        with pytest.raises(UnavailableError):
            sink.put("b", table(many(2)))
        assert "unavailable" in [getattr(each, "problem", None) for each in caplog.records]
        sink.put("b", table(many(2)))
    assert holds(new_table, many(2))


def test_a_config_that_asks_for_no_plan_never_loads_the_cost_model(tmp_path):
    (tmp_path / "access.log").write_bytes(LINE % b"")
    code = (
        "import sys, streamgom, streamgom.service.roles\n"
        "streamgom.run({'sink': {'to': sys.argv[1] + '/out'}}, sys.argv[1] + '/access.log')\n"
        "assert not [name for name in sys.modules if name.startswith('streamgom.cost')]"
    )
    subprocess.run([sys.executable, "-c", code, tmp_path], check=True)
