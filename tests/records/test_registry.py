"""The registry's client: signing in, waiting, and what counts as an unknown id."""

import json
from itertools import count

import pytest

from streamgom.config import parse_config
from streamgom.config.input import InputSettings
from streamgom.config.schemas import PASSWORD_VARIABLE, USERNAME_VARIABLE
from streamgom.errors import ConfigError, UnavailableError
from streamgom.formats.decoders import decoder_for
from streamgom.formats.records.schemas import SchemasNeeded
from streamgom.formats.records.supply import UNKNOWN_SECONDS, SchemaSupply
from streamgom.formats.records.types import schema_types
from streamgom.formats.wanted import Wanted
from streamgom.jobs import build_job
from streamgom.problems import PROBLEMS
from tests.formats.reading import as_records
from tests.records.writing import MILLIS, MONEY, bare, consumed, framed, record_of
from tests.servers.certificates import make_certificate
from tests.servers.registry import RegistryServer

SIMPLE = record_of(client="string", ts="long")
PAYLOAD = bare(SIMPLE, {"client": "a", "ts": 1_768_478_400})


def test_basic_auth_over_mutual_tls(tmp_path, monkeypatch):
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    own, secret = make_certificate(tmp_path), tmp_path / "secret"
    secret.write_text("pass:wörd\n")
    with RegistryServer("ann:pass:wörd", own, own) as registry:
        record = framed(registry.register("events-value", SIMPLE), PAYLOAD)
        trusted = {"registry": registry.url + "/", "registry_ca": own.certificate}
        known = trusted | {"registry_cert": own.certificate, "registry_key": own.key}

        assert consumed(
            record, **known, registry_username="ann", registry_password_file=secret
        ).events
        with pytest.raises(ConfigError, match=r"not trusted.*input\.registry_ca"):
            consumed(record, registry=registry.url)
        with pytest.raises(UnavailableError, match="cannot reach"):
            consumed(record, **trusted)
        monkeypatch.setenv(USERNAME_VARIABLE, "ann")
        monkeypatch.setenv(PASSWORD_VARIABLE, "mistyped")
        with pytest.raises(ConfigError, match=r"401.*registry_password_file") as refusal:
            consumed(record, **known)
        assert "mistyped" not in str(refusal.value)
        monkeypatch.setenv(PASSWORD_VARIABLE, "pass:wörd")
        assert consumed(record, **known).events


@pytest.mark.parametrize(
    "failure",
    [
        (503, ""),
        (429, "{}"),
        (500, json.dumps({"error_code": 50001})),
        (404, "default backend"),
        (404, json.dumps({"error_code": 404})),
        (200, "<html>Sign in</html>"),
        (200, "{}"),
    ],
)
def test_only_the_registrys_own_word_makes_an_id_unknown(registry, failure):
    registry.failure = failure
    with pytest.raises(UnavailableError, match=r"input\.registry"):
        consumed(framed(1, PAYLOAD), registry=registry.url)


def test_decoding_asks_no_one_and_each_id_is_fetched_once(registry):
    settings, now = InputSettings(registry=registry.url), [0]
    supply, decoder = SchemaSupply(settings, lambda: now[0]), decoder_for(None, settings, ())
    registry.register("events-value", SIMPLE)
    records = as_records([framed(id, PAYLOAD) for id in (1, 2, 1, 2)])
    with pytest.raises(SchemasNeeded):
        decoder.decode(records, 0)
    assert not registry.asked

    for _ in range(2):
        assert len(supply.supplying(decoder.decode, records, 0).events) == 2
    assert registry.asked == ["/schemas/ids/1", "/schemas/ids/2"]
    assert any("no schema 2" in problem.message for problem in PROBLEMS.current())

    registry.register("events-value", SIMPLE | {"doc": "a second version"})
    now[0] += UNKNOWN_SECONDS
    assert len(supply.supplying(decoder.decode, records, 0).events) == 4
    assert registry.asked[2:] == ["/schemas/ids/2"]


def test_a_flood_of_ids_is_asked_for_in_turns_that_come_to_an_end(registry):
    settings, turns = InputSettings(registry=registry.url), 0
    supply, decoder = SchemaSupply(settings, count().__next__), decoder_for(None, settings, ())
    records = as_records([framed(id, PAYLOAD) for id in range(60)])
    while (turns := turns + 1) < 60:
        try:
            assert len(supply.supplying(decoder.decode, records, 0).rejects) == 60
            break
        except UnavailableError as error:
            assert "has still to be asked" in str(error)
    assert 1 < turns < 60
    assert len(registry.asked) == 60


@pytest.mark.parametrize(
    ("settings", "cause"),
    [
        ({"registry": "https://ann:secret@example.org"}, "no user or password"),
        ({"registry": "example.org:8081"}, "https://host"),
        ({"registry": "http://a:8081,http://b:8081"}, "one URL"),
        ({"registry": "http://a", "schema": "a.avsc"}, "not both"),
        ({"registry": "http://a", "registry_ca": "ca.pem"}, "begins with https"),
        ({"registry": "http://a", "registry_password": "secret"}, "out of the config"),
        ({"format": "protobuf"}, "needs `registry` or `schema`"),
    ],
)
def test_settings_that_cannot_work_are_refused(settings, cause):
    with pytest.raises(ConfigError, match=cause) as refusal:
        parse_config({"input": settings})
    assert "secret" not in str(refusal.value)


def types_from(read, **settings):
    aggregates = {f"first_{n}": f"first({name})" for n, name in enumerate(read)}
    config = parse_config({"input": settings, "job": {"aggregates": aggregates}})
    return schema_types(Wanted(config.input, build_job(config).fields), "events")


def test_expressions_take_their_types_from_all_of_the_subjects_versions(registry):
    day, sizes = {"type": "int", "logicalType": "date"}, {"type": "map", "values": "long"}
    with pytest.raises(UnavailableError, match=r"no schema under events-value yet.*input\.types"):
        types_from(["gone"], registry=registry.url)

    registry.register("events-value", record_of(gone="boolean", grown="int", name="string"))
    registry.register("events-value", record_of(grown="double", price=["null", MONEY], day=day))
    registry.register("events-value", record_of(seen=MILLIS, sizes=sizes, own="long"))
    read = "gone", "grown", "name", "price", "day", "seen", "sizes.shoe", "own", "nowhere"
    assert types_from(read, registry=registry.url, types={"own": "text"}) == {
        "gone": "boolean",
        "grown": "float",
        "price": "decimal",
        "day": "date",
        "seen": "timestamp",
        "sizes.shoe": "integer",
    }


def test_types_from_protobuf_and_json_schemas(registry):
    text = """syntax = "proto3"; import "confluent/meta.proto"; import "google/type/decimal.proto";
        message Part { string count = 1; }
        message Event {
          string client = 1; int64 ts = 2; uint32 count = 3 [(confluent.field_meta).doc = "Items"];
          google.type.Decimal price = 4;
        }"""
    registry.register("shop.Event", text, "PROTOBUF")
    inner = {"properties": {"at": {"type": ["null", "string"], "format": "date-time"}}}
    outer = {
        "properties": {"cart": {"oneOf": [{"$ref": "#/$defs/Cart"}]}},
        "$defs": {"Cart": inner},
    }
    registry.register("shop.Cart", outer, "JSON")
    found = types_from(
        ["count", "price", "cart.at"], registry=registry.url, subjects="shop.Event,shop.Cart"
    )
    assert found == {"count": "integer", "price": "decimal", "cart.at": "timestamp"}
