"""A reducer's saved state: a few blobs, and a head that says where they are.

A blob is stored as numbered chunks under an id of its own, so chunks that a crashed or stale owner
left between them do no harm. Only the commit that names a head makes a checkpoint count.
Most blobs serve many checkpoints, so each of those stores little more than what has changed.
"""

import zlib
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Any

from streamgom.errors import StateError
from streamgom.model.advice import start_afresh
from streamgom.model.parts import cut_into_parts
from streamgom.model.stored import Fields, Format, Items
from streamgom.shuffle.frames import Bytes, frame, unframe

CHECKPOINT = Format(2)


@dataclass(frozen=True)
class Place:
    """A stored blob: its chunks lie among the offsets from `start` up to `stop`."""

    id: str
    start: int
    stop: int
    size: int
    checksum: int
    #: About how many bytes its partition had been sent before it.
    sent: int = 0


STORED_PLACE = Fields(
    Place, id="id", start="start", stop="stop", size="size", checksum="checksum", sent="sent"
)
_PLACES = Items(STORED_PLACE)
#: The lists of places in a head. Version 1 has only the first.
_LISTS = ("state", "generations", "bodies", "erasures")


@dataclass(eq=False)
class Blob:
    """Bytes that never change, and so are stored once."""

    data: bytes
    place: Place | None = None

    def chunks(self, blob_id: str, body_bytes: int) -> list[bytes]:
        return [
            frame(CHECKPOINT, {"kind": "chunk", "id": blob_id, "at": number * body_bytes}, part)
            for number, part in enumerate(cut_into_parts(self.data, body_bytes))
        ]

    def stored_at(self, blob_id: str, offsets: Sequence[int], sent: int) -> Place:
        checksum = zlib.crc32(self.data)
        self.place = Place(blob_id, min(offsets), max(offsets) + 1, len(self.data), checksum, sent)
        return self.place

    def is_before(self, sent: int) -> bool:
        return self.place is not None and self.place.sent < sent


@dataclass(frozen=True)
class Checkpoint:
    #: The reducer's small state, as JSON values.
    fields: dict[str, Any]
    #: Which keys of the generations are open, and the pending events that have been unpacked.
    merger: Blob
    #: Which events of the bodies are pending.
    waiting: Blob
    #: Segments that are incomplete, or wait behind an end mark.
    inbox: Blob
    #: The rows that are in no file yet, by sink.
    outboxes: dict[str, list[Blob]]
    generations: list[Blob]
    bodies: list[Blob]
    #: One, if there are any.
    erasures: list[Blob]

    @property
    def state(self) -> list[Blob]:
        lasting = [*self.erasures, *self.generations, *self.bodies]
        return [*lasting, self.merger, self.waiting, self.inbox]

    @property
    def rows(self) -> list[Blob]:
        return [blob for blobs in self.outboxes.values() for blob in blobs]

    def drop_state(self) -> None:
        """Once it is stored or restored, the reducer has it in a better form."""
        for blob in self.state:
            blob.data = b""

    def head(self) -> Blob:
        """Every other blob must have been stored."""
        lists = (
            [self.merger, self.waiting, self.inbox],
            self.generations,
            self.bodies,
            self.erasures,
        )
        places: dict[str, Any] = dict(zip(_LISTS, map(_places_of, lists), strict=True))
        places["outboxes"] = {sink: _places_of(blobs) for sink, blobs in self.outboxes.items()}
        return Blob(frame(CHECKPOINT, {"kind": "checkpoint", "facts": self.fields, **places}))

    @classmethod
    def from_head(cls, head: Blob, where: str) -> "Checkpoint":
        """Its blobs have places, and no data until they are filled."""
        fields, _ = unframe(CHECKPOINT, head.data, where)
        (merger, waiting, inbox), *lasting = (_blobs_at(fields.get(name, ())) for name in _LISTS)
        outboxes = {sink: _blobs_at(places) for sink, places in fields["outboxes"].items()}
        return cls(fields["facts"], merger, waiting, inbox, outboxes, *lasting)


def _places_of(blobs: Iterable[Blob]) -> list[Any]:
    return _PLACES.encode(blob.place for blob in blobs)


def _blobs_at(places: Sequence[Any]) -> list[Blob]:
    return [Blob(b"", place) for place in _PLACES.decode(places)]


def neighbours(blobs: Iterable[Blob]) -> list[list[Blob]]:
    """Stored blobs in runs that have no other record between them, and so are read at once."""
    runs, stop = list[list[Blob]](), -1
    for place, blob in sorted(((b.place, b) for b in blobs if b.place), key=lambda p: p[0].start):
        if place.start > stop:
            runs.append([])
        runs[-1].append(blob)
        stop = max(stop, place.stop)
    return runs


def span(blobs: Iterable[Blob]) -> range:
    """The offsets among which these stored blobs lie."""
    places = [blob.place for blob in blobs if blob.place]
    return range(
        min((p.start for p in places), default=0), max((p.stop for p in places), default=0)
    )


def fill(blobs: Iterable[Blob], records: Iterable[Bytes], where: str) -> None:
    """Give stored blobs their data from the records of their `span`."""
    wanted = {blob.place.id: (blob, blob.place) for blob in blobs if blob.place}
    chunks: dict[str, dict[int, Bytes]] = {blob_id: {} for blob_id in wanted}
    for record in records:
        header, body = unframe(CHECKPOINT, record, where)
        if header["id"] in chunks:
            chunks[header["id"]][header["at"]] = body
    for blob_id, (blob, place) in wanted.items():
        found = chunks[blob_id]
        blob.data = b"".join(found[at] for at in sorted(found))
        if (len(blob.data), zlib.crc32(blob.data)) != (place.size, place.checksum):
            raise StateError(
                f"{where}: the checkpoint at offsets {place.start} to {place.stop} is missing or "
                "damaged, and nothing but streamgom may delete from that topic. "
                f"To go on, {start_afresh()}"
            )
