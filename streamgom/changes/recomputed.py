"""What the input says that results should be, kept by key until it is compared with each store."""

from typing import Self

import numpy as np
import pyarrow as pa

from streamgom.changes.shares import RowShares
from streamgom.changes.stretches import LISTED, spans_of
from streamgom.config.run import RunSettings
from streamgom.merge.merger import Merger
from streamgom.model._keys import hash_keys
from streamgom.model.arrays import as_numpy, null_batch
from streamgom.model.events import BEFORE_ALL, NEVER, Int64s
from streamgom.model.job import Job
from streamgom.model.lists import Lists

_SHARE_BITS = 8
#: Several sets of rows are held at once, beside the engine's events, and comparing copies them.
_PART_OF_MEMORY = 16


def key_shares(rows: pa.RecordBatch) -> Int64s:
    return (hash_keys(rows["key"]) >> np.uint64(64 - _SHARE_BITS)).view(np.int64)


class Recomputed:
    """It is also the output of a run on files."""

    def __init__(self, job: Job, limits: RunSettings | None = None) -> None:
        self.job = job
        self._limits = limits or RunSettings()
        #: The bytes that one set of rows may hold in memory.
        self.budget = int(self._limits.memory) // _PART_OF_MEMORY
        self.results, self.events, self.spans = (self.new_shares() for _ in range(3))
        self._reaches: list[tuple[int, int]] = []

    @property
    def reach(self) -> tuple[int, int]:
        """The times of the input's first event and its last."""
        firsts, lasts = zip((NEVER, BEFORE_ALL), *self._reaches, strict=True)
        return min(firsts), max(lasts)

    def new_shares(self) -> RowShares:
        return RowShares(self.budget, self._limits.spill)

    def spans_in(self, shares: range) -> pa.RecordBatch:
        return self.spans.take(shares) or null_batch(LISTED)

    def run(self, events: Lists) -> None:
        """Recompute keys from a segment that has all of their events."""
        self.note(events)
        merger = Merger(self.job)
        merger.add(events)
        self.write(merger.close("end"))
        if labelled := merger.take_events():
            self.write_events(labelled)

    def note(self, events: Lists, *, counts: bool = True) -> None:
        """The input has these events, even if they are not to count. Thread-safe."""
        if len(events):
            self.note_spans(spans_of(self.job, events), counts=counts)

    def note_spans(self, spans: pa.RecordBatch, *, counts: bool = True) -> None:
        self.spans.add(spans, key_shares(spans))
        if counts:
            first, last = as_numpy(spans["start"]).min(), as_numpy(spans["end"]).max()
            self._reaches.append((int(first), int(last)))

    def write(self, rows: pa.RecordBatch) -> None:
        self.results.add(rows, key_shares(rows))

    def write_events(self, rows: pa.RecordBatch) -> None:
        self.events.add(rows, key_shares(rows))

    def close(self) -> None:
        for shares in (self.results, self.events, self.spans):
            shares.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()
