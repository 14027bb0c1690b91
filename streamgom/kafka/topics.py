"""A pipeline's topics and groups: their names, their creation and their extent."""

from collections import defaultdict
from collections.abc import Iterable, Mapping
from contextlib import suppress
from dataclasses import dataclass

from aiokafka import TopicPartition, errors
from aiokafka.admin import AIOKafkaAdminClient, NewPartitions, NewTopic
from aiokafka.protocol.admin import DeleteRecordsRequest
from aiokafka.protocol.metadata import MetadataRequest
from aiokafka.protocol.offset import OffsetRequest, OffsetResetStrategy

from streamgom.config import Config
from streamgom.config.kafka import KafkaSettings
from streamgom.errors import ConfigError
from streamgom.kafka.clients import check, persist

BROKERS_DEFAULT = -1


@dataclass(frozen=True)
class Topics:
    input: str
    pipeline: str
    shuffle: str
    checkpoints: str
    dead_letters: str
    tasks: str
    ledger: str
    consumer_group: str
    reducer_group: str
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
            tasks=f"{name}-tasks",
            ledger=f"{name}-ledger",
            consumer_group=f"{name}-consumers",
            reducer_group=f"{name}-reducers",
            replayer_group=f"{name}-replayers",
            controller_group=f"{name}-controller",
        )


async def ensure_topic(
    admin: AIOKafkaAdminClient,
    settings: KafkaSettings,
    name: str,
    partitions: int,
    configs: Mapping[str, str] | None = None,
) -> int:
    """Create the topic unless it exists, and give its real number of partitions."""

    async def attempt() -> int:
        if leaders := await _leaders(admin, name):
            return len(leaders)
        topic = NewTopic(name, partitions, 1, topic_configs=dict(configs or {}))
        # The constructor refuses the value that stands for the broker's default.
        topic.replication_factor = settings.replication or BROKERS_DEFAULT
        [(_, code, message)] = (await admin.create_topics([topic])).topic_errors
        error = errors.for_code(code)
        if code and error is not errors.TopicAlreadyExistsError and not error.retriable:
            raise ConfigError(
                f"Kafka would not create the topic {name}: {message or error.__name__} "
                "Check kafka.replication and the ACLs, or create the topic yourself."
            )
        raise errors.LeaderNotAvailableError  # until the metadata shows it

    count = await persist(settings, f"create the topic {name}", attempt)
    # A new partition is in the metadata before its leader serves it.
    await end_offsets(admin, settings, [TopicPartition(name, number) for number in range(count)])
    return count


async def grow_topic(
    admin: AIOKafkaAdminClient, settings: KafkaSettings, name: str, partitions: int
) -> None:
    """Give the topic this many partitions, unless it has as many already."""

    async def attempt() -> None:
        with suppress(errors.InvalidPartitionsError):  # another process was first
            await admin.create_partitions({name: NewPartitions(partitions)})

    await persist(settings, f"add partitions to {name}", attempt)


async def partitions_of(
    admin: AIOKafkaAdminClient, settings: KafkaSettings, topic: str
) -> list[TopicPartition]:
    """The topic's partitions in order, or none if it does not exist."""
    leaders = await persist(settings, f"describe the topic {topic}", lambda: _leaders(admin, topic))
    return [TopicPartition(topic, number) for number in sorted(leaders)]


async def end_offsets(
    admin: AIOKafkaAdminClient,
    settings: KafkaSettings,
    partitions: Iterable[TopicPartition],
    stable: bool = False,
) -> dict[TopicPartition, int]:
    """High-water marks, or if `stable` the offsets before any open transaction."""
    return await _offsets(admin, settings, list(partitions), OffsetResetStrategy.LATEST, stable)


async def start_offsets(
    admin: AIOKafkaAdminClient, settings: KafkaSettings, partitions: Iterable[TopicPartition]
) -> dict[TopicPartition, int]:
    return await _offsets(admin, settings, list(partitions), OffsetResetStrategy.EARLIEST, False)


async def delete_below(
    admin: AIOKafkaAdminClient, settings: KafkaSettings, topic: str, offsets: Mapping[int, int]
) -> None:
    """Delete each partition's records before its offset."""

    # aiokafka's own call first fetches the metadata of every topic in the cluster.
    async def attempt() -> None:
        timeout_ms = int(settings.timeout.total_seconds() * 1000)
        for leader, asked in (await _by_leader(admin, topic, offsets)).items():
            request = DeleteRecordsRequest([(topic, asked)], timeout_ms)
            [(_, answers, *_)] = (await admin._client.send(leader, request)).topics
            for _, _, code, *_ in answers:
                check(code)

    await persist(settings, f"trim {topic}", attempt)


async def _by_leader(
    admin: AIOKafkaAdminClient, topic: str, values: Mapping[int, int]
) -> dict[int, list[tuple[int, int]]]:
    """Share out a value for each partition among the brokers that lead them."""
    leaders, shares = await _leaders(admin, topic), defaultdict(list)
    for number, value in values.items():
        shares[leaders.get(number, -1)].append((number, value))
    if any(admin._client.cluster.broker_metadata(leader) is None for leader in shares):
        await admin._client.force_metadata_update()
        raise errors.LeaderNotAvailableError
    return shares


async def _leaders(admin: AIOKafkaAdminClient, topic: str) -> dict[int, int]:
    # Asking must not create the topic with the broker's defaults in place of our settings.
    request = MetadataRequest([topic], allow_auto_topic_creation=False)
    if (node := admin._client.get_random_node()) is None:
        raise errors.NodeNotReadyError
    [(code, _, _, partitions)] = (await admin._client.send(node, request)).topics
    if code == errors.UnknownTopicOrPartitionError.errno:
        return {}
    check(code)
    return {number: leader for _, number, leader, *_ in partitions}


async def _offsets(
    admin: AIOKafkaAdminClient,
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
            for leader, asked in (await _by_leader(admin, topic, wanted)).items():
                request = OffsetRequest(-1, int(stable), [(topic, asked)])
                [(_, answers)] = (await admin._client.send(leader, request)).topics
                for number, code, _, offset in answers:
                    check(code)
                    offsets[TopicPartition(topic, number)] = offset
        return offsets

    return await persist(settings, f"give the offsets of {', '.join(topics)}", attempt)
