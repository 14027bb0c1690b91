"""One chunk of a partition in, one segment for each reducer out."""

import zlib
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from functools import lru_cache

import numpy as np
import pyarrow as pa

from streamgom.config import Config
from streamgom.config.base import format_duration, micros
from streamgom.consumers.alignment import step_ahead
from streamgom.consumers.group import group
from streamgom.consumers.horizon import BeyondHorizon
from streamgom.consumers.order import cut, order
from streamgom.consumers.progress import Fingerprint, Progress
from streamgom.consumers.replayed import Stamped, with_column
from streamgom.formats.decoders import decoder_for
from streamgom.formats.text.decoder import TextDecoder
from streamgom.model.arrays import as_arrow, as_numpy, concat, take_rows
from streamgom.model.events import BEFORE_ALL, POSITION, TIME, Int64s, Mask
from streamgom.model.field_counts import FieldCounts
from streamgom.model.job import Job
from streamgom.model.lists import Lists
from streamgom.model.records import ITEM_TEXT, Account, Decoded, Records
from streamgom.model.stamps import parse_stamps
from streamgom.shuffle import wire
from streamgom.shuffle.bodies import pack_bodies
from streamgom.shuffle.dead_letters import DeadLetters

#: Each record costs memory beside its bytes, so very short ones are taken in several chunks.
MOST_RECORDS = 1 << 18
FUTURE_REASON = "stamped in the future, by a wrong clock or time zone"


@dataclass(frozen=True)
class Chunk:
    """A partition's records from its progress up to the offset `stop`."""

    partition: int
    #: How many partitions the input topic has.
    partitions: int
    stop: int
    records: Records
    stamps: pa.Array | None = None

    def next_part(self, progress: Progress) -> "Chunk":
        """What follows the progress, as far as it can be judged at once."""
        records, stop = self.records, self.stop
        if progress.offset < progress.horizon.until:
            stop = min(stop, progress.horizon.until)
        first, last = np.searchsorted(records.positions, [progress.offset, stop]).tolist()
        if last - first > MOST_RECORDS:
            last = first + MOST_RECORDS
            stop = int(records.positions[last])
        rows = slice(first, last)
        part = Records(
            records.data, records.starts[rows], records.ends[rows], records.positions[rows]
        )
        stamps = None if self.stamps is None or first == last else self.stamps[rows]
        return replace(self, stop=stop, records=part, stamps=stamps)


@dataclass
class Segmented:
    """The progress may be committed once the rest has been stored."""

    progress: Progress
    dead_letters: DeadLetters
    #: Records for the shuffle topic in order, each with its reducer.
    shuffle: list[tuple[int, bytes]] = field(default_factory=list)
    counts: FieldCounts = field(default_factory=FieldCounts)


@dataclass(frozen=True)
class _Judged:
    on_time: pa.RecordBatch
    #: The late events that a repair takes in.
    repairable: pa.RecordBatch


class Segmenter:
    """It keeps no state of any partition, and serves several threads at once."""

    def __init__(self, config: Config, job: Job) -> None:
        self._settings, self._job = config.service, job
        self._lateness = micros(config.input.lateness)
        repairs = job.longest_pause is not None or job.books_late
        self._within = micros(config.repair.within) if config.repair.within and repairs else 0
        self._late_reason = (
            f"more than {format_duration(config.input.lateness)} behind its partition's clock"
        )
        self._decoder_of = lru_cache(256)(
            lambda layout: decoder_for(layout, config.input, job.fields)
        )

    def process(self, progress: Progress, chunk: Chunk) -> Segmented:
        """Takes the chunk's next part. Raises `BeyondHorizon` if that needs a new horizon."""
        chunk = chunk.next_part(progress)
        covered = chunk.stop <= progress.horizon.until
        if not covered and progress.clock.time > progress.horizon.limit(self._lateness):
            raise BeyondHorizon(chunk.stop, np.empty(0, np.int64))
        last_read = last_of(chunk.records) or progress.last_read
        segmented = Segmented(
            replace(progress, last_read=last_read, eventless=True),
            DeadLetters(chunk.partition, chunk.records),
        )
        if chunk.stamps is None:
            segmented.progress = replace(
                segmented.progress, epoch_done=progress.epoch_done and not chunk.records
            )
            decoded = self.decode(None, chunk.records, chunk.partition)
            self._send(segmented, chunk, self._judge(segmented, chunk, decoded), progress.offset)
            return segmented

        stamps = parse_stamps(chunk.stamps)
        fresh, _ = stamps.fresh(progress.mark)
        for part in Stamped(chunk.records, stamps, np.flatnonzero(fresh)).cut_after_ends():
            end = part.end_offset
            stop = chunk.stop if end is None else end + 1
            if stop > segmented.progress.offset:
                segmented.progress = part.follow_epochs(segmented.progress)
                judged = self._judge(segmented, chunk, part.decode(chunk.partition, self.decode))
                judged = _Judged(part.place(judged.on_time), part.place(judged.repairable))
                self._send(
                    segmented, replace(chunk, stop=stop), judged, progress.offset, end is not None
                )
        return segmented

    def decode(self, layout: bytes | None, records: Records, partition: int) -> Decoded:
        """Text stays in the records where it can: only its distinct values are copied later."""
        decoder = self._decoder_of(layout)
        if isinstance(decoder, TextDecoder):
            return decoder.decode(records, partition, views=True, items=True)
        return decoder.decode(records, partition)

    def _judge(self, segmented: Segmented, chunk: Chunk, decoded: Decoded) -> _Judged:
        """Account for every record."""
        rejects, events, before = decoded.rejects, decoded.events, segmented.progress
        segmented.counts += decoded.counts
        segmented.dead_letters.add("rejected", rejects)
        if len(events):
            events = self._without_future(segmented, chunk, events)
        judged = self._run_clock(segmented, events) if len(events) else _Judged(events, events)
        on_time, future = len(judged.on_time), len(decoded.events) - len(events)
        account = Account(on_time, decoded.filtered, len(events) - on_time, len(rejects) + future)
        progress = segmented.progress
        segmented.progress = replace(
            progress,
            account=progress.account + account,
            future=progress.future + future,
            repairable=progress.repairable + len(judged.repairable),
            eventless=progress.eventless and not on_time,
        )
        markers = self._markers(before, judged.on_time, decoded.markers)
        return replace(judged, on_time=concat([judged.on_time, *markers])) if markers else judged

    def _markers(
        self, before: Progress, events: pa.RecordBatch, decoded: pa.RecordBatch | None
    ) -> list[pa.RecordBatch]:
        """Events that go to the job, but stand for no record's event and move no clock."""
        markers = []
        if decoded:
            times = np.maximum(as_numpy(decoded.column(TIME)), before.watermark(self._lateness))
            markers.append(with_column(decoded, TIME, times))
        if len(events) and not before.account.events:
            first = int(as_numpy(events.column(TIME)).min())
            if seeds := self._job.seeds(first, first):
                markers.append(
                    with_column(seeds, POSITION, np.full(len(seeds), _offsets(events)[0]))
                )
        return markers

    def _without_future(
        self, segmented: Segmented, chunk: Chunk, events: pa.RecordBatch
    ) -> pa.RecordBatch:
        progress, times = segmented.progress, as_numpy(events.column(TIME))
        horizon = progress.horizon
        if max(int(times.max()), progress.clock.time, *progress.clock.stamps) <= horizon.present:
            return events
        if chunk.stop > horizon.until:
            raise BeyondHorizon(chunk.stop, times)
        future = times > horizon.limit(self._lateness)
        if not (horizon.guarded and future.any()):
            return events
        segmented.dead_letters.add("rejected", _only(events, future), FUTURE_REASON)
        return _only(events, ~future)

    def _run_clock(self, segmented: Segmented, events: pa.RecordBatch) -> _Judged:
        progress, times = segmented.progress, as_numpy(events.column(TIME))
        clock, late, jump = progress.clock.run(times, self._lateness)
        segmented.progress = replace(progress, clock=clock)
        if jump and not progress.stranded(self._lateness):
            jump = jump._replace(offset=int(_offsets(events)[jump.offset]))
            segmented.progress = replace(segmented.progress, jump=jump)
        if not late.any():
            return _Judged(events, events[:0])
        ceiling = progress.horizon.ceiling
        late &= times < ceiling - self._lateness
        segmented.dead_letters.add("late", _only(events, late), self._late_reason)
        lost = late
        if self._within:
            lost = progress.clock.after(times, self._within)[1] & (times < ceiling - self._within)
            lost &= late
        if jump := segmented.progress.jump:
            count = np.count_nonzero(lost & jump.passed_over(times, self._lateness))
            jump = jump._replace(lost=jump.lost + int(count))
            segmented.progress = replace(segmented.progress, jump=jump)
        return _Judged(_only(events, ~late), _only(events, late & ~lost))

    def _send(
        self, segmented: Segmented, chunk: Chunk, judged: _Judged, acked: int, end: bool = False
    ) -> None:
        progress, latest = segmented.progress, BEFORE_ALL
        bodies = late_bodies = [b""] * self._settings.reducers
        if len(judged.on_time):
            segment = _segment_of(judged.on_time)
            bodies, size = self._pack(segment)
            budget = self._settings.memory // chunk.partitions
            ahead = step_ahead(progress.ahead, progress.time, size, budget)
            progress = replace(progress, ahead=ahead, hot=progress.hot.after(segment, self._job))
            latest = int(as_numpy(judged.on_time.column(TIME)).max())
        if len(judged.repairable):
            late_bodies, _ = self._pack(_segment_of(judged.repairable))
        header = wire.Segment(
            chunk.partition,
            chunk.partitions,
            progress.offset,
            chunk.stop,
            progress.watermark(self._lateness),
            progress.epoch,
            progress.epoch_partitions,
            progress.released,
            end,
            acked=acked,
            eventless=progress.eventless,
            latest=latest,
            repair_span=max(0, self._within - self._lateness) if self._within else None,
        )
        for reducer, (body, late) in enumerate(zip(bodies, late_bodies, strict=True)):
            parts = replace(header, body=body + late, late_bytes=len(late)).split(wire.BODY_BYTES)
            segmented.shuffle += [(reducer, wire.encode(part)) for part in parts]
        idle = progress.idle and progress.eventless
        segmented.progress = replace(progress, offset=chunk.stop, idle=idle)

    def _pack(self, segment: Lists) -> tuple[list[bytes], int]:
        return pack_bodies(segment, list(map(len, cut(segment, self._settings.reducers))))


class Chunks:
    """One fetch of a partition. It is decompressed a chunk at a time, when that is processed."""

    def __init__(
        self,
        partition: int,
        partitions: int,
        ranges: Iterator[tuple[int, Records, pa.Array | None]],
    ) -> None:
        self.partition, self._partitions, self._ranges = partition, partitions, ranges
        self._unfinished: Chunk | None = None

    def process(self, segmenter: Segmenter, progress: Progress) -> Segmented:
        chunk = self._unfinished or Chunk(self.partition, self._partitions, *next(self._ranges))
        self._unfinished = chunk
        done = segmenter.process(progress, chunk)
        if done.progress.offset >= chunk.stop:
            self._unfinished = None
        return done


def _segment_of(events: pa.RecordBatch) -> Lists:
    has_texts = ITEM_TEXT in events.schema.names
    return order(group(events.drop_columns(ITEM_TEXT) if has_texts else events))


def _offsets(events: pa.RecordBatch) -> Int64s:
    return as_numpy(events.column(POSITION))


def _only(events: pa.RecordBatch, chosen: Mask) -> pa.RecordBatch:
    return take_rows(events, as_arrow(np.flatnonzero(chosen)))


def last_of(records: Records) -> Fingerprint | None:
    """The last record that is not empty, as the marks of a replay are."""
    for row in reversed(range(len(records))):
        if value := memoryview(records.data)[records.starts[row] : records.ends[row]]:
            return Fingerprint(int(records.positions[row]), zlib.crc32(value))
    return None
