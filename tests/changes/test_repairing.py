"""One repair, on folders that runs have filled."""

import random

import numpy as np
import pytest

import streamgom
from streamgom.changes.history import History
from streamgom.changes.repairing import RepairOutcome, repair
from streamgom.config import parse_config
from streamgom.consumers.group import group
from streamgom.consumers.order import order
from streamgom.correct.shared import locked
from streamgom.formats.files import open_files
from streamgom.jobs import build_job
from streamgom.model.erasures import Erasures
from streamgom.model.events import NEVER, POSITION
from streamgom.model.times import as_time
from streamgom.sink.files.folder import Folder
from tests.correct.traffic import (
    DAY,
    DEFINED,
    HOUR,
    INPUT,
    assert_holds,
    at,
    clicks,
    snapshot,
    stored,
    visits,
    write,
)


class Site:
    def __init__(self, folder, **sections):
        self.folder, self._sections = folder, {"input": INPUT, **sections}

    def config(self, name):
        sink = {"to": str(self.folder / name), "events_to": str(self.folder / f"{name}-events")}
        return self._sections | {"sink": sink}

    def store(self, events, name="out"):
        streamgom.run(self.config(name), write(self.folder / f"{name}.jsonl", events))

    def repair(self, events, late, settled=NEVER, reducers=1):
        """The history has the events, of which those numbered in `late` wait for a repair."""
        config = parse_config(self.config("out"))
        job = build_job(config)
        [file] = open_files([write(self.folder / "all.jsonl", events)], config.input, job.fields)
        [lists] = [order(group(block.decode().events)) for block in file.blocks(1 << 20)]
        positions = lists.numbers(POSITION)
        is_late = np.isin(positions, np.sort(positions)[late])
        with locked(config, job, create=True) as correctors:
            history = History(correctors[0].metadata, job, config.name)
            history.add(lists.filter(~is_late))
            history.add_late(lists.filter(is_late))
            return repair(history, correctors, settled, erasures=Erasures(), reducers=reducers)

    def assert_is_as_one_run_on(self, events):
        self.store(events, "whole")
        for suffix in ("", "-events"):
            assert_holds(self.folder / f"out{suffix}", stored(self.folder / f"whole{suffix}"))


@pytest.mark.parametrize("seed", range(4))
def test_defined_sessions_and_their_events_are_those_of_one_run(tmp_path, seed):
    site, events = Site(tmp_path, **DEFINED), clicks(seed)
    late = random.Random(seed).sample(range(len(events)), len(events) // 5)
    site.store([event for number, event in enumerate(events) if number not in late])
    done = site.repair(events, late)
    assert done.changed
    assert (done.waiting, done.too_old) == (0, 0)
    site.assert_is_as_one_run_on(events)


@pytest.mark.parametrize("reducers", [1, 3, 8])
def test_any_cut_of_the_marks_and_the_history_gives_one_run(tmp_path, monkeypatch, reducers):
    monkeypatch.setattr("streamgom.changes.repairing._MARKS_AT_ONCE", 16)
    monkeypatch.setattr("streamgom.changes.history._SLICE_EVENTS", 60)
    monkeypatch.setattr("streamgom.changes.history._FILE_EVENTS", 25)
    never_pauses = [("busy", second) for second in range(0, DAY, 600)]
    site, events = Site(tmp_path), sorted(visits(0, DAY) + never_pauses, key=lambda e: e[1])
    late = random.Random(0).sample(range(len(events)), len(events) // 5)
    site.store([event for number, event in enumerate(events) if number not in late])
    done = site.repair(events, late, reducers=reducers)
    assert (done.waiting, done.too_old) == (0, 0)
    site.assert_is_as_one_run_on(events)


def test_no_history_is_read_for_events_whose_results_are_not_stored_yet(tmp_path, monkeypatch):
    site, events = Site(tmp_path), [("a", 0), ("a", 10), ("a", 20)]
    site.store(events[::2])
    monkeypatch.delattr(History, "read")
    assert site.repair(events, [1], settled=as_time(at(HOUR // 2))) == RepairOutcome(waiting=1)


def test_an_event_that_both_a_repair_and_a_reducer_stored_counts_once_again(tmp_path):
    site, events = Site(tmp_path), [("a", 0), ("a", 10), ("a", 20)]
    site.store(events)
    site.store(events[2:], "reducer")
    for suffix in ("", "-events"):
        for path in snapshot(tmp_path / f"reducer{suffix}"):
            path.rename(tmp_path / f"out{suffix}" / path.parent.name / "part-1-0-0-0.parquet")
    assert site.repair(events, [1]) == RepairOutcome(removed=1)
    site.assert_is_as_one_run_on(events)


def test_it_opens_no_file_of_results_from_long_before_the_late_events(tmp_path, monkeypatch):
    site, events = Site(tmp_path), [("a", day * DAY + HOUR) for day in range(10)]
    site.store(events)
    days, read_file = set(), Folder.read_file
    with monkeypatch.context() as patched:
        patched.setattr(Folder, "read_file", lambda *a: days.add(a[1].day) or read_file(*a))
        site.repair([*events, ("a", 9 * DAY + HOUR + 1)], [10])
    assert len(days) == 2
    site.assert_is_as_one_run_on([*events, ("a", 9 * DAY + HOUR + 1)])


def test_a_result_that_began_days_before_the_history_is_left(tmp_path):
    site, events = Site(tmp_path), [("a", second) for second in range(0, 4 * DAY, 900)]
    site.store(events)
    assert site.repair([*events[-9:], ("a", 4 * DAY)], [9]) == RepairOutcome(too_old=1)
    site.assert_is_as_one_run_on(events)
