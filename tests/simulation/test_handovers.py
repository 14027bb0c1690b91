"""Crashes, rebalances, files and limits, with the production workers in simulated time."""

from asyncio import sleep

import pytest

from streamgom.errors import StateError
from streamgom.kafka.groups import Commit
from streamgom.merge.reducer.checkpoint import Blob
from streamgom.merge.reducer.reducer import Reducer
from tests.simulation.world import World, scenario

DAY = 86_400


def send_visitors(world, first, count, partition=0):
    for second in range(first, first + count):
        world.send(partition, f"visitor-{second}", second)


async def busy_world(**sections):
    """100 sessions of one event, of which some are closed, some open and some pending."""
    world = World(job={"gap": "20s"}, input={"lateness": "10s"})
    world.configure(**sections)
    send_visitors(world, 0, 100)
    consumer, reducer = world.start_both()
    await world.settle()
    return world, consumer, reducer


async def assert_one_row_each(world, visitors):
    world.send_end()
    await world.settle()
    wanted = sorted((f"visitor-{n}", n, 1, "gap") for n in range(visitors))
    assert world.sessions() == world.sessions(world.folder) == wanted


@scenario
async def test_s3_files_roll_by_age_whatever_the_batches():
    world = World(job={"gap": "1s"}, input={"lateness": 0}, sink={"file_age": "300s"})
    world.configure(service={"checkpoint": "30s"})
    del world.sinks["table"]
    world.start_both()
    for second in range(600):
        for n in range(10):
            world.send(0, f"visitor-{second}-{n}", second)
        await sleep(1)
    world.send_end()
    await world.settle()
    reducers = [name.split("-")[2] for name in world.folder.files]
    assert len(world.folder.rows()) == 6000
    assert all(2 <= reducers.count(reducer) <= 3 for reducer in "01")


@pytest.mark.parametrize(("limit", "most"), [({"file_rows": 50}, 50), ({"file_size": 10_000}, 100)])
@scenario
async def test_a_backlog_is_cut_into_full_files_without_waiting_for_a_roll(limit, most):
    world = World(job={"gap": "1s"}, sink=limit)
    send_visitors(world, 0, 2000)
    world.start_both()
    await world.settle()
    lengths = [len(rows) for rows in world.folder.files.values()]
    assert sum(lengths) > 1700 and most // 2 < min(lengths) <= max(lengths) <= most


@scenario
async def test_s4_a_file_published_before_a_crash_is_the_same_under_other_settings():
    world = World(job={"gap": "20s"}, sink={"file_rows": 7}, service={"checkpoint": "1h"})
    send_visitors(world, 0, 300)
    _, reducer = world.start_both()
    await world.until(lambda: len(world.folder.files) > 20, "files")
    reducer.kill()
    assert [commit.offset for commit in world.groups["reducer"].commits.values()] == [0, 0]
    world.most_fetched = 1
    world.configure(sink={"file_rows": 11}, service={"checkpoint": "1s"})
    world.start("reducer")
    await assert_one_row_each(world, 300)


@scenario
async def test_t13_half_a_checkpoint_from_a_stale_reducer_is_ignored_and_then_deleted():
    world, _, reducer = await busy_world()
    reducer.kill()
    stray = Blob(bytes(2000)).chunks("stale", 1000)[0]
    offsets = [log.append((stray, None)) for log in world.checkpoints[:2]]
    world.start("reducer")
    await assert_one_row_each(world, 100)
    await sleep(1)
    assert all(log.start > offset for log, offset in zip(world.checkpoints, offsets, strict=False))


@scenario
async def test_t13_a_frozen_reducer_that_wakes_takes_up_its_successors_state():
    world, _, frozen = await busy_world()
    frozen.freeze(20)
    successor = world.start("reducer")
    send_visitors(world, 100, 100)
    await world.settle()
    successor.stop.set()
    await assert_one_row_each(world, 200)


@scenario
async def test_keys_that_have_left_a_stored_generation_stay_closed_after_a_crash():
    world, _, reducer = await busy_world(job={"gap": "60s"})
    send_visitors(world, 100, 6)
    await world.settle()
    open_keys = world.status().open_keys
    reducer.kill()
    world.start("reducer")
    await sleep(6)
    assert world.status().open_keys == open_keys
    await assert_one_row_each(world, 106)


@scenario
async def test_a_rebalance_restores_only_the_partitions_that_move(monkeypatch):
    world, _, first = await busy_world()
    restored, restore = [], Reducer.restore
    monkeypatch.setattr(Reducer, "restore", lambda *a: restored.append(a[1]) or restore(*a))
    second = world.start("reducer")
    await sleep(5)
    assert len(first.client.assignment.partitions) == 1
    assert restored == list(second.client.assignment.partitions)
    await assert_one_row_each(world, 100)


@scenario
async def test_a_worker_that_is_told_to_stop_saves_all_that_it_has_read():
    world = World(service={"checkpoint": "1h"})
    send_visitors(world, 0, 100)
    workers = world.start_both()
    await sleep(3)
    for worker in workers:
        worker.stop.set()
        await worker.task
    await world.settle()
    assert world.status().workers == {"consumer": 0, "reducer": 0}


@scenario
async def test_a_sink_that_is_down_stops_the_reading_until_it_is_back():
    world, _, _ = await busy_world()
    world.table.down = True
    for first in range(100, 1000, 30):
        send_visitors(world, first, 30)
        await sleep(1)
    status = world.status()
    assert status.lag == 0 and status.results < 130 and "sink is slow" in status.held_back_by.reason
    world.table.down = False
    await assert_one_row_each(world, 1000)


@pytest.mark.parametrize("consumers", [1, 3])
@scenario
async def test_partitions_that_hold_different_days_stay_within_the_budget(consumers):
    world = World(3, most_fetched=100, job={"gap": "5s"}, service={"memory": 30_000})
    world.configure(input={"idle": "2s", "lateness": 0})
    for partition in range(3):
        for second in range(3000):
            world.send(partition, f"visitor-{second % 50}", partition * DAY + second)
    for role in ["reducer"] + ["consumer"] * consumers:
        world.start(role)
    most_pending = 0
    while (status := world.status()).account["events"] < 9000:
        most_pending = max(most_pending, sum(shard.pending_events for shard in status.reducers))
        await sleep(0.25)
    assert 0 < most_pending < 1000 and status.account["late"] == 0


@scenario
async def test_a_partition_that_stirs_with_an_old_clock_does_not_pause_a_busy_one_at_once():
    world = World(2, input={"idle": "3s"}, service={"memory": 30_000})
    world.start_both()
    for first in range(0, 1500, 50):
        send_visitors(world, first, 50)
        await sleep(0.5)
    world.send(1, "rare", 1500)
    await sleep(1)
    send_visitors(world, 1500, 50)
    await sleep(1.5)
    assert (world.status().held_back_by.partition, world.status().lag) == (1, 0)


@scenario
async def test_status_names_a_key_that_has_half_of_the_events():
    world = World(2)
    for second in range(400):
        world.send(second % 2, "crawler" if second % 4 < 2 else f"visitor-{second}", second)
    world.start_both()
    await world.settle()
    assert world.status().hot_keys == {"crawler": 0.5}


@scenario
async def test_open_results_are_shown_when_asked_for_and_replaced_by_final_rows():
    world, _, _ = await busy_world(sink={"open_results": True})
    await sleep(3)
    still_open = world.table.open.keys() - world.table.final.keys()
    assert len(still_open) == world.status().open_keys > 0
    await assert_one_row_each(world, 100)
    assert still_open <= world.table.final.keys()


@scenario
async def test_a_folder_that_replaces_another_takes_its_unpublished_rows():
    world, _, reducer = await busy_world()
    reducer.kill()
    world.sinks["moved"] = world.sinks.pop("folder")
    world.start("reducer")
    await assert_one_row_each(world, 100)


@scenario
async def test_consumers_whose_offsets_expired_read_again_and_nothing_is_doubled():
    world, consumer, _ = await busy_world()
    consumer.kill()
    world.groups["consumer"].commits.clear()
    world.start("consumer")
    await assert_one_row_each(world, 100)
    assert world.status().account["read"] == 100


def expire_offsets(world):
    world.groups["reducer"].commits.clear()


def reset_offsets_by_hand(world):
    world.groups["consumer"].commits[0] = Commit(0)


def delete_the_checkpoint(world):
    world.checkpoints[0].start = len(world.checkpoints[0].records)


def damage_the_checkpoint(world):
    head, _ = world.checkpoints[0].records[-1]
    world.checkpoints[0].records[-1] = (head[:-1] + b"?", None)


def delete_unread_input(world):
    send_visitors(world, 100, 10)
    world.input[0].start = 105


def make_the_input_anew(world):
    del world.input[0].records[5:]


def write_to_the_shuffle_topic(world):
    world.shuffle[0].append((b"hello, world", None))


@pytest.mark.parametrize(
    ("mishap", "message"),
    [
        (expire_offsets, "lost its offsets.*streamgom rebuild"),
        (reset_offsets_by_hand, "set by another tool.*service.start"),
        (delete_the_checkpoint, "checkpoint at offsets .* is missing or damaged"),
        (damage_the_checkpoint, "checkpoint at offsets .* is missing or damaged"),
        (delete_unread_input, "retention deleted offsets 100 to 104.*skip_lost_input"),
        (make_the_input_anew, "ends at offset 5, but was read up to 100"),
        (write_to_the_shuffle_topic, "shuffle record 0:.* was not written by streamgom"),
    ],
)
@scenario
async def test_lost_state_stops_the_service_with_the_cause_and_the_way_out(mishap, message):
    world, *workers = await busy_world()
    for worker in workers:
        worker.kill()
    mishap(world)
    world.start_both()
    with pytest.raises(StateError, match=message):
        await world.until(lambda: False, "an error")


@scenario
async def test_input_that_retention_deleted_is_skipped_when_the_config_says_so():
    world, _, _ = await busy_world(service={"skip_lost_input": True})
    delete_unread_input(world)
    world.send_end()
    await world.settle()
    assert len(world.sessions()) == world.status().account["read"] == 105
