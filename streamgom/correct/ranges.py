"""The range of time that a rebuild is asked for, and words for the results that it left."""

from dataclasses import dataclass

import pyarrow as pa
import pyarrow.compute as pc

from streamgom.errors import ConfigError, InputError
from streamgom.model.advice import FROM_THE_START
from streamgom.model.arrays import as_numpy
from streamgom.model.events import BEFORE_ALL, NEVER
from streamgom.model.times import show_time
from streamgom.sink.selection import Time, parse_time


@dataclass(frozen=True)
class TimeRange:
    #: `None` for the input's first event.
    since: int | None
    until: int = NEVER

    @classmethod
    def of(cls, since: Time, until: Time | None) -> "TimeRange":
        from_the_start = isinstance(since, str) and since.strip().lower() == FROM_THE_START
        first = None if from_the_start else parse_time(since, "since")
        stop = NEVER if until is None else parse_time(until, "until")
        if first is not None and first >= stop:
            raise ConfigError(f"since ({since}) is not before until ({until}), which is left out")
        return cls(first, stop)

    def start(self, first_event: int) -> int:
        return first_event if self.since is None else self.since

    def require_events(self, first: int, last: int) -> None:
        """`first` and `last` are the times of the input's events."""
        if first > last:
            raise InputError("the input has no events; nothing was changed")
        if first >= self.until or last < self.start(BEFORE_ALL):
            raise InputError(
                f"the input's events run from {show_time(first)} to {show_time(last)}, so none is "
                f"{self}. Nothing was changed; check the range, or name files that cover it"
            )

    def __str__(self) -> str:
        since = [] if self.since is None else [f"at or after {show_time(self.since)}"]
        until = [] if self.until == NEVER else [f"before {show_time(self.until)}"]
        return " and ".join(since + until) or "at any time"


def describe_left(stretches: pa.RecordBatch) -> str:
    """Of a table of `key`, `start` and `end`: whose results they are, and when."""
    keys = pc.unique(stretches["key"])
    first, last = int(as_numpy(stretches["start"]).min()), int(as_numpy(stretches["end"]).max())
    others = f" and {len(keys) - 1:,} other key{'s' * (len(keys) > 2)}" if len(keys) > 1 else ""
    return f"{keys[0].as_py()[:100]!r}{others}, between {show_time(first)} and {show_time(last)}"
