"""Which keys were erased, and when, with no key in the clear.

An erasure covers a key's events up to its time. A key is known by its keyed BLAKE2b digest. Beside
that is a short tag, which is computed for a whole column, so that only likely keys are digested.
"""

import hashlib
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np
import numpy.typing as npt
import pyarrow as pa

from streamgom.model._keys import hash_keys
from streamgom.model.arrays import as_arrow, as_numpy, plain
from streamgom.model.events import BEFORE_ALL, TIME, Int64s, Mask
from streamgom.model.job import Job
from streamgom.model.lists import Lists
from streamgom.model.stored import Format

ERASURES = Format(1)
SECRET_BYTES = 16
_DIGEST_BYTES = 16
_TAG_BITS = 28
_KEYS_IN_A_RECORD = 10_000

#: For each digest, its tag and the time of its latest erasure.
_Entries = dict[bytes, tuple[int, int]]


@dataclass(frozen=True)
class Erasures:
    """A service asks about them all the time, so what takes a pass over them is worked out once."""

    #: By the secret that the digests are keyed with.
    _entries: Mapping[bytes, _Entries] = field(default_factory=dict)

    @classmethod
    def of(cls, keys: pa.Array, time: int, secret: bytes) -> "Erasures":
        """`keys` are as results spell them."""
        pairs = zip(_digests(keys, secret), _tags_of(keys, secret).tolist(), strict=True)
        return cls({secret: {digest: (tag, time) for digest, tag in pairs}} if len(keys) else {})

    @classmethod
    def union(cls, parts: Iterable["Erasures"]) -> "Erasures":
        both: dict[bytes, _Entries] = {}
        for part in parts:
            for secret, entries in part._entries.items():
                had = both.setdefault(secret, {})
                had |= entries | {d: max(had[d], entries[d]) for d in entries.keys() & had.keys()}
        return cls(both)

    def __bool__(self) -> bool:
        return bool(self._entries)

    def __or__(self, other: "Erasures") -> "Erasures":
        return Erasures.union([self, other])

    def __sub__(self, known: "Erasures") -> "Erasures":
        """The erasures that `known` lacks, or has with an earlier time."""
        if self._fingerprint == known._fingerprint:
            return Erasures()
        new = {}
        for secret, entries in self._entries.items():
            had = known._entries.get(secret, {})
            if added := {d: e for d, e in entries.items() if d not in had or had[d] < e}:
                new[secret] = added
        return Erasures(new)

    def records(self) -> Iterator["Erasures"]:
        """In parts that are each under a megabyte, so written atomically and fit for Kafka."""
        for secret, entries in sorted(self._entries.items()):
            pairs = sorted(entries.items())
            for first in range(0, len(pairs), _KEYS_IN_A_RECORD):
                yield Erasures({secret: dict(pairs[first : first + _KEYS_IN_A_RECORD])})

    @cached_property
    def latest(self) -> int:
        """The time of the latest erasure, or `BEFORE_ALL`."""
        times = (time for entries in self._entries.values() for _, time in entries.values())
        return max(times, default=BEFORE_ALL)

    @cached_property
    def _tags(self) -> dict[bytes, npt.NDArray[np.uint64]]:
        return {
            secret: np.unique(np.array([tag for tag, _ in entries.values()], np.uint64))
            for secret, entries in self._entries.items()
        }

    @cached_property
    def _fingerprint(self) -> int:
        """The same for equal erasures."""
        return sum(hash(pair) for entries in self._entries.values() for pair in entries.items())

    @property
    def secret(self) -> bytes | None:
        """One that is in use. Each secret costs a pass over the keys, so new erasures share it."""
        return min(self._entries, default=None)

    def times(self, keys: pa.Array) -> Int64s:
        """When each key of a result was last erased, or `BEFORE_ALL`."""
        keys, times = plain(keys), np.full(len(keys), BEFORE_ALL)
        for secret, entries in self._entries.items():
            tags, known = _tags_of(keys, secret), self._tags[secret]
            nearest = np.searchsorted(known, tags).clip(max=len(known) - 1)
            likely = np.flatnonzero(known[nearest] == tags)
            distinct = keys.take(as_arrow(likely)).dictionary_encode()
            found = [
                entries.get(d, (0, BEFORE_ALL))[1] for d in _digests(distinct.dictionary, secret)
            ]
            erased = np.array(found, np.int64)[as_numpy(distinct.indices)]
            times[likely] = np.maximum(times[likely], erased)
        return times

    def covers(self, keys: pa.Array, times: Int64s) -> Mask:
        return times <= self.times(keys)

    def drop_events(self, job: Job | None, lists: Lists) -> Lists:
        """With no job, events are taken to have the keys of their results."""
        if not self or not len(lists):
            return lists
        erased = self.times(job.result_keys(lists.keys).column("key") if job else lists.keys)
        if np.all(erased == BEFORE_ALL):
            return lists
        return lists.filter(lists.numbers(TIME) > np.repeat(erased, np.diff(lists.offsets)))

    def drop_rows(self, rows: pa.RecordBatch) -> pa.RecordBatch:
        """Without the results that began before their key was erased."""
        if not self or not len(rows):
            return rows
        covered = self.covers(rows.column("key"), as_numpy(rows.column("start")))
        return rows.filter(as_arrow(~covered)) if covered.any() else rows

    def to_bytes(self) -> bytes:
        erased = {
            secret.hex(): [[digest.hex(), *entry] for digest, entry in sorted(entries.items())]
            for secret, entries in sorted(self._entries.items())
        }
        return ERASURES.to_json({"erased": erased})

    @classmethod
    def from_bytes(cls, stored: bytes, place: str = "a record of erasures") -> "Erasures":
        damaged = "is damaged; restore it, or delete it and erase its keys again"
        erased = ERASURES.from_json(stored, place, damaged)["erased"]
        return cls(
            {
                bytes.fromhex(secret): {bytes.fromhex(d): (tag, time) for d, tag, time in entries}
                for secret, entries in erased.items()
            }
        )


def _tags_of(keys: pa.Array, secret: bytes) -> npt.NDArray[np.uint64]:
    mask, factor = np.frombuffer(secret, "<u8")
    mixed = (hash_keys(keys) ^ mask) * (factor | np.uint64(1))
    tags: npt.NDArray[np.uint64] = mixed >> np.uint64(64 - _TAG_BITS)
    return tags


def _digests(keys: pa.Array, secret: bytes) -> list[bytes]:
    return [
        hashlib.blake2b(key, key=secret, digest_size=_DIGEST_BYTES).digest()
        for key in keys.cast(pa.binary()).to_pylist()
    ]
