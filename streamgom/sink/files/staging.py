"""A run's files wait in `_streamgom/staged/`, and one journal publishes them all.

Once the journal is written, the run counts as done: if it is killed, the next run carries out the
journal before anything else.
"""

from collections import deque
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import ExitStack

import orjson
import pyarrow as pa

from streamgom.config.base import core_count
from streamgom.errors import StateError
from streamgom.model.arrays import null_batch
from streamgom.sink.base import Description, Mode, Run, Staging
from streamgom.sink.description import pack, refuse_differences, unpack
from streamgom.sink.files.folder import JOURNAL, MANIFEST, NOTES, Folder, written_by_a_run
from streamgom.sink.files.rolling import Roller
from streamgom.sink.files.volume import PRIVATE, Disk
from streamgom.sink.layout import Tuner
from streamgom.sink.lease import Lease

_STAGED = f"{PRIVATE}/staged"
_REJECTED = "_rejected"
_REJECTS_FILE_BYTES = 16 << 20


class FolderStaging(Staging):
    def __init__(
        self,
        folder: Folder,
        description: Description,
        input_id: str | None,
        mode: Mode,
        layout: Tuner | None,
    ) -> None:
        self._folder, self._volume = folder, folder.volume
        self._description, self._mode, self._layout = description, mode, layout
        self.rejected_at = f"{folder.address.name}/{_REJECTED}"
        self._roller = Roller(folder.settings.file_size, folder.settings.file_rows)
        self._rejects = bytearray()
        #: Each staged file's day (none for rejected records), and how its name begins.
        self._staged: list[tuple[int | None, str]] = []
        self._writing: deque[tuple[Future[None], int]] = deque()
        self._journal: dict[str, object] = {}
        self._lease: Lease | None = None
        with ExitStack() as stack:
            if isinstance(self._volume, Disk):
                stack.enter_context(self._volume.lock())
            else:
                self._lease = Lease(folder)
                stack.callback(self._lease.release)
            self._settle()
            self._admit(input_id)
            stack.callback(self._settle)
            self._writers = ThreadPoolExecutor(min(core_count(), 8), "files")
            stack.callback(self._writers.shutdown, cancel_futures=True)
            self._cleanup = stack.pop_all()

    def write(self, rows: pa.RecordBatch) -> None:
        for day, table in self._roller.add(rows):
            self._stage_rows(day, "run", table)

    def reject(self, rows: pa.RecordBatch) -> None:
        for row in rows.to_pylist():
            self._rejects += orjson.dumps(row, _readable, orjson.OPT_APPEND_NEWLINE)
        if len(self._rejects) >= _REJECTS_FILE_BYTES:
            self._stage_rejects()

    def finish(self, run: Run, state: bytes | None, open_rows: pa.RecordBatch | None) -> None:
        for day, table in self._roller.flush():
            self._stage_rows(day, "run", table)
        if open_rows is not None:
            for day, table in (*self._roller.add(open_rows), *self._roller.flush()):
                self._stage_rows(day, "open", table)
        elif run.span is None and not any(map(self._stays, self._folder.result_files())):
            # Readers fail on a pattern that matches no file.
            empty = pa.Table.from_batches([null_batch(self._description.schema)])
            self._stage_rows(0, "run", empty)
        self._stage_rejects()
        while self._writing:
            self._writing.popleft()[0].result()
        self._journal = self._plan(run, state)

    def publish(self) -> None:
        if self._lease:
            self._lease.check()
        self._volume.write(JOURNAL, pack(self._journal))
        self._settle()

    def close(self) -> None:
        self._cleanup.close()

    def _admit(self, input_id: str | None) -> None:
        """Decide whether this run may write here, and whether it replaces earlier runs."""
        folder, place = self._folder, self._folder.address.name
        folder.refuse_foreign_files()
        files = folder.result_files()
        others = [path for path in files if not written_by_a_run(path)]
        last = Run.last(folder)
        if last and not last.generation and len(others) == len(files):
            last = None  # its files were deleted
        differences = folder.differences(self._description)
        if self._mode != "overwrite":
            refuse_differences(place, differences)
        elif differences and others:
            raise StateError(
                f"{place} holds a service's results, such as {others[0]}, made with other "
                f"settings: {'; '.join(differences)}. --overwrite replaces only what runs on "
                "files wrote; delete the folder, or name another"
            )
        same_input = input_id is not None and last is not None and last.input_id == input_id
        if last and self._mode == "new" and (last.generation or not same_input):
            origin = "incremental runs" if last.generation else "another input"
            raise StateError(
                f"{place} holds the results of {origin}; pass --overwrite to replace them or "
                "--incremental to add to them, or name another folder"
            )
        if last and self._mode == "append" and (last.generation or not same_input):
            self.previous = last

    def _stays(self, path: str) -> bool:
        return self.previous is not None or not written_by_a_run(path)

    def _plan(self, run: Run, state: bytes | None) -> dict[str, object]:
        """Stage the records too, and list what to delete and what to move."""
        folder, previous = self._folder, self.previous
        if previous and not previous.generation:
            self._refuse_overlap(previous, run)
        assert run.generation or not previous, "a run that appends must keep a state"
        targets = [
            f"{_REJECTED}/{kind}-{run.generation}-{number}.jsonl"
            if day is None
            else folder.path_of(day, f"{kind}-{run.generation}-{number}", self._description.schema)
            for number, (day, kind) in enumerate(self._staged)
        ]
        moves = [(str(number), target) for number, target in enumerate(targets)]
        notes = {f"{NOTES}/{Run.NOTE}": run.to_bytes()}
        if state is not None:
            notes[f"{NOTES}/{run.state_note}"] = state
        notes[MANIFEST] = folder.manifest_for(self._description)
        for number, (target, data) in enumerate(notes.items()):
            self._volume.write(f"{_STAGED}/note-{number}", data)
            moves.insert(0, (f"note-{number}", target))
        earlier = [*filter(written_by_a_run, folder.result_files()), *self._volume.list(_REJECTED)]
        if previous:
            repeated = (f"run-{run.generation}-", "open-")
            earlier = [path for path in earlier if path.partition("/")[2].startswith(repeated)]
        earlier += [f"{NOTES}/{name}" for name in folder.names("state-")]
        return {"delete": sorted({*earlier} - {*targets, *notes}), "move": moves}

    def _refuse_overlap(self, previous: Run, run: Run) -> None:
        """A plain run left no state, so only its times tell whether this one repeats it."""
        old, new = previous.span, run.span
        if old and new and new[0] <= old[1] and old[0] <= new[1]:
            raise StateError(
                f"{self._folder.address.name} holds results for the same times from a run without "
                "--incremental, which this run would double; add --overwrite, once, to replace them"
            )

    def _stage_rows(self, day: int, kind: str, rows: pa.Table) -> None:
        size = rows.nbytes
        while self._writing and (
            self._writing[0][0].done()
            or size + sum(held for _, held in self._writing) > self._folder.settings.file_size
        ):
            self._writing.popleft()[0].result()
        path = f"{_STAGED}/{len(self._staged)}"
        self._staged.append((day, kind))
        self._writing.append((self._writers.submit(self._write_rows, path, rows), size))

    def _write_rows(self, path: str, rows: pa.Table) -> None:
        self._volume.write(path, self._folder.encode(rows, self._layout))

    def _stage_rejects(self) -> None:
        if self._rejects:
            self._volume.write(f"{_STAGED}/{len(self._staged)}", bytes(self._rejects))
            self._staged.append((None, "run"))
            self._rejects.clear()

    def _settle(self) -> None:
        """Carry out the journal, if there is one, and drop whatever else is staged."""
        volume = self._volume
        if self._lease:
            self._lease.check()
        if (data := volume.read(JOURNAL)) is not None:
            journal = unpack(data, f"{volume.root}/{JOURNAL}")
            waiting = set(volume.list(_STAGED))
            for path in journal["delete"]:
                if _ours(path):
                    volume.delete(path)
            for source, target in journal["move"]:
                if f"{_STAGED}/{source}" in waiting and _ours(target):
                    volume.move(f"{_STAGED}/{source}", target)
            volume.delete(JOURNAL)
        volume.delete_tree(_STAGED)
        volume.sweep()


def _ours(path: str) -> bool:
    """A journal is read from the folder, and may have been put there by anyone."""
    inside = written_by_a_run(path) or path.startswith((f"{PRIVATE}/", f"{_REJECTED}/"))
    return inside and ".." not in path.split("/")


def _readable(record: bytes) -> str:
    return record.decode(errors="backslashreplace")
