"""One repair: recompute the stretches that late events and marks point at, and correct the stores.

A mark stays until its stretch has been corrected while it was *settled*: the watermark has passed
it, and its writer has stored all of it. A stretch that was closed ahead of the watermark is
corrected at once, and keeps its mark, as more events may yet continue it.
"""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import astuple, dataclass, replace

import numpy as np
import pyarrow as pa

from streamgom.changes.correcting import correct
from streamgom.changes.diff import CorrectionScope
from streamgom.changes.history import History, in_groups, joined, whole_since
from streamgom.changes.marked import START, holding, read_around
from streamgom.changes.recomputed import Recomputed
from streamgom.consumers.order import cut
from streamgom.merge.history_entries import WAITING, marks_at, marks_of, owners_of, without
from streamgom.merge.merge import merge
from streamgom.merge.merger import Merger
from streamgom.model.arrays import as_arrow, as_numpy, plain, take
from streamgom.model.erasures import Erasures
from streamgom.model.events import KEY, NEVER, TIME, Int64s, Mask
from streamgom.model.job import Job
from streamgom.model.lists import Lists
from streamgom.model.records import ITEM
from streamgom.sink.corrector import Corrector

#: These bound memory: the late events that are read at once, and those whose keys' events are.
_READ_AT_ONCE, _MARKS_AT_ONCE = 1 << 20, 1 << 14
#: So many keys are tried, to learn whether a job keeps state after its time-out.
_SAMPLE_KEYS = 64


@dataclass(frozen=True)
class RepairOutcome:
    #: Results.
    added: int = 0
    changed: int = 0
    removed: int = 0
    #: Late events whose results are still open, and those that no repair can take in.
    waiting: int = 0
    too_old: int = 0

    def __add__(self, other: "RepairOutcome") -> "RepairOutcome":
        return RepairOutcome(*map(sum, zip(astuple(self), astuple(other), strict=True)))


def repair(
    history: History,
    correctors: Sequence[Corrector],
    settled: int,
    *,
    closed: bool = False,
    erasures: Erasures,
    reducers: int = 1,
    beat: Callable[[], None] = lambda: None,
) -> RepairOutcome:
    """Every result whose deadline is before `settled` is stored, and if `closed` every other too.

    Call it under the correctors' lock, and learn both of those before it reads the history.
    Each of the `reducers` has files of its own there, so their keys are recomputed in turn.
    """
    assert history.job
    total = RepairOutcome()
    for group in in_groups(history.files("late", "marks"), _READ_AT_ONCE):
        parts, late_files = history.load_all(file for file in group if file.kind == "late")
        late = joined(parts)
        late = late and erasures.drop_events(history.job, late)
        marks, mark_files = history.load_all(file for file in group if file.kind == "marks")
        marks += [marks_of(late, waiting=1)] if late else []
        step, left = _Repair(history, correctors, settled, closed, erasures, beat), list[Lists]()
        if marks:
            early, waiting = merge(list(map(_as_marks, marks))).split(step.due_before)
            total += RepairOutcome(waiting=int(waiting.numbers(WAITING).sum()))
            left.append(waiting)
            for some in _by_time(early, reducers * _MARKS_AT_ONCE):
                repaired, kept = step.run(_by_key(some, reducers))
                total += repaired
                left += kept
        left = list(filter(len, left))
        written = history.add(merge(left), "marks") if left else set()
        written |= history.add(late, "repaired") if late else set()
        history.delete(late_files + mark_files, written)
    return total


class _Repair:
    def __init__(
        self,
        history: History,
        correctors: Sequence[Corrector],
        settled: int,
        closed: bool,
        erasures: Erasures,
        beat: Callable[[], None],
    ) -> None:
        assert history.job and history.job.longest_pause is not None
        self._history, self._job, self._pause = history, history.job, history.job.longest_pause
        self._correctors, self._erasures, self._files = correctors, erasures, history.files()
        self._settled, self._beat, stored = settled, beat, NEVER if closed else settled
        #: A stretch that ends before this time is wholly stored, and so can be corrected.
        self.due_before = stored - self._pause
        # After an idle close, a repair may take in an event just before its reducer stores it too.
        self._scope = CorrectionScope(
            settled=stored, whole_since=whole_since(self._files) + self._pause, doubles=True
        )

    def run(self, shares: Iterator[Lists]) -> tuple[RepairOutcome, list[Lists]]:
        """One correction for these marks. Also gives the marks that stay, one for each stretch."""
        found, repairable = list[Lists](), True
        with Recomputed(self._job) as made:
            for marks in shares:
                for stretches, events in read_around(
                    marks, self._history, self._files, self._erasures, self.due_before
                ):
                    found.append(stretches)
                    if repairable and len(events := without(events, ITEM)):
                        repairable = not _outlives_its_time_out(self._job, events)
                        made.run(events)
                self._beat()
            if not found:
                return RepairOutcome(), []
            stretches = merge(found)
            ends, late = stretches.numbers(TIME), stretches.numbers(WAITING)
            due = ends < self.due_before
            counts, unsettled, short = RepairOutcome(), np.zeros_like(due), due
            if repairable and due.any():
                counts, unsettled, short = self._correct(made, stretches, due)
        stays = unsettled | (ends + self._pause >= self._settled)
        late[due & ~unsettled & ~short] = 0
        counts += RepairOutcome(waiting=int(late[stays].sum()), too_old=int(late[~stays].sum()))
        # At the stretch's end, so that a key that never pauses is not read from its start again.
        return counts, [marks_at(stretches, owners_of(stretches)[stays], ends[stays], late[stays])]

    def _correct(
        self, made: Recomputed, stretches: Lists, due: Mask
    ) -> tuple[RepairOutcome, Mask, Mask]:
        """Also says which stretches were left: as unsettled, and as the history lacks events."""
        keys, owners = plain(self._job.result_keys(stretches.keys)[KEY]), owners_of(stretches)
        chosen = take(keys, as_arrow(np.unique(owners[due])))
        outcome = correct(self._correctors, made, replace(self._scope, keys=chosen))
        unsettled, short = (
            due & _listed_in(listed, keys, owners, stretches.numbers(START))
            for listed in (outcome.waiting, outcome.short)
        )
        return RepairOutcome(outcome.added, outcome.changed, outcome.removed), unsettled, short


def _outlives_its_time_out(job: Job, events: Lists) -> bool:
    """A user's job may. Its results then depend on more than their own stretch."""
    sample = events.slice(0, min(len(events), _SAMPLE_KEYS))
    merger = Merger(job)
    merger.add(sample)
    merger.advance(NEVER)
    return merger.open_keys > 0


def _as_marks(stored: Lists) -> Lists:
    return marks_at(stored, owners_of(stored), stored.numbers(TIME), stored.numbers(WAITING))


def _by_time(marks: Lists, most: int) -> Iterator[Lists]:
    """Marks that are close in time need the same files, of the history and of results."""
    turns = np.empty(marks.event_count, np.int64)
    turns[np.argsort(marks.numbers(TIME))] = np.arange(len(turns)) // most
    return (marks.filter(turns == turn) for turn in range(turns.max(initial=-1) + 1))


def _by_key(marks: Lists, reducers: int) -> Iterator[Lists]:
    """Whole reducers' shares, joined while they are small."""
    first = stop = 0
    for share in cut(marks, reducers):
        if (
            stop > first
            and marks.offsets[stop + len(share)] - marks.offsets[first] > _MARKS_AT_ONCE
        ):
            yield marks.slice(first, stop)
            first = stop
        stop += len(share)
    if stop > first:
        yield marks.slice(first, stop)


def _listed_in(listed: pa.RecordBatch, keys: pa.Array, owners: Int64s, times: Int64s) -> Mask:
    """Which times lie within a listed stretch of their key. `keys` are as results spell them."""
    if not len(listed):
        return np.zeros(len(owners), bool)
    listed_keys = plain(listed.column(KEY))
    codes = as_numpy(pa.concat_arrays([listed_keys, keys]).dictionary_encode().indices)
    listed_codes, own_codes = np.split(codes.astype(np.int64), [len(listed)])
    starts, ends = as_numpy(listed.column("start")), as_numpy(listed.column("end"))
    ranking = np.lexsort((ends, starts, listed_codes))
    intervals = listed_codes[ranking], starts[ranking], ends[ranking]
    return holding(*intervals, own_codes[owners], times) >= 0
