"""A first config, with the settings that people most often change explained in it."""

import textwrap
from collections.abc import Mapping
from pathlib import PurePath
from typing import Any

from streamgom.config.reference import sections, toml

#: Shown as comments where they are not set. `None` shows all of a section's keys.
OFFERED: dict[str, tuple[str, ...] | None] = {
    "": (),
    "kafka": ("partitions",),
    "input": ("lateness", "idle"),
    "job": None,
    "sink": ("open_results", "file_age"),
}
OFFERED_FOR_SESSIONS = ("skip_bots", "skip_assets")


def commented_config(chosen: Mapping[str, Any], notes: list[str]) -> str:
    lines = [line for note in notes for line in _comment(note)]
    kind = chosen["job"]["kind"]
    for section in sections():
        if section.name not in OFFERED or section.kind not in (None, kind):
            continue
        values = chosen.get(section.name, {}) if section.name else chosen
        offered = OFFERED[section.name]
        if offered is not None and (section.name, kind) == ("input", "sessions"):
            offered += OFFERED_FOR_SESSIONS
        lines += ["", f"[{section.name}]"] if section.name else [""]
        for entry in section.entries:
            if entry.key in values:
                value = values[entry.key]
                setting = (
                    f"{entry.key} = {toml(str(value) if isinstance(value, PurePath) else value)}"
                )
            elif entry.default is not None and (offered is None or entry.key in offered):
                setting = f"# {entry.key} = {entry.default}"
            else:
                continue
            lines += [setting] if entry.key == "kind" else [*_comment(entry.description), setting]
    return "\n".join(lines) + "\n"


def _comment(text: str) -> list[str]:
    return textwrap.wrap(text, 100, initial_indent="## ", subsequent_indent="## ")
