"""Tables of TCP header fields as input, with a row a packet."""

from collections.abc import Iterator, Sequence
from ipaddress import ip_address
from itertools import chain

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from streamgom.config.input import InputSettings
from streamgom.errors import InputError
from streamgom.formats.packets.decoder import PacketBlock, PacketDecoder
from streamgom.formats.packets.packet import (
    FIRST_VERSION,
    PACKET,
    Dissection,
    Packets,
    as_first_version,
)
from streamgom.formats.packets.selection import PacketSelection
from streamgom.formats.ranks import rank_of
from streamgom.model.arrays import as_numpy, valid_mask
from streamgom.model.events import Field, Int64s, Mask

_ADDRESSES = {"src_ip": "source", "dst_ip": "destination"}
#: Columns of whole numbers, and their widths in bits.
_REQUIRED = {"src_port": 16, "dst_port": 16, "seq": 32, "ack": 32, "flags": 8, "payload_length": 23}
_OPTIONAL = {"ip_length": 24, "window": 32, "vlan": 12, "inner_vlan": 12}
_TCP_HEADER = np.dtype(
    [
        *[("src_port", ">u2"), ("dst_port", ">u2"), ("seq", ">u4"), ("ack", ">u4")],
        *[("length", "u1"), ("flags", "u1"), ("window", ">u2")],
    ]
)


class PacketTable:
    size = None
    description = "a table of packets, keyed by TCP connection"
    warnings = ()

    def __init__(
        self,
        reader: pa.RecordBatchReader,
        name: str,
        settings: InputSettings,
        fields: Sequence[Field] = (),
    ) -> None:
        self.name = name
        self._time, self._decoder = (
            settings.time or "time",
            PacketDecoder(PacketSelection.of(settings, fields)),
        )
        wanted = [self._time, *_ADDRESSES, *_REQUIRED]
        if missing := [column for column in wanted if column not in reader.schema.names]:
            raise InputError(
                f"{name}: a table of packets needs the columns {', '.join(wanted)}; "
                f"this one lacks {', '.join(missing)}"
            )
        if not pa.types.is_timestamp(reader.schema.field(self._time).type):
            raise InputError(f"{name}: cast the column {self._time!r} to a timestamp")
        batches = filter(len, reader)
        head = next(batches, None)
        self._batches = batches if head is None else chain([head], batches)
        first = np.zeros(1, PACKET) if head is None else self._packets(head.slice(0, 1))
        self.rank = rank_of(int(first["time"][0]), as_first_version(first[0]))

    def blocks(
        self, block_bytes: int, start: int = 0, growing: bool = False
    ) -> Iterator[PacketBlock]:
        most, stop = block_bytes // PACKET.itemsize + 1, 0
        for batch in self._batches:
            first, stop = stop, stop + len(batch)
            for row in range(max(first, start), stop, most):
                packets = self._packets(batch.slice(row - first, most))
                end = row + len(packets)
                yield PacketBlock(packets, np.arange(row, end), end, 0, self._decoder, self.rank)

    def _packets(self, batch: pa.RecordBatch) -> Packets:
        packets = np.zeros(len(batch), PACKET)
        packets["version"] = FIRST_VERSION
        sound = self._fill_addresses(packets, batch)
        numbers: dict[str, Int64s] = {}
        for name, bits in (_REQUIRED | _OPTIONAL).items():
            if name in batch.schema.names:
                column = self._column(batch, name, pa.int64(), "whole numbers")
                numbers[name] = np.where(valid_mask(column), as_numpy(column), -1)
                sound &= (numbers[name] >> bits == 0) | (~valid_mask(column) & (name in _OPTIONAL))
        absent = np.full(len(batch), -1)

        header = np.zeros(len(batch), _TCP_HEADER)
        for name in ("src_port", "dst_port", "seq", "ack", "flags"):
            header[name] = numbers[name]
        header["length"], header["window"] = 5 << 4, numbers.get("window", absent) != 0
        packets["transport"] = header.view(np.uint8).reshape(-1, _TCP_HEADER.itemsize)
        packets["transport_length"] = numbers["payload_length"] + 20
        least = packets["transport_length"] + np.where(packets["address_length"] == 4, 20, 40)
        given = numbers.get("ip_length", absent)
        packets["ip_length"] = np.where(given < 0, least, given)
        for tag, name in enumerate(("vlan", "inner_vlan")):
            packets["vlans"][:, tag] = numbers.get(name, absent).clip(0)

        times = batch.column(self._time)
        times = times.cast(pa.timestamp("us", times.type.tz), safe=False)
        packets["time"] = np.where(valid_mask(times), as_numpy(times), 0)
        packets["outcome"][~sound] = Dissection.BAD_ROW
        packets["outcome"][~valid_mask(times)] = Dissection.BAD_TIME
        return packets

    def _fill_addresses(self, packets: Packets, batch: pa.RecordBatch) -> Mask:
        """Returns where both are addresses, and of one family."""
        lengths = []
        for name, target in _ADDRESSES.items():
            texts = self._column(batch, name, pa.string(), "addresses as text")
            coded = pc.dictionary_encode(texts, null_encoding="encode")
            packed, rows = list(map(_pack, coded.dictionary.to_pylist())), as_numpy(coded.indices)
            padded = b"".join(address.ljust(16, b"\0") for address in packed)
            packets[target] = np.frombuffer(padded, np.uint8).reshape(-1, 16)[rows]
            lengths.append(np.array([len(address) for address in packed])[rows])
        packets["address_length"] = lengths[0]
        sound: Mask = (lengths[0] == lengths[1]) & (lengths[0] > 0)
        return sound

    def _column(self, batch: pa.RecordBatch, name: str, kind: pa.DataType, what: str) -> pa.Array:
        try:
            return batch.column(name).cast(kind)
        except (pa.ArrowInvalid, pa.ArrowNotImplementedError) as error:
            raise InputError(f"{self.name}: {name!r} must hold {what}: {error}") from None


def _pack(text: str | None) -> bytes:
    try:
        return ip_address((text or "").strip()).packed
    except ValueError:
        return b""
