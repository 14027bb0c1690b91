"""A pipeline's status, put together from its groups' commits."""

import math
from collections import Counter
from collections.abc import Sequence
from dataclasses import asdict, dataclass
from datetime import datetime, timedelta

import orjson

from streamgom.config import Config
from streamgom.config.base import format_duration, micros
from streamgom.consumers.progress import Progress
from streamgom.kafka.groups import Commit
from streamgom.kafka.topics import Topics
from streamgom.merge.reducer.progress import ReducerProgress
from streamgom.model.events import EARLIEST
from streamgom.model.records import Account
from streamgom.model.times import as_datetime
from streamgom.problems import Kind, Problem, first_few
from streamgom.service.diagnosis import Holdback, Snapshot, diagnose, holdback
from streamgom.service.pipeline import Pipeline
from streamgom.service.repair_counts import RepairCounts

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
    #: The next offset of its shuffle partition.
    position: int = 0


@dataclass(frozen=True)
class Status:
    #: "ok", or the severity of the first problem.
    verdict: str
    problems: list[Problem]
    name: str
    #: Processes in the group of each role.
    workers: dict[str, int]
    #: Input records that are not read yet.
    lag: int
    #: Results are final up to here.
    watermark: datetime | None
    watermark_age_seconds: int | None
    held_back_by: Holdback | None
    open_keys: int
    results: int
    account: dict[str, int]
    #: The `lateness` that would have kept every late event.
    lateness_needed: str | None
    #: What became of the late events, with `[repair]`.
    repair: RepairCounts | None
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


def summarize(
    config: Config,
    pipeline: Pipeline,
    consumers: Group,
    reducers: Group,
    found: Sequence[Problem] = (),
    now: int | None = None,
    repairers: Group | None = None,
) -> Status:
    """`found` are the problems that commits do not show. `now` is in microseconds."""
    lateness = micros(config.input.lateness)
    inputs = [pipeline.progress(n, consumers.commits.get(n)) for n in range(len(consumers.ends))]
    merges = {n: ReducerProgress.from_metadata(c.metadata) for n, c in reducers.commits.items()}
    partitions = [_partition(n, inputs[n], end, lateness) for n, end in enumerate(consumers.ends)]
    shards = [_reducer(n, merges.get(n), end) for n, end in enumerate(reducers.ends)]
    workers = {"consumer": consumers.members, "reducer": reducers.members}
    repair = None
    if repairers and inputs:
        workers["repairer"] = repairers.members
        repair = RepairCounts.of(inputs, merges.values(), repairers.commits.get(0))
    lags, shuffle_lags = [each.lag for each in partitions], [each.lag for each in shards]
    snapshot = Snapshot(config, workers, inputs, lags, merges, shuffle_lags, repair, now)

    account = _account(snapshot)
    last = snapshot.last_reducer
    watermark = last.watermark if last and last.watermark >= EARLIEST else None
    problems = _problems(list(diagnose(snapshot)), found)
    return Status(
        verdict=problems[0].kind.severity if problems else "ok",
        problems=problems,
        name=config.name,
        workers=workers,
        lag=sum(lags),
        watermark=None if watermark is None else as_datetime(watermark),
        watermark_age_seconds=None
        if watermark is None or now is None
        else (now - watermark) // 10**6,
        held_back_by=holdback(snapshot),
        open_keys=sum(shard.open_keys for shard in shards),
        results=sum(shard.results for shard in shards),
        account={"read": account.read, **asdict(account)},
        lateness_needed=_lateness_needed(snapshot, problems) if account.late else None,
        repair=repair,
        hot_keys=_hot_keys(inputs),
        dead_letters=Topics.of(config).dead_letters,
        partitions=partitions,
        reducers=shards,
    )


def _problems(derived: list[Problem], found: Sequence[Problem]) -> list[Problem]:
    """What a worker reports is left out where the commits show the same kind of problem."""
    kinds = {problem.kind for problem in derived}
    rest = [problem for problem in found if problem.kind not in kinds]
    if any(problem.kind == Kind.TOPIC_LOST for problem in rest):
        rest = [problem for problem in rest if problem.kind != Kind.STOPPED]
    return first_few(derived + rest)


def _account(snapshot: Snapshot) -> Account:
    late = sum(each.late for each in snapshot.reducers.values())
    duplicates = sum(each.duplicates for each in snapshot.reducers.values())
    found_by_reducers = Account(-late - duplicates, duplicates, late)
    return sum((each.account for each in snapshot.partitions), found_by_reducers)


def _lateness_needed(snapshot: Snapshot, problems: list[Problem]) -> str | None:
    """`None` where a wrong clock made them late: more lateness is no cure for that."""
    lateness = micros(snapshot.config.input.lateness)
    if any(problem.kind == Kind.CLOCK_JUMPED for problem in problems):
        return None
    delays = [each.clock.worst_delay for each in snapshot.partitions]
    delays += [each.worst_delay + lateness for each in snapshot.reducers.values() if each.late]
    return format_duration(timedelta(seconds=math.ceil(max(delays, default=0) / 1e6)))


def _partition(number: int, progress: Progress, end: int, lateness: int) -> PartitionStatus:
    lag = max(0, end - progress.offset)
    times = _time(progress.time), _time(progress.watermark(lateness))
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
        progress.position,
    )


def _hot_keys(progress: list[Progress]) -> dict[str, float]:
    total, shares = sum(each.account.events for each in progress), Counter[str]()
    for each in progress:
        shares.update(
            {key: share * each.account.events for key, share in each.hot.shares().items()}
        )
    return {key: round(n / total, 3) for key, n in shares.most_common() if n >= HOT_SHARE * total}


def _time(time: int) -> datetime | None:
    return as_datetime(time) if time >= EARLIEST else None
