"""Records that ordinary producers and log shippers write, with none of replay's headers."""

import asyncio
import itertools
import json
from contextlib import AsyncExitStack

import pyarrow as pa
from aiokafka import AIOKafkaProducer

from examples.traffic import combined_lines, json_lines, write
from examples.visits import generate
from streamgom.config.kafka import KafkaSettings
from streamgom.kafka.clients import open_admin
from streamgom.kafka.topics import ensure_topic
from tests.pipeline.running import Pipeline

CODECS = [None, "gzip", "snappy", "lz4", "zstd"]
RECORDS_A_TURN = 50

ENVELOPES = {
    "a bare line": lambda line: line,
    "a line with its end": lambda line: line + "\n",
    "Vector": lambda line: json.dumps(
        {"file": "/var/log/access.log", "host": "web-1", "message": line, "source_type": "file"}
        | {"timestamp": "2030-01-01T00:00:00.123456789Z"}
    ),
    "Fluent Bit": lambda line: json.dumps({"@timestamp": 1893456000.5, "log": line}),
    "Filebeat": lambda line: json.dumps(
        {"@timestamp": "2030-01-01T00:00:00.000Z", "@metadata": {"beat": "filebeat"}}
        | {"log": {"offset": 0, "file": {"path": "/var/log/access.log"}}, "message": line}
    ),
    "Docker": lambda line: json.dumps(
        {"log": line + "\n", "stream": "stdout", "time": "2030-01-01T00:00:00.1Z"}
    ),
}


async def produce(kafka, topic, keys, values):
    """Producers take turns, so that every codec writes both keyed and unkeyed records."""
    settings = KafkaSettings(brokers=kafka.brokers)
    async with open_admin(settings) as admin, AsyncExitStack() as running:
        await ensure_topic(admin, settings, topic, 3)
        producers = [
            await running.enter_async_context(
                AIOKafkaProducer(bootstrap_servers=kafka.brokers, compression_type=codec)
            )
            for codec in CODECS
        ]
        turns = itertools.cycle(itertools.product(producers, (True, False)))
        for first in range(0, len(values), RECORDS_A_TURN):
            producer, keyed = next(turns)
            receipts = [
                await producer.send(topic, values[i].encode(), keys[i].encode() if keyed else None)
                for i in range(first, min(first + RECORDS_A_TURN, len(values)))
            ]
            await asyncio.gather(*receipts)


def check_produced(pipeline, kafka, spawn, events, values, file):
    asyncio.run(produce(kafka, pipeline.topic, events["client"].to_pylist(), values))
    service = spawn("serve", pipeline.config)
    pipeline.replay()
    pipeline.check_results(service, pipeline.embedded(write(file, [events])))


def test_json_events_keyed_or_not_and_with_every_codec(kafka, spawn, tmp_path, unique):
    events = pa.concat_batches(list(generate(3000)))
    fields = {"format": "json", "key": "client", "time": "time"}
    pipeline = Pipeline(tmp_path, unique, kafka, input=fields)
    values = json_lines(events).to_pylist()
    check_produced(pipeline, kafka, spawn, events, values, tmp_path / "events.jsonl")


def test_log_lines_bare_and_in_shippers_envelopes(kafka, spawn, tmp_path, unique):
    events = pa.concat_batches(list(generate(6000)))
    # Equal times go by partition, not by file order, so keep one event of each second.
    seconds = [time.replace(microsecond=0) for time in events["time"].to_pylist()]
    events = events.filter([one != before for before, one in itertools.pairwise([None, *seconds])])
    pipeline = Pipeline(tmp_path, unique, kafka, input={"format": "combined"})
    wrappers, lines = itertools.cycle(ENVELOPES.values()), combined_lines(events).to_pylist()
    values = [next(wrappers)(line) for line in lines]
    check_produced(pipeline, kafka, spawn, events, values, tmp_path / "access.log")
