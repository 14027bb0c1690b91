"""Follows each key's packets: where a flow begins and ends, and the row that it leaves."""

from libc.stdint cimport int32_t, int64_t, uint8_t, uint16_t, uint32_t
from libc.stdlib cimport free, realloc
from libc.string cimport memcpy, memset, strchr

from streamgom.formats.packets._packet cimport be32
from streamgom.formats.packets._segment cimport FROM_HIGHER, KEY_TAIL, Segment
from streamgom.jobs.flows._connection cimport (
    CLOSED, HISTORY_SIZE, MOST_ISLANDS, RESET_AFTER_FIN, SYN, SYN_ACK, Connection, Kind, Side,
    Tally, begins_another, is_over, is_settled, kind_of, note, size_of, take_packet,
)
from streamgom.jobs.flows._datagrams cimport dns_deadline, take_datagram
from streamgom.model._buffers cimport address_of
from streamgom.model._strings cimport Strings, length_at, string_at, view_strings


cdef extern from "community_id.h" nogil:
    void write_community_id(const uint8_t* key, int width, int protocol, char* text)


cdef extern from "<arpa/inet.h>" nogil:
    int AF_INET6
    const char* inet_ntop(int family, const void* address, char* text, unsigned size)


cdef extern from * nogil:
    void __builtin_prefetch(const void*)


cdef enum Reason:  # as in job.py
    CLOSE, TIMEOUT, REUSE, MAX_DURATION, IDLE, OPEN


cdef enum:  # as in states.py
    SERVER_PORT = 1
    INTERACTIVE_PORT = 2
    UDP_SERVER_PORT = 4
    DNS_PORT = 8


cdef enum:
    TCP = 6
    UDP = 17
    PREFETCH_DISTANCE = 24


cdef struct Row:  # as in job.py; pairs are the originator's and the responder's
    int64_t owner
    int64_t ordinal
    int64_t start
    int64_t end
    int64_t active_until
    int64_t packets[2]
    int64_t bytes[2]
    int64_t ip_bytes[2]
    int32_t ports[2]
    int32_t vlans[2]
    uint8_t states[2]
    uint8_t no_bytes
    uint8_t aborted
    int32_t reason
    uint32_t tunnel_id
    uint16_t tunnel
    uint16_t protocol
    char history[HISTORY_SIZE]
    char community_id[32]
    char hosts[2][48]


CONNECTION_SIZE = sizeof(Connection)


cdef class Tracker:
    cdef const uint8_t* transitions
    cdef const uint8_t* ports
    cdef int64_t timeout, interactive_timeout, close_wait, datagram_timeout, max_duration
    cdef Strings keys
    cdef int64_t key_count
    cdef Row* rows
    cdef int64_t row_count, row_capacity
    cdef object kept_alive

    def __cinit__(self, keys, transitions, ports, limits):
        self.kept_alive = keys, transitions, ports
        self.keys, self.key_count = view_strings(keys), len(keys)
        self.transitions = <const uint8_t*>address_of(transitions, 2 * 8 * 8 * 8 * 2)
        self.ports = <const uint8_t*>address_of(ports, 1 << 16)
        self.timeout, self.interactive_timeout, self.close_wait = limits[:3]
        self.datagram_timeout, self.max_duration = limits[3:]
        cdef int64_t owner, length
        for owner in range(self.key_count):
            length = length_at(self.keys, owner)
            if length not in (12, 16, 22, 36, 40, 46):
                raise ValueError("the key is not that of a flow")

    def __dealloc__(self):
        free(self.rows)

    def advance(self, offsets, indices, times, segments, connections, is_open, deadlines):
        cdef int64_t count = self.key_count, total = len(indices), owner, at, row
        cdef const int64_t* offset = <const int64_t*>address_of(offsets, (count + 1) * 8)
        cdef const int64_t* index = <const int64_t*>address_of(indices, offset[count] * 8)
        cdef const int64_t* time = <const int64_t*>address_of(times, len(times) * 8)
        cdef const Segment* segment = <const Segment*>address_of(segments, len(times) * 16)
        cdef Connection* held = <Connection*>address_of(connections, count * sizeof(Connection))
        cdef const uint8_t* known = <const uint8_t*>address_of(is_open, count)
        cdef int64_t* deadline = <int64_t*>address_of(deadlines, count * 8)
        cdef bint is_new
        with nogil:
            for owner in range(count):
                if known[owner]:
                    check(held + owner)
                if self.protocol(owner) != TCP:
                    for at in range(offset[owner], offset[owner + 1]):
                        row, is_new = index[at], at == offset[owner] and not known[owner]
                        self.follow_datagram(held + owner, owner, time[row], segment + row, is_new)
                    deadline[owner] = self.datagram_deadline(held + owner)
                    continue
                if not known[owner]:
                    row = index[offset[owner]]
                    self.begin(held + owner, owner, time[row], segment + row, 0)
                for at in range(offset[owner], offset[owner + 1]):
                    row = index[min(at + PREFETCH_DISTANCE, total - 1)]
                    __builtin_prefetch(time + row)
                    __builtin_prefetch(segment + row)
                    self.follow(held + owner, owner, time[index[at]], segment + index[at])
                deadline[owner] = self.deadline(held + owner)

    def close(self, connections, int reason):
        cdef int64_t count = self.key_count, size = count * sizeof(Connection), owner
        cdef const uint8_t* held = <const uint8_t*>address_of(connections, size)
        cdef Connection c
        with nogil:
            for owner in range(count):
                memcpy(&c, held + owner * sizeof(Connection), sizeof(Connection))
                self.finish(&c, owner, CLOSE if is_over(&c) and reason != OPEN else <Reason>reason)

    def finished(self):
        return (<const char*>self.rows)[:self.row_count * sizeof(Row)] if self.row_count else b""

    cdef inline int follow(
        self, Connection* c, int64_t owner, int64_t time, const Segment* segment
    ) except -1 nogil:
        cdef Kind kind = kind_of(segment)
        cdef int sender = segment.length_and_marks & FROM_HIGHER
        cdef bint expired = time > self.deadline(c)
        if expired or (
            begins_another(c, sender ^ c.originator, kind, segment)
            and c.sides[0].tally.packets + c.sides[1].tally.packets  # not the packet that began it
        ):
            self.finish(c, owner, CLOSE if is_over(c) else TIMEOUT if expired else REUSE)
            self.begin(c, owner, time, segment, c.ordinal + 1 if time == c.start else 0)
        elif time - c.start > self.max_duration:
            self.finish(c, owner, MAX_DURATION)
            begin_next_row(c, time)
        if min(c.sides[0].state, c.sides[1].state) < CLOSED:
            c.active_until = time
        c.end = time
        take_packet(c, sender ^ c.originator, kind, segment, self.transitions)
        return 0

    cdef inline int64_t deadline(self, const Connection* c) noexcept nogil:
        if is_settled(c):
            return c.end + self.close_wait
        if c.interactive and c.was_established and not is_over(c):
            return c.end + self.interactive_timeout
        return c.end + self.timeout

    cdef void begin(
        self, Connection* c, int64_t owner, int64_t time, const Segment* segment, int64_t ordinal
    ) noexcept nogil:
        """Choose the originator from the first packet. It never changes afterwards."""
        cdef int sender = segment.length_and_marks & FROM_HIGHER
        cdef uint32_t source = self.port(owner, sender), target = self.port(owner, 1 - sender)
        cdef Kind kind = kind_of(segment)
        cdef bint answers = kind == SYN_ACK
        if kind != SYN and not answers and self.ports[source] & SERVER_PORT:
            answers = source < target or not self.ports[target] & SERVER_PORT
        memset(c, 0, sizeof(Connection))
        c.start = c.end = c.active_until = time
        c.ordinal, c.originator = ordinal, sender ^ answers
        c.interactive = self.ports[source if answers else target] & INTERACTIVE_PORT != 0
        if answers:
            note(c, 0, b"^")

    cdef int follow_datagram(
        self, Connection* c, int64_t owner, int64_t time, const Segment* segment, bint is_new
    ) except -1 nogil:
        cdef int sender = segment.length_and_marks & FROM_HIGHER
        if is_new or time > self.datagram_deadline(c):
            if not is_new:
                self.finish(c, owner, TIMEOUT)
            self.begin_datagrams(c, owner, time, sender)
        elif time - c.start > self.max_duration:
            self.finish(c, owner, MAX_DURATION)
            begin_next_row(c, time)
        c.end = c.active_until = time
        take_datagram(c, sender ^ c.originator, segment, self.protocol(owner) == UDP)
        return 0

    cdef inline int64_t datagram_deadline(self, const Connection* c) noexcept nogil:
        cdef int64_t deadline = c.end + self.datagram_timeout
        return min(deadline, dns_deadline(c)) if c.is_dns else deadline

    cdef void begin_datagrams(
        self, Connection* c, int64_t owner, int64_t time, int sender
    ) noexcept nogil:
        """The sender originates, unless only it has a server's port and does not broadcast."""
        cdef uint8_t source = self.ports[self.port(owner, sender)]
        cdef uint8_t target = self.ports[self.port(owner, 1 - sender)]
        cdef bint is_udp = self.protocol(owner) == UDP
        cdef bint answers = is_udp and source & ~target & UDP_SERVER_PORT != 0
        if answers and self.width(owner) == 4:
            answers = be32(string_at(self.keys, owner) + 4 * (1 - sender)) != 0xFFFFFFFFU
        memset(c, 0, sizeof(Connection))
        c.start, c.originator = time, sender ^ answers
        c.is_dns = is_udp and (source if answers else target) & DNS_PORT != 0
        if answers:
            note(c, 0, b"^")

    cdef inline const uint8_t* tail(self, int64_t owner) noexcept nogil:
        """The key's protocol and tunnel, or NULL for TCP outside any tunnel."""
        cdef int64_t first = 2 * self.width(owner) + 4
        if length_at(self.keys, owner) < first + KEY_TAIL:
            return NULL
        return string_at(self.keys, owner) + first + 4

    cdef inline int protocol(self, int64_t owner) noexcept nogil:
        cdef const uint8_t* tail = self.tail(owner)
        return tail[0] if tail else TCP

    cdef inline int width(self, int64_t owner) noexcept nogil:
        return 4 if length_at(self.keys, owner) < 36 else 16

    cdef inline uint32_t port(self, int64_t owner, int endpoint) noexcept nogil:
        """The VLAN ids follow the ports in the key, as endpoints 2 and 3."""
        cdef const uint8_t* at = string_at(self.keys, owner) + 2 * self.width(owner) + 2 * endpoint
        return at[0] << 8 | at[1]

    cdef int finish(self, const Connection* c, int64_t owner, Reason reason) except -1 nogil:
        cdef Row* row = self.new_row()
        cdef const uint8_t* key = string_at(self.keys, owner)
        cdef int role, endpoint, width = self.width(owner)
        cdef bint by_vlan = length_at(self.keys, owner) > 2 * width + 4
        cdef const Side* side
        row.owner, row.ordinal, row.reason = owner, c.ordinal, reason
        row.start, row.end, row.active_until = c.start, c.end, c.active_until
        for role in range(2):
            side = &c.sides[role]
            endpoint = role ^ (c.originator & 1)
            row.packets[role], row.ip_bytes[role] = side.tally.packets, side.tally.ip_bytes
            row.bytes[role] = max(size_of(side) - side.reported, 0)
            row.states[role], row.ports[role] = side.state & 7, self.port(owner, endpoint)
            row.vlans[role] = self.port(owner, 2 + role) if by_vlan else 0
            write_address(key + width * endpoint, width, row.hosts[role])
        row.no_bytes = size_of(&c.sides[0]) + size_of(&c.sides[1]) == 0
        row.aborted = is_aborted(c.history)
        memcpy(row.history, c.history, HISTORY_SIZE)
        row.protocol = self.protocol(owner)
        if self.tail(owner):
            row.tunnel, row.tunnel_id = self.tail(owner)[1], be32(self.tail(owner) + 2)
        write_community_id(key, width, row.protocol, row.community_id)
        return 0

    cdef Row* new_row(self) except NULL nogil:
        cdef Row* larger
        if self.row_count == self.row_capacity:
            self.row_capacity = max(2 * self.row_capacity, 256)
            larger = <Row*>realloc(self.rows, self.row_capacity * sizeof(Row))
            if larger == NULL:
                with gil:
                    raise MemoryError()
            self.rows = larger
        self.row_count += 1
        return <Row*>memset(self.rows + self.row_count - 1, 0, sizeof(Row))


cdef inline int check(const Connection* c) except -1 nogil:
    """These fields of a stored state are used as indices."""
    if (
        c.originator > 1
        or max(c.sides[0].state, c.sides[1].state) > RESET_AFTER_FIN
        or max(c.sides[0].island_count, c.sides[1].island_count) > MOST_ISLANDS
    ):
        with gil:
            raise ValueError("the state is not that of a TCP connection")
    return 0


cdef void begin_next_row(Connection* c, int64_t time) noexcept nogil:
    """The counts and the history begin again. The roles and the states go on."""
    cdef int role
    for role in range(2):
        c.sides[role].reported = max(c.sides[role].reported, size_of(&c.sides[role]))
        memset(&c.sides[role].tally, 0, sizeof(Tally))
    memset(c.history, 0, HISTORY_SIZE)
    c.start = c.active_until = time
    c.history_length = c.ordinal = 0


cdef bint is_aborted(const char* history) noexcept nogil:
    cdef int at = history[0] == b"^"
    if history[at] != b"S":
        return False
    # strchr also finds the zero that ends a history.
    while at < HISTORY_SIZE - 1 and strchr(b"RHAFGIQ", history[at]) == NULL:
        at += 1
    return history[at] == b"R"


cdef void write_address(const uint8_t* address, int width, char* text) noexcept nogil:
    if width == 16:
        inet_ntop(AF_INET6, address, text, 48)
        return
    cdef int part, place  # inet_ntop goes through sprintf, which would take most of a row's time
    for part in range(4):
        place = 100 if address[part] >= 100 else 10 if address[part] >= 10 else 1
        while place:
            text[0] = c'0' + address[part] // place % 10
            text += 1
            place //= 10
        text[0] = c'.' if part < 3 else 0
        text += 1


def pack_texts(rows, int64_t first, int64_t width, offsets, packed):
    cdef int64_t count = len(rows), row, length, end = 0
    if not 0 <= first <= first + width <= <int64_t>sizeof(Row):
        raise ValueError("the text lies outside the row")
    cdef const char* text = <const char*>address_of(rows, count * sizeof(Row)) + first
    cdef int32_t* offset = <int32_t*>address_of(offsets, (count + 1) * 4)
    cdef char* target = <char*>address_of(packed, count * width)
    with nogil:
        offset[0] = 0
        for row in range(count):
            length = 0
            while length < width and text[length]:
                target[end + length] = text[length]
                length += 1
            end += length
            offset[row + 1] = end
            text += sizeof(Row)
    return end
