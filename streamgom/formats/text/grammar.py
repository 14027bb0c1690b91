"""Tells the scanner where a layout keeps the wanted fields."""

from collections import defaultdict
from dataclasses import replace
from functools import reduce
from itertools import combinations
from operator import or_

from streamgom.formats import names
from streamgom.formats.layout import PADDED_GAPS, TABLE_DELIMITERS, Layout
from streamgom.formats.scan._scan import Role, Slot
from streamgom.formats.scan.program import LOOKS, Member, Pattern, Program, Step
from streamgom.formats.text.patterns import is_given, patterns_of
from streamgom.formats.text.templates import through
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
#: In a Combined line, the later field that shows whether a field is where it should be.
_WITNESSES = {"request": "status", "status": "bytes", "referrer": "user_agent"}


def compile_program(layout: Layout, wanted: Wanted) -> Program:
    program = wanted.program(layout)
    if layout.is_table:
        return _for_table(program, layout, wanted)
    patterns = patterns_of(layout, set(wanted.slots))
    settings, slots = wanted.settings, slots_by_name(wanted)
    is_custom = settings.key and settings.time and not settings.envelope
    keys = wanted.mask(wanted.key[0]) if wanted.default_key is None else 0
    program = replace(
        program,
        patterns=tuple(_bind(pattern, slots) for pattern in patterns),
        is_given=is_given(layout),
        members=_members(wanted),
        takes_objects=layout.format in ("auto", "json", "logfmt"),
        complete=wanted.mask(*wanted.key, *wanted.time) if is_custom else 0,
        keys=keys,
        # Where both are derived, any wanted field marks an event.
        time_slots=wanted.mask(*wanted.time) or (0 if keys else wanted.mask(*wanted.slots)),
        inherited=wanted.mask(*(set(wanted.slots) - set(_NOT_INHERITED))),
        batch_names=tuple(name.encode() for name in names.BATCHES),
    )
    if (main := program.main) and main.time_format and not layout.time_format:
        program = replace(program, times=time_rule(main.time_format, settings.timezone))
    # A pasted format that writes JSON reads only its own lines.
    is_braced = main and main.steps[0].literal.startswith(b"{")
    return replace(program, batch_names=()) if is_braced else program


def slots_by_name(wanted: Wanted) -> dict[str, int]:
    """For each plain name of a step, the slots that it fills. Any name for the client means it."""
    masks: dict[str, int] = defaultdict(int)
    for source, slot in wanted.slots.items():
        masks[plain(source)] |= 1 << slot
        masks["client"] |= names.is_client(source) << slot
    return dict(masks)


def slots_of(step: Step, by_name: dict[str, int]) -> int:
    return reduce(or_, (by_name.get(plain(name), 0) for name in step.names), 0)


def message_names(wanted: Wanted) -> tuple[str, ...]:
    envelope = wanted.settings.envelope
    return (envelope,) if envelope else names.ALIASES["message"]


def _for_table(program: Program, layout: Layout, wanted: Wanted) -> Program:
    columns = layout.columns or tuple(str(n + 1) for n in range(MOST_UNNAMED_COLUMNS))
    found = wanted.find_columns(columns)
    if lacking := wanted.lacking(list(found)):
        error = wanted.missing_error(lacking[0], layout.columns or ("1", "2", "3"), "column")
        raise error if layout.columns else type(error)(f"{error}, unless `columns` names them")
    cells = [0] * len(columns)
    for source, column in found.items():
        cells[column] |= wanted.mask(source)
    given = None if layout.format in PADDED_GAPS else layout.delimiter
    delimiter = given or TABLE_DELIMITERS[layout.format]
    header = "" if all(name.isdecimal() for name in columns) else "".join(columns)
    for ignored in (" ", '"', delimiter):
        header = header.replace(ignored, "")
    return replace(
        program,
        delimiter=ord(delimiter),
        gap=PADDED_GAPS.get(layout.format, 0),
        counted=bool(layout.columns),
        cells=tuple(cells),
        header=header.encode(),
    )


def _bind(pattern: Pattern, slots: dict[str, int]) -> Pattern:
    """Give the steps their slots, and drop those after the last that matters."""
    is_around = pattern.role in (Role.ENVELOPE, Role.PREFIX)
    by_name = slots | {"message": 1 << Slot.MESSAGE} if is_around else slots
    steps = []
    for step in pattern.steps:
        mask = slots_of(step, by_name)
        steps.append(replace(step, slots=mask) if mask else step)
    looks = {name: step.slots for step in steps for name in step.names if name in LOOKS}
    least = pattern.needed
    for field, witness in _WITNESSES.items() if pattern.time_step else ():
        least = max(least, through(steps, witness)) if looks.get(field) else least
    while len(steps) > least and not steps[-1].slots:
        steps.pop()
    return replace(pattern, steps=tuple(steps), looks=tuple(looks.get(name, 0) for name in LOOKS))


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
    pair_lists = [tuple(name.split(".")) for name in names.PAIR_LISTS]
    leaves = dict.fromkeys(pair_lists, (0, 0, False)) | leaves
    nodes: dict[tuple[str, ...], int] = {(): 0}
    for path in leaves:
        for length in range(1, len(path)):
            nodes.setdefault(path[:length], len(nodes))
    members = {}
    for path in leaves:
        for start, stop in combinations(range(len(path) + 1), 2):
            parent, name = nodes[path[:start]], ".".join(path[start:stop]).encode()
            leaf = leaves.get(path[:stop], (0, 0, False))
            node, has_pairs = nodes.get(path[:stop], -1), path[:stop] in pair_lists
            members[parent, name] = Member(parent, name, node, *leaf, has_pairs)
    return tuple(members.values())
