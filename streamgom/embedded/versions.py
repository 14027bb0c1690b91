"""A set of records that changes all at once, with the state that lists them."""

import secrets
from collections.abc import Mapping
from pathlib import Path

import pyarrow as pa

from streamgom.errors import StateError
from streamgom.sink.metadata import Metadata
from streamgom.sources.spill import Spilled, SpillFile

_PREFIX = "kept-"


class Version(Metadata):
    """Changes wait on the local disk, and no stored record is touched. So a kill undoes them."""

    def __init__(self, store: Metadata, records: Mapping[str, str], spill: Path | None) -> None:
        """`records` gives the name that each is stored under."""
        self.place, self._store = store.place, store
        self._records: dict[str, str | Spilled] = dict(records)
        self._new = SpillFile(spill, "name another folder with --spill")

    def save(self, name: str, data: bytes) -> None:
        cells = pa.Array.from_buffers(pa.uint8(), len(data), [None, pa.py_buffer(data)])
        self._records[name] = self._new.write(pa.record_batch([cells], ["data"]))

    def load(self, name: str) -> bytes | None:
        if isinstance(place := self._records.get(name), Spilled):
            return bytes(self._new.read(place)["data"].to_numpy())
        if place is None:
            return None
        if (data := self._store.load(place)) is None:
            raise StateError(
                f"{self.place}: the record {place}, with events that were kept for repair, is "
                "missing; run once without [repair] to drop them, or start again with --overwrite"
            )
        return data

    def names(self, prefix: str) -> list[str]:
        return sorted(name for name in list(self._records) if name.startswith(prefix))

    def delete(self, name: str) -> None:
        self._records.pop(name, None)

    def store(self) -> dict[str, str]:
        """Store what is new, under new names. Gives the `records` of this version."""
        stored = {}
        for name, place in self._records.items():
            stored[name] = place if isinstance(place, str) else _PREFIX + secrets.token_hex(8)
            if isinstance(place, Spilled):
                self._store.save(stored[name], self.load(name) or b"")
        return stored

    def close(self) -> None:
        self._new.close()


def outside(store: Metadata, records: Mapping[str, str]) -> list[str]:
    """The stored records of all other versions, a killed run's among them."""
    return sorted(set(store.names(_PREFIX)) - set(records.values()))
