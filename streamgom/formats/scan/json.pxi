# JSON objects. The whole record is checked, but only the wanted members are looked at.

cdef int DEEPEST = limits.DEEPEST_JSON

# A wanted member, or one that has wanted members inside it.
cdef struct Member:
    # The object that holds it. The record itself is 0, and -1 marks an empty place in the table.
    int parent
    # Its own number as an object, or -1 if nothing inside it is wanted.
    int node
    Bytes name
    int64_t size
    uint64_t word
    uint64_t slots
    uint8_t rank
    # An array stands for its first element, as in a map of HTTP headers.
    bint first_of_array
    # An array of keys and values stands for members of the record, as OTLP's attributes do.
    bint has_pairs

# An open-addressed hash table.
cdef struct Members:
    Member* table
    uint64_t mask

cdef struct Json:
    Members* members
    Row* row
    Bytes end
    Outcome fault


cdef inline Member* place_of(Members* members, int parent, Bytes name, int64_t size) noexcept nogil:
    """The member, or the empty place where it would be."""
    cdef uint64_t word = first_bytes(name, size)
    cdef uint64_t place = (word + (size << 40) + (parent << 20)) * 0x9E3779B97F4A7C15ULL >> 44
    cdef Member* member
    while True:
        member = members.table + (place & members.mask)
        if member.parent < 0:
            return member
        if member.word == word and member.size == size and member.parent == parent:
            if size <= 8 or memcmp(member.name, name, size) == 0:
                return member
        place += 1


cdef inline Outcome scan_json(Members* members, Row* row, Bytes at, Bytes end) noexcept nogil:
    cdef Json json = Json(members, row, end, BROKEN_JSON)
    if read_object(&json, at + 1, 0, 1) == end:
        return EVENT
    row.found = 0
    return json.fault


cdef inline Bytes skip_white(Bytes at, Bytes end) noexcept nogil:
    while at[0] <= c' ' and at < end and (at[0] == c' ' or at[0] in b"\n\r\t"):
        at += 1
    return at


# Each reader starts inside its value, and returns what follows it, or NULL if it is not JSON.

cdef Bytes read_object(Json* json, Bytes at, int node, int depth) noexcept nogil:
    cdef Bytes name, start, end = json.end
    cdef Member* member = NULL
    cdef bint escaped
    at = skip_white(at, end)
    if at < end and at[0] == c'}':
        return at + 1
    while at < end and at[0] == c'"':
        name = at + 1
        at = read_string(name, end, &escaped)
        if not at:
            return NULL
        if node >= 0:
            member = find_member(json, node, Span(name, at - 1), escaped)
        at = skip_white(at, end)
        if at == end or at[0] != c':':
            return NULL
        start = skip_white(at + 1, end)
        if start[0] == c'"':
            at = read_string(start + 1, end, &escaped)
            if at and member:
                keep_member(json.row, member, Span(start + 1, at - 1), escaped)
        else:
            at = read_value(json, start, member.node if member else -1, depth)
            if at and member:
                keep_other(json, member, Span(start, at))
        if not at:
            return NULL
        at = skip_white(at, end)
        if at == end or at[0] != c',':
            return at + 1 if at < end and at[0] == c'}' else NULL
        at = skip_white(at + 1, end)
    return NULL


cdef Bytes read_array(Json* json, Bytes at, int depth) noexcept nogil:
    cdef Bytes end = json.end
    at = skip_white(at, end)
    if at < end and at[0] == c']':
        return at + 1
    while True:
        at = read_value(json, at, -1, depth)
        if not at:
            return NULL
        at = skip_white(at, end)
        if at == end or at[0] != c',':
            return at + 1 if at < end and at[0] == c']' else NULL
        at = skip_white(at + 1, end)


cdef inline Bytes read_value(Json* json, Bytes at, int node, int depth) noexcept nogil:
    cdef Bytes end = json.end
    cdef bint escaped
    if at >= end:
        return NULL
    if is_digit(at[0]) or at[0] == c'-':
        if at[1] == c'I' and starts_with(at, end, b"-Infinity", 9):
            return at + 9
        return read_numeral(at + (at[0] == c'-'), end)
    if at[0] == c'"':
        return read_string(at + 1, end, &escaped)
    if at[0] == c'{' or at[0] == c'[':
        if depth == DEEPEST:
            json.fault = TOO_DEEP
            return NULL
        if at[0] == c'{':
            return read_object(json, at + 1, node, depth + 1)
        return read_array(json, at + 1, depth + 1)
    if starts_with(at, end, b"null", 4) or starts_with(at, end, b"true", 4):
        return at + 4
    if starts_with(at, end, b"false", 5):
        return at + 5
    # Python writes these, though JSON has neither.
    if starts_with(at, end, b"NaN", 3):
        return at + 3
    return at + 8 if starts_with(at, end, b"Infinity", 8) else NULL


cdef inline Bytes read_string(Bytes at, Bytes end, bint* escaped) noexcept nogil:
    """Unlike JSON proper, takes any bytes above ASCII, and the `\\x22` of nginx's default."""
    escaped[0] = False
    while True:
        at = find_string_stop(at, end)
        if at == end or at[0] < c' ':
            return NULL
        if at[0] == c'"':
            return at + 1
        escaped[0] = True
        if at[1] == c'u' or at[1] == c'x':
            if read_hex(at + 2, end, 4 if at[1] == c'u' else 2) < 0:
                return NULL
        elif at[1] not in b'"\\/bfnrt':
            return NULL
        at += 2


cdef inline Bytes skip_digits(Bytes at, Bytes end) noexcept nogil:
    cdef Bytes start = at
    while at < end and is_digit(at[0]):
        at += 1
    return at if at > start else NULL


cdef inline Bytes read_numeral(Bytes at, Bytes end) noexcept nogil:
    at = at + 1 if at < end and at[0] == c'0' else skip_digits(at, end)
    if at and at < end and at[0] == c'.':
        at = skip_digits(at + 1, end)
    if at and at < end and at[0] | 32 == c'e':
        at = skip_digits(at + 1 + (at[1] == c'+' or at[1] == c'-'), end)
    return at


cdef inline Member* find_member(Json* json, int node, Span name, bint escaped) noexcept nogil:
    cdef Member* member
    if escaped:
        name = Span(json.row.spare, undo_backslashes(json.row.spare, name.start, name.end))
    member = place_of(json.members, node, name.start, name.end - name.start)
    return member if member.parent >= 0 else NULL


cdef inline void keep_member(Row* row, Member* member, Span value, bint escaped) noexcept nogil:
    """Of two names for one field the better wins, and of one name given twice, the later."""
    cdef uint64_t slots = member.slots, taken = slots & row.found
    cdef int slot
    while taken:
        slot = lowest_bit(taken)
        taken &= taken - 1
        if row.ranks[slot] == member.rank:
            row.found &= ~bit(slot)
        elif row.ranks[slot] < member.rank or value.start == value.end:
            slots &= ~bit(slot)
    if escaped and slots:
        keep_unescaped(row, slots, value, BACKSLASHES)
    else:
        keep(row, slots, value.start, value.end)
    while slots:
        row.ranks[lowest_bit(slots)] = member.rank
        slots &= slots - 1


cdef inline void keep_other(Json* json, Member* member, Span value) noexcept nogil:
    """Keep a value that is not a string as its JSON text. `NaN` is no value, like `null`."""
    cdef bint escaped = False
    cdef Bytes first
    if member.has_pairs and value.start[0] == c'[':
        keep_pairs(json, member.node, value)
    if value.start[0] | 32 == c'n' or (value.start[0] == c'{' and member.first_of_array):
        value.end = value.start
    elif value.start[0] == c'[' and member.first_of_array:
        first = skip_white(value.start + 1, value.end)
        if first[0] == c'"':
            value = Span(first + 1, read_string(first + 1, value.end, &escaped) - 1)
        else:
            value.end = value.start
    keep_member(json.row, member, value, escaped)


cdef void keep_pairs(Json* json, int node, Span array) noexcept nogil:
    """From `[{"key": "a", "value": {"stringValue": "b"}}]`, which is known to be valid."""
    cdef Bytes at = skip_white(array.start + 1, array.end)
    cdef Span key, value
    while at[0] == c'{':
        key, value = value_of(json, at, b'"key"'), value_of(json, at, b'"value"')
        if key.start and key.start[0] == c'"' and value.start and value.start[0] == c'{':
            # Its one member is named after its type.
            keep_pair(json, node, Span(key.start + 1, key.end - 1), value_of(json, value.start, b'"'))
        at = skip_white(read_value(json, at, -1, 1), array.end)
        at = skip_white(at + (at[0] == c','), array.end)


cdef void keep_pair(Json* json, int node, Span key, Span value) noexcept nogil:
    """It goes by its key alone, and by its key under the array's name."""
    cdef Member* alone = find_member(json, 0, key, False)
    cdef Member* under = find_member(json, node, key, False) if node > 0 else NULL
    cdef uint8_t* start = json.row.spare
    if not (alone or under) or not value.start or value.start[0] in b"{[n":
        return
    if value.start[0] == c'"':
        json.row.spare = undo_backslashes(start, value.start + 1, value.end - 1)
        value = Span(start, json.row.spare)
    if alone:
        keep_member(json.row, alone, value, False)
    if under:
        keep_member(json.row, under, value, False)


cdef Span value_of(Json* json, Bytes at, const char* name) noexcept nogil:
    """In a valid object, the value of the first member that starts with this text."""
    cdef Bytes start, member = skip_white(at + 1, json.end)
    cdef bint escaped
    while member[0] == c'"':
        at = skip_white(read_string(member + 1, json.end, &escaped), json.end)
        start = skip_white(at + 1, json.end)
        at = read_value(json, start, -1, 1)
        if starts_with(member, start, name, strlen(name)):
            return Span(start, at)
        at = skip_white(at, json.end)
        member = skip_white(at + (at[0] == c','), json.end)
    return Span(NULL, NULL)
