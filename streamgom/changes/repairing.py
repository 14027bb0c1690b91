"""One repair: recompute the stretches that late events and marks point at, and correct the stores.

A mark stays until its stretch has been corrected while it was *settled*: the watermark has passed
it, and its writer has stored all of it. A stretch that was closed ahead of the watermark is
corrected at once, and keeps its mark, as more events may yet continue it.
"""

from collections.abc import Callable, Sequence
from dataclasses import astuple, dataclass, replace

import numpy as np
import pyarrow as pa

from streamgom.changes.correcting import correct
from streamgom.changes.diff import CorrectionScope
from streamgom.changes.history import History, HistoryFile, in_groups, joined, whole_since
from streamgom.changes.recomputed import Recomputed
from streamgom.changes.stretches import cut_at_pauses
from streamgom.merge.history_entries import WAITING, marks_at, marks_of, owners_of, without
from streamgom.merge.merge import merge
from streamgom.merge.merger import Merger
from streamgom.model._keys import find_keys
from streamgom.model.arrays import as_arrow, as_numpy, plain, take
from streamgom.model.erasures import Erasures
from streamgom.model.events import KEY, NEVER, TIME, Int64s, Mask
from streamgom.model.job import Job
from streamgom.model.lists import Lists
from streamgom.model.records import ITEM
from streamgom.sink.corrector import Corrector

#: These bound memory: the late events that are read at once, and those that are repaired at once.
_READ_AT_ONCE, _MARKS_AT_ONCE = 1 << 20, 1 << 15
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
    beat: Callable[[], None] = lambda: None,
) -> RepairOutcome:
    """Every result whose deadline is before `settled` is stored, and if `closed` every other too.

    Call it under the correctors' lock, and learn both of those before it reads the history.
    """
    assert history.job
    total = RepairOutcome()
    for group in in_groups(history.files("late", "marks"), _READ_AT_ONCE):
        parts, late_files = history.load_all(file for file in group if file.kind == "late")
        late = joined(parts)
        late = late and erasures.drop_events(history.job, late)
        marks, mark_files = history.load_all(file for file in group if file.kind == "marks")
        marks += [marks_of(late, waiting=1)] if late else []
        step, left = _Repair(history, correctors, settled, closed, erasures), list[Lists]()
        for some in _by_time(list(map(_as_marks, marks))):
            repaired, kept = step.run(some)
            total += repaired
            left += [kept] if kept else []
            beat()
        written = history.add(merge(left), "marks") if left else set()
        written |= history.add(late, "repaired") if late else set()
        history.delete(late_files + mark_files, written)
    return total


@dataclass(frozen=True)
class _Stretches:
    """Those of some keys' events: stretch `i` has the events from `bounds[i]` up to the next."""

    events: Lists
    bounds: Int64s
    owners: Int64s
    starts: Int64s
    ends: Int64s

    def holding(self, marks: Lists) -> Int64s:
        """The stretch of each mark, or -1."""
        keys = find_keys(marks.keys, marks.hashes, self.events.keys, self.events.hashes)
        times = marks.numbers(TIME)
        return _holding(self.owners, self.starts, self.ends, keys[owners_of(marks)], times)

    def events_of(self, chosen: Mask) -> Lists:
        return self.events.filter(np.repeat(chosen, np.diff(self.bounds)))


class _Repair:
    def __init__(
        self,
        history: History,
        correctors: Sequence[Corrector],
        settled: int,
        closed: bool,
        erasures: Erasures,
    ) -> None:
        assert history.job and history.job.longest_pause is not None
        self._history, self._job, self._pause = history, history.job, history.job.longest_pause
        self._correctors, self._erasures, self._files = correctors, erasures, history.files()
        self._settled, self._stored = settled, NEVER if closed else settled
        # After an idle close, a repair may take in an event just before its reducer stores it too.
        self._scope = CorrectionScope(
            settled=self._stored, whole_since=whole_since(self._files) + self._pause, doubles=True
        )

    def run(self, marks: Lists) -> tuple[RepairOutcome, Lists | None]:
        """Also gives the marks that stay, one for each stretch."""
        if (stretches := self._read_around(marks)) is None:
            return RepairOutcome(), None
        held_by = stretches.holding(marks)
        found, count = held_by >= 0, len(stretches.owners)
        marked = np.bincount(held_by[found], minlength=count) > 0
        late = np.bincount(held_by[found], marks.numbers(WAITING)[found], count).astype(np.int64)

        due = marked & (stretches.ends + self._pause < self._stored)
        counts, unsettled, short = self._correct(stretches, due)
        stays = marked & (unsettled | (stretches.ends + self._pause >= self._settled))
        late[due & ~unsettled & ~short] = 0
        counts += RepairOutcome(waiting=int(late[stays].sum()), too_old=int(late[~stays].sum()))
        # At the stretch's end, so that a key that never pauses is not read from its start again.
        kept = marks_at(
            stretches.events, stretches.owners[stays], stretches.ends[stays], late[stays]
        )
        return counts, kept if len(kept) else None

    def _read_around(self, marks: Lists) -> _Stretches | None:
        """Read on from each mark to a pause, and if its stretch is due then back to one too."""
        hashes, times = marks.hashes[owners_of(marks)], marks.numbers(TIME)
        firsts = lasts = times
        unread, reach, stretches = self._files, self._pause, None

        def near(margin: int, among: Mask) -> tuple[list[HistoryFile], Mask]:
            """The unread files that are near one of these marks, and the marks that have one."""
            since, until, reaching = firsts - margin, lasts + margin, np.zeros_like(among)
            earliest, latest, found = since.min(), until.max(), []
            for file in unread:
                if file.until >= earliest and file.since <= latest:
                    own = file.share_of(hashes)
                    meets = among[own] & (since[own] <= file.until) & (until[own] >= file.since)
                    reaching[own] |= meets
                    found += [file] if meets.any() else []
            return found, reaching

        # One key that never pauses must not make all the others be read on too.
        growing = np.ones(len(times), bool)
        while (growing := near(self._pause, growing)[1]).any():
            wanted, reach = near(reach, growing)[0], 2 * reach
            unread = sorted(set(unread) - set(wanted))
            if not (events := self._history.read(np.unique(hashes[growing]), wanted)):
                continue
            events = self._erasures.drop_events(self._job, events)
            if not (events := joined([stretches.events, events]) if stretches else events):
                continue
            stretches = _Stretches(events, *cut_at_pauses(events, self._pause))
            held_by = stretches.holding(marks)
            lasts = np.where(held_by >= 0, stretches.ends[held_by], times)
            due = (held_by >= 0) & (lasts + self._pause < self._stored)
            firsts = np.where(due, stretches.starts[held_by], times)
        return stretches

    def _correct(self, stretches: _Stretches, due: Mask) -> tuple[RepairOutcome, Mask, Mask]:
        """Also says which stretches were left: as unsettled, and as the history lacks events."""
        if not due.any():
            return RepairOutcome(), due, due
        events = without(stretches.events_of(due), ITEM)
        if _outlives_its_time_out(self._job, events):
            return RepairOutcome(), np.zeros_like(due), due
        keys = plain(self._job.result_keys(stretches.events.keys).column(KEY))
        chosen = take(keys, as_arrow(np.unique(stretches.owners[due])))
        with Recomputed(self._job) as made:
            made.run(events)
            outcome = correct(self._correctors, made, replace(self._scope, keys=chosen))
        left = [
            due & _listed_in(listed, keys, stretches) for listed in (outcome.waiting, outcome.short)
        ]
        return RepairOutcome(outcome.added, outcome.changed, outcome.removed), left[0], left[1]


def _outlives_its_time_out(job: Job, events: Lists) -> bool:
    """A user's job may. Its results then depend on more than their own stretch."""
    sample = events.slice(0, min(len(events), _SAMPLE_KEYS))
    merger = Merger(job)
    merger.add(sample)
    merger.advance(NEVER)
    return merger.open_keys > 0


def _as_marks(stored: Lists) -> Lists:
    return marks_at(stored, owners_of(stored), stored.numbers(TIME), stored.numbers(WAITING))


def _by_time(parts: Sequence[Lists]) -> list[Lists]:
    """Marks that are close in time need the same files, of the history and of results."""
    if not parts:
        return []
    marks = merge(parts)
    turns = np.empty(marks.event_count, np.int64)
    turns[np.argsort(marks.numbers(TIME))] = np.arange(len(turns)) // _MARKS_AT_ONCE
    return [marks.filter(turns == turn) for turn in range(turns.max() + 1)]


def _listed_in(listed: pa.RecordBatch, keys: pa.Array, stretches: _Stretches) -> Mask:
    """Which stretches begin within one of the listed ones. `keys` are as results spell them."""
    if not len(listed):
        return np.zeros(len(stretches.owners), bool)
    listed_keys = plain(listed.column(KEY))
    codes = as_numpy(pa.concat_arrays([listed_keys, keys]).dictionary_encode().indices)
    listed_codes, own_codes = np.split(codes.astype(np.int64), [len(listed)])
    starts, ends = as_numpy(listed.column("start")), as_numpy(listed.column("end"))
    ranking = np.lexsort((ends, starts, listed_codes))
    intervals = listed_codes[ranking], starts[ranking], ends[ranking]
    return _holding(*intervals, own_codes[stretches.owners], stretches.starts) >= 0


def _holding(owners: Int64s, starts: Int64s, ends: Int64s, keys: Int64s, times: Int64s) -> Int64s:
    """For each key and time, which of some sorted intervals holds it, or -1."""
    distinct, ranks = np.unique(np.concatenate([starts, times]), return_inverse=True)
    places = np.concatenate([owners, keys]) * len(distinct) + ranks
    found = np.searchsorted(places[: len(starts)], places[len(starts) :], "right") - 1
    return np.where((found >= 0) & (owners[found] == keys) & (times <= ends[found]), found, -1)
