# A shape, loaded for the short cut.

cdef enum:
    KEPT_MISSES = 16


@cython.final
cdef class Shortcut:
    """Also notes the events that did not fit, for the next shape to learn from."""

    cdef Shape shape
    cdef list memory
    cdef readonly int64_t misses
    cdef readonly list missed

    def __init__(self, shape):
        cdef int number
        self.memory, self.missed = [], []
        self.shape = Shape(
            <Part*>hold(self.memory, bytes(len(shape.parts) * sizeof(Part))),
            <Kept*>hold(self.memory, bytes(len(shape.kept) * sizeof(Kept))),
            <Output*>hold(self.memory, bytes(len(shape.outputs) * sizeof(Output))),
            len(shape.parts), len(shape.kept), len(shape.outputs), shape.pattern, shape.absolute,
            DOCKER_PART - 1 if any([part.in_string for part in shape.parts]) else LONGEST_RECORD,
        )
        for number, part in enumerate(shape.parts):
            self.load_part(self.shape.parts + number, part)
        for number, kept in enumerate(shape.kept):
            self.shape.kept[number] = Kept(kept.needed, kept.is_request)
        for number, output in enumerate(shape.outputs):
            self.shape.outputs[number] = Output(output.column, output.kept, output.is_host)

    cdef load_part(self, Part* loaded, part):
        cdef Exit* exits = <Exit*>hold(self.memory, bytes(len(part.exits) * sizeof(Exit)))
        cdef Step step = load_step(self.memory, part.step)
        cdef int number
        for number, way in enumerate(part.exits):
            exits[number] = Exit(
                hold(self.memory, way.literal), len(way.literal), 0 if way.is_last else INT32_MAX,
                way.to, way.may_lead,
            )
        loaded[0] = Part(
            part.syntax, step, stops_of(part.syntax, &step), exits, len(part.exits), part.kept,
            part.depth, part.in_string, part.is_solid, part.may_be_enveloped, part.is_whole,
        )

    cdef prepare(self, Bundle* bundle):
        """Give a call its own state, and return the buffer that holds it."""
        cdef int64_t size = self.shape.kept_count * sizeof(Found) + (self.shape.part_count + 1) * sizeof(Turn)
        memory = pa.allocate_buffer(size + SPARE_BYTES + PADDING)
        bundle.found = <Found*>memset(address_of(memory), 0, size)
        bundle.turns = <Turn*>(bundle.found + self.shape.kept_count)
        bundle.spare_end = address_of(memory) + size + SPARE_BYTES
        return memory

    cdef note(self, int64_t misses, list missed):
        self.misses += misses
        self.missed = (missed + self.missed)[: 2 * KEPT_MISSES]


cdef Stops stops_of(Syntax syntax, Step* step) noexcept:
    if syntax == JSON_OTHER:
        return Stops(0, c',' + 1, c'}')
    if syntax == LINE_WORD and step.blank == c' ':
        return Stops(0, c'"' + 1, step.text[0])
    # The quote changes places with the space, so that a space or a `!` ends nothing.
    return Stops(c'"' ^ c' ', c' ' + 1, step.text[0])
