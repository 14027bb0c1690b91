# Text in and out: undoing a log's escapes, and spelling any bytes as valid UTF-8.

cdef const char* HEX_DIGITS = b"0123456789abcdef"
cdef const char* ESCAPE_LETTERS = b"bfnrtv"
cdef const char* ESCAPED_BYTES = b"\b\f\n\r\t\v"


cdef void keep_unescaped(Row* row, uint64_t slots, Span value, Escape escape) noexcept nogil:
    cdef uint8_t* start = row.spare
    if escape == BACKSLASHES:
        row.spare = undo_backslashes(start, value.start, value.end)
    elif escape == PERCENT_ENCODED:
        # CloudFront long encoded user agents twice.
        row.spare = undo_percents(start, start, undo_percents(start, value.start, value.end))
    else:
        while value.start < value.end:
            row.spare[0] = c' ' if value.start[0] == c'+' else value.start[0]
            row.spare += 1
            value.start += 1
    keep(row, slots, start, row.spare)


cdef uint8_t* undo_backslashes(uint8_t* to, Bytes at, Bytes end) noexcept nogil:
    """The escapes of JSON, Apache and nginx. An unknown one stays as it is."""
    cdef Bytes stop
    cdef int code, low
    while True:
        stop = copy_to_backslash(to, at, end)
        to += stop - at
        at = stop
        if at >= end:
            return to
        to[0] = escaped_byte(at[1]) if at + 1 < end else 0
        if to[0]:
            at += 2
        elif at[1] == c'x' and read_hex(at + 2, end, 2) >= 0:
            to[0] = read_hex(at + 2, end, 2)
            at += 4
        elif at[1] == c'u' and read_hex(at + 2, end, 4) >= 0:
            code = read_hex(at + 2, end, 4)
            at += 6
            low = read_hex(at + 2, end, 4) if starts_with(at, end, b"\\u", 2) else -1
            if 0xD800 <= code < 0xDC00 and 0xDC00 <= low < 0xE000:
                code = 0x10000 + ((code - 0xD800) << 10) + low - 0xDC00
                at += 6
            to = write_code_point(to, code)
            continue
        else:
            to[0] = c'\\'
            at += 1
        to += 1


cdef inline uint8_t escaped_byte(uint8_t letter) noexcept nogil:
    """What a backslash and this letter alone stand for, or zero."""
    if letter in b'"\\/':
        return letter
    if letter in b"ux":
        return 0
    cdef const char* known = <const char*>memchr(ESCAPE_LETTERS, letter, 6)
    return ESCAPED_BYTES[known - ESCAPE_LETTERS] if known else 0


cdef uint8_t* write_code_point(uint8_t* to, int code) noexcept nogil:
    cdef int i, size = 1 + (code >= 0x80) + (code >= 0x800) + (code >= 0x10000)
    for i in range(size - 1, 0, -1):
        to[i] = 0x80 | (code & 0x3F)
        code >>= 6
    to[0] = code if size == 1 else (0xFF00 >> size) | code
    return to + size


cdef uint8_t* undo_percents(uint8_t* to, Bytes at, Bytes end) noexcept nogil:
    cdef int code
    while at < end:
        code = read_hex(at + 1, end, 2) if at[0] == c'%' else -1
        to[0] = at[0] if code < 0 else code
        at += 1 if code < 0 else 3
        to += 1
    return to


cdef inline int character_size(Bytes at, Bytes end) noexcept nogil:
    """The length of the UTF-8 character that starts here, or 0 if there is none."""
    cdef uint8_t lead = at[0]
    cdef int i, size = 2 + (lead >= 0xE0) + (lead >= 0xF0)
    if lead < 0x80:
        return 1
    if lead < 0xC2 or lead > 0xF4 or end - at < size:
        return 0
    for i in range(1, size):
        if at[i] & 0xC0 != 0x80:
            return 0
    # Overlong forms, surrogates, and code points past the last.
    if (lead == 0xE0 and at[1] < 0xA0) or (lead == 0xF0 and at[1] < 0x90):
        return 0
    if (lead == 0xED and at[1] > 0x9F) or (lead == 0xF4 and at[1] > 0x8F):
        return 0
    return size


cdef inline bint is_utf8(Span text) noexcept nogil:
    return is_ascii(text.start, text.end - text.start) or has_whole_characters(text.start, text.end)


cdef bint has_whole_characters(Bytes at, Bytes end) noexcept nogil:
    """The bytes that continue a character must be just those that its first byte calls for."""
    cdef uint64_t inside, high, following, twos, threes, others, called_for = 0
    cdef int i, size
    while at < end:
        inside = bit(min(end - at, 48)) - 1
        high = between_48(at, 0x80, 0xFF) & inside
        if high | called_for:
            following = between_48(at, 0x80, 0xBF) & inside
            twos, threes = between_48(at, 0xC2, 0xDF) & inside, between_48(at, 0xE1, 0xEC) & inside
            called_for |= (twos | threes) << 1 | threes << 2
            # After these first bytes, not every sequence is a character.
            others = high & ~(following | twos | threes)
            while others:
                i, others = lowest_bit(others), others & (others - 1)
                size = character_size(at + i, end)
                if not size:
                    return False
                called_for |= (bit(size) - 2) << i
            if following != called_for & (bit(48) - 1):
                return False
        at, called_for = at + 48, called_for >> 48
    return not called_for


cdef inline uint8_t* spell_text(uint8_t* to, Span text) noexcept nogil:
    if not is_utf8(text):
        return write_utf8(to, text, False, -1)
    copy_text(to, text.start, text.end - text.start)
    return to + (text.end - text.start)


cdef uint8_t* write_utf8(uint8_t* to, Span text, bint is_key, int separator) noexcept nogil:
    """Write bytes that are not UTF-8 as `\\xe9`, in at most four times the space.

    So that two keys never meet, a key also has `separator` written that way, and any backslash
    that would read as the start of such an escape.
    """
    cdef Bytes at = text.start
    cdef int i, size
    while at < text.end:
        size = character_size(at, text.end)
        if is_key and at[0] == c'\\' and at[1] == c'x' and read_hex(at + 2, text.end, 2) >= 0:
            size = 0
        if size == 0 or at[0] == separator:
            to[0], to[1] = c'\\', c'x'
            to[2], to[3] = HEX_DIGITS[at[0] >> 4], HEX_DIGITS[at[0] & 15]
            to += 4
            at += 1
        else:
            for i in range(size):
                to[i] = at[i]
            to += size
            at += size
    return to
