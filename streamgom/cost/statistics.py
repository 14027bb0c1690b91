"""What writers record about their rows, and the results of a period that this amounts to."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace

import pyarrow as pa
import pyarrow.compute as pc

from streamgom.config import Config
from streamgom.cost.layouts import DAY_SECONDS
from streamgom.cost.sampling import RowShape
from streamgom.cost.work import Dataset

#: A burst shorter than this share of a period is not taken for the rate of the whole period.
SHORTEST_SHARE = 1 / 24


@dataclass(frozen=True)
class Statistics:
    """`rows` results, which ended from `first` to `last` (microseconds)."""

    rows: float
    first: int
    last: int
    #: About how many keys there are to draw from, or `None` if none was seen twice.
    keys: float | None
    shape: RowShape
    #: Written by the service, whose every reducer cuts files by age.
    streamed: bool

    @classmethod
    def combined(cls, parts: Sequence["Statistics"], scale: float = 1) -> "Statistics":
        """Several records as one. The last gives the rows' shape."""
        return replace(
            parts[-1],
            rows=scale * sum(part.rows for part in parts),
            first=min(part.first for part in parts),
            last=max(part.last for part in parts),
        )

    def dataset(self, config: Config, seconds: float) -> Dataset:
        """The results of so much time, at the recorded rate."""
        shortest = config.workload.period.total_seconds() * SHORTEST_SHARE
        rows = max(1, self.rows * seconds / max((self.last - self.first) / 1e6, shortest))
        sink, widths = config.sink, self.shape.widths
        files = max(rows / sink.file_rows, rows * sum(widths.values()) / sink.file_size)
        if self.streamed:
            files = max(files, config.service.reducers * seconds / sink.file_age.total_seconds())
        files = min(max(files, seconds / DAY_SECONDS, 1), rows)
        return Dataset(rows, widths, files, max(1, rows / (self.keys or math.inf)), seconds)


def keys_behind(sample: pa.Table) -> float | None:
    """Estimate the number of keys from how often they repeat in a sample."""
    rows, distinct = len(sample), pc.count_distinct(sample["key"]).as_py()
    return max(distinct, rows * distinct / (2 * (rows - distinct))) if rows > distinct else None
