"""The codecs of record batches. A fetch is decompressed into one buffer, a range at a time."""

import lz4.frame
import numpy as np
import pyarrow as pa
from aiokafka.codec import snappy_decode

from streamgom.config.kafka import Codec
from streamgom.kafka import _lz4
from streamgom.model.events import Int64s

#: A fetch may be a hundred times its size once decompressed. Only one large batch exceeds this.
RANGE_BYTES = 20 << 20
LZ4 = 3
#: Logs seldom shrink more, so a small fetch is one range and still takes a small buffer.
_USUAL_RATIO = 32
_NONE, _SNAPPY = 0, 2
_ARROW_NAMES = {1: "gzip", LZ4: "lz4", 4: "zstd"}


def compress(records: memoryview, codec: Codec) -> tuple[int, bytes]:
    """The codec's number, and the body of a batch."""
    if codec == "none":
        return _NONE, bytes(records)
    if codec == "lz4":
        # Brokers' LZ4 reader refuses blocks that depend on each other.
        return LZ4, lz4.frame.compress(records, block_linked=False, store_size=False)
    [number] = (number for number, name in _ARROW_NAMES.items() if name == codec)
    return number, pa.Codec(codec, compression_level=1).compress(records, asbytes=True)


def decompress(
    raw: bytes, codecs: Int64s, starts: Int64s, stops: Int64s
) -> tuple[pa.Buffer, Int64s, Int64s]:
    """As many of the first bodies as make a range, and where each lies in it.

    Raises `ValueError` for one that is damaged.
    """
    kinds = set(codecs.tolist())
    if kinds <= {_NONE}:
        return pa.py_buffer(raw), starts, stops
    size = min(RANGE_BYTES, _USUAL_RATIO * int(stops[-1] - starts[0] + 1))
    bounds = np.zeros(len(starts) + 1, np.int64)
    while True:
        data = pa.allocate_buffer(size)
        room = memoryview(data).cast("B")
        if kinds == {LZ4}:
            count = _lz4.read_into(room, raw, starts, stops, bounds[1:])
        else:
            count = _read_into(room, raw, codecs, starts, stops, bounds[1:])
        if count == len(starts) or (count and size >= RANGE_BYTES):
            return data.slice(0, bounds[count]), bounds[:count], bounds[1 : count + 1]
        size = RANGE_BYTES if size < RANGE_BYTES else 4 * size


def _read_into(
    room: memoryview, raw: bytes, codecs: Int64s, starts: Int64s, stops: Int64s, ends: Int64s
) -> int:
    """Note in `ends` where each body ends, and return how many fit."""
    end, bodies = 0, zip(codecs.tolist(), starts.tolist(), stops.tolist(), strict=True)
    for count, (codec, start, stop) in enumerate(bodies):
        try:
            end = ends[count] = end + _open(codec, raw[start:stop]).readinto(room[end:])
        except MemoryError:
            raise
        except Exception as error:  # the codecs share no base class
            raise ValueError(repr(error)) from None
        if end == len(room):
            return count
    return len(starts)


def _open(codec: int, body: bytes) -> pa.NativeFile:
    """Arrow decompresses in place and without the GIL, but lacks Kafka's framing of Snappy."""
    reader = pa.BufferReader(snappy_decode(body) if codec == _SNAPPY else body)
    if codec in (_NONE, _SNAPPY):
        return reader
    return pa.CompressedInputStream(reader, _ARROW_NAMES[codec])
