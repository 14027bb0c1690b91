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
    # What stands around an amount, and the side that a word names. See money.pxi.
    MARKS
    SIDE

cdef enum:
    MOST_PARTS = 8

cdef int64_t LONGEST_KEY = limits.LONGEST_KEY
# With room to read a word.
cdef Bytes ZERO = b"00000000"

cdef struct Column:
    Kind kind
    # The slots that it is made of, and a bit for each slot that holds a client's address.
    int parts
    int slots[MOST_PARTS]
    uint64_t addresses
    # An unreadable value rejects the record; so does a missing one, unless `nullable`.
    bint required, nullable, dash_is_zero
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
    LastTime last_time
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
    elif has_value(row, slot) or (column.kind == SIDE and row.found & bit(slot)):  # `-` is a debit
        value = row.spans[slot]
    elif column.dash_is_zero and row.found & bit(slot):
        value = Span(ZERO, ZERO + 1)
    else:
        value = Span(NULL, NULL)
    if column.kind == SORTABLE:
        return write_order(how, column, value, at)
    if value.start == value.end:
        return MISSING
    return write_value(how, column, value, at)


cdef inline Outcome write_value(
    Conversion* how, Column* column, Span value, int64_t at
) noexcept nogil:
    if column.kind == VIEW:
        return write_view(how, column, value, at)
    if column.kind == TEXT:
        return write_text(how, column, value, at)
    return write_number(how, column, value, at)


cdef inline void set_nulls(Column* column, int64_t at, uint64_t rows) noexcept nogil:
    """`rows` has a bit for each row from `at` on."""
    cdef uint8_t* validity = column.validity + (at >> 3)
    validity[0] &= ~(rows << (at & 7))
    rows >>= 8 - (at & 7)
    while rows:
        validity += 1
        validity[0] &= ~rows
        rows >>= 8


cdef inline void fill_nulls(Column* column, int64_t rows) noexcept nogil:
    if column.filled != rows:
        write_nulls(column, rows)


cdef void write_nulls(Column* column, int64_t rows) noexcept nogil:
    cdef int32_t* offsets = <int32_t*>column.values
    cdef int64_t at, first = column.filled
    for at in range(first, rows, 64):
        set_nulls(column, at, first_bits(min(rows - at, 64)))
    if column.width == sizeof(int32_t):
        for at in range(first, rows):
            offsets[at + 1] = offsets[first]
    elif first < rows:
        memset(column.values + first * column.width, 0, (rows - first) * column.width)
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
    cdef uint8_t* to = start_text(how, column, at, 4 * (value.end - value.start))
    return end_text(column, at, spell_text(to, value)) if to else UNREADABLE


cdef inline Outcome write_view(
    Conversion* how, Column* column, Span value, int64_t at
) noexcept nogil:
    fill_nulls(column, at)
    put_view(how, column, value, <uint64_t*>column.values + 2 * at)
    column.filled = at + 1
    return EVENT


cdef inline void put_view(Conversion* how, Column* column, Span value, uint64_t* view) noexcept nogil:
    """Text that is not in the records' buffer as it should be goes to the column's own."""
    cdef uint64_t offset = value.start - how.base
    cdef int64_t needed = column.used + 4 * (value.end - value.start) + PADDING
    cdef uint8_t* to
    if offset < how.size and is_utf8(value):
        place_view(view, value, offset << 32)
    elif needed <= column.capacity or grow(column, needed):
        to = column.data + column.used
        value = Span(to, spell_text(to, value))
        place_view(view, value, 1 | column.used << 32)
        column.used += value.end - value.start
    else:
        how.out_of_memory = True


cdef inline void place_view(uint64_t* view, Span text, uint64_t place) noexcept nogil:
    """Arrow's layout: the size and four bytes, then eight more bytes or else the text's place."""
    cdef int64_t size = text.end - text.start
    if size > 12:
        view[0], view[1] = size | load_word(text.start) << 32, place
    else:
        view[0] = size | first_bytes(text.start, size) << 32
        view[1] = first_bytes(text.start + 4, max(size, 4) - 4)


cdef Outcome write_order(Conversion* how, Column* column, Span value, int64_t at) noexcept nogil:
    cdef uint8_t* to = start_text(how, column, at, value.end - value.start + 8)
    if not to:
        return UNREADABLE
    return end_text(column, at, write_sortable(to, value) if value.start < value.end else to)


cdef inline Outcome write_key(Conversion* how, Column* column, Row* row, int64_t at) noexcept nogil:
    if column.parts > 1 or how.trusted.count or not has_value(row, column.slots[0]):
        return spell_key(how, column, row, at)
    cdef Span key = row.spans[column.slots[0]]
    cdef int64_t size = key.end - key.start
    cdef uint8_t* to = start_text(how, column, at, size) if size <= LONGEST_KEY else NULL
    if to and copy_usual_key(to, key, column.addresses):
        return end_text(column, at, to + size)
    return spell_key(how, column, row, at)


cdef inline bint copy_usual_key(uint8_t* to, Span key, bint is_address) noexcept nogil:
    """Copy a key, and say whether it is sure to need no respelling."""
    cdef int64_t size = key.end - key.start
    if copy_plain_key(to, key.start, size):
        return True
    copy_text(to, key.start, size)
    if is_address:
        return needs_no_respelling(key)
    return is_utf8(key) and find_either(key.start, key.end, c'\\', c'\\') == key.end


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
    if not read_time(&how.last_time, text, &how.time_rule, &instant):
        return UNREADABLE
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
    cdef int64_t marks = 0
    if column.kind == SIDE:
        marks = read_side(text)
    elif column.kind == MARKS or column.kind == DECIMAL:
        if not parse_money(text, how.decimal_mark, &number, &marks):
            return UNREADABLE
    elif not parse_amount(text, how.decimal_mark, &number):
        return UNREADABLE
    if column.kind == SIDE or column.kind == MARKS:
        if not marks:
            return UNREADABLE
        fill_nulls(column, at)
        (<int64_t*>to)[0] = marks
        column.filled = at + 1
        return EVENT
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
