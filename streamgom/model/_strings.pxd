# A view of an Arrow string or binary array that kernels can read without the GIL.

from libc.stdint cimport int32_t, int64_t, uint8_t, uint64_t, uintptr_t
from libc.string cimport memcmp, memcpy


cdef struct Strings:
    const int32_t* offsets
    const uint8_t* data


cdef enum:
    # A view holds text of up to this many bytes itself, from `prefix` on.
    INLINE_BYTES = 12

# One value of Arrow's `string_view`.
cdef struct View:
    int32_t size, prefix, buffer, offset


cdef inline uint64_t word_at(const uint8_t* text) noexcept nogil:
    cdef uint64_t word
    memcpy(&word, text, 8)
    return word


cdef inline const uint8_t* text_of(const View* view, const uintptr_t* buffers) noexcept nogil:
    if view.size <= INLINE_BYTES:
        return <const uint8_t*>&view.prefix
    return <const uint8_t*>buffers[view.buffer] + view.offset


cdef inline Strings view_strings(array) except *:
    """The caller keeps `array` alive."""
    cdef Strings view
    if str(array.type) not in ("string", "binary"):
        raise TypeError(f"expected a string or binary array, not {array.type}")
    _, offsets, data = array.buffers()
    view.offsets = <const int32_t*><uintptr_t>(0 if offsets is None else offsets.address)
    view.offsets += <int64_t>array.offset
    view.data = <const uint8_t*><uintptr_t>(0 if data is None else data.address)
    return view


cdef inline const uint8_t* string_at(Strings view, int64_t row) noexcept nogil:
    return view.data + view.offsets[row]


cdef inline int64_t length_at(Strings view, int64_t row) noexcept nogil:
    return view.offsets[row + 1] - view.offsets[row]


cdef inline bint same_string(Strings a, int64_t i, Strings b, int64_t j) noexcept nogil:
    cdef int64_t length = length_at(a, i)
    cdef const uint8_t* left = string_at(a, i)
    cdef const uint8_t* right = string_at(b, j)
    if length != length_at(b, j):
        return False
    # Most keys are this short, and comparing a fixed size needs no call.
    if 8 <= length <= 16:
        return not (memcmp(left, right, 8) or memcmp(left + length - 8, right + length - 8, 8))
    return memcmp(left, right, length) == 0
