"""The records of the shuffle topic, and the frame that all of the service's records share.

A frame is `SGOM`, a version byte, the header's length (four bytes, little-endian), a JSON header
and a body.
"""

import struct
import zlib
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import accumulate, pairwise
from typing import Any

import orjson

from streamgom.errors import StateError

VERSION = 1
#: The largest body of one record. Kafka's default limit on a message is a little over 1 MiB.
BODY_BYTES = 900_000

Bytes = bytes | memoryview

_MAGIC = b"SGOM"
_PREFIX = struct.Struct("<4sBI")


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
    #: The latest wave of replay that the partition has begun, and how many partitions it writes.
    wave: int = -1
    wave_partitions: int = 0
    #: The latest wave that the partition has finished.
    released: int = -1
    #: Whether the range's last record is that wave's end mark.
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
class Report:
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


Message = Segment | Report | Roll | Switch

_KINDS: dict[str, type[Message]] = {
    "segment": Segment,
    "report": Report,
    "roll": Roll,
    "switch": Switch,
}
_NAMES = {kind: name for name, kind in _KINDS.items()}


def encode(message: Message) -> bytes:
    header = {"kind": _NAMES[type(message)], **vars(message)}
    body = header.pop("body", b"")
    return frame(header, body)


def decode(record: Bytes, place: str) -> Message:
    header, body = unframe(record, place)
    kind = _KINDS[header.pop("kind")]
    return Segment(**header, body=body) if kind is Segment else kind(**header)


def frame(header: Mapping[str, Any], body: Bytes = b"") -> bytes:
    text = orjson.dumps(header)
    return b"".join([_PREFIX.pack(_MAGIC, VERSION, len(text)), text, body])


def unframe(record: Bytes, place: str) -> tuple[dict[str, Any], memoryview]:
    view = memoryview(record).cast("B")
    if len(view) < _PREFIX.size or view[: len(_MAGIC)] != _MAGIC:
        raise StateError(
            f"{place} was not written by streamgom; nothing else may write to its topics. "
            "Give the pipeline a `name` of its own"
        )
    _, version, length = _PREFIX.unpack_from(view)
    check_version(version, place)
    body_start = _PREFIX.size + length
    return orjson.loads(view[_PREFIX.size : body_start]), view[body_start:]


def frame_several(header: Mapping[str, Any], parts: Sequence[Bytes]) -> bytes:
    return frame({**header, "sizes": list(map(len, parts))}, b"".join(parts))


def unframe_several(record: Bytes, place: str) -> tuple[dict[str, Any], list[memoryview]]:
    header, body = unframe(record, place)
    return header, [body[start:stop] for start, stop in pairwise([0, *accumulate(header["sizes"])])]


def check_version(version: int, place: str) -> None:
    if version > VERSION:
        raise StateError(
            f"{place} has format version {version}, and this release reads up to {VERSION}; "
            "upgrade streamgom"
        )


def read_metadata(metadata: str, place: str) -> dict[str, Any]:
    """The fields of a commit's metadata, which is a JSON object with its version in `v`."""
    try:
        fields = dict(orjson.loads(metadata))
        version = int(fields.pop("v"))
    except (ValueError, TypeError, KeyError):
        raise StateError(
            f"{place} was set by another tool, and the state that went with it is gone. "
            "To read from another place, start a pipeline under a new `name` with `service.start`"
        ) from None
    check_version(version, place)
    return fields
