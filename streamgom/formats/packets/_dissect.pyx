"""Capture records to packets, and packets to events. The headers are read in _packet.pxd."""

from libc.stdint cimport int32_t, int64_t, uint8_t, uint32_t, uint64_t
from libc.string cimport memcmp, memcpy, memset

from streamgom.formats.packets._packet cimport (
    BAD_TCP, BAD_TIME, FOREIGN, LONGEST_SEGMENT, PACKET_VERSION, TCP,
    Outcome, Packet, be16, be32, read_frame,
)
from streamgom.formats.packets._segment cimport FROM_HIGHER, ZERO_WINDOW, Segment
from streamgom.model._buffers cimport address_of

from streamgom.model.events import EARLIEST, LATEST


cdef extern from *:
    ctypedef unsigned long long uint128_t "unsigned __int128"
    uint32_t __builtin_bswap32(uint32_t) nogil


cdef enum Stop:  # as in framing.py
    STARVED, FULL, DESCRIPTION, DAMAGED


cdef enum:  # pcapng's block types
    INTERFACE_BLOCK = 1
    OLD_PACKET_BLOCK = 2
    SIMPLE_PACKET_BLOCK = 3
    PACKET_BLOCK = 6
    SECTION_BLOCK = 0x0A0D0D0A


cdef struct Interface:
    int64_t link
    int64_t ticks_per_second
    int64_t offset_seconds


cdef struct Scan:
    const uint8_t* data
    int64_t at
    int64_t size
    int64_t longest_record
    bint swapped
    const Interface* interfaces
    int64_t interface_count
    Packet* packets
    int64_t* positions
    int64_t count
    int64_t capacity


cdef int64_t FIRST_TIME = EARLIEST, LAST_TIME = LATEST


def scan(
    data, int64_t size, bint pcapng, bint swapped, int64_t longest_record, interfaces,
    packets, positions,
):
    cdef Scan s
    s.data, s.at, s.size = <const uint8_t*>address_of(data, size), 0, size
    s.swapped, s.longest_record = swapped, longest_record
    s.interface_count, s.count, s.capacity = len(interfaces), 0, len(positions)
    s.interfaces = <const Interface*>address_of(
        interfaces, max(s.interface_count, not pcapng) * sizeof(Interface)
    )
    s.packets = <Packet*>address_of(packets, s.capacity * sizeof(Packet))
    s.positions = <int64_t*>address_of(positions, s.capacity * sizeof(int64_t))
    cdef Stop stop
    with nogil:
        stop = scan_pcapng(&s) if pcapng else scan_pcap(&s)
    return s.count, s.at, <int>stop


cdef inline uint32_t word(const Scan* s, int64_t offset) noexcept nogil:
    cdef uint32_t value
    memcpy(&value, s.data + s.at + offset, 4)
    return __builtin_bswap32(value) if s.swapped else value


cdef Stop scan_pcap(Scan* s) noexcept nogil:
    cdef int64_t captured
    cdef uint64_t ticks
    while s.at + 16 <= s.size:
        captured = word(s, 8)
        if captured > s.longest_record:
            return DAMAGED
        if s.at + 16 + captured > s.size:
            break
        if s.count == s.capacity:
            return FULL
        ticks = word(s, 0) * <uint64_t>s.interfaces.ticks_per_second + word(s, 4)
        add_frame(s, s.interfaces, ticks, 16, captured, word(s, 12))
        s.at += 16 + captured
    return STARVED


cdef Stop scan_pcapng(Scan* s) noexcept nogil:
    cdef uint32_t kind, number
    cdef int64_t length
    cdef uint64_t ticks
    while s.at + 12 <= s.size:
        kind, length = word(s, 0), word(s, 4)
        if kind == SECTION_BLOCK:  # it may change the byte order, so its length is not yet known
            return DESCRIPTION
        if length < 12 or length % 4 or length > s.longest_record:
            return DAMAGED
        if s.at + length > s.size:
            break
        if word(s, length - 4) != length:
            return DAMAGED
        if kind == INTERFACE_BLOCK:
            return DESCRIPTION
        if s.count == s.capacity:
            return FULL
        if kind == SIMPLE_PACKET_BLOCK:
            next_packet(s).outcome = BAD_TIME
        elif kind in (PACKET_BLOCK, OLD_PACKET_BLOCK):
            if length < 32 or word(s, 20) > length - 32:
                return DAMAGED
            number = word(s, 8)
            if kind == OLD_PACKET_BLOCK:  # two bytes of interface, then two of a drop count
                number = number >> 16 if s.swapped else number & 0xFFFF
            if number >= s.interface_count:
                return DAMAGED
            ticks = <uint64_t>word(s, 12) << 32 | word(s, 16)
            add_frame(s, s.interfaces + number, ticks, 28, word(s, 20), word(s, 24))
        s.at += length
    return STARVED


cdef inline Packet* next_packet(Scan* s) noexcept nogil:
    cdef Packet* packet = s.packets + s.count
    memset(packet, 0, sizeof(Packet))
    packet.version = PACKET_VERSION
    s.positions[s.count] = s.at
    s.count += 1
    return packet


cdef inline void add_frame(
    Scan* s, const Interface* interface, uint64_t ticks, int64_t header, int64_t captured,
    int64_t wire_size,
) noexcept nogil:
    cdef Packet* packet = next_packet(s)
    cdef uint128_t micros
    if interface.ticks_per_second == 1_000_000:
        micros = ticks
    elif interface.ticks_per_second == 1_000_000_000:
        micros = ticks // 1000
    else:
        micros = <uint128_t>ticks * 1_000_000 // <uint64_t>interface.ticks_per_second
    cdef int64_t time = <int64_t>min(micros, <uint128_t>1 << 62)
    time += interface.offset_seconds * 1_000_000
    if not FIRST_TIME <= time <= LAST_TIME:
        packet.outcome = BAD_TIME
        return
    packet.time = time
    packet.outcome = read_frame(s.data + s.at + header, captured, wire_size, interface.link, packet)


def fill_events(
    packets, positions, bint by_vlan, outcomes, key_offsets, keys, times, places, segments
):
    cdef int64_t total = len(positions), count = 0, row
    cdef const uint8_t* source = <const uint8_t*>address_of(packets, total * sizeof(Packet))
    cdef const int64_t* position = <const int64_t*>address_of(positions, total * 8)
    cdef uint8_t* outcome = <uint8_t*>address_of(outcomes, total)
    cdef int32_t* offset = <int32_t*>address_of(key_offsets, (total + 1) * 4)
    cdef int64_t key_room = len(keys)
    cdef uint8_t* key = <uint8_t*>address_of(keys, key_room)
    cdef int64_t* time = <int64_t*>address_of(times, total * 8)
    cdef int64_t* place = <int64_t*>address_of(places, total * 8)
    cdef Segment* segment = <Segment*>address_of(segments, total * sizeof(Segment))
    cdef Packet packet
    cdef int64_t key_length, key_end = 0
    with nogil:
        offset[0] = 0
        for row in range(total):
            memcpy(&packet, source + row * sizeof(Packet), sizeof(Packet))
            outcome[row] = judge(&packet)
            if outcome[row] != TCP:
                continue
            key_length = 2 * packet.address_length + (8 if by_vlan else 4)
            if key_end + key_length > key_room:
                with gil:
                    raise ValueError("the buffer for keys is too small")
            write_event(&packet, by_vlan, key + key_end, segment + count)
            key_end += key_length
            time[count], place[count] = packet.time, position[row]
            count += 1
            offset[count] = key_end
    return count


cdef inline Outcome judge(const Packet* packet) noexcept nogil:
    """A packet may come from a topic, so nothing in it is taken on trust."""
    if packet.version != PACKET_VERSION or packet.outcome > FOREIGN:
        return FOREIGN
    if packet.outcome != TCP:
        return <Outcome>packet.outcome
    if packet.address_length not in (4, 16):
        return FOREIGN
    if max(packet.tcp_length, packet.ip_length) > LONGEST_SEGMENT:
        return FOREIGN
    if not FIRST_TIME <= packet.time <= LAST_TIME:
        return BAD_TIME
    return TCP if 20 <= header_length(packet) <= packet.tcp_length else BAD_TCP


cdef inline uint32_t header_length(const Packet* packet) noexcept nogil:
    return (packet.tcp[12] >> 4) * 4


cdef inline void write_event(
    const Packet* packet, bint by_vlan, uint8_t* key, Segment* segment
) noexcept nogil:
    cdef int64_t order, tag, width = packet.address_length
    if width == 4:
        order = <int64_t>be32(packet.source) - <int64_t>be32(packet.destination)
    else:
        order = memcmp(packet.source, packet.destination, 16)
    cdef int higher = order > 0 if order else be16(packet.tcp) > be16(packet.tcp + 2)
    if width == 4:  # a copy of a known size is one instruction
        memcpy(key + 4 * higher, packet.source, 4)
        memcpy(key + 4 * (1 - higher), packet.destination, 4)
    else:
        memcpy(key + 16 * higher, packet.source, 16)
        memcpy(key + 16 * (1 - higher), packet.destination, 16)
    key += 2 * width
    memcpy(key + 2 * higher, packet.tcp, 2)
    memcpy(key + 2 * (1 - higher), packet.tcp + 2, 2)
    for tag in range(2 if by_vlan else 0):
        key[4 + 2 * tag], key[5 + 2 * tag] = packet.vlans[tag] >> 8, packet.vlans[tag] & 0xFF
    segment.sequence, segment.acknowledgement = be32(packet.tcp + 4), be32(packet.tcp + 8)
    segment.payload_and_flags = (packet.tcp_length - header_length(packet)) << 8 | packet.tcp[13]
    segment.length_and_marks = (
        packet.ip_length << 8
        | (FROM_HIGHER if higher else 0)
        | (0 if be16(packet.tcp + 14) else ZERO_WINDOW)
    )
