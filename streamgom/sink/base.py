"""What every destination has. A store keeps one of two contracts on top of it.

`upserting/contract.py` is for stores that write rows by their ids, and `publishing/contract.py`
for stores that publish whole files. The code beside each makes the service, runs on files and
corrections exactly-once for every store that keeps it.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, closing, contextmanager
from typing import Self

import pyarrow as pa

from streamgom.errors import ConfigError
from streamgom.model.advice import rebuild_command
from streamgom.problems import PROBLEMS, Kind
from streamgom.sink.address import Address
from streamgom.sink.description import Description
from streamgom.sink.layout import Tuner
from streamgom.sink.lease import Lease
from streamgom.sink.metadata import Metadata
from streamgom.sink.pipelines import Claim
from streamgom.sink.runs import Mode, Run
from streamgom.sink.selection import Found, Selection

__all__ = ["Check", "Description", "Mode", "Run", "Sink", "Store", "WriteOnlySink"]

#: Raises `StateError` if a lock has been lost.
Check = Callable[[], None]


class Sink(ABC):
    """Takes the service's results. It holds no rows between calls, and is thread-safe."""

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


class WriteOnlySink(Sink):
    """A destination that cannot be read back, such as a topic. It may get a row twice."""

    @abstractmethod
    def retract(self, results: pa.Table) -> None:
        """Tell its readers that the results with these `id`, `key` and `start` are gone."""


class Store(ABC):
    """A destination that can be read back."""

    address: Address
    metadata: Metadata

    @abstractmethod
    def describe(self) -> Description | None:
        """What it holds, or `None` if nothing was ever written."""

    @abstractmethod
    def prepare(self, description: Description) -> None:
        """Create it for these results, or check that it holds such. Many may do so at once."""

    @abstractmethod
    def read(self, description: Description, selection: Selection) -> Iterator[Found]:
        """At least the selected rows and `selection.needed(...)` columns; the caller filters."""

    @abstractmethod
    def sink(
        self, description: Description, layout: Tuner | None = None, claim: Claim | None = None
    ) -> Sink:
        """Prepare it for the pipeline of the `claim`. Closing the sink closes the store."""

    @abstractmethod
    def holds_a_service(self) -> bool:
        """Whether a pipeline has written here."""

    def holds_a_run(self) -> bool:
        """Whether runs on files left results or a state here."""
        run = Run.last(self.metadata)
        return run is not None and (run.span is not None or run.generation > 0)

    @contextmanager
    def lock(self) -> Iterator[Check]:
        """Keep out runs and corrections, but not the service. Raises `LockedError` if taken."""
        with closing(Lease(self.metadata)) as lease:
            yield lease.check

    def scratch(self) -> AbstractContextManager["Store"]:
        """An empty store on the same disk or cluster, unseen by readers and removed afterwards."""
        raise ConfigError(f"{self.address} has no scratch space for the cost model to time")

    def report_remade(self) -> None:
        message = (
            f"{self.address} was emptied or dropped under the service, and is made again; to get "
            f"back the results that it had, run {rebuild_command()} with --until"
        )
        PROBLEMS.report(Kind.STORAGE_REMADE, message, str(self.address))

    def close(self) -> None:  # noqa: B027
        """Release connections."""

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()
