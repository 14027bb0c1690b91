"""Lists the files that paths, folders, globs, `-` and buckets' addresses stand for."""

import glob
import io
import os
import re
import stat
import sys
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from fnmatch import fnmatchcase
from functools import partial
from pathlib import Path
from typing import Any, BinaryIO

from streamgom.errors import InputError
from streamgom.model.names import nearest
from streamgom.sources.buckets import is_in_bucket
from streamgom.sources.compression import Decompressed
from streamgom.sources.faults import ReadError, naming_failures

#: How far into a pipe one can read and still start again.
REWINDABLE_BYTES = 64 << 20
_WILDCARD = re.compile(r"[*?[]")


@dataclass(frozen=True)
class Stored:
    name: str
    #: Bytes as stored; `None` for a pipe.
    size: int | None
    #: Seconds since 1970.
    modified: float
    #: The bytes as stored.
    open_raw: Callable[[], io.BufferedIOBase]
    #: Set for a regular local file.
    path: Path | None = None
    warnings: list[str] = field(default_factory=list, compare=False)

    def open(self) -> "io.BufferedReader[Decompressed]":
        """The decompressed bytes. Their `raw` tells how much of the file has been read."""
        with naming_failures(self.name):
            return io.BufferedReader(Decompressed(self.open_raw(), self.name, self.warn))

    def warn(self, warning: str) -> None:
        if (warning := f"{self.name}: {warning}") not in self.warnings:
            self.warnings.append(warning)


def refuse_missing(pattern: str) -> None:
    raise InputError(describe_absence(pattern))


def ignore_missing(pattern: str) -> None:
    pass


def list_files(
    patterns: Sequence[str | Path], on_missing: Callable[[str], None] = refuse_missing
) -> list[Stored]:
    """Each file once. In folders, names that start with `.` or `_` are passed over."""
    found: dict[object, Stored] = {}
    for pattern in map(str, patterns):
        if pattern == "-":
            matches = [("-", _piped("stdin", lambda: sys.stdin.buffer))]
        else:
            matches = list(_in_bucket(pattern) if is_in_bucket(pattern) else _local(pattern))
        if not matches:
            on_missing(pattern)
        for identity, stored in matches:
            found.setdefault(identity, stored)
    return list(found.values())


def _local(pattern: str) -> Iterator[tuple[Any, Stored]]:
    pattern = os.path.expanduser(pattern)  # noqa: PTH111
    # pathlib's glob takes no absolute pattern.
    paths = [pattern] if os.path.lexists(pattern) else glob.glob(pattern, recursive=True)  # noqa: PTH207
    for path in sorted(map(Path, paths)):
        is_folder = path.is_dir()
        for file in _walk(path) if is_folder else [path]:
            try:
                status = file.stat()
            except FileNotFoundError:  # rotated away, or a dead link
                continue
            except OSError as error:
                raise ReadError(f"{file}: {error.strerror}") from None
            opener = partial(_open_local, file)
            identity = (status.st_dev, status.st_ino)
            if stat.S_ISREG(status.st_mode):
                yield identity, Stored(str(file), status.st_size, status.st_mtime, opener, file)
            elif not is_folder:
                yield identity, _piped(str(file), opener)


def _open_local(file: Path) -> io.BufferedReader:
    return file.open("rb")


def _walk(folder: Path) -> Iterator[Path]:
    def refuse(error: OSError) -> None:
        raise ReadError(f"{error.filename}: {error.strerror}")

    for parent, folders, files in os.walk(folder, onerror=refuse):
        folders[:] = sorted(name for name in folders if not _is_hidden(name))
        yield from (Path(parent, name) for name in sorted(files) if not _is_hidden(name))


def _is_hidden(name: str) -> bool:
    return name.startswith((".", "_"))


def _in_bucket(url: str) -> Iterator[tuple[Any, Stored]]:
    from streamgom.sources.objects import Objects

    scheme, _, path = url.partition("://")
    name, *parts = path.rstrip("/").split("/")
    fixed = next((n for n, part in enumerate(parts) if _WILDCARD.search(part)), len(parts))
    bucket, key = f"{scheme}://{name}", "/".join(parts)
    with naming_failures(url):
        objects = Objects(bucket)
        # An empty object may only mark a folder.
        if key and (exact := objects.find(key)) and exact.size:
            found, parts, fixed = [exact], [], len(parts)
        elif fixed < len(parts):
            found = objects.starting_with(_WILDCARD.split(key, maxsplit=1)[0])
        else:
            found = objects.starting_with(f"{key}/" if key else "")
    for each in found:
        below = each.key.split("/")[fixed:]
        if not any(map(_is_hidden, below)) and _matches(below, parts[fixed:]):
            name = f"{bucket}/{each.key}"
            yield name, Stored(name, each.size, each.modified, partial(objects.open, each))


def _matches(names: Sequence[str], wildcards: Sequence[str]) -> bool:
    """As on disk, a folder that matches brings all that is in it."""
    if not wildcards:
        return True
    if wildcards[0] == "**":
        return any(_matches(names[n:], wildcards[1:]) for n in range(len(names)))
    fits = bool(names) and (names[0] == wildcards[0] or fnmatchcase(names[0], wildcards[0]))
    return fits and _matches(names[1:], wildcards[1:])


def describe_absence(pattern: str) -> str:
    if re.match(r"\w+://", pattern) and not is_in_bucket(pattern):
        return f"{pattern}: only s3://, gs:// and az:// can be read; download it, or pipe it to `-`"
    path = Path(pattern)
    if is_in_bucket(pattern) and not _WILDCARD.search(pattern) and not pattern.endswith("/"):
        return f"{pattern}: no files found; if names only begin so, end the address with *"
    if _WILDCARD.search(pattern) or is_in_bucket(pattern) or path.is_dir():
        return f"{pattern}: no files found"
    beside = [other.name for other in path.parent.glob("*")]
    near = nearest(path.name, beside)
    return f"{pattern}: no such file" + (f"; did you mean {path.with_name(near)}?" if near else "")


def _piped(name: str, connect: Callable[[], BinaryIO]) -> Stored:
    pipe = _Pipe(connect)
    return Stored(name, None, 0.0, partial(_PipeReader, pipe))


class _Pipe:
    """Keeps the start of a pipe, so that it can be sampled and then read from its first byte."""

    def __init__(self, connect: Callable[[], BinaryIO]) -> None:
        self._connect = connect
        self._stream: BinaryIO | None = None
        self._kept = bytearray()
        self._taken = 0

    def read(self, position: int, size: int) -> bytes:
        if position < len(self._kept):
            return bytes(self._kept[position : position + size])
        if position != self._taken:
            raise OSError("a pipe cannot be read twice; save it to a file first")
        self._stream = self._stream or self._connect()
        chunk = self._stream.read(size)
        self._taken += len(chunk)
        if self._taken <= REWINDABLE_BYTES:
            self._kept += chunk
        else:
            self._kept.clear()
        return chunk


class _PipeReader(io.BufferedIOBase):
    """Closing it leaves the pipe open for the next reader."""

    def __init__(self, pipe: _Pipe) -> None:
        self._pipe, self._position = pipe, 0

    def read(self, size: int | None = -1, /) -> bytes:
        assert size is not None and size >= 0, "a pipe is never read whole"
        chunk = self._pipe.read(self._position, size)
        self._position += len(chunk)
        return chunk
