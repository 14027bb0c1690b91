"""Topics, fenced commits, the writer and secrets."""

import asyncio

import pytest
from aiokafka import TopicPartition

from streamgom.config import parse_config
from streamgom.config.kafka import PASSWORD_VARIABLE, KafkaSettings
from streamgom.errors import ConfigError, InputError, UnavailableError
from streamgom.kafka.clients import open_admin, open_consumer
from streamgom.kafka.failures import error_for, explain, reaching
from streamgom.kafka.groups import (
    Commit,
    Membership,
    commit,
    member_count,
    read_commits,
    set_commits,
)
from streamgom.kafka.internals import client_of
from streamgom.kafka.security import security_options
from streamgom.kafka.topics import (
    delete_topic,
    describe_topic,
    end_offsets,
    ensure_topic,
    partitions_of,
    start_offsets,
)
from streamgom.kafka.writer import Message, Writer
from tests.kafka.test_batches import packed
from tests.servers.process import free_port
from tests.servers.waiting import eventually


@pytest.fixture
def settings(kafka):
    return KafkaSettings(brokers=kafka.brokers)


async def test_an_existing_topic_keeps_its_partitions(settings, unique):
    async with open_admin(settings) as admin, Writer(settings) as writer:
        assert await partitions_of(admin, settings, unique) == []
        assert await ensure_topic(admin, settings, unique, 2) == 2
        assert await ensure_topic(admin, settings, unique, 5) == 2
        assert await writer.write(unique, [Message(1, b"a"), Message(1, b"b")]) == [0, 1]
        first, second = partitions = await partitions_of(admin, settings, unique)
        assert await end_offsets(admin, settings, partitions) == {first: 0, second: 2}
        assert await start_offsets(admin, settings, partitions) == {first: 0, second: 0}


async def test_more_copies_than_brokers_is_a_config_error(kafka, unique):
    settings = KafkaSettings(brokers=kafka.brokers, replication=9)
    async with open_admin(settings) as admin:
        with pytest.raises(ConfigError, match=r"kafka\.replication"):
            await ensure_topic(admin, settings, unique, 1)


async def test_a_commit_from_an_earlier_generation_is_refused(settings, unique):
    partition = TopicPartition(unique, 0)
    async with open_admin(settings) as admin, open_consumer(settings, unique) as consumer:
        await ensure_topic(admin, settings, unique, 1)
        assert await read_commits(admin, settings, unique, [partition]) == {}
        consumer.subscribe([unique])
        await consumer._subscription.wait_for_assignment()
        stale = Membership.of(consumer)
        assert await commit(consumer, settings, stale, {partition: Commit(0, "first")})
        consumer._coordinator.request_rejoin()
        await consumer._subscription.wait_for_assignment()
        assert await commit(
            consumer, settings, Membership.of(consumer), {partition: Commit(7, "new")}
        )
        assert not await commit(consumer, settings, stale, {partition: Commit(3, "stale")})
        assert await read_commits(admin, settings, unique, [partition]) == {
            partition: Commit(7, "new")
        }


async def test_the_writer_goes_on_after_a_refused_record(settings, unique):
    async with open_admin(settings) as admin, Writer(settings) as writer:
        await ensure_topic(admin, settings, unique, 1)
        with pytest.raises(InputError, match=r"max\.message\.bytes"):
            await writer.write(unique, [Message(0, b"x" * 2_000_000)])
        assert await writer.write(unique, [Message(0, b"small")]) == [0]


async def test_a_closed_port_is_named():
    address = f"127.0.0.1:{free_port()}"
    with pytest.raises(UnavailableError, match=f"{address}: Connection refused"):
        async with open_admin(KafkaSettings(brokers=address)):
            pass


def test_the_password_comes_from_a_file_before_the_environment(tmp_path, monkeypatch):
    monkeypatch.delenv(PASSWORD_VARIABLE, raising=False)
    settings = KafkaSettings(sasl="scram-sha-512", username="app")
    with pytest.raises(ConfigError, match=PASSWORD_VARIABLE):
        security_options(settings)
    monkeypatch.setenv(PASSWORD_VARIABLE, "from the environment")
    assert security_options(settings)["sasl_plain_password"] == "from the environment"
    (tmp_path / "secret").write_bytes(b"\xef\xbb\xbffrom a file \r\n")
    settings = settings.model_copy(update={"password_file": tmp_path / "secret"})
    assert security_options(settings)["sasl_plain_password"] == "from a file "


@pytest.mark.parametrize("section", [{"password": "hunter2"}, {"brokers": "app:hunter2@host:9092"}])
def test_a_password_in_the_config_is_refused_and_not_repeated(section):
    with pytest.raises(ConfigError) as refusal:
        parse_config({"kafka": section})
    assert "hunter2" not in str(refusal.value)


async def test_no_client_asks_about_topics_that_it_does_not_use(settings, unique):
    async with open_admin(settings) as admin, open_consumer(settings) as consumer:
        await ensure_topic(admin, settings, unique, 1)
        for client in map(client_of, (admin, consumer)):
            assert await client.force_metadata_update()
            assert client.cluster.brokers() and not client.cluster.topics()


async def test_a_topic_that_is_made_again_has_another_id(settings, unique):
    async with open_admin(settings) as admin:
        await ensure_topic(admin, settings, unique, 2)
        first = await describe_topic(admin, settings, unique)
        assert first == await describe_topic(admin, settings, unique)
        await delete_topic(admin, settings, unique)
        assert await describe_topic(admin, settings, unique) is None
        await ensure_topic(admin, settings, unique, 2)
        assert (await describe_topic(admin, settings, unique)).id not in ("", first.id)


async def test_a_refusal_that_cannot_pass_is_named_and_not_retried(settings, unique):
    compacted, punctual = f"{unique}-compacted", f"{unique}-punctual"
    [batch], _ = packed([b"stamped long ago"], 1000)
    async with open_admin(settings) as admin, Writer(settings) as writer:
        await ensure_topic(admin, settings, compacted, 1, {"cleanup.policy": "compact"})
        await ensure_topic(admin, settings, punctual, 1, {"message.timestamp.before.max.ms": "1"})
        with pytest.raises(ConfigError, match=r"INVALID_RECORD, error 87.*cleanup\.policy"):
            await writer.write(compacted, [Message(0, b"no key")])
        with pytest.raises(ConfigError, match=r"INVALID_TIMESTAMP, error 32.*clock"):
            await writer.write_packed(punctual, 0, batch)


@pytest.mark.parametrize(
    ("code", "kind", "words"),
    [
        (76, ConfigError, "UNSUPPORTED_COMPRESSION_TYPE, error 76): set kafka.compression"),
        (44, ConfigError, "POLICY_VIOLATION"),
        (19, UnavailableError, "NotEnoughReplicas"),
        (89, UnavailableError, "error 89 of Kafka's protocol"),
    ],
)
def test_every_code_is_named(code, kind, words):
    explained = explain(error_for(code), "store records")
    assert type(explained) is kind and words in str(explained)


async def test_progress_starts_the_deadline_again():
    settings = KafkaSettings(timeout="1s")
    async with reaching(settings, "answer") as progress:
        for _ in range(6):
            await asyncio.sleep(0.2)
            progress()
    with pytest.raises(UnavailableError, match="did not answer within 1s"):
        async with reaching(settings, "answer"):
            await asyncio.Event().wait()


async def test_offsets_can_be_set_from_outside_only_while_the_group_is_empty(settings, unique):
    partition = TopicPartition(unique, 0)
    async with open_admin(settings) as admin:
        await ensure_topic(admin, settings, unique, 1)
        assert await set_commits(admin, settings, unique, {partition: Commit(0, "seeded")})
        assert await member_count(admin, settings, unique) == 0
        async with open_consumer(settings, unique) as consumer:
            consumer.subscribe([unique])
            await eventually(consumer.assignment, "an assignment")
            assert await member_count(admin, settings, unique) == 1
            assert not await set_commits(admin, settings, unique, {partition: Commit(9)})
        commits = await read_commits(admin, settings, unique, [partition])
        assert commits == {partition: Commit(0, "seeded")}
