"""A partition as a bounded source, for code that runs on plain threads."""

import asyncio
from collections.abc import AsyncGenerator, Iterator, Sequence
from contextlib import closing

import numpy as np

from streamgom.config.kafka import KafkaSettings
from streamgom.kafka.batches import Fetched, RecordRange
from streamgom.kafka.clients import open_consumer
from streamgom.kafka.failures import reaching
from streamgom.kafka.fetch import fetch
from streamgom.kafka.types import TopicPartition


def read_partition(
    settings: KafkaSettings,
    partition: TopicPartition,
    offsets: range,
    fetch_bytes: int,
    metadata: Sequence[str] = (),
) -> Iterator[RecordRange]:
    """What it still has of these offsets. Any thread may ask for the next range."""
    fetches = _fetches(settings, partition, offsets, fetch_bytes)
    with closing(asyncio.new_event_loop()) as loop:
        try:
            while fetched := loop.run_until_complete(anext(fetches, None)):
                for found in fetched.ranges(metadata):
                    yield _below(found, offsets.stop)
                    if found.stop >= offsets.stop:
                        return
        finally:
            loop.run_until_complete(fetches.aclose())


async def _fetches(
    settings: KafkaSettings, partition: TopicPartition, offsets: range, fetch_bytes: int
) -> AsyncGenerator[Fetched]:
    opened = open_consumer(settings, raw=True, max_partition_fetch_bytes=fetch_bytes)
    async with opened as consumer:
        consumer.assign([partition])
        # Asked only now, as retention goes on while other partitions are read.
        async with reaching(settings, f"give the offsets of {partition.topic}"):
            first = (await consumer.beginning_offsets([partition]))[partition]
        position = max(first, offsets.start)
        consumer.seek(partition, position)
        while position < offsets.stop:
            async with reaching(settings, f"serve {partition.topic}"):
                while not (found := await fetch(consumer, 0.2)):
                    pass
            position = found[0].next_offset
            yield found[0]


def _below(found: RecordRange, stop: int) -> RecordRange:
    if found.stop <= stop:
        return found
    records, count = found.records, int(np.searchsorted(found.records.positions, stop))
    stamps = None if found.stamps is None else found.stamps[:count]
    return RecordRange(stop, records.take(slice(count)), stamps)
