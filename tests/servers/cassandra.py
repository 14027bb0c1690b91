"""Apache Cassandra as local JVMs: one node, a node that wants TLS and a password, or a ring."""

import json
import ssl
import subprocess
from contextlib import contextmanager

from tests.servers.certificates import make_certificate
from tests.servers.process import LOOPBACK, Process, free_port, side_by_side
from tests.servers.programs import POMS, QUICK_JVM, find_program, jars

OPENED_PACKAGES = [
    *("java.io", "java.nio", "java.lang", "java.lang.reflect", "java.math", "java.net"),
    *("java.util", "java.util.concurrent", "java.util.concurrent.atomic"),
    *("sun.nio.ch", "jdk.internal.misc", "jdk.internal.ref"),
]
JVM_ACCESS = [
    *(f"--add-opens=java.base/{package}=ALL-UNNAMED" for package in OPENED_PACKAGES),
    "--add-exports=java.rmi/sun.rmi.registry=ALL-UNNAMED",
    "--add-exports=java.rmi/sun.rmi.server=ALL-UNNAMED",
    "--add-exports=java.management.rmi/com.sun.jmx.remote.internal.rmi=ALL-UNNAMED",
]
NO_WAITING = [
    "-Dcassandra.skip_wait_for_gossip_to_settle=0",
    "-Dcassandra.allow_unsafe_join=true",  # or a node exits if it is up before its seed
    "-Dcassandra.superuser_setup_delay_ms=0",
]
LOGBACK = """<configuration>
  <appender name="out" class="ch.qos.logback.core.ConsoleAppender">
    <encoder><pattern>%-5level %date %logger{0}: %msg%n</pattern></encoder>
  </appender>
  <root level="INFO"><appender-ref ref="out"/></root>
</configuration>
"""

#: For a node that is never started again: it flushes no tables when the schema changes.
THROWAWAY_JVM = (
    *QUICK_JVM,
    "-Dcassandra.unsafesystem=true",
    "-Dcassandra.test.flush_local_schema_changes=false",
    "-Dcassandra.auth_bcrypt_gensalt_log2_rounds=4",
)
#: For a node that gets killed: the default commit log acknowledges writes before it syncs them.
DURABLE = {"commitlog_sync": "batch", "commitlog_sync_period": "0ms"}


class CassandraAddress:
    datacenter = "datacenter1"

    def __init__(self, host, port):
        self.host, self.port = host, port

    def url(self, keyspace):
        return f"cassandra://{self.host}:{self.port}/{keyspace}"

    @contextmanager
    def session(self, **options):
        """A session of the plain driver, to see what a user's own CQL would see."""
        from cassandra.cluster import EXEC_PROFILE_DEFAULT, Cluster, ExecutionProfile
        from cassandra.policies import DCAwareRoundRobinPolicy

        profile = ExecutionProfile(DCAwareRoundRobinPolicy(self.datacenter), request_timeout=120)
        with Cluster(
            [self.host],
            self.port,
            protocol_version=4,
            execution_profiles={EXEC_PROFILE_DEFAULT: profile},
            connect_timeout=60,
            control_connection_timeout=60,
            **options,
        ) as cluster:
            yield cluster.connect()


class Cassandra(Process, CassandraAddress):
    """`settings` are added to cassandra.yaml. Benchmarks pass `jvm=()` for the full compiler."""

    ring_delay_ms = 0

    def __init__(self, folder, settings=None, *, host=LOOPBACK, port=None, jvm=QUICK_JVM):
        CassandraAddress.__init__(self, host, port or free_port())
        folder = folder.absolute()
        storage_port = free_port()
        node = {
            "num_tokens": 1,
            "partitioner": "org.apache.cassandra.dht.Murmur3Partitioner",
            "endpoint_snitch": "SimpleSnitch",
            "commitlog_sync": "periodic",
            "commitlog_sync_period": "10000ms",
            "auto_snapshot": False,
            "listen_address": host,
            "rpc_address": host,
            "native_transport_port": self.port,
            **_gossip(host, storage_port),
            **(settings or {}),
        }
        folder.mkdir(parents=True, exist_ok=True)
        (folder / "cassandra.yaml").write_text(json.dumps(node, indent=2))  # JSON is YAML
        (folder / "logback.xml").write_text(LOGBACK)
        library = jars(POMS / "cassandra.xml")
        self._jmx_port = free_port()
        self._java = [find_program("java"), *jvm, *JVM_ACCESS, "-cp", f"{library}/*"]
        self._java += [f"-Dcassandra.config={(folder / 'cassandra.yaml').as_uri()}"]
        self._java += [f"-Dcassandra.storagedir={folder / 'data'}"]
        self._java += [f"-Dlogback.configurationFile={folder / 'logback.xml'}"]
        server = [
            "-Xms512m",
            "-Xmx2g",
            f"-javaagent:{next(library.glob('jamm-*.jar'))}",
            "-Dcassandra-foreground=yes",
            f"-Dcassandra.jmx.local.port={self._jmx_port}",
            *NO_WAITING,
            f"-Dcassandra.ring_delay_ms={self.ring_delay_ms}",
            "org.apache.cassandra.service.CassandraDaemon",
        ]
        super().__init__([*self._java, *server], folder / "cassandra.log", cwd=folder)

    def ready(self):
        return "Startup complete" in self.log

    def nodetool(self, *arguments):
        tool = ["org.apache.cassandra.tools.NodeTool", "-h", LOOPBACK, "-p", str(self._jmx_port)]
        command = [*self._java, f"-Duser.home={self.cwd}", *tool, *arguments]
        return subprocess.run(command, check=True, capture_output=True, text=True).stdout


class SecureCassandra(Cassandra):
    """Takes only TLS, with a certificate for 127.0.0.1, and only `username` and `password`."""

    username = "app"
    password = "cassandra-pass-8b27e4"

    def __init__(self, folder):
        self.tls = make_certificate(folder)
        pem_files = "org.apache.cassandra.security.PEMBasedSslContextFactory"
        encryption = {
            "enabled": True,
            "optional": False,
            "keystore": self.tls.key_and_certificate.name,
            "ssl_context_factory": {"class_name": pem_files},
        }
        settings = {
            "authenticator": "PasswordAuthenticator",
            "client_encryption_options": encryption,
        }
        super().__init__(folder, settings, jvm=THROWAWAY_JVM)

    def ready(self):
        return super().ready() and "Created default superuser role" in self.log

    def wait_until_ready(self):
        from cassandra.auth import PlainTextAuthProvider

        super().wait_until_ready()
        superuser = PlainTextAuthProvider("cassandra", "cassandra")
        trust = ssl.create_default_context(cafile=self.tls.certificate)
        with self.session(auth_provider=superuser, ssl_context=trust) as cql:
            role = f"CREATE ROLE {self.username} WITH LOGIN = true AND PASSWORD = %s"
            cql.execute(role, [self.password])
        return self


class _RingNode(Cassandra):
    # Gossip forgets a peer that is still starting once it has been silent for this long.
    ring_delay_ms = 20_000


@contextmanager
def cassandra_ring(folder, size=3, settings=None, *, jvm=QUICK_JVM):
    """Nodes on 127.0.0.1, 127.0.0.2 and so on, with one CQL port and equal shares of the ring."""
    port, storage_port = free_port(), free_port()
    nodes = []
    for index in range(size):
        place = {
            "initial_token": str(-(2**63) + (2 * index + 1) * 2**63 // size),
            "auto_bootstrap": False,
            **_gossip(LOOPBACK, storage_port),
            **(settings or {}),
        }
        host = f"127.0.0.{index + 1}"
        nodes.append(_RingNode(folder / host, place, host=host, port=port, jvm=jvm))
    with side_by_side(*nodes):
        for node in nodes:
            node.wait_until(lambda node=node: _sees_up(node, nodes), "the ring to form")
        yield nodes


def _sees_up(node, nodes):
    up = [line for line in node.log.splitlines() if line.endswith("is now UP")]
    return all(any(f"/{peer.host}:" in line for line in up) for peer in nodes if peer is not node)


def _gossip(seed, storage_port):
    provider = "org.apache.cassandra.locator.SimpleSeedProvider"
    seeds = [{"seeds": f"{seed}:{storage_port}"}]
    return {
        "storage_port": storage_port,
        "seed_provider": [{"class_name": provider, "parameters": seeds}],
    }
