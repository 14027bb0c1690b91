"""A pipeline on real servers: its config, its input, its processes and its results."""

import asyncio
from contextlib import ExitStack
from dataclasses import dataclass

import orjson
import pyarrow as pa
import pyarrow.parquet as pq
from aiokafka import AIOKafkaProducer

from streamgom.config import load_config
from streamgom.errors import StateError, UnavailableError
from streamgom.jobs import build_job
from streamgom.kafka.clients import open_admin
from streamgom.kafka.fetch import read_range
from streamgom.kafka.groups import read_commits
from streamgom.kafka.topics import Topics, delete_topic, end_offsets, ensure_topic, partitions_of
from streamgom.model.stamps import HEADER, StampKind, stamp
from streamgom.queries.reading import read
from streamgom.service.inspection import read_status
from streamgom.service.pipeline import start_pipeline
from tests.servers.commands import run_streamgom, streamgom_process, write_config
from tests.servers.waiting import wait_until

#: Like a log shipper, `ship` fills a batch for one partition and then turns to the next.
BATCH_RECORDS = 200


def event(key, second):
    return orjson.dumps({"client": key, "time": 1_767_225_600 + second})


class Deployment(ExitStack):
    """Leaving the block kills its processes."""

    def __init__(self, folder, name, brokers, **sections):
        super().__init__()
        self.folder, self.out, self.workers = folder, folder / "out", []
        self._sections = {
            "name": name,
            "kafka": {"brokers": brokers, "partitions": 2, "session_timeout": "6s"},
            "input": {"format": "json", "key": "client", "time": "time"},
            "service": {"reducers": 2, "checkpoint": "1s", "batch_wait": "100ms"},
            "sink": {"to": [self.out]},
        }
        self._started = self._epochs = self._batches = 0
        self.configure(**sections)

    def configure(self, **sections):
        """A value of `None` takes a key out."""
        for name, section in sections.items():
            merged = self._sections.get(name, {}) | section
            self._sections[name] = {key: v for key, v in merged.items() if v is not None}
        self.path = write_config(self.folder / "streamgom.toml", **self._sections)
        self.config = load_config(self.path)
        self.topics = Topics.of(self.config)

    def serve(self, *arguments, config=None):
        self._started += 1
        log = self.folder / f"serve-{self._started}.log"
        worker = streamgom_process("serve", config or self.path, *arguments, log_path=log)
        self.enter_context(worker)
        self.workers.append(worker)
        return worker

    def kill(self, worker):
        self.workers.remove(worker)
        worker.kill()

    def stop(self, worker):
        self.workers.remove(worker)
        assert worker.stop() == 0, worker.log

    def admin(self, request):
        """Await `request(admin)`."""

        async def run():
            async with open_admin(self.config.kafka) as admin:
                return await request(admin)

        return asyncio.run(run())

    def create_input(self):
        kafka = self.config.kafka
        return self.admin(lambda a: ensure_topic(a, kafka, self.topics.input, kafka.partitions))

    def start_pipeline(self):
        return asyncio.run(start_pipeline(self.config, build_job(self.config)))

    def delete_topic(self, topic):
        self.admin(lambda admin: delete_topic(admin, self.config.kafka, topic))

    def write(self, topic, value):
        self.admin(lambda admin: ensure_topic(admin, self.config.kafka, topic, 1))
        self.produce(lambda producer: producer.send_and_wait(topic, value))

    def produce(self, write, **options):
        """Await `write(producer)`, with a plain aiokafka producer."""

        async def run():
            brokers, safe = list(self.config.kafka.brokers), {"enable_idempotence": True}
            async with AIOKafkaProducer(bootstrap_servers=brokers, **safe, **options) as producer:
                await write(producer)

        asyncio.run(run())

    def ship(self, values, partition=None, compression="lz4", among=None):
        """To one partition, or in turn to those that it is `among`, or to all."""
        count = self.create_input()
        targets = among or range(count) if partition is None else [partition]

        async def write(producer):
            receipts = []
            for first in range(0, len(values), BATCH_RECORDS):
                batch, self._batches = producer.create_batch(), self._batches + 1
                for value in values[first : first + BATCH_RECORDS]:
                    assert batch.append(timestamp=None, key=None, value=value)
                target = targets[self._batches % len(targets)]
                receipts.append(
                    await producer.send_batch(batch, self.topics.input, partition=target)
                )
            await asyncio.gather(*receipts)

        self.produce(write, compression_type=compression, max_batch_size=1 << 26)

    def end(self):
        """Write what `streamgom replay --end` does, without starting a process."""
        partitions, self._epochs = self.create_input(), self._epochs + 1

        async def write(producer):
            for sequence, kind in enumerate((StampKind.HOLD, StampKind.END)):
                headers = [(HEADER, stamp(kind, self._epochs, sequence, position=partitions))]
                for number in range(partitions):
                    await producer.send_and_wait(
                        self.topics.input, b"", None, number, None, headers
                    )

        self.produce(write)

    def until(self, condition, what, **patience):
        """Wait for `condition(status)`, and give that status. A worker that exits is a failure."""

        last = [None]

        def holds():
            for worker in self.workers:
                assert worker.running, f"a worker exited:\n{worker.log[-4000:]}"
            try:
                last[0] = status = read_status(self.config)
                return condition(status) and status
            except (StateError, UnavailableError) as error:  # until the pipeline has started
                last[0] = error
                return False

        try:
            return wait_until(holds, what, **{"every": 0.4} | patience)
        except TimeoutError as error:
            raise TimeoutError(f"{error}; the last look gave {last[0]!r}") from None

    def settle(self, **patience):
        """Wait until all input has been through the reducers."""
        return self.until(
            lambda s: not s.lag + sum(r.lag for r in s.reducers), "no lag", **patience
        )

    def finish(self, **patience):
        self.end()
        return self.settle(**patience)

    def offsets(self, topic, group):
        """As KEDA sees them: each partition's commit, or `None`, and its end offset."""

        async def look(admin):
            partitions = await partitions_of(admin, self.config.kafka, topic)
            commits = await read_commits(admin, self.config.kafka, group, partitions)
            ends = await end_offsets(admin, self.config.kafka, partitions)
            return [(commits[p].offset if p in commits else None, ends[p]) for p in partitions]

        return self.admin(look)

    def dead_letters(self):
        async def look(admin):
            partitions = await partitions_of(admin, self.config.kafka, self.topics.dead_letters)
            [(partition, end)] = (await end_offsets(admin, self.config.kafka, partitions)).items()
            return [
                record.value async for record in read_range(self.config.kafka, partition, 0, end)
            ]

        return [orjson.loads(dead_letter) for dead_letter in self.admin(look)]

    def sessions(self):
        """`(key, events, closed_by)` of each row in the folder."""
        rows = parquet_rows(self.out).to_pylist() if any(self.out.rglob("*.parquet")) else []
        return sorted((row["key"], row["events"], row["closed_by"]) for row in rows)

    def variant(self, label, name=None, **changes):
        """The path of another config, with these changes to the sections."""
        sections = {key: self._sections.get(key, {}) | more for key, more in changes.items()}
        sections["name"] = name or self.config.name
        return write_config(self.folder / f"{label}.toml", **self._sections | sections)

    def embedded_rows(self, file):
        """What the same config makes of a file, with no server."""
        folder = self.folder / "embedded"
        path = write_config(
            self.folder / "embedded.toml", **self._sections | {"sink": {"to": folder}, "repair": {}}
        )
        run_streamgom("run", path, file, timeout=1800)
        return parquet_rows(folder)


def parquet_rows(folder):
    return pa.concat_tables(pq.ParquetFile(path).read() for path in folder.rglob("*.parquet"))


def stored_rows(address):
    return pa.Table.from_batches(read(address))


@dataclass(frozen=True)
class Differences:
    lost: int = 0
    doubled: int = 0
    #: Rows with other values than expected, or that should not be there at all.
    different: int = 0

    @classmethod
    def between(cls, expected, found):
        wanted, seen, doubled, different = dict(_spelled(expected)), set(), 0, 0
        for row_id, row in _spelled(found):
            doubled += row_id in seen
            different += wanted.get(row_id) != row
            seen.add(row_id)
        return cls(len(wanted.keys() - seen), doubled, different)


def _spelled(table):
    for batch in table.to_batches(65_536):
        for row in batch.to_pylist():
            yield row["id"], orjson.dumps(row, default=str)
