"""The output of `streamgom.label`: each labelled event goes back to its row of the table."""

import numpy as np
import pyarrow as pa

from streamgom.config import Config
from streamgom.config.sessions import SessionSettings
from streamgom.embedded.runner import Discard
from streamgom.model.arrays import as_arrow, as_numpy
from streamgom.model.job import Job

_SHOWN = pa.schema([("session_id", pa.string()), ("position", pa.int64())])
#: An array of `string` holds at most 2 GiB, so ids are gathered as large ones and shown in chunks.
_LABELS = _SHOWN.set(0, pa.field("session_id", pa.large_string()))
_CHUNK_ROWS = 1 << 24


class RowLabels(Discard):
    def __init__(self, rows: int) -> None:
        self._batches: list[pa.RecordBatch] = []
        #: Where each row's label is among the batches.
        self._places, self._count = np.full(rows, -1), 0

    def job(self, config: Config) -> Job:
        from streamgom.jobs.sessions import sessions_job

        assert isinstance(config.job, SessionSettings)
        return sessions_job(config.job, config, label_rows=True)

    def write_events(self, rows: pa.RecordBatch) -> None:
        first, self._count = self._count, self._count + len(rows)
        self._places[as_numpy(rows.columns[-1])] = np.arange(first, self._count)
        self._batches.append(rows.select(_LABELS.names).cast(_LABELS))

    def columns(self) -> dict[str, pa.ChunkedArray]:
        labels = pa.Table.from_batches(self._batches, _LABELS).combine_chunks()
        places = as_arrow(self._places, self._places >= 0)
        firsts = range(0, len(places) + 1, _CHUNK_ROWS)
        chunks = [labels.take(places[first : first + _CHUNK_ROWS]).cast(_SHOWN) for first in firsts]
        return dict(zip(_SHOWN.names, pa.concat_tables(chunks).columns, strict=True))
