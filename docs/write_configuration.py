"""Writes configuration.md from the config model: `python docs/write_configuration.py`."""

from pathlib import Path

from streamgom.config.reference import sections

PAGE = Path(__file__).with_name("configuration.md")
OPENING = """\
<!-- Written by write_configuration.py. Change the descriptions in streamgom/config/. -->
# Configuration

One TOML file describes a pipeline. `streamgom init SAMPLE` writes a first one, and
`streamgom plan CONFIG` checks it. An unknown key is an error. This is a whole config:

```toml
name = "web"

[kafka]
brokers = "localhost:9092"
topic = "access-log"

[job]
kind = "sessions"
gap = "30m"

[sink]
to = "cassandra://localhost:9042/web"
```

A duration is written `"90s"`, `"30m"`, `"1h30m"` or `"7d"`, or as a number of seconds. A size is
written `"128MB"` or `"512MiB"`, or as a number of bytes. One string may stand for a list of one.
Relative paths start at the current folder.
"""


def page() -> str:
    lines = [OPENING]
    for section in sections():
        title = f"`[{section.name}]`" if section.name else "Top level"
        lines.append(
            f'## {title} with `kind = "{section.kind}"`' if section.kind else f"## {title}"
        )
        lines += ["", "| Key | Default | Meaning |", "| --- | --- | --- |"]
        for entry in section.entries:
            default = f"`{entry.default}`" if entry.default else ""
            meaning = entry.description.replace("|", "\\|")
            lines.append(f"| `{entry.key}` | {default} | {meaning} |")
        lines.append("")
    return "\n".join(lines)


if __name__ == "__main__":
    PAGE.write_text(page(), encoding="utf-8")
