"""The keys that have most of a partition's recent events."""

import zlib
from collections import Counter
from dataclasses import dataclass

import numpy as np

from streamgom.model.lists import Lists

_KEPT = 5
_SPELLED_CHARACTERS = 48
#: Counts are halved when they reach this, so that old traffic fades.
_RECENT_EVENTS = 1 << 20


@dataclass(frozen=True)
class HotKeys:
    """Only each chunk's longest lists are counted, so a count may be short but is never long."""

    events: int = 0
    counts: tuple[tuple[str, int], ...] = ()

    def shares(self) -> dict[str, float]:
        return {key: count / self.events for key, count in self.counts}

    def after(self, lists: Lists) -> "HotKeys":
        fading = 2 if self.events >= _RECENT_EVENTS else 1
        counts = Counter({key: count // fading for key, count in self.counts})
        lengths = np.diff(lists.offsets)
        for n in np.argpartition(-lengths, min(_KEPT, len(lists)) - 1)[:_KEPT].tolist():
            counts[_spell(lists.keys[n].as_py())] += int(lengths[n])
        return HotKeys(self.events // fading + lists.event_count, tuple(counts.most_common(_KEPT)))


def _spell(key: str | bytes) -> str:
    """Short enough for five to fit in a commit's metadata, and still apart from one another."""
    text = key.hex() if isinstance(key, bytes) else key
    if len(text) <= _SPELLED_CHARACTERS:
        return text
    return f"{text[: _SPELLED_CHARACTERS - 9]}…{zlib.crc32(text.encode()):08x}"
