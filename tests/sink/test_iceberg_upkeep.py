"""A table merges its files and expires its snapshots by itself, beside every other writer."""

import itertools
import os
import threading
from contextlib import closing, suppress

import pytest

from streamgom.config.sink import SinkSettings
from streamgom.queries.compacting import compact_source
from streamgom.sink.address import parse_address
from streamgom.sink.destinations import open_sink
from streamgom.sink.files.volume import Disk
from streamgom.sink.iceberg import table as tables
from streamgom.sink.iceberg import upkeep
from streamgom.sink.iceberg.manifests import ALL_DAYS
from tests.servers.waiting import wait_until
from tests.sink.results import DAY, SESSIONS, Killed, by_id, dying, many, put, result, table
from tests.sink.tables import Warehouse
from tests.sink.test_compact import RESULTS, counts, serve
from tests.sink.test_corrections import correcting, holds, replace
from tests.sink.test_iceberg import night


@pytest.fixture
def lake(tmp_path, monkeypatch):
    monkeypatch.setattr(os, "fsync", lambda descriptor: None)
    return Warehouse(tmp_path / "lake")


@pytest.fixture
def clock(monkeypatch):
    """A list with the seconds that have passed."""
    seconds, began = [0], tables.now_ms()
    monkeypatch.setattr(tables, "now_ms", lambda: began + int(seconds[0] * 1000))
    return seconds


def keep_up(lake):
    """As a reducer in another process does, with no lock."""
    other = tables.IcebergTable(parse_address(lake.address), SinkSettings())
    upkeep.Upkeep(other, SinkSettings()).on([ALL_DAYS])


def once_before(monkeypatch, kind, method, action, when=lambda *_: True):
    original = getattr(kind, method)

    def held_up(*arguments, **options):
        if when(*arguments):
            monkeypatch.setattr(kind, method, original)
            action()
        return original(*arguments, **options)

    monkeypatch.setattr(kind, method, held_up)


def test_days_of_puts_leave_a_file_a_day_and_metadata_that_has_stopped_growing(
    lake, clock, monkeypatch
):
    def at_once(background, layout, due):
        if due:
            background._upkeep.as_due()

    monkeypatch.setattr(upkeep.Background, "after_put", at_once)
    step, sizes = DAY // 12, []
    results = many(36, step=step)
    with closing(open_sink(lake.address, SESSIONS, SinkSettings())) as sink:
        for number, row in enumerate(results):
            clock[0] += step
            sink.put(f"r{number}", table([row]))
            if number % 12 == 11:
                files = list(lake.location.glob("metadata/*"))
                sizes.append((len(files), max(file.stat().st_size for file in files)))
        assert (sizes[2][0] <= sizes[1][0] + 2) and sizes[2][1] < sizes[1][1] * 1.2
        days = [path.parent.name[-2:] for path in lake.live_files()]
        assert days[:3] == ["01", "02", "03"] and len(days) <= 5
        assert len(lake.stored_files()) <= len(days) + 4 and len(lake.table().snapshots()) <= 4
        for number, row in enumerate(results):
            sink.put(f"r{number}", table([row]))
    assert lake.rows() == by_id(table(results))


@pytest.mark.parametrize(("setting", "value"), [("EVERY_SNAPSHOTS", 4), ("EVERY_SECONDS", 0.5)])
def test_the_service_does_it_on_a_thread_when_it_is_due_or_idle(
    lake, clock, monkeypatch, setting, value
):
    monkeypatch.setattr(upkeep, setting, value)
    with closing(open_sink(lake.address, SESSIONS, SinkSettings())) as sink:
        for number in range(4):
            sink.put(f"r{number}", table([result("a", number)]))
        wait_until(lambda: len(lake.live_files()) == 1, "the merge")
    assert "upkeep" not in [thread.name for thread in threading.enumerate()]
    assert holds(lake.address, [result("a", number) for number in range(4)])


def test_nightly_runs_merge_the_files_of_earlier_ones(lake, clock):
    for number in range(5):
        clock[0] += DAY
        night(lake.address, [result("a", number)], [result("open", number)])
    assert len(lake.live_files()) <= 4 and len(lake.table().snapshots()) <= 4
    assert holds(lake.address, [*(result("a", number) for number in range(5)), result("open", 4)])


def test_compact_keeps_the_snapshots_that_the_tables_properties_and_tags_ask_for(lake, clock):
    serve(lake.address)
    first = lake.table().snapshots()[1].snapshot_id
    lake.table().manage_snapshots().create_tag(first, "first").commit()
    assert counts(lake.address) == [(12, 2)]
    assert (len(lake.stored_files()), lake.table().snapshots()[-2].summary["total-records"]) == (
        14,
        "60",
    )
    clock[0] += 2 * 3600
    lake.set(**{"gc.enabled": "false"})
    compact_source(lake.address)
    assert len(lake.stored_files()) == 14
    lake.set(**{"gc.enabled": "true"})
    compact_source(lake.address)
    assert len(lake.stored_files()) == 3
    serve(lake.address)
    assert (lake.rows(), len(lake.rows(snapshot_id=first))) == (by_id(table(RESULTS)), 5)


def test_a_kill_at_any_step_of_it_loses_and_doubles_nothing(lake, clock):
    for kill_at in itertools.count():
        clock[0] += DAY
        results = [result("a", number) for number in range(kill_at + 2)]
        for number in {0, kill_at, kill_at + 1}:
            put(lake.address, f"r{number}", results[number : number + 1])
        assert holds(lake.address, results)
        with suppress(Killed), dying(Disk, ["write", "delete"], kill_at):
            keep_up(lake)
            break
        if kill_at == 14:  # the rest of its steps only delete
            break
    for _ in range(2):
        clock[0] += DAY
        keep_up(lake)
    assert (lake.rows(), lake.stored_files()) == (by_id(table(results)), lake.live_files())


def test_a_file_that_is_swept_away_before_its_commit_is_written_again(lake, monkeypatch):
    put(lake.address, "r0", [result("a")])

    def sweep():
        assert len(lake.stored_files()) == 2
        keep_up(lake)
        assert len(lake.stored_files()) == 1

    once_before(monkeypatch, tables.IcebergTable, "change", sweep)
    put(lake.address, "r1", [result("b")])
    assert lake.rows() == by_id(table([result("a"), result("b")]))


def test_a_correction_that_a_merge_overtakes_begins_again(lake, monkeypatch):
    serve(lake.address, puts=2)
    once_before(monkeypatch, tables.IcebergTable, "change", lambda: keep_up(lake))
    replace(lake.address, RESULTS[:1], new := [result("new", 9 * DAY)])
    assert lake.rows() == by_id(table(RESULTS[1:] + new))


def test_a_sweep_spares_the_files_of_a_run_that_is_committing(lake, monkeypatch):
    put(lake.address, "r0", [result("a")])
    once_before(monkeypatch, tables.IcebergTable, "change", lambda: keep_up(lake))
    night(lake.address, [result("b")], [])
    assert lake.rows() == by_id(table([result("a"), result("b")]))


def test_a_merge_that_an_erasure_overtakes_leaves_nothing(lake, monkeypatch):
    def erase():
        with correcting(lake.address) as corrector:
            corrector.erase(["gone"])

    put(lake.address, "r0", [result("gone"), result("kept")])
    put(lake.address, "r1", [result("kept", 1)])
    once_before(monkeypatch, Disk, "write", erase, lambda _, path, *__: "-merged-" in path)
    monkeypatch.setattr(upkeep, "sweep", lambda *_: None)
    keep_up(lake)
    assert lake.stored_files() == lake.live_files()
    assert holds(lake.address, [result("kept"), result("kept", 1)])
