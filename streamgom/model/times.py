"""Between event times, which are microseconds since 1970, and `datetime`s."""

from datetime import UTC, datetime, timedelta

SECOND = 1_000_000
MINUTE, HOUR, DAY = 60 * SECOND, 3600 * SECOND, 86_400 * SECOND
_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)


def as_datetime(time: int) -> datetime:
    return _EPOCH + timedelta(microseconds=time)


def as_time(moment: datetime) -> int:
    """The moment must have a time zone."""
    return (moment - _EPOCH) // timedelta(microseconds=1)


def show_time(time: int, timespec: str = "seconds") -> str:
    """As `2026-01-31T09:30:00Z`."""
    return as_datetime(time).isoformat(timespec=timespec).replace("+00:00", "Z")
