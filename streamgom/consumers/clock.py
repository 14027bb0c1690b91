"""A partition's clock: the highest median that its last 15 stamps have had.

It follows from the partition's content alone. Up to seven stamps far ahead never move it; a real
jump does, with the eighth.
"""

from dataclasses import dataclass

import numpy as np

from streamgom.consumers._clock import run_clock
from streamgom.model.events import BEFORE_ALL, Int64s, Mask
from streamgom.model.stored import Fields, Items

WINDOW = 15


@dataclass(frozen=True)
class Clock:
    time: int = BEFORE_ALL
    #: The last stamps, oldest first.
    stamps: tuple[int, ...] = (BEFORE_ALL,) * WINDOW
    #: The furthest that a late event was behind: the lateness that would have kept them all.
    worst_delay: int = 0

    def watermark(self, lateness: int) -> int:
        """No later event of the partition is both before this time and accepted."""
        return max(BEFORE_ALL, self.time - lateness)

    def after(self, times: Int64s, lateness: int) -> tuple["Clock", Mask]:
        """The clock after these events, and which of them are late."""
        ring = np.array(self.stamps, np.int64)
        late = np.empty(len(times), np.uint8)
        time, delay = run_clock(times, ring, self.time, lateness, late)
        stamps = tuple(np.roll(ring, -len(times)).tolist())
        return Clock(time, stamps, max(delay, self.worst_delay)), late.view(bool)


STORED_CLOCK = Fields(Clock, time="time", stamps=("stamps", Items()), worst_delay="worst_delay")
