"""The one way to repeat a call that failed for a passing cause.

Nearly every call works at once, so tenacity is imported and set up only after a failure.
"""

import time
from collections.abc import Awaitable, Callable
from dataclasses import dataclass
from typing import Any, TypeVar

from streamgom.errors import UnavailableError

T = TypeVar("T")
#: Is given the error and the seconds of the pause that follows. It may raise, to give up.
OnRetry = Callable[[Any, float], object]


@dataclass(frozen=True)
class Backoff:
    """Pauses that double from `first` up to `longest` seconds. The last error is passed on."""

    first: float
    longest: float
    #: Calls after the first. With `None` there is no end to them.
    retries: int | None = None
    #: Up to this many seconds are added at random, so that clients do not return together.
    jitter: float = 0.0
    #: The errors that may pass.
    on: type[Exception] | tuple[type[Exception], ...] = UnavailableError

    def call(
        self,
        attempt: Callable[[], T],
        on_retry: OnRetry | None = None,
        sleep: Callable[[float], None] = time.sleep,
    ) -> T:
        try:
            return attempt()
        except self.on as error:
            first = [error]
        import tenacity

        def again() -> T:
            if first:
                raise first.pop()
            return attempt()

        return tenacity.Retrying(sleep, **self._rules(on_retry))(again)

    async def acall(
        self,
        attempt: Callable[[], Awaitable[T]],
        on_retry: OnRetry | None = None,
        sleep: Callable[[float], Awaitable[None]] | None = None,
    ) -> T:
        try:
            return await attempt()
        except self.on as error:
            first = [error]
        import asyncio

        import tenacity

        async def again() -> T:
            if first:
                raise first.pop()
            return await attempt()

        return await tenacity.AsyncRetrying(sleep or asyncio.sleep, **self._rules(on_retry))(again)

    def _rules(self, on_retry: OnRetry | None) -> dict[str, Any]:
        import tenacity

        def tell(state: tenacity.RetryCallState) -> None:
            if on_retry and state.outcome:
                on_retry(state.outcome.exception(), state.upcoming_sleep)

        wait: tenacity.wait.wait_base = tenacity.wait_exponential(self.first, self.longest)
        return {
            "wait": wait + tenacity.wait_random(0, self.jitter) if self.jitter else wait,
            "stop": tenacity.stop_never
            if self.retries is None
            else tenacity.stop_after_attempt(self.retries + 1),
            "retry": tenacity.retry_if_exception_type(self.on),
            "before_sleep": tell,
            "reraise": True,
        }
