"""An epoch: new parts of files, frozen and assigned to partitions as tasks. No I/O.

A partition's tasks take successive windows of time from the same parts. So files may overlap in
time in any way, and the partition is still in order.
"""

import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from streamgom.consumers.clock import STORED_CLOCK, WINDOW, Clock
from streamgom.model.events import BEFORE_ALL, NEVER, Int64s
from streamgom.model.stored import Fields, Items


class Span(NamedTuple):
    """A block of a file. Its records that are not events count as of the time `earliest`."""

    #: The position of its first record, and that record's digest.
    start: int
    digest: int
    stop: int
    earliest: int
    latest: int


@dataclass(frozen=True)
class FileSplit:
    """Spans of one file, in file order."""

    #: Its number in the catalog, and where it was when the epoch was planned.
    file: int
    name: str
    rank: int
    spans: tuple[Span, ...]


@dataclass(frozen=True)
class Task:
    """The records of `splits` from the time `since` up to `until`."""

    partition: int
    #: Its place among the partition's tasks, and whether it is the last.
    number: int
    last: bool
    since: int
    until: int
    splits: tuple[FileSplit, ...]


@dataclass(frozen=True)
class Epoch:
    id: int
    #: For each partition, at least one task.
    tasks: tuple[tuple[Task, ...], ...]
    #: Each partition's clock once the epoch is written.
    clocks: tuple[Clock, ...]
    #: Where to look for a file that has been renamed since.
    patterns: tuple[str, ...]
    block_bytes: int
    records: int
    #: The times of its first and last events, but for a few strays.
    period: tuple[int, int]
    #: Whether it closes the open results.
    end: bool
    #: Whether the command that planned it sends it at its own speed.
    paced: bool = False


_STORED_SPLIT = Fields(
    FileSplit, file="file", name="name", rank="rank", spans=("spans", Items(Items(kind=Span._make)))
)
_STORED_TASK = Fields(
    Task,
    partition="partition",
    number="number",
    last="last",
    since="since",
    until="until",
    splits=("pieces", Items(_STORED_SPLIT)),
)
STORED_EPOCH = Fields(
    Epoch,
    id="id",
    tasks=("tasks", Items(Items(_STORED_TASK))),
    clocks=("clocks", Items(STORED_CLOCK)),
    patterns=("patterns", Items()),
    block_bytes="block_bytes",
    records="records",
    period=("period", Items()),
    end="end",
    paced="paced",
)


@dataclass(frozen=True)
class Scanned:
    """What a survey learns of a span."""

    span: Span
    nbytes: int
    records: int
    #: Times at even steps through its sorted events.
    samples: Int64s
    #: The last `WINDOW` times that are not from the future, and the last that are.
    highest: Int64s


@dataclass(frozen=True)
class Addition:
    """The new part of one file. The split's spans are those of `blocks`."""

    split: FileSplit
    blocks: Sequence[Scanned]
    seekable: bool

    @property
    def nbytes(self) -> int:
        return sum(block.nbytes for block in self.blocks)


def assign_tasks(
    additions: Sequence[Addition], clocks: Sequence[Clock], task_bytes: int, future: int = NEVER
) -> tuple[tuple[tuple[Task, ...], ...], tuple[Clock, ...]]:
    """The tasks of each partition, and its clock after them. `future` is as in `believed`."""
    shares = _share_out(additions, len(clocks))
    tasks = tuple(_cut(partition, share, task_bytes) for partition, share in enumerate(shares))
    earliest = [b.span.earliest for each in additions for b in each.blocks if len(b.samples)]
    until = believed([*earliest, *(clock.time for clock in clocks)], future)
    return tasks, tuple(map(partial(_clock_after, until=until), clocks, shares))


def believed(times: Iterable[int], future: int) -> int:
    """Stamps move a clock up to this time: the `future`, unless all the input is ahead of it."""
    return future if any(BEFORE_ALL < time < future for time in times) else NEVER


def period_of(additions: Sequence[Addition], future: int) -> tuple[int, int]:
    samples = [block.samples for each in additions for block in each.blocks if len(block.samples)]
    if not samples:
        return BEFORE_ALL, BEFORE_ALL
    times = np.concatenate(samples)
    first = int(times.min())
    return first, int(times[times < believed([first], future)].max())


def _share_out(additions: Sequence[Addition], partitions: int) -> list[list[Addition]]:
    """Even out the bytes. A large file that can be read in parts goes block by block to several."""
    shares: list[list[Addition]] = [[] for _ in range(partitions)]
    loads = np.zeros(partitions, np.int64)
    even = max(1, sum(addition.nbytes for addition in additions)) / partitions
    for addition in sorted(additions, key=lambda addition: -addition.nbytes):
        wanted = math.ceil(addition.nbytes / even) if addition.seekable else 1
        lanes = max(1, min(wanted, partitions, len(addition.blocks)))
        for lane, partition in enumerate(np.argsort(loads, kind="stable")[:lanes]):
            share = replace(addition, blocks=addition.blocks[lane::lanes])
            shares[partition].append(share)
            loads[partition] += share.nbytes
    return shares


def _cut(partition: int, share: Sequence[Addition], task_bytes: int) -> tuple[Task, ...]:
    share = sorted(share, key=lambda addition: addition.split.rank)
    blocks = [block for addition in share for block in addition.blocks]
    edges = [BEFORE_ALL, *_even_times(blocks, task_bytes), NEVER]
    tasks = []
    for number, (since, until) in enumerate(pairwise(edges)):
        splits = []
        for addition in share:
            spans = (block.span for block in addition.blocks)
            if within := tuple(s for s in spans if s.earliest < until and s.latest >= since):
                splits.append(replace(addition.split, spans=within))
        tasks.append(Task(partition, number, until == NEVER, since, until, tuple(splits)))
    return tuple(tasks)


def _even_times(blocks: Sequence[Scanned], task_bytes: int) -> list[int]:
    """Times that cut the blocks into the fewest equal parts of at most `task_bytes`."""
    total = sum(block.nbytes for block in blocks)
    if total <= task_bytes:
        return []
    samples = [b.samples if len(b.samples) else np.array([b.span.earliest]) for b in blocks]
    counts = np.array([len(times) for times in samples])
    weights = np.repeat([block.nbytes for block in blocks] / counts, counts)
    times, time_of_sample = np.unique(np.concatenate(samples), return_inverse=True)
    bytes_at = np.bincount(time_of_sample, weights)
    part_of_time = (np.cumsum(bytes_at) - bytes_at) * math.ceil(total / task_bytes) // total
    return [int(time) for time in times[1:][np.diff(part_of_time) > 0]]


def _clock_after(clock: Clock, share: Sequence[Addition], until: int) -> Clock:
    """The events come sorted, so only the last of them bear on the clock."""
    highest = [block.highest for addition in share for block in addition.blocks]
    times = np.sort(np.concatenate([np.empty(0, np.int64), *highest]))
    times = times[times < until][-WINDOW:]
    return replace(clock.after(times, 0)[0], worst_delay=0) if len(times) else clock
