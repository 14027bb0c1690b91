# Neighbouring records mostly have the same time, or in ISO 8601 the same up to its seconds.

cdef enum:
    LAST_TIME_BYTES = 48
    # Places in `2026-01-31T09:00:00.123Z`.
    SECOND_AT = 17
    FRACTION_AT = 20

cdef struct LastTime:
    uint8_t text[LAST_TIME_BYTES]
    int64_t size
    # A bit for each byte that must be the same again: all, or all but the seconds and their fraction.
    uint64_t fixed
    bint by_minute
    # The fraction's digits, and the nanoseconds that its last one is worth.
    int digits
    int64_t worth
    # The time, or the start of its minute.
    Instant instant


cdef inline bint read_time(LastTime* last, Span text, TimeRule* rule, Instant* instant) noexcept nogil:
    return recall_time(last, text, instant) or parse_new_time(last, text, rule, instant)


cdef bint parse_new_time(LastTime* last, Span text, TimeRule* rule, Instant* instant) noexcept nogil:
    if not parse_time(text, rule, instant) and not parse_abbreviated(text, rule, instant):
        return False
    if text.end - text.start <= LAST_TIME_BYTES:
        remember_time(last, text, rule, instant[0])
    return True


cdef inline bint recall_time(LastTime* last, Span text, Instant* instant) noexcept nogil:
    cdef Bytes at = text.start
    cdef int64_t seconds, fraction = 0
    cdef uint64_t differing = differing_16(at, last.text) | differing_16(at + 16, last.text + 16) << 16
    if last.size > 32:
        differing |= <uint64_t>differing_16(at + 32, last.text + 32) << 32
    if text.end - at != last.size or differing & last.fixed:
        return False
    instant[0] = last.instant
    if not last.by_minute:
        return True
    seconds = two_digits(at + SECOND_AT)
    if last.digits:
        fraction = read_whole(Span(at + FRACTION_AT, at + FRACTION_AT + last.digits))
    instant.micros += seconds * 1_000_000 + <int64_t>(<uint64_t>(fraction * last.worth) // 1000)
    return 0 <= seconds < 60 and fraction >= 0


cdef void remember_time(LastTime* last, Span text, TimeRule* rule, Instant instant) noexcept nogil:
    cdef Bytes at = text.start
    cdef Stamp stamp
    memcpy(last.text, at, LAST_TIME_BYTES)
    last.size, last.instant, last.digits, last.worth = text.end - at, instant, 0, 1_000_000_000
    last.fixed = bit(last.size) - 1
    # `24:00:00` is a time, and `24:00:01` is not.
    last.by_minute = rule.iso and read_usual_iso(text, &stamp) and stamp.hour < 24
    if not last.by_minute:
        return
    if at[FRACTION_AT - 1] == c'.' or at[FRACTION_AT - 1] == c',':
        while last.digits < min(9, last.size - FRACTION_AT) and is_digit(at[FRACTION_AT + last.digits]):
            last.digits, last.worth = last.digits + 1, last.worth // 10
    last.fixed &= ~(3 * bit(SECOND_AT) | (bit(last.digits) - 1) << FRACTION_AT)
    last.instant.micros -= stamp.second * 1_000_000 + stamp.micros
