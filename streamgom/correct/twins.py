"""Notices files whose events are in the topic too, where no stamp of `replay` says so.

They would count twice for good, as no later rebuild replaces a row by one that is made from less.
"""

from threading import Lock

import numpy as np
import pyarrow as pa

from streamgom.model._keys import hash_keys
from streamgom.model.arrays import as_numpy, valid_mask
from streamgom.model.events import POSITION, SOURCE, TIME, Hashes, Int64s
from streamgom.model.lists import Lists
from streamgom.model.records import ITEM

_MOST_SAMPLES = 1 << 16
#: Fewer equal events, or a smaller share of a period's, may well be different ones that look alike.
_LEAST_TWINS, _LEAST_SHARE = 20, 0.9
_SPREADER = np.uint64(0x9E3779B97F4A7C15)


class Twins:
    """Give it all of the files' events, and then the topic's. Thread-safe."""

    def __init__(self) -> None:
        #: An event is sampled if the hash of its key and time is at most this.
        self._limit = np.uint64(2**64 - 1)
        self._samples: list[tuple[Hashes, Hashes, Int64s]] = []
        self._in_topic: list[Hashes] = []
        self._lock = Lock()

    def add_from_files(self, events: Lists) -> None:
        sample = self._sample(events)
        with self._lock:
            self._samples.append(sample)
            while sum(len(draws) for draws, _, _ in self._samples) > _MOST_SAMPLES:
                self._limit >>= np.uint64(1)
                draws, prints, times = map(np.concatenate, zip(*self._samples, strict=True))
                kept = draws <= self._limit
                self._samples = [(draws[kept], prints[kept], times[kept])]

    def add_from_topic(self, events: Lists) -> None:
        if self._samples:
            wanted = np.concatenate([prints for _, prints, _ in self._samples])
            _, prints, _ = self._sample(events)
            self._in_topic.append(prints[np.isin(prints, wanted)])

    def period(self) -> tuple[int, int] | None:
        """The first and the last time at which the files and the topic hold the same events."""
        if not self._in_topic:
            return None
        _, prints, times = map(np.concatenate, zip(*self._samples, strict=True))
        twinned = times[np.isin(prints, np.concatenate(self._in_topic))]
        if len(twinned) < _LEAST_TWINS:
            return None
        first, last = int(twinned.min()), int(twinned.max())
        among = np.count_nonzero((times >= first) & (times <= last))
        return (first, last) if len(twinned) >= _LEAST_SHARE * among else None

    def _sample(self, events: Lists) -> tuple[Hashes, Hashes, Int64s]:
        """The chosen events' draws, a hash of all that they hold, and their times."""
        hashes = np.repeat(events.hashes, np.diff(events.offsets))
        draws = (hashes + events.numbers(TIME).view(np.uint64)) * _SPREADER
        chosen = draws <= self._limit
        rows, prints = events.filter(chosen).events(), draws[chosen]
        for name, column in zip(rows.schema.names, rows.columns, strict=True):
            if name in (SOURCE, POSITION, ITEM, TIME):
                continue
            if pa.types.is_string(column.type):
                prints = prints + hash_keys(column) * valid_mask(column)
            elif pa.types.is_int64(column.type):
                prints = prints + as_numpy(column).view(np.uint64) * valid_mask(column)
        return draws[chosen], prints, as_numpy(rows[TIME])
