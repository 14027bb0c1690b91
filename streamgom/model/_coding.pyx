"""Finds repeated texts at a fixed cost for each, and so may miss some."""

import numpy as np
import pyarrow as pa

from libc.stdint cimport int32_t, int64_t, uint8_t, uint64_t, uintptr_t
from libc.string cimport memcmp

from streamgom.model._buffers cimport prefetch
from streamgom.model._hashing cimport fold_product
from streamgom.model._strings cimport Strings, View, length_at, string_at, text_of, view_strings, word_at

cdef enum:
    WORD = 8
    # Few enough for the table to stay in the processor's cache.
    MOST_SLOTS = 16384
    ROWS_AHEAD = 12

cdef struct Entry:
    const uint8_t* text
    int64_t length
    int64_t row
    # The latest share that uses it, and its code there.
    int32_t share
    int32_t code


cdef inline uint64_t quick_hash(const uint8_t* text, int64_t length) noexcept nogil:
    """Unlike the key hash, no product waits for the one before it. It is never stored."""
    cdef uint64_t total = length, salt = 0x9E3779B97F4A7C15ULL
    cdef int64_t at = 0
    if length < WORD:
        for at in range(length):
            total = total << 8 | text[at]
        return fold_product(total, salt)
    while at + 2 * WORD < length:
        total += fold_product(word_at(text + at) ^ salt, word_at(text + at + WORD) + salt + at)
        at += 2 * WORD
    at = max(0, length - 2 * WORD)
    total += fold_product(word_at(text + at) ^ salt, word_at(text + length - WORD) - salt)
    return fold_product(total, salt)


def code_texts(
    texts, const uint8_t[::1] valid, const int64_t[::1] indices, const int64_t[::1] bounds
):
    cdef Strings strings
    cdef const View* views = NULL
    cdef const uintptr_t* buffers
    cdef uintptr_t[::1] addresses
    cdef int64_t rows = len(texts), row, ahead, length, i, share, entry_count = 0, used = 0, size = 0
    if texts.type == pa.string_view():
        addresses = np.array([buffer.address for buffer in texts.buffers()[1:]], np.uintp)
        views, buffers = <const View*>addresses[0] + <int64_t>texts.offset, &addresses[0] + 1
    else:
        strings = view_strings(texts)
    cdef uint64_t slots = min(MOST_SLOTS, 8 << (<object>rows).bit_length()), slot
    cdef int32_t[::1] table = np.full(slots, -1, np.int32), entry_of = np.empty(rows, np.int32)
    cdef uint8_t[::1] room = np.empty((rows + 1) * sizeof(Entry), np.uint8)
    cdef int64_t[::1] codes = np.empty(len(indices), np.int64)
    cdef int64_t[::1] entry_rows = np.empty(len(indices), np.int64)
    cdef int64_t[::1] entry_bounds = np.zeros(len(bounds), np.int64)
    cdef Entry* entries = <Entry*>&room[0]
    cdef Entry* entry
    cdef const uint8_t* text
    cdef int way
    with nogil:
        for row in range(rows):
            # Views lead all over the records, so the processor cannot see ahead by itself.
            ahead = row + ROWS_AHEAD
            if views != NULL and ahead < rows and valid[ahead]:
                text, length = text_of(views + ahead, buffers), views[ahead].size
                prefetch(text)
                prefetch(text + length // 2)
                prefetch(text + length - 1)
            if not valid[row]:
                text, length = &room[0], 0
            elif views:
                text, length = text_of(views + row, buffers), views[row].size
            else:
                text, length = string_at(strings, row), length_at(strings, row)
            size += length
            # A text that finds its two slots taken pushes another out, which is then sent twice.
            slot = quick_hash(text, length) & (slots - 1)
            for way in range(2):
                if table[slot] < 0:
                    break
                entry = entries + table[slot]
                if entry.length == length and not memcmp(entry.text, text, length):
                    break
                slot ^= 1
            else:
                table[slot] = -1
            if table[slot] < 0:
                entries[entry_count] = Entry(text, length, row, -1, 0)
                table[slot] = entry_count
                entry_count += 1
            entry_of[row] = table[slot]
        for share in range(bounds.shape[0] - 1):
            for i in range(bounds[share], bounds[share + 1]):
                entry = entries + entry_of[indices[i]]
                if entry.share != share:
                    entry.share, entry.code = share, used - entry_bounds[share]
                    entry_rows[used] = entry.row
                    used += 1
                codes[i] = entry.code
            entry_bounds[share + 1] = used
    return np.asarray(codes), np.asarray(entry_rows)[:used], np.asarray(entry_bounds), size
