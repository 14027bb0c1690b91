"""Reads a Parquet file's row groups. Text stays in the dictionaries that it was stored in."""

from collections.abc import Callable, Iterator, Sequence

import pyarrow as pa
import pyarrow.parquet as pq

from streamgom.model.coding import CODED, join_coded


class RowGroups:
    """Thread-safe, as each read opens the file anew."""

    def __init__(self, connect: Callable[[], pa.NativeFile]) -> None:
        self._connect = connect
        with pq.ParquetFile(connect()) as whole:
            self._metadata, self.schema = whole.metadata, whole.schema_arrow
        self.rows: int = self._metadata.num_rows
        self._texts = [f.name for f in self.schema if f.type in (pa.string(), pa.large_string())]

    def neighbours(self, most_rows: int, most_bytes: int) -> Iterator[tuple[list[int], int]]:
        """The groups' numbers, in runs within these limits or else alone, and each run's rows."""
        numbers: list[int] = []
        rows = size = 0
        for number in range(self._metadata.num_row_groups):
            group = self._metadata.row_group(number)
            fits = rows + group.num_rows <= most_rows and size + group.total_byte_size <= most_bytes
            if numbers and not fits:
                yield numbers, rows
                numbers, rows, size = [], 0, 0
            numbers.append(number)
            rows, size = rows + group.num_rows, size + group.total_byte_size
        if numbers:
            yield numbers, rows

    def read(self, names: Sequence[str], numbers: list[int]) -> pa.RecordBatch:
        table = self._file().read_row_groups(numbers, list(names), use_threads=False)
        return pa.record_batch(list(map(_joined, table.columns)), table.schema.names)

    def batches(
        self, names: Sequence[str], rows: int, numbers: list[int] | None = None
    ) -> Iterator[pa.RecordBatch]:
        yield from self._file().iter_batches(rows, numbers, list(names), use_threads=False)

    def _file(self) -> pq.ParquetFile:
        return pq.ParquetFile(
            self._connect(), metadata=self._metadata, read_dictionary=self._texts, pre_buffer=False
        )


def _joined(column: pa.ChunkedArray) -> pa.Array:
    if column.num_chunks == 1:
        return column.chunk(0)
    return join_coded(column.chunks) if column.type == CODED else column.combine_chunks()
