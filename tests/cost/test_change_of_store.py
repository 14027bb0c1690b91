"""A real service, on Kafka and Cassandra, follows its workload and is killed on the way."""

import asyncio
import json

from aiokafka import AIOKafkaProducer

import streamgom
from streamgom.config import load_config
from streamgom.cost.journal import open_journal
from tests.servers.commands import run_streamgom, write_config
from tests.sink.results import MIDNIGHT, by_id

LOGIC = {
    "input": {"format": "json", "key": "user", "time": "ts", "lateness": "1s", "idle": "1h"},
    "job": {"gap": "20s"},
}


class Visitors:
    """Sends a minute of events at a time. Some sessions cross into the next minute."""

    def __init__(self, brokers, topic):
        self._brokers, self._topic, self.lines = brokers, topic, []

    def send_minute(self):
        first = int(MIDNIGHT.timestamp()) + len(self.lines)
        lines = [
            json.dumps({"user": f"u{(second + 3) // 7 % 11}", "ts": second})
            for second in range(first, first + 60)
        ]
        self.lines += lines
        asyncio.run(self._send(lines))

    async def _send(self, lines):
        async with AIOKafkaProducer(bootstrap_servers=self._brokers) as producer:
            await asyncio.gather(*[await producer.send(self._topic, x.encode()) for x in lines])


def test_a_service_killed_while_it_changes_store_keeps_each_row_once(
    kafka, cassandra, unique, spawn, tmp_path
):
    folder, keyspace = tmp_path / "out", cassandra.url(unique)
    config = write_config(
        tmp_path / "web.toml",
        name=unique,
        kafka={"brokers": kafka.brokers, "partitions": 1, "session_timeout": "3s"},
        # With no checkpoint, each restart does everything again, the change included.
        service={"reducers": 2, "checkpoint": "1h"},
        sink={"choose": [folder, keyspace], "file_age": "1s"},
        workload={"period": "1m", "history": "1d", "calibrate": False},
        **LOGIC,
    )
    visitors = Visitors(kafka.brokers, f"{unique}-input")

    def while_visited(condition):
        return lambda: visitors.send_minute() or condition()

    def in_cassandra():
        with cassandra.session() as cql:
            return cql.execute(f"SELECT count(*) FROM {unique}.sessions").one()[0]

    service = spawn("serve", config)
    service.wait_until(lambda: (folder / "_streamgom/manifest.json").exists(), "the start")
    service.wait_until(while_visited(lambda: any(folder.rglob("*.parquet"))), "the first files")
    assert in_cassandra() == 0

    for user in ("u1", "u2", "u3"):
        streamgom.query(config, key=user)
    service.wait_until(lambda: "cassandra is to follow parquet" in service.log, "the decision")
    service.kill()
    service = spawn("serve", config)
    service.wait_until(while_visited(in_cassandra), "the first rows in Cassandra")
    service.kill()
    service = spawn("serve", config)
    for _ in range(5):
        visitors.send_minute()
    run_streamgom("replay", config, "--end")

    (tmp_path / "all.jsonl").write_text("\n".join(visitors.lines) + "\n")
    expected = streamgom.compute(LOGIC, [tmp_path / "all.jsonl"])
    service.wait_until(lambda: len(streamgom.query(config)) >= len(expected), "every row")
    assert service.stop() == 0
    assert by_id(streamgom.query(config)) == by_id(expected)
    printed = run_streamgom("query", config, "--key", "u1", "--json").stdout.splitlines()
    wanted = [row["id"] for row in expected.sort_by("start").to_pylist() if row["key"] == "u1"]
    assert [json.loads(line)["id"] for line in printed] == wanted

    with open_journal(load_config(config)) as journal:
        holdings = journal.holdings()
    assert [holding.store for holding in holdings] == ["parquet", "cassandra"]
    for holding, store in zip(holdings, (folder, keyspace), strict=True):
        starts = streamgom.query(store)["start"].cast("int64").to_pylist()
        assert holding.since <= min(starts) and max(starts) < holding.until
        assert holding.since % 60_000_000 == 0
