"""Decompressing record batches into one buffer, a bounded piece at a time."""

from collections.abc import Callable

import lz4.frame
import numpy as np
import pyarrow as pa
from aiokafka import codec

from streamgom.kafka._lz4 import read_frames
from streamgom.model.events import Int64s

#: A fetch may be a hundred times its size once decompressed. Only one large batch exceeds this.
PIECE_BYTES = 20 << 20
LZ4 = 3
#: Logs seldom shrink more, so a small fetch is one piece and still takes a small buffer.
_USUAL_RATIO = 32
_DECOMPRESSORS: dict[int, Callable[[bytes], bytes]] = {
    0: lambda body: body,
    1: codec.gzip_decode,
    2: codec.snappy_decode,
    LZ4: lz4.frame.decompress,
    4: codec.zstd_decode,
}


def decompress(
    raw: bytes, codecs: Int64s, starts: Int64s, stops: Int64s
) -> tuple[pa.Buffer, Int64s, Int64s]:
    """As many of the first bodies as make a piece, and where each lies in it.

    Raises `ValueError` for one that is damaged.
    """
    if not codecs.any():
        return pa.py_buffer(raw), starts, stops
    size = min(PIECE_BYTES, _USUAL_RATIO * int(stops[-1] - starts[0] + 1))
    bounds = np.zeros(len(starts) + 1, np.int64)
    while True:
        data = pa.allocate_buffer(size)
        room = memoryview(data).cast("B")
        if (codecs == LZ4).all():
            count = read_frames(raw, starts, stops, room, bounds[1:])
        else:
            count = _read_any(raw, codecs, starts, stops, room, bounds[1:])
        if count == len(starts) or (count and size >= PIECE_BYTES):
            return data.slice(0, bounds[count]), bounds[:count], bounds[1 : count + 1]
        size = PIECE_BYTES if size < PIECE_BYTES else 4 * size


def _read_any(
    raw: bytes, codecs: Int64s, starts: Int64s, stops: Int64s, room: memoryview, ends: Int64s
) -> int:
    """`read_frames` for every codec."""
    end, bodies = 0, zip(codecs.tolist(), starts.tolist(), stops.tolist(), strict=True)
    for count, (number, start, stop) in enumerate(bodies):
        try:
            body = _DECOMPRESSORS[number](raw[start:stop])
        except MemoryError:
            raise
        except Exception as error:  # the codecs share no base class
            raise ValueError(repr(error)) from None
        if end + len(body) > len(room):
            return count
        room[end : end + len(body)] = body
        end = ends[count] = end + len(body)
    return len(starts)
