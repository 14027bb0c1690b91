"""Topics of one partition that are seldom written, and are read whole."""

from collections.abc import Mapping

from streamgom.config.kafka import KafkaSettings
from streamgom.kafka.fetch import read_values
from streamgom.kafka.topics import end_offsets, ensure_topic, partitions_of, start_offsets
from streamgom.kafka.types import Admin
from streamgom.kafka.writer import Message, Writer


async def append(
    admin: Admin, settings: KafkaSettings, topic: str, configs: Mapping[str, str], value: bytes
) -> None:
    """A topic that is missing is created with these `configs`."""
    await ensure_topic(admin, settings, topic, 1, configs)
    async with Writer(settings) as writer:
        await writer.write(topic, [Message(0, value)])


async def read_all(
    admin: Admin, settings: KafkaSettings, topic: str, latest: int | None = None
) -> dict[int, bytes]:
    """The values by offset, or only so many of the `latest`. A missing topic has none."""
    if not (partitions := (await partitions_of(admin, settings, topic))[:1]):
        return {}
    [(partition, start)] = (await start_offsets(admin, settings, partitions)).items()
    [end] = (await end_offsets(admin, settings, partitions)).values()
    first = start if latest is None else max(start, end - latest)
    return await read_values(admin, settings, partition, range(first, end))
