"""Packets to events."""

from dataclasses import dataclass

import numpy as np
import numpy.typing as npt
import pyarrow as pa

from streamgom.formats.layout import PACKETS
from streamgom.formats.packets._dissect import fill_events
from streamgom.formats.packets.packet import PACKET, REASONS, Dissection, Packets
from streamgom.model.arrays import as_arrow, null_batch, offsets_of, spread, strings
from streamgom.model.events import KEY, POSITION, SOURCE, TIME, Int64s
from streamgom.model.records import REJECTS, Decoded, Records

#: The events' one field; _segment.pxd has its layout.
SEGMENT = pa.field("segment", pa.binary(16))

_LONGEST_KEY = 40


@dataclass(frozen=True)
class PacketDecoder:
    by_vlan: bool

    def decode(self, records: Records, source: int) -> Decoded:
        packets = np.zeros(len(records), PACKET)
        whole = np.flatnonzero(records.ends - records.starts == PACKET.itemsize)
        if len(whole):
            # A view in which item `i` is the packet that would start at byte `i`.
            count = records.data.size - PACKET.itemsize + 1
            anywhere = np.ndarray(count, f"V{PACKET.itemsize}", records.data, strides=(1,))
            packets.view(anywhere.dtype)[whole] = anywhere[records.starts[whole]]
        return self.decode_packets(packets, records, source)

    def decode_packets(self, packets: Packets, records: Records, source: int) -> Decoded:
        total = len(packets)
        outcomes = np.empty(total, np.uint8)
        offsets, keys = pa.allocate_buffer(4 * total + 4), pa.allocate_buffer(_LONGEST_KEY * total)
        times, places, segments = (pa.allocate_buffer(width * total) for width in (8, 8, 16))
        positions = np.ascontiguousarray(records.positions)
        count = fill_events(
            packets, positions, self.by_vlan, outcomes, offsets, keys, times, places, segments
        )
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
        return Decoded(events, rejects, filtered=total - count - len(rejects), lines=total)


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
        bounds = np.arange(0, self.packets.nbytes + 1, PACKET.itemsize)
        data = pa.py_buffer(self.packets.view(np.uint8))
        return Records(data, bounds[:-1], bounds[1:], self.positions)

    def decode(self) -> Decoded:
        return self.decoder.decode_packets(self.packets, self.records(), self.rank)


def _rejects(records: Records, outcomes: npt.NDArray[np.uint8]) -> pa.RecordBatch:
    rows = np.flatnonzero(outcomes >= min(REASONS))
    if not len(rows):
        return null_batch(REJECTS)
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
