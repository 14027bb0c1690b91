"""The vectorised job interface: many keys' ordered events in, results and state out."""

from abc import ABC, abstractmethod
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Literal

import pyarrow as pa

from streamgom.model.events import BEFORE_ALL, KEY, Field, Int64s
from streamgom.model.lists import Lists
from streamgom.model.times import DAY

TIMESTAMP = pa.timestamp("us", tz="UTC")
#: Every result begins with these columns. The engine fills in `id`.
RESULT_COLUMNS = (
    pa.field("id", pa.string()),
    pa.field("key", pa.string()),
    pa.field("start", TIMESTAMP),
    pa.field("end", TIMESTAMP),
)
#: A labelled event is a result too, which starts and ends at its time. Its fields follow these.
EVENT_COLUMNS = (
    *RESULT_COLUMNS,
    pa.field("time", TIMESTAMP),
    pa.field("session_id", pa.string()),
    pa.field("position", pa.int64()),
)

#: The deadline of a key that keeps no state.
FORGET = BEFORE_ALL

#: Why keys are closed: the watermark passed their deadline, the input ended, or it fell silent.
#: `open` asks how the results stand so far; the state in the answer is thrown away.
Cause = Literal["timeout", "end", "idle", "open"]


@dataclass(frozen=True)
class Labels:
    """Events, and the results that they belong to, which may still be open.

    Result `i` has the key `owners[i]`, and that start and ordinal. Event `j` is number
    `positions[j]`, from 1, of result `results[j]`. `events` has its time, and then its fields.
    """

    owners: Int64s
    starts: Int64s
    ordinals: Int64s | None
    events: pa.RecordBatch
    results: Int64s
    positions: Int64s


@dataclass(frozen=True)
class Step:
    """A job's answer about some keys.

    `results` has the job's schema without `id`, and result `i` belongs to key `owners[i]`. A job
    that can give one key two results with the same start numbers them from 0 in `ordinals`.

    `state` and `deadlines` have a row for each key. A deadline is the latest event time that the
    state waits for, `NEVER` to keep the state without a time-out, or `FORGET` to drop it.
    """

    results: pa.RecordBatch
    owners: Int64s
    state: pa.RecordBatch
    deadlines: Int64s
    ordinals: Int64s | None = None
    labels: Labels | None = None


class Review:
    """Looks at the whole input of a run on files before it is merged, and at its results."""

    def see(self, segment: Lists) -> None:
        """Called from several threads."""

    def see_results(self, rows: pa.RecordBatch) -> None:
        """Called with each batch of results, on one thread."""

    def warnings(self) -> list[str]:
        return []


class Job(ABC):
    """Turns each key's events into results. Methods are pure, and run on several threads at once.

    Results must not depend on how a key's events are cut into calls. So `advance` itself applies
    any deadline that falls before or between the events that it is given.
    """

    #: Names the results' table.
    name: str
    #: The settings that shape results, as JSON values. Stored results and state are held to them.
    identity: Mapping[str, object]
    fields: tuple[Field, ...]
    #: `RESULT_COLUMNS` and the job's own.
    schema: pa.Schema
    state_schema: pa.Schema
    #: Stored with the state; a checkpoint of another version is refused.
    state_version: int = 1
    #: Microseconds of wall time after which silent input closes open results; `None` for never.
    idle_timeout: int | None = None
    #: Whether it has no time-out, and takes late events at a later time, with their `OWN_TIME`.
    books_late: bool = False
    #: `EVENT_COLUMNS` and the fields that go with them, if the job labels its events.
    event_schema: pa.Schema | None = None

    @property
    def id_settings(self) -> Mapping[str, object]:
        """The settings that are part of every `id`."""
        return self.identity

    @property
    def longest_pause(self) -> int | None:
        """After a longer pause in its events, a key has no state. `None` if there is none."""
        return self.idle_timeout

    @abstractmethod
    def advance(self, lists: Lists, state: pa.RecordBatch) -> Step:
        """Take each key's next events. `state` has a row a key, all null for a new key.

        Time goes back only after `close` for `end` or `idle`, and then not behind the watermark.
        """

    def advance_to(self, lists: Lists, state: pa.RecordBatch, watermark: int) -> Step:
        """`advance`, with no earlier event to come. A job may time keys out at once."""
        return self.advance(lists, state)

    @abstractmethod
    def close(self, keys: pa.Array, state: pa.RecordBatch, cause: Cause) -> Step:
        """Finish what is open for these keys. After a time-out, deadlines must have moved on."""

    def may_finish(self, since: int, until: int) -> bool:
        """Whether a result can finish while the watermark moves from `since` to `until`.

        Each call of `advance` copies its keys' state. While the answer is no, events are saved up
        for fewer calls, which keeps a job whose state grows from taking quadratic time.
        """
        return True

    def fold(self, lists: Lists) -> Lists:
        """Shrink each of a chunk's lists early, to rows that `advance` also accepts. Files only."""
        return lists

    def review(self) -> Review:
        return Review()

    def seeds(self, first: int, last: int) -> pa.RecordBatch | None:
        """Events that begin keys which the input, from `first` to `last`, may never name.

        They count in no account, and repeating them changes nothing.
        """
        return None

    def remembers_until(self, times: Int64s) -> Int64s:
        """For `dedupe`: the last time at which an event is a duplicate of one at each of these."""
        return times + (DAY if self.idle_timeout is None else self.idle_timeout)

    def result_keys(self, keys: pa.Array) -> pa.RecordBatch:
        """The columns of results that tell these keys of events apart, `key` first."""
        return pa.record_batch([keys], [KEY])

    def resume(self, results: pa.RecordBatch) -> Step | None:
        """The state just after these results, one a key, if the results tell it."""
        return None
