from pathlib import Path

import pytest

from streamgom.config import parse_config
from streamgom.plan import rates
from streamgom.plan.sizing import size
from streamgom.plan.traffic import Traffic

MIB = 1 << 20
MANUAL = Path(__file__).parents[2] / "docs"


@pytest.fixture(autouse=True)
def round_rates(monkeypatch):
    monkeypatch.setattr(rates, "CONSUMER_RECORDS", 100_000)
    monkeypatch.setattr(rates, "REDUCER_EVENTS", {"sessions": 500_000})
    monkeypatch.setattr(rates, "SINK_RESULTS", {"parquet": 1e6, "cassandra": 10_000})
    monkeypatch.setattr(rates, "fixed_cores", lambda partitions: 0)


def sized(traffic, **sections):
    sizing = size(parse_config(sections), traffic)
    values = {setting.key: setting.value for setting in sizing.settings}
    return values, {role.name: role for role in sizing.roles}, sizing.warnings


def test_a_small_site_gets_the_smallest_service():
    values, roles, warnings = sized(Traffic(50, 10))
    assert list(values.values()) == [4, 2, 8 * MIB, 64 * MIB]
    assert [(role.min_replicas, role.max_replicas) for role in roles.values()] == [(1, 4), (1, 2)]
    assert warnings == []


def test_partitions_follow_the_peak_and_the_fewest_replicas_the_mean():
    values, roles, _ = sized(Traffic(1e6, 3e5, open_seconds=1))
    assert (values["kafka.partitions"], values["service.reducers"]) == (64, 8)
    assert (roles["consumer"].min_replicas, roles["consumer"].max_replicas) == (3, 64)


def test_a_slow_sink_or_a_large_state_asks_for_more_reducers():
    traffic = Traffic(1e6, 3e5, open_seconds=1)
    assert sized(traffic, sink={"to": "cassandra://h/k"})[0]["service.reducers"] == 64
    values, roles, _ = sized(Traffic(1e4, 1e4, open_seconds=1e4, state_bytes=100))
    assert values["service.reducers"] == 64
    assert roles["reducer"].memory < 5000 * MIB
    assert roles["reducer"].memory * roles["reducer"].min_replicas > 1e10


def test_the_users_values_win_even_where_they_are_the_defaults_or_too_small():
    own = {"kafka": {"partitions": 8}, "service": {"reducers": 3, "batch_size": 999, "memory": 5}}
    values, roles, warnings = sized(Traffic(1e6, 1e6, open_seconds=1), **own)
    assert list(values.values()) == [8, 3, 999, 5]
    assert (roles["consumer"].min_replicas, roles["reducer"].max_replicas) == (8, 3)
    assert warnings == [
        "kafka.partitions allows 8 consumers, and the peak needs 10 cores: they will fall behind"
    ]


def test_a_key_that_one_reducer_cannot_keep_up_with_draws_a_warning():
    traffic = Traffic(2e6, 1e6, hot_keys=(("proxy", 0.3), ("bot", 0.06)))
    [warning] = sized(traffic)[2]
    assert "the key proxy brings 600,000 events a second" in warning


def test_replayers_scale_from_zero_to_as_many_as_can_have_tasks():
    roles = sized(Traffic(50, 10), ingest={"files": "s3://logs", "tasks_per_worker": 2})[1]
    assert (roles["replayer"].min_replicas, roles["replayer"].max_replicas) == (0, 2)


def test_the_model_gives_back_what_it_was_made_from():
    for load in (rates.QUIET, rates.WIDE, rates.STEADY):
        assert rates.live_cores(load.events_a_second, load.partitions) >= 0.999 * load.cores
    assert rates.live_cores(1e7, 8) > 1e7 / rates.BACKLOG_EVENTS


def test_partitions_cost_cores_with_hardly_any_events(monkeypatch):
    monkeypatch.undo()
    for load in (rates.QUIET, rates.WIDE):
        roles = sized(Traffic(200, 200), kafka={"partitions": load.partitions})[1]
        cores = sum(role.cores for role in roles.values())
        assert cores == pytest.approx(rates.MARGIN * load.cores, rel=0.01)


def test_the_manuals_capacity_table_follows_from_the_rates():
    rows = []
    for events, partitions in [(200, 8), (200, 200), (100_000, 8), (10**6, 16), (10**7, 128)]:
        live, backlog = rates.live_cores(events, partitions), events / rates.BACKLOG_EVENTS
        cores = (live, backlog, events / 25 / rates.CASSANDRA_ROWS)
        cells = [f"{events:,}", str(partitions), *(f"{float(f'{c:.2g}'):g}" for c in cores)]
        rows.append(f"| {' | '.join(cells)} |\n")
    if not any("".join(rows) in page.read_text() for page in MANUAL.rglob("*.md")):
        pytest.fail(f"the rows of the capacity table should be:\n{''.join(rows)}")
