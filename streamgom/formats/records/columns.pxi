# Cells to Arrow columns. Text is left in the records, behind views, unless it has to be converted.

cpdef enum Storage:
    # Text that may have to be respelled, or read as a number or a time.
    AS_BYTES
    # Text that is fit for an event as it is. A dash is null.
    AS_TEXT
    AS_INTEGER
    AS_INSTANT
    AS_LOCAL

TYPES = {AS_INTEGER: pa.int64(), AS_INSTANT: pa.timestamp("us", "UTC"), AS_LOCAL: pa.timestamp("us")}

cdef enum:
    # A move of this fixed size needs no call, and takes in any address or UUID.
    USUAL_TEXT = 48

cdef struct Column:
    Storage storage
    uint64_t* values
    uint8_t* validity
    # Some of its text is not ASCII, or is too long for a field.
    bint unusual, too_long


@cython.final
cdef class Columns:
    cdef Column columns[MOST_COLUMNS]
    cdef int count
    cdef int64_t used, capacity
    # The records' buffer, as far as a view can reach into it, and the one for all other text.
    cdef Span reach
    cdef uint8_t* made
    cdef object data, made_buffer
    cdef list buffers

    def __init__(self, data, int64_t records, storages):
        cdef int number
        if len(storages) > MOST_COLUMNS:
            raise ValueError("too many columns")
        self.data, self.count, self.buffers = data, len(storages), []
        self.reach = Span(address_of(data), address_of(data) + <int64_t>min(data.size, INT32_MAX))
        self.made_buffer = pa.allocate_buffer(0, resizable=True)
        for number, storage in enumerate(storages):
            validity = pa.allocate_buffer(records // 8 + 1)
            values = pa.allocate_buffer(records * (16 if storage <= AS_TEXT else 8))
            memset(address_of(validity), 0xFF, validity.size)
            self.columns[number] = Column(
                storage, <uint64_t*>address_of(values), address_of(validity), False, False
            )
            self.buffers.append([validity, values])

    cdef int put_row(self, Walk* walk, int64_t row) except -1 nogil:
        cdef int number
        for number in range(self.count):
            if not (walk.found >> number & 1 and self.put(number, walk.cells + number, row)):
                set_null(self.columns + number, row)
        return 0

    cdef inline int put(self, int number, Cell* cell, int64_t row) except -1 nogil:
        """Gives whether it is a value."""
        cdef Column* column = self.columns + number
        if column.storage <= AS_TEXT:
            return self.put_text(column, cell, row)
        column.values[row] = number_for(column, cell)
        return True

    cdef int put_text(self, Column* column, Cell* cell, int64_t row) except -1 nogil:
        cdef uint8_t room[LONGEST_SPELLING]
        cdef Span text = cell.text if cell.node.meaning == TEXT else spell(cell, room)
        cdef int64_t size = text.end - text.start
        cdef uint8_t* view = <uint8_t*>(column.values + 2 * row)
        cdef int32_t* place = <int32_t*>view
        memset(view, 0, 16)
        if not size or (size == 1 and text.start[0] == c'-' and column.storage == AS_TEXT):
            return False
        if size <= INLINE_BYTES:
            copy_short(view + 4, text.start, size)
        else:
            memcpy(view + 4, text.start, 4)
            if self.reach.start <= text.start and text.end <= self.reach.end:
                place[3] = text.start - self.reach.start
            else:
                place[2], place[3] = 1, self.reserve(size)
                memcpy(self.made + place[3], text.start, size)
        place[0] = size
        if column.storage == AS_TEXT:
            column.unusual |= not is_ascii(text.start, size)
            column.too_long |= size > LONGEST_RECORD
        return True

    cdef inline int64_t reserve(self, int64_t size) except -1 nogil:
        """Gives the offset in `made` of room for so many bytes, with padding after them."""
        if self.used + size + PADDING > self.capacity:
            self.grow(self.used + size + PADDING)
        self.used += size
        return self.used - size

    cdef int grow(self, int64_t needed) except -1 with gil:
        if needed > INT32_MAX:
            raise MemoryError("no room for the text of one batch")
        self.capacity = min(2 * needed + 4096, INT32_MAX)
        self.made_buffer.resize(self.capacity)
        self.made = address_of(self.made_buffer)
        return 0

    cdef void move(self, int64_t row, int64_t to) noexcept nogil:
        """To an earlier row."""
        cdef int number, words
        cdef Column* column
        for number in range(self.count):
            column = self.columns + number
            words = 1 + (column.storage <= AS_TEXT)
            memcpy(column.values + to * words, column.values + row * words, 8 * words)
            column.validity[to >> 3] &= ~(1 << (to & 7))
            column.validity[to >> 3] |= (column.validity[row >> 3] >> (row & 7) & 1) << (to & 7)

    cdef list finish(self, int64_t rows):
        return [self.array(self.columns + n, rows, self.buffers[n]) for n in range(self.count)]

    cdef array(self, Column* column, int64_t rows, list buffers):
        if column.storage > AS_TEXT:
            return pa.Array.from_buffers(TYPES[column.storage], rows, buffers)
        if column.storage == AS_TEXT and not column.too_long:
            viewed = [*buffers, self.data, self.made_buffer.slice(0, self.used)]
            texts = pa.Array.from_buffers(pa.string_view(), rows, viewed)
            if not column.unusual or is_utf8(texts):
                return texts
        return pa.Array.from_buffers(pa.binary(), rows, [buffers[0], *self.copied(column, rows)])

    cdef tuple copied(self, Column* column, int64_t rows):
        """The offsets and the bytes of the column's text."""
        cdef View* view = <View*>column.values
        cdef int64_t row, size = 0
        offsets = pa.allocate_buffer(4 * (rows + 1))
        cdef int32_t* bounds = <int32_t*>address_of(offsets)
        for row in range(rows):
            bounds[row], size = <int32_t>size, size + view[row].size
        if size > INT32_MAX:
            raise MemoryError("no room for the text of one batch")
        bounds[rows], content = <int32_t>size, pa.allocate_buffer(size + USUAL_TEXT)
        cdef uint8_t* to = address_of(content)
        # A text lies in its view, in the records, or in `made`. IP addresses fit their views or
        # not at random, so the place is looked up with no branch.
        cdef Span places[3]
        places[0] = Span(<Bytes>view, <Bytes>(view + rows))
        places[1], places[2] = self.reach, Span(self.made, self.made + self.used)
        cdef int64_t is_long, place
        cdef Bytes text
        with nogil:
            for row in range(rows):
                size = view[row].size
                is_long = -<int64_t>(size > INLINE_BYTES)
                place = (1 + view[row].buffer) & is_long
                text = places[place].start + (view[row].offset & is_long | (16 * row + 4) & ~is_long)
                if size <= USUAL_TEXT and places[place].end - text >= USUAL_TEXT:
                    memcpy(to + bounds[row], text, USUAL_TEXT)
                else:
                    memcpy(to + bounds[row], text, size)
        return offsets, content


cdef inline int64_t number_for(Column* column, Cell* cell) noexcept nogil:
    return cell.numbers[0] if column.storage == AS_INTEGER else micros_of(cell)


cdef inline void set_null(Column* column, int64_t row) noexcept nogil:
    column.validity[row >> 3] &= ~(1 << (row & 7))
    if column.storage <= AS_TEXT:
        column.values[2 * row] = column.values[2 * row + 1] = 0
    else:
        column.values[row] = 0


cdef bint is_utf8(texts) except -1:
    try:
        texts.validate(full=True)
    except pa.ArrowInvalid:
        return False
    return True


cdef inline void copy_short(uint8_t* to, Bytes text, int64_t size) noexcept nogil:
    """From 1 to 12 bytes, in moves of a fixed size that may overlap."""
    if size >= 4:
        memcpy(to, text, 4)
        memcpy(to + (size - 4) // 2, text + (size - 4) // 2, 4)
        memcpy(to + size - 4, text + size - 4, 4)
    else:
        to[0], to[size >> 1], to[size - 1] = text[0], text[size >> 1], text[size - 1]


cdef inline bint is_ascii(Bytes text, int64_t size) noexcept nogil:
    cdef uint64_t word, bits = 0
    cdef int64_t at = 0
    if size < 8:
        copy_short(<uint8_t*>&bits, text, size)
    else:
        while at < size - 8:
            memcpy(&word, text + at, 8)
            bits, at = bits | word, at + 8
        memcpy(&word, text + size - 8, 8)
        bits |= word
    return not bits & 0x8080808080808080ULL
