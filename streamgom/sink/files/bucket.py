"""A folder of results in S3, where an object appears whole or not at all."""

from contextlib import suppress

import pyarrow as pa
import pyarrow.fs

from streamgom.errors import ConfigError
from streamgom.sink.files.volume import Volume
from streamgom.sources.s3 import s3_filesystem


class Bucket(Volume):
    def __init__(self, root: str) -> None:
        super().__init__(root)
        self._prefix = root.removeprefix("s3://")
        with self.attempt("reach", ""):
            self._s3 = s3_filesystem(self._prefix.partition("/")[0])

    def open(self, path: str) -> pa.NativeFile:
        with self.attempt("read", path):
            return self._s3.open_input_file(f"{self._prefix}/{path}")

    def write(self, path: str, data: bytes | pa.Buffer, replace: bool = True) -> None:
        # pyarrow has no conditional put, so two first writers at one instant both succeed.
        if not replace and self.read(path) is not None:
            return
        with self.attempt("write", path):
            try:
                with self._s3.open_output_stream(f"{self._prefix}/{path}", None) as file:
                    file.write(data)
            except OSError as error:
                if "NO_SUCH_BUCKET" in str(error):
                    raise ConfigError(f"{self.root}: no such bucket; create it first") from None
                raise

    def move(self, source: str, target: str) -> None:
        with self.attempt("write", target):
            self._s3.copy_file(f"{self._prefix}/{source}", f"{self._prefix}/{target}")
        self.delete(source)

    def list(self, folder: str = "", recursive: bool = False) -> list[str]:
        top = f"{self._prefix}/{folder}".rstrip("/")
        selector = pyarrow.fs.FileSelector(top, allow_not_found=True, recursive=recursive)
        with self.attempt("list", folder):
            found = self._s3.get_file_info(selector)
        skipped = len(self._prefix) + 1
        return sorted(info.path[skipped:] for info in found if info.is_file or not recursive)

    def delete(self, path: str) -> None:
        with suppress(FileNotFoundError), self.attempt("delete", path):
            self._s3.delete_file(f"{self._prefix}/{path}")

    def delete_tree(self, folder: str) -> None:
        with suppress(FileNotFoundError), self.attempt("delete", folder):
            self._s3.delete_dir(f"{self._prefix}/{folder}")
