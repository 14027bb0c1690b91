"""Loops over keys that are in hash order. Equal hashes never pass for equal keys."""

import numpy as np
import pyarrow as pa

from libc.stdint cimport int64_t, uint8_t, uint64_t

from streamgom.model._hashing cimport hash_bytes, mix
from streamgom.model._strings cimport Strings, length_at, same_string, string_at, view_strings

cdef enum:
    ID_LENGTH = 32


def hash_keys(keys):
    """The hashes that the group step gave these keys."""
    cdef Strings view = view_strings(keys)
    cdef uint64_t[::1] hashes = np.empty(len(keys), np.uint64)
    cdef int64_t key
    with nogil:
        for key in range(hashes.shape[0]):
            hashes[key] = hash_bytes(string_at(view, key), length_at(view, key), 0)
    return np.asarray(hashes)


def bring_together(keys, const uint64_t[::1] hashes, int64_t[::1] ranking):
    """Make equal keys neighbours in `ranking`, which lists the keys in hash order.

    Returns the places in `ranking` where a new key begins.
    """
    cdef Strings view = view_strings(keys)
    cdef int64_t count = ranking.shape[0], start = 0, stop, at, distinct = 0
    cdef int64_t[::1] starts = np.empty(count, np.int64)
    with nogil:
        while start < count:
            starts[distinct] = start
            distinct += 1
            at = stop = start + 1
            while at < count and hashes[ranking[at]] == hashes[ranking[start]]:
                if same_string(view, ranking[at], view, ranking[start]):
                    ranking[at], ranking[stop] = ranking[stop], ranking[at]
                    stop += 1
                at += 1
            start = stop
    return np.asarray(starts)[:distinct]


def find_keys(keys, const uint64_t[::1] hashes, among, const uint64_t[::1] among_hashes):
    """Each key's place in `among`, or -1."""
    cdef Strings wanted = view_strings(keys), held = view_strings(among)
    cdef int64_t[::1] places = np.searchsorted(among_hashes, hashes)
    cdef int64_t key, place
    with nogil:
        for key in range(hashes.shape[0]):
            place, places[key] = places[key], -1
            while place < among_hashes.shape[0] and among_hashes[place] == hashes[key]:
                if same_string(wanted, key, held, place):
                    places[key] = place
                    break
                place += 1
    return np.asarray(places)


def hash_ids(
    keys,
    const int64_t[::1] owners,
    const int64_t[::1] starts,
    const int64_t[::1] ordinals,
    const uint64_t[::1] seeds,
):
    """32 hex digits for each result: its key, start and ordinal, hashed under two seeds."""
    cdef Strings view = view_strings(keys)
    cdef int64_t count = owners.shape[0], result, half, digit
    data = pa.allocate_buffer(count * ID_LENGTH)
    cdef uint8_t[::1] text = np.frombuffer(data, np.uint8)
    cdef const char* digits = b"0123456789abcdef"
    cdef uint64_t word
    with nogil:
        for result in range(count):
            for half in range(2):
                word = hash_bytes(
                    string_at(view, owners[result]), length_at(view, owners[result]), seeds[half]
                )
                word = mix(mix(word, starts[result]), ordinals[result])
                for digit in range(16):
                    text[result * ID_LENGTH + half * 16 + digit] = digits[word >> 60]
                    word <<= 4
    offsets = np.arange(count + 1, dtype=np.int32) * ID_LENGTH
    return pa.Array.from_buffers(pa.string(), count, [None, pa.py_buffer(offsets), data])
