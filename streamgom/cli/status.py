"""`streamgom status`."""

from typing import Annotated

import typer

from streamgom.cli.options import ConfigFile, switch


def status(
    config: ConfigFile,
    json: Annotated[bool, switch("--json", "Print one JSON object.")] = False,
    check: Annotated[bool, switch("--check", "Exit with 1 if anything is wrong.")] = False,
) -> None:
    """Say whether a pipeline is well, and if not, what to do.

    It also shows the lag, the watermark, hot keys, and what became of every record. It asks only
    Kafka, so it works from anywhere, and when no worker is running.

    \b
    Examples:
      streamgom status web.toml
      streamgom status web.toml --check --json
    """
    from streamgom.config import load_config
    from streamgom.service.inspection import read_status
    from streamgom.service.status_text import print_status

    found = read_status(load_config(config))
    if json:
        print(found.to_json())
    else:
        print_status(found)
    if check and found.problems:
        raise typer.Exit(1)
