"""The replayer role: takes offers, runs their tasks, and commits each offer when it is over."""

import asyncio
import logging
from collections import deque
from collections.abc import Callable, Iterable

from streamgom.config import Config
from streamgom.errors import StreamgomError
from streamgom.kafka.clients import open_consumer
from streamgom.kafka.fetch import poll
from streamgom.kafka.groups import Commit, Membership, commit
from streamgom.kafka.types import Consumer, RebalanceListener, TopicPartition
from streamgom.kafka.writer import Writer
from streamgom.replay.dispatch import Attempt, Dispatch, Observer, open_dispatch
from streamgom.replay.epochs import Epoch, Task
from streamgom.replay.offers import Offer, ensure_tasks_topic

log = logging.getLogger(__name__)

POLL_SECONDS = 0.5


async def run_replayer(
    config: Config, stop: asyncio.Event, beat: Callable[[], None], observer: Observer
) -> None:
    """On `stop` it drops its tasks at once: the next owner goes on from the last record stored."""
    async with open_dispatch(config) as dispatch:
        await ensure_tasks_topic(dispatch)
        group = dispatch.topics.replayer_group
        async with open_consumer(config.kafka, group, auto_offset_reset="earliest") as consumer:
            replayer = _Replayer(dispatch, consumer, beat, observer)
            consumer.subscribe([dispatch.topics.tasks], listener=replayer)
            await replayer.run(stop)


class _Replayer(RebalanceListener):  # type: ignore[misc]
    def __init__(
        self,
        dispatch: Dispatch,
        consumer: Consumer,
        beat: Callable[[], None],
        observer: Observer,
    ) -> None:
        self._dispatch, self._consumer = dispatch, consumer
        self._beat, self._observer = beat, observer
        self._membership: Membership | None = None
        #: Offers with their offsets. Only the first of each queue can be running.
        self._queues: dict[TopicPartition, deque[tuple[int, Offer]]] = {}
        self._running: dict[TopicPartition, asyncio.Task[None]] = {}

    def on_partitions_revoked(self, revoked: Iterable[TopicPartition]) -> None:
        """A rebalance revokes all partitions, so tasks run on until it is known whose they are."""
        self._queues = {}

    def on_partitions_assigned(self, assigned: Iterable[TopicPartition]) -> None:
        self._membership, self._queues = Membership.of(self._consumer), {}
        for partition in self._running.keys() - set(assigned):
            self._running.pop(partition).cancel()

    async def run(self, stop: asyncio.Event) -> None:
        try:
            while not stop.is_set():
                if self._running:
                    running = list(self._running.values())
                    await asyncio.wait(running, timeout=POLL_SECONDS, return_when="FIRST_COMPLETED")
                else:
                    self._beat()
                ended = self._reap()
                if await self._take_offers(0 if ended or self._running else POLL_SECONDS) or ended:
                    await self._advance()
        finally:
            for task in self._running.values():
                task.cancel()
            await asyncio.gather(*self._running.values(), return_exceptions=True)

    def _reap(self) -> bool:
        ended = [partition for partition, task in self._running.items() if task.done()]
        for partition in ended:
            self._running.pop(partition).result()
        return bool(ended)

    async def _take_offers(self, seconds: float) -> bool:
        polled = await poll(self._consumer, seconds)
        for partition, records in polled.items():
            self._queues.setdefault(partition, deque()).extend(
                (each.offset, Offer.decode(each.value, f"{each.topic} at offset {each.offset}"))
                for each in records
            )
        return bool(polled)

    async def _advance(self) -> None:
        """Start the earliest tasks that there is room for, and commit the offers that are over."""
        ledger = await self._dispatch.ledger.read()
        over, startable = {}, []
        for partition, queue in self._queues.items():
            while queue and not (task := queue[0][1].task_in(ledger)):
                over[partition] = Commit(queue.popleft()[0] + 1)
            if queue and task and partition not in self._running:
                startable.append((partition, task))
        room = self._dispatch.config.ingest.tasks_per_worker - len(self._running)
        for partition, task in sorted(startable, key=lambda pair: pair[1].since)[:room]:
            assert ledger.epoch
            self._running[partition] = asyncio.create_task(self._run(ledger.epoch, task))
        if self._membership:
            # If this is refused, the next owner passes over the same offers.
            await commit(self._consumer, self._dispatch.config.kafka, self._membership, over)

    async def _run(self, epoch: Epoch, task: Task) -> None:
        config = self._dispatch.config
        about = {"wave": epoch.id, "partition": task.partition, "number": task.number}

        def progress(records: int) -> None:
            self._beat()
            self._observer.records_sent(records)

        def retrying(_: Task, error: StreamgomError) -> None:
            self._beat()
            log.warning("task will be retried", extra=about | {"error": str(error)})

        log.info("task started", extra=about)
        # Cancelling a write discards the producer, so tasks do not share one.
        async with Writer(config.kafka) as writer:
            memory = config.run.memory // config.ingest.tasks_per_worker
            error = await self._dispatch.run(
                epoch, task, Attempt(writer, memory, progress, retrying)
            )
        self._observer.task_ended(failed=error is not None)
        if error is None:
            log.info("task done", extra=about)
        else:
            log.error("task failed", extra=about | {"error": str(error)})
