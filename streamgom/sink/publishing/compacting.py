"""Which of a store's files are merged into one. Each store of files does the merging its way."""

from collections.abc import Iterable, Iterator
from itertools import groupby
from typing import TypeVar

from streamgom.config.sink import SinkSettings
from streamgom.sink.publishing.contract import ResultFile
from streamgom.sink.runs import Run

T = TypeVar("T")


def alike(files: Iterable[ResultFile], last: Run | None) -> Iterator[list[ResultFile]]:
    """The files of one day and one owner, without those that the next run knows by name."""
    # After a kill, the last incremental run may be done again.
    spared = ("open-", f"run-{last.generation}-") if last and last.generation else ("open-",)
    wanted = sorted((f for f in files if not f.name.startswith(spared)), key=_day_and_owner)
    return (list(same) for _, same in groupby(wanted, _day_and_owner))


def groups(files: Iterable[tuple[T, int, int]], settings: SinkSettings) -> Iterator[list[T]]:
    """Given each file's rows and bytes, groups that fit one file. A half-full one is left out."""
    group: list[T] = []
    filled = 0.0
    for file, rows, size in files:
        share = max(rows / settings.file_rows, size / settings.file_size)
        if share > 1 / 2:
            continue
        if filled + share > 1:
            yield group
            group, filled = [], 0
        group.append(file)
        filled += share
    if len(group) > 1:
        yield group


def merged_name(file: ResultFile, token: str) -> str:
    return f"{_day_and_owner(file)[1]}-merged-{token}"


def _day_and_owner(file: ResultFile) -> tuple[int, str]:
    return file.day, "run" if file.by_a_run else "part"
