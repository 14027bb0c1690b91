"""What the service costs in CPU. Sizing, and the manual's capacity table, rest on these figures.

A live pipeline costs more than a backlog of the same events. Its processes have a cost with no
input at all, each partition adds to that, and batches are small.
"""

from typing import NamedTuple


class Load(NamedTuple):
    events_a_second: int
    partitions: int
    #: Of one process with both roles, making sessions with the default settings.
    cores: float


# From the benchmarks. The manual's page on performance has their commands and hardware.

#: Events of a backlog that a consumer and a reducer take together in a CPU-second.
BACKLOG_EVENTS = 1_140_000
QUIET = Load(200, 8, cores=0.077)
WIDE = Load(200, 200, cores=0.161)
STEADY = Load(50_000, 8, cores=0.11)
#: Rows that are written in a CPU-second.
CASSANDRA_ROWS = 46_800

# Estimates

#: The consumer's part of the cost. The rest is the reducer's.
CONSUMER_SHARE = 0.7
#: What a reducer spends on an event of each job, beside one of sessions. A user's job is Python.
_JOB_COSTS, _CUSTOM_JOB_COST = {"sessions": 1, "flows": 1.4, "statements": 1.4}, 7
_SINK_ROWS = {"parquet": 1_000_000, "avro": 100_000, "cassandra": CASSANDRA_ROWS, "kafka": 200_000}
#: Sizing allows for cores that are this many times slower than the measured ones.
MARGIN = 2

# What follows from them, in CPU-seconds a second on the measured cores

_AN_EVENT = max(
    1 / BACKLOG_EVENTS,
    (STEADY.cores - QUIET.cores) / (STEADY.events_a_second - QUIET.events_a_second),
)
_A_PARTITION = max(0, WIDE.cores - QUIET.cores) / (WIDE.partitions - QUIET.partitions)
_AT_REST = QUIET.cores - QUIET.partitions * _A_PARTITION - QUIET.events_a_second * _AN_EVENT


def live_cores(events_a_second: float, partitions: int) -> float:
    """Both roles together, with no margin."""
    return _AT_REST + partitions * _A_PARTITION + events_a_second * _AN_EVENT


# What sizing counts on one core to do in a second, with the margin

CONSUMER_RECORDS = round(1 / (MARGIN * _AN_EVENT * CONSUMER_SHARE))
_SESSION_EVENTS = 1 / (MARGIN * _AN_EVENT * (1 - CONSUMER_SHARE))
REDUCER_EVENTS = {job: _SESSION_EVENTS / cost for job, cost in _JOB_COSTS.items()}
CUSTOM_REDUCER_EVENTS = _SESSION_EVENTS / _CUSTOM_JOB_COST
SINK_RESULTS = {kind: rows / MARGIN for kind, rows in _SINK_ROWS.items()}


def reducer_events(job: str) -> float:
    return REDUCER_EVENTS.get(job, CUSTOM_REDUCER_EVENTS)


def sink_results(kind: str) -> float:
    """A kind that is not listed is taken for Parquet."""
    return SINK_RESULTS.get(kind, SINK_RESULTS["parquet"])


def fixed_cores(partitions: int) -> float:
    """What both roles need before any event comes, with the margin."""
    return MARGIN * live_cores(0, partitions)
