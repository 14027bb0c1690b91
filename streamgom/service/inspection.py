"""Asks Kafka all that `status` shows."""

import asyncio
import time
from contextlib import suppress

from streamgom.config import Config
from streamgom.errors import ConfigError, StateError
from streamgom.kafka.clients import open_admin
from streamgom.kafka.groups import member_count, read_commits
from streamgom.kafka.topics import (
    TopicLostError,
    Topics,
    describe_topic,
    end_offsets,
    partitions_of,
    topic_configs,
)
from streamgom.kafka.types import Admin
from streamgom.model.advice import start_afresh
from streamgom.problems import Kind, Problem
from streamgom.service import notices
from streamgom.service.diagnosis import judge_topic
from streamgom.service.pipeline import Pipeline, check_topics, read_pipeline
from streamgom.service.pipeline_topics import rebuild_since
from streamgom.service.status import Group, Status, summarize


def read_status(config: Config) -> Status:
    async def read() -> Status:
        async with open_admin(config.kafka) as admin:
            return await fetch_status(admin, config)

    return asyncio.run(read())


async def fetch_status(admin: Admin, config: Config) -> Status:
    topics = Topics.of(config)
    pipeline = await _pipeline(admin, config)
    found = await _topic_problems(admin, config, pipeline)
    # Consumers first: if they are caught up, the shuffle's ends include all that they sent.
    consumers = await _group(admin, config, topics.consumer_group, topics.input)
    reducers = await _group(admin, config, topics.reducer_group, topics.shuffle)
    repairers = None
    if config.repair.within:
        repairers = await _group(admin, config, topics.repairer_group, topics.shuffle)
    if pipeline.rebuilding is not None:  # the commits may be those of the pipeline it replaces
        consumers, reducers = (Group(each.members, {}, each.ends) for each in (consumers, reducers))
    workers = {"consumer": consumers.members, "reducer": reducers.members}
    try:
        found += notices.problems_in(
            await notices.read_notices(admin, config), workers, time.time()
        )
    except ConfigError as error:
        found.append(Problem(Kind.TOPIC_SETTINGS, f"{error}. Until then, see the workers' logs"))
    return summarize(
        config, pipeline, consumers, reducers, found, time.time_ns() // 1000, repairers
    )


async def _pipeline(admin: Admin, config: Config) -> Pipeline:
    topics = Topics.of(config)
    # A first start makes the shuffle topic after the record, so ask in the other order.
    has_run = await describe_topic(admin, config.kafka, topics.shuffle)
    if pipeline := await read_pipeline(admin, config):
        return pipeline
    if has_run:
        raise TopicLostError(
            f"the topic {topics.pipeline} was deleted or emptied, so no worker can start again. "
            f"To go on, {start_afresh(config, await rebuild_since(admin, config))}"
        )
    raise StateError(
        f"no pipeline named {config.name} has run on these brokers; `streamgom serve` starts it"
    )


async def _group(admin: Admin, config: Config, group: str, topic: str) -> Group:
    partitions = await partitions_of(admin, config.kafka, topic)
    commits = await read_commits(admin, config.kafka, group, partitions)
    ends = await end_offsets(admin, config.kafka, partitions)
    return Group(
        await member_count(admin, config.kafka, group),
        {partition.partition: commit for partition, commit in commits.items()},
        [ends[partition] for partition in partitions],
    )


async def _topic_problems(admin: Admin, config: Config, pipeline: Pipeline) -> list[Problem]:
    try:
        pipeline.check_not_rebuilding(config)
        await check_topics(admin, config, pipeline)
    except StateError as error:
        lost = isinstance(error, TopicLostError)
        return [Problem(Kind.TOPIC_LOST if lost else Kind.STOPPED, str(error))]
    topics, problems = Topics.of(config), []
    with_state = [topics.pipeline, topics.shuffle, topics.checkpoints]
    with_state += [topics.ledger] if config.ingest.files else []
    for name in with_state:
        # A role that does not use the topic may not be allowed to see it.
        with suppress(ConfigError):
            if topic := await describe_topic(admin, config.kafka, name):
                configs = await topic_configs(admin, config.kafka, name)
                problems.append(judge_topic(name, configs, topic.replication))
    return list(filter(None, problems))
