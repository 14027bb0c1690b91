# The short cut for records of the usual shapes. It takes a bundle of records through one value after
# another, in tight loops, and leaves to the general scanner each record that it is not sure of. So it
# never decides what that scanner would decide otherwise. program.py describes a shape.

cdef extern from "_fields.h" nogil:
    enum:
        BUNDLE
    ctypedef struct Places:
        Bytes cursors[BUNDLE]
        Bytes ends[BUNDLE]
        Bytes ahead
        int64_t pace
    ctypedef struct Values:
        Bytes starts[BUNDLE]
        int32_t sizes[BUNDLE]
        uint8_t firsts[BUNDLE]
    ctypedef struct Exit:
        Bytes text
        int64_t size
        uint64_t most_left
        int to, may_lead
    ctypedef struct Stops:
        int8_t flip, limit, other
    ctypedef enum Stride:
        NO_SEARCH, IN_WORD, IN_SHORT_TEXT, IN_LONG_TEXT
    uint64_t sized_between(Values* values, uint8_t low, uint8_t high)
    uint64_t follow_exit(Exit* exit, Places* places, Values* values, uint64_t records)
    uint64_t read_values(Stride stride, Stops stops, Exit* exit, Places* places, Values* values, uint64_t records)

cpdef enum Syntax:
    # Only literal text comes here, such as a record's opening or a null.
    NO_VALUE
    LINE_WORD
    JSON_OTHER
    # These two stand in quotes.
    LINE_TEXT
    JSON_TEXT

cdef enum:
    # For the unescaped values of one bundle.
    SPARE_BYTES = 1 << 16

cdef struct Part:
    Syntax syntax
    Step step
    Stops stops
    Exit* exits
    int exit_count, kept, depth
    bint in_string, is_solid, may_be_enveloped, is_whole

cdef struct Kept:
    bint needed, is_request

cdef struct Output:
    int column, kept
    bint is_host

cdef struct Shape:
    Part* parts
    Kept* kept
    Output* outputs
    int part_count, kept_count, output_count, pattern
    bint absolute
    int64_t longest

# A kept value in each record of a bundle. `odd` ones may not be ASCII, or not lie in their record.
cdef struct Found:
    Values values
    uint64_t filled, odd, dashes

# The records that wait for a part, and what served best for the last bundle.
cdef struct Turn:
    uint64_t waiting
    int lead
    bint is_long

cdef struct Bundle:
    Grammar* grammar
    Places places
    Found* found
    # One for each part, and one more for the records that have come through.
    Turn* turns
    uint8_t* spare
    uint8_t* spare_end
    int64_t values_read
    uint64_t unfit


cdef inline Span value_at(Values* values, int64_t i) noexcept nogil:
    return Span(values.starts[i], values.starts[i] + values.sizes[i])


cdef inline void set_value(Values* values, int64_t i, Span value) noexcept nogil:
    values.starts[i], values.sizes[i] = value.start, value.end - value.start


cdef inline uint64_t starting_between(Values* values, uint8_t low, uint8_t high) noexcept nogil:
    return between_64(values.firsts, low, high)


cdef uint64_t match_bundle(
    Shape* shape, Bundle* bundle, Span buffer, const int64_t* starts, const int64_t* ends, int count
) noexcept nogil:
    """Find the kept values of these records, and return those that fit."""
    cdef uint64_t records
    cdef int number
    for number in range(shape.kept_count):
        bundle.found[number].filled = bundle.found[number].odd = 0
    bundle.turns[0].waiting = open_bundle(bundle, shape.longest, buffer, starts, ends, count)
    for number in range(shape.part_count + 1):
        records, bundle.turns[number].waiting = bundle.turns[number].waiting & ~bundle.unfit, 0
        if records and number < shape.part_count:
            read_part(bundle, shape.parts + number, bundle.turns + number, records)
    for number in range(1, shape.kept_count):
        find_blanks(bundle.found + number, records, shape.kept[number].is_request, shape.absolute)
        if shape.kept[number].needed:
            records &= bundle.found[number].filled
    return records


cdef inline uint64_t open_bundle(
    Bundle* bundle, int64_t longest, Span buffer, const int64_t* starts, const int64_t* ends, int count
) noexcept nogil:
    cdef Bytes start, end, last = buffer.end - PADDING
    cdef Places* places = &bundle.places
    cdef uint64_t records = first_bits(count)
    cdef int64_t i
    places.ahead = buffer.start + ends[count - 1]
    places.pace = (ends[count - 1] - starts[0]) // max(bundle.values_read, BUNDLE) + 1
    bundle.values_read, bundle.unfit, bundle.spare = 0, 0, bundle.spare_end - SPARE_BYTES
    for i in range(count):
        start, end = buffer.start + starts[i], buffer.start + ends[i]
        if end >= last or <uint64_t>(end - start - 1) >= <uint64_t>longest:
            records ^= bit(i)
            continue
        places.cursors[i], places.ends[i] = start, trimmed_end(start, end)
    return records


cdef inline void read_part(Bundle* bundle, Part* part, Turn* turn, uint64_t records) noexcept nogil:
    """Read a value, and pass each record on to the part that its exit leads to."""
    cdef Found* found = bundle.found + part.kept
    cdef Values* values = &found.values
    cdef Exit* lead = part.exits + turn.lead
    cdef Stride stride = NO_SEARCH if part.syntax == NO_VALUE else IN_WORD
    cdef uint64_t again = 0, escaped = 0, taken, left
    if part.syntax >= LINE_TEXT:
        stride = IN_LONG_TEXT if turn.is_long else IN_SHORT_TEXT
    taken = read_values(stride, part.stops, lead, &bundle.places, values, records)
    bundle.values_read += count_bits(records)
    if part.syntax == JSON_OTHER:
        again = records & ~whole_numbers(part, values, records)
    elif part.syntax >= LINE_TEXT:
        again = stopped_early(values, records & ~taken, lead.text[0])
    bundle.turns[lead.to].waiting |= taken & ~again
    left = try_exits(bundle, part, turn, records & ~taken & ~again, lead, count_bits(taken))
    if part.syntax >= LINE_TEXT:
        again |= left
        turn.is_long = 8 * count_bits(records & sized_between(values, 32, 255)) > count_bits(records)
    if again:
        again = read_again(bundle, part, values, again, &escaped)
        taken = follow_exit(lead, &bundle.places, values, again)
        bundle.turns[lead.to].waiting |= taken
        left = try_exits(bundle, part, turn, again & ~taken, lead, count_bits(records & ~again | taken))
    if part.syntax != NO_VALUE:
        bundle.unfit |= failing(bundle, part, values, records & ~left, escaped)
        if part.kept:
            keep_values(bundle, part, found, records & ~left, again & ~left, escaped & ~left)


cdef uint64_t try_exits(
    Bundle* bundle, Part* part, Turn* turn, uint64_t records, Exit* tried, int most
) noexcept nogil:
    """Returns the records that no exit fits. An exit that over `most` take is tried first next time."""
    cdef uint64_t taken
    cdef int number
    for number in range(part.exit_count):
        if records and part.exits + number != tried:
            taken = follow_exit(part.exits + number, &bundle.places, &bundle.found[part.kept].values, records)
            bundle.turns[part.exits[number].to].waiting |= taken
            records ^= taken
            if part.exits[number].may_lead and count_bits(taken) > most:
                turn.lead, most = number, count_bits(taken)
    return records
