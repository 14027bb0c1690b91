# The buffers of one call, all from Arrow's memory pool.

@cython.final
cdef class Batch:
    cdef Scanner scanner
    cdef Conversion how
    cdef Column* columns
    cdef int count
    cdef int64_t records, rows
    # How many records there is room for, and how long each may be.
    cdef int64_t capacity, longest
    # Every record gets a row, null where a value cannot be read.
    cdef bint lenient
    cdef uint8_t* scratch
    # For each record: its outcome, and the pattern that matched or the column that failed.
    cdef uint8_t* outcomes
    cdef uint8_t* details
    cdef Shortcut shortcut
    # NULL once too few records have had it.
    cdef Shape* shape
    cdef Bundle bundle
    # How many records did not have the shape, how many of those were events, and the last of these.
    cdef int64_t unfit, misses
    cdef Span missed[KEPT_MISSES]
    cdef object data, column_memory, bundle_memory, scratch_memory
    cdef list notes, buffers

    def __init__(self, Scanner scanner, data=None, bint views=False, Shortcut shortcut=None):
        """With `views`, text is left in `data`."""
        cdef int number
        self.scanner, self.count, self.data, self.shortcut = scanner, scanner.count, data, shortcut
        self.how, self.lenient = scanner.conversion, scanner.program.lenient
        if data is not None:
            self.how.base, self.how.size = address_of(data), data.size
        if shortcut is not None and shortcut.shape.part_count:
            self.shape, self.bundle.grammar = &shortcut.shape, &scanner.grammar
            self.bundle_memory = shortcut.prepare(&self.bundle)
        self.column_memory = pa.allocate_buffer(self.count * sizeof(Column))
        self.columns = <Column*>address_of(self.column_memory)
        self.notes, self.buffers = [None] * 3, [[None] * 3 for _ in range(self.count)]
        self.capacity = self.longest = -1
        for number in range(self.count):
            self.columns[number] = scanner.columns[number]
            if self.columns[number].kind == TEXT and views and self.how.size <= INT32_MAX:
                self.columns[number].kind, self.columns[number].width = VIEW, 16

    cdef make_room(self, int64_t records, int64_t longest):
        # A record may be copied once, unescaped in each layer and again by look, have its path
        # joined, and have something joined or spelled anew for each part of each column.
        cdef int64_t copies = 4 + MOST_LAYERS + self.count + MOST_PARTS
        cdef int number
        if longest > self.longest:
            self.longest, self.scratch_memory = longest, pa.allocate_buffer(copies * (longest + PADDING))
            self.scratch = address_of(self.scratch_memory)
        if records > self.capacity:
            self.outcomes, self.details = resized(self.notes, 0, records), resized(self.notes, 1, records)
            self.how.zoned = resized(self.notes, 2, records)
            for number in range(self.count):
                appetite = self.scanner.appetites[self.columns[number].kind == VIEW][number]
                self.widen(self.columns + number, self.buffers[number], records, appetite)
            self.capacity = records

    cdef widen(self, Column* column, list buffers, int64_t records, int64_t appetite):
        cdef int64_t known = self.capacity // 8 + 1 if self.capacity >= 0 else 0
        cdef int64_t text = min(records * min(appetite, self.longest), 1 << 30)
        column.validity = resized(buffers, 0, records // 8 + 1)
        column.values = resized(buffers, 1, (records + 1) * column.width)
        memset(column.validity + known, 0xFF, records // 8 + 1 - known)
        if not known:
            memset(column.values, 0, column.width)
        if column.kind in (KEY, SORTABLE, TEXT, VIEW):
            column.capacity = max(column.capacity, text + BUNDLE * LONGEST_USUAL_KEY + PADDING)
            column.data = resized(buffers, 2, column.capacity)
            column.data_buffer = <void*>buffers[2]

    cdef inline Outcome add(self, Row* row, Outcome outcome) noexcept nogil:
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
        self.outcomes[self.records], self.details[self.records] = outcome, detail
        self.records += 1
        return outcome

    cdef void add_record(self, Span record) noexcept nogil:
        cdef Row rows[MOST_LAYERS]
        cdef Span text = record
        rows[0].spare = self.scratch
        if self.how.base + self.how.size - text.end < PADDING and text.end - text.start <= LONGEST_RECORD:
            text = padded_copy(rows, text)
        prefetch_ahead(text.start)
        self.unfit += 1
        if self.add(rows, scan_record(&self.scanner.grammar, rows, text)) == EVENT:
            self.missed[self.misses % KEPT_MISSES] = record
            self.misses += 1

    cdef void add_bundle(self, const int64_t* starts, const int64_t* ends, int count) noexcept nogil:
        """Add the next `count` of all the records, by the short cut where it can be."""
        cdef Span buffer = Span(self.how.base, self.how.base + self.how.size)
        cdef uint64_t unfit = first_bits(count)
        cdef int done = 0, fitting
        starts, ends = starts + self.records, ends + self.records
        if self.shape:
            unfit ^= match_bundle(self.shape, &self.bundle, buffer, starts, ends, count)
        while done < count:
            fitting = lowest_bit(unfit >> done) if unfit >> done else count - done
            done += self.add_fitting(done, fitting) if fitting else 0
            if done < count:
                self.add_record(Span(buffer.start + starts[done], buffer.start + ends[done]))
                done += 1
        # A shape that few records have only costs time.
        if 2 * self.unfit > self.records + 4 * BUNDLE:
            self.shape = NULL

    cdef int add_fitting(self, int first, int count) noexcept nogil:
        """Add records that have the shape, up to the first with a value that needs more work."""
        cdef Output output
        cdef int number
        for number in range(self.shape.output_count):
            output = self.shape.outputs[number]
            count = write_run(
                &self.how, self.columns + output.column, self.bundle.found + output.kept,
                output.is_host, first, count, self.rows,
            )
        memset(self.outcomes + self.records, EVENT, count)
        memset(self.details + self.records, self.shape.pattern + 1, count)
        self.records, self.rows = self.records + count, self.rows + count
        self.drop_extra_rows()
        return count

    cdef void add_usual_keys(self, Strings keys, int64_t count) noexcept nogil:
        """Where the key is the only column, add the next of these up to one that needs more than a copy."""
        cdef Bytes last = string_at(keys, count) - PADDING
        cdef uint8_t* to
        cdef Span key
        while self.records < count:
            key = Span(string_at(keys, self.records), string_at(keys, self.records + 1))
            if key.end > last or key.end - key.start > LONGEST_USUAL_KEY or is_blank(key):
                return
            to = start_text(&self.how, self.columns, self.rows, key.end - key.start)
            if not to or not copy_usual_key(to, key, self.columns.addresses != 0):
                return
            self.outcomes[self.records] = end_text(self.columns, self.rows, to + (key.end - key.start))
            self.details[self.records] = 0
            self.records, self.rows = self.records + 1, self.rows + 1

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
                self.scanner.appetites[True][number] = column.used * 9 // (8 * self.rows + 1)
                type, buffers[2:] = pa.string_view(), [self.data, buffers[2].slice(0, column.used)]
            elif column.data:
                used = (<int32_t*>column.values)[self.rows]
                self.scanner.appetites[False][number] = 2 + used * 9 // (8 * self.rows + 1)
                buffers[2] = buffers[2].slice(0, used)
            else:
                del buffers[2]
            if not (self.lenient or column.nullable):
                buffers[0] = None
            arrays.append(pa.Array.from_buffers(type, self.rows, buffers))
        if self.shortcut is not None and self.misses:
            self.note_misses()
        outcomes, details, zoned = [np.frombuffer(each, np.uint8, self.records) for each in self.notes]
        return arrays, outcomes, details, zoned[: self.rows].view(bool)

    cdef note_misses(self):
        cdef Span text
        cdef int number
        missed = []
        for number in range(min(self.misses, KEPT_MISSES)):
            text = self.missed[number]
            missed.append(text.start[: min(text.end - text.start, DOCKER_PART)])
        self.shortcut.note(self.misses, missed)


cdef uint8_t* resized(list buffers, int number, int64_t size) except? NULL:
    if buffers[number] is None:
        buffers[number] = pa.allocate_buffer(size, resizable=True)
    else:
        buffers[number].resize(size)
    return address_of(buffers[number])
