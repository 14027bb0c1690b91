"""The names of all files that reducers have put, so that a repeated put adds nothing.

A put adds its name to a property of the table in the commit that adds its file. Upkeep later
moves the names to records beside the table, one for each day, so the property stays small.
"""

import gzip
import secrets
from collections import defaultdict
from collections.abc import Collection, Iterable
from functools import lru_cache

import orjson

from streamgom.retries import Backoff
from streamgom.sink.files.volume import PRIVATE, Volume
from streamgom.sink.iceberg.version import TableVersion
from streamgom.sink.publishing.contract import ResultFile

PUTS = "streamgom.puts"
_FOLDER = f"{PRIVATE}/puts"
#: A record that has just been deleted has its names in a newer one.
_AFTER_A_DELETION = Backoff(0, 0, on=FileNotFoundError)


def recent(version: TableVersion) -> set[ResultFile]:
    return {ResultFile(day, name) for day, name in orjson.loads(version.properties.get(PUTS, "[]"))}


def as_property(files: Iterable[ResultFile]) -> dict[str, str]:
    return {PUTS: orjson.dumps([(file.day, file.name) for file in sorted(files)]).decode()}


def repeats(version: TableVersion, files: Collection[ResultFile]) -> set[ResultFile]:
    """Those that were put before. For an outdated version, it may miss some."""
    older = {day: _older(version.place.side, day)[1] for day in {file.day for file in files}}
    return {file for file in files if file.name in older[file.day]} | (recent(version) & {*files})


def has_puts_on(version: TableVersion, day: int) -> bool:
    in_property = any(file.day == day for file in recent(version))
    return in_property or bool(version.place.side.list(f"{_FOLDER}/{day}"))


def copy_to_records(side: Volume, files: Iterable[ResultFile]) -> list[str]:
    """Gives the records that are now superfluous, to be deleted after the next commit.

    None is ever replaced, so two processes may do this at once. And a put that overlooks one as it
    is deleted saw the table before that commit, and so must look again.
    """
    by_day, superfluous = defaultdict(set), []
    for file in files:
        by_day[file.day].add(file.name)
    for day, names in by_day.items():
        paths, older = _older(side, day)
        data = gzip.compress(orjson.dumps(sorted(names | older)))
        side.write(f"{_FOLDER}/{day}/{secrets.token_hex(8)}.json.gz", data)
        superfluous += paths
    return superfluous


def _older(side: Volume, day: int) -> tuple[list[str], frozenset[str]]:
    def attempt() -> tuple[list[str], frozenset[str]]:
        paths = side.list(f"{_FOLDER}/{day}")
        return paths, frozenset().union(*(_read(side, path) for path in paths))

    return _AFTER_A_DELETION.call(attempt)


@lru_cache(16)
def _read(side: Volume, path: str) -> frozenset[str]:
    if (data := side.read(path)) is None:
        raise FileNotFoundError(path)
    return frozenset(orjson.loads(gzip.decompress(data)))
