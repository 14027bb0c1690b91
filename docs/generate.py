"""Writes the reference pages that follow from the code: `python docs/generate.py`."""

import inspect
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any

from typer.main import get_command

from streamgom.cli.app import JOB_COMMANDS, build_app
from streamgom.cli.options import NAMED
from streamgom.config.reference import Section, sections
from streamgom.service.metrics import REGISTRY

REFERENCE = Path(__file__).with_name("reference")
NOTICE = "<!-- Written by docs/generate.py. -->"

CONFIGURATION = """\
# Configuration

One TOML file describes a pipeline. `streamgom init SAMPLE` writes a first one, and
`streamgom plan CONFIG` checks it. An unknown key is an error.

A duration is written `"90s"`, `"1h30m"` or `"7d"`, or as a number of seconds. A size is written
`"128MB"` or `"512MiB"`, or as a number of bytes. One string may stand for a list of one. Relative
paths start at the current folder."""

#: Its model is that of `[kafka]`, whose descriptions speak of the input.
SINK_KAFKA = """\
This section is for a `kafka://` destination, whose address names the brokers and the topic. It
takes the keys of `[kafka]` for TLS, SASL, `timeout` and `compression`, and inherits none of their
values. Its `partitions` and `replication` apply if the topic of results has to be created."""

COMMAND_LINE = """\
# Command line

Every command's `--help` has examples. Results go to stdout, and progress and errors go to stderr.

| Exit code | Meaning |
| --- | --- |
| 1 | There is a bug, or `status --check` found a problem. |
| 2 | A flag, setting, password or permission is wrong. |
| 3 | The input is missing, unreadable or ambiguous. |
| 4 | Stored results or state do not fit this run. |
| 5 | A server or disk is unavailable, so try again. |
| 130, 141 | It was interrupted, or the reader of stdout went away. |

Most flags of `sessions`, `flows`, `statements` and `init` set the [config key](configuration.md) of
the same name, so `--skip-bots` sets `skip_bots`. Every other flag is explained where it first
appears."""

METRICS = """\
# Metrics

`streamgom serve --listen` serves these at `/metrics`, each with the label `pipeline`. Counters
count work that is repeated after a crash twice, so take exact counts from `streamgom status`."""


def configuration() -> Iterable[str]:
    yield CONFIGURATION
    for section in sections():
        yield f"## {_title(section)}"
        yield SINK_KAFKA if section.name == "sink.kafka" else "\n".join(_keys(section))


def _title(section: Section) -> str:
    if section.kind:
        return f'`[job]` with `kind="{section.kind}"`'
    return f"`[{section.name}]`" if section.name else "Top level"


def _keys(section: Section) -> Iterable[str]:
    yield "| Key | Default | Meaning |"
    yield "| --- | --- | --- |"
    for entry in section.entries:
        if entry.key == "kind" and entry.default:
            continue  # the title has it
        default = f"`{entry.default}`" if entry.default else ""
        meaning = entry.description.replace("|", "\\|")
        yield f"| `{entry.key}` | {default} | {meaning} |"


def command_line() -> Iterable[str]:
    yield COMMAND_LINE
    keys = {entry.key for section in sections() for entry in section.entries}
    explained: set[tuple[str, str]] = set()
    program: Any = get_command(build_app())
    for name, command in program.commands.items():
        arguments = [each for each in command.params if each.param_type_name == "argument"]
        known, new = [], []
        for flag in (each for each in command.params if each not in arguments):
            is_key = name in (*JOB_COMMANDS, "init") and NAMED.get(flag.name, flag.name) in keys
            if is_key or (flag.name, flag.help) in explained:
                known.append(f"`{flag.opts[0]}`")
            else:
                explained.add((flag.name, flag.help))
                new.append(f"- `{_spelling(flag)}`: {flag.help}")
        yield f"## `{' '.join([name, *map(_argument, arguments)])}`"
        about = " ".join(inspect.cleandoc(command.help).split("\n\n")[0].split())
        yield (
            f"{about} It takes {_listed(known)}{', and these:' if new else '.'}" if known else about
        )
        if new:
            yield "\n".join(new)


def _argument(argument: Any) -> str:
    name = argument.metavar.strip("[].") + "..." * (argument.nargs == -1)
    return name if argument.required else f"[{name}]"


def _spelling(flag: Any) -> str:
    if flag.is_flag:
        return str(flag.opts[0])
    return f"{flag.opts[0]} {flag.metavar or flag.name.upper()}"


def _listed(names: Sequence[str]) -> str:
    return " and ".join(filter(None, [", ".join(names[:-1]), names[-1]]))


def metrics() -> Iterable[str]:
    yield METRICS
    for kind in ("counter", "gauge", "histogram"):
        suffix = "_total" * (kind == "counter")
        found = [metric for metric in REGISTRY.collect() if metric.type == kind]
        yield f"## {kind.title()}s"
        yield "\n".join(f"- `{each.name}{suffix}`: {each.documentation}" for each in found)


def pages() -> dict[Path, str]:
    parts = {"configuration": configuration, "command-line": command_line, "metrics": metrics}
    return {
        REFERENCE / f"{name}.md": "\n\n".join([NOTICE, *paragraphs()]) + "\n"
        for name, paragraphs in parts.items()
    }


if __name__ == "__main__":
    for path, text in pages().items():
        path.write_text(text, encoding="utf-8")
