"""A rebuild's first pass: its files and then the topic, with each event counted once."""

from collections.abc import Callable, Sequence
from contextlib import ExitStack, closing
from dataclasses import dataclass
from threading import Lock

import numpy as np
import pyarrow as pa

from streamgom.changes.history import LONGEST_STRETCH
from streamgom.changes.recomputed import Recomputed
from streamgom.config import Config
from streamgom.config.base import micros
from streamgom.consumers.group import group
from streamgom.consumers.horizon import future_from
from streamgom.correct.abreast import abreast
from streamgom.correct.shared import has_kafka
from streamgom.correct.topic import InputTopic
from streamgom.correct.twins import Twins
from streamgom.embedded.runner import Passes, Watcher
from streamgom.errors import InputError
from streamgom.model.arrays import valid_mask
from streamgom.model.erasures import Erasures
from streamgom.model.events import BEFORE_ALL, MARKER, NEVER, POSITION, SOURCE, Mask
from streamgom.model.lists import Lists
from streamgom.model.records import InputFile
from streamgom.model.times import HOUR, show_time

#: A partition no further behind than this, or than `input.idle`, may have a backlog to come.
_LEAST_PATIENCE = HOUR


class Inputs(ExitStack):
    def __init__(
        self, config: Config, made: Recomputed, erasures: Erasures, watcher: Watcher
    ) -> None:
        super().__init__()
        if has_kafka(config):  # as in the service, a rejected record stops nothing
            lenient = config.input.model_copy(update={"strict": False})
            config = config.model_copy(update={"input": lenient})
        self._config, self._made, self._erasures, self._watcher = config, made, erasures, watcher
        #: Events before this time may be folded into spans. The others are merged after them.
        self.fold_before = BEFORE_ALL
        output = _Output(made.write, made.write_events)
        self.passes = self.enter_context(
            closing(Passes(made.job, output, config, watcher, self._admit))
        )
        output = _Output(self.passes.write, made.write_events)
        self.unfolded = self.enter_context(
            closing(Passes(made.job, output, config, watcher, fold=False))
        )
        #: Each file's last position that held an event, by its rank.
        self._file_ends: dict[int, int] = {}
        self._twins: Twins | None = None
        self._files_are_read = False
        self._files_reach = BEFORE_ALL
        self._lock = Lock()

    def read(self, files: Sequence[InputFile], topic: InputTopic | None) -> None:
        partitions = abreast(topic.partitions) if topic else []
        self._twins = Twins() if files and partitions else None
        self._watcher.opened([*files, *partitions])
        self.passes.read(files)
        self.passes.refuse_unreadable()
        self._files_are_read = True
        self._files_reach = self.passes.tally.last
        self.passes.read(partitions)
        self.passes.refuse_unreadable()
        if topic and self._twins and (period := self._twins.period()):
            first, last = map(show_time, period)
            raise InputError(
                f"the files' events from {first} to {last} are in the topic {topic.name} too, and "
                "`replay` did not send them from these files, so they would count twice. Leave "
                "those files out, or cut them where the topic begins. Nothing was changed"
            )

    def guard_against_the_future(self, topic: InputTopic, now: int) -> None:
        """As the service does. Rows that such stamps once made are accounted for, and so go."""
        future = future_from(now, micros(self._config.input.lateness))
        if not topic.is_ahead_of(future):
            topic.future = future
            topic.on_future = lambda events: self._made.note(group(events), counts=False)

    def fold_what_the_service_will_not_need(self, topic: InputTopic, now: int) -> None:
        """It needs single events from its watermark on, and those that a repair could read."""
        config, pause = self._config, self._made.job.longest_pause
        if pause is not None:
            margin = micros(config.input.lateness) + pause
            if within := config.repair.within:
                margin += micros(within) + LONGEST_STRETCH
            self.fold_before = max(BEFORE_ALL, min(topic.least_clock(), now) - margin)

    def from_files(self, events: Lists) -> Mask:
        """Which of the events, list after list, one of the files holds."""
        if not self._file_ends:
            return np.zeros(events.event_count, bool)
        ranks, ends = np.array(sorted(self._file_ends.items()), np.int64).T
        sources = events.numbers(SOURCE)
        files = np.searchsorted(ranks, sources).clip(max=len(ranks) - 1)
        held: Mask = (ranks[files] == sources) & (events.numbers(POSITION) <= ends[files])
        return held

    def watermark(self, topic: InputTopic, grown: Sequence[bool], now: int) -> int:
        """Where the service goes on from. `grown` says which partitions have had records since."""
        settings = self._config.input
        progress = [partition.progress for partition in topic.partitions]
        latest = max([self._files_reach, *(each.clock.time for each in progress)])
        if latest == BEFORE_ALL:
            latest = self._made.reach[1]  # too few events for any clock
        if topic.future != NEVER:
            latest = min(latest, now)
        patience = max(_LEAST_PATIENCE, micros(settings.idle))
        active = [
            each.clock.time
            for each, has_grown in zip(progress, grown, strict=False)
            if each.clock.time > BEFORE_ALL
            and (has_grown or each.released < each.epoch or each.clock.time >= latest - patience)
        ]
        return max(self.fold_before, min([latest, *active]) - micros(settings.lateness))

    def _admit(self, events: Lists) -> Lists:
        if not self._files_are_read:
            rank, end = int(events.numbers(SOURCE)[0]), int(events.numbers(POSITION).max())
            with self._lock:
                self._file_ends[rank] = max(end, self._file_ends.get(rank, end))
        elif (replayed := self.from_files(events)).any():
            events = events.filter(~replayed)
        if self._twins and len(events):
            twins = self._twins
            (twins.add_from_topic if self._files_are_read else twins.add_from_files)(events)
        events = self._erasures.drop_events(self._made.job, events)
        # A statement's markers are for the job. They are not events, and may have no real time.
        marked = MARKER in events.rows.schema.names
        self._made.note(events.filter(~valid_mask(events.column(MARKER))) if marked else events)
        if len(events) and events.time_range()[1] >= self.fold_before:
            events, recent = events.split(self.fold_before)
            self.unfolded.add(recent)
        return events


@dataclass
class _Output:
    """A rejected record is counted, and stays where it is."""

    _write: Callable[[pa.RecordBatch], None]
    _write_events: Callable[[pa.RecordBatch], None]

    def write(self, rows: pa.RecordBatch) -> None:
        self._write(rows)

    def write_events(self, rows: pa.RecordBatch) -> None:
        self._write_events(rows)

    def reject(self, rows: pa.RecordBatch) -> None:
        pass
