# Protobuf's encoding. Only wanted fields have nodes; any other is stepped over by its tag.

cdef enum:
    AS_VARINT, AS_FIXED_64, AS_SIZED, GROUP_START, GROUP_END, AS_FIXED_32


cdef inline int wire_of(Op op) noexcept nogil:
    if op == FIXED_64:
        return AS_FIXED_64
    if op == FIXED_32 or op == SIGNED_FIXED_32:
        return AS_FIXED_32
    return AS_VARINT if op <= UNSIGNED_32 else GROUP_START if op == GROUP else AS_SIZED


cdef Bytes read_message(
    Walk* walk, Node* node, Bytes at, Bytes end, uint64_t closing, int depth
) noexcept nogil:
    """Up to the end, or a group's `closing` tag. A message that comes twice is merged.

    `node` is NULL for a group that is not wanted.
    """
    cdef uint64_t tag
    cdef Node* field
    if depth > DEEPEST:
        return fail(walk, TOO_DEEP, end)
    if node and node.columns & ~walk.found:
        keep(walk, node, 0, Span(NULL, NULL))
    while at < end and not walk.fault:
        at = read_tag(walk, at, end, &tag)
        if tag == closing:
            closing = 0
            break
        field = field_of(node, tag >> 3) if node else NULL
        if field:
            at = read_field(walk, field, tag, at, end, depth)
        else:
            at = skip_field(walk, tag, at, end, depth)
    if node and node.defaults & ~walk.found:
        keep_defaults(walk, node)
    return fail(walk, CUT_SHORT, end) if closing else at


cdef inline Bytes read_tag(Walk* walk, Bytes at, Bytes end, uint64_t* tag) noexcept nogil:
    at = read_varint(walk, at, end, tag)
    return at if 8 <= tag[0] <= 0xFFFFFFFFULL else fail(walk, BAD_TAG, end)


cdef inline Node* field_of(Node* node, int64_t number) noexcept nogil:
    cdef int64_t i
    if number < SMALL_NUMBERS:
        return node.by_number[number]
    for i in range(node.count):
        if node.children[i].number == number:
            return node.children[i]
    return NULL


cdef inline Bytes read_delimited(Walk* walk, Bytes at, Bytes end, Span* text) noexcept nogil:
    cdef uint64_t size
    at = read_varint(walk, at, end, &size)
    return read_span(walk, at, end, size, text)


cdef inline Bytes skip_field(Walk* walk, uint64_t tag, Bytes at, Bytes end, int depth) noexcept nogil:
    cdef uint64_t number
    cdef Span text
    cdef int wire = tag & 7
    if wire == AS_SIZED:
        return read_delimited(walk, at, end, &text)
    if wire == AS_VARINT:
        return read_varint(walk, at, end, &number)
    if wire == AS_FIXED_64 or wire == AS_FIXED_32:
        return read_span(walk, at, end, 8 if wire == AS_FIXED_64 else 4, &text)
    if wire == GROUP_START:
        return read_message(walk, NULL, at, end, tag + 1, depth + 1)
    return fail(walk, BAD_TAG, end)


cdef inline Bytes read_field(
    Walk* walk, Node* node, uint64_t tag, Bytes at, Bytes end, int depth
) noexcept nogil:
    """A single field's last value counts, and a repeated one's first."""
    cdef int64_t number = 0
    cdef Span text = Span(NULL, NULL)
    cdef bint packed = node.repeated and tag & 7 == AS_SIZED and node.op < SIZED
    # As in Google's libraries, a field of another wire type is one that the schema lacks.
    if (tag & 7 != node.wire and not packed) or (node.repeated and walk.seen & node.beneath):
        return skip_field(walk, tag, at, end, depth)
    forget(walk, node.rivals)
    if tag & 7 == AS_SIZED:
        at = read_delimited(walk, at, end, &text)
    if packed:
        if text.start == text.end:
            return at
        read_number(walk, node.op, text.start, text.end, &number)
    elif node.op < SIZED:
        at = read_number(walk, node.op, at, end, &number)
    if node.op == RECORD:
        read_message(walk, node, text.start, text.end, 0, depth + 1)
    elif node.op == GROUP:
        at = read_message(walk, node, at, end, tag + 1, depth + 1)
    elif node.op == MAP:
        read_entry(walk, node, text, depth + 1)
    elif node.part >= 0:
        keep_part(walk, node, number, text)
    else:
        keep(walk, node, number, text)
    if node.repeated:
        walk.seen |= node.beneath
    return at


cdef void read_entry(Walk* walk, Node* node, Span entry, int depth) noexcept nogil:
    """A map's entry is a message of a key and a value, in any order."""
    cdef Span key = Span(NULL, NULL)
    cdef Bytes at = entry.start
    cdef uint64_t tag
    cdef int64_t i, number = 0
    cdef uint8_t digits[LONGEST_SPELLING]
    cdef Op key_op = <Op>node.size
    while at < entry.end and not walk.fault:
        at = read_tag(walk, at, entry.end, &tag)
        if tag != 8 | wire_of(key_op):
            at = skip_field(walk, tag, at, entry.end, depth)
        elif key_op == SIZED:
            at = read_delimited(walk, at, entry.end, &key)
        else:
            at = read_number(walk, key_op, at, entry.end, &number)
    if key_op != SIZED:
        key = Span(&digits[0], spell_number(digits, node.meaning, number))
    for i in range(node.count):
        if is_key(node.children[i], key):
            forget(walk, node.children[i].beneath)
            read_message(walk, node.children[i], entry.start, entry.end, 0, depth)


cdef inline void forget(Walk* walk, uint64_t columns) noexcept nogil:
    walk.found &= ~columns
    walk.seen &= ~columns


cdef void keep_part(Walk* walk, Node* node, int64_t number, Span text) noexcept nogil:
    """Of a message that stands for one value, whose cells were begun with the message."""
    cdef uint64_t columns = node.columns
    while columns:
        if node.op == SIZED:
            walk.cells[lowest_bit(columns)].text = text
        else:
            walk.cells[lowest_bit(columns)].numbers[node.part] = number
        columns &= columns - 1


cdef void keep_defaults(Walk* walk, Node* node) noexcept nogil:
    """A zero is not sent, unless its field is optional. An absent message is sent no such zeros."""
    cdef int64_t i
    cdef Node* field
    for i in range(node.count):
        field = node.children[i]
        if field.implicit and field.beneath & ~walk.found:
            if field.op == RECORD:
                read_message(walk, field, NULL, NULL, 0, 0)
            else:
                keep(walk, field, 0, Span(NULL, NULL))
