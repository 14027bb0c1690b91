"""The columns that a user adds to sessions: numbers, funnels, conditions and text."""

from dataclasses import replace
from decimal import Decimal

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from streamgom.model.arrays import as_numpy, strings
from streamgom.report import wording
from streamgom.report.overview import Grid, Panel, TopEntry, TopList, top_list
from streamgom.report.tallies import Ranking

_HEADINGS = ("Column", "Sessions with a value", "Total", "Mean", "Least", "Most")
#: A column of text with more distinct values is not shown, nor a value that fewer visitors have.
MOST_VALUES, LEAST_VISITORS = 100, 5


class _Numbers:
    def __init__(self) -> None:
        self.count, self.total = 0, Decimal()
        self._bounds: list[Decimal] = []

    def add(self, values: pa.Array) -> None:
        if pa.types.is_floating(values.type):
            values = values.filter(pc.is_finite(values))
        elif pa.types.is_integer(values.type):
            values = values.cast(pa.decimal128(38))  # a sum may not fit in 64 bits
        if count := len(values) - values.null_count:
            self.count += count
            self.total += Decimal(pc.sum(values).as_py())
            bounds = [*self._bounds, *map(Decimal, pc.min_max(values).as_py().values())]
            self._bounds = [min(bounds), max(bounds)]

    def cells(self) -> list[str]:
        if not self.count:
            return ["0", "", "", "", ""]
        figures = self.total, self.total / self.count, *self._bounds
        return [f"{self.count:,}", *map(wording.number, figures)]


class _Categories:
    """Text may name a person, as `last(userId)` does. So it counts only what many keys share."""

    def __init__(self, least_visitors: int) -> None:
        self._least_visitors = least_visitors
        self._ranking = Ranking()
        #: Some of the keys that have each value. `None` once there are too many values.
        self._visitors: dict[str, set[str]] | None = {}

    def add(self, values: pa.Array, keys: pa.Array) -> None:
        if self._visitors is None:
            return
        distinct = pc.unique(values).drop_null()[: MOST_VALUES + 1].to_pylist()
        if len({*self._visitors, *distinct}) > MOST_VALUES:
            self._visitors = None
            return
        self._ranking.add([values])
        for value in distinct:
            if len(seen := self._visitors.setdefault(value, set())) < self._least_visitors:
                theirs = pc.unique(keys.filter(pc.equal(values, strings([value])[0])))
                seen.update(theirs[: self._least_visitors].to_pylist())

    def top_list(self, title: str) -> TopList:
        visitors = self._visitors or {}
        shared = {value for value, seen in visitors.items() if len(seen) >= self._least_visitors}
        whole = top_list(title, self._ranking, "Of the sessions that have a value.")
        entries = [entry for entry in whole.entries if entry.steps[0] in shared]
        rare = f" Values of fewer than {self._least_visitors} visitors are left out."
        note = whole.note + rare * (len(entries) < len(whole.entries))
        return replace(whole, entries=entries, note=note)


class Aggregates:
    def __init__(self, columns: list[pa.Field]) -> None:
        self._numbers: dict[str, _Numbers] = {}
        self._categories: dict[str, _Categories] = {}
        #: Each funnel's steps, and how many sessions reached exactly each number of them.
        self._funnels: dict[str, tuple[list[str], np.typing.NDArray[np.int64]]] = {}
        for column in columns:
            kind = column.type
            if steps := (column.metadata or {}).get(b"funnel"):
                titles = steps.decode().split("\n")
                self._funnels[column.name] = titles, np.zeros(len(titles) + 1, np.int64)
            elif kind in (pa.int64(), pa.float64()) or pa.types.is_decimal(kind):
                self._numbers[column.name] = _Numbers()
            elif kind in (pa.string(), pa.bool_()):
                least_visitors = LEAST_VISITORS if kind == pa.string() else 1
                self._categories[column.name] = _Categories(least_visitors)
        self.columns = (*self._funnels, *self._numbers, *self._categories)

    def add(self, rows: pa.RecordBatch) -> None:
        for name, (_, counts) in self._funnels.items():
            counts += np.bincount(as_numpy(rows.column(name)), minlength=len(counts))
        for name, numbers in self._numbers.items():
            numbers.add(rows.column(name))
        for name, categories in self._categories.items():
            categories.add(rows.column(name).cast(pa.string()), rows.column("key"))

    def panels(self) -> list[Panel]:
        numbers = {name: each.cells() for name, each in self._numbers.items()}
        return [
            *(_funnel(name, *funnel) for name, funnel in self._funnels.items()),
            Grid("Your columns", _HEADINGS, numbers),
            *(each.top_list(name) for name, each in self._categories.items()),
        ]


def _funnel(name: str, steps: list[str], stopped: np.typing.NDArray[np.int64]) -> TopList:
    reached = np.cumsum(stopped[::-1])[::-1].tolist()
    entries = [
        TopEntry((title,), f"{count:,}", count / reached[0])
        for title, count in zip(["All sessions", *steps], reached, strict=True)
    ]
    note = "The sessions that reached each step, after all those above it."
    return TopList(f"Funnel: {name}", entries, note, wide=True)
