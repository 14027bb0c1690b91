# A packet, and the cursor that reads its headers. Every read is checked against the cursor's size.

from libc.stdint cimport int64_t, uint8_t, uint16_t, uint32_t


cdef enum:
    FIRST_VERSION = 1
    PACKET_VERSION = 2
    LONGEST_SEGMENT = 0xFFFFFF


cdef enum Dissection:  # as in packet.py
    EVENT, OTHER, FRAGMENT, CUT, BAD_IP, BAD_TCP, BAD_TIME, BAD_ROW, FOREIGN, BAD_DATAGRAM


cdef enum Content:  # as in packet.py
    TCP, UDP, ICMP, OTHER_IP, NOT_IP, ENCRYPTED, PART, TOO_DEEP, UNKNOWN_LINK


cdef enum Tunnel:  # as in packet.py
    NO_TUNNEL, ANY_TUNNEL, ENDPOINTS, VXLAN, GENEVE, GRE, ERSPAN


cdef struct Packet:  # as in packet.py, which explains the fields
    int64_t time
    uint8_t source[16]
    uint8_t destination[16]
    uint8_t transport[16]
    uint32_t transport_length
    uint32_t ip_length
    uint32_t fragment_id
    uint16_t fragment_offset
    uint16_t before_transport
    uint16_t vlans[2]
    uint8_t last_fragment
    uint8_t address_length
    uint8_t outcome
    uint8_t version
    uint32_t tunnel_id
    uint32_t outer_fragment_id
    uint16_t outer_vlans[2]
    uint16_t outer_ip_length
    uint8_t tunnel
    uint8_t content


# A *layer* says what comes next: an EtherType, one of these, or `DONE` plus a `Dissection`.
cdef enum:
    IPV4 = 0x0800
    IPV6 = 0x86DD
    ETHERNET = 0x6558
    PPP = 0x880B
    MPLS = 0x8847
    LLC = 0x8870
    # Only the packet's first four bits tell the version.
    ANY_IP = 0x10000
    WIFI = 0x10001
    DONE = 0x20000


cdef struct Cursor:
    const uint8_t* at
    # What is left of the bytes that were captured, and of those that were sent.
    int64_t size
    int64_t wire_size
    int tags
    # A bit for each `Content` that makes events, and how many more tunnels may be opened.
    uint32_t wanted
    int depth
    Packet* packet


cdef inline uint32_t be16(const uint8_t* at) noexcept nogil:
    return at[0] << 8 | at[1]


cdef inline uint32_t be32(const uint8_t* at) noexcept nogil:
    return be16(at) << 16 | be16(at + 2)


cdef inline bint skip(Cursor* c, int64_t count) noexcept nogil:
    """False if the capture ends first. The bytes that were skipped may then be read."""
    if count > c.size:
        return False
    c.at += count
    c.size -= count
    c.wire_size -= count
    return True


cdef inline uint32_t past(Cursor* c, int64_t count, uint32_t layer) noexcept nogil:
    return layer if skip(c, count) else DONE + CUT


cdef inline uint32_t typed(Cursor* c, int64_t count) noexcept nogil:
    """Skip a header that ends in an EtherType."""
    return be16(c.at - 2) if skip(c, count) else DONE + CUT


cdef inline uint32_t leave_out(Cursor* c, Content content) noexcept nogil:
    c.packet.content = content
    return DONE + OTHER


cdef inline void go_beyond_version_1(Packet* packet) noexcept nogil:
    """Version 1 stopped here, and filtered the packet. What it had read is kept as it was."""
    if packet.version == FIRST_VERSION:
        packet.version = PACKET_VERSION
        packet.outer_vlans[0], packet.outer_vlans[1] = packet.vlans[0], packet.vlans[1]
        packet.outer_ip_length, packet.outer_fragment_id = packet.ip_length, packet.fragment_id
