"""What a rebuild must know of the topic and of the service, from Kafka."""

import asyncio
from contextlib import suppress
from dataclasses import dataclass

from streamgom.config import Config
from streamgom.errors import StateError, UnavailableError
from streamgom.kafka.clients import open_admin
from streamgom.kafka.groups import Commit, member_count, read_commits
from streamgom.kafka.topics import Topics, end_offsets, partitions_of, start_offsets
from streamgom.kafka.types import Admin, TopicPartition
from streamgom.merge.reducer.progress import ReducerProgress
from streamgom.model.advice import rebuild_command, start_afresh
from streamgom.model.events import BEFORE_ALL, NEVER
from streamgom.model.job import Job
from streamgom.service.pipeline import check_topics, read_pipeline

_LOOK_SECONDS = 0.25
#: A reducer may not be at the shuffle topic's end at first look, as idle consumers keep writing.
_MOST_LOOKS = 12
_LONGEST_WAIT_SECONDS = 60


@dataclass(frozen=True)
class Live:
    """A service that a rebuild works beside."""

    #: The offsets that each partition of the input holds.
    extents: list[range]
    #: As in `CorrectionScope`, or `None` if it has never started.
    settled: int | None
    #: The least of the reducers' watermarks.
    watermark: int = BEFORE_ALL


@dataclass(frozen=True)
class Debts:
    """What the state of a stopped service still owes the stores."""

    #: It has stored every earlier result. `None` if the commits that would tell are lost.
    since: int | None
    #: How far its consumers have read each partition.
    offsets: dict[int, int]


async def require_brokers(config: Config) -> None:
    """`init` writes `[kafka]` for everyone, also for those who only ever run on files."""
    try:
        await input_extents(config)
    except UnavailableError as error:
        raise UnavailableError(f"{error}. To read the files alone, leave [kafka] out") from None


async def input_extents(config: Config) -> list[range]:
    """Empty if the topic does not exist."""
    async with open_admin(config.kafka) as admin:
        return await _extents(admin, config)


async def look_beside(config: Config, job: Job) -> Live:
    """The reducers come first, so that the input holds every event of what they have settled."""
    topics = Topics.of(config)
    async with open_admin(config.kafka) as admin:
        if (pipeline := await read_pipeline(admin, config)) is None:
            return Live(await _extents(admin, config), None)
        pipeline.check_not_rebuilding(config)
        pipeline.check_settings(config, job)
        await check_topics(admin, config, pipeline)
        reducers = await _checkpointed_reducers(admin, config)
        extents = await _extents(admin, config)
        if len(reducers) < config.service.reducers:
            raise StateError(
                f"the group {topics.reducer_group} has no offsets, so it is not known which "
                "results are stored. If the service is just starting, wait; otherwise "
                f"{start_afresh(config)}"
            )
        watermark = min(reducer.watermark for reducer in reducers)
        if all(r.closed for r in reducers) and await _is_at_rest(admin, config, extents):
            return Live(extents, NEVER, watermark)
        return Live(extents, min(reducer.stored_until(job) for reducer in reducers), watermark)


async def require_stopped(config: Config) -> dict[TopicPartition, Commit]:
    """Gives both groups' commits, which tell later whether it has run since."""
    topics, settings = Topics.of(config), config.kafka
    groups = {topics.consumer_group: topics.input, topics.reducer_group: topics.shuffle}
    # A killed worker stays a member for this long.
    looks = int(settings.session_timeout.total_seconds() / _LOOK_SECONDS) + _MOST_LOOKS
    async with open_admin(settings) as admin:
        while any([await member_count(admin, settings, group) for group in groups]):
            if not (looks := looks - 1):
                raise StateError(
                    f"the service {config.name} is running, and a rebuild to the topic's end "
                    "replaces its state. Stop it, or add --until to leave it what is still open"
                )
            await asyncio.sleep(_LOOK_SECONDS)
        commits = [await _commits(admin, config, *each) for each in groups.items()]
    return commits[0] | commits[1]


async def debts(config: Config, job: Job) -> Debts:
    topics = Topics.of(config)
    async with open_admin(config.kafka) as admin:
        if (pipeline := await read_pipeline(admin, config)) is None:
            return Debts(NEVER, {})
        read = await _commits(admin, config, topics.consumer_group, topics.input)
        offsets = {partition.partition: commit.offset for partition, commit in read.items()}
        times = [] if pipeline.rebuilding is None else [pipeline.rebuilding]
        with suppress(StateError):  # another tool's commits
            reducers = await _reducers(admin, config)
            times += [reducer.stored_until(job) - (job.longest_pause or 0) for reducer in reducers]
    return Debts(max(BEFORE_ALL, min(times)) if times else None, offsets)


def never_started(config: Config, since: int | None) -> StateError:
    return StateError(
        f"the service {config.name} has never run, and would write the topic's results a second "
        "time. Leave out --until, so that it goes on from the rebuild: "
        f"{rebuild_command(config, since)}"
    )


async def _is_at_rest(admin: Admin, config: Config, extents: list[range]) -> bool:
    """Whether all of this input has been through the reducers, and they still have nothing open."""
    topics = Topics.of(config)
    read = await _commits(admin, config, topics.consumer_group, topics.input)
    offsets = {partition.partition: commit.offset for partition, commit in read.items()}
    if any(extent and offsets.get(n, 0) < extent.stop for n, extent in enumerate(extents)):
        return False
    shuffle = await partitions_of(admin, config.kafka, topics.shuffle)
    ends = await end_offsets(admin, config.kafka, shuffle)
    for _ in range(_MOST_LOOKS):
        reducers = await _reducers(admin, config)
        if all(r.position >= ends[p] for r, p in zip(reducers, shuffle, strict=False)):
            return all(r.closed and r.holds_nothing for r in reducers)
        await asyncio.sleep(_LOOK_SECONDS)
    return False


async def _extents(admin: Admin, config: Config) -> list[range]:
    partitions = await partitions_of(admin, config.kafka, Topics.of(config).input)
    starts = await start_offsets(admin, config.kafka, partitions)
    ends = await end_offsets(admin, config.kafka, partitions, stable=True)
    return [range(min(starts[each], ends[each]), ends[each]) for each in partitions]


async def _checkpointed_reducers(admin: Admin, config: Config) -> list[ReducerProgress]:
    """Results that closed a moment ago count as stored only from the next checkpoint on."""
    seconds = min(config.service.checkpoint.total_seconds(), _LONGEST_WAIT_SECONDS)
    for _ in range(int(seconds / _LOOK_SECONDS) + _MOST_LOOKS):
        reducers = await _reducers(admin, config)
        if all(r.closed for r in reducers) or not all(r.holds_nothing for r in reducers):
            break
        await asyncio.sleep(_LOOK_SECONDS)
    return reducers


async def _reducers(admin: Admin, config: Config) -> list[ReducerProgress]:
    topics = Topics.of(config)
    commits = await _commits(admin, config, topics.reducer_group, topics.shuffle)
    return [ReducerProgress.from_metadata(commits[each].metadata) for each in sorted(commits)]


async def _commits(
    admin: Admin, config: Config, group: str, topic: str
) -> dict[TopicPartition, Commit]:
    partitions = await partitions_of(admin, config.kafka, topic)
    return await read_commits(admin, config.kafka, group, partitions)
