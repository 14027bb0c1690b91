"""Where segments wait between reading and merging: in memory up to a budget, then on disk."""

import os
import tempfile
import threading
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pyarrow as pa

from streamgom.errors import UnavailableError
from streamgom.model.events import TIME, Int64s
from streamgom.model.lists import Lists

#: One event's time is sampled for about this share of the budget.
SAMPLES_IN_BUDGET = 4096


@dataclass(frozen=True)
class Ticket:
    """Stands for a shelved segment, and tells when its events happened."""

    number: int
    first: int
    last: int
    nbytes: int
    sampled_times: Int64s


@dataclass(frozen=True)
class _Spilled:
    offset: int
    length: int


class Shelf:
    """Thread-safe. The spill file has no name, so not even a kill leaves it behind."""

    def __init__(self, budget: int, folder: Path | None = None) -> None:
        self._budget, self._folder = budget, folder or Path(tempfile.gettempdir())
        if not self._folder.is_dir():
            raise self._cannot_spill("there is no such folder")
        self._lock = threading.Lock()
        self._held: dict[int, Lists | _Spilled] = {}
        self._count = self._in_memory = 0
        self._file: pa.NativeFile | None = None
        self._descriptor = -1
        self.spilled_bytes = 0

    def put(self, segment: Lists) -> Ticket:
        """Keep a segment that holds only its own rows."""
        nbytes = segment.nbytes
        with self._lock:
            number, self._count = self._count, self._count + 1
            fits = self._in_memory + nbytes <= self._budget
            self._in_memory += nbytes if fits else 0
        self._held[number] = segment if fits else self._spill(segment)

        times = segment.numbers(TIME)
        samples = min(len(times), 1 + nbytes * SAMPLES_IN_BUDGET // self._budget)
        sampled = times[np.linspace(0, len(times) - 1, samples, dtype=np.int64)]
        return Ticket(number, int(times.min()), int(times.max()), nbytes, sampled)

    def take(self, ticket: Ticket) -> Lists:
        held = self._held.pop(ticket.number)
        if isinstance(held, _Spilled):
            assert self._file is not None
            data = self._file.get_stream(held.offset, held.length).read_buffer(held.length)
            return Lists.from_arrow(pa.ipc.open_stream(data).read_next_batch())
        with self._lock:
            self._in_memory -= ticket.nbytes
        return held

    def close(self) -> None:
        with self._lock:
            if self._file is not None:
                self._file.close()
                os.close(self._descriptor)

    def _spill(self, segment: Lists) -> _Spilled:
        batch, encoded = segment.to_arrow(), pa.BufferOutputStream()
        with pa.ipc.new_stream(encoded, batch.schema) as writer:
            writer.write_batch(batch)
        data = memoryview(encoded.getvalue())
        try:
            with self._lock:
                if self._file is None:
                    self._descriptor, path = tempfile.mkstemp(prefix="streamgom-", dir=self._folder)
                    self._file = pa.OSFile(path)
                    Path(path).unlink()
                spilled = _Spilled(self.spilled_bytes, len(data))
                self.spilled_bytes += len(data)
            written = 0
            while written < len(data):
                written += os.pwrite(self._descriptor, data[written:], spilled.offset + written)
        except OSError as error:
            raise self._cannot_spill(error.strerror) from error
        return spilled

    def _cannot_spill(self, cause: str | None) -> UnavailableError:
        return UnavailableError(
            f"cannot spill to {self._folder}: {cause}; name another folder with --spill"
        )
