# A frame's link, IP and TCP headers, read into a `Packet`. Every read is checked against `size`.

from libc.stdint cimport int64_t, uint8_t, uint16_t, uint32_t
from libc.string cimport memcpy


cdef enum:
    PACKET_VERSION = 1
    # Ports, sequence and acknowledgement numbers, header length, flags and window.
    TCP_FIXED = 16
    LONGEST_SEGMENT = 0xFFFFFF


cdef enum Outcome:  # as in packet.py
    TCP, OTHER, FRAGMENT, CUT, BAD_IP, BAD_TCP, BAD_TIME, BAD_ROW, FOREIGN


cdef struct Packet:  # as in packet.py, which explains the fields
    int64_t time
    uint8_t source[16]
    uint8_t destination[16]
    uint8_t tcp[16]
    uint32_t tcp_length
    uint32_t ip_length
    uint32_t fragment_id
    uint16_t fragment_offset
    uint16_t before_tcp
    uint16_t vlans[2]
    uint8_t last_fragment
    uint8_t address_length
    uint8_t outcome
    uint8_t version


cdef enum:
    IPV4 = 0x0800
    IPV6 = 0x86DD
    # Stands for an EtherType where only the packet's first four bits tell the version.
    ANY_IP = 0x10000
    PROTOCOL_TCP = 6


cdef inline uint32_t be16(const uint8_t* at) noexcept nogil:
    return at[0] << 8 | at[1]


cdef inline uint32_t be32(const uint8_t* at) noexcept nogil:
    return be16(at) << 16 | be16(at + 2)


cdef inline Outcome read_frame(
    const uint8_t* frame, int64_t size, int64_t wire_size, int64_t link, Packet* packet
) noexcept nogil:
    """`size` bytes were captured of the `wire_size` that were sent. `packet` starts as zeros."""
    cdef int64_t at, type_at = -1
    cdef uint32_t kind = ANY_IP, family
    if link == 1:  # Ethernet
        at, type_at = 14, 12
    elif link == 113:  # Linux cooked
        at, type_at = 16, 14
    elif link == 276:  # Linux cooked, version 2
        at, type_at = 20, 0
    elif link in (12, 14, 101, 228, 229):  # raw IP
        at = 0
    elif link in (0, 108):  # loopback: an address family, in either byte order
        at = 4
        if size >= at:
            family = frame[0] | frame[3]
            if family not in (2, 10, 23, 24, 28, 30):
                return OTHER
    else:
        return OTHER
    if size < at:
        return CUT
    if type_at >= 0:
        kind = unwrap(frame, size, be16(frame + type_at), &at, packet)
    if at >= size:
        return CUT if kind in (IPV4, IPV6, ANY_IP) else OTHER
    if kind == ANY_IP:
        kind = IPV4 if frame[at] >> 4 == 4 else IPV6 if frame[at] >> 4 == 6 else 0
    if kind == IPV4:
        return read_ipv4(frame + at, size - at, max(size, wire_size) - at, packet)
    if kind == IPV6:
        return read_ipv6(frame + at, size - at, max(size, wire_size) - at, packet)
    return OTHER


cdef inline uint32_t unwrap(
    const uint8_t* frame, int64_t size, uint32_t kind, int64_t* at, Packet* packet
) noexcept nogil:
    """Move `at` past VLAN tags, MPLS labels and PPPoE, and return the type of what follows."""
    cdef int tags = 0
    while kind in (0x8100, 0x88A8, 0x9100):
        at[0] += 4
        if at[0] > size:
            return ANY_IP
        if tags < 2:
            packet.vlans[tags] = be16(frame + at[0] - 4) & 0x0FFF
            tags += 1
        kind = be16(frame + at[0] - 2)
    if kind in (0x8847, 0x8848):
        at[0] += 4
        while at[0] <= size and not frame[at[0] - 2] & 1:  # the bottom of the label stack
            at[0] += 4
        return ANY_IP
    if kind == 0x8864:
        at[0] += 8
        return ANY_IP if at[0] > size or be16(frame + at[0] - 2) in (0x21, 0x57) else 0
    return kind


cdef inline Outcome read_ipv4(
    const uint8_t* ip, int64_t size, int64_t wire_size, Packet* packet
) noexcept nogil:
    if size < 10:
        return CUT
    if ip[0] >> 4 != 4:
        return BAD_IP
    if ip[9] != PROTOCOL_TCP:
        return OTHER
    cdef int64_t header = (ip[0] & 15) * 4, length = be16(ip + 2)
    cdef uint32_t fragment = be16(ip + 6) & 0x3FFF
    packet.ip_length = length
    if length == 0:  # segmentation was left to the network card
        length = wire_size
    if header < 20 or length < header or length > LONGEST_SEGMENT:
        return BAD_IP
    if size < header:
        return CUT
    packet.address_length = 4
    memcpy(packet.source, ip + 12, 4)
    memcpy(packet.destination, ip + 16, 4)
    packet.tcp_length = length - header
    if not fragment:
        return read_tcp(ip + header, size - header, packet)
    packet.ip_length = header
    packet.fragment_id = be16(ip + 4)
    packet.fragment_offset = (fragment & 0x1FFF) * 8
    packet.last_fragment = not fragment & 0x2000
    return read_fragment(ip + header, size - header, packet)


cdef inline bint is_extension(uint32_t protocol) noexcept nogil:
    """Hop-by-hop, routing, fragment, authentication and destination headers."""
    return protocol in (0, 43, 44, 51, 60)


cdef inline Outcome read_ipv6(
    const uint8_t* ip, int64_t size, int64_t wire_size, Packet* packet
) noexcept nogil:
    if size < 7:
        return CUT
    if ip[0] >> 4 != 6:
        return BAD_IP
    cdef uint32_t protocol = ip[6], fragment = 0
    cdef int64_t at = 40, length = be16(ip + 4) + 40, shared = 0, step
    packet.ip_length = length
    if length == 40:  # a jumbogram, or segmentation left to the network card
        length = wire_size
    # A later fragment holds the middle of a datagram, so no header follows its own.
    while is_extension(protocol) and not fragment & 0xFFF8:
        if at + 8 > size:
            return CUT
        if protocol == 44:
            step = 8
            if be16(ip + at + 2) & 0xFFF9:
                fragment, shared = be16(ip + at + 2), at
                packet.fragment_id = be32(ip + at + 4)
        else:
            step = (ip[at + 1] + 2) * 4 if protocol == 51 else (ip[at + 1] + 1) * 8
        protocol = ip[at]
        at += step
    if protocol != PROTOCOL_TCP and not is_extension(protocol):
        return OTHER
    if length < at or length > LONGEST_SEGMENT or (fragment and at > 0xFFFF):
        return BAD_IP
    if size < at:
        return CUT
    packet.address_length = 16
    memcpy(packet.source, ip + 8, 16)
    memcpy(packet.destination, ip + 24, 16)
    packet.tcp_length = length - at
    if not fragment:
        return read_tcp(ip + at, size - at, packet)
    packet.ip_length = shared
    packet.before_tcp = at - shared - 8
    packet.fragment_offset = fragment & 0xFFF8
    packet.last_fragment = not fragment & 1
    return read_fragment(ip + at, size - at, packet) if protocol == PROTOCOL_TCP else FRAGMENT


cdef inline Outcome read_tcp(const uint8_t* tcp, int64_t size, Packet* packet) noexcept nogil:
    if packet.tcp_length < 20:
        return BAD_TCP
    if size < TCP_FIXED:
        return CUT
    memcpy(packet.tcp, tcp, TCP_FIXED)
    return TCP


cdef inline Outcome read_fragment(const uint8_t* data, int64_t size, Packet* packet) noexcept nogil:
    """Keep the fragment's part of the TCP header. The smallest fragments hold half of it."""
    cdef int64_t wanted = TCP_FIXED - <int64_t>packet.fragment_offset
    wanted = min(wanted, <int64_t>packet.tcp_length)
    if wanted > size:
        return CUT
    if wanted > 0:
        memcpy(packet.tcp + packet.fragment_offset, data, wanted)
    return FRAGMENT
