"""What a command and all its descendants use: wall time, CPU time and memory."""

import contextlib
import os
import signal
import subprocess
import threading
import time
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Self

import psutil

Command = Sequence[str | Path | int]

ROOT = Path(__file__).parent.parent
_SAMPLE_SECONDS = 0.02
_SAMPLES_BETWEEN_SEARCHES = 25


class BenchmarkError(Exception):
    """An engine failed or gave other results, so there is no figure to report."""


@dataclass(frozen=True)
class Usage:
    wall_seconds: float
    cpu_seconds: float
    #: The peak of resident memory, summed over the processes.
    resident_bytes: int
    #: The same without mapped files, whose pages the system can drop at any time.
    private_bytes: int


class Watched:
    """A running command, whose output goes to `log`. Leaving the block kills what is left of it."""

    def __init__(self, command: Command, log: Path) -> None:
        self._log = log
        self._cpu_by_pid: dict[int, float] = {}
        self._resident_bytes = self._private_bytes = 0
        self._reaped_cpu = 0.0
        self._ended: float | None = None
        self._exited = threading.Event()
        with log.open("wb") as output:
            self._started = time.perf_counter()
            self._child = subprocess.Popen(
                [str(word) for word in command],
                stdin=subprocess.DEVNULL,
                stdout=output,
                stderr=subprocess.STDOUT,
                cwd=ROOT,
                process_group=0,
            )
        self._root = psutil.Process(self._child.pid)
        for task in (self._reap, self._sample):
            threading.Thread(target=task, daemon=True).start()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        with contextlib.suppress(ProcessLookupError):
            os.killpg(self._child.pid, signal.SIGKILL)
        self._exited.wait()

    def wait(self, seconds: float) -> bool:
        """Whether the command ended within that time. Raises if it failed."""
        if self._exited.wait(seconds) and self._child.returncode:
            raise self.failure(f"exited with status {self._child.returncode}")
        return self._exited.is_set()

    def send_signal(self, number: int) -> None:
        os.kill(self._child.pid, number)

    def failure(self, what: str) -> BenchmarkError:
        output = self._log.read_text(errors="replace")[-3000:]
        return BenchmarkError(f"{' '.join(self._child.args)} {what}:\n{output}")

    def usage(self) -> Usage:
        """Up to the command's end, or up to now."""
        # The system's total is exact, but lacks descendants that nobody waited for.
        cpu = max(self._reaped_cpu, sum(self._cpu_by_pid.copy().values()))
        wall = (self._ended or time.perf_counter()) - self._started
        return Usage(wall, cpu, self._resident_bytes, self._private_bytes)

    def _reap(self) -> None:
        _, status, used = os.wait4(self._child.pid, 0)
        self._ended = time.perf_counter()
        self._reaped_cpu = used.ru_utime + used.ru_stime
        self._child.returncode = os.waitstatus_to_exitcode(status)
        self._exited.set()

    def _sample(self) -> None:
        family = [self._root]
        samples = 0
        while not self._exited.wait(_SAMPLE_SECONDS):
            samples += 1
            if samples % _SAMPLES_BETWEEN_SEARCHES == 0:
                with contextlib.suppress(psutil.Error):
                    family = [self._root, *self._root.children(recursive=True)]
            resident = mapped = 0
            for member in family:
                with contextlib.suppress(psutil.Error):
                    self._cpu_by_pid[member.pid] = cpu_seconds(member)
                    memory = member.memory_info()
                    resident += memory.rss
                    mapped += getattr(memory, "shared", 0)  # only Linux tells
            self._resident_bytes = max(self._resident_bytes, resident)
            self._private_bytes = max(self._private_bytes, resident - mapped)


def cpu_seconds(process: psutil.Process) -> float:
    times = process.cpu_times()
    return times.user + times.system
