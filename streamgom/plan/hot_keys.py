"""Finds the keys that have more than 5% of a random tenth of the events."""

from collections import Counter

import numpy as np

from streamgom.merge.merger import Merger
from streamgom.model.job import Job
from streamgom.model.lists import Lists

SAMPLED, HOT = 0.1, 0.05
#: In a sample of 30 events, any key would pass 5%.
FEWEST_SAMPLED = 10
#: Keys counted in each block. One that is left out has under a thousandth of that block.
COUNTED = 1000


class HotKeys:
    def __init__(self) -> None:
        self._random = np.random.default_rng(0)
        self._total = 0
        self._counts: Counter[int] = Counter()
        #: One event of each key that was hot in some block, as every key that is hot overall was.
        self._examples: dict[int, Lists] = {}

    def add(self, lists: Lists) -> None:
        counts = self._random.binomial(np.diff(lists.offsets), SAMPLED)
        self._total += int(counts.sum())
        largest = np.argsort(counts)[-COUNTED:]
        pairs = zip(lists.hashes[largest].tolist(), counts[largest].tolist(), strict=True)
        self._counts.update(dict(pairs))
        if len(self._counts) > 100 * COUNTED:
            self._counts = Counter(dict(self._counts.most_common(10 * COUNTED)))
        for number in np.flatnonzero(counts > HOT * counts.sum()).tolist():
            one = lists.take(np.array([number]))
            first = one.filter(np.arange(one.event_count) == 0).compact()
            self._examples.setdefault(int(lists.hashes[number]), first)

    def named(self, job: Job) -> tuple[tuple[str, float], ...]:
        return tuple(
            (_name(self._examples[key], job), count / self._total)
            for key, count in self._counts.most_common(int(1 / HOT))
            if count > HOT * self._total and count >= FEWEST_SAMPLED
        )


def _name(example: Lists, job: Job) -> str:
    """A key as results show it. Only the job can spell a binary one, such as a flow's."""
    key = example.keys[0].as_py()
    if isinstance(key, str):
        return key
    merger = Merger(job)
    merger.add(example)
    return str(next(iter(merger.close("end").column("key").to_pylist()), key.hex()))
