"""What a span keeps for an aggregate. Each part sums up events, and spans, by one rule.

Spans from different chunks may overlap in time. So where order matters, a value keeps the time,
source and position of its event.
"""

from abc import ABC, abstractmethod
from dataclasses import replace
from typing import Literal

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from streamgom.jobs.sessions._parts import combine_decimals, follow_steps, keep_values, pick_values
from streamgom.jobs.sessions._split import add_up
from streamgom.jobs.sessions.spans import Groups, as_lists, is_spans, members
from streamgom.model._repeats import find_repeats
from streamgom.model._runs import merge_runs
from streamgom.model.arrays import (
    as_arrow,
    as_numpy,
    strings,
    take,
    take_columns,
    take_rows,
)
from streamgom.model.events import POSITION, SOURCE, TIME, Field, Int64s

VALUE = "value"
_PLACE = (TIME, SOURCE, POSITION)


class SpanPart(ABC):
    def __init__(self, name: str, field: Field) -> None:
        """`field` is the events' column that it reads, and `name` its first column in a span."""
        self.name, self._field = name, field
        self.columns = [pa.field(name, field.type)]

    @abstractmethod
    def sum_up(self, groups: Groups, overlapping: bool) -> list[pa.Array]:
        """Its columns, with a row for each group of events or of spans."""

    def _values(self, groups: Groups) -> pa.Array:
        return groups.rows.column(self.name if is_spans(groups.rows) else self._field.name)


class Total(SpanPart):
    def __init__(self, name: str, field: Field, how: Literal["sum", "min", "max"]) -> None:
        super().__init__(name, field)
        self._how = how

    def sum_up(self, groups: Groups, overlapping: bool) -> list[pa.Array]:
        values = self._values(groups)
        if pa.types.is_decimal(values.type):
            return [combine_decimals(groups.bounds, groups.indices, values, self._how)]
        if self._how == "sum":  # of counts, as any other sum is of decimals
            return [as_arrow(*add_up(groups.bounds, groups.indices, values))]
        bounds, rows = keep_values(groups.bounds, groups.indices, values)
        numbers, filled = as_numpy(values)[rows], np.diff(bounds) > 0
        totals = np.zeros(len(filled), numbers.dtype)
        combine = np.minimum if self._how == "min" else np.maximum
        totals[filled] = combine.reduceat(numbers, bounds[:-1][filled])
        return [as_arrow(totals, filled)]


class Pick(SpanPart):
    """The first or the last value that is not null."""

    def __init__(self, name: str, field: Field, last: bool) -> None:
        super().__init__(name, field)
        self.columns += [pa.field(f"{name}_{column}", pa.int64()) for column in _PLACE]
        self._last = last

    def sum_up(self, groups: Groups, overlapping: bool) -> list[pa.Array]:
        values, rows = self._values(groups), groups.rows
        names = [column.name for column in self.columns[1:]] if is_spans(rows) else _PLACE
        places = [rows.column(name) for name in names]
        bounds, indices = groups.bounds, groups.indices
        if overlapping:
            bounds, indices = keep_values(bounds, indices, values)
            merge_runs(pa.record_batch(places, _PLACE), bounds, indices)
        picked = pick_values(bounds, indices, values, self._last)
        return take_columns([values, *places], as_arrow(picked.clip(min=0), picked >= 0))


class Values(SpanPart):
    """A list of the first values, from the events in which the column `chosen` is not null."""

    def __init__(
        self,
        name: str,
        field: Field,
        chosen: Field | None,
        limit: int | None,
        distinct: bool = False,
        ordered: bool = True,
    ) -> None:
        super().__init__(name, field)
        self._chosen, self._limit, self._distinct = chosen, limit, distinct
        self._place = _PLACE if ordered else ()
        item = [(VALUE, field.type), *((column, pa.int64()) for column in self._place)]
        self.columns = [pa.field(name, pa.list_(pa.struct(item)))]

    def sum_up(self, groups: Groups, overlapping: bool) -> list[pa.Array]:
        items = self._of_spans(groups) if is_spans(groups.rows) else self._of_events(groups)
        if overlapping and self._place:
            merge_runs(items.rows, items.bounds, items.indices)
        if self._distinct:
            values = take(items.rows.column(VALUE), as_arrow(items.indices))
            items = items.filter(~find_repeats(items.bounds, _as_bytes(values)))
        return [_listed(items if self._limit is None else items.head(self._limit))]

    def _of_events(self, events: Groups) -> Groups:
        rows = events.rows.select([self._field.name, *self._place])
        items = replace(events, rows=rows.rename_columns([VALUE, *self._place]))
        if self._chosen is None:
            return items
        chosen = events.rows.column(self._chosen.name)
        bounds, indices = keep_values(events.bounds, events.indices, chosen)
        return Groups(items.rows, indices, bounds)

    def _of_spans(self, spans: Groups) -> Groups:
        lists = spans.rows.column(self.name)
        indices, bounds = members(lists, spans.indices, spans.bounds)
        return Groups(pa.RecordBatch.from_struct_array(lists.values), indices, bounds)


class Funnel(Values):
    """The steps that are known to be reached, and the events after them that fit some step."""

    def __init__(self, name: str, field: Field) -> None:
        super().__init__(name, field, field, limit=None)
        self._reached = f"{name}_reached"
        self.columns.append(pa.field(self._reached, pa.int64()))

    def sum_up(self, groups: Groups, overlapping: bool) -> list[pa.Array]:
        # Only an open session has reached any step, and a group holds at most one.
        reached, _ = groups.sum(self._reached)
        return [*super().sum_up(groups, overlapping), as_arrow(reached)]

    def settle(self, spans: pa.RecordBatch, horizons: Int64s) -> list[pa.Array]:
        """Follow each span's events up to the time before which no other can come."""
        items = self._of_spans(Groups(spans, np.arange(len(spans)), np.arange(len(spans) + 1)))
        times = as_numpy(items.rows.column(TIME))[items.indices]
        is_early = times < np.repeat(horizons, np.diff(items.bounds))
        early, before = items.filter(is_early), as_numpy(spans.column(self._reached))
        steps = as_numpy(items.rows.column(VALUE))[early.indices]
        reached = follow_steps(early.bounds, steps, before)
        return [_listed(items.filter(~is_early)), as_arrow(reached)]


def _listed(items: Groups) -> pa.Array:
    return as_lists(items.bounds, take_rows(items.rows, as_arrow(items.indices)).to_struct_array())


def _as_bytes(values: pa.Array) -> pa.Array:
    """Text that is equal where the values are, and in which a null is a value too."""
    texts = values.cast(pa.string())
    if not texts.null_count:
        return texts
    mark, nothing = strings(["=", ""])
    return pc.binary_join_element_wise(mark, texts, nothing).fill_null(nothing)
