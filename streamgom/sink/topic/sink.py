"""Finished results as JSON records in a Kafka topic, at least once.

A topic cannot replace a record. So work that is done again after a crash or a failed write repeats
its results, with the same `id` and the same bytes, and readers that count must drop the repeats.
"""

import asyncio
import threading
from collections.abc import Coroutine
from contextlib import suppress
from dataclasses import replace
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from streamgom.config.sink import SinkSettings
from streamgom.errors import ConfigError, InputError
from streamgom.kafka.clients import open_admin
from streamgom.kafka.topics import ensure_topic
from streamgom.kafka.writer import MAX_VALUE_BYTES, Message, Writer
from streamgom.model.arrays import as_numpy
from streamgom.sink import cutting, payload
from streamgom.sink.address import Address
from streamgom.sink.base import Description, WriteOnlySink

#: For a topic that is created here. A statement's lines often outgrow Kafka's default of 1 MB.
MAX_MESSAGE_BYTES = 8 << 20
#: Each write has one deadline, so a large put goes in several.
ROWS_PER_WRITE = 5_000


class TopicSink(WriteOnlySink):
    """A record's key is its result's key, so one partition has all the results of a key."""

    def __init__(self, address: Address, description: Description, settings: SinkSettings) -> None:
        payload.refuse_clash(description.schema)
        if settings.kafka.model_dump(include={"brokers", "topic"}, exclude_defaults=True):
            raise ConfigError(f"sink.kafka: leave out brokers and topic, which {address} names")
        self._address, self._topic = address, address.name
        self._kafka = settings.kafka.model_copy(update={"brokers": address.hosts})
        self._writer = Writer(self._kafka, compression=self._kafka.compression)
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
        for batch in filter(len, rows.to_batches(ROWS_PER_WRITE)):
            payloads = payload.encode(batch)
            values = payloads.cast(pa.large_binary()).to_pylist()
            pairs = zip(_bytes_of(batch["key"]), values, strict=True)
            messages, sent = [Message(None, value, key) for key, value in pairs], 0
            for large in np.flatnonzero(as_numpy(pc.binary_length(payloads)) > MAX_VALUE_BYTES):
                self._send(messages[sent:large])
                self._send_large(messages[large], batch.slice(large, 1))
                sent = int(large) + 1
            self._send(messages[sent:])

    def retract(self, results: pa.Table) -> None:
        """A null value under the result's key, with its id in a header."""
        for batch in results.to_batches(ROWS_PER_WRITE):
            pairs = zip(_bytes_of(batch["key"]), _bytes_of(batch["id"]), strict=True)
            self._send([Message(None, None, key, [("id", gone)]) for key, gone in pairs])

    def close(self) -> None:
        if self._loop.is_closed():
            return
        self._wait_for(self._writer.__aexit__())
        self._wait_for(self._loop.shutdown_default_executor())
        self._loop.call_soon_threadsafe(self._loop.stop)
        self._thread.join()
        self._loop.close()

    def _send(self, messages: list[Message]) -> None:
        if messages:
            self._wait_for(self._writer.write(self._topic, messages))

    def _send_large(self, message: Message, row: pa.RecordBatch) -> None:
        """The topic's limit is on compressed bytes, so only trying tells whether a result fits."""
        while (size := len(message.value or b"")) > MAX_VALUE_BYTES:
            with suppress(InputError):
                self._send([message])
                return
            cutting.report_cut(self._address, row, "the topic's max.message.bytes")
            cut = cutting.cut_row(row, size // 2).encode()
            if len(cut) >= size:
                break
            message = replace(message, value=cut)
        self._send([message])

    async def _create_topic(self) -> None:
        configs = {"max.message.bytes": str(MAX_MESSAGE_BYTES)}
        async with open_admin(self._kafka) as admin:
            await ensure_topic(admin, self._kafka, self._topic, self._kafka.partitions, configs)

    def _wait_for(self, work: Coroutine[Any, Any, object]) -> None:
        asyncio.run_coroutine_threadsafe(work, self._loop).result()


def _bytes_of(texts: pa.Array) -> list[bytes]:
    return list(texts.cast(pa.binary()).to_pylist())
