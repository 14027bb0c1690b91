"""A schema of either format as one kind of graph, and the dotted names of its values."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from itertools import islice

import pyarrow as pa

from streamgom.formats.records._read import Meaning, Op

Path = tuple[str, ...]

#: Only their kinds count: values reach expressions as text.
DECIMAL = pa.decimal128(38, 9)
INSTANT, LOCAL = pa.timestamp("us", "UTC"), pa.timestamp("us")
_NUMBERS = (
    ((pa.types.is_signed_integer,), pa.int64()),
    ((pa.types.is_integer, pa.types.is_decimal), DECIMAL),
    ((pa.types.is_integer, pa.types.is_decimal, pa.types.is_floating), pa.float64()),
)
#: A schema whose types are used again and again has more names than could be listed.
_MOST_NAMES_TRIED = 20_000


@dataclass(eq=False)
class Shape:
    """A type. It may hold itself."""

    op: Op
    meaning: Meaning = Meaning.WHOLE
    #: Set if it is one value, which a column can hold.
    type: pa.DataType | None = None
    #: Bytes, if they are fixed. A Protobuf map has the `Op` of its keys here, and their meaning.
    size: int = 0
    scale: int = 0
    symbols: tuple[tuple[int, bytes], ...] = ()
    members: list["Member"] = field(default_factory=list)


@dataclass(frozen=True, eq=False)
class Member:
    """A field, a branch, or what an array or a map holds."""

    shape: Shape
    #: Its own, and then its aliases. With none, it stands for what holds it.
    names: tuple[str, ...] = ()
    #: The rest is Protobuf's.
    number: int = -1
    repeated: bool = False
    #: Its zero is not sent.
    implicit: bool = False
    oneof: str | None = None
    #: Which number it gives to a message that is one value, as a timestamp is.
    part: int = -1


def as_record(shape: Shape) -> Shape:
    """A schema that is one bare value has the field `value`."""
    return Shape(Op.RECORD, members=[Member(shape, ("value",))]) if values_at(shape, ()) else shape


def names_of(shape: Shape) -> list[str]:
    """Without those inside a map, or inside a type that holds itself."""

    def walk(shape: Shape, path: Path, around: frozenset[Shape]) -> Iterator[str]:
        yield ".".join(path) if shape.type else ""
        if not (shape.type or shape.op == Op.MAP or shape in around):
            for member in shape.members:
                steps: list[Path] = [(name,) for name in member.names]
                for step in steps or [()]:
                    yield from walk(member.shape, (*path, *step), around | {shape})

    tried = islice(walk(shape, (), frozenset()), _MOST_NAMES_TRIED)
    return list(dict.fromkeys(filter(None, tried)))


def values_at(shape: Shape, path: Path) -> list[Shape]:
    """What a path can lead to. There are several where it goes through a union."""
    seen, waiting, found = {(shape, path)}, [(shape, path)], []
    for holder, rest in waiting:
        if holder.type:
            found += [] if rest else [holder]
            continue
        for member in holder.members:
            for _, further in steps_into(holder, member, rest):
                if (member.shape, further) not in seen:
                    seen.add((member.shape, further))
                    waiting.append((member.shape, further))
    return found


def steps_into(holder: Shape, member: Member, path: Path) -> list[tuple[str, Path]]:
    """Each way in which a path goes on inside the member. A map's key may have dots in it."""
    if holder.op == Op.MAP:
        return [(".".join(path[:cut]), path[cut:]) for cut in range(1, len(path) + 1)]
    if not member.names:
        return [("", path)]
    return [("", path[1:])] if path and path[0] in member.names else []


def type_of(values: Sequence[Shape]) -> pa.DataType:
    """One that holds them all."""
    types = {value.type for value in values}
    if len(types) == 1:
        return types.pop()
    for tests, widest in _NUMBERS:
        if types and all(any(test(each) for test in tests) for each in types):
            return widest
    return pa.string()
