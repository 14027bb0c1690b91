"""A copy of a pipeline's erasures in Kafka, so that a rebuild into a new destination knows them."""

from streamgom.config import Config
from streamgom.kafka import small_topics
from streamgom.kafka.clients import open_admin
from streamgom.kafka.topics import (
    FOR_EVER,
    Topics,
    ensure_topic,
    partitions_of,
)
from streamgom.kafka.writer import Message, Writer
from streamgom.model.erasures import Erasures
from streamgom.shuffle import wire


async def announce(config: Config, erasures: Erasures) -> None:
    """Reducers would log them too, but a stopped one only behind events that came later."""
    topics, settings = Topics.of(config), config.kafka
    async with open_admin(settings) as admin, Writer(settings) as writer:
        await ensure_topic(admin, settings, topics.erasures, 1, FOR_EVER)
        reducers = range(len(await partitions_of(admin, settings, topics.shuffle)))
        for stored in (record.to_bytes() for record in erasures.records()):
            await writer.write(topics.erasures, [Message(0, stored)])
            if reducers:
                erase = wire.encode(wire.Erase(stored))
                await writer.write(topics.shuffle, [Message(n, erase) for n in reducers])


async def announced(config: Config) -> Erasures:
    topic, settings = Topics.of(config).erasures, config.kafka
    async with open_admin(settings) as admin:
        values = await small_topics.read_all(admin, settings, topic)
    return Erasures.union(
        Erasures.from_bytes(value, f"{topic} at offset {at}") for at, value in values.items()
    )
