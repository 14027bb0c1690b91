"""The pcap and pcapng containers: a stream of bytes in, packets out."""

import struct
from collections.abc import Iterator
from dataclasses import dataclass
from enum import IntEnum
from io import BufferedIOBase

import numpy as np

from streamgom.errors import InputError
from streamgom.formats.packets._dissect import scan
from streamgom.formats.packets.packet import PACKET, Packets, allocate
from streamgom.formats.packets.selection import PacketSelection
from streamgom.model.events import Int64s

#: Capture tools stop at 256 KiB a packet. A larger length means that the file is damaged.
LONGEST_RECORD = 16 << 20
MOST_INTERFACES = 4096

#: The link types that _links.pxd reads.
_LINKS = {
    "Ethernet": (1,),
    "Linux cooked": (113, 276),
    "raw IP": (12, 14, 101, 228, 229),
    "loopback": (0, 108),
    "NFLOG": (239,),
    "PPP": (9, 50, 51, 104, 204),
    "802.11": (105, 119, 127, 163, 192),
}
LINK_TYPES = frozenset(link for links in _LINKS.values() for link in links)

#: A pcap file's first bytes give its byte order and its ticks a second.
_PCAP = {
    b"\xd4\xc3\xb2\xa1": ("<", 10**6),
    b"\xa1\xb2\xc3\xd4": (">", 10**6),
    b"\x4d\x3c\xb2\xa1": ("<", 10**9),
    b"\xa1\xb2\x3c\x4d": (">", 10**9),
}
_PCAP_HEADER = 24
_SECTION = b"\n\r\r\n"
_SECTION_ORDERS = {b"\x4d\x3c\x2b\x1a": "<", b"\x1a\x2b\x3c\x4d": ">"}
_RESOLUTION_OPTION, _OFFSET_OPTION = 9, 14

#: Small enough that the bytes are still in the processor's cache when they are scanned.
_READ_BYTES = 256 << 10


class _Stop(IntEnum):
    STARVED = 0
    FULL = 1
    DESCRIPTION = 2
    DAMAGED = 3


@dataclass(frozen=True)
class PacketRun:
    """Packets that follow one another, and the position after them."""

    packets: Packets
    positions: Int64s
    stop: int


class CaptureFraming:
    """One pass over a capture."""

    def __init__(self, stream: BufferedIOBase, name: str, selection: PacketSelection) -> None:
        self.pcapng = False
        #: Link types whose packets were passed over.
        self.unknown_links: set[int] = set()
        self._stream, self._name = stream, name
        self._reading = selection.wanted, selection.tunnel_depth
        self._unread = memoryview(b"")
        self._position = 0
        self._byte_order = "<"
        self._interfaces = np.empty((0, 3), np.int64)

    @property
    def unfinished_bytes(self) -> int:
        """After the last run: the bytes of a last record that is not whole."""
        return len(self._unread)

    def runs(self, block_bytes: int) -> Iterator[PacketRun]:
        """Runs of about `block_bytes` at most, in the file and in memory. The last may be empty."""
        ended = not self._read_file_header()
        capacity = max(1, block_bytes // PACKET.itemsize)
        while not ended:
            packets, positions = allocate(capacity), np.empty(capacity, np.int64)
            start, count = self._position, 0
            while (
                not ended
                and count < capacity
                and (self._position < start + block_bytes or not count)
            ):
                found, stop = self._scan(packets[count:], positions[count:])
                count += found
                if stop == _Stop.DAMAGED:
                    raise self._damaged("a record has an impossible length or interface")
                if stop == _Stop.DESCRIPTION:
                    ended = not self._read_description()
                elif stop == _Stop.STARVED:
                    ended = not self._read_more(min(block_bytes, _READ_BYTES))
            if self._position > start:
                yield PacketRun(packets[:count], positions[:count], self._position)

    def _scan(self, packets: Packets, positions: Int64s) -> tuple[int, int]:
        container = self.pcapng, self._byte_order == ">", LONGEST_RECORD, self._interfaces
        count, used, stop = scan(
            self._unread, len(self._unread), *container, *self._reading, packets, positions
        )
        positions[:count] += self._position
        self._consume(used)
        return count, stop

    def _consume(self, size: int) -> None:
        self._unread = self._unread[size:]
        self._position += size

    def _read_more(self, size: int) -> bool:
        kept = len(self._unread)
        # Doubling keeps the copying of a long record in proportion to its length.
        room = memoryview(np.empty(kept + max(size, kept), np.uint8).data)
        room[:kept] = self._unread
        added = self._stream.readinto(room[kept:])
        self._unread = room[: kept + added]
        return added > 0

    def _holds(self, size: int) -> bool:
        """Read until `size` bytes are at hand, unless the file ends first."""
        while len(self._unread) < size:
            if not self._read_more(size):
                return False
        return True

    def _read_file_header(self) -> bool:
        whole = self._holds(_PCAP_HEADER)
        magic = bytes(self._unread[:4])
        if not any(known.startswith(magic) for known in (_SECTION, *_PCAP)):
            raise InputError(
                f"{self._name}: not a pcap or pcapng capture; it starts with {magic!r}"
            )
        self.pcapng = magic == _SECTION
        if whole and not self.pcapng:
            self._byte_order, ticks = _PCAP[magic]
            link = self._unpack("I", 20)[0] & 0xFFFF  # the upper bits describe a frame checksum
            if link not in LINK_TYPES:
                raise InputError(
                    f"{self._name}: link type {link} is not supported, only "
                    f"{', '.join(_LINKS)}; "
                    "`tcpdump -i any` captures in one of those"
                )
            self._interfaces = np.array([[link, ticks, 0]], np.int64)
            self._consume(_PCAP_HEADER)
        return whole

    def _read_description(self) -> bool:
        """Read the section or interface block that comes next, if it is whole."""
        section = self._unread[:4] == _SECTION
        if section:
            if (order := _SECTION_ORDERS.get(bytes(self._unread[8:12]))) is None:
                raise self._damaged("a section has no byte-order mark")
            self._byte_order = order
        (length,) = self._unpack("I", 4)
        if not (28 if section else 20) <= length <= LONGEST_RECORD:
            raise self._damaged("a block has an impossible length")
        if not self._holds(length):
            return False
        if section:
            self._interfaces = self._interfaces[:0]
        elif len(self._interfaces) == MOST_INTERFACES:
            raise self._damaged(f"a section has more than {MOST_INTERFACES:,} interfaces")
        else:
            self._interfaces = np.vstack([self._interfaces, self._read_interface(length)])
        self._consume(length)
        return True

    def _read_interface(self, length: int) -> tuple[int, int, int]:
        (link,) = self._unpack("H", 8)
        if link not in LINK_TYPES:
            self.unknown_links.add(link)
        ticks, offset_seconds, at = 10**6, 0, 16
        while at + 8 <= length:
            code, size = self._unpack("HH", at)
            if code == 0 or at + 8 + size > length:
                break
            if code == _RESOLUTION_OPTION and size == 1:
                resolution = self._unread[at + 4]
                ticks = 2 ** (resolution & 0x7F) if resolution & 0x80 else 10**resolution
            elif code == _OFFSET_OPTION and size == 8:
                (offset_seconds,) = self._unpack("q", at + 4)
            at += 4 + size + -size % 4
        if ticks >= 2**63 or abs(offset_seconds) > 2**40:
            raise self._damaged("an interface has an impossible clock")
        return link, ticks, offset_seconds

    def _unpack(self, fields: str, at: int) -> tuple[int, ...]:
        return struct.unpack_from(self._byte_order + fields, self._unread, at)

    def _damaged(self, cause: str) -> InputError:
        return InputError(
            f"{self._name}: damaged at byte {self._position:,}: {cause}; repair it with pcapfix, "
            f"or keep its first {self._position:,} bytes, which are whole packets"
        )
