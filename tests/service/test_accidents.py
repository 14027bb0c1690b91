"""Wrong clocks, thin partitions, floods and lost logs, on a real broker."""

import itertools
import time
from dataclasses import replace

import orjson
import psutil
import pytest

from streamgom.jobs import build_job
from streamgom.kafka.groups import read_commits, set_commits
from streamgom.kafka.topics import delete_below, partitions_of
from streamgom.service.pipeline import replace_pipeline, resume_pipeline, suspend_pipeline
from tests.service.deployment import event
from tests.service.test_diagnosis import logged

YEAR = 365 * 86_400
VISITORS = itertools.count()


def live(count, ahead=0):
    """Events of so many new visitors, stamped by a clock that is `ahead` seconds fast."""
    stamp = round(time.time() + ahead, 3)
    return [orjson.dumps({"client": f"v{next(VISITORS)}", "time": stamp}) for _ in range(count)]


def has_read(count):
    return lambda status: status.account["read"] >= count


def test_a_burst_from_the_future_makes_no_event_late_before_or_after_a_restart(deployment):
    """Partition 0 has honest events around the burst, and 1 has a fast host to itself."""
    deployment.configure(input={"lateness": "10m"})
    deployment.ship(live(20) + live(300, ahead=7200) + live(20), partition=0)
    deployment.ship(live(50, ahead=YEAR), partition=1)
    worker = deployment.serve()
    deployment.until(has_read(390), "the backlog")
    deployment.ship(live(300, ahead=YEAR) + live(20), partition=0)
    deployment.until(has_read(710), "the second burst")
    assert "stamped in the future" in worker.log
    deployment.stop(worker)
    deployment.serve()
    deployment.ship(live(20), partition=0)
    account = deployment.finish().account
    assert (account["events"], account["late"], account["rejected"]) == (80, 0, 650)
    assert len(deployment.sessions()) == 80
    assert all("future" in each["reason"] for each in deployment.dead_letters())


def test_input_that_is_all_ahead_works_with_a_warning_and_a_jump_in_it_is_named(deployment):
    for partition in (0, 1):
        deployment.ship(live(20, ahead=7200), partition=partition)
    worker = deployment.serve()
    assert deployment.until(has_read(40), "the events").account["events"] == 40
    deployment.ship(live(10, ahead=YEAR) + live(20, ahead=7200), partition=1)
    status = deployment.until(has_read(70), "the jump")
    assert "partition 1: at offset 20 its clock jumped" in status.problems[0].message
    assert "the whole input is stamped in the future" in worker.log


def test_partitions_with_no_events_or_few_do_not_hold_results_back(deployment):
    """Each look sends records to both, so neither is ever silent, and 1 never has a clock."""
    deployment.configure(
        kafka={"partitions": 3},
        input={"idle": "4s", "where": ["client != probe"], "lateness": "1m"},
        job={"gap": "1h"},
    )
    deployment.ship([event("busy", second) for second in range(10_000, 10_020)], partition=2)
    deployment.serve()
    deployment.until(has_read(20), "the busy partition")
    looks, began = itertools.count(), time.monotonic()

    def has_a_watermark(status):
        deployment.ship([b"not JSON", event("probe", 0)], partition=0)
        deployment.ship([event("busy", 10_020)], partition=2)
        if next(looks) < 7:
            deployment.ship([event("thin", 10_000 + time.monotonic() - began)], partition=1)
        return status.watermark

    status = deployment.until(has_a_watermark, "a watermark")
    assert status.partitions[0].idle and status.account["late"] == 0


def test_a_lone_thin_partition_is_followed_closer_than_its_clock(deployment):
    deployment.configure(kafka={"partitions": 1}, input={"idle": "4s", "lateness": "10m"})
    deployment.serve()
    deployment.until(lambda status: status.workers["consumer"], "the consumer")
    sent_at = [0.0]

    def is_past_the_clock(status):
        if time.monotonic() > sent_at[0] + 1.5:
            sent_at[0] = time.monotonic()
            deployment.ship(live(1))
        [partition] = status.partitions
        # The clock trails by seven events, and its commit by less than one.
        lead = partition.clock and status.watermark and status.watermark - partition.watermark
        return lead and lead.total_seconds() > 4

    assert deployment.until(is_past_the_clock, "a watermark").account["late"] == 0


@pytest.mark.timeout(600)
def test_a_backlog_of_late_and_unreadable_records_takes_bounded_memory(deployment):
    """They are long and alike, so that few fill many fetches once they are decompressed."""
    deployment.configure(kafka={"partitions": 8})
    late = orjson.dumps({"client": "old", "time": 1_000_000_000, "padding": "x" * 4000})
    for partition in range(8):
        records = [event("A", 0)] * 8 + [late, b"y" * 4000] * 2500
        deployment.ship(records, partition=partition, compression="zstd")
    worker, peak = deployment.serve(), [0]

    def is_through(status):
        peak[0] = max(peak[0], psutil.Process(worker.pid).memory_info().rss)
        return status.account["read"] == 8 * 5008

    status = deployment.until(is_through, "the backlog")
    assert (status.account["late"], status.account["rejected"]) == (20_000, 20_000)
    assert peak[0] < 512 << 20
    assert 2 <= worker.log.count("went to the dead letters") <= 2 * (2 + 600 // 30)


def test_an_event_behind_the_watermark_is_kept_as_it_came(deployment):
    deployment.configure(input={"idle": "1s"})
    deployment.ship([event("busy", second) for second in range(1000, 1020)], partition=0)
    deployment.serve()

    def has_a_watermark(status):
        deployment.ship([event("busy", 1020)], partition=0)
        return status.watermark

    deployment.until(has_a_watermark, "a watermark")
    record = b'{"client": "slow",  "time": 1767225600, "unused": "\xc3\xa9"}'
    deployment.ship([record], partition=1)
    deployment.until(lambda status: status.account["late"], "the late event")
    assert [each["record"].encode() for each in deployment.dead_letters()] == [record]


def test_a_partition_that_retention_has_emptied_goes_idle_when_its_input_is_skipped(deployment):
    deployment.configure(input={"idle": "1s"}, job={"gap": "2s"}, service={"skip_lost_input": True})
    deployment.start_pipeline()
    deployment.ship([event("lost", 0)] * 5, partition=1)
    kafka, topic = deployment.config.kafka, deployment.topics.input
    deployment.admin(lambda admin: delete_below(admin, kafka, topic, {1: 5}))
    deployment.ship([event("A", 100)], partition=0)
    deployment.serve()
    deployment.until(lambda status: status.results, "an idle close")
    assert deployment.sessions() == [("A", 1, "idle")]


def test_a_log_that_has_other_records_at_the_offsets_that_were_read_stops_the_service(deployment):
    """One broker cannot be made to cut a log. So the commits of one log are put on another."""
    deployment.ship([event("old", second) for second in range(10)], partition=0)
    worker = deployment.serve()
    deployment.settle()
    deployment.stop(worker)
    config, topics = deployment.config, deployment.topics

    async def commits_of(admin):
        partitions = await partitions_of(admin, config.kafka, topics.input)
        return await read_commits(admin, config.kafka, topics.consumer_group, partitions)

    commits, old = deployment.admin(commits_of), deployment.start_pipeline()
    deployment.delete_topic(topics.input)
    deployment.ship([event("new", second) for second in range(50)], partition=0)

    async def put_back(admin):
        await suspend_pipeline(admin, config, None)
        new = await replace_pipeline(admin, config, build_job(config), [10, 0])
        await resume_pipeline(admin, config)
        moved = {
            p: replace(c, metadata=c.metadata.replace(old.token, new.token))
            for p, c in commits.items()
        }
        assert await set_commits(admin, config.kafka, topics.consumer_group, moved)

    deployment.admin(put_back)
    worker = deployment.serve("--role", "consumer")
    assert worker.wait() == 4
    assert "has another record at offset 9" in " ".join(worker.log.split())


def test_a_deleted_checkpoint_topic_is_filled_again_and_the_next_process_goes_on(deployment):
    """No input comes meanwhile to prompt a checkpoint."""
    deployment.configure(kafka={"timeout": "3s"})
    deployment.ship([event(f"visitor-{n}", n) for n in range(400)])
    worker = deployment.serve()
    deployment.settle()
    deployment.delete_topic(deployment.topics.checkpoints)
    deployment.stop(worker)
    assert f"{deployment.topics.checkpoints} was deleted" in logged(worker)["storage_remade"]
    deployment.serve()
    deployment.finish()
    assert sum(events for _, events, _ in deployment.sessions()) == 400
