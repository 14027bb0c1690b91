"""Clocks, idleness and closing, with the production workers in simulated time."""

from asyncio import sleep

import pytest

from streamgom.model.stamps import StampKind
from streamgom.shuffle import wire
from tests.simulation.brokers import Log
from tests.simulation.world import World, scenario

DAY = 86_400
YEAR_2026 = 1_767_225_600


def quick_world(partitions=1, **sections):
    world = World(partitions, input={"idle": "2s", "lateness": "1s"}, job={"gap": "5s"})
    world.configure(**sections)
    return world


async def finish(world, epoch=0):
    world.send_end(epoch)
    await world.settle()
    assert world.sessions(world.folder) == world.sessions()
    return world.sessions()


async def until_all_is_closed(world):
    await world.settle()
    await world.until(
        lambda: not any(r.open_keys + r.pending_events for r in world.status().reducers),
        "an idle close",
    )


@scenario
async def test_t2_the_last_session_closes_after_idle_and_gap_and_once_only():
    world = quick_world()
    world.send(0, "A", 100, 102)
    workers = world.start_both()
    await sleep(2 + 5 - 0.5)
    assert world.sessions() == []
    await sleep(3)
    assert world.sessions() == world.sessions(world.folder) == [("A", 100, 2, "idle")]
    for worker in workers:
        worker.kill()
    world.start_both()
    await sleep(20)
    assert world.sessions() == world.sessions(world.folder) == [("A", 100, 2, "idle")]


@scenario
async def test_t3_a_partition_whose_consumer_is_held_up_is_not_idle():
    world = World(3, input={"idle": "2s"})
    world.send(0, "A", 0)
    world.send(0, "B", *[9000] * 8)
    world.send(1, "A", 1000)
    consumer, _ = world.start_both()
    consumer.client.starved = {1}
    await sleep(10)
    holdback = world.status().held_back_by
    assert (holdback.partition, "1 records that are not read" in holdback.reason) == (1, True)
    consumer.client.starved = set()
    assert await finish(world) == [("A", 0, 2, "gap"), ("B", 9000, 8, "gap")]
    assert world.dead_letters() == {}


@pytest.mark.parametrize("base", [YEAR_2026, YEAR_2026 - 365 * DAY])
@scenario
async def test_t4_a_stamp_far_ahead_moves_no_clock_but_traffic_after_an_outage_does(base):
    world = World(most_fetched=3)
    world.send(0, "earlier", *range(base + 980, base + 1000))
    for key, second in [("A", 1000), ("B", 87_400), ("A", 1010), ("A", 1020)]:
        world.send(0, key, base + second)
    world.start_both()
    await world.settle()
    assert world.status().watermark.timestamp() < base + 1000
    world.send(0, "later", *range(base + 2 * DAY, base + 2 * DAY + 20))
    await world.settle()
    assert world.sessions()[:2] == [("A", base + 1000, 3, "gap"), ("B", base + 87_400, 1, "gap")]
    assert world.dead_letters() == {}


@pytest.mark.parametrize("batch", [1, 2, 3])
@scenario
async def test_t5_equal_times_at_lateness_0_are_one_session_in_offset_order(batch):
    world = World(most_fetched=batch, input={"lateness": 0}, job={"collect": "n"})
    world.send(0, "earlier", *[500] * 10)
    for n in range(3):
        world.input[0].append((b'{"user": "A", "ts": 500, "n": "%d"}' % n, None))
    world.start_both()
    assert (await finish(world))[0] == ("A", 500, 3, "gap")
    assert [row["n"] for row in world.table.rows() if row["key"] == "A"] == [["0", "1", "2"]]


@scenario
async def test_t6_closed_sessions_leave_no_state_and_nothing_in_the_topics():
    world = World(most_fetched=50_000, sink={"file_age": "20s"}, input={"idle": "1h"})
    del world.sinks["table"]
    for key in range(100_000):
        world.send(0, f"key-{key}", 1000)
    world.send(0, "tick", *[1100] * 8)
    world.start_both()
    await world.settle()
    assert world.status().open_keys == 100_000
    world.send(0, "tick", *[9000] * 8)
    await world.until(lambda: sum(map(len, world.folder.files.values())) == 100_001, "a roll")
    await world.settle()
    await sleep(1)
    assert world.status().open_keys == 0
    kept = [
        record for log in world.shuffle + world.checkpoints for record in log.values()[log.start :]
    ]
    assert sum(map(len, kept)) < 10_000


@pytest.mark.parametrize("head_start", [0, 1.5])
@scenario
async def test_t9_t10_backlogs_that_follow_an_idle_close_are_not_late(head_start):
    """With a head start, one partition has drained before the other's first record arrives."""
    world = quick_world(2)
    for partition in (0, 1):
        world.send(partition, f"key-{partition}", *range(100, 120))
    world.start_both()
    await until_all_is_closed(world)
    world.send(0, "key-0", *range(120, 3720, 4))
    await sleep(head_start)
    world.send(1, "key-1", *range(120, 3720, 4))
    assert [events for _, _, events, _ in await finish(world)] == [20, 900, 20, 900]
    assert world.dead_letters() == {}


@scenario
async def test_a_backlog_that_gathered_while_the_service_was_down_is_not_late():
    world = quick_world(2)
    consumer, _ = world.start_both()
    for second in range(100, 140):
        world.send(0, "busy", second)
        await sleep(0.2)
    assert [partition.idle for partition in world.status().partitions] == [False, True]
    consumer.kill()
    world.send(0, "busy", *range(140, 1000))
    world.send(1, "rare", 150)
    consumer = world.start("consumer")
    consumer.client.starved = {1}
    await sleep(10)
    consumer.client.starved = set()
    assert ("rare", 150, 1, "gap") in await finish(world)


@scenario
async def test_t11_an_event_at_the_start_of_a_session_that_closed_as_idle_gets_another_id():
    world = quick_world()
    world.start_both()
    for _ in range(2):
        world.send(0, "A", 100)
        await until_all_is_closed(world)
    assert world.sessions() == world.sessions(world.folder) == [("A", 100, 1, "idle")] * 2


@scenario
async def test_t12_more_can_follow_an_end():
    world = World(2)
    world.start_both()
    for day in (0, 1):
        for partition in (0, 1):
            world.send(partition, "A", *range(day * DAY + partition, (day + 1) * DAY, 1000))
        world.send_end(day)
    await world.settle()
    assert world.sessions() == [("A", 0, 174, "gap"), ("A", DAY, 174, "gap")]
    assert world.dead_letters() == {}


@scenario
async def test_an_end_does_not_close_what_a_faster_partition_brought_after_it():
    world = World(2)
    consumer, _ = world.start_both()
    consumer.client.starved = {1}
    world.send(1, "A", 0)
    world.send_end(0)
    world.send(0, "A", DAY)
    world.send(1, "A", DAY + 1)
    await sleep(5)
    consumer.client.starved = set()
    assert await finish(world, 1) == [("A", 0, 1, "gap"), ("A", DAY, 2, "gap")]


@scenario
async def test_t12_an_idle_close_of_a_stamp_far_ahead_leaves_the_watermark():
    world = quick_world()
    world.send(0, "earlier", *range(980, 1000))
    for key, second in [("A", 1000), ("B", 87_400), ("A", 1010), ("A", 1020)]:
        world.send(0, key, second)
    world.start_both()
    await until_all_is_closed(world)
    world.send(0, "A", *range(1030, 1050))
    assert ("A", 1030, 20, "gap") in await finish(world)
    assert world.dead_letters() == {}


@scenario
async def test_what_an_idle_partition_brings_from_behind_the_watermark_is_late_for_that_reason():
    world = quick_world(2)
    world.start_both()
    for second in range(100, 200):
        world.send(0, "busy", second)
        await sleep(0.1)
    world.send(1, "slow", 120)
    await finish(world)
    [dead_letter], status = world.dead_letters().values(), world.status()
    assert (dead_letter["outcome"], dead_letter["partition"], dead_letter["offset"]) == (
        "late",
        1,
        0,
    )
    assert "idle" in dead_letter["reason"] and dead_letter["record"] == '{"user":"slow","ts":120}'
    assert status.account == {"read": 101, "events": 100, "filtered": 0, "late": 1, "rejected": 0}


@scenario
async def test_status_gives_the_lateness_that_would_have_kept_the_late_events():
    async def late_with(lateness):
        world = World(input={"lateness": lateness})
        world.send(0, "A", *[1000] * 8, 700, 910)
        world.start_both()
        await world.settle()
        return world.status().account["late"], world.status().lateness_needed

    assert await late_with("1m") == (2, "5m")
    assert await late_with("299s") == (1, "5m")
    assert await late_with("5m") == (0, None)


@pytest.mark.parametrize(
    "sections",
    [{"job": {"kind": "statements", "amount": "ts"}}, {"ingest": {"files": "incoming/"}}],
)
@scenario
async def test_statements_and_pipelines_fed_by_file_drops_do_not_close_on_idle(sections):
    world = World(input={"idle": "2s"}, **{"job": {"gap": "5s"}} | sections)
    world.send(0, "A", 100)
    world.start_both()
    await sleep(30)
    assert world.status().partitions[0].idle and world.table.rows() == []


@pytest.mark.parametrize("filled", [0, 1, 2])
@scenario
async def test_a_finished_epoch_brings_what_is_due_whichever_partition_rests_last(filled):
    world = quick_world(3, ingest={"files": "incoming/"})
    world.send_marks(0, StampKind.HOLD)
    world.send(filled, "A", 100)
    world.send(filled, "B", *[200] * 8)
    world.send_marks(0, StampKind.RELEASE)
    world.start_both()
    await sleep(30)
    assert world.sessions() == [("A", 100, 1, "gap")]


@scenario
async def test_an_outage_of_the_brokers_is_not_silence():
    world = quick_world(input={"idle": "10s"})
    world.send(0, "A", 100)
    world.start_both()
    await world.settle()
    world.faults.failure = 1
    await sleep(600)
    world.faults.failure = 0
    await sleep(7)
    world.send(0, "A", 101)
    assert await finish(world) == [("A", 100, 2, "gap")]


@scenario
async def test_t13_a_stale_report_of_silence_changes_nothing():
    world = quick_world(2)
    world.send(0, "A", *range(100, 120))
    consumer, _ = world.start_both()
    await sleep(1)
    world.send(0, "A", 120)
    await sleep(0.7)
    consumer.client.starved = {0}
    world.send(0, "A", 121)
    for log in world.shuffle:
        log.append(
            (wire.encode(wire.WatermarkStatus(0, 2, 20, 10**9, 2_000_000, expired=True)), None)
        )
    world.send(1, "B", *range(5000, 5020))
    await sleep(15)
    consumer.client.starved = set()
    assert (await finish(world))[0] == ("A", 100, 22, "gap")


@scenario
async def test_a_partition_that_is_added_is_read_and_waited_for():
    world = World()
    world.send(0, "A", *range(100, 120))
    world.start_both()
    await world.settle()
    world.input.append(Log())
    world.send(1, "A", 130)
    await world.settle()
    world.send(0, "B", *range(9000, 9020))
    await world.settle()
    assert world.sessions() == [] and world.status().held_back_by.partition == 1
    assert (await finish(world))[0] == ("A", 100, 21, "gap")
