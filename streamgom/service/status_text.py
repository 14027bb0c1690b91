"""A pipeline's status for people."""

from collections.abc import Sequence
from datetime import datetime

from rich.console import Console
from rich.table import Table

from streamgom.model.text import visible
from streamgom.service.status import PartitionStatus, ReducerStatus, Status


def print_status(status: Status) -> None:
    console = Console(markup=False, highlight=False, emoji=False)
    fields = Table.grid(padding=(0, 2))
    fields.add_column(style="bold", no_wrap=True)
    for label, text in _summary(status):
        fields.add_row(label, text)
    console.print(fields, "", _table(status.partitions), "", _table(status.reducers))


def _summary(status: Status) -> list[tuple[str, str]]:
    workers = ", ".join(f"{role}s {count}" for role, count in status.workers.items())
    read, *outcomes = (f"{count:,} {outcome}" for outcome, count in status.account.items())
    fields = [
        ("Pipeline", f"{status.name} ({workers})"),
        ("Lag", f"{status.lag:,} records"),
        ("Watermark", _cell(status.watermark)),
        ("Held back by", _holdback(status)),
        ("Open keys", f"{status.open_keys:,}"),
        ("Results", f"{status.results:,}"),
        ("Account", f"{read} = {' + '.join(outcomes)}"),
    ]
    if status.account["late"] or status.account["rejected"]:
        fields.append(("Dead letters", f"in the topic {status.dead_letters}"))
    if status.lateness_needed:
        fields.append(
            ("Late events", f'lateness = "{status.lateness_needed}" would have kept them')
        )
    if status.hot_keys:
        hot = (f"{visible(key)} ({share:.0%})" for key, share in status.hot_keys.items())
        fields.append(("Hot keys", ", ".join(hot)))
    return fields


def _holdback(status: Status) -> str:
    if (holdback := status.held_back_by) is None:
        return "nothing: every partition is idle"
    if holdback.partition is None:
        return holdback.reason
    return f"partition {holdback.partition}: {holdback.reason}"


def _table(rows: Sequence[PartitionStatus | ReducerStatus]) -> Table:
    table = Table(box=None, pad_edge=False)
    for row in rows[:1]:
        for name in vars(row):
            heading = name.removesuffix("_events").replace("_", " ")
            table.add_column(heading, justify="right", overflow="fold", no_wrap=name == "watermark")
    for row in rows:
        table.add_row(*map(_cell, vars(row).values()))
    return table


def _cell(value: int | datetime | None) -> str:
    match value:
        case None:
            return "none yet"
        case datetime():
            return value.isoformat(timespec="seconds").replace("+00:00", "Z")
        case bool():
            return "yes" if value else "no"
    return f"{value:,}"
