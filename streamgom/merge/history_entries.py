"""What is kept for repairs: packed events, and marks that say which keys to recompute."""

from dataclasses import dataclass, replace
from typing import Literal

import numpy as np
import pyarrow as pa

from streamgom.merge.merge import join_lists
from streamgom.merge.open_keys import KeyStates
from streamgom.model.arrays import as_arrow, take
from streamgom.model.events import POSITION, SOURCE, TIME, Int64s
from streamgom.model.lists import Lists
from streamgom.shuffle.bodies import pack_bodies

#: `events` were on time. `late` ones become `repaired` once a repair has seen them. `carried` ones
#: are past their time, but belong to a stretch that reaches on.
EntryKind = Literal["events", "late", "repaired", "carried", "marks"]
#: A mark's column: how many late events wait for it.
WAITING = "waiting"


@dataclass(frozen=True)
class HistoryEntry:
    kind: EntryKind
    body: bytes
    #: No event is before the one, or after the other.
    since: int
    until: int

    @classmethod
    def of(cls, kind: EntryKind, events: Lists) -> "HistoryEntry":
        """`events` is a segment, and not empty."""
        events = events.compact()
        [body], _ = pack_bodies(events, [len(events)])
        return cls(kind, body, *events.time_range())


def marks_at(
    keys: Lists | KeyStates, owners: Int64s, times: Int64s, waiting: Int64s | int = 0
) -> Lists:
    """A mark asks for the stretch of the key `owners[i]` that holds `times[i]` to be recomputed."""
    zeros = np.zeros(len(times), np.int64)
    columns = [as_arrow(column) for column in (times, zeros, zeros, zeros + waiting)]
    rows = pa.record_batch(columns, [TIME, SOURCE, POSITION, WAITING])
    places = np.arange(len(times) + 1)
    marks = Lists(take(keys.keys, as_arrow(owners)), keys.hashes[owners], places, places[:-1], rows)
    return join_lists(marks) if len(marks) else marks


def marks_of(events: Lists, waiting: int = 0) -> Lists:
    """A mark for each event."""
    return marks_at(events, owners_of(events), events.numbers(TIME), waiting)


def owners_of(events: Lists) -> Int64s:
    """The number of each event's key, list after list."""
    return np.repeat(np.arange(len(events)), np.diff(events.offsets))


def without(events: Lists, *columns: str) -> Lists:
    present = [name for name in columns if name in events.rows.schema.names]
    return replace(events, rows=events.rows.drop_columns(present)) if present else events
