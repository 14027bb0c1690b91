"""Capture records to packets, and packets to events. The headers are read in _network.pxd."""

from libc.stdint cimport int32_t, int64_t, uint8_t, uint32_t, uint64_t
from libc.string cimport memcpy, memset

from streamgom.formats.packets._events cimport Selection, judge, key_length, write_event
from streamgom.formats.packets._network cimport read_frame
from streamgom.formats.packets._packet cimport BAD_TIME, EVENT, FIRST_VERSION, Cursor, Packet
from streamgom.formats.packets._segment cimport Segment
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
    uint32_t wanted
    int tunnel_depth
    const Interface* interfaces
    int64_t interface_count
    Packet* packets
    int64_t* positions
    int64_t count
    int64_t capacity


cdef int64_t FIRST_TIME = EARLIEST, LAST_TIME = LATEST


def scan(
    data, int64_t size, bint pcapng, bint swapped, int64_t longest_record, interfaces,
    uint32_t wanted, int tunnel_depth, packets, positions,
):
    cdef Scan s
    s.data, s.at, s.size = <const uint8_t*>address_of(data, size), 0, size
    s.swapped, s.longest_record = swapped, longest_record
    s.wanted, s.tunnel_depth = wanted, tunnel_depth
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
    packet.version = FIRST_VERSION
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
    cdef Cursor cursor = Cursor(
        s.data + s.at + header, captured, max(captured, wire_size), 0, s.wanted, s.tunnel_depth,
        packet,
    )
    packet.outcome = read_frame(&cursor, interface.link, s.swapped)


def fill_events(
    packets, positions, bint by_vlan, bint by_tunnel, uint32_t wanted, outcomes, key_offsets, keys,
    times, places, segments,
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
    cdef Selection selection = Selection(by_vlan, by_tunnel, wanted, FIRST_TIME, LAST_TIME)
    cdef const Packet* packet
    cdef int64_t length, key_end = 0
    if <size_t>source % 8:
        raise ValueError("the packets are not aligned")
    with nogil:
        offset[0] = 0
        for row in range(total):
            packet = <const Packet*>source + row
            outcome[row] = judge(packet, &selection)
            if outcome[row] != EVENT:
                continue
            length = key_length(packet, &selection)
            if key_end + length > key_room:
                with gil:
                    raise ValueError("the buffer for keys is too small")
            write_event(packet, &selection, key + key_end, segment + count)
            key_end += length
            time[count], place[count] = packet.time, position[row]
            count += 1
            offset[count] = key_end
    return count
