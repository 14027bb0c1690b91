"""What wall time says of a caught-up partition: that it is idle, or ahead of its clock."""

from collections import deque
from collections.abc import Iterable
from dataclasses import dataclass
from statistics import median_low

from streamgom.consumers.clock import WINDOW

#: Silence counts only while it is watched. A longer gap between two looks, as after an outage in
#: which no one could write, a frozen process or a clock's jump, counts as this many microseconds.
LONGEST_STEP = 2_000_000


@dataclass
class IdleTimer:
    """Measures the silence since a partition's last event. Times are microseconds."""

    #: The silence that makes a partition idle.
    idle: int
    #: The further silence after which open results close, if they do.
    timeout: int | None
    length: int = 0
    _looked_at: int | None = None
    #: The silence and the offset in the last status that was sent.
    _sent: tuple[int, int] | None = None

    @property
    def expired(self) -> bool:
        return self._is_expired(self.length)

    def end(self) -> None:
        self.length, self._looked_at, self._sent = 0, None, None

    def pause(self) -> None:
        """There are unread records, which may or may not be events."""
        self._looked_at = None

    def go_on(self, now: int, offset: int, *, epoch_done: bool) -> bool:
        """The partition was seen caught up. True if it is time to send its status."""
        if self._looked_at is not None:
            self.length += min(now - self._looked_at, LONGEST_STEP)
        self._looked_at = now
        due = epoch_done or self.length >= self.idle
        if due and self._sent:
            # A status is repeated because a reducer that wakes wants to see the silence again.
            length, sent_offset = self._sent
            due = offset != sent_offset or self.length - length >= self.idle // 2
            due |= self.expired and not self._is_expired(length)
        if due:
            self._sent = self.length, offset
        return due

    def _is_expired(self, length: int) -> bool:
        return self.timeout is not None and length >= self.idle + self.timeout


class Arrivals:
    """When the last events came. A clock trails by seven events, which in thin traffic is long."""

    def __init__(self) -> None:
        #: Each event's stamp, and the time of its arrival on any steady clock.
        self._events: deque[tuple[int, int]] = deque(maxlen=WINDOW)

    def add(self, stamps: Iterable[int], now: int) -> None:
        self._events.extend((stamp, now) for stamp in stamps)

    def newest(self, clock: int, now: int, patience: int) -> int | None:
        """The newest stamp that keeps pace with the rest, once one has long awaited the clock."""
        events = self._events
        if len(events) < 2 or not any(t > clock and now - at >= patience for t, at in events):
            return None
        event_time = now + median_low(stamp - arrival for stamp, arrival in events)
        newest = max(stamp for stamp, _ in events if stamp <= event_time + LONGEST_STEP)
        return newest if newest > clock else None
