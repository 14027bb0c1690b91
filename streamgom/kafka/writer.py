"""Writing to Kafka so that a return means every record is stored, in order."""

import asyncio
from collections.abc import AsyncIterator, Sequence
from contextlib import asynccontextmanager
from dataclasses import dataclass
from itertools import chain
from typing import Any, Self

from aiokafka import AIOKafkaProducer, errors

from streamgom.config.kafka import KafkaSettings
from streamgom.errors import InputError
from streamgom.kafka.batches import PackedBatch
from streamgom.kafka.clients import client_options, connect, disconnect, reaching
from streamgom.kafka.tap import require_known_aiokafka

#: Values up to this size fit a broker's default limit, with their keys and headers.
MAX_VALUE_BYTES = 900_000
#: aiokafka's sequence numbers turn negative after 2**31 records, which brokers refuse.
RECORDS_PER_PRODUCER = 2**30


@dataclass(frozen=True)
class Message:
    """A record to write. With no `partition`, the key's hash chooses one."""

    partition: int | None
    value: bytes | memoryview | None
    key: bytes | None = None
    headers: Sequence[tuple[str, bytes]] = ()


class Writer:
    """An idempotent producer. After a failed write, any of its records may have been stored."""

    def __init__(self, settings: KafkaSettings, compression: str | None = None) -> None:
        self._settings = settings
        self._compression = compression
        self._producer: AIOKafkaProducer | None = None
        self._connecting = asyncio.Lock()
        self._records = 0
        self._writes = 0

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        await self._discard(self._producer)

    async def write(self, topic: str, messages: Sequence[Message]) -> list[int]:
        """Store the messages, and give their offsets."""
        async with self._producing(topic, len(messages)) as producer:
            receipts = []
            try:
                for each in messages:
                    headers = list(each.headers)
                    receipts.append(
                        await producer.send(
                            topic, each.value, each.key, each.partition, None, headers
                        )
                    )
                return [stored.offset for stored in await asyncio.gather(*receipts)]
            finally:
                for receipt in receipts:
                    receipt.cancel()

    async def write_packed(self, topic: str, partition: int, batch: PackedBatch) -> None:
        require_known_aiokafka()
        async with self._producing(topic, batch.record_count()) as producer:
            await (await producer.send_batch(batch, topic, partition=partition))

    @asynccontextmanager
    async def _producing(self, topic: str, records: int) -> AsyncIterator[AIOKafkaProducer]:
        producer = await self._connected()
        self._records += records
        self._writes += 1
        try:
            async with reaching(self._settings, f"store records in {topic}"):
                try:
                    yield producer
                except (errors.MessageSizeTooLargeError, errors.RecordListTooLargeError):
                    raise InputError(
                        f"a record is too large for the topic {topic}; raise its max.message.bytes"
                    ) from None
        except BaseException:
            # A failed send leaves a gap in the sequence numbers, and aiokafka never recovers.
            await self._discard(producer)
            raise
        finally:
            self._writes -= 1

    async def _connected(self) -> AIOKafkaProducer:
        async with self._connecting:
            if self._records > RECORDS_PER_PRODUCER and not self._writes:
                await self._discard(self._producer)
            if self._producer is None:
                producer = AIOKafkaProducer(
                    **client_options(self._settings),
                    enable_idempotence=True,
                    compression_type=self._compression,
                    max_batch_size=MAX_VALUE_BYTES,
                    max_request_size=2**31 - 1,  # the topic's own limit decides
                )
                try:
                    await connect(self._settings, producer.start)
                except BaseException:
                    await _abandon(producer)
                    raise
                self._producer, self._records = producer, 0
            return self._producer

    async def _discard(self, producer: AIOKafkaProducer | None) -> None:
        if producer is not None and producer is self._producer:
            self._producer = None
            await _abandon(producer)


class _Forgiving(set[Any]):
    """aiokafka takes a batch from its pending ones twice if it fails while waiting for a retry."""

    remove = set.discard


async def _abandon(producer: AIOKafkaProducer) -> None:
    """Stop without sending what is queued: it could land behind its successor's records."""
    producer._closed = True
    queued = producer._message_accumulator
    queued._pending_batches = _Forgiving(queued._pending_batches)
    batches = [*queued._pending_batches, *chain(*queued._batches.values())]
    queued.fail_all(errors.ProducerClosed())
    queued._batches.clear()
    for batch in batches:
        # Or asyncio logs that nobody has looked at these errors.
        for future in (batch.future, batch._drain_waiter):
            future.cancel()
    await disconnect(producer._sender.close, producer.client)
