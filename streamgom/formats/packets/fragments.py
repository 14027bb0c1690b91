"""Joins the IP fragments of packets.

Only lengths and the transport header are joined. The fragment that completes a datagram becomes its
packet, with that fragment's time, and the others stay fragments, which count as filtered.
"""

from bisect import bisect_left, bisect_right
from collections import OrderedDict
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from streamgom.formats.packets.packet import VERSION, Content, Dissection, Packets
from streamgom.formats.packets.selection import PacketSelection

#: Microseconds that a datagram waits for its other fragments, as in Zeek.
TIMEOUT = 300_000_000
#: Past this many unfinished datagrams, the oldest is given up.
MOST_DATAGRAMS = 65_536


class Fragment(NamedTuple):
    #: What all fragments of one datagram have in common.
    datagram: bytes
    time: int
    start: int
    stop: int
    last: bool
    content: int
    transport: bytes
    ip_header: int
    before_transport: int


@dataclass
class Datagram:
    started: int
    #: The fragments that added something.
    fragments: list[Fragment] = field(default_factory=list)
    #: Where the byte ranges seen so far start and stop, by turns.
    edges: list[int] = field(default_factory=list)
    length: int | None = None

    def add(self, fragment: Fragment) -> bool:
        """Returns whether the datagram is now whole."""
        low, high = bisect_left(self.edges, fragment.start), bisect_right(self.edges, fragment.stop)
        edges = [fragment.start] * (low % 2 == 0) + [fragment.stop] * (high % 2 == 0)
        ends_it = fragment.last and self.length is None
        if ends_it or edges != self.edges[low:high]:
            self.fragments.append(fragment)
            self.edges[low:high] = edges
        if ends_it:
            self.length = fragment.stop
        return self.length is not None and self.edges[0] == 0 and self.edges[1] >= self.length

    def become(self, packet: np.void) -> None:
        """Turn one fragment's packet into the whole datagram's."""
        assert self.length is not None
        first = next(fragment for fragment in self.fragments if fragment.start == 0)
        half = next((f for f in self.fragments if f.start == 8), first)
        header = first.transport if first.stop >= 16 else first.transport[:8] + half.transport[8:]
        packet["transport"] = np.frombuffer(header, np.uint8)
        packet["transport_length"] = max(self.length - first.before_transport, 0)
        packet["ip_length"] = first.ip_header + self.length
        packet["outcome"] = Dissection.EVENT
        if first.content != Content.TCP:  # a later IPv6 fragment may not have known
            packet["content"], packet["version"] = first.content, VERSION


class Reassembly:
    def __init__(self, selection: PacketSelection) -> None:
        self._naming = ["source", "destination", "fragment_id", "tunnel", "tunnel_id"]
        self._naming += ["vlans"] * selection.by_vlan
        self._waiting: OrderedDict[bytes, Datagram] = OrderedDict()

    def take(self, packets: Packets) -> list[tuple[int, Fragment]]:
        """Add the fragments among these packets, and return them with their rows."""
        rows = np.flatnonzero(packets["outcome"] == Dissection.FRAGMENT.value)
        found = [(row, self._fragment(packets[row])) for row in rows.tolist()]
        for _, fragment in found:
            self.add(fragment)
        return found

    def add(self, fragment: Fragment) -> Datagram | None:
        """Returns the datagram that the fragment completes."""
        datagram = self._waiting.get(fragment.datagram)
        if datagram is None or fragment.time - datagram.started > TIMEOUT:
            datagram = self._waiting[fragment.datagram] = Datagram(fragment.time)
            self._waiting.move_to_end(fragment.datagram)
        if datagram.add(fragment):
            return self._waiting.pop(fragment.datagram)
        if len(self._waiting) > MOST_DATAGRAMS:
            self._waiting.popitem(last=False)
        return None

    def unfinished(self, now: int) -> list[Fragment]:
        waiting = (held for held in self._waiting.values() if now - held.started <= TIMEOUT)
        return [fragment for datagram in waiting for fragment in datagram.fragments]

    def _fragment(self, packet: np.void) -> Fragment:
        # IPv4 numbers each protocol's datagrams separately.
        naming = self._naming + ["content"] * int(packet["address_length"] == 4)
        start, before_transport = int(packet["fragment_offset"]), int(packet["before_transport"])
        return Fragment(
            datagram=b"".join(packet[name].tobytes() for name in naming),
            time=int(packet["time"]),
            start=start,
            stop=start + before_transport + int(packet["transport_length"]),
            last=bool(packet["last_fragment"]),
            content=int(packet["content"]),
            transport=packet["transport"].tobytes(),
            ip_header=int(packet["ip_length"]),
            before_transport=before_transport,
        )
