"""A plan in words and tables. It shows no setting that could hold a secret."""

from collections.abc import Iterable, Iterator
from datetime import timedelta

from rich.console import Console, Group, RenderableType
from rich.padding import Padding
from rich.table import Column, Table
from rich.text import Text

from streamgom.config.base import format_duration
from streamgom.cost.choice import Estimate
from streamgom.cost.work import Read
from streamgom.model.events import EARLIEST, LATEST
from streamgom.model.text import visible
from streamgom.model.times import show_time
from streamgom.plan.planner import Plan
from streamgom.plan.sizing import Setting, Sizing
from streamgom.plan.storage import Storage
from streamgom.plan.units import binary, figure, seconds
from streamgom.queries.printing import rendered

WIDTH = 110

Parts = Iterator[RenderableType]


def explain(plan: Plan, console: Console) -> str:
    """In the console's width and colours."""
    return rendered(Group(*_parts(plan)), console, min(console.width, WIDTH))


def _parts(plan: Plan) -> Parts:
    yield Text(f"The config is valid: pipeline {plan.config.name}, job {plan.job}.")
    for title, parts in (
        ("Input", list(_input(plan))),
        ("Storage", list(_storage(plan))),
        ("Sizing", list(_sizing(plan.sizing))),
    ):
        if parts:
            yield Text(f"\n{title}", "bold")
            yield from (Padding(part, (0, 0, 0, 2), expand=False) for part in parts)


def _input(plan: Plan) -> Parts:
    sample, traffic = plan.sample, plan.traffic
    if sample:
        for description in dict.fromkeys(file.description for file in sample.files):
            yield _line(f"Read as {description}.")
        yield _line(f"{sample.events:,} events, and {sample.rejected:,} rejected records.")
    elif traffic:
        yield _line("With no sample, the events are taken to be like those of a web log.")
    if traffic:
        yield _line(
            f"{figure(traffic.peak_events)} events a second at the peak, and "
            f"{figure(traffic.mean_events)} on average; {figure(100 * traffic.results)} results "
            "for every 100 events."
        )
        for key, share in traffic.hot_keys:
            yield _line(f"Hot key: {key[:200]} has {share:.0%} of the events.", "yellow")
        if sample and not traffic.hot_keys:
            yield _line("No key has over 5% of the events.")


def _storage(plan: Plan) -> Parts:
    storage, workload = plan.storage, plan.config.workload
    if choice := storage.choice:
        destination = storage.stores[choice.store]
        yield _line(f"Choice: {choice.store} ({destination}): {choice.reason}.", "green")
    elif plan.config.sink.to:
        yield _line(f"Every row goes to {' and '.join(plan.config.sink.to)}, as sink.to says.")
    else:
        yield _line("No destination is set. The service needs `to` or `choose` under [sink].")
    for holding in storage.holdings:
        times = (min(max(time, EARLIEST), LATEST) for time in (holding.since, holding.until))
        since, until = map(show_time, times)
        yield _line(f"{holding.store} holds results that start from {since} to {until}.")
    if (demand := storage.knowledge.demand(plan.config)) is None:
        yield _line("No statistics are recorded yet. Give a sample to see what each store costs.")
        return
    period, written = format_duration(workload.period), demand.written
    yield _line(
        f"In {period}: {_some(written.rows, 'result')} of {written.width():.0f} bytes, in "
        f"{_some(written.files, 'file')}. A read with no span covers "
        f"{format_duration(workload.covered)}."
    )
    yield from _costs(storage, period)
    for point in storage.break_evens:
        yield _line(
            f"Break-even: {point.store} is cheapest {'above' if point.above else 'below'} "
            f"{figure(point.count)} {_named(point.read, plural=True)} in {period}."
        )
    for estimate in storage.estimates:
        if (layout := estimate.layout) and any(read.count for read in estimate.reads):
            yield _line(
                f"Parquet layout: groups of {layout.row_group_rows:,} rows, pages of "
                f"{binary(layout.page_size)}, {layout.codec}, "
                f"{'with' if layout.dictionary else 'no'} dictionaries."
            )
    if lacking := [name for name in storage.stores if name not in storage.knowledge.calibrated]:
        yield _line(f"Prices are built in for {' and '.join(lacking)}; --calibrate measures yours.")


def _costs(storage: Storage, period: str) -> Parts:
    every: list[Estimate] = [*storage.estimates, *storage.others]
    names = [each.store + "*" * (each.store not in storage.stores) for each in every]
    rows = [["write", "", *(seconds(each.write) for each in every)]]
    rows += [
        [_named(read), figure(read.count), *(seconds(each.reads[read]) for each in every)]
        for read in every[0].reads
    ]
    rows.append([f"total in {period}", "", *(seconds(each.total) for each in every)])
    rows.append([f"bytes in {period}", "", *(binary(each.size) for each in every)])
    yield _table(["Cost of one", f"In {period}", *names], rows, range(1, len(names) + 2))
    yield _line("* For comparison: not in the config, or a layout that is never written.", "dim")


def _named(read: Read, plural: bool = False) -> str:
    words = [read.kind.replace("lookup", "look-up") + "s" * plural]
    if read.kind == "selection":
        words.append("by host" if read.by_host else f"of {100 * read.fraction:.2g}%")
    if read.columns:
        words.append(f"of {_some(len(read.columns), 'column')}")
    if read.seconds:
        words.append(f"over {format_duration(timedelta(seconds=read.seconds))}")
    return " ".join(words + ["by query"] * read.recorded)


def _some(count: float, noun: str) -> str:
    return f"1 {noun}" if figure(count) == "1" else f"{figure(count)} {noun}s"


def _sizing(sizing: Sizing | None) -> Parts:
    if sizing is None:
        yield _line("Give a sample, or the peak events a second as --rate.")
        return
    settings = [[each.key, _value(each, each.value), _why(each)] for each in sizing.settings]
    yield _table(["Setting", "Value", "Why"], settings, [1])
    roles = [
        [
            role.name,
            figure(role.cores) if role.cores else "",
            f"{role.min_replicas} to {role.max_replicas}",
            binary(role.memory),
            role.reason,
        ]
        for role in sizing.roles
    ]
    yield _table(["Role", "Cores", "Replicas", "Memory", "Why"], roles, [1, 2, 3])


def _why(setting: Setting) -> str:
    if not setting.own:
        return setting.reason
    return f"your value; the proposal is {_value(setting, setting.proposed)}: {setting.reason}"


def _value(setting: Setting, value: int) -> str:
    return binary(value) if setting.is_bytes else str(value)


def _table(header: list[str], rows: list[list[str]], figures: Iterable[int]) -> RenderableType:
    columns = [Column(name, overflow="fold") for name in header]
    for number in figures:
        columns[number].justify, columns[number].no_wrap = "right", True
    table = Table(*columns, box=None, pad_edge=False)
    for row in rows:
        table.add_row(*map(_line, row))
    return Padding(table, (1, 0, 0, 0), expand=False)


def _line(words: str, style: str = "") -> Text:
    return Text(visible(words), style)
