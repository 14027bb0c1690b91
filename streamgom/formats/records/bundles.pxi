# The fast path: each field is read in a bundle of up to 64 records at a time, straight into its
# column. The processor can overlap the work on different records, and their branches are alike.
# Sets of records are bit masks. A record with anything unusual is a stray, and is read by itself.

cdef enum:
    BUNDLE = 64
    # How many nodes a bundle may visit. That is taken from each record's allowance.
    MOST_VISITS = 2048
    # Bytes in a Protobuf tag, or in the number of a union's branch.
    LONGEST_TAG = 5

cdef extern from "streamgom/formats/records/_texts.h" nogil:
    ctypedef struct Bits:
        pass
    uint64_t load_word(Bytes at)
    void put_view(uint64_t* view, Bytes text, uint64_t size, int buffer, uint64_t offset)
    void copy_text(uint8_t* to, Bytes text, int64_t size)
    Bits no_bits()
    Bits with_bits_of(Bits seen, Bytes text, uint64_t size)
    bint has_high_bit(Bits seen)

cdef struct Cursors:
    Bytes at[BUNDLE]
    Bytes end[BUNDLE]


cdef inline uint64_t take_varints(Cursors* cursors, uint64_t records, uint64_t* words) noexcept nogil:
    """Step over a varint in each record, and keep its bytes. Gives the records that were not moved,
    as theirs is cut short or has over eight bytes."""
    cdef uint64_t word, stops, others = 0
    cdef Bytes after
    cdef int i
    while records:
        i, records = lowest_bit(records), records & (records - 1)
        word = load_word(cursors.at[i])
        stops = ~word & 0x8080808080808080ULL
        after = cursors.at[i] + (lowest_bit(stops) >> 3) + 1 if stops else NULL
        if after and after <= cursors.end[i]:
            cursors.at[i], words[i] = after, word & (stops ^ (stops - 1))
        else:
            others |= 1ULL << i
    return others


cdef inline void decode_varints(Op op, uint64_t* words) noexcept nogil:
    """In place, and for the whole bundle, so that the compiler can work on several at once."""
    cdef uint64_t word
    cdef Py_ssize_t i
    for i in range(BUNDLE):
        word = words[i] & 0x007F007F007F007FULL | (words[i] & 0x7F007F007F007F00ULL) >> 1
        word = word & 0x00003FFF00003FFFULL | (word & 0x3FFF00003FFF0000ULL) >> 2
        words[i] = word & 0x0FFFFFFF | (word & 0x0FFFFFFF00000000ULL) >> 4
    if op == ZIGZAG:
        for i in range(BUNDLE):
            words[i] = unfolded(words[i])
    elif op != VARINT:
        for i in range(BUNDLE):
            words[i] = narrowed(op, words[i])


cdef inline uint64_t unfinished(Cursors* cursors, uint64_t records) noexcept nogil:
    """Those that have bytes left."""
    cdef uint64_t left = 0
    cdef Py_ssize_t i
    for i in range(BUNDLE - 1, -1, -1):
        left = 2 * left + (cursors.at[i] != cursors.end[i])
    return records & left


cdef inline uint64_t with_tag(
    Cursors* cursors, uint64_t records, Bytes tag, int64_t size, bint past
) noexcept nogil:
    """Those that go on with these bytes. Their cursors are moved `past` them."""
    cdef uint64_t alike = 0, has_it, mask = (1ULL << 8 * size) - 1, word = load_word(tag) & mask
    cdef int i
    while records:
        i, records = lowest_bit(records), records & (records - 1)
        has_it = (load_word(cursors.at[i]) & mask == word) & (cursors.end[i] - cursors.at[i] >= size)
        alike |= has_it << i
        if past:
            cursors.at[i] += size & -has_it
    return alike


@cython.final
cdef class Bundle:
    cdef Columns columns
    # The row of the first record.
    cdef int64_t first
    cdef uint64_t strays
    cdef int visits
    # For each column, the records that have a value.
    cdef uint64_t filled[MOST_COLUMNS]
    # The values of the field at hand.
    cdef int64_t numbers[3][BUNDLE]
    cdef Span texts[BUNDLE]
    cdef uint64_t tags[BUNDLE]
    cdef int64_t allowances[BUNDLE]
    cdef Walk walk

    def __init__(self, Columns columns):
        self.columns = columns

    cdef int read(self, Node* root, bint is_protobuf, Cursors* cursors, uint64_t records) except -1 nogil:
        """Afterwards `strays` are those of the records whose rows have still to be written."""
        cdef int i, column
        cdef uint64_t rest
        self.strays, self.visits = 0, 0
        memset(self.filled, 0, self.columns.count * sizeof(uint64_t))
        if is_protobuf:
            self.message(root, cursors, records, 0)
        else:
            for i in range(BUNDLE):
                self.allowances[i] = allowance_for(cursors.end[i] - cursors.at[i]) - MOST_VISITS
            self.avro(root, cursors, records, 0)
            self.strays |= unfinished(cursors, records)
        for column in range(self.columns.count):
            rest = records & ~self.strays & ~self.filled[column]
            while rest:
                set_null(self.columns.columns + column, self.first + lowest_bit(rest))
                rest &= rest - 1
        return 0

    cdef inline uint64_t enter(self, uint64_t records, int depth) noexcept nogil:
        """Those that go on."""
        self.visits += 1
        if self.visits > MOST_VISITS or depth >= DEEPEST:
            self.strays |= records
        return records & ~self.strays

    cdef int avro(self, Node* node, Cursors* cursors, uint64_t records, int depth) except -1 nogil:
        cdef int64_t i
        records = self.enter(records, depth)
        if not records or node.op == NOTHING:
            return 0
        if node.op == RECORD:
            for i in range(node.count):
                self.avro(node.children[i], cursors, records, depth + 1)
        elif node.op == UNION:
            self.branches(node, cursors, records, depth)
        elif node.op > RECORD:
            self.items(node, cursors, records, depth)
        else:
            if node.op >= SIZED:
                self.read_texts(node.size if node.op == FIXED else -1, True, cursors, records, self.texts)
            else:
                self.read_numbers(node.op, cursors, records, self.numbers[0])
            if node.op == BYTE or node.meaning == SYMBOL:
                self.refuse_from(2 if node.op == BYTE else node.symbol_count, records)
            self.write(node, records)
        return 0

    cdef int branches(self, Node* node, Cursors* cursors, uint64_t records, int depth) except -1 nogil:
        cdef int64_t branch, size
        cdef uint64_t alike
        cdef Bytes at
        cdef int i
        while records:
            i, self.walk.fault = lowest_bit(records), SOUND
            at, alike = cursors.at[i], 1ULL << i
            size = read_number(&self.walk, ZIGZAG, at, cursors.end[i], &branch) - at
            if self.walk.fault or size > LONGEST_TAG or not 0 <= branch < node.count:
                self.strays |= alike
            else:
                alike = with_tag(cursors, records, at, size, True)
                self.avro(node.children[branch], cursors, alike, depth)
            records &= ~alike
        return 0

    cdef int items(self, Node* node, Cursors* cursors, uint64_t records, int depth) except -1 nogil:
        """Arrays and maps differ too much between records."""
        cdef Walk* walk = &self.walk
        cdef int i
        while records:
            i, records = lowest_bit(records), records & (records - 1)
            walk.fault, walk.found, walk.allowance = SOUND, 0, self.allowances[i]
            cursors.at[i] = read_avro(walk, node, cursors.at[i], cursors.end[i], depth)
            self.allowances[i] = walk.allowance
            self.write_cells(i)
        return 0

    cdef int message(self, Node* node, Cursors* cursors, uint64_t records, int depth) except -1 nogil:
        """Writers send the fields in the order of their numbers, as the node has them."""
        cdef int64_t i
        records = self.enter(records, depth)
        if not records:
            return 0
        if node.columns:
            memset(self.numbers, 0, sizeof(self.numbers))
            memset(self.texts, 0, sizeof(self.texts))
        for i in range(node.count):
            self.field(node, node.children[i], cursors, records & ~self.strays, depth)
        self.seek(node, NULL, cursors, unfinished(cursors, records & ~self.strays), depth)
        return self.write(node, records)

    cdef int field(
        self, Node* holder, Node* node, Cursors* cursors, uint64_t records, int depth
    ) except -1 nogil:
        cdef uint64_t sent = self.seek(holder, node, cursors, records, depth), rest = node.rivals
        cdef int64_t* numbers = self.numbers[max(node.part, 0)]
        while rest:
            self.filled[lowest_bit(rest)] &= ~sent
            rest &= rest - 1
        if node.repeated or node.op > RECORD:
            return self.repeats(node, cursors, sent, depth)
        if node.op == RECORD:
            return self.inner_message(node, cursors, sent, depth)
        if node.op == SIZED:
            self.read_texts(-1, False, cursors, sent, self.texts)
        else:
            self.read_numbers(node.op, cursors, sent, numbers)
            rest = records & ~sent if node.implicit else 0
            sent |= rest
        while rest:
            numbers[lowest_bit(rest)] = 0
            rest &= rest - 1
        return self.write(node, sent) if node.part < 0 else 0

    cdef int inner_message(self, Node* node, Cursors* cursors, uint64_t records, int depth) except -1 nogil:
        cdef Cursors inner
        cdef int i
        self.read_texts(-1, False, cursors, records, self.texts)
        for i in range(BUNDLE):
            inner.at[i], inner.end[i] = self.texts[i].start, self.texts[i].end
        return self.message(node, &inner, records, depth + 1)

    cdef int repeats(self, Node* node, Cursors* cursors, uint64_t records, int depth) except -1 nogil:
        cdef Walk* walk = &self.walk
        cdef Bytes at, end
        cdef uint64_t tag
        cdef int i
        while records:
            i, records = lowest_bit(records), records & (records - 1)
            walk.fault, walk.found, walk.seen = SOUND, 0, 0
            at, end, tag = cursors.at[i], cursors.end[i], self.tags[i]
            while tag >> 3 == <uint64_t>node.number and not walk.fault:
                cursors.at[i] = at = read_field(walk, node, tag, at, end, depth)
                tag = 0
                if at < end:
                    at = read_tag(walk, at, end, &tag)
            self.write_cells(i)
        return 0

    cdef uint64_t seek(
        self, Node* holder, Node* node, Cursors* cursors, uint64_t records, int depth
    ) noexcept nogil:
        """Step over unwanted fields, and past the node's tag or else to the end. Gives the records
        that have the field. The tag of one that may repeat is left in `tags`."""
        cdef uint64_t tag, alike, sent = 0, number = node.number if node else 1ULL << 29
        cdef int64_t size
        cdef int i
        while records:
            i, self.walk.fault = lowest_bit(records), SOUND
            if cursors.at[i] == cursors.end[i]:
                records &= records - 1
                continue
            # The first record's next tag is most often that of the others too.
            size = read_tag(&self.walk, cursors.at[i], cursors.end[i], &tag) - cursors.at[i]
            if self.walk.fault or size > LONGEST_TAG:
                self.strays |= 1ULL << i
            elif tag >> 3 > number:
                records &= ~with_tag(cursors, records, cursors.at[i], size, False)
            elif tag >> 3 == number and (tag & 7 == node.wire or node.repeated):
                alike = with_tag(cursors, records, cursors.at[i], size, True)
                sent, records = sent | alike, records & ~alike
                while alike and (node.repeated or node.op > RECORD):
                    self.tags[lowest_bit(alike)], alike = tag, alike & (alike - 1)
            elif field_of(holder, tag >> 3):
                self.strays |= 1ULL << i
            else:
                self.skip(tag, cursors, with_tag(cursors, records, cursors.at[i], size, True), depth)
            records &= ~self.strays
        return sent & ~self.strays

    cdef void skip(self, uint64_t tag, Cursors* cursors, uint64_t records, int depth) noexcept nogil:
        cdef uint64_t words[BUNDLE]
        cdef Span texts[BUNDLE]
        cdef int i
        if tag & 7 == AS_SIZED:
            self.read_texts(-1, False, cursors, records, texts)
            return
        if tag & 7 == AS_VARINT:
            records = take_varints(cursors, records, words)
        while records:
            i, records, self.walk.fault = lowest_bit(records), records & (records - 1), SOUND
            cursors.at[i] = skip_field(&self.walk, tag, cursors.at[i], cursors.end[i], depth)
            self.strays |= <uint64_t>(self.walk.fault != SOUND) << i

    cdef void read_numbers(self, Op op, Cursors* cursors, uint64_t records, int64_t* numbers) noexcept nogil:
        """Of the other records' numbers, only a zero stays as it is."""
        cdef int i
        if op <= UNSIGNED_32:
            records = take_varints(cursors, records, <uint64_t*>numbers)
            decode_varints(op, <uint64_t*>numbers)
        while records:
            i, records, self.walk.fault = lowest_bit(records), records & (records - 1), SOUND
            cursors.at[i] = read_number(&self.walk, op, cursors.at[i], cursors.end[i], numbers + i)
            self.strays |= <uint64_t>(self.walk.fault != SOUND) << i

    cdef inline void read_texts(
        self, int64_t fixed, bint is_folded, Cursors* cursors, uint64_t records, Span* texts
    ) noexcept nogil:
        """Each after its length, if `fixed` is negative."""
        cdef uint64_t more, longer, size = fixed
        cdef Bytes at, end
        cdef int i
        while records:
            i, records = lowest_bit(records), records & (records - 1)
            at, end = cursors.at[i], cursors.end[i]
            if fixed < 0:
                more = at[0] >> 7
                if at[0] & at[1] < 0x80:
                    size, at = at[0] & 0x7F | at[1] << 7 & -more, at + 1 + more
                else:
                    self.walk.fault = SOUND
                    at = read_varint(&self.walk, at, end, &longer)
                    size = ~0ULL if self.walk.fault else longer
                size = unfolded(size) if is_folded else size
            if at > end or size > <uint64_t>(end - at):
                self.strays |= 1ULL << i
            else:
                texts[i], cursors.at[i] = Span(at, at + size), at + size

    cdef void refuse_from(self, uint64_t limit, uint64_t records) noexcept nogil:
        cdef int i
        for i in range(BUNDLE):
            self.strays |= records & <uint64_t>(<uint64_t>self.numbers[0][i] >= limit) << i

    cdef int write(self, Node* node, uint64_t records) except -1 nogil:
        """The values at hand, to the node's columns."""
        cdef uint64_t rest, columns = node.columns
        cdef Column* column
        cdef Cell cell
        cdef int64_t first = self.first
        cdef int i, number
        records, cell.node = records & ~self.strays, node
        while columns:
            number, columns = lowest_bit(columns), columns & (columns - 1)
            column, rest = self.columns.columns + number, records
            if column.storage <= AS_TEXT and node.meaning == TEXT and node.op != RECORD:
                self.write_texts(number, records)
                continue
            self.filled[number] |= records
            if column.storage == AS_INTEGER and records == ~0ULL:
                memcpy(column.values + first, self.numbers[0], BUNDLE * sizeof(int64_t))
                continue
            while rest and column.storage == AS_INTEGER:
                i, rest = lowest_bit(rest), rest & (rest - 1)
                column.values[first + i] = self.numbers[0][i]
            while rest:
                i, rest = lowest_bit(rest), rest & (rest - 1)
                cell.numbers[0], cell.numbers[1] = self.numbers[0][i], self.numbers[1][i]
                if column.storage > AS_TEXT:
                    column.values[first + i] = micros_of(&cell)
                    continue
                cell.numbers[2], cell.text = self.numbers[2][i], self.texts[i]
                if not self.columns.put_text(column, &cell, self.first + i):
                    self.filled[number] &= ~(1ULL << i)
        return 0

    cdef int write_texts(self, int number, uint64_t records) except -1 nogil:
        """Text that has still to be converted is copied now, while it is in the processor's cache."""
        cdef Column* column = self.columns.columns + number
        cdef bint is_final = column.storage == AS_TEXT
        cdef uint64_t size, values = 0, dash = 1 | <uint64_t>c'-' << 32 if is_final else 0
        cdef uint64_t* views = column.values + 2 * self.first
        cdef Bytes text, base = self.columns.reach.start
        cdef Bits seen = no_bits()
        cdef Py_ssize_t i, offset
        while records:
            i, records = lowest_bit(records), records & (records - 1)
            text = self.texts[i].start
            size = self.texts[i].end - text
            if is_final:
                seen = with_bits_of(seen, text, size)
                put_view(views + 2 * i, text, size, 0, text - base)
            else:
                offset = self.columns.reserve(size)
                copy_text(self.columns.made + offset, text, size)
                put_view(views + 2 * i, text, size, 1, offset)
            values |= <uint64_t>((size != 0) & (views[2 * i] != dash)) << i
        column.unusual |= has_high_bit(seen)
        self.filled[number] |= values
        return 0

    cdef int write_cells(self, int record) except -1 nogil:
        """What `walk` has found of one record."""
        cdef uint64_t columns = 0 if self.walk.fault else self.walk.found
        cdef int number
        self.strays |= <uint64_t>(self.walk.fault != SOUND) << record
        while columns:
            number, columns = lowest_bit(columns), columns & (columns - 1)
            if self.columns.put(number, self.walk.cells + number, self.first + record):
                self.filled[number] |= 1ULL << record
        return 0
