"""Finished results as JSON records in a Kafka topic, at least once.

A topic cannot replace a record. So work that is done again after a crash or a failed write repeats
its results, with the same `id` and the same bytes, and readers that count must drop the repeats.
"""

import asyncio
import threading
from collections.abc import Coroutine
from typing import Any

import pyarrow as pa

from streamgom.config.sink import SinkSettings
from streamgom.errors import ConfigError
from streamgom.kafka.clients import open_admin
from streamgom.kafka.topics import ensure_topic
from streamgom.kafka.writer import Message, Writer
from streamgom.sink import payload
from streamgom.sink.address import Address
from streamgom.sink.base import Description, Sink

#: For a topic that is created here. A statement's lines often outgrow Kafka's default of 1 MB.
MAX_MESSAGE_BYTES = 8 << 20
#: Each write has one deadline, so a large put goes in several.
ROWS_PER_WRITE = 5_000


class TopicSink(Sink):
    """A record's key is its result's key, so one partition has all the results of a key."""

    def __init__(self, address: Address, description: Description, settings: SinkSettings) -> None:
        payload.refuse_clash(description.schema)
        if settings.kafka.model_dump(include={"brokers", "topic"}, exclude_defaults=True):
            raise ConfigError(f"sink.kafka: leave out brokers and topic, which {address} names")
        self._topic = address.name
        self._kafka = settings.kafka.model_copy(update={"brokers": address.hosts})
        self._writer = Writer(self._kafka, compression="lz4")
        # aiokafka needs a running loop, and sinks are called from plain threads.
        self._loop = asyncio.new_event_loop()
        self._thread = threading.Thread(target=self._loop.run_forever, name="topic", daemon=True)
        self._thread.start()
        try:
            self._wait_for(self._create_topic())
        except BaseException:
            self.close()
            raise

    def put(self, name: str, rows: pa.Table) -> None:
        for batch in rows.to_batches(ROWS_PER_WRITE):
            if not len(batch):
                continue
            keys = batch["key"].cast(pa.binary()).to_pylist()
            values = payload.encode(batch).cast(pa.large_binary()).to_pylist()
            messages = [Message(None, value, key) for key, value in zip(keys, values, strict=True)]
            self._wait_for(self._writer.write(self._topic, messages))

    def close(self) -> None:
        if self._loop.is_closed():
            return
        self._wait_for(self._writer.__aexit__())
        self._wait_for(self._loop.shutdown_default_executor())
        self._loop.call_soon_threadsafe(self._loop.stop)
        self._thread.join()
        self._loop.close()

    async def _create_topic(self) -> None:
        configs = {"max.message.bytes": str(MAX_MESSAGE_BYTES)}
        async with open_admin(self._kafka) as admin:
            await ensure_topic(admin, self._kafka, self._topic, self._kafka.partitions, configs)

    def _wait_for(self, work: Coroutine[Any, Any, object]) -> None:
        asyncio.run_coroutine_threadsafe(work, self._loop).result()
