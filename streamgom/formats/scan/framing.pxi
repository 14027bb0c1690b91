# Where a file's records end. Nothing here reads past the end of its input.

cdef int64_t LONGEST_RECORD = limits.LONGEST_RECORD

cdef struct Framing:
    uint8_t newline
    # For tables, in which a quoted cell may hold line ends.
    uint8_t delimiter
    int columns
    # For JSON that is indented, or in one array.
    bint objects
    # The input ends here, so an unfinished record is all that there will be of it.
    bint final


def split(data, int newline, int delimiter, int columns, bint objects, bint final):
    """The starts and ends of the whole records in `data`, the bytes they use, and their lines."""
    cdef Framing framing = Framing(newline, delimiter, columns, objects, final)
    cdef Bytes base = address_of(data), at = base, end = base + <int64_t>data.size, stop
    cdef int64_t count = 0, lines = 0, capacity = data.size // 64 + 16
    cdef int64_t* starts
    cdef int64_t* ends
    cdef bint more = True
    buffers = [pa.allocate_buffer(0, resizable=True) for _ in range(2)]
    while more:
        for buffer in buffers:
            buffer.resize(8 * capacity)
        starts, ends = <int64_t*>address_of(buffers[0]), <int64_t*>address_of(buffers[1])
        with nogil:
            while count < capacity:
                prefetch_ahead(at)
                if objects:
                    at = next_object(at, end, newline, &lines)
                stop = record_end(&framing, at, end, &lines) if at < end else NULL
                if not stop:
                    more = False
                    break
                starts[count] = at - base
                ends[count] = min(stop - base, at - base + LONGEST_RECORD + 1)
                count += 1
                at = stop
                if stop < end and not objects:
                    at += 1
                    lines += 1
        capacity *= 4
    found = [np.frombuffer(buffer, np.int64, count) for buffer in buffers]
    return found[0], found[1], at - base, lines + (final and at > base and before(at) != newline)


cdef inline Bytes record_end(Framing* framing, Bytes at, Bytes end, int64_t* lines) noexcept nogil:
    """NULL if only more input can tell."""
    cdef Bytes stop, line_end
    cdef bint last_chance = framing.final or end - at > LONGEST_RECORD
    if framing.objects and at[0] == c'{':
        stop = object_end(at, min(end, at + LONGEST_RECORD + 1))
        if stop or not last_chance:
            return counting_lines(at, stop, framing.newline, lines)
        # Looking again from each inner object would take quadratic time.
        return counting_lines(at, min(end, at + LONGEST_RECORD + 1), framing.newline, lines)
    line_end = find(at, end, framing.newline)
    if line_end == end:
        return end if framing.final else NULL
    if not framing.delimiter or find(at, line_end, c'"') == line_end:
        return line_end
    stop = row_end(framing, at, line_end, min(end, at + LONGEST_RECORD + 1))
    if stop == min(end, at + LONGEST_RECORD + 1) and not (framing.final and stop == end):
        stop = NULL
    if not stop:
        return line_end if last_chance else NULL
    return stop if stop == line_end else counting_lines(at, stop, framing.newline, lines)


cdef Bytes counting_lines(Bytes at, Bytes stop, uint8_t newline, int64_t* lines) noexcept nogil:
    while stop and at < stop:
        lines[0] += at[0] == newline
        at += 1
    return stop


cdef Bytes row_end(Framing* framing, Bytes at, Bytes first_end, Bytes end) noexcept nogil:
    """A row goes past its first line only if its quotes close as they should, so that a stray
    quote spoils one row and no more. NULL if a quote is still open at `end`."""
    cdef Bytes quote, line_end = first_end
    cdef bint doubled
    cdef int column = 0
    while True:
        at = skip_padding(at, line_end, framing.delimiter)
        if at < line_end and at[0] == c'"':
            quote = end_of_quoted(at + 1, end, &doubled)
            if quote == end:
                return NULL
            at = skip_padding(quote + 1, end, framing.delimiter)
            if quote > line_end:
                line_end = find(at, end, framing.newline)
                if at < line_end and at[0] != framing.delimiter and at[0] != c'\r':
                    return first_end
                if column >= framing.columns:
                    return first_end
        at = find(at, line_end, framing.delimiter)
        if at == line_end:
            return line_end
        at, column = at + 1, column + 1


cdef Bytes next_object(Bytes at, Bytes end, uint8_t newline, int64_t* lines) noexcept nogil:
    while at < end and (at[0] <= c' ' or memchr(b"[],\xef\xbb\xbf", at[0], 6)):
        lines[0] += at[0] == newline
        at += 1
    return at


cdef Bytes object_end(Bytes at, Bytes end) noexcept nogil:
    cdef int64_t depth = 0
    cdef bint in_string = False
    while at < end:
        if at[0] == c'\\':
            at += 1
        elif at[0] == c'"':
            in_string = not in_string
        elif not in_string:
            depth += (at[0] == c'{') - (at[0] == c'}')
            if depth == 0:
                return at + 1
        at += 1
    return NULL
