"""Result ids: a hash of the job's settings, the key, the start, and the result's ordinal.

The ordinal counts earlier results with that key and start. A close for `end` or `idle` finishes
results ahead of the watermark, so an event may yet begin another at the same time. Those starts
are remembered until that can no longer happen.
"""

import hashlib
from collections.abc import Callable

import numpy as np
import orjson
import pyarrow as pa

from streamgom.model._keys import hash_ids
from streamgom.model.arrays import as_arrow, as_numpy
from streamgom.model.events import Hashes, Int64s, Mask
from streamgom.model.job import Job, Labels, Step

_SPREADER = np.uint64(0x9E3779B97F4A7C15)


class Ids:
    def __init__(self, job: Job) -> None:
        settings = orjson.dumps([job.name, dict(job.id_settings)], option=orjson.OPT_SORT_KEYS)
        self._seeds = np.frombuffer(hashlib.blake2b(settings, digest_size=16).digest(), "<u8")
        nothing = np.empty(0, np.int64)
        self._keep(np.empty(0, np.uint64), nothing, nothing)

    def of(self, step: Step, keys: pa.Array, hashes: Hashes) -> pa.Array:
        return hash_ids(keys, step.owners, _starts(step), self._ordinals(step, hashes), self._seeds)

    def of_labels(self, labels: Labels, keys: pa.Array, hashes: Hashes) -> pa.Array:
        """The ids that these results have, or will have when they are finished."""
        ordinals = self._counted_on(labels.ordinals, hashes[labels.owners], labels.starts)
        return hash_ids(keys, labels.owners, labels.starts, ordinals, self._seeds)

    def remember(self, steps: list[tuple[Step, Hashes]]) -> None:
        """Note the results of a close that came ahead of the watermark."""
        columns = [(self._hashes, self._starts, self._counts)]
        for step, hashes in steps:
            columns.append((hashes[step.owners], _starts(step), self._ordinals(step, hashes) + 1))
        self._keep(*map(np.concatenate, zip(*columns, strict=True)))

    def forget(self, watermark: int, is_open: Callable[[Hashes], Mask]) -> None:
        """Drop the starts that the watermark has passed, once their key has nothing open."""
        kept = self._starts >= watermark
        if not kept.all():
            kept |= is_open(self._hashes)
        if not kept.all():
            self._keep(self._hashes[kept], self._starts[kept], self._counts[kept])

    def drop(self, hashes: Hashes) -> None:
        kept = ~np.isin(self._hashes, hashes)
        self._keep(self._hashes[kept], self._starts[kept], self._counts[kept])

    def to_arrow(self) -> pa.RecordBatch:
        columns = [as_arrow(column) for column in (self._hashes, self._starts, self._counts)]
        return pa.record_batch(columns, ["hash", "start", "count"])

    def restore(self, batch: pa.RecordBatch) -> None:
        self._keep(*map(as_numpy, batch.columns))

    def _keep(self, hashes: Hashes, starts: Int64s, counts: Int64s) -> None:
        prints = _fingerprints(hashes, starts)
        # A look-up finds the first of equal fingerprints, so the highest count goes first.
        ranking = np.lexsort((-counts, prints))
        self._prints, self._hashes = prints[ranking], hashes[ranking]
        self._starts, self._counts = starts[ranking], counts[ranking]

    def _ordinals(self, step: Step, hashes: Hashes) -> Int64s:
        return self._counted_on(step.ordinals, hashes[step.owners], _starts(step))

    def _counted_on(self, given: Int64s | None, hashes: Hashes, starts: Int64s) -> Int64s:
        """A job's ordinals, which follow those of the remembered results."""
        ordinals = np.zeros(len(starts), np.int64) if given is None else given
        if not len(self._prints):
            return ordinals
        prints = _fingerprints(hashes, starts)
        places = np.searchsorted(self._prints, prints).clip(max=len(self._prints) - 1)
        return ordinals + np.where(self._prints[places] == prints, self._counts[places], 0)


def _starts(step: Step) -> Int64s:
    return as_numpy(step.results.column("start"))


def _fingerprints(hashes: Hashes, starts: Int64s) -> Hashes:
    return hashes + starts.view(np.uint64) * _SPREADER
