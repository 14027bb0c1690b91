"""Which store takes which rows. It is part of a reducer's state, so a restart routes alike."""

from dataclasses import dataclass

import numpy as np
import pyarrow as pa

from streamgom.model.arrays import as_arrow, as_numpy
from streamgom.model.stored import Fields, Items
from streamgom.sink.metadata import RecordFormat

#: Covers a routing in a checkpoint, and a change of store in the shuffle topic.
ROUTING = RecordFormat(1)
#: The name of the sink for labelled events, which is in no routing.
EVENTS = "events_to"


@dataclass(frozen=True)
class Routing:
    """Rows that start from `boundaries[i]` on go to the stores `targets[i + 1]`."""

    targets: tuple[tuple[str, ...], ...]
    boundaries: tuple[int, ...] = ()

    @classmethod
    def always(cls, *stores: str) -> "Routing":
        return cls((stores,))

    @property
    def latest(self) -> tuple[str, ...]:
        """Where rows go once every boundary has passed."""
        return self.targets[-1]

    def split(self, rows: pa.RecordBatch) -> dict[str, pa.RecordBatch]:
        """Each store's rows. An open result and its final row share a start, and so a store."""
        if not self.boundaries:
            return dict.fromkeys(self.latest, rows) if len(rows) else {}
        steps = np.searchsorted(self.boundaries, as_numpy(rows.column("start")), side="right")
        shares = {}
        for store in sorted({store for stores in self.targets for store in stores}):
            taken = np.array([store in stores for stores in self.targets])[steps]
            if taken.any():
                shares[store] = rows.filter(as_arrow(taken))
        return shares

    def after(self, change: str, watermark: int) -> "Routing":
        """Apply a logged change from the first period that no result has started in."""
        fields = ROUTING.unpack(change.encode(), "a change of store")
        target = (fields["store"],)
        if target == self.latest:
            return self
        boundary = (watermark // fields["period"] + 1) * fields["period"]
        # A change that has not taken effect yet gives way to this one.
        kept = sum(earlier <= watermark for earlier in self.boundaries)
        targets, boundaries = self.targets[: kept + 1], self.boundaries[:kept]
        if target == targets[-1]:
            return Routing(targets, boundaries)
        return Routing((*targets, target), (*boundaries, boundary))

    def to_text(self) -> str:
        return ROUTING.pack(_STORED.encode(self)).decode()

    @classmethod
    def from_text(cls, text: str) -> "Routing":
        return _STORED.decode(ROUTING.unpack(text.encode(), "the checkpoint's choice of store"))


_STORED = Fields(Routing, targets=("targets", Items(Items())), boundaries=("boundaries", Items()))


def change_to(store: str, period: int) -> str:
    """The record to log. It holds the period, so that a later config cannot move its boundary."""
    return ROUTING.pack({"store": store, "period": period}).decode()
