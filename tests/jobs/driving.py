"""Drives a job through the real merger, at once or in pieces."""

import random
from pathlib import Path

import pyarrow as pa
import pyarrow.compute as pc

from streamgom.config import parse_config
from streamgom.consumers.group import group
from streamgom.consumers.order import order
from streamgom.jobs import build_job
from streamgom.merge.merger import Merger
from tests.reference import rows_of

STORED = Path(__file__).parents[1] / "stored"


def job_of(**settings):
    return build_job(parse_config({"job": settings}))


def merger_with(job, events):
    merger = Merger(job)
    merger.add(order(group(events)))
    return merger


def at_once(job, events):
    return rows_of([merger_with(job, events).close("end")], ids=True)


def in_pieces(job, events, pieces, seed=0):
    """As `at_once`, but the watermark follows the events, and the merger is often restored."""
    chance, merger, results = random.Random(seed), Merger(job), []
    events = events.take(pc.sort_indices(events.column("time")))
    cuts = sorted(chance.sample(range(1, len(events)), min(pieces, len(events)) - 1))
    for first, stop in zip([0, *cuts], [*cuts, len(events)], strict=True):
        results.append(merger.advance(events.column("time")[first].as_py()))
        merger.add(order(group(events.slice(first, stop - first))))
        if chance.random() < 0.5:
            parts = {name: from_bytes(to_bytes(part)) for name, part in merger.snapshot().items()}
            merger = Merger.restore(job, parts, merger.watermark)
    return rows_of([*results, merger.close("end")], ids=True)


def from_stored_state(job, sample, watermark, events):
    """Go on from the open keys that a release stored in tests/stored."""
    parts = {"open": from_bytes((STORED / sample / "open.arrow").read_bytes())}
    merger = Merger.restore(job, parts, watermark)
    merger.add(order(group(events)))
    return rows_of([merger.close("end")], ids=True)


def without_ids(rows):
    return [{name: value for name, value in row.items() if name != "id"} for row in rows]


def to_bytes(batch):
    sink = pa.BufferOutputStream()
    with pa.ipc.new_stream(sink, batch.schema) as writer:
        writer.write(batch)
    return sink.getvalue()


def from_bytes(data):
    return pa.ipc.open_stream(data).read_next_batch()
