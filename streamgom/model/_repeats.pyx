"""Finds the values that came earlier in their own list."""

import numpy as np

from libc.stdint cimport int64_t, uint8_t, uint64_t
from libc.string cimport memset

from streamgom.model._hashing cimport hash_bytes
from streamgom.model._strings cimport Strings, length_at, same_string, string_at, view_strings

# It differs in each process, so that no input can be made of values that collide.
cdef uint64_t SEED = hash(__name__) & 0x7FFFFFFFFFFFFFFF


def find_repeats(
    const int64_t[::1] bounds,
    values,
    const int64_t[::1] times=None,
    const int64_t[::1] expiries=None,
):
    """True for each repeat among `values`, a string or binary array that lies list after list.

    With `times`, a value repeats only up to the expiry of the last one that was no repeat.
    """
    cdef Strings texts = view_strings(values)
    cdef bint expires = times is not None
    cdef int64_t count = len(values), longest = np.diff(bounds).max(initial=0)
    if bounds[bounds.shape[0] - 1] != count or (expires and not len(times) == len(expiries) == count):
        raise ValueError("the lists must cover the values")
    cdef int64_t[::1] table = np.empty(table_size(longest), np.int64)
    cdef uint8_t[::1] repeats = np.zeros(count, np.uint8)
    cdef int64_t number, at, earlier
    cdef uint64_t place, mask
    with nogil:
        for number in range(bounds.shape[0] - 1):
            if bounds[number + 1] - bounds[number] < 2:
                continue
            mask = table_size(bounds[number + 1] - bounds[number]) - 1
            memset(&table[0], 0xFF, (mask + 1) * sizeof(int64_t))
            for at in range(bounds[number], bounds[number + 1]):
                place = hash_bytes(string_at(texts, at), length_at(texts, at), SEED) & mask
                while table[place] >= 0 and not same_string(texts, table[place], texts, at):
                    place = (place + 1) & mask
                earlier = table[place]
                if earlier >= 0 and (not expires or times[at] <= expiries[earlier]):
                    repeats[at] = True
                else:
                    table[place] = at
    return np.asarray(repeats).view(bool)


cdef inline int64_t table_size(int64_t values) noexcept nogil:
    cdef int64_t size = 4
    while size < 2 * values:
        size *= 2
    return size
