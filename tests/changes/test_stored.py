"""What an earlier release left of a correction, and of the repairer's counts, is taken up."""

from pathlib import Path

from streamgom.changes.owed import ResultsTopics
from streamgom.kafka.groups import Commit
from streamgom.service.repair_counts import RepairerProgress
from streamgom.sink.address import Address
from streamgom.sink.base import WriteOnlySink
from streamgom.sink.correctors import WriteOnlyCorrector, open_corrector
from streamgom.sink.selection import Selection
from tests.simulation.stores import MemoryTable
from tests.sink.results import SESSIONS, by_id, result, table

STORED = Path(__file__).parents[1] / "stored"
BEFORE = [result("a"), result("a", 60), result("b")]
#: In the sample, a late event joins the two results of `a`.
JOINED = result("a", 0, 61, referrer="é", pages=["/"])


class Heard(WriteOnlySink):
    def __init__(self):
        self.rows, self.gone = [], []

    def put(self, name, rows):
        self.rows += rows.to_pylist()

    def retract(self, results):
        self.gone += results["id"].to_pylist()


def test_a_correction_that_was_killed_before_its_first_change_is_finished():
    store, topic = MemoryTable("results"), Heard()
    store.upsert(table(BEFORE), final=True, floor=0)
    for record in (STORED / "correction-v1").iterdir():
        store.metadata.save(record.name, record.read_bytes())

    with open_corrector(store, SESSIONS) as corrector:
        correctors = [WriteOnlyCorrector(Address("kafka", "results"), topic), corrector]
        ResultsTopics(correctors, SESSIONS.schema).catch_up()
        [rows] = corrector.read(Selection())
    assert by_id(rows) == by_id(table([JOINED, BEFORE[2]]))
    assert (topic.rows, topic.gone) == ([JOINED], [BEFORE[1]["id"]])
    assert store.metadata.names("") == ["corrections"]


def test_a_repairers_commit_keeps_its_counts():
    commit = Commit(0, (STORED / "repairer-commit-v1" / "metadata.json").read_text())
    assert RepairerProgress.from_commit(commit, "5f1c09ab") == RepairerProgress("5f1c09ab", 7, 2)
