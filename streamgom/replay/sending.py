"""Writing a task to its partition. Any number of attempts, even at once, add each record once."""

import asyncio
import time
from collections.abc import AsyncGenerator, AsyncIterator, Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import aclosing
from dataclasses import dataclass
from itertools import islice
from typing import TypeVar

import numpy as np
import pyarrow as pa

from streamgom.config.kafka import Codec, KafkaSettings
from streamgom.kafka.batches import PackedBatch, pack
from streamgom.kafka.fetch import read_range
from streamgom.kafka.topics import end_offsets, start_offsets
from streamgom.kafka.types import Admin, TopicPartition
from streamgom.kafka.writer import MAX_VALUE_BYTES, Message, Writer
from streamgom.model.arrays import as_numpy
from streamgom.model.events import POSITION, TIME
from streamgom.model.stamps import HEADER, START_MARK, Mark, StampKind, data_stamps, mark_of, stamp
from streamgom.replay.epochs import Epoch, Task
from streamgom.replay.ordering import SPLIT
from streamgom.replay.reading import LAYOUT, RECORD, TaskReader

T = TypeVar("T")

#: An epoch's sequence in a partition: the hold, each task's records from
#: `(number + 1) << TASK_BITS` on, and the release.
HOLD_SEQUENCE, TASK_BITS, RELEASE_SEQUENCE = 0, 40, 2**62
_PACE_SECONDS = 0.05


def hold(epoch: Epoch, partition: int) -> Message:
    return _control(StampKind.HOLD, epoch, partition, HOLD_SEQUENCE)


def release(epoch: Epoch, partition: int) -> Message:
    return _control(
        StampKind.END if epoch.end else StampKind.RELEASE, epoch, partition, RELEASE_SEQUENCE
    )


def _control(kind: StampKind, epoch: Epoch, partition: int, sequence: int) -> Message:
    header = stamp(kind, epoch.id, sequence, position=len(epoch.tasks))
    return Message(partition, b"", headers=[(HEADER, header)])


async def last_mark(admin: Admin, settings: KafkaSettings, partition: TopicPartition) -> Mark:
    """The stamp of the partition's last record. All that comes before it in its epoch is stored."""
    end = (await end_offsets(admin, settings, [partition], stable=True))[partition]
    if end == (await start_offsets(admin, settings, [partition]))[partition]:
        return START_MARK
    records = [record async for record in read_range(settings, partition, end - 1, end)]
    return mark_of(dict(records[0].headers).get(HEADER)) if records else START_MARK


@dataclass(frozen=True)
class Pace:
    """Lets event time run `speed` times as fast as the wall clock, from `started` on."""

    speed: float
    period: tuple[int, int]
    started: float

    async def slices(self, rows: pa.RecordBatch) -> AsyncIterator[pa.RecordBatch]:
        # A stray stamp far outside the period must not stall the replay.
        times = np.clip(as_numpy(rows[TIME]), *self.period)
        due = self.started + (times - self.period[0]) / (1e6 * self.speed)
        done = 0
        while done < len(rows):
            if (wait := due[done] - time.monotonic()) > 0:
                await asyncio.sleep(max(wait, _PACE_SECONDS))
            ready = int(np.searchsorted(due, time.monotonic(), "right"))
            yield rows[done:ready]
            done = ready


@dataclass
class Sending:
    """One attempt at a task. One batch is under way at a time, so a failure leaves no gap."""

    epoch: Epoch
    task: Task
    reader: TaskReader
    writer: Writer
    topic: str
    #: What the partition is known to hold already.
    mark: Mark
    #: Is given the number of records just sent, which may be 0, for as long as there is progress.
    on_progress: Callable[[int], None]
    pace: Pace | None = None
    codec: Codec = "lz4"

    async def run(self) -> None:
        epoch, task = self.epoch, self.task
        sequence = (task.number + 1) << TASK_BITS
        if self.mark < (epoch.id, HOLD_SEQUENCE):
            await self.writer.write(self.topic, [hold(epoch, task.partition)])
        if task.splits and self.mark < (epoch.id, sequence + (1 << TASK_BITS)):
            async with aclosing(_in_thread(self.reader.batches())) as batches:
                async for rows in batches:
                    self.on_progress(0)
                    if rows is not None:
                        await self._send(rows, sequence)
                        sequence += len(rows)
        if task.last and self.mark < (epoch.id, RELEASE_SEQUENCE):
            await self.writer.write(self.topic, [release(epoch, task.partition)])

    async def _send(self, rows: pa.RecordBatch, sequence: int) -> None:
        stored = max(0, self.mark[1] + 1 - sequence) if self.mark[0] == self.epoch.id else 0
        rows, sequence = rows[stored:], sequence + stored
        if self.pace is None:
            await self._write(rows, sequence)
            return
        async for due in self.pace.slices(rows):
            await self._write(due, sequence)
            sequence += len(due)

    async def _write(self, rows: pa.RecordBatch, sequence: int) -> None:
        for batch in await asyncio.to_thread(self._pack, rows, sequence):
            await self.writer.write_packed(self.topic, self.task.partition, batch)
            self.on_progress(batch.record_count())

    def _pack(self, rows: pa.RecordBatch, sequence: int) -> list[PackedBatch]:
        ranks = np.array([split.rank for split in self.task.splits])[as_numpy(rows[SPLIT])]
        stamps = data_stamps(self.epoch.id, sequence, ranks, as_numpy(rows[POSITION]))
        # Retention goes by a record's timestamp, so that is the present and never the event's time.
        now_ms = int(time.time() * 1000)
        layouts = list(self.reader.layouts)
        return pack(
            rows[RECORD],
            stamps,
            as_numpy(rows[LAYOUT]),
            layouts,
            MAX_VALUE_BYTES,
            now_ms,
            self.codec,
        )


async def _in_thread(items: Iterator[T]) -> AsyncGenerator[T, None]:
    """Each item is made while the one before is used."""
    loop, thread = asyncio.get_running_loop(), ThreadPoolExecutor(1, "replay")

    def make_next() -> asyncio.Future[list[T]]:
        return loop.run_in_executor(thread, list, islice(items, 1))

    upcoming = make_next()
    try:
        while made := await upcoming:
            upcoming = make_next()
            yield made[0]
    finally:
        upcoming.cancel()
        thread.shutdown(wait=False)
