"""Gives a stopped service the state and the offsets that a rebuild has reached.

The pipeline is suspended from before the stores change until all is in place. So after a kill no
worker starts on half of it, and each names the rebuild to run again.
"""

import asyncio
from collections.abc import Iterable, Mapping, Sequence
from contextlib import closing
from dataclasses import replace
from itertools import islice

import pyarrow as pa

from streamgom.config import Config
from streamgom.consumers.progress import Progress
from streamgom.correct.service_state import require_stopped
from streamgom.errors import StateError
from streamgom.kafka.clients import open_admin, open_consumer
from streamgom.kafka.groups import Commit, set_commits
from streamgom.kafka.topics import Topics, ensure_topic
from streamgom.kafka.types import Admin, TopicPartition
from streamgom.kafka.writer import Message, Writer
from streamgom.merge.merger import Merger
from streamgom.model.job import Job
from streamgom.service.destinations import open_stores
from streamgom.service.kafka_group_client import KafkaGroupClient
from streamgom.service.pipeline import replace_pipeline, resume_pipeline, suspend_pipeline
from streamgom.service.seeding import store_seeded
from streamgom.service.worker import Context
from streamgom.shuffle.dead_letters import DeadLetters
from streamgom.sources.spill import SpillFile

_DEAD_LETTERS_AT_ONCE = 4096


class Unsent:
    """The dead letters of records that the service may never have read, and now never will."""

    def __init__(self, config: Config) -> None:
        self._topic = Topics.of(config).input
        self._file = SpillFile(config.run.spill, "name another folder in run.spill", compress=True)

    def add(self, dead_letters: DeadLetters) -> None:
        """Thread-safe."""
        each = iter(dead_letters)
        while some := list(islice(each, _DEAD_LETTERS_AT_ONCE)):
            keys, values = [one.key() for one in some], [one.to_json(self._topic) for one in some]
            self._file.write(pa.record_batch({"key": keys, "value": values}))

    def messages(self) -> Iterable[list[Message]]:
        for batch in self._file.batches():
            yield [Message(None, row["value"], row["key"]) for row in batch.to_pylist()]

    def close(self) -> None:
        self._file.close()


async def suspend(config: Config, since: int, commits: Mapping[TopicPartition, Commit]) -> None:
    """`commits` are as they were before the topic was read."""
    if await require_stopped(config) != commits:
        raise StateError(
            f"the service {config.name} ran while the topic was being read. Nothing was changed; "
            "keep it stopped, and run this again"
        )
    async with open_admin(config.kafka) as admin:
        await suspend_pipeline(admin, config, since)
    await require_stopped(config)


async def hand_over(
    config: Config, job: Job, mergers: Sequence[Merger], read: Sequence[Progress], unsent: Unsent
) -> None:
    topics, settings = Topics.of(config), config.kafka
    async with open_admin(settings) as admin, Writer(settings) as writer:
        count = await ensure_topic(admin, settings, topics.input, settings.partitions)
        read = [*read, *(Progress("", 0) for _ in range(len(read), count))]
        pipeline = await replace_pipeline(admin, config, job, [each.offset for each in read])
        progress = [replace(each, pipeline=pipeline.token) for each in read]
        for messages in unsent.messages():
            await writer.write(topics.dead_letters, messages)
        stores = await asyncio.to_thread(open_stores, config, job, pipeline)
        with closing(stores):
            async with open_consumer(settings) as consumer:
                context = Context(config, job, asyncio.Event(), lambda: None)
                group, ids = topics.reducer_group, pipeline.topic_ids
                client = KafkaGroupClient(
                    config, group, topics.shuffle, ids, admin, consumer, writer
                )
                reducers = await store_seeded(context, pipeline, client, stores, mergers, progress)
        consumers = {n: Commit(each.offset, each.to_metadata()) for n, each in enumerate(progress)}
        await _commit(admin, config, topics.reducer_group, topics.shuffle, reducers)
        await _commit(admin, config, topics.consumer_group, topics.input, consumers)
        await resume_pipeline(admin, config)


async def _commit(
    admin: Admin, config: Config, group: str, topic: str, commits: Mapping[int, Commit]
) -> None:
    named = {TopicPartition(topic, number): commit for number, commit in commits.items()}
    if not await set_commits(admin, config.kafka, group, named):
        raise StateError(f"a worker has joined the group {group}; stop it, and run this again")
