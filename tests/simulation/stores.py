"""A store in memory for each contract. tests/sink/test_fakes.py holds them to the contract suite.

`fault` is called before and after every effect, and may raise.
"""

import threading
from contextlib import contextmanager

import pyarrow as pa

from streamgom.config.sink import SinkSettings
from streamgom.model.events import BEFORE_ALL, NEVER
from streamgom.model.times import DAY
from streamgom.sink.address import Address
from streamgom.sink.description import refuse_differences
from streamgom.sink.lease import busy
from streamgom.sink.metadata import Metadata
from streamgom.sink.publishing.contract import FileStore, Transaction
from streamgom.sink.selection import Found
from streamgom.sink.upserting.contract import UpsertStore


class Records(Metadata):
    def __init__(self, store):
        self.place, self.records, self._store = store.address.name, {}, store

    def save(self, name, data):
        with self._store.effect():
            self.records[name] = bytes(data)

    def load(self, name):
        self._store.fault()
        return self.records.get(name)

    def names(self, prefix):
        self._store.fault()
        return sorted(name for name in list(self.records) if name.startswith(prefix))

    def delete(self, name):
        with self._store.effect():
            self.records.pop(name, None)


class InMemory:
    def __init__(self, name, kind="memory"):
        self.address, self.description = Address(kind, name), None
        self.metadata = Records(self)
        self._locked = threading.Lock()

    def fault(self):
        pass

    @contextmanager
    def effect(self):
        self.fault()
        yield
        self.fault()

    def describe(self):
        return self.description

    def prepare(self, description):
        self.description = self.description or description
        refuse_differences(self.address, self.description.differences(description))

    @contextmanager
    def lock(self):
        if not self._locked.acquire(blocking=False):
            raise busy(self.address)
        try:
            yield lambda: None
        finally:
            self._locked.release()

    @property
    def corrected(self):
        return any(name.startswith(("corrections", "erased-")) for name in self.metadata.records)


class MemoryTable(InMemory, UpsertStore):
    def __init__(self, *address):
        super().__init__(*address)
        #: For each id, the rank of the write that stays, whether it is final, and its row or None.
        self.cells = {}
        #: When each key was erased.
        self._erased = {}

    def read(self, description, selection):
        self.fault()
        cells = list(self.cells.values())
        rows = [row for _, final, row in cells if row and (final or not selection.final_only)]
        yield Found(pa.RecordBatch.from_pylist(rows, description.schema))

    def upsert(self, rows, *, final, floor):
        starts = rows["start"].cast(pa.int64()).to_pylist()
        for start, row in zip(starts, rows.to_pylist(), strict=True):
            self.fault()
            if max(start, floor + 1) > self._erased.get(row["key"], BEFORE_ALL):
                rank = floor, 2, row.get("events") or 0, row["end"], final
                self._write(row["id"], rank, final, row)

    def correct(self, removed, added, time):
        for gone in removed["id"].to_pylist():
            with self.effect():
                self._write(gone, (time, 0), True, None)
        for row in added.to_pylist():
            with self.effect():
                self._write(row["id"], (time, 1), True, row)

    def erase_traces(self, keys, time):
        with self.effect():
            self._erased |= dict.fromkeys(keys, time)

    def reset(self, description):
        self.cells, self._erased, self.description = {}, {}, description

    def _write(self, result, rank, final, row):
        if result not in self.cells or rank > self.cells[result][0]:
            self.cells[result] = rank, final, row


class MemoryFolder(InMemory, FileStore):
    def __init__(self, *address):
        super().__init__(*address)
        self.settings, self.rejected, self.tables = SinkSettings(), Records(self), {}

    def files(self, since=BEFORE_ALL, until=NEVER):
        self.fault()
        return sorted(f for f in list(self.tables) if since // DAY <= f.day <= (until - 1) // DAY)

    def read_file(self, file, description, selection):
        self.fault()
        return iter(self.tables[file].to_batches())

    def create_file(self, file, rows, layout):
        with self.effect():
            self.tables.setdefault(file, rows)

    def delete_file(self, file):
        with self.effect():
            self.tables.pop(file, None)

    def transaction(self, check, description=None):
        return _Transaction(self, description)


class _Transaction(Transaction):
    """What is staged is its own name."""

    def __init__(self, folder, description):
        self._folder, self._description = folder, description

    def stage_rows(self, rows, layout):
        return rows

    def stage_bytes(self, data):
        return data

    def commit(self, commit):
        folder = self._folder
        with folder.effect():
            folder.description = self._description or folder.description
            for held, changes in (
                (folder.tables, commit.files),
                (folder.rejected.records, commit.rejected),
                (folder.metadata.records, commit.metadata),
            ):
                held |= changes
                for name in [name for name, value in changes.items() if value is None]:
                    del held[name]

    def close(self):
        pass
