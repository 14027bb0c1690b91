"""The `rebuild` command, spelt out for the messages that recommend it."""

import shlex
from collections.abc import Iterable

from streamgom.config import Config
from streamgom.model.events import EARLIEST, LATEST
from streamgom.model.times import SECOND, show_time

#: Stands for the config's path where that is not known. The command line fills it in.
SOME_CONFIG = "CONFIG"
#: As `--since`, the input's first event.
FROM_THE_START = "earliest"


def rebuild_command(
    config: Config | None = None,
    since: int | None = None,
    until: int | None = None,
    files: Iterable[str] = (),
) -> str:
    """In backticks. The times are rounded outwards, and with no `since` all input counts."""
    known = since is not None and EARLIEST <= since <= LATEST
    start = show_time(since) if since is not None and known else FROM_THE_START
    words = ["streamgom", "rebuild", (config and config.origin) or SOME_CONFIG, "--since", start]
    if until is not None:
        words += ["--until", show_time(min(until + SECOND - 1, LATEST))]
    return f"`{shlex.join([*words, *files])}`"


def start_afresh(config: Config | None = None, since: int | None = None) -> str:
    """The way out for a pipeline whose state is lost, or no longer fits its config."""
    return f"stop the service, and run {rebuild_command(config, since)}"
