"""Partitions, groups and the controller move to other brokers under a running service."""

from contextlib import suppress

import pytest
from aiokafka.errors import KafkaError

from streamgom.kafka.topics import MIN_INSYNC, topic_configs
from tests.servers.kafka import active_controller, kafka_cluster
from tests.servers.process import side_by_side
from tests.service.deployment import Deployment, event


@pytest.fixture
def brokers(tmp_path):
    with side_by_side(*kafka_cluster(tmp_path, 3)) as running:
        yield running


def test_killing_the_controller_of_three_brokers_changes_no_row(tmp_path, brokers):
    addresses = ",".join(broker.brokers for broker in brokers)
    sections = {"kafka": {"partitions": 3, "timeout": "10s"}, "service": {"reducers": 3}}
    with Deployment(tmp_path, "web", addresses, input={"idle": "1h"}, **sections) as service:
        topics = [service.topics.input, service.topics.shuffle, service.topics.checkpoints]

        def leaders():
            with suppress(KafkaError):  # the dead broker may be the one that is asked
                described = service.admin(lambda admin: admin.describe_topics(topics))
                return {each["leader"] for topic in described for each in topic["partitions"]}

        def in_sync_copies(topic):
            configs = service.admin(lambda a: topic_configs(a, service.config.kafka, topic))
            return configs[MIN_INSYNC]

        def visit(time):
            service.ship([event(f"visitor-{n}", time) for n in range(2000)])

        worker = service.serve()
        visit(0)
        service.settle()
        assert list(map(in_sync_copies, topics)) == ["2"] * 3
        worker.wait_until(lambda: leaders() == {1, 2, 3}, "each broker to lead")
        visit(1)
        (victim := active_controller(brokers)).kill()
        others = {node for node, broker in enumerate(brokers, 1) if broker is not victim}
        worker.wait_until(lambda: leaders() == others, "new leaders")
        visit(2)
        service.finish()
        service.stop(worker)
        assert service.sessions() == sorted((f"visitor-{n}", 3, "gap") for n in range(2000))
