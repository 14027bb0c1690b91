"""The names of the files that were merged into others, and so must never be written again."""

from collections.abc import Set

from streamgom.sink.metadata import Metadata, RecordFormat

MERGED_RECORD = RecordFormat(1)
#: Changes with each merge.
LAST_MERGE = "last-merge"


def record_name(day: int) -> str:
    return f"merged-{day}"


def merged_on(metadata: Metadata, day: int) -> set[str]:
    record = MERGED_RECORD.load(metadata, record_name(day))
    return set(record["names"]) if record else set()


def pack_merged(names: Set[str]) -> bytes:
    return MERGED_RECORD.pack({"names": sorted(names)})
