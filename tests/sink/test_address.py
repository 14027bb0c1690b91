from pathlib import Path

import pytest

from streamgom.errors import ConfigError
from streamgom.sink.address import parse_address


@pytest.mark.parametrize(
    ("written", "kind", "meant"),
    [
        (" out/ ", "parquet", "out"),
        ("file:///data/out", "parquet", "/data/out"),
        ("~/out", "parquet", str(Path.home() / "out")),
        ("AVRO:out", "avro", "avro:out"),
        ("avro:S3://logs/a@b/", "avro", "avro:s3://logs/a@b"),
        ("cassandra://db/web/", "cassandra", "cassandra://db:9042/web"),
        (
            "cassandra://a, [::1]:9142/web.Flows",
            "cassandra",
            "cassandra://a:9142,[::1]:9142/web/flows",
        ),
        ("Iceberg:./lake/web.sessions/", "iceberg", "iceberg:lake/web.sessions"),
        ("iceberg://lake/eu.web.sessions", "iceberg", "iceberg://lake/eu.web.sessions"),
        ("iceberg:///data/web.sessions", "iceberg", "iceberg:/data/web.sessions"),
        ("iceberg:./web.sessions", "iceberg", "iceberg:web.sessions"),
        ("kafka://broker/results.v1", "kafka", "kafka://broker:9092/results.v1"),
    ],
)
def test_addresses_as_people_write_them(written, kind, meant):
    address = parse_address(written)
    assert (address.kind, str(address)) == (kind, meant)
    assert parse_address(meant) == address


@pytest.mark.parametrize(
    ("written", "message"),
    [
        ("", "is empty"),
        ("casandra://db/web", "not a destination"),
        ("avro:cassandra://db/web", "not a destination"),
        ("cassandra:db/web", "followed by //"),
        ("cassandra://db:9042", "expected cassandra://host:port/keyspace"),
        ('cassandra://db/web"; DROP', "letters, digits and underscores"),
        ("cassandra://db:99999/web", "not a host:port"),
        ("cassandra://app:hun/ter2@db/web", "may not hold a user or password"),
        ("iceberg:lake/sessions", "NAMESPACE.TABLE"),
        ("iceberg:s3://lake/web.sessions", "a table in a bucket needs"),
        ("s3://key:hun/ter2@logs/out", "may not hold a user or password"),
    ],
)
def test_a_wrong_address_is_explained_without_showing_a_secret(written, message):
    with pytest.raises(ConfigError, match=message) as refusal:
        parse_address(written)
    assert "ter2" not in str(refusal.value)
