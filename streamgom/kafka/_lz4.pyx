"""LZ4 frames, end to end into one buffer.

The libraries give each frame a buffer of its own, and the copy from there costs more than the
decoding. A frame's checksums are skipped, as its record batch has one.
"""

from libc.stdint cimport int64_t, uint8_t, uint32_t
from libc.string cimport memcpy

cdef enum Outcome:
    DONE
    FULL
    DAMAGED

cdef enum:
    MAGIC = 0x184D2204
    SHORTEST_FRAME = 11
    # A frame's flags.
    VERSION_BITS = 0xC0
    VERSION = 0x40
    BLOCK_CHECKSUMS = 0x10
    CONTENT_SIZE = 0x08
    CONTENT_CHECKSUM = 0x04
    DICTIONARY = 0x01
    # Short copies take this many bytes at a time, where there is room to overshoot.
    STRIDE = 16


cdef struct Output:
    # Where the frame began. No match reaches further back.
    uint8_t* first
    uint8_t* at
    uint8_t* stop


cdef inline uint32_t word_at(const uint8_t* at) noexcept nogil:
    return at[0] | at[1] << 8 | at[2] << 16 | <uint32_t>at[3] << 24


cdef inline int64_t length_of(int64_t length, const uint8_t** at, const uint8_t* stop) noexcept nogil:
    """-1 if it is cut short."""
    cdef uint8_t more = 255 if length == 15 else 0
    while more == 255:
        if at[0] == stop:
            return -1
        more = at[0][0]
        at[0] += 1
        length += more
    return length


cdef Outcome read_block(const uint8_t* at, const uint8_t* stop, Output* output) noexcept nogil:
    cdef uint8_t* out = output.at
    cdef uint8_t* full = output.stop
    cdef int64_t length, back, n
    cdef uint8_t token
    while at < stop:
        token = at[0]
        at += 1
        length = length_of(token >> 4, &at, stop)
        if length < 0 or length > stop - at:
            return DAMAGED
        if length > full - out:
            return FULL
        if length <= STRIDE and stop - at >= STRIDE and full - out >= STRIDE:
            memcpy(out, at, STRIDE)
        else:
            memcpy(out, at, length)
        at, out = at + length, out + length
        if at == stop:
            output.at = out
            return DONE
        if stop - at < 2:
            return DAMAGED
        back = at[0] | at[1] << 8
        at += 2
        length = length_of(token & 15, &at, stop)
        if length < 0 or back == 0 or back > out - output.first:
            return DAMAGED
        length += 4
        if length > full - out:
            return FULL
        n = 0
        if back >= STRIDE and full - out >= length + STRIDE:
            while n < length:
                memcpy(out + n, out + n - back, STRIDE)
                n += STRIDE
        while n < length:
            out[n] = out[n - back]
            n += 1
        out += length
    return DAMAGED


cdef Outcome read_frames(const uint8_t* at, const uint8_t* stop, Output* output) noexcept nogil:
    cdef uint32_t word
    cdef int64_t size, trailer
    cdef uint8_t flags
    cdef Outcome outcome
    while at < stop:
        if stop - at < SHORTEST_FRAME or word_at(at) != MAGIC:
            return DAMAGED
        flags, output.first = at[4], output.at
        size = 15 if flags & CONTENT_SIZE else 7
        if flags & VERSION_BITS != VERSION or flags & DICTIONARY or size > stop - at:
            return DAMAGED
        at += size
        trailer = 4 if flags & BLOCK_CHECKSUMS else 0
        while stop - at >= 4 and (word := word_at(at)):
            at, size = at + 4, word & 0x7FFFFFFF
            if size + trailer > stop - at:
                return DAMAGED
            if word >> 31:  # stored as it is
                if size > output.stop - output.at:
                    return FULL
                memcpy(output.at, at, size)
                output.at += size
            elif (outcome := read_block(at, at + size, output)) != DONE:
                return outcome
            at += size + trailer
        size = 8 if flags & CONTENT_CHECKSUM else 4
        if size > stop - at:
            return DAMAGED
        at += size
    return DONE


def read_into(
    uint8_t[::1] room,
    const uint8_t[::1] raw,
    const int64_t[::1] starts,
    const int64_t[::1] stops,
    int64_t[::1] ends,
):
    """Note in `ends` where each body ends, and return how many fit."""
    cdef Output output = Output(&room[0], &room[0], &room[0] + room.shape[0])
    cdef Outcome outcome = DONE
    cdef int64_t count = 0
    with nogil:
        while count < starts.shape[0] and outcome == DONE:
            outcome = read_frames(&raw[0] + starts[count], &raw[0] + stops[count], &output)
            ends[count] = output.at - &room[0]
            count += outcome == DONE
    if outcome == DAMAGED:
        raise ValueError("Truncated or damaged LZ4 frame")
    return count
