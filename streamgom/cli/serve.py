"""`streamgom serve`."""

from pathlib import Path
from typing import Annotated, Literal

from typer import Argument, Option

from streamgom.cli.options import text


def serve(
    config: Annotated[Path, Argument(metavar="CONFIG", help="The pipeline's TOML file.")],
    role: Annotated[
        Literal["all", "consumer", "reducer", "replayer", "controller"],
        Option(help="The part that this process plays. `all` is a whole pipeline."),
    ] = "all",
    listen: Annotated[
        str | None, text("HOST:PORT", "Serve /healthz, /readyz and /metrics there.")
    ] = None,
    log_level: Annotated[
        Literal["debug", "info", "warning", "error"], Option(help="The least that is logged.")
    ] = "info",
) -> None:
    """Turn a Kafka topic into results, until stopped.

    Processes with the same config share the work, and take over from one another. SIGTERM or
    Ctrl-C saves the state and hands over. The log is JSON, on stderr.

    \b
    Examples:
      streamgom serve web.toml
      streamgom serve web.toml --role reducer --listen 0.0.0.0:9464
    """
    from streamgom.config import load_config
    from streamgom.service import roles

    roles.serve(load_config(config), role, listen, log_level)
