"""Logs whose header names their columns: W3C's `#Fields:`, and Zeek's `#fields`."""

import re
from collections.abc import Sequence
from dataclasses import replace
from functools import cache

from streamgom.formats.layout import Layout
from streamgom.formats.names import find_column
from streamgom.formats.scan._scan import Check, Escape
from streamgom.formats.scan.program import Pattern, Step
from streamgom.formats.text.openings import openings_of
from streamgom.formats.text.templates import through, with_blanks, with_standard_names

IIS_TITLE = "IIS log with no #Fields line"
#: What starts a header, by format.
HEADER_MARKS = {"w3c": re.compile(rb"#[Ff](?:ields|IELDS):"), "zeek": re.compile(rb"#fields\t")}

#: What may stand before a header: a byte-order mark, or the start of an envelope.
_BEFORE_HEADER = re.compile(
    rb'(?:\xef\xbb\xbf)?(?:\S+ std(?:out|err) F |\S+ +\| |\{"(?:log|message)": ?"'
    rb"|(?:<\d+>)?(?:\d{4}-\S+|\w{3} +\d+ \S+) (?:\S+ )?\S+: )?"
)
#: A log may have several clocks. Best first.
_DATES_AND_TIMES = (("date", "time"), ("date-utc", "time-utc"), ("date-local", "time-local"))
_IIS_START = "date time s-ip cs-method cs-uri-stem cs-uri-query s-port cs-username c-ip "
_IIS_END = " sc-status sc-substatus sc-win32-status time-taken x-forwarded-for"
#: W3C logs as they come when the header is lost: title, columns, delimiter, last needed column.
_HEADERLESS = (
    (IIS_TITLE, _IIS_START + "cs(User-Agent)" + _IIS_END, " ", "sc-status"),
    (IIS_TITLE, _IIS_START + "cs(User-Agent) cs(Referer)" + _IIS_END, " ", "c-ip"),
    (
        "CloudFront log",
        "date time x-edge-location sc-bytes c-ip cs-method cs(Host) cs-uri-stem sc-status "
        "cs(Referer) cs(User-Agent) cs-uri-query cs(Cookie) x-edge-result-type x-edge-request-id "
        "x-host-header cs-protocol cs-bytes time-taken x-forwarded-for",
        "\t",
        "c-ip",
    ),
)
_CHECKS = {
    "date": Check.ISO_DATE,
    "time": Check.CLOCK,
    "s-ip": Check.ADDRESSES,
    "c-ip": Check.ADDRESSES,
    "sc-status": Check.NUMERAL,
}


def layout_from_header(sample: bytes, layout: Layout) -> Layout | None:
    for form, mark in HEADER_MARKS.items():
        if layout.format not in ("auto", form) or not mark.search(sample):
            continue
        lines = iter(sample.splitlines())
        for line in lines:
            if headed := with_header(layout, form, line):
                row = next((row for row in lines if row.strip() and not _is_remark(row)), b"")
                return replace(headed, delimiter=layout.delimiter or _delimiter(form, line, row))
    return None


def with_header(layout: Layout, form: str, line: bytes) -> Layout | None:
    """`None` if the line is no header."""
    mark = HEADER_MARKS[form].search(line)
    if not mark or not _BEFORE_HEADER.fullmatch(line[: mark.start()]):
        return None
    names = line[mark.end() :].decode(errors="backslashreplace")
    if line.startswith(b"{"):
        names = re.sub(r"\\[rnt]", " ", names.partition('"')[0])
    return replace(layout, format=form, columns=tuple(re.findall(r'[^\s,"]+', names)))


def _is_remark(line: bytes) -> bool:
    before, mark, _ = line.partition(b"#")
    return bool(mark and _BEFORE_HEADER.fullmatch(before))


def _delimiter(form: str, header: bytes, row: bytes) -> str:
    if form == "zeek" or b"\t" in row or (row.startswith(b"{") and b"\\t" in row):
        return "\t"
    return "," if re.search(rb"\w,\w", header) and b"," in row else " "


def column_patterns(layout: Layout) -> tuple[Pattern, ...]:
    if layout.format == "zeek":
        steps = _steps(layout.columns, "\t")
        steps = tuple(
            replace(s, check=Check.UNLESS_EMPTY, escape=Escape.BACKSLASHES) for s in steps
        )
        return (_pattern("Zeek log", steps),)
    title = "W3C extended log"
    delimiters = layout.delimiter or "\t "
    patterns = [_pattern(title, _steps(layout.columns, each)) for each in delimiters]
    if " " in delimiters:
        # Spaces in a row are padding if the line has a value for every column, or else empty cells.
        steps = tuple(replace(s, padded=True, check=Check.FILLED) for s in patterns[-1].steps)
        patterns.insert(0, Pattern(title, steps, len(steps)))
    return tuple(patterns)


@cache
def headerless_patterns() -> tuple[Pattern, ...]:
    patterns = []
    for title, names, delimiter, last_needed in _HEADERLESS:
        columns = names.split()
        first, *others = (
            replace(step, check=_CHECKS.get(column, step.check))
            for step, column in zip(_steps(columns, delimiter), columns, strict=True)
        )
        # Or a prefix that starts with a time would pass for the date of a line with tabs.
        steps = (replace(first, blank=ord(" ")), *others)
        needed, openings = columns.index(last_needed) + 1, openings_of(steps, has_lead=False)
        patterns.append(Pattern(title, steps, needed, openings=openings))
    return tuple(patterns)


def _pattern(title: str, steps: tuple[Step, ...]) -> Pattern:
    return Pattern(title, steps, through(steps, "date", "time", "client") or 1)


def _steps(columns: Sequence[str], delimiter: str) -> tuple[Step, ...]:
    steps = []
    for number, names in enumerate(_with_one_clock(columns), 1):
        escape = Escape.VERBATIM
        if "user_agent" in names:
            escape = Escape.PLUS_FOR_SPACE if delimiter == " " else Escape.PERCENT_ENCODED
        literal = delimiter.encode() if number < len(columns) else b""
        step = Step(names, literal, escape=escape, blank=ord(delimiter))
        # Blue Coat writes this as Apache writes its time.
        steps.append(with_blanks(step, 1) if "localtime" in names else step)
    return tuple(steps)


def _with_one_clock(columns: Sequence[str]) -> list[tuple[str, ...]]:
    """Each column's names. The standard date and time are taken from columns that go together."""
    names = with_standard_names(columns)
    for pair in _DATES_AND_TIMES:
        date, time = (find_column([name], columns) for name in pair)
        if date is not None and time is not None:
            names = [tuple(name for name in each if name not in ("date", "time")) for each in names]
            names[date] += ("date",)
            names[time] += ("time",)
            break
    return names
