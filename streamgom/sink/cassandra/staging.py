"""A run's rows wait on disk, so that a run that fails leaves the keyspace as it was.

Publishing is not atomic, but it is idempotent, and the state that a next run goes on from is last.
"""

from contextlib import ExitStack, closing

import pyarrow as pa

from streamgom.errors import StateError
from streamgom.sink.base import Description, Mode, Run, Staging
from streamgom.sink.cassandra.keyspace import BY_PLAIN_RUN, BY_SERVICE, Keyspace
from streamgom.sink.description import pack
from streamgom.sink.lease import Lease
from streamgom.sink.spool import Spool


class KeyspaceStaging(Staging):
    def __init__(self, keyspace: Keyspace, description: Description, mode: Mode) -> None:
        self._keyspace, self._description = keyspace, description
        self._replacing = mode == "overwrite"
        self._lookups = keyspace.create(description, self._replacing)
        self._spare_the_service()
        self.rejected_at = f"the table {keyspace.tables.keyspace}.{keyspace.tables.rejected.name}"
        self._kept: tuple[Run, bytes] | None = None
        self._has_rows = self._has_rejects = False
        self._lease: Lease | None = None
        with ExitStack() as stack:
            # Plain runs only add rows, which any number of them may do at once.
            if mode != "new":
                self._lease = Lease(keyspace)
                stack.callback(self._lease.release)
            if mode == "append":
                self.previous = Run.last(keyspace)
            self._final, self._open, self._rejected = (
                stack.enter_context(closing(Spool())) for _ in range(3)
            )
            self._cleanup = stack.pop_all()

    def write(self, rows: pa.RecordBatch) -> None:
        self._has_rows = True
        self._final.add(rows)

    def reject(self, rows: pa.RecordBatch) -> None:
        self._has_rejects = True
        self._rejected.add(rows)

    def finish(self, run: Run, state: bytes | None, open_rows: pa.RecordBatch | None) -> None:
        self._spare_the_service()
        if self._has_rejects:
            self._keyspace.migrator.ensure([self._keyspace.tables.rejected])
        if open_rows is not None:
            self._open.add(open_rows)
        self._kept = None if state is None else (run, state)

    def publish(self) -> None:
        keyspace = self._keyspace
        if self._lease:
            self._lease.check()
        if self._replacing:
            keyspace.delete(Run.NOTE)
            keyspace.migrator.empty(keyspace.tables)
            keyspace.delete(BY_PLAIN_RUN)
        keyspace.claim(self._description, self._lookups, self._replacing)
        if self._has_rows and not self._kept:
            keyspace.save(BY_PLAIN_RUN, pack({}))
        sink = keyspace.writer()
        for rows in self._final.drain():
            sink.put("run", rows)
        for rows in self._open.drain():
            sink.put_open(rows)
        for rows in self._rejected.drain():
            sink.put_rejected(rows)
        if self._lease:
            self._keep_state(self._lease)

    def close(self) -> None:
        self._cleanup.close()

    def _spare_the_service(self) -> None:
        if self._replacing and self._keyspace.load(BY_SERVICE) is not None:
            raise StateError(
                f"{self._keyspace.address} is a service's destination, and --overwrite would "
                "delete its results too; name another keyspace or table, or to start again stop "
                f"the service and run DROP TABLE {self._keyspace.tables.main}"
            )

    def _keep_state(self, lease: Lease) -> None:
        lease.check()
        stale = set(self._keyspace.names("state-"))
        if self._kept:
            run, state = self._kept
            self._keyspace.save(run.state_note, state)
            self._keyspace.save(Run.NOTE, run.to_bytes())
            stale.discard(run.state_note)
        for name in stale:
            self._keyspace.delete(name)
