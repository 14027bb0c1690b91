"""Late events in an incremental run.

Beside the mergers at the watermark, the state keeps them as they stood `repair.within` earlier, the
*base*, and a history of all events since. A late event's key is run again from the base, without
and with the late events. The two differ in the rows to replace, and the second has the key's state.
"""

import math
from collections.abc import Iterable, Iterator, Sequence
from contextlib import closing
from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from streamgom.changes.history import History, HistoryFile
from streamgom.config import Config
from streamgom.embedded.incremental_state import HISTORY_NAME, IncrementalState, Kept
from streamgom.embedded.merging import held_mergers
from streamgom.embedded.runner import Discard, Passes, Watcher
from streamgom.embedded.snapshots import Snapshot, only, with_keys_of
from streamgom.embedded.versions import Version
from streamgom.merge.merge import join_lists, merge
from streamgom.merge.merger import Merger
from streamgom.model.arrays import null_batch
from streamgom.model.erasures import Erasures
from streamgom.model.events import TIME, Hashes
from streamgom.model.job import Job
from streamgom.model.lists import Lists
from streamgom.sink import payload
from streamgom.sink.metadata import Metadata

#: About what an event of the history takes in memory while its key is run twice.
_EVENT_BYTES = 600


@dataclass(frozen=True)
class Replacement:
    removed: pa.RecordBatch
    added: pa.RecordBatch

    @classmethod
    def between(cls, old: pa.RecordBatch, new: pa.RecordBatch) -> "Replacement":
        if not (len(old) and len(new)):
            return cls(old, new)
        # As text, lists can be compared, and a null equals itself.
        old_text, new_text = (payload.encode(rows, versioned=False) for rows in (old, new))
        return cls(
            old.filter(pc.invert(pc.is_in(old_text, new_text))),
            new.filter(pc.invert(pc.is_in(new_text, old_text))),
        )


@dataclass(frozen=True)
class Repaired:
    results: Replacement
    events: Replacement | None


class Repair:
    """One run's part. Nothing that it does counts before the run's state is published."""

    def __init__(
        self,
        job: Job,
        state: IncrementalState,
        metadata: Metadata,
        erasures: Erasures,
        config: Config,
    ) -> None:
        self._job, self._state, self._erasures, self._config = job, state, erasures, config
        self._kept = state.history or Kept({}, state.watermark, list(state.mergers))
        self._version = Version(metadata, self._kept.records, config.run.spill)
        self._history = History(self._version, job, HISTORY_NAME)
        self._earlier = self._history.files()
        self._late_hashes: list[Hashes] = []

    @property
    def since(self) -> int:
        """No earlier event can be taken in."""
        return self._kept.watermark

    def take(self, segment: Lists) -> Lists:
        """Keep a block's events, and give back those that are on time. Thread-safe."""
        if segment.time_range()[0] < self._state.watermark:
            late, segment = segment.split(self._state.watermark)
            self._history.add_late(late)
            self._late_hashes.append(late.hashes)
        self._history.add(segment)
        return segment

    def apply(self, passes: Passes) -> Iterator[Repaired]:
        """Take the late events into the state, a few keys at a time."""
        if not self._late_hashes:
            return
        mergers, hashes = self._state.mergers, np.unique(np.concatenate(self._late_hashes))
        late_files = sorted(set(self._history.files("late")) - set(self._earlier))
        nbytes = _EVENT_BYTES * sum(file.events for file in (*self._earlier, *late_files))
        turns = math.ceil(nbytes / passes.budget.buffer_bytes / len(mergers))
        firsts = np.array([(n << 64) // len(mergers) for n in range(1, len(mergers))], np.uint64)
        for number, own in enumerate(np.split(hashes, hashes.searchsorted(firsts))):
            for keys in filter(len, np.array_split(own, turns)):
                base = only(self._kept.mergers[number], keys)
                earlier = list(self._read(self._earlier, keys))
                old, before = self._run(base, earlier, passes)
                new, after = self._run(base, [*earlier, *self._read(late_files, keys)], passes)
                yield self._compare(old, before, new, after)
                more = after.duplicates - before.duplicates
                mergers[number] = with_keys_of(after.snapshot(), keys, mergers[number], more)

    def keep(self, since: int, mergers: int) -> Kept:
        """Move the base up to `since`, drop the events that it has taken, and store the rest."""
        kept, history = self._kept, self._history
        since, snapshots = max(since, kept.watermark), kept.mergers or [{}] * mergers
        files = [file for file in history.files() if file.since < since]
        with closing(Passes(self._job, Discard(), self._config, Watcher())) as passes:
            for segment in self._read(files):
                passes.add(segment.split(since)[0])
            base = passes.merge(lambda _: held_mergers(self._job, snapshots, kept.watermark, since))
            passes.finish(base, since)
        history.delete((file for file in files if file.until < since), set())
        return Kept(self._version.store(), since, [merger.snapshot() for merger in base])

    def close(self) -> None:
        self._version.close()

    def _read(self, files: Iterable[HistoryFile], keys: Hashes | None = None) -> Iterator[Lists]:
        """The events that the base lacks. Hosts' logs may share a line, so none is a repeat."""
        for file in files:
            if keys is not None and not len(keys[file.share_of(keys)]):
                continue
            for lists in self._history.load_all([file], keys)[0]:
                lists = self._erasures.drop_events(self._job, lists)
                if len(lists := lists.filter(lists.numbers(TIME) >= self._kept.watermark)):
                    yield join_lists(lists).compact()

    def _run(
        self, base: Snapshot, segments: Sequence[Lists], passes: Passes
    ) -> tuple[pa.RecordBatch, Merger]:
        merger = Merger.restore(self._job, base, self._kept.watermark)
        if segments:
            merger.add(passes.fold(merge(segments)))
        return merger.advance(self._state.watermark), merger

    def _compare(
        self, old: pa.RecordBatch, before: Merger, new: pa.RecordBatch, after: Merger
    ) -> Repaired:
        events = None
        if schema := self._job.event_schema:
            labelled = (merger.take_events() or null_batch(schema) for merger in (before, after))
            events = Replacement.between(*labelled)
        return Repaired(Replacement.between(old, new), events)
