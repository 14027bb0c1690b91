"""A reducer is a pure function of its shuffle partition.

Whatever depends on a clock (idleness, a file's age, a change of store) reaches it as a record of
that partition. So after a restart, or in a stale owner, it computes the same rows and the same
files under the same names, and writing them again changes nothing.
"""

from collections.abc import Iterable
from dataclasses import dataclass, field, replace
from datetime import timedelta

import numpy as np
import orjson
import pyarrow as pa

from streamgom.merge.merger import Merger
from streamgom.merge.packing import pack, unpack
from streamgom.merge.reducer.checkpoint import Blob, Checkpoint
from streamgom.merge.reducer.inbox import Inbox
from streamgom.merge.reducer.outbox import STORED_OUTBOX, Outbox
from streamgom.merge.reducer.waiting import Waiting
from streamgom.merge.reducer.watermarks import STORED_WATERMARKS, Watermarks
from streamgom.model.arrays import as_arrow, as_numpy
from streamgom.model.events import BEFORE_ALL, KEY, NEVER, TIME
from streamgom.model.job import Cause, Job
from streamgom.model.lists import Lists
from streamgom.model.stored import Fields
from streamgom.shuffle import wire
from streamgom.shuffle.bodies import OFFSET, Summary, Window, offsets_in, unpack_bodies
from streamgom.shuffle.dead_letters import DeadLetter
from streamgom.shuffle.frames import Bytes
from streamgom.shuffle.wire import Roll, Segment, ShuffleRecord, Switch, WatermarkStatus
from streamgom.sink.routing import Routing

#: What a record counts for beside its events, as a watermark alone can finish results.
_RECORD_EVENTS = 16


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


@dataclass(frozen=True)
class Put:
    sink: str
    name: str
    rows: pa.Table


@dataclass
class Effects:
    """It must all be delivered before the next checkpoint is committed."""

    puts: list[Put] = field(default_factory=list)
    dead_letters: list[DeadLetter] = field(default_factory=list)


@dataclass
class Tally:
    results: int = 0
    #: Events that came from behind the watermark, and how far behind the furthest was.
    late: int = 0
    worst_delay: int = 0
    #: Events since the last close.
    unclosed: int = 0


_STORED_TALLY = Fields(
    Tally, results="results", late="late", worst_delay="worst_delay", unclosed="unclosed"
)


class Reducer:
    def __init__(self, setup: Setup, number: int) -> None:
        self.setup, self.number = setup, number
        #: The next shuffle offset to read.
        self.offset = 0
        self.routing = setup.routing
        self.watermarks = Watermarks.starting_at(setup.origins)
        self.merger = Merger(setup.job)
        self.tally = Tally()
        self.outboxes = {
            sink: Outbox(setup.file_rows, setup.file_bytes) for sink in sorted(setup.batched)
        }
        self._inbox = Inbox(self.watermarks)
        self._waiting = Waiting()
        self._effects = Effects()
        #: The merger's latest snapshot, while that is still true.
        self._saved: Blob | None = None
        #: The earliest event whose key's open result may have changed since it was last shown.
        self._unshown: int | None = BEFORE_ALL

    @property
    def pending_events(self) -> int:
        return self._waiting.events + self.merger.pending_events

    @property
    def nbytes(self) -> int:
        return self._waiting.nbytes + self.merger.nbytes

    def read(self, records: Iterable[tuple[int, Bytes]]) -> Effects:
        """Apply a run of `(offset, record)`. How runs are cut changes no row and no file."""
        for offset, record in records:
            self.offset = offset
            self._apply(wire.decode(record, f"shuffle record {self.number}:{offset}"))
            self.offset = offset + 1
        self._release()
        effects, self._effects = self._effects, Effects()
        return effects

    def open_results(self) -> dict[str, pa.Table]:
        """For each sink, the open results that have changed since the last call."""
        if self._unshown is None:
            return {}
        rows, self._unshown = self.merger.open_results(self._unshown), None
        shares = self.routing.split(rows).items()
        return {sink: pa.table(share) for sink, share in shares if sink not in self.outboxes}

    def rolls_due(self, now: float, age: timedelta, file_rows: int, file_bytes: int) -> list[Roll]:
        """The rolls to log, for rows that have waited long enough or for changed limits."""
        rolls = []
        for sink, outbox in self.outboxes.items():
            old = outbox.age(now) >= age.total_seconds()
            if old or (outbox.file_rows, outbox.file_bytes) != (file_rows, file_bytes):
                rolls.append(Roll(sink, outbox.since, file_rows, file_bytes))
        return rolls

    def checkpoint(self) -> Checkpoint:
        self._saved = self._saved or Blob(pack(self.merger.snapshot()))
        outboxes = {sink: outbox.snapshot() for sink, outbox in self.outboxes.items()}
        fields = {
            "offset": self.offset,
            "placement": self.routing.to_text(),
            "frontier": STORED_WATERMARKS.encode(self.watermarks),
            "tally": _STORED_TALLY.encode(self.tally),
            "outboxes": {sink: fields for sink, (fields, _) in outboxes.items()},
        }
        rows = {sink: blobs for sink, (_, blobs) in outboxes.items()}
        waiting, inbox = Blob(self._waiting.snapshot()), Blob(self._inbox.snapshot())
        return Checkpoint(fields, self._saved, waiting, inbox, rows)

    @classmethod
    def restore(cls, setup: Setup, number: int, checkpoint: Checkpoint) -> "Reducer":
        """`setup.routing` is the checkpoint's, as the sinks of today's config read it."""
        reducer, fields = cls(setup, number), checkpoint.fields
        reducer.offset, reducer.tally = fields["offset"], _STORED_TALLY.decode(fields["tally"])
        reducer.watermarks = STORED_WATERMARKS.decode(fields["frontier"])
        parts = unpack(checkpoint.merger.data)
        reducer.merger = Merger.restore(setup.job, parts, reducer.watermarks.watermark)
        reducer._saved = checkpoint.merger
        reducer._waiting.restore(checkpoint.waiting.data)
        reducer._inbox = Inbox(reducer.watermarks)
        reducer._inbox.restore(checkpoint.inbox.data)
        stored = fields["outboxes"].keys()
        # A folder that takes the place of another takes its unpublished rows too.
        heirs = dict(
            zip(sorted(stored - setup.batched), sorted(setup.batched - stored), strict=False)
        )
        for sink in stored & (setup.batched | heirs.keys()):
            outbox = STORED_OUTBOX.decode(fields["outboxes"][sink])
            reducer.outboxes[heirs.get(sink, sink)] = outbox
            outbox.restore(checkpoint.outboxes[sink])
        return reducer

    def _apply(self, message: ShuffleRecord) -> None:
        match message:
            case Segment():
                self._inbox.receive(message)
            # Events that wait behind an end mark keep their partition active.
            case WatermarkStatus() if not self._inbox.holds(message.partition):
                self.watermarks.apply_status(message)
            case Roll():
                self._roll(message)
            case Switch():
                self._release()
                self.routing = self.routing.after(message.change, self.watermarks.watermark)
        self._merge_accepted()
        while self.watermarks.finish_epoch():
            self._close("end")
            self._merge_accepted()
        if self.watermarks.expired:
            self._close("idle")
        self._cut_full_files()

    def _merge_accepted(self) -> None:
        while segment := self._inbox.take():
            if len(segment.body):
                count = self._admit(segment)
                self.tally.unclosed += count
                for outbox in self.outboxes.values():
                    outbox.unlooked += count
            self.watermarks.pass_over(segment)

    def _admit(self, segment: Segment) -> int:
        """Take the events that neither came before nor come too late, and say how many."""
        summary = Summary.of(segment.body)
        if summary.lowest_offset >= segment.start and summary.earliest >= self.watermarks.watermark:
            self._waiting.add(segment.body)
            return summary.events
        [events], _ = unpack_bodies([Window(segment.body)])
        offsets, events = offsets_in(events.rows), _without_offsets(events)
        # Rows lie list after list, so a mask of rows is a mask of events.
        new = offsets >= segment.start
        late = new & (as_numpy(events.rows.column(TIME)) < self.watermarks.watermark)
        if late.any():
            self._refuse(events.filter(late), segment.partition, offsets[late].tolist())
        admitted = events.filter(new & ~late)
        self.merger.add(admitted)
        self._saved = None
        return admitted.event_count

    def _refuse(self, late: Lists, partition: int, offsets: list[int]) -> None:
        owners = np.repeat(np.arange(len(late)), np.diff(late.offsets))
        events = late.events().append_column(KEY, late.keys.take(as_arrow(owners))).to_pylist()
        reason = "its partition was idle or new, and the watermark had passed it"
        self._effects.dead_letters += [
            DeadLetter("late", reason, partition, offset, orjson.dumps(event, default=_spell))
            for offset, event in zip(offsets, events, strict=True)
        ]
        delay = self.watermarks.watermark - late.time_range()[0]
        self.tally.late += len(offsets)
        self.tally.worst_delay = max(self.tally.worst_delay, delay)

    def _release(self) -> None:
        """Catch the merger up with the watermark. Each call has a fixed cost, so it is put off."""
        before = self.merger.watermark
        if self.watermarks.watermark > before:
            self._unpack_until(self.watermarks.watermark)
            self._emit(self.merger.advance(self.watermarks.watermark))
            self._unshown = before if self._unshown is None else self._unshown

    def _unpack_until(self, watermark: int) -> None:
        for segment in self._waiting.take(watermark):
            self.merger.add(_without_offsets(segment))

    def _close(self, cause: Cause) -> None:
        self._release()
        if self.tally.unclosed:
            self.tally.unclosed = 0
            self._unpack_until(NEVER)
            self._emit(self.merger.close(cause))
        for sink in self.outboxes:
            self._cut(sink, everything=True)

    def _emit(self, results: pa.RecordBatch) -> None:
        self._saved = None
        self.tally.results += len(results)
        for sink, rows in self.routing.split(results).items():
            if sink in self.outboxes:
                self.outboxes[sink].add(rows)
            else:
                self._put(sink, pa.Table.from_batches([rows]))

    def _roll(self, roll: Roll) -> None:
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


def _without_offsets(events: Lists) -> Lists:
    replayed = OFFSET in events.rows.schema.names
    return replace(events, rows=events.rows.drop_columns(OFFSET)) if replayed else events


def _spell(value: object) -> str:
    return value.hex() if isinstance(value, bytes) else str(value)
