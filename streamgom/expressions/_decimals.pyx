"""Exact numbers with nine decimal places. Arrow's own kernels fail a whole array for one value.

A half rounds away from zero, and a result of 10**20 or more is null.
"""

import numpy as np
import pyarrow as pa

from streamgom.expressions.types import Type
from streamgom.model.arrays import as_arrow, valid_mask

from libc.stdint cimport INT32_MAX, int32_t, int64_t, uint8_t
from libc.string cimport memcpy

from streamgom.expressions._decimal cimport decimals_of, int128, load, store
from streamgom.model._strings cimport Strings, string_at, view_strings
from streamgom.model._validity cimport start_of


cdef extern from * nogil:
    bint overflows "__builtin_mul_overflow"(int128 a, int128 b, int128* product)

cdef enum:
    PLACES = 9
    ONE = 1_000_000_000
    # A sign, 39 digits and a point.
    LONGEST_TEXT = 41

cdef int128 LIMIT = <int128>10_000_000_000 * 10_000_000_000 * ONE


def read_decimals(texts, uint8_t mark):
    """From a sign, digits around the decimal `mark`, and an exponent. Other text gives null."""
    cdef Strings view = view_strings(texts)
    cdef uint8_t[::1] valid = valid_mask(texts).astype(np.uint8)
    data = pa.allocate_buffer(16 * len(texts))
    cdef uint8_t* to = start_of(data)
    cdef int64_t row
    cdef int128 value
    with nogil:
        for row in range(valid.shape[0]):
            valid[row] = valid[row] and parse(string_at(view, row), string_at(view, row + 1), mark, &value)
            store(to, row, value if valid[row] else 0)
    return as_decimals(data, valid)


cdef inline bint is_digit(uint8_t byte) noexcept nogil:
    return <uint8_t>(byte - c'0') < 10


cdef bint parse(const uint8_t* at, const uint8_t* end, uint8_t mark, int128* value) noexcept nogil:
    cdef bint negative = at < end and at[0] == c'-', shrinks
    at += at < end and (negative or at[0] == c'+')
    cdef const uint8_t* digits = at
    cdef int64_t count = 0, whole = -1, power = 0, kept
    while at < end and (is_digit(at[0]) or (at[0] == mark and whole < 0)):
        if at[0] == mark:
            whole = count
        else:
            count += 1
        at += 1
    cdef const uint8_t* stop = at
    if end - at > 1 and at[0] | 32 == c'e':
        shrinks = at[1] == c'-'
        at += 1 + (shrinks or at[1] == c'+')
        if not 0 < end - at <= 4:
            return False
        while at < end and is_digit(at[0]):
            power, at = 10 * power + (at[0] - c'0'), at + 1
        power = -power if shrinks else power
    if at != end or not count:
        return False

    # So many digits lie before the tenth decimal place.
    kept = (count if whole < 0 else whole) + power + PLACES
    value[0] = 0
    while digits < stop and kept >= 0 and value[0] < LIMIT:
        if digits[0] != mark:
            value[0] = 10 * value[0] + (digits[0] - c'0') if kept else value[0] + (digits[0] >= c'5')
            kept -= 1
        digits += 1
    while kept > 0 and 0 < value[0] < LIMIT:
        value[0], kept = 10 * value[0], kept - 1
    if value[0] >= LIMIT:
        return False
    value[0] = -value[0] if negative else value[0]
    return True


def calculate(str operator, left, right):
    """`+`, `-`, `*` or `%`; `q` is the whole quotient, and `r` rounds to a multiple of `right`."""
    if len(left) != len(right):
        raise ValueError("the operands differ in length")
    cdef const uint8_t* lefts = decimals_of(left)
    cdef const uint8_t* rights = decimals_of(right)
    cdef uint8_t[::1] valid = (valid_mask(left) & valid_mask(right)).view(np.uint8)
    data = pa.allocate_buffer(16 * len(left))
    cdef uint8_t* to = start_of(data)
    cdef uint8_t sign = ord(operator)
    cdef int64_t row
    cdef int128 value
    with nogil:
        for row in range(valid.shape[0]):
            valid[row] = valid[row] and apply(sign, load(lefts, row), load(rights, row), &value)
            store(to, row, value if valid[row] else 0)
    return as_decimals(data, valid)


cdef inline bint apply(uint8_t sign, int128 a, int128 b, int128* value) noexcept nogil:
    if sign == c'+' or sign == c'-':
        value[0] = a + b if sign == c'+' else a - b
    elif sign == c'*':
        if overflows(a, b, value):
            return False
        value[0] = divide_rounding(value[0], ONE)
    elif b == 0:
        return False
    elif sign == c'%':
        value[0] = a % b
    elif sign == c'q':
        value[0] = a // b * ONE
    else:
        value[0] = divide_rounding(a, b) * b
    return -LIMIT < value[0] < LIMIT


cdef inline int128 divide_rounding(int128 a, int128 positive) noexcept nogil:
    cdef int128 rest = a % positive
    return a // positive + (2 * rest >= positive) - (-2 * rest >= positive)


def to_integers(decimals):
    cdef const uint8_t* values = decimals_of(decimals)
    cdef uint8_t[::1] valid = valid_mask(decimals).astype(np.uint8)
    cdef int64_t[::1] integers = np.zeros(len(decimals), np.int64)
    cdef int64_t row
    cdef int128 whole
    with nogil:
        for row in range(valid.shape[0]):
            if valid[row]:
                whole = divide_rounding(load(values, row), ONE)
                integers[row], valid[row] = <int64_t>whole, whole == <int64_t>whole
    return as_arrow(np.asarray(integers), np.asarray(valid).view(bool))


def to_floats(decimals):
    cdef const uint8_t* values = decimals_of(decimals)
    cdef double[::1] floats = np.empty(len(decimals))
    cdef int64_t row
    cdef int128 value
    with nogil:
        for row in range(floats.shape[0]):
            value = load(values, row)
            # One division is exact enough while a double holds all the digits.
            if -(1LL << 53) < value < 1LL << 53:
                floats[row] = <double><int64_t>value / 1e9
            else:
                floats[row] = <double>(value // ONE) + <double>(value % ONE) / 1e9
    return as_arrow(np.asarray(floats), valid_mask(decimals))


def to_texts(decimals):
    """With no exponent, and no zeros at the end of a fraction."""
    cdef const uint8_t* values = decimals_of(decimals)
    cdef int64_t row, count = len(decimals)
    if count * LONGEST_TEXT > INT32_MAX:
        raise pa.ArrowCapacityError("more than 2 GiB of text in one column")
    cdef int32_t[::1] offsets = np.zeros(count + 1, np.int32)
    data = pa.allocate_buffer(count * LONGEST_TEXT)
    cdef uint8_t* to = start_of(data)
    with nogil:
        for row in range(count):
            offsets[row + 1] = offsets[row] + spell(to + offsets[row], load(values, row))
    buffers = [as_arrow(valid_mask(decimals)).buffers()[1], pa.py_buffer(np.asarray(offsets)), data]
    return pa.Array.from_buffers(pa.string(), count, buffers)


cdef int spell(uint8_t* to, int128 value) noexcept nogil:
    cdef uint8_t text[LONGEST_TEXT]
    cdef int start = LONGEST_TEXT, place = 0, digit
    cdef bint negative = value < 0
    while value or place <= PLACES:
        if place == PLACES and start < LONGEST_TEXT:
            start -= 1
            text[start] = c'.'
        digit, value = <int>(value % 10), value // 10
        if digit or place >= PLACES or start < LONGEST_TEXT:
            start -= 1
            text[start] = c'0' + (-digit if negative else digit)
        place += 1
    if negative:
        start -= 1
        text[start] = c'-'
    memcpy(to, text + start, LONGEST_TEXT - start)
    return LONGEST_TEXT - start


def as_decimals(data, valid):
    validity = as_arrow(np.asarray(valid).view(bool)).buffers()[1]
    return pa.Array.from_buffers(Type.DECIMAL.arrow, len(valid), [validity, data])
