"""Corrections in a store of files. Only files that hold a changed row are written again.

Each keeps its name, even with no row left, so that a reducer that repeats a put finds it there.
"""

from collections.abc import Callable, Collection, Iterable, Iterator
from contextlib import closing

import orjson
import pyarrow as pa
import pyarrow.compute as pc

from streamgom.model.arrays import as_numpy, null_batch, strings
from streamgom.model.events import NEVER
from streamgom.model.times import DAY
from streamgom.sink import plain
from streamgom.sink.base import Description
from streamgom.sink.corrections import Mentions, StoreCorrector, identities
from streamgom.sink.corrector import Erased
from streamgom.sink.pipelines import has_pipelines
from streamgom.sink.publishing.contract import (
    AFTER_A_CONFLICT,
    FileCommit,
    FileStore,
    ResultFile,
    Transaction,
)
from streamgom.sink.publishing.rolling import Roller, split_by_day
from streamgom.sink.runs import Run
from streamgom.sink.selection import Selection


class FileCorrector(StoreCorrector):
    _store: FileStore

    def replace(self, removed: pa.Table, added: pa.Table) -> None:
        if not len(removed) and not len(added):
            return

        def stage(transaction: Transaction, commit: FileCommit) -> None:
            self._stage_removal(transaction, commit, identities(removed, added))
            for number, (day, rows) in enumerate(self._cut(added)):
                name = f"{self._owner_on(day)}-fix-{began}-{number}"
                commit.files[ResultFile(day, name)] = transaction.stage_rows(rows, None)

        with self._correction() as began:
            self._commit(stage)

    def erase(
        self,
        keys: Collection[str],
        mentions: Collection[str] | None = None,
        dry_run: bool = False,
        at: int = NEVER,
    ) -> Erased:
        results = AFTER_A_CONFLICT.call(lambda: self._results_of(keys, at))
        wanted = Mentions(keys if mentions is None else mentions)
        if dry_run:
            return Erased(results, sum(count for _, _, count in self._rejected_without(wanted)))
        rejected: dict[str, int] = {}

        def stage(transaction: Transaction, commit: FileCommit) -> None:
            self._stage_removal(transaction, commit, results)
            for name, kept, count in self._rejected_without(wanted):
                commit.rejected[name] = transaction.stage_bytes(kept) if kept else None
                rejected[name] = count

        with self._correction():
            self._commit(stage)
            unreached = tuple(self._store.erase_leftovers())
        return Erased(results, sum(rejected.values()), unreached)

    def _commit(self, stage: Callable[[Transaction, FileCommit], None]) -> None:
        """It begins again if a compaction that takes no lock replaces one of its files."""

        def attempt() -> None:
            with closing(self._store.transaction(self._check)) as transaction:
                stage(transaction, commit := FileCommit(gradual=True))
                transaction.commit(commit)

        AFTER_A_CONFLICT.call(attempt)

    def _finish(self, began: int) -> None:
        """Taking the lock has finished its commit, if it got so far."""

    def _stage_removal(
        self, transaction: Transaction, commit: FileCommit, results: pa.Table
    ) -> None:
        for file, rest in files_without(self._store, self.description, results):
            # No reducer ever writes the file of an earlier correction.
            needed = len(rest) or "-fix-" not in file.name
            commit.files[file] = transaction.stage_rows(rest, None) if needed else None

    def _cut(self, rows: pa.Table) -> Iterator[tuple[int, pa.Table]]:
        roller = Roller(self._store.settings.file_size, self._store.settings.file_rows)
        if len(rows):
            yield from roller.add(plain.one_batch(rows.cast(self.description.schema)))
        yield from roller.flush()

    def _owner_on(self, day: int) -> str:
        """Rows that correct a run's are the run's, so that `--overwrite` replaces them too."""
        files = self._store.files(day * DAY, (day + 1) * DAY)
        if files:
            return "run" if all(file.by_a_run for file in files) else "part"
        only_runs = Run.last(self.metadata) and not has_pipelines(self.metadata)
        return "run" if only_runs and not self._store.holds_a_service() else "part"

    def _rejected_without(self, mentions: Mentions) -> Iterator[tuple[str, bytes, int]]:
        """Each file that has such records, its other lines, and how many it has."""
        for name in self._store.rejected.names(""):
            lines = (self._store.rejected.load(name) or b"").splitlines(keepends=True)
            found = mentions.among(strings([_text_of(line) for line in lines]))
            if found.any():
                kept = (line for line, erased in zip(lines, found, strict=True) if not erased)
                yield name, b"".join(kept), int(found.sum())


def files_without(
    store: FileStore,
    description: Description,
    results: pa.Table,
    skipped: Collection[ResultFile] = (),
) -> Iterator[tuple[ResultFile, pa.Table]]:
    """Each file that holds one of the results, with its other rows."""
    for day, rows in split_by_day(plain.one_batch(results)):
        starts, keys = as_numpy(rows["start"]), frozenset(pc.unique(rows["key"]).to_pylist())
        near = Selection(None, int(starts.min()), int(starts.max()) + 1, columns=("id",), keys=keys)
        for file in store.files(day * DAY, (day + 1) * DAY):
            if file not in skipped and _any_of(
                rows["id"], store.read_file(file, description, near)
            ):
                held = read_whole(store, description, file)
                yield file, held.filter(pc.invert(pc.is_in(held["id"], rows["id"])))


def read_whole(store: FileStore, description: Description, file: ResultFile) -> pa.Table:
    batches = store.read_file(file, description, Selection())
    return pa.Table.from_batches([null_batch(description.schema), *batches])


def _any_of(ids: pa.Array, batches: Iterable[pa.RecordBatch]) -> bool:
    # The file's few rows are hashed, and not the correction's many.
    return any(len(rows) and pc.is_in(ids, rows["id"]).true_count for rows in batches)


def _text_of(line: bytes) -> str:
    """Its reason may quote the record."""
    try:
        fields = orjson.loads(line)
        return f"{fields['record']}\n{fields['reason']}"
    except (ValueError, KeyError, TypeError):  # someone has edited the file
        return line.decode(errors="replace")
