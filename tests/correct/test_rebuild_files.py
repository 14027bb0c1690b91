"""`rebuild` with no broker."""

import random
from decimal import Decimal

import orjson
import pytest

import streamgom
from streamgom import ConfigError, InputError, StateError
from streamgom.queries.correcting import open_correctors
from tests import captures
from tests.correct.traffic import (
    DAY,
    DEFINED,
    HOUR,
    INPUT,
    assert_holds,
    at,
    clicks,
    counts,
    results_of,
    snapshot,
    stored,
    visits,
    write,
)
from tests.servers.commands import run_streamgom, write_config


def config_for(to, **sections):
    return {"input": INPUT, **sections, "sink": {"to": str(to), **sections.get("sink", {})}}


def sessions(address):
    rows = stored(address).to_pylist()
    return sorted(
        (row["key"], (row["start"] - at(0)).total_seconds(), row["events"]) for row in rows
    )


def test_late_events_extend_join_and_add_results(store, tmp_path):
    on_time = [("a", 0), ("a", 3000), ("b", 100), ("c", 1000), ("d", 0)]
    late = [("a", 1500), ("b", 200), ("c", 900), ("e", 50)]
    config = config_for(store)
    streamgom.run(config, write(tmp_path / "1.jsonl", on_time))
    files = [tmp_path / "1.jsonl", write(tmp_path / "2.jsonl", late)]

    before = sessions(store)
    assert counts(streamgom.rebuild(config, files, since=at(0), dry_run=True)) == (2, 2, 2, 1)
    assert sessions(store) == before
    assert streamgom.rebuild(config, files, since=at(0)) == streamgom.Corrected(2, 2, 2, 1)
    assert_holds(store, results_of(on_time + late, tmp_path))
    assert counts(streamgom.rebuild(config, files, since=at(0))) == (0, 0, 0, 5)


@pytest.mark.parametrize("job", [{}, {"max_duration": "1h", "collect": "client"}], ids=str)
@pytest.mark.parametrize("memory", ["1MiB", "512MiB"])
def test_any_share_of_the_events_is_completed_to_the_same_rows(tmp_path, job, memory):
    events, chance = visits(0, 3 * DAY, keys=150, count=20_000), random.Random(1)
    config = config_for(tmp_path / "out", job=job, run={"memory": memory, "spill": tmp_path})
    streamgom.run(
        config, write(tmp_path / "some.jsonl", [e for e in events if chance.random() < 0.8])
    )
    expected = results_of(events, tmp_path, **job)
    corrected = streamgom.rebuild(config, tmp_path / "all.jsonl", since="earliest")
    assert_holds(tmp_path / "out", expected)
    assert corrected.added + corrected.changed + corrected.unchanged == len(expected)
    assert not corrected.warnings


def test_results_that_cross_the_range_are_whole_and_others_are_left(tmp_path):
    crossing = [("long", second) for second in range(0, 10 * HOUR, 600)]
    outside = [("early", 0), ("late", 9 * HOUR)]
    config = config_for(tmp_path / "out")
    streamgom.run(config, write(tmp_path / "1.jsonl", crossing[::7] + outside))
    file = write(tmp_path / "2.jsonl", crossing + outside + [("early", 1), ("late", 9 * HOUR + 1)])
    streamgom.rebuild(config, file, since=at(5 * HOUR), until=at(6 * HOUR))
    assert sessions(tmp_path / "out") == [("early", 0, 1), ("late", 9 * HOUR, 1), ("long", 0, 60)]


@pytest.mark.parametrize(
    "kept", [slice(1, None), slice(None, -1), slice(None, None, 2)], ids=["start", "end", "middle"]
)
def test_no_row_is_replaced_by_one_made_from_less(tmp_path, kept):
    long = [("long", second) for second in range(0, 2 * DAY + 1, 600)]
    config = config_for(tmp_path / "out")
    streamgom.run(config, write(tmp_path / "1.jsonl", [*long, ("other", DAY)]))
    file = write(tmp_path / "2.jsonl", [*long[kept], ("other", DAY), ("other", DAY + 1)])
    corrected = streamgom.rebuild(config, file, since=at(DAY), until=at(DAY + 10))
    assert sessions(tmp_path / "out") == [("long", 0, len(long)), ("other", DAY, 2)]
    [warning] = corrected.warnings
    assert "'long', between 2026-01-01T00:00:00Z and 2026-01-03T00:00:00Z" in warning


def test_a_row_that_began_days_before_the_input_is_seen(tmp_path):
    long = [("long", second) for second in range(0, 5 * DAY, 900)]
    config = config_for(tmp_path / "out")
    streamgom.run(config, write(tmp_path / "1.jsonl", long))
    corrected = streamgom.rebuild(config, write(tmp_path / "2.jsonl", long[-20:]), since="earliest")
    assert counts(corrected) == (0, 0, 0, 0)
    assert sessions(tmp_path / "out") == [("long", 0, len(long))]


def test_rows_that_are_stored_twice_are_stored_once_again(tmp_path):
    events, config = visits(0, DAY), config_for(tmp_path / "out")
    expected = results_of(events, tmp_path)
    streamgom.run(config, tmp_path / "all.jsonl")
    for path in snapshot(tmp_path / "out"):
        path.with_name("part-1-0-0-0.parquet").write_bytes(path.read_bytes())
    corrected = streamgom.rebuild(config, tmp_path / "all.jsonl", since="earliest")
    assert counts(corrected) == (0, 0, len(expected), len(expected))
    assert_holds(tmp_path / "out", expected)


def test_only_files_that_hold_a_changed_row_are_written(tmp_path):
    events, config = visits(0, 3 * DAY), config_for(tmp_path / "out")
    streamgom.run(config, write(tmp_path / "1.jsonl", [*events, ("x", DAY + HOUR)]))
    before = {path: path.stat().st_ino for path in snapshot(tmp_path / "out")}
    files = [tmp_path / "1.jsonl", write(tmp_path / "2.jsonl", [("x", DAY + HOUR + 1)])]
    streamgom.rebuild(config, files, since="earliest")
    rewritten = [path for path, inode in before.items() if path.stat().st_ino != inode]
    assert [path.parent.name for path in rewritten] == ["date=2026-01-02"]


@pytest.mark.parametrize("sections", [{}, DEFINED], ids=["plain", "defined"])
def test_labelled_events_follow_their_sessions(tmp_path, sections):
    events = clicks(0)
    for name, first in (("rebuilt", events[::2]), ("whole", events)):
        sink = {"events_to": str(tmp_path / f"{name}-events")}
        config = config_for(tmp_path / name, **sections, sink=sink)
        streamgom.run(config, write(tmp_path / f"{name}.jsonl", first))
        streamgom.rebuild(config, write(tmp_path / "all.jsonl", events), since="earliest")
    assert (len(stored(tmp_path / "whole-events")) == len(events)) == (not sections)
    assert_holds(tmp_path / "rebuilt", stored(tmp_path / "whole"))
    assert_holds(tmp_path / "rebuilt-events", stored(tmp_path / "whole-events"))


def test_flows_are_completed(tmp_path):
    packets = list(captures.traffic(40))
    whole = captures.write_capture(tmp_path / "whole.pcap", packets)
    config = {"job": {"kind": "flows"}, "sink": {"to": str(tmp_path / "out")}}
    streamgom.run(config, captures.write_capture(tmp_path / "some.pcap", packets[::2]))
    assert streamgom.rebuild(config, whole, since="earliest").changed
    assert_holds(tmp_path / "out", streamgom.flows(whole))


STATEMENTS = {"kind": "statements", "amount": "amount", "period": "day"}


def lines(*days):
    return [("A-1", day * DAY + hour * HOUR, {"amount": 10}) for day in days for hour in (1, 2)]


def closings(address):
    return stored(address).sort_by("start")["closing"].to_pylist()


def test_a_late_line_restates_its_statement_and_every_later_one(store, tmp_path):
    config = config_for(store, job=STATEMENTS)
    files = [write(tmp_path / "1.jsonl", lines(0, 1, 2))]
    streamgom.run(config, files)
    files.append(write(tmp_path / "2.jsonl", [("A-1", DAY + 5 * HOUR, {"amount": 5})]))
    corrected = streamgom.rebuild(config, files, since=at(DAY), until=at(2 * DAY))
    assert counts(corrected) == (0, 2, 0, 1)
    assert closings(store) == [Decimal(20), Decimal(45), Decimal(65)]


def test_statements_go_on_from_the_last_one_that_the_input_lacks(tmp_path):
    config = config_for(tmp_path / "out", job=STATEMENTS)
    streamgom.run(config, write(tmp_path / "1.jsonl", lines(0, 1, 2, 3)))
    recent = [*lines(1, 2, 3)[1:], ("A-1", 2 * DAY + 5 * HOUR, {"amount": 5})]
    corrected = streamgom.rebuild(config, write(tmp_path / "2.jsonl", recent), since=at(2 * DAY))
    assert corrected == streamgom.Corrected(0, 2, 0, 0)
    assert closings(tmp_path / "out") == [Decimal(20), Decimal(40), Decimal(65), Decimal(85)]


def test_the_open_results_of_an_incremental_run_are_left_to_it(tmp_path):
    config, log = config_for(tmp_path / "out"), tmp_path / "log.jsonl"
    events = [("old", 0), *[("open", 5 * HOUR)] * 10]
    streamgom.run(config, write(log, events), incremental=True)
    late = write(tmp_path / "late.jsonl", [("old", 1), ("open", 5 * HOUR - 1)])
    corrected = streamgom.rebuild(config, [log, late], since="earliest")
    assert "'open'" in corrected.warnings[0]
    streamgom.run(config, write(log, [*events, ("later", DAY)]), incremental=True)
    assert sessions(tmp_path / "out") == [("later", DAY, 1), ("old", 0, 2), ("open", 5 * HOUR, 10)]


@pytest.mark.parametrize(
    ("arguments", "error", "message"),
    [
        ({"since": "2026-01-02", "until": "2026-01-01"}, ConfigError, "is not before until"),
        ({"since": "last tuesday"}, ConfigError, "is not a time"),
        (
            {"since": "2026-02-01"},
            InputError,
            "run from 2026-01-01T00:00:00Z to 2026-01-01T00:00:05Z",
        ),
        ({"since": "2025-01", "until": "2025-02"}, InputError, "none is at or after 2025-01-01"),
    ],
)
def test_a_bad_range_changes_nothing(tmp_path, arguments, error, message):
    config = config_for(tmp_path / "out")
    streamgom.run(config, write(tmp_path / "1.jsonl", [("a", 0)]))
    before = snapshot(tmp_path / "out")
    with pytest.raises(error, match=message):
        streamgom.rebuild(config, write(tmp_path / "2.jsonl", [("a", 0), ("a", 5)]), **arguments)
    assert snapshot(tmp_path / "out") == before


def test_it_needs_input_a_destination_and_the_settings_of_the_results(tmp_path):
    file, config = write(tmp_path / "1.jsonl", [("a", 0)]), config_for(tmp_path / "out")
    with pytest.raises(ConfigError, match="nothing to read"):
        streamgom.rebuild(config, since="earliest")
    with pytest.raises(ConfigError, match="no destination"):
        streamgom.rebuild({"input": INPUT}, file, since="earliest")
    streamgom.run(config, file)
    with pytest.raises(StateError, match=r"job\.gap"):
        streamgom.rebuild(config | {"job": {"gap": "1h"}}, file, since="earliest")


def test_a_second_correction_is_refused_while_one_holds_the_store(tmp_path):
    file, config = write(tmp_path / "1.jsonl", [("a", 0)]), config_for(tmp_path / "out")
    streamgom.run(config, file)
    with open_correctors(tmp_path / "out"), pytest.raises(StateError, match="being written"):
        streamgom.rebuild(config, file, since="earliest")


def test_the_command_counts_and_a_dry_run_creates_nothing(tmp_path):
    config = write_config(tmp_path / "web.toml", **config_for(tmp_path / "out"))
    command = "rebuild", config, write(tmp_path / "1.jsonl", [("a", 0)]), "--since", "2026-01-01"
    printed = run_streamgom(*command, "--dry-run").stdout
    assert printed.startswith("1 added, 0 changed, 0 removed, 0 unchanged. This was a dry run")
    assert not (tmp_path / "out").exists()
    printed = run_streamgom(*command, "--json").stdout
    assert orjson.loads(printed) == {"added": 1, "changed": 0, "removed": 0, "unchanged": 0}
