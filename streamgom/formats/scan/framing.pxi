# Where a file's records end. Nothing here reads past the end of its input.

cdef int64_t LONGEST_RECORD = limits.LONGEST_RECORD

# A table's, in which a quoted cell may hold line ends.
cdef struct Framing:
    uint8_t newline
    uint8_t delimiter
    int columns
    # The input ends here, so an unfinished record is all that there will be of it.
    bint final


cdef extern from "_lines.h" nogil:
    int64_t find_all(Bytes text, int64_t* at, int64_t size, uint8_t byte, int64_t* found, int64_t least)


@cython.final
cdef class Lines:
    """The lines of a buffer, found as far as they are asked for."""

    cdef Bytes text
    cdef int64_t size, searched, used, count, capacity, longest
    cdef int64_t* starts
    cdef int64_t* ends
    cdef uint8_t newline
    cdef bint final
    cdef list buffers

    def __init__(self, data, uint8_t newline, bint final):
        self.text, self.size, self.newline, self.final = address_of(data), data.size, newline, final
        self.buffers = [pa.allocate_buffer(0, resizable=True) for _ in range(2)]

    cdef int64_t find_more(self) except -1 nogil:
        """Find a bundle of lines or a few more. Returns 0 if there are none left."""
        if self.count + 3 * BUNDLE > self.capacity:
            with gil:
                self.grow()
        cdef int64_t* starts = self.starts + self.count
        cdef int64_t* ends = self.ends + self.count
        cdef int64_t i, start = self.used, longest = self.longest
        cdef int64_t count = find_all(self.text, &self.searched, self.size, self.newline, ends, BUNDLE)
        if not count and self.final and start < self.size:
            ends[0], count = self.size, 1
        for i in range(count):
            starts[i], longest, start = start, max(longest, ends[i] - start), ends[i] + 1
        for i in range(count if longest > LONGEST_RECORD else 0):
            ends[i] = min(ends[i], starts[i] + LONGEST_RECORD + 1)
        self.count, self.used, self.longest = self.count + count, min(start, self.size), longest
        return count

    cdef grow(self):
        """The lines so far tell how many there will be, unless they are oddly short."""
        cdef int64_t expected = <int64_t>(1.1 * self.count * self.size / max(self.searched, 1))
        self.capacity = min(expected, max(self.size // 64, 2 * self.count)) + 4 * BUNDLE
        for buffer in self.buffers:
            buffer.resize(8 * self.capacity)
        self.starts, self.ends = <int64_t*>address_of(self.buffers[0]), <int64_t*>address_of(self.buffers[1])

    cdef tuple as_arrays(self):
        return tuple([np.frombuffer(buffer, np.int64, self.count) for buffer in self.buffers])


def split(data, int newline, int delimiter, int columns, bint final):
    """The starts and ends of the whole records in `data`, the bytes they use, and their lines."""
    if delimiter:
        return split_rows(data, newline, delimiter, columns, final)
    cdef Lines lines = Lines(data, newline, final)
    with nogil:
        while lines.find_more():
            pass
    return *lines.as_arrays(), lines.used, lines.count


cdef split_rows(data, int newline, int delimiter, int columns, bint final):
    cdef Framing framing = Framing(newline, delimiter, columns, final)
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
                stop = record_end(&framing, at, end, &lines) if at < end else NULL
                if not stop:
                    more = False
                    break
                starts[count] = at - base
                ends[count] = min(stop - base, at - base + LONGEST_RECORD + 1)
                count += 1
                at = stop
                if stop < end:
                    at += 1
                    lines += 1
        capacity *= 4
    found = [np.frombuffer(buffer, np.int64, count) for buffer in buffers]
    return found[0], found[1], at - base, lines + (final and at > base and before(at) != newline)


cdef inline Bytes record_end(Framing* framing, Bytes at, Bytes end, int64_t* lines) noexcept nogil:
    """NULL if only more input can tell."""
    cdef Bytes stop, line_end
    cdef bint last_chance = framing.final or end - at > LONGEST_RECORD
    line_end = find(at, end, framing.newline)
    if line_end == end:
        return end if framing.final else NULL
    if find(at, line_end, c'"') == line_end:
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


def find_parts(data, const int64_t[::1] starts, const int64_t[::1] ends):
    """True for each line that Docker or a CRI runtime may have marked as continued."""
    cdef Bytes base = address_of(data)
    cdef int64_t i
    longest_span(starts, ends, data.size)
    found = np.empty(starts.shape[0], np.uint8)
    cdef uint8_t[::1] flags = found
    with nogil:
        for i in range(starts.shape[0]):
            flags[i] = is_continued(trim(base + starts[i], base + ends[i], 0))
    return found.view(bool)


cdef inline bint any_continued(Bytes base, const int64_t* starts, const int64_t* ends, int count) noexcept nogil:
    cdef int64_t i
    for i in range(count):
        if is_continued(trim(base + starts[i], base + ends[i], 0)):
            return True
    return False


cdef inline bint is_continued(Span line) noexcept nogil:
    cdef Bytes at = line.end - 64
    cdef uint64_t marks
    if not starts_with(line.start, line.end, b'{"log":', 7):
        marks = between_48(line.start, c' ', c' ') if at >= line.start else 0
        at = line.start + lowest_bit(marks) if marks else find(line.start, line.end, c' ')
        return starts_with(at, line.end, b" stdout P", 9) or starts_with(at, line.end, b" stderr P", 9)
    # Mostly only the stream and the time come after the text, and then its end is near the line's.
    marks = between_16(at, c'\\', c'\\') if at > line.start else 0
    while marks:
        if memcmp(at + lowest_bit(marks), b'\\n","stream":', 13) == 0:
            return before(at + lowest_bit(marks)) == c'\\'
        marks &= marks - 1
    return lacks_line_end(line)


cdef bint lacks_line_end(Span line) noexcept nogil:
    cdef Bytes at = line.end
    while at > line.start + 9 and not starts_with(at, line.end, b'"stream"', 8):
        at -= 1
    at -= 1
    while at > line.start + 7 and at[0] != c'"':
        at -= 1
    # A whole line ends in `\n`, unless a backslash escapes that backslash.
    return before(at) != c'n' or before(at - 1) != c'\\' or before(at - 2) == c'\\'
