# Times: epoch numbers, and text read by `strptime` patterns with a few directives of our own:
#   %~  any of " ,-./_"     %?  a year of two or four digits
#   %*  an optional time of day, then %+     %+  an optional fraction of a second, and zone

cpdef enum Epoch:
    NO_EPOCH
    # Seconds to nanoseconds by the number's size, unless it reads as YYYYMMDDhhmmss.
    ANY_EPOCH
    SECONDS
    MILLISECONDS
    MICROSECONDS
    NANOSECONDS
    EXCEL_DAYS

cdef enum:
    LONGEST_TIME = 64

cdef const char* MONTHS = b"janfebmaraprmayjunjulaugsepoctnovdec"
cdef const char* MONTH_DAYS = b"\x1f\x1d\x1f\x1e\x1f\x1e\x1f\x1f\x1e\x1f\x1e\x1f"
cdef int64_t EARLIEST = events.EARLIEST
cdef int64_t LATEST = events.LATEST

cdef struct TimeRule:
    Epoch epoch
    # Whether ISO 8601 is among the patterns, so that its short cut may be tried.
    bint iso
    # The patterns, each ended by a zero byte, and then an empty one.
    const char* patterns
    # In the same way: a zone's abbreviation, what to read in its place, and so on.
    const char* zones

cdef struct Instant:
    int64_t micros
    bint zoned

cdef struct Stamp:
    int year, month, day, hour, minute, second, micros, offset
    # The day of the year, or 0.
    int ordinal
    bint zoned


cdef bint parse_time(Span text, TimeRule* rule, Instant* instant) noexcept nogil:
    cdef Stamp stamp
    cdef const char* pattern = rule.patterns
    text = without_spaces(text.start, text.end)
    if rule.iso and read_usual_iso(text, &stamp):
        return settle(&stamp, instant)
    if rule.epoch != NO_EPOCH and read_epoch(text, rule.epoch, instant):
        return EARLIEST <= instant.micros <= LATEST
    if text.end - text.start > 2 and text.start[0] == c'[' and before(text.end) == c']':
        text = Span(text.start + (pattern[0] != c'['), text.end - (pattern[0] != c'['))
    while pattern[0]:
        if read_pattern(text, pattern, &stamp) and settle(&stamp, instant):
            return True
        pattern += strlen(pattern) + 1
    return False


cdef bint parse_abbreviated(Span text, TimeRule* rule, Instant* instant) noexcept nogil:
    """Read a time again, with an offset in place of the abbreviation of the user's zone."""
    cdef uint8_t room[LONGEST_TIME + 16 + PADDING]
    cdef uint8_t* copy = room
    cdef const char* name = rule.zones
    cdef const char* offset
    cdef int64_t at, size, spelled, length = text.end - text.start
    while name[0] and length <= LONGEST_TIME:
        size = strlen(name)
        offset = name + size + 1
        spelled = min(strlen(offset), 16)
        for at in range(1, length - size + 1):
            if memcmp(text.start + at, name, size) or is_letter(text.start[at - 1]):
                continue
            if at + size == length or not is_letter(text.start[at + size]):
                memcpy(copy, text.start, at)
                memcpy(copy + at, offset, spelled)
                memcpy(copy + at + spelled, text.start + at + size, length - at - size)
                return parse_time(Span(copy, copy + length - size + spelled), rule, instant)
        name = offset + strlen(offset) + 1
    return False


cdef inline int two_digits(Bytes at) noexcept nogil:
    return (at[0] - c'0') * 10 + at[1] - c'0' if is_digit(at[0]) & is_digit(at[1]) else -100_000


cdef inline bint read_usual_iso(Span text, Stamp* stamp) noexcept nogil:
    cdef Bytes at = text.start
    if text.end - at < 19 or at[4] != c'-' or at[7] != c'-' or at[13] != c':' or at[16] != c':':
        return False
    stamp[0] = Stamp(
        two_digits(at) * 100 + two_digits(at + 2), two_digits(at + 5), two_digits(at + 8),
        two_digits(at + 11), two_digits(at + 14), two_digits(at + 17), 0, 0, 0, False,
    )
    return (at[10] == c'T' or at[10] == c' ') and read_tail(at + 19, text.end, stamp) == text.end


cdef bint read_epoch(Span text, Epoch unit, Instant* instant) noexcept nogil:
    cdef Number number
    cdef Stamp stamp
    cdef int128 value
    cdef int64_t size = text.end - text.start, whole = read_whole(text) if size else -1
    if unit == ANY_EPOCH and whole >= 0:
        # As an epoch, such a number would lie six centuries ahead.
        if (size == 14 or size == 17) and 19 <= two_digits(text.start) <= 21:
            if read_pattern(text, b"%Y%m%d%H%M%S%f", &stamp) and settle(&stamp, instant):
                return True
        if whole < 100_000_000_000_000LL:
            instant[0] = Instant(whole * (1_000_000 if whole < 100_000_000_000LL else 1000), True)
            return True
    if not parse_number(text, c'.', False, &number):
        if size < 12 or not parse_number(text, c',', False, &number):
            return False
    if unit == EXCEL_DAYS:
        if not scale_number(&number, 12, 19, &value):
            return False
        # Days since the end of 1899, to the nearest millisecond.
        value = (value * 864 + 5_000_000) // 10_000_000 * 1000 - 25_569 * 86_400_000_000LL
        instant[0] = Instant(<int64_t>value, False)
        return True
    if unit == ANY_EPOCH:
        size = number.count + number.exponent
        unit = <Epoch>(SECONDS + (size > 11) + (size > 14) + (size > 17))
    if not scale_number(&number, 6 - 3 * (unit - SECONDS), 18, &value):
        return False
    instant[0] = Instant(<int64_t>value, True)
    return True


cdef inline bint settle(Stamp* stamp, Instant* instant) noexcept nogil:
    """Check the calendar, and count the microseconds since 1970."""
    cdef int year = stamp.year, month = stamp.month
    cdef bint leap = year % 4 == 0 and (year % 100 != 0 or year % 400 == 0)
    cdef int64_t days, seconds
    if year < 1 or not 1 <= month <= 12 or not 1 <= stamp.day <= MONTH_DAYS[month - 1]:
        return False
    if (month == 2 and stamp.day == 29 and not leap) or stamp.ordinal > 365 + leap:
        return False
    if not (0 <= stamp.minute < 60 and 0 <= stamp.second <= 60 and 0 <= stamp.hour <= 24):
        return False
    if stamp.hour == 24 and (stamp.minute or stamp.second):
        return False
    # Years that start in March have their leap day last.
    year -= month <= 2
    days = year * 365 + year // 4 - year // 100 + year // 400 - 719_469
    days += (153 * (month + 9 if month <= 2 else month - 3) + 2) // 5 + (stamp.ordinal or stamp.day)
    seconds = days * 86_400 + stamp.hour * 3600 + stamp.minute * 60 + stamp.second - stamp.offset
    instant[0] = Instant(seconds * 1_000_000 + stamp.micros, stamp.zoned)
    return EARLIEST <= instant.micros <= LATEST


# Each reader below returns where it stopped, or NULL if the text does not fit. They pass NULL on.

cdef bint read_pattern(Span text, const char* pattern, Stamp* stamp) noexcept nogil:
    cdef Bytes at = text.start, end = text.end
    stamp[0] = Stamp(0, 1, 1, 0, 0, 0, 0, 0, 0, False)
    while pattern[0] and at:
        if pattern[0] == c'%':
            pattern += 1
            at = read_directive(at, end, pattern[0], stamp)
        elif pattern[0] == c' ':
            at = skip_spaces(at, end)
        else:
            at = at + 1 if at < end and at[0] == <uint8_t>pattern[0] else NULL
        pattern += 1
    return at == end


cdef inline Bytes read_directive(Bytes at, Bytes end, char directive, Stamp* stamp) noexcept nogil:
    cdef Bytes start = at
    if directive == c'Y':
        return read_digits(at, end, 4, 4, &stamp.year)
    if directive == c'y' or directive == c'?':
        at = read_digits(at, end, 2, 2 if directive == c'y' else 4, &stamp.year)
        if at == start + 2:
            stamp.year += 2000 if stamp.year < 69 else 1900
        return <Bytes>NULL if at == start + 3 else at
    if directive == c'm':
        return read_digits(at, end, 1, 2, &stamp.month)
    if directive == c'd' or directive == c'e':
        return read_digits(skip_spaces(at, end), end, 1, 2, &stamp.day)
    if directive == c'j':
        at = read_digits(at, end, 1, 3, &stamp.ordinal)
        return at if stamp.ordinal else NULL
    if directive == c'H' or directive == c'I':
        return read_digits(at, end, 1, 2, &stamp.hour)
    if directive == c'M':
        return read_digits(at, end, 1, 2, &stamp.minute)
    if directive == c'S':
        return read_digits(at, end, 1, 2, &stamp.second)
    if directive == c'f':
        return read_fraction(at, end, stamp)
    if directive == c'p':
        return read_half_day(at, end, stamp)
    if directive == c'z' or directive == c'Z':
        return read_zone(at, end, stamp)
    if directive == c'*':
        return read_clock(at, end, stamp)
    if directive == c'+':
        return read_tail(at, end, stamp)
    if directive == c'%':
        return at + 1 if at < end and at[0] == c'%' else NULL
    if directive == c'~':
        while at < end and (at[0] == c' ' or c',' <= at[0] <= c'/' or at[0] == c'_'):
            at += 1
        return at if at > start else NULL
    return read_name(at, end, directive | 32 == c'b', stamp)


cdef inline Bytes read_digits(Bytes at, Bytes end, int least, int most, int* value) noexcept nogil:
    cdef int count = 0, total = 0
    if not at:
        return NULL
    while count < most and at + count < end and is_digit(at[count]):
        total = total * 10 + at[count] - c'0'
        count += 1
    value[0] = total
    return at + count if count >= least else NULL


cdef Bytes read_name(Bytes at, Bytes end, bint is_month, Stamp* stamp) noexcept nogil:
    """A month or a weekday in English, known by its first three letters."""
    cdef Bytes start = at
    cdef uint64_t name = first_bytes(at, 3) | 0x202020
    cdef int month
    while at < end and is_letter(at[0]):
        at += 1
    if at - start < 3:
        return NULL
    if not is_month:
        return at
    for month in range(12):
        if memcmp(&name, MONTHS + 3 * month, 3) == 0:
            stamp.month = month + 1
            return at
    return NULL


cdef Bytes read_clock(Bytes at, Bytes end, Stamp* stamp) noexcept nogil:
    cdef Bytes start = at
    cdef uint8_t between
    while at < end and memchr(b" Tt:_,-@", at[0], 8):
        at += 1
    if at == start or at == end or not is_digit(at[0]):
        return read_tail(start, end, stamp)
    at = read_digits(at, end, 1, 2, &stamp.hour)
    if at == end or not memchr(b":.-0123456789", at[0], 13):
        return NULL
    between = 0 if is_digit(at[0]) else at[0]
    at = read_digits(at + (between != 0), end, 2, 2, &stamp.minute)
    if at and at < end and (at[0] == between if between else is_digit(at[0])):
        at = read_digits(at + (between != 0), end, 2, 2, &stamp.second)
    return read_tail(at, end, stamp) if at else NULL


cdef inline Bytes read_tail(Bytes at, Bytes end, Stamp* stamp) noexcept nogil:
    cdef Bytes further
    if end - at > 1 and (at[0] == c'.' or at[0] == c',') and is_digit(at[1]):
        at = read_fraction(at + 1, end, stamp)
    if end - at == 1 and at[0] == c'Z':
        stamp.zoned = True
        return end
    if at == end:
        return at
    further = read_half_day(at, end, stamp)
    at = further if further else at
    further = read_zone(skip_spaces(at, end), end, stamp)
    return further if further else at


cdef inline Bytes read_fraction(Bytes at, Bytes end, Stamp* stamp) noexcept nogil:
    cdef int worth = 100_000
    while at < end and is_digit(at[0]):
        stamp.micros += worth * (at[0] - c'0')
        worth //= 10
        at += 1
    return at


cdef Bytes read_half_day(Bytes at, Bytes end, Stamp* stamp) noexcept nogil:
    at = at + 3 if starts_with(at, end, b"\xe2\x80\xaf", 3) else skip_spaces(at, end)
    if end - at < 2 or at[1] | 32 != c'm' or (at[0] | 32 != c'a' and at[0] | 32 != c'p'):
        return NULL
    if not 0 <= stamp.hour <= 12:
        return NULL
    stamp.hour = stamp.hour % 12 + (12 if at[0] | 32 == c'p' else 0)
    return at + 2


cdef Bytes read_zone(Bytes at, Bytes end, Stamp* stamp) noexcept nogil:
    """`Z`, `UTC`, `GMT` or an offset. A name such as `CST` alone could be several zones."""
    cdef Bytes start = at, name
    cdef int sign, hours, minutes = 0
    if starts_with(at, end, b"UTC", 3) or starts_with(at, end, b"GMT", 3):
        at += 3
    elif at < end and at[0] | 32 == c'z':
        at += 1
    if at < end and (at[0] == c'+' or at[0] == c'-'):
        sign = -1 if at[0] == c'-' else 1
        at = read_digits(at + 1, end, 1, 2, &hours)
        if at and at < end and (at[0] == c':' or is_digit(at[0])):
            at = read_digits(at + (at[0] == c':'), end, 2, 2, &minutes)
        if not at or hours > 23 or minutes > 59:
            return NULL
        stamp.offset = sign * (hours * 3600 + minutes * 60)
    if at == start:
        return NULL
    stamp.zoned = True
    # Go, Java and JavaScript add the zone's name to its offset.
    name = skip_spaces(at, end)
    if name < end and (name[0] == c'[' or name[0] == c'(' or (name > at and is_letter(name[0]))):
        return end
    return at
