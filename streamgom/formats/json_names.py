"""The names of the fields that JSON records have."""

from collections.abc import Iterable, Iterator
from contextlib import suppress

import orjson


def json_names(records: Iterable[bytes]) -> set[str]:
    """With dots for nesting. Records that are not JSON objects have none."""
    names: set[str] = set()
    for record in records:
        with suppress(orjson.JSONDecodeError, RecursionError):
            names.update(names_in(orjson.loads(record)))
    return names


def names_in(value: object, prefix: str = "") -> Iterator[str]:
    for name, inner in value.items() if isinstance(value, dict) else ():
        yield from (
            names_in(inner, f"{prefix}{name}.") if isinstance(inner, dict) else [prefix + name]
        )
