"""Records that `replay` stamped: repeats are dropped, and the rest decoded as in their files."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace

import numpy as np
import pyarrow as pa

from streamgom.consumers.progress import Progress
from streamgom.model.arrays import as_arrow, as_numpy, concat, null_batch, take_rows, with_column
from streamgom.model.events import POSITION, SOURCE, Int64s, Mask
from streamgom.model.field_counts import FieldCounts
from streamgom.model.records import REJECTS, Decoded, Records
from streamgom.model.stamps import StampKind, Stamps
from streamgom.shuffle.bodies import OFFSET


@dataclass(frozen=True)
class Stamped:
    """Some fetched records, by row number, with the stamps of the whole fetch."""

    records: Records
    stamps: Stamps
    rows: Int64s

    def cut_after_ends(self) -> Iterator["Stamped"]:
        ends = np.flatnonzero(self.stamps.kinds[self.rows] == StampKind.END)
        for rows in np.split(self.rows, ends + 1):
            yield replace(self, rows=rows)

    @property
    def end_offset(self) -> int | None:
        """The offset of its end mark, if it has one."""
        if len(self.rows) and self.stamps.kinds[self.rows[-1]] == StampKind.END:
            return int(self.records.positions[self.rows[-1]])
        return None

    def follow_epochs(self, progress: Progress) -> Progress:
        stamps, kinds = self.stamps, self.stamps.kinds[self.rows]
        for row in self.rows[kinds <= StampKind.END][-1:].tolist():
            mark = int(stamps.epochs[row]), int(stamps.sequences[row])
            progress = replace(progress, mark=mark, eventless=False)
        for row in self.rows[(kinds >= StampKind.HOLD) & (kinds <= StampKind.END)].tolist():
            progress = replace(progress, epoch_partitions=int(stamps.positions[row]))
            if stamps.kinds[row] != StampKind.HOLD:
                progress = replace(progress, released=int(stamps.epochs[row]))
        if len(kinds):
            progress = replace(
                progress, epoch_done=int(kinds[-1]) in (StampKind.RELEASE, StampKind.END)
            )
        return progress

    def decode(
        self, partition: int, decode: Callable[[bytes | None, Records, int], Decoded]
    ) -> Decoded:
        """Events in the order of their offsets, which are their positions until `place`."""
        kinds, codes = self.stamps.kinds[self.rows], self.stamps.layout_codes[self.rows]
        parts = [
            decode(self.stamps.layouts[code], self._only(codes == code), partition)
            for code in np.flatnonzero(np.bincount(codes[codes >= 0])).tolist()
        ]
        if (kinds == StampKind.PLAIN).any():
            parts.append(decode(None, self._only(kinds == StampKind.PLAIN), partition))
        rejects = concat([self._damaged(), *(part.rejects for part in parts)])
        batches = [part.events for part in parts if len(part.events)]
        events = concat(batches) if batches else null_batch(pa.schema([]))
        if len(batches) > 1:
            ranking = np.argsort(as_numpy(events.column(POSITION)), kind="stable")
            events = take_rows(events, as_arrow(ranking))
        filtered = sum(part.filtered for part in parts)
        counts = sum((part.counts for part in parts), FieldCounts())
        markers = [part.markers for part in parts if part.markers]
        return Decoded(
            events,
            rejects,
            filtered,
            len(self.rows),
            counts=counts,
            markers=concat(markers) if markers else None,
        )

    def place(self, events: pa.RecordBatch) -> pa.RecordBatch:
        """Give replayed events their file's source and position, so that ties go by file order."""
        if not len(events):
            return events
        offsets = events.column(POSITION)
        rows = np.searchsorted(self.records.positions, as_numpy(offsets))
        replayed = self.stamps.kinds[rows] == StampKind.DATA
        for name, stamped in ((SOURCE, self.stamps.sources), (POSITION, self.stamps.positions)):
            values = np.where(replayed, stamped[rows], as_numpy(events.column(name)))
            events = with_column(events, name, as_arrow(values))
        return events.append_column(OFFSET, offsets)

    def _only(self, chosen: Mask) -> Records:
        return self.records.take(self.rows[chosen])

    def _damaged(self) -> pa.RecordBatch:
        damaged = self._only(self.stamps.kinds[self.rows] == StampKind.UNREADABLE)
        rejects = [
            {
                "position": damaged.positions[n],
                "reason": "its `streamgom` header is not a stamp of `streamgom replay`",
                "record": damaged.data[damaged.starts[n] : damaged.ends[n]].to_pybytes(),
            }
            for n in range(len(damaged))
        ]
        return pa.RecordBatch.from_pylist(rejects, REJECTS) if rejects else null_batch(REJECTS)
