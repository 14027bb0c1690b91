"""Reads a Parquet file's row groups. Text stays in the dictionaries that it was stored in."""

from collections.abc import Callable, Iterator, Sequence

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from streamgom.model.arrays import as_arrow, as_numpy, valid_mask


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
    """Dictionaries are laid end to end. Arrow would hash each entry, to keep it only once."""
    if column.num_chunks == 1:
        return column.chunk(0)
    if not pa.types.is_dictionary(column.type) or column.type.index_type != pa.int32():
        return column.combine_chunks()
    codes, row, entries = np.empty(len(column), np.int32), 0, 0
    for chunk in column.chunks:
        np.add(as_numpy(chunk.indices), entries, out=codes[row : row + len(chunk)])
        row, entries = row + len(chunk), entries + len(chunk.dictionary)
    valid = np.concatenate(list(map(valid_mask, column.chunks))) if column.null_count else None
    values = pa.concat_arrays([chunk.dictionary for chunk in column.chunks])
    return pa.DictionaryArray.from_arrays(as_arrow(codes, valid), values, safe=False)
