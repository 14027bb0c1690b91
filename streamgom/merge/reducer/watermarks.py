"""What a reducer knows of each input partition, and the watermark that follows from that."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

from streamgom.model.events import BEFORE_ALL, NEVER
from streamgom.model.stored import Fields, Items
from streamgom.shuffle.wire import Report, Segment

#: Why a partition counts towards the watermark: a replay has more to write to it, it has yet to
#: show that it is still silent after all were idle, or it simply has traffic.
Activity = Literal["replay", "waking", "traffic"]


@dataclass
class Feed:
    """One input partition."""

    #: Every offset below this one has arrived.
    next: int = 0
    watermark: int = BEFORE_ALL
    idle: bool = False
    expired: bool = False
    #: The silence that a report must show to make it idle. `NEVER` from waking to the next report.
    idle_after: int = 0
    #: The latest wave of replay that it has finished.
    released: int = -1
    #: Whether it waits at that wave's end mark for the other partitions.
    at_end: bool = False


@dataclass
class Frontier:
    feeds: list[Feed]
    #: The least watermark of the active partitions. It stays put while all are idle.
    watermark: int = BEFORE_ALL
    #: The latest wave that any partition has begun. It holds every partition that it writes.
    wave: int = -1
    wave_partitions: int = 0

    @classmethod
    def starting_at(cls, offsets: Sequence[int]) -> "Frontier":
        return cls([Feed(offset) for offset in offsets])

    @property
    def expired(self) -> bool:
        """Whether all partitions have been idle for the job's time-out."""
        return all(feed.expired for feed in self.feeds) and self.slowest() is None

    def activity(self, partition: int) -> Activity | None:
        feed = self.feeds[partition]
        if partition < self.wave_partitions and feed.released < self.wave:
            return "replay"
        if feed.idle:
            return None
        return "waking" if feed.idle_after else "traffic"

    def slowest(self) -> int | None:
        """The partition that holds the watermark back, unless all are idle."""
        active = [(feed.watermark, n) for n, feed in enumerate(self.feeds) if self.activity(n)]
        return min(active)[1] if active else None

    def feed_of(self, message: Segment | Report) -> Feed:
        self._grow(message.partitions)
        return self.feeds[message.partition]

    def activate(self, feed: Feed) -> None:
        """The partition has brought something new."""
        if feed.idle and self.slowest() is None:
            # The others may be about to bring theirs: each must show a new, whole silence.
            for other in self.feeds:
                other.idle, other.idle_after = False, NEVER
        feed.idle = feed.expired = False
        feed.idle_after = 0

    def hear(self, report: Report) -> None:
        """A silence counts only if it follows the very last offset that has arrived."""
        feed = self.feed_of(report)
        if report.end > feed.next:
            self.activate(feed)
        elif report.end == feed.next and report.silent >= report.idle:
            rests_after_a_wave = not feed.idle and not report.idle
            feed.idle_after = min(feed.idle_after, report.silent + report.idle)
            feed.idle |= report.silent >= feed.idle_after
            feed.expired |= report.expired
            self._settle()
            if rests_after_a_wave and self.slowest() is None:
                # The wave is all in, so it must not matter which partition came to rest last.
                self.watermark = max(self.watermark, *(each.watermark for each in self.feeds))

    def pass_over(self, segment: Segment) -> None:
        """The segment's events are in the merge."""
        feed = self.feeds[segment.partition]
        feed.watermark, feed.released = segment.watermark, segment.released
        feed.at_end = segment.end
        if segment.wave > self.wave:
            self.wave, self.wave_partitions = segment.wave, segment.wave_partitions
            self._grow(segment.wave_partitions)
        self._settle()

    def finish_wave(self) -> bool:
        """Pass the earliest end mark, if every partition of its wave has reached it."""
        wave = min((feed.released for feed in self.feeds if feed.at_end), default=None)
        if wave is None or any(feed.released < wave for feed in self.feeds[: self.wave_partitions]):
            return False
        for feed in self.feeds:
            feed.at_end &= feed.released > wave
        return True

    def _grow(self, partitions: int) -> None:
        self.feeds += [Feed() for _ in range(len(self.feeds), partitions)]

    def _settle(self) -> None:
        if (slowest := self.slowest()) is not None:
            self.watermark = max(self.watermark, self.feeds[slowest].watermark)


_STORED_FEED = Fields(
    Feed,
    next="next",
    watermark="watermark",
    idle="idle",
    expired="expired",
    idle_after="idle_after",
    released="released",
    at_end="at_end",
)
STORED_WATERMARKS = Fields(
    Frontier,
    feeds=("feeds", Items(_STORED_FEED, list)),
    watermark="watermark",
    wave="wave",
    wave_partitions="wave_partitions",
)
