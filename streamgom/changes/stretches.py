"""Stretches: the units that a correction replaces whole or leaves whole.

A key's stored rows, its recomputed rows and the spans of its events chain into one stretch, until
a pause that is longer than the job's state lives. Nothing outside a stretch bears on its results.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import pyarrow as pa

from streamgom.model.arrays import as_arrow, as_numpy, concat, take_rows, valid_mask
from streamgom.model.events import BEFORE_ALL, NEVER, TIME, Int64s, Mask
from streamgom.model.job import TIMESTAMP, Job
from streamgom.model.lists import Lists

_MEASURES = ("start", "end", "events")


def pause_of(job: Job) -> int:
    """A job with no time-out has one stretch for each key."""
    return NEVER if job.longest_pause is None else job.longest_pause


def cut_at_pauses(events: Lists, pause: int) -> tuple[Int64s, Int64s, Int64s, Int64s]:
    """The bounds of the pieces among the events, and each piece's list, start and end."""
    times = events.numbers(TIME)
    begins = np.diff(times, prepend=times[:1]) > pause
    begins[events.offsets[:-1]] = True
    bounds = np.append(np.flatnonzero(begins), len(times))
    owners = np.searchsorted(events.offsets, bounds[:-1], side="right") - 1
    return bounds, owners, times[bounds[:-1]], times[bounds[1:] - 1]


def spans_of(job: Job, events: Lists) -> pa.RecordBatch:
    """Where keys have events: the columns that name a key in results, `start`, `end`, `events`."""
    bounds, owners, *times = cut_at_pauses(events, pause_of(job))
    keys = take_rows(job.result_keys(events.keys), as_arrow(owners))
    starts, ends = (as_arrow(each).view(TIMESTAMP) for each in times)
    columns = [*keys.columns, starts, ends, as_arrow(np.diff(bounds))]
    return pa.record_batch(columns, [*keys.schema.names, *_MEASURES])


@dataclass(frozen=True)
class Stretches:
    #: Each stretch's key, and its first and last moment.
    keys: pa.Array
    starts: Int64s
    ends: Int64s
    #: The stretch of each stored row, and of each recomputed one.
    of_stored: Int64s
    of_made: Int64s
    #: The input's first event in it, or `NEVER`.
    input_starts: Int64s
    #: Whether its stored rows show events that the input lacks.
    short: Mask

    @classmethod
    def of(
        cls,
        stored: pa.RecordBatch,
        made: pa.RecordBatch,
        spans: pa.RecordBatch,
        pause: int,
        doubles: bool = False,
    ) -> "Stretches":
        """Between them, the three have at least one row. `doubles` is as in `CorrectionScope`."""
        parts = stored, made, spans
        naming = [name for name in spans.schema.names if name not in _MEASURES]
        names = concat([part.select(naming) for part in parts if len(part)])
        starts, ends = (np.concatenate([as_numpy(p[at]) for p in parts]) for at in ("start", "end"))
        numbers, firsts = _chain(_number(names.columns), starts, ends, pause)
        count = len(firsts)

        of_stored, of_made, of_spans = np.split(numbers, [len(stored), len(stored) + len(made)])
        given = slice(len(stored), None)
        input_starts = _fold(np.minimum, NEVER, count, numbers[given], starts[given])
        input_ends = _fold(np.maximum, BEFORE_ALL, count, numbers[given], ends[given])
        all_ends = _fold(np.maximum, BEFORE_ALL, count, numbers, ends)
        # A job of the user's may count in `events` what it likes, so its own rows vouch too.
        found = np.maximum(_events(spans, of_spans, count), _events(made, of_made, count))
        distinct = first_copies(stored["id"])
        if pause != NEVER:
            distinct &= _apart(stored, of_stored, doubles)
        shown = _events(stored, of_stored, count, distinct)
        short = (starts[firsts] < input_starts) | (all_ends > input_ends) | (shown > found)
        keys = names.column("key").take(as_arrow(firsts))
        return cls(keys, starts[firsts], all_ends, of_stored, of_made, input_starts, short)

    def listed(self, chosen: Mask) -> pa.RecordBatch:
        times = [as_arrow(at[chosen]).view(TIMESTAMP) for at in (self.starts, self.ends)]
        return pa.record_batch([self.keys.filter(as_arrow(chosen)), *times], schema=LISTED)


LISTED = pa.schema([("key", pa.string()), ("start", TIMESTAMP), ("end", TIMESTAMP)])


def first_copies(ids: pa.Array) -> Mask:
    """False where an id came before."""
    codes = as_numpy(ids.dictionary_encode().indices).astype(np.int64)
    # Codes are given out in order of first appearance.
    return np.diff(np.maximum.accumulate(codes), prepend=-1) > 0


def _number(columns: Sequence[pa.Array]) -> Int64s:
    """The same number for rows that are equal in all columns."""
    numbers = np.zeros(len(columns[0]), np.int64)
    for column in columns:
        encoded = column.dictionary_encode("encode")
        numbers = numbers * len(encoded.dictionary) + as_numpy(encoded.indices)
    return numbers


def _chain(keys: Int64s, starts: Int64s, ends: Int64s, pause: int) -> tuple[Int64s, Int64s]:
    """Each interval's chain, and each chain's earliest interval."""
    # No interval is under way between the nth end and the start after the nth, in sorted order.
    by_start, by_end = _ranking(keys, starts), _ranking(keys, ends)
    begins = np.ones(len(keys), bool)
    begins[1:] = (np.diff(keys[by_start]) != 0) | (starts[by_start[1:]] - ends[by_end[:-1]] > pause)
    numbers = np.empty(len(keys), np.int64)
    numbers[by_start] = np.cumsum(begins) - 1
    return numbers, by_start[begins]


def _ranking(keys: Int64s, times: Int64s) -> Int64s:
    """By key, then time. Two plain sorts are several times as fast as `np.lexsort`."""
    by_time = np.argsort(times)
    packed = np.sort(keys[by_time] * len(keys) + np.arange(len(keys)))
    ranking: Int64s = by_time[packed % max(1, len(keys))]
    return ranking


def _apart(stored: pa.RecordBatch, stretches: Int64s, doubles: bool) -> Mask:
    """The rows that surely share no event. Two writers may have left the same events twice."""
    starts, ends = as_numpy(stored["start"]), as_numpy(stored["end"]) + doubles
    by_start, by_end = _ranking(stretches, starts), _ranking(stretches, ends)
    inside = (np.diff(stretches[by_start]) == 0) & (starts[by_start[1:]] < ends[by_end[:-1]])
    overlapping = np.zeros(len(stored), bool)
    overlapping[by_start[1:][inside]] = True
    # Of the copies of one row, the sort may put any first.
    copies = as_numpy(stored["id"].dictionary_encode().indices)
    apart: Mask = np.bincount(copies, ~overlapping)[copies] > 0
    return apart


def _events(
    rows: pa.RecordBatch, stretches: Int64s, count: int, only: Mask | None = None
) -> Int64s:
    events = np.ones(len(rows), np.int64)
    if "events" in rows.schema.names and pa.types.is_integer(rows["events"].type):
        events = as_numpy(rows["events"].cast(pa.int64())) * valid_mask(rows["events"])
    return _fold(np.add, 0, count, stretches, events if only is None else events * only)


def _fold(how: np.ufunc, initial: int, count: int, places: Int64s, values: Int64s) -> Int64s:
    folded = np.full(count, initial, np.int64)
    how.at(folded, places, values)
    return folded
