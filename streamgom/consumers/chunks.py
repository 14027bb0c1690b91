"""One chunk of a partition in, one segment for each reducer out."""

from dataclasses import dataclass, field, replace
from functools import lru_cache

import numpy as np
import pyarrow as pa

from streamgom.config import Config
from streamgom.config.base import format_duration, micros
from streamgom.consumers.alignment import step_ahead
from streamgom.consumers.group import group
from streamgom.consumers.order import cut, order
from streamgom.consumers.progress import Progress
from streamgom.consumers.replayed import Stamped
from streamgom.formats.decoders import decoder_for
from streamgom.formats.text.decoder import TextDecoder
from streamgom.model.arrays import as_arrow, as_numpy, take_rows
from streamgom.model.events import POSITION, TIME, Int64s
from streamgom.model.job import Job
from streamgom.model.records import Account, Decoded, Records
from streamgom.model.stamps import parse_stamps
from streamgom.shuffle import wire
from streamgom.shuffle.bodies import pack_bodies
from streamgom.shuffle.dead_letters import DeadLetter


@dataclass(frozen=True)
class Chunk:
    """A partition's records from its progress up to the offset `stop`."""

    partition: int
    #: How many partitions the input topic has.
    partitions: int
    stop: int
    records: Records
    stamps: pa.Array | None = None


@dataclass
class Segmented:
    """The progress may be committed once the rest has been stored."""

    progress: Progress
    #: Records for the shuffle topic in order, each with its reducer.
    shuffle: list[tuple[int, bytes]] = field(default_factory=list)
    dead_letters: list[DeadLetter] = field(default_factory=list)


class Segmenter:
    """It keeps no state of any partition, and serves several threads at once."""

    def __init__(self, config: Config, job: Job) -> None:
        self._settings, self._job = config.service, job
        self._lateness = micros(config.input.lateness)
        self._late_reason = (
            f"more than {format_duration(config.input.lateness)} behind its partition's clock"
        )
        self._decoder_of = lru_cache(256)(
            lambda layout: decoder_for(layout, config.input, job.fields)
        )

    def process(self, progress: Progress, chunk: Chunk) -> Segmented:
        segmented = Segmented(replace(progress, idle=False))
        if chunk.stamps is None:
            segmented.progress = replace(
                segmented.progress, epoch_done=progress.epoch_done and not chunk.records
            )
            decoded = self._decode(None, chunk.records, chunk.partition)
            self._send(segmented, chunk, self._judge(segmented, chunk, decoded))
            return segmented

        stamps = parse_stamps(chunk.stamps)
        fresh, _ = stamps.fresh(progress.mark)
        for part in Stamped(chunk.records, stamps, np.flatnonzero(fresh)).cut_after_ends():
            end = part.end_offset
            stop = chunk.stop if end is None else end + 1
            if stop > segmented.progress.offset:
                segmented.progress = part.follow_epochs(segmented.progress)
                events = self._judge(segmented, chunk, part.decode(chunk.partition, self._decode))
                events = part.place(events) if len(events) else events
                self._send(segmented, replace(chunk, stop=stop), events, end=end is not None)
        return segmented

    def _decode(self, layout: bytes | None, records: Records, partition: int) -> Decoded:
        """Text stays in the records where it can: only its distinct values are copied later."""
        decoder = self._decoder_of(layout)
        if isinstance(decoder, TextDecoder):
            return decoder.decode(records, partition, views=True)
        return decoder.decode(records, partition)

    def _judge(self, segmented: Segmented, chunk: Chunk, decoded: Decoded) -> pa.RecordBatch:
        """Run the clock, account for every record, and give the events that are on time."""
        events, clock = decoded.events, segmented.progress.clock
        segmented.dead_letters += [
            DeadLetter("rejected", row["reason"], chunk.partition, row["position"], row["record"])
            for row in decoded.rejects.to_pylist()
        ]
        if len(events):
            clock, late = clock.after(as_numpy(events.column(TIME)), self._lateness)
            if late.any():
                segmented.dead_letters += self._late(chunk, as_numpy(events.column(POSITION))[late])
                events = take_rows(events, as_arrow(np.flatnonzero(~late)))
        late_count = len(decoded.events) - len(events)
        account = Account(len(events), decoded.filtered, late_count, len(decoded.rejects))
        progress = segmented.progress
        segmented.progress = replace(progress, clock=clock, account=progress.account + account)
        return events

    def _late(self, chunk: Chunk, offsets: Int64s) -> list[DeadLetter]:
        records, data = chunk.records, memoryview(chunk.records.data)
        rows = np.searchsorted(records.positions, offsets)
        places = zip(offsets.tolist(), records.starts[rows], records.ends[rows], strict=True)
        return [
            DeadLetter("late", self._late_reason, chunk.partition, offset, bytes(data[start:end]))
            for offset, start, end in places
        ]

    def _send(
        self, segmented: Segmented, chunk: Chunk, events: pa.RecordBatch, end: bool = False
    ) -> None:
        progress, bodies = segmented.progress, [b""] * self._settings.reducers
        if len(events):
            segment = order(group(events))
            bodies, size = pack_bodies(segment, list(map(len, cut(segment, len(bodies)))))
            budget = self._settings.memory // chunk.partitions
            ahead = step_ahead(progress.ahead, progress.clock.time, size, budget)
            progress = replace(progress, ahead=ahead, hot=progress.hot.after(segment, self._job))
        header = wire.Segment(
            chunk.partition,
            chunk.partitions,
            progress.offset,
            chunk.stop,
            progress.clock.watermark(self._lateness),
            progress.epoch,
            progress.epoch_partitions,
            progress.released,
            end,
        )
        for reducer, body in enumerate(bodies):
            parts = replace(header, body=body).split(wire.BODY_BYTES)
            segmented.shuffle += [(reducer, wire.encode(part)) for part in parts]
        segmented.progress = replace(progress, offset=chunk.stop)
