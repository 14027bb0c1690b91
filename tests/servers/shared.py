"""The servers that all tests share: one that is named, or else a container, or else a local one."""

import fcntl
import os
import pickle
import tempfile
from contextlib import ExitStack, contextmanager
from pathlib import Path

from tests.servers.cassandra import THROWAWAY_JVM, Cassandra, CassandraAddress
from tests.servers.containers import cassandra_container, docker_answers, kafka_container
from tests.servers.kafka import Kafka, KafkaAddress
from tests.servers.s3 import S3, S3Address


@contextmanager
def shared_kafka(folder):
    if brokers := os.environ.get("STREAMGOM_TEST_KAFKA"):
        yield KafkaAddress(brokers)
        return
    with kafka_container() if docker_answers() else Kafka(folder) as server:
        yield KafkaAddress(server.brokers)


@contextmanager
def shared_cassandra(folder):
    if address := os.environ.get("STREAMGOM_TEST_CASSANDRA"):
        host, _, port = address.rpartition(":")
        yield CassandraAddress(host, int(port))
        return
    chosen = cassandra_container() if docker_answers() else Cassandra(folder, jvm=THROWAWAY_JVM)
    with chosen as server:
        yield CassandraAddress(server.host, server.port)


@contextmanager
def shared_s3(folder):
    if endpoint := os.environ.get("STREAMGOM_TEST_S3"):
        yield S3Address(endpoint)
        return
    with S3(folder) as server:
        yield S3Address(server.endpoint)


class Commons:
    """Lets several processes use one server of each kind, started by the first that needs it.

    A process holds a shared lock while it uses a server. The one that started the server stops it
    in `close`, once it can have that lock alone.
    """

    def __init__(self, folder):
        self._folder = folder
        self._using, self._started = ExitStack(), ExitStack()

    def address_of(self, shared):
        """`shared` is one of the functions above."""
        place = self._folder / shared.__name__
        address = place.with_suffix(".address")
        self._using.enter_context(_locked(place.with_suffix(".users"), fcntl.LOCK_SH))
        with _locked(place.with_suffix(".starting"), fcntl.LOCK_EX):
            if not address.exists():
                folder = Path(tempfile.mkdtemp(prefix=f"{place.name}-", dir=self._folder))
                address.write_bytes(pickle.dumps(self._started.enter_context(shared(folder))))
                self._started.callback(_withdraw, address)
            return pickle.loads(address.read_bytes())

    def close(self):
        # Letting go of all servers first keeps two owners from waiting for each other.
        self._using.close()
        self._started.close()


def _withdraw(address):
    with _locked(address.with_suffix(".users"), fcntl.LOCK_EX):
        address.unlink()


@contextmanager
def _locked(path, how):
    with path.open("w") as file:
        fcntl.flock(file, how)
        yield
