"""Wrong clocks, thin partitions and lost topics: the service goes on correctly, or says why not."""

import logging
from asyncio import sleep
from itertools import count

import pytest

from streamgom.errors import StateError, UnavailableError
from streamgom.problems import PROBLEMS, Kind
from streamgom.service import worker
from streamgom.shuffle import wire
from tests.simulation import accidents
from tests.simulation.accidents import BROKEN, HOUR, YEAR
from tests.simulation.test_handovers import assert_one_row_each, busy_world, send_visitors
from tests.simulation.world import NOW, World, scenario

VISITORS = count()


@pytest.fixture(autouse=True)
def problems(monkeypatch):
    """The messages of a kind that have been reported in this test."""
    monkeypatch.setattr(PROBLEMS, "_entries", {})
    return lambda kind: [each.message for each in PROBLEMS.current() if each.kind == kind]


def visit(world, partitions, ahead=0, events=1):
    for partition in partitions:
        for _ in range(events):
            world.send(partition, f"visitor-{next(VISITORS)}", round(world.now() + ahead, 3))


async def live_traffic(world, partitions, seconds, ahead=0):
    for _ in range(seconds):
        visit(world, partitions, ahead, events=4)
        await sleep(1)


def account(world):
    found = world.status().account
    return found["events"], found["late"], found["rejected"]


@pytest.mark.parametrize("running", [True, False], ids=["live", "backlog"])
@pytest.mark.parametrize("ahead", [300, 2 * HOUR, YEAR])
@scenario
async def test_a_burst_from_the_future_makes_no_event_late_and_closes_nothing(
    ahead, running, problems
):
    world = World(2)
    workers = world.start_both() if running else ()
    await live_traffic(world, [0, 1], 3)
    visit(world, [0, 1], ahead, events=100)
    await sleep(1)
    for process in workers:
        process.kill()
    await live_traffic(world, [0, 1], 3)
    world.start_both()
    await world.settle()
    assert account(world) == (48, 0, 200) and world.sessions() == []
    assert all("future" in each["reason"] for each in world.dead_letters().values())
    assert "partition 0" in min(problems(Kind.FUTURE_STAMPS))


@pytest.mark.parametrize("consumers", [1, 2])
@scenario
async def test_a_fast_host_with_a_partition_to_itself_moves_no_clock(consumers):
    world = World(2, input={"idle": "2s"})
    visit(world, [1], YEAR, events=30)
    visit(world, [0], events=10)
    for role in ["reducer"] + ["consumer"] * consumers:
        world.start(role)
    for _ in range(10):  # the honest partition goes idle meanwhile
        await live_traffic(world, [1], 1, YEAR)
    await live_traffic(world, [0], 2)
    await world.settle()
    assert account(world) == (18, 0, 70)


@scenario
async def test_a_host_that_is_a_little_fast_is_kept_but_takes_no_lateness_from_the_others():
    world = World()
    world.start_both()
    await live_traffic(world, [0], 3)
    await live_traffic(world, [0], 3, ahead=55)
    await live_traffic(world, [0], 1, ahead=-40)
    await world.settle()
    assert account(world) == (28, 0, 0)


@pytest.mark.parametrize("backlog", [0, 5 * HOUR])
@scenario
async def test_input_that_is_all_in_the_wrong_zone_works_with_a_warning(backlog, problems):
    world = World(3, most_fetched=40, job={"gap": "5s"}, input={"lateness": "2s"})
    for second in range(2 * HOUR - backlog, 2 * HOUR, 100):
        visit(world, range(3), second)
    world.start_both()
    await live_traffic(world, range(3), 15, ahead=2 * HOUR)
    await world.settle()
    assert account(world) == (3 * backlog // 100 + 180, 0, 0)
    assert world.status().watermark.timestamp() > NOW + 2 * HOUR
    assert "input.timezone" in problems(Kind.INPUT_AHEAD)[0]


@scenario
async def test_a_jump_to_the_present_after_an_outage_counts():
    world = World()
    visit(world, [0], -YEAR, events=10)
    visit(world, [0], events=10)
    world.start_both()
    await world.settle()
    assert account(world) == (20, 0, 0) and len(world.sessions()) == 10


@pytest.mark.parametrize("errors", [(0, 2 * HOUR), (2 * HOUR, 0)])
@scenario
async def test_a_range_that_is_read_again_by_another_clock_gets_the_same_outcome(errors):
    world = World()
    consumer, _ = world.start_both()
    await live_traffic(world, [0], 3)
    consumer.clock_error, sent = errors[0], len(world.shuffle[0].records)
    visit(world, [0], HOUR, events=5)
    while len(world.shuffle[0].records) == sent:  # noqa: ASYNC110
        await sleep(0.001)
    consumer.kill()
    assert world.status().lag == 5
    world.start("consumer").clock_error = errors[1]
    world.send_end()
    await world.settle()
    rejected = 0 if errors[0] else 5
    assert account(world) == (17 - rejected, 0, rejected)
    assert (len(world.sessions()), len(world.dead_letters())) == (17 - rejected, rejected)


@pytest.mark.parametrize("then", [[], [-YEAR + 2 * HOUR]], ids=["stranded", "recovered"])
@scenario
async def test_fast_stamps_in_an_old_backlog_are_named_by_partition_and_offset(then, problems):
    world = World(2)
    for ahead in (-YEAR, -YEAR + 2 * HOUR, -YEAR + 10, *then):
        visit(world, [1], ahead, events=20)
    world.start_both()
    await world.settle()
    [message] = problems(Kind.CLOCK_JUMPED)
    assert "partition 1: at offset 20 " in message and "streamgom rebuild" in message


@pytest.mark.parametrize("consumers", [1, 3])
@pytest.mark.parametrize("noise", [BROKEN, (b'{"user": "A", "ts": 1, "app": "other"}', None)])
@scenario
async def test_partitions_with_no_events_hold_nothing_back_and_let_the_last_session_close(
    noise, consumers
):
    world = World(3, job={"gap": "2s"}, service={"memory": 3000})
    world.configure(input={"idle": "3s", "lateness": "1s", "where": ["app != other"]})
    for role in ["reducer"] + ["consumer"] * consumers:
        world.start(role)
    for tick in range(100):
        visit(world, [0] * (tick < 50))
        for log in world.input[1:]:
            log.append(noise)
        await sleep(0.2)
        if tick == 49:
            assert world.status().watermark.timestamp() > world.now() - 1 - 3
    assert len(world.sessions()) == 50


@pytest.mark.parametrize("busy", [[], [1]], ids=["alone", "beside a busy one"])
@scenario
async def test_a_thin_partition_holds_results_back_by_at_most_lateness_and_idle(busy):
    world = World(1 + len(busy), input={"idle": "6s", "lateness": "6s"})
    world.start_both()
    for second in range(30):
        visit(world, [0] * (second % 2 == 0) + busy * 8)
        await sleep(1)
        assert second < 7 or world.now() - world.status().watermark.timestamp() < 6 + 6
    assert account(world)[1:] == (0, 0)


@scenario
async def test_a_stray_stamp_in_a_thin_partition_does_not_move_the_watermark():
    world = World(input={"idle": "6s", "lateness": "1s"})
    world.start_both()
    for second in range(0, 24, 2):
        world.send(0, "A", HOUR if second == 10 else second)
        await sleep(2)
    assert account(world) == (12, 0, 0) and 15 < world.status().watermark.timestamp() < 24


@scenario
async def test_a_partition_that_retention_has_emptied_goes_idle_when_its_input_is_skipped(problems):
    world = World(2, input={"idle": "2s"}, job={"gap": "5s"}, service={"skip_lost_input": True})
    world.send(1, "lost", 1, 2, 3)
    world.input[1].start = 3
    send_visitors(world, 0, 100)
    world.start_both()
    await world.until(lambda: len(world.sessions()) == 100, "the results")
    assert "offsets 0 to 2" in problems(Kind.INPUT_SKIPPED)[0]


@pytest.mark.parametrize("restart", [False, True])
@scenario
async def test_a_log_that_was_cut_and_has_grown_again_stops_the_service(restart):
    world, consumer, _ = await busy_world()
    if restart:
        consumer.kill()
        world.start("consumer")
    accidents.the_input_is_cut_and_grows_again(world)
    with pytest.raises(StateError, match=r"another record at offset 99.*streamgom rebuild"):
        await world.until(lambda: False, "an error")
    assert world.status().account["read"] == 100


@scenario
async def test_segments_that_kafka_lost_stop_the_service():
    world, consumer, _ = await busy_world()
    consumer.kill()
    accidents.acknowledged_segments_are_lost(world)
    world.start("consumer")
    with pytest.raises(StateError, match=r"lost the segments of offsets 100 to 102.*rebuild"):
        await world.until(lambda: False, "an error")


@pytest.mark.parametrize("how", ["busy", "quiet", "told to stop"])
@scenario
async def test_a_deleted_checkpoint_topic_is_filled_again_from_what_reducers_hold(how, problems):
    world, _, reducer = await busy_world()
    accidents.the_checkpoints_are_lost(world)
    if how == "told to stop":
        reducer.stop.set()
        await reducer.task
    else:
        world.input[0].records += [BROKEN] * (how == "busy")
        await sleep(3)
        reducer.kill()
    world.start("reducer")
    await assert_one_row_each(world, 100)
    assert "checkpoints was deleted" in problems(Kind.STORAGE_REMADE)[0]


@scenario
async def test_a_checkpoint_that_no_one_request_can_store_keeps_what_was_acknowledged(monkeypatch):
    monkeypatch.setattr(wire, "BODY_BYTES", 500)
    world = World(service={"reducers": 1}, most_fetched=20)
    _, reducer = world.start_both()
    write, budget = reducer.client.write, count()

    async def under_a_quota(topic, messages):
        for message in messages:
            if topic == world.names.checkpoints and next(budget) % 10 == 9:
                await write(topic, messages[: messages.index(message)])
                raise UnavailableError("the quota is used up")
        return await write(topic, messages)

    reducer.client.write = under_a_quota
    send_visitors(world, 0, 300)
    await world.settle()
    assert len(world.checkpoints[0].records) - world.checkpoints[0].start > 20
    reducer.kill()
    world.start("reducer")
    await assert_one_row_each(world, 300)


@scenario
async def test_dead_letters_go_in_bounded_writes_and_are_logged_at_a_bounded_rate(
    monkeypatch, caplog
):
    monkeypatch.setattr(worker, "_SLICE_MESSAGES", 10)
    world, sizes = World(), []
    consumer, _ = world.start_both()
    write = consumer.client.write
    consumer.client.write = lambda topic, some: sizes.append(len(some)) or write(topic, some)
    with caplog.at_level(logging.WARNING):
        for _ in range(8):
            world.input[0].records += [(b"a secret", None)] * 50
            await sleep(5)
    lines = [line for line in caplog.messages if "dead letters" in line]
    assert len(lines) == 2 and "secret" not in caplog.text and "rejected records" in lines[0]
    assert len(world.dead_letters()) == 400 and max(sizes) == 10


@scenario
async def test_each_late_item_of_a_batch_is_a_dead_letter_of_its_own_and_is_repaired():
    """Partition 0 has them behind its own clock, and the idle partition 1 behind the watermark."""
    world = World(2, input={"idle": "1s", "lateness": "1s"}, job={"gap": "5s"})
    world.configure(repair={"within": "1h", "every": "1s"})
    for role in ("consumer", "reducer", "repairer"):
        world.start(role)
    for second in range(100, 130):
        world.send(0, "busy", second)
        await sleep(0.1)
    items = [b'{"user":"A","ts":50,"path":"/%d"}' % n for n in range(2)]
    for log in world.input:
        log.append((b'{"records":[%b]}' % b",".join(items), None))
    world.send_end()
    await world.repaired()
    kept = {(each["partition"], each["item"], each["record"]) for each in world.all_dead_letters()}
    assert kept == {(p, n + 1, item.decode()) for p in (0, 1) for n, item in enumerate(items)}
    assert world.sessions()[0] == ("A", 50, 4, "gap")
