"""The keys that have most of a partition's recent events."""

import zlib
from collections import Counter, defaultdict
from dataclasses import dataclass, replace

import numpy as np
import pyarrow as pa

from streamgom.model.arrays import as_numpy, null_batch
from streamgom.model.events import KEY, SOURCE
from streamgom.model.job import Job
from streamgom.model.lists import Lists

_KEPT = 5
_SPELLED_CHARACTERS = 48
#: Counts are halved when they reach this, so that old traffic fades.
_RECENT_EVENTS = 1 << 20


@dataclass(frozen=True)
class HotKeys:
    """Only each chunk's longest lists are counted, so a count may be short but is never long."""

    events: int = 0
    counts: tuple[tuple[str, int], ...] = ()

    def shares(self) -> dict[str, float]:
        return {key: count / self.events for key, count in self.counts}

    def after(self, events: int, busiest: Counter[str] | None) -> "HotKeys":
        fading = 2 if self.events >= _RECENT_EVENTS else 1
        if not busiest and fading == 1:
            return HotKeys(self.events + events, self.counts)
        counts = Counter({key: count // fading for key, count in self.counts})
        counts.update(busiest)
        return HotKeys(self.events // fading + events, tuple(counts.most_common(_KEPT)))


def busiest_keys(lists: Lists, job: Job, most: int) -> Counter[str]:
    """The keys of the longest lists, as results show them, with their numbers of events."""
    longest, counts = _longest(lists, most), Counter[str]()
    for n, key in _keys_of(longest, job).items():
        counts[key] += int(longest.offsets[n + 1] - longest.offsets[n])
    return counts


def busiest_by_partition(lists: Lists, job: Job, only: int | None) -> dict[int, Counter[str]]:
    """The events are of the partition `only`, or else of those that their `source` names."""
    longest, counts = _longest(lists, _KEPT), defaultdict[int, Counter[str]](Counter)
    sources = as_numpy(longest.rows.column(SOURCE))
    for n, key in _keys_of(longest, job).items():
        rows = longest.indices[longest.offsets[n] : longest.offsets[n + 1]]
        if only is not None:
            counts[only][_shorten(key)] += len(rows)
            continue
        found = np.bincount(sources[rows])
        for partition in np.flatnonzero(found).tolist():
            counts[partition][_shorten(key)] += int(found[partition])
    return counts


def _longest(lists: Lists, most: int) -> Lists:
    lengths = np.diff(lists.offsets)
    return lists.take(np.argpartition(-lengths, min(most, len(lists)) - 1)[:most])


def _keys_of(lists: Lists, job: Job) -> dict[int, str]:
    """Only the job can spell a binary key, so it is asked."""
    if lists.keys.type == pa.string():
        return dict(enumerate(lists.keys.to_pylist()))
    firsts = replace(
        lists, offsets=np.arange(len(lists) + 1), indices=lists.indices[lists.offsets[:-1]]
    )
    step = job.advance(firsts, null_batch(job.state_schema, len(lists)))
    step = job.close(lists.keys, step.state, "open")
    return dict(zip(step.owners.tolist(), step.results.column(KEY).to_pylist(), strict=True))


def _shorten(text: str) -> str:
    """Short enough for five to fit in a commit's metadata, and still apart from one another."""
    if len(text) <= _SPELLED_CHARACTERS:
        return text
    return f"{text[: _SPELLED_CHARACTERS - 9]}…{zlib.crc32(text.encode()):08x}"
