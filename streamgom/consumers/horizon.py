"""The present moment as evidence against stamps from the future.

The wall clock differs at each reading, and a range of offsets must get the same outcome at each.
So it is used only through a *horizon* that is committed before anything is sent:

- Its `present` never goes back. Stamps up to it are judged alike under every later horizon, so
  they need no new commit.
- A chunk with a later stamp needs a horizon that covers its offsets. A stale owner cannot commit
  one, and the next owner finds it in the commit.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from statistics import median_high, median_low

import numpy as np

from streamgom.consumers.clock import WINDOW, Clock
from streamgom.model.events import NEVER, Int64s
from streamgom.model.stored import Fields

#: How far `present` is ahead of the wall clock, so that the usual commits keep it ahead.
_LEAD = 5_000_000
#: Stamps may be ahead by the lateness, or by this if it is more. They count, and move no clock.
_LEAST_TOLERANCE = 60_000_000


@dataclass(frozen=True)
class Horizon:
    #: `NEVER` in a partition that has had no horizon yet.
    present: int = NEVER
    #: The offsets below this one are judged by this horizon, and by no later one.
    until: int = 0
    #: False where the whole input is ahead, so that the present says nothing about it.
    guarded: bool = True

    @property
    def ceiling(self) -> int:
        """The latest time that the partition's clock counts for."""
        return self.present if self.guarded else NEVER

    def limit(self, lateness: int) -> int:
        """Later stamps are from the future."""
        return self.present + _tolerance(lateness)

    def at(self, now: int) -> "Horizon":
        earlier = now if self.present == NEVER else self.present
        return replace(self, present=max(earlier, now + _LEAD))


STORED_HORIZON = Fields(Horizon, present="present", until="until", guarded="guarded")


class BeyondHorizon(Exception):
    """The records up to `stop` need a horizon of their own. These are some of their times."""

    def __init__(self, stop: int, times: Int64s) -> None:
        super().__init__(stop)
        self.stop, self.times = stop, times


@dataclass(frozen=True)
class Evidence:
    """What one partition has shown of its producers' clocks."""

    clock: Clock
    guarded: bool
    in_step: bool


def future_from(now: int, lateness: int) -> int:
    """The first time that is from the future."""
    return Horizon().at(now).limit(lateness) + 1


def is_in_step(clock: Clock, now: int, lateness: int) -> bool:
    """Whether events that have just come are stamped with the present."""
    recent = clock.recent
    return median_high(recent) <= now + _LEAD and max(recent) >= now - _tolerance(lateness)


def needs_guard(
    times: Int64s, limit: int, own: Evidence, others: Sequence[Evidence]
) -> bool | None:
    """False if the whole input is ahead, and `None` if nothing has shown yet whether it is."""
    everyone, future = [own, *others], times > limit
    if (not future.any() and own.clock.time <= limit) or any(each.in_step for each in everyone):
        return True
    if any(not each.guarded or each.clock.time > limit for each in everyone):
        return False
    first = int(np.argmax(future))
    if before := [*own.clock.recent, *times[:first][-WINDOW:].tolist()][-WINDOW:]:
        # A backlog in the wrong zone walks into the future. A wrong clock leaps there.
        usual_step = 2 * (max(before) - median_low(before)) + _LEAST_TOLERANCE
        return int(times[first]) - max(before) > usual_step
    if 2 * future.sum() < len(future) or any(each.clock.recent for each in others):
        return True
    return None


def _tolerance(lateness: int) -> int:
    return max(lateness, _LEAST_TOLERANCE)
