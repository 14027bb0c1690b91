"""The `GroupClient` for real brokers."""

from collections.abc import AsyncIterator, Iterable, Mapping, Sequence
from contextlib import asynccontextmanager
from datetime import timedelta

from streamgom.config import Config
from streamgom.config.kafka import KafkaSettings
from streamgom.errors import UnavailableError
from streamgom.kafka import groups
from streamgom.kafka.clients import open_admin, open_consumer
from streamgom.kafka.fetch import fetch, read_range, wait_unless_behind
from streamgom.kafka.groups import Commit, Membership
from streamgom.kafka.topics import delete_below, end_offsets, partitions_of, start_offsets
from streamgom.kafka.types import Admin, Consumer, RebalanceListener, TopicPartition
from streamgom.kafka.writer import Message, Writer
from streamgom.service.group_client import Assignment, Batch

#: How long a fetch waits for records before the worker's loop takes another turn.
_TURN_SECONDS = 0.1


@asynccontextmanager
async def open_group_client(
    config: Config, group: str, topic: str, wait: timedelta
) -> AsyncIterator["KafkaGroupClient"]:
    """Brokers answer at once under a backlog, and otherwise gather records for `wait`."""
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
        client = KafkaGroupClient(settings, group, topic, admin, consumer, writer)
        consumer.subscribe([topic], listener=client)
        yield client


class KafkaGroupClient(RebalanceListener):  # type: ignore[misc]
    def __init__(
        self,
        settings: KafkaSettings,
        group: str,
        topic: str,
        admin: Admin,
        consumer: Consumer,
        writer: Writer,
    ) -> None:
        self.assignment: Assignment | None = None
        self._settings, self._group, self._topic = settings, group, topic
        self._admin, self._consumer, self._writer = admin, consumer, writer
        # One broker may learn of added partitions later than another.
        self._known_partitions = 0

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
        batches = await fetch(self._consumer, _TURN_SECONDS)
        if batches:
            wait_unless_behind(self._consumer, batches)
        return {batch.partition.partition: batch for batch in batches}

    def seek(self, partition: int, offset: int) -> None:
        self._consumer.seek(TopicPartition(self._topic, partition), offset)

    def read_only(self, partitions: set[int]) -> None:
        wanted, paused = set(self._named(partitions)), self._consumer.paused()
        self._consumer.pause(*(self._consumer.assignment() - wanted - paused))
        self._consumer.resume(*(wanted & paused))

    async def starts(self) -> list[int]:
        partitions = await self._partitions()
        offsets = await start_offsets(self._admin, self._settings, partitions)
        return [offsets[partition] for partition in partitions]

    async def ends(self, *, stable: bool = False) -> list[int]:
        partitions = await self._partitions()
        offsets = await end_offsets(self._admin, self._settings, partitions, stable)
        return [offsets[partition] for partition in partitions]

    async def commits(self, partitions: Sequence[int]) -> dict[int, Commit]:
        asked = self._named(partitions)
        commits = await groups.read_commits(self._admin, self._settings, self._group, asked)
        return {partition.partition: commit for partition, commit in commits.items()}

    async def commit(self, assignment: Assignment, commits: Mapping[int, Commit]) -> bool:
        named = dict(zip(self._named(commits), commits.values(), strict=True))
        return await groups.commit(self._consumer, self._settings, assignment.membership, named)

    async def write(self, topic: str, messages: Sequence[Message]) -> list[int]:
        return await self._writer.write(topic, messages)

    async def read(self, topic: str, partition: int, offsets: range) -> list[bytes]:
        named = TopicPartition(topic, partition)
        records = read_range(self._settings, named, offsets.start, offsets.stop)
        return [record.value async for record in records]

    async def trim(self, topic: str, offsets: Mapping[int, int]) -> None:
        await delete_below(self._admin, self._settings, topic, offsets)

    async def _partitions(self) -> list[TopicPartition]:
        partitions = await partitions_of(self._admin, self._settings, self._topic)
        if len(partitions) < max(1, self._known_partitions):
            raise UnavailableError(f"Kafka does not list all of {self._topic}; was it deleted?")
        self._known_partitions = len(partitions)
        return partitions

    def _named(self, partitions: Iterable[int]) -> list[TopicPartition]:
        return [TopicPartition(self._topic, partition) for partition in partitions]
