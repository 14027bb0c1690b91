"""The consumer role: input partitions in, segments and reports of silence out."""

import asyncio
import logging
from collections.abc import Iterable, Iterator
from dataclasses import asdict, dataclass, replace

from streamgom.config.base import micros
from streamgom.consumers.alignment import Alignment
from streamgom.consumers.chunks import Chunk, Segmented, Segmenter
from streamgom.consumers.idleness import IdleTimer
from streamgom.consumers.progress import Progress
from streamgom.errors import StateError
from streamgom.kafka.batches import RecordRange
from streamgom.kafka.groups import Commit
from streamgom.kafka.writer import Message
from streamgom.model.events import BEFORE_ALL
from streamgom.model.records import Account
from streamgom.service import metrics
from streamgom.service.group_client import Assignment, Batch, GroupClient
from streamgom.service.pipeline import NEW_NAME, Pipeline
from streamgom.service.worker import Context, Worker
from streamgom.shuffle import wire

log = logging.getLogger(__name__)


@dataclass
class _Partition:
    #: Everything up to here is stored in the shuffle topic.
    progress: Progress
    idle_timer: IdleTimer
    committed: Progress | None = None
    #: The first offset that Kafka still has.
    floor: int = 0


class ConsumerWorker(Worker):
    role = "consumer"

    def __init__(self, context: Context, pipeline: Pipeline, client: GroupClient) -> None:
        super().__init__(context, pipeline, client)
        config = context.config
        self._segmenter = Segmenter(config, context.job)
        self._alignment = Alignment(config.service.memory, config.input.idle.total_seconds())
        self._idle = micros(config.input.idle)
        # The next file may go on with any open result, however long it is in coming.
        self._timeout = None if config.ingest.files else context.job.idle_timeout
        self._mine: dict[int, _Partition] = {}
        #: The committed progress of every partition of the input, as last seen.
        self._everyone: list[Progress] = []
        for outcome in asdict(Account()):
            metrics.RECORDS.labels(outcome)

    async def _adopt(self, assignment: Assignment) -> None:
        for partition in self._mine.keys() - assignment.partitions:
            del self._mine[partition]
            metrics.forget_partition(partition)
        # In this order, offsets that move meanwhile cannot look like a loss.
        starts = await self._retry(self._client.starts)
        self._everyone = await self._committed(len(starts))
        ends = await self._retry(self._client.ends)
        for partition in sorted(assignment.partitions):
            progress, kept = self._everyone[partition], self._mine.get(partition)
            if kept is None or kept.progress.offset < progress.offset:
                kept = self._mine[partition] = _Partition(
                    progress, IdleTimer(self._idle, self._timeout)
                )
            kept.committed, kept.floor = None, starts[partition]
        self._check_offsets(starts, ends)
        # A crashed owner may have reported a silence that it never committed.
        await self._announce(enumerate(ends[: len(starts)]), idle_only=False)
        await self._commit(assignment)

    def _positions(self) -> dict[int, int]:
        return {n: max(mine.progress.offset, mine.floor) for n, mine in self._mine.items()}

    async def _process(self, batches: dict[int, Batch]) -> None:
        await self._announce((n, batch.next_offset) for n, batch in batches.items())
        await asyncio.gather(*(self._consume(n, batch) for n, batch in batches.items()))

    async def _consume(self, partition: int, batch: Batch) -> None:
        mine, ranges = self._mine[partition], batch.ranges()
        while mine.progress.offset < batch.next_offset:
            outcome = await self._context.compute(self._segment, partition, mine.progress, ranges)
            await self._send(self._topics.shuffle, [Message(*record) for record in outcome.shuffle])
            await self._send_dead_letters(outcome.dead_letters)
            _count(outcome, mine.progress.account)
            # Only now, with all of it stored, may a commit pass this chunk.
            mine.progress = outcome.progress
        mine.idle_timer.end()

    def _segment(
        self, partition: int, progress: Progress, ranges: Iterator[RecordRange]
    ) -> Segmented:
        """A piece is decompressed here and gone afterwards, so a thread holds one at most."""
        chunk = Chunk(partition, len(self._everyone), *next(ranges))
        return self._segmenter.process(progress, chunk)

    async def _survey(self, assignment: Assignment) -> list[int]:
        ends = await self._retry(self._client.ends)
        if len(ends) > len(self._mine):
            self._everyone = await self._committed(len(ends))
        await self._announce(enumerate(ends))
        await self._send_idleness(ends)
        await self._commit(assignment)
        for partition, mine in self._mine.items():
            _gauge(partition, mine.progress, ends[partition])
        return ends

    async def _drain(self, assignment: Assignment) -> None:
        await self._commit(assignment)

    def _paused(self) -> set[int]:
        everyone = [self._progress(partition) for partition in range(len(self._everyone))]
        return self._alignment.too_far_ahead(everyone, self._now())

    def _progress(self, partition: int) -> Progress:
        mine = self._mine.get(partition)
        return mine.progress if mine else self._everyone[partition]

    async def _announce(self, ends: Iterable[tuple[int, int]], *, idle_only: bool = True) -> None:
        """Have reducers wait for these partitions' backlogs, before another's can outrun them.

        It speaks for other consumers' partitions too, as their owner may be dead.
        """
        count, statuses = len(self._everyone), []
        for partition, end in ends:
            progress = self._progress(partition)
            if end > progress.offset and (progress.idle or not idle_only):
                statuses.append(wire.WatermarkStatus(partition, count, end, 0, self._idle))
                self._everyone[partition] = progress = replace(progress, idle=False)
                if partition in self._mine:
                    self._mine[partition].progress = progress
        await self._send_statuses(statuses)

    async def _send_idleness(self, ends: list[int]) -> None:
        statuses, now = [], int(self._now() * 1e6)
        for n, mine in self._mine.items():
            progress, idle_timer = mine.progress, mine.idle_timer
            if ends[n] != progress.offset:
                idle_timer.end()
            elif idle_timer.go_on(now, epoch_done=progress.epoch_done):
                idle = 0 if progress.epoch_done else self._idle
                statuses.append(
                    wire.WatermarkStatus(
                        n, len(ends), ends[n], idle_timer.length, idle, idle_timer.expired
                    )
                )
                mine.progress = replace(progress, idle=True)
        await self._send_statuses(statuses)

    async def _send_statuses(self, statuses: list[wire.WatermarkStatus]) -> None:
        reducers = range(self._config.service.reducers)
        records = [wire.encode(status) for status in statuses]
        await self._send(self._topics.shuffle, [Message(n, r) for r in records for n in reducers])

    async def _commit(self, assignment: Assignment) -> None:
        news = {n: m.progress for n, m in self._mine.items() if m.progress != m.committed}
        commits = {n: Commit(new.offset, new.to_metadata()) for n, new in news.items()}
        if await self._commit_as(assignment, commits):
            for partition, progress in news.items():
                self._mine[partition].committed = progress

    async def _committed(self, count: int) -> list[Progress]:
        commits = await self._retry(lambda: self._client.commits(range(count)))
        return [self._pipeline.progress(n, commits.get(n)) for n in range(count)]

    def _check_offsets(self, starts: list[int], ends: list[int]) -> None:
        for partition, mine in self._mine.items():
            place, offset = f"{self._topics.input} partition {partition}", mine.progress.offset
            if offset > ends[partition]:
                raise StateError(
                    f"{place} ends at offset {ends[partition]}, but was read up to {offset}: "
                    f"the topic was made anew or lost records. To read it afresh, {NEW_NAME}"
                )
            if offset < starts[partition]:
                loss = (
                    f"{place}: retention deleted offsets {offset} to {starts[partition] - 1} "
                    "before they were read"
                )
                if not self._config.service.skip_lost_input:
                    raise StateError(
                        f"{loss}, or the group's offsets expired. To go on without those records "
                        f"set `service.skip_lost_input = true`, or {NEW_NAME}"
                    )
                log.warning(loss)


def _count(outcome: Segmented, before: Account) -> None:
    for name, count in vars(outcome.progress.account).items():
        metrics.RECORDS.labels(name).inc(count - getattr(before, name))
    metrics.SHUFFLE_BYTES.inc(sum(len(record) for _, record in outcome.shuffle))


def _gauge(partition: int, progress: Progress, end: int) -> None:
    metrics.INPUT_LAG.labels(partition).set(max(0, end - progress.offset))
    metrics.HOT_KEY_SHARE.labels(partition).set(max(progress.hot.shares().values(), default=0))
    if progress.clock.time != BEFORE_ALL:
        metrics.PARTITION_CLOCK.labels(partition).set(progress.clock.time / 1e6)
