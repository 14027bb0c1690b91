"""A CSV or Parquet file for `lookup`, as text. Its first column is the key."""

import re
from pathlib import Path

import pyarrow as pa
import pyarrow.compute as pc

from streamgom.config.base import suggest
from streamgom.config.numerals import decimal_mark, marks_of, signed
from streamgom.config.sheets import HEAD_LINES, Sheet, read_sheet
from streamgom.errors import ConfigError
from streamgom.expressions.terms import Wrong
from streamgom.expressions.text import optional_strings
from streamgom.model.arrays import as_arrow, take
from streamgom.model.key_index import KeyIndex
from streamgom.model.names import plain

#: A currency's sign or code, as in `1,50 €`.
_CURRENCY = re.compile(r"[A-Z]{0,2}[$£¥\u20a0-\u20c0]|[A-Z]{3}|kr|zł|Kč|Ft")
_WITH_A_POINT = str.maketrans(",", ".", ".")


class LookupTable:
    def __init__(self, path: Path, setting: str, column: str) -> None:
        """A title may stand above a header, which is known by having the `column`."""
        self._place = f"{setting}: {path}"
        #: The rows below the header of a CSV file.
        self._sheet: Sheet | None = None
        try:
            self._table = _read_parquet(path) if _is_parquet(path) else self._read_csv(path, column)
            keys = self._table.column(0).cast(pa.string()).combine_chunks()
        except OSError as error:
            raise ConfigError(f"{self._place}: {error.strerror or error}") from None
        except (pa.ArrowException, ValueError) as error:
            raise ConfigError(f"{self._place}: {error}") from None
        self._keyed_rows, keys = pc.indices_nonzero(keys.is_valid()), keys.drop_null()
        distinct, counts = keys.value_counts().flatten()
        if len(distinct) < len(keys):
            repeated = distinct[pc.index(counts, pc.max(counts)).as_py()].as_py()
            raise ConfigError(
                f"{self._place}: the first column is the key, and has {repeated!r} more "
                "than once; keep one row for each key"
            )
        self._index = KeyIndex(keys)

    def column(self, name: str) -> pa.Array:
        """Its numbers have a decimal point, however the file writes them."""
        names = self._table.column_names
        loose = list(map(plain, names))
        if plain(name) not in loose:
            raise Wrong(f"the table has no column {name!r}; {suggest(name, names)}")
        column = self._table[names.index(name) if name in names else loose.index(plain(name))]
        try:
            texts = column.cast(pa.string()).combine_chunks()
        except pa.ArrowException:
            raise Wrong(f"the column {name!r} holds {column.type}, which is not text") from None
        try:
            texts = _with_decimal_points(texts, self._sheet) if self._sheet else texts
        except ValueError as error:
            raise ConfigError(f"{self._place}: in the column {name!r}, {error}") from None
        return texts.take(self._keyed_rows)

    def rows_of(self, keys: pa.Array) -> pa.Array:
        """Each key's row in a `column`, or null."""
        encoded = keys.dictionary_encode()
        rows = self._index.rows_of(encoded.dictionary)
        return take(as_arrow(rows, rows >= 0), encoded.indices)

    def _read_csv(self, path: Path, column: str) -> pa.Table:
        (rows, delimiter), wanted = read_sheet(path), plain(column)
        head = rows[:HEAD_LINES]
        headers = (row for row in head if len(row.cells) > 1 and wanted in map(plain, row.cells))
        header = next(headers, max(head, key=lambda row: len(row.cells)))
        rows, width = rows[rows.index(header) + 1 :], len(header.cells)
        if long := next((row for row in rows if len(row.cells) > width), None):
            raise ValueError(
                f"line {long.line} has more cells than the header; put a value that holds the "
                "delimiter in double quotes"
            )
        self._sheet = Sheet(rows, delimiter)

        def values(place: int) -> pa.Array:
            return optional_strings(
                [cells[place] or None if place < len(cells) else None for _, cells in rows]
            )

        # A column with no name is a margin, or the row numbers that pandas writes.
        places = [place for place, name in enumerate(header.cells) if name]
        return pa.Table.from_arrays(list(map(values, places)), [header.cells[n] for n in places])


def _is_parquet(path: Path) -> bool:
    with path.expanduser().open("rb") as file:
        return file.read(4) == b"PAR1"


def _read_parquet(path: Path) -> pa.Table:
    import pyarrow.parquet

    return pyarrow.parquet.ParquetFile(path.expanduser()).read()


def _with_decimal_points(texts: pa.Array, sheet: Sheet) -> pa.Array:
    """A column counts as numbers if at least half of its values are."""
    doubtful = "[.,]" if sheet.delimiter == ";" else ","
    if not pc.match_substring_regex(texts, doubtful).true_count:
        return texts
    cells = texts.to_pylist()
    bare = (signed(_CURRENCY.sub("", cell or "", count=1).strip()) for cell in cells)
    numbers = {row: number for row, number in enumerate(bare) if marks_of(number)}
    if 2 * len(numbers) < len(texts) - texts.null_count:
        return texts
    by_line = [(sheet.rows[row].line, number) for row, number in numbers.items()]
    if decimal_mark(by_line, sheet.delimiter) == ".":
        return texts
    for row in numbers:
        cells[row] = cells[row].translate(_WITH_A_POINT)
    return optional_strings(cells)
