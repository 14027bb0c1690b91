"""Gets decoders the schemas that they ask for, from the registry."""

import logging
import threading
import time
from collections import deque
from collections.abc import Callable
from typing import TypeVar, TypeVarTuple

from streamgom.config.input import InputSettings
from streamgom.errors import UnavailableError
from streamgom.formats.records.schemas import KnownSchemas, Schema, SchemaError, SchemasNeeded
from streamgom.problems import PROBLEMS, Kind
from streamgom.retries import Backoff

log = logging.getLogger(__name__)
T = TypeVar("T")
Ts = TypeVarTuple("Ts")

#: For so long, an id that the registry lacked is not asked for again.
UNKNOWN_SECONDS = 60
#: A call asks for no longer, so that its caller can show that it is alive, or stop.
_ASKING_SECONDS = 5
_BACKOFF = Backoff(first=0.5, longest=10.0)


class SchemaSupply:
    """Thread-safe."""

    def __init__(
        self, settings: InputSettings, clock: Callable[[], float] = time.monotonic
    ) -> None:
        self._settings, self._clock = settings, clock
        self._schemas: dict[int, Schema] = {}
        #: When to forget each reason that a decoder was given in place of a schema.
        self._doubts: deque[tuple[float, KnownSchemas, int]] = deque()
        self._lock = threading.Lock()

    def supplying(self, function: Callable[[*Ts], T], *arguments: *Ts) -> T:
        """Call what decodes, and again once it has the schemas that it asked for.

        Raises `UnavailableError` while the registry is down.
        """
        if self._doubts:
            self._forget_doubts()
        while True:
            try:
                return function(*arguments)
            except SchemasNeeded as needed:
                self._supply(needed.known, needed.ids)

    def waiting(self, function: Callable[[*Ts], T], *arguments: *Ts) -> T:
        """`supplying`, for a command. It waits for the registry."""
        return patiently(lambda: self.supplying(function, *arguments))

    def _forget_doubts(self) -> None:
        with self._lock:
            while self._doubts and self._doubts[0][0] <= self._clock():
                _, known, id = self._doubts.popleft()
                known.entries.pop(id, None)

    def _supply(self, known: KnownSchemas, ids: list[int]) -> None:
        with self._lock:
            until = self._clock() + _ASKING_SECONDS
            for done, id in enumerate(ids):
                if id in known.entries:
                    continue
                if self._clock() > until:
                    # Or the first of a long list would be forgotten before the last was known.
                    renewed = self._clock() + UNKNOWN_SECONDS
                    self._doubts = deque((renewed, *doubt[1:]) for doubt in self._doubts)
                    raise UnavailableError(
                        f"the schema registry {self._settings.registry} has still to be asked for "
                        f"{len(ids) - done:,} ids that records name; if that is more than it has, "
                        "some producer does not write its wire format"
                    )
                known.entries[id] = entry = self._schemas.get(id) or self._fetch(id)
                if isinstance(entry, str):
                    self._doubts.append((self._clock() + UNKNOWN_SECONDS, known, id))

    def _fetch(self, id: int) -> Schema | str:
        from streamgom.formats.records.registry import Registry

        try:
            if schema := Registry(self._settings).schema(id):
                log.info("fetched a schema", extra={"id": id, "format": schema.format})
                self._schemas[id] = schema
                return schema
            reason = f"the registry has no schema {id}"
        except SchemaError as error:
            reason = f"schema {id} cannot be used: {error}"
        PROBLEMS.report(
            Kind.SET_ASIDE,
            f"{reason}, so its records go to the dead letters. Check that input.registry is the "
            "one that the producers use; `streamgom rebuild` then takes the records in",
            "schemas",
        )
        return reason


def patiently(attempt: Callable[[], T]) -> T:
    with PROBLEMS.retrying() as failed:
        return _BACKOFF.call(attempt, lambda error, _: failed(error))
