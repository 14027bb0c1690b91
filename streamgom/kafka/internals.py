"""Every use of aiokafka's private names. tests/kafka/test_internals.py lists them.

Only the clients that we make are changed, never aiokafka's modules or classes, so a program that
uses both streamgom and aiokafka finds aiokafka as it was.
"""

import asyncio
import logging
import random
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from itertools import chain
from types import FunctionType, MethodType
from typing import Any

import aiokafka
from aiokafka import AIOKafkaClient, AIOKafkaProducer, errors
from aiokafka.protocol.fetch import FetchRequest
from aiokafka.protocol.metadata import MetadataRequest
from aiokafka.protocol.produce import ProduceRequest
from aiokafka.record.memory_records import MemoryRecords

from streamgom.errors import ConfigError
from streamgom.kafka.batches import Fetched, PackedBatch
from streamgom.kafka.failures import error_for, is_lasting
from streamgom.kafka.types import Admin, Consumer, TopicPartition

#: The release whose private names this module was checked against.
AIOKAFKA_VERSION = "0.14.0"
#: Then another broker is asked. One that hangs must not hide that it has been replaced.
_METADATA_SECONDS = 5


class Client(AIOKafkaClient):  # type: ignore[misc]
    """The connections under an admin client, a consumer or a producer of ours."""

    #: Why the brokers will not serve a fetch. aiokafka only logs that, and asks again for ever.
    fetch_error: errors.KafkaError | None = None
    silencer: logging.Handler

    async def bootstrap(self) -> None:
        await super().bootstrap()
        if not self.cluster.brokers():  # the answer to a client that is not signed in
            raise errors.KafkaConnectionError("no broker is listed")

    async def send(self, node_id: Any, request: Any, **options: Any) -> Any:
        response = await super().send(node_id, request, **options)
        if isinstance(request, ProduceRequest | FetchRequest):
            codes = (answer[1] for _, answers in response.topics for answer in answers)
            for error in map(error_for, filter(None, codes)):
                if isinstance(request, FetchRequest):
                    self.fetch_error = error if is_lasting(error) else self.fetch_error
                elif errors.for_code(error.errno) is errors.UnknownError:
                    raise error  # or aiokafka would drop a code that it does not know
        return response

    async def _metadata_update(self, cluster: Any, topics: Iterable[str]) -> bool:
        """Ask about this client's topics only, and never have a broker create one.

        With no topic, aiokafka would ask about all of the cluster's. And a topic that was deleted
        would come back with the broker's defaults, and hide the loss.
        """
        request = MetadataRequest(list(topics), allow_auto_topic_creation=False)
        nodes = [broker.nodeId for broker in cluster.brokers()]
        for node in random.sample(nodes, len(nodes)):
            with suppress(errors.KafkaError, TimeoutError):
                async with asyncio.timeout(_METADATA_SECONDS):
                    answer = await self.send(node, request)
                if answer.brokers:
                    cluster.update_metadata(answer)
                    return True
        return False

    async def close(self) -> None:
        try:
            await super().close()
        finally:
            logging.getLogger("aiokafka").removeHandler(self.silencer)


def client_of(owner: Admin | Consumer | AIOKafkaProducer) -> Client:
    client: Client = owner.client if isinstance(owner, AIOKafkaProducer) else owner._client
    return client


def adopt(owner: Admin | Consumer | AIOKafkaProducer) -> None:
    """Call this before `start`, and close the client afterwards."""
    client = client_of(owner)
    client.__class__ = Client  # its owner offers no way to give it another
    # Its failures reach the user as our errors. With no handler, Python would print them too.
    client.silencer = logging.NullHandler()
    logging.getLogger("aiokafka").addHandler(client.silencer)


def require_known_aiokafka() -> None:
    if aiokafka.__version__ != AIOKAFKA_VERSION:
        raise ConfigError(
            f"streamgom relies on internals of aiokafka {AIOKAFKA_VERSION}, but "
            f"{aiokafka.__version__} is installed; pip install aiokafka=={AIOKAFKA_VERSION}"
        )


# Groups


def generation_and_member(consumer: Consumer) -> tuple[int, str]:
    return consumer._coordinator.generation, consumer._coordinator.member_id


def group_of(consumer: Consumer) -> str:
    return str(consumer._coordinator.group_id)


async def ask_coordinator(consumer: Consumer, request: Any) -> Any:
    await consumer._coordinator.ensure_coordinator_known()
    return await consumer._coordinator._send_req(request)


def forget_coordinator(consumer: Consumer) -> None:
    consumer._coordinator.coordinator_dead()


# Fetching


def fetch_limits(consumer: Consumer) -> tuple[int, int]:
    """The most bytes that a fetch brings of one partition, and of all."""
    return consumer._fetcher._max_partition_fetch_bytes, consumer._fetcher._fetch_max_bytes


def set_fetch_min_bytes(consumer: Consumer, count: int) -> None:
    consumer._fetcher._fetch_min_bytes = count


def fetch_raw_bytes(consumer: Consumer) -> None:
    """Have a started consumer's `getmany` give one `Fetched` a partition, not an object a record.

    aiokafka has no such option, so this consumer gets a copy of the method that takes a response,
    in which two classes are ours. aiokafka still checks the assignment, pauses and seeks, and
    moves the position.
    """
    fetcher = consumer._fetcher
    method = type(fetcher)._proc_fetch_request
    names = method.__globals__ | {"MemoryRecords": _KeptBytes, "PartitionRecords": _WholeFetch}
    fetcher._proc_fetch_request = MethodType(FunctionType(method.__code__, names), fetcher)


class _KeptBytes:
    """Stands in for `MemoryRecords`, whose compiled form hides its buffer."""

    def __init__(self, raw: bytes) -> None:
        self.raw = raw
        parsed = MemoryRecords(raw)
        self.has_next, self.size_in_bytes = parsed.has_next, parsed.size_in_bytes


class _WholeFetch:
    """Stands in for `PartitionRecords`."""

    def __init__(
        self,
        partition: TopicPartition,
        kept: _KeptBytes,
        aborted: list[tuple[int, int]] | None,
        offset: int,
        *_: object,
    ) -> None:
        self._fetched = Fetched(partition, offset, kept.raw, aborted or [])
        self.next_fetch_offset = offset

    def __iter__(self) -> Iterator[Fetched]:
        self.next_fetch_offset = self._fetched.next_offset
        yield self._fetched


# Producing


class Prebuilt:
    """Stands in for `BatchBuilder`, so that `send_batch` takes a batch that is packed already."""

    def __init__(self, batch: PackedBatch) -> None:
        self._batch = batch
        self._producer = (-1, -1, -1)
        self.record_count, self.size = batch.record_count, batch.size

    def closed(self) -> bool:
        return True

    def append(self, **_: object) -> None:
        """There is never room for another record."""

    def _set_producer_state(self, producer: int, epoch: int, sequence: int) -> None:
        self._producer = (producer, epoch, sequence)

    def _build(self) -> bytes:
        return self._batch.to_bytes(*self._producer)


class _Forgiving(set[Any]):
    """aiokafka takes a batch from its pending ones twice if it fails while waiting for a retry."""

    remove = set.discard


def drop_queued(producer: AIOKafkaProducer) -> Callable[[], Any]:
    """Fail all that it has yet to send. Gives what to await in place of `stop`, which flushes."""
    producer._closed = True
    queued = producer._message_accumulator
    queued._pending_batches = _Forgiving(queued._pending_batches)
    batches = [*queued._pending_batches, *chain(*queued._batches.values())]
    queued.fail_all(errors.ProducerClosed())
    queued._batches.clear()
    for batch in batches:
        # Or asyncio logs that nobody has looked at these errors.
        for future in (batch.future, batch._drain_waiter):
            future.cancel()
    stop: Callable[[], Any] = producer._sender.close
    return stop
