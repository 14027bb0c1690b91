"""The loops of the sessions job. A row lasts from its start to its end; an event's are equal."""

import numpy as np

from libc.stdint cimport int64_t, uint8_t

from streamgom.model._validity cimport Validity, is_valid, start_of, view_validity


def split(
    const int64_t[::1] offsets,
    const int64_t[::1] indices,
    const int64_t[::1] starts,
    const int64_t[::1] ends,
    const int64_t[::1] open_starts,
    const int64_t[::1] open_ends,
    int64_t gap,
    int64_t max_duration,
):
    """Cut each list into sessions. Returns their bounds in `indices`, and each list's first one.

    A list carries on from its key's open session, or from one that ended long ago.
    """
    cdef int64_t[::1] bounds = np.empty(indices.shape[0] + 1, np.int64)
    cdef int64_t[::1] firsts = np.empty(offsets.shape[0], np.int64)
    cdef int64_t key, at, time, start, end, count = 0
    cdef bint is_new
    with nogil:
        for key in range(offsets.shape[0] - 1):
            firsts[key] = count
            start, end = open_starts[key], open_ends[key]
            for at in range(offsets[key], offsets[key + 1]):
                time = starts[indices[at]]
                is_new = time - end > gap or time - start > max_duration
                if is_new:
                    start = end = time
                if is_new or at == offsets[key]:
                    bounds[count] = at
                    count += 1
                end = max(end, ends[indices[at]])
        firsts[offsets.shape[0] - 1] = count
        bounds[count] = indices.shape[0]
    return np.asarray(bounds)[: count + 1], np.asarray(firsts)


def last_rows(
    const int64_t[::1] bounds,
    const int64_t[::1] indices,
    const int64_t[::1] ends,
    const int64_t[::1] sources,
    const int64_t[::1] positions,
):
    """Of each session's rows, which may overlap, the one that holds its last event."""
    cdef int64_t[::1] lasts = np.empty(bounds.shape[0] - 1, np.int64)
    cdef int64_t session, at, row, best
    cdef bint is_later
    with nogil:
        for session in range(lasts.shape[0]):
            best = indices[bounds[session]]
            for at in range(bounds[session] + 1, bounds[session + 1]):
                row = indices[at]
                if ends[row] != ends[best]:
                    is_later = ends[row] > ends[best]
                elif sources[row] != sources[best]:
                    is_later = sources[row] > sources[best]
                else:
                    is_later = positions[row] >= positions[best]
                if is_later:
                    best = row
            lasts[session] = best
    return np.asarray(lasts)


def add_up(const int64_t[::1] bounds, const int64_t[::1] indices, column, at_least=None):
    """The sum of each session's values, or how many are `at_least` so large, and whether it has any."""
    cdef int64_t[::1] sums = np.empty(bounds.shape[0] - 1, np.int64)
    cdef uint8_t[::1] known = np.empty(sums.shape[0], np.uint8)
    cdef const int64_t* values = <int64_t*>start_of(column.buffers()[1]) + <int64_t>column.offset
    cdef Validity validity = view_validity(column)
    cdef bint counting = at_least is not None
    cdef int64_t session, at, total, value, valid, any_valid, least = at_least or 0
    with nogil:
        for session in range(sums.shape[0]):
            total = any_valid = 0
            for at in range(bounds[session], bounds[session + 1]):
                value, valid = values[indices[at]], is_valid(validity, indices[at])
                total += valid * (<int64_t>(value >= least) if counting else value)
                any_valid |= valid
            sums[session], known[session] = total, any_valid
    return np.asarray(sums), np.asarray(known).view(bool)
