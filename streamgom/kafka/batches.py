"""Kafka's record batches (message format 2), unpacked into buffers and packed from them."""

import struct
from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np
import numpy.typing as npt
import pyarrow as pa

from streamgom.config.kafka import Codec
from streamgom.errors import StateError
from streamgom.kafka import _batches
from streamgom.kafka.codecs import compress, decompress
from streamgom.kafka.metadata import Unpacked
from streamgom.kafka.types import TopicPartition
from streamgom.model.arrays import offsets_of
from streamgom.model.events import Int64s, Mask
from streamgom.model.records import Records
from streamgom.model.stamps import HEADER

#: Base offset, length, leader epoch, magic and CRC. The CRC covers all that follows.
_PREFIX = struct.Struct(">qiibI")
#: Attributes, last offset delta, two timestamps, producer id, epoch, sequence and record count.
_DETAILS = struct.Struct(">hiqqqhii")
#: A row of the kernel's index. `start` and `stop` enclose the batch's records.
_BATCH = np.dtype(
    [
        (name, np.int64)
        for name in ("start", "stop", "base", "next", "magic", "attributes", "producer", "count")
    ]
)
_CODEC_BITS, _TRANSACTIONAL, _CONTROL = 0x07, 0x10, 0x20


class RecordRange(NamedTuple):
    """A partition's committed records below the offset `stop`. A null value is an empty record."""

    stop: int
    records: Records
    #: Present if any record has one.
    stamps: pa.Array | None


class Fetched:
    """The offsets from `start` up to `next_offset` of one partition, as the broker sent them.

    The range may hold no record at all: only transaction markers, or gaps left by compaction.
    """

    def __init__(
        self, partition: TopicPartition, start: int, raw: bytes, aborted: Sequence[tuple[int, int]]
    ) -> None:
        self.partition = partition
        self.start = start
        self.stored_bytes = len(raw)
        self._raw = raw
        self._aborted = aborted
        self._batches = self._unread = _batches.index(raw).view(_BATCH).ravel()
        self.next_offset = int(self._batches["next"].max(initial=start))

    @property
    def leader_epochs(self) -> tuple[int, int]:
        """Those of its first and its last batch."""
        if not len(starts := self._batches["start"]):
            return -1, -1
        first, last = (int(starts[n]) - _PREFIX.size - _DETAILS.size for n in (0, -1))
        return _PREFIX.unpack_from(self._raw, first)[2], _PREFIX.unpack_from(self._raw, last)[2]

    def ranges(self, metadata: Sequence[str] = ()) -> Iterator[RecordRange]:
        """At least one, each of whole batches. The last stops at `next_offset`.

        The records come with these parts of their `metadata`.
        """
        batches = self._batches
        if len(batches) == 0 or (batches["magic"] != 2).any():
            raise self._damaged("are not in the message format of Kafka 0.11 and later")
        starts, stops = _columns(batches, "start", "stop")
        if not _batches.checksums_match(self._raw, starts, stops):
            raise self._damaged("fail their checksum")
        self._unread = batches[self._committed() & (batches["count"] > 0)]
        # No name here may hold a range, or its memory would be kept until the next is asked for.
        yield self._next_range(metadata)
        while len(self._unread):
            yield self._next_range(metadata)

    def _next_range(self, metadata: Sequence[str]) -> RecordRange:
        codecs = self._unread["attributes"] & _CODEC_BITS
        starts, stops = _columns(self._unread, "start", "stop")
        try:
            data, starts, stops = decompress(self._raw, codecs, starts, stops)
        except ValueError as error:
            raise self._damaged(f"cannot be decompressed ({error})") from None
        batches, self._unread = self._unread[: len(starts)], self._unread[len(starts) :]
        stop = int(self._unread["base"][0]) if len(self._unread) else self.next_offset
        bases, counts = _columns(batches, "base", "count")
        try:
            value_starts, value_ends, offsets, stamp_offsets, stamped, stamp_bytes = _batches.split(
                memoryview(data).cast("B"),
                starts,
                stops,
                bases,
                counts,
                self.start,
                HEADER.encode(),
            )
        except ValueError as error:
            raise self._damaged(f"are malformed ({error})") from None
        records = Records(data, value_starts, value_ends, offsets)
        if metadata:
            unpacked = Unpacked(self._raw, batches["start"], data, starts, stops, counts)
            records = replace(records, metadata=unpacked.metadata(metadata, len(records)))
        if not stamped.any():
            return RecordRange(stop, records, None)
        parts = [np.packbits(stamped, bitorder="little"), stamp_offsets, stamp_bytes]
        stamps = pa.Array.from_buffers(pa.binary(), len(records), list(map(pa.py_buffer, parts)))
        return RecordRange(stop, records, stamps)

    def _committed(self) -> Mask:
        """Which batches hold data that was not rolled back."""
        batches = self._batches
        control = batches["attributes"] & _CONTROL != 0
        transactional = batches["attributes"] & _TRANSACTIONAL != 0
        kept: Mask = ~control
        for producer, first in self._aborted:
            own = transactional & (batches["producer"] == producer) & (batches["base"] >= first)
            # A producer has one transaction at a time, so its next marker is this one's abort.
            kept &= ~(own & (np.cumsum(own & control) == 0))
        return kept

    def _damaged(self, fault: str) -> StateError:
        return StateError(
            f"{self.partition.topic} partition {self.partition.partition}: the records from offset "
            f"{self.start} {fault}; nothing was skipped, so check the broker's log and disk"
        )


def _columns(batches: npt.NDArray[np.void], *names: str) -> list[Int64s]:
    return [np.ascontiguousarray(batches[name]) for name in names]


class PackedBatch:
    """Finished records, which lack only their producer's id and sequence number."""

    def __init__(self, records: memoryview, count: int, timestamp_ms: int, codec: Codec) -> None:
        self._codec, self._body = compress(records, codec)
        self._count = count
        self._timestamp_ms = timestamp_ms

    def record_count(self) -> int:
        return self._count

    def size(self) -> int:
        return _PREFIX.size + _DETAILS.size + len(self._body)

    def to_bytes(self, producer: int = -1, epoch: int = -1, sequence: int = -1) -> bytes:
        times = (self._timestamp_ms, self._timestamp_ms)
        details = _DETAILS.pack(
            self._codec, self._count - 1, *times, producer, epoch, sequence, self._count
        )
        checked = details + self._body
        # The length leaves out the base offset and itself.
        return _PREFIX.pack(0, self.size() - 12, -1, 2, _batches.crc32c(checked)) + checked


def pack(
    values: pa.Array,
    stamps: npt.NDArray[np.uint8],
    layout_codes: Int64s,
    layouts: Sequence[bytes],
    batch_bytes: int,
    timestamp_ms: int,
    codec: Codec = "lz4",
) -> list[PackedBatch]:
    """Binary `values` as keyless records, each stamped with its row of `stamps` and its layout.

    A batch holds up to `batch_bytes` before compression, or one larger record.
    """
    bounds = offsets_of(np.array([len(layout) for layout in layouts])).astype(np.int32)
    buffers = [None, pa.py_buffer(bounds), pa.py_buffer(b"".join(layouts))]
    layout_array = pa.Array.from_buffers(pa.binary(), len(layouts), buffers)
    packed, done = [], 0
    while done < len(values):
        records, count = _batches.join(
            values, stamps, layout_codes, layout_array, HEADER.encode(), done, batch_bytes
        )
        packed.append(PackedBatch(records.data, count, timestamp_ms, codec))
        done += count
    return packed
