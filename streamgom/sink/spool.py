"""Staging for destinations that cannot hide what they are sent: rows wait in a temporary file."""

from collections.abc import Iterator

import pyarrow as pa

from streamgom.sink.base import WriteOnlySink
from streamgom.sink.corrections import gone
from streamgom.sink.runs import Staging
from streamgom.sources.spill import SpillFile

_ROWS_AT_ONCE = 32_768


class Spool(SpillFile):
    """Rows on disk, which come back in parts of a bounded size."""

    def __init__(self) -> None:
        super().__init__(None, "make room, or set TMPDIR", compress=True)

    def add(self, rows: pa.RecordBatch) -> None:
        for first in range(0, len(rows), _ROWS_AT_ONCE):
            self.write(rows.slice(first, _ROWS_AT_ONCE))

    def tables(self) -> Iterator[pa.Table]:
        return (pa.Table.from_batches([rows]) for rows in self.batches())


class SpooledStaging(Staging):
    def __init__(self) -> None:
        self._final = Spool()
        self._replacements: list[tuple[pa.Table, pa.Table]] = []

    def write(self, rows: pa.RecordBatch) -> None:
        self._final.add(rows)

    def replace(self, removed: pa.Table, added: pa.Table) -> None:
        self._replacements.append((removed, added))

    def close(self) -> None:
        self._final.close()


class WriteOnlyStaging(SpooledStaging):
    """It has no place for open results, rejected records or a state."""

    def __init__(self, sink: WriteOnlySink) -> None:
        super().__init__()
        self._sink = sink

    def publish(self) -> None:
        for removed, added in self._replacements:
            replace_in(self._sink, removed, added)
        for number, rows in enumerate(self._final.tables()):
            self._sink.put(f"run-{number}", rows)


def replace_in(sink: WriteOnlySink, removed: pa.Table, added: pa.Table) -> None:
    """New rows go last, so that they are what a topic that is compacted by key keeps."""
    sink.retract(gone(removed, added))
    if len(added):
        sink.put("correction", added)
