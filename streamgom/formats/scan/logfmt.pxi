# Lines of `name=value` pairs. The names are looked up as those of a JSON object are.

cdef bint scan_logfmt(Members* members, Row* row, Bytes at, Bytes end) noexcept nogil:
    """A line is logfmt if it starts with a pair, has two, and has more pairs than other words."""
    cdef Bytes name, equals, stop
    cdef Member* member
    cdef Span value
    cdef int64_t pairs = 0, others = 0
    cdef bint escaped
    while at < end:
        name = equals = at
        while equals < end and (is_letter(equals[0]) or is_digit(equals[0]) or equals[0] in b"_.-@#/"):
            equals += 1
        stop = find_either(equals, end, c' ', c'\t')
        if equals == name or equals == end or equals[0] != c'=':
            if not pairs:
                return False
            others += name < stop
        else:
            value, escaped = Span(equals + 1, stop), False
            if value.start < end and value.start[0] == c'"':
                stop = find_quote_stop(value.start + 1, end)
                while stop < end and stop[0] == c'\\':
                    stop, escaped = find_quote_stop(stop + 2, end), True
                if stop >= end:
                    return False
                value = Span(value.start + 1, stop)
            member = place_of(members, 0, name, equals - name)
            if member.parent >= 0:
                keep_member(row, member, value, escaped)
            pairs += 1
        at = skip_spaces(stop + 1, end)
    return pairs > max(others, 1)
