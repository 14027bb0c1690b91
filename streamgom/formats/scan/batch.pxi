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
        # A record may be copied once, unescaped in each layer, have its path joined, and have
        # something joined or spelled anew for each part of each column.
        cdef int64_t copies = 2 + MOST_LAYERS + self.count + MOST_PARTS
        self.memory = pa.allocate_buffer(self.count * sizeof(Column) + copies * (longest + PADDING))
        self.columns = <Column*>address_of(self.memory)
        self.scratch = <uint8_t*>(self.columns + self.count)
        self.notes = pa.allocate_buffer(3 * records)
        self.outcomes = address_of(self.notes)
        self.details = self.outcomes + records
        self.how.zoned = self.details + records
        self.buffers, self.lender = [], lender
        if lender is not None:
            self.how.base, self.how.size = address_of(lender), lender.size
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
                while number:
                    number -= 1
                    self.columns[number].filled = min(self.columns[number].filled, at)
                break
        self.rows += outcome == EVENT or self.lenient
        self.outcomes[record], self.details[record] = outcome, detail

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
