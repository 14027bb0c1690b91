# The loops of batches.py. Lengths come from the network, so each is checked before it is used.

import numpy as np

from libc.stdint cimport INT32_MAX, int16_t, int32_t, int64_t, uint8_t, uint32_t, uint64_t
from libc.string cimport memcmp, memcpy

from streamgom.model._buffers cimport prefetch
from streamgom.model._strings cimport Strings, length_at, string_at, view_strings


cdef extern from "_crc32c.h" nogil:
    void crc32c_prepare()
    uint32_t crc32c_of(const uint8_t* data, size_t length)


crc32c_prepare()

# Places in a batch's header.
cdef enum:
    LENGTH = 8
    AFTER_LENGTH = 12
    MAGIC = 16
    CRC = 17
    ATTRIBUTES = 21
    LAST_DELTA = 23
    PRODUCER = 43
    COUNT = 57
    RECORDS = 61

cdef enum:
    SHORTEST_RECORD = 7
    # The most that a record's lengths, attributes and deltas take.
    FRAMING = 32


cdef struct Cursor:
    const uint8_t* data
    int64_t at
    int64_t stop
    bint failed


cdef inline uint64_t big_endian(const uint8_t* data, int width) noexcept nogil:
    cdef uint64_t value = 0
    cdef int i
    for i in range(width):
        value = value << 8 | data[i]
    return value


cdef inline int64_t read_varint(Cursor* cursor) noexcept nogil:
    cdef uint64_t value = 0, byte
    cdef int shift = 0
    if cursor.at + 2 <= cursor.stop:  # nearly all take one byte or two
        value, byte = cursor.data[cursor.at], cursor.data[cursor.at + 1]
        if value < 0x80 or byte < 0x80:
            cursor.at += 1 if value < 0x80 else 2
            value = value if value < 0x80 else value & 0x7F | byte << 7
            return <int64_t>(value >> 1) ^ -<int64_t>(value & 1)
        value = 0
    while cursor.at < cursor.stop and shift < 64:
        byte = cursor.data[cursor.at]
        cursor.at += 1
        value |= (byte & 0x7F) << shift
        if byte < 0x80:
            return <int64_t>(value >> 1) ^ -<int64_t>(value & 1)
        shift += 7
    cursor.failed = True
    return 0


cdef inline int64_t skip_bytes(Cursor* cursor) noexcept nogil:
    """Step over a length and that many bytes. Gives the length, 0 for null."""
    cdef int64_t length = read_varint(cursor)
    if length < -1 or length > cursor.stop - cursor.at:
        cursor.failed = True
        return 0
    length = max(length, 0)
    cursor.at += length
    return length


def crc32c(const uint8_t[::1] data):
    return crc32c_of(&data[0], data.shape[0])


cdef inline int64_t batch_size(const uint8_t* data, int64_t available) noexcept nogil:
    """0 for a batch that the fetch cut short."""
    if available < RECORDS:
        return 0
    cdef int64_t size = AFTER_LENGTH + <int64_t><int32_t>big_endian(data + LENGTH, 4)
    return size if RECORDS <= size <= available else 0


def index(const uint8_t[::1] raw):
    cdef int64_t at = 0, count = 0, size, row
    cdef const uint8_t* batch
    while (size := batch_size(&raw[0] + at, raw.shape[0] - at)):
        at += size
        count += 1
    result = np.empty((count, 8), np.int64)
    cdef int64_t[:, ::1] rows = result
    at = 0
    for row in range(count):
        batch = &raw[at]
        rows[row, 0] = at + RECORDS
        at += batch_size(batch, raw.shape[0] - at)
        rows[row, 1] = at
        rows[row, 2] = <int64_t>big_endian(batch, 8)
        # Never from the count: compaction leaves gaps and empty batches.
        rows[row, 3] = rows[row, 2] + <int32_t>big_endian(batch + LAST_DELTA, 4) + 1
        rows[row, 4] = batch[MAGIC]
        rows[row, 5] = <int16_t>big_endian(batch + ATTRIBUTES, 2)
        rows[row, 6] = <int64_t>big_endian(batch + PRODUCER, 8)
        rows[row, 7] = <int32_t>big_endian(batch + COUNT, 4)
    return result


def checksums_match(const uint8_t[::1] raw, const int64_t[::1] starts, const int64_t[::1] stops):
    cdef int64_t i
    cdef const uint8_t* batch
    cdef bint match = True
    with nogil:
        for i in range(starts.shape[0]):
            batch = &raw[starts[i] - RECORDS]
            match &= big_endian(batch + CRC, 4) == crc32c_of(
                batch + ATTRIBUTES, stops[i] - starts[i] + RECORDS - ATTRIBUTES
            )
    return match


cdef struct Record:
    int64_t offset_delta
    int64_t timestamp_delta
    int64_t key_start
    int64_t key_length
    int64_t value_start
    int64_t value_end
    int64_t header_start  # -1 if it lacks the wanted header
    int64_t header_length


cdef inline bint read_record(
    Cursor* batch, const uint8_t* name, int64_t name_length, Record* record
) noexcept nogil:
    cdef int64_t length = skip_bytes(batch), headers
    cdef Cursor cursor = Cursor(batch.data, batch.at - length + 1, batch.at, batch.failed)
    cdef bint wanted
    record.timestamp_delta = read_varint(&cursor)
    record.offset_delta = read_varint(&cursor)
    record.key_length = skip_bytes(&cursor)
    record.key_start = cursor.at - record.key_length
    length = skip_bytes(&cursor)
    record.value_start, record.value_end = cursor.at - length, cursor.at
    record.header_start, record.header_length = -1, 0
    headers = read_varint(&cursor)
    while headers > 0 and not cursor.failed:
        length = skip_bytes(&cursor)
        wanted = length == name_length and not memcmp(cursor.data + cursor.at - length, name, length)
        length = skip_bytes(&cursor)
        if wanted:
            record.header_start, record.header_length = cursor.at - length, length
        headers -= 1
    return not cursor.failed and cursor.at == cursor.stop


def split(
    const uint8_t[::1] data,
    const int64_t[::1] starts,
    const int64_t[::1] stops,
    const int64_t[::1] bases,
    const int64_t[::1] counts,
    int64_t first_offset,
    const uint8_t[::1] name,
):
    cdef int64_t batch, total = 0, kept = 0, row, ahead, header_bytes = 0
    for batch in range(counts.shape[0]):
        if not 0 <= counts[batch] <= (stops[batch] - starts[batch]) // SHORTEST_RECORD:
            raise ValueError("more records than bytes")
        total += counts[batch]
    places = np.empty((4, total), np.int64)
    header_offsets = np.zeros(total + 1, np.int32)
    cdef int64_t[:, ::1] out = places
    cdef int32_t[::1] bounds = header_offsets
    cdef Cursor cursor
    cdef Record record
    cdef bint sound = True
    with nogil:
        for batch in range(counts.shape[0]):
            cursor = Cursor(&data[0], starts[batch], stops[batch], False)
            for row in range(counts[batch]):
                # Each length leads to the next, so the processor cannot see ahead by itself.
                for ahead in range(2048, 2304, 64):
                    prefetch(cursor.data + cursor.at + ahead)
                sound &= read_record(&cursor, &name[0], name.shape[0], &record)
                if sound and bases[batch] + record.offset_delta >= first_offset:
                    out[0, kept], out[1, kept] = record.value_start, record.value_end
                    out[2, kept] = bases[batch] + record.offset_delta
                    out[3, kept] = record.header_start
                    header_bytes += record.header_length
                    kept += 1
                    bounds[kept] = <int32_t>header_bytes
            sound &= cursor.at == cursor.stop
    if not sound or header_bytes > INT32_MAX:
        raise ValueError("a length does not fit its record")
    headers = np.empty(header_bytes, np.uint8)
    cdef uint8_t[::1] copied = headers
    with nogil:
        for row in range(kept if header_bytes else 0):
            if out[3, row] >= 0:
                memcpy(&copied[0] + bounds[row], &data[0] + out[3, row], bounds[row + 1] - bounds[row])
    value_starts, value_ends, offsets, header_starts = places[:, :kept]
    return value_starts, value_ends, offsets, header_offsets, header_starts >= 0, headers


def metadata(
    const uint8_t[::1] data,
    const int64_t[::1] starts,
    const int64_t[::1] stops,
    const int64_t[::1] counts,
    const uint8_t[::1] name,
):
    """Of batches that `split` found sound: each timestamp's delta, and where the key and the
    header of this name start and end."""
    cdef int64_t batch, row, total = np.sum(counts), done = 0
    places = np.zeros((5, total), np.int64)
    cdef int64_t[:, ::1] out = places
    cdef Cursor cursor
    cdef Record record
    with nogil:
        for batch in range(counts.shape[0]):
            cursor = Cursor(&data[0], starts[batch], stops[batch], False)
            for row in range(done, done + counts[batch]):
                read_record(&cursor, &name[0], name.shape[0], &record)
                out[0, row] = record.timestamp_delta
                out[1, row], out[2, row] = record.key_start, record.key_start + record.key_length
                out[3, row] = max(record.header_start, 0)
                out[4, row] = out[3, row] + record.header_length
            done += counts[batch]
    return places


cdef inline int64_t varint_size(int64_t value) noexcept nogil:
    cdef int64_t size = 1
    while value >= 0x40:
        value >>= 7
        size += 1
    return size


cdef inline uint8_t* write_varint(uint8_t* out, int64_t value) noexcept nogil:
    cdef uint64_t rest = <uint64_t>value << 1  # never negative
    while rest >= 0x80:
        out[0] = <uint8_t>rest | 0x80
        out += 1
        rest >>= 7
    out[0] = <uint8_t>rest
    return out + 1


cdef inline uint8_t* write_bytes(uint8_t* out, const uint8_t* data, int64_t length) noexcept nogil:
    memcpy(out, data, length)
    return out + length


def join(
    values,
    const uint8_t[:, ::1] stamps,
    const int64_t[::1] layout_codes,
    layouts,
    const uint8_t[::1] name,
    int64_t first,
    int64_t limit,
):
    cdef Strings value_view = view_strings(values), layout_view = view_strings(layouts)
    cdef int64_t rows = len(values), layout_count = len(layouts), width = stamps.shape[1]
    cdef int64_t stop = first, room = 0, row, value, stamp, code
    if first < 0 or stamps.shape[0] != rows or layout_codes.shape[0] != rows:
        raise ValueError("expected a stamp and a layout for each value")
    while stop < rows:
        if not 0 <= layout_codes[stop] < layout_count:
            raise ValueError("no such layout")
        value = length_at(value_view, stop) + length_at(layout_view, layout_codes[stop])
        value += FRAMING + name.shape[0] + width
        if stop > first and room + value > limit:
            break
        room += value
        stop += 1
    result = np.empty(room, np.uint8)
    cdef uint8_t[::1] buffer = result
    cdef uint8_t* out = &buffer[0]
    with nogil:
        for row in range(first, stop):
            code = layout_codes[row]
            value, stamp = length_at(value_view, row), width + length_at(layout_view, code)
            out = write_varint(
                out,
                4 + varint_size(row - first) + varint_size(value) + value
                + varint_size(name.shape[0]) + name.shape[0] + varint_size(stamp) + stamp,
            )
            out[0] = out[1] = 0  # attributes, timestamp delta
            out = write_varint(out + 2, row - first)
            out[0] = 1  # a null key
            out = write_bytes(write_varint(out + 1, value), string_at(value_view, row), value)
            out = write_varint(out, 1)  # headers
            out = write_bytes(write_varint(out, name.shape[0]), &name[0], name.shape[0])
            out = write_bytes(write_varint(out, stamp), &stamps[row, 0], width)
            out = write_bytes(out, string_at(layout_view, code), stamp - width)
    return result[: out - &buffer[0]], stop - first
