"""Before a run: the settings that its input shows, and only the columns that it needs of a frame.

A job's columns are fixed before any record is read. So the types of a table's columns, and the
usual settings for an analytics tool's export, are first written into the config.
"""

import os
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from functools import reduce
from typing import Any

import pyarrow as pa

from streamgom.config import Config
from streamgom.config.input import InputSettings
from streamgom.formats.columnar import columnar_format, frames
from streamgom.formats.exports import export_with, names_in_text
from streamgom.formats.names import find_column
from streamgom.formats.wanted import Wanted
from streamgom.jobs import build_job
from streamgom.model.job import Job
from streamgom.model.names import nearest
from streamgom.sources.stored import Stored, list_files

_SAMPLE_BYTES = 256 << 10


@dataclass(frozen=True)
class Prepared:
    config: Config
    job: Job
    #: To be read in place of those that were given, as a pipe or a stream has been opened.
    sources: list[Any]


def listed(sources: Sequence[Any]) -> list[Any]:
    """Files as `Stored`, frames as they are, and any other table as a reader."""
    paths = [os.fspath(source) for source in sources if isinstance(source, str | os.PathLike)]
    others = [source for source in sources if not isinstance(source, str | os.PathLike)]
    kept = (Stored, pa.RecordBatchReader)
    return list_files(paths) + [
        other if isinstance(other, kept) or frames.library_of(other) else frames.table_reader(other)
        for other in others
    ]


def usual_settings(settings: InputSettings, sources: list[Any]) -> tuple[str, dict[str, Any]]:
    """If the first of these `listed` sources is a tool's export: the tool, and `[input]` keys."""
    if not sources or settings.columns or settings.encoding:
        return "", {}
    first, needed = sources[0], dict[str, Any]()
    names: Collection[str]
    if frames.library_of(first):
        names = frames.column_names(first)
    elif (schema := _schema(sources, 0)) is not None:
        names = schema.names
    else:
        with first.open() as stream:
            names, needed = names_in_text(stream.read(_SAMPLE_BYTES))
    export = export_with(names)
    return (export.tool, needed | export.settings(names, settings)) if export else ("", {})


def with_input(config: Config, changes: dict[str, Any]) -> Config:
    if not changes:
        return config
    given = config.input.model_dump(exclude_unset=True)
    return config.model_copy(update={"input": InputSettings.model_validate(given | changes)})


def prepare(config: Config, sources: Sequence[Any]) -> Prepared:
    job, sources = build_job(config), listed(sources)
    if config.job.kind == "flows":
        return Prepared(config, job, [_as_reader(source, None) for source in sources])
    wanted = Wanted(config.input, job.fields)
    # Statements also look at columns that they are not told of, such as a currency's.
    sources = [_as_reader(s, None if config.job.kind == "statements" else wanted) for s in sources]
    if types := _column_types(wanted, sources) if wanted.texts else {}:
        config = with_input(config, {"types": types | config.input.types})
        job = build_job(config)
    return Prepared(config, job, sources)


def _as_reader(source: Any, wanted: Wanted | None) -> Any:
    if not frames.library_of(source):
        return source
    used = _used_columns(frames.column_names(source), wanted) if wanted else None
    return frames.table_reader(frames.narrowed(source, used))


def _used_columns(names: list[str], wanted: Wanted) -> set[str]:
    """With the columns that a message may suggest for a field that is missing."""
    found = wanted.find_columns(names)
    if any(source.isdecimal() for source in found):
        return set(names)
    used = {names[number] for number in found.values()}
    for source in wanted.slots.keys() - found.keys():
        structs = [spelling.partition(".")[0] for spelling in wanted.spellings(source)]
        used |= {names[n] for name in structs if (n := find_column([name], names)) is not None}
        used |= {nearest(source, names) or ""} if source in wanted.texts else set()
    nested = [source for source in wanted.slots if "." in source]
    return set(names) if wanted.lacking([*found, *nested]) else used


def _column_types(wanted: Wanted, sources: list[Any]) -> dict[str, str]:
    """Of the fields that expressions read. Where files disagree, the type that holds them all."""
    from streamgom.expressions.types import Type, common_type

    seen: dict[str, list[Type]] = {source: [] for source in wanted.texts}
    for number in range(len(sources)):
        if (schema := _schema(sources, number, wanted)) is None:
            return {}
        for source, column in wanted.find_columns(schema.names).items():
            if source in seen and schema.types[column] != pa.null():
                seen[source].append(Type.of(schema.types[column]))

    def widest(first: Type, second: Type) -> Type:
        return (
            Type.TEXT if Type.TEXT in (first, second) else common_type(first, second) or Type.TEXT
        )

    types = {source: reduce(widest, kinds) for source, kinds in seen.items() if kinds}
    return {source: kind.name.lower() for source, kind in types.items() if kind is not Type.TEXT}


def _schema(sources: list[Any], number: int, wanted: Wanted | None = None) -> pa.Schema | None:
    """With the fields of structs under dotted names. A pipe is replaced by what it held."""
    source, form = sources[number], ""
    if isinstance(source, Stored):
        with source.open() as stream:
            form = columnar_format(stream.read(8)) or ""
        if not form:
            return None
    from streamgom.formats.columnar.file import flat_schema, held_in_memory, stored_schema

    if not isinstance(source, Stored):
        return flat_schema(source.schema)
    if form == "avro":
        from streamgom.formats.records.container import container_schema

        return container_schema(source, wanted)
    sources[number] = source = held_in_memory(source) if source.size is None else source
    return flat_schema(stored_schema(source, form))
