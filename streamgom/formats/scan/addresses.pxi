# Who the client is: forwarded-for lists, trusted proxies, and one spelling for each address.

cdef extern from "<arpa/inet.h>" nogil:
    int inet_pton(int family, const char* text, void* address)
    enum:
        AF_INET
        AF_INET6

# IPv4 addresses are held as IPv6, after this prefix.
cdef const char* IPV4_PREFIX = b"\0\0\0\0\0\0\0\0\0\0\xff\xff"

cdef struct Address:
    uint8_t bytes[16]
    # As in `fe80::1%eth0`, with the percent sign.
    Span zone

cdef struct Networks:
    int count
    # For each network, 16 bytes of address and 16 of mask.
    Bytes bytes


cdef Bytes before_port(Span text) noexcept nogil:
    """Where a final `:123` starts, or the end."""
    cdef Bytes at = text.end
    while at > text.start and is_digit(before(at)):
        at -= 1
    return at - 1 if text.start < at < text.end and before(at) == c':' else text.end


cdef bint parse_address(Span text, Address* address) noexcept nogil:
    """Also reads `[::1]`, and drops the port from `[::1]:80` and `192.0.2.1:80`."""
    cdef char plain[48]
    cdef Bytes start = text.start, end = text.end, colon = find_either(start, end, c':', c':')
    if start < end and start[0] == c'[':
        end = before_port(text) - 1
        if end <= start or end[0] != c']':
            return False
        start += 1
    elif colon == before_port(text):
        end = colon
    address.zone = Span(find_either(start, end, c'%', c'%'), end)
    end = address.zone.start
    if not 2 <= end - start < 48 or find_either(start, end, 0, 0) < end:
        return False
    memcpy(plain, start, end - start)
    plain[end - start] = 0
    if colon < end:
        return inet_pton(AF_INET6, plain, address.bytes) == 1
    memcpy(address.bytes, IPV4_PREFIX, 12)
    return inet_pton(AF_INET, plain, address.bytes + 12) == 1


cdef Span spell_address(Row* row, Address* address) noexcept nogil:
    """Dotted IPv4, or IPv6 as RFC 5952 has it: lower case, the first longest run of zeros cut."""
    cdef uint8_t* start = row.spare
    cdef uint8_t* to = start
    cdef int i, shift, value, run = 0, longest = 1, gap = -8
    if memcmp(address.bytes, IPV4_PREFIX, 12) == 0:
        for i in range(12, 16):
            value = address.bytes[i]
            to[0] = c'0' + value // 100
            to += value >= 100
            to[0] = c'0' + value // 10 % 10
            to += value >= 10
            to[0], to[1] = c'0' + value % 10, c'.'
            to += 1 + (i < 15)
    else:
        for i in range(8):
            run = 0 if address.bytes[2 * i] or address.bytes[2 * i + 1] else run + 1
            if run > longest:
                longest, gap = run, i + 1 - run
        for i in range(8):
            if gap <= i < gap + longest:
                to[0], to[1] = c':', c':'
                to += 0 if i > gap else 1 + (i == 0)
                continue
            value = address.bytes[2 * i] << 8 | address.bytes[2 * i + 1]
            for shift in range(12, -1, -4):
                to[0] = HEX_DIGITS[(value >> shift) & 15]
                to += shift == 0 or value >> shift != 0
            to[0] = c':'
            to += i < 7
    memcpy(to, address.zone.start, address.zone.end - address.zone.start)
    row.spare = to + (address.zone.end - address.zone.start)
    return Span(start, row.spare)


cdef inline bint needs_no_respelling(Span text) noexcept nogil:
    """A quick yes for most IPv6 addresses that are spelled as they should be."""
    cdef int64_t size = text.end - text.start
    if size > 48:
        return False
    cdef uint64_t inside = bit(size) - 1, colons = between_48(text.start, c':', c':') & inside
    cdef uint64_t zeros = between_48(text.start, c'0', c'0') & inside & (colons << 1 | 1)
    cdef uint64_t gap = colons & colons >> 1, others = colons & (colons - 1)
    if (between_48(text.start, c'0', c':') | between_48(text.start, c'a', c'f')) & inside != inside:
        return False
    # One colon comes before a port. A group that starts with 0 must be just that, and stand alone.
    if not others or colons & 1 or zeros & ~(colons >> 1) or zeros & (zeros >> 2 | gap >> 1 | gap << 2):
        return False
    # `::` stands for two groups or more.
    return not gap or count_bits(colons) < 7


cdef inline bint is_plain_ipv6(Span text) noexcept nogil:
    """It needs no respelling, and has too many groups for a time of day."""
    if not needs_no_respelling(text):
        return False
    cdef uint64_t colons = between_48(text.start, c':', c':') & (bit(text.end - text.start) - 1)
    return colons & colons >> 1 or count_bits(colons) == 7


cdef bint is_trusted(Networks* trusted, Address* address) noexcept nogil:
    cdef int network, i
    cdef Bytes bytes
    for network in range(trusted.count):
        bytes = trusted.bytes + 32 * network
        for i in range(16):
            if address.bytes[i] & bytes[16 + i] != bytes[i]:
                break
        else:
            return True
    return False


cdef inline Span list_entry(Bytes start, Bytes end) noexcept nogil:
    """IIS writes a plus sign for the space after a comma."""
    return without_spaces(start + (start < end and start[0] == c'+'), end)


cdef bint walk_back(Span hops, Networks* trusted, Address* client, bint* known) noexcept nogil:
    """Move `client` leftwards through a list. False once it has gone as far as can be believed."""
    cdef Address address
    cdef Bytes start, end = hops.end
    while end > hops.start:
        start = end
        while start > hops.start and before(start) != c',':
            start -= 1
        if not parse_address(list_entry(start, end), &address):
            return False
        client[0], known[0] = address, True
        if not is_trusted(trusted, client):
            return False
        end = start - 1
    return True


cdef Span client_address(Row* row, int slot, Networks* trusted) noexcept nogil:
    """The client that a slot names, or an empty span. A host name stays as it is."""
    cdef Address address
    cdef bint known = False, further = trusted.count > 0
    cdef bint has_peer = slot == CLIENT and has_value(row, PEER)
    cdef Span text, first
    if further and has_peer:
        further = walk_back(row.spans[<int>PEER], trusted, &address, &known)
    if further and has_value(row, slot):
        further = walk_back(row.spans[slot], trusted, &address, &known)
    if further and known and has_value(row, FORWARDED_FOR):
        walk_back(row.spans[<int>FORWARDED_FOR], trusted, &address, &known)
    if known:
        return spell_address(row, &address)

    if not has_value(row, slot) and not has_peer:
        return Span(NULL, NULL)
    text = row.spans[slot if has_value(row, slot) else <int>PEER]
    first = without_spaces(text.start, find_either(text.start, text.end, c',', c','))
    if parse_address(first, &address):
        return spell_address(row, &address)
    # In a table, `Smith, John` is one client and no list.
    return first if row.pattern >= 0 else text
