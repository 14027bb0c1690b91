"""What every section of the config shares: strict keys, durations, sizes, zones and secrets."""

import difflib
import os
import re
import zoneinfo
from datetime import timedelta
from functools import cache
from pathlib import Path
from typing import Annotated, Any

from pydantic import (
    AfterValidator,
    BaseModel,
    BeforeValidator,
    ByteSize,
    ConfigDict,
    PlainSerializer,
    model_validator,
)

from streamgom.errors import ConfigError

UNIT_SECONDS = {"w": 604_800, "d": 86_400, "h": 3_600, "m": 60, "s": 1, "ms": 0.001}
LONGEST_DURATION = timedelta(days=36_500)

_UNIT_SPELLINGS = {
    "ms": "ms|millis|milliseconds?",
    "w": "w|weeks?",
    "d": "d|days?",
    "h": "h|hrs?|hours?",
    "m": "m|mins?|minutes?",
    "s": "s|secs?|seconds?",
}
_UNITS = "|".join(f"(?P<{unit}>{words})" for unit, words in _UNIT_SPELLINGS.items())
_TERM = rf"\s*(?P<count>\d+(?:\.\d+)?)\s*(?:{_UNITS})(?![a-z])"


def parse_duration(value: object) -> timedelta:
    """Read `30m`, `1h 30m`, `2 days`, a number of seconds or a timedelta."""
    if isinstance(value, timedelta):
        seconds = value.total_seconds()
    else:
        text = str(value).strip().lower()
        text += "s" if re.fullmatch(r"[\d.]+", text) else ""
        terms = list(re.finditer(_TERM, text))
        if not terms or "".join(term[0] for term in terms) != text:
            raise ValueError(f"{value!r} is not a duration; write one like 30m, 90s or 1h30m")
        seconds = sum(float(term["count"]) * UNIT_SECONDS[str(term.lastgroup)] for term in terms)
    if not 0 <= seconds <= LONGEST_DURATION.total_seconds():
        raise ValueError(f"{value!r} is not between 0 and 100 years")
    return timedelta(seconds=seconds)


def format_duration(duration: timedelta) -> str:
    """The largest unit that divides it: `30m`, `90s`."""
    seconds = duration.total_seconds()
    for unit in "dhms":
        if seconds and seconds % UNIT_SECONDS[unit] == 0:
            return f"{int(seconds // UNIT_SECONDS[unit])}{unit}"
    return f"{seconds:f}".rstrip("0").rstrip(".") + "s"


def micros(duration: timedelta) -> int:
    return duration // timedelta(microseconds=1)


@cache
def find_zone(given: str, alternative: str = "") -> str:
    """The proper name of a zone, such as `America/New_York` for `america/new york`."""
    zones = {zone.lower(): zone for zone in zoneinfo.available_timezones()}
    wanted = given.strip().lower().replace(" ", "_")
    if wanted not in zones:
        alike = [zone for name, zone in zones.items() if name.endswith(f"/{wanted}")]
        example = min(alike, default="Europe/Paris")
        raise ValueError(f"unknown time zone {given!r}; write one like {example}{alternative}")
    return zones[wanted]


def core_count() -> int:
    """The cores that this process may use."""
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def read_secret(file: Path | None, setting: str, variable: str) -> str:
    """The text of the `file` that `setting` names, or else of the environment variable, or ""."""
    if file is None:
        return os.environ.get(variable, "")
    try:
        return file.expanduser().read_text(encoding="utf-8-sig").rstrip("\r\n")
    except OSError as error:
        raise ConfigError(f"{setting}: {file}: {error.strerror}") from None
    except UnicodeDecodeError:
        raise ConfigError(f"{setting}: {file}: not UTF-8 text; save it as that") from None


def listed(value: object) -> object:
    return (value,) if isinstance(value, str | Path) else value


def _without_spare_spaces(expression: str) -> str:
    """So that laying it out anew is no change of settings. A comment ends at its line."""
    parts = r"""('[^']*'|"[^"]*")|(?:\s|--[^\n]*)+"""
    return re.sub(parts, lambda part: part[1] or " ", expression).strip()


def _check_names(expressions: dict[str, str]) -> dict[str, str]:
    for name in expressions:
        if not name.isidentifier():
            raise ValueError(f"{name!r} is not a name; use letters, digits and underscores")
    return expressions


def _split_on_commas(value: object) -> object:
    return [part.strip() for part in value.split(",")] if isinstance(value, str) else value


Duration = Annotated[
    timedelta, BeforeValidator(parse_duration), PlainSerializer(format_duration, when_used="json")
]
Size = ByteSize
#: A list, or one string that stands for a list of one.
Strings = Annotated[tuple[str, ...], BeforeValidator(listed)]
#: A list, or one string with commas between the names.
Names = Annotated[tuple[str, ...], BeforeValidator(_split_on_commas)]
Expression = Annotated[str, AfterValidator(_without_spare_spaces)]
Expressions = Annotated[dict[str, Expression], AfterValidator(_check_names)]


class Settings(BaseModel):
    """A config section. A field's description is its entry in the reference."""

    # With `defer_build`, a section would be built twice: inside its parent, and for its default.
    model_config = ConfigDict(extra="forbid", frozen=True, hide_input_in_errors=True)

    @model_validator(mode="before")
    @classmethod
    def _refuse_unknown_keys(cls, given: Any) -> Any:
        if isinstance(given, dict) and cls.model_config["extra"] == "forbid":
            known = [field.alias or name for name, field in cls.model_fields.items()]
            for key in given:
                if key not in known:
                    raise ValueError(f"unknown key {key!r}; {suggest(key, known)}")
        return given


def suggest(name: str, known: list[str]) -> str:
    nearest = difflib.get_close_matches(name.lower(), known, n=1)
    return f"did you mean {nearest[0]!r}?" if nearest else f"choose from {', '.join(known)}"
