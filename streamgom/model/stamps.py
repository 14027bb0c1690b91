"""The stamp: the Kafka header by which a replayed record is decoded, placed and deduplicated.

A stamp is `FIXED`, followed by the file's layout. In every epoch, each partition gets a `HOLD`, its
records in time order, and a `RELEASE` or an `END`, all with rising `(epoch, sequence)`. A task that
runs again writes the same stamps again, so whatever does not rise is a repeat.
"""

from dataclasses import dataclass
from enum import IntEnum

import numpy as np
import numpy.typing as npt
import pyarrow as pa
import pyarrow.compute as pc

from streamgom.model.arrays import as_numpy, text_offsets, valid_mask
from streamgom.model.events import Int64s, Mask
from streamgom.model.stored import Format

HEADER = "streamgom"
STAMP = Format(1)
FIXED = np.dtype(
    [
        ("version", "u1"),
        ("kind", "u1"),
        ("epoch", "<i8"),
        ("sequence", "<i8"),
        ("source", "<i8"),
        ("position", "<i8"),
    ]
)

#: The highest `(epoch, sequence)` that a partition has shown.
Mark = tuple[int, int]
START_MARK: Mark = (-1, -1)


class StampKind(IntEnum):
    DATA = 0
    #: An epoch has begun: none of its partitions is idle until that partition is released.
    HOLD = 1
    RELEASE = 2
    #: A release that also closes the open results, once every partition has brought it.
    END = 3
    #: These two are never written. They stand for no stamp, and for a damaged one.
    PLAIN = 254
    UNREADABLE = 255


@dataclass(frozen=True)
class Stamps:
    """A row a record. In a control record, `positions` holds the epoch's number of partitions."""

    kinds: npt.NDArray[np.uint8]
    epochs: Int64s
    sequences: Int64s
    sources: Int64s
    positions: Int64s
    #: Indices into `layouts` for `DATA`, otherwise -1.
    layout_codes: Int64s
    layouts: list[bytes]

    def fresh(self, mark: Mark) -> tuple[Mask, Mark]:
        """Which records are not repeats, and the partition's mark after them."""
        fresh = self.kinds > StampKind.END
        stamped = np.flatnonzero(~fresh)
        for rows in np.split(stamped, np.flatnonzero(np.diff(self.epochs[stamped])) + 1):
            if len(rows) == 0 or (epoch := int(self.epochs[rows[0]])) < mark[0]:
                continue
            before = mark[1] if epoch == mark[0] else -1
            highest = np.maximum.accumulate(np.concatenate([[before], self.sequences[rows]]))
            fresh[rows] = highest[1:] > highest[:-1]
            mark = (epoch, int(highest[-1]))
        return fresh, mark


def stamp(
    kind: StampKind,
    epoch: int,
    sequence: int,
    source: int = 0,
    position: int = 0,
    layout: bytes = b"",
) -> bytes:
    return (
        np.array((STAMP.version, kind, epoch, sequence, source, position), FIXED).tobytes() + layout
    )


def mark_of(header: bytes | None) -> Mark:
    """One record's place in its partition, or `START_MARK` if its header is no stamp of ours."""
    if header is None or len(header) < FIXED.itemsize or header[0] != STAMP.version:
        return START_MARK
    [fixed] = np.frombuffer(header, FIXED, 1)
    return int(fixed["epoch"]), int(fixed["sequence"])


def data_stamps(
    epoch: int, first_sequence: int, sources: Int64s, positions: Int64s
) -> npt.NDArray[np.uint8]:
    """The fixed part of consecutive records' stamps, a row of bytes each."""
    fixed = np.empty(len(positions), FIXED)
    fixed["version"], fixed["kind"], fixed["epoch"] = STAMP.version, StampKind.DATA, epoch
    fixed["sequence"] = np.arange(first_sequence, first_sequence + len(positions))
    fixed["source"], fixed["position"] = sources, positions
    return fixed.view(np.uint8).reshape(-1, FIXED.itemsize)


def parse_stamps(headers: pa.Array) -> Stamps:
    """Read a binary array of stamps, which is null where a record has none."""
    offsets, data = text_offsets(headers), headers.buffers()[2]
    whole = np.diff(offsets) >= FIXED.itemsize
    fixed = np.zeros(len(headers), FIXED)
    if whole.any():
        # Items one byte apart, so that indexing by offset copies each stamp in one move.
        count = data.size - FIXED.itemsize + 1
        opaque = np.dtype((np.void, FIXED.itemsize))
        windows = np.ndarray(count, opaque, data, strides=(1,))
        fixed = windows[np.where(whole, offsets[:-1], 0)].view(FIXED)
    versions = np.where(whole, fixed["version"], 0)
    # Text that another producer put under this header's name starts with a printable byte.
    newest = int(versions[versions < ord(" ")].max(initial=0))
    STAMP.check(newest, "a replayed record's stamp", "upgrade the consumers before the replayers")
    readable = (versions == STAMP.version) & (fixed["kind"] <= StampKind.END)
    kinds = np.where(readable, fixed["kind"], np.uint8(StampKind.UNREADABLE))
    kinds[~valid_mask(headers)] = StampKind.PLAIN
    epochs, sequences, sources, positions = (
        np.ascontiguousarray(fixed[name]) for name in ("epoch", "sequence", "source", "position")
    )
    codes, layouts = _layouts(headers, kinds == StampKind.DATA)
    return Stamps(kinds, epochs, sequences, sources, positions, codes, layouts)


def _layouts(headers: pa.Array, is_data: Mask) -> tuple[Int64s, list[bytes]]:
    encoded = pc.binary_slice(headers, FIXED.itemsize, 2**31 - 1).dictionary_encode("encode")
    codes = as_numpy(encoded.indices)
    used = np.flatnonzero(np.bincount(codes[is_data], minlength=len(encoded.dictionary)))
    renumbered = np.where(is_data, np.searchsorted(used, codes), -1)
    return renumbered, [encoded.dictionary[code].as_py() for code in used.tolist()]
