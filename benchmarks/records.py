"""The same backlog as JSON, and as Avro and Protobuf behind a schema registry."""

import asyncio
from collections.abc import Callable, Iterator
from datetime import timedelta
from functools import cache, partial
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from benchmarks import answers
from benchmarks.broker import (
    BATCH_RECORDS,
    PARTITIONS,
    ROUND_EVENTS,
    backlog,
    delete_runs,
    delete_topic,
    fresh_name,
    producing,
    running_broker,
    send_end,
    send_round,
)
from benchmarks.harness import STREAMGOM, Engine, Options, compare, say
from benchmarks.peers import fetch_only
from benchmarks.process import Command
from tests.servers.commands import write_config
from tests.servers.kafka import Kafka
from tests.servers.registry import RegistryServer

EVENTS = 4_000_000
_FIELDS = {
    "time": {"type": "long", "logicalType": "timestamp-millis"},
    **dict.fromkeys(("client", "method", "path"), "string"),
    "status": "int",
    "bytes": "long",
    "referrer": ["null", "string"],
    "user_agent": "string",
}
AVRO = {"type": "record", "name": "Request"}
AVRO |= {"fields": [{"name": name, "type": kind} for name, kind in _FIELDS.items()]}
PROTOBUF = """syntax = "proto3";
    import "google/protobuf/timestamp.proto";
    message Request {
      google.protobuf.Timestamp time = 1; string client = 2; string method = 3; string path = 4;
      int32 status = 5; int64 bytes = 6; optional string referrer = 7; string user_agent = 8;
    }"""

Encode = Callable[[pa.RecordBatch], pa.Array]


def run(options: Options) -> None:
    events = options.events or EVENTS
    with running_broker() as broker, RegistryServer() as registry:
        work = backlog(broker, events)
        sessions = pq.read_metadata(work.reference).num_rows
        rows_in = cache(lambda file: pq.read_metadata(file).num_rows)
        inputs: dict[str, tuple[str, dict[str, str]]] = {"json": (work.topic, {"format": "json"})}
        for name, schema, encode in (("avro", AVRO, as_avro), ("protobuf", PROTOBUF, as_protobuf)):
            topic = f"{work.topic}-{name}"
            frame = b"\0" + registry.register(f"{topic}-value", schema, name.upper()).to_bytes(4)
            if not (filled := broker.folder / f"{topic}.filled").exists():
                delete_topic(broker, topic)  # an earlier attempt may have filled a part of it
                asyncio.run(_fill(broker, topic, work.file, partial(encode, frame)))
                filled.touch()
            asyncio.run(fetch_only.main(broker.brokers, topic))
            inputs[name] = topic, {"registry": registry.url}
        engines = [
            Engine(
                name,
                events,
                partial(_serve, broker.brokers, *given),
                answers.of_parquet,
                # The backlog's last event makes one more session.
                finished=lambda folder: sum(map(rows_in, folder.rglob("*.parquet"))) > sessions,
                expected=answers.of_parquet(work.reference),
            )
            for name, given in inputs.items()
        ]
        title = f"The service on a backlog of {events:,} events, as JSON, Avro and Protobuf"
        tidy = partial(delete_runs, broker)
        compare("records", title, engines, options, server_pid=broker.pid, tidy=tidy)


def _serve(brokers: str, topic: str, settings: dict[str, str], folder: Path) -> Command:
    config = write_config(
        folder / "streamgom.toml",
        name=fresh_name(),
        kafka={"brokers": brokers, "topic": topic},
        input={"key": "client", "time": "time", **settings},
        sink={"to": folder / "out"},
    )
    return [STREAMGOM, "serve", config]


async def _fill(broker: Kafka, topic: str, file: Path, encode: Encode) -> None:
    """As `backlog` fills a topic with JSON."""
    say(f"Filling the topic {topic}")
    async with producing(broker, topic) as producer:
        for events in _with_last_event(file):
            values, batches = encode(events).to_pylist(), []
            for first in range(0, len(values), BATCH_RECORDS):
                batches.append(batch := producer.create_batch())
                for value in values[first : first + BATCH_RECORDS]:
                    batch.append(timestamp=None, key=None, value=value)
            for first in range(0, len(batches), PARTITIONS):
                await send_round(producer, topic, batches[first : first + PARTITIONS])
        await send_end(producer, topic)


def _with_last_event(file: Path) -> Iterator[pa.RecordBatch]:
    for events in pq.ParquetFile(file).iter_batches(25 * ROUND_EVENTS):
        yield events
    [last] = events[-1:].to_pylist()
    last |= {"time": last["time"] + timedelta(days=1), "client": answers.LAST_CLIENT}
    yield pa.RecordBatch.from_pylist([last], events.schema)


# The serializers take longer for each record than the whole service does, so these work on columns.


def as_avro(frame: bytes, events: pa.RecordBatch) -> pa.Array:
    time, status, size = (_varints(2 * _numbers(events[n])) for n in ("time", "status", "bytes"))
    client, method, path, referrer, agent = (
        _sized(events[name], 2) for name in ("client", "method", "path", "referrer", "user_agent")
    )
    referrer = _join(b"\2", referrer).fill_null(b"\0")
    return _join(frame, time, client, method, path, status, size, referrer, agent)


def as_protobuf(frame: bytes, events: pa.RecordBatch) -> pa.Array:
    seconds, millis = np.divmod(_numbers(events["time"]), 1000)
    time = _join(b"\x08", _varints(seconds), b"\x10", _varints(millis * 10**6))
    fields = []
    for number, name in enumerate(_FIELDS, 1):
        is_number = name in ("status", "bytes")
        column = time if name == "time" else events[name]
        value = _varints(_numbers(column)) if is_number else _sized(column, 1)
        fields.append(_join(bytes([number << 3 | 2 * (not is_number)]), value).fill_null(b""))
    return _join(frame + b"\0", *fields)


def _numbers(column: pa.Array) -> np.ndarray:
    return column.cast(pa.int64()).to_numpy()


def _varints(numbers: np.ndarray) -> pa.Array:
    """Of numbers from 0 to 2 ** 49."""
    groups = numbers[:, None] >> 7 * np.arange(8)
    used = (groups[:, :-1] > 0) | (np.arange(7) == 0)
    content = (groups[:, :-1] & 0x7F | (groups[:, 1:] > 0) << 7).astype(np.uint8)[used]
    offsets = np.append(0, used.sum(axis=1).cumsum()).astype(np.int32)
    buffers = [None, pa.py_buffer(offsets), pa.py_buffer(content)]
    return pa.Array.from_buffers(pa.binary(), len(numbers), buffers)


def _sized(texts: pa.Array, factor: int) -> pa.Array:
    texts = texts.cast(pa.binary())
    return _join(_varints(factor * _numbers(pc.binary_length(texts).fill_null(0))), texts)


def _join(*parts: pa.Array | bytes) -> pa.Array:
    return pc.binary_join_element_wise(*parts, b"")
