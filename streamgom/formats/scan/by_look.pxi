# Combined lines with fields added, missing or moved. Each field is known by what it looks like.

# The order of a pattern's `looks`.
cdef enum:
    CLIENT_LOOK
    TIME_LOOK
    REQUEST_LOOK
    STATUS_LOOK
    SIZE_LOOK
    REFERRER_LOOK
    AGENT_LOOK
    FORWARDED_LOOK

cdef enum:
    MOST_WORDS = 32

cdef struct Words:
    int count
    Span texts[MOST_WORDS]
    # The quote or bracket that each stood in, or zero.
    uint8_t openings[MOST_WORDS]


cdef bint read_line_by_look(Pattern* pattern, Row* row, Bytes at, Bytes end) noexcept nogil:
    """Before the request there must be a time, and one address alone or else a name and a dash."""
    cdef Words words
    cdef Span word, client = Span(NULL, NULL), time = Span(NULL, NULL)
    cdef int i, request
    split_words(&words, at, end)
    request = find_request(&words)
    if request < 0 or words.openings[request] != c'"':
        return False
    for i in range(request):
        word = words.texts[i]
        if is_addresses(word) or (not client.start and is_address(word)):
            if client.start or not has_no_prefix(word.start, word.end):
                return False
            client = word
        elif is_time(word, words.openings[i]):
            time = word
        elif time.start and time.end + 1 == word.start and continues_time(word):
            time.end = word.end
        elif not words.openings[i] and not is_client(word) and find(word.start, word.end, c':') < word.end:
            # The end of some prefix, or the name that grep puts before a line.
            return False
    if not client.start and request and is_blank(words.texts[1]) and passes(DOTTED_HOSTS, words.texts, end):
        client = words.texts[0]
    # A number alone could as well be the size.
    if not (client.start and time.start and request + 2 < words.count):
        return False
    keep(row, pattern.looks[CLIENT_LOOK], client.start, client.end)
    keep(row, pattern.looks[TIME_LOOK], time.start, time.end)
    return keep_from_request(pattern.looks, row, &words, request)


cdef bint read_tail_by_look(Pattern* pattern, Row* row, Bytes at, Bytes end) noexcept nogil:
    """Read again what follows the time. With no request and status there, nothing changes."""
    cdef Words words
    split_words(&words, at, end)
    cdef int request = find_request(&words)
    return request >= 0 and keep_from_request(pattern.looks, row, &words, request)


cdef void split_words(Words* words, Bytes at, Bytes end) noexcept nogil:
    cdef Bytes stop
    cdef uint8_t opening
    words.count, at = 0, skip_spaces(at, end)
    while at < end and words.count < MOST_WORDS:
        opening, stop = at[0], at
        if opening == c'"':
            stop = find_quote_stop(at + 1, end)
            while stop + 1 < end and (stop[0] != c'"' or stop[1] != c' '):
                stop = find_quote_stop(stop + 1 + (stop[0] == c'\\'), end)
        elif opening == c'[':
            stop = find_either(at, end, c']', c'"')
            stop = stop if stop + 1 < end and stop[0] == c']' and stop[1] == c' ' else at
        if stop == at:
            opening, stop = 0, find_either(at, end, c' ', c' ')
            while stop < end and before(stop) == c',':
                stop = find_either(stop + 1, end, c' ', c' ')
        words.texts[words.count] = Span(at + (opening != 0), stop)
        words.openings[words.count] = opening
        words.count, at = words.count + 1, skip_spaces(stop + (opening != 0), end)


cdef bint is_time(Span word, uint8_t opening) noexcept nogil:
    cdef Bytes colon = find(word.start, word.end, c':')
    if opening and colon - word.start >= 8 and is_clock(colon - 2, word.end):
        return True
    return is_iso_date(word) or (colon - word.start == 11 and is_clock(colon + 1, word.end))


cdef inline bint continues_time(Span word) noexcept nogil:
    if word.end - word.start == 5 and word.start[0] in b"+-":
        return read_whole(Span(word.start + 1, word.end)) >= 0
    return is_clock(word.start, word.end)


cdef int find_request(Words* words) noexcept nogil:
    """The request line, a method that stands apart from its path, or what precedes a status."""
    cdef Span word
    cdef int i
    for i in range(words.count - 1):
        word = words.texts[i]
        if is_verb(Span(word.start, find_either(word.start, word.end, c' ', c' '))):
            if find_either(word.start, word.end, c' ', c' ') < word.end or is_apart(words, i):
                return i
    for i in range(words.count - 1):
        if words.openings[i] == c'"' and is_status(words.texts[i + 1]):
            return i
    return -1


cdef inline bint is_apart(Words* words, int method) noexcept nogil:
    return is_verb(words.texts[method]) and words.texts[method + 1].start[0] == c'/'


cdef inline bint is_status(Span word) noexcept nogil:
    return word.end - word.start == 3 and 100 <= read_whole(word) < 600


cdef bint keep_from_request(uint64_t* looks, Row* row, Words* words, int request) noexcept nogil:
    cdef bint apart = is_apart(words, request)
    cdef int look, status = -1, size = -1, first = request + 1 + apart, stop
    first += first < words.count and starts_with(words.texts[first].start, words.texts[first].end, b"HTTP/", 5)
    # The numbers reach to the first text in quotes.
    stop = first
    while stop < words.count and (words.openings[stop] != c'"' or is_quoted_number(words, stop, first)):
        stop += 1
    for look in range(first, stop):
        if status < 0 and is_status(words.texts[look]):
            status = look if look == first or look + 1 < stop else -1
        elif status >= 0 and size < 0 and is_whole_or_dash(words.texts[look]):
            size = look
    if size < 0 and request and first < stop and is_status(words.texts[request - 1]):
        status, size = request - 1, first
    if status < 0:
        return False
    for look in range(REQUEST_LOOK, FORWARDED_LOOK + 1):
        row.found &= ~looks[look]
    if apart and looks[REQUEST_LOOK]:
        keep_word(row, bit(METHOD), words, request)
        keep_word(row, bit(PATH), words, request + 1)
    else:
        keep_word(row, looks[REQUEST_LOOK], words, request)
    keep_word(row, looks[STATUS_LOOK], words, status)
    keep_word(row, looks[SIZE_LOOK], words, size)
    keep_headers(looks, row, words, stop)
    return True


cdef inline bint is_quoted_number(Words* words, int i, int first) noexcept nogil:
    """A dash in quotes is a size only where the status is in quotes too."""
    cdef Span word = words.texts[i]
    if word.start < word.end and is_blank(word):
        return i == first + 1 and words.openings[first] == c'"'
    return is_whole_or_dash(word)


cdef void keep_headers(uint64_t* looks, Row* row, Words* words, int first) noexcept nogil:
    """The texts in quotes are the referrer, the agent and a forwarded-for list, in that order
    unless the second is no agent and another is."""
    cdef int quoted[MOST_WORDS + 3]
    cdef int i, count = 0, referrer = 0, agent = 1, forwarded = 2
    for i in range(MOST_WORDS + 3):
        quoted[i] = -1
    for i in range(first, words.count):
        if words.openings[i] == c'"':
            quoted[count] = i
            count += 1
    if count < 2 or is_no_agent(words.texts[quoted[1]]):
        for i in range(count):
            if is_agent(words.texts[quoted[i]]):
                referrer, agent, forwarded = count, i, count
                break
    for i in reversed(range(count)):
        if agent != 1 and is_url(words.texts[quoted[i]]):
            referrer = i
        elif i != agent and (agent != 1 or i > 1) and is_addresses(words.texts[quoted[i]]):
            forwarded = i
    keep_word(row, looks[REFERRER_LOOK], words, quoted[referrer])
    keep_word(row, looks[AGENT_LOOK], words, quoted[agent])
    i = quoted[agent] + 1
    if 0 < i < words.count and is_addresses(words.texts[i]):
        keep_word(row, looks[FORWARDED_LOOK], words, i)
    else:
        keep_word(row, looks[FORWARDED_LOOK], words, quoted[forwarded])


cdef inline bint is_no_agent(Span text) noexcept nogil:
    return is_blank(text) or is_url(text) or is_name(text) or is_addresses(text)


cdef inline void keep_word(Row* row, uint64_t slots, Words* words, int i) noexcept nogil:
    if slots and i >= 0:
        keep_unescaped(row, slots, words.texts[i], BACKSLASHES)
