"""The loop that consumers and reducers share, and their patience with servers that are down."""

import asyncio
import logging
import time
from abc import ABC, abstractmethod
from collections.abc import Awaitable, Callable, Iterable, Iterator, Mapping
from concurrent.futures import Executor
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from typing import TypeVar, TypeVarTuple

from streamgom.config import Config
from streamgom.errors import UnavailableError
from streamgom.kafka.fetch import DeletedError
from streamgom.kafka.groups import Commit
from streamgom.kafka.topics import Topics
from streamgom.kafka.writer import Message
from streamgom.model.job import Job
from streamgom.problems import PROBLEMS
from streamgom.retries import Backoff
from streamgom.service import metrics
from streamgom.service.dead_letter_log import DeadLetterLog
from streamgom.service.group_client import Assignment, Batch, GroupClient
from streamgom.service.pipeline import Pipeline
from streamgom.shuffle import wire
from streamgom.shuffle.dead_letters import DeadLetter

log = logging.getLogger(__name__)
T = TypeVar("T")
Ts = TypeVarTuple("Ts")

#: How often a worker looks at end offsets and at its peers, and commits.
SURVEY_SECONDS = 0.5
_BACKOFF = Backoff(first=0.1, longest=5.0)
#: One write has at most so many messages, and the bytes of about so many of the largest.
_SLICE_MESSAGES, _SLICE_BODIES = 4096, 4
#: Smaller fetches are worked on together, as each turn on a thread has a fixed cost.
_BUNDLE_BYTES = 1 << 20


class Stopped(Exception):
    """The process was told to stop while a server was down. Its successor does the work again."""


@dataclass(frozen=True)
class Context:
    """What a role is given by its process."""

    config: Config
    job: Job
    stop: asyncio.Event
    #: Reports progress, for liveness.
    beat: Callable[[], None]
    pool: Executor | None = None
    wall_clock: Callable[[], float] = time.time

    async def compute(self, function: Callable[[*Ts], T], *arguments: *Ts) -> T:
        """Run logic on a worker thread, so that heartbeats go on and every core has work."""
        return await asyncio.get_running_loop().run_in_executor(self.pool, function, *arguments)

    async def retry(self, attempt: Callable[[], Awaitable[T]]) -> T:
        """Repeat until it works. Nothing is fetched meanwhile, which is the back-pressure."""
        with PROBLEMS.retrying() as failed:

            def on_retry(error: UnavailableError, seconds: float) -> None:
                if self.stop.is_set():
                    raise Stopped from error
                log.warning(str(error), extra={"retry_in_seconds": seconds})
                failed(error)
                self.beat()

            return await _BACKOFF.acall(attempt, on_retry, self.sleep)

    async def sleep(self, seconds: float) -> None:
        """It ends early when the process is told to stop."""
        with suppress(TimeoutError):
            await asyncio.wait_for(self.stop.wait(), seconds)

    async def send(self, client: GroupClient, topic: str, messages: Iterable[Message]) -> list[int]:
        """Store any number of messages, a bounded slice at a time, and give their offsets.

        After a failure only that slice is sent again, in order: readers drop what they have had.
        """
        offsets = []
        for part in _slices(messages):
            offsets += await self.retry(partial(client.write, topic, part))
            self.beat()
        return offsets


def _slices(messages: Iterable[Message]) -> Iterator[list[Message]]:
    part, size = list[Message](), 0
    for message in messages:
        part.append(message)
        size += len(message.value or b"")
        if len(part) == _SLICE_MESSAGES or size >= _SLICE_BODIES * wire.BODY_BYTES:
            yield part
            part, size = [], 0
    if part:
        yield part


def bundles(batches: Mapping[int, Batch]) -> Iterator[dict[int, Batch]]:
    bundle, size = dict[int, Batch](), 0
    for partition, batch in sorted(batches.items(), key=lambda pair: pair[1].stored_bytes):
        size += batch.stored_bytes
        if bundle and (size > _BUNDLE_BYTES or len(bundle) == wire.MOST_PARTITIONS):
            yield bundle
            bundle, size = {}, batch.stored_bytes
        bundle[partition] = batch
    if bundle:
        yield bundle


class Worker(ABC):
    role: str

    def __init__(self, context: Context, pipeline: Pipeline, client: GroupClient) -> None:
        self._context, self._pipeline, self._client = context, pipeline, client
        self._config, self._retry = context.config, context.retry
        self._topics = Topics.of(context.config)
        self._adopted: Assignment | None = None
        self._reading: set[int] = set()
        self._stuck = False
        self._dead_letter_log = DeadLetterLog(self._topics.dead_letters)
        metrics.REBALANCES.labels(self.role)

    async def run(self) -> None:
        """Work until told to stop, then save what there is."""
        survey_at, fed = 0.0, set[int]()
        while not self._context.stop.is_set():
            if (assignment := self._client.assignment) and assignment is not self._adopted:
                await self._rebalance(assignment)
            batches = await self._fetch()
            # What was fetched across a rebalance is fetched again by the partition's next owner.
            if (assignment := self._owned()) is None:
                continue
            if batches:
                await self._process(batches)
            fed |= batches.keys()
            if surveys := self._now() >= survey_at:
                await self._check_progress(fed, await self._survey(assignment))
                self._dead_letter_log.flush(self._now())
                survey_at, fed = self._now() + SURVEY_SECONDS, set()
            if batches or surveys:
                self._steer()
            if not self._stuck:
                self._context.beat()
        if assignment := self._owned():
            await self._drain(assignment)

    @abstractmethod
    async def _adopt(self, assignment: Assignment) -> None:
        """Keep, restore or drop the state of each partition."""

    @abstractmethod
    def _positions(self) -> dict[int, int]:
        """The next offset of each partition whose state it has."""

    @abstractmethod
    async def _process(self, batches: dict[int, Batch]) -> None: ...

    @abstractmethod
    async def _survey(self, assignment: Assignment) -> list[int]:
        """Do what depends on the time, and commit. Gives the topic's end offsets."""

    @abstractmethod
    async def _drain(self, assignment: Assignment) -> None: ...

    def _paused(self) -> set[int]:
        return set()

    def _owned(self) -> Assignment | None:
        return self._adopted if self._adopted is self._client.assignment else None

    def _now(self) -> float:
        return asyncio.get_running_loop().time()

    async def _send(self, topic: str, messages: Iterable[Message]) -> list[int]:
        return await self._context.send(self._client, topic, messages)

    async def _records(self, topic: str, partition: int, offsets: range) -> dict[int, bytes]:
        return await self._retry(lambda: self._client.records(topic, partition, offsets))

    async def _commit_as(self, assignment: Assignment, commits: dict[int, Commit]) -> bool:
        """False if the assignment is over. The next one shows whether the state is still good."""
        if not commits:
            return True
        return await self._retry(lambda: self._client.commit(assignment, commits))

    async def _send_dead_letters(self, dead_letters: Iterable[DeadLetter]) -> None:
        topic, counted = self._topics.input, self._dead_letter_log.counting(dead_letters)
        messages = (Message(None, each.to_json(topic), each.key()) for each in counted)
        await self._send(self._topics.dead_letters, messages)

    async def _rebalance(self, assignment: Assignment) -> None:
        metrics.REBALANCES.labels(self.role).inc()
        log.info("assigned", extra={"as": self.role, "partitions": sorted(assignment.partitions)})
        await self._adopt(assignment)
        self._adopted = assignment
        if self._owned():
            for partition, offset in self._positions().items():
                self._client.seek(partition, offset)
            self._steer()

    async def _fetch(self) -> dict[int, Batch]:
        try:
            return await self._retry(self._client.fetch)
        except DeletedError:
            # A newer owner may have moved on. Adopting again tells that from a real loss.
            self._adopted = None
            return {}

    def _steer(self) -> None:
        if self._owned():
            self._reading = self._positions().keys() - self._paused()
            self._client.read_only(self._reading)

    async def _check_progress(self, fed: set[int], ends: list[int]) -> None:
        """A client that is sent nothing while there is more to read is not alive."""
        positions = self._positions()
        starved = [n for n in self._reading - fed if ends[n] > positions[n]]
        if starved:  # or waiting behind an open transaction
            ends = await self._retry(lambda: self._client.ends(stable=True))
        self._stuck = not fed and any(ends[n] > positions[n] for n in starved)
