"""What the correctors of all stores share: the record of the last correction, and its use."""

import json
import re
import time
from abc import abstractmethod
from collections.abc import Collection, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from streamgom.model.arrays import as_arrow, as_numpy
from streamgom.model.events import Mask
from streamgom.model.stored import Fields
from streamgom.sink import plain
from streamgom.sink.base import Check, Description, Store
from streamgom.sink.corrector import IDENTITY, NO_RESULTS, Corrector
from streamgom.sink.metadata import Metadata, RecordFormat
from streamgom.sink.pipelines import forget_pipelines
from streamgom.sink.selection import Selection

CORRECTIONS_RECORD = RecordFormat(1)
_NAME = "corrections"
#: Leaves room between two corrections for the timestamps of one's writes.
_LEAST_STEP = 1000
#: A shorter key is in most records by chance, so it counts only as a whole word.
_SHORTEST_ANYWHERE = 7
_MENTIONS_A_PATTERN = 256


@dataclass(frozen=True)
class Corrections:
    """Where a store's corrections stand. Only the holder of its lock changes this."""

    #: When the last one began, in microseconds. It rises with each, whatever the clocks do.
    time: int = 0
    #: Whether that one has not ended.
    pending: bool = False
    #: The `time` of the last restart. The service's writes win over corrections up to it.
    floor: int = 0

    @staticmethod
    def of(metadata: Metadata) -> "Corrections":
        return _STORED.decode(CORRECTIONS_RECORD.load(metadata, _NAME) or {})

    def save(self, metadata: Metadata) -> None:
        metadata.save(_NAME, CORRECTIONS_RECORD.pack(_STORED.encode(self)))


_STORED = Fields(Corrections, time="time", pending="pending", floor="floor")


class StoreCorrector(Corrector):
    """The caller holds the store's lock, whose `check` it passes."""

    metadata: Metadata

    def __init__(self, store: Store, description: Description, check: Check) -> None:
        self.address, self.metadata = store.address, store.metadata
        self.description = description
        self._store, self._check = store, check

    def read(self, selection: Selection) -> Iterator[pa.RecordBatch]:
        columns = list(selection.columns or self.description.schema.names)
        for found in self._store.read(self.description, selection):
            if len(rows := selection.filter(found.rows, self.description)):
                yield rows.select(columns)

    def restart(self) -> None:
        with self._correction() as began:
            forget_pipelines(self.metadata)
        Corrections(began, floor=began).save(self.metadata)

    def recover(self) -> None:
        """Finish a correction that was cut short."""
        if (last := Corrections.of(self.metadata)).pending:
            self._finish(last.time)
            replace(last, pending=False).save(self.metadata)

    @abstractmethod
    def _finish(self, began: int) -> None: ...

    @contextmanager
    def _correction(self) -> Iterator[int]:
        """Gives its time. An export that overlaps it sees that the record has changed."""
        self._check()
        self.recover()
        last = Corrections.of(self.metadata)
        began = max(time.time_ns() // 1000, last.time + _LEAST_STEP)
        Corrections(began, True, last.floor).save(self.metadata)
        yield began
        self._check()
        Corrections(began, False, last.floor).save(self.metadata)

    def _results_of(self, keys: Collection[str], erased_at: int) -> pa.Table:
        """One that is stamped later than now is wrongly stamped, and may be from before."""
        wanted = Selection(keys=frozenset(keys), columns=tuple(IDENTITY.names))
        found = plain.one_batch(identities(*self.read(wanted)))
        starts, now = as_numpy(found["start"]), time.time_ns() // 1000
        return pa.Table.from_batches(
            [found.filter(as_arrow((starts <= erased_at) | (starts > now)))]
        )


def identities(*parts: pa.Table | pa.RecordBatch) -> pa.Table:
    """The columns of `IDENTITY`, of all the parts' rows."""
    columns = ([rows[name] for name in IDENTITY.names] for rows in parts if len(rows))
    tables = (pa.Table.from_arrays(each, IDENTITY.names).cast(IDENTITY) for each in columns)
    return pa.concat_tables([NO_RESULTS, *tables])


def gone(removed: pa.Table, added: pa.Table) -> pa.Table:
    """The results of `removed` that `added` has no new row for."""
    removed = identities(removed)
    return removed.filter(pc.invert(pc.is_in(removed["id"], identities(added)["id"])))


class Mentions:
    """Finds keys in records that could not be read, where a key may be anywhere."""

    def __init__(self, keys: Collection[str]) -> None:
        # In a JSON record a key may be escaped.
        spellings = {spelt for key in keys if key for spelt in (key, json.dumps(key)[1:-1])}
        patterns = sorted(map(_pattern, spellings))
        self._patterns = [
            "|".join(patterns[first : first + _MENTIONS_A_PATTERN])
            for first in range(0, len(patterns), _MENTIONS_A_PATTERN)
        ]

    def among(self, texts: pa.Array) -> Mask:
        found = np.zeros(len(texts), bool)
        for pattern in self._patterns:
            matched = pc.match_substring_regex(texts, pattern)
            found[as_numpy(pc.indices_nonzero(matched))] = True
        return found


def _pattern(key: str) -> str:
    literal = re.sub(r"[\x00-/:-@\[-`{-\x7f]", lambda sign: f"\\x{ord(sign[0]):02x}", key)
    return literal if len(key) >= _SHORTEST_ANYWHERE else rf"(^|[^\pL\pN]){literal}($|[^\pL\pN])"
