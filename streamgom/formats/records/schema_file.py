"""The schema of bare records, from the file that `input.schema` names."""

import codecs
from dataclasses import replace
from functools import lru_cache
from pathlib import Path

from streamgom.config.input import InputSettings
from streamgom.errors import ConfigError
from streamgom.formats.records.schemas import Schema, SchemaError

_DESCRIPTOR_SUFFIXES = (".desc", ".pb", ".binpb", ".protoset")


def schema_in_file(settings: InputSettings) -> Schema | None:
    """That of `input.schema`, with one root."""
    if settings.schema_file is None:
        return None
    path = settings.schema_file.expanduser()
    try:
        return _one_message(_load(path, path.read_bytes()), settings.message)
    except OSError as error:
        raise ConfigError(f"input.schema: {path}: {error.strerror}") from None
    except SchemaError as error:
        raise ConfigError(f"input.schema: {path}: {error}") from None


@lru_cache(16)
def _load(path: Path, content: bytes) -> Schema:
    from streamgom.formats.records import protoc
    from streamgom.formats.records.avro import avro_schema

    if path.suffix.lower() == ".proto":
        return protoc.compile_file(path)
    if path.suffix.lower() in _DESCRIPTOR_SUFFIXES:
        protoc.require_protobuf()
        from streamgom.formats.records.protobuf import protobuf_schema

        return protobuf_schema(content)
    try:
        return avro_schema(content.removeprefix(codecs.BOM_UTF8))
    except SchemaError as error:
        raise SchemaError(f"{error}; a Protobuf schema's name ends in .proto or .desc") from None


def _one_message(schema: Schema, name: str | None) -> Schema:
    roots = messages_of(schema, name)
    if len(roots) != 1:
        names = ", ".join(full for full, _ in list(schema.roots.values())[:40]) or "none"
        wrong = f"it has no one message {name!r}; " if name else ""
        raise SchemaError(f"{wrong}name the records' own in input.message. It has {names}")
    return replace(schema, roots={indexes: schema.roots[indexes] for indexes in roots})


def messages_of(schema: Schema, name: str | None) -> list[tuple[int, ...]]:
    """The roots of this name, or else those at the top of the file."""
    if name and schema.format == "protobuf":
        return [at for at, (full, _) in schema.roots.items() if f".{full}".endswith(f".{name}")]
    return [at for at in schema.roots if len(at) <= 1]
