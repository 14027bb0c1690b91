"""The consumer role: input partitions in, segments and each partition's status out."""

import asyncio
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from itertools import chain

from streamgom.config.base import core_count, micros
from streamgom.consumers.alignment import Alignment
from streamgom.consumers.chunks import Segmented, Segmenter
from streamgom.consumers.fetches import Fetches
from streamgom.consumers.horizon import BeyondHorizon, Evidence, Horizon, needs_guard
from streamgom.consumers.progress import Progress
from streamgom.consumers.statuses import Backlogs, Statuses
from streamgom.errors import StateError
from streamgom.formats.records.supply import SchemaSupply
from streamgom.kafka.batches import RecordRange
from streamgom.kafka.groups import Commit
from streamgom.kafka.writer import Message
from streamgom.model.advice import start_afresh
from streamgom.model.events import BEFORE_ALL, NEVER
from streamgom.model.records import Account
from streamgom.problems import PROBLEMS, Kind
from streamgom.service import metrics
from streamgom.service.clock_problems import report_clock
from streamgom.service.field_watch import FieldWatch
from streamgom.service.fingerprints import FingerprintCheck
from streamgom.service.group_client import Assignment, Batch, GroupClient
from streamgom.service.pipeline import Pipeline
from streamgom.service.worker import Context, Worker, bundles
from streamgom.shuffle import wire
from streamgom.shuffle.dead_letters import NO_RECORDS

#: How long a partition that begins in the future waits for the others to show where they are.
_EVIDENCE_SECONDS = 3


@dataclass
class _Partition:
    #: Everything up to here is stored in the shuffle topic, and its horizon is committed.
    progress: Progress
    statuses: Statuses
    fingerprints: FingerprintCheck
    committed: Progress | None = None
    waits_until: float | None = None


class ConsumerWorker(Worker):
    role = "consumer"

    def __init__(self, context: Context, pipeline: Pipeline, client: GroupClient) -> None:
        super().__init__(context, pipeline, client)
        config = context.config
        self._segmenter = Segmenter(config, context.job)
        self._schemas = SchemaSupply(config.input)
        self._alignment = Alignment(config.service.memory, config.input.idle.total_seconds())
        self._lateness = micros(config.input.lateness)
        self._mine: dict[int, _Partition] = {}
        #: The committed progress of every partition of the input, as last seen.
        self._everyone: list[Progress] = []
        self._backlogs, self._fields = Backlogs(), FieldWatch()
        # A chunk's records stay in memory until its dead letters are stored, which can be slow.
        self._room = asyncio.Semaphore((config.service.threads or core_count()) + 1)
        for outcome in vars(Account()):
            metrics.RECORDS.labels(outcome)

    async def _adopt(self, assignment: Assignment) -> None:
        for partition in self._mine.keys() - assignment.partitions:
            del self._mine[partition]
            metrics.forget_partition(partition)
        # In this order, offsets that move meanwhile cannot look like a loss.
        starts = await self._retry(self._client.starts)
        self._everyone = await self._committed(len(starts))
        ends = (await self._retry(self._client.ends))[: len(starts)]
        for partition in sorted(assignment.partitions):
            self._take_over(partition, self._everyone[partition])
            await self._check_log(partition, starts[partition], ends[partition])
        self._backlogs = Backlogs()
        self._backlogs.see(ends)
        # A crashed owner may have sent a silence that it never committed.
        await self._announce(dict(enumerate(ends)), idle_only=False)
        await self._commit(assignment)

    def _take_over(self, partition: int, committed: Progress) -> None:
        kept, unset = self._mine.get(partition), committed.horizon.present == NEVER
        # An owner in between may have judged the records that follow by a horizon of its own.
        same_horizon = kept and (unset or kept.progress.horizon == committed.horizon)
        if kept and same_horizon and kept.progress.offset >= committed.offset:
            kept.committed = None
            return
        self._mine[partition] = _Partition(
            replace(committed, horizon=Horizon(BEFORE_ALL)) if unset else committed,
            Statuses(self._config, self._context.job, partition),
            FingerprintCheck(lambda at: self._records(self._topics.input, partition, at)),
        )

    def _positions(self) -> dict[int, int]:
        return {partition: mine.progress.offset for partition, mine in self._mine.items()}

    async def _process(self, batches: dict[int, Batch]) -> None:
        await self._announce({n: batch.next_offset for n, batch in batches.items()})
        await asyncio.gather(*map(self._consume, bundles(batches)))

    async def _consume(self, batches: Mapping[int, Batch]) -> None:
        for partition, batch in batches.items():
            await self._check_last_read(partition, batch.leader_epochs)
        parts = self._segmenter.metadata
        await self._read(Fetches({n: (b.next_offset, b.ranges(parts)) for n, b in batches.items()}))

    async def _read(self, fetches: Fetches) -> None:
        while fetches.partitions:
            done = await self._segment(fetches)
            await self._send(self._topics.shuffle, (Message(*record) for record in done.shuffle))
            _count(done)
            self._fields.add(done.counts)
            # Only now, with all of it stored, may a commit pass these chunks.
            times = self._times()
            for partition, after in done.progress.items():
                mine = self._mine[partition]
                report_clock(self._config, partition, mine.progress, after, self._lateness)
                mine.progress = mine.statuses.after_chunk(mine.progress, after, *times)
            for partition in done.beyond.keys() - await self._move_horizons(done.beyond):
                fetches.drop(partition)
                if self._owned():  # so that the rest is fetched again
                    self._client.seek(partition, self._mine[partition].progress.offset)

    async def _segment(self, fetches: Fetches) -> Segmented:
        progress = {n: self._mine[n].progress for n in fetches.partitions}

        def segment(partitions: int) -> Segmented:
            return self._segmenter.process(fetches.next_chunks(progress), progress, partitions)

        async with self._room:
            work = partial(self._schemas.supplying, segment, len(self._everyone))
            done = await self._retry(lambda: self._context.compute(work))
            await self._send_dead_letters(chain.from_iterable(done.dead_letters))
            done.dead_letters.clear()
            for partition, after in done.progress.items():
                fetches.pass_over(partition, after.offset)
        return done

    async def _move_horizons(self, needed: Mapping[int, BeyondHorizon]) -> set[int]:
        """Gives the partitions that may go on."""
        if not needed or not (assignment := self._owned()):
            return set()
        evidence, moved = [progress.evidence for progress in self._all_progress()], {}
        for n, beyond in needed.items():
            if progress := self._with_new_horizon(n, beyond, evidence[:n] + evidence[n + 1 :]):
                moved[n] = progress
        return set(moved) if await self._commit_all(assignment, moved) else set()

    def _with_new_horizon(
        self, partition: int, beyond: BeyondHorizon, others: Sequence[Evidence]
    ) -> Progress | None:
        """`None` while it waits for the others to show whether the whole input is ahead."""
        mine = self._mine[partition]
        progress, clock = mine.progress, mine.progress.clock
        horizon = progress.horizon.at(self._times()[1])
        limit = horizon.limit(self._lateness)
        guarded = needs_guard(beyond.times, limit, progress.evidence, others)
        if guarded is None and others:
            mine.waits_until = mine.waits_until or self._now() + _EVIDENCE_SECONDS
            if self._now() < mine.waits_until:
                return None
        if guarded and clock.time > limit:
            clock = clock.set_back(horizon.present)
        horizon = replace(horizon, until=beyond.stop, guarded=bool(guarded))
        return replace(progress, clock=clock, horizon=horizon)

    async def _survey(self, assignment: Assignment) -> list[int]:
        ends = await self._retry(self._client.ends)
        if len(ends) > len(self._mine):
            self._everyone = await self._committed(len(ends))
        await self._announce(dict(enumerate(ends)))
        statuses = []
        for n, mine in self._mine.items():
            caught_up = self._backlogs.is_caught_up(n, mine.progress, ends[n])
            keeps_up = self._backlogs.keeps_up(n, mine.progress)
            mine.progress, status = mine.statuses.look(
                mine.progress, len(ends), caught_up, keeps_up, self._times()[0]
            )
            statuses += [status] if status else []
            _gauge(n, mine.progress, ends[n])
        self._backlogs.see(ends)
        await self._tell_reducers(statuses)
        await self._commit(assignment)
        return ends

    async def _drain(self, assignment: Assignment) -> None:
        await self._commit(assignment)

    def _paused(self) -> set[int]:
        now = self._now()
        waiting = {n for n, mine in self._mine.items() if now < (mine.waits_until or 0)}
        return waiting | self._alignment.too_far_ahead(self._all_progress(), now)

    def _all_progress(self) -> list[Progress]:
        mine = self._mine
        return [mine[n].progress if n in mine else seen for n, seen in enumerate(self._everyone)]

    def _times(self) -> tuple[int, int]:
        """A steady clock and the wall clock, in microseconds."""
        return int(self._now() * 1e6), int(self._context.wall_clock() * 1e6)

    async def _announce(self, ends: dict[int, int], *, idle_only: bool = True) -> None:
        """Have reducers wait for these partitions' backlogs, before another's can outrun them.

        It speaks for other consumers' partitions too, as their owner may be dead.
        """
        everyone, backlogs = self._all_progress(), []
        for n, end in ends.items():
            progress = everyone[n]
            behind = end > progress.offset and not self._backlogs.is_caught_up(n, progress, end)
            if behind and (progress.idle or not idle_only):
                backlogs.append(wire.Backlog(n, len(everyone), end))
                self._everyone[n] = progress = replace(progress, idle=False)
                if n in self._mine:
                    self._mine[n].progress = progress
        await self._tell_reducers(backlogs)

    async def _tell_reducers(self, news: Sequence[wire.WatermarkStatus | wire.Backlog]) -> None:
        reducers, most = range(self._config.service.reducers), wire.MOST_PARTITIONS
        firsts = range(0, len(news), most)
        records = [wire.encode(wire.Bundle(tuple(news[n : n + most]))) for n in firsts]
        await self._send(self._topics.shuffle, (Message(n, r) for r in records for n in reducers))

    async def _commit(self, assignment: Assignment) -> None:
        """Each commit carries the present forward, so that live events seldom wait for one."""
        news, now = {}, self._times()[1]
        for partition, mine in self._mine.items():
            if (progress := mine.progress) != mine.committed:
                horizon = progress.horizon
                horizon = horizon.at(now) if progress.offset >= horizon.until else horizon
                news[partition] = replace(progress, horizon=horizon)
        await self._commit_all(assignment, news)

    async def _commit_all(self, assignment: Assignment, news: dict[int, Progress]) -> bool:
        commits = {n: Commit(new.offset, new.to_metadata()) for n, new in news.items()}
        if accepted := await self._commit_as(assignment, commits):
            for partition, progress in news.items():
                self._mine[partition].progress = self._mine[partition].committed = progress
        return accepted

    async def _committed(self, count: int) -> list[Progress]:
        commits = await self._retry(lambda: self._client.commits(range(count)))
        return [self._pipeline.progress(n, commits.get(n)) for n in range(count)]

    async def _check_log(self, partition: int, start: int, end: int) -> None:
        place = f"{self._topics.input} partition {partition}"
        progress = self._mine[partition].progress
        if progress.offset > end:
            raise StateError(
                f"{place} ends at offset {end}, but was read up to {progress.offset}: the topic "
                f"was made anew or lost records. To read it afresh, {start_afresh(self._config)}"
            )
        await self._check_last_read(partition)
        if progress.offset < start:
            loss = (
                f"{place}: retention deleted offsets {progress.offset} to {start - 1} "
                "before they were read"
            )
            if not self._config.service.skip_lost_input:
                raise StateError(
                    f"{loss}, or the group's offsets expired. To go on without those records "
                    f"set `service.skip_lost_input = true`, or {start_afresh(self._config)}"
                )
            PROBLEMS.report(Kind.INPUT_SKIPPED, f"{loss}; raise the topic's retention", partition)
            skipped = iter([RecordRange(start, NO_RECORDS, None)])
            await self._read(Fetches({partition: (start, skipped)}))

    async def _check_last_read(self, partition: int, epochs: tuple[int, int] = (-1, -1)) -> None:
        mine, now = self._mine[partition], self._now()
        offset = await mine.fingerprints.changed_offset(mine.progress.last_read, now, epochs)
        if offset is not None:
            raise StateError(
                f"{self._topics.input} partition {partition} has another record at offset {offset} "
                "than was read there: its log was cut and has grown again, or the topic was made "
                f"anew. To read it afresh, {start_afresh(self._config)}"
            )


def _count(done: Segmented) -> None:
    moves = [(done.before[n], after) for n, after in done.progress.items()]
    for name in vars(Account()):
        count = sum(getattr(b.account, name) - getattr(a.account, name) for a, b in moves)
        metrics.RECORDS.labels(name).inc(count)
    metrics.FUTURE_STAMPS.inc(sum(after.future - before.future for before, after in moves))
    metrics.SHUFFLE_BYTES.inc(sum(len(record) for _, record in done.shuffle))


def _gauge(partition: int, progress: Progress, end: int) -> None:
    metrics.INPUT_LAG.labels(partition).set(max(0, end - progress.offset))
    metrics.HOT_KEY_SHARE.labels(partition).set(max(progress.hot.shares().values(), default=0))
    if progress.time != BEFORE_ALL:
        metrics.PARTITION_CLOCK.labels(partition).set(progress.time / 1e6)
