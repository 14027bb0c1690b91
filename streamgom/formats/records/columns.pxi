# Cells to Arrow columns. Text is left in the records, behind views.

cpdef enum Storage:
    # Text that may have to be respelled, or read as a number or a time.
    AS_BYTES
    # Text that is fit for an event as it is. A dash is null.
    AS_TEXT
    AS_INTEGER
    AS_INSTANT
    AS_LOCAL

cdef enum:
    # A view holds text of up to this many bytes itself.
    INLINE_BYTES = 12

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
    cdef int64_t rows, used, capacity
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

    cdef inline int add(self, Walk* walk) except -1 nogil:
        cdef int number
        cdef int64_t row = self.rows
        cdef bint valid
        cdef Column* column
        cdef Cell* cell
        for number in range(self.count):
            column, cell, valid = self.columns + number, walk.cells + number, walk.found >> number & 1
            if column.storage <= AS_TEXT:
                column.values[2 * row] = column.values[2 * row + 1] = 0
                valid = valid and self.add_text(column, cell)
            elif not valid:
                column.values[row] = 0
            else:
                column.values[row] = cell.numbers[0] if column.storage == AS_INTEGER else micros_of(cell)
            if not valid:
                column.validity[row >> 3] &= ~(1 << (row & 7))
        self.rows += 1
        return 0

    cdef inline int add_text(self, Column* column, Cell* cell) except -1 nogil:
        """Gives whether it is a value."""
        cdef uint8_t room[LONGEST_SPELLING]
        cdef Span text = cell.text if cell.node.meaning == TEXT else spell(cell, room)
        cdef int64_t size = text.end - text.start
        cdef uint8_t* view = <uint8_t*>(column.values + 2 * self.rows)
        cdef int32_t* place = <int32_t*>view
        if not size or (size == 1 and text.start[0] == c'-' and column.storage == AS_TEXT):
            return False
        if size <= INLINE_BYTES:
            copy_short(view + 4, text.start, size)
        else:
            memcpy(view + 4, text.start, 4)
            if self.reach.start <= text.start and text.end <= self.reach.end:
                place[3] = text.start - self.reach.start
            else:
                place[2], place[3] = 1, self.copy(text.start, size)
        place[0] = size
        if column.storage == AS_TEXT:
            column.unusual |= not is_ascii(text.start, size)
            column.too_long |= size > LONGEST_RECORD
        return True

    cdef int64_t copy(self, Bytes text, int64_t size) except -1 nogil:
        if self.used + size > self.capacity:
            with gil:
                self.capacity = min(2 * (self.used + size) + 4096, INT32_MAX)
                if self.used + size > self.capacity:
                    raise MemoryError("no room for the text of one batch")
                self.made_buffer.resize(self.capacity)
                self.made = address_of(self.made_buffer)
        memcpy(self.made + self.used, text, size)
        self.used += size
        return self.used - size

    cdef list finish(self):
        return [self.array(self.columns + n, self.buffers[n]) for n in range(self.count)]

    cdef array(self, Column* column, list buffers):
        if column.storage > AS_TEXT:
            zone = "UTC" if column.storage == AS_INSTANT else None
            type = pa.int64() if column.storage == AS_INTEGER else pa.timestamp("us", zone)
            return pa.Array.from_buffers(type, self.rows, buffers)
        buffers += [self.data, self.made_buffer.slice(0, self.used)]
        if column.storage == AS_TEXT and not column.too_long:
            texts = pa.Array.from_buffers(pa.string_view(), self.rows, buffers)
            if not column.unusual or is_utf8(texts):
                return texts
        return pa.Array.from_buffers(pa.binary_view(), self.rows, buffers)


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
