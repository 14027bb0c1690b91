"""Look-ups in user agents, in MaxMind-format files and in tables, once for each distinct value."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from functools import cache, cached_property, lru_cache
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from streamgom.config.base import suggest
from streamgom.config.extras import require
from streamgom.config.sheets import HEAD_LINES, read_sheet
from streamgom.errors import ConfigError
from streamgom.expressions.terms import Batch, Term, Wrong, as_text, cast
from streamgom.expressions.text import for_each_distinct, optional_strings
from streamgom.expressions.types import Type
from streamgom.model._keys import find_keys, hash_keys
from streamgom.model.arrays import as_arrow, take
from streamgom.model.names import plain

_REMEMBERED = 50_000
#: No real agent says what it is later than this, and the patterns are slow on long text.
_LONGEST_AGENT = 1000
#: Where the databases of MaxMind, DB-IP and IPinfo keep each fact.
_GEO_PATHS = {
    "country": (("country", "iso_code"), ("country_code",), ("country",)),
    "asn": (("autonomous_system_number",), ("traits", "autonomous_system_number"), ("asn",)),
}


class Lookups:
    """The files that a config names. Each is read whole when an expression first uses it."""

    def __init__(self, tables: Mapping[str, Path], geoip: Sequence[Path]) -> None:
        self._paths, self._geoip = tables, geoip
        self._tables: dict[str, _Table] = {}

    def browser(self, agent: Term) -> Term:
        return _looked_up("browser", agent, _agent_reader("user_agent"), _LONGEST_AGENT)

    def os(self, agent: Term) -> Term:
        return _looked_up("os", agent, _agent_reader("os"), _LONGEST_AGENT)

    def device(self, agent: Term) -> Term:
        return _looked_up("device", agent, _agent_reader("device"), _LONGEST_AGENT)

    def country(self, address: Term) -> Term:
        return _looked_up("country", address, self._address_reader("country"), 64)

    def asn(self, address: Term) -> Term:
        return cast(_looked_up("asn", address, self._address_reader("asn"), 64), Type.INTEGER)

    def lookup(self, name: str, key: Term, column: str) -> Term:
        """The column's text in the row whose first column is the key."""
        if name not in self._paths:
            hint = suggest(name, list(self._paths)) if self._paths else "name its file there"
            raise Wrong(f"[input.tables] has no table {name!r}; {hint}")
        if name not in self._tables:
            self._tables[name] = _Table(self._paths[name], f"input.tables.{name}", column)
        table, key = self._tables[name], as_text(key)
        values = table.column(column)
        sql = f"lookup({name}, {key.sql}, {column})"

        def compute(batch: Batch) -> pa.Array:
            return batch.note_found(sql, take(values, table.rows_of(batch.array(key))))

        return replace(Term.of(sql, Type.TEXT, compute, key), foreign=True)

    @cached_property
    def _databases(self) -> list[Any]:
        if not self._geoip:
            raise Wrong("name a MaxMind-format file, such as GeoLite2-Country.mmdb, in input.geoip")
        maxminddb = require("maxminddb", "country() or asn()")
        databases = []
        for path in self._geoip:
            try:
                # A copy in memory, as an update may overwrite the file.
                databases.append(maxminddb.open_database(path.expanduser(), maxminddb.MODE_MEMORY))
            except (OSError, ValueError, maxminddb.InvalidDatabaseError) as error:
                cause = getattr(error, "strerror", None) or "not a MaxMind-format (.mmdb) file"
                raise ConfigError(f"input.geoip: {path}: {cause}") from None
        return databases

    def _address_reader(self, fact: str) -> Callable[[str], str | None]:
        databases = [each for each in self._databases if _knows(each, fact)]
        if not databases:
            raise Wrong(f"no file of input.geoip gives the {fact} of an address; add one that does")

        @lru_cache(_REMEMBERED)
        def read(address: str) -> str | None:
            for database in databases:
                try:
                    if found := _fact_in(database.get(address), fact):
                        return found
                except ValueError:  # not an address, or of a version that the file does not cover
                    continue
            return None

        return read


def _looked_up(name: str, term: Term, read: Callable[[str], str | None], longest: int) -> Term:
    text = as_text(term)
    sql = f"{name}({text.sql})"

    def compute(batch: Batch) -> pa.Array:
        found = for_each_distinct(batch.array(text), lambda value: read(value[:longest]))
        # Most agents name no device, so there a run with none is no sign of a mistake.
        return found if name == "device" else batch.note_found(sql, found)

    return Term.of(sql, Type.TEXT, compute, text)


@cache
def _agent_reader(part: str) -> Callable[[str], str | None]:
    parse = getattr(require("ua_parser", "browser(), os() or device()"), f"parse_{part}")

    @lru_cache(_REMEMBERED)
    def read(agent: str) -> str | None:
        found = parse(agent)
        return found.family if found else None

    return read


def _fact_in(record: object, fact: str) -> str | None:
    for path in _GEO_PATHS[fact]:
        value = record
        for name in path:
            value = value.get(name) if isinstance(value, dict) else None
        if isinstance(value, str | int) and value:
            return str(value).removeprefix("AS") if fact == "asn" else str(value)
    return None


def _knows(database: Any, fact: str) -> bool:
    """A file's name for its own kind is free text, so its first networks are looked at."""
    records = (record for _, (_, record) in zip(range(1000), database, strict=False))
    return any(_fact_in(record, fact) for record in records)


class _Table:
    """A CSV or Parquet file as text, in the order of its keys' hashes."""

    def __init__(self, path: Path, setting: str, column: str) -> None:
        self._place = f"{setting}: {path}"
        try:
            table = _read_table(path, column)
            keys = table.column(0).cast(pa.string()).combine_chunks()
        except OSError as error:
            raise ConfigError(f"{self._place}: {error.strerror or error}") from None
        except (pa.ArrowException, ValueError) as error:
            raise ConfigError(f"{self._place}: {error}") from None
        rows, keys = pc.indices_nonzero(keys.is_valid()), keys.drop_null()
        counts = keys.value_counts()
        if len(counts) < len(keys):
            repeated = counts.field("values")[
                pc.index(counts.field("counts"), pc.max(counts.field("counts"))).as_py()
            ]
            raise ConfigError(
                f"{self._place}: the first column is the key, and has {repeated.as_py()!r} more "
                "than once; keep one row for each key"
            )
        hashes = hash_keys(keys)
        ranking = np.argsort(hashes)
        self._keys, self._hashes = take(keys, as_arrow(ranking)), hashes[ranking]
        self._table = table.take(rows.take(as_arrow(ranking)))

    def column(self, name: str) -> pa.Array:
        names = self._table.column_names
        loose = list(map(plain, names))
        if plain(name) not in loose:
            raise Wrong(f"the table has no column {name!r}; {suggest(name, names)}")
        column = self._table.column(
            names.index(name) if name in names else loose.index(plain(name))
        )
        try:
            return column.cast(pa.string()).combine_chunks()
        except pa.ArrowException:
            raise Wrong(f"the column {name!r} holds {column.type}, which is not text") from None

    def rows_of(self, keys: pa.Array) -> pa.Array:
        encoded = keys.dictionary_encode()
        hashes = hash_keys(encoded.dictionary)
        ranking, rows = np.argsort(hashes), np.empty(len(hashes), np.int64)
        ranked = take(encoded.dictionary, as_arrow(ranking))
        rows[ranking] = find_keys(ranked, hashes[ranking], self._keys, self._hashes)
        return take(as_arrow(rows, rows >= 0), encoded.indices)


def _read_table(path: Path, column: str) -> pa.Table:
    with path.expanduser().open("rb") as file:
        is_parquet = file.read(4) == b"PAR1"
    if is_parquet:
        import pyarrow.parquet

        return pyarrow.parquet.ParquetFile(path.expanduser()).read()
    # A title may stand above the header, which is known by the column that is asked for.
    rows, wanted = read_sheet(path).rows, plain(column)
    head = rows[:HEAD_LINES]
    headers = (row for row in head if len(row.cells) > 1 and wanted in map(plain, row.cells))
    header = next(headers, max(head, key=lambda row: len(row.cells)))
    rows, width = rows[rows.index(header) + 1 :], len(header.cells)
    if long := next((row for row in rows if len(row.cells) > width), None):
        raise ValueError(
            f"line {long.line} has more cells than the header; put a value that holds the "
            "delimiter in double quotes"
        )

    def values(place: int) -> pa.Array:
        return optional_strings(
            [cells[place] or None if place < len(cells) else None for _, cells in rows]
        )

    # A column with no name is a margin, or the row numbers that pandas writes.
    places = [place for place, name in enumerate(header.cells) if name]
    return pa.Table.from_arrays(list(map(values, places)), [header.cells[n] for n in places])
