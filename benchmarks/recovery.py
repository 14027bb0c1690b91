"""The service over time: taking over a large state, and memory in long and in skewed runs."""

import json
import time
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import datetime

import psutil

from benchmarks import results
from benchmarks.harness import Options, say, scratch
from benchmarks.process import BenchmarkError
from examples import traffic, visits
from streamgom.service.status import Status
from tests.servers.kafka import Kafka
from tests.service.deployment import Deployment, event

MIB = 1 << 20


def takeover(options: Options) -> None:
    """A reducer is killed. How long after being assigned does the next one write a file?"""
    sessions, rows = options.events or 1_000_000, []
    for run in range(1, 1 + (0 if options.prepare else options.runs)):
        with _deployment() as deployment:
            deployment.configure(service={"reducers": 1}, sink={"file_rows": 1})
            seconds = _take_over(deployment, sessions)
        rows.append({"Run": run, "Seconds from the assignment to a result": f"{seconds:.1f}"})
    _report("takeover", f"One reducer takes over {sessions:,} open sessions", rows)


def _take_over(deployment: Deployment, sessions: int) -> float:
    def visit(key: str, second: float) -> bytes:
        fields = f',"path":"/{key}","status":200,"bytes":{len(key)},"user_agent":"Mozilla/5.0"}}'
        return event(key, second)[:-1] + fields.encode()

    def move_clocks(second: int) -> None:
        for partition in range(deployment.config.kafka.partitions):
            deployment.ship([event("clock", second)] * 8, partition)

    deployment.ship(
        [visit("first", 0), *(visit(f"v{n}", 100 + n / sessions) for n in range(sessions))]
    )
    move_clocks(1000)
    deployment.serve("--role", "consumer")
    reducer = deployment.serve("--role", "reducer")
    deployment.until(lambda status: status.open_keys > sessions, "open sessions")
    topics = deployment.topics
    deployment.until(
        lambda _: all(a == b for a, b in deployment.offsets(topics.shuffle, topics.reducer_group)),
        "a checkpoint",
    )
    deployment.kill(reducer)
    move_clocks(1900)  # which closes the first session only
    reducer = deployment.serve("--role", "reducer")
    reducer.wait_until(lambda: any(deployment.out.rglob("*.parquet")), "a result", every=0.05)
    written = time.time()
    lines = {line["message"]: line for line in map(json.loads, reducer.log.splitlines())}
    if lines["restored"]["open_keys"] <= sessions:
        raise BenchmarkError("the sessions were not in the checkpoint")
    return written - datetime.fromisoformat(lines["assigned"]["time"]).timestamp()


def memory(options: Options) -> None:
    """The same traffic for one day and for ten, and eight days in a partition each."""
    per_day, rows = options.events or 2_000_000, []
    cases = {"1 day": (1, False), "10 days": (10, False), "8 days, a partition each": (8, True)}
    for name, (days, apart) in {} if options.prepare else cases.items():
        say(f"memory: {name}")
        with _deployment() as deployment:
            peak_bytes, peak_pending = _watch(deployment, days * per_day, per_day, apart)
        rows.append(
            {
                "Backlog": name,
                "Events": f"{days * per_day:,}",
                "Peak memory (MiB)": f"{peak_bytes / MIB:,.0f}",
                "Most events waiting": f"{peak_pending:,}",
            }
        )
    title = "One process with both roles on a backlog in 8 partitions, with files of 10,000 rows"
    _report("memory", title, rows)


def _watch(deployment: Deployment, events: int, per_day: int, apart: bool) -> tuple[int, int]:
    deployment.configure(
        kafka={"partitions": 8},
        input={"idle": None},
        service={"reducers": None, "checkpoint": None, "batch_wait": None},
        sink={"file_rows": 10_000},
    )
    shipped = 0
    for batch in visits.generate(events, per_day=per_day):
        lines = traffic.json_lines(batch).cast("binary").to_pylist()
        deployment.ship(lines, shipped * 8 // events if apart else None)
        shipped += len(lines)
    deployment.end()
    worker, peaks = psutil.Process(deployment.serve().pid), [0, 0]

    def done(status: Status) -> bool:
        pending = sum(reducer.pending_events for reducer in status.reducers)
        peaks[:] = max(peaks[0], worker.memory_info().rss), max(peaks[1], pending)
        return not status.lag + sum(reducer.lag for reducer in status.reducers)

    if deployment.until(done, "the backlog", timeout=1800, every=0.1).account["events"] != events:
        raise BenchmarkError("some events were late or rejected")
    return peaks[0], peaks[1]


@contextmanager
def _deployment() -> Iterator[Deployment]:
    with (
        scratch() as folder,
        Kafka(folder / "kafka", jvm=()) as kafka,
        Deployment(folder, "bench", kafka.brokers, input={"idle": "1h"}) as deployment,
    ):
        yield deployment


def _report(name: str, title: str, rows: list[dict[str, object]]) -> None:
    if rows:
        results.save(name, title, rows)
        print(results.markdown(name), flush=True)
