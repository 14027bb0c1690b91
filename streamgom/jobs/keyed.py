"""The small interface for a job of your own: one key at a time, in plain Python."""

from abc import ABC, abstractmethod
from collections.abc import Mapping
from copy import deepcopy
from datetime import datetime, timedelta
from typing import Any, Generic, TypeVar

import pyarrow as pa

from streamgom.config.base import micros
from streamgom.errors import ConfigError
from streamgom.model.times import as_time

State = TypeVar("State")


class KeyedJob(ABC, Generic[State]):
    """Subclass this and name it in the config, whose other `[job]` keys go to `__init__`.

    One object serves every key, on several threads, so all that changes belongs in `key.state`.
    """

    #: A dataclass whose fields all have defaults. It is stored as JSON, by its annotations.
    state: type[State]
    #: The input fields to read, each as `str`, `int`, `float` or a `pyarrow.decimal128`.
    fields: Mapping[str, Any] = {}
    #: The results' own columns, each with a Python or Arrow type.
    columns: Mapping[str, Any] = {}
    #: How long after the time given to `key.start_timer` the timer runs out.
    timeout: timedelta | None = None
    #: Raise it when stored states no longer fit `state`. Older checkpoints are then refused.
    state_version: int = 1

    @abstractmethod
    def on_events(self, key: "Key[State]", events: pa.RecordBatch) -> None:
        """Take the key's next events, in time order: a column `time`, then `fields`.

        A batch never runs past the key's timer, nor spans more than `timeout`. So a timer that is
        started at any of its events runs out after the batch, wherever the input was cut.
        """

    def on_timeout(self, key: "Key[State]") -> None:
        """The timer ran out, or the input ended while it ran. The state stays until it is reset."""

    def on_end(self, key: "Key[State]") -> None:
        """The input ended, and after any time-out the key still has state."""


class Key(Generic[State]):
    """One key, during a call of the job."""

    def __init__(self, job: KeyedJob[State], name: str, state: State, timer: int | None) -> None:
        self.name = name
        self.state = state
        self._job = job
        self._timer = timer
        self._rows: list[dict[str, Any]] = []
        #: The time of the last event of the batch in hand; `None` outside `on_events`.
        self._now: int | None = None

    def emit(self, *, start: datetime, end: datetime, events: int, **columns: Any) -> None:
        """Add a result, given the times of its first and last event, and how many it has."""
        if unknown := columns.keys() - self._job.columns.keys():
            raise self._misuse(f"emit got {min(unknown)!r}, which is not one of `columns`")
        first, last = self._micros(start), self._micros(end)
        if last < first or not isinstance(events, int) or events < 0:
            raise self._misuse("emit needs `start` <= `end`, and a count in `events`")
        # A list that is also in the state may change before the row is written.
        own = {
            n: deepcopy(v) if isinstance(v, list | dict | set) else v for n, v in columns.items()
        }
        self._rows.append({"key": self.name, "start": first, "end": last, "events": events, **own})

    def start_timer(self, time: datetime) -> None:
        """Call `on_timeout` once event time is past `time + timeout`. A key has one timer."""
        if self._job.timeout is None or self._now is None:
            raise self._misuse("start_timer is for on_events, in a job that sets `timeout`")
        timer = self._micros(time) + micros(self._job.timeout)
        if timer < self._now:
            raise self._misuse(f"a timer from {time} has already run out; give an event's time")
        self._timer = timer

    def stop_timer(self) -> None:
        self._timer = None

    def reset(self) -> None:
        """Return to a new state and stop the timer. A key that is left so takes no memory."""
        self.state, self._timer = self._job.state(), None

    def _micros(self, time: datetime) -> int:
        if not isinstance(time, datetime) or time.tzinfo is None:
            raise self._misuse(f"expected a datetime with a time zone, not {time!r}")
        return as_time(time)

    def _misuse(self, problem: str) -> ConfigError:
        return ConfigError(f"{type(self._job).__name__}, key {self.name!r}: {problem}")
