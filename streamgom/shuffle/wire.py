"""The records of the shuffle topic. A field that version 1 lacked defaults to what that meant."""

import zlib
from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

from streamgom.model.events import BEFORE_ALL, NEVER
from streamgom.model.parts import cut_into_parts
from streamgom.model.stored import Fields, Format, Items
from streamgom.shuffle.frames import Bytes, frame, unframe

SHUFFLE_RECORD = Format(2)
#: The largest body of one record. Kafka's default limit on a message is a little over 1 MiB.
BODY_BYTES = 900_000
#: A header speaks of so many partitions at most, and so fits beside the body.
MOST_PARTITIONS = 512


class Range(NamedTuple):
    """The offsets from `start` up to `stop` of an input partition. It is stored in this order."""

    partition: int
    start: int
    stop: int
    #: The partition's watermark at `stop`.
    watermark: int
    #: Kafka has acknowledged the segments of all offsets below this one.
    acked: int = 0
    #: Whether it has no on-time event for any reducer, and so does not end a silence.
    eventless: bool = False
    #: The latest epoch of replay that the partition has begun, and how many partitions it writes.
    epoch: int = -1
    epoch_partitions: int = 0
    #: The latest epoch that the partition has finished.
    released: int = -1
    #: Whether its last record is that epoch's end mark.
    end: bool = False


@dataclass(frozen=True)
class Segment:
    """One reducer's events from a range of each of some input partitions.

    Every reducer hears of every range, so the body may be empty. A large body travels in `parts`.
    """

    ranges: tuple[Range, ...]
    #: How many partitions the input topic has, as far as the sender knows.
    partitions: int
    #: Whether the body is of several partitions. An event's `source` then names its own.
    mixed: bool = False
    #: Whether the body may have events from outside the ranges.
    narrowed: bool = False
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

    def narrowed_to(self, ranges: tuple[Range, ...]) -> "Segment":
        return self if ranges == self.ranges else replace(self, ranges=ranges, narrowed=True)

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
class Bundle:
    """The news of several input partitions."""

    news: tuple[WatermarkStatus | Backlog, ...]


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


ShuffleRecord = Segment | WatermarkStatus | Backlog | Bundle | Roll | Switch | Erase


class _Header:
    """A record, but for its body, as JSON values."""

    def encode(self, record: ShuffleRecord) -> dict[str, Any]:
        kind = _KINDS[type(record)]
        return {"kind": kind, **_CODECS[kind].encode(record)}

    def decode(self, header: dict[str, Any], **given: Any) -> Any:
        return _CODECS[header["kind"]].decode(header, **given)


class _StoredRange:
    def encode(self, value: Range) -> list[Any]:
        return list(value)

    def decode(self, stored: list[Any]) -> Range:
        return Range._make(stored)


_HEADER = _Header()
_CODECS: dict[str, Fields[Any]] = {
    "segment": Fields(
        Segment,
        ranges=("ranges", Items(_StoredRange())),
        partitions="partitions",
        mixed="mixed",
        narrowed="narrowed",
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
    "bundle": Fields(Bundle, news=("news", Items(_HEADER))),
    "roll": Fields(
        Roll, sink="sink", since="since", file_rows="file_rows", file_bytes="file_bytes"
    ),
    "switch": Fields(Switch, change="change"),
    "erase": Fields(Erase),
}
_KINDS = {codec.kind: kind for kind, codec in _CODECS.items()}


def encode(record: ShuffleRecord) -> bytes:
    body = record.body if isinstance(record, Segment | Erase) else b""
    return frame(SHUFFLE_RECORD, _HEADER.encode(record), body)


def decode(stored: Bytes, place: str) -> ShuffleRecord:
    header, body = unframe(SHUFFLE_RECORD, stored, place)
    given: dict[str, Any] = {"body": body} if header["kind"] in ("segment", "erase") else {}
    if header["kind"] == "segment" and "ranges" not in header:
        given["ranges"] = (_range_of_version_1(header),)
    record: ShuffleRecord = _HEADER.decode(header, **given)
    return record


def _range_of_version_1(header: dict[str, Any]) -> Range:
    alike = {key: header[key] for key in ("partition", "start", "stop", "watermark", "released")}
    epoch, count = header["wave"], header["wave_partitions"]
    return Range(**alike, epoch=epoch, epoch_partitions=count, end=header["end"])
