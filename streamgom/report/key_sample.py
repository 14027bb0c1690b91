"""Every session of a random share of the keys: enough to find the pauses between sessions."""

import numpy as np
import pyarrow as pa

from streamgom.model._numbering import number_keys
from streamgom.model.events import Int64s
from streamgom.report.tallies import times_of

#: Past this, one key's sessions are what fills the sample, and keeping fewer keys cannot help.
LARGEST_SCALE = 1 << 16


class KeySample:
    """Keeps one key in `scale`, by hash. The scale doubles whenever `capacity` rows are held."""

    def __init__(self, capacity: int = 1_000_000) -> None:
        self.scale = 1
        self._capacity = capacity
        #: Matrices whose rows are the key's hash, the start and the end.
        self._parts: list[Int64s] = []
        self._held = 0

    def add(self, rows: pa.RecordBatch) -> None:
        codes, _, hashes = number_keys(rows.column("key"))
        self._keep(np.stack([hashes.view(np.int64)[codes], *times_of(rows)]))
        while self._held > self._capacity and self.scale < LARGEST_SCALE:
            self.scale *= 2
            parts, self._parts, self._held = self._parts, [], 0
            self._keep(np.hstack(parts))

    def distinct(self) -> int:
        return len(np.unique(np.hstack(self._parts)[0])) * self.scale

    def pauses(self) -> Int64s:
        """From the end of each sampled session to the start of its key's next."""
        sessions = np.hstack(self._parts)
        keys, starts, ends = sessions[:, np.lexsort((sessions[1], sessions[0]))]
        pauses: Int64s = (starts[1:] - ends[:-1])[keys[1:] == keys[:-1]]
        return pauses

    def _keep(self, sessions: Int64s) -> None:
        self._parts.append(sessions[:, sessions[0] % self.scale == 0])
        self._held += self._parts[-1].shape[1]
