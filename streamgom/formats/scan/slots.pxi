# What every part of the scanner shares: spans of bytes, and the slots that hold a record's fields.

cdef extern from "_bytes.h" nogil:
    uint64_t load_word(Bytes at)
    uint64_t first_bytes(Bytes at, int64_t size)
    Bytes find_either(Bytes at, Bytes end, uint8_t a, uint8_t b)
    Bytes find_quote_stop(Bytes at, Bytes end)
    Bytes find_string_stop(Bytes at, Bytes end)
    void copy_text(uint8_t* to, Bytes source, int64_t size)
    bint is_ascii(Bytes at, int64_t size)
    bint copy_plain_key(uint8_t* to, Bytes source, int64_t size)
    bint copy_plain_name(uint8_t* to, Bytes source, int64_t size)
    uint64_t between_16(Bytes at, uint8_t low, uint8_t high)
    uint64_t between_48(Bytes at, uint8_t low, uint8_t high)
    uint64_t between_64(Bytes at, uint8_t low, uint8_t high)
    Bytes copy_to_backslash(uint8_t* to, Bytes at, Bytes end)
    uint32_t differing_16(Bytes a, Bytes b)
    void prefetch_ahead(Bytes at)
    int count_bits "__builtin_popcountll"(uint64_t bits)
    int lowest_bit "__builtin_ctzll"(uint64_t bits)

cdef enum:
    # Every span can be read this far past its end, and every output written.
    PADDING = 64
    SLOTS = 64

# The slots that the scanner itself gives a meaning. Other fields take the numbers after these.
cpdef enum Slot:
    MESSAGE
    CLIENT
    PEER
    FORWARDED_FOR
    REQUEST
    METHOD
    PATH
    QUERY
    DATE
    TIME

# What became of a record.
cpdef enum Outcome:
    EVENT
    NOT_A_RECORD
    TOO_LONG
    UNKNOWN_FORMAT
    FOREIGN_MESSAGE
    BROKEN_JSON
    TOO_DEEP
    OPEN_QUOTE
    EXTRA_CELLS
    MISSING
    UNREADABLE
    TOO_PRECISE
    KEY_TOO_LONG
    MISSING_CELLS
    PART_OF_LINE

cpdef enum Escape:
    VERBATIM
    BACKSLASHES
    PLUS_FOR_SPACE
    PERCENT_ENCODED

cdef struct Span:
    Bytes start
    Bytes end

cdef struct Row:
    # A bit for each slot that has a value. Values are never empty, and are already unescaped.
    uint64_t found
    Span spans[SLOTS]
    # For JSON: how good a name gave the slot its value; lower is better.
    uint8_t ranks[SLOTS]
    # The next free byte of the scratch space, for values that are not in the record as they are.
    uint8_t* spare
    # The line pattern that matched, or -1.
    int pattern
    # A container runtime cut the line, and this is not its last part.
    bint is_part


cdef inline uint64_t bit(int slot) noexcept nogil:
    return (<uint64_t>1) << slot


cdef inline uint64_t first_bits(int count) noexcept nogil:
    return bit(count) - 1 if count < 64 else ~<uint64_t>0


cdef inline void keep(Row* row, uint64_t slots, Bytes start, Bytes end) noexcept nogil:
    if start >= end:
        return
    row.found |= slots
    while slots:
        row.spans[lowest_bit(slots)] = Span(start, end)
        slots &= slots - 1


cdef inline bint is_blank(Span value) noexcept nogil:
    """Logs write a dash for no value."""
    return value.end - value.start <= (value.start[0] == c'-')


cdef inline bint has_value(Row* row, int slot) noexcept nogil:
    return (row.found >> slot) & 1 and not is_blank(row.spans[slot])


cdef inline uint8_t before(Bytes at) noexcept nogil:
    return (at - 1)[0]


cdef inline bint is_digit(uint8_t byte) noexcept nogil:
    return <uint8_t>(byte - c'0') < 10


cdef inline bint is_letter(uint8_t byte) noexcept nogil:
    return <uint8_t>((byte | 32) - c'a') < 26


cdef inline int hex_value(uint8_t byte) noexcept nogil:
    if is_digit(byte):
        return byte - c'0'
    return (byte | 32) - c'a' + 10 if <uint8_t>((byte | 32) - c'a') < 6 else -1


cdef inline int read_hex(Bytes at, Bytes end, int digits) noexcept nogil:
    """The value of that many hex digits, or -1."""
    cdef int i, value = 0
    if end - at < digits:
        return -1
    for i in range(digits):
        if hex_value(at[i]) < 0:
            return -1
        value = value * 16 + hex_value(at[i])
    return value


cdef inline Bytes find(Bytes at, Bytes end, uint8_t byte) noexcept nogil:
    """Like `find_either`, but reads nothing past the end and is faster over long distances."""
    cdef Bytes hit = <Bytes>memchr(at, byte, end - at) if at < end else NULL
    return hit if hit else end


cdef inline Bytes skip_spaces(Bytes at, Bytes end) noexcept nogil:
    while at < end and at[0] == c' ':
        at += 1
    return at


cdef inline Span without_spaces(Bytes start, Bytes end) noexcept nogil:
    start = skip_spaces(start, end)
    while end > start and before(end) == c' ':
        end -= 1
    return Span(start, end)


cdef inline bint starts_with(Bytes at, Bytes end, const char* text, int size) noexcept nogil:
    return end - at >= size and memcmp(at, text, size) == 0


cdef Span join(Row* row, Span first, uint8_t between, Span second) noexcept nogil:
    cdef uint8_t* start = row.spare
    cdef int64_t size = first.end - first.start
    memcpy(start, first.start, size)
    start[size] = between
    memcpy(start + size + 1, second.start, second.end - second.start)
    row.spare += size + 1 + (second.end - second.start)
    return Span(start, row.spare)
