"""`streamgom replay`: plans epochs and runs their tasks in one process."""

import asyncio
import math
import signal
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from typing import Protocol

from streamgom.config import Config
from streamgom.errors import ConfigError, StreamgomError, UnavailableError
from streamgom.replay.dispatch import Attempt, Dispatch, all_of, open_dispatch
from streamgom.replay.epochs import Epoch, Task
from streamgom.replay.sending import Pace
from streamgom.replay.sources import refuse_pipes
from streamgom.replay.watch import Watch
from streamgom.sources.faults import ReadError
from streamgom.sources.stored import list_files

FOLLOW_SECONDS = 0.5
#: How often a fault that lasts is mentioned again.
COMPLAINT_SECONDS = 30
#: Partitions that are written at once. Reducers can start only when every partition has.
MOST_WRITERS = 16


class Listener(Protocol):
    def note(self, message: str) -> None: ...

    def warn(self, message: str) -> None: ...

    def planned(self, records: int) -> None: ...

    def sent(self, records: int) -> None: ...


@dataclass(frozen=True)
class Request:
    patterns: Sequence[str] = ()
    end: bool = False
    follow: bool = False
    speed: float | None = None
    abandon: bool = False

    def __post_init__(self) -> None:
        if self.speed is not None and not 0 < self.speed < math.inf:
            raise ConfigError(
                "--speed must be above 0: 1 is the log's own pace, 60 an hour a minute"
            )
        if not self.patterns and (self.follow or self.speed):
            raise ConfigError("--follow and --speed need files")


async def replay(config: Config, request: Request, listener: Listener) -> int:
    """Gives the number of records sent."""
    # A wrong name should not have to wait for Kafka.
    refuse_pipes(list_files(request.patterns))
    async with open_dispatch(config) as dispatch:
        command = _Command(dispatch, request, listener)
        await command.run()
        return command.sent


@contextmanager
def _stopping_on_signals() -> Iterator[asyncio.Event]:
    """The first signal sets the event. Then, and at the end, the earlier handlers are back."""
    loop, stop = asyncio.get_running_loop(), asyncio.Event()
    earlier = {number: signal.getsignal(number) for number in (signal.SIGINT, signal.SIGTERM)}

    def finish() -> None:
        stop.set()
        for number, handler in earlier.items():
            if loop.remove_signal_handler(number):
                signal.signal(number, handler)

    for number in earlier:
        loop.add_signal_handler(number, finish)
    try:
        yield stop
    finally:
        finish()


@dataclass
class _Command:
    dispatch: Dispatch
    request: Request
    listener: Listener
    sent: int = 0

    async def run(self) -> None:
        request = self.request
        if request.abandon:
            await self._abandon()
        watch = Watch(request.patterns, self.dispatch.opener)
        await self._pass(watch, end=request.end and not request.follow, watching=False)
        if request.follow:
            await self._follow(watch)

    async def _follow(self, watch: Watch) -> None:
        with _stopping_on_signals() as stop:
            self.listener.note("Following. Ctrl-C stops.")
            last, quiet_until = False, 0.0
            while not last:
                with suppress(TimeoutError):
                    await asyncio.wait_for(stop.wait(), FOLLOW_SECONDS)
                last = stop.is_set()
                try:
                    await self._pass(watch, end=self.request.end and last, watching=True)
                    quiet_until = 0.0
                except (ReadError, UnavailableError) as error:
                    if stop.is_set():
                        raise
                    if time.monotonic() >= quiet_until:
                        quiet_until = time.monotonic() + COMPLAINT_SECONDS
                        self.listener.warn(f"{error}. Still following")

    async def _pass(self, watch: Watch, *, end: bool, watching: bool) -> None:
        dispatch, request = self.dispatch, self.request
        paced = request.speed is not None
        while not (plan := await dispatch.plan(watch, watching=watching, end=end, paced=paced)):
            ledger = await dispatch.ledger.read()
            if ledger.unfinished():
                self.listener.note("An earlier replay is unfinished. Sending the rest of it first.")
                await self._send(ledger.epoch, fresh=False, pace=None)
        survey, epoch = plan
        if epoch:
            self.listener.planned(epoch.records)
            pace = Pace(request.speed, epoch.period, time.monotonic()) if request.speed else None
            await self._send(epoch, fresh=True, pace=pace)
        for warning in (*survey.warnings, *survey.refused.values()):
            self.listener.warn(str(warning))
        for name in [] if request.follow else survey.waiting:
            self.listener.warn(f"{name}: the last line is unfinished, and waits; --end takes it")

    async def _send(self, epoch: Epoch | None, *, fresh: bool, pace: Pace | None) -> None:
        dispatch = self.dispatch
        await dispatch.release_empty(await dispatch.ledger.read())
        ledger = await dispatch.ledger.read()
        if epoch is None or epoch.id != ledger.epoch_id or not (queues := ledger.unfinished()):
            return
        width = len(queues) if pace else min(len(queues), MOST_WRITERS)
        memory = dispatch.config.run.memory // width
        how = Attempt(dispatch.writer, memory, self._count, self._retrying, fresh, pace)
        turn = asyncio.Semaphore(width)

        async def drain(tasks: Sequence[Task]) -> StreamgomError | None:
            for task in tasks:
                async with turn:
                    if error := await dispatch.run(epoch, task, how):
                        return error
            return None

        if errors := list(filter(None, await asyncio.gather(*map(drain, queues)))):
            raise type(errors[0])(
                f"{all_of(errors)}\nThe pipeline waits for the rest. Put that right and run "
                "`streamgom replay CONFIG` again, or give the rest up with --abandon"
            )

    async def _abandon(self) -> None:
        ledger = await self.dispatch.ledger.read()
        queues = ledger.unfinished()
        if ledger.epoch is None or not queues:
            self.listener.note("No replay is unfinished.")
            return
        await self.dispatch.release(ledger.epoch, [tasks[0].partition for tasks in queues])
        for name in sorted({s.name for tasks in queues for task in tasks for s in task.splits}):
            self.listener.warn(f"{name}: what had not been sent is given up")

    def _count(self, records: int) -> None:
        self.sent += records
        self.listener.sent(records)

    def _retrying(self, task: Task, error: StreamgomError) -> None:
        self.listener.warn(f"partition {task.partition}: {error}. Trying again")
