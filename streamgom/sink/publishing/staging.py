"""A run's files are staged as they fill, and one commit publishes them all."""

from collections import deque
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import ExitStack, closing

import orjson
import pyarrow as pa
import pyarrow.compute as pc

from streamgom.config.base import core_count
from streamgom.errors import StateError
from streamgom.model.advice import rebuild_command
from streamgom.model.arrays import null_batch
from streamgom.sink.base import Description
from streamgom.sink.corrections import identities
from streamgom.sink.description import refuse_differences
from streamgom.sink.layout import Tuner
from streamgom.sink.plain import one_batch
from streamgom.sink.publishing.contract import FileCommit, FileStore, ResultFile
from streamgom.sink.publishing.corrector import files_without
from streamgom.sink.publishing.rolling import Roller
from streamgom.sink.runs import LAST_RUN, STATE_PREFIX, Mode, Run, Staging

_REJECTS_FILE_BYTES = 16 << 20


class FileStaging(Staging):
    def __init__(
        self,
        store: FileStore,
        description: Description,
        input_id: str | None,
        mode: Mode,
        layout: Tuner | None,
    ) -> None:
        self._store, self._description, self._mode, self._layout = store, description, mode, layout
        self._roller = Roller(store.settings.file_size, store.settings.file_rows)
        self._rejects = bytearray()
        #: Each staged file's day (none for rejected records), and how its name begins.
        self._staged: list[tuple[int | None, str, Future[str]]] = []
        self._writing: deque[tuple[Future[str], int]] = deque()
        self._replaced: list[pa.Table] = []
        self._added: list[pa.Table] = []
        self._commit = FileCommit()
        with ExitStack() as stack:
            transaction = store.transaction(stack.enter_context(store.lock()), description)
            self._transaction = stack.enter_context(closing(transaction))
            self.rejected_at = store.rejected.place
            self._admit(input_id)
            self._writers = ThreadPoolExecutor(min(core_count(), 8), "files")
            stack.callback(self._writers.shutdown, cancel_futures=True)
            self._cleanup = stack.pop_all()

    def write(self, rows: pa.RecordBatch) -> None:
        for day, table in self._roller.add(rows):
            self._stage_rows(day, "run", table)

    def replace(self, removed: pa.Table, added: pa.Table) -> None:
        self._replaced.append(touched := identities(removed, added))
        earlier = (
            rows.filter(pc.invert(pc.is_in(rows["id"], touched["id"]))) for rows in self._added
        )
        self._added = [*earlier, *filter(len, [added])]

    def reject(self, rows: pa.RecordBatch) -> None:
        for row in rows.to_pylist():
            self._rejects += orjson.dumps(row, _readable, orjson.OPT_APPEND_NEWLINE)
        if len(self._rejects) >= _REJECTS_FILE_BYTES:
            self._stage_rejects()

    def finish(self, run: Run, state: bytes | None, open_rows: pa.RecordBatch | None) -> None:
        for rows in self._added:
            self.write(one_batch(rows.cast(self._description.schema)))
        for day, table in self._roller.flush():
            self._stage_rows(day, "run", table)
        if open_rows is not None:
            for day, table in (*self._roller.add(open_rows), *self._roller.flush()):
                self._stage_rows(day, "open", table)
        elif run.span is None and not any(map(self._stays, self._store.files())):
            # Readers fail on a pattern that matches no file.
            empty = pa.Table.from_batches([null_batch(self._description.schema)])
            self._stage_rows(0, "run", empty)
        self._stage_rejects()
        if self.previous and not self.previous.generation:
            self._refuse_overlap(self.previous, run)
        assert run.generation or not self.previous, "a run that appends must keep a state"
        self._plan_deletions(run)
        self._plan_additions(run, state)

    def publish(self) -> None:
        self._transaction.commit(self._commit)

    def close(self) -> None:
        self._cleanup.close()

    def _admit(self, input_id: str | None) -> None:
        """Decide whether this run may write here, and whether it replaces earlier runs."""
        store, place = self._store, self._store.metadata.place
        files = store.files()
        others = [file for file in files if not file.by_a_run]
        last = Run.last(store.metadata)
        if last and not last.generation and not any(f.by_a_run or f.is_mixed for f in files):
            last = None  # its files were deleted
        differences = store.differences(self._description)
        if self._mode != "overwrite":
            refuse_differences(place, differences)
        elif differences and others:
            raise StateError(
                f"{place} holds a service's results, such as {others[0].path}, made with other "
                f"settings: {'; '.join(differences)}. --overwrite replaces only what runs on "
                "files wrote; delete it, or name another destination"
            )
        same_input = input_id is not None and last is not None and last.input_id == input_id
        if last and self._mode == "new" and (last.generation or not same_input):
            origin = "incremental runs" if last.generation else "another input"
            raise StateError(
                f"{place} holds the results of {origin}; pass --overwrite to replace them or "
                "--incremental to add to them, or name another destination"
            )
        if last and self._mode == "append" and (last.generation or not same_input):
            self.previous = last
        self._refuse_mixed_files(files)

    def _refuse_mixed_files(self, files: list[ResultFile]) -> None:
        if not self.previous and (mixed := [file for file in files if file.is_mixed]):
            raise StateError(
                f"{self._store.metadata.place}: another program merged an earlier run's results "
                f"with the service's, in {mixed[0].path}, so a run cannot replace them; use "
                f"{rebuild_command()} with --until, or name another destination"
            )

    def _stays(self, file: ResultFile) -> bool:
        return self.previous is not None or not file.by_a_run

    def _plan_deletions(self, run: Run) -> None:
        """All that earlier runs wrote; or if this one goes on from them, what it does again."""
        store, commit = self._store, self._commit
        replaced = (f"run-{run.generation}-", "open-") if self.previous else ("run-", "open-")
        self._refuse_mixed_files(files := store.files())
        commit.files = {file: None for file in files if file.name.startswith(replaced)}
        rejected = store.rejected.names(replaced[0] if self.previous else "")
        commit.rejected = dict.fromkeys(rejected)
        commit.metadata = dict.fromkeys(store.metadata.names(STATE_PREFIX))
        results = identities(*self._replaced)
        for file, rest in files_without(store, self._description, results, set(commit.files)):
            commit.files[file] = self._transaction.stage_rows(rest, self._layout)

    def _plan_additions(self, run: Run, state: bytes | None) -> None:
        commit = self._commit
        for number, (day, kind, staged) in enumerate(self._staged):
            name = f"{kind}-{run.generation}-{number}"
            if day is None:
                commit.rejected[f"{name}.jsonl"] = staged.result()
            else:
                commit.files[ResultFile(day, name)] = staged.result()
        commit.metadata[LAST_RUN] = self._transaction.stage_bytes(run.to_bytes())
        if state is not None:
            commit.metadata[run.state_name] = self._transaction.stage_bytes(state)

    def _refuse_overlap(self, previous: Run, run: Run) -> None:
        """A plain run left no state, so only its times tell whether this one repeats it."""
        old, new = previous.span, run.span
        if old and new and new[0] <= old[1] and old[0] <= new[1]:
            raise StateError(
                f"{self._store.metadata.place} holds results for the same times from a run without "
                "--incremental, which this run would double; add --overwrite, once, to replace them"
            )

    def _stage_rows(self, day: int, kind: str, rows: pa.Table) -> None:
        self._make_room(rows.nbytes)
        staged = self._writers.submit(self._transaction.stage_rows, rows, self._layout)
        self._staged.append((day, kind, staged))
        self._writing.append((staged, rows.nbytes))

    def _stage_rejects(self) -> None:
        if self._rejects:
            self._make_room(len(self._rejects))
            staged = self._writers.submit(self._transaction.stage_bytes, bytes(self._rejects))
            self._staged.append((None, "run", staged))
            self._writing.append((staged, len(self._rejects)))
            self._rejects.clear()

    def _make_room(self, size: int) -> None:
        """Wait until the files that are being written hold less than one full file's memory."""
        while self._writing and (
            self._writing[0][0].done()
            or size + sum(held for _, held in self._writing) > self._store.settings.file_size
        ):
            self._writing.popleft()[0].result()


def _readable(record: bytes) -> str:
    return record.decode(errors="backslashreplace")
