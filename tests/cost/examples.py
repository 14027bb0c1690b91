"""Rows, configs and statistics for the cost model's tests."""

import functools

from streamgom.config import parse_config
from streamgom.config.sink import SinkSettings
from streamgom.cost.sampling import RowShape
from streamgom.cost.statistics import Statistics
from tests.sink.results import result, table

KEYSPACE = "cassandra://127.0.0.1:9/never_contacted"


@functools.cache
def visits(count=6000, first=0):
    """One every ten seconds, by 1,500 visitors."""
    return table(
        result(
            f"10.0.{n * 7919 % 1500 // 250}.{n * 7919 % 1500 % 250}",
            first + 10 * n,
            events=1 + n % 9,
            referrer=f"https://example.com/articles/{n * n % 41}",
            pages=[f"/page/{n % 13}"] * (n % 4),
        )
        for n in range(count)
    )


@functools.cache
def statistics(rows_a_day=1e6, streamed=True):
    shape = RowShape.of(visits(), SinkSettings())
    return Statistics(rows_a_day, 0, 86_400 * 10**6, None, shape, streamed)


def choosing(*destinations, reads=(), sink=None, **workload):
    sections = {"sink": {"choose": list(map(str, destinations)), **(sink or {})}}
    return parse_config(sections | {"workload": {"reads": reads, **workload}})
