"""Step 2, order: sort a chunk's lists as wholes, and cut them into a segment for each reducer."""

from itertools import pairwise

import numpy as np

from streamgom.model.lists import Lists


def order(lists: Lists) -> Lists:
    """Sort the lists by key. Any fixed order of keys serves, and their hashes' is the cheapest."""
    return lists.take(np.argsort(lists.hashes))


def hashes_of(reducer: int, reducers: int) -> range:
    return range((reducer << 64) // reducers, (reducer + 1 << 64) // reducers)


def cut(segment: Lists, reducers: int) -> list[Lists]:
    """Each reducer owns an equal range of hashes, so its share of a segment is one slice."""
    first_hashes = np.array([hashes_of(n, reducers).start for n in range(reducers)], np.uint64)
    bounds = [*np.searchsorted(segment.hashes, first_hashes).tolist(), len(segment)]
    return [segment.slice(start, stop) for start, stop in pairwise(bounds)]
