"""How soon a reducer that takes over a large state is writing again."""

import json
import time
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import datetime

from benchmarks import results
from benchmarks.harness import Options, scratch
from benchmarks.process import BenchmarkError
from tests.servers.kafka import Kafka
from tests.service.deployment import Deployment, event


def takeover(options: Options) -> None:
    """A reducer is killed. How long after being assigned does the next one write a file?"""
    sessions, rows = options.events or 1_000_000, []
    for run in range(1, 1 + (0 if options.prepare else options.runs)):
        with _deployment() as deployment:
            deployment.configure(service={"reducers": 1}, sink={"file_rows": 1})
            seconds = _take_over(deployment, sessions)
        rows.append({"Run": run, "Seconds from the assignment to a result": f"{seconds:.1f}"})
    if rows:
        results.save("takeover", f"One reducer takes over {sessions:,} open sessions", rows)
        print(results.markdown("takeover"), flush=True)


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


@contextmanager
def _deployment() -> Iterator[Deployment]:
    with (
        scratch() as folder,
        Kafka(folder / "kafka", jvm=()) as kafka,
        Deployment(folder, "bench", kafka.brokers, input={"idle": "1h"}) as deployment,
    ):
        yield deployment
