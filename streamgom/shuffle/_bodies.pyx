# The loops of bodies.py. Each serves all of a chunk's shares, or all of a step's bodies, at once.

import numpy as np
import pyarrow as pa

from libc.stdint cimport INT64_MAX, INT64_MIN, int64_t, uint8_t, uint64_t
from libc.string cimport memcpy

from streamgom.model._strings cimport word_at


cdef enum:
    # A run begins with its count, its least value and the bytes that each value takes.
    RUN_HEAD = 17
    # Values are written and read as whole words, whatever their width.
    WORD = 8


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
