# One TCP connection, and what a packet does to it. The states and their rules are in states.py.
#
# Sequence numbers are kept relative to a side's SYN, in 64 bits, so they do not wrap: the SYN is
# number 0 and the first byte number 1. `Connection` is stored in checkpoints as it lies in memory.

from libc.stdint cimport int32_t, int64_t, uint8_t, uint32_t
from libc.string cimport memmove

from streamgom.formats.packets._segment cimport ZERO_WINDOW, Segment


cdef enum State:
    INACTIVE, SYN_SENT, PARTIAL, ESTABLISHED, CLOSED, CLOSED_PARTIAL, RESET, RESET_AFTER_FIN


cdef enum Kind:
    EMPTY, ACK, DATA, DATA_ACK, SYN, SYN_ACK, FIN, RST


cdef enum:
    FIN_FLAG = 1
    SYN_FLAG = 2
    RST_FLAG = 4
    ACK_FLAG = 16
    HISTORY_SIZE = 64
    MOST_ISLANDS = 4
    # A SYN or RST numbered further than this from the stream is no part of it.
    PLAUSIBLE_JUMP = 1 << 20


cdef struct Range:
    int64_t start
    int64_t stop


cdef struct Tally:  # begins again with each row
    int64_t packets
    int64_t ip_bytes
    uint32_t last_numbers[3]  # of the latest SYN, FIN and RST in the history
    uint32_t gaps
    uint32_t retransmissions
    uint32_t zero_windows
    uint32_t letters  # a bit for each class of packet in the history
    uint32_t unused


cdef struct Side:
    Tally tally
    int64_t sent
    int64_t acknowledged
    int64_t delivered  # everything below was seen, or given up as a gap
    Range islands[MOST_ISLANDS]  # what was seen beyond that
    int64_t reported  # bytes that earlier rows of this connection counted
    uint32_t initial
    uint8_t state
    uint8_t numbered  # whether `initial` is known
    uint8_t sent_fin
    uint8_t island_count


cdef struct Connection:
    int64_t start
    int64_t end
    int64_t active_until
    int64_t ordinal
    Side sides[2]  # the originator and the responder
    char history[HISTORY_SIZE]
    uint32_t history_length
    uint8_t originator  # which of the key's two endpoints
    uint8_t was_established
    uint8_t interactive
    uint8_t is_dns


cdef inline Kind kind_of(const Segment* segment) noexcept nogil:
    cdef uint32_t flags = segment.payload_and_flags, acknowledges = flags & ACK_FLAG != 0
    if not flags & (FIN_FLAG | SYN_FLAG | RST_FLAG):
        return <Kind>((DATA if flags >> 8 else EMPTY) + acknowledges)
    return RST if flags & RST_FLAG else FIN if flags & FIN_FLAG else <Kind>(SYN + acknowledges)


cdef inline int64_t size_of(const Side* side) noexcept nogil:
    """Sequence space, less the SYN and the FIN."""
    return max(max(side.sent, side.acknowledged) - 1 - side.sent_fin, 0)


cdef inline bint is_over(const Connection* c) noexcept nogil:
    cdef uint8_t first = c.sides[0].state, second = c.sides[1].state
    return max(first, second) >= RESET or min(first, second) >= CLOSED


cdef inline bint is_settled(const Connection* c) noexcept nogil:
    """Over, and with no FIN that its sender would still repeat."""
    if max(c.sides[0].state, c.sides[1].state) >= RESET:
        return True
    return (
        is_over(c)
        and c.sides[0].acknowledged >= c.sides[0].sent
        and c.sides[1].acknowledged >= c.sides[1].sent
    )


cdef inline bint begins_another(
    const Connection* c, int role, Kind kind, const Segment* segment
) noexcept nogil:
    """Whether the packet belongs to a new connection on the same ports."""
    if kind != SYN and kind != SYN_ACK:
        return False
    cdef const Side* side = &c.sides[role]
    cdef uint8_t originator = c.sides[0].state
    if kind == SYN_ACK and role == 0 and originator == INACTIVE:
        return True
    if side.numbered and segment.sequence == side.initial:  # a retry, or a SYN that was overtaken
        return False
    if kind == SYN:  # but both sides may open at once
        return not (role == 1 and side.state == INACTIVE and originator == SYN_SENT)
    return originator == INACTIVE or (is_over(c) and originator != SYN_SENT)


cdef inline void take_packet(
    Connection* c, int role, Kind kind, const Segment* segment, const uint8_t* transitions
) noexcept nogil:
    cdef Side* side = &c.sides[role]
    cdef Side* peer = &c.sides[1 - role]
    side.tally.packets += 1
    side.tally.ip_bytes += segment.length_and_marks >> 8
    note_class(c, role, kind, segment)
    if segment.length_and_marks & ZERO_WINDOW and kind != RST and side.state < RESET:
        if peer.state != CLOSED and peer.state != CLOSED_PARTIAL:
            note_scaled(c, role, b"W", &side.tally.zero_windows)
    follow_sequence(c, role, kind, segment)

    cdef const uint8_t* following = transitions + 2 * (
        ((role * 8 + side.state) * 8 + peer.state) * 8 + kind
    )
    side.state, peer.state = following[0], following[1]
    c.was_established |= side.state == ESTABLISHED and peer.state == ESTABLISHED
    if segment.payload_and_flags & ACK_FLAG and kind != RST:
        follow_acknowledgement(c, 1 - role, segment.acknowledgement)


cdef inline void note(Connection* c, int role, char letter) noexcept nogil:
    """Capitals are the originator's. A full history ends in X."""
    if c.history_length < HISTORY_SIZE - 1:
        c.history[c.history_length] = letter | 32 * role
        c.history_length += 1
    else:
        c.history[HISTORY_SIZE - 1] = b"X"


cdef inline void note_scaled(Connection* c, int role, char letter, uint32_t* count) noexcept nogil:
    """Note the first occurrence, the 10th, the 100th and so on."""
    count[0] += 1
    cdef uint32_t rest = count[0]
    while rest and rest % 10 == 0:
        rest //= 10
    if rest == 1:
        note(c, role, letter)


cdef inline void note_class(
    Connection* c, int role, Kind kind, const Segment* segment
) noexcept nogil:
    """Each class is noted once a side, but a SYN, FIN or RST again if its number has changed."""
    cdef Tally* tally = &c.sides[role].tally
    cdef uint32_t flags = segment.payload_and_flags, number = segment.sequence
    cdef int slot
    if kind == EMPTY:
        return
    if kind < SYN:
        slot = 3 if kind == ACK else 4
    elif flags & FIN_FLAG and flags & RST_FLAG:
        slot = 5
    elif flags & SYN_FLAG and kind >= FIN:
        slot = 6
    else:
        slot = max(kind - SYN_ACK, 0)
        number += flags >> 8 if kind == FIN else 0
        if tally.last_numbers[slot] != number:
            tally.last_numbers[slot] = number
            tally.letters &= ~(1u << slot)
    if not tally.letters >> slot & 1:
        tally.letters |= 1u << slot
        note(c, role, <char>b"H" if kind == SYN_ACK else (<const char*>b"SFRADIQ")[slot])


cdef inline void number_from(Side* side, uint32_t initial) noexcept nogil:
    side.initial, side.numbered, side.island_count = initial, True, 0
    side.sent, side.acknowledged, side.delivered = 1, 0, 1


cdef inline int64_t relative(const Side* side, uint32_t number) noexcept nogil:
    """The reading of `number` that is nearest to where the stream has got."""
    cdef int64_t reached = max(side.sent, side.acknowledged)
    return reached + <int32_t>(number - side.initial - <uint32_t>reached)


cdef inline void follow_sequence(
    Connection* c, int role, Kind kind, const Segment* segment
) noexcept nogil:
    cdef Side* side = &c.sides[role]
    cdef uint32_t flags = segment.payload_and_flags, has_syn = flags & SYN_FLAG != 0
    cdef int64_t payload = 0 if kind == RST else flags >> 8
    if side.state == INACTIVE:
        number_from(side, segment.sequence - 1 + has_syn)
    elif kind == SYN_ACK and segment.sequence != side.initial and not size_of(side):
        number_from(side, segment.sequence)  # a second answer replaces the first
    cdef int64_t start = relative(side, segment.sequence)
    cdef int64_t stop = start + has_syn + payload + (kind == FIN)
    side.sent_fin |= kind == FIN
    if side.state >= RESET:
        return
    if (has_syn or kind == RST) and not -PLAUSIBLE_JUMP <= stop - side.sent <= PLAUSIBLE_JUMP:
        return
    if stop > side.sent:
        side.sent = stop
    elif payload:
        note_scaled(c, role, b"T", &side.tally.retransmissions)
    if stop > start and stop > side.delivered:
        cover(side, start, stop)


cdef inline void cover(Side* side, int64_t start, int64_t stop) noexcept nogil:
    """Record that these numbers were seen."""
    if start <= side.delivered:
        side.delivered = stop
        absorb_islands(side)
        return
    cdef int first = 0, after, count = side.island_count
    while first < count and side.islands[first].stop < start:
        first += 1
    after = first
    while after < count and side.islands[after].start <= stop:
        after += 1
    if first == after and count == MOST_ISLANDS:  # no room: a hole beside it is taken as filled
        first = min(first, count - 1)
        after = first + 1
    if first < after:
        start = min(start, side.islands[first].start)
        stop = max(stop, side.islands[after - 1].stop)
    memmove(&side.islands[first + 1], &side.islands[after], (count - after) * sizeof(Range))
    side.islands[first] = Range(start, stop)
    side.island_count = count + 1 - (after - first)


cdef inline void absorb_islands(Side* side) noexcept nogil:
    while side.island_count and side.islands[0].start <= side.delivered:
        side.delivered = max(side.delivered, side.islands[0].stop)
        side.island_count -= 1
        memmove(&side.islands[0], &side.islands[1], side.island_count * sizeof(Range))


cdef inline void follow_acknowledgement(Connection* c, int role, uint32_t number) noexcept nogil:
    """`role` is the side whose bytes are acknowledged. Each hole below `number` is a gap."""
    cdef Side* side = &c.sides[role]
    if side.state == INACTIVE:  # as in Zeek, a side has no bytes until it is seen
        number_from(side, number - 1)
    cdef int64_t acknowledged = relative(side, number)
    side.acknowledged = max(side.acknowledged, acknowledged)
    while side.delivered < acknowledged:
        if ESTABLISHED <= side.state <= CLOSED and ESTABLISHED <= c.sides[1 - role].state <= CLOSED:
            note_scaled(c, role, b"G", &side.tally.gaps)
        side.delivered = acknowledged
        if side.island_count:
            side.delivered = min(acknowledged, side.islands[0].start)
        absorb_islands(side)
