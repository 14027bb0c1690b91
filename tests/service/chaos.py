"""Real processes on real servers under random faults, compared with a run on the same file.

python -m tests.service.chaos [--events 5000000] [--faults 50] [--seed N]
"""

import argparse
import random
import shutil
import signal
import sys
import tempfile
import time
from pathlib import Path

from examples import traffic, visits
from tests.servers.cassandra import DURABLE, Cassandra
from tests.servers.kafka import Kafka
from tests.servers.process import side_by_side
from tests.service.deployment import Deployment, Differences, parquet_rows, stored_rows

SESSION_SECONDS = 6
#: Each fault, and how many of fifty it makes.
FAULTS = {
    "kill a worker": 14,
    "stop a worker": 7,
    "freeze a worker": 8,
    "add a worker": 6,
    "remove a worker": 5,
    "kill Kafka": 3,
    "freeze Kafka": 2,
    "kill Cassandra": 2,
    "freeze Cassandra": 3,
}
ROLES = ("consumer", "reducer", "all")


def run(folder, events, faults, dice):
    """Each fault strikes while a slice of the events is at work. Gives each sink's differences."""
    file = traffic.write(
        folder / "events.jsonl", visits.generate(events, seed=dice.randrange(1000))
    )
    servers = Kafka(folder / "kafka"), Cassandra(folder / "cassandra", DURABLE)
    with side_by_side(*servers) as (kafka, cassandra), _deploy(folder, *servers) as deployment:
        chaos = Chaos(deployment, kafka, cassandra, dice)
        with file.open("rb") as lines:
            for number, fault in enumerate(faults):
                count = events * (number + 1) // len(faults) - events * number // len(faults)
                say(f"{number + 1}/{len(faults)} {fault}")
                chaos.strike(fault, [next(lines).rstrip() for _ in range(count)])
        status = deployment.finish(timeout=1800)
        assert status.account["read"] == status.account["events"] == events, status.account
        for worker in list(deployment.workers):
            deployment.stop(worker)
        expected = deployment.embedded_rows(file)
        say(f"{events:,} events make {len(expected):,} sessions")
        found = {
            "Parquet": parquet_rows(deployment.out),
            "Cassandra": stored_rows(cassandra.url("chaos")),
        }
        return {sink: Differences.between(expected, rows) for sink, rows in found.items()}


def _deploy(folder, kafka, cassandra):
    return Deployment(
        folder,
        "chaos",
        kafka.brokers,
        kafka={"partitions": 8, "session_timeout": SESSION_SECONDS, "timeout": "10s"},
        # The input pauses while a server is down, and a run on a file knows no idle close.
        input={"idle": "1h"},
        service={"reducers": 4, "checkpoint": "3s", "batch_size": "256KB"},
        sink={
            "to": [folder / "out", cassandra.url("chaos")],
            "file_age": "5s",
            "file_rows": 2000,
            "open_results": True,
        },
    )


class Chaos:
    def __init__(self, deployment, kafka, cassandra, dice):
        self.deployment, self.dice = deployment, dice
        self.servers = {"Kafka": kafka, "Cassandra": cassandra}
        self.roles = {deployment.serve("--role", role): role for role in ROLES}

    def strike(self, fault, records):
        deployment, (action, *_, target) = self.deployment, fault.split()
        before = deployment.until(self._all_have_joined, "the workers to join").account["read"]
        deployment.ship(records)
        deployment.until(lambda status: status.account["read"] > before, "progress", every=0.05)
        time.sleep(self.dice.uniform(0, 0.3))
        victim = self.servers.get(target) or self.dice.choice(deployment.workers)
        if action == "freeze":
            victim.freeze()
            time.sleep(SESSION_SECONDS + self.dice.uniform(1, 6))
            victim.thaw()
        elif target in self.servers:
            victim.kill()
            # A worker starts while the server is down, and then still loading.
            self._replace(self.dice.choice(deployment.workers), deployment.kill)
            victim.start()
        elif action == "add":
            self._start(self.dice.choice(ROLES))
        elif action == "remove" and min(self._workers().values()) > 1:
            deployment.stop(victim)
            del self.roles[victim]
        else:
            self._replace(victim, deployment.kill if action == "kill" else deployment.stop)

    def _replace(self, worker, end):
        end(worker)
        self._start(self.roles.pop(worker))

    def _start(self, role):
        self.roles[self.deployment.serve("--role", role)] = role

    def _workers(self):
        roles = list(self.roles.values())
        return {role: roles.count(role) + roles.count("all") for role in ROLES[:2]}

    def _all_have_joined(self, status):
        # A killed worker stays in its group for a while, so the count alone can mislead.
        return status.workers == self._workers() and all('"assigned"' in w.log for w in self.roles)


def say(progress):
    print(time.strftime("%H:%M:%S"), progress, file=sys.stderr, flush=True)


def main():
    parser = argparse.ArgumentParser(prog="python -m tests.service.chaos", description=__doc__)
    parser.add_argument("--events", type=int, default=5_000_000)
    parser.add_argument("--faults", type=int, default=50)
    parser.add_argument("--seed", type=int, default=random.randrange(10**6))
    given = parser.parse_args()
    dice, deck = random.Random(given.seed), [f for f, count in FAULTS.items() for _ in range(count)]
    faults = dice.sample(deck * (1 + (given.faults - 1) // len(deck)), given.faults)
    # Leave through the `with` blocks, which stop the servers and workers.
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    folder = Path(tempfile.mkdtemp(prefix="streamgom-chaos-"))
    say(f"seed {given.seed}; logs are in {folder}, which is removed if all goes well")
    differences = run(folder, given.events, faults, dice)
    for sink, found in differences.items():
        print(
            f"{sink}: {found.lost} rows lost, {found.doubled} doubled, {found.different} different"
        )
    if set(differences.values()) != {Differences()}:
        sys.exit(1)
    shutil.rmtree(folder)


if __name__ == "__main__":
    main()
