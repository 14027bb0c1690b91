"""Numbers the distinct values of a column."""

import numpy as np

from libc.stdint cimport int32_t, int64_t, uint8_t, uint64_t
from libc.string cimport memcmp

from streamgom.model._buffers cimport address_of
from streamgom.model._hashing cimport fold_product, hash_bytes, mix
from streamgom.model._strings cimport Strings, length_at, string_at, view_strings, word_at
from streamgom.model._validity cimport start_of

cdef enum:
    FIRST_TABLE_SIZE = 1 << 14
    EMPTY = -1

# It differs in each process, so that no input can be made of values that collide.
cdef uint64_t SEED = mix(0x243F6A8885A308D3ULL, hash(__name__) & 0x7FFFFFFFFFFFFFFF)

# With its length, the two ends of most keys are the whole key, so their text is not read again.
cdef struct Outline:
    uint64_t head, tail
    int32_t length, row


def number_keys(keys):
    """Give equal keys one code, counting from 0 in order of appearance.

    Returns each row's code, and for each code its first row and its hash.
    """
    cdef Strings view = view_strings(keys)
    cdef int64_t rows = len(keys), row = 0, distinct = 0, code, size = FIRST_TABLE_SIZE
    cdef int64_t[::1] codes = np.empty(rows, np.int64)
    cdef int32_t[::1] table
    cdef Outline* seen
    cdef Outline key
    cdef int32_t* slot
    outlines = np.empty(0, np.uint8)
    while size > 8 * rows + 4:
        size //= 2

    # The table grows with the keys, not the rows, so that it stays in the processor's cache.
    while row < rows:
        table = np.full(size, EMPTY, np.int32)
        outlines = np.append(outlines, np.empty(size // 4 * sizeof(Outline) - len(outlines), np.uint8))
        seen = <Outline*>address_of(outlines, size // 4 * sizeof(Outline))
        with nogil:
            for code in range(distinct):
                find_slot(&table[0], size - 1, seen, view, seen[code])[0] = code
            while row < rows and distinct < size // 4:
                key = outline_of(view, row)
                slot = find_slot(&table[0], size - 1, seen, view, key)
                if slot[0] == EMPTY:
                    slot[0], seen[distinct] = distinct, key
                    distinct += 1
                codes[row] = slot[0]
                row += 1
        size *= 4

    cdef int64_t[::1] firsts = np.empty(distinct, np.int64)
    cdef uint64_t[::1] hashes = np.empty(distinct, np.uint64)
    with nogil:
        for code in range(distinct):
            firsts[code] = row = seen[code].row
            hashes[code] = hash_bytes(string_at(view, row), length_at(view, row), 0)
    return np.asarray(codes), np.asarray(firsts), np.asarray(hashes)


cdef inline Outline outline_of(Strings view, int64_t row) noexcept nogil:
    cdef const uint8_t* text = string_at(view, row)
    cdef Outline key = Outline(0, 0, length_at(view, row), row)
    cdef int64_t at
    if key.length >= 8:
        key.head, key.tail = word_at(text), word_at(text + key.length - 8)
    else:
        for at in range(key.length):
            key.head = key.head << 8 | text[at]
    return key


cdef inline int32_t* find_slot(
    int32_t* table, uint64_t mask, const Outline* seen, Strings view, Outline key
) noexcept nogil:
    """The slot that holds the key's code, or else the empty one where it belongs."""
    cdef const uint8_t* text = string_at(view, key.row)
    cdef uint64_t slot = fold_product(key.head ^ SEED, key.tail + key.length - SEED)
    cdef const Outline* other
    cdef int64_t at = 8
    while at < key.length - 8:
        slot = fold_product(word_at(text + at) ^ SEED, word_at(text + min(at + 8, key.length - 8)) ^ slot)
        at += 16
    while table[slot & mask] != EMPTY:
        other = seen + table[slot & mask]
        if other.head == key.head and other.tail == key.tail and other.length == key.length:
            if key.length <= 16 or not memcmp(string_at(view, other.row), text, key.length):
                break
        slot += 1
    return table + (slot & mask)


def number_entries(entries, int64_t size):
    """The same for the `int32` indices into a dictionary of this size, none of them null.

    Returns each row's code, and each code's entry.
    """
    cdef int64_t rows = len(entries), row, distinct = 0
    cdef const int32_t* entry = <int32_t*>start_of(entries.buffers()[1]) + <int64_t>entries.offset
    cdef int64_t[::1] codes = np.empty(rows, np.int64)
    cdef int64_t[::1] used = np.empty(min(rows, size), np.int64)
    cdef int32_t[::1] code_of = np.full(size, EMPTY, np.int32)
    with nogil:
        for row in range(rows):
            if code_of[entry[row]] == EMPTY:
                code_of[entry[row]], used[distinct] = distinct, entry[row]
                distinct += 1
            codes[row] = code_of[entry[row]]
    return np.asarray(codes), np.asarray(used)[:distinct]
