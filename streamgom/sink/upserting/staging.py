"""A run's rows wait on disk, so that a run that fails leaves the store as it was.

Publishing is not atomic, but it is idempotent, and the state that a next run goes on from is last.
"""

from contextlib import ExitStack, closing

import pyarrow as pa

from streamgom.errors import StateError
from streamgom.sink.base import Description
from streamgom.sink.corrections import Corrections
from streamgom.sink.corrector import NO_RESULTS
from streamgom.sink.description import DESTINATION
from streamgom.sink.runs import LAST_RUN, STATE_PREFIX, Mode, Run
from streamgom.sink.spool import Spool, SpooledStaging
from streamgom.sink.upserting.contract import BY_PLAIN_RUN, UpsertStore
from streamgom.sink.upserting.corrector import JOURNAL, UpsertCorrector


class UpsertStaging(SpooledStaging):
    def __init__(self, store: UpsertStore, description: Description, mode: Mode) -> None:
        super().__init__()
        self._store, self._description, self._mode = store, description, mode
        store.make_room(description, resetting=mode == "overwrite")
        self._spare_the_service()
        self.rejected_at = store.rejected_at
        self._kept: tuple[Run, bytes] | None = None
        with ExitStack() as stack:
            stack.callback(super().close)
            # Plain runs only add rows, which any number of them may do at once.
            self._check = stack.enter_context(store.lock()) if mode != "new" else lambda: None
            if mode == "append":
                self.previous = Run.last(store.metadata)
            self._open, self._rejected = (stack.enter_context(closing(Spool())) for _ in range(2))
            self._cleanup = stack.pop_all()

    def withdraw(self, rows: pa.Table) -> None:
        self.replace(rows, NO_RESULTS)

    def reject(self, rows: pa.RecordBatch) -> None:
        self._rejected.add(rows)

    def finish(self, run: Run, state: bytes | None, open_rows: pa.RecordBatch | None) -> None:
        self._spare_the_service()
        if self._rejected.nbytes:
            self._store.put_rejected(next(self._rejected.tables())[:0])  # makes their table
        if open_rows is not None:
            self._open.add(open_rows)
        self._kept = None if state is None else (run, state)

    def publish(self) -> None:
        store, metadata = self._store, self._store.metadata
        self._check()
        if self._mode == "overwrite":
            metadata.delete(LAST_RUN)
            metadata.delete(JOURNAL)
            store.reset(self._description)
            metadata.delete(BY_PLAIN_RUN)
        else:
            store.prepare(self._description)
        if self._final.nbytes and not self._kept:
            metadata.save(BY_PLAIN_RUN, DESTINATION.pack({}))
        if self._mode != "new":
            corrector = UpsertCorrector(store, self._description, self._check)
            corrector.recover()
            for removed, added in self._replacements:
                corrector.replace(removed, added)
        self._write_rows(floor=Corrections.of(metadata).time)
        if self._mode != "new":
            self._keep_state()

    def close(self) -> None:
        self._cleanup.close()

    def _write_rows(self, floor: int) -> None:
        """Unlike a reducer, a run is never stale, so it wins over every earlier correction."""
        store = self._store
        for rows in self._final.tables():
            store.upsert(rows, final=True, floor=floor)
        for rows in self._open.tables():
            store.upsert(rows, final=False, floor=floor)
        for rows in self._rejected.tables():
            store.put_rejected(rows)

    def _spare_the_service(self) -> None:
        if self._mode == "overwrite" and self._store.holds_a_service():
            raise StateError(
                f"{self._store.address} is a service's destination, and --overwrite would "
                "delete its results too; name another keyspace or table, or to start again stop "
                "the service and run DROP TABLE on the results' table"
            )

    def _keep_state(self) -> None:
        self._check()
        metadata = self._store.metadata
        stale = set(metadata.names(STATE_PREFIX))
        if self._kept:
            run, state = self._kept
            metadata.save(run.state_name, state)
            metadata.save(LAST_RUN, run.to_bytes())
            stale.discard(run.state_name)
        for name in stale:
            metadata.delete(name)
