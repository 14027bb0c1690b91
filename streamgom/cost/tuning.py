"""Lays out each Parquet file for the workload, from a sample of that file's own rows."""

import time
from dataclasses import replace

import pyarrow as pa
import pyarrow.compute as pc

from streamgom.config import Config
from streamgom.cost.candidates import candidates, journal_home
from streamgom.cost.choice import COLUMNAR, Knowledge
from streamgom.cost.file_layout import GROUP_ROWS, Demand, best_layout
from streamgom.cost.journal import open_journal
from streamgom.cost.reads import declared_reads
from streamgom.cost.sampling import encodings_of, sample_of, widths_of
from streamgom.cost.statistics import keys_behind
from streamgom.cost.work import Dataset
from streamgom.sink.layout import FileLayout, Tuner

#: Sampling a smaller file would take longer than any layout could save.
FEWEST_ROWS = 4 * GROUP_ROWS[0]


class Tuning:
    def __init__(self, config: Config, knowledge: Knowledge) -> None:
        self._config = config
        self._store = next((n for n in candidates(config) if n.startswith(COLUMNAR)), "parquet")
        #: A service replaces it as it learns more.
        self.knowledge = knowledge

    def __call__(self, rows: pa.Table) -> FileLayout:
        knowledge, settings = self.knowledge, self._config.sink
        if len(rows) < FEWEST_ROWS or not any(read.count for read in knowledge.reads):
            return FileLayout()
        sample = sample_of(rows)
        demand = self._demand(rows, sample)
        encodings = encodings_of(sample, settings)
        return best_layout(demand, encodings, knowledge.prices(self._store), settings)[0]

    def _demand(self, rows: pa.Table, sample: pa.Table) -> Demand:
        """As if every file were like this one."""
        workload = self._config.workload
        bounds = pc.min_max(rows["start"])
        file_seconds = max(1, (bounds["max"].value - bounds["min"].value) / 1e6)

        def results_of(seconds: float) -> Dataset:
            files = max(1, seconds / file_seconds)
            return Dataset(len(rows) * files, widths_of(sample), files, seconds=seconds)

        held = results_of(workload.covered.total_seconds())
        held = replace(held, key_rows=max(1, held.rows / (keys_behind(sample) or held.rows)))
        return Demand(results_of(workload.period.total_seconds()), held, self.knowledge.reads)


def tuner(config: Config) -> Tuner | None:
    """`None` where no read can be known, and files keep the default layout."""
    if not (config.workload.reads or config.sink.choose):
        return None
    if not journal_home(config):
        return Tuning(config, Knowledge(declared_reads(config.workload)))
    with open_journal(config) as journal:
        return Tuning(config, journal.knowledge(time.time()))
