"""The events that repairs recompute from, kept in files beside a store.

A file's name says which times and key hashes it holds, so a repair reads only the files near its
late events. Files may overlap in any way, since readers drop repeats. So a writer needs no lock,
and may be killed at any point: a file is deleted only once its events are in another.
"""

import hashlib
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import pairwise
from typing import cast

import numpy as np

from streamgom.merge.history_entries import EntryKind, HistoryEntry, marks_of, owners_of, without
from streamgom.merge.merge import join_lists, merge
from streamgom.model.arrays import valid_mask
from streamgom.model.erasures import Erasures
from streamgom.model.events import BEFORE_ALL, NEVER, POSITION, SOURCE, TIME, Hashes, Mask
from streamgom.model.job import Job
from streamgom.model.lists import Lists
from streamgom.model.records import ITEM
from streamgom.model.stored import Format
from streamgom.model.times import DAY
from streamgom.shuffle.bodies import OFFSET, BodySummary, Window, are_among, unpack_bodies
from streamgom.shuffle.frames import frame_several, unframe_several
from streamgom.sink.metadata import Metadata

HISTORY_FILE = Format(1)
_PREFIX = "history-"
FILE_BYTES = 900_000
#: Events are cut by time into slices, and each slice by key into files.
_SLICE_EVENTS, _FILE_EVENTS = 1 << 19, 1 << 16
#: Unpacking has a fixed cost, so small files are unpacked together.
_UNPACKED_EVENTS = 1 << 17
#: So many files that each have fewer events are merged. A reducer's full ones have more.
_MOST_SMALL_FILES, _SMALL_FILE_EVENTS = 8, 1 << 13
#: A key that never pauses keeps no more history than this before the rest expires.
LONGEST_STRETCH = 7 * DAY

Keep = Callable[[Lists], Lists]


@dataclass(frozen=True, order=True)
class HistoryFile:
    since: int
    until: int
    lowest_hash: int
    highest_hash: int
    events: int
    kind: EntryKind
    name: str

    @classmethod
    def named(cls, name: str) -> "HistoryFile":
        _, kind, since, until, lowest, highest, events, _ = name.split(".")
        hashes = int(lowest, 16), int(highest, 16)
        return cls(int(since), int(until), *hashes, int(events), cast(EntryKind, kind), name)

    def share_of(self, hashes: Hashes) -> slice:
        """Those of some sorted hashes that it may hold."""
        lowest, highest = np.array([self.lowest_hash, self.highest_hash], np.uint64)
        return slice(hashes.searchsorted(lowest), hashes.searchsorted(highest, "right"))


class History:
    """`name` tells the histories of one store apart."""

    def __init__(self, metadata: Metadata, job: Job | None, name: str) -> None:
        self._metadata, self.job = metadata, job
        self._prefix = f"{_PREFIX}{_digest(name.encode())}."

    @classmethod
    def all_in(cls, metadata: Metadata, job: Job | None) -> list["History"]:
        histories = []
        for prefix in sorted({name.split(".")[0] for name in metadata.names(_PREFIX)}):
            histories.append(cls(metadata, job, ""))
            histories[-1]._prefix = f"{prefix}."
        return histories

    def files(self, *kinds: EntryKind) -> list[HistoryFile]:
        """By their first time. With no `kinds`, all that hold events."""
        listed = map(HistoryFile.named, self._metadata.names(self._prefix))
        return sorted(f for f in listed if (f.kind in kinds if kinds else f.kind != "marks"))

    def add(self, events: Lists, kind: EntryKind = "events") -> set[str]:
        """Keep a segment, and give the names of its files."""
        names = set()
        for part in _slices(events):
            files = -(-part.event_count // _FILE_EVENTS)
            firsts = np.searchsorted(part.offsets, np.arange(files) * part.event_count // files)
            for first, stop in pairwise(np.unique([*firsts, len(part)]).tolist()):
                share = part.slice(first, stop)
                hashes = range(int(share.hashes[0]), int(share.hashes[-1]) + 1)
                names.add(self._save([HistoryEntry.of(kind, share)], hashes))
        return names

    def add_late(self, events: Lists) -> None:
        """Keep them, and have the next repair take them in."""
        self.add(events, "late")

    def mark(self, events: Lists) -> None:
        """Have the next repair recompute their stretches."""
        self.add(marks_of(events), "marks")

    def write(self, entries: Iterable[HistoryEntry], hashes: range, erasures: Erasures) -> None:
        """Keep a reducer's entries as they are packed."""
        by_kind, erased_until = defaultdict(list), erasures.latest
        for entry in entries:
            if entry.since > erased_until:
                by_kind[entry.kind].append(entry)
            elif len(kept := erasures.drop_events(self.job, _unpacked([entry.body])[0])):
                by_kind[entry.kind].append(HistoryEntry.of(entry.kind, kept))
        # A repair that sees a late event or a mark must see the events before it.
        for kind in sorted(by_kind, key=lambda kind: kind != "events"):
            full, size = list[HistoryEntry](), 0
            for entry in by_kind[kind]:
                if full and size + len(entry.body) > FILE_BYTES:
                    self._save(full, hashes)
                    full, size = [], 0
                full.append(entry)
                size += len(entry.body)
            self._save(full, hashes)

    def read(self, hashes: Hashes, files: Iterable[HistoryFile] | None = None) -> Lists | None:
        """The events of the keys that have these sorted hashes, each once, as a segment."""
        files = self.files() if files is None else files
        groups = in_groups((f for f in files if len(hashes[f.share_of(hashes)])), _UNPACKED_EVENTS)
        return joined(part for group in groups for part in self.load_all(group, hashes)[0])

    def load(self, file: HistoryFile) -> list[Lists]:
        return self.load_all([file])[0]

    def load_all(
        self, files: Iterable[HistoryFile], hashes: Hashes | None = None
    ) -> tuple[list[Lists], list[HistoryFile]]:
        """Lists for `joined`, and their files. Others are gone, or not wholly written yet."""
        bodies, found = list[memoryview](), []
        for file in files:
            stored = self._metadata.load(file.name)
            if stored is not None and file.name.endswith(_digest(stored)):
                place = f"{self._metadata.place}: {file.name}"
                bodies += map(memoryview, unframe_several(HISTORY_FILE, stored, place)[1])
                found.append(file)
        return _unpacked(bodies, hashes), found

    def delete(self, files: Iterable[HistoryFile], unless: set[str]) -> None:
        """A name follows from the content, so a file may just have been written again."""
        for file in files:
            if file.name not in unless:
                self._metadata.delete(file.name)

    def clear(self) -> None:
        for name in self._metadata.names(self._prefix):
            self._metadata.delete(name)

    def erase(self, erasures: Erasures) -> None:
        erased_until = erasures.latest
        for file in [*self.files(), *self.files("marks")]:
            if file.since <= erased_until and (events := joined(self.load(file))):
                kept = erasures.drop_events(self.job, events)
                if kept.event_count < events.event_count:
                    self.delete([file], self.add(kept, file.kind))

    def tidy(self, since: int, slack: int = 0) -> None:
        """Merge small files, and drop what no event from `since` on can bear on.

        Events are dropped only once there is a `slack` of time to drop.
        """
        assert self.job and self.job.longest_pause is not None
        pause, files = self.job.longest_pause, self.files("events", "repaired", "carried")
        edge = since - 2 * pause
        old = [file for file in files if file.until < edge]
        if any(f.kind != "carried" and f.until < edge - max(pause, slack) for f in old):
            # A stretch that begins in those files and reaches on has an event near the edge.
            near = [f for f in self.files() if f.since <= edge + pause and f.until >= edge]
            active = np.unique(np.concatenate([np.empty(0, np.uint64), *self._hashes(near, edge)]))

            def carried(events: Lists) -> Lists:
                events = events.take(np.flatnonzero(are_among(events.hashes, active)))
                return events.filter(events.numbers(TIME) >= edge - LONGEST_STRETCH)

            self._rewrite(old, "carried", carried)
            files = [file for file in files if file.until >= edge]
        for kind in cast(list[EntryKind], ["events", "repaired"]):
            small = [f for f in files if f.kind == kind and f.events < _SMALL_FILE_EVENTS]
            if len(small) >= _MOST_SMALL_FILES:
                self._rewrite(small, kind, lambda events: events)

    def _hashes(self, files: Iterable[HistoryFile], edge: int) -> Iterator[Hashes]:
        assert self.job and self.job.longest_pause is not None
        for file in files:
            for lists in self.load(file):
                times = lists.numbers(TIME)
                yield lists.filter(
                    (times >= edge) & (times <= edge + self.job.longest_pause)
                ).hashes

    def _rewrite(self, files: Sequence[HistoryFile], kind: EntryKind, keep: Keep) -> None:
        for group in in_groups(files, _SLICE_EVENTS):
            parts, loaded = self.load_all(group)
            events = joined(map(keep, parts))
            self.delete(loaded, self.add(events, kind) if events else set())

    def _save(self, entries: Sequence[HistoryEntry], hashes: range) -> str:
        stored = frame_several(HISTORY_FILE, {"kind": "history"}, [each.body for each in entries])
        since, until = min(each.since for each in entries), max(each.until for each in entries)
        events = sum(BodySummary.of(each.body).events for each in entries)
        extent = f"{since}.{until}.{hashes.start:x}.{hashes.stop - 1:x}.{events}"
        name = f"{self._prefix}{entries[0].kind}.{extent}.{_digest(stored)}"
        self._metadata.save(name, stored)
        return name


def in_groups(files: Iterable[HistoryFile], events: int) -> Iterator[list[HistoryFile]]:
    """Successive files, until they have so many events."""
    group, count = list[HistoryFile](), 0
    for file in files:
        group.append(file)
        if (count := count + file.events) >= events:
            yield group
            group, count = [], 0
    if group:
        yield group


def whole_since(files: Sequence[HistoryFile]) -> int:
    """The time from which they hold the events of all keys."""
    begins = min((file.since for file in files if file.kind == "events"), default=NEVER)
    return max([begins, *(file.until for file in files if file.kind == "carried")])


def joined(parts: Iterable[Lists]) -> Lists | None:
    """One segment, with no event twice."""
    filled = [part for part in parts if len(part)]
    if not filled:
        return None
    events = merge(filled) if len(filled) > 1 else join_lists(filled[0])
    return events.filter(first) if not (first := _first_copies(events)).all() else events


def _first_copies(events: Lists) -> Mask:
    """Copies of an event lie side by side, but for the other items of its record."""
    first: Mask = np.diff(owners_of(events), prepend=-1) != 0
    for name in (TIME, POSITION, SOURCE):
        first[1:] |= np.diff(events.numbers(name)) != 0
    if ITEM in events.rows.schema.names and not first.all():
        items, records = events.numbers(ITEM) * valid_mask(events.column(ITEM)), np.cumsum(first)
        ranking = np.lexsort((items, records))
        events.indices[:] = events.indices[ranking]
        first[1:] |= np.diff(items[ranking]) != 0
    return first


def _slices(events: Lists) -> Iterator[Lists]:
    if events.event_count <= _SLICE_EVENTS:
        yield from [events] if len(events) else []
        return
    times = events.numbers(TIME)
    edges = np.sort(times)[_SLICE_EVENTS::_SLICE_EVENTS]
    for since, until in pairwise(np.unique([BEFORE_ALL, *edges, NEVER]).tolist()):
        if len(part := events.filter((times >= since) & (times < until))):
            yield part


def _unpacked(bodies: Sequence[bytes | memoryview], hashes: Hashes | None = None) -> list[Lists]:
    segments, _ = unpack_bodies(list(map(Window, bodies)), hashes)
    return [without(lists, OFFSET) for lists in segments]


def _digest(data: bytes) -> str:
    return hashlib.sha256(data).hexdigest()[:16]
