"""A pipeline's topics and groups: their names, their creation and their extent."""

from collections import defaultdict
from collections.abc import Iterable, Mapping
from contextlib import suppress
from dataclasses import dataclass
from datetime import datetime
from functools import lru_cache
from typing import Any

from aiokafka import errors
from aiokafka.admin import NewPartitions, NewTopic
from aiokafka.admin.config_resource import ConfigResource, ConfigResourceType
from aiokafka.protocol.admin import DeleteRecordsRequest
from aiokafka.protocol.offset import OffsetRequest, OffsetResetStrategy

from streamgom.config import Config
from streamgom.config.kafka import KafkaSettings
from streamgom.errors import ConfigError, StateError
from streamgom.kafka.failures import check, error_for, persist
from streamgom.kafka.internals import client_of
from streamgom.kafka.requests import DescribeTopic, PreviewTopic
from streamgom.kafka.types import Admin, TopicPartition

BROKERS_DEFAULT = -1
MIN_INSYNC = "min.insync.replicas"
#: The settings of a topic from which Kafka must delete nothing by itself.
FOR_EVER = {"cleanup.policy": "delete", "retention.ms": "-1", "retention.bytes": "-1"}


class TopicLostError(StateError):
    """A topic that a pipeline cannot do without was deleted, and perhaps made again."""


@dataclass(frozen=True)
class Topic:
    #: A topic that is made again gets another. It is empty before Kafka 2.8.
    id: str
    #: The broker that leads each partition.
    leaders: dict[int, int]
    #: The fewest copies that any partition has.
    replication: int


@dataclass(frozen=True)
class Topics:
    input: str
    pipeline: str
    shuffle: str
    checkpoints: str
    dead_letters: str
    problems: str
    erasures: str
    tasks: str
    ledger: str
    consumer_group: str
    reducer_group: str
    repairer_group: str
    replayer_group: str
    controller_group: str

    @classmethod
    def of(cls, config: Config) -> "Topics":
        name = config.name
        return cls(
            input=config.kafka.topic or f"{name}-input",
            pipeline=f"{name}-pipeline",
            shuffle=f"{name}-shuffle",
            checkpoints=f"{name}-checkpoints",
            dead_letters=f"{name}-dead-letters",
            problems=f"{name}-problems",
            erasures=f"{name}-erasures",
            tasks=f"{name}-tasks",
            ledger=f"{name}-ledger",
            consumer_group=f"{name}-consumers",
            reducer_group=f"{name}-reducers",
            repairer_group=f"{name}-repairers",
            replayer_group=f"{name}-replayers",
            controller_group=f"{name}-controller",
        )


def kept_for(*, days: int) -> dict[str, str]:
    """The settings of a topic whose records expire."""
    return {"cleanup.policy": "delete", "retention.ms": str(days * 86_400_000)}


async def ensure_topic(
    admin: Admin,
    settings: KafkaSettings,
    name: str,
    partitions: int,
    configs: Mapping[str, str] | None = None,
) -> int:
    """Create the topic unless it exists, and give its real number of partitions."""

    async def attempt() -> int:
        if found := await _describe(admin, name):
            return len(found.leaders)
        durable = await _durable_configs(admin, settings, name)
        topic = NewTopic(name, partitions, 1, topic_configs={**durable, **(configs or {})})
        # The constructor refuses the value that stands for the broker's default.
        topic.replication_factor = settings.replication or BROKERS_DEFAULT
        [(_, code, message)] = (await admin.create_topics([topic])).topic_errors
        error = error_for(code)
        if code and not isinstance(error, errors.TopicAlreadyExistsError) and not error.retriable:
            raise ConfigError(
                f"Kafka would not create the topic {name}: {message or error} "
                "Check kafka.replication and the ACLs, or create the topic yourself."
            )
        raise errors.LeaderNotAvailableError  # so it is tried until the metadata agrees

    count = await persist(settings, f"create the topic {name}", attempt)
    # A new partition is in the metadata before its leader serves it.
    await end_offsets(admin, settings, [TopicPartition(name, number) for number in range(count)])
    return count


async def _durable_configs(admin: Admin, settings: KafkaSettings, name: str) -> dict[str, str]:
    """By Kafka's default, one copy of three acknowledges a write, and may then lose it."""
    replication, default = settings.replication or BROKERS_DEFAULT, 1
    with suppress(NotImplementedError):  # before Kafka 2.4
        request = PreviewTopic(name, replication, _timeout_ms(settings))
        [(_, _, _, _, copies, configs, _)] = (await _ask_any(admin, request)).topics
        # A user who may not describe the topic's configs is told nothing.
        replication = max(replication, copies)
        default = next((int(value) for key, value, *_ in configs or () if key == MIN_INSYNC), 1)
    return {MIN_INSYNC: str(max(2, default))} if replication >= 3 else {}


async def delete_topic(admin: Admin, settings: KafkaSettings, name: str) -> None:
    """Delete the topic if it exists. Every group's offsets in it go too."""

    async def attempt() -> None:
        if await _describe(admin, name):
            [(_, code)] = (await admin.delete_topics([name])).topic_error_codes
            check(code)
            raise errors.LeaderNotAvailableError  # so it is tried until the metadata agrees

    await persist(settings, f"delete the topic {name}", attempt)


async def grow_topic(admin: Admin, settings: KafkaSettings, name: str, partitions: int) -> None:
    """Give the topic this many partitions, unless it has as many already."""

    async def attempt() -> None:
        with suppress(errors.InvalidPartitionsError):  # another process was first
            await admin.create_partitions({name: NewPartitions(partitions)})

    await persist(settings, f"add partitions to {name}", attempt)


async def describe_topic(admin: Admin, settings: KafkaSettings, name: str) -> Topic | None:
    """As one broker sees it, which may be a moment behind."""
    return await persist(settings, f"describe the topic {name}", lambda: _describe(admin, name))


async def topic_configs(admin: Admin, settings: KafkaSettings, name: str) -> dict[str, str]:
    """All the settings in force, or none if the topic is gone or this user may not see them."""

    async def attempt() -> dict[str, str]:
        [answer] = await admin.describe_configs([ConfigResource(ConfigResourceType.TOPIC, name)])
        [(_, _, _, _, entries)] = answer.resources
        return {key: value for key, value, *_ in entries}

    return await persist(settings, f"give the settings of {name}", attempt)


async def partitions_of(admin: Admin, settings: KafkaSettings, topic: str) -> list[TopicPartition]:
    """The topic's partitions in order, or none if it does not exist."""
    found = await describe_topic(admin, settings, topic)
    return [TopicPartition(topic, number) for number in sorted(found.leaders if found else ())]


async def end_offsets(
    admin: Admin,
    settings: KafkaSettings,
    partitions: Iterable[TopicPartition],
    stable: bool = False,
) -> dict[TopicPartition, int]:
    """High-water marks, or if `stable` the offsets before any open transaction."""
    return await _offsets(admin, settings, list(partitions), OffsetResetStrategy.LATEST, stable)


async def start_offsets(
    admin: Admin, settings: KafkaSettings, partitions: Iterable[TopicPartition]
) -> dict[TopicPartition, int]:
    return await _offsets(admin, settings, list(partitions), OffsetResetStrategy.EARLIEST, False)


async def offsets_at(
    admin: Admin, settings: KafkaSettings, partitions: Iterable[TopicPartition], time: datetime
) -> dict[TopicPartition, int]:
    """Each partition's first record with a Kafka timestamp from `time` on, or else its end."""
    ends = await end_offsets(admin, settings, partitions, stable=True)
    found = await _offsets(admin, settings, list(ends), max(0, int(time.timestamp() * 1000)), True)
    return {each: found[each] if found[each] >= 0 else end for each, end in ends.items()}


async def delete_below(
    admin: Admin, settings: KafkaSettings, topic: str, offsets: Mapping[int, int]
) -> None:
    """Delete each partition's records before its offset."""

    # aiokafka's own call first fetches the metadata of every topic in the cluster.
    async def attempt() -> None:
        for leader, asked in (await by_leader(admin, topic, offsets)).items():
            request = DeleteRecordsRequest([(topic, asked)], _timeout_ms(settings))
            [(_, answers, *_)] = (await client_of(admin).send(leader, request)).topics
            for _, _, code, *_ in answers:
                check(code)

    await persist(settings, f"trim {topic}", attempt)


async def by_leader(
    admin: Admin, topic: str, values: Mapping[int, int]
) -> dict[int, list[tuple[int, int]]]:
    """Share out a value for each partition among the brokers that lead them."""
    found, shares = await _describe(admin, topic), defaultdict(list)
    leaders = found.leaders if found else {}
    for number, value in values.items():
        shares[leaders.get(number, -1)].append((number, value))
    if any(client_of(admin).cluster.broker_metadata(leader) is None for leader in shares):
        await client_of(admin).force_metadata_update()
        raise errors.LeaderNotAvailableError
    return shares


async def _describe(admin: Admin, name: str) -> Topic | None:
    return _topic_in(await _ask_any(admin, DescribeTopic(name)))


@lru_cache(32)
def _topic_in(answer: Any) -> Topic | None:
    [topic] = answer.to_object()["topics"]
    if topic["error_code"] == errors.UnknownTopicOrPartitionError.errno:
        return None
    check(topic["error_code"])
    halves, partitions = topic.get("topic_id", {}).values(), topic["partitions"]
    return Topic(
        "".join(f"{half % 2**64:016x}" for half in halves) if any(halves) else "",
        {each["partition"]: each["leader"] for each in partitions},
        min(len(each["replicas"]) for each in partitions),
    )


async def _ask_any(admin: Admin, request: Any) -> Any:
    client = client_of(admin)
    return await client.send(client.get_random_node(), request)


def _timeout_ms(settings: KafkaSettings) -> int:
    return int(settings.timeout.total_seconds() * 1000)


async def _offsets(
    admin: Admin,
    settings: KafkaSettings,
    partitions: list[TopicPartition],
    which: int,
    stable: bool,
) -> dict[TopicPartition, int]:
    topics = sorted({partition.topic for partition in partitions})

    async def attempt() -> dict[TopicPartition, int]:
        offsets = {}
        for topic in topics:
            wanted = {each.partition: which for each in partitions if each.topic == topic}
            for leader, asked in (await by_leader(admin, topic, wanted)).items():
                request = OffsetRequest(-1, int(stable), [(topic, asked)])
                [(_, answers)] = (await client_of(admin).send(leader, request)).topics
                for number, code, _, offset in answers:
                    check(code)
                    offsets[TopicPartition(topic, number)] = offset
        return offsets

    return await persist(settings, f"give the offsets of {', '.join(topics)}", attempt)
