"""A record's route: its literal text and its values in order, through the envelopes around it."""

import re
from collections.abc import Iterator
from dataclasses import replace
from functools import cache
from typing import Any, NamedTuple

import orjson

from streamgom.formats.limits import DEEPEST_JSON
from streamgom.formats.scan._scan import Check, Escape, Reach, Slot, Syntax
from streamgom.formats.scan.program import Pattern, Program, Step

DEEPEST_EXAMPLE = 8
MOST_ENVELOPES = 2
MESSAGE = 1 << Slot.MESSAGE
_CRI = rb"\d{4}-\S+ std(?:out|err) F "
#: No line format has so little in it.
_PLAIN_WORDS = r"[A-Za-z ]{0,64}"

#: How many envelopes a value lies in, and then its JSON path or its number in the line.
Place = tuple[Any, ...]


class Value(NamedTuple):
    place: Place
    syntax: Syntax
    slots: int = 0
    rank: int = 0
    #: As in `Part`.
    step: Step = Step()
    depth: int = 0
    in_string: bool = False
    is_solid: bool = False
    may_be_enveloped: bool = False


#: A string only marks a point, which must come in the same order in all routes.
Route = tuple[bytes | Value | str, ...]
#: Ends a route after which the record is not read.
REST = "rest"


class Shapeless(Exception):
    """Only the general scanner can read such records."""


class Traced(NamedTuple):
    #: Each envelope, and then what is inside. Only routes with the same layers can be joined.
    layers: tuple[Place | str, ...]
    routes: tuple[Route, ...]


class _Message(NamedTuple):
    value: Value
    text: str


class Tracer:
    def __init__(self, program: Program) -> None:
        self._program = program
        self._members = {(member.parent, member.name): member for member in program.members}
        self._names: dict[Place, tuple[str, ...]] = {}
        self._of_line = cache(self._line_routes)
        #: Objects of which nothing is wanted, and whose members vary. They are skipped whole.
        self.irregular: set[Place] = set()

    def trace(self, text: bytes, layer: int = 0) -> Traced:
        """The routes that this record shows to be likely."""
        if layer > MOST_ENVELOPES:
            raise Shapeless
        if text.startswith(b"{"):
            return self._trace_json(text, layer)
        if prefix := re.match(_CRI, text):
            return self._in_cri(self.trace(text[prefix.end() :], layer + 1), layer)
        return Traced(("line",), self._of_line(layer))

    def _in_cri(self, inner: Traced, layer: int) -> Traced:
        time, stream, *_ = next(
            each for each in self._program.patterns if each.title == "CRI"
        ).steps
        if stream.slots:
            raise Shapeless
        value = Value((layer, 0), Syntax.LINE_WORD, time.slots, step=time, is_solid=True)
        tags = b" stdout F ", b" stderr F "
        routes = tuple((value, tag, *route) for tag in tags for route in inner.routes)
        return Traced(("CRI", *inner.layers), routes)

    def _line_routes(self, layer: int) -> tuple[Route, ...]:
        pattern = self._program.main
        if not pattern or not _has_plain_fields(pattern):
            raise Shapeless
        # No envelope has a dash for its second word.
        doubt = self._program.is_given and not pattern.steps[0].literal.startswith(b" - ")
        values = [_line_value(step, (layer, number)) for number, step in enumerate(pattern.steps)]
        values[0] = values[0]._replace(is_solid=True, may_be_enveloped=doubt)
        routes = list(_ways_through(values, pattern.needed))
        return (*routes, _with_no_user(routes[-1]))

    def _trace_json(self, text: bytes, layer: int) -> Traced:
        try:
            record = orjson.loads(text)
        except orjson.JSONDecodeError:
            raise Shapeless from None
        space = b" " if text.partition(b'":')[2].startswith(b" ") else b""
        pieces = list(self._object(record, (layer,), 0, space))
        values = [each.value if isinstance(each, _Message) else each for each in pieces]
        found = [each for each in values if isinstance(each, Value)]
        messages = [each for each in pieces if isinstance(each, _Message)]
        if len({".".join(each.place[1:]) for each in found}) < len(found):
            raise Shapeless
        if len(messages) == 1 and not is_complete(self._program, found):
            at, (value, message) = pieces.index(messages[0]), messages[0]
            before, after = tuple(values[:at]), tuple(values[at + 1 :])
            if value.slots != MESSAGE or not re.fullmatch(_PLAIN_WORDS, message):
                return self._in_json(before, messages[0], after)
            values[at : at + 2] = message.encode() + b'"', value._replace(syntax=Syntax.NO_VALUE)
        return Traced(("JSON",), (tuple(values),))

    def _in_json(self, before: Route, message: _Message, after: Route) -> Traced:
        place, text = message.value.place, message.text.encode()
        inner, line_end = self.trace(text.rstrip(), place[0] + 1), text[len(text.rstrip()) :]
        if message.value.slots & self._program.inherited:
            raise Shapeless
        escaped = filter(None, (_escaped(route, place, line_end) for route in inner.routes))
        routes = tuple((*before, "in", *route, "out", *after) for route in escaped)
        return Traced((place, *inner.layers), routes)

    def _object(
        self, record: dict[str, Any], place: Place, node: int, space: bytes
    ) -> Iterator[bytes | Value | _Message]:
        yield b"{"
        for number, (name, content) in enumerate(record.items()):
            yield (b"," + space if number else b"") + orjson.dumps(name) + b":" + space
            yield from self._member(content, (*place, name), node, space)
        yield b"}"

    def _member(
        self, content: Any, place: Place, parent: int, space: bytes
    ) -> Iterator[bytes | Value | _Message]:
        member, depth = self._members.get((parent, place[-1].encode())), len(place) - 1
        value = Value(place, Syntax.NO_VALUE, *((member.slots, member.rank) if member else ()))
        opens = isinstance(content, dict) and depth < DEEPEST_EXAMPLE
        if opens and not member and self._names.setdefault(place, (*content,)) != (*content,):
            self.irregular.add(place)
        if content is None:
            yield from (b"null", value)
        elif isinstance(content, str):
            value = value._replace(syntax=Syntax.JSON_TEXT)
            yield from (b'"', _Message(value, content) if value.slots & MESSAGE else value, b'"')
        elif (
            opens
            and place not in self.irregular
            and not (value.slots and member and not member.first_of_array)
        ):
            yield from self._object(content, place, member.node if member else -1, space)
            # An object is no value of a standard field.
            yield from (value,) if value.slots else ()
        else:
            # At the greatest depth, an object or an array does not fit.
            yield value._replace(syntax=Syntax.JSON_OTHER, depth=DEEPEST_JSON if member else depth)


def is_complete(program: Program, values: list[Value]) -> bool:
    """Whether an object with these values is the event, whatever message it holds."""
    lacking = program.complete
    for value in values:
        lacking &= ~value.slots
    return bool(program.complete) and not lacking


def _has_plain_fields(pattern: Pattern) -> bool:
    for step in pattern.steps:
        escapes = (Escape.BACKSLASHES, Escape.BACKSLASHES if _is_quoted(step) else Escape.VERBATIM)
        has_usual_end = step.blank <= ord(" ") or step.literal.startswith(bytes([step.blank]))
        is_one_word = _is_quoted(step) or (has_usual_end and not step.blanks)
        is_padded = step.padded and step.check != Check.FILLED
        if (step.slots and step.escape not in escapes) or is_padded or not is_one_word:
            return False
    return all(map(_shows_its_end, pattern.steps[:-1]))


def _is_quoted(step: Step) -> bool:
    return step.reach == Reach.QUOTED


def _shows_its_end(step: Step) -> bool:
    return len(step.literal) > _is_quoted(step)


def _line_value(step: Step, place: Place) -> Value:
    syntax = Syntax.LINE_TEXT if _is_quoted(step) else Syntax.LINE_WORD
    # An unusual field is for the general scanner to judge.
    return Value(place, syntax, step.slots, step=replace(step, check=step.usual or step.check))


def _ways_through(values: list[Value], needed: int) -> Iterator[Route]:
    """A line may end after any field that is not needed."""
    whole: Route = ()
    for value in values:
        whole += (value, value.step.literal)
    for number, value in enumerate(values):
        step, start, is_last = value.step, whole[: 2 * number + 1], value is values[-1]
        quote = b'"' * _is_quoted(step)
        if is_last and _shows_its_end(step):
            yield (*whole, REST)
        if number >= needed or (is_last and not _shows_its_end(step)):
            yield (*start, quote)
            if is_last and quote:
                yield (*start, quote + bytes([step.blank]), REST)


def _with_no_user(route: Route) -> Route:
    """Most lines have a dash for the user, and as literal text it costs nothing to read."""

    def is_user(piece: bytes | Value | str) -> bool:
        step = piece.step if isinstance(piece, Value) and not piece.slots else Step()
        takes_dash = step.check in (Check.ANYTHING, Check.NO_ADDRESS) and step.literal == b" ["
        return takes_dash and "user" in step.names and piece not in (route[0], *route[-3:])

    return tuple(b"-" if is_user(piece) else piece for piece in route)


def _escaped(route: Route, place: Place, line_end: bytes) -> Route:
    """The route inside a JSON string, where white space at its end must not pass for a value."""
    pieces: list[bytes | Value | str] = []
    last: Value | None = None
    after_space = False
    for piece in route:
        if piece == REST:
            return (*pieces, Value((*place, ""), Syntax.JSON_TEXT, is_solid=after_space))
        if isinstance(piece, Value):
            if piece.in_string or piece.may_be_enveloped:
                raise Shapeless
            is_solid = piece.is_solid or (after_space and piece.syntax == Syntax.LINE_WORD)
            last = piece._replace(in_string=True, is_solid=is_solid, depth=DEEPEST_JSON)
            pieces.append(last)
        elif isinstance(piece, bytes):
            after_space = piece[-1:] <= b" " if piece else after_space
            pieces.append(orjson.dumps(piece.decode())[1:-1])
        else:
            pieces.append(piece)
    may_end_in_space = last and last.step.blank != ord(" ") and route[-1] == b""
    return () if may_end_in_space else (*pieces, orjson.dumps(line_end.decode())[1:-1])
