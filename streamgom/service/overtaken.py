"""Dead letters for events that a reducer found behind its watermark.

A segment has only the job's fields, so their records are read from the input topic again.
"""

from collections.abc import Iterator, Mapping

import numpy as np
import pyarrow as pa

from streamgom.consumers.chunks import Segmenter
from streamgom.merge.reducer.effects import Overtaken
from streamgom.model.arrays import offsets_of
from streamgom.model.events import POSITION
from streamgom.model.records import ITEM, ITEM_TEXT, Records
from streamgom.shuffle.dead_letters import DeadLetter

REASON = "its partition was idle, thin or new, and the watermark had passed it"


def dead_letters_of(
    late: Overtaken, records: Mapping[int, bytes], segmenter: Segmenter
) -> Iterator[DeadLetter]:
    """`records` are by offset, and lack those that retention has deleted."""
    batches = {at: records[at] for at in sorted(late.offsets[late.items > 0]) if at in records}
    items = _items_of(batches, segmenter) if batches else {}
    for offset, item in zip(late.offsets.tolist(), late.items.tolist(), strict=True):
        record = items.get((offset, item)) if item else records.get(offset)
        yield DeadLetter("late", REASON, late.partition, offset, record, item)


def _items_of(batches: Mapping[int, bytes], segmenter: Segmenter) -> dict[tuple[int, int], bytes]:
    bounds = offsets_of(np.array([len(batch) for batch in batches.values()]))
    data, offsets = pa.py_buffer(b"".join(batches.values())), np.array(list(batches))
    events = segmenter.decode(None, Records(data, bounds[:-1], bounds[1:], offsets), 0).events
    columns = (events.column(name).to_pylist() for name in (POSITION, ITEM, ITEM_TEXT))
    return {(offset, item): text for offset, item, text in zip(*columns, strict=True)}
