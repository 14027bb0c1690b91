"""The `GroupClient` for real brokers."""

import asyncio
import time
from collections.abc import AsyncIterator, Iterable, Mapping, Sequence
from contextlib import asynccontextmanager, suppress
from datetime import timedelta

from streamgom.config import Config
from streamgom.errors import UnavailableError
from streamgom.kafka import groups
from streamgom.kafka.clients import open_admin, open_consumer
from streamgom.kafka.fetch import fetch, read_values, wait_unless_behind
from streamgom.kafka.groups import Commit, Membership
from streamgom.kafka.topics import delete_below, describe_topic, end_offsets, start_offsets
from streamgom.kafka.types import Admin, Consumer, RebalanceListener, TopicPartition
from streamgom.kafka.writer import Message, Writer
from streamgom.service.group_client import Assignment, Batch
from streamgom.service.pipeline_topics import keep_topics, require_topic

#: How long a fetch waits for records before the worker's loop takes another turn.
_TURN_SECONDS = 0.1
#: How often it looks whether the pipeline's other topics are still there.
_KEEP_SECONDS = 5


@asynccontextmanager
async def open_group_client(
    config: Config,
    group: str,
    topic: str,
    wait: timedelta,
    topic_ids: Mapping[str, str] | None = None,
) -> AsyncIterator["KafkaGroupClient"]:
    """Brokers answer at once under a backlog, and otherwise gather records for `wait`.

    Its calls raise `TopicLostError` once a topic in `topic_ids` is gone or has another id.
    """
    settings, batch_bytes = config.kafka, int(config.service.batch_size)
    options = {
        "max_partition_fetch_bytes": batch_bytes,
        "fetch_max_wait_ms": max(1, wait // timedelta(milliseconds=1)),
    }
    async with (
        open_admin(settings) as admin,
        Writer(settings) as writer,
        open_consumer(settings, group, raw=True, **options) as consumer,
    ):
        client = KafkaGroupClient(config, group, topic, topic_ids or {}, admin, consumer, writer)
        consumer.subscribe([topic], listener=client)
        yield client


class KafkaGroupClient(RebalanceListener):  # type: ignore[misc]
    def __init__(
        self,
        config: Config,
        group: str,
        topic: str,
        topic_ids: Mapping[str, str],
        admin: Admin,
        consumer: Consumer,
        writer: Writer,
    ) -> None:
        self.assignment: Assignment | None = None
        self._config, self._settings = config, config.kafka
        self._group, self._topic, self._topic_ids = group, topic, topic_ids
        self._admin, self._consumer, self._writer = admin, consumer, writer
        # One broker may learn of added partitions later than another.
        self._known_partitions = 0
        self._keep_at = time.monotonic() + _KEEP_SECONDS
        self._reading: tuple[Assignment | None, set[int]] = None, set()

    def on_partitions_revoked(self, revoked: Iterable[TopicPartition]) -> None:
        """Nothing needs saving first, so a worker that waits for a sink never stalls its group."""
        self.assignment = None

    def on_partitions_assigned(self, assigned: Iterable[TopicPartition]) -> None:
        """No heartbeat is sent while this runs, so state is restored elsewhere."""
        for partition in assigned:
            self._consumer.pause(partition)
            # Without a position, aiokafka would report the lack of a commit as an error.
            self._consumer.seek(partition, 0)
        numbers = frozenset(partition.partition for partition in assigned)
        self._known_partitions = max(self._known_partitions, max(numbers, default=0) + 1)
        self.assignment = Assignment(Membership.of(self._consumer), numbers)

    async def fetch(self) -> dict[int, Batch]:
        if not (batches := await fetch(self._consumer, _TURN_SECONDS)):
            return {}
        wait_unless_behind(self._consumer, batches)
        assignment = self.assignment
        try:
            # Brokers are asked by name, so these may be the records of a topic that was made again.
            await self._partition_count()
        except UnavailableError:
            if assignment is self.assignment:
                for batch in batches:
                    self._consumer.seek(batch.partition, batch.start)
            raise
        return {batch.partition.partition: batch for batch in batches}

    def seek(self, partition: int, offset: int) -> None:
        self._consumer.seek(TopicPartition(self._topic, partition), offset)

    def read_only(self, partitions: set[int]) -> None:
        if (self.assignment, partitions) == self._reading:
            return
        self._reading = self.assignment, set(partitions)
        wanted, paused = set(self._named(partitions)), self._consumer.paused()
        self._consumer.pause(*(self._consumer.assignment() - wanted - paused))
        self._consumer.resume(*(wanted & paused))

    async def starts(self) -> list[int]:
        partitions = await self._partitions()
        offsets = await start_offsets(self._admin, self._settings, partitions)
        return [offsets[partition] for partition in partitions]

    async def ends(self, *, stable: bool = False) -> list[int]:
        if time.monotonic() >= self._keep_at:
            await self._keep_topics()
        partitions = await self._partitions()
        offsets = await end_offsets(self._admin, self._settings, partitions, stable)
        return [offsets[partition] for partition in partitions]

    async def commits(
        self, partitions: Sequence[int], group: str | None = None
    ) -> dict[int, Commit]:
        asked, group = self._named(partitions), group or self._group
        commits = await groups.read_commits(self._admin, self._settings, group, asked)
        return {partition.partition: commit for partition, commit in commits.items()}

    async def commit(self, assignment: Assignment, commits: Mapping[int, Commit]) -> bool:
        named = dict(zip(self._named(commits), commits.values(), strict=True))
        return await groups.commit(self._consumer, self._settings, assignment.membership, named)

    async def write(self, topic: str, messages: Sequence[Message]) -> list[int]:
        async with self._keeping_topics():
            return await self._writer.write(topic, messages)

    async def records(self, topic: str, partition: int, offsets: range) -> dict[int, bytes]:
        named = TopicPartition(topic, partition)
        async with self._keeping_topics():
            return await read_values(self._admin, self._settings, named, offsets)

    async def trim(self, topic: str, offsets: Mapping[int, int]) -> None:
        await delete_below(self._admin, self._settings, topic, offsets)

    async def topic_id(self, topic: str) -> str:
        if (found := await describe_topic(self._admin, self._settings, topic)) is None:
            await self._keep_topics()
            found = await require_topic(self._admin, self._config, topic)
        return found.id

    @asynccontextmanager
    async def _keeping_topics(self) -> AsyncIterator[None]:
        """A request that waited in vain may have been for a topic that is gone."""
        try:
            yield
        except UnavailableError:
            # If Kafka is down, the news of that must not wait for a second deadline.
            with suppress(UnavailableError, TimeoutError):
                async with asyncio.timeout(2 * _KEEP_SECONDS):
                    await self._keep_topics()
            raise

    async def _keep_topics(self) -> None:
        if self._topic_ids:
            await keep_topics(self._admin, self._config, self._topic_ids)
        self._keep_at = time.monotonic() + _KEEP_SECONDS

    async def _partitions(self) -> list[TopicPartition]:
        return self._named(range(await self._partition_count()))

    async def _partition_count(self) -> int:
        topic_id = self._topic_ids.get(self._topic, "")
        count = len((await require_topic(self._admin, self._config, self._topic, topic_id)).leaders)
        if count < self._known_partitions:
            raise UnavailableError(f"a broker does not list all partitions of {self._topic} yet")
        self._known_partitions = count
        return count

    def _named(self, partitions: Iterable[int]) -> list[TopicPartition]:
        return [TopicPartition(self._topic, partition) for partition in partitions]
