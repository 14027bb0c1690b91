"""Partitions and groups move to another broker under a running service."""

from contextlib import suppress

import pytest
from aiokafka.errors import KafkaError

from tests.servers.kafka import Kafka
from tests.servers.process import LOOPBACK, free_port, side_by_side
from tests.service.deployment import Deployment, event


@pytest.fixture
def brokers(tmp_path):
    """The first is also the controller."""
    ports, controller = (free_port(), free_port()), f"{LOOPBACK}:{free_port()}"
    plain = [f"PLAINTEXT://{LOOPBACK}:{port}" for port in ports]
    both = {
        "controller.quorum.voters": f"1@{controller}",
        "offsets.topic.replication.factor": 2,
        "offsets.topic.num.partitions": 4,
        "broker.heartbeat.interval.ms": 500,
        "broker.session.timeout.ms": 4000,
    }
    first = both | {"listeners": f"{plain[0]},CONTROLLER://{controller}"}
    second = both | {"listeners": plain[1], "node.id": 2, "process.roles": "broker"}
    with side_by_side(
        Kafka(tmp_path / "first", first, port=ports[0]),
        Kafka(tmp_path / "second", second, port=ports[1]),
    ) as running:
        yield running


def test_killing_a_broker_that_leads_half_of_every_topic_changes_no_row(tmp_path, brokers):
    first, second = brokers
    kafka = {"partitions": 4, "replication": 2, "timeout": "10s"}
    with Deployment(tmp_path, "web", first.brokers, kafka=kafka, input={"idle": "1h"}) as service:

        def leaders():
            topics = [service.topics.input, service.topics.shuffle, service.topics.checkpoints]
            described = service.admin(lambda admin: admin.describe_topics(topics))
            return [{each["leader"] for each in topic["partitions"]} for topic in described]

        def all_led_by_the_first():
            with suppress(KafkaError):  # the dead broker may be the one that is asked
                return leaders() == [{1}] * 3

        def visit(time):
            service.ship([event(f"visitor-{n}", time) for n in range(2000)])

        worker = service.serve()
        visit(0)
        service.settle()
        assert leaders() == [{1, 2}] * 3
        visit(1)
        second.kill()
        first.wait_until(all_led_by_the_first, "new leaders")
        visit(2)
        service.finish()
        service.stop(worker)
        assert service.sessions() == sorted((f"visitor-{n}", 3, "gap") for n in range(2000))
