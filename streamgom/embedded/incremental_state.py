"""What an incremental run keeps for the next, and how a correction changes it between runs."""

import hashlib
from contextlib import closing
from dataclasses import dataclass, field

import orjson

from streamgom.changes.history import History
from streamgom.embedded.attempts import erase_from_attempts
from streamgom.embedded.snapshots import Snapshot, without_erased
from streamgom.embedded.versions import Version, outside
from streamgom.errors import StateError
from streamgom.merge.packing import pack, unpack
from streamgom.model.erasures import Erasures
from streamgom.model.events import BEFORE_ALL
from streamgom.model.job import Job
from streamgom.model.stored import Format
from streamgom.replay.catalog import STORED_FILES, Known
from streamgom.shuffle.frames import frame, unframe
from streamgom.sink.metadata import Metadata
from streamgom.sink.runs import STATE_PREFIX, Run

INCREMENTAL_STATE = Format(2)

HISTORY_NAME = "incremental"


@dataclass
class Kept:
    """What is kept for `[repair]`: the mergers at an earlier watermark, and the events since."""

    #: For each file of the history, the name that it is stored under.
    records: dict[str, str]
    watermark: int
    mergers: list[Snapshot]


@dataclass
class IncrementalState:
    """The catalog of files, and the mergers as they stood at a watermark."""

    job_version: int
    files: dict[int, Known] = field(default_factory=dict)
    watermark: int = BEFORE_ALL
    mergers: list[Snapshot] = field(default_factory=list)
    #: How many the mergers had dropped once they were closed, so that none counts twice.
    duplicates: int = 0
    history: Kept | None = None

    @property
    def id(self) -> str:
        """It follows from what has been read, so an erasure does not change it."""
        read = orjson.dumps([STORED_FILES.encode(self.files), self.watermark])
        return hashlib.blake2b(read, digest_size=8).hexdigest()

    def encode(self) -> bytes:
        history = self.history
        header = {
            "kind": "incremental",
            "state_version": self.job_version,
            "files": STORED_FILES.encode(self.files),
            "watermark": self.watermark,
            "mergers": len(self.mergers),
            "duplicates": self.duplicates,
            "history": history and {"records": history.records, "watermark": history.watermark},
        }
        # The history's mergers are numbered after the others.
        numbered = enumerate([*self.mergers, *(history.mergers if history else ())])
        parts = {f"{n}/{name}": part for n, own in numbered for name, part in own.items()}
        return frame(INCREMENTAL_STATE, header, pack(parts))

    @classmethod
    def decode(cls, stored: bytes) -> "IncrementalState":
        header, body = unframe(INCREMENTAL_STATE, stored, "the state of the last incremental run")
        count, history = header["mergers"], header.get("history")
        mergers: list[Snapshot] = [{} for _ in range(2 * count)]
        for name, batch in unpack(body).items():
            number, part = name.split("/")
            mergers[int(number)][part] = batch
        return cls(
            header["state_version"],
            STORED_FILES.decode(header["files"]),
            header["watermark"],
            mergers[:count],
            header.get("duplicates", 0),
            history and Kept(history["records"], history["watermark"], mergers[count:]),
        )

    def check(self, job: Job) -> None:
        if self.job_version != job.state_version:
            raise StateError(
                f"the last incremental run kept version {self.job_version} of the job's state, "
                f"and the job now has {job.state_version}; start again with --overwrite"
            )

    def erase(self, erasures: Erasures, job: Job | None) -> None:
        """With no job, events are taken to have the keys of their results."""
        for holder in (self, self.history) if erasures else ():
            if holder:
                holder.mergers = [without_erased(each, erasures, job) for each in holder.mergers]


# The caller of each function below holds the store's lock.


def watermark_of(metadata: Metadata) -> int | None:
    """Later results are still open. `None` if the last run on files was not incremental."""
    state = _load(metadata)
    return state.watermark if state else None


def erase_from_state(metadata: Metadata, erasures: Erasures, job: Job | None) -> None:
    erase_from_attempts(metadata, erasures)
    if state := _load(metadata):
        state.erase(erasures, job)
        # Every store has the state, but only the first has the history.
        if (kept := state.history) and outside(metadata, {}):
            with closing(Version(metadata, kept.records, None)) as version:
                History(version, job, HISTORY_NAME).erase(erasures)
                kept.records = version.store()
    _change(metadata, state)


def forget_history(metadata: Metadata) -> None:
    """For a caller that changes closed results, which the history would no longer explain."""
    if (state := _load(metadata)) and state.history:
        state.history = None
        _change(metadata, state)


def _load(metadata: Metadata) -> IncrementalState | None:
    if (run := Run.last(metadata)) is None or not run.generation:
        return None
    stored = metadata.load(_changed_name(run)) or metadata.load(run.state_name)
    return None if stored is None else IncrementalState.decode(stored)


def _change(metadata: Metadata, state: IncrementalState | None) -> None:
    """A large record is not replaced atomically, so the new state is first stored beside it."""
    finish_change(metadata)
    if state and (run := Run.last(metadata)):
        metadata.save(_changed_name(run), state.encode())
        finish_change(metadata)
    for name in outside(metadata, state.history.records if state and state.history else {}):
        metadata.delete(name)


def finish_change(metadata: Metadata) -> bytes | None:
    """Gives the changed state, if one still had to be put in its place."""
    if (run := Run.last(metadata)) and (changed := metadata.load(_changed_name(run))):
        metadata.save(run.state_name, changed)
        metadata.delete(_changed_name(run))
        return changed
    return None


def _changed_name(run: Run) -> str:
    """It begins like a state's, so that the next run to publish deletes it."""
    return f"{STATE_PREFIX}{run.generation}-changed"
