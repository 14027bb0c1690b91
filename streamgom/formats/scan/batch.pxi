# The buffers of one call, all from Arrow's memory pool.

@cython.final
cdef class Batch:
    cdef Scanner scanner
    cdef Conversion how
    cdef Column* columns
    cdef int count
    cdef int64_t records, rows
    # Every record gets a row, null where a value cannot be read.
    cdef bint lenient
    cdef uint8_t* scratch
    # For each record: its outcome, and the pattern that matched or the column that failed.
    cdef uint8_t* outcomes
    cdef uint8_t* details
    cdef object memory, notes, lender
    cdef list buffers

    def __init__(self, Scanner scanner, int64_t records, int64_t longest, lender=None):
        """Text is given as views into the buffer `lender`, if there is one."""
        cdef Column* column
        cdef int number
        self.scanner, self.records, self.count = scanner, records, scanner.count
        self.how, self.lenient = scanner.conversion, scanner.program.lenient
        # A record may be copied once, unescaped in each layer and again by look, have its path
        # joined, and have something joined or spelled anew for each part of each column.
        cdef int64_t copies = 4 + MOST_LAYERS + self.count + MOST_PARTS
        self.memory = pa.allocate_buffer(self.count * sizeof(Column) + copies * (longest + PADDING))
        self.columns = <Column*>address_of(self.memory)
        self.scratch = <uint8_t*>(self.columns + self.count)
        self.notes = pa.allocate_buffer(3 * records)
        self.outcomes = address_of(self.notes)
        self.details = self.outcomes + records
        self.how.zoned = self.details + records
        self.buffers, self.lender = [], lender
        for number in range(self.count):
            column = self.columns + number
            column[0] = scanner.columns[number]
            if column.kind == TEXT and lender is not None:
                column.kind, column.width = VIEW, 16
            buffers = [pa.allocate_buffer(records // 8 + 1)]
            buffers.append(pa.allocate_buffer((records + 1) * column.width))
            column.validity, column.values = address_of(buffers[0]), address_of(buffers[1])
            memset(column.validity, 0xFF, records // 8 + 1)
            memset(column.values, 0, column.width)
            if column.kind in (KEY, SORTABLE, TEXT):
                column.capacity = min(records * min(scanner.appetites[number], longest), 1 << 30)
            if column.kind in (KEY, SORTABLE, TEXT, VIEW):
                column.capacity += 4096
                buffers.append(pa.allocate_buffer(column.capacity, resizable=True))
                column.data, column.data_buffer = address_of(buffers[2]), <void*>buffers[2]
            self.buffers.append(buffers)

    cdef inline void add(self, Row* row, int64_t record, Outcome outcome) noexcept nogil:
        cdef int number, detail = row.pattern + 1
        cdef int64_t at = self.rows
        cdef Column* column
        cdef Outcome result
        for number in range(self.count if outcome == EVENT or self.lenient else 0):
            column = self.columns + number
            result = convert(&self.how, column, row, at)
            if result == EVENT or not column.required or (result == MISSING and column.nullable):
                continue
            if outcome == EVENT:
                outcome, detail = result, number
            if not self.lenient:
                self.drop_extra_rows()
                break
        self.rows += outcome == EVENT or self.lenient
        self.outcomes[record], self.details[record] = outcome, detail

    cdef void add_record(self, Span buffer, Span text, int64_t record) noexcept nogil:
        cdef Row rows[MOST_LAYERS]
        rows[0].spare = self.scratch
        if buffer.end - text.end < PADDING and text.end - text.start <= LONGEST_RECORD:
            text = padded_copy(rows, text)
        prefetch_ahead(text.start)
        self.add(rows, record, scan_record(&self.scanner.grammar, rows, text))

    cdef int add_bundle(
        self, Shape* shape, Span buffer, const int64_t* starts, const int64_t* ends, int64_t record
    ) noexcept nogil:
        """Add a bundle from `record` on, by the short cut where it can be. Returns its misses."""
        cdef int count = min(BUNDLE, self.records - record), done = 0, misses = 0, fitting
        cdef uint64_t unfit = first_bits(count)
        cdef Span text
        if shape:
            unfit = match_bundle(shape, buffer, starts + record, ends + record, count)
        while done < count:
            fitting = lowest_bit(unfit >> done) if unfit >> done else count - done
            done += self.add_fitting(shape, done, fitting, record + done) if fitting else 0
            if done < count:
                text = Span(buffer.start + starts[record + done], buffer.start + ends[record + done])
                self.add_record(buffer, text, record + done)
                done, misses = done + 1, misses + 1
        return misses

    cdef int add_fitting(self, Shape* shape, int first, int count, int64_t record) noexcept nogil:
        """Add records that have the shape, up to the first with a value that needs more work."""
        cdef Part* part
        cdef int number
        for number in range(shape.count):
            part = shape.parts + number
            if part.column >= 0 and count:
                count = write_part(&self.how, self.columns + part.column, part, first, count, self.rows)
        memset(self.outcomes + record, EVENT, count)
        memset(self.details + record, shape.pattern + 1, count)
        self.rows += count
        self.drop_extra_rows()
        return count

    cdef inline void drop_extra_rows(self) noexcept nogil:
        """Forget what some columns were given for rows that the others could not take."""
        cdef Column* column
        cdef int number
        for number in range(self.count):
            column = self.columns + number
            while column.filled > self.rows:
                column.filled -= 1
                column.validity[column.filled >> 3] |= 1 << (column.filled & 7)

    cdef finish(self):
        """The columns (`None` for one with no value at all), outcomes, details and zone flags."""
        cdef Column* column
        cdef int number
        if self.how.out_of_memory:
            raise MemoryError("no room for the text of one batch")
        arrays = []
        for number, output in enumerate(self.scanner.program.outputs):
            column, buffers = self.columns + number, self.buffers[number]
            if not column.filled and not column.required:
                arrays.append(None)
                continue
            fill_nulls(column, self.rows)
            type = output.type
            if column.kind == VIEW:
                type, buffers[2:] = pa.string_view(), [self.lender, buffers[2].slice(0, column.used)]
            elif column.data:
                used = (<int32_t*>column.values)[self.rows]
                self.scanner.appetites[number] = 2 + used * 9 // (8 * self.rows + 1)
                buffers[2] = buffers[2].slice(0, used)
            if not (self.lenient or column.nullable):
                buffers[0] = None
            arrays.append(pa.Array.from_buffers(type, self.rows, buffers))
        notes = np.frombuffer(self.notes, np.uint8).reshape(3, self.records)
        return arrays, notes[0], notes[1], notes[2, : self.rows].view(bool)
