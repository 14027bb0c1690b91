"""What the command, the controller and the replayers all do: plan an epoch, and run its tasks."""

import asyncio
import time
from collections.abc import AsyncIterator, Callable, Sequence
from contextlib import asynccontextmanager
from dataclasses import dataclass, replace
from datetime import timedelta
from typing import Protocol

from streamgom.config import Config
from streamgom.config.base import micros
from streamgom.consumers.clock import Clock
from streamgom.consumers.horizon import future_from
from streamgom.consumers.progress import Progress
from streamgom.errors import InputError, StateError, StreamgomError, UnavailableError
from streamgom.jobs import build_job
from streamgom.kafka.clients import open_admin, open_consumer
from streamgom.kafka.groups import read_commits
from streamgom.kafka.topics import FOR_EVER, Topics, end_offsets, ensure_topic, partitions_of
from streamgom.kafka.types import Admin, TopicPartition
from streamgom.kafka.writer import Writer
from streamgom.model.events import BEFORE_ALL
from streamgom.replay.epochs import Epoch, Task, assign_tasks, believed, period_of
from streamgom.replay.ledger import Ledger, TaskResult
from streamgom.replay.ledger_topic import LedgerTopic
from streamgom.replay.ordering import TimeOrder
from streamgom.replay.reading import TaskReader
from streamgom.replay.sending import HOLD_SEQUENCE, Pace, Sending, hold, last_mark, release
from streamgom.replay.sources import Opener, absolute
from streamgom.replay.survey import Survey
from streamgom.replay.watch import Watch
from streamgom.retries import Backoff

BACKOFF = Backoff(0.5, 30, on=(InputError, UnavailableError))


class Observer(Protocol):
    def records_sent(self, count: int) -> None: ...

    def task_ended(self, *, failed: bool) -> None: ...

    def tasks_counted(self, *, waiting: int, failed: int) -> None: ...

    def files_refused(self, count: int) -> None: ...


@dataclass(frozen=True)
class Attempt:
    """How tasks are to be run."""

    writer: Writer
    memory: int
    on_progress: Callable[[int], None]
    on_retry: Callable[[Task, StreamgomError], None]
    #: Whether this process has just begun the epoch, so that nothing follows the holds.
    fresh: bool = False
    pace: Pace | None = None


@dataclass(frozen=True)
class Dispatch:
    config: Config
    topics: Topics
    opener: Opener
    admin: Admin
    writer: Writer
    ledger: LedgerTopic
    #: `repair.within`, if the job's results can be repaired.
    repairs_within: timedelta | None

    async def partitions(self) -> list[TopicPartition]:
        return await partitions_of(self.admin, self.config.kafka, self.topics.input)

    async def _floor(self, ledger: Ledger, future: int) -> int:
        """The earliest time that every partition takes, on time or through repair."""
        settings, partitions = self.config.kafka, await self.partitions()
        if ledger.epoch and not any((await end_offsets(self.admin, settings, partitions)).values()):
            raise StateError(
                f"{self.topics.ledger} lists replayed files, but {self.topics.input} never had a "
                f"record. Delete {self.topics.ledger} and {self.topics.tasks} too, so that the "
                "files are sent again"
            )
        commits = await read_commits(self.admin, settings, self.topics.consumer_group, partitions)
        times = [Progress.from_commit(c.offset, c.metadata).time for c in commits.values()]
        # What the consumers have yet to read. An earlier release let a wrong clock move these.
        coming = [clock.time for clock in ledger.epoch.clocks] if ledger.epoch else []
        until = believed([*times, *coming], future)
        times += [each for each in coming if each < until]
        grace = max(self.config.input.lateness, self.repairs_within or timedelta(0))
        return max(BEFORE_ALL, max(times, default=BEFORE_ALL) - micros(grace))

    async def plan(
        self,
        watch: Watch,
        *,
        watching: bool,
        end: bool = False,
        paced: bool = False,
        beat: Callable[[], None] = lambda: None,
    ) -> tuple[Survey, Epoch | None] | None:
        """Make what is new the next epoch. `None` asks for another try, once any epoch has ended.

        Unless `watching`, one refused file stops them all, so that the user can choose.
        """
        ledger = await self.ledger.read()
        if ledger.unfinished():
            return None
        after, entries, epoch = ledger.epoch, dict(ledger.files), None
        future = future_from(time.time_ns() // 1000, micros(self.config.input.lateness))
        floor = await self._floor(ledger, future)
        survey = Survey(self.config, floor, watching, beat, future=future)
        try:
            await asyncio.to_thread(watch.look, survey, entries, end)
        finally:
            survey.cancelled = True
        if survey.refused and not watching:
            raise all_of(list(survey.refused.values()))
        if watch.doubts(survey):
            return None
        if survey.additions or end:
            epoch = await self._next_epoch(after, survey, watch.patterns, end, paced)
            if not await self.ledger.propose(after.id if after else None, epoch, survey.entries):
                return None
            holds = [hold(epoch, partition) for partition in range(len(epoch.tasks))]
            await self.writer.write(self.topics.input, holds)
        watch.settle(survey)
        return survey, epoch

    async def _next_epoch(
        self, after: Epoch | None, survey: Survey, patterns: Sequence[str], end: bool, paced: bool
    ) -> Epoch:
        clocks = list(after.clocks if after else ())
        clocks += [Clock()] * (len(await self.partitions()) - len(clocks))
        tasks, clocks_after = assign_tasks(
            survey.additions, clocks, self.config.ingest.task_max_size, survey.future
        )
        return Epoch(
            # The time, since consumers drop an epoch with a lower id, even from a new ledger.
            max(time.time_ns() // 1_000_000, after.id + 1 if after else 0),
            tasks,
            clocks_after,
            tuple(map(absolute, patterns)),
            survey.block_bytes,
            sum(block.records for addition in survey.additions for block in addition.blocks),
            period_of(survey.additions, survey.future),
            end,
            paced,
        )

    async def release(self, epoch: Epoch, partitions: Sequence[int]) -> None:
        """End the epoch in these partitions, whatever their tasks have still to send."""
        await self.writer.write(self.topics.input, [release(epoch, n) for n in partitions])
        outcomes = (TaskResult(epoch.id, n, len(epoch.tasks[n]) - 1) for n in partitions)
        await asyncio.gather(*map(self.ledger.add, outcomes))

    async def release_empty(self, ledger: Ledger) -> None:
        """A partition that gets no records needs no worker."""
        empty = [
            task.partition for task, *_ in ledger.unfinished() if not task.splits and task.last
        ]
        if ledger.epoch and empty:
            await self.release(ledger.epoch, empty)
            await self.ledger.read()

    async def run(self, epoch: Epoch, task: Task, how: Attempt) -> StreamgomError | None:
        """Run the task with retries, and note the outcome. Gives the error that it ended with."""
        fresh, error = how.fresh, None

        def on_retry(failure: StreamgomError, _: float) -> None:
            nonlocal fresh
            fresh = False
            how.on_retry(task, failure)

        backoff = replace(BACKOFF, retries=self.config.ingest.retries)
        try:
            await backoff.acall(lambda: self._attempt(epoch, task, how, fresh), on_retry)
        except (InputError, UnavailableError) as failure:
            error = failure
        reason = None if error is None else str(error)
        await self.ledger.add(TaskResult(epoch.id, task.partition, task.number, reason))
        return error

    async def _attempt(self, epoch: Epoch, task: Task, how: Attempt, fresh: bool) -> None:
        topic, mark = self.topics.input, (epoch.id, HOLD_SEQUENCE)
        if not fresh:
            partition = TopicPartition(topic, task.partition)
            mark = await last_mark(self.admin, self.config.kafka, partition)
        order = TimeOrder(how.memory, self.config.run.spill)
        reader = TaskReader(epoch, task, self.opener, self.ledger.files, order)
        await Sending(
            epoch,
            task,
            reader,
            how.writer,
            topic,
            mark,
            how.on_progress,
            how.pace,
            self.config.kafka.compression,
        ).run()


@asynccontextmanager
async def open_dispatch(config: Config) -> AsyncIterator[Dispatch]:
    settings, topics = config.kafka, Topics.of(config)
    job = build_job(config)
    opener = Opener(config.input, job.fields)
    within = config.repair.within if job.longest_pause is not None or job.books_late else None
    # The ledger's entries shrink most with zstd, but a cluster may refuse that.
    codec = settings.compression if "compression" in settings.model_fields_set else "zstd"
    async with open_admin(settings) as admin:
        await ensure_topic(admin, settings, topics.input, settings.partitions)
        await ensure_topic(admin, settings, topics.ledger, 1, FOR_EVER)
        async with (
            open_consumer(settings, fetch_max_wait_ms=2_000) as consumer,
            Writer(settings, codec) as writer,
        ):
            ledger = LedgerTopic(settings, topics.ledger, admin, consumer, writer)
            yield Dispatch(config, topics, opener, admin, writer, ledger, within)


def all_of(errors: Sequence[StreamgomError]) -> StreamgomError:
    return type(errors[0])("\n".join(dict.fromkeys(map(str, errors))))
