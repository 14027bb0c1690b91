"""The codecs of an Avro container's blocks."""

import zlib
from collections.abc import Callable, Sequence
from typing import Any

from streamgom.sources.compression import codec_of

_CHECKSUM_BYTES = 4


def decompress(codec: str, blocks: Sequence[bytes], most: int) -> bytes:
    """The blocks' records. Raises `ValueError` if they are damaged, or over `most` bytes."""
    parts, room = [], most
    for block in blocks:
        try:
            parts.append(CODECS[codec](block, room + 1))
        except Exception as error:  # each library has an error class of its own
            raise ValueError(f"a block cannot be decompressed: {error}") from None
        if (room := room - len(parts[-1])) < 0:
            raise ValueError(f"blocks hold more than {most:,} bytes")
    return b"".join(parts)


def _streamed(decompressor: Any, block: bytes, most: int) -> bytes:
    content: bytes = decompressor.decompress(block, most)
    if len(content) < most and not decompressor.eof:
        raise ValueError("it ends too soon")
    return content


def _deflate(block: bytes, most: int) -> bytes:
    from isal import isal_zlib

    return _streamed(isal_zlib.decompressobj(-zlib.MAX_WBITS), block, most)


def _by_magic(block: bytes, most: int) -> bytes:
    if not (codec := codec_of(block[:16])):
        raise ValueError("it does not begin as its codec's do")
    return _streamed(codec(), block, most)


def _snappy(block: bytes, most: int) -> bytes:
    from cramjam import snappy

    packed = block[:-_CHECKSUM_BYTES]
    _check_size(snappy.decompress_raw_len(packed), most)
    content = bytes(snappy.decompress_raw(packed))
    if zlib.crc32(content).to_bytes(_CHECKSUM_BYTES) != block[-_CHECKSUM_BYTES:]:
        raise ValueError("its checksum is wrong")
    return content


def _lz4(block: bytes, most: int) -> bytes:
    """Not in the specification, but fastavro writes it."""
    import lz4.block

    _check_size(int.from_bytes(block[:4], "little"), most)
    return bytes(lz4.block.decompress(block))


def _check_size(claimed: int, most: int) -> None:
    if claimed >= most:
        raise ValueError(f"it claims to hold {claimed:,} bytes")


CODECS: dict[str, Callable[[bytes, int], bytes]] = {
    "null": lambda block, _: block,
    "deflate": _deflate,
    "snappy": _snappy,
    **dict.fromkeys(("zstandard", "bzip2", "xz"), _by_magic),
    "lz4": _lz4,
}
