from dataclasses import replace

import pytest

from streamgom.config import parse_config
from streamgom.cost.candidates import check_workload
from streamgom.cost.choice import Knowledge, break_even, choose, estimates
from streamgom.cost.work import Read
from streamgom.errors import ConfigError
from tests.cost.examples import KEYSPACE, choosing, statistics

CONFIG = choosing("out", KEYSPACE)
STORES = ["parquet", "cassandra"]


def knowing(lookups, scans=1):
    return Knowledge([Read("lookup", lookups), Read("scan", scans)], statistics(streamed=False))


def even_lookups():
    knowledge = knowing(1)
    # With one layout, the costs are straight lines in the number of look-ups.
    config = choosing(
        "out", KEYSPACE, sink={"row_group_rows": 65536, "compression": "snappy", "dictionary": True}
    )
    return config, break_even(*estimates(config, STORES, knowledge), knowledge.reads[0])


@pytest.mark.parametrize(
    ("kinds", "stores", "chosen"),
    [
        ([], ["avro", "cassandra", "parquet"], "parquet"),
        (["lookup", "scan"], ["avro", "cassandra", "parquet"], "cassandra"),
        (["lookup"], ["avro", "parquet-s3"], "parquet-s3"),
        (["range", "scan"], ["avro", "cassandra", "parquet"], "parquet"),
        (["scan"], ["avro", "cassandra", "parquet"], "avro"),
        (["scan"], ["cassandra", "parquet"], "parquet"),
        (["range"], ["cassandra", "iceberg", "parquet"], "iceberg"),
    ],
)
def test_rules_choose_until_there_are_statistics(kinds, stores, chosen):
    choice = choose(CONFIG, stores, Knowledge([Read(kind) for kind in kinds]))
    assert (choice.store, choice.reason[:7]) == (chosen, "by rule")


def test_the_choice_turns_at_the_break_even_point():
    config, count = even_lookups()
    assert choose(config, STORES, knowing(0.99 * count)).store == "parquet"
    assert choose(config, STORES, knowing(1.01 * count)).store == "cassandra"


def test_the_store_in_use_gives_way_only_past_the_margin():
    config, count = even_lookups()
    assert choose(config, STORES, knowing(1.1 * count), "parquet").store == "parquet"
    assert choose(config, STORES, knowing(0.9 * count), "cassandra").store == "cassandra"
    assert choose(config, STORES, knowing(2 * count), "parquet").store == "cassandra"


def test_a_table_that_merges_its_files_wins_where_the_services_small_ones_are_read_often():
    def winner(scans, streamed):
        knowledge = Knowledge([Read("scan", scans)], statistics(streamed=streamed))
        return choose(CONFIG, ["parquet", "iceberg"], knowledge).store

    assert winner(24, streamed=True) == "iceberg"
    assert winner(0.01, streamed=True) == winner(24, streamed=False) == "parquet"


def test_many_small_files_turn_the_same_look_ups_to_cassandra():
    few_files = knowing(100, scans=0)
    assert choose(CONFIG, STORES, few_files).store == "parquet"
    assert choose(CONFIG, STORES, replace(few_files, statistics=statistics())).store == "cassandra"


def test_calibrated_prices_replace_the_built_in_ones():
    knowledge = knowing(1)
    prices = knowledge.prices("parquet")
    slow = replace(prices, read=prices.read._replace(stored=1e-4))
    assert choose(CONFIG, STORES, knowledge).store == "parquet"
    assert (
        choose(CONFIG, STORES, replace(knowledge, calibrated={"parquet": slow})).store
        == "cassandra"
    )


def test_an_explicit_choice_wins():
    config = choosing("out", KEYSPACE, store="parquet")
    assert choose(config, STORES, knowing(1e9), "cassandra").store == "parquet"


@pytest.mark.parametrize(
    ("config", "message"),
    [
        (choosing("a", "b"), "both parquet"),
        (choosing("a", "avro:a/b"), "is inside"),
        (choosing("a", "kafka://127.0.0.1:9/t"), "cannot be read back"),
        (choosing("a", KEYSPACE, store="avro"), "lists no such store"),
    ],
)
def test_unusable_candidates_are_refused(config, message):
    with pytest.raises(ConfigError, match=message):
        check_workload(config, [])


@pytest.mark.parametrize(
    ("read", "message"),
    [
        ({"kind": "range"}, "needs a span"),
        ({"kind": "projection"}, "needs columns"),
        ({"kind": "selection"}, "fraction = 0.01"),
        ({"kind": "selection", "fraction": 5}, "less than or equal to 1"),
        ({"kind": "scan", "fraction": 0.5}, "belong to a selection"),
        ({"kind": "scan", "count": float("nan")}, "count"),
        ({"kind": "scan", "cuont": 5}, "did you mean 'count'"),
    ],
)
def test_an_unclear_read_is_refused_with_its_place(read, message):
    with pytest.raises(ConfigError, match=f"workload.reads.0.*{message}"):
        parse_config({"workload": {"reads": [read]}})
