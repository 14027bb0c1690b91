import itertools
import time
from contextlib import closing

import pytest

from streamgom.config import parse_config
from streamgom.cost import review
from streamgom.cost.journal import open_journal
from streamgom.cost.prices import BUILT_IN
from streamgom.cost.service import open_planned_stores
from streamgom.errors import StateError, UnavailableError
from streamgom.sink.routing import Routing, change_to
from tests.cost.examples import choosing, visits
from tests.servers.waiting import wait_until
from tests.sink.results import DAY, SESSIONS

SCANS = {"reads": [{"kind": "scan", "count": 100}], "sink": {"file_age": "1d"}}
TO_PARQUET = change_to("parquet", DAY * 10**6)


@pytest.fixture
def places(tmp_path):
    return f"{tmp_path}/columns", f"avro:{tmp_path}/rows"


def opened(config):
    return closing(open_planned_stores(config, SESSIONS, None, None))


def reviews(stores):
    hours = itertools.count(0, 3600)
    return lambda: stores.review(stores.first, next(hours))


def test_every_destination_in_to_has_a_sink_and_no_review(places, tmp_path):
    with opened(parse_config({"sink": {"to": [*places, f"{tmp_path}/copy"]}})) as stores:
        assert stores.first == Routing.always("parquet", "avro", f"{tmp_path}/copy")
        assert stores.review(stores.first, 0) is None
    assert list(tmp_path.rglob("cost-*")) == []


def test_rules_choose_first_and_costs_once_rows_are_written(places):
    with opened(choosing(*places, **SCANS, calibrate=False)) as stores:
        assert stores.first == Routing.always("avro")
        assert stores.review(stores.first, 0) is None
        stores.sinks["avro"].put("a", visits())
        assert stores.review(stores.first, 3599) is None
        assert stores.review(stores.first, 3600) == TO_PARQUET
        assert stores.review(stores.first.after(TO_PARQUET, 0), 7200) is None


def test_the_first_store_outlasts_an_edit_of_the_workload(places):
    with opened(choosing(*places, **SCANS)):
        pass
    with opened(choosing(*places, store="parquet")) as stores:
        assert stores.first == Routing.always("avro")
        assert stores.review(stores.first, 0) == TO_PARQUET


def test_a_change_waits_for_the_calibration_which_is_kept(places, monkeypatch):
    monkeypatch.setattr(
        review, "calibrate", lambda place, _: BUILT_IN["parquet" if "columns" in place else "avro"]
    )
    config = choosing(*places, **SCANS)
    with opened(config) as stores, open_journal(config) as journal:
        stores.sinks["avro"].put("a", visits())
        wait_until(reviews(stores), "the change")
        assert journal.knowledge(time.time()).calibrated.keys() == {"parquet", "avro"}


def test_built_in_prices_decide_where_calibration_fails(places, monkeypatch, caplog):
    def fail(*_):
        raise UnavailableError("no scratch space")

    monkeypatch.setattr(review, "calibrate", fail)
    with opened(choosing(*places, **SCANS)) as stores:
        stores.sinks["avro"].put("a", visits())
        wait_until(reviews(stores), "the change")
    assert "avro was not calibrated" in caplog.text


def test_a_pipeline_may_go_from_one_store_in_to_on_to_choose(places):
    with opened(parse_config({"sink": {"to": places[1]}})) as stores:
        checkpoint = stores.first.to_text()
    with opened(choosing(*places)) as stores:
        assert stores.restore(checkpoint) == Routing.always("avro")


@pytest.mark.parametrize(
    ("stored", "message"),
    [(["parquet", "avro"], "give them twice"), (["cassandra"], "no longer lists")],
)
def test_a_checkpoint_that_query_could_not_follow_is_refused(places, stored, message):
    with opened(choosing(*places)) as stores, pytest.raises(StateError, match=message):
        stores.restore(Routing.always(*stored).to_text())
