"""Finds the stretches that marks point at, and reads no more of the history than they need."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np

from streamgom.changes.history import History, HistoryFile, joined
from streamgom.changes.stretches import cut_at_pauses, pause_of
from streamgom.merge.history_entries import WAITING, marks_at, owners_of
from streamgom.model._keys import find_keys
from streamgom.model.arrays import as_arrow
from streamgom.model.erasures import Erasures
from streamgom.model.events import TIME, Hashes, Int64s, Mask
from streamgom.model.lists import Lists
from streamgom.shuffle.bodies import are_among

#: The column that a mark at a stretch's end has for its first moment.
START = "start"


def read_around(
    marks: Lists, history: History, files: Sequence[HistoryFile], erased: Erasures, due_before: int
) -> Iterator[tuple[Lists, Lists]]:
    """Read on from each mark to a pause, and if its stretch is due then back to one too.

    For some keys at a time, gives a mark at each stretch's end, and the events of the due ones.
    A key is given as soon as it is whole, so one that never pauses does not hold the others up.
    """
    assert history.job
    pause = reach = pause_of(history.job)
    firsts = lasts = marks.numbers(TIME)
    hashes, events = marks.hashes[owners_of(marks)], None
    growing = _near(files, hashes, firsts - pause, lasts + pause)[1]
    while growing.any():
        wanted = _near(files, hashes[growing], firsts[growing] - reach, lasts[growing] + reach)[0]
        files, reach = sorted(set(files) - set(wanted)), 2 * reach
        if more := history.read(np.unique(hashes[growing]), wanted):
            more = erased.drop_events(history.job, more)
            events = joined([events, more]) if events else more
        if events:
            stretches = _Stretches(events, marks, pause, due_before)
            firsts, lasts = stretches.to_read()
        growing &= _near(files, hashes, firsts - pause, lasts + pause)[1]

        unfinished = np.unique(hashes[growing])
        if events:
            goes_on = are_among(events.hashes, unfinished)
            if (chosen := stretches.marked & ~goes_on[stretches.owners]).any():
                yield stretches.as_marks(chosen), stretches.due_events(chosen)
            events = events.take(np.flatnonzero(goes_on))
        kept = are_among(hashes, unfinished)
        marks = marks.filter(kept)
        hashes, firsts, lasts, growing = hashes[kept], firsts[kept], lasts[kept], growing[kept]


class _Stretches:
    """Those of some keys' events so far, and the marks in them."""

    def __init__(self, events: Lists, marks: Lists, pause: int, due_before: int) -> None:
        self._events, self._marks = events, marks
        self._bounds, self.owners, self._starts, self._ends = cut_at_pauses(events, pause)
        self._due = self._ends < due_before
        keys = find_keys(marks.keys, marks.hashes, events.keys, events.hashes)[owners_of(marks)]
        #: The stretch of each mark, or -1.
        self._held_by = holding(self.owners, self._starts, self._ends, keys, marks.numbers(TIME))
        self.marked: Mask = self._sum(np.ones(marks.event_count, np.int64)) > 0

    def to_read(self) -> tuple[Int64s, Int64s]:
        """For each mark, the first and the last time that is known to be needed."""
        held_by, times = self._held_by, self._marks.numbers(TIME)
        firsts = np.where((held_by >= 0) & self._due[held_by], self._starts[held_by], times)
        return firsts, np.where(held_by >= 0, self._ends[held_by], times)

    def as_marks(self, chosen: Mask) -> Lists:
        late = self._sum(self._marks.numbers(WAITING))[chosen]
        marks = marks_at(self._events, self.owners[chosen], self._ends[chosen], late)
        return replace(marks, rows=marks.rows.append_column(START, as_arrow(self._starts[chosen])))

    def due_events(self, chosen: Mask) -> Lists:
        return self._events.filter(np.repeat(chosen & self._due, np.diff(self._bounds)))

    def _sum(self, of_marks: Int64s) -> Int64s:
        found = self._held_by >= 0
        sums = np.bincount(self._held_by[found], of_marks[found], len(self.owners))
        return sums.astype(np.int64)


def _near(
    files: Sequence[HistoryFile], hashes: Hashes, since: Int64s, until: Int64s
) -> tuple[list[HistoryFile], Mask]:
    """The files that may hold one of these sorted hashes in its times, and the hashes with one."""
    earliest, latest = since.min(), until.max()
    found, reaching = [], np.zeros(len(hashes), bool)
    for file in files:
        if file.until >= earliest and file.since <= latest:
            own = file.share_of(hashes)
            meets = (since[own] <= file.until) & (until[own] >= file.since)
            reaching[own] |= meets
            found += [file] if meets.any() else []
    return found, reaching


def holding(owners: Int64s, starts: Int64s, ends: Int64s, keys: Int64s, times: Int64s) -> Int64s:
    """For each key and time, which of some sorted intervals holds it, or -1."""
    distinct, ranks = np.unique(np.concatenate([starts, times]), return_inverse=True)
    places = np.concatenate([owners, keys]) * len(distinct) + ranks
    found = np.searchsorted(places[: len(starts)], places[len(starts) :], "right") - 1
    return np.where((found >= 0) & (owners[found] == keys) & (times <= ends[found]), found, -1)
