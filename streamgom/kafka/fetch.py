"""Reading from Kafka: whole fetches as buffers, or a short range as plain records."""

import asyncio
from collections.abc import AsyncIterator, Sequence
from functools import partial
from typing import Any

from aiokafka import errors
from aiokafka.protocol.fetch import FetchRequest

from streamgom.config.kafka import KafkaSettings
from streamgom.errors import StateError, StreamgomError
from streamgom.kafka import internals
from streamgom.kafka.batches import Fetched
from streamgom.kafka.clients import open_consumer
from streamgom.kafka.failures import check, explain, persist, reaching
from streamgom.kafka.topics import by_leader, start_offsets
from streamgom.kafka.types import Admin, Consumer, ConsumerRecord, TopicPartition
from streamgom.model.advice import start_afresh

_READ_COMMITTED = 1
#: What `read_values` asks for at a time. A broker sends at least one whole batch.
_STEP_BYTES = 2 << 20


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


async def read_values(
    admin: Admin, settings: KafkaSettings, partition: TopicPartition, offsets: range
) -> dict[int, bytes]:
    """The committed records that a range holds now, by offset. It needs no new consumer."""
    values, position = dict[int, bytes](), offsets.start
    while position < offsets.stop:
        size = _STEP_BYTES if offsets.stop - position > 1 else 1
        attempt = partial(_fetch_at, admin, settings, partition, position, size)
        if (fetched := await persist(settings, f"serve {partition.topic}", attempt)) is None:
            break
        values |= await asyncio.to_thread(_values, fetched, offsets.stop)
        position = fetched.next_offset
    return values


async def _fetch_at(
    admin: Admin, settings: KafkaSettings, partition: TopicPartition, offset: int, size: int
) -> Fetched | None:
    """`None` at or past the partition's end."""
    topic, number = partition
    [leader] = await by_leader(admin, topic, {number: offset})
    request = FetchRequest(0, 0, size, _READ_COMMITTED, [(topic, [(number, offset, size)])])
    response = await internals.client_of(admin).send(leader, request)
    [(_, [(_, code, *fields, raw)])] = response.topics
    if code == errors.OffsetOutOfRangeError.errno:
        if offset < (await start_offsets(admin, settings, [partition]))[partition]:
            raise _deleted(partition, offset)
        return None
    check(code)
    aborted = fields[-2 if response.API_VERSION >= 11 else -1]
    fetched = Fetched(partition, offset, raw or b"", aborted or [])
    return fetched if fetched.next_offset > offset else None


def _values(fetched: Fetched, stop: int) -> dict[int, bytes]:
    values: dict[int, bytes] = {}
    for _, records, _ in fetched.ranges():
        data, wanted = memoryview(records.data), records.positions < stop
        places = (c[wanted].tolist() for c in (records.positions, records.starts, records.ends))
        values |= {at: bytes(data[start:end]) for at, start, end in zip(*places, strict=True)}
    return values


def _deleted(partition: TopicPartition, offset: int) -> DeletedError:
    return DeletedError(
        f"{partition.topic} partition {partition.partition} no longer holds offset {offset}: "
        "retention deleted unread records, or the topic was made anew. Raise its retention; if "
        f"the service needs those records, {start_afresh()}"
    )


def _explain(error: errors.KafkaError) -> StreamgomError:
    if isinstance(error, errors.OffsetOutOfRangeError):
        [(partition, offset)] = error.args[0].items()
        return _deleted(partition, offset)
    if isinstance(error, errors.RecordTooLargeError):  # aiokafka has skipped an offset
        return StateError(f"a broker sent only part of a record batch: {error}")
    return explain(error, "serve records")
