"""Which of a shape's values the short cut keeps, so that it takes those that the scanner would."""

from collections.abc import Sequence
from dataclasses import replace

from streamgom.formats.scan._scan import Check, Kind, Reach, Slot, Syntax
from streamgom.formats.scan.program import Kept, Output, OutputColumn, Program, Step
from streamgom.formats.scan.routes import Place, Shapeless, Value, is_complete

_CLIENTS = (Check.HOSTS, Check.ANY_CLIENT)
_TIMES = 1 << Slot.DATE | 1 << Slot.TIME


class Keeping:
    def __init__(self, program: Program, values: Sequence[Value]) -> None:
        self._program = program
        self._innermost = max(value.place[0] for value in values)
        #: Whether each kept place holds a request line, and the places that a record must fill.
        self._kept: dict[Place, bool] = {}
        self._needed: set[Place] = set()
        self._hosts: set[Place] = set()
        self.wholes: set[Place] = set()
        self.outputs: list[Output] = []

        timed = {value.place[0] for value in values if value.slots & _TIMES}
        self._values = [self._as_inherited(value, max(timed, default=0)) for value in values]
        for column, output in enumerate(program.outputs):
            # The short cut takes only amounts with nothing around them.
            if output.kind != Kind.MARKS:
                self._fill(column, output)
        if len(timed) > 1:
            self._need_one_of(_TIMES, max(timed))
        self._rule_out_other_layers(values)

    def kept(self) -> tuple[Kept, ...]:
        """The first stands for all values that are not kept."""
        return Kept(), *(Kept(place in self._needed, self._kept[place]) for place in self._kept)

    def number_of(self, value: Value) -> int:
        return list(self._kept).index(value.place) + 1 if value.place in self._kept else 0

    def step_of(self, value: Value) -> Step:
        """A host needs no check, as the short cut takes only one plain address or name."""
        if value.place not in self._hosts:
            return value.step
        reach = Reach.WORD if value.step.reach == Reach.WORDS else value.step.reach
        return replace(value.step, check=Check.ANYTHING, reach=reach)

    def _as_inherited(self, value: Value, timed_layer: int) -> Value:
        layer = value.place[0]
        slots = value.slots if layer == self._innermost else value.slots & self._program.inherited
        return value._replace(slots=slots if layer >= timed_layer else slots & ~_TIMES)

    def _holding(self, *slots: int) -> list[Value]:
        return [value for value in self._values if any(value.slots >> slot & 1 for slot in slots)]

    def _fill(self, column: int, output: OutputColumn) -> None:
        given = [slot for slot in output.slots if self._holding(slot)]
        requests = self._holding(Slot.REQUEST) if {Slot.PATH, Slot.METHOD} & {*output.slots} else []
        is_needed = output.required and not output.nullable
        if not (given or requests or is_needed or output.addresses):
            return
        from_request = not given and output.slots == (Slot.PATH,)
        rivals = requests if from_request else self._holding(*given)
        has_query = bool(self._holding(Slot.QUERY))
        if not rivals or len(given) > 1 or not _is_one_value(output, has_query):
            raise Shapeless
        best = _best(rivals)
        if self._kept.setdefault(best.place, from_request) != from_request:
            raise Shapeless
        # Where this value is missing, another could stand in.
        has_stand_in = len({value.place for value in rivals}) > 1 or bool(given and requests)
        if is_needed or has_stand_in or output.kind in (Kind.KEY, Kind.INSTANT):
            self._needed.add(best.place)
        is_host = output.kind == Kind.KEY and bool(output.addresses) and best.step.check in _CLIENTS
        if is_host:
            self._hosts.add(best.place)
        if output.kind == Kind.INTEGER:
            self.wholes.add(best.place)
        self.outputs.append(Output(column, self.number_of(best), is_host))

    def _rule_out_other_layers(self, values: Sequence[Value]) -> None:
        """No envelope may be the event itself, and the event may not be the envelope of another."""
        program, innermost = self._program, self._innermost
        for layer in range(innermost):
            if is_complete(program, [value for value in values if value.place[0] == layer]):
                raise Shapeless
        messages = [value for value in self._holding(Slot.MESSAGE) if value.place[0] == innermost]
        if any(value.syntax != Syntax.NO_VALUE for value in messages):
            for slots in _each_bit(program.complete) or [0]:
                self._need_one_of(slots, innermost)
        elif messages or innermost:
            is_line = any(value.step.names for value in values if value.place[0] == innermost)
            signs = program.keys | program.time_slots if is_line else program.keys
            self._need_one_of(signs or program.time_slots, innermost)

    def _need_one_of(self, slots: int, layer: int) -> None:
        inside = [value for value in self._values if value.place[0] == layer]
        rivals = ([value for value in inside if value.slots & slot] for slot in _each_bit(slots))
        places = [_best(each).place for each in rivals if each]
        if not places:
            raise Shapeless
        if self._needed.isdisjoint(places):
            first = next(value.place for value in inside if value.place in places)
            self._kept.setdefault(first, False)
            self._needed.add(first)


def _best(rivals: Sequence[Value]) -> Value:
    """The scanner takes the innermost, of those the best named, and of equals the last."""
    return min(reversed(rivals), key=lambda value: (-value.place[0], value.rank))


def _each_bit(mask: int) -> list[int]:
    return [1 << slot for slot in range(mask.bit_length()) if mask >> slot & 1]


def _is_one_value(output: OutputColumn, has_query: bool) -> bool:
    if output.kind == Kind.SORTABLE or (has_query and {Slot.PATH, Slot.QUERY} & set(output.slots)):
        return False
    return len(output.slots) == 1 if output.kind == Kind.KEY else not output.addresses
