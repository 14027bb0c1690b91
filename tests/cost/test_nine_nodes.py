"""The nine intermediate results of Munir and others, whose reads and choices are published.

Their sizes are not, so these are ours: 60 million rows of 16 columns, on a replicated cluster.
"""

import pytest

from streamgom.cost.choice import by_rules
from streamgom.cost.file_layout import Demand
from streamgom.cost.layouts import Horizontal, Hybrid
from streamgom.cost.prices import Prices
from streamgom.cost.work import Dataset, Read, Work

COLUMNS = [f"c{number}" for number in range(16)]
DATA = Dataset(60e6, dict.fromkeys(COLUMNS, 8))
DISK, NETWORK, SEEK, REPLICAS, LOCAL = 130e6, 125e6, 0.005, 3, 0.97
CLUSTER = Prices(
    write=Work(seeks=SEEK, stored=1 / DISK + (REPLICAS - 1) / NETWORK),
    read=Work(seeks=SEEK, stored=1 / DISK + (1 - LOCAL) / NETWORK),
)

#: Joins, the fractions of selections, and the columns of projections.
NODES = {
    "N1": (2, [], []),
    "N2": (2, [0.19], []),
    "N3": (1, [0.59, 0.01], []),
    "N4": (0, [0.03, 0.2, 0.19], []),
    "N5": (0, [], [3, 3]),
    "N6": (0, [], [4, 4]),
    "N7": (0, [0.13, 0.92], []),
    "N8": (1, [0.19, 0.03, 0.01], []),
    "N9": (2, [], []),
}
FORMATS = ("sequencefile", "avro", "parquet")


def reads_of(node, is_sorted=False):
    joins, fractions, widths = NODES[node]
    return [
        Read("scan", joins),
        *(Read("selection", fraction=fraction, sorted=is_sorted) for fraction in fractions),
        *(Read("projection", columns=tuple(COLUMNS[:width])) for width in widths),
    ]


def costs(node, is_sorted=False, parquet_value=10, group_bytes=128e6):
    models = (
        Horizontal.sequence_file(16, 128),
        Horizontal.avro(16, 128),
        Hybrid(dict.fromkeys(COLUMNS, parquet_value), group_bytes / (16 * parquet_value)),
    )
    demand = Demand(DATA, DATA, reads_of(node, is_sorted))
    return {name: demand.seconds(m, CLUSTER) for name, m in zip(FORMATS, models, strict=True)}


def won_by_parquet(**variation):
    winners = {node: min(c := costs(node, **variation), key=c.get) for node in NODES}
    assert set(winners.values()) <= {"avro", "parquet"}
    return {node for node, winner in winners.items() if winner == "parquet"}


def test_rules_give_the_published_choices():
    chosen = {node: by_rules(reads_of(node), FORMATS, columns=16).store for node in NODES}
    assert chosen == dict.fromkeys(NODES, "parquet") | {"N1": "avro", "N9": "avro"}


def test_rules_give_a_sequence_file_for_exactly_two_columns():
    chosen = [by_rules(reads_of("N1"), FORMATS, columns).store for columns in (1, 2, 3)]
    assert chosen == ["avro", "sequencefile", "avro"]


def test_costs_give_the_published_choices():
    assert won_by_parquet() == {"N5", "N6"}


@pytest.mark.parametrize(
    ("node", "seconds"),
    [
        ("N1", (360.7, 304.8, 380.9)),
        ("N2", (433.1, 366.1, 457.4)),
        ("N3", (433.1, 366.1, 457.4)),
        ("N4", (433.1, 366.1, 457.4)),
        ("N5", (360.7, 304.8, 257.1)),
        ("N6", (360.7, 304.8, 266.7)),
        ("N7", (360.7, 304.8, 380.9)),
        ("N8", (505.6, 427.3, 534.0)),
        ("N9", (360.7, 304.8, 380.9)),
    ],
)
def test_seconds_are_those_of_the_equations(node, seconds):
    assert tuple(costs(node).values()) == pytest.approx(seconds, abs=0.1)


def test_sorted_data_turns_selective_nodes_to_parquet():
    assert won_by_parquet(is_sorted=True) == {"N3", "N4", "N5", "N6", "N8"}


def test_equal_value_widths_turn_all_nine_to_parquet():
    assert won_by_parquet(parquet_value=8) == set(NODES)


def test_tiny_row_groups_turn_the_projections_to_avro():
    assert won_by_parquet(group_bytes=1e6) == set()
