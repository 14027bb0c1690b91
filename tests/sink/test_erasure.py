"""What corrections leave in real files and tables, as other tools see them."""

import itertools
import json
import os
from contextlib import closing, suppress

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from streamgom.config import parse_config
from streamgom.config.sink import SinkSettings
from streamgom.cost.journal import open_journal
from streamgom.cost.service import open_planned_stores
from streamgom.queries.correcting import open_correctors
from streamgom.queries.querying import query
from streamgom.sink.cassandra.connection import Connection
from streamgom.sink.cassandra.writer import RowWriter
from streamgom.sink.files.volume import Disk
from streamgom.sink.output import open_output
from streamgom.sink.selection import Selection
from tests.cost.examples import choosing
from tests.sink.results import (
    DAY,
    FLOWS,
    REJECTS,
    SESSIONS,
    Killed,
    at,
    batch,
    by_id,
    connected,
    dying,
    in_parquet,
    many,
    parquet_files,
    put,
    result,
    run,
    sent_by,
    table,
)
from tests.sink.test_corrections import correcting, holds, replace

KEY = "203.0.113.7"
HOSTS = pa.schema([*FLOWS.schema, ("pages", pa.list_(pa.string()))])
WITH_LISTS = type(FLOWS)("flows", HOSTS, {}, {})
LOOKUPS = {"lookups": "time,host", "max_row_size": 1024}


def rejects(*records):
    (first,) = REJECTS.to_pylist()
    rows = [{**first, "position": n, "record": record} for n, record in enumerate(records)]
    return pa.RecordBatch.from_pylist(rows)


def flow(key, seconds=0, host="10.0.0.1", pages=0):
    return result(key, seconds, orig_h=host, resp_h="10.0.0.2", pages=["/" + "p" * 99] * pages)


@pytest.mark.parametrize("kind", ["parquet", "avro"])
def test_10000_keys_leave_no_byte_in_any_file(tmp_path, kind):
    keys, folder = [f"user-{n:05}-gone" for n in range(10_000)], f"{kind}:{tmp_path}"
    kept = [result("kept", 5), result("kept", DAY)]
    settings = SinkSettings(compression="none")
    with open_output([folder], SESSIONS, settings, input_id=None, mode="append") as output:
        output.write(batch([*(result(key, n * 20) for n, key in enumerate(keys)), kept[0]]))
        output.reject(rejects(b"\xff cut offuser-09999-gone", b"no key here", b"user-00000-gone"))
        output.keep(b"", batch([result(keys[0], 4 * DAY, closed_by="open")]))
    put(folder, "part-1", [result(keys[1], DAY), kept[1]], compression="none")
    (tmp_path / "_streamgom/partial/of-a-killed-writer").write_text(keys[2])
    with open_correctors(parse_config({"sink": {"to": folder, "compression": "none"}})) as (store,):
        assert store.erase(keys, dry_run=True).rejected == 2
        erased = store.erase(keys)
    assert (len(erased.results), erased.rejected) == (10_002, 2)
    assert holds(folder, kept)
    stored = b"".join(path.read_bytes() for path in tmp_path.rglob("*") if path.is_file())
    assert b"-gone" not in stored and b"kept" in stored and b"no key here" in stored


def test_only_files_with_a_changed_row_are_written_again(tmp_path):
    for number in range(3):
        put(tmp_path, f"part-{number}", [result("a", number), result("b", number)])
    before = {path: path.stat().st_ino for path in parquet_files(tmp_path)}
    replace(tmp_path, [result("a", 1)], [])
    changed = [path.name for path in parquet_files(tmp_path) if path.stat().st_ino != before[path]]
    assert changed == ["part-1.parquet"]


def test_every_copy_of_a_doubled_row_goes_and_a_runs_corrections_stay_the_runs(tmp_path):
    run(tmp_path, [result("a"), result("b", DAY)])
    put(tmp_path, "part-1", [result("a")])
    replace(tmp_path, [], [result("a", events=2), result("b", DAY, events=2)])
    assert in_parquet(tmp_path) == by_id(table([result("a", 0, 2), result("b", DAY, 2)]))
    run(tmp_path, [result("b", DAY, 3)], mode="overwrite")
    assert in_parquet(tmp_path) == by_id(table([result("a", 0, 2), result("b", DAY, 3)]))
    assert len(pq.read_table(tmp_path)) == 2


def test_a_kill_at_any_step_in_a_folder_is_all_or_nothing(tmp_path, monkeypatch):
    monkeypatch.setattr(os, "fsync", lambda descriptor: None)
    old, new = [result("a"), result("a", DAY)], [result("a", events=2), result("b", 2 * DAY)]
    for kill_at in itertools.count():
        put(folder := tmp_path / str(kill_at), "part-1", old)
        with suppress(Killed), dying(Disk, ["write", "move", "delete", "delete_tree"], kill_at):
            replace(folder, old, new)
            break
        ids = query(folder)["id"].to_pylist()
        assert len(ids) == len(set(ids)), "a reader is served meanwhile, and sees nothing twice"
        put(folder, "part-1", old)
        with correcting(folder):
            assert in_parquet(folder) in (by_id(table(old)), by_id(table(new)))
    assert kill_at > 10


def everything_in(cql, keyspace, name):
    found = cql.execute(
        "SELECT table_name FROM system_schema.tables WHERE keyspace_name = %s", [keyspace]
    )
    tables = [table for (table,) in found if table.startswith((name, "streamgom_"))]
    return {table: cql.execute(f"SELECT * FROM {keyspace}.{table}").all() for table in tables}


def test_no_cql_query_returns_an_erased_key(new_table, cql, keyspace, unique, monkeypatch):
    settings, kept = SinkSettings(cassandra=LOOKUPS), flow("kept", 5, pages=20)
    with open_output([new_table], WITH_LISTS, settings, input_id="a", mode="new") as output:
        output.write(batch([flow(KEY), flow(KEY, DAY, pages=20), kept], WITH_LISTS))
        output.reject(rejects(f"{KEY} - - [".encode(), b"no key here"))
    with connected(new_table, WITH_LISTS, **LOOKUPS) as stale:
        # A writer is killed with a row's copies and items stored, and the row itself not.
        inserts = RowWriter._inserts
        with monkeypatch.context() as patch:
            patch.setattr(RowWriter, "_inserts", lambda *arguments: inserts(*arguments)[1:])
            stale.put("b", table([flow(KEY, 2 * DAY, pages=20)], WITH_LISTS))
        with correcting(new_table) as store:
            erased = store.erase([KEY, "", "k" * 70_000])
        stale.put("a", table([flow(KEY), flow(KEY, DAY, pages=20)], WITH_LISTS))
    assert (len(erased.results), erased.rejected) == (2, 1)
    left = everything_in(cql, keyspace, unique)
    assert KEY not in str(left)
    suffixes = ["", "_items", "_by_time", "_by_host", "_rejected"]
    assert [len(left[unique + suffix]) for suffix in suffixes] == [1, 20, 1, 2, 1]


def test_look_ups_and_items_follow_a_correction_through_any_kill(
    new_table, cql, keyspace, unique, monkeypatch
):
    def state(n):
        return [flow("a", 0, f"10.0.1.{n}", pages=30 - n), flow("a", (n + 1) * 3600, pages=11)]

    def answers():
        by_host = query(new_table, host="10.0.0.2"), query(new_table, since=at(0))
        return [by_id(found) for found in (query(new_table), *by_host)]

    put(new_table, "a", state(0), WITH_LISTS, cassandra=LOOKUPS)
    config = parse_config({"sink": {"to": new_table, "cassandra": LOOKUPS}})
    write, writes = Connection.write, None

    def mortal(*arguments):
        if writes is not None and next(writes) == 0:
            raise Killed
        write(*arguments)

    monkeypatch.setattr(Connection, "write", mortal)
    with open_correctors(config) as (store,):
        for n in range(1, 8):
            writes = itertools.count(1 - n)
            with suppress(Killed):
                store.replace(table(state(n - 1), WITH_LISTS), table(state(n), WITH_LISTS))
            writes = None
            store.recover()
            assert answers() == [by_id(table(state(n), WITH_LISTS))] * 3
    left = everything_in(cql, keyspace, unique)
    assert len(left[f"{unique}_items"]) == 23 + 11
    hosts = sorted(row.host for row in left[f"{unique}_by_host"])
    assert hosts == ["10.0.0.1", "10.0.0.2", "10.0.0.2", "10.0.1.7"]


def test_a_keys_rows_change_in_one_batch_and_a_users_delete_still_works(
    new_table, cql, keyspace, unique
):
    old = [result(key, n) for n in range(25) for key in "abc"]
    new = [result(key, n + 0.5) for n in range(25) for key in "abc"] + many(12)
    put(new_table, "a", old)
    with correcting(new_table) as store:
        sent = sent_by(store)
        store.replace(table(old), table(new))
    assert holds(new_table, new)
    counts = [request.query.count for request in sent]
    assert counts[:5] == [50, 50, 50, 10, 2]
    assert not [request.warnings for request in sent if request.warnings]
    cql.execute(f"DELETE FROM {keyspace}.{unique} WHERE key IN ('a', 'b', 'c')")
    assert holds(new_table, many(12))


def test_the_stores_that_the_cost_model_chose_are_corrected_as_one(tmp_path):
    places = f"{tmp_path}/columns", f"avro:{tmp_path}/rows"
    config = choosing(*places, calibrate=False)
    with closing(open_planned_stores(config, SESSIONS, None, None)) as stores:
        stores.sinks["parquet"].put("a", table([result("a"), result("b")]))
        stores.sinks["avro"].put("a", table([result("a", DAY), result("c", 5)]))
    new = [result("a", DAY, 2), result("c", 5, 2), result("d", 9 * DAY)]
    with open_correctors(config, SESSIONS) as (both,):
        assert sum(map(len, both.read(Selection(keys=frozenset("a"))))) == 2
        both.replace(table([result("a")]), table(new))
        assert holds(config, [*new, result("b")])
        assert by_id(table(new[:1]))[0] in query(places[1]).to_pylist()
        assert len(both.erase(["a", "b"]).results) == 2
    assert holds(config, new[1:])
    with open_journal(config) as journal:
        assert len(journal.holdings()) == 3


def test_labelled_events_are_published_and_opened_with_their_results(tmp_path):
    events = type(SESSIONS)("events", SESSIONS.schema, SESSIONS.settings, {})
    config = parse_config({"sink": {"to": f"{tmp_path}/a", "events_to": f"avro:{tmp_path}/b"}})
    with open_correctors(config, SESSIONS, events, create=False) as correctors:
        assert [list(each.read(Selection())) for each in correctors] == [[], []]
    assert list(tmp_path.iterdir()) == []
    for night in (1, 2):
        with open_output(
            config.sink.to, SESSIONS, config.sink, input_id=None, mode="append", events=events
        ) as output:
            output.write(batch([result("a", night)]))
            output.write_events(batch([result("a", night, ordinal=1)]))
            output.keep(b"state", batch([]), batch([result("open", night)]))
    labelled = [result("a", 1, ordinal=1), result("a", 2, ordinal=1), result("open", 2)]
    assert holds(tmp_path / "b", labelled)
    assert json.loads((tmp_path / "b/_streamgom/manifest.json").read_text())["job"] == "events"
    with open_correctors(config) as correctors:
        assert [(c.holds_events, len(c.erase(["a"]).results)) for c in correctors] == [
            (False, 2),
            (True, 2),
        ]
