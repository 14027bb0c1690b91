"""One seed's run: input arrives while workers crash, freeze, come and go; then all heals.

`python -m tests.simulation.storm FIRST [COUNT]` runs seeds outside pytest.
"""

import asyncio
import logging
import random
import sys
from collections import Counter
from unittest.mock import patch

from streamgom.shuffle import wire
from tests.simulation import oracle, workloads
from tests.simulation.brokers import Log
from tests.simulation.sinks import by_id
from tests.simulation.world import World, simulate

STORM_SECONDS = 12
ROLES = ("consumer", "reducer")


def run_seed(seed):
    """Raises an error that names the seed if any guarantee was broken. Gives the final world."""
    dice = random.Random(seed)
    # Small messages make every segment and checkpoint travel in parts.
    body_bytes = dice.choice([1000, wire.BODY_BYTES])
    try:
        with patch.object(wire, "BODY_BYTES", body_bytes):
            return simulate(Storm(dice).run())
    except Exception as error:
        error.add_note(f"seed {seed}: run it again with `python -m tests.simulation.storm {seed}`")
        raise


class Storm:
    def __init__(self, dice):
        self.dice = dice
        kind = dice.choice([*workloads.WORKLOADS, "sessions"])
        is_replay = kind == "flows" or dice.random() < 0.4
        #: Partitions go idle in the traffic's pauses, so events may be late, or close early.
        self.impatient = dice.random() < 0.4
        workload = workloads.WORKLOADS[kind](dice, disorder=not is_replay)
        self.world = world = World(
            dice.randint(1, 3),
            seed=dice.random(),
            most_fetched=dice.choice([5, 20, 100]),
            period=dice.choice([None, None, 30_000_000]),
            **workload.sections,
        )
        world.configure(
            input={"idle": "1s" if self.impatient else "1h"},
            service={"reducers": 2, "memory": dice.choice([3000, 1 << 28])},
            sink={"file_age": "3s", "open_results": dice.random() < 0.3},
        )
        self.is_replay, self.ends = is_replay, []
        if is_replay:
            self.writes, self.ends = workloads.replayed(dice, workload, len(world.input))
        else:
            self.writes = workloads.shipped(dice, workload, len(world.input))
        self.lull = self.impatient and dice.random() < 0.4

    async def run(self):
        world, faults = self.world, self.world.faults
        faults.crash, faults.freeze, faults.failure = (
            self.dice.choice([0, chance, 3 * chance]) for chance in (0.002, 0.001, 0.005)
        )
        producer = asyncio.create_task(self._produce())
        while not producer.done():
            self._disturb()
            await asyncio.sleep(0.5)
        producer.result()
        faults.crash = faults.freeze = faults.failure = 0
        world.table.down = world.folder.down = False
        await asyncio.sleep(0.5)
        for role in ROLES:
            if all(process.stop.is_set() for process in world.running(role)):
                world.start(role)
        await world.settle()
        self._check()
        return world

    async def _produce(self):
        world, dice = self.world, self.dice
        for number, (partition, record) in enumerate(self.writes):
            if self.impatient and not self.is_replay and dice.random() < 0.005:
                world.input.append(Log())
            if not self.is_replay and dice.random() < 0.2:
                partition = len(world.input) - 1
            world.input[partition].append(record)
            if self.lull and number == len(self.writes) // 2:
                await asyncio.sleep(20)
            if dice.random() < 0.1:
                await asyncio.sleep(dice.expovariate(len(self.writes) / 10 / STORM_SECONDS))
        world.send_end(epoch=99)
        await asyncio.sleep(2)

    def _disturb(self):
        world, dice = self.world, self.dice
        for role in ROLES:
            running, roll = world.running(role), dice.random()
            if not running or (roll < 0.08 and len(running) < 3):
                world.most_fetched = dice.choice([5, 20, 100])
                world.configure(sink={"file_rows": dice.choice([3, 10, 1000])})
                world.start(role)
            elif roll < 0.11:
                dice.choice(running).stop.set()
            elif roll < 0.14:
                dice.choice(running).freeze(dice.uniform(2, 6))
                world.start(role)
            elif roll < 0.18:
                dice.choice(running).clock_error = dice.uniform(-86_400, 86_400)
        for sink in (world.table, world.folder):
            sink.down = dice.random() < (0.5 if sink.down else 0.03)

    def _check(self):
        world = self.world
        expected, dead_letters = oracle.read_input(world), world.dead_letters()
        overtaken = {
            place
            for place, dead_letter in dead_letters.items()
            if "watermark" in dead_letter["reason"]
        }
        assert not overtaken or (self.impatient and not self.is_replay), (
            "an active partition's event was late"
        )
        outcomes = expected.dead_letters | dict.fromkeys(overtaken, "late")
        assert {
            place: dead_letter["outcome"] for place, dead_letter in dead_letters.items()
        } == outcomes

        events = [event for place, event in expected.events.items() if place not in overtaken]
        late = list(outcomes.values()).count("late")
        counts = [len(events), expected.filtered, late, len(outcomes) - late]
        assert list(world.status().account.values()) == [sum(counts), *counts]

        rows = (
            by_id(world.table.rows() + world.folder.rows()) if world.period else world.table.rows()
        )
        assert world.period or world.folder.rows() == rows, "the sinks differ"
        assert len({row["id"] for row in rows}) == len(rows), "a row is doubled"
        assert world.table.open.keys() <= world.table.final.keys(), "an open row was left behind"
        assert world.status().results == len(rows), "a row is lost"
        self._check_rows(rows, expected, events)

    def _check_rows(self, rows, expected, events):
        job, parts = self.world.job, oracle.between_ends(events, self.ends)
        wanted = oracle.rows_in_one_pass(job, expected, parts)
        messages = (wire.decode(record, "") for record in self.world.shuffle[0].values())
        if rows != wanted and any(getattr(message, "expired", False) for message in messages):
            assert self.impatient, "a result closed as idle too soon"
            assert _events_by_key(rows) == _events_by_key(wanted), "an event is lost or doubled"
            return
        assert rows == wanted
        if job.name == "sessions":
            sessions = oracle.plain_sessions(self.world.config.job, parts)
            assert oracle.as_plain_sessions(job, rows) == sessions


def _events_by_key(rows):
    counts = Counter()
    for row in rows:
        counts[row["key"]] += row["events"]
    return counts


if __name__ == "__main__":
    logging.disable(logging.WARNING)
    first, count = int(sys.argv[1]), int(sys.argv[2]) if sys.argv[2:] else 1
    for seed in range(first, first + count):
        run_seed(seed)
    print(f"{count} seeds from {first} kept every guarantee")
