"""Run engines in turn on the same work, check that they agree, and record the medians."""

import contextlib
import statistics
import sys
import tempfile
from collections.abc import Callable, Iterator, Sequence
from dataclasses import asdict, dataclass
from pathlib import Path

import psutil

from benchmarks import results
from benchmarks.process import BenchmarkError, Command, Watched, cpu_seconds
from tests.servers import programs

CACHE = programs.CACHE / "bench"
STREAMGOM = Path(sys.executable).with_name("streamgom")
_POLL_SECONDS = 0.1


@dataclass(frozen=True)
class Options:
    """The command line's choices. A benchmark is a function that takes them."""

    #: `None` asks for the benchmark's full size.
    events: int | None = None
    runs: int = 3
    #: The engines to run; all of them if empty.
    only: Sequence[str] = ()
    #: Make the input, and run nothing.
    prepare: bool = False
    timeout_seconds: float = 1800

    def wants(self, engine: str) -> bool:
        return not self.only or engine in self.only


@dataclass(frozen=True)
class Engine:
    """A contender. Its functions are given an empty folder, a new one for each run."""

    name: str
    events: int
    command: Callable[[Path], Command]
    #: A summary of the results that every engine must match. `None` for a floor, which has none.
    answer: Callable[[Path], str] | None = None
    version: str = ""
    #: For a command that never exits: whether all its results are out.
    finished: Callable[[Path], bool] | None = None
    #: The right answer, where it is known. By default, engines with equal `events` must agree.
    expected: str | None = None


def compare(
    name: str,
    title: str,
    engines: Sequence[Engine],
    options: Options,
    *,
    server_pid: int | None = None,
    tidy: Callable[[], None] = lambda: None,
) -> None:
    """Run the engines, then save and print the table, whose ratios are to the first engine.

    The CPU time of `server_pid` is shown apart. `tidy` is called after each run.
    """
    if options.prepare:
        return
    chosen = [engine for engine in engines if options.wants(engine.name)]
    if not chosen:
        raise BenchmarkError(f"the engines of {name} are {', '.join(e.name for e in engines)}")
    say(f"{name}: {title}")
    runs: dict[str, list[dict[str, float]]] = {engine.name: [] for engine in chosen}
    rows = {row["engine"]: row for row in results.earlier_rows(name, title)}
    for engine in chosen:
        rows.pop(engine.name, None)
    for number in range(1, options.runs + 1):
        for engine in chosen:
            try:
                figures, answer = _run(engine, options.timeout_seconds, server_pid)
            finally:
                tidy()
            say(f"  {number}/{options.runs} {engine.name}: {results.describe(figures)}")
            _check(engine, answer, list(rows.values()))
            runs[engine.name].append(figures)
            rows[engine.name] = _row(engine, answer, runs[engine.name])
            places = [other.name for other in engines if other.name in rows]
            places += [other for other in rows if other not in places]
            results.save(name, title, [rows[place] for place in places])
    print(results.markdown(name), flush=True)


def say(progress: str) -> None:
    print(progress, file=sys.stderr, flush=True)


@contextlib.contextmanager
def scratch() -> Iterator[Path]:
    """An empty folder on the same disk as the input."""
    CACHE.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(prefix="run-", dir=CACHE) as folder:
        yield Path(folder)


def wait_until(process: Watched, finished: Callable[[], bool] | None, seconds: float) -> None:
    """Wait for the process to end or, if there is a way to tell, for its work to be finished."""
    while not (finished and finished()):
        if process.wait(_POLL_SECONDS):
            return
        if process.usage().wall_seconds > seconds:
            raise process.failure(f"had not finished after {seconds:.0f} s")


def _run(
    engine: Engine, timeout_seconds: float, server_pid: int | None
) -> tuple[dict[str, float], str | None]:
    server = psutil.Process(server_pid) if server_pid else None
    with scratch() as folder, scratch() as logs:
        command = engine.command(folder)
        server_before = cpu_seconds(server) if server else 0
        with Watched(command, logs / "output") as process:
            wait_until(
                process, engine.finished and (lambda: engine.finished(folder)), timeout_seconds
            )
            figures = asdict(process.usage())
            if server:
                figures["server_cpu_seconds"] = cpu_seconds(server) - server_before
        return figures, engine.answer(folder) if engine.answer else None


def _check(engine: Engine, answer: str | None, rows: Sequence[results.Row]) -> None:
    if engine.expected is not None:
        others = {"the reference": engine.expected}
    else:
        others = {row["engine"]: row["answer"] for row in rows if row["events"] == engine.events}
    for other, theirs in others.items():
        if answer is not None and theirs not in (None, answer):
            raise BenchmarkError(f"{engine.name} gave {answer}, but {other} gave {theirs}")


def _row(engine: Engine, answer: str | None, runs: list[dict[str, float]]) -> results.Row:
    medians = {figure: statistics.median(run[figure] for run in runs) for figure in runs[0]}
    facts = {"engine": engine.name, "version": engine.version, "events": engine.events}
    return {**facts, "answer": answer, **medians, "runs": runs}
