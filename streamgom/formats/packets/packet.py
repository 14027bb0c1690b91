"""A packet, cut down to the header fields that flows need. No payload gets past this point.

These bytes are also the record that `replay` sends for a packet, so their layout is stored. Version
1 has the first 80, and is still written for every packet that needs no more.
"""

from enum import IntEnum

import numpy as np
import numpy.typing as npt
import pyarrow as pa

FIRST_VERSION, VERSION = 1, 2
FIRST_VERSION_BYTES = 80

PACKET = np.dtype(
    [
        ("time", "<i8"),
        ("source", "u1", 16),
        ("destination", "u1", 16),
        ("transport", "u1", 16),  # as sent: TCP up to its window, UDP its length, ICMP its code
        ("transport_length", "<u4"),  # that header and the payload; in a fragment, its part of them
        ("ip_length", "<u4"),  # in a fragment, only the headers that all fragments repeat
        ("fragment_id", "<u4"),
        ("fragment_offset", "<u2"),
        ("before_transport", "<u2"),  # extension headers after the fragment header
        ("vlans", "<u2", 2),  # outer and inner; 0 for none
        ("last_fragment", "u1"),
        ("address_length", "u1"),
        ("outcome", "u1"),
        ("version", "u1"),
        ("tunnel_id", "<u4"),
        *(("outer_fragment_id", "<u4"), ("outer_vlans", "<u2", 2), ("outer_ip_length", "<u2")),
        ("tunnel", "u1"),
        ("content", "u1"),
    ]
)
Packets = npt.NDArray[np.void]


class Dissection(IntEnum):
    EVENT = 0
    OTHER = 1
    FRAGMENT = 2
    CUT = 3
    BAD_IP = 4
    BAD_TCP = 5
    BAD_TIME = 6
    BAD_ROW = 7
    FOREIGN = 8
    BAD_DATAGRAM = 9


class Content(IntEnum):
    """What a packet turned out to hold."""

    TCP = 0
    UDP = 1
    ICMP = 2
    OTHER_IP = 3
    NOT_IP = 4
    ENCRYPTED = 5
    PART = 6
    TOO_DEEP = 7
    UNKNOWN_LINK = 8


class Tunnel(IntEnum):
    """What a packet's `tunnel_id` is the number of."""

    NONE = 0
    ANY = 1  # in a key, where overlays are not kept apart
    ENDPOINTS = 2  # a hash of the two ends of a tunnel that has no number
    VXLAN = 3
    GENEVE = 4
    GRE = 5
    ERSPAN = 6


#: Why a packet is filtered.
FILTERED = {
    Content.TCP: "TCP (not in --protocols)",
    Content.UDP: "UDP (not in --protocols)",
    Content.ICMP: "ICMP (not in --protocols)",
    Content.OTHER_IP: "of other IP protocols (such as ESP, SCTP or IGMP)",
    Content.NOT_IP: "not IP (such as ARP)",
    Content.ENCRYPTED: "encrypted 802.11",
    Content.PART: "IP fragments (a whole packet counts once)",
    Content.TOO_DEEP: "in more tunnels than --tunnel-depth",
    Content.UNKNOWN_LINK: "of a link type that is not read",
}

#: Why a packet is rejected. The other outcomes are an event, or filtered.
REASONS = {
    Dissection.CUT: "the packet is cut off within its headers; capture with a larger snap length",
    Dissection.BAD_IP: "the IP header has an impossible version or length",
    Dissection.BAD_TCP: "the TCP header has an impossible length",
    Dissection.BAD_DATAGRAM: "the UDP or ICMP header is longer than its packet",
    Dissection.BAD_TIME: "the packet has no time, or one outside the years 1 to 9999",
    Dissection.BAD_ROW: "an address or number in the row is missing or out of range",
    Dissection.FOREIGN: "not a packet that this version can read; captures go through `replay`",
}


def as_first_version(packet: np.void) -> bytes:
    """The record that version 1 made of the same frame, by which a capture is recognised."""
    if packet["version"] == VERSION:
        outer = np.zeros(1, PACKET)[0]
        outer["time"], outer["outcome"], outer["version"] = packet["time"], Dissection.OTHER, 1
        for name in ("fragment_id", "vlans", "ip_length"):
            outer[name] = packet[f"outer_{name}"]
        packet = outer
    return packet.tobytes()[:FIRST_VERSION_BYTES]


def allocate(count: int) -> Packets:
    """Room for packets. Arrow's pool reuses memory, where NumPy's would fault in new pages."""
    return np.frombuffer(pa.allocate_buffer(count * PACKET.itemsize), PACKET)
