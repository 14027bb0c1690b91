"""Waiting for a condition, so that no test depends on how fast the machine is."""

import asyncio
import inspect
import time

PATIENCE_SECONDS = 180


def wait_until(condition, what, *, timeout=PATIENCE_SECONDS, every=0.2):
    """Return the first true value of `condition()`."""
    deadline = time.monotonic() + timeout
    while not (value := condition()):
        if time.monotonic() > deadline:
            raise TimeoutError(f"waited {timeout} s for {what}")
        time.sleep(every)
    return value


async def eventually(condition, what, *, timeout=PATIENCE_SECONDS, every=0.2):  # noqa: ASYNC109
    """`wait_until` inside an event loop. The condition may be a coroutine function."""
    deadline = time.monotonic() + timeout
    while True:
        value = condition()
        if inspect.isawaitable(value):
            value = await value
        if value:
            return value
        if time.monotonic() > deadline:
            raise TimeoutError(f"waited {timeout} s for {what}")
        await asyncio.sleep(every)
