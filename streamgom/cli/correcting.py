"""What `rebuild` and `erase` show."""

import sys
from collections.abc import Sequence
from contextlib import ExitStack

import orjson
from rich.console import Console
from rich.progress import Progress

from streamgom.cli.terminal import tell
from streamgom.correct.shared import Corrected, RebuildWatcher
from streamgom.model.records import InputFile

_COUNTS = ("added", "changed", "removed", "unchanged")


class RebuildBars(RebuildWatcher, ExitStack):
    """On a terminal. They show shares and not bytes, as Kafka does not tell a topic's size."""

    def __init__(self) -> None:
        super().__init__()
        console, hidden = Console(stderr=True), not sys.stderr.isatty()
        self._bars = self.enter_context(Progress(console=console, transient=True, disable=hidden))
        self._reading = self._bars.add_task("Reading", total=None)
        self._merging = self._bars.add_task("Merging", total=1)
        self._correcting = self._bars.add_task("Correcting", total=1)

    def opened(self, files: Sequence[InputFile]) -> None:
        sizes = [file.size for file in files]
        if None not in sizes:
            self._bars.update(self._reading, total=sum(filter(None, sizes)))

    def read(self, stored_bytes: int) -> None:
        self._bars.advance(self._reading, stored_bytes)

    def merged(self, share: float) -> None:
        self._bars.advance(self._merging, share)

    def corrected(self, share: float) -> None:
        self._bars.advance(self._correcting, share)


def print_corrected(corrected: Corrected, *, dry_run: bool, json: bool) -> None:
    for warning in corrected.warnings:
        tell(warning, "warning")
    counts = {name: getattr(corrected, name) for name in _COUNTS}
    if json:
        print(orjson.dumps(counts).decode())
    else:
        told = ", ".join(f"{count:,} {name}" for name, count in counts.items())
        print(f"{told}.{' This was a dry run, and changed nothing.' if dry_run else ''}")
