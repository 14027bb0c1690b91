"""The sessions job: where sessions begin and end, and what their rows hold."""

from collections.abc import Mapping
from dataclasses import replace
from typing import TYPE_CHECKING, NamedTuple

import numpy as np
import pyarrow as pa

from streamgom.config.base import micros
from streamgom.config.sessions import SessionSettings
from streamgom.jobs.sessions._split import split
from streamgom.jobs.sessions.review import SessionReview
from streamgom.jobs.sessions.spans import (
    COLLECTED,
    PAUSES,
    Groups,
    collected_name,
    is_spans,
    span_schema,
    sum_up,
)
from streamgom.model.arrays import (
    as_arrow,
    as_numpy,
    concat,
    conform,
    null_batch,
    offsets_of,
    spread,
    strings,
    take,
    take_rows,
    valid_mask,
)
from streamgom.model.events import BEFORE_ALL, NEVER, ORDER, TIME, Field, Int64s, Mask
from streamgom.model.job import FORGET, RESULT_COLUMNS, TIMESTAMP, Cause, Job, Labels, Review, Step
from streamgom.model.lists import Lists

if TYPE_CHECKING:
    from streamgom.jobs.sessions.definition import Definition

WEB_FIELDS = (
    Field("path", pa.string(), "path"),
    Field("status", pa.int64(), "status"),
    Field("bytes", pa.int64(), "bytes", dash_is_zero=True),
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
REASONS = ("gap", "max_duration", "idle", "open", "split")
GAP, MAX_DURATION, IDLE, OPEN, SPLIT = range(len(REASONS))
REASON_FOR: dict[Cause, int] = {"timeout": GAP, "end": GAP, "idle": IDLE, "open": OPEN}
#: Settings that decide no session's events, and came after those that ids were first made from.
_NOT_IN_IDS = ("aggregates", "aggregate_limit", "events_with")
#: Counts a key's earlier sessions with the same start.
_ORDINAL = "ordinal"


class _Split(NamedTuple):
    groups: Groups
    #: Each key's first group, and the number of all.
    firsts: Int64s
    ends: Int64s
    #: Whether a split rule began each group.
    were_cut: Mask


class Sessions(Job):
    name = "sessions"

    def __init__(self, settings: SessionSettings, definition: "Definition | None" = None) -> None:
        self._settings, self._definition = settings, definition
        self._rules = definition.rules if definition and definition.rules else None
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
        if definition:
            self.identity |= definition.identity
            self.fields += definition.fields
            self.schema = pa.schema([*self.schema, *definition.columns(self.schema.names)])
            ordinal = [(_ORDINAL, pa.int64())] if definition.rules.read_events else []
            self.state_schema = pa.schema([*self.state_schema, *definition.span_columns, *ordinal])
            self.event_schema = definition.event_schema
        self._no_results = null_batch(self.schema.remove(0))

    @property
    def id_settings(self) -> Mapping[str, object]:
        own = {name: value for name, value in self.identity.items() if name not in _NOT_IN_IDS}
        return own | self._definition.id_settings if self._definition else own

    def review(self) -> Review:
        limited = self._definition.limited_columns if self._definition else []
        return SessionReview(self._settings, limited)

    def fold(self, lists: Lists) -> Lists:
        """Sum a chunk's events into spans, unless an event from elsewhere could change their parts.

        Such an event can join two spans or fall inside one. It could also move a cut made for the
        maximum duration or by a rule, or come between two collected values or two ends of a pause.
        """
        settings = self._settings
        needs_events = settings.max_duration is not None or settings.collect or settings.pauses
        if needs_events or ORDER in lists.rows.schema.names:
            return lists
        if self._definition and not self._definition.folds:
            return lists
        return self._spans(lists, self._split(lists, self._cuts(lists)))

    def advance(self, lists: Lists, state: pa.RecordBatch) -> Step:
        return self.advance_to(lists, state, BEFORE_ALL)

    def advance_to(self, lists: Lists, state: pa.RecordBatch, watermark: int) -> Step:
        folded = is_spans(lists.rows)
        if folded:
            spans = _after_open(state, lists)
            cuts = self._cuts(spans)
        else:
            of_events = self._split(lists, self._cuts(lists, state), state)
            spans = _after_open(state, self._spans(lists, of_events))
            cuts = _same_cuts(of_events, state) if self._rules else None
        sessions, firsts, ends, were_cut = self._split(spans, cuts)
        times = as_numpy(spans.rows.column(TIME))
        starts = times[spans.indices[sessions.bounds[:-1]]]
        ordinals = _ordinals(starts, firsts, state) if _ORDINAL in state.schema.names else None

        # Each session is ended by the one after it. A key's last one waits for the watermark.
        lasts, reasons = firsts[1:] - 1, np.empty(len(starts), np.int64)
        paused = starts[1:] - ends[:-1] > self._gap
        reasons[:-1] = np.where(paused, GAP, np.where(were_cut[1:], SPLIT, MAX_DURATION))
        waits = ends[lasts] + self._gap >= watermark
        reasons[lasts] = np.where(waits, OPEN, GAP)
        closed, waiting = np.flatnonzero(reasons != OPEN), lasts[waits]

        still_open = self._sum_up(sessions.take(waiting), folded)
        if self._definition:
            # A span that is still to come starts no earlier than any that has come.
            latest = times[spans.indices[spans.offsets[1:] - 1]][waits]
            horizons = latest if folded else np.full(len(waiting), NEVER)
            still_open = self._definition.settle(still_open, horizons)
        if ordinals is not None:
            last = still_open.num_columns - 1
            still_open = still_open.set_column(last, _ORDINAL, as_arrow(ordinals[waiting]))

        owners = np.repeat(np.arange(len(lists)), np.diff(firsts))
        results = self._no_results
        if len(closed):
            keys = take(lists.keys, as_arrow(owners[closed]))
            finished = self._sum_up(sessions.take(closed), folded)
            results = self._results(keys, finished, reasons[closed])
        labels = None
        if self._definition and self.event_schema:
            events = self._definition.labelled(lists)
            labels = Labels(owners, starts, ordinals, events, *_places(of_events, firsts, state))
        finished_ordinals = None if ordinals is None else ordinals[closed]
        return Step(
            results, owners[closed], *self._state(still_open, waits), finished_ordinals, labels
        )

    def close(self, keys: pa.Array, state: pa.RecordBatch, cause: Cause) -> Step:
        results = self._results(keys, state, np.full(len(keys), REASON_FOR[cause]))
        ordinals = as_numpy(state.column(_ORDINAL)) if _ORDINAL in state.schema.names else None
        return Step(results, np.arange(len(keys)), state, np.full(len(keys), FORGET), ordinals)

    def _cuts(self, lists: Lists, state: pa.RecordBatch | None = None) -> Int64s | None:
        return self._rules.cuts(lists, state) if self._rules else None

    def _spans(self, events: Lists, split: _Split) -> Lists:
        spans = self._sum_up(split.groups)
        return replace(events, offsets=split.firsts, indices=np.arange(len(spans)), rows=spans)

    def _split(
        self, lists: Lists, cuts: Int64s | None, state: pa.RecordBatch | None = None
    ) -> _Split:
        starts = as_numpy(lists.rows.column(TIME))
        ends = as_numpy(lists.rows.column("end")) if is_spans(lists.rows) else starts
        open_starts = open_ends = np.full(len(lists), BEFORE_ALL)
        if state is not None:
            is_open = valid_mask(state.column(TIME))
            open_starts = np.where(is_open, as_numpy(state.column(TIME)), BEFORE_ALL)
            open_ends = np.where(is_open, as_numpy(state.column("end")), BEFORE_ALL)
        limits = self._gap, self._max_duration
        times = starts, ends, open_starts, open_ends
        bounds, firsts, ends, were_cut = split(lists.offsets, lists.indices, *times, *limits, cuts)
        return _Split(Groups(lists.rows, lists.indices, bounds), firsts, ends, were_cut)

    def _sum_up(self, groups: Groups, overlapping: bool = False) -> pa.RecordBatch:
        columns = sum_up(groups, self._settings, overlapping)
        if self._definition:
            columns |= self._definition.sum_up(groups, overlapping)
        return conform(pa.record_batch(columns), self.state_schema)

    def _state(self, spans: pa.RecordBatch, waits: Mask) -> tuple[pa.RecordBatch, Int64s]:
        """A row and a deadline for every key, from the spans of those that wait."""
        deadlines = np.full(len(waits), FORGET)
        deadlines[waits] = self._deadlines(spans)
        if not waits.all():
            spans = take_rows(spans, as_arrow(offsets_of(waits)[:-1] * waits, waits))
        return spans, deadlines

    def _deadlines(self, spans: pa.RecordBatch) -> Int64s:
        """A session that a rule has ended waits only for others that begin at the same moment."""
        waits = np.where(self._rules.has_ended(spans), 0, self._gap) if self._rules else self._gap
        return np.asarray(as_numpy(spans.column("end")) + waits)

    def _results(self, keys: pa.Array, spans: pa.RecordBatch, reasons: Int64s) -> pa.RecordBatch:
        if self._rules:
            reasons = np.where(self._rules.has_ended(spans), SPLIT, reasons)
        start, end = spans.column(TIME), spans.column("end")
        derived = {
            "duration": as_arrow((as_numpy(end) - as_numpy(start)) / 1e6),
            "closed_by": take(strings(REASONS), as_arrow(reasons)),
        }
        own = [
            derived[name] if name in derived else spans.column(origin)
            for name, origin in self._span_column.items()
        ]
        if self._definition:
            own += [aggregate.result(spans) for aggregate in self._definition.aggregates]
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


def _same_cuts(of_events: _Split, state: pa.RecordBatch) -> Int64s:
    """The cuts that were made among events, for their spans and the open sessions before them."""
    heads = of_events.firsts[:-1][valid_mask(state.column(TIME))]
    return np.where(np.insert(of_events.were_cut, heads, False), NEVER, BEFORE_ALL)


def _ordinals(starts: Int64s, firsts: Int64s, state: pa.RecordBatch) -> Int64s:
    """For each session, how many of its key's earlier ones have the same start."""
    numbers, carried = np.arange(len(starts)), np.zeros(len(starts), np.int64)
    is_new = np.diff(starts, prepend=BEFORE_ALL) != 0
    is_new[firsts[:-1]] = True
    carried[firsts[:-1]] = as_numpy(state.column(_ORDINAL)) * valid_mask(state.column(_ORDINAL))
    first_alike = np.maximum.accumulate(numbers * is_new)
    return np.asarray(numbers - first_alike + carried[first_alike])


def _places(of_events: _Split, firsts: Int64s, state: pa.RecordBatch) -> tuple[Int64s, Int64s]:
    """Each event's session, and its position there."""
    bounds, counts = of_events.groups.bounds, np.diff(of_events.firsts)
    # Each group is a session's. A key has one session more if its open one got no event.
    sessions = spread(firsts[1:] - counts, counts)
    goes_on = valid_mask(state.column(TIME)) & (np.diff(firsts) == counts)
    before = np.zeros(len(sessions), np.int64)
    before[of_events.firsts[:-1]] = as_numpy(state.column("events")) * goes_on
    return np.repeat(sessions, np.diff(bounds)), spread(before + 1, np.diff(bounds))
