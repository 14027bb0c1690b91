"""The few file operations that a folder of results needs, on a disk or in a bucket.

Paths are relative to the folder. A failure that may pass, such as a full disk, is an
`UnavailableError`; reading a missing file is a `FileNotFoundError`.
"""

import errno
import os
import secrets
import shutil
import time
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager, suppress
from pathlib import Path

import pyarrow as pa

from streamgom.errors import ConfigError, UnavailableError
from streamgom.sink.lease import busy
from streamgom.sink.metadata import Metadata

#: Holds all that is not a result. Readers of Parquet folders pass over such a name.
PRIVATE = "_streamgom"
_ABANDONED_SECONDS = 3600


class Volume(ABC):
    def __init__(self, root: str) -> None:
        self.root = root

    @abstractmethod
    def open(self, path: str) -> pa.NativeFile: ...

    @abstractmethod
    def write(self, path: str, data: bytes | pa.Buffer, replace: bool = True) -> None:
        """Durable on return. A reader sees all of the file or none of it."""

    @abstractmethod
    def move(self, source: str, target: str) -> None:
        """Replace the target atomically, and durably."""

    @abstractmethod
    def list(self, folder: str = "", recursive: bool = False) -> list[str]:
        """What is in a folder, sorted; if `recursive`, only files. A missing folder is empty."""

    @abstractmethod
    def delete(self, path: str) -> None:
        """Remove a file, if it is there."""

    @abstractmethod
    def delete_tree(self, folder: str) -> None: ...

    @abstractmethod
    def lock(self) -> AbstractContextManager[Callable[[], None]]:
        """As `Store.lock`."""

    def sweep(self, everything: bool = False) -> None:  # noqa: B027
        """Remove the halves of files that killed writers left, or those of live ones too."""

    def read(self, path: str) -> bytes | None:
        try:
            with self.open(path) as file, self.attempt("read", path):
                return bytes(file.read())
        except FileNotFoundError:
            return None

    @contextmanager
    def attempt(self, action: str, path: str) -> Iterator[None]:
        try:
            yield
        except (NotADirectoryError, FileExistsError):
            raise ConfigError(f"{self.root} is, or is under, a file; name a folder") from None
        except OSError as error:
            if isinstance(error, FileNotFoundError) and action != "write":
                raise
            cause = os.strerror(error.errno) if error.errno else str(error)
            raise UnavailableError(f"cannot {action} {self.root}/{path}: {cause}") from error


class Disk(Volume):
    def __init__(self, root: str) -> None:
        super().__init__(root)
        self._root = Path(root).absolute()
        self._partial = self._root / PRIVATE / "partial"

    def open(self, path: str) -> pa.NativeFile:
        with self.attempt("read", path):
            return pa.OSFile(os.fsencode(self._root / path))

    def write(self, path: str, data: bytes | pa.Buffer, replace: bool = True) -> None:
        partial, target = self._partial / secrets.token_hex(8), self._root / path
        with self.attempt("write", path):
            _make_folder(self._partial)
            _make_folder(target.parent)
            try:
                with partial.open("wb") as file:
                    file.write(data)
                    file.flush()
                    os.fsync(file.fileno())
                if replace:
                    partial.replace(target)
                else:
                    _place_unless_taken(partial, target)
            finally:
                partial.unlink(missing_ok=True)
            _sync(target.parent)

    def move(self, source: str, target: str) -> None:
        with self.attempt("write", target):
            _make_folder((self._root / target).parent)
            _sync((self._root / source).replace(self._root / target).parent)

    def list(self, folder: str = "", recursive: bool = False) -> list[str]:
        top = self._root / folder
        with suppress(FileNotFoundError), self.attempt("list", folder):
            found = [(str(top), os.listdir(top))]  # noqa: PTH208 (a `Path` each is slow)
            if recursive:
                found = [(under, names) for under, _, names in os.walk(top)]
            inner = [(f"{Path(under).relative_to(self._root)}/", names) for under, names in found]
            return sorted(at.removeprefix("./") + name for at, names in inner for name in names)
        return []

    def delete(self, path: str) -> None:
        with suppress(FileNotFoundError), self.attempt("delete", path):
            (self._root / path).unlink()
            _sync((self._root / path).parent)
        if not path.startswith(PRIVATE):
            with suppress(OSError):  # it holds other files
                (self._root / path).parent.rmdir()

    def delete_tree(self, folder: str) -> None:
        with suppress(FileNotFoundError), self.attempt("delete", folder):
            shutil.rmtree(self._root / folder)

    def sweep(self, everything: bool = False) -> None:
        abandoned = time.time() - _ABANDONED_SECONDS
        for path in self.list(f"{PRIVATE}/partial"):
            with suppress(OSError):
                if everything or (self._root / path).stat().st_mtime < abandoned:
                    (self._root / path).unlink()

    @contextmanager
    def lock(self) -> Iterator[Callable[[], None]]:
        """It ends with its process. If nothing is published, no trace is left."""
        from filelock import FileLock, Timeout

        path = self._root / PRIVATE / "lock"
        made = [folder for folder in path.parents if not os.path.lexists(folder)]
        lock = FileLock(path, thread_local=False)
        with self.attempt("write", PRIVATE):
            _make_folder(path.parent)
            try:
                lock.acquire(blocking=False)
            except (Timeout, FileNotFoundError):
                raise busy(self.root) from None
        try:
            yield lambda: None
        finally:
            with suppress(OSError):  # the first folder that is not empty ends it
                path.unlink()
                if made and self._partial.exists():
                    self._partial.rmdir()
                for folder in made:
                    folder.rmdir()
            lock.release()


class Subfolder(Metadata):
    """A file for each record."""

    def __init__(self, volume: Volume, folder: str, place: str) -> None:
        self._volume, self._folder, self.place = volume, folder, place

    def save(self, name: str, data: bytes) -> None:
        self._volume.write(f"{self._folder}/{name}", data)

    def load(self, name: str) -> bytes | None:
        return self._volume.read(f"{self._folder}/{name}")

    def names(self, prefix: str) -> list[str]:
        paths = self._volume.list(self._folder, recursive=True)
        names = (path[len(self._folder) + 1 :] for path in paths)
        return [name for name in names if name.startswith(prefix)]

    def delete(self, name: str) -> None:
        self._volume.delete(f"{self._folder}/{name}")


def _place_unless_taken(partial: Path, target: Path) -> None:
    try:
        target.hardlink_to(partial)
    except OSError as error:
        if error.errno not in (errno.EEXIST, errno.EPERM, errno.ENOTSUP):
            raise
        if not target.exists():  # a file system without links
            partial.replace(target)


def _make_folder(folder: Path) -> None:
    if not folder.is_dir():
        _make_folder(folder.parent)
        folder.mkdir(exist_ok=True)
        _sync(folder.parent)


def _sync(folder: Path) -> None:
    """A new name survives a power cut only once its folder is synced."""
    descriptor = os.open(folder, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)
