"""What a pipeline costs while it keeps up, with the default settings, beside the release.

Each engine has a topic and a run of its own. It is measured over a window after it has warmed up.
The input then ends, and the run counts only if the results hold every event.
"""

import asyncio
import contextlib
import json
import os
import signal
import statistics
import time
from collections.abc import AsyncIterator, Awaitable, Callable, Iterator, Sequence
from dataclasses import dataclass
from datetime import datetime
from functools import partial
from itertools import count
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
from aiokafka import AIOKafkaProducer

from benchmarks import answers, results
from benchmarks.broker import (
    PARTITIONS,
    ROUND_EVENTS,
    delete_runs,
    fresh_name,
    producing,
    rounds,
    running_broker,
    send_end,
    send_round,
)
from benchmarks.data import reference, traffic
from benchmarks.harness import Options, say, scratch
from benchmarks.peers import install
from benchmarks.process import BenchmarkError, Command, Watched
from benchmarks.service import serve
from examples.traffic import json_lines
from streamgom.config import load_config
from streamgom.service.inspection import read_status
from tests.servers.kafka import Kafka

STEADY_RATE, TRICKLE_RATE = 50_000, 200
#: Long enough for Flink's compiler to finish.
STEADY_WARM_UP_SECONDS = 30
#: Each is a whole number of checkpoint intervals.
WINDOW_SECONDS, CHECKPOINTS_WINDOW_SECONDS = 20, 60
#: More than the gap and the lateness, so that sessions close as fast as they open.
HISTORY_SECONDS = 32 * 60
#: Less than the gap, so that none closes.
OPEN_HISTORY_SECONDS = 20 * 60
#: An engine that needs longer for what is left at the end had not kept up.
FINISH_SECONDS = 20
ENGINES = ("streamgom", "release")
_TICK_SECONDS = 0.05

Figures = dict[str, float]


def steady(options: Options) -> None:
    """Event time runs at the pace of the other benchmarks' input, so that sessions do close."""
    events = options.events or STEADY_RATE * (STEADY_WARM_UP_SECONDS + WINDOW_SECONDS)
    file = traffic(".parquet", max(2, events // ROUND_EVENTS) * ROUND_EVENTS)
    expected = answers.of_parquet(reference(file))
    cases = {
        engine: partial(_steady, engine, file, expected)
        for engine in (*ENGINES, "flink-process")
        if options.wants(engine)
    }
    title = f"A steady {STEADY_RATE:,} JSON events a second in {PARTITIONS} partitions to files"
    _compare("steady", title, cases, options)


def trickle(options: Options) -> None:
    history = _requests(options.events or TRICKLE_RATE * HISTORY_SECONDS)
    cases = {
        f"{engine}, {partitions} partitions{', and to a topic' * to_topic}": partial(
            _trickle,
            engine,
            partitions,
            history,
            HISTORY_SECONDS,
            WINDOW_SECONDS,
            to_topic=to_topic,
        )
        for partitions, to_topic in ((8, False), (200, False), (8, True))
        for engine in filter(options.wants, ENGINES)
    }
    _compare("trickle", f"{TRICKLE_RATE} JSON events a second to files", cases, options)


def checkpoints(options: Options) -> None:
    history = _requests(sessions := options.events or 1_000_000)
    clients = pa.array([f"visitor-{number}" for number in range(sessions)])
    history = history.set_column(history.schema.get_field_index("client"), "client", clients)
    spans = OPEN_HISTORY_SECONDS, CHECKPOINTS_WINDOW_SECONDS
    cases = {
        engine: partial(_trickle, engine, PARTITIONS, history, *spans, restart=True)
        for engine in filter(options.wants, ENGINES)
    }
    title = f"{sessions:,} open sessions and {TRICKLE_RATE} events a second"
    _compare("checkpoints", title, cases, options)


def _compare(
    name: str,
    title: str,
    cases: dict[str, Callable[[Kafka, Path], Awaitable[Figures]]],
    options: Options,
) -> None:
    if options.prepare:
        return
    runs: dict[str, list[Figures]] = {case: [] for case in cases}
    with running_broker() as broker:
        for number in range(1, options.runs + 1):
            for case, run in cases.items():
                try:
                    with scratch() as folder:
                        runs[case].append(asyncio.run(run(broker, folder)))
                finally:
                    delete_runs(broker)
                say(f"  {number}/{options.runs} {case}: {runs[case][-1]}")
    rows = [
        {"Engine": case}
        | {key: f"{statistics.median(each[key] for each in same):,.2f}" for key in same[0]}
        for case, same in runs.items()
    ]
    results.save(name, f"{title}, the median of {options.runs}", rows)
    print(results.markdown(name), flush=True)


async def _steady(engine: str, file: Path, expected: str, broker: Kafka, folder: Path) -> Figures:
    topic = fresh_name()
    async with producing(broker, topic) as producer:
        prepared = list(rounds(producer, file))
        for batch in (batch for batches in prepared for batch in batches):
            batch._build()  # compresses it now, not while the engine runs
        if is_flink := engine not in ENGINES:
            ends = [len(prepared) * ROUND_EVENTS // PARTITIONS] * PARTITIONS
            flink = install.java("flink", "FlinkSessions")
            command = [*flink, broker.brokers, topic, folder, "process", *ends]
        else:
            command = _serve(engine, broker, folder, topic)
        warm = len(prepared) * STEADY_WARM_UP_SECONDS // (STEADY_WARM_UP_SECONDS + WINDOW_SECONDS)
        with Watched(command, folder / "log") as process:
            started = time.perf_counter()
            for number, batches in enumerate(prepared):
                await asyncio.sleep(
                    started + number * ROUND_EVENTS / STEADY_RATE - time.perf_counter()
                )
                if number == warm:
                    before = process.usage()
                await send_round(producer, topic, batches)
            after = process.usage()
            await send_end(producer, topic)
            if is_flink:
                await _until(process, lambda: process.wait(0), "finish", FINISH_SECONDS)
            else:
                await _until_stored(process, folder, len(prepared) * ROUND_EVENTS)
    if (answer := (answers.of_text if is_flink else answers.of_parquet)(folder)) != expected:
        raise BenchmarkError(f"{engine} gave {answer}, but the reference gave {expected}")
    seconds = after.wall_seconds - before.wall_seconds
    return {
        "Events a second": (len(prepared) - 1 - warm) * ROUND_EVENTS / seconds,
        "% of a core": 100 * (after.cpu_seconds - before.cpu_seconds) / seconds,
        "Peak MiB": after.resident_bytes / 2**20,
    }


async def _trickle(
    engine: str,
    partitions: int,
    history: pa.RecordBatch,
    history_seconds: float,
    window_seconds: float,
    broker: Kafka,
    folder: Path,
    *,
    to_topic: bool = False,
    restart: bool = False,
) -> Figures:
    topic = fresh_name()
    more = [f"kafka://{broker.brokers}/{fresh_name()}"] * to_topic
    command = _serve(engine, broker, folder, topic, *more)
    status = partial(read_status, load_config(folder / "streamgom.toml"))
    async with producing(broker, topic, partitions) as producer:
        shipper = _Shipper(producer, topic, partitions)
        await shipper.send_history(history, history_seconds)
        with contextlib.ExitStack() as stack:
            process = stack.enter_context(Watched(command, folder / "log"))
            async with shipper.trickling():
                await _until(process, lambda: _has_started(folder / "log"), "start", 60)
                await _until(
                    process, lambda: status().account["read"] >= len(history), "catch up", 300
                )
                await asyncio.sleep(12)  # until a checkpoint has taken the backlog in
                figures = await _measure(process, broker, topic, status, window_seconds)
            if restart:
                process.send_signal(signal.SIGTERM)
                await _until(process, lambda: process.wait(0), "stop", 60)
                process = stack.enter_context(Watched(command, folder / "log"))
                await _until(process, lambda: _takeover(folder / "log"), "take over", 60)
                figures["Takeover s"] = _takeover(folder / "log")
            await send_end(producer, topic, partitions)
            await _until_stored(process, folder, shipper.sent)
    return figures


async def _measure(
    process: Watched, broker: Kafka, topic: str, status: Callable[[], object], seconds: float
) -> Figures:
    def shuffled() -> int:
        return sum(reducer.position + reducer.lag for reducer in status().reducers)

    records, asked = await asyncio.to_thread(shuffled), time.perf_counter()
    before, first = process.usage(), dict(_log_sizes(broker, topic))
    sizes = dict(first)
    while (after := process.usage()).wall_seconds < before.wall_seconds + seconds:
        await asyncio.sleep(0.25)
        sizes.update(_log_sizes(broker, topic))
    records = await asyncio.to_thread(shuffled) - records
    seconds, written = (
        after.wall_seconds - before.wall_seconds,
        sum(sizes.values()) - sum(first.values()),
    )
    return {
        "% of a core": 100 * (after.cpu_seconds - before.cpu_seconds) / seconds,
        "Shuffle records a second": records / (time.perf_counter() - asked),
        "MB a minute to Kafka": written / 1e6 * 60 / seconds,
    }


def _log_sizes(broker: Kafka, input_topic: str) -> Iterator[tuple[tuple[str, str], int]]:
    """Of the pipeline's topics and the commits. A trimmed file stays for a second, renamed."""
    for partition in os.scandir(broker.folder / "data"):
        ours = partition.name.startswith(("run-", "__consumer_offsets"))
        if ours and not partition.name.startswith(input_topic):
            with contextlib.suppress(FileNotFoundError):
                for file in os.scandir(partition):
                    if (name := file.name.removesuffix(".deleted")).endswith(".log"):
                        yield (partition.name, name), file.stat().st_size


@dataclass
class _Shipper:
    """Stamps events with the present, and spreads them evenly."""

    producer: AIOKafkaProducer
    topic: str
    partitions: int
    sent: int = 0

    async def send_history(self, events: pa.RecordBatch, seconds: float) -> None:
        times = np.linspace(time.time() - seconds, time.time(), len(events))
        for first in range(0, len(events), 100_000):
            await self._send(events[first : first + 100_000], times[first : first + 100_000])
        await self.producer.flush()

    @contextlib.asynccontextmanager
    async def trickling(self) -> AsyncIterator[None]:
        stop, events, step = asyncio.Event(), _requests(100_000), int(TRICKLE_RATE * _TICK_SECONDS)

        async def ship() -> None:
            started = time.perf_counter()
            for tick in count():
                await asyncio.sleep(started + tick * _TICK_SECONDS - time.perf_counter())
                if stop.is_set():
                    return
                await self._send(
                    events.slice(tick * step % len(events), step), np.full(step, time.time())
                )

        async with asyncio.TaskGroup() as tasks:
            tasks.create_task(ship())
            yield
            stop.set()

    async def _send(self, events: pa.RecordBatch, seconds: np.ndarray) -> None:
        times = pa.array((seconds * 1000).astype(np.int64)).cast(events["time"].type)
        events = events.set_column(events.schema.get_field_index("time"), "time", times)
        for line in json_lines(events).cast(pa.binary()).to_pylist():
            await self.producer.send(self.topic, line, partition=self.sent % self.partitions)
            self.sent += 1


def _requests(events: int) -> pa.RecordBatch:
    return pa.concat_batches(pq.read_table(traffic(".parquet", events)).to_batches())


def _serve(engine: str, broker: Kafka, folder: Path, topic: str, *more: str) -> Command:
    sinks = [str(folder / "out"), *more]
    return serve(folder, broker.brokers, topic, sinks, released=engine == "release")


async def _until(
    process: Watched, condition: Callable[[], object], what: str, seconds: float
) -> None:
    deadline = time.perf_counter() + seconds
    while not await asyncio.to_thread(condition):
        process.wait(0)  # which raises if it has failed
        if time.perf_counter() > deadline:
            raise process.failure(f"did not {what} within {seconds} s")
        await asyncio.sleep(0.5)


async def _until_stored(process: Watched, folder: Path, events: int) -> None:
    def stored() -> int:
        tables = (pq.ParquetFile(file).read(["events"]) for file in folder.rglob("*.parquet"))
        return sum(int(table["events"].to_numpy().sum()) for table in tables)

    await _until(process, lambda: stored() == events, "store every event", FINISH_SECONDS)


def _lines(log: Path, message: str) -> Sequence[dict[str, str]]:
    whole = (
        line for line in log.read_text().splitlines() if line.startswith("{") and line.endswith("}")
    )
    return [line for line in map(json.loads, whole) if line["message"] == message]


def _has_started(log: Path) -> bool:
    return {line["as"] for line in _lines(log, "assigned")} >= {"consumer", "reducer"}


def _takeover(log: Path) -> float | None:
    """The seconds from the reducer's assignment until it had restored all its partitions."""
    assigned = [line for line in _lines(log, "assigned") if line["as"] == "reducer"]
    restored = _lines(log, "restored")
    if not assigned or len(restored) < len(assigned[-1]["partitions"]):
        return None
    began, ended = (datetime.fromisoformat(lines[-1]["time"]) for lines in (assigned, restored))
    return (ended - began).total_seconds()
