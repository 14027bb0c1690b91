"""Shows how a run on files is going."""

import sys
from collections import Counter
from collections.abc import Sequence
from contextlib import ExitStack
from typing import TYPE_CHECKING

import pyarrow as pa
import pyarrow.compute as pc

from streamgom.cli.terminal import tell
from streamgom.embedded.runner import Watcher
from streamgom.model.arrays import concat
from streamgom.model.records import InputFile

if TYPE_CHECKING:
    from rich.progress import Progress, TaskID

FIRST_ROWS = 10
#: A run on fewer bytes is over before a bar could be read.
LONG_WORK_BYTES = 4 << 20


class TerminalWatcher(Watcher, ExitStack):
    """Says what was recognised, draws bars on a terminal, and keeps the earliest results."""

    def __init__(self, keep_rows: bool) -> None:
        super().__init__()
        self._keep_rows = keep_rows
        self._bars: tuple[tuple[Progress, TaskID], ...] = ()
        self.first_rows: pa.RecordBatch | None = None

    def opened(self, files: Sequence[InputFile]) -> None:
        for description, count in Counter(file.description for file in files).items():
            name = next(file.name for file in files if file.description == description)
            tell(f"{name}{f' and {count - 1:,} more' if count > 1 else ''}: {description}")
        sizes = [file.size for file in files]
        total = None if None in sizes else sum(filter(None, sizes))
        if sys.stderr.isatty() and (total is None or total > LONG_WORK_BYTES):
            self._draw_bars(total)

    def read(self, stored_bytes: int) -> None:
        for bar, task in self._bars[:1]:
            bar.advance(task, stored_bytes)

    def merged(self, share: float) -> None:
        for bar, task in self._bars[1:]:
            bar.advance(task, share)

    def wrote(self, rows: pa.RecordBatch) -> None:
        if self._keep_rows:
            rows = rows if self.first_rows is None else concat([self.first_rows, rows])
            earliest = [(name, "ascending") for name in ("start", "key", "id")]
            self.first_rows = rows.take(pc.select_k_unstable(rows, FIRST_ROWS, earliest))

    def _draw_bars(self, total_bytes: int | None) -> None:
        from rich import progress
        from rich.console import Console, Group
        from rich.live import Live

        def bar(*figures: progress.ProgressColumn) -> progress.Progress:
            columns = progress.BarColumn(), *figures, progress.TimeRemainingColumn()
            return progress.Progress("{task.description}", *columns)

        reading = bar(progress.DownloadColumn(), progress.TransferSpeedColumn())
        merging = bar(progress.TaskProgressColumn())
        self._bars = (
            (reading, reading.add_task("Reading", total=total_bytes)),
            (merging, merging.add_task("Merging", total=1)),
        )
        self.enter_context(
            Live(Group(reading, merging), console=Console(stderr=True), transient=True)
        )
