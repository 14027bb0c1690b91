"""`streamgom status`."""

from typing import Annotated

from streamgom.cli.options import ConfigFile, switch


def status(
    config: ConfigFile,
    json: Annotated[bool, switch("--json", "Print one JSON object.")] = False,
) -> None:
    """Show a pipeline's lag and what holds it back.

    It also shows open keys, hot keys, and what became of every record. It asks only Kafka, so it
    works from anywhere, and when no worker is running.

    \b
    Examples:
      streamgom status web.toml
      streamgom status web.toml --json
    """
    from streamgom.config import load_config
    from streamgom.service.status import read_status
    from streamgom.service.status_text import print_status

    found = read_status(load_config(config))
    if json:
        print(found.to_json())
    else:
        print_status(found)
