"""Topics are deleted, and made again, under a real pipeline."""

from dataclasses import replace

import pytest

from streamgom.errors import StateError
from streamgom.jobs import build_job
from streamgom.kafka.groups import Commit, set_commits
from streamgom.kafka.topics import TopicLostError, describe_topic, topic_configs
from streamgom.kafka.types import TopicPartition
from streamgom.service.pipeline import (
    replace_pipeline,
    resume_pipeline,
    suspend_pipeline,
)
from tests.service.deployment import event


def last_words(worker):
    return " ".join(worker.log.rpartition("}\n")[2].split())


def test_no_record_of_an_input_topic_that_was_made_again_is_read(deployment):
    """The new log has passed the old offsets by the time that the worker looks."""
    deployment.ship([event("old", second) for second in range(10)], partition=0)
    worker = deployment.serve()
    deployment.settle()
    worker.freeze()
    deployment.delete_topic(deployment.topics.input)
    deployment.ship([event("new", second) for second in range(10, 50)], partition=0)
    worker.thaw()
    assert worker.wait() == 4
    assert f"{deployment.topics.input} was deleted and made again" in last_words(worker)
    assert f"streamgom rebuild {deployment.path} --since" in last_words(worker)
    with pytest.raises(TopicLostError, match="made again"):
        deployment.start_pipeline()


def test_a_deleted_shuffle_topic_stops_a_lone_consumer_and_every_later_start(deployment):
    worker = deployment.serve("--role", "consumer")
    deployment.until(lambda status: status.workers["consumer"], "the consumer")
    deployment.delete_topic(deployment.topics.shuffle)
    assert worker.wait() == 4
    assert f"{deployment.topics.shuffle} was deleted" in last_words(worker)
    assert '"problem": "topic_lost"' in worker.log
    with pytest.raises(TopicLostError, match="--since earliest"):
        deployment.start_pipeline()
    kafka, shuffle = deployment.config.kafka, deployment.topics.shuffle
    assert deployment.admin(lambda admin: describe_topic(admin, kafka, shuffle)) is None


def test_a_pipeline_with_no_topic_ids_gets_them_unless_its_shuffle_topic_is_gone(deployment):
    """An earlier release wrote only the first record."""
    pipeline, topics = deployment.start_pipeline(), deployment.topics

    def as_released():
        deployment.delete_topic(topics.pipeline)
        deployment.write(topics.pipeline, replace(pipeline, generation=0).encode())

    as_released()
    assert deployment.start_pipeline() == pipeline
    assert pipeline.topic_ids.keys() == {topics.input, topics.shuffle}
    as_released()
    kafka, commits = deployment.config.kafka, {TopicPartition(topics.input, 0): Commit(0)}
    deployment.admin(lambda admin: set_commits(admin, kafka, topics.consumer_group, commits))
    deployment.delete_topic(topics.shuffle)
    with pytest.raises(TopicLostError, match="shuffle was deleted"):
        deployment.start_pipeline()


def test_a_deleted_dead_letter_topic_is_made_again_with_its_settings(deployment):
    deployment.configure(kafka={"timeout": "3s"})
    worker, topic = deployment.serve(), deployment.topics.dead_letters
    deployment.until(lambda status: status.workers["consumer"], "the consumer")
    deployment.delete_topic(topic)
    deployment.ship([b"not JSON"])
    deployment.until(lambda status: status.account["rejected"], "the dead letter")
    assert [each["record"] for each in deployment.dead_letters()] == ["not JSON"]
    configs = deployment.admin(lambda admin: topic_configs(admin, deployment.config.kafka, topic))
    assert configs["retention.ms"] == str(30 * 86_400_000)
    assert f"{topic} was deleted, and has been made again" in worker.log


@pytest.mark.parametrize("lost", [(), ("pipeline", "input", "shuffle", "checkpoints")])
def test_a_pipeline_is_replaced_whatever_is_left_of_it(deployment, lost):
    old = deployment.start_pipeline()
    for topic in lost:
        deployment.delete_topic(getattr(deployment.topics, topic))
    deployment.configure(service={"reducers": 3})
    config, job = deployment.config, build_job(deployment.config)
    deployment.admin(lambda admin: suspend_pipeline(admin, config, 1_767_225_600_000_000))
    new = deployment.admin(lambda admin: replace_pipeline(admin, config, job, [5, 7]))
    with pytest.raises(StateError, match=r"has not finished.*--since 2026-01-01T00:00:00Z"):
        deployment.start_pipeline()
    deployment.admin(lambda admin: resume_pipeline(admin, config))
    started = deployment.start_pipeline()
    assert (started.token, started.origins) == (new.token, [5, 7]) and new.token != old.token
