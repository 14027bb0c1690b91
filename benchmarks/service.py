"""A Kafka backlog to sessions in files: its speed, also with one busy key, and its memory."""

import sys
from collections.abc import Callable
from dataclasses import replace
from functools import cache, partial
from importlib.metadata import version
from pathlib import Path

import pyarrow.parquet as pq

from benchmarks import answers
from benchmarks.broker import (
    PARTITIONS,
    Backlog,
    backlog,
    backlog_of_days,
    delete_runs,
    fresh_name,
    running_broker,
)
from benchmarks.data import EVENTS
from benchmarks.harness import STREAMGOM, Engine, Options, compare
from benchmarks.peers import install
from benchmarks.process import Command
from tests.compat.release import COMMIT, Release
from tests.servers.commands import write_config

#: Kafka Streams and Bytewax get only this many of the first events.
SLOW_PEERS_EVENTS = 1_000_000
#: Enough to last past the first checkpoint, before which the heap has not reached its size.
SHORT_RUN_EVENTS = 6_000_000


def kafka(options: Options) -> None:
    events = options.events or EVENTS
    with running_broker() as broker:
        whole, first = backlog(broker, events), backlog(broker, min(events, SLOW_PEERS_EVENTS))
        fetch_only = [sys.executable, install.FOLDER / "fetch_only.py", broker.brokers, whole.topic]
        engines = [
            _streamgom(broker.brokers, whole),
            replace(
                _streamgom(broker.brokers, whole, released=True), name="release", version=COMMIT
            ),
            *_peers(broker.brokers, whole, first),
            Engine("fetch-only", events, lambda _: fetch_only),
        ]
        title = (
            f"A Kafka backlog of {events:,} unkeyed JSON events in {PARTITIONS} partitions to "
            "sessions in files, with checkpoints every 10 s"
        )
        tidy = partial(delete_runs, broker)
        compare("kafka", title, engines, options, server_pid=broker.pid, tidy=tidy)


def hot_key(options: Options) -> None:
    events = options.events or EVENTS
    with running_broker() as broker:
        engines = [
            replace(
                _streamgom(broker.brokers, backlog(broker, events, share)), name=name, version=""
            )
            for name, share in {"even": 0, "hot": 0.5}.items()
        ]
        title = f"The service on a backlog of {events:,} events, and with half of them from one key"
        tidy = partial(delete_runs, broker)
        compare("hot-key", title, engines, options, server_pid=broker.pid, tidy=tidy)


def memory(options: Options) -> None:
    """One whole day against ten, so that both have the same peak of open sessions.

    Files are small, so that the rows which wait for one are not what is measured.
    """
    events = options.events or SHORT_RUN_EVENTS
    with running_broker() as broker:
        backlogs = {
            "short": backlog(broker, events, per_day=events),
            "ten-times": backlog(broker, 10 * events, per_day=events),
            "day-a-partition": backlog_of_days(broker, events * 2 // 3),
        }
        engines = [
            replace(_streamgom(broker.brokers, work, file_rows=10_000), name=name, version="")
            for name, work in backlogs.items()
        ]
        title = (
            f"One process with both roles on a backlog in {PARTITIONS} partitions, with files of "
            "10,000 rows"
        )
        compare("memory", title, engines, options, tidy=partial(delete_runs, broker))


def serve(
    folder: Path,
    brokers: str,
    topic: str,
    destination: str | list[str],
    *,
    released: bool = False,
    **sink: object,
) -> Command:
    """A new pipeline with the default settings, but for those of the `sink`."""
    config = write_config(
        folder / "streamgom.toml",
        name=fresh_name(),
        kafka={"brokers": brokers, "topic": topic},
        input={"format": "json", "key": "client", "time": "time"},
        sink={"to": destination, **sink},
    )
    program = ["env", "-u", "PYTHONPATH", Release().program] if released else [STREAMGOM]
    return [*program, "serve", config]


def _streamgom(brokers: str, work: Backlog, **sink: object) -> Engine:
    rows_in = cache(lambda file: pq.read_metadata(file).num_rows)
    sessions = rows_in(work.reference)
    return Engine(
        "streamgom",
        work.events,
        lambda folder: serve(folder, brokers, work.topic, str(folder / "out"), **sink),
        answers.of_parquet,
        version("streamgom"),
        # The backlog's last event makes one more session.
        finished=lambda folder: sum(map(rows_in, folder.rglob("*.parquet"))) > sessions,
        expected=answers.of_parquet(work.reference),
    )


def _peers(brokers: str, whole: Backlog, first: Backlog) -> list[Engine]:
    def peer(
        name: str,
        release: str,
        work: Backlog,
        program: Command,
        last_arguments: Callable[[], Command] = list,
        answer: Callable[[Path], str] = answers.of_text,
    ) -> Engine:
        def command(folder: Path) -> Command:
            return [*program, brokers, work.topic, folder, *last_arguments()]

        expected = answers.of_parquet(work.reference)
        return Engine(name, work.events, command, answer, release, expected=expected)

    flink, flink_version = install.java("flink", "FlinkSessions"), install.jar_version("flink")
    spark_jars = install.libraries("spark")
    return [
        peer("flink-process", flink_version, whole, flink, lambda: ["process"]),
        peer("flink-windows", flink_version, whole, flink, lambda: ["windows"]),
        peer(
            "spark",
            install.package_version("pyspark"),
            whole,
            [install.python(), install.FOLDER / "spark_sessions.py"],
            lambda: [spark_jars],
            answers.of_parquet,
        ),
        peer(
            "kafka-streams",
            install.jar_version("kafka-streams"),
            first,
            install.java("kafka-streams", "StreamsSessions"),
            lambda: [fresh_name(), first.events + 1],
        ),
        peer(
            "bytewax",
            install.package_version("bytewax"),
            first,
            [install.python(), install.FOLDER / "bytewax_sessions.py"],
        ),
    ]
