"""What the leading controller does: it looks for new files on a schedule, and offers their tasks.

Faust's leader has no fence and its timers keep no record. So nothing here relies on a tick coming
exactly once: the leader only ever makes up the difference between the files and the ledger.
"""

import logging
from collections.abc import Callable
from datetime import UTC, datetime
from functools import partial

from croniter import croniter

from streamgom.errors import InputError
from streamgom.problems import PROBLEMS, Kind
from streamgom.replay.dispatch import BACKOFF, Dispatch, Observer
from streamgom.replay.ledger import Ledger
from streamgom.replay.offers import offer_missing
from streamgom.replay.watch import Watch
from streamgom.sources.stored import describe_absence

log = logging.getLogger(__name__)

PROBLEM_SECONDS = 30
_TASK_CURE = "Put the cause right, or give it up with `streamgom replay CONFIG --abandon`"


class Leader:
    """One spell of leadership. Times are seconds since 1970."""

    def __init__(self, dispatch: Dispatch, beat: Callable[[], None], observer: Observer) -> None:
        self._dispatch, self._beat, self._observer = dispatch, beat, observer
        self._watch = Watch(dispatch.config.ingest.files, dispatch.opener)
        self._next_tick: float | None = None
        #: Whether a tick still waits for the running epoch to end.
        self._owed = False
        #: After a failed look: when to look again, and how long the last pause was.
        self._retry_at = self._pause = 0.0
        #: Why the latest look failed, if it did.
        self._fault: str | None = None

    async def take_turn(self, now: float) -> None:
        dispatch = self._dispatch
        ledger, first_turn = await dispatch.ledger.read(), self._next_tick is None
        if self._next_tick is None:
            # A tick since the last epoch was planned may have found no leader.
            self._next_tick = self._tick_after(ledger.epoch.id / 1000) if ledger.epoch else now
        # A clock that was wrong for a moment must not put the next look off.
        self._next_tick = min(self._next_tick, self._tick_after(now))
        self._retry_at = min(self._retry_at, now + self._pause)
        if tick := now >= self._next_tick:
            self._owed, self._next_tick = True, self._tick_after(now)
        planned = False
        if self._owed and now >= self._retry_at and not ledger.unfinished():
            planned = await self._plan(now)
        if tick or first_turn or planned:
            await self._offer(planned)
        waiting = sum(map(len, ledger.unfinished())) - len(ledger.errors)
        self._observer.tasks_counted(waiting=waiting, failed=len(ledger.errors))
        self._report_problems(ledger)

    def _report_problems(self, ledger: Ledger) -> None:
        """They are renewed at each turn, and so end soon after their cause or this leadership."""
        report = partial(PROBLEMS.report, seconds=PROBLEM_SECONDS)
        if self._fault:
            report(Kind.UNAVAILABLE, self._fault, "ingest.files")
        for partition, error in ledger.errors.items():
            report(Kind.REPLAY_FAILED, f"partition {partition}: {error}. {_TASK_CURE}", partition)
        if refused := self._watch.refused:
            # The log has the errors, which may quote a record.
            more = f" and {len(refused) - 1:,} more" if len(refused) > 1 else ""
            names = min(refused) + more
            report(Kind.FILES_REFUSED, f"{names}: passed over; see `file refused` in the log")
        for pattern in self._watch.unmatched:
            report(Kind.FILES_REFUSED, f"ingest.files: {describe_absence(pattern)}", pattern)

    def _tick_after(self, moment: float) -> float:
        start = datetime.fromtimestamp(moment, UTC)
        return float(croniter(self._dispatch.config.ingest.schedule, start).get_next(float))

    async def _plan(self, now: float) -> bool:
        try:
            plan = await self._dispatch.plan(self._watch, watching=True, beat=self._beat)
        except InputError as error:
            log.error("cannot look for files", extra={"error": str(error)})
            self._fault = f"{error}. No new file is taken until this is put right"
            self._pause = min(max(2 * self._pause, BACKOFF.first), BACKOFF.longest)
            self._retry_at = now + self._pause
            return False
        self._fault, self._pause = None, 0.0
        if plan is None:
            return False
        self._owed, (survey, epoch) = False, plan
        for name, refusal in survey.refused.items():
            log.error("file refused", extra={"file": name, "error": str(refusal)})
        for warning in survey.warnings:
            log.warning(warning)
        self._observer.files_refused(len(self._watch.refused))
        if epoch:
            tasks = sum(bool(task.splits) for own in epoch.tasks for task in own)
            log.info(
                "wave planned", extra={"wave": epoch.id, "records": epoch.records, "tasks": tasks}
            )
        return epoch is not None

    async def _offer(self, is_new: bool) -> None:
        ledger = await self._dispatch.ledger.read()
        if not (ledger.epoch and ledger.unfinished()):
            return
        if ledger.epoch.paced:
            log.warning("waiting for a `streamgom replay --speed`; if it died, run it again")
            return
        for partition, error in ledger.errors.items():
            log.error(
                "a task has failed and holds the pipeline back; it is offered again at each tick. "
                + _TASK_CURE,
                extra={"wave": ledger.epoch.id, "partition": partition, "error": error},
            )
        await self._dispatch.release_empty(ledger)
        await offer_missing(self._dispatch, is_new)
