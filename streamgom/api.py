"""The Python API. Keyword arguments are the config keys of the same names."""

import warnings
from collections.abc import Mapping, Sequence
from datetime import timedelta
from decimal import Decimal
from os import PathLike
from typing import Any, Literal, Protocol, TypedDict, Unpack

import pyarrow as pa

from streamgom.config import Config, load_config, parse_config
from streamgom.config.run import RunSettings
from streamgom.embedded import runner
from streamgom.embedded.runner import Summary
from streamgom.errors import ConfigError, InputWarning
from streamgom.jobs import build_job


class ArrowStream(Protocol):
    """A table or stream of pyarrow, Polars, pandas, DuckDB or any other Arrow library."""

    def __arrow_c_stream__(self, requested_schema: Any = None) -> object: ...


Path = str | PathLike[str]
Source = Path | ArrowStream | Sequence[Path | ArrowStream]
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


def sessions(
    source: Source,
    *,
    gap: Duration | None = None,
    max_duration: Duration | None = None,
    collect: str | Sequence[str] | None = None,
    collect_limit: int | None = None,
    pauses: bool | None = None,
    **options: Unpack[RecordOptions],
) -> pa.Table:
    """Each key's events until a pause longer than `gap` (30 minutes), by key and start."""
    lists = {"collect": collect, "collect_limit": collect_limit, "pauses": pauses}
    job = {"gap": gap, "max_duration": max_duration, **lists}
    return compute(_sections("sessions", job, options), source)


def flows(
    source: Source,
    *,
    timeout: Duration | None = None,
    close_wait: Duration | None = None,
    max_duration: Duration | None = None,
    by_vlan: bool | None = None,
    **options: Unpack[RunOptions],
) -> pa.Table:
    """The TCP connections in packet captures, by Community ID and start."""
    job = {"timeout": timeout, "close_wait": close_wait, "max_duration": max_duration}
    return compute(_sections("flows", job, {**options, "by_vlan": by_vlan}), source)


def statements(
    source: Source,
    *,
    amount: str | None = None,
    debit: str | None = None,
    credit: str | None = None,
    period: Literal["day", "week", "month"] | None = None,
    opening: Mapping[str, Decimal | str | int] | Path | None = None,
    decimals: int | None = None,
    collect: str | Sequence[str] | None = None,
    **options: Unpack[RecordOptions],
) -> pa.Table:
    """A statement for each account and period (a month, in `timezone`), by account and start."""
    amounts = {"amount": amount, "debit": debit, "credit": credit, "decimals": decimals}
    periods = {"period": period, "timezone": options.get("timezone"), "opening": opening}
    job = {**amounts, **periods, "collect": collect}
    return compute(_sections("statements", job, options), source)


def compute(config: Path | Mapping[str, Any], source: Source) -> pa.Table:
    """The results of any config's job, by key and start. Its `[sink]` is not used.

    A rejected record draws an `InputWarning`, or with `strict` an `InputError`.
    """
    checked, collected = _config(config), _Collector()
    summary = runner.run(checked, _listed(source), collected)
    notes = list(summary.warnings)
    if summary.rejected and not any(str(summary.first_reject) in note for note in notes):
        notes.append(f"{summary.rejected:,} rejected. The first is {summary.first_reject}")
    for note in notes:
        warnings.warn(note, InputWarning, stacklevel=2)
    table = pa.Table.from_batches(collected.batches, build_job(checked.job).schema)
    return table.sort_by([(name, "ascending") for name in ("key", "start", "id")])


def run(
    config: Path | Mapping[str, Any],
    source: Source,
    *,
    overwrite: bool = False,
    incremental: bool = False,
) -> Summary:
    """Run a config's job and store the results in its `[sink]`, as `streamgom run` does."""
    checked = _config(config)
    if not (checked.sink.to or checked.sink.choose):
        raise ConfigError("the config has no destination; set sink.to, or call streamgom.compute")
    if incremental:
        from streamgom.embedded.incremental import run_incremental

        return run_incremental(checked, _listed(source), overwrite=overwrite)
    return runner.run(checked, _listed(source), overwrite=overwrite)


class _Collector(runner.Discard):
    def __init__(self) -> None:
        self.batches: list[pa.RecordBatch] = []

    def write(self, rows: pa.RecordBatch) -> None:
        self.batches.append(rows)


def _config(config: Path | Mapping[str, Any]) -> Config:
    return parse_config(config) if isinstance(config, Mapping) else load_config(config)


def _listed(source: Source) -> Sequence[object]:
    return source if isinstance(source, list | tuple) else [source]


def _sections(
    kind: str, job: Mapping[str, object], options: Mapping[str, object]
) -> dict[str, dict[str, object]]:
    sections: dict[str, dict[str, object]] = {"job": {"kind": kind}, "input": {}, "run": {}}
    sections["job"] |= {name: value for name, value in job.items() if value is not None}
    for name, value in options.items():
        if value is not None:
            sections["run" if name in RunSettings.model_fields else "input"][name] = value
    return sections
