"""`status`, the log and the metric name the same fault, on real Kafka."""

import asyncio
import json
import re
import shutil

import numpy as np
import pytest
from aiokafka import AIOKafkaProducer

from streamgom.config import parse_config
from streamgom.consumers.clock import Clock
from streamgom.consumers.progress import Progress
from streamgom.correct.shared import locked
from streamgom.jobs import build_job
from streamgom.kafka.clients import open_admin
from streamgom.kafka.topics import TopicLostError, ensure_topic
from streamgom.merge.reducer.progress import ReducerProgress
from streamgom.problems import Kind, Problem
from streamgom.service.diagnosis import Snapshot, diagnose, holdback, judge_topic
from streamgom.service.inspection import fetch_status, read_status
from streamgom.service.notices import Notice, problems_in
from streamgom.service.trends import SPAN_SECONDS, Trends
from tests.servers.commands import run_streamgom
from tests.servers.process import free_port, http_get
from tests.servers.waiting import eventually
from tests.service.deployment import event, stored_rows


def messages(status, kind):
    return [problem.message for problem in status.problems if problem.kind == kind]


def firing(port):
    metrics = http_get(f"http://127.0.0.1:{port}/metrics")[1]
    return set(re.findall(r'^streamgom_problem\{kind="(\w+)".* 1\.0$', metrics, re.MULTILINE))


def logged(worker):
    lines = (json.loads(line) for line in worker.log.splitlines() if line.startswith("{"))
    return {line["problem"]: line["message"] for line in lines if "problem" in line}


def test_the_verdict_comes_first_and_check_fails_once_the_workers_are_gone(deployment):
    deployment.configure(input={"idle": "1s"})
    deployment.ship([event("A", second) for second in range(400)])
    worker = deployment.serve()
    deployment.until(lambda s: s.watermark and s.held_back_by is None, "idle partitions")
    text = run_streamgom("status", deployment.path, "--check").stdout
    assert text.startswith("OK") and "Held back by" not in text
    assert re.search(r"Watermark +2026-01-01T\S+, \d+[dhms].* (ago|ahead)", text)

    deployment.stop(worker)
    run_streamgom("status", deployment.path)
    found = json.loads(
        run_streamgom("status", deployment.path, "--check", "--json", exit_code=1).stdout
    )
    assert (found["verdict"], found["problems"][0]["kind"]) == ("critical", "no_workers")


def test_a_topic_made_by_hand_is_named_with_its_cure_in_status_the_log_and_the_metric(deployment):
    kafka, shuffle, port = deployment.config.kafka, deployment.topics.shuffle, free_port()
    deployment.admin(lambda admin: ensure_topic(admin, kafka, shuffle, 2))
    worker = deployment.serve("--listen", port)
    status = deployment.until(lambda status: status.verdict == "warning", "a warning")
    [message] = messages(status, Kind.TOPIC_SETTINGS)
    assert "retention.ms=604800000" in message
    assert f"--topic {shuffle} --add-config retention.ms=-1" in message
    worker.wait_until(lambda: firing(port), "the metric")
    assert (firing(port), logged(worker)) == ({"topic_settings"}, {"topic_settings": message})


@pytest.mark.parametrize(
    ("configs", "replication", "cure"),
    [
        (
            {"retention.bytes": "9", "cleanup.policy": "compact"},
            1,
            "retention.bytes=-1,cleanup.policy=delete",
        ),
        ({"min.insync.replicas": "1"}, 3, "min.insync.replicas=2"),
        ({"min.insync.replicas": "1"}, 2, None),
        ({"max.message.bytes": "65536"}, 1, "max.message.bytes=1048588"),
        ({}, 3, None),
    ],
)
def test_each_unsafe_setting_has_its_cure(configs, replication, cure):
    problem = judge_topic("web-shuffle", configs, replication)
    assert (problem and problem.message.split()[-1].strip("`")) == cure


def test_accidents_to_destinations_are_named_and_results_go_on(deployment, cassandra, cql):
    """A record is poison, the folder is emptied, the table dropped, and a second name started."""
    name, store = deployment.config.name, cassandra.url(deployment.config.name)
    deployment.configure(kafka={"partitions": 1}, sink={"to": [deployment.out, store]})
    deployment.ship([event("poison", 0)[:-1] + b',"path":"/%s"}' % (b"\xe9" * 450_000)])
    worker = deployment.serve("--listen", port := free_port())
    deployment.finish()
    assert stored_rows(store)["key"].to_pylist() == ["poison"]

    shutil.rmtree(deployment.out)
    cql.execute(f"DROP TABLE {name}.sessions")
    deployment.ship([event("later", 86_400)])
    deployment.finish()
    assert deployment.sessions() == [("later", 1, "gap")]
    assert stored_rows(store)["key"].to_pylist() == ["later"]
    status = deployment.until(lambda s: len(messages(s, Kind.STORAGE_REMADE)) >= 2, "both")
    for place in (str(deployment.out), store):
        assert [m for m in messages(status, Kind.STORAGE_REMADE) if place in m and "rebuild" in m]
    assert "max_row_size" in messages(status, Kind.SET_ASIDE)[0]
    assert firing(port) == logged(worker).keys() == {"set_aside", "storage_remade"}

    again = deployment.variant("again", f"{name}-again", kafka={"topic": deployment.topics.input})
    refusal = run_streamgom("serve", again, "--role", "reducer", exit_code=4).stderr
    assert '"problem": "stopped"' in refusal and "would double" in refusal


def test_status_says_why_a_worker_stopped_until_one_runs_again(deployment):
    deployment.start_pipeline()
    deployment.configure(job={"gap": "5m"})
    worker = deployment.serve()
    assert worker.wait() == 4
    deployment.kill(worker)
    [message] = messages(read_status(deployment.config), Kind.STOPPED)
    assert logged(worker) == {"stopped": message}
    assert "job.gap was" in message and "streamgom rebuild" in message
    deployment.configure(job={"gap": None})
    deployment.serve()
    deployment.until(lambda status: status.verdict == "ok", "a worker that runs")


@pytest.mark.parametrize("topic", ["input", "shuffle"])
def test_status_names_a_deleted_topic_first(deployment, topic):
    deployment.start_pipeline()
    deployment.delete_topic(name := getattr(deployment.topics, topic))
    first = read_status(deployment.config).problems[0]
    assert first.kind == Kind.TOPIC_LOST and f"{name} was deleted" in first.message


def test_status_does_not_take_a_lost_record_for_a_pipeline_that_never_ran(deployment):
    deployment.start_pipeline()
    deployment.delete_topic(deployment.topics.pipeline)
    with pytest.raises(TopicLostError, match="streamgom rebuild"):
        read_status(deployment.config)


async def test_two_looks_find_an_open_transaction_and_a_flood_of_rejected_records(deployment):
    config, topic = deployment.config, deployment.topics.input
    await asyncio.to_thread(deployment.start_pipeline)
    deployment.serve()
    options = {"bootstrap_servers": list(config.kafka.brokers), "transactional_id": config.name}
    async with open_admin(config.kafka) as admin, AIOKafkaProducer(**options) as producer:

        async def look(condition):
            status = await fetch_status(admin, config)
            return status.verdict == "ok" and condition(status) and status

        trends = Trends(config)
        async with producer.transaction():
            for _ in range(30):
                await producer.send_and_wait(topic, b"not JSON", partition=1)
            waiting = await eventually(lambda: look(lambda s: s.lag == 30), "the lag")
            assert trends.add(0, waiting) == []
            [stall] = trends.add(SPAN_SECONDS, await eventually(lambda: look(bool), "a look"))
        read = await eventually(lambda: look(lambda s: not s.lag), "the records")
        [flood] = trends.add(2 * SPAN_SECONDS, read)
    assert stall.kind == Kind.STALLED and "partition 1 has 30 records waiting" in stall.message
    assert flood.kind == Kind.SET_ASIDE and "30 of the latest 30 records were rej" in flood.message


def notice(process, time, kind=None, roles=("reducer",)):
    return Notice(process, roles, time, ((kind, process),) if kind else ())


@pytest.mark.parametrize(
    ("notices", "reducers", "left"),
    [
        ([notice("a", 9990, "unavailable"), notice("b", 9991)], 2, ["unavailable"]),
        ([notice("a", 9990, "unavailable"), notice("a", 9991)], 1, []),
        ([notice("killed", 9900, "unavailable")], 1, []),
        ([notice("a", 9990, "of_a_later_release")], 1, []),
        ([notice("a", 0, "stopped"), notice("b", 1, roles=("consumer",))], 0, ["stopped"]),
        ([notice("a", 9990, "stopped")], 1, ["stopped"]),
        ([notice("a", 0, "stopped")], 1, []),
        ([notice("a", 9990, "stopped"), notice("b", 9991)], 1, []),
    ],
)
def test_which_notices_still_hold(notices, reducers, left):
    assert problems_in(notices, {"reducer": reducers}, 10_000) == [Problem(k, "a") for k in left]


def test_a_notice_of_version_1_is_read_and_anything_else_passed_over():
    stored = b'{"v":1,"process":"a","roles":["reducer"],"time":5,"problems":[["stopped","a"]]}'
    assert Notice.decode(stored) == notice("a", 5, "stopped")
    assert notice("a", 5, "stopped").encode() == stored
    assert {Notice.decode(each) for each in (b"", b'{"v":1}', b'{"v":2}', b"[]")} == {None}


def test_status_counts_a_late_event_as_waiting_until_a_repairer_takes_it_in(deployment):
    deployment.configure(repair={"within": "1d", "every": "1s"}, kafka={"partitions": 1})
    on_time = [event("B", 100_000 + second) for second in range(20)]
    deployment.ship([event("A", 90_000), *on_time, event("A", 90_001), event("A", 0)])
    deployment.serve("--role", "consumer")
    deployment.serve("--role", "reducer")
    status = deployment.finish()
    assert vars(status.repair) == {"repaired": 0, "waiting": 1, "too_old": 1}
    assert "--role repairer" in messages(status, Kind.NO_WORKERS)[0]
    deployment.serve("--role", "repairer")
    deployment.until(lambda status: status.repair.repaired, "the repair")
    assert deployment.sessions() == [("A", 2, "gap"), ("B", 20, "gap")]
    assert "1 repaired, 0 waiting, 1 too old" in run_streamgom("status", deployment.path).stdout


def test_a_repair_that_cannot_run_and_events_that_it_cannot_take_in_are_named(deployment):
    deployment.configure(kafka={"partitions": 1})
    deployment.ship([event("A", second) for second in range(0, 4000, 100)])
    before_repair = deployment.serve()
    deployment.finish()
    deployment.stop(before_repair)

    deployment.configure(repair={"within": "1d", "every": "1s"})
    deployment.ship([event("A", 50), *(event("B", 20_000 + second) for second in range(20))])
    with locked(deployment.config, build_job(deployment.config), create=False):
        worker = deployment.serve("--listen", port := free_port())
        status = deployment.until(lambda s: messages(s, Kind.REPAIR_BEHIND), "the lock to be named")
        assert str(deployment.out) in messages(status, Kind.REPAIR_BEHIND)[0]
        assert firing(port) == {"repair_behind"}
    deployment.finish()
    status = deployment.until(lambda s: messages(s, Kind.REPAIR_TOO_OLD), "the old session")
    assert "streamgom rebuild" in logged(worker)["repair_too_old"]
    assert firing(port) == {"repair_too_old"}


def test_a_jump_in_an_old_backlog_is_named_with_its_offset_and_no_lateness_is_advised(deployment):
    seconds = [*range(20), *[7200] * 10, *range(20, 60)]
    deployment.ship([event("A", second) for second in seconds], partition=0)
    worker = deployment.serve("--role", "consumer")
    deployment.until(lambda status: status.account["late"], "late events")
    deployment.stop(worker)
    status = read_status(deployment.config)
    [message] = messages(status, Kind.CLOCK_JUMPED)
    assert "partition 0: at offset 20" in message and "streamgom rebuild" in message
    assert status.lateness_needed is None and logged(worker)["clock_jumped"] == message


@pytest.mark.parametrize(
    ("step", "waited", "kinds", "reason"),
    [
        (0, 45, [Kind.CLOCK_STOPPED], "clock has stood still for 45 s"),
        (0, 5, [], None),
        (1, 0, [], None),
    ],
)
def test_a_few_unread_records_are_never_the_cause(step, waited, kinds, reason):
    now = 1_767_225_601_000_000
    clock, _ = Clock().after(now + step * np.arange(20), 0)
    moved_at = now - waited * 10**6
    consumer = Progress("token", 20, clock, event_at=now, clock_moved_at=moved_at)
    reducer = ReducerProgress("token", None, 9, now, 0, "traffic", 1, 20, 0, 0, 0, 0)
    workers = {"consumer": 1, "reducer": 1}
    snapshot = Snapshot(parse_config({}), workers, [consumer], [5], {0: reducer}, [0], None, now)
    assert [problem.kind for problem in diagnose(snapshot)] == kinds
    assert reason in holdback(snapshot).reason if reason else holdback(snapshot).usual


def test_a_producer_whose_clock_stands_still_is_named_in_status_the_log_and_the_metric(deployment):
    deployment.configure(kafka={"partitions": 1})
    worker = deployment.serve("--listen", port := free_port())

    def ship_and_look():
        deployment.ship([event("A", 1)] * 5)
        return "clock_stopped" in firing(port)

    worker.wait_until(ship_and_look, "the metric", every=2)
    status = read_status(deployment.config)
    assert "stamped after 2026-01-01T00:00:01Z" in messages(status, Kind.CLOCK_STOPPED)[0]
    assert "stood still" in status.held_back_by.reason and "clock_stopped" in logged(worker)
