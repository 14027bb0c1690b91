# The values that the short cut found, to Arrow columns. They are printable ASCII, with no quote or
# backslash. Each writer returns how many of them it could take.

cdef int write_part(
    Conversion* how, Column* column, Part* part, int first, int count, int64_t row
) noexcept nogil:
    """Write `count` values, from the bundle's `first` on."""
    cdef Span* values = part.values + first
    cdef uint64_t blanks = part.blanks >> first & first_bits(count)
    cdef uint64_t zeros = dashes_among(values, blanks) if column.dash_is_zero else 0
    if blanks == first_bits(count) and not zeros:
        return count
    fill_nulls(column, row)
    if column.kind == VIEW:
        write_views(<uint64_t*>column.values + 2 * row, values, count, how.base)
    elif column.kind == INTEGER:
        count = write_wholes(<int64_t*>column.values + row, values, count, blanks)
    elif column.kind == INSTANT:
        count = write_times(how, <int64_t*>column.values + row, how.zoned + row, values, count)
    elif column.kind == KEY:
        count = write_keys(how, column, row, values, count, part.is_host)
    else:
        count = write_others(how, column, row, values, count, blanks)
    blanks &= first_bits(count)
    while blanks:
        if zeros & bit(lowest_bit(blanks)):
            (<int64_t*>column.values)[row + lowest_bit(blanks)] = 0
        else:
            set_null(column, row + lowest_bit(blanks))
        blanks &= blanks - 1
    column.filled = row + count
    return count


cdef inline uint64_t dashes_among(Span* values, uint64_t blanks) noexcept nogil:
    cdef uint64_t dashes = 0
    cdef int i
    while blanks:
        i = lowest_bit(blanks)
        dashes |= bit(i) if values[i].start < values[i].end else 0
        blanks &= blanks - 1
    return dashes


cdef inline void write_views(uint64_t* views, Span* values, int64_t count, Bytes base) noexcept nogil:
    cdef int64_t i
    for i in range(count):
        place_view(views + 2 * i, values[i], (values[i].start - base) << 32)


cdef inline int write_wholes(int64_t* to, Span* values, int64_t count, uint64_t blanks) noexcept nogil:
    cdef int64_t i, whole
    for i in range(count):
        to[i] = whole = read_whole(values[i])
        if whole < 0 and not blanks & bit(i):
            return i
    return count


cdef inline int write_times(
    Conversion* how, int64_t* to, uint8_t* zoned, Span* values, int64_t count
) noexcept nogil:
    cdef Instant instant
    cdef int64_t i
    for i in range(count):
        if not read_time(&how.last_time, values[i], &how.time_rule, &instant):
            return i
        to[i], zoned[i] = instant.micros, instant.zoned
    return count


cdef inline int write_keys(
    Conversion* how, Column* column, int64_t row, Span* values, int64_t count, bint is_host
) noexcept nogil:
    cdef int32_t* ends = <int32_t*>column.values + row + 1
    cdef bint is_address = column.addresses != 0
    cdef int64_t i, size = 0
    for i in range(count):
        size += values[i].end - values[i].start
    cdef uint8_t* to = start_text(how, column, row, size)
    cdef uint8_t* data = column.data
    if not to:
        return 0
    for i in range(count):
        size = values[i].end - values[i].start
        if size > LONGEST_KEY:
            return i
        if not (copy_host(to, values[i]) if is_host else copy_usual_key(to, values[i], is_address)):
            return i
        to += size
        ends[i] = to - data
    return count


cdef inline bint copy_host(uint8_t* to, Span key) noexcept nogil:
    """Copy a key, and say whether it is sure to be an address or a name, spelled as it should be."""
    if copy_plain_name(to, key.start, key.end - key.start):
        return True
    copy_text(to, key.start, key.end - key.start)
    return is_plain_ipv6(key)


cdef inline int write_others(
    Conversion* how, Column* column, int64_t row, Span* values, int64_t count, uint64_t blanks
) noexcept nogil:
    cdef int64_t i
    for i in range(count):
        if column.kind == DECIMAL and not blanks & bit(i) and not is_bare(values[i]):
            return i
        if not blanks & bit(i) and write_value(how, column, values[i], row + i) != EVENT:
            return i
    fill_nulls(column, row + count)
    return count
