"""Small named records that a store keeps beside its results, and their stored form."""

import json
from abc import ABC, abstractmethod
from collections.abc import Mapping
from typing import Any

from streamgom.errors import StateError
from streamgom.model.stored import Format


class Metadata(ABC):
    """Any thread may call it. A fault that may pass is an `UnavailableError`."""

    #: The store's address, for messages.
    place: str

    @abstractmethod
    def save(self, name: str, data: bytes) -> None:
        """Durable on return. Up to a megabyte is replaced atomically."""

    @abstractmethod
    def load(self, name: str) -> bytes | None: ...

    @abstractmethod
    def names(self, prefix: str) -> list[str]:
        """The records whose names start so, sorted."""

    @abstractmethod
    def delete(self, name: str) -> None:
        """Remove a record, if it is there."""


class RecordFormat(Format):
    """JSON that people can read, with its version first."""

    def pack(self, fields: Mapping[str, Any]) -> bytes:
        return json.dumps({"version": self.version, **fields}, indent=1).encode() + b"\n"

    def unpack(self, data: bytes, place: object) -> dict[str, Any]:
        try:
            fields: dict[str, Any] = json.loads(data)
            version = int(fields.pop("version"))
        except (ValueError, KeyError, TypeError, AttributeError):
            raise StateError(
                f"{place} is damaged; restore it, or write the results to a new destination"
            ) from None
        self.check(version, place)
        return fields

    def load(self, metadata: Metadata, name: str) -> dict[str, Any] | None:
        data = metadata.load(name)
        return None if data is None else self.unpack(data, f"{metadata.place}: the record {name}")
