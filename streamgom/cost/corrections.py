"""Corrections of results that the cost model has spread over several stores."""

import numpy as np
import pyarrow as pa

from streamgom.config import Config
from streamgom.cost.candidates import candidates
from streamgom.cost.choice import by_rules
from streamgom.cost.journal import Journal
from streamgom.cost.reads import declared_reads
from streamgom.cost.recorder import holdings_of, periods_of
from streamgom.model.arrays import as_arrow, as_numpy


def split_by_period(
    config: Config, journal: Journal, rows: pa.RecordBatch
) -> dict[str, pa.RecordBatch]:
    """A result is added to the store that holds its period, or else to the one in favour."""
    starts, names = as_numpy(rows["start"]), list(candidates(config))
    homes = np.full(len(rows), -1)
    for holding in journal.holdings():
        if holding.store in names:
            held = (holding.since <= starts) & (starts < holding.until) & (homes < 0)
            homes[held] = names.index(holding.store)
    if (homeless := homes < 0).any():
        workload = config.workload
        store = workload.store or by_rules(declared_reads(workload), names).store
        homes[homeless] = names.index(store)
        periods = periods_of(rows.filter(as_arrow(homeless)), config)
        for holding in holdings_of(store, periods, config):
            journal.record_holding(holding)
    return {names[home]: rows.filter(as_arrow(homes == home)) for home in np.unique(homes)}
