"""A rebuild's second pass: its mergers, whose state the service goes on from."""

import numpy as np
import pyarrow as pa

from streamgom.consumers.order import cut, order
from streamgom.correct.cutoffs import Anchors
from streamgom.embedded.merging import held_mergers
from streamgom.merge.merger import Merger
from streamgom.merge.open_keys import KeyStates
from streamgom.model._keys import hash_keys
from streamgom.model.arrays import as_numpy
from streamgom.model.events import BEFORE_ALL
from streamgom.model.job import Job
from streamgom.model.lists import Lists


def start_mergers(job: Job, count: int, anchors: Anchors, limit: int) -> list[Merger]:
    """Each has its keys' state as of their anchors, and merges no event from `limit` on."""
    snapshots: list[dict[str, pa.RecordBatch]] = [{} for _ in range(count)]
    if len(anchors.rows) and (step := job.resume(anchors.rows)):
        keys, rows = anchors.rows["key"], np.arange(len(anchors.rows) + 1)
        states = KeyStates(
            keys, hash_keys(keys), step.state, step.deadlines, as_numpy(anchors.rows["end"])
        )
        one_each = Lists(keys, states.hashes, rows, rows[:-1], anchors.rows)
        shares = cut(order(one_each), count)
        snapshots = [{"open": states.take(s.indices).to_arrow()} if len(s) else {} for s in shares]
    return held_mergers(job, snapshots, BEFORE_ALL, limit)
