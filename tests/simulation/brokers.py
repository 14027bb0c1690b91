"""Kafka in memory, as unkind as the real one may be: it loses answers and parts of writes, cuts
fetches anywhere, and lets a member that was thrown out go on reading and writing."""

import asyncio
from dataclasses import dataclass, field

import numpy as np
import pyarrow as pa

from streamgom.errors import UnavailableError
from streamgom.kafka.batches import RecordRange
from streamgom.kafka.fetch import DeletedError
from streamgom.kafka.groups import Membership
from streamgom.kafka.topics import TopicLostError
from streamgom.model.arrays import offsets_of
from streamgom.model.records import Records
from streamgom.service.group_client import Assignment

SESSION_SECONDS = 2
HEARTBEAT_SECONDS = 0.5


@dataclass
class Log:
    """A record is `(value, stamp)`, or `None` for a transaction's marker. Trimming only hides."""

    records: list = field(default_factory=list)
    start: int = 0
    #: Its topic's id.
    made: int = 0
    #: For each election, the offset from which its leader wrote.
    elections: list = field(default_factory=list)

    def elect(self, cut=None):
        """The new leader lacks the records from the offset `cut` on."""
        self.records = self.records[:cut]
        self.elections = [
            min(start, len(self.records)) for start in [*self.elections, len(self.records)]
        ]

    def epoch_at(self, offset):
        return sum(start <= offset for start in self.elections)

    def make_again(self):
        self.records, self.start, self.made = [], 0, self.made + 1

    def append(self, record):
        self.records.append(record)
        return len(self.records) - 1

    def values(self):
        return [record[0] for record in self.records if record]

    def between(self, start, stop):
        return {n: self.records[n] for n in range(start, stop) if self.records[n]}


@dataclass
class Batch:
    records: dict
    next_offset: int
    leader_epochs: tuple = (-1, -1)

    @property
    def stored_bytes(self):
        return sum(len(value) for value, _ in self.records.values())

    def ranges(self, metadata=()):
        """Two, where there are enough records."""
        offsets = list(self.records)
        if len(offsets) >= 8:
            first, offsets = offsets[:5], offsets[5:]
            yield self._range(first, offsets[0])
        yield self._range(offsets, self.next_offset)

    def whole(self):
        return self._range(list(self.records), self.next_offset)

    def _range(self, offsets, stop):
        values, stamps = ([self.records[offset][n] for offset in offsets] for n in (0, 1))
        bounds = offsets_of(np.array([len(value) for value in values], np.int64))
        data = pa.py_buffer(b"".join(values))
        records = Records(data, bounds[:-1], bounds[1:], np.array(offsets, np.int64))
        return RecordRange(stop, records, pa.array(stamps, pa.binary()) if any(stamps) else None)


class Group:
    def __init__(self, logs, dice):
        self.logs, self._dice = logs, dice
        self.commits, self.generation, self.shares = {}, 0, {}
        self._heard_at, self._assigned = {}, 0

    def heartbeat(self, member):
        now = asyncio.get_running_loop().time()
        self._heard_at[member] = now
        self._heard_at = {m: at for m, at in self._heard_at.items() if now - at < SESSION_SECONDS}
        if self._heard_at.keys() != self.shares.keys() or self._assigned != len(self.logs):
            self._rebalance()

    def leave(self, member):
        self._heard_at.pop(member, None)
        self._rebalance()

    def accepts(self, member, membership):
        return member in self.shares and membership.generation == self.generation

    def _rebalance(self):
        members = self._dice.sample(list(self._heard_at), len(self._heard_at))
        partitions = range(len(self.logs))
        self.shares = {m: frozenset(partitions[n :: len(members)]) for n, m in enumerate(members)}
        self.generation, self._assigned = self.generation + 1, len(self.logs)


class FakeGroupClient:
    """`topics` and `groups` are by name. `pinned` are the topics that may not be made again."""

    def __init__(self, topics, groups, group, process, most_fetched, pinned=()):
        self.assignment = None
        #: Partitions that this member is sent nothing of, as when their broker is slow.
        self.starved = set()
        self._topics, self._groups, self._group = topics, groups, groups[group]
        self._process, self._pinned = process, pinned
        self._most_fetched = most_fetched
        self._positions, self._reading = {}, set()

    async def stay_in_group(self):
        """As in aiokafka, an assignment may end or begin at any point of the worker's work."""
        while True:
            await self._process.awake()
            self._group.heartbeat(self)
            if not self.assignment or not self._group.accepts(self, self.assignment.membership):
                membership = Membership(self._group.generation, "member")
                self.assignment, share = None, self._group.shares[self]
                await self._process.step()
                self._positions, self._reading = {}, set()
                self.assignment = Assignment(membership, share)
            await asyncio.sleep(HEARTBEAT_SECONDS)

    async def fetch(self):
        await self._request()
        batches, logs = {}, self._group.logs
        for partition in sorted(self._reading - self.starved if self.assignment else ()):
            log, start = logs[partition], self._positions[partition]
            if not log.start <= start <= len(log.records):
                raise DeletedError(f"offset {start} is gone")
            stop = min(len(log.records), start + self._process.dice.randint(1, self._most_fetched))
            if stop > start:
                epochs = log.epoch_at(start), log.epoch_at(stop - 1)
                batches[partition] = Batch(log.between(start, stop), stop, epochs)
                self._positions[partition] = stop
        await asyncio.sleep(0.05 if batches else 0.25)
        return batches

    def seek(self, partition, offset):
        assert partition in self.assignment.partitions
        self._positions[partition] = offset

    def read_only(self, partitions):
        self._reading = partitions & self.assignment.partitions

    async def starts(self):
        return await self._answer(lambda: [log.start for log in self._group.logs])

    async def ends(self, *, stable=False):
        return await self._answer(lambda: [len(log.records) for log in self._group.logs])

    async def commits(self, partitions, group=None):
        commits = (self._groups[group] if group else self._group).commits
        return await self._answer(lambda: {n: commits[n] for n in partitions if n in commits})

    async def commit(self, assignment, commits):
        def attempt():
            assert all(len(commit.metadata) <= 4096 for commit in commits.values())
            if accepted := self._group.accepts(self, assignment.membership):
                self._group.commits.update(commits)
            return accepted

        return await self._answer(attempt)

    async def write(self, topic, messages):
        offsets = []
        for message in messages:
            await self._process.step()
            if not self._process.unlucky():
                log = self._topics[topic][message.partition or 0]
                offsets.append(log.append((bytes(message.value), None)))
        if len(offsets) < len(messages):
            raise UnavailableError("a write was lost, and later ones were not")
        return await self._answer(lambda: offsets)

    async def records(self, topic, partition, offsets):
        def attempt():
            log = self._topics[topic][partition]
            if offsets.start < log.start:
                raise DeletedError(f"offset {offsets.start} is gone")
            found = log.between(offsets.start, min(offsets.stop, len(log.records)))
            return {offset: value for offset, (value, _) in found.items()}

        return await self._answer(attempt)

    async def topic_id(self, topic):
        return await self._answer(lambda: f"{topic}-{self._topics[topic][0].made}")

    async def trim(self, topic, offsets):
        def attempt():
            for partition, offset in offsets.items():
                log = self._topics[topic][partition]
                log.start = max(log.start, min(offset, len(log.records)))

        await self._answer(attempt)

    async def _request(self):
        await self._process.step()
        if self._process.unlucky():
            raise UnavailableError("a request or its answer was lost")
        for topic in self._pinned:
            if self._topics[topic][0].made:
                raise TopicLostError(f"the topic {topic} was made again; run `streamgom rebuild`")

    async def _answer(self, effect):
        await self._request()
        result = effect()
        await self._request()
        return result


def new_topics(partitions):
    """`partitions` gives each topic's count."""
    return {name: [Log() for _ in range(count)] for name, count in partitions.items()}
