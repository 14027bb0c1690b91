"""Opens a config's destinations for a pipeline."""

import asyncio

from streamgom.config import Config
from streamgom.kafka.clients import open_admin
from streamgom.kafka.groups import member_count, read_commits
from streamgom.kafka.topics import Topics
from streamgom.kafka.types import TopicPartition
from streamgom.model.job import Job
from streamgom.service.pipeline import Pipeline
from streamgom.sink.base import Description
from streamgom.sink.pipelines import Claim
from streamgom.sink.stores import Stores


def open_stores(config: Config, job: Job, pipeline: Pipeline) -> Stores:
    """It blocks, and must not be called on an event loop's thread."""
    description = Description.of(job, config.input)
    events, topic = Description.of_events(job, config.input), Topics.of(config).input
    claim = Claim(
        config.name,
        pipeline.token,
        topic,
        pipeline.topic_ids.get(topic, ""),
        tuple(pipeline.origins),
        lambda other: asyncio.run(_follows(config, pipeline, other)),
    )
    if config.sink.choose or config.workload.asks_for_a_plan:
        from streamgom.cost.service import open_planned_stores

        return open_planned_stores(config, description, events, claim)
    return Stores(config.sink, description, events=events, claim=claim)


async def _follows(config: Config, pipeline: Pipeline, other: Claim) -> bool:
    """Whether the other pipeline has stopped, and this one began where it had not yet read."""
    if config.service.start == "earliest":
        return False
    if other.name == config.name:
        return True  # its topics and groups were deleted
    group = Topics.of(config.model_copy(update={"name": other.name})).consumer_group
    partitions = [TopicPartition(other.topic, n) for n in range(len(pipeline.origins))]
    async with open_admin(config.kafka) as admin:
        if await member_count(admin, config.kafka, group):
            return False
        commits = await read_commits(admin, config.kafka, group, partitions)
    return all(commit.offset <= pipeline.origins[at.partition] for at, commit in commits.items())
