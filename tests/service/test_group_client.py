"""The simulator's Kafka behaves as the real one does, in all that workers rely on."""

import asyncio
import random
from contextlib import AsyncExitStack, asynccontextmanager
from datetime import timedelta

import pytest

from streamgom.config import parse_config
from streamgom.jobs import build_job
from streamgom.kafka.clients import open_admin
from streamgom.kafka.fetch import DeletedError
from streamgom.kafka.groups import Commit
from streamgom.kafka.topics import TopicLostError, Topics, delete_topic, ensure_topic
from streamgom.kafka.writer import Message
from streamgom.service.kafka_group_client import open_group_client
from streamgom.service.pipeline import start_pipeline
from tests.simulation.brokers import FakeGroupClient, Group, new_topics
from tests.simulation.scheduler import Process
from tests.simulation.world import Faults, simulate


class Real:
    run = staticmethod(asyncio.run)

    def __init__(self, config):
        self._config, self.topics = config, Topics.of(config)

    async def start(self):
        self._pipeline = await start_pipeline(self._config, build_job(self._config))

    def member(self, group):
        wait, ids = timedelta(seconds=0.1), self._pipeline.topic_ids
        return open_group_client(self._config, group, self.topics.input, wait, ids)

    async def make_again(self, topic):
        async with open_admin(self._config.kafka) as admin:
            await delete_topic(admin, self._config.kafka, topic)
            await ensure_topic(admin, self._config.kafka, topic, 2)


class Fake:
    run = staticmethod(simulate)

    def __init__(self, config):
        self.topics, self._dice = Topics.of(config), random.Random(0)
        self._logs = new_topics({self.topics.input: 2, self.topics.checkpoints: 2})
        names = self.topics.consumer_group, self.topics.reducer_group
        self._groups = {name: Group(self._logs[self.topics.input], self._dice) for name in names}

    async def start(self):
        pass

    @asynccontextmanager
    async def member(self, group):
        process = Process(self._dice, Faults())
        client = FakeGroupClient(self._logs, self._groups, group, process, 2, [self.topics.input])
        process.start(client.stay_in_group())
        yield client
        self._groups[group].leave(client)
        process.kill()

    async def make_again(self, topic):
        for log in self._logs[topic]:
            log.make_again()


def contract(test):
    """Run `test(cluster, client, stack)` on each cluster, with one member of a group."""

    @pytest.mark.parametrize("kind", [Real, Fake])
    def run(kind, kafka, unique):
        settings = {"brokers": kafka.brokers, "partitions": 2, "session_timeout": "6s"}
        cluster = kind(
            parse_config({"name": unique, "kafka": settings, "service": {"reducers": 1}})
        )

        async def main():
            await cluster.start()
            async with AsyncExitStack() as stack:
                client = await stack.enter_async_context(
                    cluster.member(cluster.topics.consumer_group)
                )
                await until(lambda: client.assignment, client)
                await test(cluster, client, stack)

        cluster.run(main())

    return run


async def until(condition, *clients):
    async with asyncio.timeout(120):
        while not condition():
            await asyncio.gather(*(client.fetch() for client in clients))


async def fill(cluster, client, partition, count):
    messages = [Message(partition, b"record %d" % n) for n in range(count)]
    return await client.write(cluster.topics.input, messages)


async def fetched(client, partition, stop):
    """The values by offset, which come in order and from no other partition."""
    found, position = {}, 0
    async with asyncio.timeout(120):
        while position < stop:
            for number, batch in (await client.fetch()).items():
                assert number == partition
                for end, records, _ in batch.ranges():
                    assert all(position <= offset < end for offset in records.positions)
                    places = zip(records.positions, records.starts, records.ends, strict=True)
                    found |= {int(at): records.data[a:b].to_pybytes() for at, a, b in places}
                    position = end
                assert position == batch.next_offset
                assert batch.leader_epochs == (0, 0) and batch.stored_bytes > 0
    return found


@contract
async def test_partitions_begin_paused_and_are_read_in_order_from_a_seek(cluster, client, _):
    assert client.assignment.partitions == {0, 1}
    assert await fill(cluster, client, 0, 9) == [*range(9)]
    assert await fill(cluster, client, 1, 3) == [0, 1, 2]
    assert await client.fetch() == {}
    for start in (4, 7):
        client.seek(0, start)
        client.read_only({0})
        assert await fetched(client, 0, 9) == {n: b"record %d" % n for n in range(start, 9)}
    assert await client.ends() == await client.ends(stable=True) == [9, 3]


@contract
async def test_a_range_gives_what_there_is_and_a_trimmed_offset_is_an_error(cluster, client, _):
    topic = cluster.topics.input
    await fill(cluster, client, 1, 5)
    assert await client.records(topic, 1, range(3, 50)) == {3: b"record 3", 4: b"record 4"}
    assert await client.records(topic, 1, range(5, 6)) == {}
    for offset in (3, 2):  # a trim never goes back
        await client.trim(topic, {1: offset})
    assert (await client.starts(), await client.ends()) == ([0, 3], [0, 5])
    with pytest.raises(DeletedError):
        await client.records(topic, 1, range(2, 4))
    client.seek(1, 2)
    client.read_only({1})
    with pytest.raises(DeletedError):
        await fetched(client, 1, 5)


@contract
async def test_a_commit_counts_only_in_the_generation_of_its_assignment(cluster, client, stack):
    first, group = client.assignment, cluster.topics.consumer_group
    assert await client.commits([0, 1]) == {}
    assert await client.commit(first, {0: Commit(5, "state")})
    other = await stack.enter_async_context(cluster.member(group))

    def shared():
        shares = [each.assignment and len(each.assignment.partitions) for each in (client, other)]
        return shares == [1, 1]

    await until(shared, client, other)
    assert client.assignment.partitions != other.assignment.partitions
    assert not await client.commit(first, {0: Commit(1, "stale")})
    assert await other.commits([0, 1]) == {0: Commit(5, "state")}
    assert await other.commits([0, 1], cluster.topics.reducer_group) == {}
    # The repairer commits for partitions that are not its own.
    assert await other.commit(other.assignment, dict.fromkeys([0, 1], Commit(6)))
    assert await client.commits([0, 1], group) == dict.fromkeys([0, 1], Commit(6))


@contract
async def test_a_topic_that_is_made_again_has_a_new_id_or_ends_the_worker(cluster, client, _):
    checkpoints = cluster.topics.checkpoints
    await client.write(checkpoints, [Message(0, b"old")])
    before = await client.topic_id(checkpoints)
    assert await client.topic_id(checkpoints) == before
    await cluster.make_again(checkpoints)
    assert await client.topic_id(checkpoints) != before
    assert await client.records(checkpoints, 0, range(1)) == {}
    await cluster.make_again(cluster.topics.input)
    with pytest.raises(TopicLostError, match="streamgom rebuild"):
        await client.ends()
