"""Keeps a store that upserts free of rows that no later run would write again.

With more input, a run gives some results other ids. So it takes back the last run's open rows whose
ids are gone, and all that a killed run was about to write. A store of files needs none of this: it
replaces whole files, and publishes all of a run or nothing.
"""

import secrets

import pyarrow as pa
import pyarrow.compute as pc

from streamgom.merge.packing import pack, unpack
from streamgom.model.erasures import Erasures
from streamgom.model.stored import Format
from streamgom.shuffle.frames import frame, unframe
from streamgom.sink.corrector import IDENTITY
from streamgom.sink.metadata import Metadata
from streamgom.sink.output import Output
from streamgom.sink.spool import Spool

ATTEMPT = Format(1)
_PREFIX = "attempt-"


class Attempts:
    """The runs that go on from one state. Each records its rows before it publishes them."""

    def __init__(self, output: Output, state_id: str) -> None:
        self._output, self._prefix = output, f"{_PREFIX}{state_id}-"
        self._rows = Spool()

    def begin(self, last_open_rows: pa.RecordBatch) -> None:
        output, self._gone = self._output, last_open_rows
        for name in output.metadata.names(self._prefix):
            if rows := _load(output.metadata, name):
                output.replace(pa.table(rows), pa.table(last_open_rows[:0]))
        output.watchers.append(self._written)

    def replaced(self, removed: pa.RecordBatch, added: pa.RecordBatch) -> None:
        self._written(_without(added, removed))

    def end(self, open_rows: pa.RecordBatch) -> None:
        output = self._output
        self._written(open_rows)
        output.withdraw(pa.table(self._gone))
        for rows in self._rows.batches():
            _save(output.metadata, self._prefix, rows)
        output.obsolete += output.metadata.names(_PREFIX)

    def _written(self, rows: pa.RecordBatch) -> None:
        self._gone = _without(self._gone, rows)
        self._rows.add(rows.select(IDENTITY.names))

    def close(self) -> None:
        self._rows.close()


def erase_from_attempts(metadata: Metadata, erasures: Erasures) -> None:
    for name in metadata.names(_PREFIX):
        if (rows := _load(metadata, name)) and len(left := erasures.drop_rows(rows)) < len(rows):
            _save(metadata, f"{name.rpartition('-')[0]}-", left)
            metadata.delete(name)


def _without(rows: pa.RecordBatch, others: pa.RecordBatch) -> pa.RecordBatch:
    return rows.filter(pc.invert(pc.is_in(rows["id"], others["id"])))


def _save(metadata: Metadata, prefix: str, rows: pa.RecordBatch) -> None:
    stored = frame(ATTEMPT, {"kind": "attempt"}, pack({"rows": rows}))
    metadata.save(prefix + secrets.token_hex(8), stored)


def _load(metadata: Metadata, name: str) -> pa.RecordBatch | None:
    if (stored := metadata.load(name)) is None:  # killed while it was being saved
        return None
    return unpack(unframe(ATTEMPT, stored, f"{metadata.place}: the record {name}")[1])["rows"]
