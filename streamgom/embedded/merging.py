"""The second pass: merge the shelved segments, one slice of time after another.

Slices hold about equal bytes, so memory stays level, and results come out roughly in time order.
The segments of ordered files each fall in a slice or two and are used as they are. Others are
first cut along the slices, which costs one more pass over them.
"""

import math
from bisect import bisect_right
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Executor
from dataclasses import dataclass
from functools import partial

import numpy as np
import pyarrow as pa

from streamgom.consumers.order import cut
from streamgom.embedded.budget import Budget
from streamgom.embedded.shelf import Shelf, Ticket
from streamgom.merge.merge import merge
from streamgom.merge.merger import Merger
from streamgom.model.lists import Lists
from streamgom.model.threads import map_ahead, thread_pool

#: Fewer bytes than this are merged sooner on one thread than on several.
LEAST_SHARE_BYTES = 1 << 18
MOST_REDUCERS = 1024

#: Whose a segment is: its slice, and its reducer, or `None` while all reducers share it.
_Place = tuple[int, int | None]


@dataclass(frozen=True)
class Slices:
    """Slice `i` holds the times before `ends[i]`."""

    ends: list[int]
    reducers: int

    def holding(self, time: int) -> int:
        return bisect_right(self.ends, time)


def plan_slices(tickets: Sequence[Ticket], budget: Budget) -> Slices:
    if not tickets:
        return Slices([], 1)
    samples = np.concatenate([ticket.sampled_times for ticket in tickets])
    counts = np.array([len(ticket.sampled_times) for ticket in tickets])
    weights = np.repeat([ticket.nbytes for ticket in tickets] / counts, counts)
    times, time_of_sample = np.unique(samples, return_inverse=True)
    bytes_at = np.bincount(time_of_sample, weights)

    slice_of_time = (np.cumsum(bytes_at) - bytes_at) // budget.slice_bytes
    ends = times[1:][np.diff(slice_of_time) > 0].tolist()
    reducers = min(budget.threads, math.ceil(bytes_at.sum() / LEAST_SHARE_BYTES))
    # Where times are coarse, one of them may outweigh a slice. Its keys are then taken in turns.
    turns = math.ceil(bytes_at.max() / budget.slice_bytes)
    last = max(ticket.last for ticket in tickets)
    return Slices([*ends, last + 1], min(reducers * turns, MOST_REDUCERS))


def merge_slices(
    tickets: Sequence[Ticket],
    slices: Slices,
    shelf: Shelf,
    mergers: Sequence[Merger],
    budget: Budget,
    on_slice: Callable[[], None] = lambda: None,
) -> Iterator[pa.RecordBatch]:
    """Give the mergers every event, and yield the results that this finishes. They stay open."""

    def share_out(ticket: Ticket) -> list[Lists]:
        return cut(shelf.take(ticket), len(mergers))

    def reduce(number: int, reducer: int, shared: Sequence[list[Lists]]) -> pa.RecordBatch:
        merger = mergers[reducer]
        for shares in shared:
            merger.add(shares[reducer])
        for ticket in placed.pop((number, reducer), []):
            merger.add(shelf.take(ticket))
        return merger.advance(slices.ends[number])

    with thread_pool(budget.threads, "merge") as pool:
        placed = _place(tickets, slices, len(mergers), shelf, budget, pool)
        for number in range(len(slices.ends)):
            shared = list(pool.map(share_out, placed.pop((number, None), [])))
            work = partial(reduce, number, shared=shared)
            yield from map_ahead(pool, work, range(len(mergers)), budget.threads)
            on_slice()


def _place(
    tickets: Sequence[Ticket],
    slices: Slices,
    reducers: int,
    shelf: Shelf,
    budget: Budget,
    pool: Executor,
) -> dict[_Place, list[Ticket]]:
    placed: dict[_Place, list[Ticket]] = defaultdict(list)
    batches: list[list[Ticket]] = []
    room, in_turns = 0, slices.reducers > budget.threads
    for ticket in tickets:
        first = slices.holding(ticket.first)
        if slices.holding(ticket.last) <= first + 1 and not in_turns:
            placed[first, None].append(ticket)
            continue
        if room <= 0:
            batches.append([])
            room = 2 * budget.slice_bytes // budget.threads
        batches[-1].append(ticket)
        room -= ticket.nbytes

    def recut(batch: list[Ticket]) -> list[tuple[_Place, Ticket]]:
        merged = merge([shelf.take(ticket) for ticket in batch])
        return [
            ((number, reducer if in_turns else None), shelf.put(share.compact()))
            for number, piece in _along(merged, slices)
            for reducer, share in enumerate(cut(piece, reducers if in_turns else 1))
            if len(share)
        ]

    for pieces in map_ahead(pool, recut, batches, budget.threads):
        for place, ticket in pieces:
            placed[place].append(ticket)
    return placed


def _along(segment: Lists, slices: Slices) -> Iterator[tuple[int, Lists]]:
    """The segment's part in each slice, found by halving."""
    first, last = map(slices.holding, segment.time_range())
    if first == last:
        yield first, segment
    else:
        for half in segment.split(slices.ends[(first + last) // 2]):
            yield from _along(half, slices)
