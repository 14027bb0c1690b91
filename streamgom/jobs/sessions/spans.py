"""A span sums up a group of one session's events. An open session's state is its span so far.

Events are summed into spans, and spans into longer spans, by the same few rules: a column takes
its first row's value, its last row's, a sum, or a list of all.
"""

from dataclasses import dataclass

import numpy as np
import pyarrow as pa

from streamgom.config.sessions import SessionSettings
from streamgom.jobs.sessions._split import add_up, last_rows
from streamgom.model._take import take_lists
from streamgom.model.arrays import as_arrow, as_numpy, offsets_of, spread, take, take_columns
from streamgom.model.events import POSITION, SOURCE, TIME, Int64s, Mask

FIRST_ERROR_STATUS = 400
#: Bucket 0 counts pauses under a second, and bucket i those under 2**i seconds. The last is open.
PAUSE_BUCKETS = 16
PAUSES = pa.list_(pa.int64())
COLLECTED = pa.list_(pa.string())

#: A span's columns, and the event's column that each comes from.
FROM_FIRST = {
    TIME: TIME,
    SOURCE: SOURCE,
    POSITION: POSITION,
    "entry_page": "path",
    "referrer": "referrer",
    "user_agent": "user_agent",
}
FROM_LAST = {"end": TIME, "end_source": SOURCE, "end_position": POSITION, "exit_page": "path"}
TEXTS = ("entry_page", "exit_page", "referrer", "user_agent")
SUMS = ("events", "bytes", "errors")


@dataclass(frozen=True)
class Groups:
    """Group `i` is the rows `indices[bounds[i]:bounds[i + 1]]`, in order of their start."""

    rows: pa.RecordBatch
    indices: Int64s
    bounds: Int64s

    def take(self, chosen: Int64s) -> "Groups":
        bounds, indices = take_lists(self.bounds, self.indices, chosen)
        return Groups(self.rows, indices, bounds)

    def filter(self, kept: Mask) -> "Groups":
        return Groups(self.rows, self.indices[kept], offsets_of(kept)[self.bounds])

    def head(self, limit: int) -> "Groups":
        """Each group's first rows."""
        lengths = np.diff(self.bounds)
        if lengths.max(initial=0) <= limit:
            return self
        lengths = lengths.clip(max=limit)
        return Groups(
            self.rows, self.indices[spread(self.bounds[:-1], lengths)], offsets_of(lengths)
        )

    def sum(self, name: str, at_least: int | None = None) -> tuple[Int64s, Mask]:
        """Each group's sum, or its count of large values, and whether it has any value."""
        if name in self.rows.schema.names:
            return add_up(self.bounds, self.indices, self.rows.column(name), at_least)
        count = len(self.bounds) - 1
        return np.zeros(count, np.int64), np.zeros(count, bool)


def is_spans(rows: pa.RecordBatch) -> bool:
    return "end" in rows.schema.names


def collected_name(number: int) -> str:
    return f"collected_{number}"


def span_schema(settings: SessionSettings) -> pa.Schema:
    names = (*FROM_FIRST, *FROM_LAST, *SUMS)
    fields = [(name, pa.string() if name in TEXTS else pa.int64()) for name in names]
    fields += [(collected_name(number), COLLECTED) for number in range(len(settings.collect))]
    return pa.schema([*fields, ("pauses", PAUSES)] if settings.pauses else fields)


def sum_up(
    groups: Groups, settings: SessionSettings, overlapping: bool = False
) -> dict[str, pa.Array]:
    """The columns of a span for each group of events or of spans, but for those that are null."""
    rows, indices, bounds = groups.rows, groups.indices, groups.bounds
    of_spans = is_spans(rows)
    firsts, lasts = indices[bounds[:-1]], indices[bounds[1:] - 1]
    if overlapping:
        ends = (as_numpy(rows.column(name)) for name in ("end", "end_source", "end_position"))
        lasts = last_rows(bounds, indices, *ends)

    columns = _sums_of_spans(groups) if of_spans else _sums_of_events(groups)
    present = rows.schema.names
    for chosen, origins in ((firsts, FROM_FIRST), (lasts, FROM_LAST)):
        names = [name for name in origins if of_spans or origins[name] in present]
        sources = [rows.column(name if of_spans else origins[name]) for name in names]
        columns |= zip(names, take_columns(sources, as_arrow(chosen)), strict=True)
    for name in map(collected_name, range(len(settings.collect))):
        columns[name] = _collect(groups, rows.column(name), settings.collect_limit)
    if settings.pauses:
        columns["pauses"] = _count_pauses(groups)
    return columns


def _sums_of_events(events: Groups) -> dict[str, pa.Array]:
    """`bytes` and `errors` are null for a session whose events have no size, or no status."""
    errors, has_status = events.sum("status", at_least=FIRST_ERROR_STATUS)
    sizes, has_size = events.sum("bytes")
    return {
        "events": as_arrow(np.diff(events.bounds)),
        "errors": as_arrow(errors, has_status),
        "bytes": as_arrow(sizes, has_size),
    }


def _sums_of_spans(spans: Groups) -> dict[str, pa.Array]:
    return {name: as_arrow(*spans.sum(name)) for name in SUMS}


def _collect(groups: Groups, column: pa.Array, limit: int) -> pa.Array:
    """Each group's first values. Its rows hold a value each, or a list of them."""
    if pa.types.is_list(column.type):
        groups = Groups(groups.rows, *members(column, groups.indices, groups.bounds))
        column = column.values
    kept = groups.head(limit)
    return as_lists(kept.bounds, take(column, as_arrow(kept.indices)))


def members(lists: pa.Array, indices: Int64s, bounds: Int64s) -> tuple[Int64s, Int64s]:
    """Groups of rows that hold a list each, as groups of the lists' values."""
    offsets = as_numpy(lists.offsets).astype(np.int64)
    lengths = np.diff(offsets)[indices]
    return spread(offsets[indices], lengths), offsets_of(lengths)[bounds]


def _count_pauses(groups: Groups) -> pa.Array:
    rows, indices, bounds = groups.rows, groups.indices, groups.bounds
    count = len(bounds) - 1
    group = np.repeat(np.arange(count), np.diff(bounds))
    starts = as_numpy(rows.column(TIME))[indices]
    ends = as_numpy(rows.column("end"))[indices] if is_spans(rows) else starts
    buckets = np.frexp((starts[1:] - ends[:-1]) // 1_000_000)[1].clip(max=PAUSE_BUCKETS - 1)
    cells = (group[1:] * PAUSE_BUCKETS + buckets)[group[1:] == group[:-1]]
    counts = np.bincount(cells, minlength=count * PAUSE_BUCKETS)
    if is_spans(rows) and count:
        inside = as_numpy(rows.column("pauses").take(as_arrow(indices)).flatten())
        counts += np.add.reduceat(inside.reshape(-1, PAUSE_BUCKETS), bounds[:-1]).ravel()
    return as_lists(np.arange(count + 1) * PAUSE_BUCKETS, as_arrow(counts))


def as_lists(offsets: Int64s, values: pa.Array) -> pa.Array:
    return pa.ListArray.from_arrays(as_arrow(offsets.astype(np.int32)), values)
