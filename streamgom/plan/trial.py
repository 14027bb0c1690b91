"""Runs the job on all the events of a random share of the keys, and scales up what it sees."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import pyarrow as pa

from streamgom.cost.sampling import SAMPLE_ROWS
from streamgom.merge.merger import Merger
from streamgom.model.arrays import concat
from streamgom.model.job import Job
from streamgom.model.lists import Lists

#: With fewer keys than this, dropping half would leave too few to go by.
FEWEST_KEYS = 200


@dataclass(frozen=True)
class TrialResult:
    results: float
    keys: float
    #: The most that were open at once, and the bytes of each.
    open_keys: float
    state_bytes: float
    #: Some of the results.
    rows: pa.RecordBatch


class Trial:
    """Keeps one key in `scale`, by hash. The scale doubles whenever `capacity` events are held."""

    def __init__(self, capacity: int = 500_000) -> None:
        self._capacity, self._scale = capacity, 1
        self._segments: list[Lists] = []
        #: Events offered in all, and before it became full.
        self._offered = self._considered = 0
        self._full = False

    def add(self, segment: Lists) -> None:
        self._offered += segment.event_count
        if self._full:
            return
        self._considered = self._offered
        self._segments.append(self._sampled(segment))
        while sum(each.event_count for each in self._segments) > self._capacity:
            if self._keys() < FEWEST_KEYS:
                self._full = True
                return
            self._scale *= 2
            self._segments = [self._sampled(each) for each in self._segments]

    def run(self, job: Job, moments: Sequence[int]) -> TrialResult:
        """Open keys are counted at each of the `moments`."""
        merger, results = Merger(job), []
        for segment in self._segments:
            merger.add(segment)
        open_keys = state_bytes = 0
        for moment in moments:
            results.append(merger.advance(moment))
            if merger.open_keys > open_keys:
                open_keys, state_bytes = merger.open_keys, merger.snapshot()["open"].nbytes
        rows = concat([*results, merger.close("end")])
        return TrialResult(
            results=len(rows) * self._scale * self._offered / self._considered,
            keys=self._keys() * self._scale,
            open_keys=open_keys * self._scale,
            state_bytes=state_bytes / max(1, open_keys),
            rows=rows[:SAMPLE_ROWS],
        )

    def _keys(self) -> int:
        return len(np.unique(np.concatenate([each.hashes for each in self._segments])))

    def _sampled(self, segment: Lists) -> Lists:
        return segment.take(np.flatnonzero(segment.hashes % self._scale == 0)).compact()
