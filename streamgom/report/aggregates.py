"""The columns that a user adds to sessions: numbers, funnels, conditions and text."""

from decimal import Decimal

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from streamgom.model.arrays import as_numpy
from streamgom.report import wording
from streamgom.report.overview import Entry, Grid, Panel, TopList, top_list
from streamgom.report.tallies import Ranking

_HEADINGS = ("Column", "Sessions with a value", "Total", "Mean", "Least", "Most")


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


class Aggregates:
    def __init__(self, columns: list[pa.Field]) -> None:
        self._numbers: dict[str, _Numbers] = {}
        self._rankings: dict[str, Ranking] = {}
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
                self._rankings[column.name] = Ranking()
        self.columns = (*self._funnels, *self._numbers, *self._rankings)

    def add(self, rows: pa.RecordBatch) -> None:
        for name, (_, counts) in self._funnels.items():
            counts += np.bincount(as_numpy(rows.column(name)), minlength=len(counts))
        for name, numbers in self._numbers.items():
            numbers.add(rows.column(name))
        for name, ranking in self._rankings.items():
            ranking.add([rows.column(name).cast(pa.string())])

    def panels(self) -> list[Panel]:
        numbers = {name: each.cells() for name, each in self._numbers.items()}
        note = "Of the sessions that have a value."
        return [
            *(_funnel(name, *funnel) for name, funnel in self._funnels.items()),
            Grid("Your columns", _HEADINGS, numbers),
            *(top_list(name, ranking, note) for name, ranking in self._rankings.items()),
        ]


def _funnel(name: str, steps: list[str], stopped: np.typing.NDArray[np.int64]) -> TopList:
    reached = np.cumsum(stopped[::-1])[::-1].tolist()
    entries = [
        Entry((title,), f"{count:,}", count / reached[0])
        for title, count in zip(["All sessions", *steps], reached, strict=True)
    ]
    note = "The sessions that reached each step, after all those above it."
    return TopList(f"Funnel: {name}", entries, note, wide=True)
