"""Expires old snapshots, and deletes the files that no snapshot needs. It takes no lock.

A file that is in no snapshot may be about to join one. So a sweep lists the files, then commits a
count of the sweeps, and only then deletes. Whoever wrote a file before that count changed writes
it again. No clocks are compared, and another engine's files go only with a snapshot that had them.
"""

import re
from collections.abc import Collection, Iterable, Iterator

from pyiceberg.table import TableProperties
from pyiceberg.table.metadata import TableMetadata
from pyiceberg.table.refs import MAIN_BRANCH
from pyiceberg.table.snapshots import Operation, Snapshot
from pyiceberg.utils.properties import property_as_bool, property_as_int

from streamgom.model.times import DAY
from streamgom.sink.files.journal import STAGED
from streamgom.sink.iceberg import ledger
from streamgom.sink.iceberg import table as tables
from streamgom.sink.iceberg.manifests import ALL_DAYS
from streamgom.sink.iceberg.table import PARTITION, Change, IcebergTable
from streamgom.sink.iceberg.version import TableVersion
from streamgom.sink.selection import parse_time

_SWEEPS = "streamgom.sweeps"
#: Begins the name of a transaction's journal, which its token ends, until it has committed.
WAITING_JOURNAL = f"{STAGED}/journal-"


def sweeps_of(version: TableVersion) -> tuple[str, int]:
    return version.place.token, int(version.properties.get(_SWEEPS, 0))


def sweep(table: IcebergTable, days: Collection[range], *, erasing: bool = False) -> list[str]:
    """With `erasing`, every earlier snapshot expires. Gives what may still hold erased rows."""
    before = table.current()
    place, names = before.place, ledger.recent(before)
    deleting = property_as_bool(before.properties, "gc.enabled", True)
    listed = [*_data_paths(before, days), *place.volume.list("metadata")] if deleting else []
    # A transaction writes its journal first, and holds the lock, so its files need no count.
    journals = [path for path in place.side.list(STAGED) if path.startswith(WAITING_JOURNAL)]
    spared = tuple(f"-{path.removeprefix(WAITING_JOURNAL)}.parquet" for path in journals)
    superfluous = ledger.copy_to_records(place.side, names)
    old, dead = _too_old(before.metadata), set[str]()

    def plan(version: TableVersion) -> Change | None:
        if version.place.token != place.token:
            return None
        heads = {
            ref.snapshot_id for name, ref in version.metadata.refs.items() if name != MAIN_BRANCH
        }
        heads |= set() if erasing else {version.metadata.current_snapshot_id or 0}
        expired = [
            each
            for each in version.metadata.snapshots
            if deleting and (erasing or each.snapshot_id in old) and each.snapshot_id not in heads
        ]
        dead.update(_files_of(version, expired, days))
        properties = ledger.as_property(ledger.recent(version) - names)
        properties[_SWEEPS] = str(sweeps_of(version)[1] + 1)
        ids = [each.snapshot_id for each in expired]
        return Change(Operation.REPLACE, properties=properties, expired=ids, forget_deleted=erasing)

    after, committed = table.change(plan)
    if not committed:
        return []
    for path in superfluous:
        place.side.delete(path)
    if not deleting:
        return [f"the old snapshots of {table.name}, whose gc.enabled is false"]
    try:
        needed = set(map(_name, _files_of(after, after.metadata.snapshots, days)))
    except FileNotFoundError as error:
        raise table.missing(after, error) from None
    for location in dead:
        if _name(location) not in needed:
            place.io.delete(location)
    known = needed | set(map(_name, dead))
    orphans = [path for path in listed if _name(path) not in known and not path.endswith(spared)]
    return _out_of_reach(after, [path for path in orphans if not _delete_if_ours(after, path)])


def _too_old(metadata: TableMetadata) -> set[int]:
    """A snapshot's age counts from when it was replaced, as a reader may have begun then."""

    def setting(name: str) -> int:
        default = getattr(TableProperties, f"{name}_DEFAULT")
        return property_as_int(metadata.properties, getattr(TableProperties, name), default) or 0

    cutoff = tables.now_ms() - setting("MAX_SNAPSHOT_AGE_MS")
    newest = sorted(metadata.snapshots, key=lambda each: -(each.sequence_number or 0))
    young = [each for each in newest if each.timestamp_ms > cutoff]
    kept = {each.snapshot_id for each in young + newest[: max(1, setting("MIN_SNAPSHOTS_TO_KEEP"))]}
    return {each.snapshot_id for each in newest} - kept - {s.parent_snapshot_id for s in young}


def _data_paths(version: TableVersion, days: Collection[range]) -> Iterator[str]:
    volume = version.place.volume
    if ALL_DAYS in days:
        yield from volume.list("data", recursive=True)
        return
    for folder in volume.list("data"):
        if dated := re.fullmatch(rf"data/{PARTITION}=([0-9]{{4}}-[0-9]{{2}}-[0-9]{{2}})", folder):
            day = parse_time(dated[1], folder) // DAY
            yield from volume.list(folder) if any(day in some for some in days) else ()


def _files_of(
    version: TableVersion, snapshots: Iterable[Snapshot], days: Collection[range]
) -> set[str]:
    """Their manifests and lists of manifests, and their files of the days."""
    manifests, found, near = version.place.manifests, set(), set()
    for snapshot in snapshots:
        found |= {snapshot.manifest_list, *(each.manifest_path for each in manifests.of(snapshot))}
        near.update(manifests.near(version.metadata, snapshot, days))
    for manifest in near:
        files = (entry.data_file for entry in manifests.entries(manifest))
        found.update(
            file.file_path
            for file in files
            if ALL_DAYS in days
            or (len(file.partition) and any(file.partition[0] in d for d in days))
        )
    return found


def _delete_if_ours(version: TableVersion, path: str) -> bool:
    place, metadata = version.place, version.metadata
    ours = f".{place.token}-" in _name(path)
    if (number := _version_number(path)) is not None:
        kept = [
            version.table.metadata_location,
            *(log.metadata_file for log in metadata.metadata_log),
        ]
        if all(number < (_version_number(each) or 0) for each in kept):
            ours = str(metadata.table_uuid).encode() in (place.volume.read(path) or b"")
    if ours:
        place.volume.delete(path)
    return ours


def _out_of_reach(version: TableVersion, left: list[str]) -> list[str]:
    places = []
    if refs := sorted(version.metadata.refs.keys() - {MAIN_BRANCH}):
        places.append(f"the tags and branches of {version.name} ({', '.join(refs)})")
    if others := [path for path in left if path.endswith((".parquet", ".avro", ".orc"))]:
        places.append(
            f"{len(others):,} files that other programs left in {version.place.location}, such as "
            f"{others[0]}, until an engine removes its orphan files"
        )
    return places


def _version_number(path: str) -> int | None:
    numbered = re.fullmatch(r"([0-9]+)-[\w-]+\.metadata\.json", _name(path))
    return int(numbered[1]) if numbered else None


def _name(location: str) -> str:
    """Engines spell one folder in several ways, and their files' names are unique."""
    return location.rpartition("/")[2]
