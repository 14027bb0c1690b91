"""The client's CPU time for writing sessions to Cassandra, JSON encoding included.

The peer is the driver's `execute_concurrent` with one prepared row a request. It gets the same
session settings, the faster JSON library, and rows that are already Python objects.
"""

import logging
import statistics
import time
from collections.abc import Callable
from contextlib import closing

import orjson
import pyarrow as pa
from cassandra.concurrent import execute_concurrent_with_args

import streamgom
from benchmarks import results
from benchmarks.harness import Options, scratch
from benchmarks.process import BenchmarkError
from examples import traffic
from examples.visits import generate
from streamgom.config.sink import SinkSettings
from streamgom.sink.base import Description
from streamgom.sink.cassandra.keyspace import Keyspace
from streamgom.sink.destinations import open_store
from tests.servers.cassandra import Cassandra

EVENTS = 2_000_000
PEER = "execute_concurrent, a row a request"


class Warnings(logging.Handler):
    """Counts what the server says about batches, which the driver logs."""

    count = 0

    def emit(self, record: logging.LogRecord) -> None:
        self.count += "batch" in record.getMessage().lower()


def run(options: Options) -> None:
    if options.prepare:
        return
    with scratch() as folder:
        log = folder / "access.log"
        traffic.write(log, generate(options.events or EVENTS))
        rows = streamgom.sessions(log)
        with Cassandra(folder / "cassandra", jvm=()) as server:
            measured = measure(rows, server.url("writes"), options.runs)
    width = rows.nbytes // len(rows)
    title = f"{len(rows):,} sessions of {width} bytes into one Cassandra node, the client's cost"
    results.save("cassandra-writes", title, measured)
    print(results.markdown("cassandra-writes"))


def measure(rows: pa.Table, address: str, runs: int) -> list[dict[str, object]]:
    description, warnings = Description("sessions", rows.schema, {}, {}), Warnings()
    logging.getLogger("cassandra").addHandler(warnings)
    with closing(open_store(address, SinkSettings())) as keyspace:
        sink = keyspace.sink(description)
        writers = {"streamgom": lambda: sink.put("all", rows), PEER: peer(keyspace, rows)}
        times: dict[str, list[tuple[float, float]]] = {name: [] for name in writers}
        # The first round warms up the server's compiler, and is not counted.
        for _ in range(runs + 1):
            for name, write in writers.items():
                keyspace.connection.change_schema(f"TRUNCATE {keyspace.tables.main}")
                cpu, wall = time.process_time(), time.perf_counter()
                write()
                times[name].append((time.process_time() - cpu, time.perf_counter() - wall))
                if not streamgom.query(address).sort_by("id").equals(rows.sort_by("id")):
                    raise BenchmarkError(f"{name} did not store the rows that it was given")
    medians = {
        name: [statistics.median(figure) for figure in zip(*rounds[1:], strict=True)]
        for name, rounds in times.items()
    }
    return [
        {
            "Writer": name,
            "CPU s": round(cpu, 2),
            "Share of the peer's CPU": round(cpu / medians[PEER][0], 3),
            "Rows a CPU second": f"{len(rows) / cpu:,.0f}",
            "Wall s": round(wall, 2),
            "Batch warnings": 0 if name == PEER else warnings.count,
            "Runs": runs,
        }
        for name, (cpu, wall) in medians.items()
    ]


def peer(keyspace: Keyspace, rows: pa.Table) -> Callable[[], object]:
    insert = keyspace.connection.prepare(
        f"INSERT INTO {keyspace.tables.main} (key, start, id, final, payload) "
        "VALUES (?, ?, ?, true, ?)"
    )
    records = [{"v": 1, **row} for row in rows.to_pylist()]

    def write() -> object:
        values = (
            (row["key"], row["start"], row["id"], orjson.dumps(row).decode()) for row in records
        )
        return execute_concurrent_with_args(keyspace.connection.session, insert, values, 128)

    return write
