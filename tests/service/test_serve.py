"""`serve` and `status` on real Kafka."""

import json
import os
import random
import time
from datetime import UTC, datetime

import pytest
from aiokafka import TopicPartition
from aiokafka.admin import NewPartitions, RecordsToDelete

from streamgom.config import parse_config
from streamgom.errors import ConfigError, StateError
from streamgom.jobs import build_job
from streamgom.kafka.topics import start_offsets
from streamgom.service.repairer import RepairWorker
from streamgom.service.worker import Context
from tests.servers.commands import run_streamgom, streamgom_process, write_config
from tests.servers.process import free_port, http_get
from tests.service.deployment import event, parquet_rows, stored_rows


def delete_input(deployment, partition, below):
    cut = {TopicPartition(deployment.topics.input, partition): RecordsToDelete(below)}
    deployment.admin(lambda admin: admin.delete_records(cut))


def test_status_metrics_and_dead_letters_account_for_every_record(deployment):
    deployment.configure(input={"where": "client != robot", "idle": "1h"})
    on_time = [event("A\x1b[31m", second) for second in range(1000, 1020)]
    deployment.ship([*on_time, event("B", 700), b"{\xff", event("robot", 1020), b""], partition=0)
    port = free_port()
    worker = deployment.serve("--listen", port)
    deployment.settle()

    status = json.loads(run_streamgom("status", deployment.path, "--json").stdout)
    assert status["account"] == {"read": 23, "events": 20, "filtered": 1, "late": 1, "rejected": 1}
    assert (status["lag"], status["lateness_needed"], status["watermark"]) == (0, "312s", None)
    assert status["partitions"][0]["clock"] == "2026-01-01T00:16:52Z"
    text = " ".join(run_streamgom("status", deployment.path).stdout.split())
    assert "Held back by partition 1: it has fewer than 8 events" in text
    assert "23 read = 20 events + 1 filtered + 1 late + 1 rejected" in text
    assert "[31m (100%)" in text and "\x1b" not in text

    rejected, late = deployment.dead_letters()
    assert (rejected["outcome"], rejected["offset"], rejected["record_base64"]) == (
        "rejected",
        21,
        "e/8=",
    )
    assert late == {
        "v": 1,
        "topic": deployment.topics.input,
        "outcome": "late",
        "reason": "more than 1m behind its partition's clock",
        "partition": 0,
        "offset": 20,
        "record": event("B", 700).decode(),
    }
    _, metrics = http_get(f"http://127.0.0.1:{port}/metrics")
    assert f'records_total{{outcome="events",pipeline="{deployment.config.name}"}} 20' in metrics
    assert http_get(f"http://127.0.0.1:{port}/readyz")[0] == 200
    deployment.stop(worker)
    assert [json.loads(line)["message"] for line in worker.log.splitlines()][-1] == "stopped"


def test_t8_aborted_records_and_markers_leave_no_lag_and_the_partition_goes_idle(deployment):
    deployment.configure(input={"idle": "1s"}, job={"gap": "1s"})
    deployment.create_input()

    async def write(producer):
        for key, count, finish in [
            ("kept", 10, producer.commit_transaction),
            ("undone", 5, producer.abort_transaction),
        ]:
            await producer.begin_transaction()
            for _ in range(count):
                await producer.send_and_wait(deployment.topics.input, event(key, 0), partition=0)
            await finish()

    deployment.produce(write, transactional_id=deployment.config.name)
    deployment.serve()
    status = deployment.until(lambda status: status.results, "an idle close")
    assert (status.account["read"], status.lag, status.partitions[0].offset) == (10, 0, 17)
    assert deployment.sessions() == [("kept", 10, "idle")]


def test_k1_every_partition_gets_a_commit_and_open_sessions_are_not_lag(deployment):
    deployment.configure(kafka={"partitions": 4}, input={"idle": "1h", "lateness": 0})
    deployment.ship([event("gone", 0)] * 5000, partition=3)
    delete_input(deployment, 3, 5000)
    deployment.serve()
    topics = deployment.topics

    def committed(topic, group):
        return all(commit == end for commit, end in deployment.offsets(topic, group))

    deployment.until(lambda _: committed(topics.input, topics.consumer_group), "four commits")
    assert deployment.offsets(topics.input, topics.consumer_group)[3] == (5000, 5000)
    deployment.ship([event(f"visitor-{n}", n) for n in range(1600)])
    assert deployment.settle().open_keys > 900
    deployment.until(lambda _: committed(topics.shuffle, topics.reducer_group), "a checkpoint")
    shuffle, kafka = [TopicPartition(topics.shuffle, n) for n in (0, 1)], deployment.config.kafka
    deployment.until(
        lambda _: all(deployment.admin(lambda a: start_offsets(a, kafka, shuffle)).values()),
        "the shuffle topic to be trimmed",
    )


def test_a_partition_that_is_added_is_picked_up_and_every_codec_is_read(deployment):
    deployment.serve()
    deployment.until(lambda status: status.workers["consumer"], "the consumer")
    more = {deployment.topics.input: NewPartitions(3)}
    deployment.admin(lambda admin: admin.create_partitions(more))
    deployment.until(lambda status: len(status.partitions) == 3, "the new partition")
    for second, codec in enumerate([None, "gzip", "snappy", "lz4", "zstd"]):
        deployment.ship([event("A", second)], partition=2, compression=codec)
    deployment.finish()
    assert deployment.sessions() == [("A", 5, "gap")]


def test_a_segment_a_state_and_a_result_above_the_message_limit_just_work(deployment, cassandra):
    store = cassandra.url(deployment.config.name)
    deployment.configure(
        kafka={"partitions": 1},
        job={"collect": "note"},
        input={"lateness": 0},
        sink={"to": [deployment.out, store]},
    )
    notes = [random.Random(n).randbytes(1500).hex() for n in range(1000)]
    deployment.ship(
        [event("hot", n)[:-1] + b',"note":"%s"}' % note.encode() for n, note in enumerate(notes)]
    )
    worker = deployment.serve()
    deployment.settle()
    deployment.stop(worker)
    worker = deployment.serve()
    deployment.finish()
    assert '"open_keys": 1' in worker.log
    assert parquet_rows(deployment.out)["note"].to_pylist() == [notes]
    assert stored_rows(store)["note"].to_pylist() == [notes]


@pytest.mark.parametrize("where", ["earliest", "latest", "a time", "2200-01-01"])
def test_a_new_pipeline_starts_where_it_is_told_to_and_only_once(deployment, where):
    deployment.ship([event("A", 0)] * 3, partition=0)
    time.sleep(0.01)
    between = datetime.now(UTC).isoformat()
    deployment.ship([event("A", 1)] * 2, partition=0)
    deployment.configure(service={"start": between if where == "a time" else where})
    assert deployment.start_pipeline().origins == [{"earliest": 0, "a time": 3}.get(where, 5), 0]
    first = deployment.start_pipeline()
    deployment.configure(service={"start": "latest"})
    deployment.ship([event("A", 2)], partition=0)
    assert deployment.start_pipeline() == first


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"service": {"reducers": 3}}, "service.reducers was 2 and is now 3"),
        ({"job": {"gap": "5m"}}, "job.gap was .* and is now"),
        ({"input": {"key": "user"}}, r'input.key was \["client"\] and is now \["user"\]'),
    ],
)
def test_a_setting_that_the_state_cannot_follow_is_refused(deployment, change, message):
    deployment.start_pipeline()
    deployment.configure(input={"lateness": "5m", "idle": "5s"}, sink={"file_rows": 9})
    deployment.start_pipeline()
    deployment.configure(**change)
    with pytest.raises(
        StateError,
        match=f"{message}.* Change that back, or .* `streamgom rebuild .* --since earliest`",
    ):
        deployment.start_pipeline()


def test_input_lost_to_retention_stops_the_service_until_it_is_told_to_skip(deployment):
    deployment.start_pipeline()
    deployment.ship([event("A", second) for second in range(10)], partition=0)
    delete_input(deployment, 0, 4)
    refusal = run_streamgom("serve", deployment.path, exit_code=4).stderr
    assert "retention deleted offsets 0 to 3" in " ".join(refusal.split())
    deployment.configure(service={"skip_lost_input": True})
    deployment.serve()
    deployment.finish()
    assert deployment.sessions() == [("A", 6, "gap")]


def test_status_of_a_pipeline_that_never_ran_says_how_to_start_it(deployment):
    assert "`streamgom serve`" in run_streamgom("status", deployment.path, exit_code=4).stderr


def test_serve_refuses_a_config_with_no_destination(tmp_path):
    config = write_config(tmp_path / "web.toml", name="web")
    assert "sink.to" in run_streamgom("serve", config, exit_code=2).stderr


def test_a_repairer_refuses_a_config_whose_only_destination_is_a_topic():
    def repairer(*to):
        config = parse_config({"sink": {"to": to}, "repair": {"within": "1d"}})
        return RepairWorker(Context(config, build_job(config), None, None), None, None)

    repairer("kafka://localhost/results", "results")
    with pytest.raises(ConfigError, match=r"store to sink\.to, or leave \[repair\] out"):
        repairer("kafka://localhost/results")


def test_sigterm_before_the_roles_have_started_is_no_failure(tmp_path):
    os.mkfifo(config := tmp_path / "web.toml")
    # Opening the pipe returns once `serve` is waiting to read its config.
    with streamgom_process("serve", config, log_path=tmp_path / "log") as worker, config.open("w"):
        assert (worker.stop(), worker.log) == (0, "")


def test_serve_waits_for_absent_brokers_and_still_stops_when_told(deployment):
    deployment.configure(kafka={"brokers": f"127.0.0.1:{free_port()}"})
    worker = deployment.serve()
    worker.wait_until(lambda: worker.log.count("cannot reach Kafka") > 2, "retries")
    deployment.stop(worker)
