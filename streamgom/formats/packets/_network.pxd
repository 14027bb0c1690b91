# From a frame, through its links and tunnels, to the IP and transport headers of its packet.

from libc.stdint cimport int64_t, uint8_t, uint32_t
from libc.string cimport memcpy

from streamgom.formats.packets._links cimport read_link, unwrap
from streamgom.formats.packets._packet cimport (
    BAD_DATAGRAM, BAD_IP, BAD_TCP, CUT, DONE, EVENT, FRAGMENT, ICMP, IPV4, IPV6, LONGEST_SEGMENT,
    OTHER_IP, PART, TCP, TOO_DEEP, UDP, Content, Cursor, Dissection, Packet, be16, be32,
    go_beyond_version_1, leave_out, skip,
)
from streamgom.formats.packets._tunnels cimport Header, enter, find_tunnel


cdef enum:
    PROTOCOL_TCP = 6
    PROTOCOL_UDP = 17
    # Ports, sequence and acknowledgement numbers, header length, flags and window.
    TCP_FIXED = 16


cdef struct Payload:
    # An IP packet's. It begins `at` bytes into the packet, which is `length` bytes long.
    uint32_t protocol
    int64_t at
    int64_t length
    int address_length
    bint is_later_fragment


cdef inline Dissection read_frame(Cursor* c, int64_t link, bint swapped) noexcept nogil:
    """The cursor's packet starts as zeros."""
    cdef uint32_t layer = read_link(c, link, swapped)
    while layer < DONE:
        if layer == IPV4:
            layer = read_ipv4(c)
        elif layer == IPV6:
            layer = read_ipv6(c)
        else:
            layer = unwrap(c, layer)
    return <Dissection>(layer - DONE)


cdef inline uint32_t read_ipv4(Cursor* c) noexcept nogil:
    cdef const uint8_t* ip = c.at
    cdef Packet* packet = c.packet
    if c.size < 10:
        return DONE + CUT
    if ip[0] >> 4 != 4:
        return DONE + BAD_IP
    cdef int64_t header = (ip[0] & 15) * 4, length = be16(ip + 2)
    cdef uint32_t fragment = be16(ip + 6) & 0x3FFF, layer
    if length == 0:  # segmentation was left to the network card
        length = c.wire_size
    if ip[9] != PROTOCOL_TCP:
        if layer := divert(c, Payload(ip[9], header, length, 4, fragment & 0x1FFF != 0)):
            return layer
    packet.ip_length = be16(ip + 2)
    if header < 20 or length < header or length > LONGEST_SEGMENT:
        return DONE + BAD_IP
    if not skip(c, header):
        return DONE + CUT
    packet.address_length = 4
    memcpy(packet.source, ip + 12, 4)
    memcpy(packet.destination, ip + 16, 4)
    packet.transport_length = length - header
    if not fragment:
        return read_transport(c)
    packet.ip_length = header
    packet.fragment_id = be16(ip + 4)
    packet.fragment_offset = (fragment & 0x1FFF) * 8
    packet.last_fragment = not fragment & 0x2000
    return read_fragment(c)


cdef inline bint is_extension(uint32_t protocol) noexcept nogil:
    """Hop-by-hop, routing, fragment, authentication and destination headers."""
    return protocol in (0, 43, 44, 51, 60)


cdef inline uint32_t read_ipv6(Cursor* c) noexcept nogil:
    cdef const uint8_t* ip = c.at
    cdef Packet* packet = c.packet
    if c.size < 7:
        return DONE + CUT
    if ip[0] >> 4 != 6:
        return DONE + BAD_IP
    cdef uint32_t protocol = ip[6], fragment = 0, layer
    cdef int64_t at = 40, length = be16(ip + 4) + 40, shared = 0, step
    packet.ip_length = length
    if length == 40:  # a jumbogram, or segmentation left to the network card
        length = c.wire_size
    # A later fragment holds the middle of a datagram, so no header follows its own.
    while is_extension(protocol) and not fragment & 0xFFF8:
        if at + 8 > c.size:
            return DONE + CUT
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
        if layer := divert(c, Payload(protocol, at, length, 16, fragment & 0xFFF8 != 0)):
            return layer
    if length < at or length > LONGEST_SEGMENT or (fragment and at > 0xFFFF):
        return DONE + BAD_IP
    if not skip(c, at):
        return DONE + CUT
    packet.address_length = 16
    memcpy(packet.source, ip + 8, 16)
    memcpy(packet.destination, ip + 24, 16)
    packet.transport_length = length - at
    if not fragment:
        return read_transport(c)
    packet.ip_length = shared
    packet.before_transport = at - shared - 8
    packet.fragment_offset = fragment & 0xFFF8
    packet.last_fragment = not fragment & 1
    return DONE + FRAGMENT if is_extension(protocol) else read_fragment(c)


cdef inline uint32_t divert(Cursor* c, Payload payload) noexcept nogil:
    """For any protocol but TCP: into its tunnel, or out. 0 if it is to be read as a flow's.

    A tunnel's first fragment has the inner headers, which give the lengths, so it stands for all.
    """
    cdef int width = payload.address_length
    cdef const uint8_t* addresses = c.at + (12 if width == 4 else 8)
    cdef int64_t size = min(c.size, payload.length) - payload.at
    cdef Content content = OTHER_IP
    cdef Header found
    if payload.protocol == PROTOCOL_UDP:
        content = UDP
    elif payload.protocol == (1 if width == 4 else 58):
        content = ICMP
    found.layer = 0
    if payload.at >= 20 and size >= 0 and not payload.is_later_fragment:
        found = find_tunnel(payload.protocol, c.at + payload.at, size, payload.length - payload.at)
    if found.layer and c.depth:
        c.at += payload.at
        c.size, c.wire_size = size, payload.length - payload.at
        return enter(c, found, addresses, width)
    if not c.wanted >> content & 1:
        content = PART if payload.is_later_fragment else content
        return leave_out(c, TOO_DEEP if found.layer else content)
    go_beyond_version_1(c.packet)
    c.packet.content = content
    return 0


cdef inline int64_t kept_of_header(const Packet* packet) noexcept nogil:
    """UDP's ports and length, and ICMP's type and code."""
    return TCP_FIXED if packet.content == TCP else 6 if packet.content == UDP else 2


cdef inline uint32_t read_transport(Cursor* c) noexcept nogil:
    cdef Packet* packet = c.packet
    if packet.transport_length < (20 if packet.content == TCP else 8):
        return DONE + (BAD_TCP if packet.content == TCP else BAD_DATAGRAM)
    if c.size < kept_of_header(packet):
        return DONE + CUT
    if packet.content == TCP:  # a copy of a known size is one instruction
        memcpy(packet.transport, c.at, TCP_FIXED)
    else:
        memcpy(packet.transport, c.at, kept_of_header(packet))
    return DONE + EVENT


cdef inline uint32_t read_fragment(Cursor* c) noexcept nogil:
    """Keep the fragment's part of the transport header. The smallest hold half of TCP's."""
    cdef Packet* packet = c.packet
    cdef int64_t wanted = kept_of_header(packet) - <int64_t>packet.fragment_offset
    wanted = min(wanted, <int64_t>packet.transport_length)
    if wanted > c.size:
        return DONE + CUT
    if wanted > 0:
        memcpy(packet.transport + packet.fragment_offset, c.at, wanted)
    return DONE + FRAGMENT
