"""Who owns the rows in files that another engine wrote, whose names no longer say.

A run replaces earlier runs' files by name. So beside the table are kept the days that have files
of runs, and the ids in each file that the next incremental run may replace.
"""

import re
from collections.abc import Collection, Iterable
from dataclasses import replace

import orjson
import pyarrow as pa

from streamgom.sink.files.volume import PRIVATE, Volume
from streamgom.sink.iceberg import ledger
from streamgom.sink.iceberg.version import TableVersion
from streamgom.sink.publishing.contract import ResultFile

RUN_DAYS = f"{PRIVATE}/run-days.json"
_IDS = f"{PRIVATE}/ids"


def with_owners(version: TableVersion, files: list[ResultFile]) -> list[ResultFile]:
    others = {file.day for file in files if file.details.size is None}
    days = others & run_days(version.place.side) if others else others
    owners = {day: "both" if ledger.has_puts_on(version, day) else "run" for day in days}
    return sorted(
        replace(file, name=owners[file.day] + file.name.removeprefix("part"))
        if file.details.size is None and file.day in owners
        else file
        for file in files
    )


def run_days(side: Volume) -> set[int]:
    return set(orjson.loads(side.read(RUN_DAYS) or b"[]"))


def pack_run_days(files: Iterable[ResultFile]) -> bytes:
    """A day whose only rows of a run are open ones needs no record, as their ids are kept."""
    days = {file.day for file in files if file.is_mixed or (file.by_a_run and not file.is_open)}
    return orjson.dumps(sorted(days))


def is_provisional(file: ResultFile) -> bool:
    return re.match(r"open-|run-[1-9][0-9]*-[0-9]+$", file.name) is not None


def provisional(side: Volume) -> list[ResultFile]:
    """Those whose ids are kept."""
    names = (path.removeprefix(f"{_IDS}/").partition("_") for path in side.list(_IDS))
    return [ResultFile(int(day), name) for day, _, name in names]


def lost(version: TableVersion) -> list[ResultFile]:
    """The provisional files that the table no longer has under their names."""
    kept = provisional(version.place.side)
    return sorted({*kept} - {*version.files_on({file.day for file in kept})})


def ids_path(file: ResultFile) -> str:
    return f"{_IDS}/{file.day}_{file.name}"


def pack_ids(batches: Iterable[pa.RecordBatch]) -> pa.Buffer:
    file, options = pa.BufferOutputStream(), pa.ipc.IpcWriteOptions(compression="zstd")
    with pa.ipc.new_stream(file, pa.schema([("id", pa.string())]), options=options) as writer:
        for rows in batches:
            writer.write_batch(pa.record_batch([rows["id"]], ["id"]))
    return file.getvalue()


def ids_in(side: Volume, files: Collection[ResultFile]) -> pa.Array:
    packed = filter(None, (side.read(ids_path(file)) for file in files))
    chunks = [rows["id"] for data in packed for rows in pa.ipc.open_stream(data)]
    return pa.chunked_array(chunks, pa.string()).combine_chunks()
