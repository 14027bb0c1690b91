"""The pipeline's record: what is fixed when it starts, and every worker must agree with.

Its topic is a log of such records. The highest generation counts, and of equals the first.
"""

import secrets
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from datetime import datetime
from typing import Any

import orjson

from streamgom.config import Config
from streamgom.consumers.progress import Progress
from streamgom.errors import ConfigError, StateError, UnavailableError
from streamgom.kafka import small_topics
from streamgom.kafka.clients import open_admin
from streamgom.kafka.groups import Commit, read_commits
from streamgom.kafka.topics import (
    FOR_EVER,
    Topics,
    delete_topic,
    end_offsets,
    ensure_topic,
    offsets_at,
    start_offsets,
)
from streamgom.kafka.types import Admin, TopicPartition
from streamgom.model.advice import start_afresh
from streamgom.model.events import BEFORE_ALL
from streamgom.model.job import Job
from streamgom.model.stored import Fields, Format
from streamgom.service.pipeline_topics import (
    ensure_internal_topics,
    rebuild_since,
    require_topic,
    vital_topic_ids,
)
from streamgom.shuffle.frames import Bytes, frame, unframe

#: Earlier releases read only the first record. Those after it are of the kind "revision".
PIPELINE_RECORD = Format(1)


@dataclass(frozen=True)
class Pipeline:
    #: Tells it from an earlier pipeline of the same name, in commits and in the names of files.
    token: str
    #: The settings that its state cannot outlive, by their config keys.
    fixed: dict[str, Any]
    #: Where it began to read each input partition. One that is added later begins at 0.
    origins: list[int]
    generation: int = 0
    #: Of the input and the shuffle topic, by name, once both exist.
    topic_ids: dict[str, str] = field(default_factory=dict)
    #: The `--since` of a rebuild that has begun to replace its state, and has not finished.
    rebuilding: int | None = None

    def progress(self, partition: int, commit: Commit | None) -> Progress:
        """A partition with no commit is read from its origin. Reducers drop any repeats."""
        if commit is None:
            return Progress(
                self.token, self.origins[partition] if partition < len(self.origins) else 0
            )
        progress = Progress.from_commit(commit.offset, commit.metadata)
        self.check_token(progress.pipeline, "consumers")
        return progress

    def encode(self) -> bytes:
        kind, codec = ("revision", _REVISION) if self.generation else ("pipeline", _FIRST)
        return frame(PIPELINE_RECORD, {"kind": kind, **codec.encode(self)})

    @classmethod
    def decode(cls, record: Bytes, place: str) -> "Pipeline":
        return _REVISION.decode(unframe(PIPELINE_RECORD, record, place)[0])

    def check_settings(self, config: Config, job: Job, since: int | None = None) -> None:
        """`since` goes into the `rebuild` command that a refusal recommends."""
        now = fixed_settings(config, job)
        changes = [
            f"{key} was {_show(self.fixed.get(key))} and is now {_show(now.get(key))}"
            for key in sorted(now.keys() | self.fixed.keys())
            if now.get(key) != self.fixed.get(key)
        ]
        if changes:
            raise StateError(
                f"the stored state of the pipeline {config.name} cannot follow the config: "
                f"{'; '.join(changes)}. Change that back, or {start_afresh(config, since)}"
            )

    def check_token(self, token: str, group: str) -> None:
        if token != self.token:
            raise StateError(
                f"the {group}' group has the offsets of an earlier pipeline, whose record was "
                f"deleted or replaced. To go on, {start_afresh()}"
            )

    def check_not_rebuilding(self, config: Config) -> None:
        if self.rebuilding is not None:
            raise StateError(
                f"a rebuild of the pipeline {config.name} has not finished. Wait for it; if it "
                f"was cut off, {start_afresh(config, self.rebuilding)}"
            )


_FIRST = Fields(Pipeline, token="token", fixed="fixed", origins="origins")
_REVISION = Fields(
    Pipeline,
    token="token",
    fixed="fixed",
    origins="origins",
    generation="generation",
    topic_ids="topic_ids",
    rebuilding="rebuilding",
)


def fixed_settings(config: Config, job: Job) -> dict[str, Any]:
    settings = {
        "kafka.topic": Topics.of(config).input,
        "service.reducers": config.service.reducers,
        "job.kind": job.name,
        "the version of the job's state": job.state_version,
        **{f"job.{key}": value for key, value in job.identity.items()},
        **{f"input.{key}": value for key, value in config.input.identity().items()},
        **({"input.types": config.input.types} if config.input.types else {}),
    }
    return dict(orjson.loads(orjson.dumps(settings)))


async def start_pipeline(config: Config, job: Job) -> Pipeline:
    """Create whatever a new pipeline lacks. Of workers that start together, the first wins."""
    async with open_admin(config.kafka) as admin:
        if (pipeline := await read_pipeline(admin, config)) is None:
            origins = await _origins(admin, config)
            first = Pipeline(_new_token(), fixed_settings(config, job), origins)
            pipeline = await _propose(admin, config, first)
        pipeline.check_not_rebuilding(config)
        pipeline.check_settings(config, job, await rebuild_since(admin, config))
        await check_topics(admin, config, pipeline)
        await ensure_internal_topics(admin, config)
        if pipeline.topic_ids:
            return pipeline
        pipeline = _revised(pipeline, topic_ids=await vital_topic_ids(admin, config))
        with suppress(ConfigError):  # under ACLs that were enough for an earlier release
            pipeline = await _propose(admin, config, pipeline)
        return pipeline


async def check_topics(admin: Admin, config: Config, pipeline: Pipeline) -> None:
    """Raises `TopicLostError` if a topic that the pipeline has used is gone, or is another."""
    topics, settings = Topics.of(config), config.kafka
    await require_topic(admin, config, topics.input, pipeline.topic_ids.get(topics.input, ""))
    # With no ids, it is new or an earlier release began it. Only the latter has commits.
    has_run = bool(pipeline.topic_ids)
    with suppress(ConfigError):  # a reducer may have no right to see them
        first = [TopicPartition(topics.input, 0)]
        has_run = has_run or bool(await read_commits(admin, settings, topics.consumer_group, first))
    if has_run:
        shuffle_id = pipeline.topic_ids.get(topics.shuffle, "")
        await require_topic(admin, config, topics.shuffle, shuffle_id)


async def read_pipeline(admin: Admin, config: Config) -> Pipeline | None:
    topic = Topics.of(config).pipeline
    values = await small_topics.read_all(admin, config.kafka, topic)
    records = [Pipeline.decode(value, f"{topic} at offset {at}") for at, value in values.items()]
    return max(records, key=lambda pipeline: pipeline.generation, default=None)


async def suspend_pipeline(admin: Admin, config: Config, since: int | None) -> None:
    """Have every role refuse to start, and name the rebuild, until `resume_pipeline`."""
    pipeline = await read_pipeline(admin, config) or Pipeline(_new_token(), {}, [])
    times = [BEFORE_ALL if since is None else since, pipeline.rebuilding]
    earliest = min(time for time in times if time is not None)
    await _revise(admin, config, _revised(pipeline, rebuilding=earliest))


async def replace_pipeline(
    admin: Admin, config: Config, job: Job, origins: Sequence[int]
) -> Pipeline:
    """Give a suspended pipeline a new token, today's settings and empty topics for its state."""
    topics, settings = Topics.of(config), config.kafka
    suspended = await _suspended(admin, config)
    await ensure_topic(admin, settings, topics.input, settings.partitions)
    for name in (topics.shuffle, topics.checkpoints):
        await delete_topic(admin, settings, name)
    await ensure_internal_topics(admin, config)
    fresh = _revised(
        suspended,
        token=_new_token(),
        fixed=fixed_settings(config, job),
        origins=list(origins),
        topic_ids=await vital_topic_ids(admin, config),
    )
    await _revise(admin, config, fresh)
    return fresh


async def resume_pipeline(admin: Admin, config: Config) -> None:
    await _revise(admin, config, _revised(await _suspended(admin, config), rebuilding=None))


async def _suspended(admin: Admin, config: Config) -> Pipeline:
    pipeline = await read_pipeline(admin, config)
    if pipeline is None or pipeline.rebuilding is None:
        raise _changed_meanwhile(config)
    return pipeline


async def _revise(admin: Admin, config: Config, revision: Pipeline) -> None:
    if await _propose(admin, config, revision) != revision:
        raise _changed_meanwhile(config)


def _changed_meanwhile(config: Config) -> StateError:
    return StateError(
        f"another process changed the pipeline {config.name} meanwhile; see that no worker and no "
        "other rebuild is running, and run this again"
    )


async def _propose(admin: Admin, config: Config, proposal: Pipeline) -> Pipeline:
    """Gives the record that won."""
    topic = Topics.of(config).pipeline
    await small_topics.append(admin, config.kafka, topic, FOR_EVER, proposal.encode())
    if (winner := await read_pipeline(admin, config)) is None:
        raise UnavailableError(f"a broker does not list the topic {topic} yet")
    return winner


def _revised(pipeline: Pipeline, **changes: Any) -> Pipeline:
    return replace(pipeline, generation=pipeline.generation + 1, **changes)


def _new_token() -> str:
    return secrets.token_hex(4)


async def _origins(admin: Admin, config: Config) -> list[int]:
    settings, start = config.kafka, config.service.start
    topic = Topics.of(config).input
    count = await ensure_topic(admin, settings, topic, settings.partitions)
    partitions = [TopicPartition(topic, number) for number in range(count)]
    if start == "earliest":
        offsets = await start_offsets(admin, settings, partitions)
    elif isinstance(start, datetime):
        offsets = await offsets_at(admin, settings, partitions, start)
    else:
        offsets = await end_offsets(admin, settings, partitions, stable=True)
    return [offsets[partition] for partition in partitions]


def _show(value: object) -> str:
    return "not set" if value is None else orjson.dumps(value).decode()
