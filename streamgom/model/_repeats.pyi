import pyarrow as pa

from streamgom.model.events import Int64s, Mask

def find_repeats(
    bounds: Int64s, values: pa.Array, times: Int64s | None = None, expiries: Int64s | None = None
) -> Mask: ...
