# An Arrow array's buffers, and which of its values are null, for kernels.

from libc.stdint cimport int64_t, uint8_t, uintptr_t


cdef struct Validity:
    # NULL if no value is null.
    const uint8_t* bits
    int64_t offset


cdef inline uint8_t* start_of(buffer) except? NULL:
    return <uint8_t*><uintptr_t>(0 if buffer is None else buffer.address)


cdef inline Validity view_validity(array) except *:
    """The caller keeps `array` alive."""
    return Validity(start_of(array.buffers()[0] if array.null_count else None), array.offset)


cdef inline bint is_valid(Validity validity, int64_t row) noexcept nogil:
    row += validity.offset
    return not validity.bits or validity.bits[row >> 3] >> (row & 7) & 1
