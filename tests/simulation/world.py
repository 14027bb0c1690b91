"""The production workers, running on simulated brokers, sinks and time."""

import asyncio
import functools
import random
from contextlib import suppress
from dataclasses import dataclass

import orjson

from streamgom.config import parse_config
from streamgom.jobs import build_job
from streamgom.kafka.topics import Topics
from streamgom.model.stamps import StampKind, stamp
from streamgom.service import status
from streamgom.service.consumer import ConsumerWorker
from streamgom.service.pipeline import Pipeline, fixed_settings
from streamgom.service.reducer import ReducerWorker
from streamgom.service.repairer import RepairWorker
from streamgom.service.worker import Context, Stopped
from streamgom.sink.description import Description
from streamgom.sink.routing import EVENTS
from tests.simulation.brokers import FakeGroupClient, Group, new_topics
from tests.simulation.scheduler import Process, VirtualLoop
from tests.simulation.sinks import Folder, Stores, Table, open_correctors

JSON_INPUT = {"format": "json", "key": "user", "time": "ts", "time_format": "epoch_s"}
#: The wall time at which a simulation starts. Most input is stamped long before it.
NOW = 2_000_000_000


@dataclass
class Faults:
    """The chance of each, at every step."""

    crash: float = 0
    freeze: float = 0
    failure: float = 0


def scenario(test):
    """Run an `async` test in simulated time."""

    @functools.wraps(test)
    def run(*arguments, **fixtures):
        simulate(test(*arguments, **fixtures))

    return run


def simulate(main):
    with asyncio.Runner(loop_factory=VirtualLoop) as runner:
        return runner.run(main)


class World:
    def __init__(self, partitions=1, *, seed=0, most_fetched=1000, period=None, **sections):
        self.dice, self.faults = random.Random(seed), Faults()
        self.most_fetched, self.period, self.processes = most_fetched, period, []
        self.sections = {"input": JSON_INPUT, "service": {"reducers": 2, "checkpoint": "1s"}}
        self.sections["sink"] = {"choose": ["a", "b"]} if period else {}
        self.configure(**sections)
        self.names = Topics.of(self.config)
        self.topics = new_topics({self.names.input: partitions, self.names.dead_letters: 1})
        self.input, (self._dead_letter_log,) = self.topics.values()
        self._deleted_dead_letters = []
        self.replace_pipeline("0", [0] * partitions)
        self.table, self.folder = Table(), Folder()
        self.sinks = {"table": self.table, "folder": self.folder}
        self.events = None
        if self.job.event_schema:
            self.events = self.sinks[EVENTS] = Folder()

    def replace_pipeline(self, token, origins):
        """With empty internal topics and groups, for as many reducers as the config has now."""
        self.pipeline = Pipeline(token, fixed_settings(self.config, self.job), origins)
        names, reducers = self.names, self.config.service.reducers
        self.topics |= new_topics({names.shuffle: reducers, names.checkpoints: 2 * reducers})
        self.shuffle, self.checkpoints = self.topics[names.shuffle], self.topics[names.checkpoints]
        logs = {"consumer": self.input, "reducer": self.shuffle, "repairer": self.shuffle}
        self.groups = {role: Group(own, self.dice) for role, own in logs.items()}

    def configure(self, **sections):
        """For the processes that start from now on."""
        for name, section in sections.items():
            self.sections[name] = self.sections.get(name, {}) | section
        self.config = parse_config(self.sections)
        if not self.processes or sections.keys() & {"job", "input"}:
            self.job = build_job(self.config)

    def start(self, role):
        process = Process(self.dice, self.faults, NOW)
        process.role, process.client = role, self.client_for(process, role)
        self.processes.append(process.start(self._serve(process)))
        return process

    def start_both(self):
        return self.start("consumer"), self.start("reducer")

    def kill_all(self):
        for process in self.processes:
            process.kill()
        self.processes = []

    def sinks_come_up(self):
        for sink in self.sinks.values():
            sink.down = False

    def client_for(self, process, role):
        groups = {f"{self.config.name}-{name}s": group for name, group in self.groups.items()}
        group, pinned = f"{self.config.name}-{role}s", (self.names.input, self.names.shuffle)
        return FakeGroupClient(self.topics, groups, group, process, self.most_fetched, pinned)

    def context_for(self, process):
        return Context(self.config, self.job, process.stop, lambda: None, None, process.wall_clock)

    def stores(self):
        return Stores(dict(self.sinks), self.dice, self.period)

    def correctors(self):
        job, settings = self.job, self.config.input
        events = Description.of_events(job, settings) if self.events else None
        return open_correctors(self.sinks, Description.of(job, settings), events, self.period)

    async def _serve(self, process):
        given = self.context_for(process), self.pipeline, process.client
        if process.role == "consumer":
            worker = ConsumerWorker(*given)
        elif process.role == "reducer":
            worker = ReducerWorker(*given, self.stores())
        else:
            worker = RepairWorker(*given, self.correctors)
        heartbeats = asyncio.create_task(process.client.stay_in_group())
        try:
            with suppress(Stopped):
                await worker.run()
            self.groups[process.role].leave(process.client)
        finally:
            heartbeats.cancel()

    def running(self, role):
        """It raises the error of any process that ended with one."""
        for process in self.processes:
            if process.task.done() and not process.task.cancelled():
                process.task.result()
        self.processes = [process for process in self.processes if not process.task.done()]
        return [process for process in self.processes if process.role == role and process.running]

    def now(self):
        return NOW + asyncio.get_running_loop().time()

    def send(self, partition, key, *seconds):
        for second in seconds:
            self.input[partition].append((orjson.dumps({"user": key, "ts": second}), None))

    def send_end(self, epoch=0):
        """What `replay --end` writes when it has no files."""
        self.send_marks(epoch, StampKind.HOLD, StampKind.END)

    def send_marks(self, epoch, *kinds):
        for log in self.input:
            for kind in kinds:
                log.append(
                    (b"", stamp(kind, epoch, kind != StampKind.HOLD, position=len(self.input)))
                )

    async def until(self, condition, what, seconds=120):
        for _ in range(seconds * 4):
            self.running("any")
            if value := condition():
                return value
            await asyncio.sleep(0.25)
        raise AssertionError(f"{what} did not come in {seconds} simulated seconds")

    async def settle(self, roles=("consumer", "reducer")):
        """Until all input so far is in the reducers' committed checkpoints."""
        for group in map(self.groups.get, roles):
            ends = [len(log.records) for log in group.logs]

            def caught_up(commits=group.commits, ends=ends):
                return all(n in commits and commits[n].offset >= end for n, end in enumerate(ends))

            await self.until(caught_up, "the end of the input")

    async def repaired(self):
        """Until the repairer has dealt with all that the reducers have committed so far."""
        await self.settle()
        wanted = {n: commit.offset for n, commit in self.groups["reducer"].commits.items()}
        commits = self.groups["repairer"].commits
        await self.until(
            lambda: commits and all(commits[n].offset >= at for n, at in wanted.items()), "a repair"
        )

    def status(self):
        groups = [
            status.Group(len(group.shares), group.commits, [len(log.records) for log in group.logs])
            for group in (self.groups["consumer"], self.groups["reducer"])
        ]
        return status.summarize(self.config, self.pipeline, *groups)

    def delete_dead_letters(self):
        """The test keeps what was in the topic."""
        self._deleted_dead_letters += self._dead_letter_log.values()
        self._dead_letter_log.make_again()

    def all_dead_letters(self):
        return map(orjson.loads, self._deleted_dead_letters + self._dead_letter_log.values())

    def dead_letters(self):
        """By place: a dead letter may be sent more than once."""
        return {(each["partition"], each["offset"]): each for each in self.all_dead_letters()}

    def sessions(self, sink=None):
        """`(key, start in seconds, events, closed_by)` of each row."""
        rows = (sink or self.table).rows()
        return sorted((r["key"], r["start"].timestamp(), r["events"], r["closed_by"]) for r in rows)
