"""What a reducer gives out, and what it counts."""

from dataclasses import dataclass, field, replace

import pyarrow as pa

from streamgom.merge.history_entries import HistoryEntry
from streamgom.model.events import BEFORE_ALL, Int64s
from streamgom.model.stored import Fields


@dataclass(frozen=True)
class Put:
    sink: str
    name: str
    rows: pa.Table


@dataclass(frozen=True)
class Overtaken:
    """Events of one chunk that came from behind the watermark. They become dead letters."""

    partition: int
    offsets: Int64s
    #: As in a dead letter.
    items: Int64s


@dataclass
class Effects:
    """It must all be delivered before the next checkpoint is committed."""

    puts: list[Put] = field(default_factory=list)
    overtaken: list[Overtaken] = field(default_factory=list)
    history: list[HistoryEntry] = field(default_factory=list)

    def take(self) -> "Effects":
        taken = replace(self)
        self.puts, self.overtaken, self.history = [], [], []
        return taken


@dataclass
class ReducerTally:
    results: int = 0
    #: Events that came from behind the watermark, and how far behind the furthest was.
    late: int = 0
    worst_delay: int = 0
    #: Those of them that went to repair.
    repairable: int = 0
    #: All late events, the consumers' too, that were kept for the repairer, and that were booked.
    taken_in: int = 0
    booked: int = 0
    #: Events since the last close.
    unclosed: int = 0
    #: The time of the input's latest on-time event, whichever reducer it went to.
    latest: int = BEFORE_ALL
    #: Whether the latest segment was sent with repair on.
    repairing: bool = False


STORED_TALLY = Fields(
    ReducerTally,
    results="results",
    late="late",
    worst_delay="worst_delay",
    repairable="repairable",
    taken_in="taken_in",
    booked="booked",
    unclosed="unclosed",
    latest="latest",
    repairing="repairing",
)
