"""A bucket's lock: one object, taken and renewed by conditional writes.

Of two runs that want it, exactly one gets it. Nothing ends with a process here, so an object that
stops changing is taken for a killed run's. No clocks are compared.
"""

import secrets
import threading
import time
from contextlib import suppress

from streamgom.sink import lease
from streamgom.sources.objects import Object, Objects


class BucketLock:
    """Its methods raise `OSError` as `Objects` does."""

    def __init__(self, objects: Objects, key: str, place: str) -> None:
        self._objects, self._key, self._place = objects, key, place
        self._owner = secrets.token_hex(8).encode()
        self._released = threading.Event()
        self._take()
        self._renewer = threading.Thread(target=self._renew, name="lock", daemon=True)
        self._renewer.start()

    def check(self) -> None:
        """Refuse to go on if this run was paused for so long that another took over."""
        if not self._own():
            raise lease.taken_over(self._place)

    def close(self) -> None:
        self._released.set()
        self._renewer.join()
        with suppress(OSError):  # it then expires
            if self._own():
                self._objects.delete(self._key)

    def _take(self) -> None:
        seen, deadline = self._read(), time.monotonic() + lease.EXPIRE_SECONDS
        while seen and time.monotonic() < deadline:
            time.sleep(lease.RENEW_SECONDS / 2)
            if (now := self._read()) and now != seen:
                raise lease.busy(self._place)
            seen = now
        if seen:
            self._objects.replace(seen[1], self._content())
        else:
            self._objects.create(self._key, self._content())
        # The answer to a write that was retried may be about its own first try.
        if not self._own():
            raise lease.busy(self._place)

    def _renew(self) -> None:
        while not self._released.wait(lease.RENEW_SECONDS):
            with suppress(OSError):
                if (own := self._own()) is None:
                    return
                self._objects.replace(own, self._content())

    def _content(self) -> bytes:
        return b"%s %s\n" % (self._owner, secrets.token_hex(8).encode())

    def _own(self) -> Object | None:
        found = self._read()
        return found[1] if found and found[0].startswith(self._owner) else None

    def _read(self) -> tuple[bytes, Object] | None:
        with suppress(FileNotFoundError):
            return self._objects.read(self._key)
        return None
