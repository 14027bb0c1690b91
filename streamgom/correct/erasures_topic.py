"""A copy of a pipeline's erasures in Kafka, so that a rebuild into a new destination knows them."""

from streamgom.config import Config
from streamgom.kafka.clients import open_admin
from streamgom.kafka.fetch import read_values
from streamgom.kafka.topics import Topics, end_offsets, ensure_topic, partitions_of, start_offsets
from streamgom.kafka.writer import Message, Writer
from streamgom.model.erasures import Erasures
from streamgom.service.pipeline_topics import FOR_EVER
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
        if not (partitions := (await partitions_of(admin, settings, topic))[:1]):
            return Erasures()
        [(partition, start)] = (await start_offsets(admin, settings, partitions)).items()
        [end] = (await end_offsets(admin, settings, partitions)).values()
        values = await read_values(admin, settings, partition, range(start, end))
    return Erasures.union(
        Erasures.from_bytes(value, f"{topic} at offset {at}") for at, value in values.items()
    )
