# LZ4 frames, decoded straight into one buffer. The libraries do a frame a call, under the GIL and
# through buffers of their own, which takes three times as long.

from libc.stdint cimport int64_t, uint8_t, uint32_t
from libc.string cimport memcpy

cdef enum:
    MAGIC = 0x184D2204
    # The flags of a frame.
    VERSION_BITS = 0xC3
    VERSION_1 = 0x40
    BLOCK_CHECKSUMS = 0x10
    CONTENT_SIZE = 0x08
    CONTENT_CHECKSUM = 0x04
    SHORTEST_MATCH = 4
    # Copies are made this many bytes at a time, and may run over by twice as many.
    STRIDE = 16

cdef enum Result:
    DONE
    FULL
    DAMAGED


cdef struct Output:
    uint8_t* frame_start
    uint8_t* at
    uint8_t* stop


cdef inline uint32_t word_at(const uint8_t* data) noexcept nogil:
    cdef uint32_t word
    memcpy(&word, data, 4)
    return word


cdef inline int64_t read_length(int64_t length, const uint8_t** at, const uint8_t* stop) noexcept nogil:
    """Half a token, and the bytes that go on from it if it is 15."""
    cdef uint8_t more = 255 if length == 15 else 0
    while more == 255 and at[0] < stop:
        more = at[0][0]
        length += more
        at[0] += 1
    return length


cdef inline void copy_in_strides(uint8_t* to, const uint8_t* source, int64_t length) noexcept nogil:
    cdef uint8_t* stop = to + length
    while True:
        memcpy(to, source, STRIDE)
        memcpy(to + STRIDE, source + STRIDE, STRIDE)
        to += 2 * STRIDE
        source += 2 * STRIDE
        if to >= stop:
            return


cdef Result read_block(const uint8_t* at, const uint8_t* stop, Output* output) noexcept nogil:
    cdef uint8_t* to = output.at
    cdef uint8_t* full = output.stop
    cdef uint8_t* first = output.frame_start
    cdef int64_t token, length, distance, i
    while at < stop:
        token = at[0]
        at += 1
        length = read_length(token >> 4, &at, stop)
        if length > full - to:
            return FULL if length <= stop - at else DAMAGED
        if length + 2 * STRIDE <= stop - at:
            copy_in_strides(to, at, length)
        elif length <= stop - at:
            memcpy(to, at, length)
        else:
            return DAMAGED
        at += length
        to += length
        if stop - at < 2:  # the last sequence has no match
            output.at = to
            return DONE if at == stop else DAMAGED
        distance = at[0] | at[1] << 8
        at += 2
        length = SHORTEST_MATCH + read_length(token & 15, &at, stop)
        if not 0 < distance <= to - first:
            return DAMAGED
        if length > full - to:
            return FULL
        if distance >= STRIDE:
            copy_in_strides(to, to - distance, length)
        else:
            for i in range(length):
                to[i] = to[i - distance]
        to += length
    return DAMAGED


cdef Result read_frame(const uint8_t* at, const uint8_t* stop, Output* output) noexcept nogil:
    """Its checksums are skipped: the record batch's own covers all of it."""
    if stop - at < 7 or word_at(at) != MAGIC or at[4] & VERSION_BITS != VERSION_1:
        return DAMAGED
    cdef int64_t flags = at[4], size, left = stop - at - (15 if flags & CONTENT_SIZE else 7)
    cdef bint stored
    cdef Result result
    output.frame_start = output.at
    while left >= 4:
        size, stored = word_at(stop - left) & 0x7FFFFFFF, word_at(stop - left) >> 31
        left -= 4
        if size == 0 and not stored:
            return DONE if left == (4 if flags & CONTENT_CHECKSUM else 0) else DAMAGED
        if size > left:
            return DAMAGED
        if not stored:
            result = read_block(stop - left, stop - left + size, output)
            if result != DONE:
                return result
        elif size > output.stop - output.at:
            return FULL
        else:
            memcpy(output.at, stop - left, size)
            output.at += size
        left -= size + (4 if flags & BLOCK_CHECKSUMS else 0)
    return DAMAGED


def read_frames(
    const uint8_t[::1] raw,
    const int64_t[::1] starts,
    const int64_t[::1] stops,
    uint8_t[::1] room,
    int64_t[::1] ends,
):
    cdef int64_t count = 0
    cdef Result result = DONE
    if room.shape[0] < 2 * STRIDE:
        return 0
    cdef Output output = Output(NULL, &room[0], &room[0] + room.shape[0] - 2 * STRIDE)
    with nogil:
        while count < starts.shape[0]:
            result = read_frame(&raw[0] + starts[count], &raw[0] + stops[count], &output)
            if result != DONE:
                break
            ends[count] = output.at - &room[0]
            count += 1
    if result == DAMAGED:
        raise ValueError("not an LZ4 frame")
    return count
