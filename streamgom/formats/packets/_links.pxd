# Link layers. Each function steps over one header, and gives the layer that follows it.

from libc.stdint cimport int64_t, uint8_t, uint32_t
from libc.string cimport memcmp

from streamgom.formats.packets._packet cimport (
    ANY_IP, CUT, DONE, ENCRYPTED, ETHERNET, IPV4, IPV6, LLC, MPLS, NOT_IP, PPP, UNKNOWN_LINK, WIFI,
    Cursor, be16, be32, go_beyond_version_1, leave_out, past, skip, typed,
)


cdef enum:
    LONGEST_802_3_FRAME = 1500
    NFLOG_PAYLOAD = 9


cdef inline uint32_t read_link(Cursor* c, int64_t link, bint swapped) noexcept nogil:
    """The link types are those of `framing.LINK_TYPES`."""
    if link == 1:  # Ethernet
        return typed(c, 14)
    if link == 113:  # Linux cooked
        return typed(c, 16)
    if link == 276:  # Linux cooked, version 2
        return be16(c.at - 20) if skip(c, 20) else DONE + CUT
    if link in (12, 14, 101, 228, 229):  # raw IP
        return ANY_IP
    if link in (0, 108):  # loopback: an address family, in either byte order
        if c.size >= 4 and c.at[0] | c.at[3] not in (2, 10, 23, 24, 28, 30):
            return leave_out(c, NOT_IP)
        return past(c, 4, ANY_IP)
    if link not in (9, 50, 51, 104, 105, 119, 127, 163, 192, 204, 239):
        return leave_out(c, UNKNOWN_LINK)

    go_beyond_version_1(c.packet)
    if link == 239:
        return read_nflog(c, swapped)
    if link == 105:
        return WIFI
    if link in (9, 50, 104):  # PPP, perhaps in HDLC's frames; or Cisco's, with an EtherType
        return typed(c, 4) if c.size and c.at[0] in (0x0F, 0x8F) else PPP
    if link == 51 or link == 204:  # PPPoE with no Ethernet, and PPP after a byte of direction
        return past(c, 6 if link == 51 else 1, PPP)
    if c.size < 8:
        return DONE + CUT
    # What remains are headers about the radio, each with its length.
    if link == 163 or (link == 119 and be16(c.at) == 0x8021):  # AVS
        return past(c, be32(c.at + 4), WIFI)
    if link == 119:  # Prism
        return past(c, 144, WIFI)
    if link == 192 and c.at[4] != 105:  # PPI names the link type within
        if c.at[4] != 1:
            return leave_out(c, UNKNOWN_LINK)
        return past(c, c.at[2] | c.at[3] << 8, ETHERNET)
    return past(c, c.at[2] | c.at[3] << 8, WIFI)


cdef inline uint32_t read_nflog(Cursor* c, bint swapped) noexcept nogil:
    """Attributes, each with a length and a type in the capture's own byte order."""
    cdef uint32_t length, kind
    if not skip(c, 4):
        return DONE + CUT
    while c.wire_size > 0:
        if c.size < 4:
            return DONE + CUT
        length = be16(c.at) if swapped else c.at[0] | c.at[1] << 8
        kind = be16(c.at + 2) if swapped else c.at[2] | c.at[3] << 8
        if kind == NFLOG_PAYLOAD:
            return past(c, 4, ANY_IP)
        if length < 4:
            break
        if not skip(c, min((length + 3) & ~3, c.wire_size)):
            return DONE + CUT
    return leave_out(c, NOT_IP)


cdef inline uint32_t unwrap(Cursor* c, uint32_t layer) noexcept nogil:
    """Any layer but IPv4 and IPv6. It moves the cursor on, or gives one of those, or ends."""
    if layer in (0x8100, 0x88A8, 0x9100):  # VLAN
        if c.size >= 4 and c.tags < 2:
            c.packet.vlans[c.tags] = be16(c.at) & 0x0FFF
            c.tags += 1
        return typed(c, 4)
    if layer == ANY_IP:
        if not c.size:
            return DONE + CUT
        return IPV4 if c.at[0] >> 4 == 4 else IPV6 if c.at[0] >> 4 == 6 else leave_out(c, NOT_IP)
    if layer in (MPLS, 0x8848):
        return read_mpls(c)
    if layer == 0x8864:  # PPPoE
        if c.size >= 8 and be16(c.at + 6) not in (0x21, 0x57):
            return leave_out(c, NOT_IP)
        return past(c, 8, ANY_IP)
    if layer <= LONGEST_802_3_FRAME or layer == LLC:
        return read_llc(c)
    if layer not in (ETHERNET, PPP, WIFI, 0x8903, 0x88E7, 0x8926, 0x893F):
        return leave_out(c, NOT_IP)

    go_beyond_version_1(c.packet)
    if layer == ETHERNET:
        return typed(c, 14)
    if layer == PPP:
        return read_ppp(c)
    if layer == WIFI:
        return read_wifi(c)
    if layer == 0x8903 or layer == 0x88E7:  # FabricPath and PBB carry a whole frame
        return past(c, 2 if layer == 0x8903 else 4, ETHERNET)
    return typed(c, 6 if layer == 0x8926 else 8)  # VN-Tag, and its standard form, the E-tag


cdef inline uint32_t read_mpls(Cursor* c) noexcept nogil:
    while skip(c, 4):
        if not (c.at - 2)[0] & 1:  # not yet the bottom of the label stack
            continue
        if c.size >= 18 and c.at[0] == 0:  # the control word of an Ethernet pseudowire
            return past(c, 4, ETHERNET)
        return ANY_IP
    return DONE + CUT


cdef inline bint is_snap(const uint8_t* at, int64_t size) noexcept nogil:
    """Whether, as far as it was captured, this is a SNAP header with an EtherType."""
    return memcmp(at, b"\xaa\xaa\x03\0\0", min(size, 5)) == 0 and (size < 6 or at[5] in (0, 0xF8))


cdef inline uint32_t read_llc(Cursor* c) noexcept nogil:
    cdef bint is_ip = c.size >= 3 and memcmp(c.at, b"\x06\x06\x03", 3) == 0
    if not (is_ip or (c.wire_size >= 8 and is_snap(c.at, c.size))):
        return leave_out(c, NOT_IP)
    go_beyond_version_1(c.packet)
    return past(c, 3, ANY_IP) if is_ip else typed(c, 8)


cdef inline uint32_t read_ppp(Cursor* c) noexcept nogil:
    """The address and control bytes may be left out, and the protocol cut to one byte."""
    if c.size and c.at[0] == 0xFF and not skip(c, 2):
        return DONE + CUT
    if not c.size:
        return DONE + CUT
    cdef uint32_t protocol = c.at[0]
    protocol = past(c, 1, protocol) if protocol & 1 else typed(c, 2)
    if protocol in (0x21, 0x57):
        return ANY_IP
    if protocol in (0x281, 0x283):
        return MPLS
    return protocol if protocol >= DONE else leave_out(c, NOT_IP)


cdef inline uint32_t read_wifi(Cursor* c) noexcept nogil:
    if c.size < 2:
        return DONE + CUT
    cdef uint32_t kind = c.at[0], flags = c.at[1], has_qos = kind >> 7
    if kind & 0x4F != 0x08:  # anything but a data frame with a body
        return leave_out(c, NOT_IP)
    cdef int64_t header = 24 + 6 * (flags & 3 == 3) + 2 * has_qos, gap
    if c.size < header:
        return DONE + CUT
    cdef bint aggregated = has_qos and c.at[header - 2] & 0x80
    if not skip(c, header + 4 * (has_qos and flags >> 7) + 14 * aggregated):
        return DONE + CUT
    # Before the SNAP header may come a driver's padding, a mesh header, or the cipher's header of
    # a frame that the driver has decrypted. Nothing says which, but the header itself shows.
    for gap in range(0, min(c.size - 7, 22), 2):
        if is_snap(c.at + gap, 8):
            return typed(c, gap + 8)
    if flags & 0x40:
        return leave_out(c, ENCRYPTED)
    return DONE + CUT if c.size < min(c.wire_size, 10) else leave_out(c, NOT_IP)
