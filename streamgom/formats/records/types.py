"""The types that a topic's schemas give to the fields that expressions read.

A job's columns are fixed before any record is read, so these are first written into the config.
"""

from collections.abc import Callable, Iterator
from contextlib import suppress
from typing import TYPE_CHECKING

from streamgom.config import Config
from streamgom.errors import UnavailableError
from streamgom.formats.records.schemas import Schema, SchemaError
from streamgom.formats.records.supply import messages_of, schema_in_file
from streamgom.formats.wanted import Wanted
from streamgom.model.job import Job

if TYPE_CHECKING:
    from streamgom.formats.records.shapes import Shape


def with_schema_types(config: Config, topic: str, build_job: Callable[[Config], Job]) -> Config:
    """Raises `UnavailableError` while the registry is down, or has no schema for the topic."""
    settings = config.input
    if not (settings.registry or settings.schema_file):
        return config
    in_file, wanted = schema_in_file(settings), Wanted(settings, build_job(config).fields)
    untyped = [name for name in wanted.texts if name in wanted.slots and name not in settings.types]
    if not untyped:
        return config
    from streamgom.formats.records.program import field_names, path_of
    from streamgom.formats.records.shapes import type_of, values_at

    schemas = [in_file] if in_file else _registered(config, topic, untyped)
    values: dict[str, list[Shape]] = {source: [] for source in untyped}
    for shape in (shape for schema in schemas for shape in _shapes(schema, wanted)):
        names = field_names(shape, wanted)
        for source, column in wanted.find_columns(names).items():
            values.get(source, []).extend(values_at(shape, path_of(names[column])))
    from streamgom.expressions.types import Type

    types = {source: Type.of(type_of(found)).name.lower() for source, found in values.items()}
    types = {source: name for source, name in types.items() if name != "text"} | settings.types
    return config.model_copy(update={"input": settings.model_copy(update={"types": types})})


def _registered(config: Config, topic: str, untyped: list[str]) -> list[Schema]:
    from streamgom.formats.records.registry import Registry

    registry, subjects = Registry(config.input), config.input.subjects or (f"{topic}-value",)
    if schemas := [schema for subject in subjects for schema in registry.versions(subject)]:
        return schemas
    raise UnavailableError(
        f"{registry.place} has no schema under {', '.join(subjects)} yet, from which to take the "
        f"types of {', '.join(untyped)}. Wait for a producer, or name the topic's subjects in "
        "input.subjects, or give the types in input.types"
    )


def _shapes(schema: Schema, wanted: Wanted) -> Iterator["Shape"]:
    """Of a .proto file's messages, those that could be events."""
    from streamgom.formats.records.program import field_names

    roots = list(schema.roots)
    roots = roots if len(roots) == 1 else messages_of(schema, wanted.settings.message)
    for indexes in roots:
        with suppress(SchemaError, RecursionError):
            shape = schema.roots[indexes][1]()
            found = wanted.find_columns(field_names(shape, wanted))
            if len(roots) == 1 or not {*wanted.lacking(list(found))} - {*wanted.required}:
                yield shape
