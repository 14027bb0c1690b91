"""The ledger: the files that were taken, the latest wave, and how far its tasks have come. No I/O.

It is a log of entries that any process may add to. Every reader applies them in the log's order
and skips those that no longer fit, so all agree without a lock.
"""

from dataclasses import dataclass, field
from functools import cache
from typing import Annotated, Any, Literal

import orjson
from pydantic import Discriminator, TypeAdapter

from streamgom.errors import StateError
from streamgom.replay.catalog import Known
from streamgom.replay.epochs import Task, Wave

VERSION = 1


@dataclass(frozen=True)
class Proposal:
    """A wave. Of those that follow the same one, the first in the log counts."""

    follows: int | None
    wave: Wave
    #: The catalog's entries that it changes, or if `whole` all: the log may then start here.
    files: dict[int, Known]
    whole: bool
    kind: Literal["wave"] = "wave"


@dataclass(frozen=True)
class Outcome:
    """A partition's tasks up to `number` are done, or that one has used up its retries."""

    wave: int
    partition: int
    number: int
    error: str | None = None
    kind: Literal["task"] = "task"


Entry = Proposal | Outcome


@cache
def _adapter() -> TypeAdapter[Entry]:
    return TypeAdapter(Annotated[Entry, Discriminator("kind")])


def encode(entry: Entry) -> bytes:
    return b'{"v":%d,"entry":%s}' % (VERSION, _adapter().dump_json(entry))


def decode(stored: bytes, place: str) -> Entry:
    try:
        return _adapter().validate_python(read_versioned(stored, place)["entry"])
    except (ValueError, KeyError):
        raise foreign(place) from None


def read_versioned(stored: bytes, place: str) -> dict[str, Any]:
    """The fields of a JSON object beside its version."""
    try:
        fields = dict(orjson.loads(stored))
        version = int(fields.pop("v"))
    except (ValueError, TypeError, KeyError):
        raise foreign(place) from None
    if version > VERSION:
        raise StateError(
            f"{place} has format version {version}, and this release reads up to {VERSION}; "
            "upgrade streamgom"
        )
    return fields


def foreign(place: str) -> StateError:
    return StateError(
        f"{place} was not written by streamgom; give the pipeline a `name` of its own"
    )


@dataclass
class Ledger:
    files: dict[int, Known] = field(default_factory=dict)
    wave: Wave | None = None
    #: For each partition: how many of its tasks are done, how often one has failed in this wave,
    #: and why the next one did.
    done: list[int] = field(default_factory=list)
    failures: list[int] = field(default_factory=list)
    errors: dict[int, str] = field(default_factory=dict)

    @property
    def wave_id(self) -> int | None:
        return self.wave.id if self.wave else None

    def unfinished(self) -> list[tuple[Task, ...]]:
        """The remaining tasks of each partition that has any."""
        tasks = self.wave.tasks if self.wave else ()
        return [own[done:] for own, done in zip(tasks, self.done, strict=True) if own[done:]]

    def apply(self, entry: Entry) -> bool:
        """False if the entry has been overtaken, and changes nothing."""
        if isinstance(entry, Proposal):
            if entry.follows != self.wave_id:
                return False
            self.start_from(entry)
        elif entry.wave != self.wave_id or entry.number < self.done[entry.partition]:
            return False
        elif entry.error is None:
            self.done[entry.partition] = entry.number + 1
            self.errors.pop(entry.partition, None)
        else:
            self.failures[entry.partition] += 1
            self.errors[entry.partition] = entry.error
        return True

    def start_from(self, proposal: Proposal) -> None:
        self.files.update(proposal.files)
        self.wave, partitions = proposal.wave, len(proposal.wave.tasks)
        self.done, self.failures, self.errors = [0] * partitions, [0] * partitions, {}
