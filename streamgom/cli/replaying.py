"""Shows how a replay is going."""

import logging
import sys
from contextlib import ExitStack

from streamgom.cli.terminal import tell
from streamgom.config import Config
from streamgom.kafka.topics import Topics
from streamgom.replay.command import Request


class TerminalListener(ExitStack):
    def __init__(self) -> None:
        from rich import progress
        from rich.console import Console

        super().__init__()
        # aiokafka logs each fault that it goes on to mend, or that ends in an error of ours.
        logging.getLogger("aiokafka").setLevel(logging.CRITICAL)
        columns = progress.BarColumn(), "{task.completed:,} records", progress.TimeElapsedColumn()
        self._bar = progress.Progress(
            "{task.description}",
            *columns,
            console=Console(stderr=True),
            transient=True,
            disable=not sys.stderr.isatty(),
        )
        self._task = self._bar.add_task("Reading", total=None)
        if sys.stderr.isatty():
            self.enter_context(self._bar)

    def note(self, message: str) -> None:
        tell(message)

    def warn(self, message: str) -> None:
        tell(message, "warning")

    def planned(self, records: int) -> None:
        total = records + int(self._bar.tasks[0].completed)
        self._bar.update(self._task, description="Sending", total=total)

    def sent(self, records: int) -> None:
        self._bar.advance(self._task, records)

    def summary(self, sent: int, request: Request, config: Config) -> str:
        topic = Topics.of(config).input
        counted = f"Sent {sent:,} record{'' if sent == 1 else 's'} to {topic}."
        said = [counted if sent else f"Nothing new for {topic}."]
        return " ".join(said + ["Open results will be closed."] * request.end)
