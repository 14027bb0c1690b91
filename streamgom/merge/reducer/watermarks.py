"""What a reducer knows of each input partition, and the watermark that follows from that."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

from streamgom.model.events import BEFORE_ALL, NEVER
from streamgom.model.stored import Fields, Items
from streamgom.shuffle.wire import Segment, WatermarkStatus

#: Why a partition counts towards the watermark: a replay has more to write to it, it has yet to
#: show that it is still silent after all were idle, or it simply has traffic.
Activity = Literal["replay", "waking", "traffic"]


@dataclass
class PartitionState:
    """One input partition."""

    #: Every offset below this one has arrived.
    next: int = 0
    watermark: int = BEFORE_ALL
    idle: bool = False
    expired: bool = False
    #: The silence that a report must show to make it idle. `NEVER` from waking to the next report.
    idle_after: int = 0
    #: The latest epoch of replay that it has finished.
    released: int = -1
    #: Whether it waits at that epoch's end mark for the other partitions.
    at_end: bool = False


@dataclass
class Watermarks:
    partitions: list[PartitionState]
    #: The least watermark of the active partitions. It stays put while all are idle.
    watermark: int = BEFORE_ALL
    #: The latest epoch that any partition has begun. It holds every partition that it writes.
    epoch: int = -1
    epoch_partitions: int = 0

    @classmethod
    def starting_at(cls, offsets: Sequence[int]) -> "Watermarks":
        return cls([PartitionState(offset) for offset in offsets])

    @property
    def expired(self) -> bool:
        """Whether all partitions have been idle for the job's time-out."""
        return all(state.expired for state in self.partitions) and self.slowest() is None

    def activity(self, partition: int) -> Activity | None:
        state = self.partitions[partition]
        if partition < self.epoch_partitions and state.released < self.epoch:
            return "replay"
        if state.idle:
            return None
        return "waking" if state.idle_after else "traffic"

    def slowest(self) -> int | None:
        """The partition that holds the watermark back, unless all are idle."""
        active = [
            (state.watermark, n) for n, state in enumerate(self.partitions) if self.activity(n)
        ]
        return min(active)[1] if active else None

    def state_of(self, message: Segment | WatermarkStatus) -> PartitionState:
        self._grow(message.partitions)
        return self.partitions[message.partition]

    def activate(self, state: PartitionState) -> None:
        """The partition has brought something new."""
        if state.idle and self.slowest() is None:
            # The others may be about to bring theirs: each must show a new, whole silence.
            for other in self.partitions:
                other.idle, other.idle_after = False, NEVER
        state.idle = state.expired = False
        state.idle_after = 0

    def apply_status(self, status: WatermarkStatus) -> None:
        """A silence counts only if it follows the very last offset that has arrived."""
        state = self.state_of(status)
        if status.end > state.next:
            self.activate(state)
        elif status.end == state.next and status.silent >= status.idle:
            idle_after_an_epoch = not state.idle and not status.idle
            state.idle_after = min(state.idle_after, status.silent + status.idle)
            state.idle |= status.silent >= state.idle_after
            state.expired |= status.expired
            self._settle()
            if idle_after_an_epoch and self.slowest() is None:
                # The epoch is all in, so it must not matter which partition came to rest last.
                self.watermark = max(self.watermark, *(each.watermark for each in self.partitions))

    def pass_over(self, segment: Segment) -> None:
        """The segment's events are in the merge."""
        state = self.partitions[segment.partition]
        state.watermark, state.released = segment.watermark, segment.released
        state.at_end = segment.end
        if segment.epoch > self.epoch:
            self.epoch, self.epoch_partitions = segment.epoch, segment.epoch_partitions
            self._grow(segment.epoch_partitions)
        self._settle()

    def finish_epoch(self) -> bool:
        """Pass the earliest end mark, if every partition of its epoch has reached it."""
        epoch = min((state.released for state in self.partitions if state.at_end), default=None)
        if epoch is None or any(
            state.released < epoch for state in self.partitions[: self.epoch_partitions]
        ):
            return False
        for state in self.partitions:
            state.at_end &= state.released > epoch
        return True

    def _grow(self, partitions: int) -> None:
        self.partitions += [PartitionState() for _ in range(len(self.partitions), partitions)]

    def _settle(self) -> None:
        if (slowest := self.slowest()) is not None:
            self.watermark = max(self.watermark, self.partitions[slowest].watermark)


_STORED_PARTITION = Fields(
    PartitionState,
    next="next",
    watermark="watermark",
    idle="idle",
    expired="expired",
    idle_after="idle_after",
    released="released",
    at_end="at_end",
)
STORED_WATERMARKS = Fields(
    Watermarks,
    partitions=("feeds", Items(_STORED_PARTITION, list)),
    watermark="watermark",
    epoch="wave",
    epoch_partitions="wave_partitions",
)
