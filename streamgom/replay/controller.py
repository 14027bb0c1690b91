"""The controller role: a Faust app, which elects a leader and gives it its turns."""

import asyncio
import logging
import tempfile
import time
from collections.abc import Callable
from contextlib import suppress

import faust
import faust.auth
from faust.contrib.asgi import faust_app_running

from streamgom.config import Config
from streamgom.config.kafka import KafkaSettings
from streamgom.errors import ConfigError, UnavailableError
from streamgom.kafka.clients import CLOSE_SECONDS
from streamgom.kafka.security import security_options
from streamgom.kafka.topics import ensure_topic
from streamgom.replay.dispatch import Dispatch, Observer, open_dispatch
from streamgom.replay.leader import Leader
from streamgom.replay.offers import ensure_tasks_topic

log = logging.getLogger(__name__)

TURN_SECONDS = 0.5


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
