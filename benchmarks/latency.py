"""How long after the watermark passes a session it can be read in Cassandra, under steady traffic.

Capacity is the rate at which the service drains a backlog into Cassandra. A new pipeline is then
fed at a share of that rate. For a sample of sessions, the clock starts when the producer begins to
send the batches that move the watermark past them, and stops when a CQL query first finds them.
"""

import asyncio
import contextlib
import itertools
import json
import time
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
from cassandra.cluster import Session
from cassandra.concurrent import execute_concurrent_with_args

from benchmarks import results
from benchmarks.broker import (
    BATCH_RECORDS,
    ROUND_EVENTS,
    Backlog,
    backlog,
    delete_runs,
    fresh_name,
    producing,
    rounds,
    running_broker,
    send_round,
)
from benchmarks.data import EVENTS
from benchmarks.harness import Options, say, scratch
from benchmarks.process import BenchmarkError, Watched
from benchmarks.service import serve
from tests.servers.cassandra import Cassandra
from tests.servers.kafka import Kafka
from tests.servers.process import LOOPBACK, free_port, http_get

#: Long enough for checkpoints to be among the causes of delay.
STEADY_SECONDS = 30
SHARES = (0.5, 0.1)
#: Runs that are not counted: at first, the servers' compilers take most of a small machine.
WARM_UPS = 2
#: The default collector works beside the server, on the cores that the service needs.
JVM = ("-XX:+UseParallelGC",)
SAMPLED_SESSIONS = 500
POLL_SECONDS = 0.05
PATIENCE_SECONDS = 300
GAP_MS = 30 * 60_000
LATENESS_MS = 60_000
#: A partition's clock is the eighth largest of its latest stamps.
CLOCK_RANK = 8


@dataclass(frozen=True)
class Probe:
    """A session to look for."""

    key: str
    start_ms: int
    events: int


class Pipeline:
    """A running service, and a view of its table."""

    def __init__(self, service: Watched, cql: Session, keyspace: str) -> None:
        self._service, self._cql = service, cql
        self._query = cql.prepare(
            f"SELECT payload FROM {keyspace}.sessions WHERE key = ? AND start = ?"
        )

    def missing(self, probes: list[Probe]) -> list[Probe]:
        """Wait a moment, and then look for the first session, and only if it is there the rest.

        Asking for all of them all the time would load the server that is being timed.
        """
        if (
            self._service.wait(POLL_SECONDS)
            or self._service.usage().wall_seconds > PATIENCE_SECONDS
        ):
            raise self._service.failure(f"never wrote {probes[:1]}")
        return probes if self._absent(probes[:1]) else self._absent(probes[1:])

    def _absent(self, probes: list[Probe]) -> list[Probe]:
        places = [(probe.key, probe.start_ms) for probe in probes]
        replies = execute_concurrent_with_args(self._cql, self._query, places)
        missing = []
        for probe, (_, rows) in zip(probes, replies, strict=True):
            if (row := rows.one()) is None:
                missing.append(probe)
            elif json.loads(row.payload)["events"] != probe.events:
                raise self._service.failure(f"wrote {row.payload} for {probe}")
        return missing


def run(options: Options) -> None:
    events = options.events or EVENTS
    with running_broker(JVM) as broker:
        work = backlog(broker, events)
        if options.prepare:
            return
        say("latency: starting Cassandra")
        with scratch() as folder, Cassandra(folder, jvm=JVM) as cassandra:
            for _ in range(WARM_UPS):
                _measure(broker, cassandra, work, SHARES[:1])
            runs = [_measure(broker, cassandra, work, SHARES) for _ in range(options.runs)]
    rows = [row for same_share in zip(*runs, strict=True) for row in same_share]
    results.save("latency", "From the watermark passing a session to its row in Cassandra", rows)
    print(results.markdown("latency"))


def _measure(
    broker: Kafka, cassandra: Cassandra, work: Backlog, shares: tuple[float, ...]
) -> list[dict[str, object]]:
    try:
        capacity = _capacity(broker, cassandra, work)
        say(f"  capacity: {capacity:,.0f} events a second")
        runs = [asyncio.run(_steady(broker, cassandra, work, capacity * s)) for s in shares]
    finally:
        delete_runs(broker)
    return [
        {
            "Capacity, events/s": round(capacity),
            "Traffic, events/s": round(rate),
            "Sessions sampled": len(waits),
            **{f"p{rank} s": round(np.percentile(waits, rank), 2) for rank in (50, 90, 99)},
            "Longest s": round(max(waits), 2),
        }
        for rate, waits in runs
    ]


@contextlib.contextmanager
def _pipeline(broker: Kafka, cassandra: Cassandra, topic: str) -> Iterator[Pipeline]:
    keyspace, address = fresh_name().replace("-", "_"), f"{LOOPBACK}:{free_port()}"
    with scratch() as folder, cassandra.session() as cql:
        command = serve(folder, broker.brokers, topic, cassandra.url(keyspace))
        with Watched([*command, "--listen", address], folder / "log") as service:
            while http_get(f"http://{address}/readyz")[0] != 200:
                if service.wait(POLL_SECONDS) or service.usage().wall_seconds > PATIENCE_SECONDS:
                    raise service.failure("never became ready")
            yield Pipeline(service, cql, keyspace)
        # Or the next run would pay for flushing and compacting it.
        cql.execute(f"DROP KEYSPACE {keyspace}")


def _capacity(broker: Kafka, cassandra: Cassandra, work: Backlog) -> float:
    """Events a second, from the service being ready until the last sessions are stored."""
    awaited = _probes(pq.read_table(work.reference).sort_by("end")[-100:])
    with _pipeline(broker, cassandra, work.topic) as pipeline:
        started = time.perf_counter()
        while awaited:
            awaited = pipeline.missing(awaited)
        return work.events / (time.perf_counter() - started)


async def _steady(
    broker: Kafka, cassandra: Cassandra, work: Backlog, rate: float
) -> tuple[float, list[float]]:
    """The rate that was reached, and the seconds that each sampled session took."""
    topic = fresh_name()
    count = int(min(work.events, rate * STEADY_SECONDS) // ROUND_EVENTS)
    closed_by_round = _sample(pq.read_table(work.reference), _watermarks(work.file, count))
    closed_at: dict[Probe, float] = {}
    async with producing(broker, topic) as producer:
        prepared = []
        for batches in itertools.islice(rounds(producer, work.file), count):
            for batch in batches:
                batch._build()  # compresses it now, not while the service needs the cores
            prepared.append(batches)
        with _pipeline(broker, cassandra, topic) as pipeline:
            expected = sum(map(len, closed_by_round))
            watching = asyncio.create_task(asyncio.to_thread(_watch, pipeline, closed_at, expected))
            started = time.perf_counter()
            for number, batches in enumerate(prepared):
                await asyncio.sleep(started + number * ROUND_EVENTS / rate - time.perf_counter())
                closed_at |= dict.fromkeys(closed_by_round[number], time.perf_counter())
                await send_round(producer, topic, batches)
            reached = (count - 1) * ROUND_EVENTS / (time.perf_counter() - started)
            return reached, await watching


def _watch(pipeline: Pipeline, closed_at: dict[Probe, float], expected: int) -> list[float]:
    waits: dict[Probe, float] = {}
    while len(waits) < expected:
        awaited = [probe for probe in closed_at.copy() if probe not in waits]
        for probe in set(awaited) - set(pipeline.missing(awaited)):
            waits[probe] = time.perf_counter() - closed_at[probe]
    return list(waits.values())


def _watermarks(file: Path, count: int) -> np.ndarray:
    """After each round. The first partition is the slowest: it gets the earliest events."""
    times = pq.read_table(file, columns=["time"])["time"].cast(pa.int64()).to_numpy()
    return times[BATCH_RECORDS - CLOCK_RANK :: ROUND_EVENTS][:count] - LATENESS_MS


def _sample(sessions: pa.Table, watermarks: np.ndarray) -> list[list[Probe]]:
    """Sessions drawn at random, listed under the round that closes them."""
    closing_rounds = np.searchsorted(watermarks, _millis(sessions["end"]) + GAP_MS, side="right")
    closed = np.flatnonzero(closing_rounds < len(watermarks))
    if not len(closed):
        raise BenchmarkError("no session closes in so few events; give more")
    chosen = np.random.default_rng(0).permutation(closed)[:SAMPLED_SESSIONS]
    by_round: list[list[Probe]] = [[] for _ in watermarks]
    for probe, number in zip(_probes(sessions.take(chosen)), closing_rounds[chosen], strict=True):
        by_round[number].append(probe)
    return by_round


def _probes(sessions: pa.Table) -> list[Probe]:
    keys, counts = sessions["key"].to_pylist(), sessions["events"].to_pylist()
    return list(map(Probe, keys, _millis(sessions["start"]).tolist(), counts))


def _millis(times: pa.ChunkedArray) -> np.ndarray:
    return times.cast(pa.timestamp("ms")).cast(pa.int64()).to_numpy()
