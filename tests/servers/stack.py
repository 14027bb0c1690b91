"""Kafka and Cassandra, left running: by `make servers`, or with the service by `make stack`."""

import argparse
import fcntl
import json
import os
import shlex
import shutil
import signal
import subprocess
import sys
from contextlib import ExitStack
from pathlib import Path

from streamgom.config import load_config
from streamgom.sink.address import parse_address
from tests.servers.cassandra import Cassandra, CassandraAddress
from tests.servers.commands import STREAMGOM, run_streamgom, streamgom_process
from tests.servers.kafka import Kafka
from tests.servers.process import LOOPBACK, Process, free_port, side_by_side
from tests.servers.waiting import wait_until

FOLDER = Path("out/stack")
CONFIG = FOLDER / "web.toml"
LOG = FOLDER / "access.log"
ENVIRONMENT = FOLDER / "env"
# The keeper locks this while it lives, so a stale process id is never signalled.
KEEPER_PID = FOLDER / "keeper.pid"
THIS = [os.path.relpath(sys.executable), "-m", "tests.servers.stack"]


def start_keeper(*flags):
    if keeper_pid():
        sys.exit("The stack is already running. `make stack-stop` stops it.")
    shutil.rmtree(FOLDER, ignore_errors=True)
    print("Starting Kafka and Cassandra (the first time, Maven fetches 200 MB)...")
    return Process([*THIS, "keep", *flags], FOLDER / "keeper.log", detached=True).start()


def servers():
    keeper = start_keeper("--no-service")
    try:
        keeper.wait_until(lambda: "serving" in keeper.log, "the servers", timeout=1800)
    except BaseException:
        keeper.stop()
        raise
    print(f"They are running until `make stack-stop`. To use them: source {ENVIRONMENT}")


def start():
    keeper = start_keeper()
    try:
        subprocess.run([sys.executable, "-m", "examples.traffic", LOG], check=True)
        keeper.wait_until(lambda: "serving" in keeper.log, "the servers", timeout=1800)
        subprocess.run([STREAMGOM, "replay", CONFIG, LOG, "--end"], check=True)
        expected = json.loads(run_streamgom("sessions", LOG, "--json").stdout)["results"]
        with connect() as cql:
            count = "SELECT COUNT(*) FROM web.sessions"
            keeper.wait_until(lambda: cql.execute(count).one()[0] == expected, "the rows", every=2)
            key = cql.execute("SELECT key FROM web.sessions LIMIT 1").one().key
    except BaseException:
        keeper.stop()
        raise
    query = f"SELECT start, payload FROM web.sessions WHERE key = '{key}' LIMIT 3"
    streamgom = os.path.relpath(STREAMGOM)
    print(f"\n{expected:,} sessions are in Cassandra. The config and the logs are in {FOLDER}/.\n")
    print(f'  {shlex.join(THIS)} cql "{query}"')
    print(f"  {streamgom} query {CONFIG} --key {key}")
    print(f"  {streamgom} status {CONFIG}")
    print("  make stack-stop")


def keep(no_service):
    """Own the servers and the service until SIGTERM, or until the service exits."""
    signal.signal(signal.SIGTERM, lambda *_: sys.exit())
    with KEEPER_PID.open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        print(os.getpid(), file=lock, flush=True)
        kafka = Kafka(FOLDER / "kafka", port=free_port(9092))
        cassandra = Cassandra(FOLDER / "cassandra", port=free_port(9042))
        example = Path("examples/web.toml").read_text()
        example = example.replace("localhost:9092", kafka.brokers)
        CONFIG.write_text(example.replace("localhost:9042", f"{LOOPBACK}:{cassandra.port}"))
        ENVIRONMENT.write_text(shell_setup(kafka, cassandra))
        with side_by_side(kafka, cassandra), ExitStack() as running:
            if no_service:
                print("serving", flush=True)
                signal.pause()
            service = streamgom_process("serve", CONFIG, log_path=FOLDER / "streamgom.log")
            running.enter_context(service)
            with cassandra.session() as cql:
                table = "SELECT * FROM system_schema.tables WHERE keyspace_name = 'web'"
                table += " AND table_name = 'sessions'"
                service.wait_until(lambda: cql.execute(table).one(), "the schema", every=1)
            print("serving", flush=True)
            service.wait(timeout=None)
            sys.exit(f"The service stopped:\n{service.log}")


def shell_setup(kafka, cassandra):
    return f"""\
KAFKA={kafka.brokers}
CASSANDRA={LOOPBACK}:{cassandra.port}
PATH={shlex.quote(str(STREAMGOM.parent))}:$PATH
cql() {{ (cd {shlex.quote(str(Path.cwd()))} && {shlex.join(THIS)} cql "$1"); }}
"""


def stop():
    if pid := keeper_pid():
        os.kill(pid, signal.SIGTERM)
        wait_until(lambda: not keeper_pid(), "the stack to stop")
    print("The stack is stopped.")


def keeper_pid():
    if not KEEPER_PID.exists():
        return None
    with KEEPER_PID.open() as lock:
        try:
            fcntl.flock(lock, fcntl.LOCK_SH | fcntl.LOCK_NB)
        except BlockingIOError:
            return int(lock.read())
    return None


def connect():
    [address] = parse_address(load_config(CONFIG).sink.to[0]).hosts
    host, port = address.split(":")
    return CassandraAddress(host, int(port)).session()


def run_cql(statement):
    """Cassandra's jars come without cqlsh."""
    from cassandra import DriverException
    from cassandra.protocol import ErrorMessage

    if not keeper_pid():
        sys.exit("The stack is not running. `make stack` starts it.")
    with connect() as cql:
        try:
            rows = cql.execute(statement)
        except (DriverException, ErrorMessage) as refusal:
            sys.exit(str(refusal))
        print(*rows.column_names or (), sep=" | ")
        for row in rows:
            print(*row, sep=" | ")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    actions = parser.add_subparsers(required=True)
    for action in (start, servers, stop):
        actions.add_parser(action.__name__).set_defaults(action=action)
    keeping = actions.add_parser("keep")
    keeping.add_argument("--no-service", action="store_true")
    keeping.set_defaults(action=keep)
    query = actions.add_parser("cql")
    query.add_argument("statement")
    query.set_defaults(action=run_cql)
    arguments = vars(parser.parse_args())
    arguments.pop("action")(**arguments)
