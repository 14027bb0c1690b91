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
    "repair": ("every",),
}
OFFERED_FOR_SESSIONS = ("skip_bots", "skip_assets")
#: Keys that have no default, and so are shown by an example.
EXAMPLES = {
    "split_daily": "Europe/Paris",
    "aggregates": {"paid": "sum(revenue) filter (where event = 'Order Completed')"},
}


def commented_config(chosen: Mapping[str, Any], remarks: list[str]) -> str:
    lines = [line for remark in remarks for line in _comment(remark)]
    kind = chosen["job"]["kind"]
    for section in sections():
        if section.name not in OFFERED or section.kind not in (None, kind):
            continue
        values = chosen.get(section.name, {}) if section.name else chosen
        offered = OFFERED[section.name]
        if offered is not None and (section.name, kind) == ("input", "sessions"):
            offered += OFFERED_FOR_SESSIONS
        lines += ["", f"[{section.name}]"] if section.name else [""]
        # A table within a section has to follow all of the section's own keys.
        tables: list[str] = []
        for entry in section.entries:
            is_offered = offered is None or entry.key in offered
            if entry.key in values:
                mark, value = "", values[entry.key]
            elif is_offered and (entry.default is not None or entry.key in EXAMPLES):
                mark, value = "# ", EXAMPLES.get(entry.key)
            else:
                continue
            about = (
                []
                if entry.key == "kind"
                else _comment(entry.description + " For example:" * bool(mark and value))
            )
            if isinstance(value, dict):
                tables += ["", *about, f"{mark}[{section.name}.{entry.key}]"]
                tables += [f"{mark}{_key(name)} = {toml(each)}" for name, each in value.items()]
            else:
                written = toml(str(value) if isinstance(value, PurePath) else value)
                lines += [
                    *about,
                    f"{mark}{entry.key} = {entry.default if value is None else written}",
                ]
        lines += tables
    return "\n".join(lines) + "\n"


def _key(name: str) -> str:
    return name if name.isascii() and name.isidentifier() else toml(name)


def _comment(text: str) -> list[str]:
    return textwrap.wrap(text, 100, initial_indent="## ", subsequent_indent="## ")
