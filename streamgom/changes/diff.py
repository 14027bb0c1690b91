"""Which stored rows of some keys must go, and which recomputed rows must be stored."""

from dataclasses import dataclass, field

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from streamgom.changes.stretches import LISTED, Stretches
from streamgom.model.arrays import as_arrow, as_numpy, concat, null_batch, valid_mask
from streamgom.model.events import BEFORE_ALL, NEVER, Int64s, Mask
from streamgom.sink import payload
from streamgom.sink.corrector import IDENTITY


@dataclass(frozen=True)
class CorrectionScope:
    """What a correction may touch: the settled stretches that reach into a range of time."""

    since: int = BEFORE_ALL
    until: int = NEVER
    #: Results that wait for this time, or a later one, are still their writer's.
    settled: int = NEVER
    #: Only the recomputed stretches of these keys of results.
    keys: pa.Array | None = None
    #: From this time on, no stored row has an event that the input lacks. It saves reading.
    whole_since: int = NEVER
    #: Whether two stored rows that meet at one instant may both count that instant's events.
    doubles: bool = False
    #: Whether the rows of open results are replaced too, as their writer is gone.
    open_too: bool = False


@dataclass(frozen=True)
class Outcome:
    added: int = 0
    changed: int = 0
    removed: int = 0
    unchanged: int = 0
    #: The `key`, `start` and `end` of the stretches that were left because they are not settled,
    #: and of those that were left because the input lacks some of their events.
    waiting: pa.RecordBatch = field(default_factory=lambda: null_batch(LISTED))
    short: pa.RecordBatch = field(default_factory=lambda: null_batch(LISTED))

    @property
    def touched(self) -> int:
        return self.added + self.changed + self.removed

    def only_left(self) -> "Outcome":
        return Outcome(waiting=self.waiting, short=self.short)

    def __add__(self, other: "Outcome") -> "Outcome":
        return Outcome(
            self.added + other.added,
            self.changed + other.changed,
            self.removed + other.removed,
            self.unchanged + other.unchanged,
            concat([self.waiting, other.waiting]),
            concat([self.short, other.short]),
        )


@dataclass(frozen=True)
class Diff:
    """A changed row is in both. Beside each row is the start of its stretch."""

    removed: pa.RecordBatch
    removed_stretches: Int64s
    added: pa.RecordBatch
    added_stretches: Int64s
    outcome: Outcome


def compare(
    stored: pa.RecordBatch,
    made: pa.RecordBatch,
    spans: pa.RecordBatch,
    scope: CorrectionScope,
    pause: int,
) -> Diff:
    """All three hold all that there is of their keys, near the scope's range."""
    stretches = Stretches.of(stored, made, spans, pause, scope.doubles)
    wanted = (stretches.starts < scope.until) & (stretches.ends >= scope.since)
    if scope.keys is not None:
        wanted &= stretches.input_starts < NEVER
    settled = (scope.settled == NEVER) | (stretches.ends < scope.settled - pause)
    replaced = wanted & settled & ~stretches.short

    old, new = (
        np.flatnonzero(replaced[stretches.of_stored]),
        np.flatnonzero(replaced[stretches.of_made]),
    )
    old_ids, new_ids = stored["id"].take(as_arrow(old)), made["id"].take(as_arrow(new))
    found = pc.index_in(old_ids, new_ids)
    paired = np.flatnonzero(valid_mask(found))
    partners = as_numpy(found)[paired].astype(np.int64)
    copies = np.bincount(partners, minlength=len(new))
    same = _equal(stored.take(as_arrow(old[paired])), made.take(as_arrow(new[partners])))
    has_twin = np.bincount(partners[same], minlength=len(new)) > 0

    # A row that is stored twice is taken away, and stored again once.
    stays = has_twin & (copies == 1)
    goes = np.ones(len(old), bool)
    goes[paired] = ~stays[partners]
    kept, unchanged = int(np.count_nonzero(copies)), int(np.count_nonzero(has_twin))
    outcome = Outcome(
        added=len(new) - kept,
        changed=kept - unchanged,
        removed=len(old) - kept,
        unchanged=unchanged,
        waiting=stretches.listed(wanted & ~settled),
        short=stretches.listed(wanted & settled & stretches.short),
    )
    old, new = old[goes], new[~stays]
    return Diff(
        stored.select(IDENTITY.names).take(as_arrow(old)),
        stretches.starts[stretches.of_stored[old]],
        made.take(as_arrow(new)),
        stretches.starts[stretches.of_made[new]],
        outcome,
    )


def _equal(stored: pa.RecordBatch, made: pa.RecordBatch) -> Mask:
    """Row by row. As text, lists can be compared, and a null or a NaN equals itself."""
    same = np.ones(len(stored), bool)
    for name in stored.schema.names:
        if not stored[name].equals(made[name]):
            texts = (payload.encode_values(rows[name]) for rows in (stored, made))
            same &= as_numpy(pc.equal(*texts).cast(pa.int8())) == 1
    return same
