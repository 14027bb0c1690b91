"""The small CSV files that a config names, as people and spreadsheets save them."""

import csv
from pathlib import Path
from typing import NamedTuple

#: The likelier of two that fit equally well comes first: `a;1,5` has a decimal comma.
_DELIMITERS = "\t;,|"
#: The delimiter and the header are looked for in so many lines.
HEAD_LINES = 50


class Row(NamedTuple):
    line: int
    #: Without the spaces around each, and without the empty ones at the end.
    cells: list[str]


class Sheet(NamedTuple):
    #: Only those that are not empty.
    rows: list[Row]
    delimiter: str


def read_sheet(path: Path) -> Sheet:
    """It has at least one row. Raises `ValueError`, whose message does not name the file."""
    try:
        with path.expanduser().open(encoding="utf-8-sig", newline="") as file:
            lines = list(file)
    except OSError as error:
        raise ValueError(error.strerror) from None
    except UnicodeDecodeError:
        raise ValueError("not UTF-8 text; save it as CSV in UTF-8") from None
    if lines and lines[0].lower().startswith("sep="):  # Excel's hint
        lines[0] = ""

    def rows_parted_by(delimiter: str) -> int:
        rows = csv.reader(lines[:HEAD_LINES], delimiter=delimiter, skipinitialspace=True)
        return sum(len(cells) > 1 for cells in rows)

    try:
        delimiter = max(_DELIMITERS, key=rows_parted_by)
        rows = _rows(lines, delimiter)
    except csv.Error as error:
        raise ValueError(f"not CSV: {error}") from None
    if not rows:
        raise ValueError("the file is empty")
    return Sheet(rows, delimiter)


def _rows(lines: list[str], delimiter: str) -> list[Row]:
    # Only a quote that is never closed can swallow the empty line that is added.
    reader = csv.reader([*lines, "\n"], delimiter=delimiter, skipinitialspace=True)
    rows, line = [], 1
    for written in reader:
        if written and reader.line_num > len(lines):
            raise ValueError(f"line {line}: a quote is never closed")
        cells = [cell.strip() for cell in written]
        while cells and not cells[-1]:
            cells.pop()
        rows += [Row(line, cells)] if cells else []
        line = reader.line_num + 1
    return rows
