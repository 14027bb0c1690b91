"""The sessions job: where sessions begin and end, and what their rows hold."""

from dataclasses import replace

import numpy as np
import pyarrow as pa

from streamgom.config.base import micros
from streamgom.config.sessions import SessionSettings
from streamgom.jobs.sessions._split import split
from streamgom.jobs.sessions.spans import (
    COLLECTED,
    PAUSES,
    Stretches,
    collected_name,
    is_spans,
    span_schema,
    sum_up,
)
from streamgom.model.arrays import as_arrow, as_numpy, concat, offsets_of, strings, take, valid_mask
from streamgom.model.events import BEFORE_ALL, NEVER, ORDER, TIME, Field, Int64s
from streamgom.model.job import FORGET, RESULT_COLUMNS, TIMESTAMP, Cause, Job, Step
from streamgom.model.lists import Lists

WEB_FIELDS = (
    Field("path", pa.string(), "path"),
    Field("status", pa.int64(), "status"),
    Field("bytes", pa.int64(), "bytes"),
    Field("referrer", pa.string(), "referrer"),
    Field("user_agent", pa.string(), "user_agent"),
)
COLUMNS = {
    "events": pa.int64(),
    "duration": pa.float64(),
    "closed_by": pa.string(),
    "bytes": pa.int64(),
    "errors": pa.int64(),
    "entry_page": pa.string(),
    "exit_page": pa.string(),
    "referrer": pa.string(),
    "user_agent": pa.string(),
}
REASONS = ("gap", "max_duration", "idle", "open")
REASON_FOR: dict[Cause, str] = {"timeout": "gap", "end": "gap", "idle": "idle", "open": "open"}


class Sessions(Job):
    name = "sessions"

    def __init__(self, settings: SessionSettings) -> None:
        self._settings = settings
        self._gap = self.idle_timeout = micros(settings.gap)
        longest = settings.max_duration
        self._max_duration = NEVER if longest is None else micros(longest)

        # Other settings count only when given, so that adding one changes no id.
        given = settings.model_dump(mode="json", exclude_defaults=True)
        self.identity = given | settings.model_dump(mode="json", include={"gap"})

        columns = COLUMNS | ({"pauses": PAUSES} if settings.pauses else {})
        self._span_column = {name: name for name in columns}
        self.fields = WEB_FIELDS
        for number, source in enumerate(settings.collect):
            name = source
            while name in columns or name in ("id", "key", "start", "end"):
                name += "_list"
            columns[name], self._span_column[name] = COLLECTED, collected_name(number)
            self.fields += (Field(collected_name(number), pa.string(), source, required=True),)
        self.schema = pa.schema([*RESULT_COLUMNS, *columns.items()])
        self.state_schema = span_schema(settings)

    def fold(self, lists: Lists) -> Lists:
        """Sum a chunk's events into spans, unless an event from elsewhere could change their parts.

        Such an event can join two spans or fall inside one. It could also move a cut made for the
        maximum duration, or come between two collected values or two ends of a pause.
        """
        settings = self._settings
        needs_events = settings.max_duration is not None or settings.collect or settings.pauses
        return lists if needs_events or ORDER in lists.rows.schema.names else self._spans(lists)

    def advance(self, lists: Lists, state: pa.RecordBatch) -> Step:
        folded = is_spans(lists.rows)
        spans = _after_open(state, lists if folded else self._spans(lists, state))
        sessions, firsts = self._split(spans)

        # A key's last session stays open. Each of the others was ended by the one after it.
        is_open = np.zeros(firsts[-1], bool)
        is_open[firsts[1:] - 1] = True
        closed = np.flatnonzero(~is_open)
        finished = self._sum_up(sessions.take(closed), folded)
        still_open = self._sum_up(sessions.take(firsts[1:] - 1), folded)

        next_starts = as_numpy(spans.rows.column(TIME))[spans.indices[sessions.bounds[closed + 1]]]
        too_long = next_starts - as_numpy(finished.column("end")) <= self._gap
        reasons = np.where(too_long, REASONS.index("max_duration"), REASONS.index("gap"))
        owners = np.repeat(np.arange(len(lists)), np.diff(firsts) - 1)
        results = self._results(take(lists.keys, as_arrow(owners)), finished, reasons)
        return Step(results, owners, still_open, as_numpy(still_open.column("end")) + self._gap)

    def close(self, keys: pa.Array, state: pa.RecordBatch, cause: Cause) -> Step:
        reasons = np.full(len(keys), REASONS.index(REASON_FOR[cause]))
        results = self._results(keys, state, reasons)
        return Step(results, np.arange(len(keys)), state, np.full(len(keys), FORGET))

    def _spans(self, events: Lists, state: pa.RecordBatch | None = None) -> Lists:
        stretches, firsts = self._split(events, state)
        spans = self._sum_up(stretches)
        return replace(events, offsets=firsts, indices=np.arange(len(spans)), rows=spans)

    def _split(self, lists: Lists, state: pa.RecordBatch | None = None) -> tuple[Stretches, Int64s]:
        starts = as_numpy(lists.rows.column(TIME))
        ends = as_numpy(lists.rows.column("end")) if is_spans(lists.rows) else starts
        open_starts = open_ends = np.full(len(lists), BEFORE_ALL)
        if state is not None:
            is_open = valid_mask(state.column(TIME))
            open_starts = np.where(is_open, as_numpy(state.column(TIME)), BEFORE_ALL)
            open_ends = np.where(is_open, as_numpy(state.column("end")), BEFORE_ALL)
        limits = self._gap, self._max_duration
        times = starts, ends, open_starts, open_ends
        bounds, firsts = split(lists.offsets, lists.indices, *times, *limits)
        return Stretches(lists.rows, lists.indices, bounds), firsts

    def _sum_up(self, stretches: Stretches, overlapping: bool = False) -> pa.RecordBatch:
        return sum_up(stretches, self._settings, self.state_schema, overlapping)

    def _results(self, keys: pa.Array, spans: pa.RecordBatch, reasons: Int64s) -> pa.RecordBatch:
        start, end = spans.column(TIME), spans.column("end")
        derived = {
            "duration": as_arrow((as_numpy(end) - as_numpy(start)) / 1e6),
            "closed_by": take(strings(REASONS), as_arrow(reasons)),
        }
        own = [
            derived[name] if name in derived else spans.column(origin)
            for name, origin in self._span_column.items()
        ]
        columns = [keys, start.view(TIMESTAMP), end.view(TIMESTAMP), *own]
        return pa.record_batch(columns, schema=self.schema.remove(0))


def _after_open(state: pa.RecordBatch, spans: Lists) -> Lists:
    """Put each key's open session, if it has one, at the head of its list of spans."""
    is_open = valid_mask(state.column(TIME))
    if not is_open.any():
        return spans
    spans = spans.trim()
    open_rows = len(spans.rows) + np.flatnonzero(is_open)
    return replace(
        spans,
        offsets=spans.offsets + offsets_of(is_open),
        indices=np.insert(spans.indices, spans.offsets[:-1][is_open], open_rows),
        rows=concat([spans.rows, state]),
    )
