"""The servers that everyone shares: one that is named, or else a container, or else a local JVM."""

import os
from contextlib import nullcontext

from tests.servers.cassandra import Cassandra, CassandraAddress
from tests.servers.containers import cassandra_container, docker_answers, kafka_container
from tests.servers.kafka import Kafka, KafkaAddress
from tests.servers.s3 import S3, S3Address


def shared_kafka(folder):
    if brokers := os.environ.get("STREAMGOM_TEST_KAFKA"):
        return nullcontext(KafkaAddress(brokers))
    return kafka_container() if docker_answers() else Kafka(folder)


def shared_cassandra(folder):
    if address := os.environ.get("STREAMGOM_TEST_CASSANDRA"):
        host, _, port = address.rpartition(":")
        return nullcontext(CassandraAddress(host, int(port)))
    return cassandra_container() if docker_answers() else Cassandra(folder)


def shared_s3(folder):
    if endpoint := os.environ.get("STREAMGOM_TEST_S3"):
        return nullcontext(S3Address(endpoint))
    return S3(folder)
