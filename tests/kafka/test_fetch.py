"""A raw consumer gives what plain `getmany` gives, on a real broker."""

import asyncio
import random
from functools import partial

import aiokafka
import pytest
from aiokafka import AIOKafkaProducer, TopicPartition

from streamgom.config.kafka import KafkaSettings
from streamgom.errors import ConfigError, StateError
from streamgom.kafka.clients import open_admin, open_consumer
from streamgom.kafka.fetch import DeletedError, fetch, read_range, read_values, wait_unless_behind
from streamgom.kafka.topics import delete_below, end_offsets, ensure_topic
from streamgom.kafka.writer import Message, Writer
from tests.kafka.test_batches import packed, rows_of


@pytest.fixture
def settings(kafka):
    return KafkaSettings(brokers=kafka.brokers)


async def new_partition(settings, name, configs=None):
    async with open_admin(settings) as admin:
        await ensure_topic(admin, settings, name, 1, configs)
    return TopicPartition(name, 0)


async def end_of(settings, partition):
    async with open_admin(settings) as admin:
        return (await end_offsets(admin, settings, [partition]))[partition]


async def read_plainly(settings, partition, start, stop):
    return [
        (record.offset, record.value or b"", dict(record.headers).get("streamgom"))
        async for record in read_range(settings, partition, start, stop)
    ]


async def read_raw(settings, partition, start, stop):
    rows = []
    # Small fetches end in the middle of a batch.
    async with open_consumer(settings, raw=True, max_partition_fetch_bytes=5_000) as consumer:
        consumer.assign([partition])
        consumer.seek(partition, start)
        while start < stop:
            for fetched in await fetch(consumer, 1):
                assert fetched.start == start
                start = fetched.next_offset
                rows += rows_of(fetched)
        assert await consumer.position(partition) == start
    return rows


async def test_every_codec_reads_as_with_getmany_also_from_inside_a_batch(settings, unique):
    partition = await new_partition(settings, unique)
    choose = random.Random(1).choice
    for codec in [None, "gzip", "snappy", "lz4", "zstd"] * 2:
        messages = [
            Message(
                0,
                choose([None, b"", b"line %d" % number, b"\xff\n" * number]),
                choose([b"", b"key"]),
                choose([[], [("trace", b"1")], [("a", None), ("streamgom", b"s%d" % number)]]),
            )
            for number in range(200)
        ]
        async with Writer(settings, codec) as writer:
            await writer.write(unique, messages)
    for start in (0, 1077):
        rows = await read_raw(settings, partition, start, 2000)
        assert len(rows) == 2000 - start
        assert rows == await read_plainly(settings, partition, start, 2000)


async def test_aborted_transactions_are_left_out_and_markers_passed(settings, unique):
    partition = await new_partition(settings, unique)

    def transactional(name):
        return AIOKafkaProducer(
            bootstrap_servers=settings.brokers,
            transactional_id=unique + name,
            compression_type="lz4",
        )

    async with transactional("a") as first, transactional("b") as second:
        for winner, loser in [(first, second), (second, first), (first, second)]:
            await winner.begin_transaction()
            await loser.begin_transaction()
            for _ in range(3):
                await loser.send_and_wait(unique, b"aborted")
                await winner.send_and_wait(unique, b"kept")
            await loser.abort_transaction()
            await winner.commit_transaction()
    stop = 3 * (6 + 2)
    for start in (0, 3, 7):
        rows = await read_raw(settings, partition, start, stop)
        assert rows == await read_plainly(settings, partition, start, stop)
    assert [value for _, value, _ in await read_raw(settings, partition, 0, stop)] == [b"kept"] * 9
    async with open_admin(settings) as admin:
        values = await read_values(admin, settings, partition, range(3, 99))
    assert values == {at: value for at, value, _ in await read_raw(settings, partition, 3, stop)}


async def test_a_compacted_partition_keeps_its_offsets(settings, unique):
    compacted = {"cleanup.policy": "compact", "segment.ms": "1", "min.cleanable.dirty.ratio": "0"}
    partition = await new_partition(settings, unique, compacted)
    keys = [b"once %d" % number if number % 7 == 0 else b"often" for number in range(100)]
    async with Writer(settings, "lz4") as writer:
        await writer.write(unique, [Message(0, b"value", key) for key in keys])
        # Each write rolls the log, until the cleaner has been over it.
        while len(plain := await read_plainly(settings, partition, 0, 100)) > 16:
            await writer.write(unique, [Message(0, b"value", b"often")])
            await asyncio.sleep(0.5)
    rows = [row for row in await read_raw(settings, partition, 0, 100) if row[0] < 99]
    assert rows == plain[:15]
    assert [offset for offset, _, _ in rows] == list(range(0, 100, 7))


@pytest.mark.parametrize("codec", ["lz4", "zstd", "gzip", "none"])
async def test_the_broker_takes_packed_batches_and_getmany_reads_them(settings, unique, codec):
    partition = await new_partition(settings, unique)
    values = [b"v" * size for size in [*range(300), 8191, 8192, 200_000]]
    batches, stamps = packed(values, batch_bytes=20_000, codec=codec)
    assert ["none", "gzip", "snappy", "lz4", "zstd"][batches[0].to_bytes()[22]] == codec
    async with Writer(settings) as writer:
        for batch in batches:
            await writer.write_packed(unique, 0, batch)
    expected = list(zip(range(len(values)), values, stamps, strict=True))
    assert await read_plainly(settings, partition, 0, len(values)) == expected
    assert await read_raw(settings, partition, 0, len(values)) == expected


async def test_records_lost_to_retention_stop_the_reader(settings, unique):
    partition = await new_partition(settings, unique)
    async with Writer(settings) as writer, open_admin(settings) as admin:
        await writer.write(unique, [Message(0, b"value")] * 5)
        await delete_below(admin, settings, unique, {0: 3})
    with pytest.raises(StateError, match="no longer holds offset 1"):
        await read_raw(settings, partition, 1, await end_of(settings, partition))


async def test_values_are_read_as_far_as_there_are_any(settings, unique):
    partition = await new_partition(settings, unique)
    async with Writer(settings, "lz4") as writer, open_admin(settings) as admin:
        await writer.write(unique, [Message(0, value, b"k") for value in (b"a", b"b", None, b"d")])
        await delete_below(admin, settings, unique, {0: 1})
        read = partial(read_values, admin, settings, partition)
        assert await read(range(1, 2)) == {1: b"b"}
        assert await read(range(2, 99)) == {2: b"", 3: b"d"}
        assert await read(range(4, 5)) == await read(range(50, 51)) == {}
        with pytest.raises(DeletedError):
            await read(range(2))


async def test_an_unknown_aiokafka_is_refused(settings, monkeypatch):
    monkeypatch.setattr(aiokafka, "__version__", "0.99.0")
    with pytest.raises(ConfigError, match=r"0\.99\.0 is installed"):
        async with open_consumer(settings, raw=True):
            pass


@pytest.mark.parametrize(("partitions", "waits"), [(8, True), (1, False)])
async def test_only_a_full_partition_cuts_the_wait_for_records_short(
    settings, unique, partitions, waits
):
    """The same 16,000 bytes are steady traffic in eight partitions, and a backlog in one."""
    async with open_admin(settings) as admin:
        await ensure_topic(admin, settings, unique, partitions)
    options = {"max_partition_fetch_bytes": 5_000, "fetch_max_wait_ms": 50_000}
    async with Writer(settings) as writer, open_consumer(settings, raw=True, **options) as consumer:

        async def write():
            for number in range(16):
                await writer.write(unique, [Message(number % partitions, b"x" * 1000)])

        await write()
        consumer.assign(assigned := [TopicPartition(unique, n) for n in range(partitions)])
        for partition in assigned:
            consumer.seek(partition, 0)
        wait_unless_behind(consumer, await fetch(consumer, 30))
        await write()
        assert bool(await fetch(consumer, 2 if waits else 30)) != waits
