# The loops of bodies.py. Each serves all of a chunk's shares, or all of a step's bodies, at once.

import numpy as np
import pyarrow as pa

from libc.stdint cimport INT64_MAX, INT64_MIN, int32_t, int64_t, uint8_t, uint64_t, uintptr_t
from libc.string cimport memcmp, memcpy

from streamgom.model._buffers cimport prefetch
from streamgom.model._hashing cimport fold_product
from streamgom.model._strings cimport Strings, View, length_at, string_at, text_of, view_strings


cdef enum:
    # A run begins with its count, its least value and the bytes that each value takes.
    RUN_HEAD = 17
    # Values are written and read as whole words, whatever their width.
    WORD = 8
    # Few enough for the table to stay in the processor's cache.
    MOST_SLOTS = 16384
    ROWS_AHEAD = 12


cdef inline uint64_t word_at(const uint8_t* data) noexcept nogil:
    cdef uint64_t word
    memcpy(&word, data, WORD)
    return word


cdef inline void put_word(uint8_t* data, uint64_t word) noexcept nogil:
    memcpy(data, &word, WORD)


def write_runs(const int64_t[:] values, const int64_t[::1] indices, const int64_t[::1] bounds):
    cdef int64_t shares = bounds.shape[0] - 1, share, i, width = 0
    cdef int64_t least = INT64_MAX, most = INT64_MIN
    cdef bint gathered = indices is not None
    for i in range(values.shape[0] if values.strides[0] else min(1, values.shape[0])):
        least, most = min(least, values[i]), max(most, values[i])
    # A span past 2**63 wraps round, and wraps back when the least value is added.
    while width < WORD and <uint64_t>(most - least) >> 8 * width:
        width += 1
    written = bytearray(shares * RUN_HEAD + (bounds[shares] - bounds[0]) * width + WORD)
    cdef uint8_t* start = written
    cdef uint8_t* out = start
    runs, view = [], memoryview(written)
    for share in range(shares):
        put_word(out, bounds[share + 1] - bounds[share])
        put_word(out + WORD, least)
        out[2 * WORD] = width
        out += RUN_HEAD
        for i in range(bounds[share], bounds[share + 1] if width else 0):
            put_word(out, values[indices[i] if gathered else i] - least)
            out += width
        runs.append(view[: out - start])
        start, view = out, view[out - start :]
    return runs


def read_runs(const uint8_t[::1] data, int64_t[::1] places, const uint8_t[::1] kept):
    cdef int64_t bodies = places.shape[0], body, i, count, width, total = 0, taken = 0
    cdef const uint8_t* run
    cdef uint64_t least, mask
    for body in range(bodies):
        if not 0 <= places[body] <= data.shape[0] - RUN_HEAD - WORD:
            raise ValueError("a run begins outside its body")
        count, width = word_at(&data[places[body]]), data[places[body] + 2 * WORD]
        if count >> 32 or width > WORD or places[body] + RUN_HEAD + count * width + WORD > len(data):
            raise ValueError("a run is longer than its body")
        total += count
    cdef bint filtered = kept is not None
    if filtered and kept.shape[0] != total:
        raise ValueError("the runs of a body differ in length")
    # From Arrow's pool, which reuses its pages.
    values = np.frombuffer(pa.allocate_buffer(WORD * (total + 1)), np.int64)
    bounds = np.zeros(bodies + 1, np.int64)
    cdef int64_t[::1] value_view = values, bound_view = bounds
    cdef int64_t* out = &value_view[0]
    cdef const uint8_t* keep = &kept[0] if filtered else NULL
    with nogil:
        for body in range(bodies):
            run = &data[places[body]]
            count, least, width = word_at(run), word_at(run + WORD), run[2 * WORD]
            mask = ~0ULL >> 8 * (WORD - width) if width else 0
            run += RUN_HEAD
            if filtered:
                for i in range(count):
                    out[taken] = least + (word_at(run + i * width) & mask)
                    taken += keep[i]
                keep += count
            else:
                for i in range(count):
                    out[taken + i] = least + (word_at(run + i * width) & mask)
                taken += count
            places[body] += RUN_HEAD + count * width
            bound_view[body + 1] = taken
    return values[:taken], bounds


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
