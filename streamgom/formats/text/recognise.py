"""Finds a text file's layout from a sample: lines, JSON objects, a W3C log or a table.

Each line shows its own format to the scanner. What has to be found here is only what a line cannot
show: where records end, and what a header calls their columns.
"""

import codecs
import csv
import re
from collections import Counter
from dataclasses import dataclass, replace

import numpy as np
import pyarrow as pa

from streamgom.formats.decoders import text_decoder
from streamgom.formats.layout import Layout
from streamgom.formats.scan._scan import Outcome
from streamgom.formats.text.blocks import Framing
from streamgom.formats.wanted import Wanted

DELIMITERS = (",", "\t", ";", "|")
#: How many lines are looked at for a table's header and shape.
_TABLE_LINES = 200
_FIELDS_LINE = re.compile(rb"(?:\A\xef\xbb\xbf|^|(?<=\r))(#Fields:[^\r\n]*)\s*([^\r\n]*)", re.M)
#: An array of objects, or an object that goes on past its first line.
_OBJECTS = re.compile(rb'\s*(?:\[\s*\{|\{\s*?[\r\n]\s*")')
_SHAPELESS = (Outcome.UNKNOWN_FORMAT, Outcome.BROKEN_JSON, Outcome.FOREIGN_MESSAGE)


@dataclass(frozen=True)
class _Row:
    cells: tuple[str, ...]
    start: int
    stop: int


def recognise(sample: bytes, is_whole: bool, wanted: Wanted) -> tuple[Layout, Framing]:
    layout = Layout.of(wanted.settings)
    framing = Framing(ord("\r" if b"\r" in sample and b"\n" not in sample else "\n"))
    if layout.format in ("auto", "w3c") and (fields := _FIELDS_LINE.search(sample)):
        delimiter = layout.delimiter or ("\t" if b"\t" in fields[2] else " ")
        return w3c_layout(fields[1], layout, delimiter), framing
    if _OBJECTS.match(sample.removeprefix(codecs.BOM_UTF8)) and not layout.is_table:
        return layout, replace(framing, objects=True)
    if not layout.is_table and layout.format != "auto":
        return layout, framing

    share = 0.0 if layout.is_table else _share_of_lines(sample, is_whole, layout, framing, wanted)
    # A table may quote a few log lines, but then its header names the fields.
    table = None if share > 0.5 else _as_table(sample, layout, framing, wanted, sure=share > 0)
    return table or (layout, framing)


def w3c_layout(fields_line: bytes, layout: Layout, delimiter: str | None) -> Layout:
    columns = fields_line.removeprefix(b"#Fields:").decode(errors="backslashreplace").split()
    return replace(layout, format="w3c", columns=tuple(columns), delimiter=delimiter)


def _share_of_lines(
    sample: bytes, is_whole: bool, layout: Layout, framing: Framing, wanted: Wanted
) -> float:
    """How much of the sample has the shape of a known line format or of JSON."""
    records = framing.split(pa.py_buffer(sample), 0, is_whole).records
    scanner = text_decoder(layout, wanted).scanner
    outcomes = scanner.read(records.data, records.starts, records.ends)[1]
    outcomes = outcomes[outcomes != Outcome.NOT_A_RECORD]
    return float(np.mean(~np.isin(outcomes, _SHAPELESS))) if len(outcomes) else 0.0


def _as_table(
    sample: bytes, layout: Layout, framing: Framing, wanted: Wanted, sure: bool
) -> tuple[Layout, Framing] | None:
    """If `sure`, only a header with the wanted fields makes a table."""
    given = layout.delimiter or ("\t" if layout.format == "tsv" else None)
    tables = {each: _rows(sample, each, framing) for each in ([given] if given else DELIMITERS)}
    tables = dict(sorted(tables.items(), key=lambda table: _evenness(table[1]), reverse=True))

    def found(delimiter: str, columns: tuple[str, ...], first: int) -> tuple[Layout, Framing]:
        table = replace(layout, format="csv", delimiter=delimiter, columns=columns)
        return table, replace(framing, delimiter=ord(delimiter), columns=len(columns), first=first)

    delimiter, rows = next(iter(tables.items()))
    if layout.columns:
        return found(delimiter, layout.columns, 0)
    if not (wanted.settings.key and wanted.key[0].isdecimal()):
        for each, candidates in tables.items():
            for row in candidates:
                if len(row.cells) > 1 and not wanted.lacking(list(wanted.find_columns(row.cells))):
                    return found(each, row.cells, row.stop)

    share, width = _evenness(rows)
    if not rows or not (layout.is_table or (share > 0.6 and not sure)):
        return None
    # With no header that fits, the first whole row gives the columns: for use, or for an error.
    # A header is whole without the empty cells that trail every row.
    used = (n for row in rows if len(row.cells) == width for n, c in enumerate(row.cells, 1) if c)
    whole = range(max(used, default=width), width + 1)
    row = next((row for row in rows if len(row.cells) in whole and all(row.cells[:2])), rows[0])
    if any(cell[:1].isdigit() for cell in row.cells):
        return found(delimiter, tuple(str(number + 1) for number in range(width)), row.start)
    return found(delimiter, row.cells, row.stop)


def _rows(sample: bytes, delimiter: str, framing: Framing) -> list[_Row]:
    """The first rows that are not empty."""
    framing = replace(framing, delimiter=ord(delimiter), columns=len(sample))
    records = framing.split(pa.py_buffer(sample), 0, final=True).records
    rows = []
    for start, end in zip(records.starts[:_TABLE_LINES], records.ends[:_TABLE_LINES], strict=True):
        text = sample[start:end].decode("utf-8-sig", "backslashreplace").strip("\r\n")
        try:
            cells = next(csv.reader([text], delimiter=delimiter, skipinitialspace=True), [])
        except csv.Error:
            continue
        if any(map(str.strip, cells)):
            rows.append(_Row(tuple(map(str.strip, cells)), int(start), int(end) + 1))
    return rows


def _evenness(rows: list[_Row]) -> tuple[float, int]:
    """The share of rows that have the commonest number of cells above one, and that number."""
    widths = Counter(len(row.cells) for row in rows if len(row.cells) > 1)
    width, count = max(widths.items(), key=lambda item: item[::-1], default=(1, 0))
    return round(count / max(len(rows), 1), 1), width
