"""The records of the shuffle topic."""

import zlib
from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any

from streamgom.model.stored import Fields, Format
from streamgom.shuffle.frames import Bytes, frame, unframe

SHUFFLE_RECORD = Format(1)
#: The largest body of one record. Kafka's default limit on a message is a little over 1 MiB.
BODY_BYTES = 900_000


@dataclass(frozen=True)
class Segment:
    """One reducer's events from the offsets `start` up to `stop` of an input partition.

    Every reducer hears of every range, so the body may be empty. A large body travels in `parts`.
    """

    partition: int
    #: How many partitions the input topic has, as far as the sender knows.
    partitions: int
    start: int
    stop: int
    #: The partition's watermark at `stop`.
    watermark: int
    #: The latest epoch of replay that the partition has begun, and how many partitions it writes.
    epoch: int = -1
    epoch_partitions: int = 0
    #: The latest epoch that the partition has finished.
    released: int = -1
    #: Whether the range's last record is that epoch's end mark.
    end: bool = False
    part: int = 0
    parts: int = 1
    #: Of the whole body, where there are several parts.
    checksum: int = 0
    body: Bytes = b""

    def split(self, body_bytes: int) -> Iterator["Segment"]:
        if len(self.body) <= body_bytes:
            yield self
            return
        body, checksum = memoryview(self.body), zlib.crc32(self.body)
        starts = range(0, len(body), body_bytes)
        for part, start in enumerate(starts):
            piece = body[start : start + body_bytes]
            yield replace(self, part=part, parts=len(starts), checksum=checksum, body=piece)


@dataclass(frozen=True)
class WatermarkStatus:
    """An input partition ends at offset `end`, and nothing has come for `silent` microseconds.

    It carries the sender's settings, so that no later config changes what it means.
    """

    partition: int
    partitions: int
    end: int
    silent: int
    #: The silence that makes a partition idle.
    idle: int
    #: Whether the silence has outlasted the job's time-out too.
    expired: bool = False


@dataclass(frozen=True)
class Roll:
    """Write a sink's waiting rows to files, unless that happened after offset `since`.

    Later files are cut at the limits given here.
    """

    sink: str
    since: int
    file_rows: int
    file_bytes: int


@dataclass(frozen=True)
class Switch:
    """A change of store, in the cost model's words."""

    change: str


ShuffleRecord = Segment | WatermarkStatus | Roll | Switch

_CODECS: dict[str, Fields[Any]] = {
    "segment": Fields(
        Segment,
        partition="partition",
        partitions="partitions",
        start="start",
        stop="stop",
        watermark="watermark",
        epoch="wave",
        epoch_partitions="wave_partitions",
        released="released",
        end="end",
        part="part",
        parts="parts",
        checksum="checksum",
    ),
    "report": Fields(
        WatermarkStatus,
        partition="partition",
        partitions="partitions",
        end="end",
        silent="silent",
        idle="idle",
        expired="expired",
    ),
    "roll": Fields(
        Roll, sink="sink", since="since", file_rows="file_rows", file_bytes="file_bytes"
    ),
    "switch": Fields(Switch, change="change"),
}
_KINDS = {codec.kind: kind for kind, codec in _CODECS.items()}


def encode(record: ShuffleRecord) -> bytes:
    kind = _KINDS[type(record)]
    body = record.body if isinstance(record, Segment) else b""
    return frame(SHUFFLE_RECORD, {"kind": kind, **_CODECS[kind].encode(record)}, body)


def decode(stored: Bytes, place: str) -> ShuffleRecord:
    header, body = unframe(SHUFFLE_RECORD, stored, place)
    given = {"body": body} if header["kind"] == "segment" else {}
    record: ShuffleRecord = _CODECS[header["kind"]].decode(header, **given)
    return record
