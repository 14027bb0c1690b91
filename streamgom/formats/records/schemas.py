"""The schemas that a decoder has been given, and how it asks for more."""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Literal

if TYPE_CHECKING:
    from streamgom.formats.records.shapes import Shape


class SchemaError(Exception):
    """Why a schema cannot be used, or cannot be had. Whoever catches it says which schema."""


@dataclass(frozen=True, eq=False)
class Schema:
    format: Literal["avro", "protobuf", "json"]
    #: What a record can be, by its message indexes and with its name. Only Protobuf has indexes.
    roots: Mapping[tuple[int, ...], tuple[str, Callable[[], "Shape"]]]


@dataclass(eq=False)
class KnownSchemas:
    #: By id: a schema, or the reason for rejecting its records.
    entries: dict[int, Schema | str] = field(default_factory=dict)

    def look_up(self, ids: Iterable[int]) -> dict[int, Schema | str]:
        found = {id: self.entries.get(id, "") for id in ids}
        if missing := [id for id, entry in found.items() if not entry]:
            raise SchemasNeeded(self, missing)
        return found


class SchemasNeeded(Exception):
    """Nothing was decoded. Put these into `known` and decode again, as `SchemaSupply` does."""

    def __init__(self, known: KnownSchemas, ids: list[int]) -> None:
        super().__init__(f"the schemas {ids[:10]} have not been fetched")
        self.known, self.ids = known, ids
