# Amounts of money: a number, and the marks around it. The words are in formats/money.py.

from streamgom.formats import money

cdef enum:
    CREDIT_MARK = 1
    DEBIT_MARK = 2
    SIDE_MARKS = 0xFF
    WORD_PLACES = 1024

cdef struct Word:
    uint64_t digest
    int64_t marks

cdef struct Trimmings:
    # What stands before and after the digits.
    int64_t currency, side
    int minuses, pluses, brackets

cdef Word AMOUNT_WORDS[WORD_PLACES]
cdef Word SIDE_WORDS[WORD_PLACES]


cdef inline uint64_t word_digest(Bytes at, Bytes end) noexcept nogil:
    """FNV-1a, blind to the case of ASCII letters."""
    cdef uint64_t digest = 0xCBF29CE484222325ULL
    while at < end:
        digest = (digest ^ (at[0] | 32 if c'A' <= at[0] <= c'Z' else at[0])) * 0x100000001B3ULL
        at += 1
    return digest


cdef inline Word* find_word(Word* words, Bytes at, Bytes end) noexcept nogil:
    """The word's place, whose marks are 0 if it is not known."""
    cdef uint64_t digest = word_digest(at, end), place = (digest >> 32) % WORD_PLACES
    while words[place].marks and words[place].digest != digest:
        place = (place + 1) % WORD_PLACES
    return words + place


cdef learn_words(Word* words, dict marks):
    cdef bytes text
    cdef Bytes at
    for word, mark in marks.items():
        for spelling in (word,) if word.isascii() else {word, word.upper(), word.title()}:
            text = spelling.encode()
            at = text
            find_word(words, at, at + len(text))[0] = Word(word_digest(at, at + len(text)), mark)


learn_words(AMOUNT_WORDS, money.amount_marks())
learn_words(SIDE_WORDS, money.side_marks())


cdef int64_t read_side(Span text) noexcept nogil:
    """The mark of a word for debit or credit, or 0."""
    while text.start < text.end and text.start[0] == c' ':
        text.start += 1
    while text.start < text.end and before(text.end) == c' ':
        text.end -= 1
    return find_word(SIDE_WORDS, text.start, text.end).marks


cdef inline bint is_bare(Span text) noexcept nogil:
    """Whether nothing but a minus stands around the digits."""
    cdef Bytes at = text.start + (text.start < text.end and text.start[0] == c'-')
    return at < text.end and is_digit(at[0]) and is_digit(before(text.end))


cdef inline int space_size(Bytes at, Bytes end) noexcept nogil:
    """Spaces of any width, and the marks of writing direction that come with some signs."""
    if at[0] == c' ' or starts_with(at, end, b"\xc2\xa0", 2):
        return 1 + (at[0] != c' ')
    if end - at >= 3 and starts_with(at, end, b"\xe2\x80", 2):
        return 3 if 0x80 <= at[2] <= 0x8F or at[2] == 0xAF else 0
    return 0


cdef inline int minus_size(Bytes at, Bytes end) noexcept nogil:
    if starts_with(at, end, b"\xe2\x88\x92", 3) or starts_with(at, end, b"\xe2\x80\x93", 3):
        return 3  # a minus sign, or an en dash
    return at < end and at[0] == c'-'


cdef inline bint ends_word(Bytes at, Bytes end) noexcept nogil:
    return (
        at == end or is_digit(at[0]) or at[0] in b"+().," or space_size(at, end)
        or minus_size(at, end)
    )


cdef inline bint is_currency_code(int64_t marks) noexcept nogil:
    return c'A' <= (marks >> 24) & 0xFF <= c'Z'


cdef bint note_marks(Trimmings* found, int64_t marks) noexcept nogil:
    """False for an unknown word, or one that contradicts another. `$10 CAD` is Canadian."""
    if marks & SIDE_MARKS and not found.side:
        found.side = marks
        return True
    if not marks or marks & SIDE_MARKS:
        return False
    if not found.currency or (is_currency_code(marks) and not is_currency_code(found.currency)):
        found.currency = marks
    return marks == found.currency or is_currency_code(marks) < is_currency_code(found.currency)


cdef Bytes read_trimmings(Bytes at, Bytes end, Trimmings* found) noexcept nogil:
    """Gives where a number begins, or the end, or NULL."""
    cdef Bytes stop
    while at < end and not (is_digit(at[0]) or at[0] in b".,"):
        if space_size(at, end):
            at += space_size(at, end)
        elif minus_size(at, end):
            found.minuses += 1
            at += minus_size(at, end)
        elif at[0] in b"+()":
            found.pluses += at[0] == c'+'
            found.minuses += at[0] == c'('
            found.brackets += (at[0] == c'(') - (at[0] == c')')
            at += 1
        else:
            stop = at
            while not ends_word(stop, end):
                stop += 1
            # The point of `Rs.50` belongs to the word, and that of `$.50` to the number.
            if stop < end and stop[0] == c'.' and find_word(AMOUNT_WORDS, at, stop + 1).marks:
                stop += 1
            if not note_marks(found, find_word(AMOUNT_WORDS, at, stop).marks):
                return NULL
            at = stop
    return at


cdef bint parse_money(Span text, uint8_t mark, Number* number, int64_t* marks) noexcept nogil:
    """`-$1,200.50`, `(12.00)`, `12,50 zł`, `USD 12.00-`, `12,-` or `5.00 DR`, which is negative."""
    if is_bare(text):
        marks[0] = 0
        return parse_number(text, mark, True, number)
    cdef Trimmings found = Trimmings(0, 0, 0, 0, 0)
    cdef Bytes start = read_trimmings(text.start, text.end, &found), stop = text.end, rest
    if not start:
        return False
    while stop > start and not is_digit(before(stop)):
        stop -= 1
    rest = stop
    if rest < text.end and rest[0] == mark:
        rest += 1
        while minus_size(rest, text.end):  # a dash in place of the cents
            rest += minus_size(rest, text.end)
    if read_trimmings(rest, text.end, &found) != text.end:
        return False
    if found.brackets or found.minuses + found.pluses > 1:
        return False
    if (found.side == CREDIT_MARK and found.minuses) or (found.side == DEBIT_MARK and found.pluses):
        return False
    if not parse_number(Span(start, stop), mark, True, number):
        return False
    number.negative = found.minuses or found.side == DEBIT_MARK
    marks[0] = found.currency | found.side
    return True
