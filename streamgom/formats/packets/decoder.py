"""Packets to events."""

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np
import numpy.typing as npt
import pyarrow as pa

from streamgom.formats.layout import PACKETS
from streamgom.formats.packets._dissect import fill_events
from streamgom.formats.packets.packet import (
    FILTERED,
    FIRST_VERSION,
    FIRST_VERSION_BYTES,
    PACKET,
    REASONS,
    VERSION,
    Content,
    Dissection,
    Packets,
    as_first_version,
)
from streamgom.formats.packets.selection import PacketSelection
from streamgom.model.arrays import as_arrow, null_batch, offsets_of, spread, strings
from streamgom.model.events import KEY, POSITION, SOURCE, TIME, Int64s
from streamgom.model.records import REJECTS, Decoded, Records

#: The events' one field; _segment.pxd has its layout.
SEGMENT = pa.field("segment", pa.binary(16))

_LONGEST_KEY = 46


@dataclass(frozen=True)
class PacketDecoder:
    selection: PacketSelection

    def decode(self, records: Records, source: int) -> Decoded:
        packets, sizes = np.zeros(len(records), PACKET), records.ends - records.starts
        for version, size in ((FIRST_VERSION, FIRST_VERSION_BYTES), (VERSION, PACKET.itemsize)):
            if len(rows := np.flatnonzero(sizes == size)):
                # A view in which item `i` is the record that would start at byte `i`.
                count = records.data.size - size + 1
                anywhere = np.ndarray(count, f"V{size}", records.data, strides=(1,))
                places = np.ndarray(len(packets), f"V{size}", packets, strides=packets.strides)
                places[rows] = anywhere[records.starts[rows]]
                packets["version"][rows[packets["version"][rows] != version]] = 0
        decoded = self.decode_packets(packets, lambda: records, records.positions, source)
        # A record of version 1 does not say why its packet was filtered.
        return replace(decoded, filtered_by={})

    def decode_packets(
        self, packets: Packets, records: Callable[[], Records], positions: Int64s, source: int
    ) -> Decoded:
        """`records` are asked for only if one is rejected."""
        total = len(packets)
        outcomes = np.empty(total, np.uint8)
        offsets, keys = pa.allocate_buffer(4 * total + 4), pa.allocate_buffer(_LONGEST_KEY * total)
        times, places, segments = (pa.allocate_buffer(width * total) for width in (8, 8, 16))
        choices = self.selection.by_vlan, self.selection.by_tunnel, self.selection.wanted
        buffers = outcomes, offsets, keys, times, places, segments
        count = fill_events(packets, np.ascontiguousarray(positions), *choices, *buffers)
        columns = {
            KEY: pa.Array.from_buffers(pa.binary(), count, [None, offsets, keys]),
            TIME: pa.Array.from_buffers(pa.int64(), count, [None, times]),
            SOURCE: as_arrow(np.full(count, source, np.int64)),
            POSITION: pa.Array.from_buffers(pa.int64(), count, [None, places]),
            SEGMENT.name: pa.Array.from_buffers(SEGMENT.type, count, [None, segments]),
        }
        events = pa.record_batch(list(columns.values()), list(columns))
        if 2 * count < total:  # mostly other protocols: give the unused room back
            events = events.take(as_arrow(np.arange(count)))
        rejects = _rejects(records, outcomes)
        filtered = total - count - len(rejects)
        reasons = _filtered_by(packets, outcomes) if filtered else {}
        return Decoded(events, rejects, filtered, lines=total, filtered_by=reasons)


class _PacketRecords(Records):
    def fingerprint(self, row: int) -> bytes:
        return as_first_version(np.frombuffer(self.data, PACKET, 1, self.starts[row])[0])


@dataclass(frozen=True)
class PacketBlock:
    packets: Packets
    positions: Int64s
    stop: int
    stored_bytes: int
    decoder: PacketDecoder
    rank: int
    layout: bytes = PACKETS

    def records(self) -> Records:
        starts = np.arange(0, self.packets.nbytes, PACKET.itemsize)
        sizes = np.where(self.packets["version"] == VERSION, PACKET.itemsize, FIRST_VERSION_BYTES)
        data = pa.py_buffer(self.packets.view(np.uint8))
        return _PacketRecords(data, starts, starts + sizes, self.positions)

    def decode(self) -> Decoded:
        return self.decoder.decode_packets(self.packets, self.records, self.positions, self.rank)


def _filtered_by(packets: Packets, outcomes: npt.NDArray[np.uint8]) -> dict[str, int]:
    contents = packets["content"][outcomes == Dissection.OTHER.value]
    counts = np.bincount(contents, minlength=len(Content))
    counts[Content.PART] += np.count_nonzero(outcomes == Dissection.FRAGMENT.value)
    return {FILTERED[content]: int(counts[content]) for content in Content if counts[content]}


def _rejects(get_records: Callable[[], Records], outcomes: npt.NDArray[np.uint8]) -> pa.RecordBatch:
    rows = np.flatnonzero(outcomes >= min(REASONS))
    if not len(rows):
        return null_batch(REJECTS)
    records = get_records()
    reasons = strings([REASONS.get(outcome, "") for outcome in Dissection])
    lengths = records.ends[rows] - records.starts[rows]
    data = np.frombuffer(records.data, np.uint8)[spread(records.starts[rows], lengths)]
    buffers = [None, pa.py_buffer(offsets_of(lengths).astype(np.int32)), pa.py_buffer(data)]
    columns = [
        as_arrow(records.positions[rows]),
        as_arrow(rows),
        reasons.take(as_arrow(outcomes[rows])),
        pa.Array.from_buffers(pa.binary(), len(rows), buffers),
    ]
    return pa.record_batch(columns, schema=REJECTS)
