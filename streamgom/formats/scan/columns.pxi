# Slots to Arrow columns. A column is written only for the rows that have a value, so a field
# that the input lacks costs next to nothing.

cpdef enum Kind:
    KEY
    INSTANT
    SORTABLE
    TEXT
    INTEGER
    FLOAT
    DECIMAL
    # Text as a `string_view`, left in the record where it needs no change.
    VIEW

cdef enum:
    MOST_PARTS = 8
    KNOWN_KEYS = 512
    KNOWN_KEY_BYTES = 48

cdef int64_t LONGEST_KEY = limits.LONGEST_KEY

cdef struct Column:
    Kind kind
    # The slots that it is made of, and a bit for each slot that holds a client's address.
    int parts
    int slots[MOST_PARTS]
    uint64_t addresses
    # An unreadable value rejects the record; so does a missing one, unless `nullable`.
    bint required, nullable
    int precision, scale
    # Bytes for each row in `values`, which for text holds the offsets into `data`.
    int width
    uint8_t* values
    uint8_t* validity
    # Rows from this one on are not written yet.
    int64_t filled
    uint8_t* data
    int64_t capacity
    # How much of `data` the views use.
    int64_t used
    void* data_buffer

# A key that was found to be spelled as it should be, such as most IPv6 addresses.
cdef struct KnownKey:
    int64_t size
    uint8_t text[KNOWN_KEY_BYTES]

cdef struct Conversion:
    TimeRule time_rule
    # The time is two fields joined, whatever they look like.
    bint joins_time
    uint8_t decimal_mark
    Networks trusted
    # The records' buffer, which views point into.
    Bytes base
    uint64_t size
    # For each row, whether its time named a zone. May be NULL.
    uint8_t* zoned
    # Neighbouring lines often have the same time.
    uint8_t last_text[32]
    int64_t last_size
    Instant last_instant
    # Respelling an address is slow, and a visitor's lines come close together.
    KnownKey known_keys[KNOWN_KEYS]
    bint out_of_memory


cdef inline Outcome convert(Conversion* how, Column* column, Row* row, int64_t at) noexcept nogil:
    """Write one value. `EVENT` stands for success."""
    cdef int slot = column.slots[0]
    cdef Span value
    if column.kind == KEY:
        return write_key(how, column, row, at)
    if column.kind == INSTANT:
        return write_time(how, column, row, at)
    if column.addresses:
        value = client_address(row, slot, &how.trusted)
    elif has_value(row, slot):
        value = row.spans[slot]
    else:
        value = Span(NULL, NULL)
    if column.kind == SORTABLE:
        return write_order(how, column, value, at)
    if value.start == value.end:
        return MISSING
    if column.kind == VIEW:
        return write_view(how, column, value, at)
    if column.kind == TEXT:
        return write_text(how, column, value, at)
    return write_number(how, column, value, at)


cdef inline void fill_nulls(Column* column, int64_t rows) noexcept nogil:
    cdef int32_t* offsets = <int32_t*>column.values
    cdef int64_t at
    for at in range(column.filled, rows):
        column.validity[at >> 3] &= ~(1 << (at & 7))
        if column.width == sizeof(int32_t):
            offsets[at + 1] = offsets[at]
        else:
            memset(column.values + at * column.width, 0, column.width)
    column.filled = rows


cdef inline uint8_t* start_text(
    Conversion* how, Column* column, int64_t at, int64_t size
) noexcept nogil:
    """Room for `size` bytes of row `at`, or NULL."""
    fill_nulls(column, at)
    cdef int64_t used = (<int32_t*>column.values)[at]
    if used + size + PADDING > column.capacity and not grow(column, used + size + PADDING):
        how.out_of_memory = True
        return NULL
    return column.data + used


cdef bint grow(Column* column, int64_t needed) noexcept with gil:
    cdef int64_t capacity = min(max(needed, 2 * column.capacity), INT32_MAX)
    buffer = <object>column.data_buffer
    if capacity < needed:
        return False
    try:
        buffer.resize(capacity)
    except MemoryError:
        return False
    column.data, column.capacity = address_of(buffer), capacity
    return True


cdef inline Outcome end_text(Column* column, int64_t at, uint8_t* end) noexcept nogil:
    (<int32_t*>column.values)[at + 1] = end - column.data
    column.filled = at + 1
    return EVENT


cdef inline Outcome write_text(
    Conversion* how, Column* column, Span value, int64_t at
) noexcept nogil:
    cdef int64_t size = value.end - value.start
    cdef uint8_t* to = start_text(how, column, at, 4 * size)
    if not to:
        return UNREADABLE
    if copy_ascii(to, value.start, size):
        return end_text(column, at, to + size)
    return end_text(column, at, write_utf8(to, value, False, -1))


cdef inline Outcome write_view(
    Conversion* how, Column* column, Span value, int64_t at
) noexcept nogil:
    cdef Bytes text = value.start
    cdef uint64_t size = value.end - text, offset = text - how.base, buffer = 0
    if offset >= how.size or not is_ascii(text, size):
        if column.used + 4 * size + PADDING > column.capacity:
            if not grow(column, column.used + 4 * size + PADDING):
                how.out_of_memory = True
                return UNREADABLE
        text, offset, buffer = column.data + column.used, column.used, 1
        size = write_utf8(column.data + offset, value, False, -1) - text
        column.used += size
    fill_nulls(column, at)
    # Arrow's layout: the size and four bytes, then eight more bytes or else where they all are.
    cdef uint64_t* view = <uint64_t*>column.values + 2 * at
    cdef uint64_t rest = first_bytes(text + 4, max(<int64_t>size - 4, 0))
    view[0] = size | first_bytes(text, size) << 32
    view[1] = rest if size <= 12 else buffer | offset << 32
    column.filled = at + 1
    return EVENT


cdef Outcome write_order(Conversion* how, Column* column, Span value, int64_t at) noexcept nogil:
    cdef uint8_t* to = start_text(how, column, at, value.end - value.start + 8)
    if not to:
        return UNREADABLE
    return end_text(column, at, write_sortable(to, value) if value.start < value.end else to)


cdef inline Outcome write_key(Conversion* how, Column* column, Row* row, int64_t at) noexcept nogil:
    if column.parts > 1 or how.trusted.count or not has_value(row, column.slots[0]):
        return spell_key(how, column, row, at)
    cdef Bytes text = row.spans[column.slots[0]].start
    cdef int64_t size = row.spans[column.slots[0]].end - text
    cdef uint8_t* to = start_text(how, column, at, size) if size <= LONGEST_KEY else NULL
    if to and copy_plain_key(to, text, size):
        return end_text(column, at, to + size)
    if not to or not 8 <= size <= KNOWN_KEY_BYTES:
        return spell_key(how, column, row, at)

    cdef uint64_t ends = load_word(text) ^ load_word(text + size - 8)
    cdef KnownKey* known = &how.known_keys[(ends * 0x9E3779B97F4A7C15ULL >> 40) % KNOWN_KEYS]
    if known.size == size and memcmp(known.text, text, size) == 0:
        memcpy(to, known.text, KNOWN_KEY_BYTES)
        return end_text(column, at, to + size)
    cdef Outcome outcome = spell_key(how, column, row, at)
    cdef int32_t* offsets = <int32_t*>column.values
    if outcome == EVENT and offsets[at + 1] - offsets[at] == size:
        # Whether a list of clients is cut to its first depends on the record's format.
        if memcmp(column.data + offsets[at], text, size) == 0 and not memchr(text, c',', size):
            known.size = size
            memcpy(known.text, text, size)
    return outcome


cdef Outcome spell_key(Conversion* how, Column* column, Row* row, int64_t at) noexcept nogil:
    cdef Span values[MOST_PARTS]
    cdef int64_t size = column.parts - 1
    cdef int part, slot
    for part in range(column.parts):
        slot = column.slots[part]
        if column.addresses & bit(slot):
            values[part] = client_address(row, slot, &how.trusted)
        else:
            values[part] = row.spans[slot] if has_value(row, slot) else Span(NULL, NULL)
        size += values[part].end - values[part].start
    if values[0].start == values[0].end:
        return MISSING
    if size > LONGEST_KEY:
        return KEY_TOO_LONG
    cdef uint8_t* start = start_text(how, column, at, 4 * size)
    cdef uint8_t* to = start
    if not start:
        return UNREADABLE
    for part in range(column.parts):
        to[0] = c'|'
        to = write_utf8(to + (part > 0), values[part], True, c'|' if column.parts > 1 else -1)
    return end_text(column, at, to) if to - start <= LONGEST_KEY else KEY_TOO_LONG


cdef inline Outcome write_time(Conversion* how, Column* column, Row* row, int64_t at) noexcept nogil:
    cdef int first = column.slots[0], last = column.slots[column.parts - 1]
    cdef Span text
    cdef Instant instant
    if has_value(row, last):
        text = row.spans[last]
        if first != last and has_value(row, first):
            if how.joins_time or find_either(text.start, text.end, c':', c':') <= text.start + 2:
                text = join(row, row.spans[first], c' ', text)
        elif how.joins_time:
            return MISSING
    elif has_value(row, first) and not how.joins_time:
        text = row.spans[first]
    else:
        return MISSING
    cdef int64_t size = text.end - text.start
    if size == how.last_size and same_short(text.start, how.last_text, size):
        instant = how.last_instant
    elif not parse_time(text, &how.time_rule, &instant):
        return UNREADABLE
    elif size <= 32:
        memcpy(how.last_text, text.start, 32)
        how.last_size, how.last_instant = size, instant
    fill_nulls(column, at)
    (<int64_t*>column.values)[at] = instant.micros
    column.filled = at + 1
    if how.zoned:
        how.zoned[at] = instant.zoned
    return EVENT


cdef inline Outcome write_number(
    Conversion* how, Column* column, Span text, int64_t at
) noexcept nogil:
    cdef int64_t whole = read_whole(text) if column.kind == INTEGER else -1
    if whole < 0:
        return write_other_number(how, column, text, at)
    fill_nulls(column, at)
    (<int64_t*>column.values)[at] = whole
    column.filled = at + 1
    return EVENT


cdef Outcome write_other_number(
    Conversion* how, Column* column, Span text, int64_t at
) noexcept nogil:
    cdef Number number
    cdef int128 value = 0
    cdef uint8_t* to = column.values + at * column.width
    if not parse_amount(text, how.decimal_mark, &number):
        return UNREADABLE
    if column.kind != FLOAT:
        if number.exponent + column.scale < 0:
            return TOO_PRECISE if column.kind == DECIMAL else UNREADABLE
        if not scale_number(&number, column.scale, column.precision, &value):
            return UNREADABLE
        if column.kind == INTEGER and value != <int64_t>value:
            return UNREADABLE
    fill_nulls(column, at)
    if column.kind == FLOAT:
        (<double*>to)[0] = nearest_float(&number)
    elif column.kind == INTEGER:
        (<int64_t*>to)[0] = <int64_t>value
    else:
        memcpy(to, &value, 16)
    column.filled = at + 1
    return EVENT
