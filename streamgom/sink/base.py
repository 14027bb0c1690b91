"""The interfaces of a destination.

A `Sink` takes the service's results as they come. A `Staging` takes a run on files and publishes
it whole. A `Store` is a destination that can be read back: it makes both, and keeps notes.
"""

from abc import ABC, abstractmethod
from collections.abc import Iterator
from contextlib import AbstractContextManager
from dataclasses import asdict, dataclass
from typing import Literal, Self

import pyarrow as pa

from streamgom.sink.address import Address
from streamgom.sink.description import Description, pack, unpack
from streamgom.sink.layout import Tuner
from streamgom.sink.selection import Found, Selection

__all__ = ["Description", "Mode", "Run", "Sink", "Staging", "Store"]

#: How a run treats the results of earlier runs: it refuses them (or repeats a run on the same
#: input), replaces them, or goes on from them.
Mode = Literal["new", "overwrite", "append"]


class Sink(ABC):
    """Holds no rows between calls, so there is nothing to flush or to lose. Thread-safe."""

    #: Whether it wants few, large puts.
    batched = False

    @abstractmethod
    def put(self, name: str, rows: pa.Table) -> None:
        """Store final results. It blocks until they are durable and visible.

        The same name and rows again change nothing. After `UnavailableError`, some of the rows
        may be there, and the call should be repeated.
        """

    def put_open(self, rows: pa.Table) -> None:  # noqa: B027
        """Show results that are still open, if this sink can replace them later."""

    def close(self) -> None:  # noqa: B027
        """Release connections."""


@dataclass(frozen=True)
class Run:
    """The note that the last run on files left."""

    #: `None` if the input cannot be recognised again.
    input_id: str | None
    #: Counts the runs that kept a state, and names it. 0 if this run kept none.
    generation: int
    #: The earliest start and the latest end of its results.
    span: tuple[int, int] | None

    NOTE = "run.json"

    @property
    def state_note(self) -> str:
        return f"state-{self.generation}"

    def to_bytes(self) -> bytes:
        return pack(asdict(self))

    @classmethod
    def last(cls, store: "Store") -> "Run | None":
        if (data := store.load(cls.NOTE)) is None:
            return None
        record = unpack(data, f"{store.address}: {cls.NOTE}")
        span = record["span"] and tuple(record["span"])
        return cls(record["input_id"], record["generation"], span)


class Staging(ABC):
    """One run's results for one destination, unseen until they are published."""

    #: What this run goes on from.
    previous: Run | None = None
    #: Where rejected records are kept, for the user.
    rejected_at: str | None = None

    @abstractmethod
    def write(self, rows: pa.RecordBatch) -> None: ...

    @abstractmethod
    def reject(self, rows: pa.RecordBatch) -> None:
        """Keep records with their `file`, `line`, `position`, `reason` and `record`."""

    @abstractmethod
    def finish(self, run: Run, state: bytes | None, open_rows: pa.RecordBatch | None) -> None:
        """Do all that can fail or be refused short of publishing."""

    @abstractmethod
    def publish(self) -> None:
        """If it is cut short, the next run leaves the rows that it would have left anyway."""

    @abstractmethod
    def close(self) -> None:
        """Discard what was not published, and let the next run in."""


class Store(ABC):
    address: Address

    @abstractmethod
    def describe(self) -> Description | None:
        """What it holds, or `None` if nothing was ever written."""

    @abstractmethod
    def prepare(self, description: Description) -> None:
        """Create it for these results, or check that it holds such. Many may do so at once."""

    @abstractmethod
    def sink(self, description: Description, layout: Tuner | None = None) -> Sink:
        """Prepare it and write to it. Closing the sink closes the store."""

    @abstractmethod
    def stage(
        self,
        description: Description,
        input_id: str | None,
        mode: Mode,
        layout: Tuner | None = None,
    ) -> Staging:
        """Begin a run. Raises `StateError` if the run may not write here."""

    @abstractmethod
    def read(self, description: Description, selection: Selection) -> Iterator[Found]:
        """At least the selected rows and `selection.needed(...)` columns; the caller filters."""

    @abstractmethod
    def scratch(self) -> AbstractContextManager["Store"]:
        """An empty store on the same disk or cluster, unseen by readers and removed afterwards."""

    @abstractmethod
    def save(self, name: str, data: bytes) -> None:
        """Keep a note beside the results. Up to a megabyte is replaced atomically."""

    @abstractmethod
    def load(self, name: str) -> bytes | None: ...

    @abstractmethod
    def names(self, prefix: str) -> list[str]:
        """The notes whose names start so, sorted."""

    @abstractmethod
    def delete(self, name: str) -> None:
        """Remove a note, if it is there."""

    def holds_a_run(self) -> bool:
        """Whether runs on files left results or a state here."""
        run = Run.last(self)
        return run is not None and (run.span is not None or run.generation > 0)

    def close(self) -> None:  # noqa: B027
        """Release connections."""

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()
