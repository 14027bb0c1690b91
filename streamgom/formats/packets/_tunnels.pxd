# Tunnels: whether an IP packet's payload is one, and the step inside.

from libc.stdint cimport int64_t, uint8_t, uint32_t

from streamgom.formats.packets._packet cimport (
    ANY_IP, CUT, DONE, ENDPOINTS, ERSPAN, ETHERNET, GENEVE, GRE, IPV4, IPV6, MPLS, VXLAN,
    WIFI, Cursor, Packet, Tunnel, be16, be32, go_beyond_version_1, past,
)


cdef struct Header:
    # A tunnel's headers. `layer` is what they carry, or 0 for no tunnel.
    uint32_t layer
    int64_t size
    Tunnel kind
    uint32_t number


cdef inline Header unnumbered(uint32_t layer, int64_t size) noexcept nogil:
    return Header(layer, size, ENDPOINTS, 0)


cdef inline Header find_tunnel(
    uint32_t protocol, const uint8_t* at, int64_t size, int64_t length
) noexcept nogil:
    """`size` bytes were captured of a payload of this `length`."""
    cdef Header found
    if protocol == 17:
        if size < 4 or length < 16:
            return unnumbered(0, 0)
        found = find_over_udp(be16(at), be16(at + 2), at + 8, size - 8)
        found.size += 8
        return found
    if protocol == 47:
        return read_gre(at, size)
    if protocol in (4, 41):
        return unnumbered(ANY_IP, 0)
    if protocol in (97, 143):  # EtherIP, and Ethernet behind segment routing
        return unnumbered(ETHERNET, 2 * (protocol == 97))
    return unnumbered(MPLS if protocol == 137 else 0, 0)


cdef inline Header find_over_udp(
    uint32_t source, uint32_t port, const uint8_t* at, int64_t size
) noexcept nogil:
    """Any program may be given one of these ports, so the header has to fit too."""
    cdef uint32_t layer = 0
    port = 2152 if source == 2152 else port
    if port not in (4789, 8472, 10800, 10801, 4790, 6081, 2152, 4754, 6635, 37008):
        return unnumbered(0, 0)
    if size < 8:
        return unnumbered(DONE + CUT, 0)
    if port == 6081:
        if at[0] < 0x40 and not at[7] and be16(at + 2) in (ETHERNET, IPV4, IPV6, MPLS):
            layer = be16(at + 2)
        return Header(layer, 8 + 4 * at[0], GENEVE, be32(at + 4) >> 8)
    if port == 2152:
        return read_gtp(at, size)
    if port == 4754:
        return read_gre(at, size)
    if port == 6635:
        return unnumbered(MPLS, 0)
    if port == 37008:
        return read_tzsp(at, size)
    # Linux uses 8472, and Azure's gateway load balancer 10800 and 10801.
    if port == 4790 and at[0] & 0xFC == 0x0C:  # VXLAN-GPE names what follows
        layer = ANY_IP if at[3] in (1, 2) else ETHERNET if at[3] == 3 else 0
    elif at[0] & 0x7F == 0x08:
        layer = ETHERNET
    return Header(0 if at[7] else layer, 8, VXLAN, be32(at + 4) >> 8)


cdef inline Header read_gre(const uint8_t* at, int64_t size) noexcept nogil:
    if size < 4:
        return unnumbered(DONE + CUT, 0)
    cdef uint32_t flags = be16(at), layer = be16(at + 2), version = flags & 7
    if version > 1 or flags & 0x4000:  # source routes fell out of use in the 1990s
        return unnumbered(0, 0)
    cdef int64_t key_at = 4 + 4 * (flags >> 15)
    cdef bint has_key = flags & 0x2000 != 0, has_sequence = flags & 0x1000 != 0
    cdef Header found = unnumbered(layer, key_at + 4 * (has_key + has_sequence))
    found.size += 4 * (version == 1 and flags & 0x80 != 0)
    if size < found.size:
        return unnumbered(DONE + CUT, 0)
    if has_key and version == 0:  # PPTP's key has the length, and differs by direction
        found.kind, found.number = GRE, be32(at + key_at)
    at, size = at + found.size, size - found.size

    if layer == 0x88BE and not has_sequence:  # ERSPAN I has no header of its own
        found.layer = ETHERNET
    elif layer == 0x88BE or layer == 0x22EB:
        if size < 12:
            return unnumbered(DONE + CUT, 0)
        found.layer, found.kind, found.number = ETHERNET, ERSPAN, be16(at + 2) & 0x3FF
        found.size += 8 if at[0] >> 4 != 2 else 12 + 8 * (at[11] & 1)
        if at[0] >> 4 == 2 and at[10] >> 2 & 31 == 2:  # ERSPAN III may mirror bare IP
            found.layer = ANY_IP
    elif layer == 0x883E:  # WCCP, whose second version adds a word
        found.layer = ANY_IP
        found.size += 4 * (size > 0 and at[0] >> 4 != 4)
    elif 0x8200 <= layer <= 0x8370 and not layer & 15:  # Aruba's access points
        found.layer = WIFI
    elif layer < IPV4:  # a keep-alive, or a routing protocol
        found.layer = 0
    return found


cdef inline Header read_gtp(const uint8_t* at, int64_t size) noexcept nogil:
    """The tunnel's id differs by direction, so it cannot keep flows apart."""
    if at[0] & 0xF0 != 0x30 or at[1] != 0xFF:  # only version 1's G-PDU carries a packet
        return unnumbered(0, 0)
    cdef int64_t header = 12 if at[0] & 7 else 8
    # Each extension begins with its length, and the byte before it says that it is there.
    while at[0] & 4 and header < size and at[header - 1]:
        if not at[header]:
            return unnumbered(0, 0)
        header += 4 * at[header]
    return unnumbered(ANY_IP, header)


cdef inline Header read_tzsp(const uint8_t* at, int64_t size) noexcept nogil:
    """MikroTik's mirror. Tags follow the header: 0 pads, 1 ends, and the others have a length."""
    if at[0] != 1 or at[1] > 1 or be16(at + 2) not in (1, 18):
        return unnumbered(0, 0)
    cdef int64_t header = 4
    while header + 1 < size and at[header] != 1:
        header += 2 + at[header + 1] if at[header] else 1
    return unnumbered(ETHERNET if at[3] == 1 else WIFI, header + 1)


cdef inline uint32_t digest(const uint8_t* address, int width) noexcept nogil:
    cdef uint32_t value = 0x811C9DC5U
    cdef int at
    for at in range(width):
        value = (value ^ address[at]) * 0x01000193U
    return value ^ value >> 15


cdef inline uint32_t enter(
    Cursor* c, Header found, const uint8_t* addresses, int width
) noexcept nogil:
    """The cursor is at the tunnel's header. The innermost tunnel with a number names the overlay."""
    cdef Packet* packet = c.packet
    go_beyond_version_1(packet)
    packet.ip_length = packet.fragment_id = 0
    c.depth -= 1
    if found.kind == ENDPOINTS and packet.tunnel <= ENDPOINTS:
        found.number = digest(addresses, width) + digest(addresses + width, width)
    if found.number or packet.tunnel <= ENDPOINTS:
        packet.tunnel, packet.tunnel_id = found.kind, found.number
    if found.layer == ETHERNET:  # the overlay has VLANs of its own
        packet.vlans[0] = packet.vlans[1] = c.tags = 0
    return past(c, found.size, found.layer)
