"""Runs a job over segments as the watermark moves. The service and the local runner both use it."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass

import numpy as np
import pyarrow as pa

from streamgom.merge.duplicates import Duplicates
from streamgom.merge.ids import Ids
from streamgom.merge.labels import labelled_events
from streamgom.merge.merge import merge
from streamgom.merge.open_keys import KeyStates, OpenKeys
from streamgom.model.arrays import as_arrow, as_numpy, concat, null_batch
from streamgom.model.events import BEFORE_ALL, DEDUPE, NEVER, TIME, Int64s, Mask
from streamgom.model.job import Cause, Job, Step
from streamgom.model.lists import Lists

MOST_SAVED_SEGMENTS = 256

#: A job's answer, and the keys that it is about.
_Answer = tuple[Step, Lists | KeyStates]


@dataclass(frozen=True)
class _Pending:
    segment: Lists
    first: int
    last: int


class Merger:
    """One reducer's share of the keys.

    The watermark promises that no earlier event is to come. Events wait until it passes them, and
    then go to the job. The results up to a watermark do not depend on the steps taken to reach it,
    though their order does.
    """

    def __init__(self, job: Job) -> None:
        self.job = job
        self.watermark = BEFORE_ALL
        self._pending: list[_Pending] = []
        self._open = OpenKeys(job.state_schema)
        self._ids = Ids(job)
        self._duplicates = Duplicates(job)
        self._labelled: list[pa.RecordBatch] = []

    @property
    def duplicates(self) -> int:
        """How many events `dedupe` has dropped, before a restore too."""
        return self._duplicates.count

    @property
    def keyed(self) -> dict[str, OpenKeys]:
        """The parts of a snapshot that have a row for each key."""
        return {"open": self._open, "seen": self._duplicates.seen}

    @property
    def open_keys(self) -> int:
        return len(self._open)

    @property
    def pending_events(self) -> int:
        return sum(pending.segment.event_count for pending in self._pending)

    @property
    def nbytes(self) -> int:
        state = self._open.nbytes + self._duplicates.seen.nbytes
        return state + sum(pending.segment.nbytes for pending in self._pending)

    def add(self, segment: Lists) -> None:
        """Take a segment that has no event before the watermark."""
        if len(segment):
            self._pending.append(_Pending(segment, *segment.time_range()))

    def advance(self, watermark: int) -> pa.RecordBatch:
        """Move the watermark, and return the results that this finishes."""
        if watermark <= self.watermark:
            return self._results([])
        since, self.watermark = self.watermark, watermark
        if not self.job.may_finish(since, watermark) and self._can_save_up():
            return self._results([])
        answers = self._release(watermark)
        self._duplicates.expire(watermark)
        results = self._results(answers + self._time_out(watermark))
        self._ids.forget(watermark, self._open.holds)
        return results

    def close(self, cause: Cause, until: int = BEFORE_ALL) -> pa.RecordBatch:
        """Release every event and finish every result. The watermark stays where it is.

        What is due before `until` times out first, as if the watermark had come that far.
        """
        answers = self._release(NEVER) + self._time_out(until)
        answers += [self._close(states, cause) for states in self._open.pop_due(NEVER + 1)]
        results = self._results(answers)
        self._ids.remember([(step, about.hashes) for step, about in answers])
        self._ids.forget(self.watermark, self._open.holds)
        return results

    def take_events(self) -> pa.RecordBatch | None:
        """The events that were labelled since the last call. They are in no snapshot."""
        labelled, self._labelled = self._labelled, []
        return concat(labelled) if labelled else None

    def open_results(self, since: int | None = None) -> pa.RecordBatch:
        """The unfinished results, of all keys or of those with an event from `since` on."""
        self._release(self.watermark)  # events that were saved up, which finish nothing
        states = self._open.peek(None if since is None else lambda held: held.last_seen >= since)
        if states is None:
            return self._results([])
        return self._results([(self.job.close(states.keys, states.state, "open"), states)])

    def forget(self, chosen: Callable[[pa.Array, Int64s], Mask]) -> None:
        """Drop the state of some keys, which are chosen by name and their last event's time."""
        for held in self.keyed.values():
            if states := held.peek(lambda states: chosen(states.keys, states.last_seen)):
                held.pop(states.keys, states.hashes)
                self._ids.drop(states.hashes)

    def drop_events(self, keep: Callable[[Lists], Lists]) -> None:
        """Of the events that wait for the watermark, hold only those that `keep` gives back."""
        pending, self._pending = self._pending, []
        for each in pending:
            kept = keep(each.segment)
            self.add(kept if kept.event_count == each.segment.event_count else kept.compact())

    def snapshot(self, *, keyed: bool = True) -> dict[str, pa.RecordBatch]:
        """All that `restore` needs beside the watermark. Empty parts are left out."""
        parts = {
            "closed": self._ids.to_arrow(),
        }
        if self.duplicates:
            parts["duplicates"] = pa.record_batch(
                [as_arrow(np.array([self.duplicates]))], ["count"]
            )
        for name, keys in self.keyed.items() if keyed else ():
            if states := keys.peek():
                parts[name] = states.to_arrow()
        if self._pending:
            parts["pending"] = merge([pending.segment for pending in self._pending]).to_arrow()
        return {name: batch for name, batch in parts.items() if len(batch)}

    @classmethod
    def restore(cls, job: Job, parts: Mapping[str, pa.RecordBatch], watermark: int) -> "Merger":
        merger = cls(job)
        merger.watermark = watermark
        if "duplicates" in parts:
            merger._duplicates.count = int(as_numpy(parts["duplicates"].column("count"))[0])
        if "closed" in parts:
            merger._ids.restore(parts["closed"])
        for name, keys in merger.keyed.items():
            if name in parts:
                keys.put(KeyStates.from_arrow(parts[name]))
        if "pending" in parts:
            merger.add(Lists.from_arrow(parts["pending"]))
        return merger

    def _can_save_up(self) -> bool:
        held = sum(pending.segment.nbytes for pending in self._pending)
        return len(self._pending) < MOST_SAVED_SEGMENTS and 4 * held < self._open.nbytes

    def _release(self, watermark: int) -> list[_Answer]:
        ready = sorted((p for p in self._pending if p.first < watermark), key=lambda p: p.first)
        if not ready:
            return []
        self._pending = [pending for pending in self._pending if pending.first >= watermark]
        segments = []
        for pending in ready:
            segment = pending.segment
            if pending.last >= watermark:
                segment, rest = segment.split(watermark)
                # A few events far ahead must not keep their whole chunk in memory.
                self.add(rest.compact() if 4 * rest.event_count < len(rest.rows) else rest)
            segments.append(segment)

        lists = merge(segments)
        if DEDUPE in lists.rows.schema.names:
            lists = self._duplicates.drop(lists, self.watermark)
            if not len(lists):
                return []
        step = self.job.advance_to(lists, self._open.pop(lists.keys, lists.hashes), self.watermark)
        last_seen = as_numpy(lists.rows.column(TIME))[lists.indices[lists.offsets[1:] - 1]]
        self._open.put(KeyStates(lists.keys, lists.hashes, step.state, step.deadlines, last_seen))
        if step.labels:
            ids = self._ids.of_labels(step.labels, lists.keys, lists.hashes)
            self._labelled.append(labelled_events(step.labels, lists.keys, ids))
        return [(step, lists)]

    def _time_out(self, until: int) -> list[_Answer]:
        answers = []
        while due := self._open.pop_due(until):
            answers += [self._close(states, "timeout") for states in due]
        return answers

    def _close(self, due: KeyStates, cause: Cause) -> _Answer:
        step = self.job.close(due.keys, due.state, cause)
        if cause == "timeout" and np.any(step.deadlines == due.deadlines):
            raise RuntimeError(f"the job {self.job.name} kept a deadline after its time-out")
        self._open.put(KeyStates(due.keys, due.hashes, step.state, step.deadlines, due.last_seen))
        return step, due

    def _results(self, answers: list[_Answer]) -> pa.RecordBatch:
        batches = [
            pa.record_batch(
                [self._ids.of(step, about.keys, about.hashes), *step.results.columns],
                schema=self.job.schema,
            )
            for step, about in answers
            if len(step.results)
        ]
        return concat(batches) if batches else null_batch(self.job.schema)
