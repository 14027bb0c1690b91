"""Look-ups in user agents, in MaxMind-format files and in tables, once for each distinct value."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from functools import cache, cached_property, lru_cache
from pathlib import Path
from typing import Any

import pyarrow as pa

from streamgom.config.base import suggest
from streamgom.config.extras import require
from streamgom.errors import ConfigError
from streamgom.expressions.tables import LookupTable
from streamgom.expressions.terms import InputBatch, Term, Wrong, as_text, cast
from streamgom.expressions.text import for_each_distinct
from streamgom.expressions.types import Type
from streamgom.model.arrays import take

_REMEMBERED = 50_000
#: No real agent says what it is later than this, and the patterns are slow on long text.
_LONGEST_AGENT = 1000
_LONGEST_ADDRESS = 64
#: Where the databases of MaxMind, DB-IP and IPinfo keep each fact.
_GEO_PATHS = {
    "country": (("country", "iso_code"), ("country_code",), ("country",)),
    "asn": (("autonomous_system_number",), ("traits", "autonomous_system_number"), ("asn",)),
}


class Lookups:
    """The files that a config names. Each is read whole when an expression first uses it."""

    def __init__(self, tables: Mapping[str, Path], geoip: Sequence[Path]) -> None:
        self._paths, self._geoip = tables, geoip
        self._tables: dict[str, LookupTable] = {}

    def browser(self, agent: Term) -> Term:
        return _looked_up("browser", agent, _agent_reader("user_agent"), _LONGEST_AGENT)

    def os(self, agent: Term) -> Term:
        return _looked_up("os", agent, _agent_reader("os"), _LONGEST_AGENT)

    def device(self, agent: Term) -> Term:
        return _looked_up("device", agent, _agent_reader("device"), _LONGEST_AGENT)

    def country(self, address: Term) -> Term:
        return _looked_up("country", address, self._address_reader("country"), _LONGEST_ADDRESS)

    def asn(self, address: Term) -> Term:
        found = _looked_up("asn", address, self._address_reader("asn"), _LONGEST_ADDRESS)
        return cast(found, Type.INTEGER)

    def lookup(self, name: str, key: Term, column: str) -> Term:
        """The column's text in the row whose first column is the key."""
        if name not in self._paths:
            hint = suggest(name, list(self._paths)) if self._paths else "name its file there"
            raise Wrong(f"[input.tables] has no table {name!r}; {hint}")
        if name not in self._tables:
            self._tables[name] = LookupTable(self._paths[name], f"input.tables.{name}", column)
        table, key = self._tables[name], as_text(key)
        values = table.column(column)
        sql = f"lookup({name}, {key.sql}, {column})"

        def compute(batch: InputBatch) -> pa.Array:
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

    def compute(batch: InputBatch) -> pa.Array:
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
