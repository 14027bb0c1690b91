"""A folder of results in S3, GCS or Azure, where an object appears whole or not at all."""

from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager, suppress

import pyarrow as pa

from streamgom.errors import ConfigError
from streamgom.sink.files.bucket_lock import BucketLock
from streamgom.sink.files.volume import PRIVATE, Volume
from streamgom.sources.bucket_clients import Keys
from streamgom.sources.objects import Objects, RefusedError

_LOCK = f"{PRIVATE}/lock"


class Bucket(Volume):
    def __init__(self, root: str, keys: Callable[[], Keys] = dict) -> None:
        super().__init__(root)
        scheme, _, path = root.partition("://")
        name, _, folder = path.partition("/")
        self._prefix = f"{folder}/" if folder else ""
        with self.attempt("reach", ""):
            self._objects = Objects(f"{scheme}://{name}", keys)

    def open(self, path: str) -> pa.NativeFile:
        with self.attempt("read", path):
            if (found := self._objects.find(self._prefix + path)) is None:
                raise FileNotFoundError(path)
        return pa.PythonFile(self._objects.open(found), "r")

    def read(self, path: str) -> bytes | None:
        with suppress(FileNotFoundError), self.attempt("read", path):
            return self._objects.read(self._prefix + path)[0]
        return None

    def write(self, path: str, data: bytes | pa.Buffer, replace: bool = True) -> None:
        with self.attempt("write", path):
            (self._objects.put if replace else self._objects.create)(self._prefix + path, data)

    def move(self, source: str, target: str) -> None:
        with self.attempt("write", target):
            self._objects.move(self._prefix + source, self._prefix + target)

    def list(self, folder: str = "", recursive: bool = False) -> list[str]:
        top = self._prefix + (f"{folder}/" if folder else "")
        with self.attempt("list", folder):
            if recursive:
                keys = [found.key for found in self._objects.starting_with(top)]
            else:
                keys = self._objects.children(top.rstrip("/"))
        return [key.removeprefix(self._prefix) for key in keys]

    def delete(self, path: str) -> None:
        with self.attempt("delete", path):
            self._objects.delete(self._prefix + path)

    def delete_tree(self, folder: str) -> None:
        for path in self.list(folder, recursive=True):
            self.delete(path)

    @contextmanager
    def lock(self) -> Iterator[Callable[[], None]]:
        def check() -> None:
            with self.attempt("read", _LOCK):
                lock.check()

        with self.attempt("write", _LOCK):
            lock = BucketLock(self._objects, self._prefix + _LOCK, self.root)
        with closing(lock):
            yield check

    @contextmanager
    def attempt(self, action: str, path: str) -> Iterator[None]:
        with super().attempt(action, path):
            try:
                yield
            except RefusedError as error:
                raise ConfigError(f"cannot {action} {self.root}/{path}: {error}") from None
