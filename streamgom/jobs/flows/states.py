"""The TCP state machine, as two tables. The kernel only looks things up in them.

Each side of a connection has a state, and a packet moves its sender's. The rules are Zeek's, but
for the last one in `TRANSITIONS`. In both tables the first row that matches wins.
"""

from enum import IntEnum

import numpy as np
import numpy.typing as npt


class SideState(IntEnum):  # as in _connection.pxd
    INACTIVE = 0  # has sent nothing
    SYN_SENT = 1
    PARTIAL = 2  # first seen in mid-stream
    ESTABLISHED = 3
    CLOSED = 4
    CLOSED_PARTIAL = 5  # closed, but not straight from ESTABLISHED
    RESET = 6
    RESET_AFTER_FIN = 7


class Packet(IntEnum):  # as in _connection.pxd
    """RST outranks FIN, which outranks SYN."""

    EMPTY = 0
    ACK = 1
    DATA = 2
    DATA_ACK = 3
    SYN = 4
    SYN_ACK = 5
    FIN = 6
    RST = 7


INACTIVE, SYN_SENT, PARTIAL, ESTABLISHED, CLOSED, CLOSED_PARTIAL, RESET, RESET_AFTER_FIN = SideState
EMPTY, ACK, DATA, DATA_ACK, SYN, SYN_ACK, FIN, RST = Packet

ANY = list(SideState)
QUIET = [INACTIVE, PARTIAL]
OPEN = [INACTIVE, SYN_SENT, PARTIAL, ESTABLISHED]
CLOSES = [CLOSED, CLOSED_PARTIAL]
RESETS = [RESET, RESET_AFTER_FIN]
SYNS = [SYN, SYN_ACK]
ORIG, RESP, BOTH = [0], [1], [0, 1]
YES, EITHER = [1], [0, 1]
SAME = None

# fmt: off
TRANSITIONS = (
    # sender, in state, peer in state,       sends:           sender becomes,  peer becomes
    (RESP, [INACTIVE],    [SYN_SENT],        SYNS,            ESTABLISHED,     ESTABLISHED),
    (RESP, [INACTIVE],    ANY,               SYNS,            ESTABLISHED,     SAME),
    (ORIG, [INACTIVE],    [ESTABLISHED],     [SYN],           ESTABLISHED,     SAME),
    (ORIG, [INACTIVE],    ANY,               [SYN],           SYN_SENT,        SAME),
    (ORIG, [PARTIAL],     [INACTIVE],        [SYN],           SYN_SENT,        SAME),
    (RESP, [INACTIVE],    [SYN_SENT],        [EMPTY, ACK],    SAME,            SAME),
    (BOTH, [INACTIVE],    [ESTABLISHED],     [ACK, DATA_ACK], ESTABLISHED,     SAME),
    (BOTH, [INACTIVE],    ANY,  [EMPTY, ACK, DATA, DATA_ACK], PARTIAL,         SAME),
    (BOTH, [ESTABLISHED], [RESET_AFTER_FIN], [FIN],           CLOSED,          CLOSED_PARTIAL),
    (BOTH, [PARTIAL],     [RESET_AFTER_FIN], [FIN],           CLOSED_PARTIAL,  CLOSED_PARTIAL),
    (BOTH, [ESTABLISHED], ANY,               [FIN],           CLOSED,          SAME),
    (BOTH, OPEN,          ANY,               [FIN],           CLOSED_PARTIAL,  SAME),
    (BOTH, OPEN,          ANY,               [RST],           RESET,           SAME),
    (BOTH, CLOSES,        OPEN + RESETS,     [RST],           RESET_AFTER_FIN, SAME),
    # A retry of a refused SYN is accepted.
    (RESP, [RESET],       [SYN_SENT],        [SYN_ACK],       ESTABLISHED,     ESTABLISHED),
)

#: "Aborted" means that the originator's SYN was followed by its RST, with no handshake between.
CONN_STATES = (
    # originator,   responder,     no bytes, aborted
    ([SYN_SENT],    RESETS,        EITHER,   EITHER, "REJ"),
    (RESETS,        RESETS,        YES,      EITHER, "REJ"),
    (QUIET,         RESETS,        EITHER,   EITHER, "RSTRH"),
    (ANY,           RESETS,        EITHER,   EITHER, "RSTR"),
    (RESETS,        QUIET,         EITHER,   YES,    "RSTOS0"),
    (RESETS,        QUIET,         EITHER,   EITHER, "OTH"),
    (RESETS,        ANY,           EITHER,   EITHER, "RSTO"),
    (CLOSES,        CLOSES,        EITHER,   EITHER, "SF"),
    (CLOSES,        QUIET,         EITHER,   EITHER, "SH"),
    (CLOSES,        ANY,           EITHER,   EITHER, "S2"),
    (QUIET,         CLOSES,        EITHER,   EITHER, "SHR"),
    (ANY,           CLOSES,        EITHER,   EITHER, "S3"),
    ([SYN_SENT],    [INACTIVE],    EITHER,   EITHER, "S0"),
    ([ESTABLISHED], [ESTABLISHED], EITHER,   EITHER, "S1"),
    (ANY,           ANY,           EITHER,   EITHER, "OTH"),
)

#: Where a capture misses the handshake, the side with one of these ports is the responder.
SERVER_PORTS = [
    21, 22, 25, 53, 79, 80, 81, 88, 135, 139, 143, 389, 443, 445, 465, 502, 514, 563, 585, 587,
    614, 631, 636, 989, 990, 992, 993, 995, 1080, 1434, 1883, 2811, 3128, 3268, 3306, 3389, 5222,
    5223, 5269, 5432, 6379, 6666, 6667, 6668, 6669, 8000, 8080, 8888, 20000,
]
UDP_SERVER_PORTS = [
    53, 67, 88, 123, 137, 161, 162, 389, 443, 514, 1812, 2123, 2152, 3389, 3544, 4789, 5060, 5072,
    5353, 5355, 6081, 20000,
]
# fmt: on
INTERACTIVE_PORTS = [21, 22, 23, 513]
DNS_PORTS = [53, 137, 5353, 5355]
#: `[the originator has sent, the responder has]`. ICMP is always `OTH`.
UDP_STATES = (("OTH", "SHR"), ("S0", "SF"))


def transition_table() -> npt.NDArray[np.uint8]:
    """`[sender, its state, the peer's, packet]` gives both sides' next states."""
    unchanged = np.indices((2, len(SideState), len(SideState), len(Packet)), np.uint8)[1:3]
    table = unchanged.copy()
    for senders, states, peers, packets, *following in reversed(TRANSITIONS):
        cells = np.ix_(senders, states, peers, packets)
        for side, state in enumerate(following):
            table[side][cells] = unchanged[side][cells] if state is SAME else state
    return np.ascontiguousarray(np.moveaxis(table, 0, -1))


def conn_state_table() -> npt.NDArray[np.int64]:
    """`[originator, responder, no bytes, aborted]` gives the row of `CONN_STATES`."""
    table = np.empty((len(SideState), len(SideState), 2, 2), np.int64)
    for row, (originators, responders, empty, aborted, _) in reversed(list(enumerate(CONN_STATES))):
        table[np.ix_(originators, responders, empty, aborted)] = row
    return table


def udp_state_table() -> npt.NDArray[np.int64]:
    """`UDP_STATES` as rows of `CONN_STATES`."""
    names = [row[-1] for row in CONN_STATES]
    return np.array([list(map(names.index, pair)) for pair in UDP_STATES])


def port_table() -> npt.NDArray[np.uint8]:
    """For each port, a bit for each of the lists that it is in."""
    table = np.zeros(1 << 16, np.uint8)
    for bit, ports in enumerate([SERVER_PORTS, INTERACTIVE_PORTS, UDP_SERVER_PORTS, DNS_PORTS]):
        table[ports] |= 1 << bit
    return table
