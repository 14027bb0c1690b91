# A record's way into its slots: through envelopes and prefixes to a line, an object or a row.

cdef enum:
    # A line and the envelopes around it, as when a shipper's JSON holds a runtime's prefix.
    MOST_LAYERS = 5
    # Docker cuts a line after this many bytes.
    DOCKER_PART = 16_384

cdef struct Grammar:
    Table table
    Members members
    # In the order in which they are tried.
    Pattern* patterns
    int count
    # The format's own first pattern, or NULL.
    Pattern* main
    # The format is the user's, so it may take in an envelope.
    bint is_given
    # An object may be the event itself, and not just an envelope.
    bint takes_objects
    # An object with all of these slots is the event, whatever message it holds. Zero for none.
    uint64_t complete
    # Slots of which an event has at least one, and slots that a message takes from its envelope.
    uint64_t keys, times, inherited
    # Names in quotes, each ended by a zero byte, and then an empty one.
    const char* batch_names


cdef inline Span trim(Bytes at, Bytes end, uint8_t delimiter) noexcept nogil:
    """Without byte-order marks, colours, white space, and the zeros that truncating a log leaves."""
    while at < end and (at[0] <= c' ' or at[0] == 0xEF):
        if starts_with(at, end, b"\xef\xbb\xbf", 3):
            at += 3
        elif at[0] != 0xEF and (at[0] != delimiter or not delimiter):
            at += colour_size(at, end) or 1
        else:
            break
    return Span(at, trimmed_end(at, end))


cdef inline Bytes trimmed_end(Bytes start, Bytes end) noexcept nogil:
    while start < end:
        if before(end) <= c' ':
            end -= 1
        elif before(end) == c'm' and colour_before(start, end):
            end = colour_before(start, end)
        else:
            break
    return end


cdef int64_t colour_size(Bytes start, Bytes end) noexcept nogil:
    """Of a terminal's code such as `ESC[1;32m`, or 0."""
    cdef Bytes at = start + 2
    if not starts_with(start, end, b"\x1b[", 2):
        return 0
    while at < end and (is_digit(at[0]) or at[0] == c';'):
        at += 1
    return at + 1 - start if at < end and at[0] == c'm' else 0


cdef Bytes colour_before(Bytes start, Bytes end) noexcept nogil:
    cdef Bytes at = end - 1
    while at > start and (is_digit(before(at)) or before(at) == c';'):
        at -= 1
    return at - 2 if at - start >= 2 and colour_size(at - 2, end) else NULL


cdef inline bint is_record(Grammar* grammar, Span text) noexcept nogil:
    if text.start == text.end:
        return False
    if grammar.table.delimiter:
        return not holds_no_row(&grammar.table, text.start, text.end)
    return text.start[0] != c'#'


cdef inline Outcome scan_record(Grammar* grammar, Row* row, Span text) noexcept nogil:
    """`row` is followed by a spare row for each layer."""
    cdef Outcome outcome
    row.found, row.pattern, row.is_part = 0, -1, False
    if text.end - text.start > LONGEST_RECORD:
        return TOO_LONG
    text = trim(text.start, text.end, grammar.table.delimiter)
    if not is_record(grammar, text):
        return NOT_A_RECORD
    if grammar.table.gap:
        outcome = scan_padded(&grammar.table, row, text.start, text.end)
    elif grammar.table.delimiter:
        outcome = scan_cells(&grammar.table, row, text.start, text.end)
    else:
        outcome = scan_layer(grammar, row, text, MOST_LAYERS)
    derive_path(row, row.pattern >= 0 and grammar.patterns[row.pattern].absolute)
    return PART_OF_LINE if row.is_part else outcome


cdef inline void derive_path(Row* row, bint absolute) noexcept nogil:
    if row.found & bit(REQUEST):
        split_request(row, absolute)
    if has_value(row, QUERY):
        append_query(row)


cdef Outcome scan_layer(Grammar* grammar, Row* row, Span text, int layers) noexcept nogil:
    cdef uint8_t* spare = row.spare
    cdef Pattern* envelope = NULL
    cdef Pattern* pattern
    cdef Outcome outcome
    cdef Match match
    cdef int number
    if text.start[0] == c'{' and not is_braced_line(grammar, row, text):
        outcome = scan_json(&grammar.members, row, text.start, text.end)
        return settle_object(grammar, row, layers) if outcome == EVENT else outcome
    cdef Opening opening = opening_of(text.start, text.end)
    for number in range(grammar.count):
        pattern = grammar.patterns + number
        if not may_match(pattern, opening):
            continue
        if pattern.role == ENVELOPE or (pattern.role == PREFIX and not envelope):
            if match_line(pattern, row, text.start, text.end, &match):
                if row.found & bit(MESSAGE) and unwrap(grammar, row, layers):
                    return EVENT
                if pattern.role == ENVELOPE and holds_header(grammar, row):
                    return NOT_A_RECORD
                envelope = pattern if pattern.role == ENVELOPE and not envelope else envelope
        elif pattern.role == LINE and (grammar.is_given or not envelope):
            if match_line(pattern, row, text.start, text.end, &match):
                if makes_sense(pattern, row, &match, text.end, envelope != NULL):
                    row.pattern = number
                    return EVENT
        elif pattern.role == BY_LOOK and not envelope:
            if read_line_by_look(pattern, row, text.start, text.end):
                row.pattern = number
                return EVENT
        elif pattern.role == LOGFMT and not envelope:
            if scan_logfmt(&grammar.members, row, text.start, text.end):
                return settle_object(grammar, row, layers)
        row.found, row.spare = 0, spare
    if not envelope:
        return UNKNOWN_FORMAT
    # A filter may still want the envelope's own fields.
    match_line(envelope, row, text.start, text.end, &match)
    return FOREIGN_MESSAGE


cdef inline bint makes_sense(
    Pattern* pattern, Row* row, Match* match, Bytes end, bint in_envelope
) noexcept nogil:
    """Many a word passes for a host name. So a line that fits in part needs more to speak for it."""
    if in_envelope:
        if not match.client.start:
            return not match.doubtful
        return passes(DOTTED_HOSTS, &match.client, end)
    if match.has_stray_address and not is_address(first_entry(match.client)):
        return False
    if not (match.doubtful and pattern.time_step):
        return True
    if read_tail_by_look(pattern, row, match.after_time, end):
        return True
    return starts_with(match.after_time, end, b' "', 2) or is_address(first_entry(match.client))


cdef inline Outcome settle_object(Grammar* grammar, Row* row, int layers) noexcept nogil:
    """An object, or a line of logfmt, is an event or else the envelope of one."""
    cdef bint is_event = grammar.takes_objects and row.found & (grammar.keys or grammar.times)
    cdef bint is_part = row.found & bit(MESSAGE) and is_docker_part(row.spans[<int>MESSAGE])
    if row.found & bit(MESSAGE):
        if not grammar.complete or row.found & grammar.complete != grammar.complete:
            if unwrap(grammar, row, layers):
                row.is_part |= is_part
                return EVENT
        if not is_event and holds_header(grammar, row):
            return NOT_A_RECORD
        if not is_event:
            row.is_part |= is_part
            return FOREIGN_MESSAGE
    return EVENT if grammar.takes_objects else UNKNOWN_FORMAT


cdef inline bint holds_header(Grammar* grammar, Row* row) noexcept nogil:
    """In a log with a header, such as W3C's, that comes through the envelope too."""
    return grammar.is_given and row.found & bit(MESSAGE) and row.spans[<int>MESSAGE].start[0] == c'#'


cdef inline bint is_docker_part(Span message) noexcept nogil:
    """Shippers drop the line end, so only its size tells. Half a character grows in JSON."""
    cdef int64_t size = message.end - message.start
    if DOCKER_PART < size <= DOCKER_PART + 6:
        return memcmp(message.end - 3, b"\xef\xbf\xbd", 3) == 0
    return size == DOCKER_PART and before(message.end) != c'\n'


cdef inline bint is_braced_line(Grammar* grammar, Row* row, Span text) noexcept nogil:
    """A pasted format may itself write JSON."""
    cdef uint8_t* spare = row.spare
    cdef Match match
    cdef bint matches = grammar.main and grammar.main.steps.text[0] == c'{'
    matches = matches and match_line(grammar.main, row, text.start, text.end, &match)
    row.found, row.spare = 0, spare
    return matches


cdef bint has_envelope(Grammar* grammar, Bytes at, Bytes end) noexcept nogil:
    """Envelopes unescape nothing, so their row needs no scratch space."""
    cdef Row row
    cdef Match match
    cdef int number
    cdef Opening opening = opening_of(at, end)
    row.found, row.is_part = 0, False
    for number in range(grammar.count):
        if grammar.patterns[number].role == ENVELOPE and may_match(grammar.patterns + number, opening):
            if match_line(grammar.patterns + number, &row, at, end, &match):
                return True
    return False


cdef bint unwrap(Grammar* grammar, Row* row, int layers) noexcept nogil:
    """If the message is an event, make it this row's."""
    cdef Row* inner = row + 1
    cdef Span message = trim(row.spans[<int>MESSAGE].start, row.spans[<int>MESSAGE].end, 0)
    cdef uint64_t slots
    cdef Outcome outcome
    if layers <= 1 or message.start == message.end or holds_header(grammar, row):
        return False
    inner.found, inner.pattern, inner.spare, inner.is_part = 0, -1, row.spare, False
    outcome = scan_layer(grammar, inner, message, layers - 1)
    row.is_part |= inner.is_part
    if outcome != EVENT or (inner.pattern < 0 and not inner.found & (grammar.keys or grammar.times)):
        return False
    row.found &= grammar.inherited
    if inner.found & (bit(DATE) | bit(TIME)):
        row.found &= ~(bit(DATE) | bit(TIME))
    row.found, row.pattern, row.spare = row.found | inner.found, inner.pattern, inner.spare
    slots = inner.found
    while slots:
        row.spans[lowest_bit(slots)] = inner.spans[lowest_bit(slots)]
        slots &= slots - 1
    return True
