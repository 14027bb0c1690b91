"""The pipeline's record: what is fixed when it first starts, and every worker must agree with."""

import secrets
from dataclasses import dataclass
from datetime import datetime
from typing import Any

import orjson

from streamgom.config import Config
from streamgom.consumers.progress import Progress
from streamgom.errors import StateError
from streamgom.kafka.clients import open_admin
from streamgom.kafka.fetch import read_range
from streamgom.kafka.groups import Commit
from streamgom.kafka.topics import Topics, end_offsets, ensure_topic, offsets_at, start_offsets
from streamgom.kafka.types import Admin, TopicPartition
from streamgom.kafka.writer import Message, Writer
from streamgom.model.job import Job
from streamgom.model.stored import Fields, Format
from streamgom.shuffle.frames import Bytes, frame, unframe

_FOR_EVER = {"cleanup.policy": "delete", "retention.ms": "-1", "retention.bytes": "-1"}
#: Reducers delete what their checkpoints no longer need. Disk is freed a log segment at a time.
_TRIMMED = _FOR_EVER | {"segment.bytes": str(128 << 20)}
_A_MONTH = {"cleanup.policy": "delete", "retention.ms": str(30 * 86_400_000)}

PIPELINE_RECORD = Format(1)
NEW_NAME = "start a pipeline under a new `name`"


@dataclass(frozen=True)
class Pipeline:
    #: Tells it from an earlier pipeline of the same name, in commits and in the names of files.
    token: str
    #: The settings that its state cannot outlive, by their config keys.
    fixed: dict[str, Any]
    #: Where it began to read each input partition. One that is added later begins at 0.
    origins: list[int]

    def progress(self, partition: int, commit: Commit | None) -> Progress:
        """With no commit a partition is read from its origin, even again: reducers drop repeats."""
        if commit is None:
            return Progress(
                self.token, self.origins[partition] if partition < len(self.origins) else 0
            )
        progress = Progress.from_commit(commit.offset, commit.metadata)
        self.check_token(progress.pipeline, "consumers")
        return progress

    def encode(self) -> bytes:
        return frame(PIPELINE_RECORD, {"kind": "pipeline", **_STORED.encode(self)})

    @classmethod
    def decode(cls, record: Bytes, place: str) -> "Pipeline":
        return _STORED.decode(unframe(PIPELINE_RECORD, record, place)[0])

    def check_settings(self, config: Config, job: Job) -> None:
        now = fixed_settings(config, job)
        changes = [
            f"{key} was {_show(self.fixed.get(key))} and is now {_show(now.get(key))}"
            for key in sorted(now.keys() | self.fixed.keys())
            if now.get(key) != self.fixed.get(key)
        ]
        if changes:
            raise StateError(
                f"the stored state of the pipeline {config.name} cannot follow the config: "
                f"{'; '.join(changes)}. Change that back, or {NEW_NAME}"
            )

    def check_token(self, token: str, group: str) -> None:
        if token != self.token:
            raise StateError(
                f"the {group}' group has the offsets of an earlier pipeline, whose topics were "
                f"deleted. Delete all of its topics and groups, or {NEW_NAME}"
            )


_STORED = Fields(Pipeline, token="token", fixed="fixed", origins="origins")


def fixed_settings(config: Config, job: Job) -> dict[str, Any]:
    settings = {
        "kafka.topic": Topics.of(config).input,
        "service.reducers": config.service.reducers,
        "job.kind": job.name,
        "the version of the job's state": job.state_version,
        **{f"job.{key}": value for key, value in job.identity.items()},
        **{f"input.{key}": value for key, value in config.input.identity().items()},
    }
    return dict(orjson.loads(orjson.dumps(settings)))


async def start_pipeline(config: Config, job: Job) -> Pipeline:
    """Create whatever is missing. Of workers that start together, the first to write wins."""
    topics, settings = Topics.of(config), config.kafka
    async with open_admin(settings) as admin:
        partitions = await ensure_topic(admin, settings, topics.input, settings.partitions)
        await ensure_topic(admin, settings, topics.pipeline, 1, _FOR_EVER)
        while (pipeline := await read_pipeline(admin, config)) is None:
            origins = await _origins(admin, config, partitions)
            proposal = Pipeline(secrets.token_hex(4), fixed_settings(config, job), origins)
            async with Writer(settings) as writer:
                await writer.write(topics.pipeline, [Message(0, proposal.encode())])
        pipeline.check_settings(config, job)

        reducers = config.service.reducers
        for topic, wanted in ((topics.shuffle, reducers), (topics.checkpoints, 2 * reducers)):
            if (found := await ensure_topic(admin, settings, topic, wanted, _TRIMMED)) != wanted:
                raise StateError(
                    f"the topic {topic} has {found} partitions, and {reducers} reducers need "
                    f"{wanted}. Keys cannot move between reducers: {NEW_NAME}"
                )
        await ensure_topic(admin, settings, topics.dead_letters, 1, _A_MONTH)
    return pipeline


async def read_pipeline(admin: Admin, config: Config) -> Pipeline | None:
    partition = TopicPartition(Topics.of(config).pipeline, 0)
    if not (await end_offsets(admin, config.kafka, [partition]))[partition]:
        return None
    [first] = [record async for record in read_range(config.kafka, partition, 0, 1)]
    return Pipeline.decode(first.value, f"the first record of {partition.topic}")


async def _origins(admin: Admin, config: Config, count: int) -> list[int]:
    settings, start = config.kafka, config.service.start
    partitions = [TopicPartition(Topics.of(config).input, number) for number in range(count)]
    if start == "earliest":
        offsets = await start_offsets(admin, settings, partitions)
    elif isinstance(start, datetime):
        offsets = await offsets_at(admin, settings, partitions, start)
    else:
        offsets = await end_offsets(admin, settings, partitions, stable=True)
    return [offsets[partition] for partition in partitions]


def _show(value: object) -> str:
    return "not set" if value is None else orjson.dumps(value).decode()
