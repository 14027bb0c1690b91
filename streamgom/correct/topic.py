"""The input topic: each partition, up to the end that it had when the rebuild began."""

from collections.abc import Callable, Generator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from statistics import median_high
from threading import Lock

import numpy as np
import pyarrow as pa

from streamgom.config import Config
from streamgom.consumers.chunks import FUTURE_REASON, Segmenter, last_of
from streamgom.consumers.clock import WINDOW, Clock
from streamgom.consumers.progress import Progress
from streamgom.consumers.replayed import Stamped
from streamgom.formats.records.supply import SchemaSupply
from streamgom.kafka.bounded import read_partition
from streamgom.kafka.topics import Topics
from streamgom.kafka.types import TopicPartition
from streamgom.model.arrays import as_arrow, as_numpy, filter_rows
from streamgom.model.events import BEFORE_ALL, NEVER, POSITION, TIME, Int64s
from streamgom.model.job import Job
from streamgom.model.records import ITEM_TEXT, Account, Decoded, Records
from streamgom.model.stamps import parse_stamps
from streamgom.shuffle.bodies import OFFSET
from streamgom.shuffle.dead_letters import DeadLetters

#: Kafka tells offsets and not sizes, so progress counts each record as this many bytes.
_TYPICAL_RECORD_BYTES = 200
#: A fetch is compressed, and is a block once it is not.
_COMPRESSION = 4
#: The records that tell whether a partition's producers are ahead of the present.
_LAST_RECORDS = 200


class InputTopic:
    """What its partitions share."""

    def __init__(self, config: Config, job: Job, extents: Sequence[range]) -> None:
        self.config, self.name = config, Topics.of(config).input
        self.partitions = [Partition(self, n, offsets) for n, offsets in enumerate(extents)]
        #: Events from this time on are from the future. They go to `on_future`, and no further.
        self.future = NEVER
        self.on_future: Callable[[pa.RecordBatch], None] = lambda events: None
        self.on_dead_letters: Callable[[DeadLetters], None] = lambda dead_letters: None
        #: The offsets that its consumers have committed.
        self.read_by_the_service: Mapping[int, int] = {}
        self._segmenter, self._schemas = Segmenter(config, job), SchemaSupply(config.input)
        self.metadata = self._segmenter.metadata

    def decode(self, layout: bytes | None, records: Records, partition: int) -> Decoded:
        return self._schemas.waiting(self._segmenter.decode, layout, records, partition)

    def is_ahead_of(self, time: int) -> bool:
        """Whether most partitions end with such stamps, as test data or a wrong zone gives."""
        clocks = [median_high(times) for times in self._last_times.values() if times]
        return 2 * sum(clock >= time for clock in clocks) > len(clocks)

    def least_clock(self) -> int:
        """Once the partitions are read, none has an earlier clock. `BEFORE_ALL` if not known."""
        least = []
        for partition, stamps in self._last_times.items():
            times = [time for time in stamps if time < self.future]
            if len(times) < WINDOW and len(partition.offsets) > _LAST_RECORDS:
                return BEFORE_ALL
            least += times
        return min(least, default=BEFORE_ALL)

    @cached_property
    def _last_times(self) -> dict["Partition", list[int]]:
        times = {}
        for whole in self.partitions:
            tail = Partition(self, whole.rank, whole.offsets[-_LAST_RECORDS:])
            events = [block.decode_all().events for block in tail.blocks(1 << 20)]
            times[whole] = [
                t for each in events if len(each) for t in as_numpy(each[TIME]).tolist()
            ]
        return times


class Partition:
    """Once it is read, it knows where a consumer would go on from."""

    def __init__(self, topic: InputTopic, number: int, offsets: range) -> None:
        self.topic, self.rank, self.offsets = topic, number, offsets
        self.size = len(offsets) * _TYPICAL_RECORD_BYTES
        #: Whether its last record is the mark of `replay --end`.
        self.ended = False
        #: The earliest time among the events that lie past the consumer's commit.
        self.earliest_unread = NEVER
        self._progress = Progress("", offsets.stop)
        #: The offsets and times of its last events.
        self._last: list[tuple[int, int]] = []
        self._lock = Lock()

    @property
    def progress(self) -> Progress:
        """The clock follows from the last stamps alone, so that an earlier jump is forgotten."""
        times = np.array([time for _, time in self._last], np.int64)
        return replace(self._progress, clock=Clock().after(times, NEVER)[0])

    def blocks(self, block_bytes: int) -> Generator["TopicBlock"]:
        if not self.offsets:
            return
        partition, offset = TopicPartition(self.topic.name, self.rank), self.offsets.start
        fetch_bytes = block_bytes // _COMPRESSION + 1
        found = read_partition(
            self.topic.config.kafka, partition, self.offsets, fetch_bytes, self.topic.metadata
        )
        for stop, records, headers in found:
            yield TopicBlock(self, stop - offset, records, self._follow(records, headers))
            offset = stop

    def count(self, account: Account, future: int, offsets: Int64s, times: Int64s) -> None:
        """Blocks are decoded in any order."""
        last = zip(offsets[-WINDOW:].tolist(), times[-WINDOW:].tolist(), strict=True)
        unread = offsets >= self.topic.read_by_the_service.get(self.rank, NEVER)
        with self._lock:
            self.earliest_unread = int(times.min(initial=self.earliest_unread, where=unread))
            so_far = self._progress
            self._progress = replace(
                so_far, account=so_far.account + account, future=so_far.future + future
            )
            self._last = sorted([*self._last, *last])[-WINDOW:]

    def _follow(self, records: Records, headers: pa.Array | None) -> Stamped | None:
        """Follow the epochs of `replay`, and leave out what it sent twice."""
        if not records:
            return None
        with self._lock:
            progress, stamped = self._progress, None
            progress = replace(progress, last_read=last_of(records) or progress.last_read)
            if headers is None:
                progress, self.ended = replace(progress, epoch_done=False), False
            else:
                stamps = parse_stamps(headers)
                stamped = Stamped(records, stamps, np.flatnonzero(stamps.fresh(progress.mark)[0]))
                progress = stamped.follow_epochs(progress)
                if len(stamped.rows):
                    self.ended = stamped.end_offset is not None
            self._progress = progress
        return stamped


@dataclass(frozen=True)
class TopicBlock:
    partition: Partition
    offsets: int
    records: Records
    _stamped: Stamped | None

    @property
    def stored_bytes(self) -> int:
        return self.offsets * _TYPICAL_RECORD_BYTES

    def decode_all(self) -> Decoded:
        """Positions are offsets."""
        topic, number = self.partition.topic, self.partition.rank
        if self._stamped is None:
            return topic.decode(None, self.records, number)
        return self._stamped.decode(number, topic.decode)

    def decode(self) -> Decoded:
        topic, decoded = self.partition.topic, self.decode_all()
        events, rejects = decoded.events, decoded.rejects
        dead_letters = DeadLetters(self.partition.rank, self.records)
        dead_letters.add("rejected", rejects)
        offsets = times = np.empty(0, np.int64)
        if len(events):
            offsets, times = as_numpy(events[POSITION]), as_numpy(events[TIME])
            if (future := times >= topic.future).any():
                ahead = filter_rows(events, future)
                dead_letters.add("rejected", ahead, FUTURE_REASON)
                topic.on_future(ahead)
                events = filter_rows(events, ~future)
                offsets, times = offsets[~future], times[~future]
        topic.on_dead_letters(dead_letters)
        set_aside = len(decoded.events) - len(events)
        account = Account(len(events), decoded.filtered, rejected=len(rejects) + set_aside)
        self.partition.count(account, set_aside, offsets, times)
        # The engine adds a count of lines to each, and would name a rejected record by that.
        lines = as_arrow(as_numpy(rejects["position"]) - 1)
        rejects = rejects.set_column(rejects.schema.get_field_index("line"), "line", lines)
        markers = decoded.markers and self._placed(decoded.markers)
        return replace(
            decoded, events=self._placed(events), markers=markers, rejects=rejects, lines=0
        )

    def _placed(self, events: pa.RecordBatch) -> pa.RecordBatch:
        events = self._stamped.place(events) if self._stamped else events
        return events.drop_columns([n for n in (OFFSET, ITEM_TEXT) if n in events.schema.names])
