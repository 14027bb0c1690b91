"""Notices an input log that was cut and has grown again, which keeps its topic's id."""

import zlib
from collections.abc import Awaitable, Callable
from dataclasses import dataclass

from streamgom.consumers.progress import Fingerprint
from streamgom.kafka.fetch import DeletedError

#: A cut takes an election, and so a pause in the records that is at least this long.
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

    async def changed_offset(self, last_read: Fingerprint | None, now: float) -> int | None:
        """An offset that holds another record than the one that was read there."""
        paused, self._asked_at = now - self._asked_at >= _PAUSE_SECONDS, now
        if self._checked_at is None or paused:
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
