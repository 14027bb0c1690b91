"""A reducer's saved state: a few blobs, and a head that says where they are.

A blob is stored as numbered chunks under an id of its own, so chunks that a crashed or stale owner
left between them do no harm. Only the commit that names a head makes a checkpoint count.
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


STORED_PLACE = Fields(Place, id="id", start="start", stop="stop", size="size", checksum="checksum")
_PLACES = Items(STORED_PLACE)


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

    def stored_at(self, blob_id: str, offsets: Sequence[int]) -> Place:
        checksum = zlib.crc32(self.data)
        self.place = Place(blob_id, min(offsets), max(offsets) + 1, len(self.data), checksum)
        return self.place


@dataclass(frozen=True)
class Checkpoint:
    #: The reducer's small state, as JSON values.
    fields: dict[str, Any]
    #: Open keys, and the pending events that have been unpacked.
    merger: Blob
    #: The other pending events.
    waiting: Blob
    #: Segments that are incomplete, or wait behind an end mark.
    inbox: Blob
    #: The rows that are in no file yet, by sink.
    outboxes: dict[str, list[Blob]]

    @property
    def state(self) -> list[Blob]:
        return [self.merger, self.waiting, self.inbox]

    @property
    def rows(self) -> list[Blob]:
        return [blob for blobs in self.outboxes.values() for blob in blobs]

    def head(self) -> Blob:
        """Every other blob must have been stored."""
        places = {
            "state": _PLACES.encode(blob.place for blob in self.state),
            "outboxes": {
                sink: _PLACES.encode(blob.place for blob in blobs)
                for sink, blobs in self.outboxes.items()
            },
        }
        return Blob(frame(CHECKPOINT, {"kind": "checkpoint", "facts": self.fields, **places}))

    @classmethod
    def from_head(cls, head: Blob, where: str) -> "Checkpoint":
        """Its blobs have places, and no data until they are filled."""
        fields, _ = unframe(CHECKPOINT, head.data, where)
        merger, waiting, inbox = (Blob(b"", place) for place in _PLACES.decode(fields["state"]))
        outboxes = {
            sink: [Blob(b"", place) for place in _PLACES.decode(places)]
            for sink, places in fields["outboxes"].items()
        }
        return cls(fields["facts"], merger, waiting, inbox, outboxes)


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
