"""Each way of losing a pipeline's state, and the `rebuild` that gets it back, on real servers."""

import re
import shlex
import time

import pytest

import streamgom
from streamgom import StateError
from streamgom.changes.history import History
from streamgom.consumers.group import group
from streamgom.consumers.order import order
from streamgom.correct import handover
from streamgom.correct.shared import locked
from streamgom.formats.files import open_files
from streamgom.jobs import build_job
from streamgom.kafka.groups import Commit, set_commits
from streamgom.kafka.topics import delete_below
from streamgom.kafka.types import TopicPartition
from tests.correct.traffic import (
    DAY,
    HOUR,
    START,
    assert_holds,
    at,
    counts,
    records,
    results_of,
    stored,
    visits,
    write,
)
from tests.servers.commands import run_streamgom

FIRST, SECOND, THIRD = (visits(n * 8 * HOUR, (n + 1) * 8 * HOUR, seed=n) for n in range(3))


def serve_and_stop(deployment, events):
    """Leaves results in Cassandra, rows that wait for a file, and open sessions."""
    deployment.ship(records(events))
    worker = deployment.serve()
    deployment.settle()
    deployment.stop(worker)


def advised_command(deployment):
    """What the service says as it refuses to go on."""
    said = run_streamgom("serve", deployment.path, exit_code=4)
    command = re.findall(r"`streamgom (rebuild [^`]+)`", said.stdout + said.stderr)[-1]
    return shlex.split(command)


def assert_goes_on(deployment, before, **job):
    deployment.ship(records(THIRD))
    deployment.serve()
    status = deployment.finish()
    assert not status.account["late"]
    expected = results_of(before + THIRD, deployment.folder, **job)
    for address in deployment.config.sink.to:
        assert_holds(address, expected)


def delete_offsets(deployment):
    async def delete(admin):
        from aiokafka.protocol.admin import DeleteGroupsRequest

        for name in (deployment.topics.consumer_group, deployment.topics.reducer_group):
            coordinator = await admin.find_coordinator(name)
            answer = await admin._client.send(coordinator, DeleteGroupsRequest([name]))
            assert [code for _, code in answer.results] == [0]

    deployment.admin(delete)


def set_offsets(deployment):
    commits = {TopicPartition(deployment.topics.input, 0): Commit(0)}
    name = deployment.topics.consumer_group
    assert deployment.admin(lambda a: set_commits(a, deployment.config.kafka, name, commits))


ACCIDENTS = {
    "deleted offsets": delete_offsets,
    "offsets set by another tool": set_offsets,
    "deleted checkpoints": lambda d: d.delete_topic(d.topics.checkpoints),
    "deleted shuffle": lambda d: d.delete_topic(d.topics.shuffle),
    "from 8 reducers to 3": lambda d: d.configure(service={"reducers": 3}),
}


@pytest.mark.parametrize("accident", ACCIDENTS)
def test_the_advised_rebuild_recovers(deployment, new_table, accident):
    sink = {"to": [deployment.out, new_table], "open_results": True}
    deployment.configure(sink=sink, service={"reducers": 8 if "8" in accident else 2})
    serve_and_stop(deployment, FIRST)
    ACCIDENTS[accident](deployment)
    deployment.ship(records(SECOND))
    run_streamgom(*advised_command(deployment))
    assert_goes_on(deployment, FIRST + SECOND)


def test_a_rebuild_of_the_last_hour_takes_in_the_late_events_that_were_owed(deployment):
    deployment.configure(kafka={"partitions": 1}, repair={"within": "1h", "every": "1h"})
    served = [*FIRST, *SECOND]
    deployment.ship(records(served))
    streamgom.rebuild(deployment.path, since="earliest")
    unread, waiting = ("unread", 0), ("waiting", HOUR)
    deployment.ship(records([unread]))
    file = write(deployment.folder / "waiting.jsonl", [waiting])
    with locked(deployment.config, job := build_job(deployment.config), create=True) as [folder]:
        [block] = open_files([file], deployment.config.input, job.fields)[0].blocks(1 << 20)
        history = History(folder.metadata, job, deployment.config.name)
    streamgom.rebuild(deployment.path, since=at(15 * HOUR))
    assert "unread" in stored(deployment.out)["key"].to_pylist()

    history.add_late(order(group(block.decode().events)))
    streamgom.rebuild(deployment.path, file, since=at(15 * HOUR))
    assert "waiting" in stored(deployment.out)["key"].to_pylist()


def test_a_recreated_input_topic_goes_on_from_the_old_log(deployment, new_table):
    deployment.configure(sink={"to": [deployment.out, new_table]})
    serve_and_stop(deployment, FIRST)
    deployment.delete_topic(deployment.topics.input)
    deployment.ship(records(SECOND))
    run_streamgom(*advised_command(deployment), write(deployment.folder / "old.jsonl", FIRST))
    assert_goes_on(deployment, FIRST + SECOND)


def test_a_clock_that_the_release_let_jump_a_year_is_healed(deployment, new_table, released):
    deployment.configure(sink={"to": [deployment.out, new_table]})
    next_year = int(time.time() - START.timestamp()) + 365 * DAY
    deployment.ship(records(FIRST))
    for partition in range(2):
        deployment.ship(records([("fast", next_year)] * 10), partition)
    deployment.ship(records(SECOND))
    deployment.end()
    with released.process("serve", deployment.path, log_path=deployment.folder / "old.log") as old:
        assert deployment.settle().account["late"] == len(SECOND)
        assert old.stop() == 0
    assert "fast" in stored(new_table)["key"].to_pylist()

    more = visits(16 * HOUR - 60, 16 * HOUR, count=40)
    deployment.ship(records(more[::2]), 0)
    deployment.ship(records(more[1::2]), 1)
    corrected = streamgom.rebuild(deployment.path, since="earliest")
    assert corrected.warnings == ("20 events from the future go to the dead letters",)
    assert sum("future" in each["reason"] for each in deployment.dead_letters()) == 20
    assert_goes_on(deployment, FIRST + SECOND + more)


def test_a_new_gap_fills_a_new_destination_and_goes_live(deployment):
    serve_and_stop(deployment, [("erased", 0), *FIRST, *SECOND])
    streamgom.erase(deployment.path, "erased")
    deployment.configure(job={"gap": "10m"}, sink={"to": [deployment.folder / "new"]})
    streamgom.rebuild(deployment.path, since="earliest")
    deployment.ship(records([("erased", 16 * HOUR)]))
    assert_goes_on(deployment, FIRST + SECOND, gap="10m")


def test_sessions_that_are_open_at_the_end_go_on_from_their_folded_parts(deployment):
    job = {"aggregates": {"reached": "funnel(step = 'a', step = 'b')", "last_step": "last(step)"}}
    deployment.configure(job=job, kafka={"partitions": 3})
    events = [
        (key, second, {"step": "ba"[second // 997 % 2]})
        for key, second in visits(0, 16 * HOUR, keys=40, count=3000)
    ]
    for partition in range(3):
        deployment.ship(records(events[partition::3]), partition)
    deployment.ship([b"not JSON"] * 40, 1)
    [warning] = streamgom.rebuild(deployment.path, since="earliest").warnings
    assert f"{deployment.topics.input}:1000: in partition 1, " in warning
    assert_goes_on(deployment, events, **job)


def test_a_long_session_goes_on_from_its_last_stored_part(deployment, new_table):
    """Retention has taken its beginning, and with that where it is cut."""
    job = {"max_duration": "3h"}
    deployment.configure(job=job, kafka={"partitions": 1}, sink={"to": [new_table]})
    events = [("bot", second) for second in range(0, 16 * HOUR, 60)]
    serve_and_stop(deployment, events)
    deployment.admin(
        lambda a: delete_below(a, deployment.config.kafka, deployment.topics.input, {0: 250})
    )
    assert "'bot'" in streamgom.rebuild(deployment.path, since="earliest").warnings[0]
    assert_goes_on(deployment, events, **job)


def test_statements_keep_their_balances(deployment):
    job = {"kind": "statements", "amount": "amount", "period": "day"}
    deployment.configure(job=job, kafka={"partitions": 1}, sink={"file_age": "1s"})
    lines = [("A-1", hour * HOUR, {"amount": hour}) for hour in range(120)]
    lines.insert(0, ("dormant", 0, {"amount": 7}))
    deployment.ship(records(lines[:100]))
    worker = deployment.serve()
    deployment.until(
        lambda s: s.results == 4 and not any(r.unpublished for r in s.reducers), "files"
    )
    deployment.stop(worker)
    deployment.admin(
        lambda a: delete_below(a, deployment.config.kafka, deployment.topics.input, {0: 30})
    )
    late = [("A-1", 2 * DAY + 1, {"amount": 1000})]
    deployment.ship(records(late))

    with pytest.raises(streamgom.ConfigError, match="no time-out"):
        streamgom.rebuild(deployment.path, since="earliest", until="2026-01-04")
    assert streamgom.rebuild(deployment.path, since="earliest").changed == 1
    rest = [*lines[100:], ("dormant", 120 * HOUR, {"amount": 1})]
    deployment.ship(records(rest))
    deployment.serve()
    deployment.finish()
    assert_holds(deployment.out, results_of(lines[:100] + late + rest, deployment.folder, **job))


@pytest.mark.parametrize("step", ["replace_pipeline", "resume_pipeline"])
def test_a_rebuild_that_was_cut_off_is_named_and_can_be_repeated(deployment, monkeypatch, step):
    deployment.ship(records(FIRST + SECOND))
    with monkeypatch.context() as patched, pytest.raises(KeyboardInterrupt):
        patched.setattr(handover, step, interrupt)
        streamgom.rebuild(deployment.path, since="earliest")
    with pytest.raises(StateError, match=r"has not finished.*--since 2026-01-01T00:0"):
        deployment.start_pipeline()
    assert counts(streamgom.rebuild(deployment.path, since="2026-01-01"))[:3] == (0, 0, 0)
    if step == "resume_pipeline":
        assert_goes_on(deployment, FIRST + SECOND)


def interrupt(*_):
    raise KeyboardInterrupt
