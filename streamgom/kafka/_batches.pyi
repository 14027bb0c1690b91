import numpy as np
import numpy.typing as npt
import pyarrow as pa

from streamgom.model.events import Int64s, Mask

def crc32c(data: bytes) -> int: ...
def index(raw: bytes) -> Int64s: ...
def checksums_match(raw: bytes, starts: Int64s, stops: Int64s) -> bool: ...
def split(
    data: memoryview,
    starts: Int64s,
    stops: Int64s,
    bases: Int64s,
    counts: Int64s,
    first_offset: int,
    name: bytes,
) -> tuple[Int64s, Int64s, Int64s, npt.NDArray[np.int32], Mask, npt.NDArray[np.uint8]]: ...
def metadata(
    data: memoryview, starts: Int64s, stops: Int64s, counts: Int64s, name: bytes
) -> Int64s: ...
def join(
    values: pa.Array,
    stamps: npt.NDArray[np.uint8],
    layout_codes: Int64s,
    layouts: pa.Array,
    name: bytes,
    first: int,
    limit: int,
) -> tuple[npt.NDArray[np.uint8], int]: ...
