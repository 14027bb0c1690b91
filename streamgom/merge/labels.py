"""A job's labels as rows: each event with the id of its result, and its position there."""

import pyarrow as pa
import pyarrow.compute as pc

from streamgom.model.arrays import as_arrow, strings, take
from streamgom.model.job import EVENT_COLUMNS, TIMESTAMP, Labels


def labelled_events(labels: Labels, keys: pa.Array, result_ids: pa.Array) -> pa.RecordBatch:
    times, *fields = labels.events.columns
    times, positions = times.view(TIMESTAMP), as_arrow(labels.positions)
    session_ids = take(result_ids, as_arrow(labels.results))
    ids = pc.binary_join_element_wise(session_ids, positions.cast(pa.string()), strings(["-"])[0])
    keys = take(keys, as_arrow(labels.owners[labels.results]))
    columns = [ids, keys, times, times, times, session_ids, positions, *fields]
    return pa.record_batch(
        columns, schema=pa.schema([*EVENT_COLUMNS, *labels.events.schema.remove(0)])
    )
