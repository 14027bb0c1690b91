"""A packet, cut down to the header fields that flows need. No payload gets past this point.

These 80 bytes are also the record that `replay` sends for a packet, so their layout is stored.
"""

from enum import IntEnum

import numpy as np
import numpy.typing as npt
import pyarrow as pa

VERSION = 1

PACKET = np.dtype(
    [
        ("time", "<i8"),
        ("source", "u1", 16),
        ("destination", "u1", 16),
        ("tcp", "u1", 16),  # the TCP header up to the window, as sent
        ("tcp_length", "<u4"),  # the TCP header and payload; in a fragment, its part of them
        ("ip_length", "<u4"),  # in a fragment, only the headers that all fragments repeat
        ("fragment_id", "<u4"),
        ("fragment_offset", "<u2"),
        ("before_tcp", "<u2"),  # extension headers between the fragment header and TCP
        ("vlans", "<u2", 2),  # outer and inner; 0 for none
        ("last_fragment", "u1"),
        ("address_length", "u1"),
        ("outcome", "u1"),
        ("version", "u1"),
    ]
)
Packets = npt.NDArray[np.void]


class Dissection(IntEnum):
    TCP = 0
    OTHER = 1
    FRAGMENT = 2
    CUT = 3
    BAD_IP = 4
    BAD_TCP = 5
    BAD_TIME = 6
    BAD_ROW = 7
    FOREIGN = 8


#: Why a packet is rejected. The other outcomes are an event, or filtered.
REASONS = {
    Dissection.CUT: "the packet is cut off within its headers; capture with a larger snap length",
    Dissection.BAD_IP: "the IP header has an impossible version or length",
    Dissection.BAD_TCP: "the TCP header has an impossible length",
    Dissection.BAD_TIME: "the packet has no time, or one outside the years 1 to 9999",
    Dissection.BAD_ROW: "an address or number in the row is missing or out of range",
    Dissection.FOREIGN: "not a packet that this version can read; captures go through `replay`",
}


def allocate(count: int) -> Packets:
    """Room for packets. Arrow's pool reuses memory, where NumPy's would fault in new pages."""
    return np.frombuffer(pa.allocate_buffer(count * PACKET.itemsize), PACKET)
