"""What reducers start from: the config, or the state that a rebuild leaves them."""

import asyncio
from collections.abc import Sequence
from dataclasses import replace

from streamgom.changes.erased import load_erasures
from streamgom.config.base import micros
from streamgom.consumers.progress import Progress
from streamgom.kafka.groups import Commit
from streamgom.merge.merger import Merger
from streamgom.merge.reducer.progress import ReducerProgress
from streamgom.merge.reducer.reducer import Reducer, Setup
from streamgom.service.checkpoints import Checkpoints
from streamgom.service.group_client import GroupClient
from streamgom.service.pipeline import Pipeline
from streamgom.service.worker import Context
from streamgom.sink.stores import Stores


def setup_for(context: Context, pipeline: Pipeline, stores: Stores) -> Setup:
    return Setup(
        context.job,
        f"part-{pipeline.token}",
        tuple(pipeline.origins),
        stores.first,
        frozenset(name for name, sink in stores.sinks.items() if sink.batched),
        context.config.sink.file_rows,
        int(context.config.sink.file_size),
    )


async def store_seeded(
    context: Context,
    pipeline: Pipeline,
    client: GroupClient,
    stores: Stores,
    mergers: Sequence[Merger],
    progress: Sequence[Progress],
) -> dict[int, Commit]:
    """Store a first checkpoint for each reducer, and give the commits that name them."""
    erasures = await asyncio.to_thread(load_erasures, stores.metadatas)
    setup = replace(setup_for(context, pipeline, stores), erasures=erasures)
    lateness, commits = micros(context.config.input.lateness), {}
    for number, merger in enumerate(mergers):
        reducer = Reducer.seeded(setup, number, merger, progress, lateness)
        reducer.tally.repairing = context.config.repair.within is not None
        head = await Checkpoints(context, client, number).store(reducer)
        commits[number] = Commit(0, ReducerProgress.of(reducer, pipeline.token, head).to_metadata())
    return commits
