"""`serve --processes`: several workers that start, stop and answer probes as one.

Each is a member of the groups, as on a machine of its own. One's end, for any cause, ends the
others, so that whatever restarts a single process restarts them all.
"""

import gc
import multiprocessing
import os
import signal
import threading
import time
from collections.abc import Callable, Iterable, Iterator
from contextlib import nullcontext, suppress
from multiprocessing.connection import Connection, wait
from typing import Any

from prometheus_client import Metric

from streamgom.errors import StreamgomError
from streamgom.service.health import Health, listening

#: A worker that takes longer to answer a probe counts as dead.
ANSWER_SECONDS = 5
_FORK = multiprocessing.get_context("fork")
_STOPS = (signal.SIGTERM, signal.SIGINT)


def supervise(
    work: Callable[[int, Health], None],
    count: int,
    health: Health,
    listen: str | None,
    pipeline: str,
    drain_seconds: float,
) -> None:
    """Run `work(number, health)` in each process. Raises the error of the first that failed."""
    gc.freeze()  # so that the workers go on sharing the pages of all that has been imported
    family = _Family()
    # A signal would otherwise find a worker with this process's handlers, or none.
    signal.pthread_sigmask(signal.SIG_BLOCK, _STOPS)
    try:
        for number in range(count):
            family.workers.append(_Worker(number, work, health, family.workers))
        for stop in _STOPS:
            signal.signal(stop, family.on_signal)
        signal.pthread_sigmask(signal.SIG_UNBLOCK, _STOPS)
        with listening(listen, family, pipeline) if listen else nullcontext():
            ended = wait([worker.process.sentinel for worker in family.workers])
            family.end(drain_seconds)
    finally:
        family.end(drain_seconds)
    for worker in sorted(family.workers, key=lambda each: each.process.sentinel not in ended):
        worker.raise_its_error()


class _Worker:
    def __init__(
        self,
        number: int,
        work: Callable[[int, Health], None],
        health: Health,
        elders: Iterable["_Worker"],
    ) -> None:
        self.number, self._failures = number, _FORK.SimpleQueue()
        self.line, theirs = _FORK.Pipe()
        lines = [self.line, *(elder.line for elder in elders)]
        self.process = _FORK.Process(target=self._run, args=(work, health, theirs, lines))
        self.process.start()
        theirs.close()

    def _run(
        self,
        work: Callable[[int, Health], None],
        health: Health,
        line: Connection,
        parents: Iterable[Connection],
    ) -> None:
        for end in parents:
            end.close()
        # Until the roles start there is nothing to save.
        for stop in _STOPS:
            signal.signal(stop, lambda *_: os._exit(0))
        signal.pthread_sigmask(signal.SIG_UNBLOCK, _STOPS)
        threading.Thread(target=_answer, args=(line, health), name="health", daemon=True).start()
        try:
            work(self.number, health)
        except StreamgomError as error:
            self._failures.put((error.exit_code, str(error)))
        finally:
            signal.signal(signal.SIGTERM, signal.SIG_IGN)

    def raise_its_error(self) -> None:
        if not self._failures.empty():
            exit_code, message = self._failures.get()
        elif code := self.process.exitcode:
            cause = f"was killed by {signal.Signals(-code).name}" if code < 0 else "met a bug"
            hint = "; if memory ran out, give it more or use fewer processes"
            exit_code = 1
            message = f"process {self.number} {cause}{hint * (code == -signal.SIGKILL)}"
        else:
            return
        error = StreamgomError(message)
        error.exit_code = exit_code
        raise error


def _answer(line: Connection, health: Health) -> None:
    """From a thread, which answers when the loop is stuck. It stops a worker whose parent died."""
    with suppress(EOFError, OSError):
        while True:
            asked_at, question = line.recv()
            line.send((asked_at, getattr(health, question)()))
    os.kill(os.getpid(), signal.SIGTERM)


class _Family:
    """The `Probed` of all workers together."""

    def __init__(self) -> None:
        self.workers: list[_Worker] = []
        self._asking = threading.Lock()
        self._stopping = False

    def on_signal(self, number: int, _: object) -> None:
        if self._stopping and number == signal.SIGINT:  # a second Ctrl-C does not wait
            self._stop_all(kill=True)
            signal.signal(number, signal.SIG_DFL)
            signal.raise_signal(number)
        self._stopping = True
        self._stop_all()

    def end(self, seconds: float) -> None:
        self._stopping, deadline = True, time.monotonic() + seconds
        self._stop_all()
        for worker in self.workers:
            worker.process.join(max(0, deadline - time.monotonic()))
            worker.process.kill()
            worker.process.join()

    def why_dead(self) -> list[str]:
        return self._reasons("why_dead")

    def why_unready(self) -> list[str]:
        return ["draining"] if self._stopping else self._reasons("why_unready")

    def metrics(self) -> list[Metric]:
        """Each series has its worker's number as the label `process`."""
        joined: dict[str, Metric] = {}
        for number, metrics in self._ask("metrics"):
            for metric in metrics or ():
                label = {"process": str(number)}
                samples = [each._replace(labels=label | each.labels) for each in metric.samples]
                metric.samples = []
                joined.setdefault(metric.name, metric).samples += samples
        return list(joined.values())

    def _reasons(self, question: str) -> list[str]:
        silent = [] if self._stopping else [f"no answer for {ANSWER_SECONDS} s"]
        return [
            f"process {number}: {reason}"
            for number, reasons in self._ask(question)
            for reason in (silent if reasons is None else reasons)
        ]

    def _ask(self, question: str) -> list[tuple[int, Any]]:
        """Each worker's answer, or `None`."""
        with self._asking:
            now = time.monotonic()
            for worker in self.workers:
                with suppress(OSError):
                    worker.line.send((now, question))
            return [(each.number, next(_answers(each.line, now), None)) for each in self.workers]

    def _stop_all(self, *, kill: bool = False) -> None:
        for worker in self.workers:
            (worker.process.kill if kill else worker.process.terminate)()


def _answers(line: Connection, asked_at: float) -> Iterator[Any]:
    """A worker that was frozen first answers the questions that it has missed."""
    with suppress(EOFError, OSError):
        while line.poll(max(0, asked_at + ANSWER_SECONDS - time.monotonic())):
            to, answer = line.recv()
            if to == asked_at:
                yield answer
