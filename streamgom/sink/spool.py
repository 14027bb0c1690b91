"""Staging for destinations that cannot hide what they are sent: rows wait in a temporary file."""

import tempfile
from collections.abc import Iterator
from contextlib import contextmanager

import pyarrow as pa

from streamgom.errors import UnavailableError
from streamgom.sink.base import Run, Sink, Staging

_ROWS_AT_ONCE = 32_768


class Spool:
    """Batches of one schema, on disk."""

    def __init__(self) -> None:
        with _on_disk():
            self._file = tempfile.TemporaryFile(buffering=0)  # noqa: SIM115
        self._writer: pa.ipc.RecordBatchStreamWriter | None = None

    def add(self, rows: pa.RecordBatch) -> None:
        if not len(rows):
            return
        with _on_disk():
            if self._writer is None:
                options = pa.ipc.IpcWriteOptions(compression="lz4", use_threads=False)
                self._writer = pa.ipc.new_stream(self._file, rows.schema, options=options)
            self._writer.write_table(pa.Table.from_batches([rows]), _ROWS_AT_ONCE)

    def drain(self) -> Iterator[pa.Table]:
        if self._writer is not None:
            self._file.seek(0)
            for rows in pa.ipc.open_stream(self._file):
                yield pa.Table.from_batches([rows])

    def close(self) -> None:
        self._file.close()


class SinkStaging(Staging):
    """For a sink that keeps only final results."""

    def __init__(self, sink: Sink) -> None:
        self._sink = sink
        self._rows = Spool()

    def write(self, rows: pa.RecordBatch) -> None:
        self._rows.add(rows)

    def reject(self, rows: pa.RecordBatch) -> None:
        """It has no place for them. The run's summary still counts them."""

    def finish(self, run: Run, state: bytes | None, open_rows: pa.RecordBatch | None) -> None:
        """It has no place for these either."""

    def publish(self) -> None:
        for number, rows in enumerate(self._rows.drain()):
            self._sink.put(f"run-{number}", rows)

    def close(self) -> None:
        self._rows.close()


@contextmanager
def _on_disk() -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise UnavailableError(
            f"{tempfile.gettempdir()}: cannot hold the results until the run ends: "
            f"{error.strerror or error}; make room, or set TMPDIR"
        ) from error
