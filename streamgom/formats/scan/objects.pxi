# Finding JSON objects that do not have a line each: indented, back to back, in an array, or in a
# batch such as `{"records": [...]}`. The input is followed by padding.

cdef enum:
    # OTLP's batches lie three deep.
    DEEPEST_BATCH = 4

cdef struct Walk:
    Grammar* grammar
    uint8_t* scratch
    Bytes at
    Bytes end
    uint8_t newline
    # The input ends here, so an unfinished record is all that there will be of it.
    bint final
    # How many batches `at` lies in, and whether it has passed any bracket of an array.
    int depth
    bint bracketed
    # The member that says where the batch's items come from, if some of it is wanted.
    Span resource

# A record that was found: its span, its resource's span, and the number of the record it was in.
cdef struct Item:
    int64_t start, end, resource_start, resource_end, parent


cdef Span next_item(Walk* walk) noexcept nogil:
    """The next record. Its start is NULL if there is none, or only more input can tell."""
    cdef Bytes at, stop, limit, inside, end = walk.end
    cdef bint has_array, last_chance
    while True:
        at = walk.at
        while at < end and (at[0] <= c' ' or memchr(b"[,\xef\xbb\xbf", at[0], 5)):
            walk.bracketed |= at[0] == c'['
            at += 1
        walk.at = at
        if at == end:
            return Span(NULL, NULL)
        last_chance = walk.final or end - at > LONGEST_RECORD
        limit = min(end, at + LONGEST_RECORD + 1)
        if at[0] != c'{' and at[0] != c']':
            stop = junk_end(at, end, walk.newline)
            if stop == end and not walk.final:
                return Span(NULL, NULL)
            break
        if at[0] == c'{':
            stop = object_end(at + 1, limit, walk.newline, &has_array)
        else:
            stop = batch_end(at + 1, limit, walk.newline, &has_array)
        if not stop and not last_chance:
            return Span(NULL, NULL)
        # Looking again from each inner object would take quadratic time.
        stop = stop if stop else limit
        if at[0] == c']':
            inside = find_items(walk, at + 1, stop, 0) if has_array else NULL
            walk.at, walk.bracketed = inside if inside else stop, True
            walk.depth = max(walk.depth - 1, 0) + (inside != NULL)
            if not walk.depth:
                walk.resource.end = walk.resource.start
            continue
        inside = enter_batch(walk, at, stop) if has_array and walk.depth < DEEPEST_BATCH else NULL
        if not inside:
            break
        walk.at, walk.depth, walk.bracketed = inside, walk.depth + 1, True
    walk.at = stop
    return Span(at, stop)


cdef Bytes junk_end(Bytes at, Bytes end, uint8_t newline) noexcept nogil:
    """What is no object reaches to the next object, or to the end of its line as a comment does."""
    cdef uint8_t opening = newline if at[0] == c'#' else c'{'
    at = find_either(at, end, newline, opening)
    while at < end and at[0] != newline and (at + 1 == end or at[1] != c'"'):
        at = find_either(at + 1, end, newline, opening)
    return at


cdef Bytes object_end(Bytes at, Bytes end, uint8_t newline, bint* has_array) noexcept nogil:
    """From inside an object. One that is cut short ends where the next begins, and spoils no other."""
    cdef int64_t depth = 1
    cdef uint8_t last = c'{'
    has_array[0] = False
    while at < end:
        if at[0] == c'"':
            at = find_string_stop(at + 1, end)
            while at < end and at[0] != c'"':
                if at[0] == newline and at + 1 < end and at[1] == c'{':
                    return at
                at = find_string_stop(at + 1 + (at[0] == c'\\' and at[1] != newline), end)
            if at + 1 < end and before(at) == c'{' and at[1] > c' ' and at[1] not in b":,]}":
                return at - 1
        elif at[0] == c'{':
            if last not in b":[,":
                return at
            has_array[0] |= last == c'['
            depth += 1
        elif at[0] == c'}':
            depth -= 1
            if not depth:
                return at + 1
        elif at[0] == c']':
            has_array[0] |= last == c'['
        last = at[0] if at[0] > c' ' else last
        at += 1
    return NULL


cdef Bytes batch_end(Bytes at, Bytes end, uint8_t newline, bint* has_array) noexcept nogil:
    """From the end of an array, past the rest of the object that holds it, if one does."""
    cdef Bytes after = skip_white(at, end)
    has_array[0] = False
    if after < end and after[0] == c',':
        after = skip_white(after + 1, end)
    if after == end:
        return NULL
    return object_end(at, end, newline, has_array) if after[0] in b'"}' else at


cdef inline uint64_t slots_in(Walk* walk, Bytes at, Bytes end) noexcept nogil:
    """Of the members from `at` on, which may be cut short."""
    cdef Row row
    cdef Json json = Json(&walk.grammar.members, &row, end, BROKEN_JSON)
    row.found, row.spare = 0, walk.scratch
    read_object(&json, at, 0, 1)
    return row.found


cdef Bytes enter_batch(Walk* walk, Bytes at, Bytes end) noexcept nogil:
    """Where an object's items start, or NULL if it is an event or the envelope of one."""
    cdef Grammar* grammar = walk.grammar
    cdef Row rows[MOST_LAYERS]
    cdef Json json = Json(&grammar.members, &rows[0], end, BROKEN_JSON)
    rows[0].found, rows[0].spare, rows[0].is_part = 0, walk.scratch, False
    read_object(&json, at + 1, 0, 1)
    cdef uint64_t slots = rows[0].found
    if slots & (grammar.keys or grammar.times) or (slots & bit(MESSAGE) and unwrap(grammar, rows, MOST_LAYERS)):
        return NULL
    return find_items(walk, at + 1, end, slots)


cdef inline bint holds_records(Walk* walk, Span name, Bytes first, Bytes end, uint64_t outer) noexcept nogil:
    """Whether an array is a batch's. The more its object looks like an event, the more it takes."""
    cdef uint64_t times = walk.grammar.times, signs = times | bit(MESSAGE)
    cdef bint is_named = is_batch_name(walk.grammar, name)
    if is_named and not outer & signs:
        return True
    if first[0] != c'{' or (outer & times and not is_named):
        return False
    return slots_in(walk, first + 1, end) & (times if outer & signs else signs) != 0


cdef Bytes find_items(Walk* walk, Bytes at, Bytes end, uint64_t outer) noexcept nogil:
    """Among the members of an object with these slots, the inside of the first array of records."""
    cdef Json json = Json(NULL, NULL, end, BROKEN_JSON)
    cdef Span name, resource = Span(NULL, NULL)
    cdef Bytes first
    cdef bint escaped
    while at:
        at = skip_white(at, end)
        name.start = skip_white(at + 1, end) if at < end and at[0] == c',' else at
        if name.start == end or name.start[0] != c'"':
            return NULL
        name.end = read_string(name.start + 1, end, &escaped)
        at = skip_white(name.end, end) if name.end else end
        if at == end or at[0] != c':':
            return NULL
        at = skip_white(at + 1, end)
        first = skip_white(at + 1, end) if at < end and at[0] == c'[' else end
        if first < end and first[0] in b"{]" and holds_records(walk, name, first, end, outer):
            break
        at = read_value(&json, at, -1, 1)
        if at and starts_with(name.start, name.end, b'"resource"', 10):
            resource = Span(name.start, at)
    if at and resource.start:
        walk.resource = Span(resource.start, resource.start)
        if slots_in(walk, resource.start, resource.end):
            walk.resource = resource
    return at + 1 if at else NULL


cdef bint is_batch_name(Grammar* grammar, Span name) noexcept nogil:
    cdef const char* known = grammar.batch_names
    while known[0]:
        if starts_with(name.start, name.end, known, strlen(known)):
            return True
        known += strlen(known) + 1
    return False


cdef bint may_be_batch(Span text) noexcept nogil:
    """A quick no for most JSON records: every inner object is a member's value."""
    cdef Bytes at = text.start, last
    if text.end - at < 2 or text.end - at > LONGEST_RECORD:
        return False
    if at[0] != c'{':
        return at[0] == c'[' and without_white(at + 1, text.end).start[0] == c'{'
    last = without_white(at, text.end - 1).end
    if before(text.end) == c']' or before(last) == c']':
        return True
    while True:
        at = find(at + 1, text.end, c'{')
        if at == text.end:
            return False
        if before(without_white(text.start, at).end) != c':':
            return True


cdef inline Span without_white(Bytes at, Bytes end) noexcept nogil:
    while at + 1 < end and at[0] <= c' ':
        at += 1
    while at + 1 < end and before(end) <= c' ':
        end -= 1
    return Span(at, end)


@cython.final
cdef class Items:
    """A list of items that grows."""

    cdef object buffer
    cdef Item* items
    cdef int64_t count, capacity

    def __init__(self):
        self.buffer = pa.allocate_buffer(0, resizable=True)

    cdef int add(self, Item item) except -1 nogil:
        if self.count == self.capacity:
            with gil:
                self.capacity = 4 * self.capacity + 1024
                self.buffer.resize(self.capacity * sizeof(Item))
                self.items = <Item*>address_of(self.buffer)
        self.items[self.count] = item
        self.count += 1
        return 0

    cdef int64_t add_all(self, Walk* walk, Bytes base, int64_t parent) except -1 nogil:
        """Add the records of a walk, with their places from `base`. Returns how many are objects."""
        cdef Span text = next_item(walk)
        cdef int64_t objects = 0
        while text.start:
            self.add(Item(
                text.start - base, min(text.end, text.start + LONGEST_RECORD + 1) - base,
                walk.resource.start - base, walk.resource.end - base, parent,
            ))
            objects += text.start[0] == c'{'
            text = next_item(walk)
        return objects

    cdef bint any_valid(self, int64_t first, Bytes base) noexcept nogil:
        """One damaged object may fall apart into several, but is no batch."""
        cdef Json json
        cdef Bytes start
        cdef int64_t i
        for i in range(first, self.count):
            start, json = base + self.items[i].start, Json(NULL, NULL, base + self.items[i].end, BROKEN_JSON)
            if start[0] == c'{' and read_value(&json, start, -1, 0) == json.end:
                return True
        return False

    cdef as_array(self):
        return np.frombuffer(self.buffer, np.int64, 5 * self.count).reshape(-1, 5)
