"""Sessions from one file to Parquet: against other engines, at ten times the size, and start-up."""

import sys
from dataclasses import replace
from importlib.metadata import version
from pathlib import Path

from benchmarks import answers
from benchmarks.data import EVENTS, read_into_page_cache, reference, traffic
from benchmarks.harness import STREAMGOM, Engine, Options, compare
from benchmarks.peers.install import FOLDER as PEERS

FORMAT_NAMES = {".log": "Combined log lines", ".jsonl": "JSON lines", ".parquet": "Parquet rows"}


def combined(options: Options) -> None:
    _against_peers("combined", ".log", options)


def json(options: Options) -> None:
    _against_peers("json", ".jsonl", options)


def parquet(options: Options) -> None:
    _against_peers("parquet", ".parquet", options)


def scale(options: Options) -> None:
    """On Parquet: as text, 100 million events take 25 GB, and the disk would be what is timed."""
    events = options.events or 10 * EVENTS
    engines = []
    for name, size in {"tenth": events // 10, "whole": events}.items():
        file = traffic(".parquet", size)
        expected = answers.of_parquet(reference(file))
        engines.append(replace(_streamgom(file, size), name=name, version="", expected=expected))
        read_into_page_cache(file)
    compare("scale", f"{events:,} Parquet rows to sessions, and a tenth of them", engines, options)


def startup(options: Options) -> None:
    engines = [
        Engine("help", 0, lambda _: [STREAMGOM, "--help"]),
        replace(_streamgom(traffic(".log", 1000), 1000), name="small-log", version=""),
        Engine("python", 0, lambda _: [sys.executable, "-c", ""]),
    ]
    title = "`streamgom --help`, a 1,000-line log to Parquet, and Python doing nothing"
    compare("startup", title, engines, options)


def _against_peers(name: str, suffix: str, options: Options) -> None:
    events = options.events or EVENTS
    file = traffic(suffix, events)

    def peer(engine: str, script: str, release: str = "") -> Engine:
        command = [sys.executable, PEERS / script, file]
        return Engine(engine, events, lambda out: [*command, out], answers.of_parquet, release)

    engines = [
        _streamgom(file, events),
        peer("duckdb", "duckdb_sessions.py", version("duckdb")),
        peer("polars", "polars_sessions.py", version("polars")),
        *([peer("full-sort", "full_sort.py")] if suffix == ".parquet" else []),
        Engine("wc", events, lambda _: ["wc", "-l", file]),
    ]
    size = f"{file.stat().st_size / 1e6:,.0f} MB"
    title = f"{events:,} {FORMAT_NAMES[suffix]} ({size}) to sessions in Parquet"
    read_into_page_cache(file)
    compare(name, title, engines, options)


def _streamgom(file: Path, events: int) -> Engine:
    fields = [] if file.suffix == ".log" else ["--key", "client", "--time", "time"]
    return Engine(
        "streamgom",
        events,
        lambda folder: [STREAMGOM, "sessions", file, *fields, "--to", folder],
        answers.of_parquet,
        version("streamgom"),
    )
