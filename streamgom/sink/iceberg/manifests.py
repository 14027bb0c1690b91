"""Reads a table's manifests, and writes those of a new snapshot.

PyIceberg's own transactions retry by themselves, without asking again whether a put is a repeat,
and cannot mark a snapshot as a compaction. So snapshots are put together here from its writers.
"""

import secrets
from collections import defaultdict
from collections.abc import Collection, Iterable, Sequence
from functools import lru_cache

from pyiceberg import manifest as stored
from pyiceberg.io import FileIO
from pyiceberg.manifest import DataFile, ManifestContent, ManifestEntry, ManifestFile
from pyiceberg.table import snapshots
from pyiceberg.table.metadata import TableMetadata
from pyiceberg.table.snapshots import Operation, Snapshot, Summary

#: When manifests are written again, each holds the files of one week.
_DAYS_A_MANIFEST = 7
#: A week's manifests are merged when there are more than this.
_MOST_A_WEEK = 16
ALL_DAYS = range(-(1 << 31), 1 << 31)


def day_of(file: DataFile) -> int:
    return int(file.partition[0])


def days_of(manifest: ManifestFile, metadata: TableMetadata) -> range:
    """Its files are all of these days."""
    if manifest.partition_spec_id != metadata.default_spec_id or not manifest.partitions:
        return ALL_DAYS
    low, high = manifest.partitions[0].lower_bound, manifest.partitions[0].upper_bound
    if low is None or high is None:
        return ALL_DAYS
    first, last = (int.from_bytes(bound, "little", signed=True) for bound in (low, high))
    return range(first, last + 1)


def overlap(one: range, other: range) -> bool:
    return max(one.start, other.start) < min(one.stop, other.stop)


class Manifests:
    """They never change, so the latest that were read are kept."""

    def __init__(self, io: FileIO, token: str) -> None:
        """`token` is in the name of each file that is written."""
        self._io, self._token = io, token
        self._listed = lru_cache(256)(self._read_list)
        #: Without those of deleted files.
        self.entries = lru_cache(64)(self._read_entries)

    def of(self, snapshot: Snapshot | None) -> list[ManifestFile]:
        return self._listed(snapshot.manifest_list) if snapshot else []

    def near(
        self, metadata: TableMetadata, snapshot: Snapshot | None, days: Collection[range]
    ) -> list[ManifestFile]:
        """Those that may have files of the days."""
        spans = ((each, days_of(each, metadata)) for each in self.of(snapshot))
        return [each for each, span in spans if any(overlap(span, some) for some in days)]

    def write_snapshot(
        self,
        metadata: TableMetadata,
        draft: Snapshot,
        added: Sequence[DataFile],
        removed: Sequence[DataFile],
        forget_deleted: bool,
    ) -> Snapshot:
        """`draft` has the id, the time and the operation.

        The entry of a deleted file still has its least and greatest values. `forget_deleted`
        drops such entries.
        """
        parent, gone = metadata.current_snapshot(), set(removed)
        old = self._outdated(metadata, added, removed, forget_deleted)
        by_week: dict[int, list[ManifestEntry]] = defaultdict(list)
        new = [ManifestEntry.from_args(status=None, data_file=file) for file in added]
        for entry in (*new, *(entry for each in old for entry in self.entries(each))):
            by_week[day_of(entry.data_file) // _DAYS_A_MANIFEST].append(entry)
        written = [self._write(metadata, draft, entries, gone) for entries in by_week.values()]
        location, number = self._new_location(metadata, "snap"), metadata.next_sequence_number()
        output, parent_id = self._io.new_output(location), metadata.current_snapshot_id
        with stored.write_manifest_list(
            2, output, draft.snapshot_id, parent_id, number, "null"
        ) as writer:
            writer.add_manifests([*written, *(each for each in self.of(parent) if each not in old)])
        assert draft.summary
        return draft.model_copy(
            update={
                "parent_snapshot_id": parent_id,
                "sequence_number": number,
                "manifest_list": location,
                "summary": _summary(metadata, draft.summary.operation, added, removed),
            }
        )

    def _outdated(
        self,
        metadata: TableMetadata,
        added: Iterable[DataFile],
        removed: Iterable[DataFile],
        forget_deleted: bool,
    ) -> set[ManifestFile]:
        def ours(days: Collection[range]) -> list[ManifestFile]:
            return [
                each
                for each in self.near(metadata, metadata.current_snapshot(), days)
                if each.content == ManifestContent.DATA
                and each.partition_spec_id == metadata.default_spec_id
            ]

        outdated = set(ours(_weeks_of(removed)))
        for week in _weeks_of(added):
            outdated.update(near if len(near := ours([week])) >= _MOST_A_WEEK else ())
        for each in ours([ALL_DAYS]):
            empty = not each.has_added_files() and not each.has_existing_files()
            if empty or (forget_deleted and each.deleted_files_count != 0):
                outdated.add(each)
        return outdated

    def _write(
        self,
        metadata: TableMetadata,
        draft: Snapshot,
        entries: Iterable[ManifestEntry],
        gone: Collection[DataFile],
    ) -> ManifestFile:
        output = self._io.new_output(self._new_location(metadata, "manifest"))
        # PyIceberg would compress each entry by itself, which gains nothing.
        with stored.write_manifest(
            2, metadata.spec(), metadata.schema(), output, draft.snapshot_id, "null"
        ) as writer:
            for entry in entries:
                if entry.status is None:
                    writer.add(entry)
                else:
                    (writer.delete if entry.data_file in gone else writer.existing)(entry)
        return writer.to_manifest_file()

    def _new_location(self, metadata: TableMetadata, kind: str) -> str:
        return f"{metadata.location}/metadata/{kind}.{self._token}-{secrets.token_hex(8)}.avro"

    def _read_list(self, location: str) -> list[ManifestFile]:
        return list(stored.read_manifest_list(self._io.new_input(location)))

    def _read_entries(self, manifest: ManifestFile) -> list[ManifestEntry]:
        return manifest.fetch_manifest_entry(self._io)


def _weeks_of(files: Iterable[DataFile]) -> list[range]:
    firsts = {day_of(file) // _DAYS_A_MANIFEST * _DAYS_A_MANIFEST for file in files}
    return [range(first, first + _DAYS_A_MANIFEST) for first in firsts]


def _summary(
    metadata: TableMetadata,
    operation: Operation,
    added: Iterable[DataFile],
    removed: Iterable[DataFile],
) -> Summary:
    counts, parent = snapshots.SnapshotSummaryCollector(), metadata.current_snapshot()
    for count, files in ((counts.add_file, added), (counts.remove_file, removed)):
        for file in files:
            count(file, metadata.schema(), metadata.spec())
    # PyIceberg adds up the totals of every operation but a compaction.
    totals = snapshots.update_snapshot_summaries(
        Summary(Operation.OVERWRITE, **counts.build()), parent.summary if parent else None
    )
    return Summary(operation, **totals.additional_properties)
