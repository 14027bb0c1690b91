"""The usual shape of a record: its values in order, and the column that each goes to.

The scanner tries a shape first, and reads in full each record that does not fit it. So a shape
changes only the speed. There is none where a column needs more than one plain value.
"""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import lru_cache
from typing import Any, NamedTuple

import orjson

from streamgom.formats.limits import DEEPEST_JSON
from streamgom.formats.scan._scan import Check, Escape, Kind, Reach, Slot
from streamgom.formats.scan.program import OutputColumn, Part, Program, Shape, Step

#: A longer record is not worth learning from.
LONGEST_EXAMPLE = 8192
DEEPEST_EXAMPLE = 8
_CLIENTS = (Check.HOSTS, Check.ANY_CLIENT)


class _Value(NamedTuple):
    """A value of a JSON record."""

    slots: int
    rank: int
    depth: int
    is_text: bool
    has_pairs: bool = False


class Shapes:
    """A program's shapes. Each is worked out once."""

    def __init__(self, program: Program) -> None:
        self._program = program
        self._members = {(member.parent, member.name): member for member in program.members}
        self._of_pieces = lru_cache(64)(self._work_out)

    def like(self, example: bytes) -> Shape | None:
        """The shape of this JSON record, or for any other that of the main line pattern."""
        if not example.startswith(b"{"):
            return self._of_pieces(None)
        try:
            record = orjson.loads(example[:LONGEST_EXAMPLE])
        except orjson.JSONDecodeError:
            return None
        space = b" " if example.partition(b'":')[2].startswith(b" ") else b""
        return self._of_pieces(tuple(self._pieces(record, space)))

    def _pieces(
        self, record: dict[str, Any], space: bytes, node: int = 0, depth: int = 1
    ) -> Iterator[bytes | _Value]:
        """An object's literal text and values. An inner one is opened if some of it is wanted."""
        yield b"{"
        for number, (name, value) in enumerate(record.items()):
            yield (b"," + space if number else b"") + orjson.dumps(name) + b":" + space
            member, is_text = (
                self._members.get((node, name.encode())),
                isinstance(value, str | None),
            )
            if member is None:
                yield _Value(0, 0, depth, is_text)
            elif member.node < 0 and not member.slots:
                yield _Value(0, 0, depth, is_text, member.has_pairs)
            elif isinstance(value, dict) and not member.slots and depth < DEEPEST_EXAMPLE:
                yield from self._pieces(value, space, member.node, depth + 1)
            else:
                # At the greatest depth, an object or an array does not fit.
                yield _Value(member.slots, member.rank, DEEPEST_JSON, is_text)
        yield b"}"

    def _work_out(self, pieces: tuple[bytes | _Value, ...] | None) -> Shape | None:
        program = self._program
        if program.lenient or program.delimiter or program.trusted or program.joins_time:
            return None
        if program.main and program.main.steps[0].literal.startswith(b"{"):
            return None
        try:
            return _of_line(program) if pieces is None else _of_json(program, pieces)
        except _Shapeless:
            return None


class _Shapeless(Exception):
    """Only the general scanner can read such records."""


def _of_line(program: Program) -> Shape:
    if not (pattern := program.main):
        raise _Shapeless
    for step in pattern.steps:
        is_encoded = step.slots and step.escape not in (Escape.VERBATIM, Escape.BACKSLASHES)
        has_usual_end = step.blank <= ord(" ") or step.literal.startswith(bytes([step.blank]))
        is_one_word = step.reach == Reach.QUOTED or (has_usual_end and not step.blanks)
        is_padded = step.padded and step.check != Check.FILLED
        if is_encoded or is_padded or not is_one_word:
            raise _Shapeless
    if any(len(step.literal) <= (step.reach == Reach.QUOTED) for step in pattern.steps[:-1]):
        raise _Shapeless
    # An unusual field is for the general scanner to judge.
    parts = [Part(replace(step, check=step.usual or step.check)) for step in pattern.steps]
    parts = _with_columns(parts, [0] * len(parts), program)
    least = max((pattern.needed, *(number for number, part in enumerate(parts) if part.needed)))
    parts = [replace(part, may_end=number >= least) for number, part in enumerate(parts)]
    # No envelope has a dash for its second word.
    may_be_enveloped = program.is_given and not pattern.steps[0].literal.startswith(b" - ")
    return Shape(tuple(parts), False, pattern.absolute, may_be_enveloped)


def _of_json(program: Program, pieces: Sequence[bytes | _Value]) -> Shape:
    values = [piece for piece in pieces if isinstance(piece, _Value)]
    may_be_envelope = not program.complete and any(v.slots >> Slot.MESSAGE & 1 for v in values)
    if not values or not program.takes_objects or may_be_envelope:
        raise _Shapeless
    # No literal holds a zero byte, which JSON escapes.
    opening, *literals = b"".join(p if isinstance(p, bytes) else b"\0" for p in pieces).split(b"\0")
    parts = [
        Part(_json_step(value, literal), has_pairs=value.has_pairs, depth=value.depth)
        for value, literal in zip(values, literals, strict=True)
    ]
    parts = _with_columns(parts, [value.rank for value in values], program)
    return Shape((Part(Step(literal=opening)), *parts), is_json=True)


def _json_step(value: _Value, after: bytes) -> Step:
    if value.is_text:
        return Step(literal=b'"' + after, reach=Reach.QUOTED, slots=value.slots)
    return Step(literal=after, slots=value.slots)


def _with_columns(parts: list[Part], ranks: Sequence[int], program: Program) -> list[Part]:
    def holding(*slots: int) -> list[int]:
        return [n for n, part in enumerate(parts) if any(part.step.slots >> s & 1 for s in slots)]

    for column, output in enumerate(program.outputs):
        if output.kind == Kind.MARKS:
            # The short cut takes only amounts with nothing around them.
            continue
        given = [slot for slot in output.slots if holding(slot)]
        requests = holding(Slot.REQUEST) if {Slot.PATH, Slot.METHOD} & set(output.slots) else []
        is_needed = output.required and not output.nullable
        if not (given or requests or is_needed or output.addresses):
            continue
        from_request = not given and output.slots == (Slot.PATH,)
        rivals = requests if from_request else holding(*given)
        if not rivals or len(given) > 1 or not _is_one_value(output, bool(holding(Slot.QUERY))):
            raise _Shapeless
        # The scanner takes the best name, and of equals the last.
        best = min(reversed(rivals), key=ranks.__getitem__)
        if parts[best].column >= 0:
            raise _Shapeless
        # Where this value is missing, another could stand in.
        is_needed |= len(rivals) > 1 or bool(given and requests)
        step = parts[best].step
        is_host = output.kind == Kind.KEY and bool(output.addresses) and step.check in _CLIENTS
        if is_host:
            # The short cut takes only a key that is one plain address or name.
            reach = Reach.WORD if step.reach == Reach.WORDS else step.reach
            step = replace(step, check=Check.ANYTHING, reach=reach)
        parts[best] = replace(
            parts[best],
            step=step,
            column=column,
            needed=is_needed,
            is_request=from_request,
            is_host=is_host,
        )
    return parts


def _is_one_value(output: OutputColumn, has_query: bool) -> bool:
    if output.kind == Kind.SORTABLE or (has_query and {Slot.PATH, Slot.QUERY} & set(output.slots)):
        return False
    return len(output.slots) == 1 if output.kind == Kind.KEY else not output.addresses
