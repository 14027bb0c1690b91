"""A Kafka broker whose data stays in the cache, and the backlogs of JSON events on it."""

import asyncio
import contextlib
import uuid
from collections.abc import AsyncIterator, Callable, Iterator
from dataclasses import dataclass
from datetime import timedelta
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq
from aiokafka import AIOKafkaProducer
from aiokafka.producer.message_accumulator import BatchBuilder

from benchmarks import answers
from benchmarks.data import PER_DAY, reference, traffic
from benchmarks.harness import CACHE, say
from benchmarks.peers import fetch_only
from examples.traffic import json_lines
from streamgom.config.kafka import KafkaSettings
from streamgom.kafka.clients import open_admin
from streamgom.kafka.topics import ensure_topic
from streamgom.model.stamps import HEADER, StampKind, stamp
from tests.servers.kafka import Kafka

PARTITIONS = 8
#: Like a log shipper, the producer fills a batch for one partition and then turns to the next.
BATCH_RECORDS = 500
ROUND_EVENTS = PARTITIONS * BATCH_RECORDS
_FOLDER = CACHE / "kafka"
_RUN_PREFIX = "run-"


@dataclass(frozen=True)
class Backlog:
    """A topic of unkeyed events, closed in two ways.

    One more event, a day later, moves a peer's watermark past every session. Then each partition
    has the empty records that `streamgom replay --end` writes, which the peers skip.
    """

    topic: str
    events: int
    #: The same events as Parquet, and the sessions that they make.
    file: Path
    reference: Path


@contextlib.contextmanager
def running_broker(jvm: tuple[str, ...] = ()) -> Iterator[Kafka]:
    broker = Kafka(_FOLDER, {"log.segment.delete.delay.ms": 1000}, jvm=jvm)
    with broker:
        try:
            yield broker
        finally:
            broker.stop()  # after a kill, it would check every log at its next start


def fresh_name() -> str:
    """For the topics of one run, which `delete_runs` removes."""
    return _RUN_PREFIX + uuid.uuid4().hex[:8]


def delete_runs(broker: Kafka) -> None:
    asyncio.run(_delete(broker, lambda topic: topic.startswith(_RUN_PREFIX)))


def delete_topic(broker: Kafka, topic: str) -> None:
    asyncio.run(_delete(broker, lambda name: name == topic))


def backlog(broker: Kafka, events: int, hot_share: float = 0, per_day: int = PER_DAY) -> Backlog:
    return _backlog_of(broker, traffic(".parquet", events, hot_share, per_day), events, apart=False)


def backlog_of_days(broker: Kafka, events: int) -> Backlog:
    """Each partition holds another day."""
    file = traffic(".parquet", events, per_day=events // PARTITIONS)
    return _backlog_of(broker, file, events, apart=True)


def _backlog_of(broker: Kafka, file: Path, events: int, *, apart: bool) -> Backlog:
    topic = file.stem + "-apart" * apart
    filled = _FOLDER / f"{topic}.filled"
    if not filled.exists():
        say(f"Filling the topic {topic}")
        delete_topic(broker, topic)
        asyncio.run(_fill(broker, topic, file, events if apart else None))
        filled.touch()
    # Otherwise the first engine would pay for the disk, and for the broker's compiler.
    asyncio.run(fetch_only.main(broker.brokers, topic))
    return Backlog(topic, events, file, reference(file))


@contextlib.asynccontextmanager
async def producing(
    broker: Kafka, topic: str, partitions: int = PARTITIONS
) -> AsyncIterator[AIOKafkaProducer]:
    """Create the topic, and give a producer for it."""
    settings = KafkaSettings(brokers=broker.brokers)
    async with open_admin(settings) as admin:
        await ensure_topic(admin, settings, topic, partitions, {"retention.ms": "-1"})
    async with AIOKafkaProducer(
        bootstrap_servers=broker.brokers, compression_type="lz4", max_batch_size=1 << 20
    ) as producer:
        yield producer


def rounds(producer: AIOKafkaProducer, file: Path) -> Iterator[list[BatchBuilder]]:
    """The file's events as JSON: a batch for each partition in turn, again and again."""
    for events in pq.ParquetFile(file).iter_batches(25 * ROUND_EVENTS):
        values = json_lines(events).cast(pa.binary()).to_pylist()
        batches = []
        for first in range(0, len(values), BATCH_RECORDS):
            batches.append(batch := producer.create_batch())
            for value in values[first : first + BATCH_RECORDS]:
                batch.append(timestamp=None, key=None, value=value)
        for first in range(0, len(batches), PARTITIONS):
            yield batches[first : first + PARTITIONS]


async def send_round(
    producer: AIOKafkaProducer, topic: str, batches: list[BatchBuilder], only: int | None = None
) -> None:
    """A batch to each partition, or all to the partition `only`."""
    receipts = [
        await producer.send_batch(batch, topic, partition=number if only is None else only)
        for number, batch in enumerate(batches)
    ]
    await asyncio.gather(*receipts)


async def _fill(broker: Kafka, topic: str, file: Path, events_apart: int | None) -> None:
    """Given their number in `events_apart`, each partition gets one stretch of the events."""
    async with producing(broker, topic) as producer:
        for number, batches in enumerate(rounds(producer, file)):
            only = events_apart and number * ROUND_EVENTS * PARTITIONS // events_apart
            await send_round(producer, topic, batches, only)
        await producer.send_and_wait(topic, _last_event(file), partition=0)
        await send_end(producer, topic)


async def send_end(producer: AIOKafkaProducer, topic: str, partitions: int = PARTITIONS) -> None:
    """Two records to each partition, as `streamgom replay --end` writes them."""
    for sequence, kind in enumerate((StampKind.HOLD, StampKind.END)):
        headers = [(HEADER, stamp(kind, 0, sequence, position=partitions))]
        for partition in range(partitions):
            await producer.send(topic, b"", partition=partition, headers=headers)
    await producer.flush()


def _last_event(file: Path) -> bytes:
    parquet = pq.ParquetFile(file)
    event = parquet.read_row_group(parquet.num_row_groups - 1)[-1:].to_pylist()[0]
    event |= {"time": event["time"] + timedelta(days=1), "client": answers.LAST_CLIENT}
    events = pa.RecordBatch.from_pylist([event], parquet.schema_arrow)
    return json_lines(events)[0].as_py().encode()


async def _delete(broker: Kafka, chosen: Callable[[str], bool]) -> None:
    async with open_admin(KafkaSettings(brokers=broker.brokers)) as admin:
        if topics := list(filter(chosen, await admin.list_topics())):
            await admin.delete_topics(topics)
