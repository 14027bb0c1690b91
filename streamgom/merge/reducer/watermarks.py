"""What a reducer knows of each input partition, and the watermark that follows from that.

The watermark is the least of those partitions' that are not idle. `TRANSITIONS` says when one is.
Beside that, an epoch of replay holds every partition that it writes until it has released it.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from enum import Enum, StrEnum, auto
from typing import Any, Literal, cast

from streamgom.errors import StateError
from streamgom.model.advice import start_afresh
from streamgom.model.events import BEFORE_ALL, NEVER
from streamgom.model.stored import Fields, Items
from streamgom.shuffle.wire import Backlog, Range, WatermarkStatus

#: Why a partition holds the watermark: a replay has more to write to it, or its state.
Activity = Literal["replay", "traffic", "waking", "backlog"]


class State(StrEnum):
    """The values are stored."""

    ACTIVE = "traffic"
    #: It must show a whole new silence, as it may be about to bring its backlog too.
    WAKING = "waking"
    #: It was idle, and has unread records. They may yet prove to hold no event.
    BACKLOG = "backlog"
    IDLE = "idle"


class Signal(Enum):
    #: It has brought events.
    EVENTS = auto()
    #: A consumer has seen records in it that have not arrived.
    UNREAD = auto()
    #: Another partition has brought the first events since all fell silent.
    ANOTHER_WOKE = auto()
    #: It has been silent for long enough, at the very offset that has arrived.
    SILENCE = auto()


ACTIVE, WAKING, BACKLOG, IDLE = State
# fmt: off
TRANSITIONS: dict[State, dict[Signal, State]] = {
    state: dict(zip(Signal, row, strict=True))
    for state, *row in [
        # on:     EVENTS  UNREAD   ANOTHER_WOKE  SILENCE
        (ACTIVE,  ACTIVE, ACTIVE,  ACTIVE,       IDLE),
        (WAKING,  ACTIVE, WAKING,  WAKING,       IDLE),
        (BACKLOG, ACTIVE, BACKLOG, WAKING,       IDLE),
        (IDLE,    ACTIVE, BACKLOG, WAKING,       IDLE),
    ]
}
# fmt: on


@dataclass
class PartitionState:
    """One input partition."""

    #: Every offset below this one has arrived.
    next: int = 0
    watermark: int = BEFORE_ALL
    state: State = ACTIVE
    #: Whether its silence has outlasted the job's time-out.
    expired: bool = False
    #: The silence that it must show to be idle. `NEVER` from waking to its next status.
    idle_after: int = 0
    #: The latest epoch of replay that it has finished.
    released: int = -1
    #: Whether it waits at that epoch's end mark for the other partitions.
    at_end: bool = False

    def on(self, signal: Signal) -> None:
        self.state = TRANSITIONS[self.state][signal]


@dataclass
class Watermarks:
    partitions: list[PartitionState]
    #: It stays put while no partition has traffic.
    watermark: int = BEFORE_ALL
    #: The latest epoch that any partition has begun, and how many partitions it writes.
    epoch: int = -1
    epoch_partitions: int = 0

    @classmethod
    def starting_at(cls, offsets: Sequence[int]) -> "Watermarks":
        return cls([PartitionState(offset) for offset in offsets])

    @property
    def expired(self) -> bool:
        """Whether all partitions have been idle for the job's time-out."""
        return all(each.expired for each in self.partitions) and self.slowest() is None

    def activity(self, number: int) -> Activity | None:
        partition = self.partitions[number]
        if number < self.epoch_partitions and partition.released < self.epoch:
            return "replay"
        return None if partition.state is IDLE else cast(Activity, partition.state.value)

    def slowest(self) -> int | None:
        """The partition that holds the watermark back, unless all are idle."""
        holding = [
            (each.watermark, n)
            for n, each in enumerate(self.partitions)
            if each.state is not IDLE or self.activity(n)
        ]
        return min(holding)[1] if holding else None

    def state_of(self, message: Range | WatermarkStatus, partitions: int) -> PartitionState:
        self._grow(partitions)
        partition = self.partitions[message.partition]
        if message.acked > partition.next:
            raise StateError(
                f"the shuffle topic has lost the segments of offsets {partition.next} to "
                f"{message.acked - 1} of input partition {message.partition}, which Kafka had "
                f"acknowledged. Replicate that topic; then {start_afresh()}"
            )
        return partition

    def activate(self, partition: PartitionState) -> None:
        """The partition has brought events."""
        if partition.state is not ACTIVE and self._all_silent():
            for other in self.partitions:
                other.on(Signal.ANOTHER_WOKE)
                other.idle_after = NEVER
        partition.on(Signal.EVENTS)
        partition.expired, partition.idle_after = False, 0

    def apply_backlog(self, backlog: Backlog) -> None:
        self._grow(backlog.partitions)
        partition = self.partitions[backlog.partition]
        if backlog.end > partition.next:
            partition.on(Signal.UNREAD)

    def apply_status(self, status: WatermarkStatus) -> None:
        """A status counts only if it follows the very last offset that has arrived."""
        partition = self.state_of(status, status.partitions)
        if status.end > partition.next:  # how version 1 announced a backlog
            self.activate(partition)
        elif status.end == partition.next and status.silent >= status.idle:
            self._fall_silent(partition, status)
        elif status.end == partition.next and status.watermark > partition.watermark:
            partition.watermark = status.watermark
            self._advance()

    def pass_over(self, ranges: Sequence[Range]) -> None:
        """Their events are in the merge."""
        for each in ranges:
            partition = self.partitions[each.partition]
            partition.watermark, partition.released = each.watermark, each.released
            partition.at_end = each.end
            if each.epoch > self.epoch:
                self.epoch, self.epoch_partitions = each.epoch, each.epoch_partitions
                self._grow(each.epoch_partitions)
        self._advance()

    def finish_epoch(self) -> bool:
        """Pass the earliest end mark, if every partition of its epoch has reached it."""
        epoch = min((each.released for each in self.partitions if each.at_end), default=None)
        if epoch is None or any(
            each.released < epoch for each in self.partitions[: self.epoch_partitions]
        ):
            return False
        for each in self.partitions:
            each.at_end &= each.released > epoch
        return True

    def _fall_silent(self, partition: PartitionState, status: WatermarkStatus) -> None:
        ends_an_epoch = partition.state is not IDLE and not status.idle
        partition.idle_after = min(partition.idle_after, status.silent + status.idle)
        if status.silent >= partition.idle_after:
            partition.on(Signal.SILENCE)
        partition.expired |= status.expired
        self._advance()
        if ends_an_epoch and self.slowest() is None:
            # The epoch is all in, so it must not matter which partition finished last.
            self.watermark = max(self.watermark, *(each.watermark for each in self.partitions))

    def _all_silent(self) -> bool:
        return all(self.activity(n) in (None, "backlog") for n in range(len(self.partitions)))

    def _grow(self, partitions: int) -> None:
        while len(self.partitions) < partitions:
            self.partitions.append(PartitionState())

    def _advance(self) -> None:
        if not self._all_silent() and (slowest := self.slowest()) is not None:
            self.watermark = max(self.watermark, self.partitions[slowest].watermark)


class _StoredPartition:
    """Version 1 had a flag `idle` in place of `state`."""

    _fields = Fields(
        PartitionState,
        next="next",
        watermark="watermark",
        expired="expired",
        idle_after="idle_after",
        released="released",
        at_end="at_end",
    )

    def encode(self, partition: PartitionState) -> dict[str, Any]:
        return {**self._fields.encode(partition), "state": partition.state.value}

    def decode(self, stored: dict[str, Any]) -> PartitionState:
        from_flags = IDLE if stored.get("idle") else WAKING if stored["idle_after"] else ACTIVE
        return self._fields.decode(stored, state=State(stored.get("state", from_flags)))


STORED_WATERMARKS = Fields(
    Watermarks,
    partitions=("feeds", Items(_StoredPartition(), list)),
    watermark="watermark",
    epoch="wave",
    epoch_partitions="wave_partitions",
)
