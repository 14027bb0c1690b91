"""Virtual time, and processes that can crash or freeze at every step. One seed decides it all."""

import asyncio
import contextvars
from heapq import heappop, heappush
from itertools import count

CURRENT = contextvars.ContextVar("process")


class VirtualLoop(asyncio.BaseEventLoop):
    """Never waits: it moves its clock to the next timer. Threads' work is a step of its process."""

    def __init__(self):
        super().__init__()
        self._now = 0.0
        self._timers, self._numbers = [], count()

    def time(self):
        return self._now

    def call_at(self, when, callback, *arguments, context=None):
        handle = asyncio.TimerHandle(when, callback, arguments, self, context)
        heappush(self._timers, (when, next(self._numbers), handle))
        return handle

    def pause(self, seconds):
        """As `asyncio.sleep`, at half the cost. A seed takes thousands of steps."""
        future = self.create_future()
        heappush(self._timers, (self._now + seconds, next(self._numbers), future))
        return future

    def _run_once(self):
        while not self._ready and not self._stopping:
            assert self._timers, "every task waits, and no timer is left"
            when, _, timer = heappop(self._timers)
            if not timer.cancelled():
                self._now = max(self._now, when)
                timer.set_result(None) if asyncio.isfuture(timer) else timer._run()
        for _ in range(len(self._ready)):
            if not (handle := self._ready.popleft()).cancelled():
                handle._run()

    def run_in_executor(self, executor, function, *arguments):
        async def work():
            await CURRENT.get().step()
            result = function(*arguments)
            await CURRENT.get().step()
            return result

        return self.create_task(work())


class Process:
    """`dice` is a `random.Random`. `faults` says how likely a step is to crash, stall or fail."""

    def __init__(self, dice, faults, wall_time=0):
        self.dice, self.faults = dice, faults
        self.stop = asyncio.Event()
        #: The true wall time at the simulation's start, and how far its own clock is off.
        self._wall_time, self.clock_error = wall_time, 0.0
        self.task = None
        self._thawed_at = 0.0

    def start(self, main):
        context = contextvars.copy_context()
        context.run(CURRENT.set, self)
        self.task = asyncio.create_task(main, context=context)
        return self

    @property
    def running(self):
        return not self.task.done() and not self.task.cancelling()

    def wall_clock(self):
        return self._wall_time + asyncio.get_running_loop().time() + self.clock_error

    def kill(self):
        self.task.cancel()

    def freeze(self, seconds):
        self._thawed_at = asyncio.get_running_loop().time() + seconds

    async def step(self):
        """Every effect on the world lies between two steps."""
        roll = self.dice.random()
        if roll < self.faults.crash:
            self.kill()
        elif roll < self.faults.crash + self.faults.freeze:
            self.freeze(self.dice.uniform(0.5, 5))
        await asyncio.get_running_loop().pause(0.004 * self.dice.random())
        await self.awake()

    async def awake(self):
        while (left := self._thawed_at - asyncio.get_running_loop().time()) > 1e-6:  # noqa: ASYNC110
            await asyncio.sleep(left)
        if self.task.cancelling() or self.task.cancelled():
            raise asyncio.CancelledError

    def unlucky(self):
        return self.dice.random() < self.faults.failure
