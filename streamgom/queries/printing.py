"""Results as a table for a terminal, as JSON lines or as CSV. Users' text stays text in each."""

from collections.abc import Iterable
from typing import TYPE_CHECKING, BinaryIO

import pyarrow as pa
import pyarrow.compute as pc

from streamgom.model.text import visible
from streamgom.sink import payload, plain

if TYPE_CHECKING:
    from rich.console import Console, RenderableType

_WIDEST_CELL = 48
_GAP = 2
#: What a spreadsheet would run, unless it is a plain number.
_FORMULA = r"^[=+\-@\t\r\n]"
_NUMBER = r"^[+\-]?[0-9]*\.?[0-9]*$"
#: Sessions have these whatever their input, and only a web log fills them.
_WEB_COLUMNS = ["bytes", "errors", "entry_page", "exit_page", "referrer", "user_agent"]


def write_json(batches: Iterable[pa.RecordBatch], file: BinaryIO) -> None:
    for rows in filter(len, batches):
        written = payload.encode(_trim_decimals(rows), versioned=False)
        # JSON allows these control characters as they are, but terminals obey them.
        if pc.any(pc.match_substring_regex(written, r"[\x7f-\x9f]")).as_py():
            for code in range(0x7F, 0xA0):
                written = pc.replace_substring(written, chr(code), f"\\u{code:04x}")
        file.write(payload.lines(written))


def write_csv(batches: Iterable[pa.RecordBatch], file: BinaryIO) -> None:
    """Lists are JSON. Text that a spreadsheet would take for a formula gets a `'` in front."""
    from pyarrow import csv

    for number, rows in enumerate(batches):
        columns = [_defused(_flat(column)) for column in _trim_decimals(rows).columns]
        options = csv.WriteOptions(include_header=not number)
        written = pa.BufferOutputStream()
        csv.write_csv(pa.record_batch(columns, rows.schema.names), written, options)
        data = written.getvalue()
        file.write(_for_terminal(data) if file.isatty() else data)


def print_table(
    rows: pa.Table | pa.RecordBatch,
    console: "Console",
    every_column: bool = False,
    chosen: bool = False,
) -> list[str]:
    """Unless `every_column`, show the columns that fit, and return the names of the others.

    Web columns that are all empty are left out, unless the user has `chosen` the columns.
    """
    from rich.cells import cell_len
    from rich.table import Table
    from rich.text import Text

    rows = plain.one_batch(rows) if chosen else _without_empty_web_columns(plain.one_batch(rows))
    trimmed = _trim_decimals(rows)
    names = rows.schema.names if every_column else _by_interest(rows)
    cells = {name: _cells(trimmed[name], name == "key" or every_column) for name in names}
    shown: list[str] = []
    room = console.width + _GAP
    for name in names:
        width = max(map(cell_len, [visible(name), *cells[name]])) + _GAP
        if every_column or width <= room or not shown:
            shown.append(name)
            room -= width
    if not every_column:
        shown = [name for name in rows.schema.names if name in shown]
    table = Table(box=None, pad_edge=False, header_style="bold")
    for name in shown:
        kind = rows[name].type
        numeric = (
            pa.types.is_integer(kind) or pa.types.is_floating(kind) or pa.types.is_decimal(kind)
        )
        table.add_column(
            Text(visible(name)), justify="right" if numeric else "left", overflow="fold"
        )
    for row in zip(*(cells[name] for name in shown), strict=True):
        table.add_row(*map(Text, row))
    print(rendered(table, console), file=console.file)
    return [name for name in rows.schema.names if name not in shown]


def rendered(part: "RenderableType", console: "Console", width: int | None = None) -> str:
    """Left to print by itself, Rich pads each line, and exits with 1 when a pipe closes."""
    with console.capture() as captured:
        console.print(part, width=width)
    return "\n".join(line.rstrip() for line in captured.get().splitlines())


def _without_empty_web_columns(rows: pa.RecordBatch) -> pa.RecordBatch:
    empty = {name for name in rows.schema.names if rows[name].null_count == len(rows)}
    return rows.drop_columns(_WEB_COLUMNS) if empty.issuperset(_WEB_COLUMNS) else rows


def _trim_decimals(rows: pa.RecordBatch) -> pa.RecordBatch:
    """As text with no zeros at its end, where a column's scale says nothing about its values."""

    def trim(array: pa.Array, kind: pa.DataType) -> pa.Array:
        if not pa.types.is_decimal(kind) or kind.scale <= 0:
            return array
        return pc.ascii_rtrim(pc.ascii_rtrim(payload.to_json_type(array, kind), "0"), ".")

    for number, field in enumerate(rows.schema):
        if (field.metadata or {}).get(b"decimals") == b"any":
            rows = rows.set_column(number, field.name, plain.simplify(rows.column(number), trim))
    return rows


def _by_interest(rows: pa.RecordBatch) -> list[str]:
    """A first look is better spent on the job's own columns, and on those that have values."""
    names, last = rows.schema.names, dict.fromkeys(("id", "end"), 1)
    # A key that the job repeats in a column is derived, as a flow's hash is from its hosts.
    twins = [name for name in names if "key" in names and rows[name].equals(rows["key"])]
    last |= dict.fromkeys(twins if len(twins) > 1 else (), 1)
    last |= {name: 2 for name in names if len(rows) and rows[name].null_count == len(rows)}
    return sorted(names, key=lambda name: last.get(name, 0))


def _cells(column: pa.Array, whole: bool) -> list[str]:
    texts = _flat(column).cast(pa.large_string())
    if pa.types.is_timestamp(column.type):
        texts = pc.replace_substring_regex(texts, r"^(.{10})T(.{8})(\.0+Z?|Z)?$", r"\1 \2")
        texts = pc.replace_substring_regex(texts, r"^(.{10})T(.*?)0*Z?$", r"\1 \2")
    elif pa.types.is_decimal(column.type):
        # Zeros that end every value say nothing. Two places stay, as for money.
        for _ in range(column.type.scale - 2):
            if pc.all(pc.ends_with(texts, "0")).as_py():
                texts = pc.utf8_slice_codeunits(texts, 0, -1)
    cells = [visible(cell or "") for cell in texts.to_pylist()]
    if whole:
        return cells
    return [cell if len(cell) <= _WIDEST_CELL else cell[: _WIDEST_CELL - 1] + "…" for cell in cells]


def _flat(column: pa.Array) -> pa.Array:
    simple = plain.simplify(column, payload.to_json_type)
    if not pa.types.is_nested(simple.type):
        return simple
    nothing = pa.nulls(1, pa.large_string())[0]
    return pc.if_else(simple.is_valid(), payload.encode_values(column), nothing)


def _defused(column: pa.Array) -> pa.Array:
    if not plain.is_text(column.type):
        return column
    formulas = pc.match_substring_regex(column, _FORMULA)
    if not formulas.true_count:
        return column
    formulas = pc.and_not(formulas, pc.match_substring_regex(column, _NUMBER))
    return pc.if_else(formulas, payload.join("'", column), column)


def _for_terminal(data: pa.Buffer) -> bytes:
    return "\n".join(map(visible, data.to_pybytes().decode().split("\n"))).encode()
