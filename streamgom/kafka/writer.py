"""Writing to Kafka so that a return means every record is stored, in order."""

import asyncio
from collections.abc import AsyncIterator, Callable, Sequence
from contextlib import asynccontextmanager
from dataclasses import dataclass
from typing import Self

from aiokafka import AIOKafkaProducer, errors

from streamgom.config.kafka import KafkaSettings
from streamgom.errors import InputError
from streamgom.kafka import internals
from streamgom.kafka.batches import PackedBatch
from streamgom.kafka.clients import client_options, connect, disconnect
from streamgom.kafka.failures import reaching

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
        self._compression = None if compression == "none" else compression
        self._producer: AIOKafkaProducer | None = None
        self._connecting = asyncio.Lock()
        self._records = 0
        self._writes = 0

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        await self._discard(self._producer)

    async def write(self, topic: str, messages: Sequence[Message]) -> list[int]:
        """Store the messages, and give their offsets. The deadline is for each, not for all."""
        async with self._producing(topic, len(messages)) as (producer, progress):
            receipts, offsets = [], []
            try:
                for each in messages:
                    fields = each.value, each.key, each.partition, None, list(each.headers)
                    receipts.append(await producer.send(topic, *fields))
                    progress()
                for receipt in receipts:
                    offsets.append((await receipt).offset)
                    progress()
                return offsets
            finally:
                for receipt in receipts:
                    receipt.cancel()

    async def write_packed(self, topic: str, partition: int, batch: PackedBatch) -> None:
        async with self._producing(topic, batch.record_count()) as (producer, _):
            await (await producer.send_batch(internals.Prebuilt(batch), topic, partition=partition))

    @asynccontextmanager
    async def _producing(
        self, topic: str, records: int
    ) -> AsyncIterator[tuple[AIOKafkaProducer, Callable[[], None]]]:
        producer = await self._connected()
        self._records += records
        self._writes += 1
        try:
            async with reaching(self._settings, f"store records in {topic}") as progress:
                try:
                    yield producer, progress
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
                    await connect(self._settings, producer)
                except BaseException:
                    await _abandon(producer)
                    raise
                self._producer, self._records = producer, 0
            return self._producer

    async def _discard(self, producer: AIOKafkaProducer | None) -> None:
        if producer is not None and producer is self._producer:
            self._producer = None
            await _abandon(producer)


async def _abandon(producer: AIOKafkaProducer) -> None:
    """Stop without sending what is queued: it could land behind its successor's records."""
    await disconnect(producer, internals.drop_queued(producer))
