"""The ledger: the files that were taken, the latest epoch, and how far its tasks have come. No I/O.

It is a log of entries that any process may add to. Every reader applies them in the log's order
and skips those that no longer fit, so all agree without a lock.
"""

from dataclasses import dataclass, field
from typing import Any

from streamgom.errors import StateError
from streamgom.model.stored import Fields, Format
from streamgom.replay.catalog import STORED_FILES, Known
from streamgom.replay.epochs import STORED_EPOCH, Epoch, Task

LEDGER_ENTRY = Format(1)
FOREIGN = "was not written by streamgom; give the pipeline a `name` of its own"


@dataclass(frozen=True)
class Proposal:
    """An epoch. Of those that follow the same one, the first in the log counts."""

    follows: int | None
    epoch: Epoch
    #: The catalog's entries that it changes, or if `whole` all: the log may then start here.
    files: dict[int, Known]
    whole: bool


@dataclass(frozen=True)
class TaskResult:
    """A partition's tasks up to `number` are done, or that one has used up its retries."""

    epoch: int
    partition: int
    number: int
    error: str | None = None


Entry = Proposal | TaskResult

_CODECS: dict[str, Fields[Any]] = {
    "wave": Fields(
        Proposal,
        follows="follows",
        epoch=("wave", STORED_EPOCH),
        files=("files", STORED_FILES),
        whole="whole",
    ),
    "task": Fields(TaskResult, epoch="wave", partition="partition", number="number", error="error"),
}
_KINDS = {codec.kind: kind for kind, codec in _CODECS.items()}


def encode(entry: Entry) -> bytes:
    kind = _KINDS[type(entry)]
    return LEDGER_ENTRY.to_json({"entry": {**_CODECS[kind].encode(entry), "kind": kind}})


def decode(stored: bytes, place: str) -> Entry:
    try:
        fields = LEDGER_ENTRY.from_json(stored, place, FOREIGN)["entry"]
        entry: Entry = _CODECS[fields["kind"]].decode(fields)
    except (ValueError, KeyError, TypeError, AttributeError):
        raise StateError(f"{place} {FOREIGN}") from None
    return entry


@dataclass
class Ledger:
    files: dict[int, Known] = field(default_factory=dict)
    epoch: Epoch | None = None
    #: For each partition: how many of its tasks are done, how often one has failed in this epoch,
    #: and why the next one did.
    done: list[int] = field(default_factory=list)
    failures: list[int] = field(default_factory=list)
    errors: dict[int, str] = field(default_factory=dict)

    @property
    def epoch_id(self) -> int | None:
        return self.epoch.id if self.epoch else None

    def unfinished(self) -> list[tuple[Task, ...]]:
        """The remaining tasks of each partition that has any."""
        tasks = self.epoch.tasks if self.epoch else ()
        return [own[done:] for own, done in zip(tasks, self.done, strict=True) if own[done:]]

    def apply(self, entry: Entry) -> bool:
        """False if the entry has been overtaken, and changes nothing."""
        if isinstance(entry, Proposal):
            if entry.follows != self.epoch_id:
                return False
            self.start_from(entry)
        elif entry.epoch != self.epoch_id or entry.number < self.done[entry.partition]:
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
        self.epoch, partitions = proposal.epoch, len(proposal.epoch.tasks)
        self.done, self.failures, self.errors = [0] * partitions, [0] * partitions, {}
