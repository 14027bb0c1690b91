"""Step 3, merge: join the segments of many chunks, so that each key has one list in time order."""

from collections.abc import Sequence

import numpy as np
import pyarrow as pa

from streamgom.merge._keys import bring_together
from streamgom.model._runs import merge_runs
from streamgom.model.arrays import as_arrow, concat, offsets_of, spread
from streamgom.model.lists import Lists


def merge(segments: Sequence[Lists]) -> Lists:
    """One segment from one or more. Given in time order, their lists only need joining."""
    if len(segments) == 1:
        return segments[0]
    lists = _end_to_end([segment.trim() for segment in segments])

    # A stable sort finds the sorted run that each segment is, and merges those runs.
    ranking = np.argsort(lists.hashes, kind="stable")
    key_starts = bring_together(lists.keys, lists.hashes, ranking)

    lengths = np.diff(lists.offsets)[ranking]
    indices = lists.indices[spread(lists.offsets[ranking], lengths)]
    offsets = offsets_of(lengths)[np.append(key_starts, len(ranking))]

    # Where chunks overlap in time, so do a key's lists.
    merge_runs(lists.rows, offsets, indices)

    firsts = ranking[key_starts]
    keys = lists.keys.take(as_arrow(firsts))
    return Lists(keys, lists.hashes[firsts], offsets, indices, lists.rows)


def _end_to_end(segments: Sequence[Lists]) -> Lists:
    first_rows = offsets_of(np.array([len(segment.rows) for segment in segments]))
    return Lists(
        pa.concat_arrays([segment.keys for segment in segments]),
        np.concatenate([segment.hashes for segment in segments]),
        offsets_of(np.concatenate([np.diff(segment.offsets) for segment in segments])),
        np.concatenate([segment.indices + first_rows[n] for n, segment in enumerate(segments)]),
        concat([segment.rows for segment in segments]),
    )
