"""The floor under any consumer: `fetch_only.py BROKERS TOPIC` fetches a topic and drops it."""

import asyncio
import sys

from streamgom.config.kafka import KafkaSettings
from streamgom.kafka.clients import open_admin, open_consumer
from streamgom.kafka.fetch import fetch
from streamgom.kafka.topics import end_offsets, partitions_of


async def main(brokers: str, topic: str) -> None:
    settings = KafkaSettings(brokers=brokers)
    async with open_admin(settings) as admin:
        unread = await end_offsets(admin, settings, await partitions_of(admin, settings, topic))
    async with open_consumer(settings, raw=True) as consumer:
        consumer.assign(list(unread))
        for partition in unread:
            consumer.seek(partition, 0)
        while unread:
            for fetched in await fetch(consumer, 1):
                if fetched.next_offset >= unread[fetched.partition]:
                    del unread[fetched.partition]


if __name__ == "__main__":
    asyncio.run(main(*sys.argv[1:]))
