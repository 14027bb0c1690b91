"""Notices an input log that was cut and has grown again, which keeps its topic's id."""

import zlib
from collections.abc import Awaitable, Callable
from dataclasses import dataclass

from streamgom.consumers.progress import Fingerprint
from streamgom.kafka.fetch import DeletedError

#: A cut takes an election. Where records do not name their leader's epoch, that shows as a pause
#: that is at least this long.
_PAUSE_SECONDS = 1
#: A log that never pauses is checked this often all the same.
_LONGEST_UNCHECKED_SECONDS = 30


@dataclass
class FingerprintCheck:
    """Reads earlier records of one partition again, before newer ones are taken."""

    read: Callable[[range], Awaitable[dict[int, bytes]]]
    #: The last record that had been read at the time of the previous check.
    _checked: Fingerprint | None = None
    _checked_at: float | None = None
    _asked_at: float = 0.0
    #: The leader's epoch in the last record that was fetched.
    _epoch: int = -1

    async def changed_offset(
        self, last_read: Fingerprint | None, now: float, epochs: tuple[int, int] = (-1, -1)
    ) -> int | None:
        """An offset that holds another record than the one that was read there.

        `epochs` are those of the first and the last of the records that follow.
        """
        before, (first, self._epoch) = self._epoch, epochs
        paused, self._asked_at = now - self._asked_at >= _PAUSE_SECONDS, now
        if before == first >= 0:
            return None
        if self._checked_at is None or paused or before != first:
            doubtful = last_read
        elif now - self._checked_at >= _LONGEST_UNCHECKED_SECONDS:
            doubtful = self._checked
        else:
            return None
        if doubtful and not await self._is_there(doubtful):
            return doubtful.offset
        self._checked, self._checked_at = last_read, now
        return None

    async def _is_there(self, record: Fingerprint) -> bool:
        """One that retention or compaction has taken gives no cause for doubt."""
        try:
            found = await self.read(range(record.offset, record.offset + 1))
        except DeletedError:
            return True
        return all(zlib.crc32(value) == record.checksum for value in found.values())
