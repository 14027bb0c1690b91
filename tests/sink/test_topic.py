"""Results in a topic on real Kafka."""

import asyncio
import json
import os
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import pyarrow as pa
import pytest

from streamgom.config import parse_config
from streamgom.config.kafka import KafkaSettings
from streamgom.config.sink import SinkSettings
from streamgom.errors import ConfigError, UnavailableError
from streamgom.kafka.clients import open_admin
from streamgom.kafka.fetch import read_range
from streamgom.kafka.topics import end_offsets, partitions_of
from streamgom.model.job import RESULT_COLUMNS
from streamgom.queries.correcting import open_correctors
from streamgom.sink.base import Description
from streamgom.sink.cutting import MARK
from streamgom.sink.destinations import open_sink
from streamgom.sink.topic.sink import MAX_MESSAGE_BYTES, ROWS_PER_WRITE
from tests.servers.process import free_port

SCHEMA = pa.schema([*RESULT_COLUMNS, ("note", pa.string())])


def results(numbers, note='a "note"\n'):
    rows = [
        {"id": f"id{n}", "key": f"clé {n % 7}", "start": n, "end": n + 1, "note": note}
        for n in numbers
    ]
    return pa.Table.from_pylist(rows, SCHEMA)


def topic_sink(brokers, topic, /, **kafka):
    description = Description("notes", SCHEMA, {}, {})
    return closing(open_sink(f"kafka://{brokers}/{topic}", description, SinkSettings(kafka=kafka)))


def records_in(kafka, topic):
    async def read():
        settings = KafkaSettings(brokers=kafka.brokers)
        async with open_admin(settings) as admin:
            ends = await end_offsets(admin, settings, await partitions_of(admin, settings, topic))
        return [
            record
            for partition, end in ends.items()
            async for record in read_range(settings, partition, 0, end)
        ]

    return asyncio.run(read())


def test_a_result_is_a_json_record_under_its_key(kafka, unique):
    with topic_sink(kafka.brokers, unique, partitions=1) as sink:
        sink.put("empty", results([]))
        sink.put_open(results([5]))
        sink.put("first", results([1]))
        [record] = records_in(kafka, unique)
    assert record.key.decode() == "clé 1"
    assert json.loads(record.value) == {
        "v": 1,
        "id": "id1",
        "key": "clé 1",
        "start": "1970-01-01T00:00:00.000001Z",
        "end": "1970-01-01T00:00:00.000002Z",
        "note": 'a "note"\n',
    }


def test_large_puts_from_several_threads_keep_each_key_in_one_partition(kafka, unique):
    size = ROWS_PER_WRITE + 10
    with topic_sink(kafka.brokers, unique, partitions=3) as sink, ThreadPoolExecutor() as pool:
        parts = [results(range(first, first + size)) for first in (0, size)]
        list(pool.map(sink.put, "ab", parts))
    records = records_in(kafka, unique)
    ids = [json.loads(record.value)["id"] for record in records]
    assert sorted(ids) == sorted(f"id{n}" for n in range(2 * size))
    assert len({(record.key, record.partition) for record in records}) == 7
    assert len({record.partition for record in records}) > 1


def test_a_put_that_is_done_again_repeats_the_same_bytes(kafka, unique):
    for _ in range(2):
        with topic_sink(kafka.brokers, unique, partitions=1) as sink:
            sink.put("same", results([1, 2]))
    values = [record.value for record in records_in(kafka, unique)]
    assert len(values) == 4
    assert values[:2] == values[2:]


def test_a_result_above_the_topics_limit_is_cut_and_marked(kafka, unique, caplog):
    above_the_brokers_default, huge = os.urandom(1 << 20).hex(), os.urandom(MAX_MESSAGE_BYTES).hex()
    parts = [
        results([0]),
        results([1], huge),
        results([2], above_the_brokers_default),
        results([3]),
    ]
    with topic_sink(kafka.brokers, unique, partitions=1) as sink:
        sink.put("a", pa.concat_tables(parts).combine_chunks())
    rows = [json.loads(record.value) for record in records_in(kafka, unique)]
    assert [(row["id"], "_cut" in row) for row in rows] == [(f"id{n}", n == 1) for n in range(4)]
    assert rows[1]["note"] == huge[: len(rows[1]["note"]) - len(MARK)] + MARK
    assert rows[2]["note"] == above_the_brokers_default
    assert "max.message.bytes" in caplog.text


def test_a_correction_is_a_null_for_each_id_that_is_gone_and_then_the_new_rows(
    kafka, unique, tmp_path
):
    to = [str(tmp_path), f"kafka://{kafka.brokers}/{unique}"]
    config = parse_config({"sink": {"to": to, "kafka": {"partitions": 1}}})
    with open_correctors(config, Description("notes", SCHEMA, {}, {})) as (topic, folder):
        assert (topic.readable, folder.readable) == (False, True)
        topic.replace(results([1, 2]), results([2, 3]))
    gone, *new = records_in(kafka, unique)
    assert (gone.key.decode(), gone.value, list(gone.headers)) == ("clé 1", None, [("id", b"id1")])
    assert [json.loads(record.value)["id"] for record in new] == ["id2", "id3"]


def test_an_absent_broker_is_a_failure_to_retry():
    address = f"127.0.0.1:{free_port()}"
    with pytest.raises(UnavailableError, match=address):
        topic_sink(address, "results")


def test_the_brokers_are_named_only_in_the_address():
    with pytest.raises(ConfigError, match="leave out brokers and topic"):
        topic_sink(f"127.0.0.1:{free_port()}", "results", topic="other")
