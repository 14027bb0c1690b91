# The values that the short cut found, to Arrow columns. Each writer is given a run of a bundle's
# records, from `first` on, and returns how many of them it could take.

cdef enum:
    # A longer key is left to the general scanner.
    LONGEST_USUAL_KEY = 254

cdef struct Run:
    Bytes* starts
    int32_t* sizes
    int count
    uint64_t filled, odd
    # The row of its first record.
    int64_t row


cdef inline Span value_in(Run run, int64_t i) noexcept nogil:
    return Span(run.starts[i], run.starts[i] + run.sizes[i])


cdef int write_run(
    Conversion* how, Column* column, Found* found, bint is_host, int first, int count, int64_t row
) noexcept nogil:
    cdef uint64_t records = first_bits(count), filled = found.filled >> first & records
    cdef uint64_t zeros = found.dashes >> first & records if column.dash_is_zero else 0
    cdef Run run = Run(
        &found.values.starts[first], &found.values.sizes[first], count, filled, found.odd >> first & filled, row
    )
    if column.kind == SIDE and found.dashes >> first & records:
        return 0  # there a dash is a value, which the general scanner reads
    if not filled | zeros:
        return count
    fill_nulls(column, row)
    if filled != records and (column.kind == VIEW or column.kind == INTEGER):
        memset(column.values + row * column.width, 0, count * column.width)
    if column.kind == VIEW:
        write_views(how, column, run)
    elif column.kind == TEXT:
        count = write_texts(how, column, run)
    elif column.kind == INTEGER:
        count = write_wholes(<int64_t*>column.values + row, run)
    elif column.kind == INSTANT:
        count = write_times(how, <int64_t*>column.values + row, run)
    elif column.kind == KEY:
        count = write_keys(how, column, run, is_host)
    else:
        count = write_others(how, column, run)
    set_nulls(column, row, first_bits(count) & ~(filled | zeros))
    column.filled = row + count
    return count


cdef inline void write_views(Conversion* how, Column* column, Run run) noexcept nogil:
    cdef uint64_t* views = <uint64_t*>column.values + 2 * run.row
    cdef uint64_t rest = run.filled & ~run.odd
    cdef Bytes base = how.base
    cdef int64_t i
    while rest:
        i, rest = lowest_bit(rest), rest & (rest - 1)
        place_view(views + 2 * i, value_in(run, i), (run.starts[i] - base) << 32)
    rest = run.odd
    while rest:
        i, rest = lowest_bit(rest), rest & (rest - 1)
        put_view(how, column, value_in(run, i), views + 2 * i)


cdef inline int write_texts(Conversion* how, Column* column, Run run) noexcept nogil:
    cdef int32_t* ends = <int32_t*>column.values + run.row + 1
    cdef int64_t i, size = 0
    cdef uint64_t rest = run.filled
    while rest:
        size, rest = size + run.sizes[lowest_bit(rest)], rest & (rest - 1)
    cdef uint8_t* to = start_text(how, column, run.row, 4 * size if run.odd else size)
    cdef uint8_t* data = column.data
    for i in range(run.count if to else 0):
        if run.odd & bit(i):
            to = spell_text(to, value_in(run, i))
        elif run.filled & bit(i):
            copy_text(to, run.starts[i], run.sizes[i])
            to += run.sizes[i]
        ends[i] = to - data
    return run.count if to else 0


cdef inline int write_wholes(int64_t* to, Run run) noexcept nogil:
    cdef uint64_t rest = run.filled
    cdef int64_t i, whole
    while rest:
        i, rest = lowest_bit(rest), rest & (rest - 1)
        to[i] = whole = read_whole(value_in(run, i))
        if whole < 0:
            return i
    return run.count


cdef inline int write_times(Conversion* how, int64_t* to, Run run) noexcept nogil:
    cdef uint8_t* zoned = how.zoned + run.row
    cdef Instant instant
    cdef int64_t i
    for i in range(run.count):
        if not read_time(&how.last_time, value_in(run, i), &how.time_rule, &instant):
            return i
        to[i], zoned[i] = instant.micros, instant.zoned
    return run.count


cdef inline int write_keys(Conversion* how, Column* column, Run run, bint is_host) noexcept nogil:
    cdef int32_t* ends = <int32_t*>column.values + run.row + 1
    cdef uint8_t* to = start_text(how, column, run.row, run.count * LONGEST_USUAL_KEY)
    cdef uint8_t* data = column.data
    cdef bint is_address = column.addresses != 0
    cdef Span key
    cdef int64_t i
    if not to:
        return 0
    for i in range(run.count):
        key = value_in(run, i)
        if key.end - key.start > LONGEST_USUAL_KEY:
            return i
        if not (copy_host(to, key) if is_host else copy_usual_key(to, key, is_address)):
            return i
        to += key.end - key.start
        ends[i] = to - data
    return run.count


cdef inline bint copy_host(uint8_t* to, Span key) noexcept nogil:
    """Copy a key, and say whether it is sure to be an address or a name, spelled as it should be."""
    if copy_plain_name(to, key.start, key.end - key.start):
        return True
    copy_text(to, key.start, key.end - key.start)
    return is_plain_ipv6(key)


cdef inline int write_others(Conversion* how, Column* column, Run run) noexcept nogil:
    cdef uint64_t rest = run.filled
    cdef int64_t i
    while rest:
        i, rest = lowest_bit(rest), rest & (rest - 1)
        if column.kind == DECIMAL and not is_bare(value_in(run, i)):
            break
        if write_value(how, column, value_in(run, i), run.row + i) != EVENT:
            break
    else:
        i = run.count
    fill_nulls(column, run.row + i)
    return i
