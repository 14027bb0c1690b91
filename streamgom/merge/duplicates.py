"""`dedupe`: of a key's events with the same value, only the earliest reaches the job."""

import numpy as np
import pyarrow as pa

from streamgom.merge.open_keys import KeyStates, OpenKeys
from streamgom.model._repeats import find_repeats
from streamgom.model.arrays import as_arrow, as_numpy, offsets_of, take, valid_mask
from streamgom.model.events import DEDUPE, NEVER, TIME
from streamgom.model.job import FORGET, Job
from streamgom.model.lists import Lists

_VALUES = pa.struct([("value", pa.string()), ("expiry", pa.int64())])
_STATE = pa.schema([("seen", pa.large_list(_VALUES))])


class Duplicates:
    """The values that each key has had, each kept until the watermark passes its expiry."""

    def __init__(self, job: Job) -> None:
        self._job = job
        self.count = 0
        self.seen = OpenKeys(_STATE)

    def drop(self, lists: Lists, watermark: int) -> Lists:
        """These events without their duplicates. None is to come from before the watermark."""
        held = self.seen.pop(lists.keys, lists.hashes).column("seen")
        held_counts = np.diff(as_numpy(held.offsets))
        held_values, held_expiries = held.flatten().flatten()
        new_values, new_times = lists.column(DEDUPE), lists.numbers(TIME)
        has_value = valid_mask(new_values)
        new_offsets = offsets_of(has_value)[lists.offsets]

        # Each key's remembered values, then its new ones.
        count, heads = len(held_values), np.repeat(new_offsets[:-1], held_counts)
        rows = np.insert(count + np.flatnonzero(has_value), heads, np.arange(count))
        bounds = new_offsets + offsets_of(held_counts)
        values = take(pa.concat_arrays([held_values, new_values]), as_arrow(rows))
        times = np.concatenate([np.full(count, NEVER), new_times])[rows]
        new_expiries = self._job.remembers_until(new_times)
        expiries = np.concatenate([as_numpy(held_expiries), new_expiries])[rows]
        repeats = find_repeats(bounds, values, times, expiries)

        kept = ~repeats & (expiries >= watermark)
        offsets, expiries = offsets_of(kept)[bounds], expiries[kept]
        entries = [take(values, as_arrow(np.flatnonzero(kept))), as_arrow(expiries)]
        seen = pa.LargeListArray.from_arrays(
            as_arrow(offsets), pa.StructArray.from_arrays(entries, fields=list(_VALUES))
        )
        deadlines, filled = np.full(len(lists), FORGET), np.diff(offsets) > 0
        deadlines[filled] = np.maximum.reduceat(expiries, offsets[:-1][filled])
        state, last_seen = pa.record_batch([seen], schema=_STATE), new_times[lists.offsets[1:] - 1]
        self.seen.put(KeyStates(lists.keys, lists.hashes, state, deadlines, last_seen))

        counted = np.ones(lists.event_count, bool)
        counted[rows[repeats] - count] = False
        self.count += int(np.count_nonzero(repeats))
        return lists.filter(counted) if repeats.any() else lists

    def expire(self, watermark: int) -> None:
        self.seen.pop_due(watermark)
