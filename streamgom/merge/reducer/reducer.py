"""A reducer is a pure function of its shuffle partition.

Whatever depends on a clock (idleness, a file's age, a change of store, an erasure) reaches it as a
record of that partition. So after a restart, or in a stale owner, it computes the same rows and
the same files under the same names, and writing them again changes nothing.
"""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, replace
from datetime import timedelta
from typing import Protocol

import pyarrow as pa

from streamgom.merge.merger import Merger
from streamgom.merge.reducer.checkpoint import Blob, Checkpoint
from streamgom.merge.reducer.effects import STORED_TALLY, Effects, Put, ReducerTally
from streamgom.merge.reducer.inbox import Inbox
from streamgom.merge.reducer.intake import Intake
from streamgom.merge.reducer.outbox import STORED_OUTBOX, Outbox
from streamgom.merge.reducer.saved_merger import SavedMerger
from streamgom.merge.reducer.watermarks import STORED_WATERMARKS, PartitionState, Watermarks
from streamgom.model.erasures import Erasures
from streamgom.model.events import BEFORE_ALL, NEVER
from streamgom.model.job import Cause, Job
from streamgom.shuffle import wire
from streamgom.shuffle.frames import Bytes
from streamgom.sink.routing import EVENTS, Routing

#: What a record counts for beside its events, as a watermark alone can finish results.
_RECORD_EVENTS = 16
#: A step has a fixed cost, and opens the bodies at its edge a second time. So many are worth that.
_STEP_EVENTS = 1 << 17


@dataclass(frozen=True)
class Setup:
    """What all of a pipeline's reducers start from."""

    job: Job
    #: Begins the name of every file.
    prefix: str
    #: The first offset of each input partition.
    origins: tuple[int, ...]
    routing: Routing
    #: The sinks that want few large puts.
    batched: frozenset[str]
    #: The limits on a file, until a roll brings others.
    file_rows: int
    file_bytes: int
    #: Those that came before the reducer's first checkpoint.
    erasures: Erasures = field(default_factory=Erasures)


class InputProgress(Protocol):
    """How far an input partition has been read, as a consumer commits it."""

    @property
    def offset(self) -> int: ...
    @property
    def epoch(self) -> int: ...
    @property
    def epoch_partitions(self) -> int: ...
    @property
    def released(self) -> int: ...

    def watermark(self, lateness: int) -> int: ...


class Reducer:
    def __init__(
        self,
        setup: Setup,
        number: int,
        merger: Merger | None = None,
        watermarks: Watermarks | None = None,
        tally: ReducerTally | None = None,
    ) -> None:
        self.setup, self.number = setup, number
        #: The next shuffle offset to read.
        self.offset = 0
        self.routing = setup.routing
        self.watermarks = watermarks or Watermarks.starting_at(setup.origins)
        self.merger = merger or Merger(setup.job)
        self.tally = tally or ReducerTally()
        self.outboxes = {
            sink: Outbox(setup.file_rows, setup.file_bytes) for sink in sorted(setup.batched)
        }
        self._effects = Effects()
        self._inbox = Inbox(self.watermarks)
        self.intake = Intake(self.merger, self.tally, self._effects, setup.erasures)
        #: The events that have come since the merger's last step.
        self._unmerged = 0
        self._saved = SavedMerger(self.merger)
        self._saved_erasures: list[Blob] = []
        #: The earliest event whose key's open result may have changed since it was last shown.
        self._unshown: int | None = BEFORE_ALL

    @classmethod
    def seeded(
        cls,
        setup: Setup,
        number: int,
        merger: Merger,
        progress: Sequence[InputProgress],
        lateness: int,
    ) -> "Reducer":
        """One that has not read a record, but whose merger has had the input up to `progress`."""
        partitions = [
            PartitionState(each.offset, each.watermark(lateness), released=each.released)
            for each in progress
        ]
        epoch = max((each.epoch, each.epoch_partitions) for each in progress)
        watermarks = Watermarks(partitions, merger.watermark, *epoch)
        tally = ReducerTally(unclosed=merger.open_keys + merger.pending_events)
        return cls(setup, number, merger, watermarks, tally)

    @property
    def pending_events(self) -> int:
        return self.intake.waiting.events + self.merger.pending_events

    @property
    def nbytes(self) -> int:
        return self.intake.waiting.nbytes + self.merger.nbytes

    @property
    def caught_up(self) -> bool:
        return self.merger.watermark >= self.watermarks.watermark

    @property
    def settled(self) -> int:
        """Every result whose deadline is before this time has been given out to all its sinks."""
        pause = self.setup.job.longest_pause or 0
        ends = [outbox.earliest_end + pause for outbox in self.outboxes.values() if outbox.rows]
        return min([self.merger.watermark, *ends])

    @property
    def closed(self) -> bool:
        """Whether every result has, as after an idle close."""
        return not self.tally.unclosed and not any(box.rows for box in self.outboxes.values())

    def read(self, records: Iterable[tuple[int, Bytes]]) -> Effects:
        """Apply a run of `(offset, record)`. How runs are cut changes no row and no file."""
        for offset, record in records:
            self.offset = offset
            self._apply(wire.decode(record, f"shuffle record {self.number}:{offset}"))
            self.offset = offset + 1
        awaited = any(sink not in self.outboxes for sinks in self.routing.targets for sink in sinks)
        if awaited or self._unmerged >= _STEP_EVENTS:
            self._release()
        return self._effects.take()

    def catch_up(self) -> Effects:
        """Where all results wait for files, `read` puts off small steps. This takes them."""
        self._release()
        return self._effects.take()

    def open_results(self) -> dict[str, pa.Table]:
        """For each sink, the open results that have changed since the last call."""
        if self._unshown is None:
            return {}
        rows, self._unshown = self.merger.open_results(self._unshown), None
        self._saved.note_change()
        shares = self.routing.split(rows).items()
        return {sink: pa.table(share) for sink, share in shares if sink not in self.outboxes}

    def rolls_due(
        self, now: float, age: timedelta, file_rows: int, file_bytes: int
    ) -> list[wire.Roll]:
        """The rolls to log, for rows that have waited long enough or for changed limits."""
        rolls = []
        for sink, outbox in self.outboxes.items():
            old = outbox.age(now) >= age.total_seconds()
            if old or (outbox.file_rows, outbox.file_bytes) != (file_rows, file_bytes):
                rolls.append(wire.Roll(sink, outbox.since, file_rows, file_bytes))
        return rolls

    def checkpoint(self, oldest: int = 0) -> Checkpoint:
        """It must be caught up. State from before `oldest` is stored again, so that that can go."""
        if self.intake.changed_merger:
            self._saved.note_change()
            self.intake.changed_merger = False
        if self.intake.erasures and all(blob.is_before(oldest) for blob in self._saved_erasures):
            self._saved_erasures = [Blob(self.intake.erasures.to_bytes())]
        outboxes = {sink: outbox.snapshot() for sink, outbox in self.outboxes.items()}
        fields = {
            "offset": self.offset,
            "placement": self.routing.to_text(),
            "frontier": STORED_WATERMARKS.encode(self.watermarks),
            "tally": STORED_TALLY.encode(self.tally),
            "outboxes": {sink: fields for sink, (fields, _) in outboxes.items()},
        }
        rows = {sink: blobs for sink, (_, blobs) in outboxes.items()}
        merger, generations = self._saved.snapshot(oldest)
        waiting, bodies = self.intake.waiting.snapshot(oldest)
        inbox, erasures = Blob(self._inbox.snapshot()), self._saved_erasures
        return Checkpoint(fields, merger, waiting, inbox, rows, generations, bodies, erasures)

    def forget_stored_rows(self) -> None:
        """They are lost, so the next checkpoint must store them again."""
        for outbox in self.outboxes.values():
            for blob in outbox.snapshot()[1]:
                blob.place = None

    @classmethod
    def restore(cls, setup: Setup, number: int, checkpoint: Checkpoint) -> "Reducer":
        """`setup.routing` is the checkpoint's, as the sinks of today's config read it."""
        fields = checkpoint.fields
        erased = [Erasures.from_bytes(blob.data) for blob in checkpoint.erasures]
        setup = replace(setup, erasures=erased[0] if erased else Erasures())
        watermarks = STORED_WATERMARKS.decode(fields["frontier"])
        saved = SavedMerger.restore(
            setup.job, watermarks.watermark, checkpoint.merger, checkpoint.generations
        )
        reducer = cls(setup, number, saved.merger, watermarks, STORED_TALLY.decode(fields["tally"]))
        reducer.offset = fields["offset"]
        reducer._saved, reducer._saved_erasures = saved, checkpoint.erasures
        reducer.intake.waiting.restore(checkpoint.waiting, checkpoint.bodies)
        reducer._inbox.restore(checkpoint.inbox.data)
        stored = fields["outboxes"].keys()
        # A folder that takes the place of another takes its unpublished rows too.
        gone, new = stored - setup.batched - {EVENTS}, setup.batched - stored - {EVENTS}
        heirs = dict(zip(sorted(gone), sorted(new), strict=False))
        for sink in stored & (setup.batched | heirs.keys()):
            outbox = STORED_OUTBOX.decode(fields["outboxes"][sink])
            reducer.outboxes[heirs.get(sink, sink)] = outbox
            outbox.restore(checkpoint.outboxes[sink])
        return reducer

    def _apply(self, message: wire.ShuffleRecord) -> None:
        match message:
            case wire.Segment():
                if segment := self._inbox.receive(message):
                    self._admit(segment)
            case wire.WatermarkStatus() | wire.Backlog():
                self._hear(message)
            case wire.Bundle():
                for news in message.news:
                    self._hear(news)
            case wire.Roll():
                self._roll(message)
            case wire.Switch():
                self._release()
                self.routing = self.routing.after(message.change, self.watermarks.watermark)
            case wire.Erase():
                self._erase(Erasures.from_bytes(bytes(message.body)) - self.intake.erasures)
        while self.watermarks.finish_epoch():
            self._close("end")
            while segment := self._inbox.take():
                self._admit(segment)
        if self.watermarks.expired:
            self._close("idle")
        self._cut_full_files()

    def _hear(self, news: wire.WatermarkStatus | wire.Backlog) -> None:
        if isinstance(news, wire.Backlog):
            self.watermarks.apply_backlog(news)
        # Events that wait behind an end mark keep their partition active.
        elif not self._inbox.holds(news.partition):
            self.watermarks.apply_status(news)

    def _admit(self, segment: wire.Segment) -> None:
        count = self.intake.admit(segment, self.watermarks.watermark)
        self.tally.unclosed += count
        if segment.latest != NEVER:  # version 1 does not say
            self.tally.latest = max(self.tally.latest, segment.latest)
        self._unmerged += count
        for outbox in self.outboxes.values():
            outbox.unlooked += count
        self.watermarks.pass_over(segment.ranges)

    def _release(self) -> None:
        """Catch the merger up with the watermark. Each call has a fixed cost, so it is put off."""
        before, self._unmerged = self.merger.watermark, 0
        if self.watermarks.watermark > before:
            self.intake.unpack_until(self.watermarks.watermark)
            self._emit(self.merger.advance(self.watermarks.watermark))
            self._unshown = before if self._unshown is None else self._unshown

    def _close(self, cause: Cause) -> None:
        self._release()
        if self.tally.unclosed:
            self.tally.unclosed = 0
            self.intake.unpack_until(NEVER)
            self.intake.mark_open_keys()
            # A quiet account has empty periods up to the input's end, as in a run on files.
            until = self.tally.latest + 1 if cause == "end" else BEFORE_ALL
            self._emit(self.merger.close(cause, until))
        for sink in self.outboxes:
            self._cut(sink, everything=True)

    def _erase(self, new: Erasures) -> None:
        if new:
            self._release()
            self.intake.erase(new)
            # Stored generations keep the rows of keys that have left them.
            self._saved.forget()
            self._saved_erasures = []
            for outbox in self.outboxes.values():
                outbox.keep_only(new.drop_rows)

    def _emit(self, results: pa.RecordBatch) -> None:
        self._saved.note_change()
        self.tally.results += len(results)
        for sink, rows in self.routing.split(results).items():
            if sink in self.outboxes:
                self.outboxes[sink].add(rows)
            else:
                self._put(sink, pa.Table.from_batches([rows]))
        if (events := self.merger.take_events()) and EVENTS in self.outboxes:
            self.outboxes[EVENTS].add(events)

    def _roll(self, roll: wire.Roll) -> None:
        outbox = self.outboxes.get(roll.sink)
        if outbox and outbox.since == roll.since:
            outbox.file_rows, outbox.file_bytes = roll.file_rows, roll.file_bytes
            self._release()
            self._cut(roll.sink, everything=True)

    def _cut_full_files(self) -> None:
        """Look only at offsets that the log fixes: a roll would queue behind a whole backlog."""
        for sink, outbox in self.outboxes.items():
            outbox.unlooked += _RECORD_EVENTS
            if outbox.worth_a_look:
                outbox.unlooked = 0
                self._release()
                if outbox.full:
                    self._cut(sink, everything=False)

    def _cut(self, sink: str, *, everything: bool) -> None:
        for rows in self.outboxes[sink].cut(self.offset, everything=everything):
            self._put(sink, rows)

    def _put(self, sink: str, rows: pa.Table) -> None:
        stem = f"{self.setup.prefix}-{self.number}-{self.offset:012}"
        earlier = sum(put.sink == sink and put.name.startswith(stem) for put in self._effects.puts)
        self._effects.puts.append(Put(sink, f"{stem}-{earlier}", rows))
