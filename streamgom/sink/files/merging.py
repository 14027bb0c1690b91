"""Merges a folder's small files beside a live service. Each merge is one commit.

It records the names of the service's files that it took, so that no reducer writes them again.
"""

import secrets
from collections.abc import Set
from contextlib import closing
from dataclasses import dataclass

import pyarrow as pa

from streamgom.sink.base import Check, Description
from streamgom.sink.files.volume import Volume
from streamgom.sink.layout import Tuner
from streamgom.sink.metadata import Metadata, RecordFormat
from streamgom.sink.publishing.compacting import alike, groups, merged_name
from streamgom.sink.publishing.contract import FileCommit, FileStore, ResultFile
from streamgom.sink.publishing.corrector import read_whole
from streamgom.sink.runs import Run

MERGED_RECORD = RecordFormat(1)
#: Changes with each merge.
LAST_MERGE = "last-merge"
#: A full file is seldom compressed to less than this share of `file_size`.
_SURELY_LARGE = 1 / 8


def merged_on(metadata: Metadata, day: int) -> set[str]:
    record = MERGED_RECORD.load(metadata, f"merged-{day}")
    return set(record["names"]) if record else set()


@dataclass(frozen=True)
class Compactor:
    """For the holder of the lock."""

    store: FileStore
    volume: Volume
    description: Description
    layout: Tuner | None
    check: Check

    def compact(self) -> None:
        for files in alike(self.store.files(), Run.last(self.store.metadata)):
            self._compact(files)

    def _compact(self, files: list[ResultFile]) -> None:
        gone = merged_on(self.store.metadata, files[0].day)
        # A stale reducer that was killed just after writing one again leaves it behind.
        for file in files:
            if file.name in gone:
                self.volume.delete(file.path)
        small = [file for file in files if file.name not in gone and self._may_be_small(file)]
        read = ((file, read_whole(self.store, self.description, file)) for file in small)
        sized = ((pair, len(pair[1]), pair[1].nbytes) for pair in read)
        for group in groups(sized, self.store.settings) if len(small) > 1 else ():
            gone |= {file.name for file, _ in group if not file.by_a_run}
            self._merge(dict(group), gone)

    def _may_be_small(self, file: ResultFile) -> bool:
        with self.volume.open(file.path) as opened:
            return bool(opened.size() < self.store.settings.file_size * _SURELY_LARGE)

    def _merge(self, group: dict[ResultFile, pa.Table], gone: Set[str]) -> None:
        first = next(iter(group))
        target = ResultFile(first.day, merged_name(first, secrets.token_hex(8)))
        with closing(self.store.transaction(self.check)) as transaction:
            commit = FileCommit(dict.fromkeys(group))
            rows = pa.concat_tables(group.values())
            commit.files[target] = transaction.stage_rows(rows, self.layout)
            for record, names in ((LAST_MERGE, {target.name}), (f"merged-{target.day}", gone)):
                packed = MERGED_RECORD.pack({"names": sorted(names)})
                commit.metadata[record] = transaction.stage_bytes(packed)
            transaction.commit(commit)
