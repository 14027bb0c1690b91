"""What reducers are told of a partition between its segments. Times are microseconds."""

from collections import deque
from dataclasses import replace

from streamgom.config import Config
from streamgom.config.base import micros
from streamgom.consumers.horizon import is_in_step
from streamgom.consumers.idleness import Arrivals, IdleTimer
from streamgom.consumers.progress import Progress
from streamgom.model.job import Job
from streamgom.shuffle.wire import WatermarkStatus

#: A partition keeps up if it has read what was there so many looks ago.
_LOOKS = 4


class Backlogs:
    """The input's end offsets at the last few looks. In steady traffic no offset is at the end."""

    def __init__(self) -> None:
        self._ends: deque[list[int]] = deque(maxlen=_LOOKS)

    def see(self, ends: list[int]) -> None:
        self._ends.append(ends)

    def keeps_up(self, partition: int, progress: Progress) -> bool:
        return partition < len(self._ends[0]) and progress.offset >= self._ends[0][partition]

    def is_caught_up(self, partition: int, progress: Progress, end: int) -> bool:
        """Where records hold no events, a few that are unread do not count."""
        return progress.offset == end or (progress.eventless and self.keeps_up(partition, progress))


class Statuses:
    """Watches one partition for its owner."""

    def __init__(self, config: Config, job: Job, partition: int) -> None:
        self._partition = partition
        self._idle, self._lateness = micros(config.input.idle), micros(config.input.lateness)
        # The next file may go on with any open result, however long it is in coming.
        self._timer = IdleTimer(self._idle, None if config.ingest.files else job.idle_timeout)
        self._arrivals = Arrivals()
        #: The offset and the clock in the last status of a thin partition.
        self._thin: tuple[int, int] | None = None
        #: Whether the events since the last look were stamped with the present, if there were any.
        self._in_step: bool | None = None

    def after_chunk(self, before: Progress, after: Progress, now: int, wall_time: int) -> Progress:
        if not after.eventless:
            self._timer.end()
        count = sum(vars(after.account)[n] - vars(before.account)[n] for n in ("events", "late"))
        if not count:
            return after
        # A replay comes at its own speed, so wall time says nothing about it.
        if after.mark == before.mark:
            on_time = after.watermark(self._lateness)
            self._arrivals.add((t for t in after.clock.stamps[-count:] if t >= on_time), now)
            self._in_step = is_in_step(after.clock, wall_time, self._lateness)
        moved_at = wall_time if after.clock.time != before.clock.time else after.clock_moved_at
        return replace(after, event_at=wall_time, clock_moved_at=moved_at or wall_time)

    def look(
        self, progress: Progress, partitions: int, caught_up: bool, keeps_up: bool, now: int
    ) -> tuple[Progress, WatermarkStatus | None]:
        """The status to send, if one is due, and the progress once it has been sent."""
        if self._in_step is not None:
            progress, self._in_step = replace(progress, in_step=self._in_step and keeps_up), None
        if not caught_up:
            self._timer.pause()
            return progress, None
        offset, timer = progress.offset, self._timer
        status = WatermarkStatus(self._partition, partitions, offset, 0, self._idle, acked=offset)
        if timer.go_on(now, offset, epoch_done=progress.epoch_done):
            idle = 0 if progress.epoch_done else self._idle
            status = replace(status, silent=timer.length, idle=idle, expired=timer.expired)
            return replace(progress, idle=True), status
        if progress.idle or progress.epoch > progress.released:
            return progress, None
        newest = self._arrivals.newest(progress.time, now, self._idle // 2)
        if newest is None or self._thin == (offset, newest):
            return progress, None
        self._thin, clock = (offset, newest), min(newest, progress.horizon.ceiling)
        return replace(progress, thin_clock=clock), replace(
            status, watermark=clock - self._lateness
        )
