"""The objects of one bucket, the same in every cloud. Every failure is an `OSError`."""

import io
import re
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from functools import partial
from itertools import chain, takewhile
from typing import Any

from obstore import exceptions

from streamgom.sources.bucket_clients import Clients, Keys, clients_for
from streamgom.sources.buckets import SETUP
from streamgom.sources.ranges import RangeReader

_LARGE_UPLOAD_BYTES = 1 << 20
_PAGE_OBJECTS = 1000

_NO_BUCKET = {"NoSuchBucket", "ContainerNotFound"}
_DENIED = "AccessDenied"
#: Refusals that the next request's clock or token may not meet.
_PASSING = {"RequestTimeTooSkewed", "ExpiredToken"}
_LASTING = {
    *_NO_BUCKET,
    *("InvalidBucketName", "InvalidResourceName", "InvalidToken", "InvalidArgument"),
    *("AuthorizationHeaderMalformed", "PermanentRedirect", "EntityTooLarge"),
}


class RefusedError(OSError):
    """The store will refuse this again, until somebody changes a name, key or permission."""

    def __init__(self, message: str, code: str = "") -> None:
        super().__init__(message)
        self.code = code


@dataclass(frozen=True)
class Object:
    key: str
    size: int
    #: Seconds since 1970.
    modified: float
    #: What a conditional request names it by. Each write changes it.
    e_tag: str | None
    version: str | None

    @classmethod
    def of(cls, meta: Any) -> "Object":
        modified = meta["last_modified"].timestamp()
        return cls(meta["path"], meta["size"], modified, meta["e_tag"], meta["version"])


class Objects:
    def __init__(self, bucket: str, keys: Callable[[], Keys] = dict) -> None:
        """`bucket` is `SCHEME://NAME`. `keys` is asked for each request, as they may expire."""
        self._setup = SETUP[bucket.partition("://")[0]]
        self._clients: Callable[[], Clients] = lambda: clients_for(bucket, keys())
        with self._explaining():
            self._clients()

    @property
    def _client(self) -> Any:
        return self._clients().usual

    @property
    def _uploading(self) -> Any:
        return self._clients().uploading

    def find(self, key: str) -> Object | None:
        with suppress(FileNotFoundError), self._explaining():
            return Object.of(self._client.head(key))
        return None

    def starting_with(self, prefix: str) -> list[Object]:
        """By key. The prefix may end in the middle of a name, and no more than it is listed."""
        folder, _, name = prefix.rpartition("/")
        # A listing is by whole folders, but it can begin after any key.
        exact = self.find(prefix) if name else None
        with self._explaining():
            offset = prefix if name else None
            pages = self._client.list(folder or None, offset=offset, chunk_size=_PAGE_OBJECTS)
            listed = map(Object.of, chain.from_iterable(pages))
            found = list(takewhile(lambda each: each.key[: len(prefix)] <= prefix, listed))
        found = [each for each in found if each.key.startswith(prefix) and each.key != prefix]
        found = sorted([exact, *found] if exact else found, key=lambda each: each.key)
        # Other tools mark a folder with an empty object.
        folders = {each.key[: at.start()] for each in found for at in re.finditer("/", each.key)}
        return [each for each in found if each.size or each.key not in folders]

    def children(self, folder: str) -> list[str]:
        """The keys of the objects and folders directly in a folder, sorted."""
        with self._explaining():
            listed = self._client.list_with_delimiter(folder or None)
        keys = {*listed["common_prefixes"], *(meta["path"] for meta in listed["objects"])}
        return sorted(keys - {folder})

    def open(self, found: Object) -> io.BufferedIOBase:
        """If the object is replaced meanwhile, a read raises `FileNotFoundError`."""
        return RangeReader(partial(self._read_range, found), found.size)

    def read(self, key: str) -> tuple[bytes, Object]:
        with self._explaining():
            answer = self._client.get(key)
            found = Object.of(answer.meta)
            return bytes(answer.bytes()), found

    def put(self, key: str, data: Any) -> None:
        self._put(key, data, "overwrite")

    def create(self, key: str, data: Any) -> None:
        """Nothing is written if there is such an object."""
        try:
            self._put_if(key, data, "create", lambda: self.find(key) is None)
        except FileExistsError:
            # S3 says the same while another write is under way, which may yet fail.
            if self.find(key) is None:
                raise OSError(f"{key} is being written by another process") from None

    def replace(self, found: Object, data: bytes) -> None:
        """Nothing is written if the object has changed or gone since it was found."""
        names = {"e_tag": found.e_tag, "version": found.version}
        version = {name: value for name, value in names.items() if value}
        with suppress(FileNotFoundError):
            self._put_if(found.key, data, version, lambda: self.find(found.key) == found)

    def _put_if(self, key: str, data: Any, condition: Any, holds: Callable[[], bool]) -> None:
        try:
            self._put(key, data, condition)
        except RefusedError as refusal:
            if refusal.code != "NotImplemented":
                raise
            if holds():  # the best that a store with no conditional writes allows
                self.put(key, data)

    def move(self, source: str, target: str) -> None:
        with self._explaining():
            self._uploading.copy(source, target, overwrite=True)
        self.delete(source)

    def delete(self, key: str) -> None:
        with suppress(FileNotFoundError), self._explaining():
            self._client.delete(key)

    def _put(self, key: str, data: Any, mode: Any) -> None:
        """In one request, since a killed process could not abort an upload in parts."""
        view = memoryview(data).cast("B")
        with self._explaining():
            client = self._uploading if len(view) > _LARGE_UPLOAD_BYTES else self._client
            client.put(key, view, mode=mode, use_multipart=False)

    def _read_range(self, found: Object, start: int, stop: int) -> memoryview:
        options = {"range": (start, stop)} | ({"if_match": found.e_tag} if found.e_tag else {})
        with self._explaining():
            return memoryview(self._client.get(found.key, options=options).bytes())

    @contextmanager
    def _explaining(self) -> Iterator[None]:
        try:
            yield
        except exceptions.AlreadyExistsError:
            raise FileExistsError("there is such an object") from None
        except exceptions.PreconditionError:
            raise FileNotFoundError("the object was replaced meanwhile") from None
        except (exceptions.BaseError, FileNotFoundError, ValueError) as error:
            raise _explain(error, self._setup) from None


def _explain(error: Exception, setup: str) -> OSError:
    """obstore's own text is a page long. The store's answer, if there was one, is inside it."""
    text = str(error).partition("\n\nDebug source")[0]
    code, message = (re.search(f"<{tag}>([^<\n]*)", text) for tag in ("Code", "Message"))
    denied = isinstance(error, exceptions.PermissionDeniedError | exceptions.UnauthenticatedError)
    denied |= bool(re.search(r"status code: 40[13]\b", text))
    name = code[1] if code else _DENIED if denied else ""
    cause = f"{name}: {message[1].rstrip('.')}" if message else name or text.partition("\n")[0]
    if name in _NO_BUCKET:
        return RefusedError(f"no such bucket ({name}); create it first, or check its name", name)
    if isinstance(error, FileNotFoundError):
        return FileNotFoundError("no such object")
    lasting = denied or name in (*_LASTING, "NotImplemented") or isinstance(error, ValueError)
    if lasting and name not in _PASSING:
        return RefusedError(f"{cause}; check the address and {setup}", name)
    return OSError(cause if name else f"{cause}; check the network and {setup}")
