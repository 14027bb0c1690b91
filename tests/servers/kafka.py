"""Apache Kafka as local JVMs, each both broker and controller."""

import re
import subprocess
from dataclasses import dataclass

from tests.servers.certificates import make_certificate
from tests.servers.process import LOOPBACK, Process, free_port
from tests.servers.programs import POMS, QUICK_JVM, find_program, jars

CLUSTER_ID = "c3RyZWFtZ29tLXRlc3RzIQ"

#: In a cluster, a broker that is silent for this long loses its partitions.
BROKER_SESSION_SECONDS = 6

LONE_BROKER = {
    "process.roles": "broker,controller",
    "node.id": 1,
    "controller.listener.names": "CONTROLLER",
    "offsets.topic.replication.factor": 1,
    "offsets.topic.num.partitions": 1,
    "transaction.state.log.replication.factor": 1,
    "transaction.state.log.min.isr": 1,
    "transaction.state.log.num.partitions": 1,
    "group.initial.rebalance.delay.ms": 0,
    "group.min.session.timeout.ms": 1000,
    "auto.create.topics.enable": "false",
    "log.cleaner.dedupe.buffer.size": 16 << 20,
}


@dataclass(frozen=True)
class KafkaAddress:
    brokers: str


class Kafka(Process):
    """`settings` are added to server.properties. Benchmarks pass `jvm=()` for the full compiler."""

    def __init__(self, folder, settings=None, *, port=None, jvm=QUICK_JVM):
        self.folder = folder
        self.brokers = f"{LOOPBACK}:{port or free_port()}"
        controller = f"{LOOPBACK}:{free_port()}"
        listeners = [f"PLAINTEXT://{self.brokers}", f"CONTROLLER://{controller}"]
        properties = LONE_BROKER | {
            "controller.quorum.voters": f"1@{controller}",
            "listeners": ",".join(listeners + self._more_listeners()),
            "log.dirs": "data",
            **(settings or {}),
        }
        folder.mkdir(parents=True, exist_ok=True)
        lines = (f"{key}={value}\n" for key, value in properties.items())
        (folder / "server.properties").write_text("".join(lines))
        self._java = [find_program("java"), *jvm, "-cp", f"{jars(POMS / 'kafka.xml')}/*"]
        server = ["-Xmx1g", "-Dlog4j2.level=INFO", "kafka.Kafka", "server.properties"]
        super().__init__([*self._java, *server], folder / "kafka.log", cwd=folder)

    def _more_listeners(self):
        return []

    def _format_options(self):
        return []

    def launch(self):
        if not (self.folder / "data/meta.properties").exists():
            tool = [
                "kafka.tools.StorageTool",
                "format",
                "-t",
                CLUSTER_ID,
                "-c",
                "server.properties",
            ]
            command = [*self._java, *tool, *self._format_options()]
            subprocess.run(command, cwd=self.folder, check=True, stdout=subprocess.DEVNULL)
        return super().launch()

    def ready(self):
        return "Kafka Server started" in self.log


def kafka_cluster(folder, count):
    """Brokers to start side by side. Every topic has a copy on each, and any may be controller."""
    ports = {node: (free_port(), free_port()) for node in range(1, count + 1)}
    voters = ",".join(f"{node}@{LOOPBACK}:{port}" for node, (_, port) in ports.items())
    shared = {
        "controller.quorum.voters": voters,
        "default.replication.factor": count,
        "offsets.topic.replication.factor": count,
        "offsets.topic.num.partitions": 4,
        "auto.create.topics.enable": "true",  # Kafka's default
        # A heartbeat must be answered within its interval, even on a busy machine.
        "broker.heartbeat.interval.ms": 2000,
        "broker.session.timeout.ms": BROKER_SESSION_SECONDS * 1000,
        "leader.imbalance.check.interval.seconds": 15,
    }
    brokers = []
    for node, (port, quorum_port) in ports.items():
        listeners = f"PLAINTEXT://{LOOPBACK}:{port},CONTROLLER://{LOOPBACK}:{quorum_port}"
        own = {"node.id": node, "listeners": listeners}
        brokers.append(Kafka(folder / f"kafka-{node}", shared | own, port=port))
    return brokers


def active_controller(brokers):
    """Brokers tell their clients of a random one, so only the logs know."""

    def latest_epoch(broker):
        epochs = re.findall(r"Becoming the active controller at epoch (\d+)", broker.log)
        return max(map(int, epochs), default=-1)

    controller = max(brokers, key=latest_epoch)
    assert latest_epoch(controller) >= 0, "no broker's log says that it is the controller"
    return controller


class SecureKafka(Kafka):
    """Beside the plain `brokers`, two listeners that speak TLS with a certificate for 127.0.0.1.

    `sasl_brokers` wants `username` and `password`, by SCRAM-SHA-512, SCRAM-SHA-256 or PLAIN.
    `mutual_brokers` wants the client to show `tls.certificate`.
    """

    username = "app"
    password = "kafka-pass-3f9a1c"

    def __init__(self, folder):
        self.tls = make_certificate(folder)
        self.sasl_brokers = f"{LOOPBACK}:{free_port()}"
        self.mutual_brokers = f"{LOOPBACK}:{free_port()}"
        security = "org.apache.kafka.common.security"
        scram = f"{security}.scram.ScramLoginModule required;"
        plain = (
            f'{security}.plain.PlainLoginModule required user_{self.username}="{self.password}";'
        )
        protocols = "CONTROLLER:PLAINTEXT,PLAINTEXT:PLAINTEXT,SASL_SSL:SASL_SSL,SSL:SSL"
        settings = {
            "listener.security.protocol.map": protocols,
            "ssl.keystore.type": "PEM",
            "ssl.keystore.location": self.tls.key_and_certificate.name,
            "ssl.truststore.type": "PEM",
            "ssl.truststore.location": self.tls.certificate.name,
            "listener.name.ssl.ssl.client.auth": "required",
            "sasl.enabled.mechanisms": "SCRAM-SHA-512,SCRAM-SHA-256,PLAIN",
            "listener.name.sasl_ssl.scram-sha-512.sasl.jaas.config": scram,
            "listener.name.sasl_ssl.scram-sha-256.sasl.jaas.config": scram,
            "listener.name.sasl_ssl.plain.sasl.jaas.config": plain,
        }
        super().__init__(folder, settings)

    def _more_listeners(self):
        return [f"SASL_SSL://{self.sasl_brokers}", f"SSL://{self.mutual_brokers}"]

    def _format_options(self):
        user = f"[name={self.username},password={self.password}]"
        return ["--add-scram", f"SCRAM-SHA-512={user}", "--add-scram", f"SCRAM-SHA-256={user}"]


class ManagedKafka(Kafka):
    """Beside the plain `brokers`, where all is allowed, a listener that wants a token and ACLs.

    It takes the unsigned tokens of `TokenServer`, checks their scope and expiry, and closes a
    connection when its token expires.
    """

    def __init__(self, folder):
        self.oauth_brokers = f"{LOOPBACK}:{free_port()}"
        module = "org.apache.kafka.common.security.oauthbearer.OAuthBearerLoginModule"
        options = 'unsecuredLoginStringClaim_sub="broker" unsecuredValidatorRequiredScope="kafka"'
        login = f"{module} required {options};"
        protocols = "CONTROLLER:PLAINTEXT,PLAINTEXT:PLAINTEXT,SASL_PLAINTEXT:SASL_PLAINTEXT"
        settings = {
            "sasl.enabled.mechanisms": "OAUTHBEARER",
            "listener.name.sasl_plaintext.oauthbearer.sasl.jaas.config": login,
            "listener.security.protocol.map": protocols,
            "connections.max.reauth.ms": 3_600_000,
            "authorizer.class.name": "org.apache.kafka.metadata.authorizer.StandardAuthorizer",
            "super.users": "User:ANONYMOUS",
            "quota.window.num": 2,  # so that a quota allows no long burst
            "auto.create.topics.enable": "true",
        }
        super().__init__(folder, settings)

    def _more_listeners(self):
        return [f"SASL_PLAINTEXT://{self.oauth_brokers}"]
