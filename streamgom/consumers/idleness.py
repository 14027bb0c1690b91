"""How long a caught-up partition has been silent, and when reducers should hear of that."""

from dataclasses import dataclass

#: Silence counts only while it is watched. A longer gap between two looks, as after an outage in
#: which no one could write, a frozen process or a clock's jump, counts as this many microseconds.
LONGEST_STEP = 2_000_000


@dataclass
class IdleTimer:
    """Times are microseconds."""

    #: The silence that makes a partition idle.
    idle: int
    #: The further silence after which open results close, if they do.
    timeout: int | None
    length: int = 0
    _looked_at: int | None = None
    _reported: int | None = None

    @property
    def expired(self) -> bool:
        return self._is_expired(self.length)

    def end(self) -> None:
        self.length, self._looked_at, self._reported = 0, None, None

    def go_on(self, now: int, *, epoch_done: bool) -> bool:
        """The partition was seen at its end offset. True if it is time for a report."""
        if self._looked_at is not None:
            self.length += min(now - self._looked_at, LONGEST_STEP)
        self._looked_at = now
        if self._reported is None:
            due = epoch_done or self.length >= self.idle
        else:
            # Reports repeat because a reducer that wakes wants to see the silence again.
            due = self.length - self._reported >= self.idle // 2
            due |= self.expired and not self._is_expired(self._reported)
        if due:
            self._reported = self.length
        return due

    def _is_expired(self, length: int) -> bool:
        return self.timeout is not None and length >= self.idle + self.timeout
