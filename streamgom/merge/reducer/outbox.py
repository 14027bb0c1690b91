"""The rows that wait for a file. A cut depends on which rows there are, not on their order."""

from collections.abc import Callable
from dataclasses import dataclass, field

import pyarrow as pa
import pyarrow.compute as pc

from streamgom.merge.packing import pack, unpack
from streamgom.merge.reducer.checkpoint import Blob
from streamgom.model.arrays import as_numpy, concat
from streamgom.model.events import BEFORE_ALL
from streamgom.model.stored import Fields

# These decide where files are cut, and so belong to the format's version.
_LOOK_EVERY_EVENTS = 1 << 18
_TYPICAL_ROW_BYTES = 256


@dataclass
class Outbox:
    file_rows: int
    file_bytes: int
    #: The shuffle offset of the latest cut.
    since: int = -1
    rows: int = 0
    weight: int = 0
    #: Events since the reducer last looked whether it is full.
    unlooked: int = 0
    #: When the oldest row came, in seconds of wall time. It only prompts a logged roll.
    filled_at: float | None = None
    #: The earliest `end` of its rows, while it has any.
    earliest_end: int = BEFORE_ALL
    _packed: list[Blob] = field(default_factory=list)
    _fresh: list[pa.RecordBatch] = field(default_factory=list)

    @property
    def full(self) -> bool:
        return self.rows >= self.file_rows or self.weight >= self.file_bytes

    @property
    def worth_a_look(self) -> bool:
        file_rows = min(self.file_rows, self.file_bytes // _TYPICAL_ROW_BYTES)
        return self.unlooked >= min(file_rows, _LOOK_EVERY_EVENTS)

    def age(self, now: float) -> float:
        """How long rows have been seen waiting. A clock that is set back makes them old too."""
        if self.filled_at is None and self.rows:
            self.filled_at = now
        return 0 if self.filled_at is None else abs(now - self.filled_at)

    def add(self, rows: pa.RecordBatch) -> None:
        earliest = int(as_numpy(rows.column("end")).min())
        self.earliest_end = min(earliest, self.earliest_end) if self.rows else earliest
        self._fresh.append(rows)
        self.rows += len(rows)
        self.weight += sum(map(weigh, rows.columns))

    def cut(self, offset: int, *, everything: bool) -> list[pa.Table]:
        """The rows of each file. Unless `everything` goes, less than a file's worth stays."""
        length = max(1, min(self.file_rows, self.rows * self.file_bytes // max(1, self.weight)))
        batches = self._take_all()
        self.since, self.filled_at = offset, None
        if not batches:
            return []
        rows = pa.Table.from_batches(batches)
        if len(rows) > length:
            rows = rows.sort_by([("start", "ascending"), ("id", "ascending")])
        files = [rows.slice(start, length) for start in range(0, len(rows), length)]
        if not everything and len(files[-1]) < length:
            # A copy, as a slice would keep the whole table in memory.
            self.add(pa.concat_batches(files.pop().to_batches()))
        return files

    def keep_only(self, kept: Callable[[pa.RecordBatch], pa.RecordBatch]) -> None:
        for rows in map(kept, self._take_all()):
            if len(rows):
                self.add(rows)

    def snapshot(self) -> tuple[dict[str, object], list[Blob]]:
        """Each row is packed, and so stored, once. Later checkpoints refer to the same blob."""
        if self._fresh:
            self._packed.append(Blob(pack({"rows": concat(self._fresh)})))
            self._fresh = []
        return STORED_OUTBOX.encode(self), list(self._packed)

    def restore(self, blobs: list[Blob]) -> None:
        self._packed = list(blobs)

    def _take_all(self) -> list[pa.RecordBatch]:
        batches = [unpack(blob.data)["rows"] for blob in self._packed] + self._fresh
        self._packed, self._fresh, self.rows, self.weight = [], [], 0, 0
        return batches


STORED_OUTBOX = Fields(
    Outbox,
    file_rows="file_rows",
    file_bytes="file_bytes",
    since="since",
    rows="rows",
    weight="weight",
    unlooked="unlooked",
    filled_at="filled_at",
    earliest_end="earliest_end",
)


def weigh(column: pa.Array) -> int:
    """About `nbytes`, but the same however the rows were batched."""
    kind = column.type
    if pa.types.is_struct(kind):
        return sum(map(weigh, column.flatten()))
    if pa.types.is_map(kind):
        return weigh(column.cast(pa.list_(pa.struct([kind.key_field, kind.item_field]))))
    if pa.types.is_nested(kind):
        return 4 * len(column) + weigh(column.flatten())
    if kind in (pa.string(), pa.binary(), pa.large_string(), pa.large_binary()):
        return 4 * len(column) + int(pc.sum(pc.binary_length(column)).as_py() or 0)
    return 0 if pa.types.is_null(kind) else len(column) * max(1, int(kind.bit_width) // 8)
