"""Gathers scattered values. It asks memory for each well before it is needed, as Arrow does not."""

import numpy as np
import pyarrow as pa

from libc.stdint cimport INT32_MAX, int32_t, int64_t, uint8_t, uint64_t, uintptr_t
from libc.string cimport memcpy, memset

from streamgom.model._buffers cimport prefetch
from streamgom.model._strings cimport Strings, View, length_at, string_at, text_of, view_strings
from streamgom.model._validity cimport Validity, is_valid, start_of, view_validity


cdef enum:
    AHEAD = 16

# Text in any of Arrow's three layouts.
cdef struct Texts:
    Strings strings
    Validity validity
    const int32_t* codes
    Validity code_validity
    const View* views
    const uintptr_t* buffers


cdef class Rows:
    """An `int64` array of row numbers, checked once for all the columns of this length.

    Its nulls are set apart once too, as most rows are null when few keys have a state.
    """

    cdef object memory, bitmap
    # The rows that are not null, and where each goes, or NULL if that is its own place.
    cdef const int64_t* numbers
    cdef const int64_t* places
    cdef int64_t count, filled, length

    def __init__(self, array, int64_t length):
        cdef int64_t i
        cdef bint inside = True
        self.memory, self.count, self.filled, self.length = array, len(array), len(array), length
        self.numbers = <int64_t*>start_of(array.buffers()[1]) + <int64_t>array.offset
        if array.null_count:
            self.leave_out_nulls(view_validity(array))
        with nogil:
            for i in range(self.filled):
                inside &= <uint64_t>self.numbers[i] < <uint64_t>length
        if not inside:
            raise IndexError(f"a row is not among the {length} of its column")

    cdef leave_out_nulls(self, Validity validity):
        self.memory, self.bitmap = pa.allocate_buffer(16 * self.count), pa.allocate_buffer(self.count // 8 + 1)
        cdef int64_t* numbers = <int64_t*>start_of(self.memory)
        cdef int64_t* places = numbers + self.count
        cdef uint8_t* bits = <uint8_t*>memset(start_of(self.bitmap), 0, self.count // 8 + 1)
        cdef int64_t i, filled = 0
        with nogil:
            for i in range(self.count):
                numbers[filled], places[filled] = self.numbers[i], i
                bits[i >> 3] |= is_valid(validity, i) << (i & 7)
                filled += is_valid(validity, i)
        self.numbers, self.places, self.filled = numbers, places, filled

    def take_words(self, array):
        """From a column of 8-byte values."""
        cdef Validity validity = view_validity(array)
        cdef const int64_t* values = <int64_t*>start_of(array.buffers()[1]) + <int64_t>array.offset
        cdef const int64_t* rows = self.numbers
        cdef const int64_t* places = self.places
        cdef int64_t i, at, filled = self.filled, nulls = self.count - filled
        bitmap, taken = self.new_bitmap(array), pa.allocate_buffer(8 * self.count)
        cdef uint8_t* bits = start_of(bitmap)
        cdef int64_t* to = <int64_t*>start_of(taken)
        with nogil:
            memset(to, 0, 8 * self.count if places else 0)
            for i in range(filled):
                prefetch(values + rows[min(i + AHEAD, filled - 1)])
                at = places[i] if places else i
                if is_valid(validity, rows[i]):
                    to[at] = values[rows[i]]
                else:
                    to[at], nulls = 0, nulls + 1
                    bits[at >> 3] ^= 1 << (at & 7)
        return pa.Array.from_buffers(array.type, self.count, [bitmap if nulls else None, taken], nulls)

    def take_text(self, array):
        """From `string` or `binary`, `string_view`, or a dictionary with `int32` indices."""
        cdef Texts texts
        memset(&texts, 0, sizeof(Texts))
        bitmap = self.new_bitmap(array)
        if isinstance(array, pa.DictionaryArray):
            texts.codes = <int32_t*>start_of(array.indices.buffers()[1]) + <int64_t>array.offset
            texts.code_validity, array = view_validity(array.indices), array.dictionary
        texts.validity, type = view_validity(array), array.type
        if isinstance(array, pa.StringViewArray):
            _, views, *buffers = array.buffers()
            addresses = np.array([0 if each is None else each.address for each in buffers], np.uintp)
            texts.views, type = <View*>start_of(views) + <int64_t>array.offset, pa.string()
            texts.buffers = <const uintptr_t*>start_of(pa.py_buffer(addresses))
        else:
            texts.strings = view_strings(array)

        offsets, found = pa.allocate_buffer(4 * self.count + 4), pa.allocate_buffer(8 * self.filled)
        cdef int32_t* bounds = <int32_t*>start_of(offsets)
        cdef const uint8_t** starts = <const uint8_t**>start_of(found)
        cdef uint8_t* bits = start_of(bitmap)
        cdef int64_t size, nulls = self.count - self.filled
        with nogil:
            size = self.locate(texts, starts, bounds, bits, &nulls)
        if size > INT32_MAX:
            raise pa.ArrowCapacityError("more than 2 GiB of text in one column")
        data = pa.allocate_buffer(size)
        cdef uint8_t* to = start_of(data)
        with nogil:
            copy_each(to, starts, bounds, self.filled)
            if self.places:
                self.spread(bounds)
        return pa.Array.from_buffers(type, self.count, [bitmap if nulls else None, offsets, data], nulls)

    cdef new_bitmap(self, array):
        """Set for each row that is not null."""
        if len(array) != self.length:
            raise ValueError(f"expected a column of {self.length} rows")
        bitmap = pa.allocate_buffer(self.count // 8 + 1)
        if self.places:
            memcpy(start_of(bitmap), start_of(self.bitmap), self.count // 8 + 1)
        else:
            memset(start_of(bitmap), 0xFF, self.count // 8 + 1)
        return bitmap

    cdef int64_t locate(
        self, Texts texts, const uint8_t** starts, int32_t* bounds, uint8_t* bits, int64_t* nulls
    ) noexcept nogil:
        """Find where each value is and where its text goes. Returns the size of them all."""
        cdef const int64_t* rows = self.numbers
        cdef int64_t i, at, row, size = 0, filled = self.filled
        bounds[0] = 0
        for i in range(filled):
            row = rows[min(i + AHEAD, filled - 1)]
            if texts.codes:
                prefetch(texts.codes + row)
            else:
                prefetch(<void*>(texts.views + row) if texts.views else texts.strings.offsets + row)
            row = rows[i]
            if texts.codes:
                row = texts.codes[row] if is_valid(texts.code_validity, row) else -1
            if row < 0 or not is_valid(texts.validity, row):
                starts[i], at = <uint8_t*>bounds, self.places[i] if self.places else i
                bits[at >> 3] ^= 1 << (at & 7)
                nulls[0] += 1
            elif texts.views:
                starts[i] = text_of(texts.views + row, texts.buffers)
                size += texts.views[row].size
            else:
                starts[i], size = string_at(texts.strings, row), size + length_at(texts.strings, row)
            bounds[i + 1] = size
        return size

    cdef void spread(self, int32_t* bounds) noexcept nogil:
        """Move the values' bounds to their places. From the end, so that none is lost."""
        cdef int64_t i, at, stop = self.count
        cdef int32_t bound
        for i in range(self.filled, 0, -1):
            bound = bounds[i]
            for at in range(self.places[i - 1], stop):
                bounds[at + 1] = bound
            stop = self.places[i - 1]
        memset(bounds, 0, 4 * (stop + 1))


cdef void copy_each(uint8_t* to, const uint8_t** starts, int32_t* bounds, int64_t count) noexcept nogil:
    cdef int64_t i, ahead, size
    for i in range(count):
        ahead = min(i + AHEAD, count - 1)
        size = bounds[ahead + 1] - bounds[ahead]
        prefetch(starts[ahead])
        prefetch(starts[ahead] + size // 2)
        prefetch(starts[ahead] + size)
        memcpy(to + bounds[i], starts[i], bounds[i + 1] - bounds[i])


def take_lists(const int64_t[::1] offsets, const int64_t[::1] items, const int64_t[::1] chosen):
    """Some lists, by number: their offsets and their items."""
    cdef int64_t[::1] bounds = np.zeros(chosen.shape[0] + 1, np.int64)
    cdef int64_t i, count = chosen.shape[0]
    cdef bint inside = True
    with nogil:
        for i in range(count):
            inside = 0 <= chosen[i] < offsets.shape[0] - 1
            inside = inside and 0 <= offsets[chosen[i]] <= offsets[chosen[i] + 1] <= items.shape[0]
            if not inside:
                break
            bounds[i + 1] = bounds[i] + offsets[chosen[i] + 1] - offsets[chosen[i]]
    if not inside:
        raise IndexError("there is no such list")
    cdef int64_t[::1] taken = np.empty(bounds[count], np.int64)
    with nogil:
        for i in range(count):
            memcpy(&taken[bounds[i]], &items[offsets[chosen[i]]], 8 * (bounds[i + 1] - bounds[i]))
    return np.asarray(bounds), np.asarray(taken)
