"""The Python API. Keyword arguments are the config keys of the same names."""

import warnings
from collections.abc import Mapping, Sequence
from datetime import timedelta
from decimal import Decimal
from os import PathLike, fspath
from typing import Any, Literal, Protocol, TypedDict, TypeVar, Unpack, cast

import pyarrow as pa

from streamgom.config import Config, load_config, parse_config
from streamgom.config.run import RunSettings
from streamgom.config.sink import SinkSettings
from streamgom.embedded import runner
from streamgom.embedded.preparing import Prepared, listed, prepare, usual_settings, with_input
from streamgom.embedded.row_labels import RowLabels
from streamgom.embedded.runner import Summary
from streamgom.errors import ConfigError, InputError, InputWarning
from streamgom.formats.columnar import frames
from streamgom.jobs import build_job


class ArrowStream(Protocol):
    """A table or stream of pyarrow, Polars, pandas, DuckDB or any other Arrow library."""

    def __arrow_c_stream__(self, requested_schema: Any = None) -> object: ...


class LazyFrame(Protocol):
    """Polars' own. Only the columns that are used are collected."""

    def collect_schema(self) -> Any: ...


Path = str | PathLike[str]
Table = ArrowStream | LazyFrame
Frame = TypeVar("Frame", bound=Table)
Source = Path | Table | Sequence[Path | Table]
#: `"30m"`, a number of seconds, or a timedelta.
Duration = str | float | timedelta


class RunOptions(TypedDict, total=False):
    memory: str | int
    threads: int
    spill: Path
    strict: bool


class RecordOptions(RunOptions, total=False):
    key: str | Sequence[str]
    time: str
    order: str
    format: str
    time_format: str
    timezone: str
    where: str | Sequence[str]
    columns: Sequence[str]
    delimiter: str
    decimal: Literal[".", ","]
    encoding: str
    envelope: str
    hash_keys: bool
    key_secret_file: Path
    trusted_proxies: str | Sequence[str]
    skip_bots: bool
    skip_assets: bool
    dedupe: str
    fields: Mapping[str, str]
    types: Mapping[str, str]
    tables: Mapping[str, Path]
    geoip: Path | Sequence[Path]


class SplitOptions(RecordOptions, total=False):
    """With the gap and the maximum duration, these decide which events make a session."""

    split_daily: str
    split_on_change: str | Sequence[str]
    split_before: str
    split_after: str


def sessions(
    source: Source,
    *,
    gap: Duration | None = None,
    max_duration: Duration | None = None,
    collect: str | Sequence[str] | None = None,
    collect_limit: int | None = None,
    pauses: bool | None = None,
    aggregates: Mapping[str, str] | None = None,
    aggregate_limit: int | None = None,
    events_to: Path | None = None,
    events_with: str | Sequence[str] | None = None,
    overwrite: bool = False,
    **options: Unpack[SplitOptions],
) -> pa.Table:
    """Each key's events until a pause longer than `gap` (30 minutes), by key and start.

    `overwrite` replaces the labelled events that an earlier call stored in `events_to`.
    """
    lists = {"collect": collect, "collect_limit": collect_limit, "pauses": pauses}
    own = {"aggregates": aggregates, "aggregate_limit": aggregate_limit}
    job = {"gap": gap, "max_duration": max_duration, **lists, **own}
    sink = _given({"events_to": events_to and fspath(events_to), "events_with": events_with})
    config = parse_config(_sections("sessions", job, options) | {"sink": sink})
    return _results(_prepare_sessions(config, source), overwrite)


def label(
    frame: Frame,
    *,
    gap: Duration | None = None,
    max_duration: Duration | None = None,
    **options: Unpack[SplitOptions],
) -> Frame:
    """The frame's own rows, in their order, with each one's `session_id` and `position` (from 1).

    Both are null in a row that was filtered, rejected or a duplicate. A frame of pandas or Polars
    gives one of the same kind, and any other table a `pyarrow.Table`.
    """
    if isinstance(frame, str | PathLike | list | tuple):
        raise InputError("label takes one table or frame; for files, pass events_to to sessions")
    config = parse_config(
        _sections("sessions", {"gap": gap, "max_duration": max_duration}, options)
    )
    rows = frames.in_memory(frame)
    if taken := {"session_id", "position"}.intersection(frames.column_names(rows)):
        raise InputError(f"the table already has a column {min(taken)!r}; rename or drop it first")

    prepared, labels = _prepare_sessions(config, rows), RowLabels(len(rows))
    job = labels.job(prepared.config)
    _warn(runner.run(prepared.config, prepared.sources, labels, job=job), stacklevel=3)
    return cast(Frame, frames.with_columns(rows, labels.columns(), like=frame))


def flows(
    source: Source,
    *,
    timeout: Duration | None = None,
    close_wait: Duration | None = None,
    max_duration: Duration | None = None,
    by_vlan: bool | None = None,
    protocols: str | Sequence[str] | None = None,
    by_tunnel: bool | None = None,
    tunnel_depth: int | None = None,
    datagram_timeout: Duration | None = None,
    **options: Unpack[RunOptions],
) -> pa.Table:
    """The TCP connections in packet captures, by Community ID and start."""
    job = {"timeout": timeout, "close_wait": close_wait, "max_duration": max_duration}
    tunnels = {"by_tunnel": by_tunnel, "tunnel_depth": tunnel_depth}
    others = {"protocols": protocols, "datagram_timeout": datagram_timeout}
    sections = _sections("flows", {**job, **tunnels, **others}, {**options, "by_vlan": by_vlan})
    return _results(prepare(parse_config(sections), _listed(source)))


def statements(
    source: Source,
    *,
    amount: str | None = None,
    debit: str | None = None,
    credit: str | None = None,
    side: str | None = None,
    debit_sign: Literal["positive", "negative"] | None = None,
    currency: str | None = None,
    period: Literal["day", "week", "month"] | None = None,
    opening: Mapping[str, Decimal | str | int] | Path | Decimal | int | None = None,
    decimals: int | None = None,
    collect: str | Sequence[str] | None = None,
    newest_first: bool | None = None,
    empty_periods: bool | None = None,
    mark_rejected: bool | None = None,
    **options: Unpack[RecordOptions],
) -> pa.Table:
    """A statement for each account and period (a month, in `timezone`), by account and start."""
    amounts = {"amount": amount, "debit": debit, "credit": credit, "decimals": decimals}
    signs = {"side": side, "debit_sign": debit_sign, "currency": currency}
    periods = {"period": period, "timezone": options.get("timezone"), "opening": opening}
    lines = {"collect": collect, "newest_first": newest_first, "mark_rejected": mark_rejected}
    job = {**amounts, **signs, **periods, **lines, "empty_periods": empty_periods}
    return _results(prepare(parse_config(_sections("statements", job, options)), _listed(source)))


def compute(config: Path | Mapping[str, Any], source: Source) -> pa.Table:
    """The results of any config's job, by key and start. Its `[sink]` is not used.

    A rejected record draws an `InputWarning`, or with `strict` an `InputError`.
    """
    checked = _config(config).model_copy(update={"sink": SinkSettings()})
    return _results(prepare(checked, _listed(source)))


def run(
    config: Path | Mapping[str, Any],
    source: Source,
    *,
    overwrite: bool = False,
    incremental: bool = False,
) -> Summary:
    """Run a config's job and store the results in its `[sink]`, as `streamgom run` does."""
    checked = _config(config)
    if not (checked.sink.to or checked.sink.choose or checked.sink.events_to):
        raise ConfigError("the config has no destination; set sink.to, or call streamgom.compute")
    prepared = prepare(checked, _listed(source))
    if incremental:
        from streamgom.embedded.incremental import run_incremental

        return run_incremental(prepared.config, _listed(source), overwrite=overwrite)
    return runner.run(prepared.config, prepared.sources, overwrite=overwrite, job=prepared.job)


class _Collector(runner.Watcher):
    def __init__(self) -> None:
        self.batches: list[pa.RecordBatch] = []

    def wrote(self, rows: pa.RecordBatch) -> None:
        self.batches.append(rows)


def _prepare_sessions(config: Config, source: Source) -> Prepared:
    build_job(config)  # a wrong expression is refused before any input is opened
    sources = listed(_listed(source))
    _, usual = usual_settings(config.input, sources)
    return prepare(with_input(config, usual), sources)


def _results(prepared: Prepared, overwrite: bool = False) -> pa.Table:
    config, job, collected = prepared.config, prepared.job, _Collector()
    output = None if config.sink.events_to else runner.Discard()
    summary = runner.run(
        config, prepared.sources, output, overwrite=overwrite, watcher=collected, job=job
    )
    _warn(summary, stacklevel=4)
    by_currency = config.job.kind == "statements" and "currency" in job.schema.names
    order = ("key", *["currency"] * by_currency, "start", "id")
    table = pa.Table.from_batches(collected.batches, job.schema)
    return table.sort_by([(name, "ascending") for name in order])


def _warn(summary: Summary, stacklevel: int) -> None:
    sentences = list(summary.warnings)
    if summary.rejected and not any(str(summary.first_reject) in each for each in sentences):
        sentences.append(f"{summary.rejected:,} rejected. The first is {summary.first_reject}")
    for sentence in sentences:
        warnings.warn(sentence, InputWarning, stacklevel=stacklevel)


def _config(config: Path | Mapping[str, Any]) -> Config:
    return parse_config(config) if isinstance(config, Mapping) else load_config(config)


def _listed(source: Source) -> Sequence[object]:
    return source if isinstance(source, list | tuple) else [source]


def _given(settings: Mapping[str, object]) -> dict[str, object]:
    return {name: value for name, value in settings.items() if value is not None}


def _sections(
    kind: str, job: Mapping[str, object], options: Mapping[str, object]
) -> dict[str, dict[str, object]]:
    sections: dict[str, dict[str, object]] = {
        "job": {"kind": kind, **_given(job)},
        "input": {},
        "run": {},
    }
    for name, value in _given(options).items():
        is_rule = kind == "sessions" and name.startswith("split_")
        section = "job" if is_rule else "run" if name in RunSettings.model_fields else "input"
        sections[section][name] = value
    return sections
