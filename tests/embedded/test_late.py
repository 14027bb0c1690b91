"""With `[repair]`, incremental runs take late events, and have the rows of one run after each."""

import json
import random
import shutil
from contextlib import contextmanager
from itertools import count
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import streamgom
from streamgom.changes.erased import record_erasure
from streamgom.changes.history import History
from streamgom.config import parse_config
from streamgom.embedded import repair
from streamgom.embedded.incremental import run_incremental
from streamgom.embedded.incremental_state import HISTORY_NAME, IncrementalState, erase_from_state
from streamgom.embedded.versions import Version
from streamgom.errors import StateError
from streamgom.sink.cassandra.connection import Connection
from streamgom.sink.destinations import open_store
from streamgom.sink.files.volume import Disk
from streamgom.sink.runs import Run
from tests.replay.logs import EPOCH, JSON, append, line, lines, write
from tests.replay.test_ingestion import CLOSING, OPENING, capture

HOUR, DAY = 3600, 86_400
STORED = Path(__file__).parents[1] / "stored" / "incremental-v2"


class Nightly:
    """A destination, and all the lines that it has been given."""

    def __init__(self, folder, to=None, within="3d", job=None, input=None, **sink):
        self.logs, self.seen = folder / "logs", []
        self.to = to or [str(folder / "out")]
        self.sections = {"input": JSON | (input or {}), "job": job or {}}
        self.sections |= {"sink": {"to": self.to, **sink}, "repair": {"within": within}}

    def add(self, log):
        self.seen.append(write(self.logs / f"{len(self.seen)}.log", "".join(log)))
        return self.seen[-1]

    def run(self, *log, **run):
        if log:
            self.add(log)
        return run_incremental(parse_config(self.sections | {"run": run}), [self.logs])

    def check(self):
        expected = in_order(streamgom.compute(self.sections | {"sink": {}}, self.seen))
        for store in self.to:
            assert in_order(streamgom.query(store)) == expected


def in_order(rows):
    return rows.sort_by([(name, "ascending") for name in ("key", "start", "id")]).to_pylist()


def day(number, seed=0):
    """Visitors with pauses near the gap, and a probe that never pauses."""
    rng, start = random.Random(f"{number} {seed}"), number * DAY
    visits = [(start + rng.randrange(DAY), f"c{rng.randrange(6)}") for _ in range(200)]
    visits += [(second + seed, "probe") for second in range(start, start + DAY, 1500)]
    return [
        line(second, client, path=f"/{seed}/{n}", amount=n, id=str(rng.randrange(12)))
        for n, (second, client) in enumerate(sorted(visits))
    ]


def test_yesterdays_log_turns_up_late(tmp_path):
    nightly = Nightly(tmp_path)
    nightly.run(*day(0))
    nightly.run(*day(2))
    summary = nightly.run(*day(1))
    assert (summary.read, summary.late, summary.events) == (258, 258, 0)
    nightly.check()
    assert nightly.run().read == 0
    nightly.check()


def test_one_line_five_hours_late_joins_two_closed_sessions(tmp_path):
    nightly = Nightly(tmp_path)
    nightly.run(line(0), line(3000), lines(range(5 * HOUR, 5 * HOUR + 20), "b"))
    append(nightly.seen[0], line(1500) + line(5 * HOUR + 30, "b"))
    summary = nightly.run()
    assert (summary.events, summary.late) == (1, 1)
    assert [row["events"] for row in in_order(streamgom.query(nightly.to[0]))] == [3, 21]
    nightly.check()


@pytest.mark.parametrize(
    ("job", "input"),
    [
        ({}, {}),
        ({"gap": "1h", "max_duration": "5h", "collect": "path"}, {}),
        ({"aggregates": {"sum": "sum(amount)"}, "split_daily": "Asia/Tokyo"}, {"dedupe": "id"}),
    ],
)
def test_any_late_logs_give_the_rows_of_one_run_after_every_run(tmp_path, monkeypatch, job, input):
    monkeypatch.setattr(repair, "_EVENT_BYTES", 5000)
    nightly, rng = Nightly(tmp_path, job=job, input=input), random.Random(0)
    filtered = 0
    for seed, number in enumerate([0, 2, 1, 3, 1, 5, 4, 9, 8, 10, 9, 10]):
        log = day(number, seed)[: rng.choice([3, 300, 300]) if number in (1, 4, 8) else None]
        filtered += nightly.run(*log, threads=rng.randint(1, 3), memory="1MiB").filtered
        nightly.check()
    whole = streamgom.run(
        nightly.sections | {"sink": {"to": str(tmp_path / "whole")}}, nightly.seen
    )
    assert (filtered, filtered > 0) == (whole.filtered, "dedupe" in input)
    # Days 0 to 5 are no longer kept.
    assert len(list(tmp_path.glob("out/**/kept-*"))) <= 7


def test_labelled_events_are_repaired_too(tmp_path):
    def labelled(name):
        return Nightly(
            tmp_path / name, events_to=str(tmp_path / name / "events"), events_with="path"
        )

    (tmp_path / "nightly").mkdir(), (tmp_path / "whole").mkdir()
    nightly, whole = labelled("nightly"), labelled("whole")
    for log in (day(0), day(2), day(1), day(2, seed=1)):
        nightly.run(*log)
    streamgom.run(whole.sections, nightly.seen)
    found, expected = (streamgom.query(tmp_path / name / "events") for name in ("nightly", "whole"))
    assert len(expected) == 4 * 258
    assert in_order(found) == in_order(expected)


def test_a_late_parquet_file_is_taken_in(tmp_path):
    nightly = Nightly(tmp_path, input={"format": "auto"})
    nightly.logs.mkdir()
    for number in (0, 2, 1):
        nightly.seen.append(nightly.logs / f"{number}.parquet")
        pq.write_table(pa.Table.from_pylist(list(map(json.loads, day(number)))), nightly.seen[-1])
        nightly.run()
    nightly.check()


def test_erase_and_rebuild_leave_a_destination_that_runs_go_on_with(tmp_path):
    nightly = Nightly(tmp_path)
    for number in (0, 2):
        nightly.run(*day(number))
    streamgom.erase(nightly.to[0], ["probe"])
    assert not any(
        b"probe" in path.read_bytes() for path in tmp_path.glob("out/**/*-*") if path.is_file()
    )
    nightly.run(*day(1))
    for log in nightly.seen:
        write(
            log, "".join(each for each in log.read_text().splitlines(True) if "probe" not in each)
        )
    nightly.check()
    nightly.add([line(HOUR, "new")])
    streamgom.rebuild(nightly.sections, nightly.seen, since="2026-01-01", until="2026-01-02")
    nightly.check()
    shutil.rmtree(nightly.logs)
    with pytest.raises(StateError, match="closed up to 2026-01-03T2"):
        nightly.run(line(DAY + 1))


def test_a_run_goes_on_from_a_stored_history(tmp_path):
    """The sample was given days 0 and 2."""
    nightly = Nightly(tmp_path)
    shutil.copytree(STORED, tmp_path / "out")
    nightly.add(day(0)), nightly.add(day(2))
    assert nightly.run(*day(1)).read == 258
    nightly.check()


def test_a_late_capture_closes_a_connection_that_had_timed_out(tmp_path):
    nightly = Nightly(tmp_path, job={"kind": "flows"})
    nightly.sections["input"] = {"format": "pcap"}
    nightly.logs.mkdir()
    next_day = [(DAY + n, *packet[1:]) for n in range(9) for packet in OPENING]
    for number, packets in enumerate([OPENING, next_day, CLOSING]):
        nightly.seen.append(nightly.logs / f"{number}.pcap")
        nightly.seen[-1].write_bytes(capture(packets))
        late = nightly.run().late
        nightly.check()
    assert late == len(CLOSING)


def test_hosts_logs_that_begin_with_the_same_line_keep_both(tmp_path):
    nightly = Nightly(tmp_path)
    nightly.add([line(0), line(1, "b")])
    nightly.run(line(0), lines(range(DAY, DAY + 20), "c"))
    nightly.run(line(5))
    nightly.check()


def test_what_is_later_than_within_is_refused_and_changes_nothing(tmp_path):
    nightly = Nightly(tmp_path, within="1d")
    nightly.run(*day(0), *day(1), *day(2))
    with pytest.raises(StateError, match=r"closed up to 2026-01-02T.*raise repair\.within"):
        nightly.run(line(DAY + HOUR))
    nightly.seen.pop().unlink()
    nightly.check()


def test_repair_reaches_back_to_the_run_at_which_it_was_turned_on(tmp_path):
    nightly = Nightly(tmp_path, within=None)
    nightly.run(*day(0))
    nightly.sections["repair"] = {"within": "9d"}
    nightly.run(*day(2))
    nightly.run(*day(1))
    nightly.check()
    with pytest.raises(StateError, match="closed up to 2026-01-01T2"):
        nightly.run(line(HOUR))
    nightly.seen.pop().unlink()
    nightly.sections["repair"] = {}
    nightly.run()
    assert not list(tmp_path.glob("out/**/kept-*"))


def test_a_late_line_of_a_statement_is_booked_in_the_open_period(tmp_path):
    nightly = Nightly(
        tmp_path, within="9d", job={"kind": "statements", "amount": "n", "period": "day"}
    )
    nightly.run(line(5, n=1), *(line(4 * DAY + HOUR + second, n=0) for second in range(20)))
    issued = in_order(streamgom.query(nightly.to[0]))[0]
    assert nightly.run(line(7, n=10)).late == 1
    first, *_, last = in_order(streamgom.query(nightly.to[0]))
    assert (first, last["closing"]) == (issued, 11)


def test_a_burst_of_stamps_from_the_future_does_not_shut_out_the_next_run(tmp_path):
    nightly = Nightly(tmp_path, within=None)
    nightly.run(lines(range(100)), lines([80 * 365 * DAY] * 50, "wrong"))
    nightly.run(lines([81 * 365 * DAY] * 50, "wrong"))
    nightly.run(lines(range(200, 300)))
    nightly.check()


class Killed(BaseException):
    pass


@contextmanager
def killed_at(step, kind, methods):
    """From that call on, nothing more is written."""
    calls = count()

    def dying(method):
        def call(*arguments, **options):
            if next(calls) >= step:
                raise Killed
            return method(*arguments, **options)

        return call

    with pytest.MonkeyPatch.context() as patch:
        for name in methods:
            patch.setattr(kind, name, dying(getattr(kind, name)))
        yield


def survives(nightly, *kill):
    try:
        with killed_at(*kill):
            nightly.run(threads=1)
    except Killed:
        return False
    return True


def busy(second):
    return lines(range(second, second + 20), "busy")


#: A first run; one that is killed; and one that moves the starts of what that one wrote.
ROUNDS = [
    [line(0), line(3000), line(9000, "b"), line(17_000, "c"), busy(20_000), line(20_100, "d")],
    [line(1500), line(8000, "b"), line(18_100, "c"), line(19_500, "d"), busy(40_000)],
    [line(7000, "b"), line(19_000, "d"), line(39_000, "busy")],
]


@pytest.mark.parametrize("stores", [1, 2])
def test_a_run_into_folders_may_be_killed_at_any_write(tmp_path, stores):
    for step in count(0, stores):
        (folder := tmp_path / str(step)).mkdir()
        nightly = Nightly(folder, [str(folder / f"out{n}") for n in range(stores)])
        nightly.run(*ROUNDS[0])
        nightly.add(ROUNDS[1])
        survived = survives(nightly, step, Disk, ["write", "move", "delete"])
        nightly.run(*ROUNDS[2])
        nightly.check()
        if survived:
            break
    assert step > 10


def test_a_run_into_cassandra_may_be_killed_at_any_write(tmp_path, new_table):
    nightly = Nightly(tmp_path, [new_table])
    for step in count():
        # Each attempt has a week of its own, since tables are slow to make.
        first, killed, last = (shifted(log, step * 7 * DAY) for log in ROUNDS)
        nightly.run(*first)
        nightly.add(killed)
        survived = survives(nightly, step, Connection, ["write"])
        nightly.run(*last)
        nightly.check()
        if survived:
            break
    assert step > 2


def shifted(log, seconds):
    records = map(json.loads, "".join(log).splitlines())
    return [line(record["time"] - EPOCH + seconds, record["client"]) for record in records]


def test_an_open_row_in_cassandra_goes_when_its_start_moves(tmp_path, new_table):
    nightly = Nightly(tmp_path, [new_table], within=None)
    for second in (2000, 1000, 1500):
        nightly.run(line(second))
        nightly.check()


@pytest.mark.parametrize("swept", [True, False])
def test_an_erased_key_does_not_come_back(tmp_path, swept):
    nightly = Nightly(tmp_path)
    for number in (0, 4):
        nightly.run(*day(number))
    with open_store(nightly.to[0], parse_config({}).sink) as store:
        erasures = record_erasure([store.metadata], pa.array(["probe"]), (EPOCH + 5 * DAY) * 10**6)
        if swept:
            assert b"probe" in kept_keys(store.metadata)
            erase_from_state(store.metadata, erasures, None)
            assert b"probe" not in kept_keys(store.metadata)
    before = in_order(streamgom.query(nightly.to[0], key="probe"))
    assert nightly.run(*day(3), line(5 * DAY + 1, "probe")).filtered_by == {"erased keys": 58}
    rows = in_order(streamgom.query(nightly.to[0], key="probe"))
    # Its closed row is for `erase` to remove.
    assert [row["events"] for row in rows if row not in before[:1]] == [1]


def kept_keys(metadata):
    state = IncrementalState.decode(metadata.load(Run.last(metadata).state_name))
    parts = [part for own in (*state.mergers, *state.history.mergers) for part in own.values()]
    history = History(Version(metadata, state.history.records, None), None, HISTORY_NAME)
    keys = [lists.keys for file in history.files() for lists in history.load(file)]
    assert sorted(state.history.records.values()) == metadata.names("kept-")
    return str([each.to_pylist() for each in (*keys, *(part["key"] for part in parts))]).encode()
