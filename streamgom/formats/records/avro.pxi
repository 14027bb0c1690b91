# Avro's binary encoding. Nothing marks a field, so the unwanted ones are walked too.

cdef inline Bytes read_avro(Walk* walk, Node* node, Bytes at, Bytes end, int depth) noexcept nogil:
    cdef int64_t number = 0
    cdef uint64_t folded
    cdef Span text = Span(NULL, NULL)
    if node.op == UNION:
        # No branch is a union itself.
        at = read_varint(walk, at, end, &folded)
        if <uint64_t>unfolded(folded) >= <uint64_t>node.count:
            return fail(walk, BAD_CHOICE, end)
        node = node.children[folded >> 1]
    if node.op == SIZED:
        at = read_sized(walk, at, end, &text)
    elif node.op == ZIGZAG:
        at = read_number(walk, ZIGZAG, at, end, &number)
        if node.meaning == SYMBOL and <uint64_t>number >= <uint64_t>node.symbol_count:
            return fail(walk, BAD_CHOICE, end)
    elif node.op >= RECORD:
        return read_nested(walk, node, at, end, depth + 1)
    elif node.op == FIXED:
        at = read_span(walk, at, end, node.size, &text)
    elif node.op != NOTHING:
        at = read_number(walk, node.op, at, end, &number)
        if node.op == BYTE and number > 1:
            return fail(walk, BAD_CHOICE, end)
    keep(walk, node, number, text)
    return at


cdef inline Bytes read_sized(Walk* walk, Bytes at, Bytes end, Span* text) noexcept nogil:
    cdef uint64_t folded
    at = read_varint(walk, at, end, &folded)
    return read_span(walk, at, end, unfolded(folded), text)


cdef Bytes read_nested(Walk* walk, Node* node, Bytes at, Bytes end, int depth) noexcept nogil:
    cdef int64_t i
    walk.allowance -= node.count
    if depth > DEEPEST or walk.allowance < 0 or walk.fault:
        return fail(walk, TOO_DEEP if depth > DEEPEST else TOO_MANY, end)
    if node.op != RECORD:
        return read_items(walk, node, at, end, depth)
    for i in range(node.count):
        at = read_avro(walk, node.children[i], at, end, depth)
    return at


cdef Bytes read_items(Walk* walk, Node* node, Bytes at, Bytes end, int depth) noexcept nogil:
    """An array or a map: blocks of items, each after its count, up to an empty one."""
    cdef int64_t count, size
    cdef Node* item = node.children[0]
    cdef Span key
    while True:
        at = read_number(walk, ZIGZAG, at, end, &count)
        if count < 0:
            at, count = read_number(walk, ZIGZAG, at, end, &size), -count
        if <uint64_t>count > <uint64_t>max(walk.allowance, 0):
            return fail(walk, TOO_MANY, end)
        if not count or walk.fault:
            return at
        walk.allowance -= count
        while count and not walk.fault:
            if node.op == MAP:
                at = read_sized(walk, at, end, &key)
                item = value_under(node, key)
                walk.found &= ~item.beneath
            at = read_avro(walk, item, at, end, depth)
            item, count = node.children[node.count - 1], count - 1


cdef inline Node* value_under(Node* node, Span key) noexcept nogil:
    cdef int64_t i
    for i in range(node.count - 1):
        if is_key(node.children[i], key):
            return node.children[i]
    return node.children[node.count - 1]
