# Arrow's decimal128, for kernels. A buffer need not be aligned for 16-byte loads.

from libc.stdint cimport int64_t, uint8_t
from libc.string cimport memcpy

from streamgom.model._validity cimport start_of


cdef extern from *:
    ctypedef long long int128 "__int128"


cdef inline uint8_t* decimals_of(array) except? NULL:
    """The caller keeps `array` alive."""
    if not str(array.type).startswith("decimal128"):
        raise TypeError(f"expected decimals, not {array.type}")
    return start_of(array.buffers()[1]) + 16 * <int64_t>array.offset


cdef inline int128 load(const uint8_t* values, int64_t row) noexcept nogil:
    cdef int128 value
    memcpy(&value, values + 16 * row, 16)
    return value


cdef inline void store(uint8_t* values, int64_t row, int128 value) noexcept nogil:
    memcpy(values + 16 * row, &value, 16)
