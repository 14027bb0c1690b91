"""What any job's results can show, and the parts that a page is made of."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import ClassVar

import pyarrow as pa

from streamgom.model.events import BEFORE_ALL, NEVER
from streamgom.model.times import HOUR, MINUTE, SECOND
from streamgom.report import wording
from streamgom.report.charts import Chart, lengths_chart, timeline_chart
from streamgom.report.tallies import Histogram, Ranking, Timeline, times_of

TOP = 10
DURATION_EDGES = (
    *(SECOND * n for n in (1, 10, 30)),
    *(MINUTE * n for n in (1, 2, 5, 10, 30)),
    *(HOUR * n for n in (1, 6)),
)


@dataclass(frozen=True)
class Figure:
    label: str
    value: str


@dataclass(frozen=True)
class TopEntry:
    """A line of a top list. `steps` is text from the results, shown with arrows between."""

    steps: tuple[str, ...]
    amount: str
    share: float


@dataclass(frozen=True)
class TopList:
    title: str
    entries: list[TopEntry]
    note: str = ""
    wide: bool = False


@dataclass(frozen=True)
class Grid:
    """A table with a name at the head of each row."""

    title: str
    headings: tuple[str, ...]
    entries: dict[str, list[str]]
    note: str = ""
    wide: bool = True


Panel = Chart | TopList | Grid


def top_list(
    title: str,
    ranking: Ranking,
    note: str = "",
    amount: Callable[[int], str] = "{:,}".format,
    wide: bool = False,
) -> TopList:
    entries = [
        TopEntry(
            tuple(str(s) for s in steps if s is not None), amount(count), count / ranking.total
        )
        for steps, count in ranking.top(TOP)
    ]
    if ranking.error:
        note += f" There are too many to track them all: each may be {amount(ranking.error)} short."
    return TopList(title, entries, note.strip(), wide)


class Overview:
    """Takes results by `add`, then gives the template what it shows. Each job has a subclass."""

    template: ClassVar[str] = "overview.html.j2"
    columns: ClassVar[tuple[str, ...]] = ("key", "start", "end")
    #: Columns that are read too, where the results have them.
    extras: ClassVar[tuple[str, ...]] = ()
    #: The job's settings to show in the heading.
    settings: ClassVar[tuple[str, ...]] = ()

    def __init__(self, schema: pa.Schema) -> None:
        self._schema = schema
        self.count = 0
        #: From the earliest start to the latest end.
        self.span = NEVER, BEFORE_ALL
        self.timeline = Timeline()
        self.durations = Histogram(DURATION_EDGES)
        self._duration_sum = 0.0

    def wanted(self) -> tuple[str, ...]:
        return (*self.columns, *(name for name in self.extras if name in self._schema.names))

    def add(self, rows: pa.RecordBatch) -> None:
        starts, ends = times_of(rows)
        self.count += len(rows)
        self.span = min(self.span[0], int(starts.min())), max(self.span[1], int(ends.max()))
        self.timeline.add(starts)
        self.durations.add(ends - starts)
        self._duration_sum += (ends - starts).sum(dtype=float)

    def figures(self) -> list[Figure]:
        return []

    def panels(self) -> list[Panel]:
        return []

    def mean_duration(self) -> Figure:
        return Figure("Mean duration", wording.length(self._duration_sum / self.count))

    def durations_chart(self) -> Chart:
        return lengths_chart("Durations", self.durations, "From the first event to the last.")


class CustomOverview(Overview):
    """A user's job: the columns that every result has."""

    def __init__(self, schema: pa.Schema) -> None:
        super().__init__(schema)
        self._keys = Ranking()

    def add(self, rows: pa.RecordBatch) -> None:
        super().add(rows)
        self._keys.add([rows.column("key")])

    def figures(self) -> list[Figure]:
        return [Figure("Results", f"{self.count:,}"), self.mean_duration()]

    def panels(self) -> list[Panel]:
        return [
            timeline_chart("Results over time", self.timeline),
            self.durations_chart(),
            top_list("Keys with the most results", self._keys),
        ]
