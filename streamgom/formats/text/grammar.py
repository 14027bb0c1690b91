"""Tells the scanner where a layout keeps the wanted fields."""

from dataclasses import replace
from itertools import combinations

from streamgom.formats import names
from streamgom.formats.layout import TABLE_DELIMITERS, Layout
from streamgom.formats.scan._scan import Slot
from streamgom.formats.scan.program import Member, Pattern, Program, Step
from streamgom.formats.text.patterns import patterns_of, prefix_patterns
from streamgom.formats.times import time_rule
from streamgom.formats.wanted import Wanted
from streamgom.model.names import plain

#: How many columns a table may have when nothing tells their number.
MOST_UNNAMED_COLUMNS = 512
#: In an envelope these names mean something else, such as the path of the log file.
_NOT_INHERITED = (
    *("client", "peer", "forwarded_for", "request", "method", "path", "query"),
    *("status", "bytes", "referrer", "user_agent"),
)


def compile_program(layout: Layout, wanted: Wanted) -> Program:
    program = wanted.program(layout)
    if layout.is_table:
        return _for_table(program, layout, wanted)
    patterns = patterns_of(layout.format, layout.columns, layout.delimiter)
    if patterns and patterns[0].time_format and not layout.time_format:
        program = replace(program, times=time_rule(patterns[0].time_format))
    # ingress-nginx lines are also Combined lines, so they come first only for their own fields.
    own = set(wanted.slots) - set(names.ALIASES) - {"peer"}
    if any(
        "ingress" in each.title and own & _names(each) - _names(patterns[0]) for each in patterns
    ):
        patterns = tuple(sorted(patterns, key=lambda each: "ingress" not in each.title))
    settings = wanted.settings
    is_custom = settings.key and settings.time and not settings.envelope
    return replace(
        program,
        patterns=tuple(_bind(pattern, wanted, {}) for pattern in patterns),
        prefixes=tuple(
            _bind(each, wanted, {"message": Slot.MESSAGE}) for each in prefix_patterns()
        ),
        members=_members(wanted),
        takes_objects=layout.format in ("auto", "json"),
        complete=wanted.mask(*wanted.key, *wanted.time) if is_custom else 0,
        keys=wanted.mask(wanted.key[0]),
        inherited=wanted.mask(*(set(wanted.slots) - set(_NOT_INHERITED))),
    )


def reads(step: Step, source: str) -> bool:
    """Whether this step reads the field that the user means."""
    if "client" in step.names and names.is_client(source):
        return True
    return plain(source) in map(plain, step.names)


def message_names(wanted: Wanted) -> tuple[str, ...]:
    envelope = wanted.settings.envelope
    return (envelope,) if envelope else names.ALIASES["message"]


def _names(pattern: Pattern) -> set[str]:
    return {name for step in pattern.steps for name in step.names}


def _for_table(program: Program, layout: Layout, wanted: Wanted) -> Program:
    columns = layout.columns or tuple(str(n + 1) for n in range(MOST_UNNAMED_COLUMNS))
    found = wanted.find_columns(columns)
    if lacking := wanted.lacking(list(found)):
        error = wanted.missing_error(lacking[0], layout.columns or ("1", "2", "3"), "column")
        raise error if layout.columns else type(error)(f"{error}, unless `columns` names them")
    cells = [0] * len(columns)
    for source, column in found.items():
        cells[column] |= wanted.mask(source)
    delimiter = layout.delimiter or TABLE_DELIMITERS[layout.format]
    header = "" if all(name.isdecimal() for name in columns) else "".join(columns)
    for ignored in (" ", '"', delimiter):
        header = header.replace(ignored, "")
    return replace(program, delimiter=ord(delimiter), cells=tuple(cells), header=header.encode())


def _bind(pattern: Pattern, wanted: Wanted, own_slots: dict[str, int]) -> Pattern:
    """Give the steps their slots, and drop those after the last that matters."""
    slots = wanted.slots | own_slots
    steps = [
        replace(step, slots=sum({1 << slots[source] for source in slots if reads(step, source)}))
        for step in pattern.steps
    ]
    while len(steps) > pattern.needed and not steps[-1].slots:
        steps.pop()
    return replace(pattern, steps=tuple(steps))


def _members(wanted: Wanted) -> tuple[Member, ...]:
    """A dotted path leads through nested objects, or names with dots in them, or both."""
    # By path: its slots, the worst of its ranks, and whether it is a standard field.
    leaves: dict[tuple[str, ...], tuple[int, int, bool]] = {}
    sought = [(wanted.spellings(source), slot) for source, slot in wanted.slots.items()]
    for spellings, slot in [*sought, (message_names(wanted), Slot.MESSAGE)]:
        for rank, spelling in enumerate(spellings):
            path = tuple(spelling.split("."))
            slots, known_rank, is_standard = leaves.get(path, (0, 0, False))
            leaves[path] = (
                slots | 1 << slot,
                max(rank, known_rank),
                is_standard or len(spellings) > 1,
            )
    nodes: dict[tuple[str, ...], int] = {(): 0}
    for path in leaves:
        for length in range(1, len(path)):
            nodes.setdefault(path[:length], len(nodes))
    members = {}
    for path in leaves:
        for start, stop in combinations(range(len(path) + 1), 2):
            parent, name = nodes[path[:start]], ".".join(path[start:stop]).encode()
            leaf = leaves.get(path[:stop], (0, 0, False))
            members[parent, name] = Member(parent, name, nodes.get(path[:stop], -1), *leaf)
    return tuple(members.values())
