"""The split rules, as the cuts that `split` makes beside those for the gap and the duration.

A cut is a place in the lists. A row begins a new session if the current one began at or before its
cut. A key's open session counts as having begun just before the key's list.
"""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from streamgom.config.sessions import SessionSettings
from streamgom.expressions.scope import Scope
from streamgom.expressions.terms import as_text, is_true
from streamgom.jobs.periods import Calendar
from streamgom.jobs.sessions.aggregates import Planner
from streamgom.jobs.sessions.parts import Pick, Total
from streamgom.model.arrays import as_arrow, as_numpy, take, valid_mask
from streamgom.model.events import BEFORE_ALL, NEVER, TIME, Field, Int64s, Mask
from streamgom.model.lists import Lists


class SplitRules:
    def __init__(self, settings: SessionSettings, scope: Scope, planner: Planner) -> None:
        self._days = Calendar("day", settings.split_daily) if settings.split_daily else None
        self._before: Field | None = None
        self._after: tuple[Field, Total] | None = None
        terms = [as_text(scope.field(name)) for name in settings.split_on_change]
        self._changes = [(planner.field(term), planner.part(Pick, term, True)) for term in terms]
        if settings.split_before is not None:
            terms.append(scope.condition(settings.split_before, "job.split_before"))
            self._before = planner.field(terms[-1])
        if settings.split_after is not None:
            terms.append(scope.condition(settings.split_after, "job.split_after"))
            self._after = planner.field(terms[-1]), planner.part(Total, terms[-1], "max")
        #: Whether they look at fields. Then only single events can be cut, at any moment.
        self.read_events = bool(terms)
        #: The derived fields that they depend on.
        self.uses = frozenset().union(*(term.uses for term in terms))

    def __bool__(self) -> bool:
        return self.read_events or self._days is not None

    def has_ended(self, spans: pa.RecordBatch) -> Mask:
        """Whether each span holds an event after which its session is over."""
        return (
            _flags(spans.column(self._after[1].name)) if self._after else np.zeros(len(spans), bool)
        )

    def cuts(self, lists: Lists, state: pa.RecordBatch | None) -> Int64s:
        """Where only midnight cuts, the lists may be of spans."""
        heads, always = lists.offsets[:-1], np.zeros(lists.event_count, bool)
        if self._days:
            days = self._days.periods(lists.numbers(TIME))
            always[1:] = days[1:] != days[:-1]
            always[heads] = state is not None and days[heads] != self._last_days(state)
        if self._before:
            always |= _flags(lists.column(self._before.name))
        if self._after and state is not None:
            follows_end = np.roll(_flags(lists.column(self._after[0].name)), 1)
            follows_end[heads] = self.has_ended(state)
            always |= follows_end
        cuts = np.where(always, NEVER, BEFORE_ALL)
        for field, last in self._changes:
            assert state is not None
            places, previous = _changes(lists, field.name, state.column(last.name))
            cuts[places] = np.maximum(cuts[places], previous)
        return cuts

    def _last_days(self, state: pa.RecordBatch) -> Int64s:
        assert self._days
        ends = state.column("end")
        return self._days.periods(as_numpy(ends) * valid_mask(ends))


def _flags(column: pa.Array) -> Mask:
    return np.asarray(valid_mask(column) & (as_numpy(column) != 0))


def _changes(lists: Lists, name: str, last_values: pa.Array) -> tuple[Int64s, Int64s]:
    """The places of the values that differ from their key's value before, and that one's place."""
    places = np.flatnonzero(valid_mask(lists.rows.column(name))[lists.indices])
    values = take(lists.rows.column(name), as_arrow(lists.indices[places]))
    keys = np.searchsorted(lists.offsets, places, side="right") - 1
    is_first = np.diff(keys, prepend=-1) != 0
    earlier = np.where(is_first, len(values) + keys, np.arange(len(values)) - 1)
    before = take(pa.concat_arrays([values, last_values]), as_arrow(earlier))
    differs = is_true(pc.not_equal(values, before))
    previous = np.where(is_first, lists.offsets[keys] - 1, np.roll(places, 1))
    return places[differs], previous[differs]
