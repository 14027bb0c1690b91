import shutil
import time
from pathlib import Path

import pytest

from streamgom.cost.choice import choose
from streamgom.cost.journal import MOST_LOADED, Holding, open_journal, record_read
from streamgom.cost.reads import read_of
from streamgom.cost.work import Read
from streamgom.embedded.destinations import open_configured_output
from streamgom.errors import StateError
from streamgom.queries.querying import query
from streamgom.sink.routing import Routing
from streamgom.sink.selection import Selection
from tests.cost.examples import choosing, statistics, visits
from tests.sink.results import DAY, MIDNIGHT, SESSIONS, by_id

NOW = 100 * DAY
STORED = Path(__file__).parents[1] / "stored/cost-v1"


@pytest.fixture
def stores(tmp_path):
    return tmp_path / "columns", f"avro:{tmp_path}/rows"


@pytest.fixture
def journal(stores):
    with open_journal(choosing(*stores)) as opened:
        yield opened


def run(config, rows, mode="new"):
    with open_configured_output(config, SESSIONS, input_id="a", mode=mode) as output:
        output.write(rows.to_batches()[0])


def known(config):
    with open_journal(config) as journal:
        return journal.knowledge(time.time()), journal.holdings()


@pytest.mark.parametrize(
    ("selection", "kind", "seconds"),
    [
        (Selection(), "scan", None),
        (Selection(columns=("key",)), "projection", None),
        (Selection(key="k"), "lookup", None),
        (Selection(key="k", since=(NOW - 7200) * 10**6), "lookup", 7000),
        (Selection(since=0, until=60 * 10**6), "range", 60),
        (Selection(limit=20), "range", DAY),
        (Selection(port=443), "selection", None),
    ],
)
def test_a_query_is_known_by_what_its_cost_depends_on(selection, kind, seconds):
    read = read_of(selection, NOW)
    assert (read.kind, read.seconds) == (kind, seconds)


def test_reads_are_averaged_over_a_week_and_then_forgotten(journal):
    for day in range(20):
        for _ in range(3):
            journal.record_read(Read("lookup"), NOW - day * DAY - 1)
    assert journal.knowledge(NOW).reads == [Read("lookup", pytest.approx(3))]
    journal.prune(NOW + 8 * DAY)
    assert journal.knowledge(NOW).reads == []


def test_a_sample_of_many_reads_stands_for_all(journal):
    for second in range(2 * MOST_LOADED):
        journal.record_read(Read("lookup" if second < 300 else "scan"), NOW + second)
    assert journal.knowledge(NOW + 500).reads == [Read("lookup", 300), Read("scan", 100)]


def test_the_statistics_of_several_writers_add_up_and_outlast_a_pause(journal, stores):
    journal.record_written(statistics(1000), NOW)
    journal.record_written(statistics(2000), NOW + 1)
    journal.prune(NOW + 100 * DAY)
    demand = journal.knowledge(NOW + 100 * DAY).demand(choosing(*stores))
    assert (demand.written.rows, demand.held.rows) == (3000, 90_000)


def test_neighbouring_periods_of_a_store_are_joined(journal):
    for holding in [(-10, 0, "avro"), (0, 20, "avro"), (10, 20, "avro"), (20, 30, "parquet-s3")]:
        journal.record_holding(Holding(*holding))
    assert journal.holdings() == [Holding(-10, 20, "avro"), Holding(20, 30, "parquet-s3")]


def test_a_run_records_its_rows_and_query_its_reads_but_no_key(stores):
    config = choosing(*stores)
    run(config, visits())
    assert len(query(config, key="10.0.0.0")) == 4
    knowledge, holdings = known(config)
    assert knowledge.statistics.rows == len(visits())
    assert knowledge.reads == [Read("lookup", 1, recorded=True)]
    midnight = int(MIDNIGHT.timestamp()) * 10**6
    assert holdings == [Holding(midnight, midnight + DAY * 10**6, "parquet")]
    assert not any("10.0.0.0" in path.read_text() for path in stores[0].rglob("cost-*"))


def test_a_second_run_stays_with_its_store_until_it_overwrites(stores):
    config = choosing(*stores, reads=[{"kind": "scan", "count": 100}])
    for mode, holder in (("new", "avro"), ("new", "avro"), ("overwrite", "parquet")):
        run(config, visits(600), mode)
        assert [holding.store for holding in known(config)[1]] == [holder]
        assert by_id(query(config)) == by_id(visits(600))


def test_a_second_run_stays_with_cassandra_though_files_now_cost_less(stores, new_table):
    reads = [{"kind": "lookup", "count": 0.001}, {"kind": "scan", "count": 100}]
    config = choosing(stores[0], new_table, reads=reads)
    for mode, holder in (("new", "cassandra"), ("new", "cassandra"), ("overwrite", "parquet")):
        run(config, visits(600), mode)
        assert [holding.store for holding in known(config)[1]] == [holder]
        assert by_id(query(config)) == by_id(visits(600))


def test_a_read_that_cannot_be_recorded_is_no_error(tmp_path):
    (tmp_path / "file").write_text("kept")
    record_read(choosing(tmp_path / "file/out", f"avro:{tmp_path}/rows"), Selection())
    assert (tmp_path / "file").read_text() == "kept"


def test_the_records_of_version_1_open(stores):
    shutil.copytree(STORED / "notes", stores[0] / "_streamgom/notes")
    config = choosing(*stores)
    with open_journal(config) as journal:
        knowledge = journal.knowledge(NOW)
        assert journal.holdings() == [Holding(0, DAY * 10**6, "avro")]
        assert journal.first_store("parquet") == "avro"
    assert knowledge.reads == [Read("projection", 1, columns=("events",), recorded=True)]
    assert knowledge.prices("parquet").calibrated
    assert choose(config, ["parquet", "avro"], knowledge, "avro").store == "parquet"
    routing = Routing.from_text((STORED / "placement.json").read_text())
    assert routing == Routing.always("avro").after((STORED / "change.json").read_text(), 0)


def test_a_newer_record_is_refused(journal, stores):
    journal.first_store("avro")
    (stores[0] / "_streamgom/notes/cost-first").write_text('{"version": 2}')
    with pytest.raises(StateError, match=r"cost-first has format version 2.*upgrade"):
        journal.first_store("avro")
