"""Keeps two runs out of one bucket or keyspace, where no lock ends with its process.

A run writes a note of its own, keeps changing it, and then looks for others. Of two runs, at least
one sees the other. A note that stops changing was left by a killed run. No clocks are compared.
"""

import secrets
import threading
import time
from contextlib import suppress

from streamgom.errors import StateError, UnavailableError
from streamgom.sink.base import Store

RENEW_SECONDS = 1.0
EXPIRE_SECONDS = 20.0
_PREFIX = "lease-"


class LockedError(StateError):
    """Another run or correction holds a store's lock."""


def busy(place: object) -> LockedError:
    return LockedError(f"{place} is being written by another run; wait until that one ends")


class Lease:
    def __init__(self, store: Store) -> None:
        self._store = store
        self._name = _PREFIX + secrets.token_hex(8)
        self._lost = False
        self._released = threading.Event()
        self._renewer = threading.Thread(target=self._renew, name="lease", daemon=True)
        store.save(self._name, b"")
        self._renewer.start()
        try:
            self._outlast_others()
        except BaseException:
            self.release()
            raise

    def check(self) -> None:
        """Refuse to go on if this run was paused for so long that another took over."""
        if self._lost or self._store.load(self._name) is None:
            raise StateError(
                f"{self._store.address}: another run took over while this one was held up; "
                "nothing was published, so run it again"
            )

    def release(self) -> None:
        self._released.set()
        self._renewer.join()
        with suppress(UnavailableError):  # it then expires
            self._store.delete(self._name)

    def _outlast_others(self) -> None:
        store = self._store
        others = {name: store.load(name) for name in store.names(_PREFIX) if name != self._name}
        deadline = time.monotonic() + EXPIRE_SECONDS
        while others and time.monotonic() < deadline:
            time.sleep(RENEW_SECONDS / 2)
            if any(seen is None or store.load(name) != seen for name, seen in others.items()):
                raise busy(store.address)
        for name in others:
            store.delete(name)

    def _renew(self) -> None:
        while not self._released.wait(RENEW_SECONDS) and not self._lost:
            with suppress(UnavailableError):
                self._lost = self._store.load(self._name) is None
                if not self._lost:
                    self._store.save(self._name, secrets.token_bytes(8))
