"""Reads the wanted fields of Avro and Protobuf records into Arrow buffers, without the GIL.

A record that is read by itself is walked once. Each wanted value is noted in its column's cell, and
the cells are written if the whole record is sound. Most records are read in bundles instead.
Every length and count is checked before it is used.
"""

cimport cython
from libc.math cimport fabs, isinf, rint
from libc.stdint cimport (
    INT32_MAX, int32_t, int64_t, uint8_t, uint32_t, uint64_t, uintptr_t,
)
from libc.stdio cimport snprintf
from libc.stdlib cimport strtod
from libc.string cimport memcmp, memcpy, memmove, memset

from streamgom.model._buffers cimport prefetch
from streamgom.model._strings cimport INLINE_BYTES, View

import numpy as np
import pyarrow as pa

from streamgom.formats import limits as text_limits
from streamgom.formats.records import limits
from streamgom.model import events

ctypedef const uint8_t* Bytes

include "nodes.pxi"
include "avro.pxi"
include "protobuf.pxi"
include "spelling.pxi"
include "columns.pxi"
include "bundles.pxi"

cdef int64_t LONGEST_RECORD = text_limits.LONGEST_RECORD

cpdef enum Frame:
    # What stands for the schema id of a record that has none.
    EMPTY = -1
    UNFRAMED = -2
    # The magic byte and the id.
    FRAME_BYTES = 5


cdef uint8_t* address_of(buffer) except? NULL:
    return <uint8_t*><uintptr_t>buffer.address


@cython.final
cdef class Program:
    """The nodes of program.py, loaded. The first is the record's own."""

    cdef Node* root
    cdef bint is_protobuf
    cdef list memory

    def __init__(self, nodes, bint is_protobuf):
        cdef Node* node
        cdef int64_t number, i
        self.memory, self.is_protobuf = [], is_protobuf
        self.root = <Node*>self.hold(bytes(len(nodes) * sizeof(Node)))
        for number, given in enumerate(nodes):
            node = self.root + number
            node.op, node.meaning, node.size, node.scale = given.op, given.meaning, given.size, given.scale
            node.columns, node.beneath, node.rivals = given.columns, given.beneath, given.rivals
            node.number, node.part, node.implicit = given.number, given.part, given.implicit
            node.repeated, node.wire = given.repeated, wire_of(node.op)
            node.key = self.hold_text(given.key)
            node.count = len(given.children)
            node.children = <Node**>self.hold(bytes(node.count * sizeof(Node*)))
            for i, child in enumerate(given.children):
                node.children[i] = self.root + <int64_t>range(len(nodes))[child]
            self.load_symbols(node, sorted(given.symbols))
        for number in range(len(nodes) if is_protobuf else 0):
            self.index_fields(self.root + number)

    cdef uint8_t* hold(self, bytes content) except NULL:
        cdef bytearray copy = bytearray(content + b"\0")
        self.memory.append(copy)
        return <uint8_t*><char*>copy

    cdef Span hold_text(self, bytes text) except *:
        cdef Bytes start = self.hold(text)
        return Span(start, start + len(text))

    cdef load_symbols(self, Node* node, list symbols):
        cdef int64_t i
        node.symbol_count = len(symbols)
        node.symbols = <Symbol*>self.hold(bytes(len(symbols) * sizeof(Symbol)))
        for i, (number, name) in enumerate(symbols):
            node.symbols[i] = Symbol(number, self.hold_text(name))

    cdef index_fields(self, Node* node):
        cdef Node* child
        cdef int64_t i
        node.by_number = <Node**>self.hold(bytes(SMALL_NUMBERS * sizeof(Node*)))
        for i in range(node.count):
            child = node.children[i]
            if 0 <= child.number < SMALL_NUMBERS:
                node.by_number[child.number] = child
            if child.implicit:
                node.defaults |= child.beneath


cdef inline uint32_t four_bytes(Bytes at) noexcept nogil:
    cdef uint32_t word
    memcpy(&word, at, 4)
    return word


cdef check_spans(const int64_t[::1] starts, const int64_t[::1] ends, int64_t size):
    cdef int64_t i
    cdef bint inside = starts.shape[0] == ends.shape[0]
    for i in range(starts.shape[0] if inside else 0):
        inside &= (0 <= starts[i]) & (starts[i] <= ends[i]) & (ends[i] <= size)
    if not inside:
        raise ValueError("a record lies outside its buffer")


def read_records(
    data,
    const int64_t[::1] starts,
    const int64_t[::1] ends,
    list programs,
    const int64_t[::1] choices,
    storages,
    bytes frame=None,
):
    """Read `data[starts[i]:ends[i]]` by `programs[choices[i]]`, or with no choices by the first.

    Gives the columns, with a row for each sound record, and every record's fault. With a `frame`,
    each payload comes after those bytes, and it gives `None` if any record is otherwise.
    """
    cdef int64_t count = starts.shape[0], first = 0, sound = 0, row
    check_spans(starts, ends, data.size)
    if choices.shape[0] not in (0, count) or not programs:
        raise ValueError("each record needs a program")
    cdef Reader reader = Reader(data, count, programs, storages, frame)
    noted = np.zeros(count, np.uint8)
    cdef uint8_t[::1] faults = noted
    with nogil:
        while first < count and reader.place(&starts[0], &ends[0], first, count):
            reader.read(&choices[first] if choices.shape[0] else NULL, &faults[first])
            first += BUNDLE
        for row in range(count if reader.any_fault else 0):
            if not faults[row] and sound < row:
                reader.columns.move(row, sound)
            sound += not faults[row]
    if first < count:
        return None
    return reader.columns.finish(sound if reader.any_fault else count), noted


@cython.final
cdef class Reader:
    """Takes records a bundle at a time, and then those that strayed."""

    cdef Columns columns
    cdef Bundle bundle
    cdef const uintptr_t[::1] roots
    cdef const uint8_t[::1] is_protobuf
    cdef Bytes base, frame
    cdef int64_t padded, frame_size
    cdef bint any_fault
    cdef Cursors payloads
    # The bundle's records, and of those the ones that the fast path can take.
    cdef uint64_t records, fitting

    def __init__(self, data, int64_t count, list programs, storages, bytes frame):
        self.columns = Columns(data, count, storages)
        self.bundle, self.base = Bundle(self.columns), address_of(data)
        self.roots = np.array([<uintptr_t>(<Program?>each).root for each in programs], np.uintp)
        self.is_protobuf = bytes([(<Program>each).is_protobuf for each in programs])
        self.padded = min(data.size, INT32_MAX) - PADDING
        if frame is not None:
            self.frame, self.frame_size = frame, len(frame)

    cdef bint place(self, const int64_t* starts, const int64_t* ends, int64_t first, int64_t count) noexcept nogil:
        """Gives whether all of the bundle's records have the frame."""
        cdef int64_t i, byte, start, end, size = self.frame_size
        cdef Bytes base = self.base, frame = self.frame
        cdef uint64_t fitting = 0
        cdef uint32_t differing = 0
        for i in range(min(BUNDLE, count - first)):
            start, end = starts[first + i], ends[first + i]
            if frame and end - start <= size:
                return False
            # Two moves that overlap compare any frame but one with many message indexes.
            if 4 <= size <= 8:
                differing |= four_bytes(base + start) ^ four_bytes(frame)
                differing |= four_bytes(base + start + size - 4) ^ four_bytes(frame + size - 4)
            elif size:
                differing |= memcmp(base + start, frame, size) != 0
            start += size
            self.payloads.at[i], self.payloads.end[i] = base + start, base + end
            fitting |= <uint64_t>(end <= self.padded and end - start <= LONGEST_RECORD) << i
            # The next bundle is fetched from memory while this one is read.
            start = starts[min(first + i + BUNDLE, count - 1)]
            for byte in range(0, 192, 64):
                prefetch(base + start + byte)
        self.bundle.first, self.fitting = first, fitting
        self.records = ~0ULL >> (BUNDLE - min(BUNDLE, count - first))
        return not differing

    cdef int read(self, const int64_t* choices, uint8_t* faults) except -1 nogil:
        cdef uint64_t alike, rest, left = self.records
        cdef int64_t choice = 0
        cdef Cursors cursors = self.payloads
        cdef int i
        while left:
            alike = rest = left
            if choices:
                choice = choices[lowest_bit(left)]
            while choices and rest:
                i, rest = lowest_bit(rest), rest & (rest - 1)
                alike ^= <uint64_t>(choices[i] != choice) << i
            if not 0 <= choice < self.roots.shape[0]:
                with gil:
                    raise ValueError("each record needs a program")
            self.bundle.read(<Node*>self.roots[choice], self.is_protobuf[choice], &cursors, alike & self.fitting)
            left, rest = left & ~alike, alike & ~self.fitting | self.bundle.strays
            while rest:
                i, rest = lowest_bit(rest), rest & (rest - 1)
                faults[i] = self.read_alone(choice, i)
                self.any_fault |= faults[i]
        return 0

    cdef int read_alone(self, int64_t choice, int record) except -1 nogil:
        """Gives its fault."""
        cdef Bytes start = self.payloads.at[record], end = self.payloads.end[record]
        cdef Node* root = <Node*>self.roots[choice]
        cdef Walk* walk = &self.bundle.walk
        walk.fault, walk.found, walk.seen, walk.allowance = SOUND, 0, 0, allowance_for(end - start)
        if end - start > LONGEST_RECORD:
            return TOO_LONG
        if self.is_protobuf[choice]:
            read_message(walk, root, start, end, 0, 0)
        elif read_avro(walk, root, start, end, 0) != end:
            fail(walk, LEFT_OVER, end)
        if not walk.fault:
            self.columns.put_row(walk, self.bundle.first + record)
        return walk.fault


def read_block(data, int64_t count, Program program, storages):
    """So many Avro records, back to back. Gives the columns, and the fault that ended them."""
    if not 0 <= count <= data.size or program.is_protobuf:
        return [], CUT_SHORT
    cdef Columns columns = Columns(data, count, storages)
    cdef Bytes at = address_of(data), end = at + <int64_t>data.size
    cdef int64_t rows = 0
    cdef Walk walk
    walk.fault, walk.allowance = SOUND, allowance_for(end - at)
    with nogil:
        while rows < count:
            walk.found = 0
            at = read_avro(&walk, program.root, at, end, 0)
            if walk.fault:
                break
            columns.put_row(&walk, rows)
            rows += 1
    return columns.finish(rows), walk.fault or (SOUND if at == end else LEFT_OVER)


def schema_ids(data, const int64_t[::1] starts, const int64_t[::1] ends):
    """The id in each record's frame, or a `Frame`."""
    check_spans(starts, ends, data.size)
    cdef Bytes at, base = address_of(data)
    cdef int64_t i, count = starts.shape[0]
    found = np.empty(count, np.int64)
    cdef int64_t[::1] ids = found
    with nogil:
        for i in range(count):
            prefetch(base + starts[min(i + 16, count - 1)])
            at = base + starts[i]
            if ends[i] - starts[i] < FRAME_BYTES or at[0] or at[1] >= 0x80:
                ids[i] = EMPTY if ends[i] == starts[i] else UNFRAMED
            else:
                ids[i] = at[1] << 24 | at[2] << 16 | at[3] << 8 | at[4]
    return found


def message_indexes(data, const int64_t[::1] starts, const int64_t[::1] ends):
    """Which message of its schema each Protobuf payload begins by naming, and where that ends.

    The indexes are given as the bytes of their varints, the first lowest. Where there is no such
    list, or it takes more than seven bytes, there is -1.
    """
    check_spans(starts, ends, data.size)
    cdef Bytes at, start, end, base = address_of(data)
    cdef int64_t i, left
    found = np.empty((2, starts.shape[0]), np.int64)
    cdef int64_t[:, ::1] out = found
    with nogil:
        for i in range(starts.shape[0]):
            at = start = base + starts[i]
            end, left, out[0, i] = min(base + ends[i], start + 7), 1, 0
            while left > 0 and at < end:
                out[0, i] |= <int64_t>at[0] << 8 * (at - start)
                left += (at[0] >> 1 if at == start else 0) - (at[0] < 0x80)
                at += 1
            out[0, i], out[1, i] = -1 if left else out[0, i], at - base
    return found[0], found[1]
