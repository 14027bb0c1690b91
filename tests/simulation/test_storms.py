"""Hundreds of seeded storms keep every guarantee, and a broken protocol does not get through."""

import asyncio
from collections import defaultdict
from dataclasses import replace

import pytest

from streamgom.kafka.groups import Commit
from streamgom.merge.reducer.inbox import Inbox
from streamgom.merge.reducer.outbox import Outbox
from streamgom.merge.reducer.waiting import Waiting
from streamgom.service.consumer import ConsumerWorker
from streamgom.service.reducer import ReducerWorker
from tests.simulation.storm import run_seed

SEEDS = 200
BATCH = 10


@pytest.mark.parametrize("first", range(0, SEEDS, BATCH))
def test_every_sink_has_the_reference_rows_after_a_storm(first):
    for seed in range(first, first + BATCH):
        run_seed(seed)


def test_a_seed_repeats_its_run_record_for_record():
    first, second = run_seed(3).world, run_seed(3).world
    assert [log.records for log in first.shuffle] == [log.records for log in second.shuffle]
    assert first.folder.files == second.folder.files


def keep_repeated_rows(patch):
    take = Inbox.take
    patch.setattr(Inbox, "take", lambda self: (taken := take(self)) and replace(taken, start=0))


def commit_input_before_sending(patch):
    segment = ConsumerWorker._segment

    async def commit_first(self, progress, chunks):
        done = await segment(self, progress, chunks)
        commit = Commit(done.progress.offset, done.progress.to_metadata())
        await self._commit_as(self._adopted, {chunks.partition: commit})
        return done

    patch.setattr(ConsumerWorker, "_segment", commit_first)


def commit_checkpoint_before_the_sinks(patch):
    reduce, turns = ReducerWorker._reduce, defaultdict(asyncio.Lock)

    async def checkpoint_first(self, shard, batch):
        puts = await reduce(self, shard, batch)
        # Two checkpoints at once would be another fault.
        async with turns[self]:
            await self._checkpoint(self._adopted, [shard])
        return puts

    patch.setattr(ReducerWorker, "_reduce", checkpoint_first)


def leave_pending_events_out_of_checkpoints(patch):
    patch.setattr(Waiting, "restore", lambda self, snapshot: None)


def leave_unpublished_rows_out_of_checkpoints(patch):
    patch.setattr(Outbox, "restore", lambda self, blobs: None)


@pytest.mark.parametrize(
    "sabotage",
    [
        keep_repeated_rows,
        commit_input_before_sending,
        commit_checkpoint_before_the_sinks,
        leave_pending_events_out_of_checkpoints,
        leave_unpublished_rows_out_of_checkpoints,
    ],
)
def test_the_same_seeds_catch_a_broken_protocol(sabotage, monkeypatch):
    sabotage(monkeypatch)
    with pytest.raises(AssertionError) as caught:
        for seed in range(SEEDS):
            run_seed(seed)
    assert caught.value.__notes__[0].startswith("seed ")
