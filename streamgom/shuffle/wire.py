"""The records of the shuffle topic. A field that version 1 lacked defaults to what that meant."""

import zlib
from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any

from streamgom.model.events import BEFORE_ALL, NEVER
from streamgom.model.parts import cut_into_parts
from streamgom.model.stored import Fields, Format
from streamgom.shuffle.frames import Bytes, frame, unframe

SHUFFLE_RECORD = Format(2)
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
    #: Kafka has acknowledged the segments of all offsets below this one.
    acked: int = 0
    #: Whether the range has no on-time event for any reducer, and so does not end a silence.
    eventless: bool = False
    #: No on-time event is later than this.
    latest: int = NEVER
    #: With repair: how far behind the watermark an event may be and still be taken in.
    repair_span: int | None = None
    #: With repair, so many bytes at the body's end are a second body, of late events.
    late_bytes: int = 0
    part: int = 0
    parts: int = 1
    #: Of the whole body, where there are several parts.
    checksum: int = 0
    body: Bytes = b""

    def split(self, body_bytes: int) -> Iterator["Segment"]:
        if len(self.body) <= body_bytes:
            yield self
            return
        parts, checksum = cut_into_parts(self.body, body_bytes), zlib.crc32(self.body)
        for part, body in enumerate(parts):
            yield replace(self, part=part, parts=len(parts), checksum=checksum, body=body)

    def bodies(self) -> tuple[Bytes, Bytes]:
        """That of the events that were on time, and that of the late ones."""
        body, cut = memoryview(self.body), len(self.body) - self.late_bytes
        return body[:cut], body[cut:]


@dataclass(frozen=True)
class WatermarkStatus:
    """An input partition is caught up at offset `end`, and has had no event for `silent` µs.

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
    #: Where a thin partition is, beyond the watermark of its segments.
    watermark: int = BEFORE_ALL
    #: As in a segment.
    acked: int = 0


@dataclass(frozen=True)
class Backlog:
    """An input partition has records up to offset `end`, which reducers should wait for."""

    partition: int
    partitions: int
    end: int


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


@dataclass(frozen=True)
class Erase:
    """Drop what these stored `Erasures` cover, now and from now on."""

    body: Bytes


ShuffleRecord = Segment | WatermarkStatus | Backlog | Roll | Switch | Erase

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
        acked="acked",
        eventless="eventless",
        latest="latest",
        repair_span="repair_span",
        late_bytes="late_bytes",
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
        watermark="watermark",
        acked="acked",
    ),
    "backlog": Fields(Backlog, partition="partition", partitions="partitions", end="end"),
    "roll": Fields(
        Roll, sink="sink", since="since", file_rows="file_rows", file_bytes="file_bytes"
    ),
    "switch": Fields(Switch, change="change"),
    "erase": Fields(Erase),
}
_KINDS = {codec.kind: kind for kind, codec in _CODECS.items()}


def encode(record: ShuffleRecord) -> bytes:
    kind = _KINDS[type(record)]
    body = record.body if isinstance(record, Segment | Erase) else b""
    return frame(SHUFFLE_RECORD, {"kind": kind, **_CODECS[kind].encode(record)}, body)


def decode(stored: Bytes, place: str) -> ShuffleRecord:
    header, body = unframe(SHUFFLE_RECORD, stored, place)
    given = {"body": body} if header["kind"] in ("segment", "erase") else {}
    record: ShuffleRecord = _CODECS[header["kind"]].decode(header, **given)
    return record
