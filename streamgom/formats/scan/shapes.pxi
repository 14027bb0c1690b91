# The short cut for records of the usual shape. It takes a bundle of records through one field after
# another, in tight loops, and leaves to the general scanner each record with anything unusual in
# it, such as an escape. So it never decides what that scanner would decide otherwise.

cdef extern from "_fields.h" nogil:
    ctypedef struct Field:
        bint quoted, spaced
        int64_t lead
        Bytes literal
        int64_t size
        Bytes ahead
        int64_t pace
    uint64_t read_fields(Field* field, Bytes* cursors, Bytes* ends, Bytes* spans, int count)

cdef enum:
    # A set of a bundle's records is a word with a bit for each.
    BUNDLE = 64

# A value, and the literal text after it.
cdef struct Part:
    Step step
    # The column that takes the value, or -1.
    int column
    bint needed, is_request, is_host, may_end, has_pairs
    int depth
    # Its value in each record of the bundle, and the records in which that is blank.
    Span* values
    uint64_t blanks

cdef struct Shape:
    Part* parts
    int count
    bint is_json, absolute
    # The pattern that it is the shape of, or -1.
    int pattern
    # Set if a line in an envelope could have the shape too.
    Grammar* envelopes

cdef struct Bundle:
    int count
    Bytes cursors[BUNDLE]
    Bytes ends[BUNDLE]
    # The records that do not have the shape, and the lines that ended before their last field.
    uint64_t unfit, ended


cdef inline uint64_t first_bits(int count) noexcept nogil:
    return bit(count) - 1 if count < BUNDLE else ~<uint64_t>0


cdef uint64_t match_bundle(
    Shape* shape, Span buffer, const int64_t* starts, const int64_t* ends, int count
) noexcept nogil:
    """Find each part's values in these records, and return those that do not fit."""
    cdef Bundle bundle
    cdef Field field
    cdef Part* part
    cdef uint64_t strays
    cdef int64_t i
    open_bundle(&bundle, shape, buffer, starts, ends, count)
    field.ahead, field.lead = buffer.start + ends[count - 1], shape.is_json
    field.pace = (ends[count - 1] - starts[0]) // (count * shape.count) + 1
    for i in range(shape.count):
        part = shape.parts + i
        field.quoted, field.spaced = part.step.reach == QUOTED, part.step.blank != c' '
        field.literal, field.size = part.step.text, part.step.size
        strays = read_fields(&field, bundle.cursors, bundle.ends, <Bytes*>part.values, count)
        strays |= long_literal_strays(&bundle, part, strays)
        if not shape.is_json:
            settle_line_part(&bundle, part, strays, i + 1 == shape.count)
        elif i:
            settle_json_part(&bundle, part, strays)
        else:
            settle_json_opening(&bundle, part, strays)
        if bundle.unfit == first_bits(count):
            return bundle.unfit
        if part.column >= 0:
            find_blanks(&bundle, part, shape.absolute)
        field.ahead += count * field.pace
    for i in range(count if shape.is_json else 0):
        if bundle.cursors[i] != bundle.ends[i]:
            bundle.unfit |= bit(i)
    return bundle.unfit


cdef inline void open_bundle(
    Bundle* bundle, Shape* shape, Span buffer, const int64_t* starts, const int64_t* ends, int count
) noexcept nogil:
    cdef Bytes nothing = shape.parts.step.text, last = buffer.end - PADDING
    cdef bint is_json = shape.is_json
    cdef Span text
    cdef int64_t i
    bundle.count, bundle.unfit, bundle.ended = count, 0, 0
    for i in range(count):
        text = Span(buffer.start + starts[i], buffer.start + ends[i])
        if text.end >= last or text.end - text.start > LONGEST_RECORD:
            text = Span(nothing, nothing)
        text = trim(text.start, text.end, 0)
        if text.start == text.end or text.start[0] == c'#' or (text.start[0] == c'{') != is_json:
            bundle.unfit |= bit(i)
        bundle.cursors[i], bundle.ends[i] = text.start, text.end
    for i in range(count if shape.envelopes else 0):
        if not bundle.unfit & bit(i) and has_envelope(shape.envelopes, bundle.cursors[i], bundle.ends[i]):
            bundle.unfit |= bit(i)


cdef inline uint64_t long_literal_strays(Bundle* bundle, Part* part, uint64_t strays) noexcept nogil:
    cdef int64_t i
    for i in range(bundle.count if part.step.size > 16 else 0):
        if not strays & bit(i) and memcmp(part.values[i].end, part.step.text, part.step.size):
            bundle.cursors[i] = bundle.ends[i]
            strays |= bit(i)
    return strays


cdef inline void find_blanks(Bundle* bundle, Part* part, bint absolute) noexcept nogil:
    cdef Span* values = part.values
    cdef uint64_t blanks = 0
    cdef int64_t i
    for i in range(bundle.count if part.is_request else 0):
        values[i] = request_target(values[i], absolute)
    for i in reversed(range(bundle.count)):
        blanks = 2 * blanks + is_blank(values[i])
    part.blanks = blanks
    if part.needed:
        bundle.unfit |= blanks


cdef inline void settle_line_part(
    Bundle* bundle, Part* part, uint64_t strays, bint last
) noexcept nogil:
    cdef Step step = part.step
    cdef Span* values = part.values
    cdef uint64_t failed = 0 if part.may_end else strays, closing = strays
    cdef int64_t i
    # Only a literal of some length shows by itself that the field ends there.
    if step.size <= (step.reach == QUOTED):
        closing = first_bits(bundle.count)
    while closing:
        i = lowest_bit(closing)
        closing &= closing - 1
        if not ends_line(&step, values[i].end, bundle.ends[i], last):
            failed |= bit(i)
    for i in range(bundle.count if step.reach == WORDS else 0):
        if values[i].start == values[i].end or before(values[i].end) == c',':
            failed |= bit(i)
    # With the check a constant, each of the usual ones compiles to a loop of its own.
    if step.check == STAMP:
        failed |= failing(STAMP, bundle, values)
    elif step.check == STATUS:
        failed |= failing(STATUS, bundle, values)
    elif step.check == REFERRER:
        failed |= failing(REFERRER, bundle, values)
    elif step.check == AGENT:
        failed |= failing(AGENT, bundle, values)
    elif step.check == NO_ADDRESS:
        failed |= failing(NO_ADDRESS, bundle, values)
    elif step.check != ANYTHING:
        failed |= failing(step.check, bundle, values)
    bundle.unfit |= failed & ~bundle.ended
    bundle.ended |= strays


cdef inline uint64_t failing(Check check, Bundle* bundle, Span* values) noexcept nogil:
    cdef uint64_t failed = 0
    cdef int64_t i
    for i in reversed(range(bundle.count)):
        failed = 2 * failed + (not passes(check, values + i, bundle.ends[i]))
    return failed


cdef inline void settle_json_opening(Bundle* bundle, Part* part, uint64_t strays) noexcept nogil:
    """The first part is only the text before the first value."""
    cdef int64_t i
    for i in range(bundle.count):
        if part.values[i].start != part.values[i].end:
            strays |= bit(i)
    bundle.unfit |= strays


cdef inline void settle_json_part(Bundle* bundle, Part* part, uint64_t strays) noexcept nogil:
    """Read again each value that is not the plain string or whole number that was expected."""
    cdef bint quoted = part.step.reach == QUOTED
    cdef Json json
    cdef Span value
    cdef Bytes at, stop
    cdef int64_t size = part.step.size - quoted
    cdef int64_t i
    for i in range(bundle.count if quoted else 0):
        if before(part.values[i].start) != c'"':
            strays |= bit(i)
    for i in range(0 if quoted else bundle.count):
        value = part.values[i]
        if read_whole(value) <= 0 or value.start[0] == c'0':
            strays |= bit(i)
    strays &= ~bundle.unfit
    while strays:
        i = lowest_bit(strays)
        strays &= strays - 1
        at, json = part.values[i].start - quoted, Json(NULL, NULL, bundle.ends[i], BROKEN_JSON)
        stop = read_value(&json, at, -1, part.depth)
        if not stop or not starts_with(stop, json.end, <char*>part.step.text + quoted, size):
            bundle.unfit |= bit(i)
        elif (part.column >= 0 and at[0] == c'"') or (part.has_pairs and at[0] == c'['):
            bundle.unfit |= bit(i)
        else:
            part.values[i], bundle.cursors[i] = Span(at, stop), stop + size
            if at[0] | 32 == c'n':
                part.values[i].end = at
