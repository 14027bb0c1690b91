"""What a run on files leaves in a store, and how its results get there."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import Literal

import pyarrow as pa

from streamgom.model.stored import Fields, Items
from streamgom.sink.metadata import Metadata, RecordFormat

#: How a run treats the results of earlier runs: it refuses them (or repeats a run on the same
#: input), replaces them, or goes on from them.
Mode = Literal["new", "overwrite", "append"]

RUN_RECORD = RecordFormat(1)
#: The names of the last run's record, and of the states that incremental runs keep.
LAST_RUN, STATE_PREFIX = "run.json", "state-"


@dataclass(frozen=True)
class Run:
    #: `None` if the input cannot be recognised again.
    input_id: str | None
    #: Counts the runs that kept a state, and names it. 0 if this run kept none.
    generation: int
    #: The earliest start and the latest end of its results.
    span: tuple[int, int] | None

    @property
    def state_name(self) -> str:
        return f"{STATE_PREFIX}{self.generation}"

    def to_bytes(self) -> bytes:
        return RUN_RECORD.pack(_STORED_RUN.encode(self))

    @staticmethod
    def last(metadata: Metadata) -> "Run | None":
        record = RUN_RECORD.load(metadata, LAST_RUN)
        return None if record is None else _STORED_RUN.decode(record)


_STORED_RUN = Fields(Run, input_id="input_id", generation="generation", span=("span", Items()))


class Staging(ABC):
    """One run's results for one destination, unseen until they are published."""

    #: What this run goes on from.
    previous: Run | None = None
    #: Where rejected records are kept, for the user.
    rejected_at: str | None = None

    @abstractmethod
    def write(self, rows: pa.RecordBatch) -> None: ...

    @abstractmethod
    def replace(self, removed: pa.Table, added: pa.Table) -> None:
        """As `Corrector.replace`, for results of earlier runs."""

    def withdraw(self, rows: pa.Table) -> None:  # noqa: B027
        """Take back open results of the last run, whose ids are gone."""

    def reject(self, rows: pa.RecordBatch) -> None:  # noqa: B027
        """Keep records with their `file`, `line`, `position`, `reason` and `record`."""

    def finish(  # noqa: B027
        self, run: Run, state: bytes | None, open_rows: pa.RecordBatch | None
    ) -> None:
        """Do everything that can fail or be refused, but do not publish yet."""

    @abstractmethod
    def publish(self) -> None:
        """If it is cut short, the next run leaves the rows that it would have left anyway."""

    @abstractmethod
    def close(self) -> None:
        """Discard what was not published, and let the next run in."""
