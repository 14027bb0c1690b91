"""Committed offsets, read and written so that neither a restart nor a stale owner misleads."""

from collections import defaultdict
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import Any

from aiokafka import errors
from aiokafka.protocol.commit import OffsetCommitRequest

from streamgom.config.kafka import KafkaSettings
from streamgom.kafka import internals
from streamgom.kafka.failures import check, persist
from streamgom.kafka.types import Admin, Consumer, TopicPartition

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
    def of(cls, consumer: Consumer) -> "Membership":
        """Call this in `on_partitions_assigned`."""
        return cls(*internals.generation_and_member(consumer))


async def read_commits(
    admin: Admin,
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
    consumer: Consumer,
    settings: KafkaSettings,
    membership: Membership,
    commits: Mapping[TopicPartition, Commit],
) -> bool:
    """Commit as `membership`. False means that the partitions may have another owner by now.

    aiokafka's own `commit` uses the newest generation, or none, and so lets a stale owner through.
    After an `UnavailableError` the commit may or may not have landed.
    """
    request = _commit_request(internals.group_of(consumer), membership, commits)

    async def attempt() -> bool:
        try:
            _check_committed(await internals.ask_coordinator(consumer, request))
        except _FENCED:
            return False
        except _COORDINATOR_GONE:
            internals.forget_coordinator(consumer)
            raise
        return True

    if membership.generation < 0:  # an empty group would accept it
        return False
    return await persist(settings, "commit offsets", attempt) if commits else True


async def set_commits(
    admin: Admin, settings: KafkaSettings, group: str, commits: Mapping[TopicPartition, Commit]
) -> bool:
    """Commit from outside the group. False means that it has members, and nothing was changed."""
    request = _commit_request(group, Membership(-1, ""), commits)

    async def attempt() -> bool:
        coordinator = await admin.find_coordinator(group)
        try:
            _check_committed(await internals.client_of(admin).send(coordinator, request))
        except _FENCED:
            return False
        return True

    return await persist(settings, f"set the offsets of group {group}", attempt)


async def member_count(admin: Admin, settings: KafkaSettings, group: str) -> int:
    """A process that was killed still counts, until its session times out."""

    async def attempt() -> int:
        [answer] = await admin.describe_consumer_groups([group])
        [description] = answer.to_object()["groups"]
        check(description["error_code"])
        return len(description["members"])

    return await persist(settings, f"describe the group {group}", attempt)


def _commit_request(
    group: str, membership: Membership, commits: Mapping[TopicPartition, Commit]
) -> OffsetCommitRequest:
    by_topic = defaultdict(list)
    for partition, entry in commits.items():
        by_topic[partition.topic].append((partition.partition, entry.offset, entry.metadata))
    return OffsetCommitRequest(
        group,
        membership.generation,
        membership.member,
        OffsetCommitRequest.DEFAULT_RETENTION_TIME,
        list(by_topic.items()),
    )


def _check_committed(response: Any) -> None:
    for _, answers in response.topics:
        for _, code in answers:
            check(code)
