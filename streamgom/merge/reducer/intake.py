"""What becomes of a segment's events: they wait for the watermark, or are late, or are erased."""

import numpy as np
import pyarrow as pa

from streamgom.merge.booking import booked_at
from streamgom.merge.history_entries import EntryKind, HistoryEntry, marks_at, marks_of, without
from streamgom.merge.merger import Merger
from streamgom.merge.open_keys import KeyStates
from streamgom.merge.reducer.effects import Effects, Overtaken, ReducerTally
from streamgom.merge.reducer.waiting import Waiting
from streamgom.model.arrays import as_arrow, as_numpy, valid_mask
from streamgom.model.erasures import Erasures
from streamgom.model.events import BEFORE_ALL, KEY, MARKER, NEVER, SOURCE, TIME, Int64s, Mask
from streamgom.model.lists import Lists
from streamgom.model.records import ITEM
from streamgom.shuffle.bodies import OFFSET, BodySummary, Window, offsets_in, unpack_bodies
from streamgom.shuffle.frames import Bytes
from streamgom.shuffle.wire import Segment


class Intake:
    """It stands before the merger, and gives its effects to the reducer's."""

    def __init__(
        self, merger: Merger, tally: ReducerTally, effects: Effects, erasures: Erasures
    ) -> None:
        self._merger, self._job, self._tally, self._effects = merger, merger.job, tally, effects
        self.waiting = Waiting()
        self.erasures, self.erased_until = erasures, erasures.latest
        #: Whether it has changed the merger since this was last set to false.
        self.changed_merger = False

    def admit(self, segment: Segment, watermark: int) -> int:
        """Take the events that did not come before, and say how many go to the merge."""
        self._tally.repairing = segment.repair_span is not None
        on_time, late = segment.bodies()
        count = self._admit_on_time(segment, on_time, watermark) if len(on_time) else 0
        return count + (self._admit_late(segment, late, watermark) if len(late) else 0)

    def unpack_until(self, watermark: int) -> None:
        for segment in self.waiting.take(watermark):
            self._merge(segment)

    def mark_open_keys(self) -> None:
        """Before a close that is ahead of the watermark, and that later events may undo."""
        if self._keeps_history:
            parts = self._merger.snapshot()
            if "open" in parts:
                self._mark(KeyStates.from_arrow(parts["open"]))
            if "pending" in parts:
                self._keep("marks", marks_of(Lists.from_arrow(parts["pending"])))

    def erase(self, new: Erasures) -> None:
        self.erasures |= new
        self.erased_until, self.changed_merger = self.erasures.latest, True
        self.unpack_until(NEVER)
        self._merger.drop_events(lambda events: new.drop_events(self._job, events))
        if (held := self._merger.snapshot().get("open")) is None:
            return
        states = KeyStates.from_arrow(held)
        erased_at = new.times(self._job.result_keys(states.keys).column(KEY))
        forgotten = erased_at != BEFORE_ALL
        if self._keeps_history:
            # Events from after the erasure go with the state, and a repair brings them back.
            self._mark(states.take(np.flatnonzero(forgotten & (states.last_seen > erased_at))))
        if self._job.longest_pause is not None:
            step = self._job.close(states.keys, states.state, "open")
            began_later = as_numpy(step.results.column("start")) > erased_at[step.owners]
            forgotten[step.owners[began_later]] = False
        spared = set(
            states.keys.filter(as_arrow((erased_at != BEFORE_ALL) & ~forgotten)).to_pylist()
        )

        def chosen(keys: pa.Array, _: Int64s) -> Mask:
            erased: Mask = new.times(self._job.result_keys(keys).column(KEY)) != BEFORE_ALL
            erased[erased] = [k not in spared for k in keys.filter(as_arrow(erased)).to_pylist()]
            return erased

        self._merger.forget(chosen)

    @property
    def _keeps_history(self) -> bool:
        return self._tally.repairing and self._job.longest_pause is not None

    def _admit_on_time(self, segment: Segment, body: Bytes, watermark: int) -> int:
        summary = BodySummary.of(body)
        if self._is_whole(summary, segment) and summary.earliest >= watermark:
            self.waiting.add(body)
            if self._keeps_history:
                entry = HistoryEntry("events", bytes(body), summary.earliest, segment.latest)
                self._effects.history.append(entry)
            return summary.events
        events = _new_events(body, segment)
        behind = events.numbers(TIME) < watermark
        late = events.filter(behind)
        if MARKER in late.rows.schema.names:  # they stand for no event, and so are never late
            markers = valid_mask(late.column(MARKER))
            kept = self.erasures.drop_events(self._job, late.filter(markers))
            self._merge(booked_at(kept, watermark))
            late = late.filter(~markers)
        booked = self._overtake(late, segment, watermark) if len(late) else 0
        admitted = self.erasures.drop_events(self._job, events.filter(~behind))
        self._keep("events", admitted)
        self._merge(admitted)
        return admitted.event_count + booked

    def _admit_late(self, segment: Segment, body: Bytes, watermark: int) -> int:
        summary = BodySummary.of(body)
        if self._keeps_history and self._is_whole(summary, segment):
            self._tally.taken_in += summary.events
            self._effects.history.append(HistoryEntry("late", bytes(body), summary.earliest, NEVER))
            return 0
        return self._take_in(_new_events(body, segment), watermark)

    def _is_whole(self, summary: BodySummary, segment: Segment) -> bool:
        """Whether no event of the body came before or can be erased, so that it may stay packed."""
        if summary.earliest <= self.erased_until:
            return False
        if segment.mixed:
            return not segment.narrowed
        return summary.lowest_offset >= segment.ranges[0].start

    def _overtake(self, late: Lists, segment: Segment, watermark: int) -> int:
        offsets = offsets_in(late.rows)[late.indices]
        items = np.zeros_like(offsets)
        if ITEM in late.rows.schema.names:
            items = late.numbers(ITEM) * valid_mask(late.column(ITEM))
        partitions = _partitions_of(late, segment)
        for partition in np.unique(partitions).tolist():
            own = partitions == partition
            self._effects.overtaken.append(Overtaken(partition, offsets[own], items[own]))
        self._tally.late += late.event_count
        self._tally.worst_delay = max(self._tally.worst_delay, watermark - late.time_range()[0])
        if segment.repair_span is None:
            return 0
        repairable = late.filter(late.numbers(TIME) >= watermark - segment.repair_span)
        self._tally.repairable += repairable.event_count
        return self._take_in(repairable, watermark)

    def _take_in(self, late: Lists, watermark: int) -> int:
        """Keep late events for the repairer, or book them now. Says how many were booked."""
        kept = self.erasures.drop_events(self._job, late)
        if self._job.books_late:
            self._tally.booked += late.event_count
            self._merge(booked_at(kept, watermark))
            return kept.event_count
        self._tally.taken_in += late.event_count
        self._keep("late", kept)
        return 0

    def _merge(self, events: Lists) -> None:
        self._merger.add(without(events, OFFSET, ITEM))
        self.changed_merger = True

    def _mark(self, states: KeyStates) -> None:
        self._keep("marks", marks_at(states, np.arange(len(states)), states.last_seen))

    def _keep(self, kind: EntryKind, events: Lists) -> None:
        if self._keeps_history and len(events):
            self._effects.history.append(HistoryEntry.of(kind, events))


def _new_events(body: Bytes, segment: Segment) -> Lists:
    [events], _ = unpack_bodies([Window(body)])
    starts = np.full(segment.partitions, NEVER)
    for each in segment.ranges:
        starts[each.partition] = each.start
    offsets = offsets_in(events.rows)[events.indices]
    return events.filter(offsets >= starts[_partitions_of(events, segment)])


def _partitions_of(events: Lists, segment: Segment) -> Int64s:
    if segment.mixed:
        return events.numbers(SOURCE)
    return np.full(events.event_count, segment.ranges[0].partition)
