"""Arguments and flags that several commands share."""

import functools
import inspect
from collections.abc import Callable
from pathlib import Path
from typing import Annotated, Any, NamedTuple, get_args

from typer import Argument, Option

from streamgom.errors import ConfigError

#: Flags that are repeated as NAME=VALUE, and the config keys that they fill.
NAMED = {"field": "fields", "table": "tables", "aggregate": "aggregates"}
DEST_HELP = (
    "A folder, a bucket (s3://, gs://, az://), iceberg:FOLDER/NAMESPACE.TABLE or "
    "cassandra://HOST/NAME. Put avro: in front for Avro."
)


def text(metavar: str, help: str) -> Any:
    return Option(metavar=metavar, help=help, show_default=False)


def switch(name: str, help: str) -> Any:
    return Option(name, help=help)


ConfigFile = Annotated[Path, Argument(metavar="CONFIG", help="The config file (.toml).")]
Files = Annotated[
    list[str],
    Argument(metavar="FILE", help="Files, folders, globs, bucket addresses, or - for stdin."),
]
Source = Annotated[
    str,
    Argument(
        metavar="SOURCE",
        help="A folder, a bucket, an iceberg: or cassandra:// address, or a config (.toml).",
    ),
]
Key = Annotated[str | None, text("KEY", "Only this visitor, flow or account.")]
Since = Annotated[str | None, text("TIME", "Only results that start then or later.")]
Until = Annotated[str | None, text("TIME", "Only results that start before then.")]
Overwrite = Annotated[bool, switch("--overwrite", "Replace what earlier runs wrote to DEST.")]
Strict = Annotated[bool, switch("--strict", "Stop at the first rejected record.")]
DryRun = Annotated[bool, switch("--dry-run", "Count what would change, and change nothing.")]
JsonCounts = Annotated[bool, switch("--json", "Print the counts as one JSON object.")]


class RecordFlags(NamedTuple):
    """How lines and rows become events."""

    key: Annotated[
        str | None, text("FIELD,...", "Whose event it is. The default is the client's address.")
    ] = None
    time: Annotated[str | None, text("FIELD", "When it happened; or two, as date+time.")] = None
    order: Annotated[str | None, text("FIELD", "What orders events with equal times.")] = None
    format: Annotated[
        str | None,
        text("NAME", "A format's name, or your nginx log_format or Apache LogFormat string."),
    ] = None
    time_format: Annotated[str | None, text("PATTERN", "Such as %d/%m/%Y or epoch_ms.")] = None
    timezone: Annotated[str | None, text("ZONE", "The zone of times that name none.")] = None
    where: Annotated[
        list[str] | None, text("CONDITION", "Keep records that pass, such as 'status < 400'.")
    ] = None
    dedupe: Annotated[
        str | None, text("FIELD", "Of a key's events with one value here, keep the earliest.")
    ] = None
    field: Annotated[
        list[str] | None, text("NAME=EXPR", "A field derived by an SQL expression.")
    ] = None
    table: Annotated[
        list[str] | None, text("NAME=FILE", "A CSV or Parquet table for lookup().")
    ] = None
    geoip: Annotated[
        list[str] | None, text("FILE", "A MaxMind-format file for country() and asn().")
    ] = None
    columns: Annotated[str | None, text("NAME,...", "Names for a table with no header.")] = None
    delimiter: Annotated[str | None, text("CHARACTER", "What separates columns.")] = None
    decimal: Annotated[str | None, text("MARK", "The decimal mark: . or ,")] = None
    encoding: Annotated[str | None, text("NAME", "The encoding, if not UTF-8.")] = None
    envelope: Annotated[str | None, text("FIELD", "The JSON field that holds the line.")] = None
    hash_keys: Annotated[
        bool, switch("--hash-keys", "Hash keys with the secret in STREAMGOM_KEY_SECRET.")
    ] = False
    key_secret_file: Annotated[Path | None, text("FILE", "Hash keys with this secret.")] = None
    strict: Strict = False


class VisitorFlags(NamedTuple):
    """Who counts as a visitor in a web log."""

    trusted_proxies: Annotated[
        str | None, text("NETWORK,...", "Your proxies: take the client from forwarded-for.")
    ] = None
    skip_bots: Annotated[bool, switch("--skip-bots", "Leave out known crawlers.")] = False
    skip_assets: Annotated[
        bool, switch("--skip-assets", "Leave out images, scripts, styles and fonts.")
    ] = False


class RunFlags(NamedTuple):
    """Where a run's results go, and what it may use."""

    to: Annotated[list[str] | None, text("DEST", DEST_HELP)] = None
    overwrite: Overwrite = False
    incremental: Annotated[
        bool, switch("--incremental", "Add only what is new since the last such run to DEST.")
    ] = False
    repair_within: Annotated[
        str | None, text("DURATION", "With --incremental: take in events up to this late.")
    ] = None
    json: Annotated[bool, switch("--json", "Print the account as one JSON object.")] = False
    memory: Annotated[str | None, text("SIZE", "Spill to disk past this. [default: 512MiB]")] = None
    threads: Annotated[int | None, text("N", "Worker threads. [default: one a core]")] = None
    spill: Annotated[Path | None, text("FOLDER", "Where to spill.")] = None


Group = RecordFlags | VisitorFlags | RunFlags


def with_groups(command: Callable[..., None]) -> Callable[..., None]:
    """Let a parameter whose type is one of the groups above stand for all of its flags."""
    parameters: list[inspect.Parameter] = []
    groups: dict[str, Any] = {}
    for parameter in inspect.signature(command).parameters.values():
        if parameter.annotation in get_args(Group):
            groups[parameter.name] = parameter.annotation
            parameters += inspect.signature(groups[parameter.name]).parameters.values()
        else:
            parameters.append(parameter)

    @functools.wraps(command)
    def flat(**given: Any) -> None:
        for name, group in groups.items():
            given[name] = group(*map(given.pop, group._fields))
        command(**given)

    keywords = [parameter.replace(kind=inspect.Parameter.KEYWORD_ONLY) for parameter in parameters]
    flat.__dict__["__signature__"] = inspect.Signature(keywords)
    flat.__annotations__ = {parameter.name: parameter.annotation for parameter in keywords}
    return flat


def given(*groups: Group, **flags: object) -> dict[str, object]:
    """The flags that the user set, as the config keys of the same names."""
    for group in groups:
        flags |= group._asdict()
    for flag, key in NAMED.items():
        flags[key] = _by_name(flag, flags.pop(flag, None))
    return {
        name: value for name, value in flags.items() if value is not None and value is not False
    }


def _by_name(flag: str, pairs: Any) -> dict[str, str] | None:
    values: dict[str, str] = {}
    for pair in pairs or ():
        name, sign, value = (part.strip() for part in pair.partition("="))
        if not (sign and name.isidentifier()):
            raise ConfigError(f"--{flag}: {pair!r} has no name; put one and = before it")
        if name in values:
            raise ConfigError(f"--{flag}: {name} is given twice")
        values[name] = value
    return values or None
