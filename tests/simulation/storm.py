"""One seed's run: input arrives while workers crash, freeze, come and go; then all heals.

`python -m tests.simulation.storm FIRST [COUNT]` runs seeds outside pytest, on every core.
"""

import argparse
import asyncio
import gc
import logging
import random
import sys
import time
import traceback
from collections import Counter
from concurrent.futures import ProcessPoolExecutor
from contextlib import contextmanager
from functools import partial
from types import SimpleNamespace
from unittest.mock import patch

from streamgom.config.base import core_count
from streamgom.consumers import fetches
from streamgom.errors import StateError
from streamgom.shuffle import wire
from streamgom.sink import corrections
from tests.simulation import accidents, checks, operators, oracle, workloads
from tests.simulation.brokers import Log
from tests.simulation.replayers import Replay
from tests.simulation.world import World, simulate

STORM_SECONDS = 10


def run_seed(seed, wanted=lambda storm: True):
    """Raises an error that names the seed if any guarantee was broken. Gives the storm."""
    dice = random.Random(seed)
    # Small limits make every segment and checkpoint travel in parts, and cut every chunk.
    body_bytes, records = dice.choice([(1000, 7), (wire.BODY_BYTES, fetches.MOST_RECORDS)])
    try:
        with (
            patch.object(wire, "BODY_BYTES", body_bytes),
            patch.object(fetches, "MOST_RECORDS", records),
            patch.object(
                corrections, "time", SimpleNamespace(time_ns=lambda: 1000 * storm.present)
            ),
        ):
            storm = Storm(dice)
            if wanted(storm):
                simulate(storm.run())
            return storm
    except Exception as error:
        error.add_note(f"seed {seed}: run it again with `python -m tests.simulation.storm {seed}`")
        raise


class Storm:
    def __init__(self, dice):
        self.dice = dice
        self.kind = dice.choice([*workloads.WORKLOADS, "sessions"])
        self.is_replay = self.kind == "flows" or dice.random() < 0.25
        #: Partitions go idle in the traffic's pauses, so events may be late, or close early.
        self.impatient = dice.random() < 0.4
        self.lull = self.impatient and not self.is_replay and dice.random() < 0.4
        self.repairs = dice.random() < 0.45
        self.workload = workloads.WORKLOADS[self.kind](dice, disorder=not self.is_replay)
        self.world = world = World(
            dice.randint(1, 3),
            seed=dice.random(),
            most_fetched=dice.choice([5, 20, 100]),
            period=None if self.repairs else dice.choice([None, 30_000_000]),
            service={"reducers": dice.choice([1, 2, 2, 3]), "memory": dice.choice([3000, 1 << 28])},
            **self.workload.sections,
        )
        world.configure(
            input={"idle": "1s" if self.impatient else "1h"},
            sink={"file_age": "3s", "open_results": not self.repairs and dice.random() < 0.3},
        )
        self.roles = ["consumer", "reducer"]
        if self.repairs:
            world.configure(repair={"within": "30d", "every": "1s"})
            world.configure(sink={"file_age": dice.choice(["3s", "1h"])})
            self.roles += [] if world.job.books_late else ["repairer"]
        #: What happens once while records are shipped, and the names of all such faults.
        self._interludes = [] if self.is_replay else self._choose_interludes()
        self.faults = {fault.__name__ for fault in self._interludes}
        #: Each erased key's time of erasure.
        self.erased, self.rebuilt = {}, False
        #: The time that stores take for the present. It keeps to the events' times.
        self.present = 0
        self._disturbing = True

    async def run(self):
        world, faults = self.world, self.world.faults
        faults.crash, faults.freeze, faults.failure = (
            self.dice.choice([0, chance, 3 * chance]) for chance in (0.002, 0.001, 0.005)
        )
        producer = asyncio.create_task(self._produce())
        while not producer.done():
            if self._disturbing:
                self._disturb()
            await asyncio.sleep(0.5)
        producer.result()
        self.calm()
        await asyncio.sleep(0.5)
        for role in self.roles:
            if all(process.stop.is_set() for process in world.running(role)):
                world.start(role)
        await world.settle()
        if "repairer" in self.roles:
            await world.repaired()
        self._check()
        if not self.is_replay and self.dice.random() < 0.1:
            await self._lose_input()

    @contextmanager
    def undisturbed(self):
        """No worker is started or stopped meanwhile but by the caller."""
        self._disturbing = False
        yield
        self._disturbing = True

    def calm(self):
        world = self.world
        world.faults.crash = world.faults.freeze = world.faults.failure = 0
        world.sinks_come_up()

    async def _produce(self):
        if self.is_replay:
            await Replay(self.world, self.workload).run()
        else:
            await self._ship()
        self.world.send_end(epoch=1000)
        await asyncio.sleep(1)

    async def _ship(self):
        world, dice = self.world, self.dice
        writes = workloads.shipped(dice, self.workload, len(world.input), late=self.repairs)
        interludes = [*self._interludes, *[Storm._pause] * self.lull]
        interludes = dict(
            zip(dice.sample(range(20, len(writes)), len(interludes)), interludes, strict=True)
        )
        for number, (partition, record) in enumerate(writes):
            if self.impatient and dice.random() < 0.005:
                world.input.append(Log())
            if dice.random() < 0.2:
                partition = len(world.input) - 1
            world.input[partition].append(record)
            if number in interludes:
                await interludes[number](self)
            if dice.random() < 0.1:
                await asyncio.sleep(dice.expovariate(len(writes) / 10 / STORM_SECONDS))

    def _choose_interludes(self):
        dice, has_time_out = self.dice, self.world.job.longest_pause is not None
        possible = [*accidents.HARMLESS, dice.choice(accidents.WRONG_CLOCKS)]
        if self.repairs:
            possible = [each for each in possible if each is not accidents.stamps_at_the_horizon]
            possible += [Storm.erase] * 2
            rebuilds = [Storm.rebuild_beside, Storm.lose_state]
            possible += rebuilds * 2 if has_time_out else [Storm.erase] * 4
        return [each for each in possible if dice.random() < 0.15]

    async def _pause(self):
        """Long enough for open results to close as idle."""
        await asyncio.sleep(16)
        if "repairer" in self.roles:
            await self.world.repaired()

    async def erase(self):
        """At the key's latest event so far. Nothing is shipped meanwhile.

        Another key's stray stamp would put the erasure after nearly all that is still to come.
        """
        world, key = self.world, self.dice.choice(["hot", "hot", "user-1"])
        events = oracle.read_input(world).all_events()
        times = (event["time"] for event in events if event["key"] == key)
        self.present = max([self.present, workloads.START * 1_000_000, *times])
        self.erased[key] = await operators.until_done(
            world, partial(operators.erase, key=key, time=self.present)
        )

    async def rebuild_beside(self):
        self.rebuilt = True
        await operators.until_done(self.world, operators.rebuild_beside)

    async def lose_state(self):
        """The service must stop by itself. One rebuild then brings it back, at another size."""
        world, loss = self.world, self.dice.choice(accidents.LOSSES)
        self.faults.add(loss.__name__)
        await world.until(lambda: world.shuffle[0].start, "a checkpoint")
        self.rebuilt = True
        with self.undisturbed():
            world.kill_all()
            world.sinks_come_up()
            loss(world)
            # Or a partition might be paused just before the records that would show the loss.
            memory = int(world.config.service.memory)
            world.configure(service={"memory": 1 << 28})
            await self._until_it_stops()
            world.configure(service={"reducers": self.dice.randint(1, 3), "memory": memory})
            await operators.until_done(world, operators.rebuild_afresh)

    async def _lose_input(self):
        loss = self.dice.choice(accidents.INPUT_LOSSES)
        self.faults.add(loss.__name__)
        if self.dice.random() < 0.5:
            self.world.kill_all()
        await asyncio.sleep(1.5)
        loss(self.world)
        await self._until_it_stops()

    async def _until_it_stops(self):
        world = self.world
        try:
            for _ in range(120):
                for role in ("consumer", "reducer"):
                    if not world.running(role):
                        world.start(role)
                await asyncio.sleep(0.5)
        except StateError as error:
            assert "streamgom rebuild" in str(error)
            world.kill_all()
        else:
            raise AssertionError("the service went on for a minute after a loss")

    def _disturb(self):
        world, dice = self.world, self.dice
        for role in self.roles:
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
        for sink in world.sinks.values():
            sink.down = dice.random() < (0.5 if sink.down else 0.03)

    def _check(self):
        expected = oracle.read_input(self.world)
        if self.is_replay:
            assert expected.replayed == [*range(len(self.workload.records))], "replay lost a record"
        overtaken = checks.check_account(self, expected)
        if self.repairs:
            checks.check_repaired_rows(self, expected)
        else:
            checks.check_rows(self, expected, overtaken)


def _outcome(seed):
    """What the seed had, and its failure if it failed."""
    logging.disable(logging.ERROR)
    gc.freeze()  # or each collection would walk through all that has been imported
    try:
        storm = run_seed(seed)
    except Exception:
        return [], traceback.format_exc(limit=-6)
    finally:
        gc.collect()
    return [f"the job {storm.kind}", *["repair"] * storm.repairs, *storm.faults], None


def main():
    parser = argparse.ArgumentParser(prog="python -m tests.simulation.storm")
    parser.add_argument("first", type=int, help="the first seed")
    parser.add_argument("count", type=int, nargs="?", default=1)
    parser.add_argument("--processes", type=int, default=core_count())
    given = parser.parse_args()
    seeds, began = range(given.first, given.first + given.count), time.monotonic()
    had, failed, processes = Counter(), [], min(given.processes, given.count)
    with ProcessPoolExecutor(processes) as pool:
        outcomes = (pool.map if processes > 1 else map)(_outcome, seeds)
        for done, (seed, (names, failure)) in enumerate(zip(seeds, outcomes, strict=True), 1):
            had.update(names)
            if failure:
                failed.append(seed)
                print(f"seed {seed} failed:\n{failure}", flush=True)
            if done % 50 == 0:
                seconds = time.monotonic() - began
                print(
                    f"{done} of {len(seeds)} in {seconds:.0f} s, {len(failed)} failed", flush=True
                )
    for name, count in had.most_common():
        print(f"{count:6} had {name.replace('_', ' ')}")
    if failed:
        sys.exit(f"{len(failed)} of {len(seeds)} seeds failed: {' '.join(map(str, failed))}")
    print(f"{len(seeds)} seeds from {given.first} kept every guarantee")


if __name__ == "__main__":
    main()
