"""All that a consumer or a reducer asks of Kafka. The simulator gives them another client.

Any call may raise `UnavailableError`, after which what it asked for may or may not have happened.
It raises `TopicLostError` once the input or shuffle topic is gone or was made again.
"""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Protocol

from streamgom.kafka.batches import RecordRange
from streamgom.kafka.groups import Commit, Membership
from streamgom.kafka.writer import Message


@dataclass(frozen=True, eq=False)
class Assignment:
    """A member's partitions for one generation of its group. They begin paused."""

    membership: Membership
    partitions: frozenset[int]


class Batch(Protocol):
    """A partition's records up to `next_offset`, as they were fetched."""

    @property
    def next_offset(self) -> int: ...

    @property
    def stored_bytes(self) -> int: ...

    @property
    def leader_epochs(self) -> tuple[int, int]:
        """Those under which its first and its last record were written, or -1 if unknown."""

    def ranges(self, metadata: Sequence[str] = ()) -> Iterator[RecordRange]:
        """The last stops at `next_offset`. Making each is slow, and may be done on any thread."""


class GroupClient(Protocol):
    """A member of one group, subscribed to one topic."""

    #: `None` during a rebalance.
    assignment: Assignment | None

    async def fetch(self) -> dict[int, Batch]:
        """Waits a moment if there is nothing, and to the end of a rebalance."""

    def seek(self, partition: int, offset: int) -> None: ...

    def read_only(self, partitions: set[int]) -> None:
        """Pause the other assigned partitions."""

    async def starts(self) -> list[int]:
        """The first offset of each of the topic's partitions."""

    async def ends(self, *, stable: bool = False) -> list[int]:
        """The end offset of each partition, or if `stable` the end of what can be read."""

    async def commits(
        self, partitions: Sequence[int], group: str | None = None
    ) -> dict[int, Commit]:
        """Those of its own group, or of another that reads the same topic."""

    async def commit(self, assignment: Assignment, commits: Mapping[int, Commit]) -> bool:
        """False if the assignment is over."""

    async def write(self, topic: str, messages: Sequence[Message]) -> list[int]:
        """Store the messages in order, and give their offsets."""

    async def records(self, topic: str, partition: int, offsets: range) -> dict[int, bytes]:
        """The values that there are, by offset. `DeletedError` if the first offset is gone."""

    async def topic_id(self, topic: str) -> str:
        """It changes when the topic is made again. A missing checkpoint topic is made first."""

    async def trim(self, topic: str, offsets: Mapping[int, int]) -> None:
        """Delete each partition's records below an offset."""
