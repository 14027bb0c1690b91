import pyarrow as pa

from streamgom.model.events import Int64s

def merge_runs(rows: pa.RecordBatch, offsets: Int64s, indices: Int64s) -> int: ...
