"""How far each file has been read, whatever it is called and however it is stored by now.

A file is known by its first records and by the last one that was read. Renaming and compressing
change neither, and appending leaves both in place.
"""

import hashlib
from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import zip_longest

from streamgom.errors import InputError
from streamgom.model.arrays import as_numpy
from streamgom.model.events import TIME
from streamgom.model.records import Block, Records
from streamgom.model.stored import Fields, Items, Numbered
from streamgom.replay.sources import OnError, Signature, Source, signature_of

#: Hosts' logs may well begin with one line in common, but not with this many.
HEAD_RECORDS = 16
_PEEK_BYTES = 16 << 10


def digest(records: Records, row: int, length: int | None = None) -> int:
    """48 bits for a record, or for its first `length` bytes."""
    record = records.fingerprint(row)
    return int.from_bytes(hashlib.blake2b(record[:length], digest_size=6).digest())


@dataclass(frozen=True)
class Landmark:
    """A record at its position, by which a file is recognised."""

    position: int
    length: int
    digest: int

    @classmethod
    def of(cls, records: Records, row: int) -> "Landmark":
        length = int(records.ends[row] - records.starts[row])
        return cls(int(records.positions[row]), length, digest(records, row))


@dataclass(frozen=True)
class Known:
    """A file's entry in the catalog."""

    #: What it was last called, for messages.
    name: str
    #: Digests of the first records that were read.
    head: tuple[int, ...]
    last: Landmark
    #: Whether that one had no line end and was rejected.
    last_rejected: bool
    #: The position and the number of lines up to which it has been read.
    stop: int
    lines: int
    #: As it was when it had been read to its end.
    signature: Signature | None

    def begins_like(self, head: Sequence[Landmark]) -> bool:
        """The last record that was read may have been unfinished, so it is left out."""
        pairs = zip(self.head, head, strict=False)
        return self.head[0] == head[0].digest and all(
            known == record.digest
            for known, record in pairs
            if record.position != self.last.position
        )


_STORED_LANDMARK = Fields(Landmark, position="position", length="length", digest="digest")
STORED_FILES = Numbered(
    Fields(
        Known,
        name="name",
        head=("head", Items()),
        last=("last", _STORED_LANDMARK),
        last_rejected="last_rejected",
        stop="stop",
        lines="lines",
        signature=("signature", Items()),
    )
)


def head_of(source: Source) -> list[Landmark]:
    head: list[Landmark] = []
    for block in source.file.blocks(_PEEK_BYTES, 0, source.growing):
        records = block.records()
        wanted = min(len(records), HEAD_RECORDS - len(head))
        head += [Landmark.of(records, row) for row in range(wanted)]
        if len(head) == HEAD_RECORDS:
            break
    return head


@dataclass(eq=False)
class Unread:
    """The part of a file that is new, from `start` on. It may be empty."""

    source: Source
    head: list[Landmark]
    #: Its number in the catalog, and its entry there unless it is a new file.
    number: int
    known: Known | None
    start: int
    #: Lines before `start`. A reader that counts them adds its own.
    lines: int
    #: Set by `blocks`: where it stopped, its last record, and an unfinished one after that.
    _stop: int = 0
    _last: tuple[Landmark, bool] | None = None
    waiting: Block | None = None

    def blocks(self, block_bytes: int) -> Iterator[Block]:
        file, block = self.source.file, None
        for block in file.blocks(block_bytes, self.start, self.source.growing):
            yield block
        self._stop = block.stop if block else self.start
        if block and len(records := block.records()):
            last = Landmark.of(records, -1)
            unfinished = last.position + last.length == block.stop
            rejected = unfinished and last.position in as_numpy(block.decode().rejects["position"])
            self._last = last, rejected
        if self.source.growing:
            rest = next(file.blocks(_PEEK_BYTES, self._stop), None)
            self.waiting = rest if rest and len(rest.records()) else None

    def waits_with_event_before(self, time: int) -> bool:
        events = self.waiting.decode().events if self.waiting else None
        return events is not None and len(events) > 0 and as_numpy(events[TIME])[0] < time

    def as_read(self) -> Known:
        """The file's entry once `blocks` is exhausted."""
        known = self.known
        before = (known.last, known.last_rejected) if known else (self.head[0], False)
        (last, rejected), stop = self._last or before, self._stop
        head = tuple(record.digest for record in self.head if record.position < stop)
        signature = None if self.waiting else signature_of(self.source.stored)
        return Known(self.source.stored.name, head, last, rejected, stop, self.lines, signature)


#: Exhausts the `blocks` of each, and gives those that it took.
Reader = Callable[[list[Unread]], Sequence[Unread]]


class Catalog:
    def __init__(self, entries: Mapping[int, Known]) -> None:
        self.entries = dict(entries)
        self._by_first: dict[int, list[int]] = defaultdict(list)
        for number, known in self.entries.items():
            self._by_first[known.head[0]].append(number)
        self._next_number = max(self.entries, default=-1) + 1

    def read_new(
        self,
        sources: Sequence[Source],
        read: Reader,
        horizon: Callable[[], int],
        on_error: OnError,
    ) -> list[Unread]:
        """Have all that is new read, and note it. Gives the files whose last record waits.

        Such a record is read after all if it is an event before `horizon()`: the other files have
        moved on, so that waiting would only make it late.
        """
        waiting = [unread for unread in self._read(sources, read, on_error) if unread.waiting]
        overtaken = [unread for unread in waiting if unread.waits_with_event_before(horizon())]
        self._read([replace(unread.source, growing=False) for unread in overtaken], read, on_error)
        return [unread for unread in waiting if unread not in overtaken]

    def recognises(self, source: Source) -> bool:
        head = head_of(source)
        return bool(head and self._candidates(head))

    def _read(self, sources: Sequence[Source], read: Reader, on_error: OnError) -> list[Unread]:
        alike: dict[int, list[tuple[Source, list[Landmark]]]] = defaultdict(list)
        for source in sources:
            try:
                if head := head_of(source):
                    alike[head[0].digest].append((source, head))
            except InputError as error:
                on_error(source.stored, error)
        taken: list[Unread] = []
        # Files that begin alike may be copies, so each is looked up after the one before is noted.
        for turn in zip_longest(*alike.values()):
            found = []
            for source, head in filter(None, turn):
                try:
                    found.append(self._look_up(source, head))
                except InputError as error:
                    on_error(source.stored, error)
            for unread in read([unread for unread in found if unread]):
                self.entries[unread.number] = unread.as_read()
                if not unread.known:
                    self._by_first[unread.head[0].digest].append(unread.number)
                taken.append(unread)
        return taken

    def _candidates(self, head: list[Landmark]) -> list[int]:
        return [n for n in self._by_first[head[0].digest] if self.entries[n].begins_like(head)]

    def _look_up(self, source: Source, head: list[Landmark]) -> Unread | None:
        """`None` for a file that is all known, such as an earlier and shorter copy."""
        shorter, changed = False, None
        for number in self._candidates(head):
            known = self.entries[number]
            if known.signature == signature_of(source.stored):
                return None
            block, records = _first_from(source, known.last.position)
            if block is None or records is None:
                shorter = True
            elif (start := _continuation(known, block, records)) is not None:
                again = start == known.last.position
                return Unread(source, head, number, known, start, max(known.lines - again, 0))
            elif len(known.head) == HEAD_RECORDS:
                changed = known
        if shorter:
            return None
        if changed:
            raise InputError(
                f"{source.stored.name} begins like {changed.name}, which was read up to position "
                f"{changed.stop:,}, but differs before there. Reading it would double records: "
                "restore it, or leave it out"
            )
        self._next_number += 1
        return Unread(source, head, self._next_number - 1, None, 0, 0)


def _first_from(source: Source, position: int) -> tuple[Block | None, Records | None]:
    for block in source.file.blocks(_PEEK_BYTES, position, source.growing):
        if len(records := block.records()):
            return block, records
    return None, None


def _continuation(known: Known, block: Block, records: Records) -> int | None:
    """Where to go on, if the block starts with the last record that was read."""
    last, found = known.last, Landmark.of(records, 0)
    if found.position != last.position or digest(records, 0, last.length) != last.digest:
        return None
    if found.length == last.length:
        return known.stop
    # It was taken unfinished. As an event it has been counted; if rejected, it is read again.
    if known.last_rejected:
        return last.position
    return int(records.positions[1]) if len(records) > 1 else block.stop
