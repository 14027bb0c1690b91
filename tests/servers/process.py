"""A child process that logs to a file and can be stopped, killed, frozen and started again."""

import itertools
import os
import random
import signal
import socket
import subprocess
import urllib.error
import urllib.request
from contextlib import ExitStack, contextmanager
from pathlib import Path

from tests.servers.waiting import PATIENCE_SECONDS, wait_until

LOOPBACK = "127.0.0.1"

# Below the ephemeral range, so no outgoing connection takes a port while its server restarts.
_PORTS = range(20_000, 32_000)


def _own_ports():
    """Each of pytest's workers has its share, since a port is chosen well before it is bound."""
    worker = int(os.environ.get("PYTEST_XDIST_WORKER", "gw0").removeprefix("gw"))
    ports = _PORTS[worker :: int(os.environ.get("PYTEST_XDIST_WORKER_COUNT", "1"))]
    return random.Random().sample(ports, len(ports))


_unused_ports = iter(_own_ports())


def free_port(*preferred):
    for port in itertools.chain(preferred, _unused_ports):
        with socket.socket() as probe:
            probe.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)  # as the servers do
            try:
                probe.bind((LOOPBACK, port))
            except OSError:
                continue
        return port
    raise RuntimeError("no free port is left")


def http_get(url, context=None):
    """The status and text of a response, or (0, "") while nothing answers."""
    handlers = urllib.request.ProxyHandler({}), urllib.request.HTTPSHandler(context=context)
    try:
        with urllib.request.build_opener(*handlers).open(url, timeout=30) as response:
            return response.status, response.read().decode()
    except urllib.error.HTTPError as refusal:
        with refusal:
            return refusal.code, refusal.read().decode()
    except OSError:
        return 0, ""


class Process:
    """As a context manager, it is ready inside the block and gone after it."""

    def __init__(self, command, log_path, *, env=None, cwd=None, detached=False):
        self.command = [str(word) for word in command]
        self.log_path = Path(log_path)
        self.env = env or {}
        self.cwd = cwd
        self._detached = detached
        self._child = None
        self._log_start = 0

    def ready(self):
        return True

    def launch(self):
        """Start without waiting, so that several servers can come up side by side."""
        self.log_path.parent.mkdir(parents=True, exist_ok=True)
        with self.log_path.open("ab") as log:
            self._log_start = log.tell()
            self._child = subprocess.Popen(
                self.command,
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=log,
                env=os.environ | self.env,
                cwd=self.cwd,
                start_new_session=self._detached,
            )
        return self

    def start(self):
        return self.launch().wait_until_ready()

    def wait_until_ready(self):
        self.wait_until(self.ready, f"{self.log_path.stem} to start", timeout=2 * PATIENCE_SECONDS)
        return self

    def wait_until(self, condition, what, **patience):
        """Like `waiting.wait_until`, but fails at once, with the log, if the process exits."""

        def holds_while_running():
            was_running = self.running
            value = condition()
            if not value and not was_running:
                raise RuntimeError(
                    f"exit code {self._child.returncode} while waiting for {what}:\n{self._tail()}"
                )
            return value

        try:
            return wait_until(holds_while_running, what, **patience)
        except TimeoutError as error:
            raise TimeoutError(f"{error}:\n{self._tail()}") from None

    def wait(self, timeout=PATIENCE_SECONDS):
        """The exit code."""
        try:
            return self._child.wait(timeout)
        except subprocess.TimeoutExpired:
            raise TimeoutError(f"still running after {timeout} s:\n{self._tail()}") from None

    def stop(self, timeout=PATIENCE_SECONDS):
        """SIGTERM, then the exit code."""
        self.terminate()
        return self.wait(timeout)

    def terminate(self):
        self._child.terminate()

    def kill(self):
        if self._child is not None:
            self._child.kill()
            self._child.wait()

    def restart(self):
        self.kill()
        return self.start()

    def freeze(self):
        self._child.send_signal(signal.SIGSTOP)

    def thaw(self):
        self._child.send_signal(signal.SIGCONT)

    @property
    def pid(self):
        return self._child.pid

    @property
    def running(self):
        return self._child is not None and self._child.poll() is None

    @property
    def log(self):
        """All that it has printed since its latest start."""
        with self.log_path.open("rb") as log:
            log.seek(self._log_start)
            return log.read().decode(errors="replace")

    def _tail(self):
        return self.log[-4000:]

    def __enter__(self):
        try:
            return self.start()
        except BaseException:
            self.kill()
            raise

    def __exit__(self, *_):
        self.kill()


@contextmanager
def side_by_side(*processes):
    """Like `with a, b:`, but none waits for the one before it to be ready."""
    with ExitStack() as running:
        for process in processes:
            running.callback(process.kill)
            process.launch()
        yield [process.wait_until_ready() for process in processes]
