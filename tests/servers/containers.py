"""Kafka and Cassandra in containers, where a Docker engine answers."""

from contextlib import contextmanager
from functools import cache

from tests.servers.cassandra import CassandraAddress
from tests.servers.kafka import CLUSTER_ID, LONE_BROKER, KafkaAddress
from tests.servers.process import LOOPBACK, free_port
from tests.servers.waiting import PATIENCE_SECONDS

KAFKA_IMAGE = "apache/kafka:4.1.0"
CASSANDRA_IMAGE = "cassandra:5.0"


@cache
def docker_answers():
    from docker.errors import DockerException
    from testcontainers.core.docker_client import DockerClient

    try:
        return DockerClient(timeout=3).client.ping()
    except (DockerException, OSError):
        return False


@contextmanager
def kafka_container():
    # testcontainers' own Kafka class runs only Confluent's images.
    from testcontainers.core.container import DockerContainer
    from testcontainers.core.wait_strategies import LogMessageWaitStrategy

    port = free_port()  # chosen first, since a broker has to advertise it
    settings = LONE_BROKER | {
        "controller.quorum.voters": "1@localhost:9093",
        "listeners": "PLAINTEXT://:9092,CONTROLLER://localhost:9093,PEER://localhost:9094",
        "advertised.listeners": f"PLAINTEXT://{LOOPBACK}:{port},PEER://localhost:9094",
        "listener.security.protocol.map": "PLAINTEXT:PLAINTEXT,CONTROLLER:PLAINTEXT,PEER:PLAINTEXT",
        "inter.broker.listener.name": "PEER",
    }
    container = DockerContainer(KAFKA_IMAGE).with_env("CLUSTER_ID", CLUSTER_ID)
    for key, value in settings.items():
        container.with_env(f"KAFKA_{key.upper().replace('.', '_')}", str(value))
    started = LogMessageWaitStrategy("Kafka Server started").with_startup_timeout(PATIENCE_SECONDS)
    with container.with_bind_ports(9092, (LOOPBACK, port)).waiting_for(started):
        yield KafkaAddress(f"{LOOPBACK}:{port}")


@contextmanager
def cassandra_container():
    from testcontainers.community.cassandra import CassandraContainer

    port = free_port()
    with CassandraContainer(CASSANDRA_IMAGE).with_bind_ports(9042, (LOOPBACK, port)):
        yield CassandraAddress(LOOPBACK, port)
