# A flow of UDP or ICMP, kept in a `Connection` of which it needs only the counts.

from libc.stdint cimport int64_t

from streamgom.formats.packets._segment cimport Segment
from streamgom.jobs.flows._connection cimport ESTABLISHED, INACTIVE, Connection, Side, note


cdef enum:
    # As in Zeek, a DNS flow is looked at every ten seconds, and ends if nine of them were silent.
    DNS_ROUND = 10_000_000
    DNS_SILENCE = 9_000_000


cdef inline void take_datagram(
    Connection* c, int role, const Segment* segment, bint has_history
) noexcept nogil:
    cdef Side* side = &c.sides[role]
    if has_history and not side.tally.packets:
        note(c, role, b"D")
    if side.state == INACTIVE:
        side.state, side.sent = ESTABLISHED, 1  # `size_of` takes off a SYN
    side.sent += segment.payload_and_flags >> 8
    side.tally.packets += 1
    side.tally.ip_bytes += segment.length_and_marks >> 8


cdef inline int64_t dns_deadline(const Connection* c) noexcept nogil:
    cdef int64_t rounds = (c.end - c.start + DNS_SILENCE + DNS_ROUND - 1) // DNS_ROUND
    return c.start + rounds * DNS_ROUND - 1
