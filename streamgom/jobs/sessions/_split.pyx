"""The loops of the sessions job. A row lasts from its start to its end; an event's are equal."""

import numpy as np

from libc.stdint cimport int64_t, uint8_t

from streamgom.model._buffers cimport prefetch
from streamgom.model._validity cimport Validity, is_valid, start_of, view_validity

cdef enum:
    AHEAD = 32


def split(
    const int64_t[::1] offsets,
    const int64_t[::1] indices,
    const int64_t[::1] starts,
    const int64_t[::1] ends,
    const int64_t[::1] open_starts,
    const int64_t[::1] open_ends,
    int64_t gap,
    int64_t max_duration,
    const int64_t[::1] cuts=None,
):
    """Cut each list into sessions, carrying on from its key's open one, or one that ended long ago.

    Returns their bounds in `indices`, each list's first one, their ends, and whether each began at
    one of the `cuts`, which rules.py explains.
    """
    cdef int64_t[::1] bounds = np.empty(indices.shape[0] + 1, np.int64)
    cdef int64_t[::1] firsts = np.empty(offsets.shape[0], np.int64)
    cdef int64_t[::1] last_times = np.empty(indices.shape[0], np.int64)
    cdef uint8_t[::1] were_cut = np.empty(indices.shape[0], np.uint8)
    cdef int64_t key, at, time, start, end, began, count = 0, last = indices.shape[0] - 1
    cdef bint is_new, is_cut, has_cuts = cuts is not None
    with nogil:
        for key in range(offsets.shape[0] - 1):
            firsts[key] = count
            start, end, began = open_starts[key], open_ends[key], offsets[key] - 1
            for at in range(offsets[key], offsets[key + 1]):
                prefetch(&starts[indices[min(at + AHEAD, last)]])
                time = starts[indices[at]]
                is_cut = has_cuts and cuts[at] >= began
                is_new = time - end > gap or time - start > max_duration or is_cut
                if is_new:
                    start, end, began = time, time, at
                if is_new or at == offsets[key]:
                    bounds[count], were_cut[count] = at, is_cut
                    count += 1
                end = last_times[count - 1] = max(end, ends[indices[at]])
        firsts[offsets.shape[0] - 1] = count
        bounds[count] = indices.shape[0]
    of_sessions = np.asarray(last_times)[:count], np.asarray(were_cut)[:count].view(bool)
    return np.asarray(bounds)[: count + 1], np.asarray(firsts), *of_sessions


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
    cdef int64_t last = indices.shape[0] - 1
    with nogil:
        for session in range(sums.shape[0]):
            total = any_valid = 0
            if validity.bits:
                for at in range(bounds[session], bounds[session + 1]):
                    value, valid = values[indices[at]], is_valid(validity, indices[at])
                    total += valid * (<int64_t>(value >= least) if counting else value)
                    any_valid |= valid
            else:
                for at in range(bounds[session], bounds[session + 1]):
                    prefetch(values + indices[min(at + AHEAD, last)])
                    value, any_valid = values[indices[at]], True
                    total += <int64_t>(value >= least) if counting else value
            sums[session], known[session] = total, any_valid
    return np.asarray(sums), np.asarray(known).view(bool)
