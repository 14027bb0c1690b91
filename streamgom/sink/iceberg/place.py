"""Where one table keeps its files."""

import time
from collections.abc import Callable, Mapping
from contextlib import suppress
from typing import Any

from pyiceberg.table import Table

from streamgom.errors import StreamgomError
from streamgom.sink.files.volume import PRIVATE, Volume
from streamgom.sink.iceberg.manifests import Manifests
from streamgom.sink.iceberg.storage import VolumeIO, open_volume

#: A catalog may lend keys for the table's bucket, which last for an hour or so.
_KEYS_SECONDS = 300


def token_of(table: Table) -> str:
    """Tells its files from those of a dropped or renamed table that had the same location."""
    return table.metadata.table_uuid.hex[-8:]


class TablePlace:
    def __init__(self, table: Table, load: Callable[[], Table | None]) -> None:
        self.location, self.token, self._load = table.metadata.location, token_of(table), load
        self._renewed, self.io = time.monotonic(), VolumeIO(table.io.properties)
        self.volume = open_volume(self.location, self._properties)
        #: The folder of streamgom's own records. Engines that remove orphan files pass over it.
        self.side_path = f"{PRIVATE}/{self.token}"
        self.side = open_volume(f"{self.location}/{self.side_path}", self._properties)
        self.manifests = Manifests(self.io, self.token)

    def locate(self, location: str) -> tuple[Volume, str]:
        self._properties()
        return self.io.locate(location)

    def renew(self, table: Table) -> None:
        """Take the keys of a fresh load, though not each time, as new keys need a new client."""
        if self._keys_are_old() and token_of(table) == self.token:
            self._renewed, self.io.properties = time.monotonic(), table.io.properties

    def _properties(self) -> Mapping[str, Any]:
        if self._keys_are_old():
            with suppress(StreamgomError):  # the keys that it has may still do
                if table := self._load():
                    self.renew(table)
            self._renewed = time.monotonic()
        return self.io.properties

    def _keys_are_old(self) -> bool:
        return time.monotonic() - self._renewed > _KEYS_SECONDS
