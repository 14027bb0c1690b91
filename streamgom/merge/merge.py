"""Step 3, merge: join the segments of many chunks, so that each key has one list in time order."""

from collections.abc import Sequence

import numpy as np
import pyarrow as pa

from streamgom.model._keys import bring_together
from streamgom.model._runs import merge_runs
from streamgom.model._take import take_lists
from streamgom.model.arrays import as_arrow, offsets_of, take
from streamgom.model.coding import concat_coded
from streamgom.model.lists import Lists


def merge(segments: Sequence[Lists]) -> Lists:
    """One segment from one or more. Given in time order, their lists only need joining."""
    if len(segments) == 1:
        return segments[0]
    return join_lists(_end_to_end([segment.trim() for segment in segments]))


def join_lists(lists: Lists) -> Lists:
    """One segment from several that lie end to end, so that a key may have a list in each."""
    # A stable sort finds the sorted run that each segment is, and merges those runs.
    ranking = np.argsort(lists.hashes, kind="stable")
    key_starts = bring_together(lists.keys, lists.hashes, ranking)

    offsets, indices = take_lists(lists.offsets, lists.indices, ranking)
    offsets = offsets[np.append(key_starts, len(ranking))]

    # Where chunks overlap in time, so do a key's lists.
    merge_runs(lists.rows, offsets, indices)

    firsts = ranking[key_starts]
    keys = take(lists.keys, as_arrow(firsts))
    return Lists(keys, lists.hashes[firsts], offsets, indices, lists.rows)


def _end_to_end(segments: Sequence[Lists]) -> Lists:
    first_rows = offsets_of(np.array([len(segment.rows) for segment in segments]))
    return Lists(
        pa.concat_arrays([segment.keys for segment in segments]),
        np.concatenate([segment.hashes for segment in segments]),
        offsets_of(np.concatenate([np.diff(segment.offsets) for segment in segments])),
        np.concatenate([segment.indices + first_rows[n] for n, segment in enumerate(segments)]),
        concat_coded([segment.rows for segment in segments]),
    )
