"""The state of the keys that a job still waits on.

Arrow batches cannot be changed, so state lives in a few generations, each in hash order. Taking a
key out only marks its row. Generations of like size are combined, so a step costs time in
proportion to its own keys, however many are open.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np
import pyarrow as pa

from streamgom.model._keys import find_keys
from streamgom.model.arrays import as_arrow, as_numpy, concat, null_batch, take, take_rows
from streamgom.model.events import KEY, Hashes, Int64s, Mask
from streamgom.model.job import FORGET


@dataclass(frozen=True)
class KeyStates:
    """Keys in hash order, each with the job's state, its deadline and its last event's time."""

    keys: pa.Array
    hashes: Hashes
    state: pa.RecordBatch
    deadlines: Int64s
    last_seen: Int64s

    def __len__(self) -> int:
        return len(self.hashes)

    def take(self, rows: Int64s) -> "KeyStates":
        chosen = as_arrow(rows)
        keys, state = take(self.keys, chosen), _take_state(self.state, chosen)
        return KeyStates(keys, self.hashes[rows], state, self.deadlines[rows], self.last_seen[rows])

    def to_arrow(self) -> pa.RecordBatch:
        numbers = [as_arrow(column) for column in (self.hashes, self.deadlines, self.last_seen)]
        columns = [self.keys, *numbers, self.state.to_struct_array()]
        return pa.record_batch(columns, [KEY, "hash", "deadline", "last_seen", "state"])

    @classmethod
    def from_arrow(cls, batch: pa.RecordBatch) -> "KeyStates":
        keys, *numbers, state = batch.columns
        hashes, deadlines, last_seen = map(as_numpy, numbers)
        return cls(keys, hashes, pa.RecordBatch.from_struct_array(state), deadlines, last_seen)


class _Generation:
    def __init__(self, states: KeyStates) -> None:
        self.states = states
        self.live: Mask = states.deadlines != FORGET
        self.count = int(np.count_nonzero(self.live))

    def remove(self, rows: Int64s) -> None:
        self.live[rows] = False
        self.count -= len(rows)

    def living(self) -> KeyStates:
        whole = self.count == len(self.states)
        return self.states if whole else self.states.take(np.flatnonzero(self.live))


class OpenKeys:
    def __init__(self, schema: pa.Schema) -> None:
        self._schema = schema
        self._generations: list[_Generation] = []

    def __len__(self) -> int:
        return sum(generation.count for generation in self._generations)

    @property
    def nbytes(self) -> int:
        held = [generation.states for generation in self._generations]
        return sum(s.keys.nbytes + s.state.nbytes + 3 * s.hashes.nbytes for s in held)

    def put(self, states: KeyStates) -> None:
        """Add keys that are not here. Those whose deadline is `FORGET` are dropped."""
        generations = [
            held if 2 * held.count >= len(held.states) else _Generation(held.living())
            for held in self._generations
            if held.count
        ]
        while len(generations) > 1 and generations[-2].count <= 2 * generations[-1].count:
            generations[-2:] = [_Generation(_combine([g.living() for g in generations[-2:]]))]
        # Many of the new keys are about to time out, so they are combined only at the next call.
        new = _Generation(states)
        self._generations = [*generations, new] if new.count else generations

    def pop(self, keys: pa.Array, hashes: Hashes) -> pa.RecordBatch:
        """Take these keys out, and return their states: a row a key, null for one not here."""
        found, places, count = [null_batch(self._schema)], np.full(len(hashes), -1), 0
        for generation in self._generations:
            rows = find_keys(keys, hashes, generation.states.keys, generation.states.hashes)
            here = np.flatnonzero((rows >= 0) & generation.live[rows])
            places[here] = np.arange(count, count + len(here))
            count += len(here)
            found.append(_take_state(generation.states.state, as_arrow(rows[here])))
            generation.remove(rows[here])
        return _take_state(concat(found), as_arrow(places, places >= 0))

    def pop_due(self, watermark: int) -> list[KeyStates]:
        """Take out the keys whose deadline is before the watermark, a generation at a time."""
        due = []
        for generation in self._generations:
            rows = np.flatnonzero(generation.live & (generation.states.deadlines < watermark))
            if len(rows):
                due.append(generation.states.take(rows))
                generation.remove(rows)
        return due

    def peek(self, wanted: Callable[[KeyStates], Mask] | None = None) -> KeyStates | None:
        """All keys, or some, left in place."""
        parts = [
            g.living()
            if wanted is None
            else g.states.take(np.flatnonzero(g.live & wanted(g.states)))
            for g in self._generations
        ]
        return _combine(parts) if any(map(len, parts)) else None

    def generations(self) -> list[tuple[KeyStates, Mask]]:
        """Oldest first, each with the rows that still count. Only those masks ever change."""
        return [(each.states, each.live) for each in self._generations if each.count]

    def add_generation(self, states: KeyStates, live: Mask) -> None:
        """The inverse of `generations`, one at a time."""
        self._generations.append(generation := _Generation(states))
        generation.remove(np.flatnonzero(~live))

    def holds(self, hashes: Hashes) -> Mask:
        """True for the hash of an open key. A collision may give a false yes, never a false no."""
        held = np.zeros(len(hashes), bool)
        for generation in self._generations:
            held |= np.isin(hashes, generation.states.hashes[generation.live])
        return held


def _combine(parts: Sequence[KeyStates]) -> KeyStates:
    if len(parts) == 1:
        return parts[0]
    joined = KeyStates(
        pa.concat_arrays([part.keys for part in parts]),
        np.concatenate([part.hashes for part in parts]),
        concat([part.state for part in parts]),
        np.concatenate([part.deadlines for part in parts]),
        np.concatenate([part.last_seen for part in parts]),
    )
    return joined.take(np.argsort(joined.hashes, kind="stable"))


def _take_state(state: pa.RecordBatch, rows: pa.Array) -> pa.RecordBatch:
    """`take_rows` gives plain columns, but a job gets its state back with the types it chose."""
    taken = take_rows(state, rows)
    if taken.schema == state.schema:
        return taken
    columns = [
        old.take(rows) if pa.types.is_dictionary(old.type) else new.cast(old.type)
        for old, new in zip(state.columns, taken.columns, strict=True)
    ]
    return pa.record_batch(columns, schema=state.schema)
