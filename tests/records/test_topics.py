"""Records with schemas, as Confluent's serializers write them."""

import importlib
import json
import subprocess
import sys
from datetime import UTC, datetime
from decimal import Decimal

import pyarrow as pa
import pytest
from confluent_kafka.schema_registry import Schema, SchemaReference
from confluent_kafka.schema_registry.json_schema import JSONSerializer
from confluent_kafka.schema_registry.protobuf import ProtobufSerializer
from confluent_kafka.serialization import MessageField

from streamgom.errors import ConfigError
from streamgom.formats.records import protoc
from streamgom.model.events import Field
from tests.formats.reading import WEB, from_topic, micros
from tests.records.writing import (
    MILLIS,
    MONEY,
    avro_writer,
    bare,
    client_of,
    consumed,
    container,
    framed,
    record_of,
    writer,
)

NOON = datetime(2026, 1, 15, 12, tzinfo=UTC)
AT_NOON = micros("2026-01-15T12:00")
SIMPLE = record_of(user="string", ts=MILLIS)
AMOUNT = Field("amount", pa.decimal128(20, 2), "amount")
COMMON = 'syntax = "proto3"; package shop; message Page { string url = 1; }'
EVENTS = """syntax = "proto3";
    package shop;
    import "google/protobuf/timestamp.proto";
    import "shop/common.proto";
    message Signup { string email = 1; string user = 2; int64 ts = 3; }
    message Visit {
      message Click { google.protobuf.Timestamp ts = 1; string user = 2; Page request = 3; }
      string user = 1; google.protobuf.Timestamp ts = 2; int32 status = 3; optional int64 bytes = 4;
    }"""


@pytest.fixture(scope="module")
def protos(tmp_path_factory):
    folder = tmp_path_factory.mktemp("protos")
    (folder / "shop").mkdir()
    (folder / "shop/common.proto").write_text(COMMON)
    (folder / "shop/events.proto").write_text(EVENTS)
    options = "-I.", "--python_out=.", "--include_imports", "--descriptor_set_out=events.desc"
    command = [sys.executable, "-m", "grpc_tools.protoc", *options]
    subprocess.run([*command, "shop/common.proto", "shop/events.proto"], cwd=folder, check=True)
    with pytest.MonkeyPatch.context() as patch:
        patch.syspath_prepend(folder)
        return folder, importlib.import_module("shop.events_pb2")


def test_avro_gives_the_events_of_the_same_json(registry):
    text = ["null", "string"]
    request = record_of(
        "Request", url=text, headers={"type": "map", "values": {"type": "array", "items": "string"}}
    )
    schema = record_of(
        ip=text, ts="long", request=request, status=["null", "int", "string"], referer=text
    )
    rows = [
        {"ip": ip, "ts": 1_768_478_400_250, "status": status, "referer": referrer}
        | {
            "request": {
                "url": "/é?" + "a" * 20,
                "headers": {"Host": ["a"], "User-Agent": ["A b", "c"]},
            }
        }
        for ip in ("[2001:DB8::1]:443", "192.0.2.1", None, "-")
        for status, referrer in (
            (200, "-"),
            ("404", "https://example.org/"),
            (None, ""),
            ("?", None),
        )
    ]
    values = list(map(avro_writer(registry, schema), rows))
    for settings in ({}, {"where": ["status < 400"]}, {"key": "request.url,ip", "order": "status"}):
        read = consumed(*values, registry=registry.url, **settings)
        assert (
            read.events and read.outcome == from_topic(*map(json.dumps, rows), **settings).outcome
        )


def test_schemas_change_within_a_topic(registry):
    renamed = record_of(note="string", ts="string", amount=MONEY)
    renamed["fields"].insert(0, {"name": "visitor", "type": "long", "aliases": ["user"]})
    first = avro_writer(registry, SIMPLE)
    second = avro_writer(registry, record_of(amount=["null", "double"], ts=MILLIS, user="string"))
    third = avro_writer(registry, renamed)
    values = [
        second({"user": "b", "ts": NOON, "amount": 19.99}),
        first({"user": "a", "ts": NOON}),
        third(
            {"visitor": 7, "note": "", "ts": "2026-01-15T13:00+01:00", "amount": Decimal("-0.50")}
        ),
        second({"user": "c", "ts": NOON, "amount": None}),
    ]
    read = consumed(*values, fields=[AMOUNT], registry=registry.url, key="user")
    assert read.column("key") == ["b", "a", "7", "c"]
    assert read.column("amount") == [Decimal("19.99"), None, Decimal("-0.50"), None]
    assert set(read.column("time")) == {AT_NOON}


@pytest.mark.parametrize(
    ("kind", "value"),
    [
        (MILLIS, AT_NOON // 1000),
        ({"type": "long", "logicalType": "timestamp-nanos"}, AT_NOON * 1000 + 999),
        ({"type": "long", "logicalType": "local-timestamp-micros"}, AT_NOON + 3600 * 10**6),
        (["null", MILLIS, "string"], AT_NOON // 1000),
        *(("long", AT_NOON * 1000 // 10**digits) for digits in (0, 3, 6, 9)),
        ("double", AT_NOON / 1e6),
        ("string", "15/Jan/2026:13:00:00"),
    ],
)
def test_a_time_of_any_type(registry, kind, value):
    schema = record_of(user="string", ts=kind)
    record = framed(
        registry.register("events-value", schema), bare(schema, {"user": "a", "ts": value})
    )
    read = consumed(record, registry=registry.url, key="user", timezone="Europe/Paris")
    assert read.column("time") == [AT_NOON]


def test_a_typed_time_needs_no_format_whatever_its_neighbours(registry):
    schema = record_of(user="string", ts=["null", MILLIS])
    id = registry.register("events-value", schema)
    values = [framed(id, bare(schema, {"user": "a", "ts": ts})) for ts in (None, NOON, 2**62)]
    read = consumed(*values, registry=registry.url, key="user", time_format="%d/%m/%Y")
    assert read.column("time") == [AT_NOON]
    assert [reason[:23] for reason in read.reasons] == [
        "the time is missing or ",
        "the time is not a valid",
    ]


def test_avro_references_and_a_union_of_events(registry):
    def refer(name, schema, *references):
        registry.register(name, schema, references=[each.to_dict() for each in references])
        return SchemaReference(name, name, 1)

    user = refer("shop.User", record_of("shop.User", id="string"))
    view = refer(
        "shop.View", record_of("shop.View", user="shop.User", ts=MILLIS, url="string"), user
    )
    sale = refer("shop.Sale", record_of("shop.Sale", ts=MILLIS, user="shop.User"), user)
    id = registry.register(
        "events-value", ["shop.View", "shop.Sale"], references=[view.to_dict(), sale.to_dict()]
    )
    outer = Schema(json.dumps(record_of("Outer", user="shop.User", ts=MILLIS)), "AVRO", [user])
    time = bare("long", AT_NOON // 1000)
    values = [
        framed(id, b"\0\2a" + time + b"\4/x"),
        framed(id, b"\2" + time + b"\2b"),
        avro_writer(registry, outer)({"user": {"id": "c"}, "ts": NOON}),
    ]
    read = consumed(*values, registry=registry.url, key="user.id")
    assert list(zip(read.column("key"), read.column("path"), strict=True)) == [
        ("a", "/x"),
        ("b", None),
        ("c", None),
    ]


@pytest.mark.parametrize("as_text", [False, True], ids=["as the client registers it", "as text"])
def test_protobuf_messages_by_their_indexes_and_with_references(registry, protos, as_text):
    _, shop = protos
    messages = [
        shop.Visit(user="a", ts=NOON, bytes=0),
        shop.Visit.Click(user="b", ts=NOON, request={"url": "/x"}),
        shop.Signup(user="c", email="c@example.org", ts=AT_NOON),
        shop.Visit(user="d", ts=NOON, status=404),
    ]
    values = [
        writer(ProtobufSerializer(type(each), client_of(registry)))(each) for each in messages
    ]
    if as_text:
        registry.schemas[registry.subjects["shop/common.proto"][0]]["schema"] = COMMON
        registry.schemas[registry.subjects["events-value"][0]]["schema"] = EVENTS
    wrong = [values[0][:5] + indexes for indexes in (b"\2\x08", b"\1", b"", b"\x7e" * 70)]

    read = consumed(*values, *wrong, registry=registry.url, key="user")

    assert read.rows == [
        {"key": "a", "time": AT_NOON, "status": 0, "bytes": 0},
        {"key": "b", "time": AT_NOON, "path": "/x"},
        {"key": "c", "time": AT_NOON},
        {"key": "d", "time": AT_NOON, "status": 404},
    ]
    assert ["name no message" in reason for reason in read.reasons] == [True] * 4


def test_json_behind_the_five_bytes(registry):
    schema = json.dumps({"title": "Event", "type": "object"})
    write = writer(JSONSerializer(schema, client_of(registry)))
    values = [write({"user": "a", "ts": "2026-01-15T12:00Z"}), write({"ts": 1})]
    values.insert(1, avro_writer(registry, SIMPLE)({"user": "b", "ts": NOON}))
    read = consumed(*values, registry=registry.url, key="user")
    assert read.column("key") == ["a", "b"]
    assert [(each["line"], each["record"]) for each in read.rejects] == [(3, values[2])]


def test_what_cannot_be_read_is_rejected_whole_with_its_cause(registry):
    good = avro_writer(registry, SIMPLE)({"user": "a", "ts": NOON})
    nulls = registry.register("other", record_of(items={"type": "array", "items": "null"}))
    chain = registry.register("other", record_of("Link", next=["null", "Link"]))
    unnamed = avro_writer(registry, record_of(usr="string", ts=MILLIS))
    causes = {
        good[:-1]: "not Avro of schema 1: it ends within a value",
        good + b"\0": "bytes are left",
        good[:5] + b"\xfe\xff\xff\xff\x7f": "it ends within a value",
        good[:5] + b"\xff" * 11: "more than 64 bits",
        framed(nulls, bare("long", 2**62) + b"\0"): "more items than it can hold",
        framed(chain, b"\2" * 101 + b"\0"): "nested more than 100 deep",
        framed(chain, b"\4"): "a union, enum or boolean",
        framed(99, good[5:]): "the registry has no schema 99",
        framed(registry.register("other", {"type": "rec"}), b"\0"): "not an Avro schema",
        framed(registry.register("other", "message {", "PROTOBUF"), b"\0"): "protoc refuses",
        unnamed({"usr": "a", "ts": NOON}): "there is no field 'user'; did you mean 'usr'?",
        b'{"user": "a"}': "does not begin with a zero byte",
        b"\0\0": "does not begin with a zero byte",
    }
    read = consumed(good, b"", *causes, good, registry=registry.url, key="user")
    assert read.column("position") == [0, len(causes) + 2]
    assert [each["record"] for each in read.rejects] == list(causes)
    for cause, reason in zip(causes.values(), read.reasons, strict=True):
        assert cause in reason


def test_a_record_past_the_limit_is_refused(registry):
    long = avro_writer(registry, SIMPLE)({"user": "a" * 10**6, "ts": NOON})
    [reject] = consumed(long, registry=registry.url, key="user").rejects
    assert "longer than 1,000,000 bytes" in reject["reason"]
    assert reject["record"] == long[:4096]


def test_a_schema_that_doubles_at_each_level_cannot_make_a_short_record_slow(registry):
    schema = record_of("L0")
    for level in range(1, 60):
        schema = record_of(f"L{level}", a=schema, b=f"L{level - 1}")
    read = consumed(framed(registry.register("events-value", schema), b""), registry=registry.url)
    assert "more items than it can hold" in read.reasons[0]


def test_text_that_is_not_utf_8_is_kept_as_escapes(registry):
    write = avro_writer(registry, record_of(user="bytes", ts=MILLIS, path="bytes"))
    values = [
        write({"user": text, "ts": NOON, "path": text}) for text in (b"caf\xe9", "café".encode())
    ]
    read = consumed(*values, registry=registry.url, key="user")
    assert read.column("key") == read.column("path") == ["caf\\xe9", "café"]


def test_framed_records_without_a_registry_say_what_to_set():
    assert "set input.registry" in from_topic(framed(7, b"\2a\xff\x80"), key="user").reasons[0]


def test_bare_avro(tmp_path):
    (path := tmp_path / "event.avsc").write_text("\ufeff" + json.dumps(SIMPLE))
    read = consumed(bare(SIMPLE, {"user": "a", "ts": NOON}), b"", b"\2", schema=path, key="user")
    assert read.rows == [{"key": "a", "time": AT_NOON}]
    assert read.reasons == ["the record is not Avro of the schema: it ends within a value"]


@pytest.mark.parametrize("name", ["shop/events.proto", "events.desc"])
def test_bare_protobuf(protos, name):
    folder, shop = protos
    record = shop.Visit.Click(user="b", ts=NOON).SerializeToString()
    read = consumed(record, schema=folder / name, message="Visit.Click", key="user")
    assert read.rows == [{"key": "b", "time": AT_NOON}]
    with pytest.raises(ConfigError, match=r"input\.message\. It has shop\.Signup, shop\.Visit"):
        consumed(record, schema=folder / name, key="user")


def test_a_schema_file_that_cannot_be_used_is_refused_with_the_cause(tmp_path, monkeypatch):
    with pytest.raises(ConfigError, match=r"input\.schema: .*No such file"):
        consumed(schema=tmp_path / "none.avsc")
    (path := tmp_path / "events.avro").write_bytes(container(SIMPLE, []))
    with pytest.raises(ConfigError, match="not an Avro schema"):
        consumed(schema=path)
    (path := tmp_path / "event.proto").write_text(
        'syntax = "proto3";\nmessage A { Unknown b = 1; }'
    )
    with pytest.raises(ConfigError, match=r'event\.proto:2:13: "Unknown" is not defined'):
        consumed(schema=path)
    monkeypatch.setattr(protoc, "find_spec", lambda name: None)
    with pytest.raises(ConfigError, match=r"^[^\n]*pip install 'streamgom\[protobuf\]'$"):
        consumed(schema=path)


def test_a_reference_cannot_name_a_file_elsewhere(registry, tmp_path):
    registry.register("common", COMMON, "PROTOBUF")
    reference = {"name": str(tmp_path / "written.proto"), "subject": "common", "version": 1}
    id = registry.register("events-value", COMMON, "PROTOBUF", [reference])
    assert "not a relative path" in consumed(framed(id, b"\0"), registry=registry.url).reasons[0]
    assert not any(tmp_path.iterdir())


METADATA = {
    "kafka:key": pa.array([b"ann", None, b"caf\xe9", b"bob"]),
    "kafka:timestamp": pa.array(
        [AT_NOON, AT_NOON, AT_NOON + 1000, None], pa.timestamp("us", "UTC")
    ),
    "kafka:header:at": pa.array([b"2026-01-15T12:00Z", b"1768478400", None, b"soon"]),
}
LINE = '192.0.2.1 - - [01/Jan/2020:00:00:00 +0000] "GET /a HTTP/1.1" 200 5 "-" "A"'


@pytest.mark.parametrize("form", ["json", "combined", "csv", "avro"])
def test_the_key_and_the_time_from_the_kafka_record(registry, form):
    value, settings = {
        "json": ('{"path": "/a"}', {}),
        "combined": (LINE, {}),
        "csv": ("/a,200", {"columns": "path,status"}),
        "avro": (
            avro_writer(registry, record_of(path="string"))({"path": "/a"}),
            {"registry": registry.url},
        ),
    }[form]

    def read(**more):
        return consumed(*[value] * 4, fields=WEB[:1], metadata=METADATA, **settings, **more)

    own = read(key="kafka:key", time="kafka:timestamp")
    assert own.rows == [
        {"key": "ann", "time": AT_NOON, "path": "/a"},
        {"key": "caf\\xe9", "time": AT_NOON + 1000, "path": "/a"},
    ]
    assert own.reasons == [
        "the key 'kafka:key' is missing or empty",
        "the time 'kafka:timestamp' is missing or empty",
    ]
    mixed = read(key="path,kafka:key", time="kafka:header:at", where=["kafka:key != bob"])
    assert mixed.rows[:2] == [
        {"key": key, "time": AT_NOON, "path": "/a"} for key in ("/a|ann", "/a|")
    ]


def test_metadata_stays_with_its_record_through_batches_and_rejects():
    values = '{"records": [{"ts": 1}, {"ts": 2}]}', '{"user": "own", "ts": 1}', "{", '{"ts": 1}'
    derived = {"who": 'coalesce(user, "kafka:key")'}
    read = consumed(*values, metadata=METADATA, derived=derived, key="who")
    assert read.column("key") == ["ann", "ann", "own", "bob"]


def test_a_field_of_a_key_that_has_a_schema(registry):
    write = avro_writer(registry, record_of("Key", id="long"), part=MessageField.KEY)
    text = avro_writer(registry, "string", "texts", MessageField.KEY)
    keys = {"kafka:key": pa.array([write({"id": 7}), b"plain", text("ann"), None])}
    values = [avro_writer(registry, SIMPLE)({"user": "a", "ts": NOON})] * 4
    for name, expected in (("id", (0, "7")), ("value", (2, "ann"))):
        read = consumed(*values, metadata=keys, registry=registry.url, key=f"kafka:key.{name}")
        assert [(each["position"], each["key"]) for each in read.events] == [expected]
    with pytest.raises(ConfigError, match=r"only with input\.registry"):
        consumed(key="kafka:key.id")
