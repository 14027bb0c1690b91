"""Finds a table's separator and header in a sample."""

import csv
import re
from collections import Counter
from dataclasses import dataclass, replace

import pyarrow as pa

from streamgom.formats.layout import PADDED_GAPS, Layout
from streamgom.formats.text.framing import Framing
from streamgom.formats.wanted import Wanted

DELIMITERS = (",", "\t", ";", "|")
#: How many lines are looked at for a table's header and shape.
_TABLE_LINES = 200
#: More than this share of a table's rows have the same number of cells.
_EVEN = 0.6
_PADDED_CELLS = {
    "padded": re.compile(r'"((?:[^"]|"")*+)"(?!\S)|(\S+)'),
    "aligned": re.compile(r'"((?:[^"]|"")*+)"(?!\S)|(\S+(?: \S+)*)'),
}
#: A comment, or the rule under a header.
_NO_PADDED_ROW = re.compile(r"#|[-=+\s]*$")
_SEPARATES = re.compile(r"[;|]|(?<!\d),|,(?!\d)")
#: JSON, logfmt, Compose's prefix, a time in brackets, or a time with words after it.
_LOG_LINE = re.compile(
    r"\s*[{\[<]|[\w.-]+=\S+ [\w.-]+=|[\w.-]+[-_]\d+ +\| [^|]*$"
    r"|[^,;|\t]*(?: \[\d[^]]*\d:\d\d| HTTP/\d)"
    r"|[^,;|\t]*\d\d:\d\d:\d\d(?:[.,]\d+)?\S* (?![AP]M\b)[^\s,;|\d+-][^\s,;|]* [^\s,;|]"
)


@dataclass(frozen=True)
class _Row:
    cells: tuple[str, ...]
    text: str
    start: int
    stop: int


def find_table(
    sample: bytes, layout: Layout, framing: Framing, wanted: Wanted, sure: bool
) -> tuple[Layout, Framing] | None:
    """If `sure`, only a header with the wanted fields makes a table."""
    tables = _readings(sample, layout, framing, wanted)

    def found(way: str, columns: tuple[str, ...], first: int) -> tuple[Layout, Framing]:
        if way in PADDED_GAPS:
            table = replace(layout, format=way, delimiter=None, columns=columns)
            return table, replace(framing, first=first)
        table = replace(layout, format="csv", delimiter=way, columns=columns)
        return table, replace(framing, delimiter=ord(way), columns=len(columns), first=first)

    way, rows = next(iter(tables.items()))
    if layout.columns:
        fitting = (each for each in tables if _evenness(tables[each])[1] == len(layout.columns))
        return found(next(fitting, way) if way in PADDED_GAPS else way, layout.columns, 0)
    if not (wanted.settings.key and wanted.key[0].isdecimal()):
        headers = [(each, _header(tables[each], wanted)) for each in tables]
        for each, header in headers:
            # Words in a sentence could pass for a padded table's header.
            if header and (
                each in DELIMITERS or each == layout.delimiter or _heads(header, tables[each])
            ):
                return found(each, header.cells, header.stop)

    share, width = _evenness(rows)
    if not rows or not (
        layout.is_table or (share > _EVEN and not sure and _is_plausible(way, rows))
    ):
        return None
    # With no header that fits, the first whole row gives the columns: for use, or for an error.
    # A header is whole without the empty cells that trail every row.
    used = (n for row in rows if len(row.cells) == width for n, c in enumerate(row.cells, 1) if c)
    whole = range(max(used, default=width), width + 1)
    row = next((row for row in rows if len(row.cells) in whole and all(row.cells[:2])), rows[0])
    if any(cell[:1].isdigit() for cell in row.cells):
        return found(way, tuple(str(number + 1) for number in range(width)), row.start)
    return found(way, row.cells, row.stop)


def _readings(
    sample: bytes, layout: Layout, framing: Framing, wanted: Wanted
) -> dict[str, list[_Row]]:
    """The first rows by each delimiter and each kind of padding, the likeliest first."""
    if layout.format in PADDED_GAPS:
        return {layout.format: _padded_rows(sample, layout.format, framing)}
    given = layout.delimiter or ("\t" if layout.format == "tsv" else None)
    tables = {each: _rows(sample, each, framing) for each in ([given] if given else DELIMITERS)}
    tables = dict(sorted(tables.items(), key=lambda table: _evenness(table[1]), reverse=True))
    if given not in (None, " "):
        return tables

    padded = {way: _padded_rows(sample, way, framing) for way in PADDED_GAPS}
    by_words, by_gaps = (_evenness(padded[way]) for way in ("padded", "aligned"))
    # If single spaces never part columns, they belong to values, as in a date and its time.
    numbers = [int(source) for source in wanted.slots if source.isdecimal()]
    wants_words = numbers and (max(numbers) > by_gaps[1] or "+" in (wanted.settings.time or ""))
    is_even = by_gaps[0] > _EVEN and by_gaps[0] >= by_words[0]
    if is_even and by_gaps != by_words and not wants_words:
        padded = dict(reversed(padded.items()))
    (way, rows), padded_rows = next(iter(tables.items())), next(iter(padded.values()))
    share, padded_share = _evenness(rows)[0], _evenness(padded_rows)[0]
    is_spaced = all("  " in row.text for row in padded_rows[len(padded_rows) // 2 :])
    if way == " ":
        is_padded = padded_share > share or (is_spaced and padded_share == share == 1)
    elif way == "," and is_spaced and not any(_SEPARATES.search(row.text) for row in padded_rows):
        # Its commas are those of numbers.
        is_padded = padded_share > _EVEN
    else:
        is_padded = share <= _EVEN < padded_share
    return padded | tables if is_padded else tables | padded


def _header(rows: list[_Row], wanted: Wanted) -> _Row | None:
    for row in rows:
        if len(row.cells) > 1 and not wanted.lacking(list(wanted.find_columns(row.cells))):
            return row
    return None


def _heads(header: _Row, rows: list[_Row]) -> bool:
    below = [len(row.cells) == len(header.cells) for row in rows if row.start > header.start]
    return not _LOG_LINE.match(header.text) and sum(below) >= _EVEN * len(below)


def _is_plausible(way: str, rows: list[_Row]) -> bool:
    """Log lines and JSON have commas and spaces too."""
    if way in PADDED_GAPS and not any("  " in row.text for row in rows):
        return False
    return 2 * sum(bool(_LOG_LINE.match(row.text)) for row in rows) <= len(rows)


def _lines(sample: bytes, framing: Framing) -> list[tuple[str, int, int]]:
    records = framing.split(pa.py_buffer(sample), 0, final=True).records
    bounds = zip(records.starts[:_TABLE_LINES].tolist(), records.ends.tolist(), strict=False)
    return [
        (sample[start:end].decode("utf-8-sig", "backslashreplace").strip("\r\n"), start, end + 1)
        for start, end in bounds
    ]


def _rows(sample: bytes, delimiter: str, framing: Framing) -> list[_Row]:
    """The first rows that are not empty."""
    rows = []
    quoted = replace(framing, delimiter=ord(delimiter), columns=len(sample))
    for text, start, stop in _lines(sample, quoted):
        try:
            skips = delimiter != " "
            cells = next(csv.reader([text], delimiter=delimiter, skipinitialspace=skips), [])
        except csv.Error:
            continue
        if any(map(str.strip, cells)):
            rows.append(_Row(tuple(map(str.strip, cells)), text, start, stop))
    return rows


def _padded_rows(sample: bytes, way: str, framing: Framing) -> list[_Row]:
    rows: list[_Row] = []
    for text, start, stop in _lines(sample, framing):
        # A header may be written as a comment.
        line = text if rows else text.removeprefix("#")
        if not _NO_PADDED_ROW.match(line):
            cells = tuple(quoted or bare for quoted, bare in _PADDED_CELLS[way].findall(line))
            rows.append(_Row(cells, text, start, stop))
    return rows


def _evenness(rows: list[_Row]) -> tuple[float, int]:
    """The share of rows that have the commonest number of cells above one, and that number."""
    widths = Counter(len(row.cells) for row in rows if len(row.cells) > 1)
    width, count = max(widths.items(), key=lambda item: item[::-1], default=(1, 0))
    return round(count / max(len(rows), 1), 1), width
