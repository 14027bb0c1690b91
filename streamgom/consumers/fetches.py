"""Fetched records as chunks. Small chunks of several partitions are decoded as one."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np
import pyarrow as pa

from streamgom.consumers.progress import Progress
from streamgom.model.arrays import as_arrow, as_numpy, concat, filter_rows, offsets_of, with_column
from streamgom.model.events import POSITION, SOURCE, Int64s
from streamgom.model.records import ITEM, Decoded, Records

#: Each record costs memory beside its bytes, so very short ones are taken in several chunks.
MOST_RECORDS = 1 << 18
#: Chunks are taken together up to this size, from which their fixed cost no longer matters.
_JOINT_BYTES = 8 << 20

#: As `kafka.batches.RecordRange`: the offset to stop at, the records and their stamps.
Ranges = Iterator[tuple[int, Records, pa.Array | None]]


@dataclass(frozen=True)
class Chunk:
    """A partition's records from its progress up to the offset `stop`."""

    partition: int
    stop: int
    records: Records
    stamps: pa.Array | None = None

    def next_part(self, progress: Progress) -> "Chunk":
        """What follows the progress, as far as it can be judged at once."""
        records, stop = self.records, self.stop
        if progress.offset < progress.horizon.until:
            stop = min(stop, progress.horizon.until)
        untouched = 0 < len(records) <= MOST_RECORDS and records.positions[0] >= progress.offset
        if untouched and stop == self.stop:
            return self
        first, last = np.searchsorted(records.positions, [progress.offset, stop]).tolist()
        if last - first > MOST_RECORDS:
            last = first + MOST_RECORDS
            stop = int(records.positions[last])
        rows = slice(first, last)
        stamps = None if self.stamps is None or first == last else self.stamps[rows]
        return replace(self, stop=stop, records=records.take(rows), stamps=stamps)


class Fetches:
    """A fetch of each of some partitions. It is decompressed a chunk at a time, when it is due."""

    def __init__(self, fetches: Mapping[int, tuple[int, Ranges]]) -> None:
        """Each partition has the offset at which its fetch stops, and its ranges."""
        self._fetches = dict(fetches)
        self._begun: dict[int, Chunk] = {}

    @property
    def partitions(self) -> list[int]:
        """Those that have records left."""
        return list(self._fetches)

    def next_chunks(self, progress: Mapping[int, Progress]) -> list[Chunk]:
        """What follows the progress, of as many partitions as may be taken together."""
        chunks, size, count = list[Chunk](), 0, 0
        for partition, (_, ranges) in self._fetches.items():
            if partition not in self._begun:
                self._begun[partition] = Chunk(partition, *next(ranges))
            chunk = self._begun[partition].next_part(progress[partition])
            size, count = size + chunk.records.data.size, count + len(chunk.records)
            if chunks and (size > _JOINT_BYTES or count > MOST_RECORDS):
                break
            chunks.append(chunk)
        return chunks

    def pass_over(self, partition: int, offset: int) -> None:
        """Let go of the records before an offset."""
        if offset >= self._begun[partition].stop:
            del self._begun[partition]
        if offset >= self._fetches[partition][0]:
            del self._fetches[partition]

    def drop(self, partition: int) -> None:
        del self._fetches[partition], self._begun[partition]


@dataclass(frozen=True)
class Shares:
    """What some chunks decoded to. Chunk `i` has the events `bounds[i]` up to `bounds[i + 1]`."""

    events: pa.RecordBatch
    bounds: list[int]
    #: Of the chunks that have any.
    rejects: dict[int, pa.RecordBatch]
    filtered: list[int]

    @classmethod
    def of_one(cls, decoded: Decoded) -> "Shares":
        rejects = {0: decoded.rejects} if len(decoded.rejects) else {}
        return cls(decoded.events, [0, len(decoded.events)], rejects, [decoded.filtered])


class Joint:
    """Several chunks' records end to end, with their row numbers for positions."""

    def __init__(self, chunks: Sequence[Chunk]) -> None:
        parts = [chunk.records for chunk in chunks]
        self._counts = counts = np.array([len(part) for part in parts])
        self._bounds = offsets_of(counts)
        self._partitions = np.repeat([chunk.partition for chunk in chunks], counts)
        self._offsets = np.concatenate([part.positions for part in parts])
        shifts = np.repeat(offsets_of(np.array([part.data.size for part in parts]))[:-1], counts)
        metadata = [part.metadata for part in parts if part.metadata is not None]
        self.records = Records(
            pa.py_buffer(b"".join([part.data for part in parts])),
            np.concatenate([part.starts for part in parts]) + shifts,
            np.concatenate([part.ends for part in parts]) + shifts,
            np.arange(len(shifts)),
            concat(metadata) if metadata else None,
        )

    def shares(self, decoded: Decoded, *, shows_items: bool) -> Shares | None:
        """`None` if the chunks' outcomes cannot be told apart.

        A decoder counts filtered records only as a whole. They are those that gave no row, unless
        some were blank, or were batches.
        """
        events, rows = decoded.events, _positions(decoded.events)
        bounds, rejected = np.searchsorted(rows, self._bounds), _positions(decoded.rejects)
        owners = np.searchsorted(self._bounds, rejected, "right") - 1
        filtered = np.zeros_like(self._counts)
        if decoded.filtered:
            filtered = self._counts - np.diff(bounds) - np.bincount(owners, None, len(filtered))
            if not shows_items or ITEM in events.schema.names or filtered.sum() != decoded.filtered:
                return None
        if decoded.markers:
            return None
        if len(rows):
            events = with_column(events, SOURCE, as_arrow(self._partitions[rows]))
            events = with_column(events, POSITION, as_arrow(self._offsets[rows]))
        rejects = {}
        if len(rejected):
            placed = with_column(decoded.rejects, POSITION, as_arrow(self._offsets[rejected]))
            for owner in np.unique(owners).tolist():
                rejects[owner] = filter_rows(placed, owners == owner)
        return Shares(events, bounds.tolist(), rejects, filtered.tolist())


def _positions(rows: pa.RecordBatch) -> Int64s:
    return as_numpy(rows.column(POSITION)) if len(rows) else np.empty(0, np.int64)
