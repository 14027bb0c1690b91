"""What the commands that run a job on files share: flags into a config, and the summary."""

import dataclasses
import re
import time
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, nullcontext
from pathlib import Path

import orjson
import pyarrow as pa

from streamgom.cli.options import RunOptions, given
from streamgom.cli.progress import TerminalWatcher
from streamgom.cli.terminal import tell
from streamgom.config import Config, parse_config
from streamgom.embedded.runner import Discard, Summary, run
from streamgom.errors import ConfigError, InputError


def run_on_files(config: Config, files: Sequence[str], options: RunOptions) -> None:
    config = _with_run_flags(config, options)
    destinations = config.sink.to or config.sink.choose
    if not destinations and (options.incremental or options.overwrite):
        raise ConfigError("--incremental and --overwrite need a destination; add --to")

    started = time.monotonic()
    with (
        nullcontext() if destinations else _suggesting_to(files),
        TerminalWatcher(keep_rows=not destinations and not options.json) as watcher,
    ):
        if options.incremental:
            from streamgom.embedded.incremental import run_incremental

            summary = run_incremental(config, files, overwrite=options.overwrite, watcher=watcher)
        else:
            output = None if destinations else Discard()
            summary = run(config, files, output, overwrite=options.overwrite, watcher=watcher)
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
    if summary.rejected:
        kept = f"Rejected records are in {', '.join(summary.rejected_at)}"
        tell(kept if summary.rejected_at else f"The first rejected is {summary.first_reject}")
    if not destinations and summary.results:
        tell("Add --to FOLDER to keep the results.")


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


def _with_run_flags(config: Config, options: RunOptions) -> Config:
    limits = given(memory=options.memory, threads=options.threads, spill=options.spill)
    checked = parse_flags({"run": limits}).run
    changes = {name: getattr(checked, name) for name in limits}
    sink = config.sink.model_copy(
        update={"to": tuple(options.to), "choose": ()} if options.to else {}
    )
    return config.model_copy(update={"run": config.run.model_copy(update=changes), "sink": sink})


def parse_flags(sections: Mapping[str, object]) -> Config:
    """Check flags as config keys, and name them as flags in any complaint."""
    try:
        return parse_config(sections)
    except ConfigError as error:
        raise ConfigError("\n".join(map(_in_flags, str(error).split("\n")))) from None


def _in_flags(problem: str) -> str:
    """`job.max_duration: ...` as `--max-duration: ...`, and the keys that a section names too."""
    place, _, cause = problem.partition(": ")
    section, *keys = place.split(".")
    if section not in Config.model_fields:
        return problem
    if keys or section == "name":
        return f"{_flag(keys[0] if keys else section)}: {cause}"
    return re.sub(r"`(\w+)`", lambda key: _flag(key[1]), cause)


def _flag(key: str) -> str:
    return "--" + key.replace("_", "-")


def _print_first(rows: pa.RecordBatch) -> None:
    from rich.console import Console

    from streamgom.queries.printing import print_table

    hidden = print_table(rows, Console())
    print(f"Also: {', '.join(hidden)}\n" if hidden else "")


def _account_in_words(summary: Summary, config: Config, seconds: float) -> str:
    noun = "results" if ":" in config.job.kind else config.job.kind
    where = f" in {' and '.join(config.sink.to)}" if config.sink.to else ""
    return (
        f"{summary.results:,} {noun.removesuffix('s') if summary.results == 1 else noun}{where}. "
        f"Read {summary.read:,} records in {seconds:.1f} s: {summary.events:,} events, "
        f"{summary.filtered:,} filtered, {summary.rejected:,} rejected."
    )
