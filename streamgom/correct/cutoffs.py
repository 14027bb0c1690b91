"""Times, for some keys, before which a rebuild must treat their events differently."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
import pyarrow as pa

from streamgom.changes.recomputed import Recomputed
from streamgom.changes.shares import RowShares, turns
from streamgom.changes.stretches import Stretches, pause_of
from streamgom.model.arrays import as_arrow, as_numpy, concat, null_batch, strings
from streamgom.model.events import BEFORE_ALL, NEVER, TIME, Int64s
from streamgom.model.job import Job
from streamgom.model.key_index import KeyIndex
from streamgom.model.lists import Lists


class Cutoffs:
    """A time for each of some keys of results, and `default` for the rest."""

    def __init__(self, parts: list[tuple[pa.Array, Int64s]], default: int = BEFORE_ALL) -> None:
        keys = pa.concat_arrays([strings([]), *(keys for keys, _ in parts)])
        times = np.concatenate([np.empty(0, np.int64), *(times for _, times in parts)])
        self._index = KeyIndex(keys)
        # A key that is not found has the row -1.
        self._times = np.append(times, default)

    def of(self, keys: pa.Array) -> Int64s:
        return self._times[self._index.rows_of(keys)]

    def events_after(self, job: Job, events: Lists) -> Lists:
        cutoffs = np.full(len(events), self._times[-1])
        if len(self._index):
            cutoffs = self.of(job.result_keys(events.keys).column("key"))
        later = events.numbers(TIME) > np.repeat(cutoffs, np.diff(events.offsets))
        return events if later.all() else events.filter(later)

    def rows_after(self, rows: pa.RecordBatch) -> pa.RecordBatch:
        if not len(self._index):
            return rows
        return rows.filter(as_arrow(as_numpy(rows["start"]) > self.of(rows["key"])))


@dataclass(frozen=True)
class Anchors:
    """Stored results that the input no longer reaches back to, and that a key goes on from.

    An account's balance, or where a long session is next cut, follows from such a result.
    """

    rows: pa.RecordBatch
    #: The last moment that each accounts for.
    cutoffs: Cutoffs

    @classmethod
    def none(cls, job: Job) -> "Anchors":
        return cls(null_batch(job.schema), Cutoffs([]))

    @classmethod
    def find(cls, made: Recomputed, stored: RowShares, open_since: int) -> "Anchors":
        """In each stretch that reaches `open_since`, the last row that starts before the input."""
        job, found = made.job, [null_batch(made.job.schema)]
        if not stored.sizes:
            return cls.none(job)
        for rows, stretches in _stretches(made, stored):
            owners, starts = stretches.of_stored, as_numpy(rows["start"])
            beyond = (stretches.ends[owners] >= open_since) & (
                starts < stretches.input_starts[owners]
            )
            if job.longest_pause is not None:
                beyond &= stretches.input_starts[owners] < NEVER
            chosen = np.flatnonzero(beyond)
            chosen = chosen[np.lexsort((starts[chosen], owners[chosen]))]
            found.append(rows.take(as_arrow(chosen[np.diff(owners[chosen], append=-1) != 0])))
        rows = concat(found)
        if len(rows) and (step := job.resume(rows)):
            return cls(rows, Cutoffs([(rows["key"], step.deadlines)]))
        if job.longest_pause is None:
            return cls.none(job)  # its state cannot be told from its results
        return cls(rows, Cutoffs([(rows["key"], as_numpy(rows["end"]))]))


def before_stretches_reaching(made: Recomputed, time: int) -> Cutoffs:
    """Just before `time`, or before the start of a key's stretch that goes on past it."""
    parts = []
    for _, stretches in _stretches(made, made.new_shares()):
        crosses = (stretches.starts < time) & (stretches.ends >= time - pause_of(made.job))
        parts.append((stretches.keys.filter(as_arrow(crosses)), stretches.starts[crosses] - 1))
    return Cutoffs(parts, time - 1)


def _stretches(made: Recomputed, stored: RowShares) -> Iterator[tuple[pa.RecordBatch, Stretches]]:
    nothing = null_batch(made.job.schema)
    for keys in turns(made.budget, stored.sizes, made.spans.sizes):
        rows = stored.take(keys) or nothing
        yield rows, Stretches.of(rows, nothing, made.spans_in(keys), pause_of(made.job))
