"""Seeded storms keep every guarantee, and a broken protocol does not get through."""

import asyncio
from collections import defaultdict
from dataclasses import replace
from functools import partial

import numpy as np
import pytest

from streamgom.changes import history
from streamgom.changes.history import History
from streamgom.errors import StateError
from streamgom.kafka.groups import Commit
from streamgom.merge.merger import Merger
from streamgom.merge.reducer.intake import Intake
from streamgom.merge.reducer.outbox import Outbox
from streamgom.merge.reducer.reducer import Reducer
from streamgom.merge.reducer.waiting import Waiting
from streamgom.model.events import NEVER
from streamgom.replay.ledger import Ledger, Proposal
from streamgom.service import repairer
from streamgom.service.consumer import ConsumerWorker
from streamgom.service.delivery import Delivery
from streamgom.service.reducer import ReducerWorker
from streamgom.shuffle.wire import Segment
from tests.simulation.scheduler import CURRENT
from tests.simulation.storm import run_seed

SEEDS = 100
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
    def from_the_start(self, ranges):
        return replace(self, ranges=tuple(each._replace(start=0) for each in ranges))

    patch.setattr(Segment, "narrowed_to", from_the_start)


def keep_the_rows_of_ranges_that_were_not_taken(patch):
    def as_sent(self, ranges):
        cut = not set(ranges) <= set(self.ranges)
        return replace(self, ranges=ranges, narrowed=cut)

    patch.setattr(Segment, "narrowed_to", as_sent)


async def dawdle():
    """More steps at which a crash may come, so that fewer seeds are needed."""
    for _ in range(20):
        await CURRENT.get().step()


def commit_input_before_sending(patch):
    segment = ConsumerWorker._segment

    async def commit_first(self, fetches):
        done = await segment(self, fetches)
        commits = {n: Commit(each.offset, each.to_metadata()) for n, each in done.progress.items()}
        await self._commit_as(self._adopted, commits)
        await dawdle()
        return done

    patch.setattr(ConsumerWorker, "_segment", commit_first)


def commit_checkpoint_before_the_sinks(patch):
    reduce, turns = ReducerWorker._reduce, defaultdict(asyncio.Lock)

    async def checkpoint_first(self, batches):
        puts = await reduce(self, batches)
        # Two checkpoints at once would be another fault.
        async with turns[self]:
            await self._checkpoint(self._adopted, [self._shards[number] for number in batches])
        if puts:
            await dawdle()
        return puts

    patch.setattr(ReducerWorker, "_reduce", checkpoint_first)


def leave_pending_events_out_of_checkpoints(patch):
    patch.setattr(Waiting, "restore", lambda self, snapshot, blobs: None)


def leave_unpublished_rows_out_of_checkpoints(patch):
    patch.setattr(Outbox, "restore", lambda self, blobs: None)


def use_a_horizon_before_it_is_committed(patch):
    commit_all = ConsumerWorker._commit_all

    async def keep_it_private(self, assignment, news):
        if any(new.horizon.until > new.offset for new in news.values()):
            for partition, progress in news.items():
                self._mine[partition].progress = progress
            return True
        return await commit_all(self, assignment, news)

    patch.setattr(ConsumerWorker, "_commit_all", keep_it_private)


def let_a_late_proposal_replace_an_epoch(patch):
    apply = Ledger.apply

    def last_wins(self, entry):
        overtaken = isinstance(entry, Proposal)
        return apply(self, replace(entry, follows=self.epoch_id) if overtaken else entry)

    patch.setattr(Ledger, "apply", last_wins)


def repair_rows_that_wait_for_a_file(patch):
    patch.setattr(Reducer, "settled", property(lambda self: self.watermarks.watermark))


def leave_no_marks_at_a_close(patch):
    patch.setattr(Intake, "mark_open_keys", lambda self: None)


def forget_a_mark_before_its_stretch_is_settled(patch):
    patch.setattr(repairer, "repair", partial(_repair_once_and_for_all, repairer.repair))


def _repair_once_and_for_all(repair, history, correctors, settled, *, closed, **more):
    return repair(history, correctors, NEVER if closed else settled, **more)


def commit_a_checkpoint_before_its_history(patch):
    keep = Delivery.keep

    async def one_checkpoint_late(self, reducer, entries, *, at_once):
        older, newest = entries[:-1], entries[-1:]
        await keep(self, reducer, older or list(entries), at_once=at_once)
        entries[:] = newest if at_once and older else [] if at_once else entries

    patch.setattr(Delivery, "keep", one_checkpoint_late)


def keep_repeats_in_the_history(patch):
    patch.setattr(history, "_first_copies", lambda events: np.ones(events.event_count, bool))


def count_late_events_as_repaired_before_they_are(patch):
    load = History.load

    def load_and_move(self, file):
        loaded = load(self, file)
        if file.kind == "late" and loaded:
            self.delete([file], self.add(history.joined(loaded), "repaired"))
        return loaded

    patch.setattr(History, "load", load_and_move)


def keep_the_state_of_an_erased_key(patch):
    """Only a balance shows it. A session's state times out, and its result is held back."""
    patch.setattr(Merger, "forget", lambda self, chosen: None)


def keep_the_waiting_events_of_an_erased_key(patch):
    patch.setattr(Merger, "drop_events", lambda self, keep: None)


def any_storm(storm):
    return True


def several_partitions(storm):
    return len(storm.world.input) > 1 and not storm.is_replay


def with_a_repairer(storm):
    return "repairer" in storm.roles


@pytest.mark.parametrize(
    ("sabotage", "wanted"),
    [
        (keep_repeated_rows, any_storm),
        (keep_the_rows_of_ranges_that_were_not_taken, several_partitions),
        (commit_input_before_sending, any_storm),
        (commit_checkpoint_before_the_sinks, any_storm),
        (leave_pending_events_out_of_checkpoints, any_storm),
        (leave_unpublished_rows_out_of_checkpoints, any_storm),
        (use_a_horizon_before_it_is_committed, lambda s: "stamps_at_the_horizon" in s.faults),
        (let_a_late_proposal_replace_an_epoch, lambda storm: storm.is_replay),
        (repair_rows_that_wait_for_a_file, with_a_repairer),
        (leave_no_marks_at_a_close, lambda storm: with_a_repairer(storm) and storm.lull),
        (forget_a_mark_before_its_stretch_is_settled, lambda s: with_a_repairer(s) and s.lull),
        (commit_a_checkpoint_before_its_history, with_a_repairer),
        (keep_repeats_in_the_history, with_a_repairer),
        (count_late_events_as_repaired_before_they_are, with_a_repairer),
        (keep_the_state_of_an_erased_key, lambda s: s.kind == "statements" and "erase" in s.faults),
        (keep_the_waiting_events_of_an_erased_key, lambda storm: "erase" in storm.faults),
    ],
)
def test_the_seeds_catch_a_broken_protocol(sabotage, wanted, monkeypatch):
    """Only the storms in which the bug can show are run."""
    sabotage(monkeypatch)
    with pytest.raises((AssertionError, StateError)) as caught:
        for seed in range(10 * SEEDS):
            run_seed(seed, wanted)
    assert caught.value.__notes__[0].startswith("seed ")
