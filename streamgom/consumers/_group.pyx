"""The loops of the group step."""

import numpy as np

from libc.stdint cimport int32_t, int64_t, uint64_t

from streamgom.model._hashing cimport hash_bytes
from streamgom.model._strings cimport Strings, length_at, same_string, string_at, view_strings
from streamgom.model._validity cimport start_of

cdef enum:
    FIRST_TABLE_SIZE = 4096
    EMPTY = -1


def number_keys(keys):
    """Give equal keys one code, counting from 0 in order of appearance.

    Returns each row's code, and for each code its first row and its hash.
    """
    cdef Strings view = view_strings(keys)
    cdef int64_t rows = len(keys), row = 0, distinct = 0, size = FIRST_TABLE_SIZE
    cdef int64_t[::1] codes = np.empty(rows, np.int64)
    cdef int64_t[::1] firsts = np.empty(rows, np.int64)
    cdef uint64_t[::1] hashes = np.empty(rows, np.uint64)
    cdef int32_t[::1] table
    cdef uint64_t key_hash, slot, mask
    cdef int64_t code

    # The table grows with the keys, not the rows, so that it stays in the processor's cache.
    while row < rows:
        table = np.full(size, EMPTY, np.int32)
        mask = size - 1
        with nogil:
            for code in range(distinct):
                slot = hashes[code] & mask
                while table[slot] != EMPTY:
                    slot = (slot + 1) & mask
                table[slot] = code

            while row < rows and distinct < size // 4:
                key_hash = hash_bytes(string_at(view, row), length_at(view, row), 0)
                slot = key_hash & mask
                code = table[slot]
                while code != EMPTY and not (
                    hashes[code] == key_hash and same_string(view, firsts[code], view, row)
                ):
                    slot = (slot + 1) & mask
                    code = table[slot]
                if code == EMPTY:
                    code = table[slot] = distinct
                    firsts[code], hashes[code] = row, key_hash
                    distinct += 1
                codes[row] = code
                row += 1
        size *= 8
    return np.asarray(codes), np.asarray(firsts)[:distinct], np.asarray(hashes)[:distinct].copy()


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


def list_rows(const int64_t[::1] codes, int64_t distinct):
    """Each code's rows, in the order they came. Returns offsets and row numbers."""
    # Shifted by one place, the counts become each list's cursor and then its end.
    cdef int64_t[::1] offsets = np.zeros(distinct + 2, np.int64)
    cdef int64_t[::1] indices = np.empty(codes.shape[0], np.int64)
    cdef int64_t row, code
    with nogil:
        for row in range(codes.shape[0]):
            offsets[codes[row] + 2] += 1
        for code in range(distinct):
            offsets[code + 2] += offsets[code + 1]
        for row in range(codes.shape[0]):
            indices[offsets[codes[row] + 1]] = row
            offsets[codes[row] + 1] += 1
    return np.asarray(offsets)[: distinct + 1], np.asarray(indices)
