"""The benchmarks' input, made once and kept in the cache. Delete the cache to make it anew."""

from itertools import islice
from pathlib import Path

from benchmarks.harness import CACHE, say, scratch
from benchmarks.peers import duckdb_sessions
from examples.traffic import write
from examples.visits import generate

#: The full size of most benchmarks.
EVENTS = 10_000_000
#: One rate for every size, so that more events mean a longer time and not more open sessions.
PER_DAY = 10_000_000


def traffic(suffix: str, events: int, hot_share: float = 0, per_day: int = PER_DAY) -> Path:
    """Generated requests as `.log`, `.jsonl` or `.parquet`."""
    variant = f"-hot{hot_share * 100:.0f}" if hot_share else ""
    variant += f"-daily{per_day}" if per_day != PER_DAY else ""
    path = CACHE / f"traffic-{events}{variant}{suffix}"
    if not path.exists():
        say(f"Generating {path}")
        write(path, generate(events, per_day=per_day, hot_share=hot_share))
    return path


def in_pieces(file: Path, lines: int) -> Path:
    """A folder with the file's lines, so many to a file."""
    folder = file.with_name(f"{file.stem}-by-{lines}")
    if not folder.exists():
        say(f"Generating {folder}")
        with scratch() as partial, file.open("rb") as whole:
            (pieces := partial / "pieces").mkdir()
            for number, text in enumerate(iter(lambda: b"".join(islice(whole, lines)), b"")):
                (pieces / f"{number:05}{file.suffix}").write_bytes(text)
            pieces.rename(folder)
    return folder


def reference(file: Path) -> Path:
    """The sessions that DuckDB finds, as Parquet, for benchmarks in which it takes no part."""
    path = file.with_name(f"sessions-of-{file.name}")
    if not path.exists():
        say(f"Computing {path}")
        with scratch() as folder:
            duckdb_sessions.main(file, folder)
            (folder / "out.parquet").rename(path)
    return path


def read_into_page_cache(file: Path) -> None:
    """Otherwise the first engine would pay for the disk."""
    with file.open("rb", buffering=0) as stream:
        while stream.read(1 << 20):
            pass
