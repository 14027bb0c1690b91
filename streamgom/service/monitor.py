"""Keeps the log, the metric `streamgom_problem` and `status` saying the same."""

import asyncio
import logging
import secrets
import socket
import time
from collections.abc import Awaitable, Callable, Sequence
from contextlib import suppress
from functools import partial

from streamgom.config import Config
from streamgom.errors import ConfigError, StreamgomError, UnavailableError
from streamgom.kafka.clients import CLOSE_SECONDS, open_admin
from streamgom.kafka.topics import TopicLostError
from streamgom.kafka.types import Admin
from streamgom.problems import PROBLEMS, Kind, Problem, Problems, first_few
from streamgom.service import metrics, notices
from streamgom.service.inspection import fetch_status
from streamgom.service.trends import Trends

log = logging.getLogger(__name__)

LOOK_SECONDS = 10
_POST_SECONDS = 0.5
#: What a look found is forgotten if no later look can be taken.
_FOUND_SECONDS = 60
#: Roles that replay files have no right to look at the others' groups.
_LOOKING = {"consumer", "reducer", "repairer"}
_BUG = "a bug. Start it again, and report the traceback at the end of its log"


class Monitor:
    """Posts this process's problems for `status`, and takes what `status` finds into this process.

    It only advises, so no failure of its own stops a role.
    """

    def __init__(self, config: Config, roles: Sequence[str]) -> None:
        self._config, self._roles = config, tuple(roles)
        self._process = f"{socket.gethostname()}-{secrets.token_hex(4)}"
        self._trends = Trends(config)
        #: The whole pipeline's problems. In `PROBLEMS` they would be posted as this process's own.
        self._found = Problems()
        self._kinds_found: set[Kind] = set()
        self._posted: list[Problem] | None = None
        self._repeat_at = 0.0
        self._failures: set[str] = set()
        for kind in Kind:
            metrics.PROBLEM.labels(kind.value, kind.severity).set_function(partial(self._has, kind))

    async def run(self) -> None:
        """Until it is cancelled."""
        duties = [self._repeat(self._post_changes, _POST_SECONDS)]
        if _LOOKING.intersection(self._roles):
            duties.append(self._repeat(self.look, LOOK_SECONDS))
        await asyncio.gather(*duties)

    async def leave(self, role: str | None = None, error: BaseException | None = None) -> None:
        """At the process's end: withdraw its problems, or post the error that stopped a role."""
        roles: tuple[str, ...]
        if role and error:
            message = f"a {role} stopped: {error if isinstance(error, StreamgomError) else _BUG}"
            kind = Kind.TOPIC_LOST if isinstance(error, TopicLostError) else Kind.STOPPED
            log.error(message, extra={"problem": kind.value})
            roles, problems = (role,), [Problem(Kind.STOPPED, message)]
        elif self._posted:
            roles, problems = (), []
        else:
            return
        with suppress(StreamgomError, TimeoutError):
            async with asyncio.timeout(CLOSE_SECONDS), open_admin(self._config.kafka) as admin:
                await self._post(admin, roles, problems)

    async def look(self, admin: Admin) -> None:
        try:
            status = await fetch_status(admin, self._config)
        except TopicLostError as error:
            found = [Problem(Kind.TOPIC_LOST, str(error))]
        else:
            PROBLEMS.replace("trend", self._trends.add(time.monotonic(), status), _FOUND_SECONDS)
            found = status.problems
        # Only what two looks in a row find counts: one role may just be starting after another.
        own = {problem.kind for problem in PROBLEMS.current()}
        lasting = [problem for problem in found if problem.kind in self._kinds_found - own]
        self._found.replace("status", lasting, _FOUND_SECONDS)
        self._kinds_found = {problem.kind for problem in found}

    async def _post_changes(self, admin: Admin) -> None:
        problems = PROBLEMS.current()
        same = self._posted is not None and _kinds(problems) == _kinds(self._posted)
        if not same or (problems and time.monotonic() >= self._repeat_at):
            await self._post(admin, self._roles, problems)
            self._posted, self._repeat_at = problems, time.monotonic() + notices.REPEAT_SECONDS

    async def _post(self, admin: Admin, roles: tuple[str, ...], problems: list[Problem]) -> None:
        said = tuple((problem.kind.value, problem.message) for problem in first_few(problems))
        await notices.post(
            admin, self._config, notices.Notice(self._process, roles, time.time(), said)
        )

    async def _repeat(self, duty: Callable[[Admin], Awaitable[None]], seconds: float) -> None:
        while True:
            try:
                async with open_admin(self._config.kafka) as admin:
                    while True:
                        await asyncio.sleep(seconds)
                        await self._do(duty, admin)
            except ConfigError as refusal:
                # The roles' clients only see that no broker lets them in any more.
                PROBLEMS.report(Kind.UNAVAILABLE, str(refusal), self, _FOUND_SECONDS)
            except UnavailableError:
                pass  # the roles say so
            await asyncio.sleep(LOOK_SECONDS)

    async def _do(self, duty: Callable[[Admin], Awaitable[None]], admin: Admin) -> None:
        try:
            await duty(admin)
        except UnavailableError:
            raise
        except Exception as error:
            if repr(error) not in self._failures:
                self._failures.add(repr(error))
                log.warning(f"status and streamgom_problem may miss a problem: {error}")
            await asyncio.sleep(LOOK_SECONDS)

    def _has(self, kind: Kind) -> bool:
        return kind in _kinds(PROBLEMS.current() + self._found.current())


def _kinds(problems: Sequence[Problem]) -> set[Kind]:
    return {problem.kind for problem in problems}
