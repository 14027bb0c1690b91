"""How a pipeline stands, put together from its two groups' commits."""

import asyncio
import math
from collections import Counter
from dataclasses import dataclass
from datetime import datetime, timedelta

import orjson

from streamgom.config import Config
from streamgom.config.base import format_duration, micros
from streamgom.consumers.progress import Progress
from streamgom.errors import StateError
from streamgom.kafka.clients import open_admin
from streamgom.kafka.groups import Commit, member_count, read_commits
from streamgom.kafka.topics import Topics, end_offsets, partitions_of
from streamgom.kafka.types import Admin
from streamgom.merge.reducer.progress import ReducerProgress
from streamgom.model.events import EARLIEST
from streamgom.model.records import Account
from streamgom.model.times import as_datetime
from streamgom.service.pipeline import Pipeline, read_pipeline

#: The share of recent events from which a key is hot.
HOT_SHARE = 0.05


@dataclass(frozen=True)
class PartitionStatus:
    partition: int
    offset: int
    lag: int
    clock: datetime | None
    watermark: datetime | None
    idle: bool
    read: int


@dataclass(frozen=True)
class ReducerStatus:
    reducer: int
    lag: int
    watermark: datetime | None = None
    open_keys: int = 0
    pending_events: int = 0
    results: int = 0
    #: Results that wait for a file to fill or to age.
    unpublished: int = 0


@dataclass(frozen=True)
class Holdback:
    #: `None` where the cause is not one partition.
    partition: int | None
    reason: str


@dataclass(frozen=True)
class Status:
    name: str
    #: Processes in the group of each role.
    workers: dict[str, int]
    #: Input records that are not read yet.
    lag: int
    #: Results are final up to here.
    watermark: datetime | None
    held_back_by: Holdback | None
    open_keys: int
    results: int
    account: dict[str, int]
    #: The `lateness` that would have kept every late event.
    lateness_needed: str | None
    #: Each one's share of recent events.
    hot_keys: dict[str, float]
    dead_letters: str
    partitions: list[PartitionStatus]
    reducers: list[ReducerStatus]

    def to_json(self) -> str:
        return orjson.dumps(self, option=orjson.OPT_UTC_Z).decode()


@dataclass(frozen=True)
class Group:
    """A consumer group, and the end offsets of its topic."""

    members: int
    commits: dict[int, Commit]
    ends: list[int]


def read_status(config: Config) -> Status:
    return asyncio.run(fetch_status(config))


async def fetch_status(config: Config) -> Status:
    topics = Topics.of(config)
    async with open_admin(config.kafka) as admin:
        if (pipeline := await read_pipeline(admin, config)) is None:
            raise StateError(
                f"no pipeline named {config.name} has run on these brokers; "
                "`streamgom serve` starts it"
            )
        # Consumers first: if they are caught up, the shuffle's ends include all that they sent.
        consumers = await _group(admin, config, topics.consumer_group, topics.input)
        reducers = await _group(admin, config, topics.reducer_group, topics.shuffle)
    return summarize(config, pipeline, consumers, reducers)


async def _group(admin: Admin, config: Config, group: str, topic: str) -> Group:
    partitions = await partitions_of(admin, config.kafka, topic)
    commits = await read_commits(admin, config.kafka, group, partitions)
    ends = await end_offsets(admin, config.kafka, partitions)
    return Group(
        await member_count(admin, config.kafka, group),
        {partition.partition: commit for partition, commit in commits.items()},
        [ends[partition] for partition in partitions],
    )


def summarize(config: Config, pipeline: Pipeline, consumers: Group, reducers: Group) -> Status:
    lateness = micros(config.input.lateness)
    progress = [pipeline.progress(n, consumers.commits.get(n)) for n in range(len(consumers.ends))]
    progresses = {n: ReducerProgress.from_metadata(c.metadata) for n, c in reducers.commits.items()}
    partitions = [_partition(n, progress[n], end, lateness) for n, end in enumerate(consumers.ends)]
    shards = [_reducer(n, progresses.get(n), end) for n, end in enumerate(reducers.ends)]

    behind_watermark = sum(progress.late for progress in progresses.values())
    account = sum(
        (each.account for each in progress), Account(-behind_watermark, 0, behind_watermark)
    )
    delays = [each.clock.worst_delay for each in progress]
    delays += [each.worst_delay + lateness for each in progresses.values() if each.late]
    needed = timedelta(seconds=math.ceil(max(delays, default=0) / 1e6))
    last = min(
        progresses.values(),
        key=lambda progress: progress.watermark,
        default=None,
    )
    workers = {"consumer": consumers.members, "reducer": reducers.members}
    return Status(
        name=config.name,
        workers=workers,
        lag=sum(partition.lag for partition in partitions),
        watermark=_time(last.watermark) if last else None,
        held_back_by=_holdback(config, workers, last, partitions, shards),
        open_keys=sum(shard.open_keys for shard in shards),
        results=sum(shard.results for shard in shards),
        account={"read": account.read, **vars(account)},
        lateness_needed=format_duration(needed) if account.late else None,
        hot_keys=_hot_keys(progress),
        dead_letters=Topics.of(config).dead_letters,
        partitions=partitions,
        reducers=shards,
    )


def _partition(number: int, progress: Progress, end: int, lateness: int) -> PartitionStatus:
    clock, lag = progress.clock, max(0, end - progress.offset)
    times = _time(clock.time), _time(clock.watermark(lateness))
    return PartitionStatus(
        number, progress.offset, lag, *times, progress.idle, progress.account.read
    )


def _reducer(number: int, progress: ReducerProgress | None, end: int) -> ReducerStatus:
    if progress is None:
        return ReducerStatus(number, end)
    return ReducerStatus(
        number,
        max(0, end - progress.position),
        _time(progress.watermark),
        progress.open_keys,
        progress.pending_events,
        progress.results,
        progress.unpublished,
    )


def _holdback(
    config: Config,
    workers: dict[str, int],
    last: ReducerProgress | None,
    partitions: list[PartitionStatus],
    shards: list[ReducerStatus],
) -> Holdback | None:
    """`last` is the reducer with the earliest watermark."""
    if not workers["reducer"] or last is None:
        return Holdback(None, "no reducer is running")
    # Between two of its commits, a reducer that keeps up is sent a few records a partition.
    behind = max(shards, key=lambda shard: shard.lag)
    if behind.lag > 16 * len(partitions):
        reason = f"reducer {behind.reducer} is {behind.lag:,} segments behind: it or a sink is slow"
        return Holdback(None, reason)
    if not workers["consumer"]:
        return Holdback(last.slowest, "no consumer is running")
    if last.slowest is None or last.slowest >= len(partitions):
        return None
    slowest, idle = partitions[last.slowest], format_duration(config.input.idle)
    if slowest.lag:
        reason = f"it has {slowest.lag:,} records that are not read yet, or an open transaction"
    elif last.activity == "replay":
        reason = "a replay has more to write to it; if that replay was stopped, run it again"
    elif last.activity == "waking":
        reason = f"traffic is back after all were idle, and it has {idle} to bring its own"
    elif slowest.clock is None:
        reason = f"it has fewer than 8 events, and so no clock; it is idle after {idle} of silence"
    else:
        reason = f"it has the earliest clock; it is caught up, and is idle after {idle} of silence"
    return Holdback(last.slowest, reason)


def _hot_keys(progress: list[Progress]) -> dict[str, float]:
    total, shares = sum(each.account.events for each in progress), Counter[str]()
    for each in progress:
        shares.update(
            {key: share * each.account.events for key, share in each.hot.shares().items()}
        )
    return {key: round(n / total, 3) for key, n in shares.most_common() if n >= HOT_SHARE * total}


def _time(time: int) -> datetime | None:
    return as_datetime(time) if time >= EARLIEST else None
