"""Messages for the user. They go to stderr, so that stdout holds results alone."""

import os
from typing import Literal

import typer

from streamgom.model.text import visible

_COLOURS = {"error": "red", "warning": "yellow"}


def tell(message: str, level: Literal["error", "warning"] | None = None) -> None:
    """A message may quote a log, so whatever a terminal would obey is spelled out."""
    text = "\n".join(map(visible, message.split("\n")))
    label = "" if level is None else typer.style(f"{level}: ", _COLOURS[level], bold=True)
    typer.echo(label + text, err=True, color=False if os.environ.get("NO_COLOR") else None)
