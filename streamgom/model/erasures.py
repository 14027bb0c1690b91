"""Which keys were erased, and when, with no key in the clear.

An erasure covers a key's events up to its time. A key is known by its keyed BLAKE2b digest. Beside
that is a short tag, which is computed for a whole column, so that only likely keys are digested.
"""

import hashlib
from collections.abc import Mapping
from dataclasses import dataclass, field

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

#: For each digest, its tag and the time of its latest erasure.
_Entries = Mapping[bytes, tuple[int, int]]


@dataclass(frozen=True)
class Erasures:
    #: By the secret that the digests are keyed with.
    _entries: Mapping[bytes, _Entries] = field(default_factory=dict)
    _tags: dict[bytes, npt.NDArray[np.uint64]] = field(
        default_factory=dict, init=False, compare=False, repr=False
    )

    def __post_init__(self) -> None:
        for secret, entries in self._entries.items():
            self._tags[secret] = np.unique(np.array([tag for tag, _ in entries.values()], "u8"))

    @classmethod
    def of(cls, keys: pa.Array, time: int, secret: bytes) -> "Erasures":
        """`keys` are as results spell them."""
        pairs = zip(_digests(keys, secret), _tags_of(keys, secret).tolist(), strict=True)
        return cls({secret: {digest: (tag, time) for digest, tag in pairs}} if len(keys) else {})

    def __bool__(self) -> bool:
        return bool(self._entries)

    def __or__(self, other: "Erasures") -> "Erasures":
        both = {secret: dict(entries) for secret, entries in self._entries.items()}
        for secret, entries in other._entries.items():
            merged = both.setdefault(secret, {})
            merged |= {d: max(entry, merged.get(d, entry)) for d, entry in entries.items()}
        return Erasures(both)

    def __sub__(self, known: "Erasures") -> "Erasures":
        """The erasures that `known` lacks, or has with an earlier time."""
        new = {}
        for secret, entries in self._entries.items():
            had = known._entries.get(secret, {})
            if added := {d: e for d, e in entries.items() if d not in had or had[d] < e}:
                new[secret] = added
        return Erasures(new)

    @property
    def latest(self) -> int:
        """The time of the latest erasure, or `BEFORE_ALL`."""
        times = (time for entries in self._entries.values() for _, time in entries.values())
        return max(times, default=BEFORE_ALL)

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
