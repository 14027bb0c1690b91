"""What becomes of each event of one partition, by its time alone."""

from dataclasses import replace

import numpy as np
import numpy.typing as npt

from streamgom.consumers.horizon import BeyondHorizon
from streamgom.consumers.progress import Progress
from streamgom.model.events import Int64s
from streamgom.model.records import Account

Verdicts = npt.NDArray[np.uint8]
#: A repairable event is late too. An unjudged one waits for a horizon, and is read again.
ON_TIME, LATE, REPAIRABLE, FUTURE, UNJUDGED = range(5)


class Judge:
    def __init__(self, lateness: int, within: int) -> None:
        """`within` is how late a repair takes events in, or 0."""
        self._lateness, self._within = lateness, within

    def after(
        self,
        progress: Progress,
        stop: int,
        times: Int64s,
        offsets: Int64s,
        others: Account,
        verdicts: Verdicts,
    ) -> Progress:
        """Account for the records up to `stop`: these events, and `others` that are none.

        It marks the events that are not on time in `verdicts`, or raises `BeyondHorizon`.
        """
        horizon, clock = progress.horizon, progress.clock
        if stop > horizon.until and clock.time > horizon.limit(self._lateness):
            raise BeyondHorizon(stop, times[:0])
        if len(times) and max(int(times.max()), clock.time, *clock.stamps) > horizon.present:
            if stop > horizon.until:
                raise BeyondHorizon(stop, times)
            future = times > horizon.limit(self._lateness)
            if horizon.guarded and (count := int(np.count_nonzero(future))):
                verdicts[future], rest = FUTURE, verdicts[~future]
                progress = replace(progress, future=progress.future + count)
                others += Account(rejected=count)
                progress = self._run(progress, times[~future], offsets[~future], others, rest)
                verdicts[~future] = rest
                return progress
        return self._run(progress, times, offsets, others, verdicts)

    def _run(
        self, before: Progress, times: Int64s, offsets: Int64s, others: Account, verdicts: Verdicts
    ) -> Progress:
        if not len(times):
            return replace(before, account=before.account + others)
        clock, late, found = before.clock.run(times, self._lateness)
        jump, late_count, repairable = before.jump, 0, 0
        if found and not before.stranded(self._lateness):
            jump = found._replace(offset=int(offsets[found.offset]))
        if np.count_nonzero(late):
            ceiling = before.horizon.ceiling
            late &= times < ceiling - self._lateness
            lost = late
            if self._within:
                lost = before.clock.after(times, self._within)[1] & late
                lost &= times < ceiling - self._within
            if jump:
                count = np.count_nonzero(lost & jump.passed_over(times, self._lateness))
                jump = jump._replace(lost=jump.lost + int(count))
            verdicts[late] = REPAIRABLE
            verdicts[lost] = LATE
            late_count = int(np.count_nonzero(late))
            repairable = late_count - int(np.count_nonzero(lost))
        account = Account(len(times) - late_count, others.filtered, late_count, others.rejected)
        return replace(
            before,
            clock=clock,
            jump=jump,
            account=before.account + account,
            repairable=before.repairable + repairable,
        )
