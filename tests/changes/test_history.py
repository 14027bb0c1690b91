"""The history gives back each event once, whatever was written twice, merged, erased or expired."""

import random

import numpy as np
import pyarrow as pa
import pytest

from streamgom.changes import history as module
from streamgom.changes.history import History
from streamgom.config import parse_config
from streamgom.consumers.group import group
from streamgom.consumers.order import order
from streamgom.jobs import build_job
from streamgom.merge.history_entries import owners_of
from streamgom.model._keys import hash_keys
from streamgom.model.erasures import Erasures
from streamgom.model.records import ITEM
from streamgom.sink.metadata import Metadata
from tests.reference import SECOND, event_batch

JOB = build_job(parse_config({"job": {"gap": "10s"}}))


class Records(Metadata):
    place = "memory"

    def __init__(self):
        self.stored, self.loaded = {}, []

    def save(self, name, data):
        self.stored[name] = data

    def load(self, name):
        self.loaded.append(name)
        return self.stored.get(name)

    def names(self, prefix):
        return sorted(name for name in self.stored if name.startswith(prefix))

    def delete(self, name):
        self.stored.pop(name, None)


def segment(pairs):
    """Of `(key, second)`."""
    events = [{"key": k, "time": s * SECOND, "source": 0, "position": s} for k, s in pairs]
    return order(group(event_batch(events)))


def read(history, *keys):
    if (events := history.read(np.sort(hash_keys(pa.array(keys))))) is None:
        return []
    names = np.array(events.keys.to_pylist())[owners_of(events)].tolist()
    return sorted(zip(names, (events.numbers("time") // SECOND).tolist(), strict=True))


@pytest.fixture
def history(monkeypatch):
    monkeypatch.setattr(module, "_SLICE_EVENTS", 64)
    monkeypatch.setattr(module, "_FILE_EVENTS", 16)
    monkeypatch.setattr(module, "_SMALL_FILE_EVENTS", 8)
    return History(Records(), JOB, "web")


@pytest.mark.parametrize("seed", range(10))
def test_overlapping_writes_are_read_once_before_and_after_tidying(history, seed):
    dice = random.Random(seed)
    pairs = [(f"key-{dice.randrange(9)}", second) for second in range(300)]
    for _ in range(30):
        first = dice.randrange(300)
        history.add(segment(pairs[first : first + dice.choice([1, 3, 100])]))
    history.add(segment(pairs))
    wanted = sorted(pair for pair in pairs if pair[0] in ("key-1", "key-5"))
    before = len(history.files())
    assert read(history, "key-1", "key-5") == wanted
    history.tidy(0)
    assert read(history, "key-1", "key-5") == wanted and len(history.files()) < before


def test_one_key_is_read_from_a_few_of_the_files(history):
    history.add(segment((f"key-{second}", second) for second in range(640)))
    assert read(history, "key-7") == [("key-7", 7)]
    assert 3 * len(history._metadata.loaded) < len(history.files())


def test_the_items_of_one_record_are_not_copies_of_each_other(history):
    events = event_batch([{"key": "A", "time": 0, "source": 0, "position": 5}] * 3)
    for items in ([2, 3], [1, 2, 3]):
        history.add(order(group(events[: len(items)].append_column(ITEM, pa.array(items)))))
    assert history.read(hash_keys(pa.array(["A"]))).column(ITEM).to_pylist() == [1, 2, 3]


def test_old_events_expire_unless_their_stretch_reaches_on(history):
    for second in range(0, 1000, 5):
        history.add(segment([("bot", second), (f"visitor-{second}", second)]))
        if second % 100 == 0:
            history.tidy((second - 100) * SECOND)
    assert read(history, "bot") == [("bot", second) for second in range(0, 1000, 5)]
    assert read(history, "visitor-500", "visitor-800") == [("visitor-800", 800)]


def test_an_erased_key_keeps_only_its_later_events_and_marks(history):
    for add in (history.add, history.add_late, history.mark):
        add(segment([("forget-me", 1), ("other", 2)]))
    history.add(segment([("forget-me", 3), ("forget-me", 9)]))
    [found] = History.all_in(history._metadata, None)
    found.erase(Erasures.of(pa.array(["forget-me"]), 5 * SECOND, bytes(range(16))))
    assert read(history, "forget-me", "other") == [("forget-me", 9), ("other", 2)]
    [marks] = history.files("marks")
    assert [lists.keys.to_pylist() for lists in history.load(marks)] == [["other"]]


def test_a_file_that_is_partly_written_is_neither_read_nor_deleted(history):
    for second in range(9):
        history.add(segment([("A", second)]))
    partial = history.files()[0].name
    history._metadata.stored[partial] = history._metadata.stored[partial][:-1]
    history.tidy(0)
    assert read(history, "A") == [("A", second) for second in range(1, 9)]
    assert partial in history._metadata.stored
