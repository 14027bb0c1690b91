# What both readers share: a program's nodes, and the cells that hold one record's wanted values.

# How a value is laid out.
cpdef enum Op:
    NOTHING
    # A varint, and how it is cut down or unfolded to its number.
    ZIGZAG
    ZIGZAG_32
    VARINT
    SIGNED_32
    UNSIGNED_32
    # Little-endian.
    BYTE
    FIXED_32
    SIGNED_FIXED_32
    FIXED_64
    # Bytes: after their length, or as many as the node's size.
    SIZED
    FIXED
    # These have children. A union's are its branches. An array's are its first element and any
    # other. A map's are the value under each wanted key, and in Avro then any other value.
    RECORD
    GROUP
    UNION
    ARRAY
    MAP

# What its number or bytes stand for.
cpdef enum Meaning:
    WHOLE
    UNSIGNED
    TRUTH
    SYMBOL
    SINGLE
    DOUBLE
    TEXT
    UUID
    # Big-endian digits. The scale is the node's, or follows them, or is the cell's second number.
    DECIMAL
    BIG_DECIMAL
    SCALED
    DAYS
    # A year, a month and a day.
    CALENDAR
    # These count in units of 10 ** -scale seconds. A moment's second number is nanoseconds.
    CLOCK
    INSTANT
    LOCAL

cpdef enum Fault:
    SOUND
    TOO_LONG
    CUT_SHORT
    LEFT_OVER
    BAD_NUMBER
    BAD_CHOICE
    BAD_TAG
    TOO_DEEP
    TOO_MANY

cdef enum:
    MOST_COLUMNS = 64
    # A bundle's records have this many bytes after them, so a value is read in moves of fixed size.
    PADDING = 64
    # Protobuf fields below this number are found by an index, and the others by a search.
    SMALL_NUMBERS = 32

cdef int DEEPEST = limits.DEEPEST_VALUE
cdef int64_t VALUES_PER_BYTE = limits.MOST_VALUES_PER_BYTE

cdef extern from *:
    int lowest_bit "__builtin_ctzll"(uint64_t bits) nogil

cdef struct Span:
    Bytes start
    Bytes end

cdef struct Symbol:
    int64_t number
    Span name

# program.py says what the fields mean.
cdef struct Node:
    Op op
    Meaning meaning
    uint64_t columns
    int64_t count, size, scale
    Node** children
    uint64_t beneath, rivals, defaults
    int64_t number, part
    int wire
    bint implicit, repeated
    Node** by_number
    Span key
    Symbol* symbols
    int64_t symbol_count

cdef struct Cell:
    Node* node
    int64_t numbers[3]
    Span text

cdef struct Walk:
    Fault fault
    # A bit for each cell that has a value, and for each whose repeated field has had its first.
    uint64_t found, seen
    # Nulls and empty records take no bytes, so the input alone does not bound the work.
    int64_t allowance
    Cell cells[MOST_COLUMNS]


cdef inline int64_t allowance_for(int64_t size) noexcept nogil:
    return VALUES_PER_BYTE * (size + 256)


# A reader returns what follows its value. After a fault it returns the end, so that its callers
# need to look only where they loop.

cdef inline Bytes fail(Walk* walk, Fault fault, Bytes end) noexcept nogil:
    if not walk.fault:
        walk.fault = fault
    return end


cdef inline Bytes read_varint(Walk* walk, Bytes at, Bytes end, uint64_t* number) noexcept nogil:
    cdef uint64_t value = 0
    cdef int shift = 0
    if at < end and at[0] < 0x80:
        number[0] = at[0]
        return at + 1
    while at < end and (shift < 63 or at[0] <= 1):
        value |= <uint64_t>(at[0] & 0x7F) << shift
        if at[0] < 0x80:
            number[0] = value
            return at + 1
        at, shift = at + 1, shift + 7
    number[0] = 0
    return fail(walk, BAD_NUMBER if at < end else CUT_SHORT, end)


cdef inline int64_t unfolded(uint64_t zigzag) noexcept nogil:
    return <int64_t>(zigzag >> 1) ^ -<int64_t>(zigzag & 1)


cdef inline Bytes read_span(Walk* walk, Bytes at, Bytes end, uint64_t size, Span* text) noexcept nogil:
    if size > <uint64_t>(end - at):
        text[0] = Span(end, end)
        return fail(walk, CUT_SHORT, end)
    text[0] = Span(at, at + size)
    return at + size


cdef inline Bytes read_number(Walk* walk, Op op, Bytes at, Bytes end, int64_t* number) noexcept nogil:
    cdef uint64_t value = 0
    cdef int i, size = 8 if op == FIXED_64 else 1 if op == BYTE else 4
    if op <= UNSIGNED_32:
        at = read_varint(walk, at, end, &value)
    elif end - at < size:
        at = fail(walk, CUT_SHORT, end)
    else:
        for i in range(size):
            value |= <uint64_t>at[i] << 8 * i
        at += size
    number[0] = narrowed(op, value)
    return at


cdef inline int64_t narrowed(Op op, uint64_t value) noexcept nogil:
    if op == ZIGZAG:
        return unfolded(value)
    if op == ZIGZAG_32:
        return unfolded(<uint32_t>value)
    if op == SIGNED_32 or op == SIGNED_FIXED_32:
        return <int32_t>value
    return <uint32_t>value if op == UNSIGNED_32 else <int64_t>value


cdef inline void keep(Walk* walk, Node* node, int64_t number, Span text) noexcept nogil:
    cdef uint64_t columns = node.columns
    cdef Cell* cell
    walk.found |= columns
    while columns:
        cell = walk.cells + lowest_bit(columns)
        cell.node, cell.text = node, text
        cell.numbers[0], cell.numbers[1], cell.numbers[2] = number, 0, 0
        columns &= columns - 1


cdef inline bint is_key(Node* node, Span key) noexcept nogil:
    cdef int64_t size = key.end - key.start
    return size == node.key.end - node.key.start and not (size and memcmp(key.start, node.key.start, size))
