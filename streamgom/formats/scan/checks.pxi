# What a field of a line must look like, so that a pattern matches no other format's lines.

cpdef enum Check:
    ANYTHING
    NUMERAL
    NUMERAL_OR_DASH
    STAMP
    ISO_DATE
    # Three digits.
    STATUS
    # A URL, or no value.
    REFERRER
    # A user agent, or anything that ends the line.
    AGENT
    FILLED
    WHOLE_OR_DASH
    CLOCK
    VERB
    # An address with no port, or a list with one in it, or a dash.
    ADDRESSES
    # An address, a host name or a list of them.
    HOSTS
    # The same, but no name without a dot.
    DOTTED_HOSTS
    # Whatever a format of the user's calls the client, with nothing stuck to its front.
    ANY_CLIENT
    # An address and a port, of which only the address is kept.
    SOCKET
    STREAM_NAME
    # CRI's `F` or `P`. The latter marks its row as a part of a line.
    PART_TAG
    # Syslog's name of the program, with its colon.
    PROGRAM_TAG
    # What stands before a colon that is not one of a time of day.
    NO_HOUR
    # HAProxy's captured headers, of which only a forwarded-for list is kept.
    CAPTURES
    # Zeek's `(empty)` is no value.
    UNLESS_EMPTY
    # A time with no zone after it.
    BARE_STAMP
    NO_ADDRESS


cdef inline bint passes(Check check, Span* value, Bytes line_end) noexcept nogil:
    """Some checks narrow the value."""
    cdef Bytes at = value.start, end = value.end
    if check == STATUS:
        return end - at == 3 and is_digit(at[0]) & is_digit(at[1])
    if check == STAMP:
        return end - at >= 8 and is_digit(at[0])
    if check == REFERRER:
        return (at[0] == c'h') | is_blank(value[0])
    if check == AGENT:
        return (end + 1 >= line_end) | (at[0] == c'M') or is_agent(value[0])
    if check == NO_ADDRESS:
        return at[0] == c'-' or not is_address(first_entry(value[0]))
    if check == NUMERAL_OR_DASH:
        return at < end and (is_digit(at[0]) or at[0] == c'-' or at[0] == c'+')
    if check == HOSTS:
        return is_plain_name(value[0]) or is_client(value[0])
    if check == ISO_DATE:
        return is_iso_date(value[0])
    return passes_other(check, value, line_end)


cdef bint passes_other(Check check, Span* value, Bytes line_end) noexcept nogil:
    cdef Bytes at = value.start, end = value.end
    if check == NUMERAL:
        return at < end and is_digit(at[0])
    if check == FILLED:
        return at < end
    if check == WHOLE_OR_DASH:
        return is_whole_or_dash(value[0])
    if check == CLOCK:
        return is_clock(at, end)
    if check == VERB:
        return is_verb(value[0])
    if check == ADDRESSES:
        return (end - at == 1 and at[0] == c'-') or is_addresses(value[0])
    if check == DOTTED_HOSTS:
        return is_client(value[0]) and find_either(at, end, c'.', c':') < end
    if check == ANY_CLIENT:
        return find_either(at, end, c':', c'"') == end or has_no_prefix(at, end)
    if check == SOCKET:
        value.end = before_port(value[0])
        return value.end < end and (is_plain_name(value[0]) or is_address(value[0]))
    if check == BARE_STAMP:
        return end - at >= 8 and is_digit(at[0]) and find_either(at, end, c' ', c' ') == end
    if check == STREAM_NAME:
        return end - at == 6 and starts_with(at, end, b"std", 3)
    if check == PROGRAM_TAG:
        return end - at > 1 and at[0] != c'[' and before(end) == c':' and before(end - 1) != c':'
    if check == NO_HOUR:
        return end - at < 2 or not is_clock(end - 2, line_end)
    if check == CAPTURES:
        value[0] = captured_addresses(at, end)
    elif check == UNLESS_EMPTY and end - at == 7 and starts_with(at, end, b"(empty)", 7):
        value.end = at
    return True


cdef inline bint is_iso_date(Span text) noexcept nogil:
    cdef Bytes at = text.start
    return text.end - at >= 10 and is_digit(at[0]) and at[4] == c'-' and at[7] == c'-'


cdef inline bint is_clock(Bytes at, Bytes end) noexcept nogil:
    if end - at < 8 or at[2] != c':' or at[5] != c':':
        return False
    return two_digits(at) + two_digits(at + 3) + two_digits(at + 6) >= 0


cdef inline bint is_whole_or_dash(Span text) noexcept nogil:
    return text.start < text.end and (is_blank(text) or read_whole(text) >= 0)


cdef bint is_verb(Span text) noexcept nogil:
    cdef Bytes at = text.start
    while at < text.end and (c'A' <= at[0] <= c'Z' or (at[0] == c'-' and at > text.start)):
        at += 1
    return at == text.end and at - text.start >= 3


cdef inline bint is_url(Span text) noexcept nogil:
    cdef Bytes colon = find_either(text.start, text.end, c':', c' ')
    return starts_with(colon, text.end, b"://", 3)


cdef bint is_agent(Span text) noexcept nogil:
    """It starts with a product and its version, as `curl/8.5.0` does."""
    cdef Bytes slash = find_either(text.start, text.end, c'/', c':')
    if text.end - slash < 2 or slash[0] != c'/' or not is_digit(slash[1]):
        return False
    return is_letter(text.start[0]) and not starts_with(text.start, text.end, b"HTTP/", 5)


cdef inline bint is_address(Span text) noexcept nogil:
    cdef Address address
    return may_be_address(text) and parse_address(text, &address)


cdef inline bint may_be_address(Span text) noexcept nogil:
    return hex_value(text.start[0]) >= 0 or text.start[0] in b":["


cdef inline Span first_entry(Span text) noexcept nogil:
    return without_spaces(text.start, find_either(text.start, text.end, c',', c','))


cdef inline Span last_entry(Span text) noexcept nogil:
    cdef Bytes at = text.end
    while at > text.start and before(at) != c',':
        at -= 1
    return list_entry(at, text.end)


cdef bint is_addresses(Span text) noexcept nogil:
    """With a port, an address alone is a virtual host. A visitor can write a list's first entry."""
    cdef Address address
    if find_either(text.start, text.end, c',', c',') < text.end:
        return is_address(last_entry(text)) or is_address(first_entry(text))
    return may_be_address(text) and parse_address(text, &address) and address.zone.end == text.end


cdef inline bint is_plain_name(Span text) noexcept nogil:
    cdef uint8_t room[48]
    return 0 < text.end - text.start <= 48 and copy_plain_name(room, text.start, text.end - text.start)


cdef bint is_client(Span text) noexcept nogil:
    if find_either(text.start, text.end, c',', c',') < text.end:
        if not has_no_prefix(text.start, text.end):
            return False
        return is_addresses(text) or (is_name(first_entry(text)) and is_name(last_entry(text)))
    return is_plain_ipv6(text) or is_name(text) or is_address(text) or is_base64(text)


cdef bint is_name(Span text) noexcept nogil:
    """A host name or IPv4 address, perhaps masked with stars, or with a port. Or nginx's `unix:`."""
    cdef Bytes at = text.start
    cdef bint is_number = True
    while at < text.end and (is_letter(at[0]) or is_digit(at[0]) or at[0] in b".-_*" or at[0] > 127):
        is_number &= is_digit(at[0])
        at += 1
    if at == text.end:
        return at > text.start
    if is_number or is_iso_date(text):
        return False
    return at == before_port(text) or starts_with(text.start, text.end, b"unix:", 5)


cdef bint is_base64(Span text) noexcept nogil:
    """As servers write an address that they have hashed."""
    cdef Bytes at = text.start
    cdef bint has_capital = False
    while at < text.end and (is_letter(at[0]) or is_digit(at[0]) or at[0] in b"+/"):
        has_capital |= c'A' <= at[0] <= c'Z'
        at += 1
    while at < text.end and at[0] == c'=':
        at += 1
    return at == text.end and has_capital


cdef bint has_no_prefix(Bytes at, Bytes end) noexcept nogil:
    """Not so `{"log":"192.0.2.1`, nor `access.log:192.0.2.1` from grep, nor a time."""
    cdef Bytes colon
    if find_either(at, end, c'"', c'\t') < end or is_iso_date(Span(at, end)):
        return False
    end = find_either(at, end, c',', c',')
    colon = find_either(at, end, c':', c':')
    if colon == end:
        return True
    if find_either(colon + 1, end, c':', c':') < end:
        return find_either(at, colon, c'.', c'/') == colon
    return find_either(colon, end, c'.', c'.') == end


cdef Span captured_addresses(Bytes at, Bytes end) noexcept nogil:
    """Of the request's headers, as in `{a|b}`: a list of addresses, or else the last address."""
    cdef Span header, found = Span(at, at)
    at = find(at, end, c'{')
    end = find(at, end, c'}')
    while at < end:
        header = Span(at + 1, find(at + 1, end, c'|'))
        if is_addresses(header):
            found = header
            if find(header.start, header.end, c',') < header.end:
                break
        at = header.end
    return found
