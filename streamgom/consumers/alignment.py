"""Keeps partitions that are far apart in event time from filling the reducers' memory.

Events wait in a reducer until the slowest active partition has passed them. So each partition may
send only so many bytes beyond the slowest clock. The slowest has none there, and never pauses.
"""

from collections.abc import Sequence

from streamgom.consumers.progress import Ahead, Progress
from streamgom.model.events import BEFORE_ALL

#: How many entries of `Progress.ahead` fit in a commit's metadata with room to spare.
_STEPS = 24


class Alignment:
    def __init__(self, budget_bytes: int, idle_seconds: float) -> None:
        self._budget_bytes = budget_bytes
        # Reducers count every partition as active for up to this long after all were idle.
        self._waking_seconds = 2 * idle_seconds
        self._waking_until = 0.0
        # Like the watermark, it never goes back: what it has passed has left the reducers.
        self._slowest = BEFORE_ALL

    def too_far_ahead(self, partitions: Sequence[Progress], now: float) -> set[int]:
        """Which of all the input's partitions should be paused."""
        clocks = self._active_clocks(partitions, now)
        slowest = self._slowest = max(self._slowest, min(clocks, default=BEFORE_ALL))
        share = self._budget_bytes / len(partitions)
        return {
            partition
            for partition, progress in enumerate(partitions)
            if sum(size for clock, size in progress.ahead if clock > slowest) > share
        }

    def _active_clocks(self, partitions: Sequence[Progress], now: float) -> list[int]:
        if all(progress.idle for progress in partitions):
            self._waking_until = now + self._waking_seconds
        epoch, held = max((progress.epoch, progress.epoch_partitions) for progress in partitions)
        return [
            max(progress.time, progress.thin_clock)
            for partition, progress in enumerate(partitions)
            if not progress.idle
            or (partition < held and progress.released < epoch)
            or (now < self._waking_until and not progress.epoch_done)
        ]


def step_ahead(ahead: Ahead, clock: int, size: int, budget_bytes: int) -> Ahead:
    """Note a chunk. Those a whole budget back cannot matter, and small ones are joined."""
    if not size:
        return ahead
    steps = [*ahead, (clock, size)]
    if ahead and (joint := ahead[-1][1] + size) <= budget_bytes // _STEPS:
        steps[-2:] = [(clock, joint)]
    while sum(size for _, size in steps[1:]) > budget_bytes:
        del steps[0]
    if len(steps) > _STEPS:
        n = min(range(1, len(steps)), key=lambda n: steps[n - 1][1] + steps[n][1])
        steps[n - 1 : n + 1] = [(steps[n][0], steps[n - 1][1] + steps[n][1])]
    return tuple(steps)
