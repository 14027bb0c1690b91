"""Messages for the user. They go to stderr, so that stdout holds results alone."""

import os
from typing import Literal

import typer

_COLOURS = {"error": "red", "warning": "yellow"}


def tell(message: str, level: Literal["error", "warning"] | None = None) -> None:
    """A message may quote a log, so whatever a terminal would obey is spelled out."""
    text = "".join(
        character if character.isprintable() or character == "\n" else ascii(character)[1:-1]
        for character in message
    )
    label = "" if level is None else typer.style(f"{level}: ", _COLOURS[level], bold=True)
    typer.echo(label + text, err=True, color=False if os.environ.get("NO_COLOR") else None)
