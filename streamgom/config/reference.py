"""The config model described for people: the docs' reference and `init` both come from here."""

from collections.abc import Iterator
from dataclasses import dataclass
from datetime import timedelta

import orjson
from pydantic import ByteSize

from streamgom.config import Config
from streamgom.config.base import Settings, format_duration
from streamgom.config.custom import CustomJobSettings
from streamgom.config.flows import FlowSettings
from streamgom.config.sessions import SessionSettings
from streamgom.config.statements import StatementSettings

JOBS: dict[str, type[Settings]] = {
    "sessions": SessionSettings,
    "flows": FlowSettings,
    "statements": StatementSettings,
    "module:Class": CustomJobSettings,
}


@dataclass(frozen=True)
class Entry:
    key: str
    #: As TOML, or `None` where the key is unset by default.
    default: str | None
    description: str


@dataclass(frozen=True)
class Section:
    #: Dotted, and empty for the top of the file.
    name: str
    entries: list[Entry]
    #: For `[job]`, the kind that has these keys.
    kind: str | None = None


def sections(
    model: type[Settings] = Config, name: str = "", kind: str | None = None
) -> Iterator[Section]:
    entries, inner = [], []
    for attribute, field in model.model_fields.items():
        key = field.alias or attribute
        if model is Config and key == "job":
            inner += [section for n, job in JOBS.items() for section in sections(job, key, n)]
        elif isinstance(field.annotation, type) and issubclass(field.annotation, Settings):
            inner += sections(field.annotation, f"{name}.{key}".lstrip("."))
        else:
            unset = field.is_required() or field.default_factory or field.default in (None, ())
            entries.append(
                Entry(key, None if unset else toml(field.default), field.description or "")
            )
    yield Section(name, entries, kind)
    yield from inner


def toml(value: object) -> str:
    """A value as it is written in the config. For these types, JSON is TOML."""
    if isinstance(value, timedelta):
        value = format_duration(value)
    elif isinstance(value, ByteSize):
        value = value.human_readable(decimal=value % 1000 == 0).replace(".0", "")
    return orjson.dumps(value).decode().replace("\x7f", "\\u007f")
