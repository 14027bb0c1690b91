"""JSON records that share a line or an array, taken apart."""

from dataclasses import dataclass, replace

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from streamgom.formats.scan._scan import Scanner
from streamgom.model.arrays import as_arrow, as_numpy, offsets_of, texts_of
from streamgom.model.events import POSITION, Int64s
from streamgom.model.records import ITEM, ITEM_TEXT, Decoded, Records

#: An item is given its resource only if that is at most this many times its size.
MOST_RESOURCE_RATIO = 100


@dataclass(frozen=True)
class Unbatched:
    """Some records, with each batch among them replaced by its items."""

    #: An item's position is that of its first byte.
    records: Records
    #: For each, the number of the record that it was in, and its own number there or else 0.
    parents: Int64s
    numbers: Int64s

    def numbered(self) -> Records:
        """The records with their numbers for positions, which `place` then replaces."""
        return replace(self.records, positions=np.arange(len(self.records)))

    def place(self, decoded: Decoded, whole: Records, in_file: bool, items: bool) -> Decoded:
        """What `numbered` decoded to, as the outcome of the `whole` records."""
        positions = self.records.positions if in_file else whole.positions[self.parents]

        def placed(batch: pa.RecordBatch) -> pa.RecordBatch:
            rows = as_numpy(batch[POSITION])
            columns = dict(zip(batch.schema.names, batch.columns, strict=True))
            columns[POSITION] = as_arrow(positions[rows])
            if batch is decoded.rejects:
                columns["line"] = as_arrow(self.parents[rows])
            if items:
                columns[ITEM] = as_arrow(self.numbers[rows])
            if items and batch is decoded.events:
                starts, ends = self.records.starts[rows], self.records.ends[rows]
                columns[ITEM_TEXT] = texts_of(self.records.data, starts, ends).cast(pa.binary())
            return pa.record_batch(columns)

        events, rejects = placed(decoded.events), placed(decoded.rejects)
        return replace(decoded, events=events, rejects=rejects, lines=len(whole))


def unbatch(scanner: Scanner, records: Records, suspects: Int64s | None = None) -> Unbatched | None:
    """`None` if there is no batch among the records, or among those with these numbers."""
    rows = np.arange(len(records)) if suspects is None else suspects
    if not len(rows):
        return None
    items = scanner.find_batched(records.data, records.starts[rows], records.ends[rows])
    if not len(items):
        return None
    items = np.column_stack([items[:, :4], rows[items[:, 4]]])
    is_batch = np.zeros(len(records), bool)
    is_batch[items[:, 4]] = True
    others = np.flatnonzero(~is_batch)
    whole = [records.starts[others], records.ends[others], others * 0, others * 0, others]
    items = np.concatenate([items[items[:, 0] < items[:, 1]], np.column_stack(whole)])
    items = items[np.argsort(items[:, 4], kind="stable")]
    parents = items[:, 4]
    positions = records.positions[parents] + items[:, 0] - records.starts[parents]
    numbers = (np.arange(len(items)) - np.searchsorted(parents, parents) + 1) * is_batch[parents]
    found = as_records(records.data, items, positions)
    if records.metadata is not None:
        found = replace(found, metadata=records.take(parents).metadata)
    return Unbatched(found, parents, numbers)


def as_records(data: pa.Buffer, items: Int64s, positions: Int64s) -> Records:
    """An item that has a resource gets it as its first member, so that it decodes alone."""
    starts, ends, resource_starts, resource_ends = (items[:, n].copy() for n in range(4))
    sizes = resource_ends - resource_starts
    is_object = np.frombuffer(data, np.uint8).take(starts, mode="clip") == ord("{")
    given = (sizes > 0) & (sizes <= MOST_RESOURCE_RATIO * (ends - starts)) & is_object
    if not given.any():
        return Records(data, starts, ends, positions)
    parts = [
        texts_of(data, starts, starts + given),
        texts_of(data, resource_starts, resource_starts + sizes * given),
        texts_of(pa.py_buffer(b","), starts * 0, given.astype(np.int64)),
        texts_of(data, starts + given, ends),
    ]
    joined = pc.binary_join_element_wise(*parts, pa.scalar(b"", pa.large_binary()))
    bounds = offsets_of(as_numpy(pc.binary_length(joined)))
    return Records(joined.buffers()[2], bounds[:-1], bounds[1:], positions)
