"""A table's files, through the volumes that folders use.

PyIceberg's own `FileIO` does not sync a local file, and uploads in parts that a kill leaves behind.
"""

import io
import re
from collections.abc import Callable, Mapping
from typing import Any

from pyiceberg.io import FileIO, InputFile, OutputFile

from streamgom.errors import ConfigError
from streamgom.sink.files.volume import Disk, Volume

_SCHEMES = {"s3": "s3", "s3a": "s3", "s3n": "s3", "gs": "gs", "gcs": "gs"}
_SCHEMES |= dict.fromkeys(("abfs", "abfss", "wasb", "wasbs"), "az")
#: For each cloud, obstore's name for each of PyIceberg's properties. The later of two wins.
_KEYS = {
    "s3": {
        f"{prefix}.{name}": name.replace("-", "_")
        for prefix in ("client", "s3")
        for name in ("endpoint", "region", "access-key-id", "secret-access-key", "session-token")
    },
    "gs": {"gcs.oauth2.token": "bearer_token", "gcs.service.host": "base_url"},
    "az": {
        **{
            f"adls.{name}": name.replace("-", "_")
            for name in ("account-key", "token", "client-id", "client-secret", "tenant-id")
        },
        "adls.sas-token": "sas_key",
    },
}


def open_volume(location: str, properties: Callable[[], Mapping[str, Any]]) -> Volume:
    """Keys among the catalog's `properties` go before those of the environment."""
    if not (url := _url(location)):
        return Disk(re.sub("^file:(//)?", "", location))
    scheme, authority, path = url.groups()
    if (cloud := _SCHEMES.get(scheme)) is None:
        raise ConfigError(f"{location}: a table must be on a disk, or in S3, GCS or Azure")
    from streamgom.sink.files.bucket import Bucket

    bucket, _, account = authority.partition("@")
    names, fixed = _KEYS[cloud], {}
    if account:
        names = names | {f"adls.sas-token.{account}": "sas_key"}
        fixed = {"account_name": account.partition(".")[0]}

    def keys() -> dict[str, str]:
        given = properties()
        return fixed | {key: given[name] for name, key in names.items() if given.get(name)}

    return Bucket(f"{cloud}://{bucket}{path}".rstrip("/"), keys)


def _url(location: str) -> re.Match[str] | None:
    return re.fullmatch(r"(?s)(?!file:)(\w+)://([^/]*)(.*)", location)


class VolumeIO(FileIO):
    def locate(self, location: str) -> tuple[Volume, str]:
        """On a disk the volume is the table's folder, where halves of files are kept."""
        root = f"{url[1]}://{url[2]}" if (url := _url(location)) else location.rsplit("/", 2)[0]
        return open_volume(root, lambda: self.properties), location[len(root) + 1 :]

    def new_input(self, location: str) -> "_File":
        return _File(location, *self.locate(location))

    def new_output(self, location: str) -> "_File":
        return self.new_input(location)

    def delete(self, location: str | InputFile | OutputFile) -> None:
        volume, path = self.locate(location if isinstance(location, str) else location.location)
        volume.delete(path)


class _File(InputFile, OutputFile):
    def __init__(self, location: str, volume: Volume, path: str) -> None:
        super().__init__(location)
        self._volume, self._path = volume, path
        self._written: int | None = None

    def __len__(self) -> int:
        if self._written is not None:
            return self._written
        with self._volume.open(self._path) as file:
            return int(file.size())

    def exists(self) -> bool:
        return self._volume.read(self._path) is not None

    def open(self, seekable: bool = True) -> Any:
        if self._path.endswith(".parquet"):
            return self._volume.open(self._path)
        if (data := self._volume.read(self._path)) is None:
            raise FileNotFoundError(self.location)
        return io.BytesIO(data)

    def create(self, overwrite: bool = False) -> Any:
        """Every name is new."""
        return _Buffer(self._write)

    def to_input_file(self) -> InputFile:
        return self

    def _write(self, data: bytes) -> None:
        self._volume.write(self._path, data)
        self._written = len(data)


class _Buffer(io.BytesIO):
    """Is written when it is closed, but not when it is merely dropped."""

    def __init__(self, write: Callable[[bytes], None]) -> None:
        super().__init__()
        self._write = write

    def close(self) -> None:
        if not self.closed:
            data = self.getvalue()
            super().close()
            self._write(data)

    def __del__(self) -> None:
        pass
