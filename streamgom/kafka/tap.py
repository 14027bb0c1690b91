"""The way past aiokafka's object a record: fetched bytes are handed over as they came.

aiokafka has no raw API, so two names in its fetcher are replaced. The swap is process-wide, but
only a consumer whose deserializer is `tap()` behaves differently. aiokafka still checks the
assignment, pauses and seeks, and moves the position.
"""

from collections.abc import Callable, Iterator
from typing import Any

import aiokafka
from aiokafka import TopicPartition
from aiokafka.consumer import fetcher
from aiokafka.consumer.fetcher import PartitionRecords
from aiokafka.record.memory_records import MemoryRecords

from streamgom.errors import ConfigError
from streamgom.kafka.batches import Fetched

#: The release whose private names this package was checked against.
AIOKAFKA_VERSION = "0.14.0"


def require_known_aiokafka() -> None:
    if aiokafka.__version__ != AIOKAFKA_VERSION:
        raise ConfigError(
            f"streamgom relies on internals of aiokafka {AIOKAFKA_VERSION}, but "
            f"{aiokafka.__version__} is installed; pip install aiokafka=={AIOKAFKA_VERSION}"
        )


def tap() -> Callable[[bytes], bytes]:
    """The `value_deserializer` that makes `getmany` give one `Fetched` for each partition."""
    require_known_aiokafka()
    fetcher.MemoryRecords = _KeptBytes
    fetcher.PartitionRecords = _partition_records
    return _tapped


def _tapped(value: bytes) -> bytes:
    return value


class _KeptBytes:
    """Stands in for `MemoryRecords`, whose compiled form hides its buffer."""

    def __init__(self, raw: bytes) -> None:
        self.raw = raw
        self.parsed = MemoryRecords(raw)
        self.has_next = self.parsed.has_next
        self.size_in_bytes = self.parsed.size_in_bytes


class _OneChunk:
    """Stands in for `PartitionRecords`."""

    def __init__(self, fetched: Fetched) -> None:
        self._fetched = fetched
        self.next_fetch_offset = fetched.start

    def __iter__(self) -> Iterator[Fetched]:
        self.next_fetch_offset = self._fetched.next_offset
        yield self._fetched


def _partition_records(
    partition: TopicPartition,
    kept: _KeptBytes,
    aborted: list[tuple[int, int]] | None,
    offset: int,
    key_deserializer: Any,
    value_deserializer: Any,
    *checks: Any,
) -> Any:
    if value_deserializer is _tapped:
        return _OneChunk(Fetched(partition, offset, kept.raw, aborted or []))
    return PartitionRecords(
        partition, kept.parsed, aborted, offset, key_deserializer, value_deserializer, *checks
    )
