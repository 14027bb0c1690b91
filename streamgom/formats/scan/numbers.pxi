# Numbers as people write them, read exactly.

cdef extern from *:
    ctypedef long long int128 "__int128"

cdef enum:
    MOST_DIGITS = 64

cdef struct Number:
    # The value is digits * 10 ** exponent. There is no zero at either end of the digits.
    bint negative
    int count
    int64_t exponent
    char digits[MOST_DIGITS]


cdef inline int64_t read_whole(Span text) noexcept nogil:
    """Up to 18 digits and nothing else, or -1."""
    cdef int64_t size = text.end - text.start
    if size > 8:
        return read_long_whole(text) if size <= 18 else -1
    return read_eight(text.start, size) if size > 0 else 0


cdef int64_t read_long_whole(Span text) noexcept nogil:
    cdef int64_t high = read_whole(Span(text.start, text.end - 8)), low = read_eight(text.end - 8, 8)
    return high * 100_000_000 + low if high >= 0 and low >= 0 else -1


cdef inline int64_t read_eight(Bytes at, int64_t size) noexcept nogil:
    """All digits at once, and no branch on their number: pairs, then fours, then eight."""
    cdef uint64_t word = (load_word(at) ^ 0x3030303030303030ULL) << 8 * (8 - size)
    if (word | (word + 0x0606060606060606ULL)) & 0xF0F0F0F0F0F0F0F0ULL:
        return -1
    word = (word * (10 << 8 | 1) >> 8) & 0x00FF00FF00FF00FFULL
    word = (word * (100 << 16 | 1) >> 16) & 0x0000FFFF0000FFFFULL
    return word * (<uint64_t>10_000 << 32 | 1) >> 32


cdef bint parse_number(Span text, uint8_t mark, bint grouped, Number* number) noexcept nogil:
    """A sign, digits around the decimal `mark`, and an exponent. If `grouped`, also `1,234,567`."""
    cdef Bytes at = text.start, end = text.end
    cdef int64_t seen = 0, zeros = 0, run = 0, power = 0, width
    cdef bint in_fraction = False, in_groups = False, shrinks
    number.negative = at < end and at[0] == c'-'
    number.count = number.exponent = 0
    at += at < end and (at[0] == c'-' or at[0] == c'+')
    while at < end:
        if is_digit(at[0]):
            seen, run = seen + 1, run + 1
            number.exponent -= in_fraction
            if at[0] == c'0':
                zeros += number.count > 0
            elif number.count + zeros >= MOST_DIGITS:
                return False
            else:
                memset(number.digits + number.count, c'0', zeros)
                number.digits[number.count + zeros] = at[0]
                number.count, zeros = number.count + zeros + 1, 0
            at += 1
            continue
        if in_fraction:
            break
        width = group_mark_size(at, end, mark) if grouped and number.count else 0
        if width and (2 if in_groups else 1) <= run <= 3:  # India groups by two, but for the last
            in_groups, run = True, 0
            at += width
        elif at[0] == mark and (run == 3 or not in_groups):
            in_fraction = True
            at += 1
        else:
            break
    if not seen or (in_groups and not in_fraction and run != 3):
        return False
    if end - at > 1 and at[0] | 32 == c'e':
        shrinks = at[1] == c'-'
        at += 1 + (shrinks or at[1] == c'+')
        power = read_whole(Span(at, end)) if 0 < end - at <= 4 else -1
        if power < 0:
            return False
        power, at = (-power if shrinks else power), end
    number.exponent = number.exponent + zeros + power if number.count else 0
    return at == end


cdef inline int group_mark_size(Bytes at, Bytes end, uint8_t mark) noexcept nogil:
    if at[0] == c' ' or at[0] == c"'" or at[0] == (c',' if mark == c'.' else c'.'):
        return 1
    if starts_with(at, end, b"\xc2\xa0", 2):  # no-break space
        return 2
    # A narrow no-break space, or a curled apostrophe.
    if starts_with(at, end, b"\xe2\x80\xaf", 3) or starts_with(at, end, b"\xe2\x80\x99", 3):
        return 3
    return 0


cdef int ornament_size(Bytes at, Bytes end) noexcept nogil:
    """The length of a space or currency sign."""
    if at >= end:
        return 0
    if at[0] == c' ' or at[0] == c'$':
        return 1
    if end - at >= 2 and at[0] == 0xC2 and 0xA0 <= at[1] <= 0xA5:
        return 2
    return 3 if starts_with(at, end, b"\xe2\x82", 2) and end - at >= 3 and at[2] >= 0xA0 else 0


cdef bint parse_amount(Span text, uint8_t mark, Number* number) noexcept nogil:
    """A number as a spreadsheet shows it: `-$1,200.50`, `(12.00)`, `12,50 €` or `12.00-`."""
    cdef Bytes at = text.start, end = text.end
    cdef int size, minuses = 0, brackets = 0
    while at < end and not is_digit(at[0]):
        size = ornament_size(at, end)
        if at[0] == c'-' or at[0] == c'(' or starts_with(at, end, b"\xe2\x88\x92", 3):
            minuses += 1
            brackets += at[0] == c'('
            size = 3 if at[0] == 0xE2 else 1
        if not size:
            break
        at += size
    while at < end and not is_digit(before(end)):
        if before(end) == c'-' or before(end) == c')':
            minuses += before(end) == c'-'
            brackets -= before(end) == c')'
            end -= 1
            continue
        for size in range(1, 4):
            if end - at >= size and ornament_size(end - size, end) == size:
                end -= size
                break
        else:
            break
    if minuses > 1 or brackets or not parse_number(Span(at, end), mark, True, number):
        return False
    number.negative = minuses == 1
    return True


cdef bint scale_number(Number* number, int places, int precision, int128* value) noexcept nogil:
    """The number times 10 ** places, cut to a whole number. False if over `precision` digits."""
    cdef int64_t i, whole_digits = number.count + number.exponent + places if number.count else 0
    if whole_digits > precision:
        return False
    value[0] = 0
    for i in range(whole_digits):
        value[0] = value[0] * 10 + (number.digits[i] - c'0' if i < number.count else 0)
    if number.negative:
        value[0] = -value[0]
    return True


cdef double nearest_float(Number* number) noexcept nogil:
    # Written with no decimal point, which strtod would read by the locale.
    cdef char text[MOST_DIGITS + 32]
    snprintf(
        text, sizeof(text), b"%c0%.*se%d", c'-' if number.negative else c'+',
        number.count, number.digits, <int>number.exponent,
    )
    return strtod(text, NULL)


cdef uint8_t* write_sortable(uint8_t* to, Span text) noexcept nogil:
    """Bytes that sort numbers by value, and after them all other text by its bytes."""
    cdef Number number
    cdef uint8_t flip
    cdef int i
    cdef uint32_t magnitude
    if not parse_number(text, c'.', False, &number):
        to[0] = 4
        memcpy(to + 1, text.start, text.end - text.start)
        return to + 1 + (text.end - text.start)
    to[0] = 2 if not number.count else 1 if number.negative else 3
    if not number.count:
        return to + 1
    flip = 0xFF if number.negative else 0
    magnitude = (1 << 23) + number.count + number.exponent
    for i in range(3):
        to[1 + i] = ((magnitude >> (16 - 8 * i)) & 0xFF) ^ flip
    for i in range(number.count):
        to[4 + i] = number.digits[i] ^ flip
    to[4 + number.count] = flip  # so that -1.5 comes before -1
    return to + 5 + number.count


include "money.pxi"
