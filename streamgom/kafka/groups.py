"""Committed offsets, read and written so that neither a restart nor a stale owner misleads."""

from collections import defaultdict
from collections.abc import Iterable, Mapping
from dataclasses import dataclass

from aiokafka import AIOKafkaConsumer, TopicPartition, errors
from aiokafka.admin import AIOKafkaAdminClient
from aiokafka.protocol.commit import OffsetCommitRequest

from streamgom.config.kafka import KafkaSettings
from streamgom.kafka.clients import check, persist

_FENCED = (
    errors.UnknownMemberIdError,
    errors.IllegalGenerationError,
    errors.RebalanceInProgressError,
)
_COORDINATOR_GONE = (errors.GroupCoordinatorNotAvailableError, errors.NotCoordinatorForGroupError)


@dataclass(frozen=True)
class Commit:
    offset: int
    metadata: str = ""


@dataclass(frozen=True)
class Membership:
    """The right to commit, which ends at the group's next rebalance."""

    generation: int
    member: str

    @classmethod
    def of(cls, consumer: AIOKafkaConsumer) -> "Membership":
        """Call this in `on_partitions_assigned`."""
        return cls(consumer._coordinator.generation, consumer._coordinator.member_id)


async def read_commits(
    admin: AIOKafkaAdminClient,
    settings: KafkaSettings,
    group: str,
    partitions: Iterable[TopicPartition],
) -> dict[TopicPartition, Commit]:
    """The group's commits. A partition that is left out truly has none."""
    asked = list(partitions)

    async def attempt() -> dict[TopicPartition, Commit]:
        answers = await admin.list_consumer_group_offsets(group, partitions=asked)
        # A coordinator that is still loading answers with nothing, and aiokafka drops its error.
        if any(partition not in answers for partition in asked):
            raise errors.GroupLoadInProgressError
        return {
            partition: Commit(answer.offset, answer.metadata or "")
            for partition, answer in answers.items()
            if answer.offset >= 0
        }

    return await persist(settings, f"give the offsets of group {group}", attempt) if asked else {}


async def commit(
    consumer: AIOKafkaConsumer,
    settings: KafkaSettings,
    membership: Membership,
    commits: Mapping[TopicPartition, Commit],
) -> bool:
    """Commit as `membership`. False means that the partitions may have another owner by now.

    aiokafka's own `commit` uses the newest generation, or none, and so lets a stale owner through.
    After an `UnavailableError` the commit may or may not have landed.
    """
    coordinator = consumer._coordinator
    by_topic = defaultdict(list)
    for partition, entry in commits.items():
        by_topic[partition.topic].append((partition.partition, entry.offset, entry.metadata))
    request = OffsetCommitRequest(
        coordinator.group_id,
        membership.generation,
        membership.member,
        OffsetCommitRequest.DEFAULT_RETENTION_TIME,
        list(by_topic.items()),
    )

    async def attempt() -> bool:
        await coordinator.ensure_coordinator_known()
        try:
            for _, answers in (await coordinator._send_req(request)).topics:
                for _, code in answers:
                    check(code)
        except _FENCED:
            return False
        except _COORDINATOR_GONE:
            coordinator.coordinator_dead()
            raise
        return True

    if membership.generation < 0:  # an empty group would accept it
        return False
    return await persist(settings, "commit offsets", attempt) if commits else True
