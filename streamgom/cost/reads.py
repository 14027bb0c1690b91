"""The reads to plan for: those that the config declares and those that `query` makes."""

from collections.abc import Iterable
from dataclasses import replace

from streamgom.config.workload import ReadKind, WorkloadSettings
from streamgom.cost.layouts import DAY_SECONDS
from streamgom.cost.work import Read
from streamgom.model.events import BEFORE_ALL, NEVER
from streamgom.sink.selection import Selection

#: The share of flows that one host or port is taken to have.
HOST_FRACTION = 0.01


def declared_reads(workload: WorkloadSettings) -> list[Read]:
    return [
        Read(
            read.kind,
            read.count,
            read.span.total_seconds() if read.span else None,
            tuple(dict.fromkeys(read.columns)),
            read.fraction or 1,
            read.sorted,
        )
        for read in workload.reads
    ]


def read_of(selection: Selection, now: float) -> Read:
    """A query, without its key or its dates: only what its cost depends on."""
    seconds = None
    if selection.since > BEFORE_ALL:
        until = selection.until / 1e6 if selection.until < NEVER else now
        # To one digit, so that like reads are counted together.
        seconds = float(f"{max(1, until - selection.since / 1e6):.1g}")
    kind: ReadKind = "projection" if selection.columns else "scan"
    fraction = 1.0
    if selection.key is not None:
        kind = "lookup"
    elif selection.host is not None or selection.port is not None:
        kind, fraction = "selection", HOST_FRACTION
    elif seconds or selection.limit:
        kind, seconds = "range", seconds or DAY_SECONDS
    by_host = kind == "selection" and selection.host is not None
    return Read(kind, 1, seconds, selection.columns or (), fraction, by_host=by_host, recorded=True)


def counted(reads: Iterable[Read], weight: float) -> list[Read]:
    """Like reads as one, with `weight` for each."""
    counts: dict[Read, float] = {}
    for read in reads:
        counts[read] = counts.get(read, 0) + weight
    return [replace(read, count=count) for read, count in counts.items()]
