"""Keeps two runs out of a store that has neither locks nor conditional writes, as a keyspace.

A run writes a record of its own, keeps changing it, and then looks for others. Of two runs, one at
least sees the other. A record that stops changing is a killed run's. No clocks are compared.
"""

import secrets
import threading
import time
from contextlib import suppress

from streamgom.errors import StateError, UnavailableError
from streamgom.sink.metadata import Metadata

RENEW_SECONDS = 1.0
EXPIRE_SECONDS = 20.0
_PREFIX = "lease-"


class LockedError(StateError):
    """Another run or correction holds a store's lock."""


def busy(place: object) -> LockedError:
    return LockedError(
        f"{place} is being written by another run or a correction; wait until that one ends"
    )


def taken_over(place: object) -> StateError:
    return StateError(
        f"{place}: another run took over while this one was held up; nothing was published, so "
        "run it again"
    )


class Lease:
    def __init__(self, metadata: Metadata) -> None:
        self._metadata = metadata
        self._name = _PREFIX + secrets.token_hex(8)
        self._lost = False
        self._released = threading.Event()
        self._renewer = threading.Thread(target=self._renew, name="lease", daemon=True)
        metadata.save(self._name, b"")
        self._renewer.start()
        try:
            self._outlast_others()
        except BaseException:
            self.close()
            raise

    def check(self) -> None:
        """Refuse to go on if this run was paused for so long that another took over."""
        if self._lost or self._metadata.load(self._name) is None:
            raise taken_over(self._metadata.place)

    def close(self) -> None:
        self._released.set()
        self._renewer.join()
        with suppress(UnavailableError):  # it then expires
            self._metadata.delete(self._name)

    def _outlast_others(self) -> None:
        metadata = self._metadata
        others = {
            name: metadata.load(name) for name in metadata.names(_PREFIX) if name != self._name
        }
        deadline = time.monotonic() + EXPIRE_SECONDS
        while others and time.monotonic() < deadline:
            time.sleep(RENEW_SECONDS / 2)
            if any(seen is None or metadata.load(name) != seen for name, seen in others.items()):
                raise busy(metadata.place)
        for name in others:
            metadata.delete(name)

    def _renew(self) -> None:
        while not self._released.wait(RENEW_SECONDS) and not self._lost:
            with suppress(UnavailableError):
                self._lost = self._metadata.load(self._name) is None
                if not self._lost:
                    self._metadata.save(self._name, secrets.token_bytes(8))
