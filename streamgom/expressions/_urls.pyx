"""The parts of URLs. A pattern with a group takes longer for this than reading the record does."""

import numpy as np
import pyarrow as pa

from streamgom.model.arrays import as_arrow, valid_mask

from libc.stdint cimport int32_t, int64_t, uint8_t
from libc.string cimport memchr, memcmp, memcpy

from streamgom.model._strings cimport Strings, string_at, view_strings
from streamgom.model._validity cimport start_of


cpdef enum Part:
    HOST
    PATH
    PARAMETER

ctypedef const uint8_t* Bytes

cdef struct Span:
    Bytes start
    Bytes end


def url_parts(urls, Part part, bytes name=b""):
    """As it is written, or null where it is empty. `name` is a parameter's, with its `=`."""
    cdef Strings view = view_strings(urls)
    cdef uint8_t[::1] valid = valid_mask(urls).astype(np.uint8)
    cdef int64_t row, size, count = len(urls), name_size = len(name)
    cdef int32_t[::1] offsets = np.zeros(count + 1, np.int32)
    data = pa.allocate_buffer(view.offsets[count] - view.offsets[0] if count else 0)
    cdef uint8_t* to = start_of(data)
    cdef Bytes wanted = name
    cdef Span url, found
    with nogil:
        for row in range(count):
            url = Span(string_at(view, row), string_at(view, row + 1))
            if part == PARAMETER:
                found = parameter_of(url, wanted, name_size)
            else:
                found = host_of(url) if part == HOST else path_of(url)
            size = (found.end - found.start) * valid[row]
            if size:
                memcpy(to + offsets[row], found.start, size)
            offsets[row + 1], valid[row] = offsets[row] + size, size > 0
    validity = as_arrow(np.asarray(valid).view(bool)).buffers()[1]
    buffers = [validity, pa.py_buffer(np.asarray(offsets)), data.slice(0, offsets[count])]
    return pa.Array.from_buffers(pa.string(), count, buffers)


cdef inline Bytes find(Bytes start, Bytes end, uint8_t byte) noexcept nogil:
    """Gives `end` if it is not there."""
    cdef Bytes found = <Bytes>memchr(start, byte, end - start) if start < end else NULL
    return found if found else end


cdef inline bint is_letter(uint8_t byte) noexcept nogil:
    return <uint8_t>((byte | 32) - c'a') < 26


cdef Span authority_of(Span url) noexcept nogil:
    """What follows `//` or `scheme://`. Without either it is empty, at the URL's start."""
    cdef Bytes at = url.start
    if at < url.end and is_letter(at[0]):
        while at < url.end and (is_letter(at[0]) or c'0' <= at[0] <= c'9' or at[0] in b"+.-"):
            at += 1
        at = at + 1 if at < url.end and at[0] == c':' else url.start
    if url.end - at < 2 or at[0] != c'/' or at[1] != c'/':
        return Span(url.start, url.start)
    cdef Bytes end = at + 2
    while end < url.end and end[0] not in b"/?#":
        end += 1
    return Span(at + 2, end)


cdef Span host_of(Span url) noexcept nogil:
    cdef Span host = authority_of(url)
    cdef Bytes at = host.end
    while at > host.start and (at - 1)[0] != c'@':
        at -= 1
    if at < host.end and at[0] == c'[' and find(at, host.end, c']') < host.end:
        return Span(at, find(at, host.end, c']') + 1)
    return Span(at, find(at, host.end, c':'))


cdef Span path_of(Span url) noexcept nogil:
    cdef Bytes start = authority_of(url).end
    return Span(start, find(start, find(start, url.end, c'?'), c'#'))


cdef Span parameter_of(Span url, Bytes name, int64_t size) noexcept nogil:
    cdef Bytes end = find(url.start, url.end, c'#')
    cdef Bytes mark = find(url.start, end, c'?')
    cdef Bytes start
    while mark < end:
        start = mark + 1
        mark = find(start, end, c'&')
        if mark - start >= size and memcmp(start, name, size) == 0:
            return Span(start + size, mark)
    return Span(end, end)
