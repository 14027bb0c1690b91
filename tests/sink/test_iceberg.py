"""Iceberg tables in PyIceberg's SQL catalog. test_iceberg_rest.py has REST and Spark."""

import itertools
import os
import re
import socket
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, suppress
from dataclasses import replace as changed

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from pyiceberg.catalog.sql import SqlCatalog
from pyiceberg.exceptions import CommitFailedException
from pyiceberg.transforms import BucketTransform

import streamgom
from streamgom.config import parse_config
from streamgom.config.sink import SinkSettings
from streamgom.errors import ConfigError, InputError, StateError, UnavailableError
from streamgom.queries.exporting import export
from streamgom.queries.querying import query
from streamgom.sink.destinations import open_sink, open_store
from streamgom.sink.files.volume import Disk
from streamgom.sink.iceberg import catalog
from streamgom.sink.iceberg.manifests import Manifests
from streamgom.sink.output import open_output
from tests.replay.logs import JSON, lines, write
from tests.servers.process import LOOPBACK
from tests.sink.results import (
    DAY,
    REJECTS,
    SESSIONS,
    Killed,
    batch,
    by_id,
    dying,
    many,
    of_every_type,
    put,
    result,
    run,
    table,
)
from tests.sink.tables import Warehouse
from tests.sink.test_contract import StoreContract, incremental
from tests.sink.test_corrections import correcting, holds, replace


@pytest.fixture
def lake(tmp_path, monkeypatch):
    monkeypatch.setattr(os, "fsync", lambda descriptor: None)
    return Warehouse(tmp_path / "lake")


def night(destination, final, still_open):
    with incremental(destination) as output:
        output.write(batch(final))
        output.keep(b"state", batch(still_open))


class TestIceberg(StoreContract):
    @pytest.fixture
    def destination(self, tmp_path):
        return f"iceberg:{tmp_path}/a b?c#%41é/web.sessions"


def test_pyiceberg_finds_the_rows_by_day_and_a_correction_as_one_snapshot(lake):
    old = [result("b", 5, pages=["/"]), result("a", 9), result("a", DAY)]
    put(lake.address, "r0-1", old)
    assert lake.rows() == by_id(table(old))
    assert lake.rows(row_filter="start >= '2026-01-02T00:00:00+00:00'") == by_id(table(old[2:]))
    before = lake.table()
    assert [(f.source_id, str(f.transform)) for f in before.spec().fields] == [(3, "day")]
    assert [before.schema().find_column_name(f.source_id) for f in before.sort_order().fields] == [
        "key",
        "start",
    ]
    replace(lake.address, old[1:], new := [result("a", 8, 2), result("c", 3 * DAY)])
    last = lake.table().current_snapshot()
    assert last.parent_snapshot_id == before.current_snapshot().snapshot_id
    assert (last.summary.operation.value, last.summary["total-records"]) == ("overwrite", "3")
    assert lake.rows() == by_id(table([old[0], *new]))
    assert lake.rows(snapshot_id=last.parent_snapshot_id) == by_id(table(old))


def test_a_file_has_every_field_id_and_no_encoding_that_older_engines_refuse(lake):
    description, rows = of_every_type()
    with closing(open_sink(lake.address, description, SinkSettings())) as sink:
        sink.put("a", rows)
    footer = pq.read_metadata(*lake.live_files())
    ids = {int(number) for number in re.findall(r"field_id=(\d+)", str(footer.schema))}
    assert ids == lake.table().schema().field_ids
    assert "DELTA" not in str(footer.to_dict())


def test_reducers_and_their_stale_twins_commit_each_put_once(lake):
    puts = {f"r{n}": many(3, step=DAY / 2, first=n) for n in range(12)}

    def worker(number):
        with closing(open_sink(lake.address, SESSIONS, SinkSettings())) as sink:
            names = list(puts)[:: (-1) ** number]
            with ThreadPoolExecutor(3) as reducers:
                list(reducers.map(lambda name: sink.put(name, table(puts[name])), names))

    with ThreadPoolExecutor(3) as workers:
        list(workers.map(worker, range(3)))
    assert lake.rows() == by_id(table(row for rows in puts.values() for row in rows))


@pytest.mark.parametrize("error", [OSError, CommitFailedException])
@pytest.mark.parametrize("arrives", ["before the error", "late"])
def test_a_commit_whose_answer_is_lost_counts_once(lake, monkeypatch, error, arrives):
    commit, on_the_way = SqlCatalog.commit_table, []

    def lose_one():
        def unanswered(*request):
            monkeypatch.setattr(SqlCatalog, "commit_table", commit)
            on_the_way.append(request) if arrives == "late" else commit(*request)
            raise error("no answer")

        monkeypatch.setattr(SqlCatalog, "commit_table", unanswered)

    def arrive():
        with suppress(CommitFailedException):
            while on_the_way:
                commit(*on_the_way.pop())

    with closing(open_sink(lake.address, SESSIONS, SinkSettings())) as sink:
        lose_one()
        with suppress(UnavailableError):
            sink.put("r0-1", table([result("a")]))
        sink.put("r0-1", table([result("a")]))
    arrive()
    lose_one()
    with suppress(UnavailableError):
        night(lake.address, [result("b")], [])
    arrive()
    with incremental(lake.address) as output:
        expected = [result("a"), result("b")] if output.state else [result("a")]
        assert lake.rows() == by_id(table(expected))
        output.keep(b"", batch([]))


def test_a_run_that_is_killed_at_any_step_leaves_its_rows_and_state_or_neither(lake):
    def rows_after(nights):
        final = [result("a", number) for number in range(nights)]
        return by_id(table([*final, result("open", nights)]))

    def next_night():
        with incremental(lake.address) as output:
            done = int(output.state or 0)
            assert not done or lake.rows() == rows_after(done)
            output.write(batch([result("a", done)]))
            output.keep(b"%d" % (done + 1), batch([result("open", done + 1)]))

    next_night()
    for kill_at in itertools.count():
        with suppress(Killed), dying(Disk, ["write", "move", "delete", "delete_tree"], kill_at):
            next_night()
            break
        with correcting(lake.address):
            pass
    assert kill_at > 15


def test_a_repeated_put_adds_nothing_after_another_engines_compaction_and_expiry(lake):
    results = many(12, step=DAY / 6)
    for number in (0, 1, 2, 0, 2, 1):
        put(lake.address, f"r{number}", results[number::3])
        if number == 2:
            lake.rewrite_and_expire()
    assert lake.rows() == by_id(table(results))
    replace(lake.address, results[:1], [])
    put(lake.address, "r0", results[::3])
    assert holds(lake.address, results[1:])


def test_incremental_runs_find_their_open_rows_in_another_engines_files(lake, tmp_path):
    put(lake.address, "r0", live := [result("service", 7)])
    night(lake.address, [result("a")], [result("b", 5), result("c", DAY)])
    lake.rewrite_and_expire()
    assert export(lake.address, tmp_path / "copy") == 2
    night(lake.address, [result("b", 5, 2)], [result("d", 9)])
    assert holds(lake.address, [*live, result("a"), result("b", 5, 2), result("d", 9)])
    with pytest.raises(UnavailableError, match="run it again"), incremental(lake.address) as output:
        lake.rewrite_and_expire()
        output.keep(b"", batch([]))
    night(lake.address, [], [])
    assert holds(lake.address, [*live, result("a"), result("b", 5, 2)])


def test_overwriting_replaces_what_another_engine_made_of_a_run_or_says_why_not(lake):
    put(lake.address, "r0", live := [result("service", DAY)])
    run(lake.address, many(3))
    lake.rewrite_and_expire()
    run(lake.address, [result("new", DAY)], mode="overwrite")
    assert holds(lake.address, both := [*live, result("new", DAY)])
    lake.rewrite_and_expire()
    with pytest.raises(StateError, match="merged an earlier run's results with the service's"):
        run(lake.address, [result("new", DAY)])
    assert holds(lake.address, both)


def test_overwriting_may_change_the_columns(lake):
    run(lake.address, many(3))
    other = changed(SESSIONS, schema=SESSIONS.schema.set(6, pa.field("referrer", pa.int64())))
    run(lake.address, rows := [result("a", referrer=7)], mode="overwrite", description=other)
    assert lake.rows() == by_id(query(lake.address)) == by_id(table(rows, other))


def test_an_erased_key_is_in_no_file_of_any_snapshot(lake):
    def stored():
        return b"".join(path.read_bytes() for path in lake.folder.rglob("*") if path.is_file())

    settings, kept = SinkSettings(compression="none"), [result("kept"), result("kept", DAY)]
    lake_config = parse_config({"sink": {"to": lake.address, "compression": "none"}})
    with open_output([lake.address], SESSIONS, settings, input_id=None, mode="append") as output:
        output.write(batch([result("a-gone"), kept[0]]))
        output.reject(REJECTS.set_column(4, "record", pa.array([b"GET /a-gone"])))
        output.keep(b"", batch([result("a-gone", 2 * DAY)]))
    put(lake.address, "r0", [result("a-gone", DAY), kept[1]], compression="none")
    with pytest.raises(Killed), dying(Manifests, ["write_snapshot"], 0):
        put(lake.address, "r1", [result("a-gone", 9 * DAY)], compression="none")
    assert b"a-gone" in stored()
    with correcting(lake_config) as corrector:
        erased = corrector.erase(["a-gone"])
    assert (len(erased.results), erased.rejected, erased.unreached) == (3, 1, ())
    assert b"a-gone" not in stored() and b"kept" in stored()
    assert (len(lake.table().snapshots()), lake.stored_files()) == (1, lake.live_files())
    assert lake.rows() == by_id(table(kept))


def test_erasure_takes_another_engines_files_and_names_what_it_must_leave(lake):
    put(lake.address, "r0", [result("gone"), result("kept")])
    lake.rewrite_and_expire()
    (theirs,) = lake.live_files()
    with correcting(lake.address) as corrector:
        corrector.erase(["gone"])
        assert not theirs.exists()
        table_now = lake.table()
        table_now.manage_snapshots().create_tag(
            table_now.metadata.current_snapshot_id, "q1"
        ).commit()
        (unfinished := theirs.with_name("00001-0-abc.parquet")).write_bytes(b"of a running job")
        tags, files = corrector.erase(["kept"]).unreached
    assert tags.endswith("(q1)") and unfinished.name in files and unfinished.exists()
    tagged = lake.table().refs()["q1"].snapshot_id
    assert (lake.rows(), lake.rows(snapshot_id=tagged)) == ([], by_id(table([result("kept")])))


def test_a_table_that_is_renamed_under_the_service_is_made_again_and_both_stay_whole(lake):
    with closing(open_sink(lake.address, SESSIONS, SinkSettings())) as sink:
        sink.put("r0", table([result("a")]))
        with lake.catalog() as other:
            other.rename_table("web.sessions", "web.old")
        sink.put("r0", table([result("a"), result("b")]))
    with correcting(lake.address) as corrector:
        corrector.erase(["a"])
    assert holds(lake.address, [result("b")])
    assert holds(lake.address.replace("web.sessions", "web.old"), [result("a")])


def test_runs_on_files_store_sessions_and_events_in_a_bucket(s3, unique, tmp_path, monkeypatch):
    keys = {"access-key-id": s3.access_key, "secret-access-key": s3.secret_key}
    properties = {"uri": f"sqlite:///{tmp_path}/db", "warehouse": f"{s3.bucket(unique)}/lake"}
    properties["s3"] = {"endpoint": s3.endpoint, "region": s3.region, **keys}
    monkeypatch.setenv("AWS_SECRET_ACCESS_KEY", "the catalog's keys go first")
    sink = {"to": "iceberg://lake/web.sessions", "iceberg": {"lake": properties}}
    config = {"input": JSON, "sink": sink | {"events_to": "iceberg://lake/web.events"}}
    for count in (60, 100):
        log = write(tmp_path / "log", lines(range(0, count * 2000, 2000)))
        streamgom.run(config, log, incremental=True)
    stored = query(parse_config(config)).sort_by("start")
    assert stored.to_pylist() == streamgom.sessions(log, **JSON).to_pylist()
    events = query(parse_config({"sink": sink | {"to": "iceberg://lake/web.events"}}))
    assert sorted(events["session_id"].to_pylist()) == sorted(stored["id"].to_pylist())


def test_the_commands_read_a_table(lake, tmp_path, spawn):
    run_on = write(tmp_path / "log", lines(range(0, 9000, 2000)))
    streamgom.run({"input": JSON, "sink": {"to": lake.address}}, run_on)
    assert spawn("report", lake.address, "--to", tmp_path / "report.html").wait() == 0
    assert "2026-01-01" in (tmp_path / "report.html").read_text()


def test_reading_creates_nothing_and_a_table_of_another_shape_is_refused(lake):
    with pytest.raises(InputError, match="no results were written here"):
        query(lake.address)
    assert not lake.folder.exists()
    put(lake.address, "r0", many(1))
    with lake.catalog() as other:
        other.create_table("web.theirs", SESSIONS.schema)
    with pytest.raises(StateError, match="did not make"):
        run(lake.address.replace("sessions", "theirs"), [], mode="overwrite")
    lake.live_files()[0].unlink()
    with pytest.raises(StateError, match="is missing"):
        query(lake.address)
    lake.table().update_spec().add_field("key", BucketTransform(4)).commit()
    with pytest.raises(StateError, match=r"partitioned by day\(start\) alone"):
        put(lake.address, "r1", many(1))
    moved = lake.folder.rename(lake.folder.with_name("moved"))
    with pytest.raises(StateError, match="cannot be moved"):
        query(Warehouse(moved).address)


def test_a_catalog_that_is_unknown_wrong_or_silent_is_named(monkeypatch):
    def describe(**properties):
        with open_store("iceberg://lake/a.b", SinkSettings(iceberg={"lake": properties})) as store:
            store.describe()

    with pytest.raises(ConfigError, match=r"no catalog is named lake.*\[sink.iceberg.lake\]"):
        describe()
    with pytest.raises(ConfigError, match="URI missing"):
        describe(url="mistyped")
    monkeypatch.setattr(catalog, "DEADLINE_SECONDS", 0.2)
    with (
        socket.create_server((LOOPBACK, 0)) as silent,
        pytest.raises(UnavailableError, match="no ans"),
    ):
        describe(uri=f"http://{LOOPBACK}:{silent.getsockname()[1]}")


def test_without_the_extra_one_line_names_it(tmp_path):
    script = "import sys; sys.modules['pyiceberg'] = None; import streamgom.cli.app as a; a.main()"
    command = [sys.executable, "-c", script, "query", f"iceberg:{tmp_path}/a.b"]
    done = subprocess.run(command, capture_output=True, text=True)
    assert done.returncode == 2
    assert done.stderr.strip().endswith("needs pyiceberg: pip install 'streamgom[iceberg]'")
