"""What a pipeline sends and asks while little happens. These are counts, not times."""

from asyncio import sleep

from streamgom.merge.reducer.reducer import Reducer
from streamgom.shuffle import wire
from tests.simulation.test_handovers import busy_world, send_visitors
from tests.simulation.world import World, scenario


def sent_bytes(logs):
    return sum(len(value) for log in logs for value in log.values())


def kept_bytes(logs):
    return sum(len(value) for log in logs for value, _ in log.records[log.start :])


@scenario
async def test_a_reducer_gets_one_record_for_all_partitions_with_events_and_one_for_all_idle():
    world = World(50, input={"idle": "3s"})
    consumer, _ = world.start_both()
    asked, records = [], consumer.client.records
    consumer.client.records = lambda *given: asked.append(given) or records(*given)
    for second in range(3):
        for partition in range(50):
            world.send(partition, f"visitor-{partition}", second)
        await sleep(1.5)
    await world.until(lambda: all(each.idle for each in world.status().partitions), "silence")
    *earlier, silence = (wire.decode(record, "") for record in world.shuffle[0].values())
    segments = [each for each in earlier if isinstance(each, wire.Segment)]
    assert len(earlier) < 10
    assert [len(each.ranges) for each in segments] == [50] * 3 and len(silence.news) == 50
    assert asked == [], "a record was read again, though no leader had changed"


async def many_open_sessions():
    world = World(most_fetched=10**6, service={"reducers": 1}, input={"lateness": "5s"})
    world.configure(job={"gap": "1d"}, input={"idle": "1h"})
    send_visitors(world, 0, 5000)
    workers = world.start_both()
    await world.settle()
    return world, *workers


@scenario
async def test_checkpoints_store_what_has_changed_and_the_topic_stays_small():
    world, _, reducer = await many_open_sessions()
    state = kept_bytes(world.checkpoints)
    written, most_kept = [], 0
    for step in range(60):
        before = sent_bytes(world.checkpoints)
        for visitor in range(60):  # old sessions go on, so the state does not grow
            world.send(0, f"visitor-{visitor + step % 5 * 60}", 5000 + 10 * step)
        await world.settle()
        written.append(sent_bytes(world.checkpoints) - before)
        most_kept = max(most_kept, kept_bytes(world.checkpoints))
    assert sorted(written)[len(written) // 2] < state / 10 and sum(written) < 8 * state
    assert world.checkpoints[0].start > 4 and most_kept < 6 * state
    reducer.kill()
    world.start("reducer")
    world.send_end()
    await world.settle()
    assert (len(world.sessions()), sum(row[2] for row in world.sessions())) == (5000, 8600)


@scenario
async def test_results_for_files_alone_are_made_in_few_steps_and_in_time(monkeypatch):
    steps, emit = [], Reducer._emit
    monkeypatch.setattr(Reducer, "_emit", lambda *given: steps.append(1) or emit(*given))
    world = World(job={"gap": "1s"}, input={"lateness": 0}, sink={"file_age": "40s"})
    world.configure(service={"reducers": 1, "checkpoint": "10s"})
    del world.sinks["table"]
    world.start_both()
    for tick in range(4 * 42):
        send_visitors(world, 10 * tick, 10)
        await sleep(0.25)
    assert len(steps) < 30 and len(world.folder.files) == 1


@scenario
async def test_a_table_gets_its_results_without_waiting_for_a_step():
    world, _, _ = await busy_world()
    for first in range(100, 400, 50):
        stored = len(world.table.rows())
        send_visitors(world, first, 50)
        await sleep(0.75)
        assert len(world.table.rows()) == stored + 50
