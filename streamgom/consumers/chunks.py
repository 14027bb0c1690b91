"""Chunks of some partitions in, one segment for each reducer out."""

import zlib
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import lru_cache

import numpy as np
import pyarrow as pa

from streamgom.config import Config
from streamgom.config.base import format_duration, micros
from streamgom.consumers.alignment import step_ahead
from streamgom.consumers.fetches import Chunk, Joint, Shares
from streamgom.consumers.group import group
from streamgom.consumers.horizon import BeyondHorizon
from streamgom.consumers.hot_keys import busiest_by_partition
from streamgom.consumers.judging import FUTURE, LATE, ON_TIME, REPAIRABLE, UNJUDGED, Judge, Verdicts
from streamgom.consumers.order import cut, order
from streamgom.consumers.progress import Fingerprint, Progress
from streamgom.consumers.replayed import Stamped
from streamgom.formats.decoders import decoder_for, metadata_names
from streamgom.formats.text.decoder import TextDecoder
from streamgom.model.arrays import as_arrow, as_numpy, concat, filter_rows, with_column
from streamgom.model.events import BEFORE_ALL, POSITION, TIME, Int64s
from streamgom.model.field_counts import FieldCounts
from streamgom.model.job import Job
from streamgom.model.lists import Lists
from streamgom.model.records import ITEM_TEXT, Account, Decoded, Records
from streamgom.model.stamps import parse_stamps
from streamgom.shuffle import wire
from streamgom.shuffle.bodies import pack_bodies
from streamgom.shuffle.dead_letters import DeadLetters

FUTURE_REASON = "stamped in the future, by a wrong clock or time zone"


@dataclass
class Segmented:
    """The progress may be committed once the rest has been stored."""

    #: How many partitions the input topic has.
    partitions: int
    before: Mapping[int, Progress]
    #: Of the partitions that have moved on.
    progress: dict[int, Progress] = field(default_factory=dict)
    #: The partitions that need a new horizon to go on.
    beyond: dict[int, BeyondHorizon] = field(default_factory=dict)
    dead_letters: list[DeadLetters] = field(default_factory=list)
    #: Records for the shuffle topic in order, each with its reducer.
    shuffle: list[tuple[int, bytes]] = field(default_factory=list)
    counts: FieldCounts = field(default_factory=FieldCounts)

    def latest(self, partition: int) -> Progress:
        return self.progress.get(partition) or self.before[partition]


@dataclass(frozen=True)
class _Judged:
    #: The chunks that were judged, and how many events of each are on time.
    chunks: list[tuple[Chunk, int]]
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
        self._clocks = Judge(self._lateness, self._within)
        self._late_reason = (
            f"more than {format_duration(config.input.lateness)} behind its partition's clock"
        )
        #: The parts of a Kafka record, beside its value, that some field is read from.
        self.metadata = metadata_names(config.input, job.fields)
        self._has_seeds = job.seeds(0, 0) is not None
        self._decoder_of = lru_cache(256)(
            lambda layout: decoder_for(layout, config.input, job.fields)
        )

    def process(
        self, chunks: Sequence[Chunk], progress: Mapping[int, Progress], partitions: int
    ) -> Segmented:
        """Each chunk is the `next_part` of another partition."""
        done, together = Segmented(partitions, progress), []
        for chunk in chunks:
            if chunk.stamps is not None:
                self._take_stamped(done, chunk, chunk.stamps)
            elif self._has_seeds and not progress[chunk.partition].account.events:
                self._take_alone(done, chunk)
            else:
                together.append(chunk)
        if len(together) < 2 or not self._take_together(done, together):
            for chunk in together:
                self._take_alone(done, chunk)
        return done

    def decode(self, layout: bytes | None, records: Records, partition: int) -> Decoded:
        """Text stays in the records where it can: only its distinct values are copied later."""
        if layout is not None and records.metadata is not None:
            records = replace(records, metadata=None)  # a replayed record is as in its file
        decoder = self._decoder_of(layout)
        if isinstance(decoder, TextDecoder):
            return decoder.decode(records, partition, views=True, items=True)
        return decoder.decode(records, partition)

    def _take_together(self, done: Segmented, chunks: Sequence[Chunk]) -> bool:
        joint = Joint(chunks)
        decoded = self.decode(None, joint.records, 0)
        shares = joint.shares(decoded, shows_items=isinstance(self._decoder_of(None), TextDecoder))
        if shares:
            done.counts += decoded.counts
            self._send(done, self._judge(done, chunks, shares))
        return shares is not None

    def _take_alone(self, done: Segmented, chunk: Chunk) -> None:
        decoded = self.decode(None, chunk.records, chunk.partition)
        self._send(done, self._judge_one(done, chunk, decoded))

    def _take_stamped(self, done: Segmented, chunk: Chunk, headers: pa.Array) -> None:
        stamps, partition = parse_stamps(headers), chunk.partition
        fresh, _ = stamps.fresh(done.before[partition].mark)
        for part in Stamped(chunk.records, stamps, np.flatnonzero(fresh)).cut_after_ends():
            end = part.end_offset
            stop = chunk.stop if end is None else end + 1
            if stop > done.latest(partition).offset:
                own = replace(chunk, stop=stop)
                judged = self._judge_one(done, own, part.decode(partition, self.decode))
                if not judged.chunks:
                    return
                done.progress[partition] = part.follow_epochs(done.progress[partition])
                placed = _Judged(
                    judged.chunks, *map(part.place, (judged.on_time, judged.repairable))
                )
                self._send(done, placed, end=end is not None)

    def _judge_one(self, done: Segmented, chunk: Chunk, decoded: Decoded) -> _Judged:
        before = done.latest(chunk.partition)
        judged = self._judge(done, [chunk], Shares.of_one(decoded))
        if not judged.chunks:
            return judged
        done.counts += decoded.counts
        markers = self._markers(before, judged.on_time, decoded.markers)
        return replace(judged, on_time=concat([judged.on_time, *markers])) if markers else judged

    def _judge(self, done: Segmented, chunks: Sequence[Chunk], shares: Shares) -> _Judged:
        """Account for every record."""
        events, judged = shares.events, []
        times, offsets = _numbers(events, TIME), _numbers(events, POSITION)
        verdicts = np.zeros(len(events), np.uint8)
        for n, chunk in enumerate(chunks):
            rows, rejects = slice(*shares.bounds[n : n + 2]), shares.rejects.get(n)
            before, own = done.latest(chunk.partition), verdicts[rows]
            others = Account(0, shares.filtered[n], 0, len(rejects) if rejects else 0)
            try:
                after = self._clocks.after(
                    before, chunk.stop, times[rows], offsets[rows], others, own
                )
            except BeyondHorizon as beyond:
                # Its traceback would keep all the records in memory.
                done.beyond[chunk.partition], own[:] = beyond.with_traceback(None), UNJUDGED
                continue
            on_time = after.account.events - before.account.events
            is_first = chunk.partition not in done.progress
            if rejects or on_time < len(own):
                done.dead_letters.append(self._dead_letters(chunk, rejects, events[rows], own))
            done.progress[chunk.partition] = replace(
                after,
                last_read=last_of(chunk.records) or before.last_read,
                eventless=not on_time and (before.eventless or is_first),
                epoch_done=before.epoch_done and (chunk.stamps is not None or not chunk.records),
            )
            judged.append((chunk, on_time))
        if not np.count_nonzero(verdicts):
            return _Judged(judged, events, events[:0])
        return _Judged(
            judged, *(filter_rows(events, verdicts == each) for each in (ON_TIME, REPAIRABLE))
        )

    def _dead_letters(
        self, chunk: Chunk, rejects: pa.RecordBatch | None, events: pa.RecordBatch, own: Verdicts
    ) -> DeadLetters:
        dead_letters = DeadLetters(chunk.partition, chunk.records)
        if rejects:
            dead_letters.add("rejected", rejects)
        if (future := own == FUTURE).any():
            dead_letters.add("rejected", filter_rows(events, future), FUTURE_REASON)
        if (late := (own == LATE) | (own == REPAIRABLE)).any():
            dead_letters.add("late", filter_rows(events, late), self._late_reason)
        return dead_letters

    def _markers(
        self, before: Progress, events: pa.RecordBatch, decoded: pa.RecordBatch | None
    ) -> list[pa.RecordBatch]:
        """Events that go to the job, but stand for no record's event and move no clock."""
        markers = []
        if decoded:
            times = np.maximum(_numbers(decoded, TIME), before.watermark(self._lateness))
            markers.append(with_column(decoded, TIME, as_arrow(times)))
        if len(events) and not before.account.events:
            first = int(_numbers(events, TIME).min())
            if seeds := self._job.seeds(first, first):
                offsets = np.full(len(seeds), _numbers(events, POSITION)[0])
                markers.append(with_column(seeds, POSITION, as_arrow(offsets)))
        return markers

    def _send(self, done: Segmented, judged: _Judged, end: bool = False) -> None:
        if not judged.chunks:
            return
        bodies = late_bodies = [b""] * self._settings.reducers
        latest, event_bytes, busiest = BEFORE_ALL, 0.0, {}
        if len(judged.on_time):
            segment = _segment_of(judged.on_time)
            bodies, size = self._pack(segment)
            latest = int(_numbers(judged.on_time, TIME).max())
            event_bytes = size / segment.event_count
            only = judged.chunks[0][0].partition if len(judged.chunks) == 1 else None
            busiest = busiest_by_partition(segment, self._job, only)
        if len(judged.repairable):
            late_bodies, _ = self._pack(_segment_of(judged.repairable))

        ranges, budget = [], self._settings.memory // done.partitions
        for chunk, events in judged.chunks:
            progress = done.progress[chunk.partition]
            ranges.append(self._range(chunk, progress, done.before[chunk.partition].offset, end))
            size = round(events * event_bytes)
            done.progress[chunk.partition] = replace(
                progress,
                offset=chunk.stop,
                idle=progress.idle and progress.eventless,
                ahead=step_ahead(progress.ahead, progress.time, size, budget),
                hot=progress.hot.after(events, busiest.get(chunk.partition)),
            )
        header = wire.Segment(
            tuple(ranges),
            done.partitions,
            mixed=len(ranges) > 1,
            latest=latest,
            repair_span=max(0, self._within - self._lateness) if self._within else None,
        )
        for reducer, (body, late) in enumerate(zip(bodies, late_bodies, strict=True)):
            parts = replace(header, body=body + late, late_bytes=len(late)).split(wire.BODY_BYTES)
            done.shuffle += [(reducer, wire.encode(part)) for part in parts]

    def _range(self, chunk: Chunk, progress: Progress, acked: int, end: bool) -> wire.Range:
        return wire.Range(
            chunk.partition,
            progress.offset,
            chunk.stop,
            progress.watermark(self._lateness),
            acked,
            progress.eventless,
            progress.epoch,
            progress.epoch_partitions,
            progress.released,
            end,
        )

    def _pack(self, segment: Lists) -> tuple[list[bytes], int]:
        return pack_bodies(segment, list(map(len, cut(segment, self._settings.reducers))))


def _segment_of(events: pa.RecordBatch) -> Lists:
    has_texts = ITEM_TEXT in events.schema.names
    return order(group(events.drop_columns(ITEM_TEXT) if has_texts else events))


def _numbers(events: pa.RecordBatch, name: str) -> Int64s:
    """A batch with no events may have no columns."""
    return as_numpy(events.column(name)) if len(events) else np.empty(0, np.int64)


def last_of(records: Records) -> Fingerprint | None:
    """The last record that is not empty, as the marks of a replay are."""
    for row in reversed(range(len(records))):
        if value := memoryview(records.data)[records.starts[row] : records.ends[row]]:
            return Fingerprint(int(records.positions[row]), zlib.crc32(value))
    return None
