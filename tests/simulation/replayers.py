"""`replay` in the simulator: the production ledger and `Sending`, on a list of records.

Planners race to propose the next epoch, and replayers take any unfinished task, even one that
another has in hand. Each may crash or freeze at any step.
"""

import asyncio
from contextlib import suppress
from itertools import pairwise

import pyarrow as pa

from streamgom.consumers.clock import Clock
from streamgom.errors import UnavailableError
from streamgom.kafka.batches import Fetched
from streamgom.kafka.types import TopicPartition
from streamgom.model.events import BEFORE_ALL, NEVER, POSITION
from streamgom.model.stamps import START_MARK, mark_of
from streamgom.replay import ledger
from streamgom.replay.epochs import Epoch, FileSplit, Span, Task
from streamgom.replay.ordering import SPLIT
from streamgom.replay.reading import LAYOUT, RECORD
from streamgom.replay.sending import Sending, hold
from tests.simulation.scheduler import CURRENT, Process

RECORDS_IN_A_BATCH = 8


class Replay:
    def __init__(self, world, workload):
        self._world, self._workload = world, workload
        self._entries, self._processes = [], []
        self._ledger, self._applied = ledger.Ledger(), 0

    @property
    def finished(self):
        state = self._read()
        sent = state.epoch.period[1] if state.epoch else 0
        return sent == len(self._workload.records) and not state.unfinished()

    async def run(self):
        world = self._world
        while not self.finished:
            for process in self._processes:
                if process.task.done() and not process.task.cancelled():
                    process.task.result()
            self._processes = [process for process in self._processes if process.running]
            while len(self._processes) < 2:
                self._processes.append(Process(world.dice, world.faults).start(self._work()))
            await asyncio.sleep(0.5)
        # One that was frozen goes on writing its repeats for a while.
        await asyncio.sleep(1)
        for process in self._processes:
            process.kill()

    def _read(self):
        for stored in self._entries[self._applied :]:
            self._ledger.apply(ledger.decode(stored, "the ledger"))
        self._applied = len(self._entries)
        return self._ledger

    async def _add(self, entry):
        await _request()
        self._entries.append(ledger.encode(entry))
        await _request()

    async def _work(self):
        while not self.finished:
            state = self._read()
            with suppress(UnavailableError):
                if unfinished := state.unfinished():
                    await self._send(state.epoch, self._world.dice.choice(unfinished)[0])
                else:
                    await self._plan(state.epoch)
            await asyncio.sleep(self._world.dice.uniform(0, 0.6))

    async def _plan(self, after):
        """An epoch's period holds the positions of its records, in place of their times."""
        dice, count = self._world.dice, len(self._workload.records)
        start = after.period[1] if after else 0
        stop = min(count, start + dice.randint(count // 4 + 1, count))
        shares = [[] for _ in self._world.input]
        for position in range(start, stop):
            dice.choice(shares).append(position)
        tasks = tuple(_tasks(dice, partition, share) for partition, share in enumerate(shares))
        clocks, end = (Clock(),) * len(tasks), dice.random() < 0.5
        epoch_id = (after.id if after else 0) + dice.randint(1, 3)
        epoch = Epoch(epoch_id, tasks, clocks, (), 0, stop - start, (start, stop), end)
        await asyncio.sleep(dice.uniform(0, 0.6))  # the survey of the files
        await self._add(ledger.Proposal(after and after.id, epoch, {}, whole=False))
        if self._read().epoch == epoch:
            await _Writer(self._world).write("", [hold(epoch, n) for n in range(len(tasks))])

    async def _send(self, epoch, task):
        records = self._world.input[task.partition].records
        mark = mark_of(records[-1][1]) if records else START_MARK
        reader, writer = _Reader(task, self._workload), _Writer(self._world)
        await Sending(epoch, task, reader, writer, "", mark, lambda _: None).run()
        await self._add(ledger.TaskResult(epoch.id, task.partition, task.number))


def _tasks(dice, partition, positions):
    """One or two, with a span for each record."""
    cuts = [0, *dice.choice([[], [len(positions) // 2]]), len(positions)]
    tasks = []
    for number, (first, stop) in enumerate(pairwise(cuts)):
        spans = tuple(Span(n, 0, n + 1, 0, 0) for n in positions[first:stop])
        splits = (FileSplit(0, "file", 1, spans),) if spans else ()
        tasks.append(Task(partition, number, number == len(cuts) - 2, BEFORE_ALL, NEVER, splits))
    return tuple(tasks)


class _Reader:
    def __init__(self, task, workload):
        self._task, self._records, self.layouts = task, workload.records, [workload.layout]

    def batches(self):
        positions = [span.start for split in self._task.splits for span in split.spans]
        for first in range(0, len(positions), RECORDS_IN_A_BATCH):
            some = positions[first : first + RECORDS_IN_A_BATCH]
            zeros = [0] * len(some)
            records = pa.array([self._records[n] for n in some], pa.binary())
            yield pa.record_batch({SPLIT: zeros, POSITION: some, LAYOUT: zeros, RECORD: records})


class _Writer:
    def __init__(self, world):
        self._logs = world.input

    async def write(self, topic, messages):
        for message in messages:
            await self._append(message.partition, [(b"", message.headers[0][1])])

    async def write_packed(self, topic, partition, batch):
        [(_, records, stamps)] = Fetched(TopicPartition(topic, 0), 0, batch.to_bytes(), []).ranges()
        bounds = zip(records.starts, records.ends, strict=True)
        values = [records.data[start:end].to_pybytes() for start, end in bounds]
        await self._append(partition, zip(values, stamps.to_pylist(), strict=True))
        await asyncio.sleep(0.2)

    async def _append(self, partition, records):
        await _request()
        self._logs[partition].records += records
        await _request()


async def _request():
    process = CURRENT.get()
    await process.step()
    if process.unlucky():
        raise UnavailableError("a request or its answer was lost")
