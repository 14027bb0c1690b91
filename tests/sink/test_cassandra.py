import itertools
import json
import re
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

import cassandra as driver
import pytest
from cassandra.cluster import ResponseFuture
from cassandra.policies import WriteType

from streamgom.config.sink import SinkSettings
from streamgom.errors import ConfigError, InputError, StateError, UnavailableError
from streamgom.queries.exporting import export
from streamgom.queries.querying import query
from streamgom.sink.cassandra import connection, security
from streamgom.sink.cassandra.tables import Tables, script
from streamgom.sink.cutting import MARK
from streamgom.sink.destinations import open_sink
from streamgom.sink.output import open_output
from tests.servers.commands import run_streamgom
from tests.servers.process import free_port
from tests.servers.waiting import wait_until
from tests.sink.results import (
    DAY,
    FLOWS,
    REJECTS,
    SESSIONS,
    at,
    by_id,
    connected,
    in_order,
    in_parquet,
    many,
    of_every_type,
    parquet_files,
    put,
    result,
    run,
    sent_by,
    table,
)


def test_s5_a_keyspace_named_order_reads_in_plain_cql_and_holds_several_jobs(cassandra, cql):
    cql.execute('DROP KEYSPACE IF EXISTS "order"')
    run(cassandra.url("Order"), [result("203.0.113.7", 0.000_001, 2), result("203.0.113.7", -5)])
    (row,) = cql.execute(
        'SELECT start, payload FROM "order".sessions '
        "WHERE key = '203.0.113.7' AND start >= '2026-01-01+0000'"
    )
    assert json.loads(row.payload) == {
        **result("203.0.113.7", 0.000_001, 2, referrer=None, pages=None),
        "v": 1,
        "start": "2026-01-01T00:00:00.000001Z",
        "end": "2026-01-01T00:00:01.000001Z",
    }
    assert len(query(cassandra.url("order"))) == 2
    run(cassandra.url("order"), [result("f")], description=FLOWS, mode="overwrite")
    with pytest.raises(ConfigError, match=r"name one: \S+/order/flows or \S+/order/sessions"):
        query(cassandra.url("order"))
    assert len(query(cassandra.url("order.sessions"))) == 2
    cql.execute('DROP KEYSPACE "order"')


def test_s5_a_70000_byte_key_is_rejected_alone(new_table, cql, keyspace, unique, tmp_path):
    events = [{"user": user, "ts": "2026-01-01T00:00:00Z"} for user in ("a", "k" * 70_000, "b")]
    log = tmp_path / "events.jsonl"
    log.write_text("".join(f"{json.dumps(event)}\n" for event in events))
    run_streamgom("sessions", log, "--key", "user", "--time", "ts", "--to", new_table)
    assert sorted(query(new_table)["key"].to_pylist()) == ["a", "b"]
    (rejected,) = cql.execute(f"SELECT * FROM {keyspace}.{unique}_rejected")
    assert (rejected.file, rejected.line) == (str(log), 2)
    assert "key" in rejected.reason


def test_s1_500_sessions_of_2_kb_and_one_of_1_mb_all_read_back_with_no_warning(new_table):
    results = [result(f"k{n}", referrer="r" * 2000) for n in range(500)]
    results.insert(250, result("large", pages=["/" + "p" * 96] * 10_000))
    # Every size, so that some batches come as near to the server's limit as they can.
    results += [result(f"size {n // 10} {n}", referrer="r" * (n // 10 * 7)) for n in range(1500)]
    with connected(new_table, lookups="time") as sink:
        sent = sent_by(sink)
        sink.put("a", table(results))
    assert by_id(query(new_table)) == by_id(table(results))
    assert not [request.warnings for request in sent if request.warnings]
    assert max(request.query.count for request in sent) == 10
    assert {request.message.consistency_level for request in sent} == {
        driver.ConsistencyLevel.LOCAL_QUORUM
    }


def test_the_server_does_warn_of_a_larger_batch(new_table, monkeypatch):
    monkeypatch.setattr("streamgom.sink.cassandra.batches.MAX_BYTES", 6000)
    with connected(new_table) as sink:
        sent = sent_by(sink)
        sink.put("a", table(result(f"k{n}", referrer="r" * 400) for n in range(10)))
    assert "exceeding specified threshold" in sent[0].warnings[0]


def test_the_driver_routes_a_batch_by_its_first_key(new_table, keyspace, monkeypatch):
    with connected(new_table) as sink:
        metadata, asked = sink._store.connection.cluster.metadata, []
        ring = metadata.get_replicas
        monkeypatch.setattr(metadata, "get_replicas", lambda *key: asked.append(key) or ring(*key))
        sink.put("a", table(many(11)))
    assert asked == [(keyspace, b"k0"), (keyspace, b"k10")]
    assert ring(keyspace, b"k0")


def test_batches_can_be_turned_off(new_table):
    with connected(new_table, batches=False) as sink:
        sent = sent_by(sink)
        sink.put("a", table(many(30)))
    assert [request.query.count for request in sent] == [1] * 30


def test_s2_rows_with_nulls_written_twice_leave_no_tombstone(new_table, cql, keyspace, unique):
    for _ in range(2):
        put(new_table, "a", many(2000, keys=1))
    read = cql.execute(f"SELECT * FROM {keyspace}.{unique} WHERE key = 'k0'", trace=True)
    assert len(read.current_rows) == 2000

    def counts():
        trace = read.get_query_trace(120)
        events = cql.execute(
            "SELECT activity FROM system_traces.events WHERE session_id = %s", [trace.trace_id]
        )
        return re.findall(r"Read (\d+) live rows and (\d+) tombstone", str(list(events)))

    wait_until(counts, "the trace")
    assert counts() == [("2000", "0")]


def test_open_and_final_versions_in_any_order_leave_the_latest(new_table, cql, keyspace, unique):
    versions = [(1, "open"), (3, "open"), (3, "idle")]
    with connected(new_table, lookups="time") as sink:
        for number, order in enumerate(itertools.permutations(versions)):
            for events, closed_by in order:
                rows = table([result(f"k{number}", events=events, closed_by=closed_by)])
                sink.put_open(rows) if closed_by == "open" else sink.put("a", rows)
        for events in (2, 1):
            sink.put_open(table([result("growing", events=events, closed_by="open")]))
    expected = [result(f"k{number}", events=3, closed_by="idle") for number in range(6)]
    expected.append(result("growing", events=2, closed_by="open"))
    assert by_id(query(new_table)) == by_id(table(expected))
    assert by_id(query(new_table, since=at(0))) == by_id(table(expected))
    finals = cql.execute(f"SELECT key, final FROM {keyspace}.{unique}")
    assert [row.key for row in finals if not row.final] == ["growing"]


def test_a_result_past_the_servers_limit_keeps_its_list_in_child_rows(
    new_table, cql, keyspace, unique
):
    pages = [f"/{n}/" + "p" * 4000 for n in range(4500)]
    results = [result("a", 1, pages=["/"]), result("a", 2, 4500, pages=pages), result("b")]
    with connected(new_table) as sink:
        sink.put_open(table([result("a", 2, 1100, pages=pages[:1100], closed_by="open")]))
        sink.put("a", table(results))
    assert by_id(query(new_table)) == by_id(table(results))
    parent = cql.execute(f"SELECT payload FROM {keyspace}.{unique} WHERE key = 'a'").all()[1]
    assert json.loads(parent.payload)["_children"] == {"pages": 4500}
    items = f"{keyspace}.{unique}_items"
    child = cql.execute(f"SELECT field, position, payload FROM {items} WHERE key = 'a' LIMIT 1")
    assert tuple(child.one()) == ("pages", 0, json.dumps(pages[0]))
    cql.execute(f"TRUNCATE {items}")
    assert len(query(new_table, columns=["events"])) == 3
    with pytest.raises(StateError, match="has 0 of the 4,500 pages"):
        query(new_table)


def test_child_rows_work_for_any_list_and_a_row_that_cannot_be_split_is_cut(new_table, caplog):
    description, rows = of_every_type()
    large = rows.to_pylist()[0]
    large["lines"] *= 50
    with connected(new_table, description, max_row_size=1024, lookups="time") as sink:
        sink.put("a", table([large], description))
        assert query(new_table, since=at(0)).to_pylist() == [large]
        long = {"long": "é" * 2000, "raw": b"\xff" * 3000, "paths": [["p" * 5000], ["whole"]]}
        sink.put("b", table([{**large, **long, "id": "larger", "start": at(9)}], description))
    (cut,) = query(new_table, since=at(9)).to_pylist()
    assert re.fullmatch("é+" + re.escape(MARK), cut["long"])
    assert re.fullmatch(b"\xff+", cut["raw"])
    assert cut["paths"] == [["p" * 512 + MARK], ["whole"]]
    assert (cut["lines"], cut["first"]) == (large["lines"], large["first"])
    assert re.search(r"result larger of 2026-01-01T.*max_row_size", caplog.text)


def test_look_up_tables_answer_alone_and_their_partitions_are_bounded(
    new_table, cql, keyspace, unique
):
    flows = [
        result(f"f{n}", n * 7 - DAY / 8, orig_h=f"10.0.0.{n % 3}", resp_h="10.0.0.2", resp_p=n % 2)
        for n in range(2400)
    ]
    put(new_table, "a", flows[:1200], FLOWS, cassandra={"lookups": "time,host", "shards": 4})
    put(new_table, "b", flows[1200:], FLOWS)  # a writer that was told nothing keeps them whole
    with pytest.raises(StateError, match=r"sink.cassandra.shards is 4 there and 8 here"):
        put(new_table, "c", [], FLOWS, cassandra={"shards": 8})
    cql.execute(f"TRUNCATE {keyspace}.{unique}")
    rows = table(flows, FLOWS).to_pylist()
    assert query(new_table, host="10.0.0.2").to_pylist() == rows
    assert query(new_table, host="10.0.0.0", port=1, limit=9).to_pylist() == rows[3::6][:9]
    found = query(new_table, since=rows[700]["start"], until=rows[1700]["start"], limit=5000)
    assert found.to_pylist() == rows[700:1700]
    sizes = cql.execute(f"SELECT count(*) FROM {keyspace}.{unique}_by_time GROUP BY bucket, shard")
    assert max(size for (size,) in sizes) < 1.5 * 3600 / 7 / 4


def test_ttl_and_compaction_are_applied_and_later_changed(new_table, cql, keyspace, unique):
    def options():
        return cql.execute(
            "SELECT compaction, default_time_to_live AS ttl FROM system_schema.tables "
            "WHERE keyspace_name = %s AND table_name = %s",
            [keyspace, unique],
        ).one()

    leveled = {"class": "LeveledCompactionStrategy", "sstable_size_in_mb": 200}
    put(new_table, "a", many(1), cassandra={"ttl": "30d", "compaction": leveled})
    assert options().compaction["sstable_size_in_mb"] == "200"
    assert cql.execute(f"SELECT TTL(payload) FROM {keyspace}.{unique}").one()[0] > 29 * DAY
    put(new_table, "a", [])
    assert options().ttl == 30 * DAY
    put(new_table, "a", [], cassandra={"ttl": 0})
    assert options().ttl == 0


def test_of_two_first_writers_with_different_settings_exactly_one_succeeds(new_table):
    def start(gap):
        try:
            put(new_table, "a", [result(gap)], replace(SESSIONS, settings={"gap": gap}))
        except StateError:
            return None
        return gap

    with ThreadPoolExecutor(2) as workers:
        winners = list(filter(None, workers.map(start, ["5m", "30m"])))
    assert len(winners) == 1
    assert query(new_table)["key"].to_pylist() == winners


def test_migrations_run_once_and_a_newer_schema_is_refused(
    new_table, cql, keyspace, unique, monkeypatch
):
    put(new_table, "a", many(1))
    first = Tables.migrations
    second = f"ALTER TABLE {keyspace}.{unique} ADD note text"  # it fails if it is run again
    with monkeypatch.context() as newer:
        newer.setattr(Tables, "migrations", lambda *arguments: [*first(*arguments), second])
        put(new_table, "a", many(1))
        put(new_table, "a", many(1))
    assert cql.execute(f"SELECT key, note FROM {keyspace}.{unique}").all() == [("k0", None)]
    with pytest.raises(StateError, match=r"migration 2.*upgrade"):
        put(new_table, "a", many(1))


def test_the_printed_schema_is_enough_where_the_service_may_not_change_it(cassandra, cql, unique):
    address = cassandra.url(unique)
    options = {"create_schema": False, "lookups": "time", "ttl": "1d"}
    options |= {"replication": {cassandra.datacenter: 1}}
    options |= {"compaction": {"class": "TimeWindowCompactionStrategy"}}
    settings = SinkSettings(to=address, cassandra=options)
    with pytest.raises(ConfigError, match="streamgom schema CONFIG"):
        open_sink(address, SESSIONS, settings)
    for statement in script(SESSIONS, settings).split(";\n")[:-1]:
        cql.execute(statement)
    with open_output([address], SESSIONS, settings, input_id=None, mode="overwrite") as output:
        output.write(table(many(3)).to_batches()[0])
        output.reject(REJECTS)
    assert len(query(address, since=at(0))) == 3
    rejected = cql.execute(f"SELECT * FROM {unique}.sessions_rejected").one()
    assert rejected._asdict() == REJECTS.to_pylist()[0]
    cql.execute(f"DROP KEYSPACE {unique}")


def test_a_dropped_table_starts_afresh_and_someone_elses_is_never_touched(
    new_table, cql, keyspace, unique
):
    put(new_table, "a", many(3))
    with pytest.raises(StateError, match=r"a service's destination.*DROP TABLE"):
        run(new_table, many(1), mode="overwrite")
    cql.execute(f"DROP TABLE {keyspace}.{unique}")
    with pytest.raises(InputError):
        query(new_table)
    run(new_table, many(1), mode="overwrite", description=replace(SESSIONS, settings={}))
    assert len(query(new_table)) == 1
    cql.execute(f"CREATE TABLE {keyspace}.{unique}x (token_text text PRIMARY KEY)")
    cql.execute(f"INSERT INTO {keyspace}.{unique}x (token_text) VALUES ('mine')")
    with pytest.raises(StateError, match="is not streamgom's"):
        run(f"{new_table}x", many(1), mode="overwrite")
    assert cql.execute(f"SELECT * FROM {keyspace}.{unique}x").all() == [("mine",)]


def test_time_outs_are_retried_and_then_reported_as_passing(new_table, monkeypatch):
    monkeypatch.setattr(connection, "BACKOFF", replace(connection.BACKOFF, first=0, jitter=0))
    send, requests = ResponseFuture.send_request, itertools.count()

    def losing(lost):
        def send_request(request):
            if not lost(next(requests)):
                return send(request)
            timeout = driver.WriteTimeout("timed out", write_type=WriteType.UNLOGGED_BATCH)
            return request._set_final_exception(timeout)

        return send_request

    with connected(new_table) as sink, monkeypatch.context() as patch:
        sink.put("a", table(many(1)))
        patch.setattr(ResponseFuture, "send_request", losing(lambda number: True))
        with pytest.raises(UnavailableError, match="timed out"):
            sink.put("a", table(many(3000)))
        assert next(requests) < 80, "it should not send the rest to a server that is failing"
        patch.setattr(ResponseFuture, "send_request", losing(lambda number: number % 3 == 0))
        sink.put("a", table(many(3000)))
        patch.setattr(ResponseFuture, "send_request", send)
    assert len(query(new_table)) == 3000


def test_export_to_files_and_back_keeps_every_row(new_table, tmp_path):
    results = many(2500, step=60)
    for number in range(10):
        put(tmp_path / "small", f"r{number}", results[number::10])
    assert export(tmp_path / "small", new_table) == 2500
    assert export(new_table, tmp_path / "merged") == 2500
    assert in_parquet(tmp_path / "merged") == by_id(table(results))
    assert len(parquet_files(tmp_path / "merged")) == 2
    assert query(new_table, limit=3).to_pylist() == in_order(results)[:3]


def test_a_wrong_address_or_data_centre_is_explained(new_table):
    with pytest.raises(UnavailableError, match=r"no node answers.*Cassandra is running"):
        query(f"cassandra://127.0.0.1:{free_port()}/web")
    with pytest.raises(ConfigError, match="the data centres are datacenter1"):
        put(new_table, "a", [], cassandra={"local_dc": "east"})
    with pytest.raises(ConfigError, match="sessions have no host column"):
        put(new_table, "a", [], cassandra={"lookups": "host"})


def test_secrets_come_from_a_file_or_the_environment_and_are_not_shown(tmp_path, monkeypatch):
    def options(hosts=("127.0.0.1",), **settings):
        return security.secure(SinkSettings(cassandra=settings).cassandra, list(hosts))

    assert options() == {"auth_provider": None, "ssl_context": None}
    monkeypatch.setenv(security.PASSWORD, "hunter2")
    with pytest.raises(ConfigError, match="has no user") as refusal:
        options()
    assert "hunter2" not in str(refusal.value)
    assert options(username="app")["auth_provider"].password == "hunter2"
    (tmp_path / "password").write_bytes(b"\xef\xbb\xbf pass word \r\n")
    login = options(username="app", password_file=tmp_path / "password")["auth_provider"]
    assert login.password == " pass word "
    secured = options(["db.example"], username="app", tls=True)
    assert secured["ssl_context"].check_hostname
    assert secured["ssl_options"] == {"server_hostname": "db.example"}
    with pytest.raises(ConfigError, match="cannot be used for TLS"):
        options(username="app", ca_file=tmp_path / "password")
