"""Sessions from files to Parquet: against other engines, at scale, in pieces, and start-up."""

import sys
from dataclasses import replace
from importlib.metadata import version
from pathlib import Path

from benchmarks import answers
from benchmarks.data import EVENTS, in_pieces, read_into_page_cache, reference, traffic
from benchmarks.harness import STREAMGOM, Engine, Options, compare
from benchmarks.peers.install import FOLDER as PEERS
from benchmarks.release import released

FORMAT_NAMES = {".log": "Combined log lines", ".jsonl": "JSON lines", ".parquet": "Parquet rows"}
_LINES_IN_SMALL_FILE = 500
#: The floor of start-up. As in the command, no spinning threads, no collections and no tidying up.
_LIBRARIES = """
import gc, os
gc.disable()
os.environ["OPENBLAS_NUM_THREADS"] = "1"
import numpy, pyarrow.parquet, typer
from pydantic import BaseModel, TypeAdapter
os._exit(0)"""


def combined(options: Options) -> None:
    _against_peers("combined", ".log", options)


def json(options: Options) -> None:
    _against_peers("json", ".jsonl", options)


def parquet(options: Options) -> None:
    _against_peers("parquet", ".parquet", options)


def unfolded(options: Options) -> None:
    """With these, every event waits for the merge, where otherwise only its span would."""
    events = options.events or EVENTS
    file = traffic(".log", events)
    flags = ["--pauses", "--collect", "path"]
    ours = sessions_of(file, events, *flags)
    engines = [ours, *released(ours, options), replace(sessions_of(file, events), name="folded")]
    read_into_page_cache(file)
    compare("unfolded", f"{events:,} Combined log lines with {' '.join(flags)}", engines, options)


def scale(options: Options) -> None:
    """On Parquet: as text, 100 million events take 25 GB, and the disk would be what is timed."""
    events = options.events or 10 * EVENTS
    engines = []
    for name, size in {"tenth": events // 10, "whole": events}.items():
        file = traffic(".parquet", size)
        expected = answers.of_parquet(reference(file))
        engines.append(replace(sessions_of(file, size), name=name, version="", expected=expected))
        read_into_page_cache(file)
    engines += released(engines[-1], options)
    compare("scale", f"{events:,} Parquet rows to sessions, and a tenth of them", engines, options)


def many_files(options: Options) -> None:
    events = options.events or EVENTS // 10
    file = traffic(".log", events)
    folder = in_pieces(file, _LINES_IN_SMALL_FILE)
    pieces = list(folder.iterdir())
    for each in (file, *pieces):
        read_into_page_cache(each)
    one = replace(sessions_of(file, events), name="one-file", version="")
    many = replace(sessions_of(folder, events), name="many-files", version="")
    title = f"{events:,} Combined log lines to sessions, from one file and from {len(pieces):,}"
    compare("many-files", title, [one, many, *released(many, options)], options)


def startup(options: Options) -> None:
    help = Engine("help", 0, lambda _: [STREAMGOM, "--help"])
    small = replace(sessions_of(traffic(".log", 1000), 1000), name="small-log", version="")
    engines = [
        *(help, *released(help, options, "release-help")),
        *(small, *released(small, options, "release-small-log")),
        Engine("libraries", 0, lambda _: [sys.executable, "-c", _LIBRARIES]),
        Engine("python", 0, lambda _: [sys.executable, "-c", ""]),
    ]
    title = "`streamgom --help`, a 1,000-line log to Parquet, its libraries' imports, and Python"
    compare("startup", title, engines, options)


def _against_peers(name: str, suffix: str, options: Options) -> None:
    events = options.events or EVENTS
    file = traffic(suffix, events)

    def peer(engine: str, script: str, release: str = "") -> Engine:
        command = [sys.executable, PEERS / script, file]
        return Engine(engine, events, lambda out: [*command, out], answers.of_parquet, release)

    engines = [
        ours := sessions_of(file, events),
        *released(ours, options),
        peer("duckdb", "duckdb_sessions.py", version("duckdb")),
        peer("polars", "polars_sessions.py", version("polars")),
        *([peer("full-sort", "full_sort.py")] if suffix == ".parquet" else []),
        Engine("wc", events, lambda _: ["wc", "-l", file]),
    ]
    size = f"{file.stat().st_size / 1e6:,.0f} MB"
    title = f"{events:,} {FORMAT_NAMES[suffix]} ({size}) to sessions in Parquet"
    read_into_page_cache(file)
    compare(name, title, engines, options)


def sessions_of(file: Path, events: int, *flags: str) -> Engine:
    fields = [] if file.suffix in (".log", "") else ["--key", "client", "--time", "time"]
    return Engine(
        "streamgom",
        events,
        lambda folder: [STREAMGOM, "sessions", file, *fields, *flags, "--to", folder],
        answers.of_parquet,
        version("streamgom"),
    )
