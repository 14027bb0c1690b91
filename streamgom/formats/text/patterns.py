"""The patterns that a format tries on a line, in order."""

from dataclasses import replace
from functools import cache

from streamgom.formats.layout import Layout
from streamgom.formats.scan._scan import Check, Role
from streamgom.formats.scan.program import Pattern
from streamgom.formats.text import line_formats as known
from streamgom.formats.text.openings import openings_of
from streamgom.formats.text.pasted import as_template
from streamgom.formats.text.templates import steps_of, through, with_blanks
from streamgom.formats.text.w3c import column_patterns, headerless_patterns

GIVEN_TITLE = "the given format"

_COMBINED = ("combined", "forwarded", "vhost", "vhost-forwarded", "ident")
#: The formats of Combined's kind that each name tries.
_FAMILIES = {
    "auto": (*_COMBINED, "ingress-nginx"),
    "combined": _COMBINED,
    "common": _COMBINED,
    "vhost": ("vhost", "combined", "vhost-forwarded", "ident"),
    "ingress-nginx": ("ingress-nginx",),
}
_USUAL = {
    "status": Check.STATUS,
    "referrer": Check.REFERRER,
    "user_agent": Check.AGENT,
    "forwarded_for": Check.ADDRESSES,
    "ident": Check.NO_ADDRESS,
    "user": Check.NO_ADDRESS,
}
_LOGFMT = Pattern("logfmt", (), 0, role=Role.LOGFMT)


def is_given(layout: Layout) -> bool:
    """Whether the user or a header says where the fields are, so that any line might fit."""
    return "$" in layout.format or "%" in layout.format or bool(layout.columns)


def patterns_of(layout: Layout, wanted: set[str]) -> tuple[Pattern, ...]:
    """Envelopes come before the line formats, and what might be a prefix after them."""
    lines, form = _line_patterns(layout, wanted), layout.format
    envelopes, prefixes = _around(Role.ENVELOPE), _around(Role.PREFIX)
    first: list[Pattern] = []
    if is_given(layout) and lines and lines[0].steps[0].literal.lstrip().startswith(b"|"):
        # Such a line starts just as Compose's prefix does.
        bars = [each for each in envelopes if each.title == "Compose"]
        prefixes = [*(replace(each, role=Role.PREFIX) for each in bars), *prefixes]
        envelopes = [each for each in envelopes if each not in bars]
    elif lines and not is_given(layout) and lines[0].steps[0].check != Check.ANYTHING:
        # No line in an envelope fits it, and most lines do.
        first = [lines.pop(0)]
    lines += [_LOGFMT] if form in ("auto", "logfmt") else []
    rearranged = _combined(known.REARRANGED)
    last = [Pattern(rearranged.title, rearranged.steps, 0, role=Role.BY_LOOK)] * (form in _FAMILIES)
    return (*first, *envelopes, *lines, *prefixes, *last, _before_line("grep", known.GREP))


def _line_patterns(layout: Layout, wanted: set[str]) -> list[Pattern]:
    form = layout.format
    if "$" in form or "%" in form:
        return [_pasted(form)]
    if form in ("w3c", "zeek") and layout.columns:
        return list(column_patterns(layout))
    patterns = [_combined(known.COMBINED_FORMATS[name]) for name in _FAMILIES.get(form, ())]
    for name, formats in known.OTHER_FORMATS.items():
        used = [each for each in formats if not each.only_for or each.only_for in wanted]
        patterns += map(_compiled, used) if form in ("auto", name) else ()
    patterns += headerless_patterns() if form in ("auto", "w3c") else ()
    # ingress-nginx lines are also Combined lines, so they come first only for their own fields.
    ingress = _combined(known.COMBINED_FORMATS["ingress-nginx"])
    if ingress in patterns and wanted & _names(ingress) - _names(patterns[0]):
        patterns.sort(key=lambda each: each is not ingress)
    return patterns


def _names(pattern: Pattern) -> set[str]:
    return {name for step in pattern.steps for name in step.names}


@cache
def _compiled(form: known.LineFormat) -> Pattern:
    steps = steps_of(form.template)
    needed = through(steps, "time", "client", form.through)
    openings = openings_of(steps, has_lead=not form.template.startswith("$"))
    return Pattern(form.title, steps, needed, form.absolute, openings=openings)


@cache
def _combined(form: known.LineFormat) -> Pattern:
    pattern = _compiled(form)
    steps = list(pattern.steps)
    for name, usual in _USUAL.items():
        if number := through(steps, name):
            steps[number - 1] = replace(steps[number - 1], usual=usual)
    return replace(pattern, steps=tuple(steps), time_step=through(steps, "time"))


def _around(role: Role) -> list[Pattern]:
    table = known.ENVELOPES if role == Role.ENVELOPE else known.PREFIXES
    return [_before_line(title, each, role) for title in table for each in table[title]]


@cache
def _before_line(title: str, template: str, role: Role = Role.PREFIX) -> Pattern:
    steps = steps_of(template)
    openings = openings_of(steps, has_lead=not template.startswith("$"))
    return Pattern(title, steps, len(steps), role=role, openings=openings)


def _pasted(form: str) -> Pattern:
    template, time_format = as_template(form)
    steps = list(steps_of(template))
    if time_format:
        steps = [
            with_blanks(step, time_format.count(" ")) if "time" in step.names else step
            for step in steps
        ]
    if not any("client" in step.names for step in steps):
        steps = [
            replace(step, names=(*step.names, "client")) if "forwarded_for" in step.names else step
            for step in steps
        ]
    needed = through(steps, "time", "client") or len(steps)
    return Pattern(GIVEN_TITLE, tuple(steps), needed, time_format=time_format)
