"""`[input]`: how records become events."""

import codecs
import hmac
import ipaddress
import re
from datetime import timedelta
from pathlib import Path
from typing import Annotated, Literal, NamedTuple, Self

from pydantic import BeforeValidator, Field, field_validator, model_validator

from streamgom.config.base import (
    Duration,
    Expressions,
    Names,
    Strings,
    find_zone,
    listed,
    read_secret,
    suggest,
)
from streamgom.config.formats import FORMATS, OTHER_FORMAT_NAMES
from streamgom.config.schemas import SchemaSettings
from streamgom.errors import ConfigError

NAMED_TIME_FORMATS = ("iso", "epoch", "epoch_s", "epoch_ms", "epoch_us", "epoch_ns", "excel")
SECRET_VARIABLE = "STREAMGOM_KEY_SECRET"
SHORTEST_SECRET = 16

_DELIMITER_NAMES = {"tab": "\t", "\\t": "\t", "space": " "}
_TIME_DIRECTIVES = "YymdejHIMSfpbBaAzZTF%"
_FIXED_ZONE = re.compile(r"(?:UTC|GMT)?([+-])([01]?\d)(?::?([0-5]\d))?")
_CONDITION = re.compile(r"\s*([^=!<>~]*[^=!<>~\s])\s*(==|!=|<=|>=|!~|[=<>~])\s*(.*?)\s*", re.DOTALL)
#: These change which events there are, or their keys and times. The format's name does not.
_IDENTITY = {
    *("key", "time", "order", "by_vlan", "time_format", "timezone", "trusted_proxies"),
    *("where", "skip_bots", "skip_assets", "fields", "dedupe"),
}

FieldType = Literal[
    "text", "boolean", "integer", "decimal", "float", "timestamp", "local_timestamp", "date"
]


class Condition(NamedTuple):
    field: str
    operator: str
    value: str

    @classmethod
    def parse(cls, text: str) -> "Condition":
        match = _CONDITION.fullmatch(text)
        if not match:
            raise ValueError(
                f"{text!r} is not a condition; write one like 'status < 400', 'method = GET' "
                "or 'path ~ ^/shop/' (operators: = != < <= > >= ~ !~)"
            )
        field, operator, value = match.groups()
        if len(value) > 1 and value[0] == value[-1] and value[0] in "'\"":
            value = value[1:-1]
        return cls(field, "=" if operator == "==" else operator, value)


class InputSettings(SchemaSettings):
    format: str = Field(
        "auto",
        description=f"One of {', '.join(FORMATS)}, or an nginx `log_format` or Apache `LogFormat` "
        "string. Records in any other format are rejected.",
    )
    key: Names = Field(
        (),
        description="The field or fields that name an event's key; the default is the client's "
        "address. A record whose first key field is empty or `-` is rejected. In a topic, "
        "`kafka:key`, `kafka:timestamp` and `kafka:header:NAME` are fields too.",
    )
    time: str | None = Field(
        None,
        description="The field that holds an event's time, or two joined as in `date+time`. "
        "The default is the field with a usual name for it.",
    )
    order: str | None = Field(
        None, description="A field that orders events with equal times: numbers first, then text."
    )
    dedupe: str | None = Field(
        None,
        min_length=1,
        description="Of a key's events with the same value in this field, only the earliest "
        "counts. A value is remembered for the job's time-out, or for a statement's period.",
    )
    time_format: str | None = Field(
        None,
        description="A `strptime` pattern such as `%d/%m/%Y`, or one of "
        f"{', '.join(NAMED_TIME_FORMATS)}. Needed where the values do not show the format.",
    )
    timezone: str | None = Field(
        None,
        description="The zone of times that name none, such as `Europe/Paris` or `+02:00`. "
        "The default is UTC. A wrong zone shifts such times.",
    )
    columns: Names = Field(
        (),
        description="Names for the columns of a table or W3C log that has no header, as in a "
        "topic. Without them, a table's columns are called 1, 2, 3 and so on.",
    )
    delimiter: str | None = Field(
        None, description="The character between a table's columns. Files show it by themselves."
    )
    decimal: Literal[".", ","] | None = Field(
        None,
        description="The decimal mark. Needed where the values leave it open, as `1,234` does.",
    )
    encoding: str | None = Field(
        None,
        description="The encoding of text files, such as `cp1252`. The default is UTF-8, with "
        "other bytes kept as `\\xe9`.",
    )
    envelope: str | None = Field(
        None,
        description="The JSON field that holds the log line, if it is not `log` or `message`.",
    )
    trusted_proxies: Names = Field(
        (),
        description="Addresses or networks of your own proxies. The client is then the last "
        "forwarded-for address outside them. Too wide a range lets visitors forge their address.",
    )
    where: Strings = Field(
        (),
        description="Conditions such as `status < 400` or `path ~ ^/shop/`. A record that fails "
        "one is counted as filtered.",
    )
    skip_bots: bool = Field(False, description="Filter out the user agents of known crawlers.")
    skip_assets: bool = Field(
        False, description="Filter out requests for images, scripts, styles and fonts."
    )
    hash_keys: bool = Field(
        False,
        description=f"Replace each key by a keyed hash. The secret is `${SECRET_VARIABLE}` or the "
        "content of `key_secret_file`; another secret gives other keys.",
    )
    key_secret_file: Path | None = Field(
        None, description="A file that holds the secret for hashing keys. Implies `hash_keys`."
    )
    by_vlan: bool = Field(False, description="For captures: keep each VLAN's flows apart.")
    strict: bool = Field(False, description="Stop a run on files at the first rejected record.")
    lateness: Duration = Field(
        timedelta(minutes=1),
        description="How far behind its partition's clock an event may be before it is late.",
    )
    idle: Duration = Field(
        timedelta(minutes=1),
        description="How long a caught-up partition is silent before it stops holding others back.",
    )

    fields: Expressions = Field(
        default_factory=dict,
        description="Derived fields, each a name and an SQL expression. One can be used wherever "
        "a field can.",
    )
    types: dict[str, FieldType] = Field(
        default_factory=dict,
        description="The types of fields in expressions: text, boolean, integer, decimal, float, "
        "timestamp, local_timestamp or date. The default is the schema's type, or else text.",
    )
    tables: dict[str, Path] = Field(
        default_factory=dict,
        description="CSV or Parquet files for `lookup`, by name. The first column is the key.",
    )
    geoip: Annotated[tuple[Path, ...], BeforeValidator(listed)] = Field(
        (), description="MaxMind-format files, for `country` and `asn`."
    )

    def __hash__(self) -> int:
        """Pydantic's own fails on the tables of settings."""
        return hash((self.format, self.key, self.time, self.where, *self.fields.items()))

    def identity(self) -> dict[str, object]:
        """The settings that shape results, which a destination records and holds later runs to."""
        identity = self.model_dump(mode="json", include=_IDENTITY, exclude_defaults=True)
        if secret := self.key_secret():
            # No key is empty, so this tells secrets apart and is the hash of no visitor.
            identity["hash_keys"] = hmac.digest(secret, b"", "sha256")[:4].hex()
        return identity

    def key_secret(self) -> bytes | None:
        """The secret for hashing keys, or `None` if they stay as they are."""
        if not (self.key_secret_file or self.hash_keys):
            return None
        text = read_secret(self.key_secret_file, "input.key_secret_file", SECRET_VARIABLE)
        secret = text.encode(errors="surrogateescape").strip()
        if len(secret) < SHORTEST_SECRET:
            raise ConfigError(
                f"hashing keys needs a secret of at least {SHORTEST_SECRET} characters in "
                f"{self.key_secret_file or SECRET_VARIABLE}; `openssl rand -hex 32` makes one"
            )
        return secret

    @field_validator("format")
    @classmethod
    def _check_format(cls, given: str) -> str:
        if "$" in given or "%" in given:
            return given
        name = given.strip().lower()
        name = OTHER_FORMAT_NAMES.get(name, name)
        if name not in FORMATS:
            raise ValueError(
                f"unknown format {given!r}; {suggest(name, list(FORMATS))} "
                "(put an nginx log_format in single quotes, or the shell eats its $variables)"
            )
        return name

    @model_validator(mode="after")
    def _check_protobuf(self) -> Self:
        if self.format == "protobuf" and not (self.registry or self.schema_file):
            raise ValueError("Protobuf is read from a topic, and needs `registry` or `schema`")
        return self

    @field_validator("key")
    @classmethod
    def _check_key(cls, names: tuple[str, ...]) -> tuple[str, ...]:
        if not all(names) or len(names) > 8:
            raise ValueError("name one to eight fields, with commas between them")
        return names

    @field_validator("time_format")
    @classmethod
    def _check_time_format(cls, given: str | None) -> str | None:
        if given is None or given in NAMED_TIME_FORMATS:
            return given
        if given == "%s":
            return "epoch_s"
        used = set(re.findall(r"%-?(.?)", given))
        if unknown := used - set(_TIME_DIRECTIVES):
            known = " ".join(f"%{letter}" for letter in _TIME_DIRECTIVES)
            raise ValueError(f"%{min(unknown)} is not one of {known}")
        if not used & set("YyF"):
            raise ValueError(
                f"{given!r} has no year; write a pattern like '%d/%m/%Y %H:%M:%S', "
                f"or one of {', '.join(NAMED_TIME_FORMATS)}"
            )
        return given

    @field_validator("timezone")
    @classmethod
    def _check_timezone(cls, given: str | None) -> str | None:
        if given is None or given.upper() in ("UTC", "Z"):
            return None
        if fixed := _FIXED_ZONE.fullmatch(given.upper()):
            return f"{fixed[1]}{fixed[2]:0>2}:{fixed[3] or '00'}"
        return find_zone(given, " or +02:00")

    @field_validator("delimiter")
    @classmethod
    def _check_delimiter(cls, given: str | None) -> str | None:
        if given is None:
            return None
        character = _DELIMITER_NAMES.get(given.lower(), given)
        if len(character) != 1 or not character.isascii() or character in '"\r\n':
            raise ValueError(f"{given!r} is not a delimiter; give one ASCII character, or 'tab'")
        return character

    @field_validator("encoding")
    @classmethod
    def _check_encoding(cls, given: str | None) -> str | None:
        if given is None:
            return None
        try:
            "text".encode(given)
        except LookupError:
            raise ValueError(f"unknown encoding {given!r}; write one like cp1252") from None
        name = codecs.lookup(given).name
        return None if name.startswith("utf-8") else name

    @field_validator("trusted_proxies")
    @classmethod
    def _check_proxies(cls, given: tuple[str, ...]) -> tuple[str, ...]:
        return tuple(sorted({str(ipaddress.ip_network(text, strict=False)) for text in given}))

    @field_validator("where")
    @classmethod
    def _check_conditions(cls, given: tuple[str, ...]) -> tuple[str, ...]:
        for text in given:
            Condition.parse(text)
        return given
