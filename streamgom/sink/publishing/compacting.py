"""Merges each day's small files, beside a live service. Each merge is one commit."""

import secrets
from collections.abc import Iterable, Iterator
from contextlib import closing
from dataclasses import dataclass
from itertools import groupby

import pyarrow as pa

from streamgom.sink.base import Check, Description
from streamgom.sink.layout import Tuner
from streamgom.sink.publishing import merged
from streamgom.sink.publishing.contract import Commit, FileStore, ResultFile
from streamgom.sink.publishing.corrector import read_whole
from streamgom.sink.runs import Run

#: A full file is seldom compressed to less than this share of `file_size`.
_SURELY_LARGE = 1 / 8
_Group = dict[ResultFile, pa.Table]


@dataclass(frozen=True)
class Compacted:
    files_before: int
    files_after: int


def compact(store: FileStore, description: Description, layout: Tuner | None) -> Compacted:
    with store.lock() as check:
        files = store.files()
        compactor = _Compactor(store, description, layout, check)
        # After a kill the last incremental run may be done again, and it knows its files by name.
        last = Run.last(store.metadata)
        spared = ("open-", f"run-{last.generation}-") if last and last.generation else ("open-",)
        wanted = [file for file in files if not file.name.startswith(spared)]
        wanted.sort(key=_day_and_owner)
        saved = sum(
            compactor.compact(day, owner, list(alike))
            for (day, owner), alike in groupby(wanted, _day_and_owner)
        )
    return Compacted(len(files), len(files) - saved)


def _day_and_owner(file: ResultFile) -> tuple[int, str]:
    return file.day, "run" if file.by_a_run else "part"


@dataclass(frozen=True)
class _Compactor:
    store: FileStore
    description: Description
    layout: Tuner | None
    check: Check

    def compact(self, day: int, owner: str, files: list[ResultFile]) -> int:
        """Gives how many files fewer there are."""
        store, gone = self.store, merged.merged_on(self.store.metadata, day)
        # A stale reducer that was killed just after writing one again leaves it behind.
        repeats = [file for file in files if file.name in gone]
        for file in repeats:
            store.delete_file(file)
        saved, largest = len(repeats), store.settings.file_size * _SURELY_LARGE
        small = [file for file in files if file.name not in gone and store.size_of(file) < largest]
        for group in self._groups(small) if len(small) > 1 else ():
            if len(group) > 1:
                gone |= {file.name for file in group if not file.by_a_run}
                self._merge(ResultFile(day, f"{owner}-merged-{secrets.token_hex(8)}"), group, gone)
                saved += len(group) - 1
        return saved

    def _groups(self, files: Iterable[ResultFile]) -> Iterator[_Group]:
        """Each is at most one full file. A file that is half full is left as it is."""
        settings = self.store.settings
        group: _Group = {}
        filled = 0.0
        for file in files:
            rows = read_whole(self.store, self.description, file)
            share = max(len(rows) / settings.file_rows, rows.nbytes / settings.file_size)
            if share > 1 / 2:
                continue
            if filled + share > 1:
                yield group
                group, filled = {}, 0
            group[file], filled = rows, filled + share
        yield group

    def _merge(self, target: ResultFile, group: _Group, gone: set[str]) -> None:
        with closing(self.store.transaction(self.check)) as transaction:
            commit = Commit(dict.fromkeys(group))
            rows = pa.concat_tables(group.values())
            commit.files[target] = transaction.stage_rows(rows, self.layout)
            for name, data in (
                (merged.LAST_MERGE, merged.pack_merged({target.name})),
                (merged.record_name(target.day), merged.pack_merged(gone)),
            ):
                commit.metadata[name] = transaction.stage_bytes(data)
            transaction.commit(commit)
