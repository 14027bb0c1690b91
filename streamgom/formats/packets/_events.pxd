# A packet's event: the key of its flow, and its segment. _segment.pxd describes both.

from libc.stdint cimport int64_t, uint8_t, uint32_t
from libc.string cimport memcmp, memcpy

from streamgom.formats.packets._packet cimport (
    ANY_TUNNEL, BAD_DATAGRAM, BAD_TCP, BAD_TIME, ERSPAN, EVENT, FIRST_VERSION, FOREIGN, ICMP,
    LONGEST_SEGMENT, OTHER, PACKET_VERSION, TCP, UDP, UNKNOWN_LINK, Dissection, Packet, be16, be32,
)
from streamgom.formats.packets._segment cimport FROM_HIGHER, KEY_TAIL, ZERO_WINDOW, Segment


cdef struct Selection:
    bint by_vlan
    bint by_tunnel
    uint32_t wanted
    int64_t first_time
    int64_t last_time


cdef inline Dissection judge(const Packet* packet, const Selection* selection) noexcept nogil:
    """A packet may come from a topic, so nothing in it is taken on trust."""
    if not FIRST_VERSION <= packet.version <= PACKET_VERSION or packet.outcome > BAD_DATAGRAM:
        return FOREIGN
    if packet.content > UNKNOWN_LINK or packet.tunnel > ERSPAN:
        return FOREIGN
    if packet.outcome != EVENT:
        return <Dissection>packet.outcome
    if packet.address_length not in (4, 16) or packet.content > ICMP:
        return FOREIGN
    if max(packet.transport_length, packet.ip_length) > LONGEST_SEGMENT:
        return FOREIGN
    if not selection.wanted >> packet.content & 1:
        return OTHER
    if not selection.first_time <= packet.time <= selection.last_time:
        return BAD_TIME
    if packet.content != TCP:
        return EVENT if packet.transport_length >= 8 else BAD_DATAGRAM
    return EVENT if 20 <= tcp_header_length(packet) <= packet.transport_length else BAD_TCP


cdef inline uint32_t tcp_header_length(const Packet* packet) noexcept nogil:
    return (packet.transport[12] >> 4) * 4


cdef inline bint has_tail(const Packet* packet) noexcept nogil:
    return packet.content != TCP or packet.tunnel


cdef inline int64_t key_length(const Packet* packet, const Selection* selection) noexcept nogil:
    return 2 * packet.address_length + 4 + (KEY_TAIL if has_tail(packet) else 4 * selection.by_vlan)


cdef inline int counterpart(uint32_t kind, int address_length) noexcept nogil:
    """The ICMP type that answers this one or is answered by it, or -1."""
    if address_length == 4:
        if kind in (0, 8):
            return 8 - kind
        return ((kind - 1) ^ 1) + 1 if kind in (9, 10, 13, 14, 15, 16, 17, 18) else -1
    if kind in (128, 129, 130, 131, 144, 145):
        return kind ^ 1
    return ((kind - 1) ^ 1) + 1 if kind in (133, 134, 135, 136, 139, 140) else -1


cdef inline void write_event(
    const Packet* packet, const Selection* selection, uint8_t* key, Segment* segment
) noexcept nogil:
    cdef int64_t order, width = packet.address_length
    cdef uint32_t source = be16(packet.transport), target = be16(packet.transport + 2)
    cdef int answer = 0
    if packet.content == ICMP:
        source, answer = packet.transport[0], counterpart(packet.transport[0], width)
        target = packet.transport[1] if answer < 0 else answer
    if width == 4:
        order = <int64_t>be32(packet.source) - <int64_t>be32(packet.destination)
    else:
        order = memcmp(packet.source, packet.destination, 16)
    cdef int higher = answer >= 0 and (order > 0 if order else source > target)
    if width == 4:  # a copy of a known size is one instruction
        memcpy(key + 4 * higher, packet.source, 4)
        memcpy(key + 4 * (1 - higher), packet.destination, 4)
    else:
        memcpy(key + 16 * higher, packet.source, 16)
        memcpy(key + 16 * (1 - higher), packet.destination, 16)
    key += 2 * width
    put16(key + 2 * higher, source)
    put16(key + 2 * (1 - higher), target)
    if selection.by_vlan or has_tail(packet):
        write_tail(packet, selection, key + 4)

    segment.length_and_marks = packet.ip_length << 8 | (FROM_HIGHER if higher else 0)
    if packet.content != TCP:
        segment.sequence = segment.acknowledgement = 0
        segment.payload_and_flags = datagram_payload(packet) << 8
        return
    segment.sequence = be32(packet.transport + 4)
    segment.acknowledgement = be32(packet.transport + 8)
    segment.payload_and_flags = (
        (packet.transport_length - tcp_header_length(packet)) << 8 | packet.transport[13]
    )
    segment.length_and_marks |= 0 if be16(packet.transport + 14) else ZERO_WINDOW


cdef inline void put16(uint8_t* to, uint32_t value) noexcept nogil:
    to[0], to[1] = value >> 8 & 0xFF, value & 0xFF


cdef inline void write_tail(
    const Packet* packet, const Selection* selection, uint8_t* tail
) noexcept nogil:
    put16(tail, packet.vlans[0] * selection.by_vlan)
    put16(tail + 2, packet.vlans[1] * selection.by_vlan)
    if not has_tail(packet):
        return
    if packet.content == ICMP:
        tail[4] = 1 if packet.address_length == 4 else 58
    else:
        tail[4] = 17 if packet.content == UDP else 6
    tail[5] = packet.tunnel if selection.by_tunnel else min(packet.tunnel, ANY_TUNNEL)
    put16(tail + 6, (packet.tunnel_id >> 16) * selection.by_tunnel)
    put16(tail + 8, packet.tunnel_id * selection.by_tunnel)


cdef inline uint32_t datagram_payload(const Packet* packet) noexcept nogil:
    cdef uint32_t stated = be16(packet.transport + 4) if packet.content == UDP else 0
    return (stated if 8 <= stated <= packet.transport_length else packet.transport_length) - 8
