"""The types that a topic's schemas give to the fields that expressions read."""

from collections.abc import Iterator
from contextlib import suppress

from streamgom.errors import UnavailableError
from streamgom.expressions.types import Type
from streamgom.formats.records.program import field_names, path_of
from streamgom.formats.records.registry import Registry
from streamgom.formats.records.schema_file import messages_of, schema_in_file
from streamgom.formats.records.schemas import Schema, SchemaError
from streamgom.formats.records.shapes import Shape, type_of, values_at
from streamgom.formats.wanted import Wanted


def untyped_fields(wanted: Wanted) -> list[str]:
    return [name for name in wanted.texts if name in wanted.slots.keys() - wanted.settings.types]


def schema_types(wanted: Wanted, topic: str) -> dict[str, str]:
    """As `input.types` spells them. Where versions differ, the type that holds them all.

    Raises `UnavailableError` while the registry is down, or has no schema for the topic.
    """
    values: dict[str, list[Shape]] = {source: [] for source in untyped_fields(wanted)}
    in_file = schema_in_file(wanted.settings)
    for schema in [in_file] if in_file else _registered(wanted, topic):
        for shape in _shapes(schema, wanted):
            names = field_names(shape, wanted)
            for source, column in wanted.find_columns(names).items():
                values.get(source, []).extend(values_at(shape, path_of(names[column])))
    types = {source: Type.of(type_of(found)) for source, found in values.items()}
    return {source: type.name.lower() for source, type in types.items() if type is not Type.TEXT}


def _registered(wanted: Wanted, topic: str) -> list[Schema]:
    registry, subjects = Registry(wanted.settings), wanted.settings.subjects or (f"{topic}-value",)
    if schemas := [schema for subject in subjects for schema in registry.versions(subject)]:
        return schemas
    raise UnavailableError(
        f"{registry.place} has no schema under {', '.join(subjects)} yet, from which to take the "
        f"types of {', '.join(untyped_fields(wanted))}. Wait for a producer, or name the topic's "
        "subjects in input.subjects, or give the types in input.types"
    )


def _shapes(schema: Schema, wanted: Wanted) -> Iterator[Shape]:
    """Of a .proto file's messages, those that could be events."""
    roots = list(schema.roots)
    roots = roots if len(roots) == 1 else messages_of(schema, wanted.settings.message)
    for indexes in roots:
        with suppress(SchemaError, RecursionError):
            shape = schema.roots[indexes][1]()
            found = wanted.find_columns(field_names(shape, wanted))
            if len(roots) == 1 or {*wanted.lacking(list(found))} <= {*wanted.required}:
                yield shape
