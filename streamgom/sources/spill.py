"""Arrow batches that wait on disk, because they do not fit in memory."""

import mmap
import os
import tempfile
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import IO

import pyarrow as pa

from streamgom.errors import UnavailableError

_READ_OPTIONS = pa.ipc.IpcReadOptions(use_threads=False)


@dataclass(frozen=True)
class Spilled:
    """A batch's place in its file."""

    offset: int
    length: int


class SpillFile:
    """Thread-safe. It is made at the first write and has no name, so not even a kill leaves it."""

    def __init__(self, folder: Path | None, cure: str, *, compress: bool = False) -> None:
        """`cure` tells the user how to name another folder."""
        self._folder, self._cure = folder or Path(tempfile.gettempdir()), cure
        if not self._folder.is_dir():
            raise self._cannot_spill("there is no such folder")
        codec = "lz4" if compress else None
        self._options = pa.ipc.IpcWriteOptions(compression=codec, use_threads=False)
        self._lock = threading.Lock()
        self._file: IO[bytes] | None = None
        self._places: list[Spilled] = []
        self.nbytes = 0

    def write(self, batch: pa.RecordBatch) -> Spilled:
        encoded = pa.BufferOutputStream()
        with pa.ipc.new_stream(encoded, batch.schema, options=self._options) as stream:
            stream.write_batch(batch)
        data = memoryview(encoded.getvalue())
        with self._explaining():
            with self._lock:
                self._file = self._file or tempfile.TemporaryFile(dir=self._folder)  # noqa: SIM115
                place = Spilled(self.nbytes, len(data))
                self._places.append(place)
                self.nbytes += len(data)
            done = 0
            while done < place.length:
                done += os.pwrite(self._descriptor, data[done:], place.offset + done)
        return place

    def read(self, place: Spilled) -> pa.RecordBatch:
        data, done = pa.allocate_buffer(place.length), 0
        with self._explaining():
            while done < place.length:
                done += os.preadv(self._descriptor, [memoryview(data)[done:]], place.offset + done)
        return _decode(data)

    def batches(self) -> Iterator[pa.RecordBatch]:
        """One at a time, in the order of their writing."""
        return map(self.read, self._places)

    def mapped(self) -> tuple[list[pa.RecordBatch], mmap.mmap]:
        """All at once, as views of the map. They stay valid when the file is closed."""
        pages = mmap.mmap(self._descriptor, 0, access=mmap.ACCESS_READ)
        data = pa.py_buffer(pages)
        return [_decode(data.slice(at.offset, at.length)) for at in self._places], pages

    def close(self) -> None:
        with self._lock:
            if self._file is not None:
                self._file.close()

    @property
    def _descriptor(self) -> int:
        assert self._file is not None, "nothing has been written"
        return self._file.fileno()

    @contextmanager
    def _explaining(self) -> Iterator[None]:
        try:
            yield
        except OSError as error:
            raise self._cannot_spill(error.strerror) from error

    def _cannot_spill(self, cause: str | None) -> UnavailableError:
        return UnavailableError(f"cannot spill to {self._folder}: {cause}; {self._cure}")


def _decode(data: pa.Buffer) -> pa.RecordBatch:
    return pa.ipc.open_stream(data, options=_READ_OPTIONS).read_next_batch()
