"""Corrections in a store that upserts. Each is journalled whole, and then carried out."""

from collections.abc import Collection

import pyarrow as pa

from streamgom.model.events import NEVER
from streamgom.model.stored import Format
from streamgom.sink import plain
from streamgom.sink.corrections import Mentions, StoreCorrector, identities
from streamgom.sink.corrector import NO_RESULTS, Erased
from streamgom.sink.upserting.contract import UpsertStore

CORRECTION_JOURNAL = Format(1)
JOURNAL = "correction-journal"


class UpsertCorrector(StoreCorrector):
    _store: UpsertStore

    def replace(self, removed: pa.Table, added: pa.Table) -> None:
        if len(removed) or len(added):
            with self._correction() as began:
                self._apply(identities(removed), added, began)

    def erase(
        self,
        keys: Collection[str],
        mentions: Collection[str] | None = None,
        dry_run: bool = False,
        at: int = NEVER,
    ) -> Erased:
        results = self._results_of(keys, at)
        wanted = Mentions(keys if mentions is None else mentions)
        if dry_run:
            return Erased(results, self._store.erase_rejected(wanted, dry_run))
        with self._correction() as began:
            self._apply(results, NO_RESULTS, began)
            self._store.erase_traces(keys, min(began, at))
            return Erased(results, self._store.erase_rejected(wanted, dry_run))

    def _apply(self, removed: pa.Table, added: pa.Table, began: int) -> None:
        self.metadata.save(JOURNAL, _pack(removed, added))
        self._check()
        self._store.correct(removed, added, began)
        self.metadata.delete(JOURNAL)

    def _finish(self, began: int) -> None:
        if (journal := self.metadata.load(JOURNAL)) is not None:
            removed, added = _unpack(journal, f"{self.address}: the record {JOURNAL}")
            self._store.correct(removed, added, began)
        # Also the parts of one that was not saved whole.
        self.metadata.delete(JOURNAL)


def _pack(*tables: pa.Table) -> bytes:
    """A version byte, and an Arrow IPC stream for each table."""
    packed, options = pa.BufferOutputStream(), pa.ipc.IpcWriteOptions(compression="lz4")
    packed.write(bytes([CORRECTION_JOURNAL.version]))
    for rows in tables:
        with pa.ipc.new_stream(packed, rows.schema, options=options) as stream:
            stream.write_batch(plain.one_batch(rows))
    return bytes(packed.getvalue())


def _unpack(journal: bytes, place: str) -> tuple[pa.Table, pa.Table]:
    source = pa.BufferReader(journal)
    CORRECTION_JOURNAL.check(source.read(1)[0], place)
    return pa.ipc.open_stream(source).read_all(), pa.ipc.open_stream(source).read_all()
