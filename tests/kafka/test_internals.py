"""What we rely on inside aiokafka, and that nobody else in the process can tell."""

import ast
import logging
import sys
from functools import reduce
from pathlib import Path

import aiokafka
import pytest
from aiokafka import AIOKafkaClient, AIOKafkaProducer
from aiokafka.admin import AIOKafkaAdminClient
from aiokafka.consumer import fetcher
from aiokafka.producer.message_accumulator import BatchBuilder, MessageBatch

import streamgom
from streamgom.config.kafka import KafkaSettings
from streamgom.kafka import internals
from streamgom.kafka.clients import open_admin, open_consumer
from streamgom.kafka.fetch import fetch
from streamgom.kafka.topics import ensure_topic
from streamgom.kafka.types import TopicPartition
from streamgom.kafka.writer import Message, Writer

PACKAGE = Path(streamgom.__file__).parent
PRIVATE_NAMES = [
    "admin._client",
    "client._metadata_update",
    "consumer._client",
    "consumer._coordinator._send_req",
    "consumer._coordinator.coordinator_dead",
    "consumer._coordinator.ensure_coordinator_known",
    "consumer._coordinator.generation",
    "consumer._coordinator.group_id",
    "consumer._coordinator.member_id",
    "consumer._fetcher._fetch_max_bytes",
    "consumer._fetcher._fetch_min_bytes",
    "consumer._fetcher._max_partition_fetch_bytes",
    "consumer._fetcher._proc_fetch_request",
    "producer._closed",
    "producer._message_accumulator._batches",
    "producer._message_accumulator._pending_batches",
    "producer._message_accumulator.fail_all",
    "producer._sender.close",
    "batch._drain_waiter",
    "builder._build",
    "builder._set_producer_state",
]


@pytest.fixture
def settings(kafka):
    return KafkaSettings(brokers=kafka.brokers)


async def test_aiokafka_has_each_private_name(settings, unique):
    builder = BatchBuilder(1000, 0, is_transactional=False)
    async with (
        aiokafka.AIOKafkaConsumer(bootstrap_servers=settings.brokers, group_id=unique) as consumer,
        AIOKafkaProducer(bootstrap_servers=settings.brokers) as producer,
    ):
        owners = {
            "admin": AIOKafkaAdminClient(),
            "client": AIOKafkaClient,
            "consumer": consumer,
            "producer": producer,
            "batch": MessageBatch(TopicPartition(unique, 0), builder, 1, 0),
            "builder": builder,
        }
        for name in PRIVATE_NAMES:
            owner, *path = name.split(".")
            reduce(getattr, path, owners[owner])
    replaced = {"MemoryRecords", "PartitionRecords"}
    assert replaced <= set(fetcher.Fetcher._proc_fetch_request.__code__.co_names)


def private_names_in(path):
    """Those of other objects than `self`."""
    return {
        node.attr
        for node in ast.walk(ast.parse(path.read_text()))
        if isinstance(node, ast.Attribute)
        and node.attr.startswith("_")
        and not node.attr.endswith("__")
        and ast.unparse(node.value) != "self"
    }


def test_the_list_is_whole_and_no_other_module_uses_a_private_name():
    listed = {part for name in PRIVATE_NAMES for part in name.split(".")}
    assert private_names_in(Path(internals.__file__)) <= listed
    others = [path for path in (PACKAGE / "kafka").glob("*.py") if path.name != "internals.py"]
    assert not set().union(*map(private_names_in, others))


def aiokafka_as_it_is():
    modules = [module for name, module in sys.modules.items() if name.startswith("aiokafka")]
    classes = [each for module in modules for each in vars(module).values() if type(each) is type]
    names = [{k: v for k, v in vars(each).items() if callable(v)} for each in modules + classes]
    return names, list(logging.getLogger("aiokafka").handlers)


async def test_our_clients_leave_aiokafka_as_they_found_it(settings, unique):
    assert fetcher.PartitionRecords.__module__ == fetcher.__name__
    before, partition = aiokafka_as_it_is(), TopicPartition(unique, 0)
    async with (
        open_admin(settings) as admin,
        Writer(settings) as writer,
        open_consumer(settings, raw=True) as consumer,
    ):
        await ensure_topic(admin, settings, unique, 1)
        await writer.write(unique, [Message(0, b"value")])
        consumer.assign([partition])
        consumer.seek(partition, 0)
        assert [fetched.next_offset for fetched in await fetch(consumer, 60)] == [1]
        assert aiokafka_as_it_is()[0] == before[0]
    assert aiokafka_as_it_is() == before
    assert before[1] == []
