"""`streamgom serve`."""

import os
import signal
from typing import Annotated, Literal

from typer import Option

from streamgom.cli.options import ConfigFile, text


def serve(
    config: ConfigFile,
    role: Annotated[
        Literal["all", "consumer", "reducer", "repairer", "replayer", "controller"],
        Option(help="The part that this process plays. `all` is a whole pipeline."),
    ] = "all",
    listen: Annotated[
        str | None, text("HOST:PORT", "Serve /healthz, /readyz and /metrics there.")
    ] = None,
    log_level: Annotated[
        Literal["debug", "info", "warning", "error"], Option(help="The least that is logged.")
    ] = "info",
    processes: Annotated[
        int,
        Option(min=1, max=256, metavar="N", help="Run so many workers, to fill a large machine."),
    ] = 1,
) -> None:
    """Turn a Kafka topic into results, until stopped.

    Processes with the same config share the work, and take over from one another. SIGTERM or
    Ctrl-C saves the state and hands over. The log is JSON, on stderr.

    \b
    Examples:
      streamgom serve web.toml
      streamgom serve web.toml --role reducer --listen 0.0.0.0:9464
    """
    # Until the roles start there is nothing to save, and being told to stop is no failure.
    signal.signal(signal.SIGTERM, lambda *_: os._exit(0))

    from streamgom.config import load_config
    from streamgom.service import roles

    roles.serve(load_config(config), role, listen, log_level, processes)
