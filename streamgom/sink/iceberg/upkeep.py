"""Keeps a table compact with no outside job: merges small files, and then sweeps.

Every half hour one writer claims it, in a commit that it makes anyway. It takes no lock. A merge
commits only if its files are still as it read them, so it never undoes a correction.
"""

import logging
import secrets
import threading
import time
from collections.abc import Collection, Iterator
from dataclasses import dataclass

import pyarrow as pa
from pyiceberg.table.snapshots import Operation

from streamgom.config.sink import SinkSettings
from streamgom.errors import StreamgomError
from streamgom.sink.iceberg import data_files, ledger
from streamgom.sink.iceberg import table as tables
from streamgom.sink.iceberg.manifests import days_of
from streamgom.sink.iceberg.sweeping import sweep, sweeps_of
from streamgom.sink.iceberg.table import Change, IcebergTable
from streamgom.sink.iceberg.version import OTHER, TableVersion
from streamgom.sink.layout import Tuner
from streamgom.sink.publishing.compacting import alike, groups, merged_name
from streamgom.sink.publishing.contract import ResultFile
from streamgom.sink.runs import Run
from streamgom.sink.selection import Selection

log = logging.getLogger(__name__)

#: It is due after so many seconds or snapshots, whichever comes first.
EVERY_SECONDS, EVERY_SNAPSHOTS = 1800, 48
_CLAIM = "streamgom.upkeep"


def claim(version: TableVersion) -> dict[str, str]:
    """The property that claims it, if it is due. A table's first commit only starts the count."""
    number, now = version.table.last_sequence_number, tables.now_ms()
    if last := version.properties.get(_CLAIM):
        last_number, last_time = map(int, last.split())
        if number - last_number < EVERY_SNAPSHOTS and abs(now - last_time) < EVERY_SECONDS * 1000:
            return {}
    return {_CLAIM: f"{number} {now}"}


def is_claimed(change: Change, after: TableVersion) -> bool:
    return _CLAIM in change.properties and after.table.last_sequence_number > 1


@dataclass
class Upkeep:
    table: IcebergTable
    settings: SinkSettings
    layout: Tuner | None = None
    #: Only the holder of the lock merges the files of runs. It gives the last run.
    locked: bool = False
    last_run: Run | None = None
    stop: threading.Event | None = None

    def as_due(self, *, idle: bool = False) -> None:
        """For the days that changed lately. No result needs it, so a failure only warns."""
        try:
            version = self.table.current()
            busy = set() if idle else {file.day for file in ledger.recent(version)}
            self.on(_changed_days(version), busy)
        except (StreamgomError, FileNotFoundError) as error:
            log.warning("%s was not compacted this time: %s", self.table.name, error)

    def on(self, days: Collection[range], busy: Collection[int] = ()) -> None:
        """More files will come on the `busy` days."""
        version = self.table.current()
        for group in self._groups(version, days, busy):
            if self.stop and self.stop.is_set():
                return
            self._merge(version, group)
        sweep(self.table, days)

    def _groups(
        self, version: TableVersion, days: Collection[range], busy: Collection[int]
    ) -> Iterator[list[ResultFile]]:
        # What another engine has compacted is left to it.
        files = (f for f in version.files(days) if OTHER not in f.name)
        for same in alike((f for f in files if self.locked or not f.by_a_run), self.last_run):
            same.sort(key=lambda file: -file.details.size)
            sized = ((file, file.details.entry.record_count, file.details.size) for file in same)
            for group in groups(sized, self.settings):
                # A growing file waits until as much again has come, so a row is seldom rewritten.
                while group[0].day in busy and len(group) > 1 and _outweighs_the_rest(group):
                    group.pop(0)
                if len(group) > 1:
                    yield group

    def _merge(self, listed: TableVersion, group: list[ResultFile]) -> None:
        assert listed.description and listed.columns
        names, place = listed.description.schema.names, listed.place
        try:
            batches = [b for f in group for b in data_files.decode(listed, f, names, Selection())]
        except FileNotFoundError as error:
            raise self.table.missing(listed, error) from None
        added, sweeps = [], sweeps_of(self.table.current())
        if any(batches):
            rows, token = pa.Table.from_batches(batches), secrets.token_hex(8)
            encoded, data = data_files.encode(rows, listed.columns, self.layout, self.settings)
            path = encoded.path(
                ResultFile(group[0].day, merged_name(group[0], token)), place, token
            )
            place.volume.write(path, data)
            added.append(encoded.entry(place, path))

        def plan(version: TableVersion) -> Change | None:
            if sweeps_of(version) != sweeps or any(version.changed(group)):
                return None
            return Change(Operation.REPLACE, added, [file.details.entry for file in group])

        version, committed = self.table.change(plan)
        if not committed:
            # At once, as it may hold rows that have just been erased.
            for entry in {*added} - {f.details.entry for f in version.files_on([group[0].day])}:
                place.io.delete(entry.file_path)


def _outweighs_the_rest(group: list[ResultFile]) -> bool:
    return bool(group[0].details.size > 2 * sum(file.details.size for file in group[1:]))


def _changed_days(version: TableVersion) -> set[range]:
    """Those on which the snapshots that are kept do not all agree."""
    lists = [set(version.place.manifests.of(each)) for each in version.metadata.snapshots]
    changed = set.union(*lists) - set.intersection(*lists) if lists else set()
    return {days_of(manifest, version.metadata) for manifest in changed}


class Background:
    """Does the service's upkeep on a thread of its own, so that no put waits for it."""

    def __init__(self, table: IcebergTable, settings: SinkSettings) -> None:
        self._stop, self._due = threading.Event(), threading.Event()
        self._starting = threading.Lock()
        self._upkeep = Upkeep(table, settings, stop=self._stop)
        self._thread = threading.Thread(target=self._run, name="upkeep", daemon=True)
        self._last_put: float | None = None

    def after_put(self, layout: Tuner | None, due: bool) -> None:
        self._upkeep.layout, self._last_put = layout, time.monotonic()
        if due:
            self._due.set()
        with self._starting:
            if self._thread.ident is None:
                self._thread.start()

    def close(self) -> None:
        self._stop.set()
        self._due.set()
        if self._thread.ident is not None:
            self._thread.join()

    def _run(self) -> None:
        while True:
            due = self._due.wait(EVERY_SECONDS)
            self._due.clear()
            if self._stop.is_set():
                return
            # When the input has stopped, no later put claims it.
            idle = self._last_put is not None and time.monotonic() - self._last_put > EVERY_SECONDS
            if idle:
                self._last_put = None
            if due or idle:
                self._upkeep.as_due(idle=idle)
