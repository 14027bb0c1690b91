"""What the commands that run a job on files share: flags into a config, and the summary."""

import dataclasses
import re
import shlex
import time
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, nullcontext
from pathlib import Path
from typing import Any

import orjson
import pyarrow as pa

from streamgom.cli.options import NAMED, RunFlags, given
from streamgom.cli.progress import TerminalWatcher
from streamgom.cli.terminal import tell
from streamgom.config import Config, parse_config
from streamgom.embedded.preparing import Prepared, listed, prepare, usual_settings, with_input
from streamgom.embedded.runner import Discard, Summary, run
from streamgom.errors import ConfigError, InputError
from streamgom.jobs import build_job


def run_on_files(
    config: Config, files: Sequence[str], options: RunFlags, know_exports: bool = False
) -> None:
    config = _with_run_flags(config, options)
    destinations = config.sink.to or config.sink.choose
    stores_any = destinations or config.sink.events_to
    if (options.incremental and not destinations) or (options.overwrite and not stores_any):
        raise ConfigError("--incremental and --overwrite need a destination; add --to")

    started = time.monotonic()
    with (
        nullcontext() if destinations else _suggesting_to(files),
        TerminalWatcher(keep_rows=not destinations and not options.json) as watcher,
    ):
        prepared = prepare_files(config, files, know_exports)
        config, overwrite = prepared.config, options.overwrite
        if options.incremental:
            from streamgom.embedded.incremental import run_incremental

            summary = run_incremental(config, files, overwrite=overwrite, watcher=watcher)
        else:
            output = None if stores_any else Discard()
            summary = run(
                config,
                prepared.sources,
                output,
                overwrite=overwrite,
                watcher=watcher,
                job=prepared.job,
            )
    seconds = time.monotonic() - started

    for warning in summary.warnings:
        tell(warning, "warning")
    if options.json:
        counts = {name: n for name, n in dataclasses.asdict(summary).items() if isinstance(n, int)}
        print(orjson.dumps(counts).decode())
        return
    if watcher.first_rows is not None:
        _print_first(watcher.first_rows)
    print(_account_in_words(summary, config, seconds))
    if summary.filtered_by:
        tell(f"Filtered: {', '.join(f'{n:,} {why}' for why, n in summary.filtered_by.items())}")
    if summary.rejected:
        kept = f"Rejected records are in {', '.join(summary.rejected_at)}"
        tell(kept if summary.rejected_at else f"The first rejected is {summary.first_reject}")
    if not destinations and summary.results:
        tell("Add --to FOLDER to keep the results.")


def prepare_files(config: Config, files: Sequence[Any], know_exports: bool) -> Prepared:
    """`know_exports` is for flags: a config means the same on any input."""
    with nullcontext() if config.origin else _naming_flags():
        if not know_exports:
            return prepare(config, files)
        build_job(config)  # so that a wrong expression is refused before a pipe is waited for
        sources = listed(files)
        tool, usual = usual_settings(config.input, sources)
        if usual:
            tell(
                f"{sources[0].name} is an export of {tool}, so this is assumed: {_as_flags(usual)}"
            )
        return prepare(with_input(config, usual), sources)


def _as_flags(settings: Mapping[str, Any]) -> str:
    words = [
        word for pair in settings.get("fields", {}).items() for word in ("--field", "=".join(pair))
    ]
    for key in ("key", "time", "dedupe"):
        words += [_flag(key), settings[key]] if key in settings else []
    return shlex.join(words) or "its usual columns"


@contextmanager
def _suggesting_to(files: Sequence[str]) -> Iterator[None]:
    """`sessions access.log out/` reads `out/` as input, which fails far from the cause."""
    try:
        yield
    except InputError as error:
        *others, last = files
        is_place = "://" in last or not Path(last).suffix
        if others and is_place and str(error).startswith((last, str(Path(last)))):
            raise InputError(f"{error}\nTo write the results there, put --to before it.") from None
        raise


def _with_run_flags(config: Config, options: RunFlags) -> Config:
    limits = given(memory=options.memory, threads=options.threads, spill=options.spill)
    checked = parse_flags({"run": limits}).run
    changes = {name: getattr(checked, name) for name in limits}
    sink = config.sink.model_copy(
        update={"to": tuple(options.to), "choose": ()} if options.to else {}
    )
    if options.repair_within:
        if not options.incremental:
            raise ConfigError(
                "--repair-within is for --incremental; no event is late in other runs"
            )
        repair = parse_flags({"repair": {"within": options.repair_within}}).repair
        config = config.model_copy(update={"repair": repair})
    return config.model_copy(update={"run": config.run.model_copy(update=changes), "sink": sink})


def parse_flags(sections: Mapping[str, object]) -> Config:
    """Check flags as config keys, and name them as flags in any complaint."""
    with _naming_flags():
        return parse_config(sections)


@contextmanager
def _naming_flags() -> Iterator[None]:
    try:
        yield
    except ConfigError as error:
        raise ConfigError("\n".join(map(_in_flags, str(error).split("\n")))) from None


def _in_flags(problem: str) -> str:
    """`job.max_duration: ...` as `--max-duration: ...`, and the keys that a section names too."""
    place, _, cause = problem.partition(": ")
    setting, comma, character = place.partition(",")
    section, *keys = setting.split(".")
    if section not in Config.model_fields:
        return problem
    if section == "repair":
        return f"--repair-within: {cause}"
    if keys or section == "name":
        name = f" {keys[1]}" if keys[1:] and keys[0] in NAMED.values() else ""
        return f"{_flag(keys[0] if keys else section)}{name}{comma}{character}: {cause}"
    return re.sub(r"`(\w+)`", lambda key: _flag(key[1]), cause)


def _flag(key: str) -> str:
    return "--" + next((f for f, k in NAMED.items() if k == key), key).replace("_", "-")


def _print_first(rows: pa.RecordBatch) -> None:
    from rich.console import Console

    from streamgom.queries.printing import print_table

    hidden = print_table(rows, Console())
    print(f"Also: {', '.join(hidden)}\n" if hidden else "")


def _account_in_words(summary: Summary, config: Config, seconds: float) -> str:
    noun = "results" if ":" in config.job.kind else config.job.kind
    where = f" in {' and '.join(config.sink.to)}" if config.sink.to else ""
    late = f", {summary.late:,} late and taken in" if summary.late else ""
    return (
        f"{summary.results:,} {noun.removesuffix('s') if summary.results == 1 else noun}{where}. "
        f"Read {summary.read:,} records in {seconds:.1f} s: {summary.events:,} events{late}, "
        f"{summary.filtered:,} filtered, {summary.rejected:,} rejected."
    )
