"""Scheduled ingestion: real controllers and replayers on a real broker."""

import asyncio
import importlib
import json
import random
import struct
import time
from datetime import UTC, datetime

import pytest
from aiokafka.errors import GroupCoordinatorNotAvailableError
from croniter import croniter

from streamgom.config import parse_config
from streamgom.errors import ConfigError
from streamgom.replay.dispatch import open_dispatch
from streamgom.replay.leader import Leader
from streamgom.service.metrics import ReplayMetrics
from tests.replay.logs import EPOCH, line, lines, read_ledger, seconds_taken, send, stored, write
from tests.servers.waiting import wait_until
from tests.service.deployment import Differences, parquet_rows

EVERY_SECOND = "* * * * * *"


def logged(process, message):
    entries = [json.loads(each) for each in process.log.splitlines() if each.endswith("}")]
    return [entry for entry in entries if message in entry["message"]]


def until(deployment, condition, what):
    def holds():
        for worker in deployment.workers:
            assert worker.running, f"a worker exited:\n{worker.log[-4000:]}"
        return condition()

    return wait_until(holds, what)


def tasks_lag(deployment):
    offsets = deployment.offsets(deployment.topics.tasks, deployment.topics.replayer_group)
    return sum(end - (committed or 0) for committed, end in offsets)


def watch_drops(deployment, **ingest):
    deployment.configure(
        kafka={"session_timeout": "3s"},
        ingest={"files": str(deployment.folder / "drop"), "schedule": EVERY_SECOND, **ingest},
    )
    return deployment.folder / "drop"


def twelve_hosts(deployment):
    """Gzip logs of one crowd of visitors. The last four hosts come up halfway through."""
    rng, logs = random.Random(0), [[] for _ in range(12)]
    for number in range(24_000):
        second, visitor = number // 3, f"visitor {number // 900 * 10 + rng.randrange(100):03}"
        host = number % (8 if number < 12_000 else 12)
        logs[host].append(line(second, visitor, path=f"/{number:05}"))
    folder = deployment.folder / "staged"
    paths = [write(folder / f"web-{n:02}.gz", "".join(log)) for n, log in enumerate(logs)]
    deployment.configure(kafka={"partitions": 4}, job={"gap": "2m", "collect": "path"})
    task_bytes = int(sum(len(each) for log in logs for each in log) / 4 / 9.5)
    return paths, watch_drops(deployment, task_max_size=task_bytes, retries=100)


def assert_embedded_rows(deployment, drop):
    until(deployment, lambda: not tasks_lag(deployment), "the tasks to be done")
    ledger = read_ledger(deployment)
    assert [len(tasks) for tasks in ledger.epoch.tasks] == ledger.done == [10] * 4
    assert send(deployment, end=True) == 0
    expected, account = deployment.embedded_rows(drop), deployment.settle().account
    assert (account["events"], account["read"]) == (24_000, 24_000)
    assert Differences.between(expected, parquet_rows(deployment.out)) == Differences()
    assert len(seconds_taken(deployment)) == 24_000


def test_40_tasks_run_by_one_replayer_give_the_embedded_rows(deployment):
    paths, drop = twelve_hosts(deployment)
    # Waiting tasks must hold their partitions for longer than this.
    deployment.configure(input={"idle": "1s"})
    paths[0].parent.rename(drop)
    for role in ("controller", "consumer", "reducer"):
        deployment.serve("--role", role)
    until(deployment, lambda: tasks_lag(deployment) == 40, "a lag of one for each task")
    replayer = deployment.serve("--role", "replayer")
    assert_embedded_rows(deployment, drop)
    assert len(logged(replayer, "task done")) == 40


def test_40_tasks_run_by_four_with_one_killed_and_the_leader_too_give_the_same(deployment):
    paths, drop = twelve_hosts(deployment)
    controllers = [deployment.serve("--role", "controller") for _ in range(2)]
    replayers = [deployment.serve("--role", "replayer") for _ in range(4)]

    async def all_have_joined(admin):
        try:
            [answer] = await admin.describe_consumer_groups([deployment.topics.replayer_group])
        except GroupCoordinatorNotAvailableError:  # a new broker has yet to make its offsets topic
            return False
        [(_, _, state, _, _, members, *_)] = answer.groups
        return state == "Stable" and len(members) == 4

    until(deployment, lambda: deployment.admin(all_have_joined), "four replayers")
    until(deployment, lambda: any(logged(each, "leading") for each in controllers), "a leader")
    for replayer in replayers:
        replayer.freeze()
    paths[0].parent.rename(drop)
    until(deployment, lambda: tasks_lag(deployment) == 40, "a lag of one for each task")
    # With the late hosts' files away, every partition stops in the middle, however fast it is.
    away = [(drop / path.name).rename(deployment.folder / path.name) for path in paths[8:]]
    for replayer in replayers:
        replayer.thaw()
    until(
        deployment, lambda: all(logged(each, "will be retried") for each in replayers), "the middle"
    )
    assert all(0 < done < 10 for done in read_ledger(deployment).done)
    leader = max(controllers, key=lambda each: [e["time"] for e in logged(each, "leading")][-1:])
    standby = next(each for each in controllers if each is not leader)
    spells = len(logged(standby, "leading"))
    deployment.kill(leader)
    deployment.kill(replayers[0])
    for path in away:
        path.rename(drop / path.name)
    deployment.serve("--role", "consumer"), deployment.serve("--role", "reducer")
    until(deployment, lambda: len(logged(standby, "leading")) > spells, "a new leader")
    assert_embedded_rows(deployment, drop)

    # Each partition's first record was written before any partition's last.
    times = [[r.timestamp for _, _, r in records if r.value] for records in stored(deployment)]
    assert max(map(min, times)) < min(map(max, times))


def capture(packets):
    """A pcap file of one connection: `(second, from the client, flags, sequence, acknowledged)`."""
    parts = [struct.pack("<IHHiIII", 0xA1B2C3D4, 2, 4, 0, 0, 65535, 101)]
    for second, outbound, flags, sequence, acknowledged in packets:
        turn = 1 if outbound else -1
        addresses = b"".join([bytes([192, 0, 2, 1]), bytes([192, 0, 2, 2])][::turn])
        ip = struct.pack(">BBHIBBH", 0x45, 0, 40, 0, 64, 6, 0) + addresses
        tcp = struct.pack(
            ">HHIIBBHI", *(40000, 80)[::turn], sequence, acknowledged, 0x50, flags, 999, 0
        )
        parts.append(struct.pack("<IIII", EPOCH + second, 0, 40, 40) + ip + tcp)
    return b"".join(parts)


SYN, ACK, FIN = 0x02, 0x10, 0x01
OPENING = [(0, True, SYN, 100, 0), (0, False, SYN | ACK, 500, 101), (0, True, ACK, 101, 501)]
CLOSING = [
    (1, True, FIN | ACK, 101, 501),
    (1, False, FIN | ACK, 501, 102),
    (1, True, ACK, 102, 502),
]


@pytest.mark.parametrize(
    ("job", "input", "drops"),
    [
        ({"gap": "1s"}, {}, [lines([0, 0, 1]).encode(), lines([1, 2, 3]).encode()]),
        (
            {"kind": "flows", "timeout": "1s", "interactive_timeout": "1s", "close_wait": "1s"},
            {"format": "pcap", "key": None, "time": None},
            [capture(OPENING), capture(CLOSING)],
        ),
    ],
    ids=["session", "flow"],
)
def test_a_result_spans_two_files_dropped_further_apart_than_its_time_out(
    deployment, job, input, drops
):
    deployment.configure(job=job, input=input | {"idle": "1s", "lateness": "0s"})
    (drop := watch_drops(deployment)).mkdir()
    worker = deployment.serve()
    for number, content in enumerate(drops, 1):
        (deployment.folder / "part").write_bytes(content)
        (deployment.folder / "part").rename(drop / str(number))
        deployment.until(lambda status, n=number: status.account["events"] == 3 * n, "the file")
        if number == 1:
            time.sleep(4)  # twice as long as idle and the time-out together
    assert len(logged(worker, "wave planned")) == 2
    send(deployment, end=True)
    deployment.settle()
    [row] = parquet_rows(deployment.out).to_pylist()
    assert row["events"] == 6
    deployment.stop(worker)


def test_a_failed_task_is_reported_and_offered_again_and_an_old_file_is_refused(deployment):
    drop = watch_drops(deployment, retries=1)
    log = write(drop / "a.log", lines(range(9000, 9020)))
    controller = deployment.serve("--role", "controller")
    until(deployment, lambda: tasks_lag(deployment) == 1, "the task")
    away = log.rename(deployment.folder / "away")
    replayer = deployment.serve("--role", "replayer")
    [report, *_] = until(deployment, lambda: logged(controller, "a task has failed"), "the report")
    assert "a.log is gone" in report["error"]
    assert logged(replayer, "will be retried")
    away.rename(drop / "under another name")
    until(deployment, lambda: logged(replayer, "task done"), "the next offer")
    write(drop / "old.log", line(5))
    until(deployment, lambda: logged(controller, "old.log: passed over"), "the problem")
    [refusal] = (each for each in logged(controller, "file refused") if "problem" not in each)
    assert "streamgom run" in refusal["error"]
    assert seconds_taken(deployment) == list(range(9000, 9020))


def test_the_leader_keeps_to_its_schedule_and_makes_up_a_missed_tick_once(deployment):
    log = write(watch_drops(deployment, schedule="0 3 * * *") / "a.log", line(1))
    send(deployment, log)
    write(log.with_name("b.log"), line(2))
    first = read_ledger(deployment).epoch.id
    tick = croniter("0 3 * * *", datetime.fromtimestamp(first / 1000, UTC)).get_next(float)

    async def epochs_after(*moments):
        async with open_dispatch(deployment.config) as dispatch:
            leader = Leader(dispatch, lambda: None, ReplayMetrics())
            for moment in moments:
                await leader.take_turn(moment)
            return (await dispatch.ledger.read()).epoch.id

    assert asyncio.run(epochs_after(tick - 2, tick - 1)) == first
    second = asyncio.run(epochs_after(tick + 3600))
    assert second > first
    assert asyncio.run(epochs_after(tick + 3601, tick + 86_400)) == second
    assert tasks_lag(deployment) == 1


def test_a_schedule_that_is_not_cron_is_refused():
    with pytest.raises(ConfigError, match="not a cron expression"):
        parse_config({"ingest": {"schedule": "every minute"}})


def test_fausts_aiokafka_driver_imports():
    """Faust imports it only when it starts, and it breaks on aiokafka 0.15."""
    assert importlib.import_module("faust.transport.drivers.aiokafka").Transport
