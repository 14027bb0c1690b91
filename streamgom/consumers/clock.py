"""A partition's clock: the highest median that its last 15 stamps have had.

It follows from the partition's content alone. Up to seven stamps far ahead never move it; a real
jump does, with the eighth.
"""

from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from streamgom.consumers._clock import run_clock
from streamgom.model.events import BEFORE_ALL, Int64s, Mask
from streamgom.model.stored import Fields, Items

WINDOW = 15
#: A step is a jump if it is longer than both this and the lateness.
_LEAST_JUMP = 60_000_000


class Jump(NamedTuple):
    """A clock went from the time `before` to `after`, led by the record at `offset`."""

    offset: int
    before: int
    after: int
    #: The events that it has made late, and that no repair takes in.
    lost: int = 0

    def passed_over(self, times: Int64s, lateness: int) -> Mask:
        """Which of some late events would have been on time but for the jump."""
        return (times >= self.before - lateness) & (times < self.after - lateness)


@dataclass(frozen=True)
class Clock:
    time: int = BEFORE_ALL
    #: The last stamps, oldest first.
    stamps: tuple[int, ...] = (BEFORE_ALL,) * WINDOW
    #: The furthest that a late event was behind: the lateness that would have kept them all.
    worst_delay: int = 0

    @property
    def recent(self) -> list[int]:
        """The last stamps, which are fewer than 15 in a new partition."""
        return [stamp for stamp in self.stamps if stamp != BEFORE_ALL]

    def watermark(self, lateness: int) -> int:
        """No later event of the partition is both before this time and accepted."""
        return max(BEFORE_ALL, self.time - lateness)

    def after(self, times: Int64s, lateness: int) -> tuple["Clock", Mask]:
        """The clock after these events, and which of them are late."""
        return self.run(times, lateness)[:2]

    def run(self, times: Int64s, lateness: int) -> tuple["Clock", Mask, Jump | None]:
        """As `after`, with the last jump too. Its offset is an index into `times`."""
        ring = np.array(self.stamps, np.int64)
        late = np.empty(len(times), np.uint8)
        time, delay, row, before, after = run_clock(
            times, ring, self.time, lateness, max(lateness, _LEAST_JUMP), late
        )
        stamps = (*self.stamps, *times[-WINDOW:].tolist())[-WINDOW:]
        jump = None
        if row >= 0 and before != BEFORE_ALL:
            first = max(0, row + 1 - WINDOW)
            jump = Jump(first + int(np.argmax(times[first : row + 1] >= after)), before, after)
        return Clock(time, stamps, max(delay, self.worst_delay)), late.view(bool), jump

    def set_back(self, time: int) -> "Clock":
        """As if no stamp had been later than `time`."""
        stamps = tuple(min(stamp, time) for stamp in self.stamps)
        return replace(self, time=min(self.time, time), stamps=stamps)


STORED_CLOCK = Fields(Clock, time="time", stamps=("stamps", Items()), worst_delay="worst_delay")
