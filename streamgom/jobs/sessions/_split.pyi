import pyarrow as pa

from streamgom.model.events import Int64s, Mask

def split(
    offsets: Int64s,
    indices: Int64s,
    starts: Int64s,
    ends: Int64s,
    open_starts: Int64s,
    open_ends: Int64s,
    gap: int,
    max_duration: int,
    cuts: Int64s | None = None,
) -> tuple[Int64s, Int64s, Int64s, Mask]: ...
def last_rows(
    bounds: Int64s, indices: Int64s, ends: Int64s, sources: Int64s, positions: Int64s
) -> Int64s: ...
def add_up(
    bounds: Int64s, indices: Int64s, column: pa.Array, at_least: int | None = None
) -> tuple[Int64s, Mask]: ...
