"""Picks the wanted fields from a shape, as a program for the kernel."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import reduce
from operator import or_

from streamgom.formats.records._read import Meaning, Op, Program, Storage
from streamgom.formats.records.schemas import SchemaError
from streamgom.formats.records.shapes import Member, Path, Shape, names_of, steps_into, values_at
from streamgom.formats.scan._scan import Kind
from streamgom.formats.scan.program import OutputColumn
from streamgom.formats.wanted import Wanted

#: What is left of a wanted path, and the bit of its column.
_Wants = frozenset[tuple[Path, int]]

_MOST_NODES = 200_000
_TIMES = {Meaning.INSTANT: Storage.AS_INSTANT, Meaning.LOCAL: Storage.AS_LOCAL}


@dataclass
class Node:
    """A shape at one place in a record. Sets of columns are bit masks."""

    op: Op
    meaning: Meaning = Meaning.WHOLE
    size: int = 0
    scale: int = 0
    symbols: tuple[tuple[int, bytes], ...] = ()
    children: list[int] = field(default_factory=list)
    #: The columns that take its value, and with them all that take a value inside it.
    columns: int = 0
    beneath: int = 0
    #: For a map's value.
    key: bytes = b""
    #: The columns of the other fields in its `oneof`. The rest are as in `Member`.
    rivals: int = 0
    number: int = -1
    repeated: bool = False
    implicit: bool = False
    part: int = -1


def field_names(shape: Shape, wanted: Wanted) -> list[str]:
    """A shape's names, and any wanted one that leads into a map or a type that holds itself."""
    names = names_of(shape)
    found = wanted.find_columns(names)
    for source in wanted.slots:
        inside = (name for name in wanted.spellings(source) if values_at(shape, path_of(name)))
        if source not in found and (name := next(inside, None)):
            names.append(name)
    return list(dict.fromkeys(names))


def path_of(name: str) -> Path:
    return tuple(name.split("."))


def storages_for(shape: Shape, wanted: Wanted, names: Sequence[str]) -> dict[str, Storage]:
    """For each of the names that is wanted, the storage that is nearest to its use."""
    uses: dict[str, list[OutputColumn]] = {}
    for source, column in wanted.find_columns(names).items():
        outputs = (output for output in wanted.outputs if source in wanted.sources_of(output))
        uses.setdefault(names[column], []).extend(outputs)
    return {name: _storage(values_at(shape, path_of(name)), uses[name]) for name in sorted(uses)}


def _storage(values: Sequence[Shape], uses: Sequence[OutputColumn]) -> Storage:
    meanings, kinds = {value.meaning for value in values}, {use.kind for use in uses}
    if Kind.INSTANT in kinds and len(meanings) == 1 and meanings <= _TIMES.keys():
        return _TIMES[meanings.pop()]
    if meanings == {Meaning.WHOLE} and kinds <= {Kind.INTEGER, Kind.INSTANT}:
        return Storage.AS_INTEGER
    as_it_is = kinds == {Kind.TEXT} and not any(use.addresses for use in uses)
    return Storage.AS_TEXT if as_it_is else Storage.AS_BYTES


def compile_program(shape: Shape, names: Sequence[str], is_protobuf: bool) -> Program:
    """Its columns are these fields, in their order. One that the shape lacks is null."""
    binder = _Binder(is_protobuf)
    binder.bind(shape, frozenset((path_of(name), 1 << n) for n, name in enumerate(names)))
    return Program(binder.nodes, is_protobuf)


class _Binder:
    def __init__(self, is_protobuf: bool) -> None:
        self.nodes: list[Node] = []
        self._is_protobuf = is_protobuf
        self._unwanted: dict[Shape, int] = {}
        self._open: list[tuple[Shape, _Wants]] = []

    def bind(self, shape: Shape, wants: _Wants) -> int:
        """Gives the number of the shape's node."""
        wants = frozenset(want for want in wants if values_at(shape, want[0]))
        # A list of itself stands for its first element only once, or there would be no end.
        wants = wants if self._open.count((shape, wants)) < 2 else frozenset()
        if not wants and not self._is_protobuf and shape in self._unwanted:
            return self._unwanted[shape]
        number = self._add(Node(shape.op, shape.meaning, shape.size, shape.scale, shape.symbols))
        if not wants:
            self._unwanted[shape] = number
        node = self.nodes[number]
        node.beneath = reduce(or_, (column for _, column in wants), 0)
        node.columns = node.beneath if shape.type else 0
        self._open.append((shape, wants))
        node.children = self._children(shape, wants) if wants or not self._is_protobuf else []
        self._open.pop()
        return number

    def _add(self, node: Node) -> int:
        if len(self.nodes) == _MOST_NODES:
            raise SchemaError(f"it has more than {_MOST_NODES:,} types")
        self.nodes.append(node)
        return len(self.nodes) - 1

    def _children(self, shape: Shape, wants: _Wants) -> list[int]:
        if shape.op == Op.MAP:
            return self._entries(shape, wants)
        inside = {member: _inside(shape, member, wants).get("", set()) for member in shape.members}
        if self._is_protobuf:
            return self._fields(inside)
        children = [self.bind(m.shape, frozenset(inside[m])) for m in shape.members]
        if shape.op == Op.ARRAY:
            children.append(self.bind(shape.members[0].shape, frozenset()))
        return children

    def _entries(self, shape: Shape, wants: _Wants) -> list[int]:
        [member], children = shape.members, []
        for key, inside in _inside(shape, member, wants).items():
            holder = Shape(Op.RECORD, members=[member]) if self._is_protobuf else member.shape
            entry = self.nodes[self.bind(holder, frozenset(inside))]
            children.append(self._add(replace(entry, key=key.encode())))
        return children + ([] if self._is_protobuf else [self.bind(member.shape, frozenset())])

    def _fields(self, inside: Mapping[Member, set[tuple[Path, int]]]) -> list[int]:
        """The wanted ones and those that can take a wanted one's place, by their numbers."""
        oneofs = {member.oneof for member, wants in inside.items() if wants and member.oneof}
        numbers = {
            member: self.bind(member.shape, frozenset(wants))
            for member, wants in sorted(inside.items(), key=lambda item: item[0].number)
            if wants or member.oneof in oneofs
        }
        for member, number in numbers.items():
            node = self.nodes[number]
            node.number, node.part = member.number, member.part
            node.repeated, node.implicit = member.repeated, member.implicit
            for other, rival in numbers.items() if member.oneof else ():
                if other is not member and other.oneof == member.oneof:
                    node.rivals |= self.nodes[rival].beneath
        return list(numbers.values())


def _inside(holder: Shape, member: Member, wants: _Wants) -> dict[str, set[tuple[Path, int]]]:
    """What is wanted inside a member: under each key of a map, or else under no key."""
    found: dict[str, set[tuple[Path, int]]] = {}
    for path, column in sorted(wants):
        for key, rest in steps_into(holder, member, path):
            if values_at(member.shape, rest):
                found.setdefault(key, set()).add((rest, column))
    return found
