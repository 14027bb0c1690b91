"""A pipeline's status for people."""

from collections.abc import Sequence
from datetime import datetime
from typing import Any

from rich.console import Console
from rich.table import Table

from streamgom.model.text import visible
from streamgom.service.status import PartitionStatus, ReducerStatus, Status

_VERDICTS = {
    "ok": "OK: nothing is wrong.",
    "warning": "WARNING: results come, but something needs a look.",
    "critical": "CRITICAL: results are held up or incomplete.",
}
_UNITS = {"d": 86_400, "h": 3600, "m": 60, "s": 1}


def print_status(status: Status) -> None:
    console = Console(markup=False, highlight=False, emoji=False)
    console.print(_VERDICTS[status.verdict], style="bold")
    for problem in status.problems:
        # Unwrapped, so that a command in it can be copied.
        console.print(f"- {problem.kind}: {visible(problem.message)}", soft_wrap=True)
    fields = Table.grid(padding=(0, 2))
    fields.add_column(style="bold", no_wrap=True)
    for label, text in _summary(status):
        fields.add_row(label, text)
    console.print("", fields, "", _table(status.partitions), "", _table(status.reducers))


def _summary(status: Status) -> list[tuple[str, str]]:
    workers = ", ".join(f"{role}s {count}" for role, count in status.workers.items())
    read, *outcomes = (f"{count:,} {outcome}" for outcome, count in status.account.items())
    fields = [
        ("Pipeline", f"{status.name} ({workers})"),
        ("Lag", f"{status.lag:,} records"),
        ("Watermark", _watermark(status)),
        *_holdback(status),
        ("Open keys", f"{status.open_keys:,}"),
        ("Results", f"{status.results:,}"),
        ("Account", f"{read} = {' + '.join(outcomes)}"),
    ]
    if status.account["late"] or status.account["rejected"]:
        fields.append(("Dead letters", f"in the topic {status.dead_letters}"))
    if repair := status.repair:
        counts = f"{repair.repaired:,} repaired, {repair.waiting:,} waiting, {repair.too_old:,}"
        fields.append(("Late events", f"{counts} too old"))
    elif status.lateness_needed:
        fields.append(
            ("Late events", f'lateness = "{status.lateness_needed}" would have kept them')
        )
    if status.hot_keys:
        hot = (f"{visible(key)} ({share:.0%})" for key, share in status.hot_keys.items())
        fields.append(("Hot keys", ", ".join(hot)))
    return fields


def _watermark(status: Status) -> str:
    if (age := status.watermark_age_seconds) is None:
        return _cell(status.watermark)
    return f"{_cell(status.watermark)}, {_roughly(abs(age))} {'ago' if age >= 0 else 'ahead'}"


def _roughly(seconds: int) -> str:
    parts: list[str] = []
    for unit, size in _UNITS.items():
        count, seconds = divmod(seconds, size)
        if count or parts:
            parts.append(f"{count}{unit}")
    return " ".join(parts[:2]) or "0s"


def _holdback(status: Status) -> list[tuple[str, str]]:
    if (holdback := status.held_back_by) is None or holdback.usual:
        return []
    place = "" if holdback.partition is None else f"partition {holdback.partition}: "
    return [("Held back by", place + holdback.reason)]


def _table(rows: Sequence[PartitionStatus | ReducerStatus]) -> Table:
    table = Table(box=None, pad_edge=False)
    for row in rows[:1]:
        for name in _shown(row):
            heading = name.removesuffix("_events").replace("_", " ")
            table.add_column(heading, justify="right", overflow="fold", no_wrap=name == "watermark")
    for row in rows:
        table.add_row(*map(_cell, _shown(row).values()))
    return table


def _shown(row: PartitionStatus | ReducerStatus) -> dict[str, Any]:
    """The table has to fit 80 columns."""
    return {name: value for name, value in vars(row).items() if name != "position"}


def _cell(value: int | datetime | None) -> str:
    match value:
        case None:
            return "none yet"
        case datetime():
            return value.isoformat(timespec="seconds").replace("+00:00", "Z")
        case bool():
            return "yes" if value else "no"
    return f"{value:,}"
