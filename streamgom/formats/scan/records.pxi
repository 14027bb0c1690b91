# A record's way into its slots: through envelopes and prefixes to a line, an object or a row.

cdef enum:
    # Envelopes around a line, as when a shipper's JSON holds a container runtime's prefix.
    MOST_LAYERS = 4

cdef struct Grammar:
    Table table
    Members members
    # Line patterns. Those from `prefixes` on only find the message after a prefix.
    Pattern* patterns
    int count, prefixes
    # An object may be the event itself, and not just an envelope.
    bint takes_objects
    # An object with all of these slots is the event, whatever message it holds. Zero for none.
    uint64_t complete
    # Slots of which an event has at least one, and slots that a message takes from its envelope.
    uint64_t keys, inherited


cdef inline Span trim(Bytes at, Bytes end, uint8_t delimiter) noexcept nogil:
    """Without byte-order marks, white space, and the zeros that truncating a live log leaves."""
    while at < end and (at[0] <= c' ' or at[0] == 0xEF):
        if starts_with(at, end, b"\xef\xbb\xbf", 3):
            at += 3
        elif at[0] != 0xEF and (at[0] != delimiter or not delimiter):
            at += 1
        else:
            break
    while at < end and before(end) <= c' ':
        end -= 1
    return Span(at, end)


cdef inline bint is_record(Grammar* grammar, Span text) noexcept nogil:
    if text.start == text.end:
        return False
    if grammar.table.delimiter:
        return not holds_no_row(&grammar.table, text.start, text.end)
    return text.start[0] != c'#'


cdef inline Outcome scan_record(Grammar* grammar, Row* row, Span text) noexcept nogil:
    """`row` is followed by a spare row for each layer."""
    cdef Outcome outcome
    row.found, row.pattern = 0, -1
    if text.end - text.start > LONGEST_RECORD:
        return TOO_LONG
    text = trim(text.start, text.end, grammar.table.delimiter)
    if not is_record(grammar, text):
        return NOT_A_RECORD
    if grammar.table.delimiter:
        outcome = scan_cells(&grammar.table, row, text.start, text.end)
    else:
        outcome = scan_layer(grammar, row, text, MOST_LAYERS)
    derive_path(row, row.pattern >= 0 and grammar.patterns[row.pattern].absolute)
    return outcome


cdef inline void derive_path(Row* row, bint absolute) noexcept nogil:
    if row.found & bit(REQUEST):
        split_request(row, absolute)
    if has_value(row, QUERY):
        append_query(row)


cdef Outcome scan_layer(Grammar* grammar, Row* row, Span text, int layers) noexcept nogil:
    cdef uint8_t* spare = row.spare
    cdef Outcome outcome
    cdef int number
    if text.start[0] == c'{' and not is_braced_line(grammar, row, text):
        outcome = scan_json(&grammar.members, row, text.start, text.end)
        if outcome != EVENT:
            return outcome
        if row.found & bit(MESSAGE):
            if not grammar.complete or row.found & grammar.complete != grammar.complete:
                if unwrap(grammar, row, layers):
                    return EVENT
            if not (grammar.takes_objects and row.found & grammar.keys):
                return FOREIGN_MESSAGE
        return EVENT if grammar.takes_objects else UNKNOWN_FORMAT
    for number in range(grammar.count):
        if match_line(grammar.patterns + number, row, text.start, text.end):
            if number < grammar.prefixes:
                row.pattern = number
                return EVENT
            if row.found & bit(MESSAGE) and unwrap(grammar, row, layers):
                return EVENT
            # Only a prefix with fields of its own is sure to be one.
            if row.found & ~bit(MESSAGE):
                return FOREIGN_MESSAGE
        row.found, row.spare = 0, spare
    return UNKNOWN_FORMAT


cdef inline bint is_braced_line(Grammar* grammar, Row* row, Span text) noexcept nogil:
    """A pasted format may itself write JSON."""
    cdef uint8_t* spare = row.spare
    cdef bint matches = grammar.prefixes and grammar.patterns.steps.text[0] == c'{'
    matches = matches and match_line(grammar.patterns, row, text.start, text.end)
    row.found, row.spare = 0, spare
    return matches


cdef bint unwrap(Grammar* grammar, Row* row, int layers) noexcept nogil:
    """If the message is an event, make it this row's."""
    cdef Row* inner = row + 1
    cdef Span message = trim(row.spans[<int>MESSAGE].start, row.spans[<int>MESSAGE].end, 0)
    cdef uint64_t slots
    if layers <= 1 or message.start == message.end:
        return False
    inner.found, inner.pattern, inner.spare = 0, -1, row.spare
    if scan_layer(grammar, inner, message, layers - 1) != EVENT:
        return False
    if inner.pattern < 0 and not inner.found & grammar.keys:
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
