"""`--incremental`: a run that reads only new bytes, and goes on from the state of the last one.

The state is the catalog of files and the mergers as they stood at a watermark. All results that
the watermark has not closed are written as open ones, which the next run replaces.
"""

import time
from collections.abc import Sequence
from contextlib import ExitStack
from dataclasses import replace
from pathlib import Path

import pyarrow as pa

from streamgom.config import Config
from streamgom.config.base import micros
from streamgom.consumers.horizon import future_from
from streamgom.embedded.attempts import Attempts
from streamgom.embedded.guard import Guard, guarded_output
from streamgom.embedded.incremental_state import IncrementalState, finish_change
from streamgom.embedded.merging import held_mergers
from streamgom.embedded.new_parts import Limits, NewPart, Seen
from streamgom.embedded.repair import Repair, Repaired
from streamgom.embedded.runner import Passes, Watcher
from streamgom.embedded.snapshots import Snapshot, last_waiting
from streamgom.embedded.summary import Summary
from streamgom.embedded.versions import outside
from streamgom.errors import InputError
from streamgom.jobs import build_job
from streamgom.merge.booking import booked_at
from streamgom.merge.merger import Merger
from streamgom.model.arrays import concat, null_batch
from streamgom.model.events import BEFORE_ALL
from streamgom.model.job import Job
from streamgom.model.lists import Lists
from streamgom.model.times import DAY
from streamgom.replay.catalog import Catalog, Unread
from streamgom.replay.epochs import believed
from streamgom.replay.sources import Opener, Source, stop_at
from streamgom.sink.runs import Mode
from streamgom.sink.upserting.contract import UpsertStore
from streamgom.sources.stored import list_files

#: How far back a later run may bring events, for a job with no time-out of its own.
DEFAULT_MARGIN = DAY
#: Their number is fixed by the first run, which may be much smaller than later ones.
LEAST_MERGERS = 2


def run_incremental(
    config: Config,
    sources: Sequence[object],
    *,
    overwrite: bool = False,
    watcher: Watcher | None = None,
) -> Summary:
    """`results` counts the rows written: those that this run closed or repaired, and all open."""
    job, watcher = build_job(config), watcher or Watcher()
    patterns = [source for source in sources if isinstance(source, str | Path)]
    if len(patterns) < len(sources):
        raise InputError("an incremental run has to recognise its input later: give it files")
    mode: Mode = "overwrite" if overwrite else "append"
    with guarded_output(config, job, patterns, input_id=None, mode=mode) as guard:
        files = Opener(config.input, job.fields).open(list_files(patterns))
        watcher.opened([source.file for source in files])
        with _Run(job, config, guard, watcher) as run:
            summary = run.over(files)
    return guard.completed(summary)


class _Run(ExitStack):
    def __init__(self, job: Job, config: Config, guard: Guard, watcher: Watcher) -> None:
        super().__init__()
        output = guard.output
        self._job, self._output, self._guard = job, output, guard
        stored = output.state and (finish_change(output.metadata) or output.state)
        self._state = (
            IncrementalState.decode(stored) if stored else IncrementalState(job.state_version)
        )
        self._state.check(job)
        self._state.erase(guard.erasures, job)
        self._seen: list[Seen] = []
        self._passes = Passes(job, output, config, watcher, self._admit)
        self._passes.goes_on = bool(self._state.files)
        self.callback(self._passes.close)

        self._lateness, self._within = micros(config.input.lateness), config.repair.within
        # Keeping a whole time-out unmerged lets a later run take whatever could still join it.
        self._margin = DEFAULT_MARGIN if job.idle_timeout is None else job.idle_timeout
        self._repair: Repair | None = None
        if self._within and not job.books_late:
            self._repair = Repair(job, self._state, output.metadata, guard.erasures, config)
            self.callback(self._repair.close)
        future = future_from(time.time_ns() // 1000, self._lateness)
        self._limits = Limits(self._earliest(), self._state.watermark, future, bool(self._within))

        #: Only a store that upserts can be left with rows that no later run writes again.
        self._attempts: Attempts | None = None
        if any(isinstance(store, UpsertStore) for store in output.stores):
            self._attempts = Attempts(output, self._state.id)
            self.callback(self._attempts.close)

    def over(self, sources: Sequence[Source]) -> Summary:
        state, passes, output = self._state, self._passes, self._output
        catalog = Catalog(state.files)
        waiting = catalog.read_new(sources, self._read, self._horizon, stop_at)
        if not state.files:
            passes.refuse_unreadable()
        if self._attempts:
            self._attempts.begin(self._close(state.mergers, state.watermark)[0])
        for repaired in self._repair.apply(passes) if self._repair else ():
            self._replace(repaired)

        watermark = max(state.watermark, self._horizon() - self._margin)
        snapshots = self._merge(watermark)
        open_rows, open_events, duplicates = self._close(snapshots, watermark)
        kept = IncrementalState(
            state.job_version, catalog.entries, watermark, snapshots, duplicates
        )
        if self._repair:
            kept.history = self._repair.keep(self._repairable_from(watermark), len(snapshots))
        output.obsolete += outside(output.metadata, kept.history.records if kept.history else {})
        output.keep(kept.encode(), open_rows, open_events)
        if self._attempts:
            self._attempts.end(open_rows)

        passes.count(open_rows)
        late = sum(block.late for block in self._seen)
        summary = passes.summary(duplicates - state.duplicates, late)
        unfinished = [
            f"{u.source.stored.name}: the last line is unfinished, and waits" for u in waiting
        ]
        return replace(summary, warnings=(*summary.warnings, *unfinished))

    def _earliest(self) -> int:
        """The earliest time that this run can take."""
        return self._repair.since if self._repair else self._repairable_from(self._state.watermark)

    def _repairable_from(self, watermark: int) -> int:
        if not self._within:
            return watermark
        clock = watermark + self._margin + self._lateness
        return max(BEFORE_ALL, min(watermark, clock - micros(self._within)))

    def _horizon(self) -> int:
        """Events before this time would be late, were the files a stream."""
        firsts = [self._state.watermark, *(block.first for block in self._seen)]
        guarded = believed(firsts, self._limits.future) == self._limits.future
        clocks = (block.past_clock if guarded else block.clock for block in self._seen)
        return max(clocks, default=BEFORE_ALL) - self._lateness

    def _read(self, found: list[Unread]) -> list[Unread]:
        parts = [NewPart(unread, self._limits) for unread in found]
        for unread, report in zip(found, self._passes.read(parts), strict=True):
            unread.lines += report.lines
        self._seen += [block for part in parts for block in part.seen]
        return found

    def _admit(self, segment: Lists) -> Lists:
        if not len(segment := self._guard.admit(segment)):
            return segment
        if self._repair:
            return self._repair.take(segment)
        watermark = self._state.watermark
        return booked_at(segment, watermark) if segment.time_range()[0] < watermark else segment

    def _replace(self, repaired: Repaired) -> None:
        removed, added = repaired.results.removed, repaired.results.added
        self._output.replace(pa.table(removed), pa.table(added))
        self._passes.count(added)
        if events := repaired.events:
            self._output.replace_events(pa.table(events.removed), pa.table(events.added))
        if self._attempts:
            self._attempts.replaced(removed, added)

    def _merge(self, watermark: int) -> list[Snapshot]:
        def restore(wanted: int) -> Sequence[Merger]:
            snapshots = self._state.mergers or [{}] * max(wanted, LEAST_MERGERS)
            return held_mergers(self._job, snapshots, self._state.watermark, watermark)

        mergers = self._passes.merge(restore)
        self._passes.finish(mergers, watermark)
        return [merger.snapshot() for merger in mergers]

    def _close(
        self, snapshots: Sequence[Snapshot], watermark: int
    ) -> tuple[pa.RecordBatch, pa.RecordBatch | None, int]:
        """The open results, their labelled events and the count of duplicates, as one run ends."""
        end = max(map(last_waiting, snapshots), default=BEFORE_ALL) + 1
        rows, events, duplicates = [null_batch(self._job.schema)], [], 0
        for snapshot in snapshots:
            merger = Merger.restore(self._job, snapshot, watermark)
            rows += [merger.advance(end), merger.close("end")]
            events += [labelled] if (labelled := merger.take_events()) else []
            duplicates += merger.duplicates
        return concat(rows), concat(events) if events else None, duplicates
