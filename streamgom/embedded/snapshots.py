"""Some keys' share of a merger's snapshot."""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from streamgom.merge.merge import merge
from streamgom.merge.open_keys import KeyStates
from streamgom.model.arrays import as_arrow, as_numpy, concat
from streamgom.model.erasures import Erasures
from streamgom.model.events import BEFORE_ALL, Hashes
from streamgom.model.job import Job
from streamgom.model.lists import Lists

#: What `Merger.snapshot` gives. All parts but `duplicates` have a row a key, in hash order.
Snapshot = dict[str, pa.RecordBatch]
_EVENTS, _STATES, _COUNT = "pending", ("open", "seen"), "duplicates"


def only(snapshot: Snapshot, hashes: Hashes, invert: bool = False) -> Snapshot:
    parts = {
        name: rows.filter(as_arrow(np.isin(as_numpy(rows["hash"]), hashes, invert=invert)))
        for name, rows in snapshot.items()
        if name != _COUNT
    }
    return _filled(parts)


def with_keys_of(new: Snapshot, hashes: Hashes, old: Snapshot, more_duplicates: int) -> Snapshot:
    """`old`, with these keys as `new` has them."""
    parts = only(old, hashes, invert=True)
    for name, rows in only(new, hashes).items():
        if name not in parts:
            parts[name] = rows
        elif name == _EVENTS:
            parts[name] = merge([Lists.from_arrow(parts[name]), Lists.from_arrow(rows)]).to_arrow()
        else:
            both = concat([parts[name], rows])
            parts[name] = both.take(pc.sort_indices(both["hash"]))
    if count := more_duplicates + (old[_COUNT]["count"][0].as_py() if _COUNT in old else 0):
        parts[_COUNT] = pa.record_batch([as_arrow(np.array([count]))], ["count"])
    return parts


def without_erased(snapshot: Snapshot, erasures: Erasures, job: Job | None) -> Snapshot:
    """With no job, events are taken to have the keys of their results."""
    parts = dict(snapshot)
    if _EVENTS in parts:
        parts[_EVENTS] = erasures.drop_events(job, Lists.from_arrow(parts[_EVENTS])).to_arrow()
    for name in parts.keys() & _STATES:
        states = KeyStates.from_arrow(parts[name])
        keys = job.result_keys(states.keys).column("key") if job else states.keys
        parts[name] = parts[name].filter(as_arrow(~erasures.covers(keys, states.last_seen)))
    return _filled(parts)


def last_waiting(snapshot: Snapshot) -> int:
    """The time of the latest event that waits for the watermark."""
    waiting = snapshot.get(_EVENTS)
    return BEFORE_ALL if waiting is None else Lists.from_arrow(waiting).time_range()[1]


def _filled(parts: Snapshot) -> Snapshot:
    return {name: rows for name, rows in parts.items() if len(rows)}
