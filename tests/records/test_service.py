"""Records with schemas on a real broker, to the rows of a run on a file."""

import base64
import random
from datetime import UTC, datetime, timedelta
from decimal import Decimal

import pyarrow as pa
import pytest
from confluent_kafka import Producer

import streamgom
from streamgom.config.kafka import PASSWORD_VARIABLE as KAFKA_PASSWORD
from streamgom.config.schemas import PASSWORD_VARIABLE as REGISTRY_PASSWORD
from streamgom.kafka.topics import ensure_topic
from streamgom.queries.reading import read
from tests.kafka.test_managed import OPERATIONS, PREFIXED, grant
from tests.records.writing import MILLIS, MONEY, avro_writer, container, framed, record_of
from tests.servers.commands import run_streamgom
from tests.servers.kafka import ManagedKafka
from tests.servers.oauth import TokenServer
from tests.service.deployment import Deployment, Differences, parquet_rows
from tests.service.test_repair import until_repaired

START = datetime(2026, 1, 1, 21, tzinfo=UTC)
USER = record_of("User", id="long")
FIRST = record_of(user=USER, ts=MILLIS, url="string", price=["null", MONEY], items="int")
SECOND = record_of(coupon="boolean", ts=MILLIS, items="long", price=MONEY, url="string", user=USER)
AGGREGATES = {"paid": "sum(price)", "most": "max(items)", "last_items": "last(items)"}


def visits(count):
    dice = random.Random(0)
    return [
        {
            "user": {"id": dice.randrange(200)},
            "ts": START + timedelta(seconds=7 * n, milliseconds=n % 1000),
            "url": f"/shop/product/{dice.randrange(50)}",
            "price": Decimal(dice.randrange(10_000)) / 100,
            "items": dice.randrange(5),
            "coupon": True,
        }
        for n in range(count)
    ]


def has_problem(kind, words):
    return lambda status: any(
        each.kind == kind and words in each.message for each in status.problems
    )


@pytest.mark.timeout(900)
def test_avro_through_oauth_into_iceberg_on_minio_through_kills_and_a_repair(
    tmp_path, unique, registry, s3, monkeypatch
):
    monkeypatch.setenv(KAFKA_PASSWORD, TokenServer.secret)
    monkeypatch.setenv(REGISTRY_PASSWORD, "secret")
    registry.login, events = "reader:secret", visits(3000)
    held_up = events[300:1200:3]
    on_time = [each for each in events if each not in held_up]
    catalog = {"uri": f"sqlite:///{tmp_path}/catalog.db", "warehouse": f"{s3.bucket(unique)}/lake"}
    with (
        TokenServer() as tokens,
        ManagedKafka(tmp_path / "broker") as broker,
        Deployment(tmp_path, unique, broker.brokers) as deployment,
    ):
        source = {"registry": registry.url, "registry_username": "reader"}
        deployment.configure(
            input={"format": None, "key": "user.id", "time": "ts", **source},
            job={"aggregates": AGGREGATES},
            sink={
                "to": "iceberg://lake/web.sessions",
                "iceberg": {"lake": catalog},
                "file_age": "1s",
            },
            repair={"within": "1d", "every": "1s"},
        )
        oauth = {"sasl": "oauthbearer", "oauth_url": tokens.url, "oauth_scope": "kafka"}
        config = deployment.variant(
            "oauth", kafka={"brokers": broker.oauth_brokers, "username": "service", **oauth}
        )
        deployment.admin(lambda admin: allow_all(admin, "service", unique))
        first, second = (
            avro_writer(registry, each, deployment.topics.input) for each in (FIRST, SECOND)
        )

        def ship(some, write):
            for partition in (0, 1):
                deployment.ship(list(map(write, some[partition::2])), partition=partition)

        ship(on_time[:1500], first)
        worker = deployment.serve(config=config)
        deployment.until(lambda status: status.results > 300, "results")
        deployment.kill(worker)

        # A new schema comes, and the registry is down when it is first needed.
        late, unknown = list(map(second, held_up)), framed(999, b"\xff")
        registry.failure = 503, ""
        deployment.ship([*late, unknown, late[0][:-1]], partition=0)
        worker = deployment.serve(config=config)
        waiting = deployment.until(has_problem("unavailable", "schema registry"), "the problem")
        assert waiting.account["rejected"] == 0
        registry.failure = None
        deployment.until(lambda status: status.account["late"] == len(late), "the late events")
        deployment.kill(worker)

        deployment.serve(config=config)
        ship(on_time[1500:], second)
        deployment.end()
        assert until_repaired(deployment).repair.repaired == len(late)
        stored = pa.Table.from_batches(read(deployment.path))
        letters = [each for each in deployment.dead_letters() if each["outcome"] == "rejected"]
        assert tokens.granted["service"] >= 3

    (file := tmp_path / "events.avro").write_bytes(container(FIRST, events))
    logic = {"input": {"key": "user.id", "time": "ts"}, "job": {"aggregates": AGGREGATES}}
    expected = streamgom.compute(logic, [file])
    assert Differences.between(expected, stored) == Differences()
    assert stored.schema.field("last_items").type == pa.int64()
    assert {record_in(each) for each in letters} == {unknown, late[0][:-1]}


async def allow_all(admin, user, prefix):
    acls = [
        (user, kind, prefix, PREFIXED, each) for kind in ("topic", "group") for each in OPERATIONS
    ]
    await grant(admin, acls)


def record_in(letter):
    return (
        base64.b64decode(letter["record_base64"])
        if "record_base64" in letter
        else letter["record"].encode()
    )


@pytest.mark.filterwarnings("ignore::streamgom.errors.InputWarning")
def test_the_kafka_key_and_timestamp_a_replayed_file_and_a_rebuild(
    tmp_path, unique, kafka, registry
):
    """The file has in its records what the topic has around them."""
    events, file = visits(600), tmp_path / "events.avro"
    fields = {
        "who": 'coalesce("kafka:key", cast(user.id as text))',
        "at": 'coalesce("kafka:timestamp", ts)',
        "path": 'coalesce("kafka:header:page", url)',
    }
    aggregates = {"paid": "sum(price)", "page": "last(path)"}
    logic = {
        "input": {"key": "who", "time": "at", "fields": fields},
        "job": {"aggregates": aggregates},
    }
    with Deployment(tmp_path, unique, kafka.brokers, **logic) as deployment:
        deployment.configure(
            input={"format": None, "registry": registry.url}, kafka={"partitions": 1}
        )
        topic = deployment.topics.input
        avro_writer(registry, FIRST, topic)(events[0])
        write = avro_writer(registry, record_of(price=MONEY), topic)
        # Retention goes by the records' timestamps, which are old.
        settings, forever = deployment.config.kafka, {"retention.ms": "-1"}
        deployment.admin(lambda admin: ensure_topic(admin, settings, topic, 1, forever))
        producer = Producer({"bootstrap.servers": kafka.brokers, "compression.type": "zstd"})
        for each in events[:400]:
            around = {"key": str(each["user"]["id"]), "headers": {"page": each["url"]}}
            producer.produce(
                topic, write(each), timestamp=round(each["ts"].timestamp() * 1000), **around
            )
        assert producer.flush(60) == 0
        file.write_bytes(container(FIRST, events[400:], codec="deflate"))
        run_streamgom("replay", deployment.path, file, "--end")
        worker = deployment.serve()
        deployment.until(lambda status: status.account["events"] == 600, "the events")
        deployment.settle()
        deployment.stop(worker)

        file.write_bytes(container(FIRST, events))
        expected = streamgom.compute(logic, [file])
        assert Differences.between(expected, parquet_rows(deployment.out)) == Differences()
        rebuilt = streamgom.rebuild(deployment.path, since="earliest")
        assert (rebuilt.unchanged, rebuilt.changed, rebuilt.added) == (len(expected), 0, 0)
        assert streamgom.erase(deployment.path, expected["key"][0].as_py()).removed
