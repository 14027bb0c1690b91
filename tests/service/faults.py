"""The faults of the chaos run, and what an operator does about those that need one."""

import re
import shlex
import shutil
import time
from collections import Counter
from datetime import UTC, datetime, timedelta

import orjson

from tests.servers.commands import run_streamgom
from tests.servers.kafka import BROKER_SESSION_SECONDS, active_controller
from tests.servers.waiting import wait_until

SESSION_SECONDS = 3
#: A look at the status costs as much CPU as an idle worker does in a second.
PATIENCE = {"timeout": 600, "every": 0.5}
POISON = "poison-"

#: Each fault is a method of `Chaos`. The numbers say how many of two hundred it makes.
ON_WORKERS = {
    "kill a worker": 44,
    "stop a worker": 18,
    "freeze a worker": 22,
    "add a worker": 15,
    "remove a worker": 15,
}
_ON_SERVERS = {
    "kill a broker": 5,
    "kill the controller": 6,
    "freeze a broker": 3,
    "freeze the controller": 3,
    "kill Kafka": 1,
    "kill Cassandra": 2,
    "freeze Cassandra": 4,
}
IN_THE_INPUT = {
    "stamp a year ahead": 9,
    "stamp two hours ahead": 9,
    "flood with unreadable records": 8,
    "give a partition only filtered records": 9,
    "starve a partition": 9,
    "send a poison record": 6,
}
#: A rebuild of everything may follow these, and would hide what earlier faults had done.
FIRST = {
    "empty the folder": 1,
    "drop the table": 1,
    "delete the shuffle": 1,
    "recreate the input": 1,
}
#: With another fault at the same moment, there would be no telling what the service must do.
ALONE = FIRST | {
    "delete the dead letters": 3,
    "delete the checkpoints": 3,
    "start a second name": 2,
}
FAULTS = ON_WORKERS | _ON_SERVERS | IN_THE_INPUT | ALONE
ON_SERVERS = set(_ON_SERVERS)
_MOST_WORKERS = 4


class Chaos:
    def __init__(self, deployment, brokers, cassandra, dice):
        self.deployment, self.dice = deployment, dice
        self.brokers, self.cassandra = brokers, cassandra
        #: What the account must come to. A late event counts under `events`.
        self.account = Counter()
        self.poisoned = 0
        self._kinds = ["consumer", "reducer", "all"]
        self._needed = ["consumer", "reducer"] + ["repairer"] * bool(
            deployment.config.repair.within
        )
        self._roles = {}
        for role in self._kinds:
            self._start(role)
        #: Copies of what the input topic holds, and of what earlier ones held.
        self._shipped, self._gone = deployment.folder / "shipped.jsonl", []
        self._records, self._partitions, self._frozen, self._unstruck = [], [], [], []

    def strike(self, volley, records):
        """Faults of the input come with the records, and the others while those are at work."""
        deployment = self.deployment
        if ON_SERVERS.union(ALONE).intersection(volley):
            self.wait_for_servers()
        before = deployment.until(self._all_have_joined, "the workers", **PATIENCE).account["read"]
        self._records, self._partitions = records, list(range(deployment.config.kafka.partitions))
        self._do(fault for fault in volley if fault in IN_THE_INPUT)
        self._ship(records)
        deployment.until(lambda status: status.account["read"] > before, "progress", **PATIENCE)
        time.sleep(self.dice.uniform(0, 0.3))
        self._unstruck = self.dice.sample(deployment.workers, len(deployment.workers))
        self._do(fault for fault in volley if fault not in IN_THE_INPUT)
        if self._frozen:
            a_broker = set(self._frozen) & set(self.brokers)
            time.sleep(BROKER_SESSION_SECONDS if a_broker else SESSION_SECONDS)
            time.sleep(self.dice.uniform(0.5, 2))
        while self._frozen:
            self._frozen.pop().thaw()

    def wait_for_servers(self):
        """Other faults do not wait for a server to come back."""
        for server in (*self.brokers, self.cassandra):
            server.wait_until_ready()

    def _do(self, faults):
        for fault in faults:
            getattr(self, fault.lower().replace(" ", "_"))()

    def _ship(self, records):
        self.deployment.ship(records, among=self._partitions)
        self.account["events"] += len(records)
        with self._shipped.open("ab") as file:
            file.writelines(record + b"\n" for record in records)

    # Workers

    def kill_a_worker(self):
        self._replace(self.deployment.kill)

    def stop_a_worker(self):
        self._replace(self.deployment.stop)

    def freeze_a_worker(self):
        self._freeze(self._victim())

    def add_a_worker(self):
        if len(self._roles) >= _MOST_WORKERS:
            self.remove_a_worker()
        self._start(self.dice.choice(self._kinds))

    def remove_a_worker(self):
        """The last of a role is replaced."""
        victim = self._victim()
        self.deployment.stop(victim)
        role = self._roles.pop(victim)
        if not all(map(self._count, self._needed)):
            self._start(role)

    def _victim(self):
        """One that is at work, or else one that is just starting."""
        if not self._unstruck:
            self._start(self.dice.choice(self._kinds))
            self._unstruck = self.deployment.workers[-1:]
            self._unstruck[0].wait_until(lambda: self._unstruck[0].log, "a worker to start")
        return self._unstruck.pop()

    def _replace(self, end):
        end(victim := self._victim())
        self._start(self._roles.pop(victim))

    def _start(self, role):
        self._roles[self.deployment.serve("--role", role)] = role

    def _count(self, role):
        return sum(each in (role, "all") for each in self._roles.values())

    def _all_have_joined(self, status):
        # A killed worker stays in its group for a while, so the count alone can mislead.
        counted = all(status.workers[role] == self._count(role) for role in self._kinds[:2])
        return counted and all('"assigned"' in worker.log for worker in self._roles)

    # Servers

    def kill_a_broker(self):
        self._restart(self._plain_broker())

    def kill_the_controller(self):
        self._restart(active_controller(self.brokers))

    def freeze_a_broker(self):
        self._freeze(self._plain_broker())

    def freeze_the_controller(self):
        self._freeze(active_controller(self.brokers))

    def kill_kafka(self):
        """A worker starts while every broker is down, and then still loading."""
        self._restart(*self.brokers)
        self.kill_a_worker()

    def kill_cassandra(self):
        self._restart(self.cassandra)
        self.kill_a_worker()

    def freeze_cassandra(self):
        self._freeze(self.cassandra)

    def _plain_broker(self):
        controller = active_controller(self.brokers)
        return self.dice.choice([broker for broker in self.brokers if broker is not controller])

    def _restart(self, *servers):
        for server in servers:
            server.kill()
        for server in servers:
            server.launch()

    def _freeze(self, process):
        process.freeze()
        self._frozen.append(process)

    # The input

    def stamp_a_year_ahead(self):
        self._stamp_ahead(timedelta(days=365))

    def stamp_two_hours_ahead(self):
        self._stamp_ahead(timedelta(hours=2))

    def flood_with_unreadable_records(self):
        self._send("rejected", [b"{not JSON"] * 5000, self.dice.choice(self._partitions))

    def give_a_partition_only_filtered_records(self):
        self._send(
            "filtered", [self._like_the_first(client="robot")] * 500, self.starve_a_partition()
        )

    def starve_a_partition(self):
        return self._partitions.pop(self.dice.randrange(len(self._partitions)))

    def send_a_poison_record(self):
        self.poisoned += 1
        record = self._like_the_first(client=f"{POISON}{self.poisoned}", path="/PATH")
        self._ship([record.replace(b"PATH", b"\xe9" * 450_000)])

    def _stamp_ahead(self, ahead):
        records = [self._like_the_first(time=datetime.now(UTC) + ahead)]
        burst = records * self.dice.choice([8, 50, 2000])
        self._send("rejected", burst, self.dice.choice(self._partitions))

    def _like_the_first(self, **changes):
        return orjson.dumps(orjson.loads(self._records[0]) | changes)

    def _send(self, outcome, records, partition):
        self.deployment.ship(records, partition)
        self.account[outcome] += len(records)

    # Accidents

    def delete_the_dead_letters(self):
        self.deployment.delete_topic(self.deployment.topics.dead_letters)

    def delete_the_checkpoints(self):
        """A reducer that loses its partition before it has saved again has to stop."""
        deployment, topics = self.deployment, self.deployment.topics
        deployment.delete_topic(topics.checkpoints)

        def saved_again():
            ends = [end for _, end in deployment.offsets(topics.checkpoints, topics.reducer_group)]
            return ends and all(ends[: deployment.config.service.reducers])

        wait_until(lambda: self._exited() or saved_again(), "new checkpoints", **PATIENCE)
        if self._exited():
            self._rebuild(self._advice())

    def start_a_second_name(self):
        again = self.deployment.variant(
            "again", "again", kafka={"topic": self.deployment.topics.input}
        )
        refusal = run_streamgom("serve", again, exit_code=None)
        assert refusal.returncode in (2, 4), refusal.stderr

    def delete_the_shuffle(self):
        self.deployment.delete_topic(self.deployment.topics.shuffle)
        self._rebuild(self._advice())

    def recreate_the_input(self):
        """What the topic held is given to this rebuild, and to later ones, as a file."""
        self.deployment.delete_topic(self.deployment.topics.input)
        self.deployment.create_input()
        self._gone.append(self._shipped.rename(self._shipped.with_stem(f"gone-{len(self._gone)}")))
        self._rebuild(self._advice())

    def empty_the_folder(self):
        shutil.rmtree(self.deployment.out, ignore_errors=True)
        self._go_on_and_rebuild()

    def drop_the_table(self):
        with self.cassandra.session(schema_metadata_enabled=False) as cql:
            cql.execute("DROP TABLE chaos.sessions")
        self._go_on_and_rebuild()

    def _go_on_and_rebuild(self):
        """The service has to go on by itself. Only a rebuild brings back what was deleted."""
        self.deployment.settle(**PATIENCE)
        self._rebuild("earliest")

    def _exited(self):
        return [worker for worker in self._roles if not worker.running]

    def _advice(self):
        """The `--since` that the first worker to stop asks for."""
        worker, *_ = wait_until(self._exited, "a worker to stop")
        assert worker.wait() == 4, worker.log[-4000:]
        [command] = re.findall(r"`(streamgom rebuild [^`]*)`", " ".join(worker.log.split()))[-1:]
        return shlex.split(command)[-1]

    def _rebuild(self, since):
        deployment, roles = self.deployment, list(self._roles.values())
        for worker in self._roles:
            deployment.kill(worker)
        self._roles = {}
        deployment.until(lambda s: not any(s.workers.values()), "the groups to empty", **PATIENCE)
        run_streamgom("rebuild", deployment.path, "--since", since, *self._gone, timeout=1800)
        self.account = Counter(deployment.until(bool, "the new account").account)
        del self.account["read"]
        for role in roles:
            self._start(role)
