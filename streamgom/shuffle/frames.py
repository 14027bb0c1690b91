"""The frame around binary stored formats.

It is `SGOM`, the format's version in a byte, the header's length (four bytes, little-endian), a
JSON header and a body.
"""

import struct
from collections.abc import Mapping, Sequence
from itertools import accumulate, pairwise
from typing import Any

import orjson

from streamgom.errors import StateError
from streamgom.model.stored import Format

Bytes = bytes | memoryview

_MAGIC = b"SGOM"
_PREFIX = struct.Struct("<4sBI")


def frame(form: Format, header: Mapping[str, Any], body: Bytes = b"") -> bytes:
    text = orjson.dumps(header)
    return b"".join([_PREFIX.pack(_MAGIC, form.version, len(text)), text, body])


def unframe(form: Format, record: Bytes, place: str) -> tuple[dict[str, Any], memoryview]:
    view = memoryview(record).cast("B")
    if len(view) < _PREFIX.size or view[: len(_MAGIC)] != _MAGIC:
        raise StateError(
            f"{place} was not written by streamgom; nothing else may write to its topics. "
            "Give the pipeline a `name` of its own"
        )
    _, version, length = _PREFIX.unpack_from(view)
    form.check(version, place)
    body_start = _PREFIX.size + length
    return orjson.loads(view[_PREFIX.size : body_start]), view[body_start:]


def frame_several(form: Format, header: Mapping[str, Any], parts: Sequence[Bytes]) -> bytes:
    return frame(form, {**header, "sizes": list(map(len, parts))}, b"".join(parts))


def unframe_several(
    form: Format, record: Bytes, place: str
) -> tuple[dict[str, Any], list[memoryview]]:
    header, body = unframe(form, record, place)
    return header, [body[start:stop] for start, stop in pairwise([0, *accumulate(header["sizes"])])]
