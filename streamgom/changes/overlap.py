"""Keeps a run on files from storing events that a service has already made results of."""

from collections.abc import Iterator, Sequence
from contextlib import closing, contextmanager

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from streamgom.changes.recomputed import Recomputed, key_shares
from streamgom.changes.shares import turns
from streamgom.changes.stretches import LISTED, Stretches, pause_of
from streamgom.config import Config
from streamgom.errors import StateError
from streamgom.model.advice import rebuild_command
from streamgom.model.arrays import as_numpy, concat, null_batch, strings
from streamgom.model.events import BEFORE_ALL, NEVER
from streamgom.model.job import Job
from streamgom.sink.base import Description, Store
from streamgom.sink.output import Output
from streamgom.sink.selection import Selection
from streamgom.sink.upserting.contract import UpsertStore


@contextmanager
def guarding_the_service(
    config: Config, job: Job, output: Output, files: Sequence[str]
) -> Iterator[list[str]]:
    """On leaving, it refuses rows that overlap the service's, and warns of those beside them."""
    warnings: list[str] = []
    columns = ("id", *job.result_keys(strings([])).schema.names, "start", "end")
    with Recomputed(job, config.run) as made:
        output.watchers.append(lambda rows: made.note_spans(rows.select(columns)))
        yield warnings
        for store in output.stores:
            if not made.spans.sizes or not store.holds_a_service():
                continue
            doubled, split = _meet(made, store, Description.of(job, config.input), columns)
            if met := doubled or split:
                since, until = int(as_numpy(met["start"]).min()), int(as_numpy(met["end"]).max())
                if doubled:  # none of the run's results is written
                    since, until = made.reach
                # A job with no time-out can be rebuilt only to the end.
                stop = None if job.longest_pause is None else until + 1
                command = rebuild_command(config, since, stop, files)
                if doubled:
                    raise StateError(
                        f"{store.address} has a service's results for the same keys and times, "
                        f"and this run would double {len(doubled):,} of them. Nothing was "
                        f"written. To take the files in, run with the service's config: {command}"
                    )
                warnings.append(
                    f"{len(split):,} results go on in a service's results in {store.address}, so "
                    f"each is stored in two parts. To join them, run with its config: {command}"
                )


def _meet(
    made: Recomputed, store: Store, description: Description, columns: tuple[str, ...]
) -> tuple[pa.RecordBatch, pa.RecordBatch]:
    """Where the run's rows overlap stored ones, and where they are within a pause of them."""
    (first, last), pause = made.reach, pause_of(made.job)
    near = Selection(
        until=min(NEVER, last + pause + 1),
        ends_from=max(BEFORE_ALL, first - pause),
        columns=columns,
        without_runs=True,
    )
    found: dict[int, list[pa.RecordBatch]] = {0: [null_batch(LISTED)], pause: [null_batch(LISTED)]}
    with closing(made.new_shares()) as stored:
        for part in store.read(description, near):
            rows = near.filter(part.rows, description).select(columns)
            stored.add(rows, key_shares(rows))
        for keys in turns(made.budget, stored.sizes, made.spans.sizes):
            if not (old := stored.take(keys)) or not (new := made.spans.take(keys)):
                continue
            if isinstance(store, UpsertStore):  # there, the same id is the same row
                old, new = _without(old, new["id"]), _without(new, old["id"])
            for reach, places in found.items() if len(old) and len(new) else ():
                stretches = Stretches.of(old, new, new[:0].drop_columns("id"), reach)
                both = np.zeros(len(stretches.starts), bool)
                both[np.intersect1d(stretches.of_stored, stretches.of_made)] = True
                places.append(stretches.listed(both))
    return concat(found[0]), concat(found[pause])


def _without(rows: pa.RecordBatch, ids: pa.Array) -> pa.RecordBatch:
    return rows.filter(pc.invert(pc.is_in(rows["id"], ids)))
