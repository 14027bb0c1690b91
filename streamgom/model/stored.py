"""Versions and codecs of stored formats, so that no name in the code is part of one."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Generic, Protocol, TypeVar

import orjson

from streamgom.errors import StateError

T = TypeVar("T")


@dataclass(frozen=True)
class Format:
    """One row of docs/stored-formats.md."""

    #: The version that this release writes. It reads all earlier ones.
    version: int

    def check(self, version: int, place: object, advice: str = "upgrade streamgom") -> None:
        if version > self.version:
            raise StateError(
                f"{place} has format version {version}, and this release reads up to "
                f"{self.version}; {advice}"
            )

    def to_json(self, fields: Mapping[str, Any]) -> bytes:
        return orjson.dumps({"v": self.version, **fields})

    def from_json(self, stored: bytes | str, place: str, foreign: str) -> dict[str, Any]:
        """The fields beside the version. `foreign` says what is wrong with anything else."""
        try:
            fields = dict(orjson.loads(stored))
            version = int(fields.pop("v"))
        except (ValueError, TypeError, KeyError):
            raise StateError(f"{place} {foreign}") from None
        self.check(version, place)
        return fields


class Codec(Protocol):
    """Between a value and JSON's types."""

    def encode(self, value: Any, /) -> Any: ...

    def decode(self, stored: Any, /) -> Any: ...


class Fields(Generic[T]):
    """An object as a JSON object: `attribute="stored key"`, or `attribute=("stored key", codec)`.

    A key that an earlier release did not write leaves its attribute at the default.
    """

    def __init__(self, kind: type[T], /, **keys: str | tuple[str, Codec]) -> None:
        self.kind = kind
        self._keys = [
            (attribute, key, None) if isinstance(key, str) else (attribute, *key)
            for attribute, key in keys.items()
        ]

    def encode(self, value: T) -> dict[str, Any]:
        stored = {}
        for attribute, key, codec in self._keys:
            field = getattr(value, attribute)
            stored[key] = field if codec is None or field is None else codec.encode(field)
        return stored

    def decode(self, stored: Mapping[str, Any], **given: Any) -> T:
        """`given` are the attributes that are stored elsewhere."""
        for attribute, key, codec in self._keys:
            if key in stored:
                field = stored[key]
                given[attribute] = field if codec is None or field is None else codec.decode(field)
        return self.kind(**given)


@dataclass(frozen=True)
class Items:
    """A tuple, or another `kind` of sequence, as a JSON array."""

    codec: Codec | None = None
    kind: Any = tuple

    def encode(self, values: Iterable[Any]) -> list[Any]:
        return list(map(self.codec.encode, values) if self.codec else values)

    def decode(self, stored: Sequence[Any]) -> Any:
        return self.kind(map(self.codec.decode, stored) if self.codec else stored)


@dataclass(frozen=True)
class Numbered:
    """A dict by number as a JSON object."""

    codec: Codec

    def encode(self, values: Mapping[int, Any]) -> dict[str, Any]:
        return {str(number): self.codec.encode(value) for number, value in values.items()}

    def decode(self, stored: Mapping[str, Any]) -> dict[int, Any]:
        return {int(number): self.codec.decode(value) for number, value in stored.items()}
