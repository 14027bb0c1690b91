"""The loop of the group step."""

import numpy as np

from libc.stdint cimport int64_t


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
