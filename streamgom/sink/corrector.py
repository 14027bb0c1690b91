"""The one way to change stored results: repair, `rebuild` and `erase` all go through it."""

from abc import ABC, abstractmethod
from collections.abc import Collection, Iterator
from dataclasses import dataclass

import pyarrow as pa

from streamgom.model.arrays import null_batch
from streamgom.model.events import NEVER
from streamgom.model.job import RESULT_COLUMNS
from streamgom.sink.address import Address
from streamgom.sink.metadata import Metadata
from streamgom.sink.selection import Selection

#: The columns that say which result a row is, and where a store keeps it.
IDENTITY = pa.schema(RESULT_COLUMNS[:3])
NO_RESULTS = pa.Table.from_batches([null_batch(IDENTITY)])


@dataclass(frozen=True)
class Erased:
    #: With the columns of `IDENTITY`.
    results: pa.Table
    #: How many rejected records.
    rejected: int = 0
    #: In words, the places that may still hold the keys.
    unreached: tuple[str, ...] = ()


class Corrector(ABC):
    """A destination under its lock. A live service goes on writing beside it.

    A put that was done before a correction, and is repeated after it, changes nothing. A result
    that the service has not yet put, or that is still open, must be left alone.
    """

    address: Address
    #: `None` for a destination that cannot be read.
    metadata: Metadata | None = None
    #: Whether its rows are labelled events.
    holds_events = False

    @property
    def readable(self) -> bool:
        return self.metadata is not None

    @abstractmethod
    def read(self, selection: Selection) -> Iterator[pa.RecordBatch]:
        """Every copy of the selected rows, in any order."""

    @abstractmethod
    def replace(self, removed: pa.Table, added: pa.Table) -> None:
        """Leave no row with an id of `removed`, and each row of `added` once.

        `removed` needs only the columns of `IDENTITY`. The same call again changes nothing. If it
        is cut short, the store has all of it or none once it is next opened for corrections.
        """

    @abstractmethod
    def erase(
        self,
        keys: Collection[str],
        mentions: Collection[str] | None = None,
        dry_run: bool = False,
        at: int = NEVER,
    ) -> Erased:
        """Remove the keys' results, and the rejected records that contain one of `mentions`.

        Those are the keys themselves by default. If it is cut short, it must be called again.
        `at` is the time of the erasure: a result that has begun between then and now stays.
        """

    @abstractmethod
    def restart(self) -> None:
        """Let sinks that are opened from now on write results that corrections have touched."""
