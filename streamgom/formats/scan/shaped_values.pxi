# What the short cut does with a value once it has found the first byte that could end it.

cdef inline uint64_t whole_numbers(Part* part, Values* values, uint64_t records) noexcept nogil:
    """A column of whole numbers tests the digits itself, so they are not tested twice."""
    cdef uint64_t whole = starting_between(values, c'0', c'0') & sized_between(values, 1, 1)
    cdef uint64_t rest = records & starting_between(values, c'1', c'9')
    cdef int64_t i
    whole |= rest
    while rest and not part.is_whole:
        i, rest = lowest_bit(rest), rest & (rest - 1)
        if read_whole(value_at(values, i)) < 0:
            whole ^= bit(i)
    return whole


cdef inline uint64_t stopped_early(Values* values, uint64_t rest, uint8_t closing) noexcept nogil:
    cdef uint64_t early = 0
    cdef int64_t i
    while rest:
        i, rest = lowest_bit(rest), rest & (rest - 1)
        early |= <uint64_t>(value_at(values, i).end[0] != closing) << i
    return early


cdef uint64_t read_again(
    Bundle* bundle, Part* part, Values* values, uint64_t records, uint64_t* escaped
) noexcept nogil:
    """Find the true end of values that are not plain. Returns those that have one."""
    cdef uint64_t rest = records
    cdef Bytes stop, end
    cdef bint has_escape
    cdef int64_t i
    while rest:
        i, rest = lowest_bit(rest), rest & (rest - 1)
        stop, end, has_escape = values.starts[i] + values.sizes[i], bundle.places.ends[i], False
        if part.syntax == JSON_OTHER:
            stop = end_of_other(part, values.starts[i], end)
        elif part.in_string:
            stop = inner_quote(stop, end, &has_escape)
        elif part.syntax == LINE_TEXT:
            stop = closing_quote(&part.step, stop, end, &has_escape)
        else:
            stop = read_string(stop, end, &has_escape)
            stop -= stop != NULL
        if stop:
            values.sizes[i] = stop - values.starts[i]
            escaped[0] |= <uint64_t>has_escape << i
        else:
            records ^= bit(i)
    return records


cdef inline Bytes end_of_other(Part* part, Bytes at, Bytes end) noexcept nogil:
    cdef Json json = Json(NULL, NULL, end, BROKEN_JSON)
    if at[0] == c'"' and (part.kept or part.in_string):
        return NULL
    return read_value(&json, at, -1, part.depth)


cdef inline Bytes inner_quote(Bytes at, Bytes end, bint* escaped) noexcept nogil:
    """In a JSON string, past the escapes that stand for ordinary characters, as `\\u0026` does."""
    cdef int code
    while True:
        at = find_string_stop(at, end)
        if at == end or at[0] != c'\\':
            return at
        code = read_hex(at + 2, end, 4) if at[1] == c'u' else -1
        if at[1] != c'/' and (code < c' ' or code == c'"' or code == c'\\'):
            return at
        at, escaped[0] = at + 2, True


cdef inline uint64_t failing(
    Bundle* bundle, Part* part, Values* values, uint64_t records, uint64_t escaped
) noexcept nogil:
    """The records whose value the general scanner might take for something else."""
    cdef uint64_t failed = 0, rest = 0
    cdef Span value
    cdef int64_t i
    if part.is_solid:
        failed = ~starting_between(values, c'$', c'z') | starting_between(values, c'\\', c'\\')
        failed &= records if part.in_string else records & ~starting_between(values, c'"', c'"')
    if part.step.reach == WORDS or part.may_be_enveloped:
        rest = records
    while rest:
        i, rest = lowest_bit(rest), rest & (rest - 1)
        value = value_at(values, i)
        if part.step.reach == WORDS and (value.start == value.end or before(value.end) == c','):
            failed |= bit(i)
        if part.may_be_enveloped and has_envelope(bundle.grammar, value.start, bundle.places.ends[i]):
            failed |= bit(i)
    if part.step.check == ANYTHING:
        return failed
    rest = records & ~sure_to_pass(part, values)
    if part.step.check == ISO_DATE:
        failed |= failing_check(ISO_DATE, bundle, values, rest)
    else:
        failed |= failing_check(part.step.check, bundle, values, rest)
    # The check is meant for the text as it is outside the string.
    return failed | rest & escaped if part.in_string else failed


cdef inline uint64_t sure_to_pass(Part* part, Values* values) noexcept nogil:
    """The usual values, known by their size and first byte alone."""
    cdef Check check = part.step.check
    if check == STAMP:
        return starting_between(values, c'0', c'9') & sized_between(values, 8, 255)
    if check == STATUS and part.is_whole:
        return sized_between(values, 3, 3)
    if check == REFERRER:
        return starting_between(values, c'h', c'h') | starting_between(values, c'-', c'-') & sized_between(values, 1, 1)
    if check == AGENT:
        return starting_between(values, c'M', c'M')
    return starting_between(values, c'-', c'-') if check == NO_ADDRESS else 0


cdef inline uint64_t failing_check(Check check, Bundle* bundle, Values* values, uint64_t rest) noexcept nogil:
    cdef uint64_t failed = 0
    cdef Span value
    cdef int64_t i
    while rest:
        i, rest = lowest_bit(rest), rest & (rest - 1)
        value = value_at(values, i)
        failed |= <uint64_t>(not passes(check, &value, bundle.places.ends[i])) << i
        set_value(values, i, value)
    return failed


cdef inline void keep_values(
    Bundle* bundle, Part* part, Found* found, uint64_t records, uint64_t odd, uint64_t escaped
) noexcept nogil:
    cdef Values* values = &found.values
    cdef uint8_t* start
    cdef int64_t i
    if part.syntax == JSON_OTHER and odd:
        records &= ~(starting_between(values, c'n', c'n') | starting_between(values, c'N', c'N'))
    found.filled |= records
    found.odd |= odd if part.syntax != JSON_OTHER else 0
    while escaped:
        i, escaped, start = lowest_bit(escaped), escaped & (escaped - 1), bundle.spare
        if values.sizes[i] > bundle.spare_end - start:
            bundle.unfit |= bit(i)
        else:
            bundle.spare = undo_backslashes(start, values.starts[i], values.starts[i] + values.sizes[i])
            set_value(values, i, Span(start, bundle.spare))


cdef inline void find_blanks(Found* found, uint64_t records, bint is_request, bint absolute) noexcept nogil:
    cdef Values* values = &found.values
    cdef uint64_t filled = found.filled & records, dashes = 0, rest = filled
    cdef int64_t i
    while rest and is_request:
        i, rest = lowest_bit(rest), rest & (rest - 1)
        set_value(values, i, request_target(value_at(values, i), absolute))
    rest = filled & sized_between(values, 0, 1)
    while rest:
        i, rest = lowest_bit(rest), rest & (rest - 1)
        filled ^= <uint64_t>is_blank(value_at(values, i)) << i
        dashes |= <uint64_t>(values.sizes[i] & (values.starts[i][0] == c'-')) << i
    found.filled, found.dashes = filled, dashes
