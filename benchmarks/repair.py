"""What repair costs: the service with and without it, and one repair at ten times the history."""

import asyncio
import shutil
import sys
import time
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from benchmarks import answers
from benchmarks.broker import Backlog, _backlog_of, delete_runs, fresh_name, running_broker
from benchmarks.data import EVENTS, reference, traffic
from benchmarks.harness import STREAMGOM, Engine, Options, compare, say
from benchmarks.process import Command
from streamgom.changes.history import History
from streamgom.changes.repairing import repair
from streamgom.config import Config, load_config
from streamgom.consumers.group import group
from streamgom.consumers.order import order
from streamgom.formats.files import open_files
from streamgom.jobs import build_job
from streamgom.kafka.clients import open_admin
from streamgom.kafka.groups import read_commits
from streamgom.kafka.topics import Topics, end_offsets, partitions_of
from streamgom.model.erasures import Erasures
from streamgom.model.events import NEVER
from streamgom.model.times import DAY
from streamgom.queries.correcting import open_correctors
from tests.servers.commands import run_streamgom, write_config

LATE_SHARE = 0.01
#: A day's events, where the history is what varies.
DAY_EVENTS = 1_000_000
_INPUT = {"key": "client", "time": "time"}
_BLOCK_BYTES = 4 << 20


def service(options: Options) -> None:
    events = options.events or EVENTS
    with running_broker() as broker:
        work = _backlog_of(broker, _with_late_events(events), events, apart=False)
        # The reference is right only for a file that is in time order.
        work = replace(work, reference=reference(traffic(".parquet", events)))
        engines = [
            _service("without-repair", broker.brokers, work, {}),
            _service("with-repair", broker.brokers, work, {"within": "2d", "every": "10s"}),
        ]
        title = (
            f"The service on a backlog of {events:,} events, of which {LATE_SHARE:.0%} are up to a "
            "day late, with a repair every 10 s"
        )
        compare("repair", title, engines, options, tidy=partial(delete_runs, broker))


def history(options: Options) -> None:
    per_day = options.events or DAY_EVENTS
    engines = [_one_repair("one-day", per_day, 1), _one_repair("ten-days", per_day, 10)]
    title = f"One repair of {LATE_SHARE:.0%} of a day's {per_day:,} events, by length of history"
    compare("repair-history", title, engines, options)


def _with_late_events(events: int) -> Path:
    """The usual traffic, in its order of arrival."""
    ordered = traffic(".parquet", events)
    path = ordered.with_stem(f"{ordered.stem}-late")
    if not path.exists():
        table, dice = pq.read_table(ordered), np.random.default_rng(0)
        delays = dice.integers(DAY, size=events) * (dice.random(events) < LATE_SHARE)
        pq.write_table(table.take(np.argsort(_times(table) + delays, kind="stable")), path)
    return path


def _times(table: pa.Table) -> np.ndarray:
    return table["time"].cast(pa.timestamp("us", "UTC")).cast(pa.int64()).to_numpy()


def _service(name: str, brokers: str, work: Backlog, settings: dict[str, str]) -> Engine:
    watches: dict[Path, Callable[[], bool]] = {}

    def command(folder: Path) -> Command:
        path = write_config(
            folder / "streamgom.toml",
            name=fresh_name(),
            kafka={"brokers": brokers, "topic": work.topic},
            input={"format": "json", **_INPUT},
            sink={"to": folder / "out"},
            repair=settings,
        )
        watches[folder] = _Drained(load_config(path))
        return [STREAMGOM, "serve", path]

    return Engine(
        name,
        work.events,
        command,
        # Without repair the late events are missing, so there is no answer to compare.
        answer=(lambda folder: answers.of_parquet(folder / "out")) if settings else None,
        finished=lambda folder: watches[folder](),
        expected=answers.of_parquet(work.reference),
    )


class _Drained:
    """Whether each group in turn has committed all that the one before it left."""

    def __init__(self, config: Config) -> None:
        topics = Topics.of(config)
        self._kafka, self._look_at = config.kafka, 0.0
        self._groups = [
            (topics.consumer_group, topics.input),
            (topics.reducer_group, topics.shuffle),
        ]
        self._groups += [(topics.repairer_group, topics.shuffle)] if config.repair.within else []
        self._ends: dict[str, dict] = {}

    def __call__(self) -> bool:
        if time.monotonic() >= self._look_at:
            while self._groups and asyncio.run(self._has_caught_up(*self._groups[0])):
                del self._groups[0]
            self._look_at = time.monotonic() + 0.5
        return not self._groups

    async def _has_caught_up(self, name: str, topic: str) -> bool:
        async with open_admin(self._kafka) as admin:
            partitions = await partitions_of(admin, self._kafka, topic)
            if topic not in self._ends:
                self._ends[topic] = await end_offsets(admin, self._kafka, partitions)
            commits = await read_commits(admin, self._kafka, name, partitions)
        return all(p in commits and commits[p].offset >= at for p, at in self._ends[topic].items())


def _one_repair(name: str, per_day: int, days: int) -> Engine:
    file = traffic(".parquet", days * per_day, per_day=per_day)
    store = file.with_name(f"history-of-{file.stem}")
    if not store.exists():
        say(f"Filling {store}")
        _fill(store.with_suffix(".partial"), file, per_day).rename(store)

    def command(folder: Path) -> Command:
        shutil.copytree(store / "out", folder / "out")
        return [sys.executable, "-m", __name__, _config_in(folder)]

    expected = answers.of_parquet(reference(file))
    return Engine(
        name, days * per_day, command, lambda f: answers.of_parquet(f / "out"), expected=expected
    )


def _config_in(folder: Path) -> Path:
    return write_config(folder / "streamgom.toml", input=_INPUT, sink={"to": folder / "out"})


def _fill(folder: Path, file: Path, per_day: int) -> Path:
    """The results of the on-time events, and the history of all. The last day has late ones."""
    shutil.rmtree(folder, ignore_errors=True)
    folder.mkdir()
    table, path = pq.read_table(file), _config_in(folder)
    late = np.random.default_rng(0).random(len(table)) < LATE_SHARE
    late[:-per_day] = False
    pq.write_table(table.filter(~late), folder / "on-time.parquet")
    run_streamgom("run", path, folder / "on-time.parquet", timeout=1800)
    (folder / "on-time.parquet").unlink()
    config = load_config(path)
    job, done = build_job(config), 0
    with open_correctors(config) as [corrector]:
        kept = History(corrector.metadata, job, config.name)
        for block in open_files([file], config.input, job.fields)[0].blocks(_BLOCK_BYTES):
            events = block.decode().events
            is_late = late[done : (done := done + len(events))]
            kept.add(order(group(events.filter(~is_late))))
            if is_late.any():
                kept.add_late(order(group(events.filter(is_late))))
    return folder


if __name__ == "__main__":
    given = load_config(sys.argv[1])
    with open_correctors(given) as correctors:
        stored = History(correctors[0].metadata, build_job(given), given.name)
        repair(stored, correctors, NEVER, erasures=Erasures(), reducers=given.service.reducers)
