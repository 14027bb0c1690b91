"""All readers of the ledger agree, through races, long entries and trimming."""

from pathlib import Path

import pytest
from aiokafka import TopicPartition

from streamgom.config import parse_config
from streamgom.consumers.clock import Clock
from streamgom.errors import StateError
from streamgom.kafka.topics import start_offsets
from streamgom.kafka.writer import Message
from streamgom.model.stamps import StampKind, mark_of, stamp
from streamgom.replay.catalog import Known, Landmark
from streamgom.replay.dispatch import open_dispatch
from streamgom.replay.epochs import Epoch, Task
from streamgom.replay.ledger import Ledger, TaskResult, decode
from streamgom.replay.offers import Offer

STORED = Path(__file__).parents[1] / "stored" / "replay-v1"


@pytest.fixture
def config(kafka, unique):
    return parse_config({"name": unique, "kafka": {"brokers": kafka.brokers, "partitions": 1}})


def epoch(number):
    return Epoch(number, ((Task(0, 0, True, 0, 1, ()),),), (Clock(),), (), 1, 0, (0, 0), False)


def files(numbers):
    return {n: Known("x" * 1000, (n,), Landmark(0, 1, n), False, 2, 0, (2, 0.5)) for n in numbers}


async def test_of_two_epochs_after_the_same_one_the_first_wins(config):
    async with open_dispatch(config) as first, open_dispatch(config) as second:
        assert await first.ledger.propose(None, epoch(1), files([1]))
        assert not await second.ledger.propose(None, epoch(1), files([2]))
        await second.ledger.add(TaskResult(1, 0, 0))
        await first.ledger.add(TaskResult(1, 0, 0, "a stale worker failed"))
        ledger = await first.ledger.read()
        assert ledger == await second.ledger.read() == Ledger(files([1]), epoch(1), [1], [0], {})


async def test_a_trimmed_ledger_of_several_chunks_reads_as_the_whole_one(config):
    async with open_dispatch(config) as writer, open_dispatch(config) as behind:
        await behind.ledger.read()
        assert await writer.ledger.propose(None, epoch(1), files(range(1500)))
        assert await writer.ledger.propose(1, epoch(2), files([1500]))
        assert await writer.ledger.propose(2, epoch(3), files([1501]))
        partition = TopicPartition(writer.topics.ledger, 0)
        assert (await start_offsets(writer.admin, config.kafka, [partition]))[partition] == 2
        async with open_dispatch(config) as new:
            whole = Ledger(files(range(1502)), epoch(3), [0], [0], {})
            for reader in (writer, behind, new):
                assert await reader.ledger.read() == whole


async def test_a_topic_that_something_else_wrote_is_refused(config):
    async with open_dispatch(config) as dispatch:
        await dispatch.writer.write(dispatch.topics.ledger, [Message(0, b"a payment")])
        with pytest.raises(StateError, match="not written by streamgom"):
            await dispatch.ledger.read()


def test_the_entries_offers_and_stamps_of_the_first_release_still_open():
    ledger, (proposal, *outcomes) = Ledger(), (STORED / "ledger.jsonl").read_bytes().splitlines()
    assert ledger.apply(decode(proposal, "sample"))
    task = Offer.decode((STORED / "offer.json").read_bytes(), "sample").task_in(ledger)
    assert [split.name for split in task.splits] == [ledger.files[0].name] == ["access.log"]
    assert all(ledger.apply(decode(outcome, "sample")) for outcome in outcomes)
    assert not ledger.unfinished()
    header = bytes.fromhex((STORED / "stamp.hex").read_text())
    assert header == stamp(StampKind.DATA, 7, 1 << 40, 5, 120, b'{"v":1,"format":"json"}')
    assert mark_of(header) == (7, 1 << 40)


def test_a_newer_ledger_is_refused():
    with pytest.raises(StateError, match=r"version 2.*upgrade"):
        decode(b'{"v":2}', "the ledger")
