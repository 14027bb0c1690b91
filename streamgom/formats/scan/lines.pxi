# Log lines, read by a pattern: a list of steps, each a field and the literal text after it.

# How far a field reaches. Any field may also stand in quotes.
cpdef enum Reach:
    # To a blank or the literal's first byte.
    WORD
    # Words with commas between them, as in a forwarded-for list.
    WORDS
    # To the closing quote, the opening one being part of the literal before.
    QUOTED
    # To the literal, or to the end of the line if there is none.
    PHRASE

# What a pattern is for.
cpdef enum Role:
    LINE
    # Text around a line that nothing else looks like. What does not fit inside it is foreign.
    ENVELOPE
    # Text that may stand before a line, or may be the start of one.
    PREFIX
    # These have a reader of their own, and no steps to follow.
    BY_LOOK
    LOGFMT

cdef enum:
    LOOKS = 8

cdef struct Step:
    uint64_t slots
    Reach reach
    # A field that fails `check` ends the match. One that fails `usual` only raises doubt.
    Check check, usual
    Escape escape
    # Spaces before the field are padding.
    bint padded
    # How many blanks a word holds, as `10/Oct/2000:13:55:36 -0700` holds one.
    int blanks
    uint8_t blank
    # The literal: its text and size, and a bit for each of its first 16 bytes.
    Bytes text
    int64_t size
    uint32_t mask

cdef struct Pattern:
    Step* steps
    int count
    # A line matches once this many steps have. The rest may be cut off or differ.
    int needed
    # Requests name the scheme and host, which are no part of the path.
    bint absolute
    Role role
    # For Combined and its kin: the step that reads the time, from 1, and the slots of each field
    # that can be known by its look.
    int time_step
    uint64_t looks[LOOKS]
    Bytes openings

# How a line's first two words start, as text/openings.py has it. The second may be unknown, or -1.
cdef struct Opening:
    int first, second

# What a match found out, beside the fields.
cdef struct Match:
    # The line differs from the pattern in a part that is not needed.
    bint doubtful
    # A field before the time is an address, where it should be a user's name.
    bint has_stray_address
    Span client
    Bytes after_time


cdef inline Opening opening_of(Bytes at, Bytes end) noexcept nogil:
    cdef Bytes second = find_either(at, end, c' ', c' ') + 1
    cdef Opening opening = Opening(0 if is_iso_date(Span(at, end)) else at[0], -1)
    # In quotes or in a list, a space does not end the first field.
    if second < end and at[0] != c'"' and before(second - 1) != c',':
        opening.second = 0 if is_iso_date(Span(second, end)) else second[0]
    return opening


cdef inline bint may_match(Pattern* pattern, Opening opening) noexcept nogil:
    return pattern.openings[opening.first] & 1 and (opening.second < 0 or pattern.openings[opening.second] & 2)


cdef inline bint match_line(
    Pattern* pattern, Row* row, Bytes at, Bytes end, Match* match
) noexcept nogil:
    cdef Step* step = pattern.steps
    cdef Span value
    cdef Bytes start
    cdef bint escaped
    cdef int done
    match.doubtful, match.has_stray_address, match.client.start = False, False, NULL
    for done in range(1, pattern.count + 1):
        start = at = skip_spaces(at, end) if step.padded else at
        escaped = False
        if step.reach == QUOTED:
            value = Span(at, closing_quote(step, at, end, &escaped))
            at = value.end
        else:
            at = read_field(step, at, end, &value, &escaped)
        if step.check != ANYTHING:
            if not passes(step.check, &value, end):
                match.doubtful = True
                return done > pattern.needed
            if ADDRESSES <= step.check <= SOCKET and not match.client.start:
                match.client = value
            row.is_part |= step.check == PART_TAG and value.start[0] == c'P'
        if done == pattern.time_step:
            match.after_time = at + 1
        elif done < pattern.time_step:
            match.has_stray_address |= not is_usual(step, value, end)
        elif pattern.time_step:
            match.doubtful |= value.start != start or not is_usual(step, value, end)
        if step.slots:
            if step.escape == VERBATIM or (step.escape == BACKSLASHES and not escaped):
                keep(row, step.slots, value.start, value.end)
            else:
                keep_unescaped(row, step.slots, value, step.escape)
        if literal_follows(step, at, end):
            at += step.size
        elif done < pattern.needed:
            return False
        elif done == pattern.needed and (at == end or at[0] != step.text[0]):
            return False
        else:
            match.doubtful |= not ends_line(step, at, end, done == pattern.count)
            at = after_extra_fields(step, at, end)
            if not at:
                return True
        step += 1
    return True


cdef inline bint is_usual(Step* step, Span value, Bytes end) noexcept nogil:
    return step.usual == ANYTHING or passes(step.usual, &value, end)


cdef inline bint ends_line(Step* step, Bytes stop, Bytes end, bint last) noexcept nogil:
    """Whether the field ends at `stop`, and nothing that is wanted comes after it."""
    if step.reach != QUOTED:
        return stop == end
    return stop < end and stop[0] == c'"' and (stop + 1 == end or (last and stop[1] == step.blank))


cdef inline bint literal_follows(Step* step, Bytes at, Bytes end) noexcept nogil:
    if end - at < step.size or differing_16(at, step.text) & step.mask:
        return False
    return step.size <= 16 or memcmp(at, step.text, step.size) == 0


cdef inline Bytes read_field(
    Step* step, Bytes at, Bytes end, Span* value, bint* escaped
) noexcept nogil:
    """Read a field that the pattern does not put in quotes, and return what follows it."""
    cdef Bytes stop
    cdef uint8_t first = step.text[0] if step.size else step.blank
    cdef int blanks = step.blanks
    if at[0] == c'"' and at < end and first != c'"':
        stop = find_either(at + 1, end, c'"', c'"')
        if stop < end and (stop + 1 == end or stop[1] == first):
            value[0] = Span(at + 1, stop)
            return stop + 1
    if step.reach == PHRASE:
        stop = find_either(at, end, first, first) if step.size else end
        while stop < end and not literal_follows(step, stop, end):
            stop = find_either(stop + 1, end, first, first)
    else:
        stop = find_either(at, end, first, step.blank)
        while blanks and stop < end and stop[0] == step.blank:
            stop = find_either(stop + 1, end, first, step.blank)
            blanks -= 1
        while step.reach == WORDS and at < stop < end and before(stop) == c',' and stop[0] == c' ':
            stop = find_either(stop + 1, end, first, step.blank)
    value[0] = Span(at, stop)
    escaped[0] = step.escape == BACKSLASHES and find_either(at, stop, c'\\', c'\\') < stop
    return stop


cdef inline Bytes closing_quote(Step* step, Bytes at, Bytes end, bint* escaped) noexcept nogil:
    """Old servers left quotes unescaped, so only one with the right byte after it closes."""
    cdef uint8_t after = step.text[1] if step.size > 1 else step.blank
    while True:
        at = find_quote_stop(at, end)
        if at == end:
            return end
        if at[0] == c'\\':
            escaped[0] = True
            at += 2
        elif at[1] == after or at + 1 == end or at[1] == step.blank:
            return at
        else:
            at += 1


cdef Bytes after_extra_fields(Step* step, Bytes at, Bytes end) noexcept nogil:
    """If a quoted field comes next, where it starts, past any fields that the pattern lacks."""
    if step.size < 2 or step.text[step.size - 1] != c'"':
        return NULL
    while at < end:
        at = find_either(at + 1, end, c'"', c'"')
        if at < end and before(at) == step.blank:
            return at + 1
    return NULL


cdef inline void split_request(Row* row, bint absolute) noexcept nogil:
    """Take the method and path from `GET /a?b HTTP/1.1`, unless the record gave them apart."""
    cdef Span request = row.spans[<int>REQUEST], target = request_target(request, absolute)
    cdef Bytes space = find_either(request.start, request.end, c' ', c' ')
    if request.start[0] != c'/':
        if space == request.end:
            return
        keep(row, bit(METHOD) & ~row.found, request.start, space)
    if not row.found & bit(PATH):
        keep(row, bit(PATH), target.start, target.end)
        row.found &= ~bit(QUERY)


cdef inline Span request_target(Span request, bint absolute) noexcept nogil:
    cdef Bytes at = request.start, end = request.end, stop
    # Proxies write `- - -` for a connection that carried no HTTP.
    if at[0] == c'-' and at[1] == c' ':
        return Span(at, at)
    if at[0] != c'/':
        at = min(find_either(at, end, c' ', c' ') + 1, end)
    if end - at >= 9 and memcmp(end - 9, b" HTTP/", 6) == 0:
        end -= 9
    elif end - at >= 7 and memcmp(end - 7, b" HTTP/", 6) == 0:
        end -= 7
    if absolute and starts_with(at, end, b"http", 4):
        stop = find_either(at, end, c'/', c'/')
        at = find_either(stop + 2, end, c'/', c'/') if starts_with(stop, end, b"//", 2) else at
    return Span(at, end)


cdef void append_query(Row* row) noexcept nogil:
    cdef Span path = row.spans[<int>PATH], query = row.spans[<int>QUERY]
    if has_value(row, PATH) and find_either(path.start, path.end, c'?', c'?') == path.end:
        query.start += query.start[0] == c'?'
        row.spans[<int>PATH] = join(row, path, c'?', query)
