"""The second pass: merge the buffered segments, one slice of time after another.

Slices hold about equal bytes, so memory stays level, and results come out roughly in time order.
The segments of ordered files each fall in a slice or two and are used as they are. Others are
first cut along the slices, which costs one more pass over them.
"""

import math
from bisect import bisect_right
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from concurrent.futures import Executor
from dataclasses import dataclass
from functools import partial
from itertools import chain

import numpy as np
import pyarrow as pa

from streamgom.consumers.order import cut
from streamgom.embedded.budget import Budget
from streamgom.embedded.buffer import Handle, SegmentBuffer
from streamgom.merge.merge import merge
from streamgom.merge.merger import Merger
from streamgom.model.events import NEVER
from streamgom.model.job import Job
from streamgom.model.lists import Lists
from streamgom.model.threads import map_ahead, thread_pool

#: Fewer bytes than this are merged sooner on one thread than on several.
LEAST_SHARE_BYTES = 1 << 18
MOST_REDUCERS = 1024

#: Whose a segment is: its slice, and its reducer, or `None` while all reducers share it.
_Place = tuple[int, int | None]


class HeldMerger(Merger):
    """Leaves the events from `limit` on unmerged, so that others can yet be added among them."""

    limit = NEVER

    def advance(self, watermark: int) -> pa.RecordBatch:
        return super().advance(min(watermark, self.limit))


def held_mergers(
    job: Job, snapshots: Iterable[Mapping[str, pa.RecordBatch]], watermark: int, limit: int
) -> list[Merger]:
    """Mergers that go on from their snapshots at a watermark, up to the `limit`."""
    mergers = [HeldMerger.restore(job, snapshot, watermark) for snapshot in snapshots]
    for merger in mergers:
        assert isinstance(merger, HeldMerger)
        merger.limit = limit
    return mergers


@dataclass(frozen=True)
class Slices:
    """Slice `i` holds the times before `ends[i]`."""

    ends: list[int]
    reducers: int
    #: Whether one time outweighs a slice, so that reducers must not share segments.
    in_turns: bool = False

    def holding(self, time: int) -> int:
        return bisect_right(self.ends, time)


def plan_slices(handles: Sequence[Handle], budget: Budget) -> Slices:
    if not handles:
        return Slices([], 1)
    samples = np.concatenate([handle.sampled_times for handle in handles])
    counts = np.array([len(handle.sampled_times) for handle in handles])
    weights = np.repeat([handle.nbytes for handle in handles] / counts, counts)
    times, time_of_sample = np.unique(samples, return_inverse=True)
    bytes_at = np.bincount(time_of_sample, weights)

    slice_of_time = (np.cumsum(bytes_at) - bytes_at) // budget.slice_bytes
    ends = times[1:][np.diff(slice_of_time) > 0].tolist()
    reducers = min(budget.threads, math.ceil(bytes_at.sum() / LEAST_SHARE_BYTES))
    # Where times are coarse, one of them may outweigh a slice. Its keys are then taken in turns.
    turns = math.ceil(bytes_at.max() / budget.slice_bytes)
    last = max(handle.last for handle in handles)
    return Slices([*ends, last + 1], min(reducers * turns, MOST_REDUCERS), turns > 1)


def merge_slices(
    handles: Sequence[Handle],
    slices: Slices,
    buffer: SegmentBuffer,
    mergers: Sequence[Merger],
    budget: Budget,
    before_merge: Callable[[Lists], Lists],
    on_slice: Callable[[], None],
) -> Iterator[pa.RecordBatch]:
    """Give the mergers every event, and yield the results that this finishes. They stay open."""

    def share_out(handle: Handle) -> list[Lists]:
        return cut(buffer.take(handle), len(mergers))

    def reduce(number: int, reducer: int, shared: Sequence[list[Lists]]) -> pa.RecordBatch:
        merger, own = mergers[reducer], map(buffer.take, placed.pop((number, reducer), []))
        for share in chain((shares[reducer] for shares in shared), own):
            if len(share):
                merger.add(before_merge(share))
        return merger.advance(slices.ends[number])

    with thread_pool(budget.threads, "merge") as pool:
        placed = _place(handles, slices, len(mergers), buffer, budget, pool)
        for number in range(len(slices.ends)):
            shared = list(pool.map(share_out, placed.pop((number, None), [])))
            work = partial(reduce, number, shared=shared)
            yield from map_ahead(pool, work, range(len(mergers)), budget.threads)
            on_slice()


def _place(
    handles: Sequence[Handle],
    slices: Slices,
    reducers: int,
    buffer: SegmentBuffer,
    budget: Budget,
    pool: Executor,
) -> dict[_Place, list[Handle]]:
    placed: dict[_Place, list[Handle]] = defaultdict(list)
    batches: list[list[Handle]] = []
    room, in_turns = 0, slices.in_turns and reducers > budget.threads
    for handle in handles:
        first = slices.holding(handle.first)
        if slices.holding(handle.last) <= first + 1 and not in_turns:
            placed[first, None].append(handle)
            continue
        if room <= 0:
            batches.append([])
            room = 2 * budget.slice_bytes // budget.threads
        batches[-1].append(handle)
        room -= handle.nbytes

    def recut(batch: list[Handle]) -> list[tuple[_Place, Handle]]:
        merged = merge([buffer.take(handle) for handle in batch])
        return [
            ((number, reducer if in_turns else None), buffer.put(share))
            for number, part in _along(merged, slices)
            for reducer, share in enumerate(cut(part, reducers if in_turns else 1))
            if len(share)
        ]

    for parts in map_ahead(pool, recut, batches, budget.threads):
        for place, handle in parts:
            placed[place].append(handle)
    return placed


def _along(segment: Lists, slices: Slices) -> Iterator[tuple[int, Lists]]:
    """The segment's part in each slice, found by halving."""
    first, last = map(slices.holding, segment.time_range())
    if first == last:
        yield first, segment
    else:
        for half in segment.split(slices.ends[(first + last) // 2]):
            yield from _along(half, slices)
