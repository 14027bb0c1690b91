"""The usual shape of records: the routes of some examples joined, and the column of each value.

The scanner tries a shape first, and reads in full each record that does not fit it. So a shape
changes only the speed. There is none where a column needs more than one plain value.
"""

from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from graphlib import CycleError, TopologicalSorter
from itertools import pairwise
from threading import Lock

from streamgom.formats.scan._scan import Shortcut, Syntax
from streamgom.formats.scan.keeping import Keeping
from streamgom.formats.scan.program import Exit, Part, Program, Shape
from streamgom.formats.scan.routes import REST, Place, Route, Shapeless, Traced, Tracer, Value

#: A longer record is not worth learning from.
LONGEST_EXAMPLE = 8192
MOST_EXAMPLES = 128
MOST_PARTS = 512
#: Another shape is learnt once so many events have missed the first, and then twice as many.
_PATIENCE = 256
_START = Value((-1,), Syntax.NO_VALUE)
#: For each value: the literal text that may follow it, and what comes after that.
_Exits = dict[Value, dict[tuple[bytes, Value | str | None], None]]


class Shapes:
    """Learns a program's shape, and learns it again when many events have missed it."""

    def __init__(self, program: Program) -> None:
        self._program, self._tracer, self._lock = program, Tracer(program), Lock()
        self._shortcut, self._patience = Shortcut(Shape()), 0
        self._examples: list[bytes] = []

    def shortcut(self, sample: Callable[[], list[bytes]]) -> Shortcut:
        """`sample` gives some of the records that are about to be read."""
        with self._lock:
            if self._shortcut.misses >= self._patience:
                self._patience = max(_PATIENCE, 2 * self._patience)
                self._shortcut = Shortcut(self.learn(sample(), self._shortcut.missed))
            return self._shortcut

    def learn(self, sample: Sequence[bytes], missed: Sequence[bytes] = ()) -> Shape:
        """The shape of the sample's commonest kind, and of other examples of that kind so far."""
        if not _may_have_shape(self._program):
            return Shape()
        irregular, examples = len(self._tracer.irregular), [*sample, *missed, *self._examples]
        traces = self._trace(examples)
        if len(self._tracer.irregular) > irregular:
            traces = self._trace(examples)
        kinds = Counter(traces[text].layers for text in sample if text in traces)
        if not kinds:
            return Shape()
        [(layers, _)] = kinds.most_common(1)
        distinct = {each: text for text, each in traces.items() if each.layers == layers}
        self._examples = list(distinct.values())[:MOST_EXAMPLES]
        try:
            routes = (route for each in distinct for route in each.routes)
            return _shape_of(self._program, *_joined(routes), is_line=layers[-1] == "line")
        except Shapeless:
            return Shape()

    def _trace(self, examples: Sequence[bytes]) -> dict[bytes, Traced]:
        traces = {}
        for text in examples:
            with suppress(Shapeless):
                if len(text) <= LONGEST_EXAMPLE:
                    traces[text] = self._tracer.trace(text)
        return traces


def _may_have_shape(program: Program) -> bool:
    if program.lenient or program.delimiter or program.trusted or program.joins_time:
        return False
    return not (program.main and program.main.steps[0].literal.startswith(b"{"))


def _joined(routes: Iterable[Route]) -> tuple[list[Value], _Exits]:
    """The values, in an order that all routes keep, and their exits.

    A route that breaks the order of earlier ones is left out, so no record can pass a place twice.
    """
    exits: _Exits = defaultdict(dict)
    pairs: dict[tuple[Place | str, Place | str], None] = {}
    order: list[Place | str] = []
    for route in routes:
        pieces = [_START, *(piece for piece in route if not isinstance(piece, bytes))]
        new = dict.fromkeys(pairwise(p.place if isinstance(p, Value) else p for p in pieces))
        if len(exits) + len(pieces) > MOST_PARTS:
            continue
        with suppress(CycleError):
            if new.keys() - pairs.keys():
                order, pairs = _in_order(pairs | new), pairs | new
            _add_exits(exits, route)
    numbers = {place: number for number, place in enumerate(order)}
    return sorted(exits, key=lambda value: numbers.get(value.place, 0)), exits


def _in_order(pairs: Iterable[tuple[Place | str, Place | str]]) -> list[Place | str]:
    sorter: TopologicalSorter[Place | str] = TopologicalSorter()
    for before, after in pairs:
        sorter.add(after, before)
    return list(sorter.static_order())


def _add_exits(exits: _Exits, route: Route) -> None:
    value, literal = _START, b""
    for piece in route:
        if isinstance(piece, bytes):
            literal += piece
        elif isinstance(piece, Value):
            exits[value][literal, piece] = None
            value, literal = piece, b""
    exits[value][literal, REST if route[-1] == REST else None] = None


def _shape_of(program: Program, values: list[Value], exits: _Exits, is_line: bool) -> Shape:
    if len(values) < 2 or not (is_line or program.takes_objects):
        raise Shapeless
    if [literal for literal, _ in exits[_START]] == [b""]:
        values = values[1:]
    keeping, numbers = Keeping(program, values), {value: n for n, value in enumerate(values)}

    def part(value: Value) -> Part:
        ways = sorted(exits[value], key=lambda way: -len(way[0]))
        return Part(
            value.syntax,
            keeping.step_of(value),
            tuple(
                Exit(
                    literal,
                    numbers[to] if isinstance(to, Value) else len(values),
                    is_last=to is None,
                    may_lead=to is None or sum(other.startswith(literal) for other, _ in ways) == 1,
                )
                for literal, to in ways
            ),
            keeping.number_of(value),
            *(value.depth, value.in_string, value.is_solid, value.may_be_enveloped),
            is_whole=value.place in keeping.wholes,
        )

    shape = Shape(tuple(map(part, values)), keeping.kept(), tuple(keeping.outputs))
    if is_line and (main := program.main):
        return shape._replace(pattern=program.patterns.index(main), absolute=main.absolute)
    return shape
