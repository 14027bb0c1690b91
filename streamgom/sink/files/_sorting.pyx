"""A radix sort of rows by key, start and id, a 64-bit word at a time."""

from libc.stdint cimport int64_t, uint8_t, uint64_t, uintptr_t
from libc.stdlib cimport free, malloc
from libc.string cimport memcpy, memset

from streamgom.model._strings cimport Strings, length_at, string_at, view_strings

cdef enum:
    KEY, START, ID
    #: A word holds so many bytes of text, and then how many were left (8 for more than that).
    TEXT_BYTES = 7
    FEW = 40

cdef struct Item:
    uint64_t word
    int64_t row

cdef struct Columns:
    Strings keys
    const int64_t* starts
    Strings ids


def sort_order(keys, uintptr_t starts, ids, uintptr_t order):
    """Fill the `int64` array at `order` with the row numbers, sorted."""
    cdef Columns columns = Columns(view_strings(keys), <const int64_t*>starts, view_strings(ids))
    cdef int64_t row, count = len(keys)
    cdef Item* items = <Item*>malloc(2 * count * sizeof(Item) + 1)
    if items == NULL:
        raise MemoryError
    with nogil:
        for row in range(count):
            items[row].row = row
        sort_rows(&columns, items, items + count, count, KEY, 0)
        for row in range(count):
            (<int64_t*>order)[row] = items[row].row
    free(items)


cdef void sort_rows(
    Columns* columns, Item* items, Item* spare, int64_t count, int column, int64_t depth
) noexcept nogil:
    """Sort rows that are equal in the earlier columns, and in `depth` bytes of this one."""
    cdef Strings texts = columns.keys if column == KEY else columns.ids
    cdef int64_t i, first = 0
    for i in range(count):
        if column == START:
            items[i].word = <uint64_t>columns.starts[items[i].row] ^ (<uint64_t>1 << 63)
        else:
            items[i].word = text_word(texts, items[i].row, depth)
    sort_words(items, spare, count)
    for i in range(1, count + 1):
        if i < count and items[i].word == items[first].word:
            continue
        if i - first > 1:
            if column != START and items[first].word & 0xFF > TEXT_BYTES:
                sort_rows(columns, items + first, spare, i - first, column, depth + TEXT_BYTES)
            elif column != ID:
                sort_rows(columns, items + first, spare, i - first, column + 1, 0)
        first = i


cdef inline uint64_t text_word(Strings texts, int64_t row, int64_t depth) noexcept nogil:
    cdef const uint8_t* text = string_at(texts, row) + depth
    cdef int64_t i, left = length_at(texts, row) - depth
    cdef uint64_t word = min(left, TEXT_BYTES + 1)
    for i in range(min(left, TEXT_BYTES)):
        word |= <uint64_t>text[i] << (56 - 8 * i)
    return word


cdef void sort_words(Item* items, Item* spare, int64_t count) noexcept nogil:
    """Deal by the first byte in which any two words differ, and sort each pile."""
    cdef int64_t ends[257]
    cdef int64_t i, first = 0
    cdef uint64_t differing = 0
    cdef int shift = 56
    if count <= FEW:
        insertion_sort(items, count)
        return
    for i in range(count):
        differing |= items[i].word ^ items[0].word
    if differing == 0:
        return
    while differing >> shift == 0:
        shift -= 8
    memset(ends, 0, sizeof(ends))
    for i in range(count):
        ends[(items[i].word >> shift & 0xFF) + 1] += 1
    for i in range(256):
        ends[i + 1] += ends[i]
    for i in range(count):
        spare[ends[items[i].word >> shift & 0xFF]] = items[i]
        ends[items[i].word >> shift & 0xFF] += 1
    memcpy(items, spare, count * sizeof(Item))
    for i in range(256):
        if ends[i] - first > 1:
            sort_words(items + first, spare, ends[i] - first)
        first = ends[i]


cdef inline void insertion_sort(Item* items, int64_t count) noexcept nogil:
    cdef int64_t i, j
    cdef Item item
    for i in range(1, count):
        item, j = items[i], i
        while j and items[j - 1].word > item.word:
            items[j] = items[j - 1]
            j -= 1
        items[j] = item
