"""Puts lists in time order by merging the ordered runs that they already consist of."""

import numpy as np

from streamgom.model.arrays import as_numpy
from streamgom.model.events import ORDER, POSITION, SOURCE, TIME

from libc.stdint cimport int64_t
from libc.string cimport memcmp, memcpy

from streamgom.model._strings cimport Strings, length_at, string_at, view_strings


cdef struct Ordering:
    const int64_t* times
    bint has_order
    Strings order
    const int64_t* sources
    const int64_t* positions


cdef Ordering ordering_of(rows) except *:
    """The caller keeps `rows` alive. There must be some."""
    cdef const int64_t[::1] times = as_numpy(rows.column(TIME))
    cdef const int64_t[::1] sources = as_numpy(rows.column(SOURCE))
    cdef const int64_t[::1] positions = as_numpy(rows.column(POSITION))
    cdef Ordering by = Ordering(&times[0], False, Strings(NULL, NULL), &sources[0], &positions[0])
    by.has_order = ORDER in rows.schema.names
    if by.has_order:
        by.order = view_strings(rows.column(ORDER))
    return by


def is_ordered(rows):
    """Whether no event comes before the one above it."""
    cdef int64_t row = 1, count = len(rows)
    if not count:
        return True
    cdef Ordering by = ordering_of(rows)
    with nogil:
        while row < count and not before(&by, row, row - 1):
            row += 1
    return row == count


def merge_runs(rows, const int64_t[::1] offsets, int64_t[::1] indices):
    """Order each list of `indices` in place, and return how many lists were out of order.

    A list in order is read once and not written. One of r runs takes log r passes.
    """
    if not len(indices):
        return 0
    cdef Ordering by = ordering_of(rows)
    longest = np.diff(offsets).max()
    cdef int64_t[::1] spare = np.empty(longest, np.int64)
    cdef int64_t[::1] run_ends = np.empty(longest, np.int64)
    cdef int64_t key, runs, disordered = 0
    with nogil:
        for key in range(offsets.shape[0] - 1):
            runs = find_runs(
                &by, &indices[offsets[key]], offsets[key + 1] - offsets[key], &run_ends[0]
            )
            disordered += runs > 1
            while runs > 1:
                runs = merge_pairs(&by, &indices[offsets[key]], &run_ends[0], runs, &spare[0])
    return disordered


cdef inline bint before(const Ordering* by, int64_t a, int64_t b) noexcept nogil:
    cdef int64_t extra
    cdef int sign
    if by.times[a] != by.times[b]:
        return by.times[a] < by.times[b]
    if by.has_order:
        extra = length_at(by.order, a) - length_at(by.order, b)
        sign = memcmp(
            string_at(by.order, a), string_at(by.order, b), length_at(by.order, b if extra > 0 else a)
        )
        if sign or extra:
            return sign < 0 if sign else extra < 0
    if by.sources[a] != by.sources[b]:
        return by.sources[a] < by.sources[b]
    return by.positions[a] < by.positions[b]


cdef int64_t find_runs(
    const Ordering* by, const int64_t* events, int64_t length, int64_t* run_ends
) noexcept nogil:
    cdef int64_t at, runs = 0
    for at in range(1, length):
        if before(by, events[at], events[at - 1]):
            run_ends[runs] = at
            runs += 1
    run_ends[runs] = length
    return runs + 1


cdef int64_t merge_pairs(
    const Ordering* by, int64_t* events, int64_t* run_ends, int64_t runs, int64_t* spare
) noexcept nogil:
    """Merge each run with its neighbour, and return how many runs are left."""
    cdef int64_t pair, start = 0
    for pair in range(runs // 2):
        merge_two(by, events, start, run_ends[2 * pair], run_ends[2 * pair + 1], spare)
        start = run_ends[pair] = run_ends[2 * pair + 1]
    if runs % 2:
        run_ends[runs // 2] = run_ends[runs - 1]
    return (runs + 1) // 2


cdef inline void merge_two(
    const Ordering* by, int64_t* events, int64_t start, int64_t middle, int64_t stop, int64_t* spare
) noexcept nogil:
    cdef int64_t left = 0, waiting = middle - start, right = middle
    memcpy(spare, events + start, waiting * sizeof(int64_t))
    while left < waiting and right < stop:
        if before(by, events[right], spare[left]):
            events[start] = events[right]
            right += 1
        else:
            events[start] = spare[left]
            left += 1
        start += 1
    memcpy(events + start, spare + left, (waiting - left) * sizeof(int64_t))
