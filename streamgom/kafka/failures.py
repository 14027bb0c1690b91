"""Kafka's errors as ours: those that may pass are waited for, and the others are named."""

import asyncio
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import asynccontextmanager
from typing import TypeVar

from aiokafka import errors

from streamgom.config.base import format_duration
from streamgom.config.kafka import KafkaSettings
from streamgom.errors import ConfigError, StreamgomError, UnavailableError
from streamgom.retries import Backoff

T = TypeVar("T")

_BACKOFF = Backoff(0.1, 0.1, on=errors.KafkaError)

_FORBIDDEN = (
    errors.TopicAuthorizationFailedError,
    errors.GroupAuthorizationFailedError,
    errors.ClusterAuthorizationFailedError,
)
_COMMIT_TOO_LARGE = "raise the brokers' offset.metadata.max.bytes to at least its default, 4096"
_TOO_OLD = "streamgom needs brokers and topics of Kafka 2.1 or later"
#: Refusals that no retry changes: Kafka's name for each code, and the cure.
_LASTING = {
    12: ("OFFSET_METADATA_TOO_LARGE", _COMMIT_TOO_LARGE),
    17: ("INVALID_TOPIC_EXCEPTION", "change the pipeline's `name`, or kafka.topic"),
    21: ("INVALID_REQUIRED_ACKS", "the brokers must allow acks=all"),
    23: ("INCONSISTENT_GROUP_PROTOCOL", "another program is in the pipeline's group; stop it"),
    24: ("INVALID_GROUP_ID", "change the pipeline's `name`"),
    26: (
        "INVALID_SESSION_TIMEOUT",
        "kafka.session_timeout is outside the range that the brokers allow",
    ),
    28: ("INVALID_COMMIT_OFFSET_SIZE", _COMMIT_TOO_LARGE),
    32: (
        "INVALID_TIMESTAMP",
        "this machine's clock is too far from the broker's; set the clock, or widen the topic's "
        "message.timestamp.after.max.ms and message.timestamp.before.max.ms",
    ),
    35: ("UNSUPPORTED_VERSION", _TOO_OLD),
    43: ("UNSUPPORTED_FOR_MESSAGE_FORMAT", f"try another kafka.compression; {_TOO_OLD}"),
    44: ("POLICY_VIOLATION", "a policy of the cluster forbids it; ask its administrator which"),
    76: ("UNSUPPORTED_COMPRESSION_TYPE", "set kafka.compression to a codec that the brokers take"),
    81: ("GROUP_MAX_SIZE_REACHED", "run fewer workers, or raise the brokers' group.max.size"),
    87: (
        "INVALID_RECORD",
        "a compacted topic takes no record without a key, so set its cleanup.policy to delete; "
        "if the brokers validate schemas, turn that off for this topic",
    ),
}


class _NewerError(errors.BrokerResponseError):  # type: ignore[misc]
    """A code that aiokafka has no class for."""

    def __init__(self, errno: int) -> None:
        super().__init__(errno)
        self.errno = errno

    def __str__(self) -> str:
        return f"error {self.errno} of Kafka's protocol"


def error_for(code: int) -> errors.BrokerResponseError:
    known = errors.for_code(code)
    return known() if known.errno == code else _NewerError(code)


def check(code: int) -> None:
    """Raise the error that a response carries."""
    if code:
        raise error_for(code)


def is_lasting(error: Exception) -> bool:
    return getattr(error, "errno", None) in _LASTING


def explain(error: errors.KafkaError, action: str) -> StreamgomError:
    if isinstance(error, _FORBIDDEN):
        return ConfigError(f"Kafka forbids this user to {action} ({error}); grant it in the ACLs")
    if is_lasting(error):
        name, cure = _LASTING[error.errno]
        return ConfigError(f"Kafka refuses to {action} ({name}, error {error.errno}): {cure}")
    return UnavailableError(
        f"Kafka could not {action}: {error}; if it lasts, see the brokers' logs"
    )


@asynccontextmanager
async def reaching(settings: KafkaSettings, action: str) -> AsyncIterator[Callable[[], None]]:
    """Give the calls inside a deadline, and explain their failure.

    Gives a function that starts the deadline again, to call whenever there is progress.
    """
    seconds, now = settings.timeout.total_seconds(), asyncio.get_running_loop().time
    try:
        async with asyncio.timeout(seconds) as deadline:

            def progress() -> None:
                # It may be called for each record, and moving a timer is not free.
                if now() + seconds > (deadline.when() or 0) + 0.1 and not deadline.expired():
                    deadline.reschedule(now() + seconds)

            yield progress
    except TimeoutError:
        raise UnavailableError(
            f"Kafka at {', '.join(settings.brokers)} did not {action} within "
            f"{format_duration(settings.timeout)}; check that the brokers are up"
        ) from None
    except errors.KafkaError as error:
        raise explain(error, action) from error


async def persist(settings: KafkaSettings, action: str, attempt: Callable[[], Awaitable[T]]) -> T:
    """Repeat a request through passing faults, such as an election, until the deadline."""

    def unless_retriable(error: errors.KafkaError, _: float) -> None:
        if not error.retriable:
            raise error

    async with reaching(settings, action):
        return await _BACKOFF.acall(attempt, unless_retriable)
