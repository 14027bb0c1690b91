# Values as the text that a column of their type would be cast to. Each writer returns its end.

cdef enum:
    # A decimal's digits may take this many bytes, and its scale be this large. Else it is null.
    DECIMAL_BYTES = 64
    LARGEST_SCALE = 200
    LONGEST_SPELLING = 512

cdef int64_t EARLIEST = events.EARLIEST
cdef int64_t LATEST = events.LATEST
cdef int64_t EARLIEST_SECOND = EARLIEST // 1_000_000, LATEST_SECOND = LATEST // 1_000_000
cdef int64_t EARLIEST_MILLI = EARLIEST // 1000, LATEST_MILLI = LATEST // 1000
cdef int64_t DAY = 86_400_000_000LL
cdef const char* HEX_DIGITS = b"0123456789abcdef"


cdef Span spell(Cell* cell, uint8_t* room) noexcept nogil:
    """The text is in `room` only if it had to be made. It is empty for no value."""
    cdef Node* node = cell.node
    cdef Meaning meaning = node.meaning
    cdef int64_t number = cell.numbers[0]
    cdef Symbol* symbol = symbol_of(node, number) if meaning == SYMBOL else NULL
    cdef uint8_t* end
    if symbol:
        return symbol.name
    if meaning <= DOUBLE:
        end = spell_number(room, meaning, number)
    elif meaning == UUID:
        end = spell_uuid(room, cell.text)
    elif meaning == BIG_DECIMAL:
        end = spell_big_decimal(room, cell.text)
    elif meaning <= SCALED:
        end = spell_decimal(room, cell.text, node.scale if meaning == DECIMAL else cell.numbers[1])
    elif meaning == DAYS:
        end = spell_day(room, number) if EARLIEST // DAY <= number <= LATEST // DAY else room
    elif meaning == CALENDAR:
        end = spell_date(room, number, cell.numbers[1], cell.numbers[2])
    elif meaning == CLOCK:
        number = micros_of(cell)
        end = spell_clock(room, number) if 0 <= number < DAY else room
    else:
        end = spell_moment(room, micros_of(cell), meaning == INSTANT)
    return Span(room, end)


cdef inline Symbol* symbol_of(Node* node, int64_t number) noexcept nogil:
    cdef int64_t i
    if 0 <= number < node.symbol_count and node.symbols[number].number == number:
        return node.symbols + number
    for i in range(node.symbol_count):
        if node.symbols[i].number == number:
            return node.symbols + i
    return NULL


cdef inline int64_t floor_divide(int64_t number, int64_t by) noexcept nogil:
    return number // by - (number % by < 0)


cdef inline int64_t micros_of(Cell* cell) noexcept nogil:
    """Just before the year 1, for any time outside the calendar."""
    cdef int64_t micros = cell.numbers[0], scale = cell.node.scale
    if scale == 9:
        return floor_divide(micros, 1000)
    if scale == 0 and EARLIEST_SECOND <= micros <= LATEST_SECOND:
        micros = micros * 1_000_000 + floor_divide(<int32_t>cell.numbers[1], 1000)
    elif scale == 3 and EARLIEST_MILLI <= micros <= LATEST_MILLI:
        micros *= 1000
    elif scale != 6:
        return EARLIEST - 1
    return micros if EARLIEST <= micros <= LATEST else EARLIEST - 1


cdef inline uint8_t* put(uint8_t* to, const char* text, int size) noexcept nogil:
    memcpy(to, text, size)
    return to + size


cdef inline uint8_t* spell_digits(uint8_t* to, uint64_t number, int least) noexcept nogil:
    cdef int i, size = 1
    cdef uint64_t power = 10
    while size < 20 and number >= power:
        size, power = size + 1, power * 10
    size = max(size, least)
    for i in range(size - 1, -1, -1):
        to[i] = c'0' + number % 10
        number //= 10
    return to + size


cdef uint8_t* spell_number(uint8_t* to, Meaning meaning, int64_t number) noexcept nogil:
    cdef uint32_t bits = <uint32_t>number
    cdef float single
    cdef double value
    if meaning == TRUTH:
        return put(to, b"true", 4) if number else put(to, b"false", 5)
    if meaning == SINGLE:
        memcpy(&single, &bits, 4)
        return spell_float(to, single, True)
    if meaning == DOUBLE:
        memcpy(&value, &number, 8)
        return spell_float(to, value, False)
    if number < 0 and meaning != UNSIGNED:
        return spell_digits(put(to, b"-", 1), -<uint64_t>number, 1)
    return spell_digits(to, number, 1)


cdef inline bint reads_back(double read, double value, bint is_single) noexcept nogil:
    return <double><float>read == value if is_single else read == value


cdef uint8_t* spell_float(uint8_t* to, double value, bint is_single) noexcept nogil:
    """With the fewest digits that read back as the value, so that 19.99 stays that."""
    cdef double power = 1, size = fabs(value)
    cdef int i, digits, places = 0
    if value != value:
        return to
    to = put(to, b"-", value < 0)
    if isinf(size):
        return put(to, b"inf", 3)
    if size == rint(size) and size < 9223372036854775808.0:
        return spell_digits(to, <uint64_t>size, 1)
    # Both numbers of this division are exact, so it rounds as reading the digits would.
    while size * power < 1e14 and places < 22:
        power, places = power * 10, places + 1
        if reads_back(rint(size * power) / power, size, is_single):
            return with_point(spell_digits(to, <uint64_t>rint(size * power), places + 1), places)
    for digits in range(1 if is_single or size < 1e-300 else 15, 18):
        places = snprintf(<char*>to, 40, b"%.*g", digits, size)
        if reads_back(strtod(<char*>to, NULL), size, is_single):
            break
    for i in range(places):
        to[i] = c'.' if to[i] == c',' else to[i]  # the locale's
    return to + places


cdef inline uint8_t* with_point(uint8_t* end, int64_t places) noexcept nogil:
    if places <= 0:
        return end
    memmove(end - places + 1, end - places, places)
    (end - places)[0] = c'.'
    return end + 1


cdef uint8_t* spell_decimal(uint8_t* to, Span bytes, int64_t scale) noexcept nogil:
    cdef uint8_t magnitude[DECIMAL_BYTES]
    cdef uint8_t digits[LONGEST_SPELLING]
    cdef int64_t i, first = 0, count = 0, size = bytes.end - bytes.start
    cdef bint negative = size and bytes.start[0] >= 0x80
    cdef uint64_t rest = negative
    if size > DECIMAL_BYTES or not -LARGEST_SCALE <= scale <= LARGEST_SCALE:
        return to
    for i in range(size - 1, -1, -1):
        rest += <uint8_t>~bytes.start[i] if negative else bytes.start[i]
        magnitude[i], rest = <uint8_t>rest, rest >> 8
    # Long division gives the last digits, until what is left fits a word.
    while size - first > 8:
        if not magnitude[first]:
            first += 1
            continue
        rest = 0
        for i in range(first, size):
            rest = rest << 8 | magnitude[i]
            magnitude[i], rest = rest // 10, rest % 10
        digits[count], count = c'0' + rest, count + 1
    rest = 0
    for i in range(first, size):
        rest = rest << 8 | magnitude[i]
    to = spell_digits(put(to, b"-", negative), rest, scale + 1 - count)
    for i in range(count):
        to[i] = digits[count - 1 - i]
    to += count
    if scale < 0 and rest:
        memset(to, c'0', -scale)
        return to - scale
    return with_point(to, scale)


cdef uint8_t* spell_big_decimal(uint8_t* to, Span bytes) noexcept nogil:
    cdef Walk walk
    cdef Span digits
    cdef int64_t scale
    walk.fault = SOUND
    read_number(&walk, ZIGZAG, read_sized(&walk, bytes.start, bytes.end, &digits), bytes.end, &scale)
    return to if walk.fault else spell_decimal(to, digits, scale)


cdef uint8_t* spell_uuid(uint8_t* to, Span bytes) noexcept nogil:
    cdef int i
    for i in range(min(bytes.end - bytes.start, 16)):
        to = put(to, b"-", i == 4 or i == 6 or i == 8 or i == 10)
        to[0], to[1] = HEX_DIGITS[bytes.start[i] >> 4], HEX_DIGITS[bytes.start[i] & 15]
        to += 2
    return to


cdef uint8_t* spell_date(uint8_t* to, int64_t year, int64_t month, int64_t day) noexcept nogil:
    if not (1 <= year <= 9999 and 1 <= month <= 12 and 1 <= day <= 31):
        return to
    to = spell_digits(put(spell_digits(to, year, 4), b"-", 1), month, 2)
    return spell_digits(put(to, b"-", 1), day, 2)


cdef uint8_t* spell_day(uint8_t* to, int64_t since_1970) noexcept nogil:
    # Counted from 1 March of the year 0, so that a leap day is the last of its year.
    cdef int64_t day = since_1970 + 719_468
    cdef int64_t century = (4 * day + 3) // 146_097
    day -= 146_097 * century // 4
    cdef int64_t year = (4 * day + 3) // 1461
    day -= 1461 * year // 4
    cdef int64_t month = (5 * day + 2) // 153
    day -= (153 * month + 2) // 5
    return spell_date(to, 100 * century + year + (month >= 10), (month + 2) % 12 + 1, day + 1)


cdef uint8_t* spell_clock(uint8_t* to, int64_t micros) noexcept nogil:
    cdef int64_t seconds = micros // 1_000_000
    to = put(spell_digits(to, seconds // 3600, 2), b":", 1)
    to = put(spell_digits(to, seconds // 60 % 60, 2), b":", 1)
    to = put(spell_digits(to, seconds % 60, 2), b".", 1)
    return spell_digits(to, micros % 1_000_000, 6)


cdef uint8_t* spell_moment(uint8_t* to, int64_t micros, bint is_utc) noexcept nogil:
    cdef int64_t day = floor_divide(micros, DAY)
    if micros < EARLIEST:
        return to
    return put(spell_clock(put(spell_day(to, day), b" ", 1), micros - day * DAY), b"Z", is_utc)
