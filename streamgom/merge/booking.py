"""Late events of a job that has no time-out: an issued result stands, so they go in a later one."""

from dataclasses import replace

import numpy as np

from streamgom.model._runs import merge_runs
from streamgom.model.arrays import as_arrow, as_numpy, with_column
from streamgom.model.events import OWN_TIME, TIME
from streamgom.model.lists import Lists


def booked_at(late: Lists, watermark: int) -> Lists:
    """The events as of the watermark at the earliest, each with its own time beside that."""
    if not len(late):
        return late
    rows = late.events()
    own = rows.column(TIME)
    rows = with_column(rows, TIME, as_arrow(np.maximum(as_numpy(own), watermark)))
    booked = replace(late, indices=np.arange(len(rows)), rows=rows.append_column(OWN_TIME, own))
    merge_runs(booked.rows, booked.offsets, booked.indices)
    return booked
