"""Reading from Kafka: whole fetches as buffers, or a short range as plain records."""

from collections.abc import AsyncIterator, Sequence
from typing import Any

from aiokafka import errors

from streamgom.config.kafka import KafkaSettings
from streamgom.errors import StateError, StreamgomError
from streamgom.kafka import internals
from streamgom.kafka.batches import Fetched
from streamgom.kafka.clients import open_consumer
from streamgom.kafka.failures import explain, reaching
from streamgom.kafka.types import Consumer, ConsumerRecord, TopicPartition


class DeletedError(StateError):
    """The offset to read next is not in the partition any more."""


async def fetch(consumer: Consumer, seconds: float) -> list[Fetched]:
    """`poll` for a `raw` consumer."""
    return [fetched for [fetched] in (await poll(consumer, seconds)).values()]


def wait_unless_behind(consumer: Consumer, latest: Sequence[Fetched]) -> None:
    """Have the next fetch gather records for the whole wait, unless one of the latest was full.

    Each partition's chunk has a fixed cost. No one `fetch_min_bytes` serves, as a broker counts
    it over all partitions: steady traffic in many is more than a backlog in one.
    """
    partition_bytes, all_bytes = internals.fetch_limits(consumer)
    full = partition_bytes * 3 // 4 + 1
    behind = any(fetched.stored_bytes >= full for fetched in latest)
    internals.set_fetch_min_bytes(consumer, full if behind else all_bytes)


async def poll(consumer: Consumer, seconds: float) -> dict[TopicPartition, list[Any]]:
    """What the consumer has, waiting up to `seconds` or to the end of a rebalance.

    Do not cancel it: aiokafka would then never again notice that polling has stopped.
    """
    try:
        if refusal := internals.client_of(consumer).fetch_error:
            raise refusal
        return dict(await consumer.getmany(timeout_ms=int(seconds * 1000)))
    except errors.KafkaError as error:
        raise _explain(error) from error


async def read_range(
    settings: KafkaSettings, partition: TopicPartition, start: int, stop: int
) -> AsyncIterator[ConsumerRecord]:
    """The records from `start` up to `stop`, which must not be past the partition's end."""
    async with open_consumer(settings) as consumer:
        consumer.assign([partition])
        consumer.seek(partition, start)
        async for record in read_until(consumer, settings, partition, stop):
            yield record


async def read_until(
    consumer: Consumer, settings: KafkaSettings, partition: TopicPartition, stop: int
) -> AsyncIterator[ConsumerRecord]:
    """The records up to `stop`, from a plain consumer that has only this partition."""
    while (position := await consumer.position(partition)) < stop:
        records: list[ConsumerRecord] = []
        async with reaching(settings, f"serve {partition.topic}"):
            while await consumer.position(partition) == position:
                records = (await poll(consumer, 0.2)).get(partition, [])
        if await consumer.position(partition) > stop:
            consumer.seek(partition, stop)
        for record in records:
            if record.offset < stop:
                yield record


def _explain(error: errors.KafkaError) -> StreamgomError:
    if isinstance(error, errors.OffsetOutOfRangeError):
        [(partition, offset)] = error.args[0].items()
        return DeletedError(
            f"{partition.topic} partition {partition.partition} no longer holds offset {offset}: "
            "retention deleted unread records, or the topic was made anew. Raise its retention"
        )
    if isinstance(error, errors.RecordTooLargeError):  # aiokafka has skipped an offset
        return StateError(f"a broker sent only part of a record batch: {error}")
    return explain(error, "serve records")
