"""The controller role: a Faust app whose leader looks for new files on a schedule.

Faust's leader has no fence and its timers keep no record. So nothing here relies on a tick coming
exactly once: the leader only ever makes up the difference between the files and the ledger.
"""

import asyncio
import logging
import tempfile
import time
from collections.abc import Callable
from contextlib import suppress
from datetime import UTC, datetime
from functools import partial

import faust
import faust.auth
from croniter import croniter
from faust.contrib.asgi import faust_app_running

from streamgom.config import Config
from streamgom.config.kafka import KafkaSettings
from streamgom.errors import ConfigError, InputError, UnavailableError
from streamgom.kafka.clients import CLOSE_SECONDS
from streamgom.kafka.security import security_options
from streamgom.kafka.topics import ensure_topic
from streamgom.problems import PROBLEMS, Kind
from streamgom.replay.dispatch import BACKOFF, Dispatch, Observer, open_dispatch
from streamgom.replay.ledger import Ledger
from streamgom.replay.offers import ensure_tasks_topic, offer_missing
from streamgom.replay.watch import Watch
from streamgom.sources.stored import describe_absence

log = logging.getLogger(__name__)

TURN_SECONDS = 0.5
PROBLEM_SECONDS = 30
_TASK_CURE = "Put the cause right, or give it up with `streamgom replay CONFIG --abandon`"


async def run_controller(
    config: Config, stop: asyncio.Event, beat: Callable[[], None], observer: Observer
) -> None:
    if not config.ingest.files:
        raise ConfigError('ingest.files: the controller needs a place to watch, as files = "logs/"')
    async with open_dispatch(config) as dispatch:
        await ensure_tasks_topic(dispatch)
        group = dispatch.topics.controller_group
        # Faust would create the topic that it elects by with a single copy.
        await ensure_topic(dispatch.admin, config.kafka, f"{group}-__assignor-__leader", 1)
        with tempfile.TemporaryDirectory() as folder:
            app = faust_app(config.kafka, group, folder)
            work = asyncio.create_task(_control(app, dispatch, beat, observer))
            stopped = asyncio.create_task(stop.wait())
            try:
                await asyncio.wait([work, stopped], return_when=asyncio.FIRST_COMPLETED)
            finally:
                stopped.cancel()
                work.cancel()
                with suppress(asyncio.CancelledError, TimeoutError):
                    await work


def faust_app(settings: KafkaSettings, name: str, folder: str) -> faust.App:
    security = security_options(settings)
    credentials: faust.auth.Credentials | None = None
    if tokens := security.get("sasl_oauth_token_provider"):
        credentials = faust.auth.OAuthCredentials(
            oauth_cb=tokens, ssl_context=security["ssl_context"]
        )
    elif settings.sasl:
        credentials = faust.SASLCredentials(
            username=security["sasl_plain_username"],
            password=security["sasl_plain_password"],
            ssl_context=security["ssl_context"],
            mechanism=settings.sasl,
        )
    session = settings.session_timeout.total_seconds()
    return faust.App(
        name,
        broker=[f"kafka://{broker}" for broker in settings.brokers],
        broker_credentials=credentials,
        ssl_context=security["ssl_context"],
        broker_session_timeout=session,
        broker_heartbeat_interval=session / 4,
        datadir=folder,
        web_enabled=False,
        topic_allow_declare=False,
        stream_recovery_delay=0,
    )


async def _control(
    app: faust.App, dispatch: Dispatch, beat: Callable[[], None], observer: Observer
) -> None:
    # The work stays out of the timer: Faust takes an error there for its own crash.
    turn = asyncio.Event()

    async def give_turn() -> None:
        turn.set()

    app.timer(TURN_SECONDS, on_leader=True)(give_turn)
    leader: Leader | None = None
    async with faust_app_running(app, stop_timeout=CLOSE_SECONDS):
        while not app.should_stop:
            beat()
            with suppress(TimeoutError):
                await asyncio.wait_for(turn.wait(), 2 * TURN_SECONDS)
            if turn.is_set():
                turn.clear()
                if leader is None:
                    log.info("leading")
                    leader = Leader(dispatch, beat, observer)
                await leader.take_turn(time.time())
            elif leader and not app.is_leader():
                log.info("no longer leading")
                observer.tasks_counted(waiting=0, failed=0)
                observer.files_refused(0)
                leader = None
    raise UnavailableError(f"the controller lost its group: {app.crash_reason!r}")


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
            names = f"{min(refused)}{f' and {len(refused) - 1:,} more' * (len(refused) > 1)}"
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
