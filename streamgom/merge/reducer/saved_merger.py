"""A merger in checkpoints. Its keys' generations never change, so each is stored once.

A checkpoint then adds only the new generations, and a bit for each stored key that says whether it
still counts. A restore takes the generations as they are, and combines nothing.
"""

from dataclasses import dataclass

import numpy as np
import pyarrow as pa

from streamgom.merge.merger import Merger
from streamgom.merge.open_keys import KeyStates
from streamgom.merge.packing import pack, unpack
from streamgom.merge.reducer.checkpoint import Blob
from streamgom.model.arrays import as_arrow, as_numpy
from streamgom.model.events import Mask
from streamgom.model.job import Job

_LIVE = "live"


@dataclass(frozen=True)
class _Stored:
    #: Held so that no other object gets its id.
    states: KeyStates
    #: The rows that the blob has.
    rows: Mask
    blob: Blob


class SavedMerger:
    def __init__(self, merger: Merger) -> None:
        self.merger = merger
        self._stored: dict[int, _Stored] = {}
        #: All but the generations, while that is still true.
        self._rest: Blob | None = None

    def note_change(self) -> None:
        self._rest = None
        # A generation that has been combined with another must not stay in memory.
        held = {
            id(states) for keys in self.merger.keyed.values() for states, _ in keys.generations()
        }
        self._stored = {key: each for key, each in self._stored.items() if key in held}

    def forget(self) -> None:
        self._stored, self._rest = {}, None

    def snapshot(self, oldest: int) -> tuple[Blob, list[Blob]]:
        """The rest, and the generations. No blob is one from before `oldest`."""
        earlier, self._stored, masks = self._stored, {}, [np.empty(0, bool)]
        for name, keys in self.merger.keyed.items():
            for states, live in keys.generations():
                stored = earlier.get(id(states))
                if not stored or stored.blob.is_before(oldest):
                    living = states if live.all() else states.take(np.flatnonzero(live))
                    stored = _Stored(states, live.copy(), Blob(pack({name: living.to_arrow()})))
                    self._rest = None
                self._stored[id(states)] = stored
                masks.append(live[stored.rows])
        if not self._rest or self._rest.is_before(oldest):
            bits = as_arrow(np.packbits(np.concatenate(masks)))
            parts = self.merger.snapshot(keyed=False) | {_LIVE: pa.record_batch([bits], [_LIVE])}
            self._rest = Blob(pack(parts))
        return self._rest, [stored.blob for stored in self._stored.values()]

    @classmethod
    def restore(
        cls, job: Job, watermark: int, rest: Blob, generations: list[Blob]
    ) -> "SavedMerger":
        """Version 1 has no generations: its keys are in the rest."""
        parts = unpack(rest.data)
        saved, first = cls(Merger.restore(job, parts, watermark)), 0
        if generations:
            live = np.unpackbits(as_numpy(parts[_LIVE].column(0))).view(bool)
        for blob in generations:
            [(name, batch)] = unpack(blob.data).items()
            states = KeyStates.from_arrow(batch)
            saved.merger.keyed[name].add_generation(states, live[first : first + len(states)])
            saved._stored[id(states)] = _Stored(states, np.ones(len(states), bool), blob)
            first += len(states)
        return saved
