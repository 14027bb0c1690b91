"""The scanner: one pass over each record, straight into Arrow buffers, without the GIL.

A `Program` says what to look for. Each included file has one part of the work.
"""

cimport cython
from libc.stdint cimport INT32_MAX, int8_t, int32_t, int64_t, uint8_t, uint32_t, uint64_t, uintptr_t
from libc.stdio cimport snprintf
from libc.stdlib cimport strtod
from libc.string cimport memchr, memcmp, memcpy, memset, strlen

from streamgom.model._strings cimport Strings, length_at, string_at, view_strings

import numpy as np
import pyarrow as pa

from streamgom.formats import limits
from streamgom.model import events

ctypedef const uint8_t* Bytes

include "slots.pxi"
include "text.pxi"
include "addresses.pxi"
include "numbers.pxi"
include "times.pxi"
include "last_time.pxi"
include "checks.pxi"
include "lines.pxi"
include "by_look.pxi"
include "json.pxi"
include "logfmt.pxi"
include "cells.pxi"
include "records.pxi"
include "objects.pxi"
include "columns.pxi"
include "shapes.pxi"
include "shaped_values.pxi"
include "shaped_columns.pxi"
include "shortcut.pxi"
include "framing.pxi"


cdef uint8_t* address_of(buffer) except? NULL:
    return <uint8_t*><uintptr_t>buffer.address


cdef uint8_t* hold(list memory, bytes content) except NULL:
    """A copy that lasts as long as `memory`, followed by zeros."""
    cdef bytearray copy = bytearray(content + bytes(PADDING))
    memory.append(copy)
    return <uint8_t*><char*>copy


cdef Step load_step(list memory, step) except *:
    cdef Bytes text = hold(memory, step.literal)
    return Step(
        step.slots, step.reach, step.check, step.usual, step.escape, step.padded, step.blanks,
        step.blank, text, len(step.literal), (<uint64_t>1 << min(len(step.literal), 16)) - 1,
    )


cdef class Scanner:
    """A compiled program. Its methods are thread-safe."""

    cdef Grammar grammar
    cdef Conversion conversion
    cdef Column* columns
    cdef int count
    cdef object program
    # Owns all the memory that the structs above point to.
    cdef list memory
    # Bytes a row that each text column took last time, so that its buffer seldom has to grow. The
    # second list is for views, which take only what the records do not hold as it should be.
    cdef tuple appetites

    def __init__(self, program):
        self.program, self.memory = program, []
        self.appetites = [32] * len(program.outputs), [0] * len(program.outputs)
        self.load_patterns(program.patterns)
        self.load_members(program.members)
        self.load_columns(program.outputs)
        if program.main:
            self.grammar.main = self.grammar.patterns + <int>program.patterns.index(program.main)
        self.grammar.is_given = program.is_given
        self.grammar.batch_names = <char*>self.hold(b"".join(b'"%s"\0' % n for n in program.batch_names))
        self.grammar.takes_objects = program.takes_objects
        self.grammar.complete = program.complete
        self.grammar.keys = program.keys
        self.grammar.times = program.time_slots
        self.grammar.inherited = program.inherited
        self.grammar.table.delimiter = program.delimiter
        self.grammar.table.gap, self.grammar.table.counted = program.gap, program.counted
        self.grammar.table.columns = len(program.cells)
        self.grammar.table.slots = <uint64_t*>self.hold(np.array(program.cells, np.uint64).tobytes())
        self.grammar.table.header.start = self.hold(program.header)
        self.grammar.table.header.end = self.grammar.table.header.start + len(program.header)
        self.conversion.time_rule.epoch = program.times.epoch
        self.conversion.time_rule.iso = program.times.iso
        self.conversion.time_rule.patterns = <char*>self.hold("\0".join(program.times.patterns).encode())
        zones = "".join(f"{name}\0{offset}\0" for name, offset in program.times.zones)
        self.conversion.time_rule.zones = <char*>self.hold(zones.encode())
        self.conversion.joins_time = program.joins_time
        self.conversion.decimal_mark = ord(program.decimal_mark)
        self.conversion.trusted = Networks(len(program.trusted) // 32, self.hold(program.trusted))

    cdef uint8_t* hold(self, bytes content) except NULL:
        return hold(self.memory, content)

    cdef load_patterns(self, patterns):
        cdef Pattern* loaded
        cdef int number, i
        self.grammar.count = len(patterns)
        self.grammar.patterns = <Pattern*>self.hold(bytes(len(patterns) * sizeof(Pattern)))
        for number, pattern in enumerate(patterns):
            loaded = self.grammar.patterns + number
            loaded.steps = <Step*>self.hold(bytes(len(pattern.steps) * sizeof(Step)))
            loaded.count, loaded.needed = len(pattern.steps), pattern.needed
            loaded.absolute, loaded.role = pattern.absolute, pattern.role
            loaded.time_step = pattern.time_step
            loaded.openings = self.hold(pattern.openings.ljust(256))
            for i, step in enumerate(pattern.steps):
                loaded.steps[i] = load_step(self.memory, step)
            for i, slots in enumerate(pattern.looks[:LOOKS]):
                loaded.looks[i] = slots

    cdef load_members(self, members):
        cdef Members* wanted = &self.grammar.members
        cdef int64_t i, places = 8 << len(members).bit_length()
        cdef Bytes name
        wanted[0] = Members(<Member*>self.hold(bytes(places * sizeof(Member))), places - 1)
        for i in range(places):
            wanted.table[i].parent = -1
        for member in members:
            name, i = self.hold(member.name), len(member.name)
            place_of(wanted, member.parent, name, i)[0] = Member(
                member.parent, member.node, name, i, first_bytes(name, i), member.slots,
                member.rank, member.first_of_array, member.has_pairs,
            )

    cdef load_columns(self, outputs):
        cdef Column* column
        cdef int number, part
        self.count = len(outputs)
        self.columns = <Column*>self.hold(bytes(self.count * sizeof(Column)))
        for number, output in enumerate(outputs):
            if not 0 < len(output.slots) <= MOST_PARTS or max(output.slots) >= SLOTS:
                raise ValueError(f"{output.name} has too many slots")
            column = self.columns + number
            column.kind, column.parts = output.kind, len(output.slots)
            for part in range(column.parts):
                column.slots[part] = output.slots[part]
            column.addresses = output.addresses
            column.required, column.nullable = output.required, output.nullable
            column.dash_is_zero = output.dash_is_zero and column.kind == INTEGER
            column.width = 4 if column.kind in (KEY, SORTABLE, TEXT) else output.type.byte_width
            column.precision = output.type.precision if column.kind == DECIMAL else 19
            column.scale = output.type.scale if column.kind == DECIMAL else 0

    def read(
        self, data, const int64_t[::1] starts, const int64_t[::1] ends, bint views=False,
        Shortcut shortcut=None,
    ):
        """Decode `data[starts[i]:ends[i]]` for each `i`. With `views`, text stays in `data`."""
        cdef int64_t count = starts.shape[0]
        cdef Batch batch = Batch(self, data, views, shortcut)
        batch.make_room(count, min(longest_span(starts, ends, data.size), LONGEST_RECORD))
        with nogil:
            while batch.records < count:
                batch.add_bundle(&starts[0], &ends[0], min(BUNDLE, count - batch.records))
        return batch.finish()

    def read_lines(self, data, int newline, Shortcut shortcut, bint may_be_split):
        """`split` and `read` in one pass, so that each line is decoded while it is in the cache.

        Gives the starts, the ends and what `read` gives, or `None` if a runtime did split a line.
        """
        cdef Lines lines = Lines(data, newline, True)
        cdef Batch batch = Batch(self, data, views=True, shortcut=shortcut)
        cdef int64_t done = 0
        cdef int count = 0
        batch.make_room(0, 0)
        with nogil:
            while lines.count - done >= BUNDLE or lines.find_more() or done < lines.count:
                if lines.capacity > batch.capacity or min(lines.longest, LONGEST_RECORD) > batch.longest:
                    with gil:
                        batch.make_room(lines.capacity, min(2 * lines.longest, LONGEST_RECORD))
                count = min(BUNDLE, lines.count - done)
                if may_be_split and any_continued(lines.text, lines.starts + done, lines.ends + done, count):
                    break
                batch.add_bundle(lines.starts, lines.ends, count)
                done += count
        return (*lines.as_arrays(), batch.finish()) if done == lines.count else None

    def read_cells(self, dict arrays, int64_t count):
        """Decode rows whose fields are already apart: a string array for each slot."""
        cdef Strings views[SLOTS]
        cdef Bytes limits[SLOTS]
        cdef uint64_t slots = 0, rest
        cdef int64_t i, longest = 0, size
        cdef int slot
        cdef Row row
        cdef Span text
        for slot, array in arrays.items():
            if len(array) != count or not 0 <= slot < SLOTS:
                raise ValueError("each slot needs an array of the given length")
            views[slot] = view_strings(array)
            limits[slot] = string_at(views[slot], count) if count else NULL
            slots |= bit(slot)
            size = 0
            with nogil:
                for i in range(count):
                    size = max(size, length_at(views[slot], i))
            longest += min(size, LONGEST_RECORD)
        cdef Batch batch = Batch(self)
        cdef Outcome outcome
        batch.make_room(count, longest)
        cdef bint only_keys = self.count == 1 and self.columns.kind == KEY and self.columns.parts == 1
        only_keys = only_keys and slots == bit(self.columns.slots[0]) and not self.conversion.trusted.count
        with nogil:
            while batch.records < count:
                if only_keys:
                    batch.add_usual_keys(views[self.columns.slots[0]], count)
                    if batch.records == count:
                        break
                i, row.found, row.pattern, row.spare = batch.records, 0, -1, batch.scratch
                rest, outcome = slots, EVENT
                while rest:
                    slot = lowest_bit(rest)
                    rest &= rest - 1
                    text = Span(string_at(views[slot], i), string_at(views[slot], i + 1))
                    if text.end - text.start > LONGEST_RECORD:
                        outcome = TOO_LONG
                        continue
                    if limits[slot] - text.end < PADDING:
                        text = padded_copy(&row, text)
                    keep(&row, bit(slot), text.start, text.end)
                derive_path(&row, False)
                batch.add(&row, outcome)
        return batch.finish()

    def find_records(self, data, const int64_t[::1] starts, const int64_t[::1] ends):
        """False for each blank, comment or header line."""
        cdef Bytes base = address_of(data)
        cdef int64_t i
        longest_span(starts, ends, data.size)
        found = np.empty(starts.shape[0], np.uint8)
        cdef uint8_t[::1] flags = found
        with nogil:
            for i in range(starts.shape[0]):
                flags[i] = ends[i] - starts[i] > LONGEST_RECORD or is_record(
                    &self.grammar,
                    trim(base + starts[i], base + ends[i], self.grammar.table.delimiter),
                )
        return found.view(bool)

    def find_objects(self, data, bytes resource, int depth, int newline, bint final):
        """The JSON records of a stream, which stands `depth` deep in batches from this `resource`.

        Gives the text that the items' places refer to, which is the resource and then the data;
        the items; the bytes of data that they use; and the resource and depth after those.
        """
        text = pa.py_buffer(b"".join([resource, data, bytes(PADDING)]))
        scratch = pa.allocate_buffer((MOST_LAYERS + 2) * (min(text.size, LONGEST_RECORD) + PADDING))
        cdef Bytes base = address_of(text), start = base + len(resource)
        cdef Items items = Items()
        cdef Walk walk = Walk(
            &self.grammar, address_of(scratch), start, start + <int64_t>data.size, newline, final,
            depth, False, Span(base, start),
        )
        with nogil:
            items.add_all(&walk, base, 0)
        resource = walk.resource.start[: walk.resource.end - walk.resource.start]
        return text, items.as_array(), walk.at - start, resource, walk.depth

    def find_batched(self, data, const int64_t[::1] starts, const int64_t[::1] ends):
        """The items of those records that are batches. An empty batch has one item of no size."""
        cdef int64_t i, count, objects, longest = longest_span(starts, ends, data.size)
        cdef int64_t room = min(longest, LONGEST_RECORD) + PADDING
        memory = pa.allocate_buffer((MOST_LAYERS + 3) * room)
        cdef uint8_t* copy = address_of(memory)
        cdef Bytes origin, base = address_of(data)
        cdef Items items = Items()
        cdef Span text
        cdef Walk walk
        with nogil:
            for i in range(starts.shape[0]):
                text = trim(base + starts[i], base + ends[i], 0)
                if ends[i] - starts[i] > LONGEST_RECORD or not may_be_batch(text):
                    continue
                memcpy(copy, text.start, text.end - text.start)
                memset(copy + (text.end - text.start), 0, PADDING)
                walk = Walk(
                    &self.grammar, copy + room, copy, copy + (text.end - text.start), c'\n', True,
                    0, False, Span(copy, copy),
                )
                count, origin = items.count, copy - (text.start - base)
                objects = items.add_all(&walk, origin, i)
                if items.count == count:
                    items.add(Item(starts[i], starts[i], 0, 0, i))
                elif not (objects > 1 or walk.bracketed) or not items.any_valid(count, origin):
                    items.count = count
        return items.as_array()


cdef int64_t longest_span(const int64_t[::1] starts, const int64_t[::1] ends, int64_t size) except -1:
    cdef int64_t i, longest = 0
    cdef bint inside = starts.shape[0] == ends.shape[0]
    with nogil:
        for i in range(starts.shape[0] if inside else 0):
            inside &= (0 <= starts[i]) & (starts[i] <= ends[i]) & (ends[i] <= size)
            longest = max(longest, ends[i] - starts[i])
    if not inside:
        raise ValueError("a record lies outside its buffer")
    return longest


cdef inline Span padded_copy(Row* row, Span text) noexcept nogil:
    cdef uint8_t* start = row.spare
    if text.start < text.end:
        memcpy(start, text.start, text.end - text.start)
    row.spare += text.end - text.start
    return Span(start, row.spare)


include "batch.pxi"
