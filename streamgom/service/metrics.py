"""Every metric, declared once. The docs, the dashboard and the alerts are checked against these."""

from collections.abc import Callable, Iterator

from prometheus_client import (
    CollectorRegistry,
    Counter,
    Gauge,
    Histogram,
    Metric,
    ProcessCollector,
    generate_latest,
)
from prometheus_client.registry import Collector

REGISTRY = CollectorRegistry()
_PROCESS = ProcessCollector(registry=None)
_SECONDS = (0.005, 0.025, 0.1, 0.25, 1, 2.5, 10, 30, 120)

# Gauges of a partition, by their label. A worker that loses a partition must stop reporting it.
_OWNED: dict[str, list[Gauge]] = {"partition": [], "reducer": []}


def _counter(name: str, meaning: str, *labels: str) -> Counter:
    return Counter(name, meaning, labels, namespace="streamgom", registry=REGISTRY)


def _gauge(name: str, meaning: str, *labels: str) -> Gauge:
    gauge = Gauge(name, meaning, labels, namespace="streamgom", registry=REGISTRY)
    for label in _OWNED.keys() & labels:
        _OWNED[label].append(gauge)
    return gauge


def _timer(name: str, meaning: str, *labels: str) -> Histogram:
    return Histogram(
        name, meaning, labels, namespace="streamgom", registry=REGISTRY, buckets=_SECONDS
    )


# Consumers
RECORDS = _counter(
    "records_total",
    "Input records read, by `outcome`: events, filtered, late or rejected.",
    "outcome",
)
FUTURE_STAMPS = _counter("future_stamps_total", "Records rejected for a stamp in the future.")
SHUFFLE_BYTES = _counter("shuffle_bytes_total", "Bytes of segments sent to the shuffle topic.")
INPUT_LAG = _gauge("input_lag_records", "Records of an input partition not yet read.", "partition")
PARTITION_CLOCK = _gauge(
    "partition_clock_seconds", "An input partition's event-time clock, as Unix time.", "partition"
)
HOT_KEY_SHARE = _gauge(
    "hot_key_share", "The busiest key's share of a partition's recent events, 0 to 1.", "partition"
)

# Reducers
BEHIND_WATERMARK = _counter(
    "behind_watermark_total",
    "Events that an idle or new partition brought from behind the watermark, and so are late.",
)
SHUFFLE_LAG = _gauge("shuffle_lag_records", "Shuffle records not yet merged.", "reducer")
WATERMARK = _gauge(
    "watermark_seconds", "The event time up to which results are final, as Unix time.", "reducer"
)
OPEN_KEYS = _gauge("open_keys", "Keys that have an open result.", "reducer")
PENDING_EVENTS = _gauge("pending_events", "Events that wait for the watermark.", "reducer")
STATE_BYTES = _gauge("state_bytes", "Memory held by open keys and pending events.", "reducer")
RESULTS = _counter("results_total", "Final rows written, by `sink`.", "sink")
SINK_SECONDS = _timer("sink_write_seconds", "How long a write to a sink took.", "sink")
SINK_FAILURES = _counter("sink_failures_total", "Writes that failed and will be retried.", "sink")
CHECKPOINT_SECONDS = _timer("checkpoint_seconds", "How long a checkpoint took to write.")
CHECKPOINT_BYTES = _gauge("checkpoint_bytes", "The size of the latest checkpoint.", "reducer")

# The repairer
REPAIR_EVENTS = _gauge(
    "repair_events", "Late events so far, by `state`: repaired, waiting or too_old.", "state"
)
REPAIR_SECONDS = _timer("repair_seconds", "How long a repair took.")
CORRECTED = _counter(
    "corrected_results_total",
    "Results that repairs corrected, by `change`: added, changed or removed.",
    "change",
)

# File ingestion
REPLAYED_RECORDS = _counter("replayed_records_total", "Records sent from files to the input topic.")
TASKS_ENDED = _counter(
    "tasks_ended_total", "Attempts at replay tasks, by `outcome`: done or failed.", "outcome"
)
TASKS = _gauge(
    "tasks", "Replay tasks at the leader's latest look, by `state`: waiting or failed.", "state"
)
REFUSED_FILES = _gauge(
    "refused_files", "Watched files that the leader refuses as too old, edited or unreadable."
)

# Every role
PROBLEM = _gauge(
    "problem", "1 while `status` shows a problem of this `kind`, and else 0.", "kind", "severity"
)
REBALANCES = _counter("rebalances_total", "Times that partitions were assigned anew.", "role")
PROGRESS_AGE = _gauge("progress_age_seconds", "Time since a role last made progress.", "role")


def forget_partition(partition: int) -> None:
    """Call when this process stops owning an input partition."""
    _forget("partition", partition)


def forget_reducer(reducer: int) -> None:
    """Call when this process stops owning a shuffle partition."""
    _forget("reducer", reducer)


def _forget(label: str, number: int) -> None:
    for gauge in _OWNED[label]:
        gauge.remove(number)


class ReplayMetrics:
    """What the replayer and the controller report to. They sit below this module."""

    def records_sent(self, count: int) -> None:
        REPLAYED_RECORDS.inc(count)

    def task_ended(self, *, failed: bool) -> None:
        TASKS_ENDED.labels("failed" if failed else "done").inc()

    def tasks_counted(self, *, waiting: int, failed: int) -> None:
        TASKS.labels("waiting").set(waiting)
        TASKS.labels("failed").set(failed)

    def files_refused(self, count: int) -> None:
        REFUSED_FILES.set(count)


def collect() -> list[Metric]:
    """Those of this process."""
    return [*REGISTRY.collect(), *_PROCESS.collect()]


class _OfPipeline(Collector):
    def __init__(self, pipeline: str, metrics: list[Metric]) -> None:
        self._label, self._metrics = {"pipeline": pipeline}, metrics

    def collect(self) -> Iterator[Metric]:
        for metric in self._metrics:
            metric.samples = [
                sample._replace(labels=self._label | sample.labels)
                for sample in metric.samples
                if not sample.name.endswith("_created")
            ]
            yield metric


def exposition(pipeline: str, metrics: Callable[[], list[Metric]] = collect) -> bytes:
    """Prometheus' text format, with the pipeline's name as a label on every series."""
    return generate_latest(_OfPipeline(pipeline, metrics()))
