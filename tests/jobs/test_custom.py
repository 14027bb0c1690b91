import random
import re
import sys
from dataclasses import dataclass, field
from datetime import UTC, datetime, timedelta
from itertools import groupby
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pytest

import streamgom
from streamgom import FORGET, RESULT_COLUMNS, ConfigError, Job, KeyedJob, StateError, Step
from streamgom.consumers.group import group
from streamgom.consumers.order import order
from streamgom.jobs.per_key import PerKey
from streamgom.merge.merger import Merger
from tests.jobs.driving import at_once, from_stored_state, in_pieces, job_of, merger_with
from tests.reference import SECOND, rows_of, sessions

ROOT = Path(__file__).parents[2]
STEPS = ["/a", "/b", "/c"]


def funnel():
    return job_of(kind="examples.funnel:Funnel", steps=STEPS, within="20s")


def own(job_class, **settings):
    return job_of(kind=f"{__name__}:{job_class.__name__}", **settings)


def visits(*entries):
    """An entry is a key, a second and a path."""
    return [
        {"key": key, "time": second * SECOND, "source": 0, "position": number, "field_0": path}
        for number, (key, second, path) in enumerate(entries)
    ]


def batch(*entries):
    return pa.RecordBatch.from_pylist(visits(*entries))


def random_entries():
    chance = random.Random(0)
    paths = [*STEPS, "/x", None]
    return [
        (chance.choice("pqrst"), chance.randrange(600), chance.choice(paths)) for _ in range(600)
    ]


def plain_funnel(entries):
    found = []
    for key, of_key in groupby(sorted(entries, key=lambda e: e[:2]), lambda entry: entry[0]):
        attempts = [[]]
        for _, second, path in of_key:
            if attempts[-1] and (second - attempts[-1][0] > 20 or len(attempts[-1]) == 3):
                attempts.append([])
            if path == STEPS[len(attempts[-1])]:
                attempts[-1].append(second)
        found += [(key, a[0] * SECOND, a[-1] * SECOND, STEPS[len(a) - 1]) for a in attempts if a]
    return found


def test_the_funnel_agrees_with_the_plain_reference_whole_and_in_pieces():
    events = batch(*random_entries())
    rows = at_once(funnel(), events)
    found = [(row["key"], row["start"], row["end"], row["reached"]) for row in rows]
    assert sorted(found) == sorted(plain_funnel(random_entries()))
    assert {row["reached"] for row in rows} == set(STEPS)
    assert in_pieces(funnel(), events, 40) == rows


def test_the_example_config_runs_on_a_log(tmp_path, monkeypatch):
    monkeypatch.chdir(ROOT)
    line = '203.0.113.7 - - [01/Jan/2026:10:0{}:00 +0000] "GET {} HTTP/1.1" 200 5 "-" "curl"\n'
    paths = ["/cart", "/products/7", "/", "/cart", "/checkout"]
    (tmp_path / "access.log").write_text("".join(line.format(*pair) for pair in enumerate(paths)))
    (row,) = streamgom.compute("examples/funnel.toml", tmp_path / "access.log").to_pylist()
    assert (row["start"].minute, row["events"], row["completed"]) == (1, 3, True)


def test_a_timer_runs_out_when_the_watermark_passes_it_and_the_key_is_forgotten():
    merger = merger_with(funnel(), batch(("p", 0, "/a"), ("q", 0, "/x")))
    assert (len(merger.advance(20 * SECOND)), merger.open_keys) == (0, 1)
    unfinished = merger.open_results()
    assert merger.advance(20 * SECOND + 1) == unfinished
    assert (len(unfinished), merger.open_keys) == (1, 0)


def test_results_with_one_start_have_their_own_ids_however_they_are_cut():
    events = batch(*(("p", 0, path) for path in STEPS * 3))
    rows = at_once(funnel(), events)
    assert len({row["id"] for row in rows}) == 3
    assert in_pieces(funnel(), events, 9) == rows


@dataclass
class Visit:
    first: datetime | None = None
    last: datetime | None = None
    count: int = 0
    paths: set[str | None] = field(default_factory=set)


class Visits(KeyedJob[Visit]):
    """Looks at the ends of a batch only, and so relies on where batches are cut."""

    state = Visit

    def __init__(self, gap=timedelta(seconds=9)):
        self.timeout, self.fields, self.columns = gap, {"path": str}, {"paths": int}

    def on_events(self, key, events):
        visit, times = key.state, events["time"]
        visit.first, visit.last = visit.first or times[0].as_py(), times[-1].as_py()
        visit.count += len(events)
        visit.paths.update(events["path"].to_pylist())
        key.start_timer(visit.last)

    def on_timeout(self, key):
        visit = key.state
        key.emit(start=visit.first, end=visit.last, events=visit.count, paths=len(visit.paths))
        key.reset()


def test_a_job_that_restarts_its_timer_once_a_batch_finds_the_pauses_inside_a_batch():
    job, events = own(Visits, gap="8s"), batch(*random_entries())
    rows = at_once(job, events)
    wanted = sessions(visits(*random_entries()), gap=8 * SECOND)
    columns = "key", "start", "end", "events"
    assert [[row[c] for c in columns] for row in rows] == [[s[c] for c in columns] for s in wanted]
    assert in_pieces(job, events, 40) == rows


class Trail(KeyedJob[Visit]):
    state = Visit

    def __init__(self):
        self.fields, self.columns = {"path": str}, {"paths": list[str]}

    def on_events(self, key, events):
        key.state.first = key.state.first or events["time"][0].as_py()
        key.state.paths.update(events["path"].to_pylist())

    def on_end(self, key):
        first = key.state.first
        key.emit(start=first, end=first, events=1, paths=sorted(key.state.paths))
        key.reset()


def test_a_job_with_no_timer_keeps_its_state_until_the_input_ends():
    merger = merger_with(own(Trail), batch(("p", 0, "/b"), ("p", 10**6, "/a")))
    assert not len(merger.advance(10**7 * SECOND)) + len(merger.close("idle"))
    assert [row["paths"] for row in rows_of([merger.close("end")])] == [["/a", "/b"]]
    assert merger.open_keys == 0


class EachEvent(Job):
    fields = ()
    schema = pa.schema([*RESULT_COLUMNS, ("events", pa.int64())])
    state_schema = pa.schema([("unused", pa.int8())])

    def __init__(self, weight: int = 1):
        self.weight = weight

    def advance(self, lists, state):
        owners = np.repeat(np.arange(len(lists)), np.diff(lists.offsets))
        times = lists.column("time")
        columns = [lists.keys.take(owners), times, times, np.full(len(owners), self.weight)]
        results = pa.record_batch(columns, schema=self.schema.remove(0))
        return Step(results, owners, state, np.full(len(lists), FORGET))

    def close(self, keys, state, cause):
        raise AssertionError("no key is ever open")


def test_a_vectorised_job_is_loaded_with_its_settings_and_gets_a_name():
    job = own(EachEvent, weight=3)
    assert (job.name, job.identity) == ("each_event", {"weight": 3})
    assert [row["events"] for row in at_once(job, batch(("p", 0, "/"), ("p", 1, "/")))] == [3, 3]


def test_equal_settings_give_one_identity_however_they_are_written():
    identities = [own(Visits, gap=gap).identity for gap in ("2m", "120 seconds", "3m")]
    assert identities[0] == identities[1] != identities[2]


def test_a_module_in_the_current_folder_is_found_and_its_missing_library_named(
    tmp_path, monkeypatch
):
    (tmp_path / "needy_job.py").write_text("import no_such_library\n")
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "path", sys.path.copy())
    with pytest.raises(ConfigError, match="needy_job needs no_such_library"):
        job_of(kind="needy_job:Job")


def test_the_jobs_in_the_manual_run_from_the_current_folder(tmp_path, monkeypatch):
    page = (ROOT / "docs/tasks/write-a-job.md").read_text()
    blocks = re.findall(r"(?s)```python\n(.*?)```", page)
    (tmp_path / "from_the_manual.py").write_text("\n".join(blocks))
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "path", sys.path.copy())
    events = batch(("p", 0, 200), ("p", 10, 404), ("p", 21, 200))
    (burst,) = in_pieces(job_of(kind="from_the_manual:Bursts", least=2), events, 3)
    (count,) = in_pieces(job_of(kind="from_the_manual:Count"), events, 3)
    assert (burst["end"], burst["events"], burst["errors"]) == (10 * SECOND, 2, 1)
    assert (count["start"], count["end"], count["events"]) == (0, 21 * SECOND, 3)


class Unfinished(KeyedJob):
    state = Visit


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"kind": "examples/funnel.py:Funnel"}, "as module:Class"),
        ({"kind": "examples.funel:Funnel"}, "no module 'examples.funel'"),
        ({"kind": "examples.funnel:funnel"}, "did you mean 'Funnel'"),
        ({"kind": f"{__name__}:Unfinished"}, "Unfinished must define on_events"),
        ({"kind": f"{__name__}:Trail", "gap": 1}, "unknown key 'gap'; Trail takes none"),
        ({}, "job.steps: Field required"),
        ({"steps": "/a"}, "job.steps: Input should be a valid list"),
        ({"steps": [], "withn": "1h"}, "unknown key 'withn'; did you mean 'within'"),
        ({"steps": [], "within": "soon"}, "job.within: 'soon' is not a duration"),
    ],
)
def test_a_wrong_config_names_the_cause(settings, message):
    with pytest.raises(ConfigError, match=message):
        job_of(**{"kind": "examples.funnel:Funnel"} | settings)


@dataclass
class Anything:
    value: Any = None


class Scripted(KeyedJob[Anything]):
    state = Anything

    def __init__(self, act=None, **attributes):
        self.act = act
        vars(self).update({"columns": {"n": int}, "timeout": timedelta(0)} | attributes)

    def on_events(self, key, events):
        self.act(key, events["time"][0].as_py())


def scripted(*arguments, **attributes):
    return PerKey(Scripted(*arguments, **attributes), "scripted", {})


@pytest.mark.parametrize(
    ("attributes", "message"),
    [
        ({"fields": ["path"]}, "must map names to types"),
        ({"fields": {"ok": bool}}, "can be read as str, int, float"),
        ({"columns": {"start": str}}, "'start' is always there"),
        ({"columns": {"n": complex}}, "the type of 'n'"),
        ({"timeout": 30}, "must be a timedelta"),
        ({"state": Scripted}, "must be a dataclass"),
    ],
)
def test_a_wrong_declaration_names_the_cause(attributes, message):
    with pytest.raises(ConfigError, match=message):
        scripted(**attributes)


LONG_AGO = datetime(1960, 1, 1, tzinfo=UTC)


@pytest.mark.parametrize(
    ("act", "message"),
    [
        (lambda key, now: key.emit(start=now, end=now, events=1, m=1), "not one of `columns`"),
        (lambda key, now: key.emit(start=now, end=now, events=1, n=1.5), "'n' is not a int64"),
        (lambda key, now: key.emit(start=0, end=now, events=1), "expected a datetime"),
        (lambda key, now: key.emit(start=LONG_AGO, end=now, events=1), "the time of an event"),
        (lambda key, now: key.start_timer(LONG_AGO), "has already run out"),
        (lambda key, now: setattr(key.state, "value", now), "does not match its annotations"),
        (lambda key, now: setattr(key.state, "value", key), "does not match its annotations"),
    ],
)
def test_what_would_give_wrong_or_unsteady_results_is_an_error(act, message):
    with pytest.raises(ConfigError, match=f"Scripted.*{message}"):
        at_once(scripted(act), batch(("p", 5, "/")))


def test_an_exception_in_the_job_is_its_own_and_names_the_key():
    with pytest.raises(ZeroDivisionError) as raised:
        at_once(scripted(lambda key, now: 1 / 0), batch(("p", 5, "/")))
    assert raised.value.__notes__ == ["in Scripted.on_events, for the key 'p'"]


def test_a_stored_state_that_the_class_no_longer_fits_is_refused():
    @dataclass
    class Counted:
        value: int = 0

    before = scripted(lambda key, now: setattr(key.state, "value", "text"))
    merger = merger_with(before, batch(("p", 5, "/")))
    merger.advance(6 * SECOND)
    after = Merger.restore(scripted(state=Counted), merger.snapshot(), merger.watermark)
    after.add(order(group(batch(("p", 7, "/")))))
    with pytest.raises(StateError, match="stored state of key 'p'"):
        after.close("end")


STORED_EVENTS = batch(*(("p", second, path) for second, path in enumerate(STEPS)))


def test_the_state_that_version_1_stored_is_carried_on():
    """The sample was taken after the first two events."""
    rows = from_stored_state(funnel(), "keyed-state-v1", 2 * SECOND, STORED_EVENTS[2:])
    assert rows == at_once(funnel(), STORED_EVENTS)


def test_derived_fields_and_dedupe_serve_a_user_s_job():
    urls = [f"https://shop.example{path}?x=1" for path in ("/a", "/b", "/b")]
    events = pa.table({"u": ["k"] * 3, "t": [1e9, 1e9 + 1, 1e9 + 2], "url": urls, "n": [1, 2, 2]})
    reading = {"key": "u", "time": "t", "dedupe": "n", "fields": {"path": "url_path(url)"}}
    job = {"kind": "examples.funnel:Funnel", "steps": ["/a", "/b", "/b"]}
    [row] = streamgom.compute({"input": reading, "job": job}, events).to_pylist()
    assert (row["events"], row["reached"], row["completed"]) == (2, "/b", False)
