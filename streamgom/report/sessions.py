"""The page for sessions: activity, durations, pages, paths, and pauses beside the gap."""

from dataclasses import replace

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from streamgom.jobs.sessions.job import COLUMNS
from streamgom.jobs.sessions.spans import COLLECTED, PAUSES
from streamgom.model.arrays import as_numpy, spread
from streamgom.model.times import SECOND
from streamgom.report import wording
from streamgom.report.aggregates import Aggregates
from streamgom.report.charts import Bars, Chart, length_buckets, timeline_chart
from streamgom.report.key_sample import KeySample
from streamgom.report.overview import Figure, Overview, Panel, top_list
from streamgom.report.tallies import Histogram, Ranking, times_of, total

PATH_STEPS = 3
#: The buckets of a session's `pauses`, carried on to 12 days for the pauses between sessions.
PAUSE_EDGES = tuple(SECOND << power for power in range(21))
EVENT_EDGES = (2, 3, 4, 5, 10, 20, 50, 100, 1000)
EVENT_LABELS = ("1", "2", "3", "4", "5-9", "10-19", "20-49", "50-99", "100+", "1k+")
#: Columns with a top list each, and its title.
RANKED = {
    "entry_page": "Entry pages",
    "exit_page": "Exit pages",
    "referrer": "Referrers",
    "user_agent": "User agents",
}


class SessionsOverview(Overview):
    columns = (*Overview.columns, *RANKED, "events", "bytes")
    settings = ("gap", "max_duration", "split_daily")

    def __init__(self, schema: pa.Schema) -> None:
        super().__init__(schema)
        self.events = self.bytes = 0
        self.sizes = Histogram(EVENT_EDGES)
        self.inner_pauses = np.zeros(len(PAUSE_EDGES) + 1, np.int64)
        self.keys = KeySample()
        self.paths = Ranking()
        self.rankings = {name: Ranking() for name in RANKED}
        # An aggregate or a collected field could have either name.
        types = dict(zip(schema.names, schema.types, strict=True))
        self._has_paths = types.get("path") == COLLECTED
        self._has_pauses = types.get("pauses") == PAUSES
        usual = {"id", *self.columns, *COLUMNS}
        self._aggregates = Aggregates([column for column in schema if column.name not in usual])

    def wanted(self) -> tuple[str, ...]:
        optional = ["path"] * self._has_paths + ["pauses"] * self._has_pauses
        return (*self.columns, *optional, *self._aggregates.columns)

    def add(self, rows: pa.RecordBatch) -> None:
        super().add(rows)
        columns = dict(zip(rows.schema.names, rows.columns, strict=True))
        self.events += total(columns["events"])
        self.sizes.add(as_numpy(columns["events"]))
        self.keys.add(rows)
        self._add_pauses(rows)
        self._aggregates.add(rows)
        self.bytes += total(columns["bytes"])
        for name, ranking in self.rankings.items():
            ranking.add([columns[name]])

        if self._has_paths:
            paths = columns["path"].filter(pc.greater_equal(columns["events"], PATH_STEPS))
            steps = pc.list_slice(paths, 0, PATH_STEPS, return_fixed_size_list=True)
            self.paths.add([pc.list_element(steps, step) for step in range(PATH_STEPS)])
        else:
            went_on = pc.greater(columns["events"], 1)
            self.paths.add([columns[name].filter(went_on) for name in ("entry_page", "exit_page")])

    def _add_pauses(self, rows: pa.RecordBatch) -> None:
        if self._has_pauses:
            lengths = pc.list_value_length(rows.column("pauses")).fill_null(0).to_numpy()
            counts = as_numpy(rows.column("pauses").flatten())
            buckets = spread(np.zeros(len(rows), np.int64), lengths)
        else:
            starts, ends = times_of(rows)
            counts = as_numpy(rows.column("events")) - 1
            buckets = np.searchsorted(PAUSE_EDGES, (ends - starts) // counts.clip(1), side="right")
        self.inner_pauses += np.bincount(buckets, counts, len(self.inner_pauses)).astype(np.int64)

    def figures(self) -> list[Figure]:
        about = "≈" if self.keys.scale > 1 else ""
        figures = [
            Figure("Sessions", f"{self.count:,}"),
            Figure("Visitors", f"{about}{self.keys.distinct():,}"),
            Figure("Events", f"{self.events:,}"),
            Figure("Bounce rate", f"{self.sizes.counts[0] / self.count:.1%}"),
            self.mean_duration(),
        ]
        return figures + [Figure("Sent", wording.size(self.bytes))] * bool(self.bytes)

    def panels(self) -> list[Panel]:
        names = [f"{label} events" for label in EVENT_LABELS]
        sizes = Bars(EVENT_LABELS, names, [self.sizes.counts.tolist()])
        entries, exits, *sources = (top_list(RANKED[n], self.rankings[n]) for n in RANKED)
        sources = [replace(each, note="Of the sessions that name one.") for each in sources]
        if self._has_paths:
            note = f"The first {PATH_STEPS} pages of the sessions that have as many."
        else:
            note = "First and last page, without bounces. Run with --collect path for the steps."
        assets = " Images count, unless --skip-assets." if entries.entries else ""
        return [
            timeline_chart("Sessions over time", self.timeline),
            self.durations_chart(),
            Chart("Events in a session", sizes, f"One event is a bounce.{assets}"),
            *self._aggregates.panels(),
            self._pauses_chart(),
            entries,
            exits,
            top_list("Common paths", self.paths, note, wide=True),
            *sources,
        ]

    def _pauses_chart(self) -> Chart:
        between = Histogram(PAUSE_EDGES)
        between.add(self.keys.pauses())
        inner, outer = self.inner_pauses, between.counts * self.keys.scale
        labels, names = length_buckets(PAUSE_EDGES)
        note = "A good gap lies in the valley between the two humps."
        if not self._has_pauses:
            note += " Pauses inside a session are taken to be equal; run with --pauses to see them."
        if self.keys.scale > 1:
            note += f" Those between sessions are estimated from 1 in {self.keys.scale} visitors."
        bars = Bars(labels, names, [inner.tolist(), outer.tolist()])
        return Chart("Pauses", bars, note, ("inside a session", "between sessions"), wide=True)
