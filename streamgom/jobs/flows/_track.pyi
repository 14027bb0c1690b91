import numpy as np
import numpy.typing as npt
import pyarrow as pa

from streamgom.model.events import Int64s, Mask

_Bytes = npt.NDArray[np.uint8]

CONNECTION_SIZE: int

class Tracker:
    """Collects the rows of one call of the job. Arrays must be contiguous."""

    def __init__(
        self, keys: pa.Array, transitions: _Bytes, ports: _Bytes, limits: tuple[int, ...]
    ) -> None:
        """`limits` are the time-outs (usual, interactive, close, datagram) and the longest row."""

    def advance(
        self,
        offsets: Int64s,
        indices: Int64s,
        times: Int64s,
        segments: _Bytes,
        connections: _Bytes,
        is_open: Mask,
        deadlines: Int64s,
    ) -> None:
        """Follow each key's packets. `connections` and `deadlines` are changed in place."""

    def close(self, connections: _Bytes, reason: int) -> None:
        """Finish every key's flow, for `reason` unless it has closed."""

    def finished(self) -> bytes: ...

def pack_texts(
    rows: npt.NDArray[np.void], first: int, width: int, offsets: pa.Buffer, packed: pa.Buffer
) -> int:
    """Gather the zero-padded text at byte `first` of each row. Returns the bytes written."""
