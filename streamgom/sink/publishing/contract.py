"""The contract of a store that publishes files: a row that is in two files is there twice.

A file's name says who owns it. `run-` and `open-` files belong to runs on files, and all others to
the service, so that the two share a store without touching each other's rows.
"""

from abc import ABC, abstractmethod
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any

import pyarrow as pa

from streamgom.config.sink import SinkSettings
from streamgom.errors import UnavailableError
from streamgom.model.events import BEFORE_ALL, NEVER
from streamgom.model.times import DAY
from streamgom.retries import Backoff
from streamgom.sink.base import Check, Description, Sink, Store
from streamgom.sink.description import refuse_differences
from streamgom.sink.layout import Tuner
from streamgom.sink.metadata import Metadata
from streamgom.sink.pipelines import Claim, admit
from streamgom.sink.publishing.rolling import split_by_day
from streamgom.sink.selection import Found, Selection


class ConflictError(UnavailableError):
    """Another writer replaced a file meanwhile. Nothing was committed."""


AFTER_A_CONFLICT = Backoff(0.05, 2, retries=6, jitter=0.1, on=ConflictError)


@dataclass(frozen=True, order=True)
class ResultFile:
    #: The UTC day on which its results start, counted from 1970.
    day: int
    name: str
    #: Where the store has it, once it is there.
    path: str = field(default="", compare=False)
    #: What else the store needs to read it.
    details: Any = field(default=None, compare=False, repr=False)

    @property
    def by_a_run(self) -> bool:
        return self.name.startswith(("run-", "open-"))

    @property
    def is_open(self) -> bool:
        return self.name.startswith("open-")

    @property
    def is_mixed(self) -> bool:
        """Whether another program merged a run's rows and the service's into it."""
        return self.name.startswith("both-")


@dataclass
class FileCommit:
    """Changes that take effect together. A value is what `Transaction` gave; `None` deletes.

    Where they cannot appear at one instant, `metadata` does first.
    """

    files: dict[ResultFile, str | None] = field(default_factory=dict)
    rejected: dict[str, str | None] = field(default_factory=dict)
    metadata: dict[str, str | None] = field(default_factory=dict)
    #: Whether readers may see it take effect a file at a time.
    gradual: bool = False


class Transaction(ABC):
    """What is staged is unseen until the commit. Any thread may stage."""

    @abstractmethod
    def stage_rows(self, rows: pa.Table, layout: Tuner | None) -> str:
        """One file's rows. Gives a name for them in the commit."""

    @abstractmethod
    def stage_bytes(self, data: bytes) -> str: ...

    @abstractmethod
    def commit(self, commit: FileCommit) -> None:
        """If it is cut short, the store has all of it or none once its lock is next taken."""

    @abstractmethod
    def close(self) -> None:
        """Discard what was not committed."""


class FileStore(Store):
    settings: SinkSettings
    #: Files of rejected records, a JSON object a line.
    rejected: Metadata

    @abstractmethod
    def files(self, since: int = BEFORE_ALL, until: int = NEVER) -> list[ResultFile]:
        """Those of the days that the times touch, sorted."""

    @abstractmethod
    def read_file(
        self, file: ResultFile, description: Description, selection: Selection
    ) -> Iterator[pa.RecordBatch]:
        """As `Store.read`, for one file."""

    @abstractmethod
    def create_file(self, file: ResultFile, rows: pa.Table, layout: Tuner | None) -> None:
        """Publish it whole, with no lock, unless one of this name is or was there.

        A correction may have changed that one, and its rows must not come back.
        """

    @abstractmethod
    def transaction(self, check: Check, description: Description | None = None) -> Transaction:
        """For the holder of the lock. A run gives its `description`, which the commit records."""

    def files_to_read(self, since: int, until: int) -> list[ResultFile]:
        """As `files`, for a reader with no lock, who must not see a part of a commit."""
        return self.files(since, until)

    def compact(self, description: Description, layout: Tuner | None) -> None:
        """Merge small files, as `compacting.py` groups them. The service may write meanwhile."""

    def differences(self, description: Description) -> list[str]:
        """In words, why such results do not belong here."""
        return held.differences(description) if (held := self.describe()) else []

    def adopt(self, description: Description, prefix: str) -> bool:
        """If the description is lost, and every file's name begins so, record it again."""
        return False

    def erase_leftovers(self) -> list[str]:
        """Remove what else may hold erased rows, such as old snapshots. Names what it cannot."""
        return []

    def read(self, description: Description, selection: Selection) -> Iterator[Found]:
        for file in self.files_to_read(selection.since, selection.until):
            unwanted = selection.final_only and file.is_open
            if not (unwanted or (selection.without_runs and file.by_a_run)):
                for rows in self.read_file(file, description, selection):
                    yield Found(rows, file.day * DAY)

    def sink(
        self, description: Description, layout: Tuner | None = None, claim: Claim | None = None
    ) -> Sink:
        return _FileSink(self, description, layout, claim)

    def holds_a_service(self) -> bool:
        return not all(file.by_a_run for file in self.files())


class _FileSink(Sink):
    """A put is a file for each day in it."""

    batched = True

    def __init__(
        self, store: FileStore, description: Description, layout: Tuner | None, claim: Claim | None
    ) -> None:
        self._store, self._description = store, description
        self._layout, self._claim = layout, claim
        if claim and store.adopt(description, claim.file_prefix):
            store.report_remade()
        self._prepare()

    def put(self, name: str, rows: pa.Table) -> None:
        store = self._store
        if held := store.describe():
            refuse_differences(store.address, held.differences(self._description))
        else:
            store.report_remade()
            store.adopt(self._description, "")
            self._prepare()
        days: dict[int, list[pa.RecordBatch]] = {}
        for batch in rows.to_batches():
            for day, part in split_by_day(batch):
                days.setdefault(day, []).append(part)
        for day, parts in days.items():
            store.create_file(ResultFile(day, name), pa.Table.from_batches(parts), self._layout)

    def close(self) -> None:
        self._store.close()

    def _prepare(self) -> None:
        self._store.prepare(self._description)
        if self._claim:
            admit(self._store.metadata, self._claim, upserts=False)
