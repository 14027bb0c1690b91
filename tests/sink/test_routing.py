import pytest

from streamgom.errors import StateError
from streamgom.sink.routing import Routing, change_to
from tests.sink.results import MIDNIGHT, batch, result

MINUTE = 60_000_000
ROWS = batch(result(str(second), second) for second in (0, 59, 60, 119, 120, 500))


def changed(routing, store, second):
    watermark = (int(MIDNIGHT.timestamp()) + second) * 10**6
    return routing.after(change_to(store, MINUTE), watermark)


def seconds(routing):
    return {
        store: [int(key) for key in rows["key"].to_pylist()]
        for store, rows in routing.split(ROWS).items()
    }


def test_listed_stores_each_take_every_row():
    assert Routing.always("a", "b").split(ROWS) == {"a": ROWS, "b": ROWS}


@pytest.mark.parametrize("watermark", [0, 30, 59])
def test_a_change_takes_effect_at_the_next_boundary(watermark):
    routing = changed(Routing.always("a"), "b", watermark)
    assert seconds(routing) == {"a": [0, 59], "b": [60, 119, 120, 500]}


def test_a_change_back_leaves_the_periods_between_where_they_are():
    routing = changed(changed(Routing.always("a"), "b", 30), "a", 60)
    assert seconds(routing) == {"a": [0, 59, 120, 500], "b": [60, 119]}
    assert Routing.from_text(routing.to_text()) == routing


def test_a_repeated_change_moves_nothing():
    once = changed(Routing.always("a"), "b", 30)
    assert changed(once, "b", 200) == once


def test_a_change_that_is_not_in_effect_yet_gives_way_to_the_next():
    pending = changed(Routing.always("a"), "b", 30)
    assert changed(pending, "a", 40) == Routing.always("a")
    assert seconds(changed(pending, "c", 40)) == {"a": [0, 59], "c": [60, 119, 120, 500]}


def test_a_newer_version_is_refused():
    with pytest.raises(StateError, match="format version 2"):
        Routing.from_text('{"version": 2}')
