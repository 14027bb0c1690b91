"""Segments that wait for the watermark, still packed, and so at a tenth of their size.

A step unpacks only the events that it releases, from all bodies at once, so that the merger gets
one segment that it need not split.
"""

from dataclasses import dataclass

from streamgom.merge.merge import join_lists
from streamgom.merge.reducer.checkpoint import CHECKPOINT, Blob
from streamgom.model.events import NEVER
from streamgom.model.lists import Lists
from streamgom.shuffle.bodies import BodySummary, Window, unpack_bodies
from streamgom.shuffle.frames import Bytes, frame_several, unframe_several

#: The last opening takes all that is left, or one stamp far ahead would keep its body for ever.
_MOST_OPENINGS = 4


@dataclass
class _Held:
    body: bytes
    #: The events that are left, which are all from the time `since` on.
    events: int
    since: int
    openings: int = 0
    #: The blob that has the body, and its number there.
    home: tuple[Blob, int] | None = None


class Waiting:
    def __init__(self) -> None:
        self._held: list[_Held] = []

    @property
    def events(self) -> int:
        return sum(held.events for held in self._held)

    @property
    def nbytes(self) -> int:
        return sum(len(held.body) for held in self._held)

    def add(self, body: Bytes) -> None:
        summary = BodySummary.of(body)
        # A copy, as a view would keep its whole fetch in memory.
        self._held.append(_Held(bytes(body), summary.events, summary.earliest))

    def take(self, watermark: int) -> list[Lists]:
        """Every event before the watermark, and perhaps some others."""
        due = sorted((h for h in self._held if h.since < watermark), key=lambda held: held.since)
        windows = [
            Window(
                held.body, held.since, watermark if held.openings < _MOST_OPENINGS - 1 else NEVER
            )
            for held in due
        ]
        segments, counts = unpack_bodies(windows)
        for held, count in zip(due, counts, strict=True):
            held.events, held.since = held.events - count, watermark
            held.openings += 1
        self._held = [held for held in self._held if held.events]
        return list(map(join_lists, segments)) if len(due) > 1 else segments

    def snapshot(self, oldest: int) -> tuple[Blob, list[Blob]]:
        """What is left of each body, and the bodies' blobs. None is from before `oldest`."""
        if new := [h for h in self._held if not h.home or h.home[0].is_before(oldest)]:
            blob = Blob(frame_several(CHECKPOINT, {"kind": "bodies"}, [held.body for held in new]))
            for number, held in enumerate(new):
                held.home = blob, number
        blobs, fields = dict[Blob, int](), []
        for held in self._held:
            assert held.home
            blob, number = held.home
            home = blobs.setdefault(blob, len(blobs)), number
            fields.append((held.events, held.since, held.openings, *home))
        return Blob(frame_several(CHECKPOINT, {"kind": "waiting", "facts": fields}, [])), list(
            blobs
        )

    def restore(self, snapshot: Blob, blobs: list[Blob]) -> None:
        header, own = unframe_several(CHECKPOINT, snapshot.data, "a checkpoint")
        if own:  # version 1
            pairs = zip(own, header["facts"], strict=True)
            self._held = [_Held(bytes(body), *fields) for body, fields in pairs]
            return
        bodies = [unframe_several(CHECKPOINT, blob.data, "a checkpoint")[1] for blob in blobs]
        self._held = [
            _Held(bytes(bodies[blob][number]), events, since, openings, (blobs[blob], number))
            for events, since, openings, blob, number in header["facts"]
        ]
