"""Small logs, and what a replay makes of them."""

import asyncio
import gzip
import json
import os
from dataclasses import dataclass, field

import numpy as np
import pyarrow as pa

from streamgom.consumers.clock import Clock
from streamgom.kafka.fetch import read_range
from streamgom.kafka.topics import end_offsets, partitions_of
from streamgom.model.stamps import HEADER, START_MARK, StampKind, parse_stamps
from streamgom.replay.command import Request, replay
from streamgom.replay.dispatch import open_dispatch

#: 2026-01-01T00:00:00Z
EPOCH = 1_767_225_600
JSON = {"format": "json", "key": "client", "time": "time"}


def line(second, client="a", **more):
    return json.dumps({"client": client, "time": EPOCH + second, **more}) + "\n"


def lines(seconds, client="a"):
    return "".join(line(second, client) for second in seconds)


def second_of(record):
    return json.loads(record)["time"] - EPOCH


def write(path, text):
    path.parent.mkdir(exist_ok=True)
    path.write_bytes(gzip.compress(text.encode(), 1) if path.suffix == ".gz" else text.encode())
    return path


def append(path, text):
    with path.open("a") as log:
        log.write(text)


def compress(path, name):
    """Rotate as logrotate does."""
    rotated = write(path.with_name(name), path.read_text())
    path.unlink()
    return rotated


def age(path):
    os.utime(path, (EPOCH, EPOCH))
    return path


@dataclass
class Heard:
    messages: list = field(default_factory=list)
    records: int = 0

    def note(self, message):
        self.messages.append(message)

    warn = note

    def planned(self, records):
        pass

    def sent(self, records):
        self.records += records


def send(deployment, *paths, listener=None, **flags):
    """`streamgom replay` in this process. Gives the number of records sent."""
    request = Request([str(path) for path in paths], **flags)
    return asyncio.run(replay(deployment.config, request, listener or Heard()))


def read_ledger(deployment):
    async def read():
        async with open_dispatch(deployment.config) as dispatch:
            return await dispatch.ledger.read()

    return asyncio.run(read())


def stored(deployment):
    """For each partition, every record as `(kind, is fresh, Kafka record)`."""
    settings = deployment.config.kafka

    async def read(admin):
        partitions = await partitions_of(admin, settings, deployment.topics.input)
        ends = await end_offsets(admin, settings, partitions)
        return [[r async for r in read_range(settings, p, 0, ends[p])] for p in partitions]

    def judged(records):
        headers = [dict(record.headers).get(HEADER) for record in records]
        stamps = parse_stamps(pa.array(headers, pa.binary()))
        return list(
            zip(map(StampKind, stamps.kinds), stamps.fresh(START_MARK)[0], records, strict=True)
        )

    return [judged(records) for records in deployment.admin(read)]


def taken(deployment):
    """For each partition, the values that a consumer keeps."""
    return [
        [record.value for kind, fresh, record in partition if fresh and kind == StampKind.DATA]
        for partition in stored(deployment)
    ]


def seconds_taken(deployment):
    """The events of all partitions, having checked that none is late even with no lateness."""
    found = []
    for values in taken(deployment):
        seconds = [second_of(value) for value in values]
        assert seconds == sorted(seconds)
        assert not seconds or not Clock().after(np.array(seconds), 0)[1].any()
        found += seconds
    return sorted(found)
