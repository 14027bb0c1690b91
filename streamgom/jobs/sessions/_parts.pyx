"""The loops of aggregates that NumPy has none for. Session `i` has `bounds[i]` to `bounds[i + 1]`."""

import numpy as np
import pyarrow as pa

from streamgom.expressions._decimals import as_decimals

from libc.stdint cimport int64_t, uint8_t

from streamgom.expressions._decimal cimport decimals_of, int128, load, store
from streamgom.model._validity cimport Validity, is_valid, start_of, view_validity


def combine_decimals(const int64_t[::1] bounds, const int64_t[::1] indices, column, str how):
    """The `sum`, `min` or `max` of each session's values, or null if it has none."""
    cdef uint8_t[::1] known = np.zeros(bounds.shape[0] - 1, np.uint8)
    data = pa.allocate_buffer(16 * known.shape[0])
    cdef uint8_t* to = start_of(data)
    cdef const uint8_t* values = decimals_of(column)
    cdef Validity validity = view_validity(column)
    cdef bint adds = how == "sum", least = how == "min"
    cdef int64_t session, at
    cdef int128 total, value
    with nogil:
        for session in range(known.shape[0]):
            total = 0
            for at in range(bounds[session], bounds[session + 1]):
                if not is_valid(validity, indices[at]):
                    continue
                value = load(values, indices[at])
                if adds:
                    total += value
                elif not known[session] or (value < total) == least:
                    total = value
                known[session] = True
            store(to, session, total)
    return as_decimals(data, known)


def keep_values(const int64_t[::1] bounds, const int64_t[::1] indices, column):
    """The bounds and the indices without the rows in which the column is null."""
    cdef int64_t[::1] kept = np.empty(indices.shape[0] + 1, np.int64)
    cdef int64_t[::1] ends = np.zeros(bounds.shape[0], np.int64)
    cdef Validity validity = view_validity(column)
    cdef int64_t session, at, count = 0
    with nogil:
        for session in range(bounds.shape[0] - 1):
            for at in range(bounds[session], bounds[session + 1]):
                kept[count] = indices[at]
                count += is_valid(validity, indices[at])
            ends[session + 1] = count
    return np.asarray(ends), np.asarray(kept)[:count]


def pick_values(const int64_t[::1] bounds, const int64_t[::1] indices, column, bint last):
    """Each session's first or last row in which the column is not null, or else -1."""
    cdef int64_t[::1] picked = np.full(bounds.shape[0] - 1, -1)
    cdef Validity validity = view_validity(column)
    cdef int64_t session, step, row
    with nogil:
        for session in range(picked.shape[0]):
            for step in range(bounds[session + 1] - bounds[session]):
                row = indices[bounds[session + 1] - 1 - step if last else bounds[session] + step]
                if is_valid(validity, row):
                    picked[session] = row
                    break
    return np.asarray(picked)


def follow_steps(const int64_t[::1] bounds, const int64_t[::1] steps, const int64_t[::1] before):
    """How far each session gets. An event has a bit for each step that it fits, and takes one."""
    cdef int64_t[::1] reached = np.array(before)
    cdef int64_t session, at
    with nogil:
        for session in range(reached.shape[0]):
            for at in range(bounds[session], bounds[session + 1]):
                reached[session] += steps[at] >> reached[session] & 1
    return np.asarray(reached)
