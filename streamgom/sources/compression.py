"""Compressed streams, known by their first bytes."""

import io
import sys
from collections.abc import Callable
from typing import Any

from streamgom.errors import InputError
from streamgom.sources.faults import naming_failures

_CHUNK_BYTES = 256 << 10


def _gzip() -> Any:
    from isal import igzip_lib

    return igzip_lib.IgzipDecompressor(flag=igzip_lib.DECOMP_GZIP)


def _zstd() -> Any:
    if sys.version_info >= (3, 14):
        from compression import zstd
    else:
        from backports import zstd

    return zstd.ZstdDecompressor()


def _bzip2() -> Any:
    import bz2

    return bz2.BZ2Decompressor()


def _xz() -> Any:
    import lzma

    return lzma.LZMADecompressor()


def _lz4() -> Any:
    import lz4.frame

    return lz4.frame.LZ4FrameDecompressor()


_CODECS: dict[tuple[bytes, ...], Callable[[], Any]] = {
    (b"\x1f\x8b",): _gzip,
    (b"\x28\xb5\x2f\xfd", b"\x50\x2a\x4d\x18"): _zstd,
    tuple(b"BZh%d%s" % (n, block) for n in range(1, 10) for block in (b"1AY", b"\x17rE")): _bzip2,
    (b"\xfd7zXZ\x00",): _xz,
    (b"\x04\x22\x4d\x18",): _lz4,
}


def codec_of(head: bytes) -> Callable[[], Any] | None:
    return next((codec for magic, codec in _CODECS.items() if head.startswith(magic)), None)


class Decompressed(io.RawIOBase):
    """A stream's content, compressed or not. An archive that is cut off gives what it holds."""

    def __init__(self, source: io.BufferedIOBase, name: str, warn: Callable[[str], None]) -> None:
        self._source, self._name, self._warn = source, name, warn
        #: Bytes of the source read so far.
        self.consumed = 0
        self.cut_off = False
        self._pending = self._read(16)
        self._codec = codec_of(self._pending)
        self._member = self._codec() if self._codec else None

    @property
    def compressed(self) -> bool:
        return self._codec is not None

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        view = memoryview(buffer).cast("B")
        if self._codec:
            content = self._decompress(min(len(view), 4 * _CHUNK_BYTES)) if len(view) else b""
        elif self._pending:
            content, self._pending = self._pending[: len(view)], self._pending[len(view) :]
        else:
            with naming_failures(self._name):
                count = self._source.readinto(view)
            self.consumed += count
            return count
        view[: len(content)] = content
        return len(content)

    def close(self) -> None:
        self._source.close()
        super().close()

    def _read(self, size: int) -> bytes:
        with naming_failures(self._name):
            chunk = self._source.read(size)
        self.consumed += len(chunk)
        return chunk

    def _decompress(self, size: int) -> bytes:
        while self._member is not None:
            if self._member.eof:
                self._next_member(self._member.unused_data or b"")
                continue
            chunk, self._pending = self._pending, b""
            starved = not chunk and self._member.needs_input
            if starved:
                chunk = self._read(_CHUNK_BYTES)
            try:
                content: bytes = self._member.decompress(chunk, size)
            except Exception as error:  # each library has an error class of its own
                raise InputError(
                    f"{self._name}: the compressed data is damaged ({error}); fetch it again"
                ) from None
            if content:
                return content
            if starved and not chunk and not self._member.eof:
                self._member, self.cut_off = None, True
                self._warn("the compressed file is cut off; its whole records were read")
        return b""

    def _next_member(self, rest: bytes) -> None:
        """Archives may be joined with `cat`, and padded with zeros."""
        while len(rest := rest.lstrip(b"\0")) < 16 and (more := self._read(_CHUNK_BYTES)):
            rest += more
        codec = codec_of(rest)
        self._pending, self._member = rest, codec() if codec else None
        if rest and not codec:
            self._warn("what follows the compressed data is not compressed, and was left out")
