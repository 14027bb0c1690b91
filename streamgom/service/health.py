"""Liveness from progress, and the HTTP server behind `serve --listen`."""

import socket
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from datetime import timedelta
from http import HTTPStatus
from http.server import BaseHTTPRequestHandler
from socketserver import ThreadingTCPServer
from typing import Protocol
from urllib.parse import urlsplit

from prometheus_client import CONTENT_TYPE_PLAIN_0_0_4, Metric

from streamgom.errors import ConfigError
from streamgom.service import metrics

_PLAIN_TEXT = "text/plain; charset=utf-8"


class Probed(Protocol):
    def why_dead(self) -> list[str]: ...
    def why_unready(self) -> list[str]: ...
    def metrics(self) -> list[Metric]: ...


class Health:
    """A process is alive while each of its roles keeps going round its loop.

    A client can stall with its process and its connections still up, so being up proves nothing.
    """

    def __init__(self, stall: timedelta, clock: Callable[[], float] = time.monotonic) -> None:
        self._stall_seconds = stall.total_seconds()
        self._clock = clock
        self._progressed_at: dict[str, float] = {}
        self._starting: set[str] = set()
        self._draining = False

    def watch(self, role: str) -> Callable[[], None]:
        """Returns the role's `beat`, to be called on every turn of its loop, busy or idle."""
        self._progressed_at[role] = self._clock()
        self._starting.add(role)
        metrics.PROGRESS_AGE.labels(role).set_function(lambda: self._age(role))

        def beat() -> None:
            self._progressed_at[role] = self._clock()
            self._starting.discard(role)

        return beat

    def drain(self) -> None:
        self._draining = True

    def why_dead(self) -> list[str]:
        return [
            f"the {role} has made no progress for {self._age(role):.0f} s"
            for role in list(self._progressed_at)
            if self._age(role) > self._stall_seconds
        ]

    def why_unready(self) -> list[str]:
        if self._draining:
            return ["draining"]
        starting = [f"the {role} is starting" for role in sorted(self._starting)]
        return self.why_dead() or (starting if self._progressed_at else ["starting"])

    def metrics(self) -> list[Metric]:
        return metrics.collect()

    def _age(self, role: str) -> float:
        return self._clock() - self._progressed_at[role]


@contextmanager
def listening(address: str, health: Probed, pipeline: str) -> Iterator[None]:
    """Serve /healthz, /readyz and /metrics from a thread, which answers when the loop is stuck."""
    try:
        server = _Server(parse_address(address), health, pipeline)
    except OSError as error:
        raise ConfigError(
            f"--listen {address}: {error.strerror}; give a free port on an address of this machine"
        ) from None
    with server:
        threading.Thread(target=server.serve_forever, name="health", daemon=True).start()
        try:
            yield
        finally:
            server.shutdown()


def parse_address(address: str) -> tuple[str, int]:
    """`HOST:PORT` or `[IPV6]:PORT`. With no host, as in `9464` or `:9464`, it is the loopback."""
    host, _, port = address.strip().rpartition(":")
    if not (port.isdecimal() and 0 < int(port) < 65536) or "/" in host:
        raise ConfigError(
            f"--listen {address}: write a port or HOST:PORT, such as 9464 or 0.0.0.0:9464"
        )
    return host.strip("[]") or "127.0.0.1", int(port)


class _Server(ThreadingTCPServer):
    allow_reuse_address = True
    daemon_threads = True

    def __init__(self, address: tuple[str, int], health: Probed, pipeline: str) -> None:
        self.address_family = socket.AF_INET6 if ":" in address[0] else socket.AF_INET
        self.health, self.pipeline = health, pipeline
        super().__init__(address, _Handler)


class _Handler(BaseHTTPRequestHandler):
    server: _Server
    timeout = 10

    def handle(self) -> None:
        try:
            super().handle()
        except ConnectionError:  # a probe that gave up waiting
            self.close_connection = True

    def do_GET(self) -> None:
        match urlsplit(self.path).path:
            case "/healthz":
                self._answer_probe(self.server.health.why_dead())
            case "/readyz":
                self._answer_probe(self.server.health.why_unready())
            case "/metrics":
                body = metrics.exposition(self.server.pipeline, self.server.health.metrics)
                self._answer(HTTPStatus.OK, body, CONTENT_TYPE_PLAIN_0_0_4)
            case _:
                self._answer(HTTPStatus.NOT_FOUND, b"try /healthz, /readyz or /metrics\n")

    def _answer_probe(self, problems: list[str]) -> None:
        status = HTTPStatus.SERVICE_UNAVAILABLE if problems else HTTPStatus.OK
        self._answer(status, "".join(f"{line}\n" for line in problems or ["ok"]).encode())

    def _answer(self, status: HTTPStatus, body: bytes, content_type: str = _PLAIN_TEXT) -> None:
        self.send_response(status)
        self.send_header("Content-Type", content_type)
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(body)

    def log_message(self, format: str, *args: object) -> None:
        """Probes come every few seconds, and would bury the log."""
