# The event of a packet. One narrow column holds it, so the flows job reads it with one load.
#
# The event's key is the lower address, the higher one, and their ports, all in network byte order,
# as Community ID lays them out. With `by_vlan`, the outer and the inner VLAN id follow.
# ICMP has its type for a port, and for the other that of its answer; where there is no answer it
# has its code, and the sender comes first.
#
# UDP, ICMP and whatever came through a tunnel have a longer tail: the two VLAN ids or zeros, the IP
# protocol, the kind of tunnel, and the tunnel's number in four bytes.

from libc.stdint cimport uint32_t


cdef struct Segment:
    uint32_t sequence
    uint32_t acknowledgement
    uint32_t payload_and_flags  # the payload's length << 8 | the TCP flags
    uint32_t length_and_marks  # the IP length << 8 | the marks below


cdef enum:
    FROM_HIGHER = 1  # the key's second endpoint sent it
    ZERO_WINDOW = 2
    KEY_TAIL = 10
