"""Avro container files, through the readers and through the commands."""

import gzip
import json
import tomllib
from datetime import UTC, datetime, timedelta
from decimal import Decimal

import avro.datafile
import avro.io
import avro.schema
import fastavro
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import streamgom
from streamgom.errors import InputError
from streamgom.formats.records import limits
from tests.formats.reading import read, replayed
from tests.records.writing import MILLIS, MONEY, container, record_of
from tests.servers.commands import run_streamgom, write_config

START = datetime(2026, 1, 15, tzinfo=UTC)
SCHEMA = record_of(
    user=record_of("User", id=["null", "long"]),
    ts=MILLIS,
    url="string",
    status="int",
    amount=MONEY,
    paid="boolean",
    properties={"type": "map", "values": "double"},
)
ROWS = [
    {
        "user": {"id": n % 7 or None},
        "ts": START + timedelta(minutes=3 * n + 90 * (n // 50)),
        "url": f'/a "page"/number/{n % 11}',
        "status": 200 + n % 3,
        "amount": Decimal(n * 137 - 900) / 100,
        "paid": n % 4 == 0,
        "properties": {"weight": n / 10} if n % 5 else {},
    }
    for n in range(300)
]
AGGREGATES = {
    "total": "sum(amount) filter (where paid)",
    "first_status": "first(status)",
    "heaviest": "max(properties.weight)",
    "last_paid": "last(paid)",
}


def saved(folder, rows=ROWS, name="events", **options):
    (folder / name).write_bytes(container(SCHEMA, rows, sync_interval=500, **options))
    return folder / name


def rows_of(table):
    return table.sort_by("id").to_pylist()


@pytest.mark.parametrize("codec", ["null", "deflate", "snappy", "zstandard", "bzip2", "xz", "lz4"])
def test_every_codec_gives_the_events_of_the_same_json(tmp_path, codec):
    (text := tmp_path / "text").write_text("".join(f"{json.dumps(r, default=str)}\n" for r in ROWS))
    expected, path = read(text, key="user.id"), saved(tmp_path, codec=codec)
    for found in (read(path, key="user.id", block_bytes=3000), replayed(path, key="user.id")):
        assert (found.rows, found.reasons) == (expected.rows, expected.reasons)
        assert found.column("position") == [n for n in range(300) if n % 7]
    assert read(path, key="user.id").descriptions == ["Avro, key user.id, time ts"]


def test_a_file_from_apaches_writer_inside_gzip(tmp_path):
    schema = avro.schema.parse(json.dumps(SCHEMA))
    path = tmp_path / "apache"
    with avro.datafile.DataFileWriter(
        path.open("wb"), avro.io.DatumWriter(), schema, "deflate"
    ) as file:
        for row in ROWS:
            file.append(row)
    path.write_bytes(gzip.compress(path.read_bytes()))
    assert read(path, key="url").events == read(saved(tmp_path), key="url").events


def test_reading_can_begin_at_any_record(tmp_path):
    path = saved(tmp_path)
    whole = read(path, key="url").events
    for start in (1, 150, 299, 300):
        assert read(path, key="url", start=start, block_bytes=3000).events == whole[start:]


def test_a_file_that_is_cut_off_gives_its_whole_blocks_and_a_warning(tmp_path):
    path = saved(tmp_path)
    path.write_bytes(path.read_bytes()[:-20])
    found = read(path, key="url")
    assert 250 < len(found.events) < 300
    assert found.warnings == [
        f"{path}: it is cut off within a block; {len(found.events)} records come before"
    ]
    assert read(saved(tmp_path, []), key="url").events == []


def test_damage_is_an_error_that_names_the_place(tmp_path, monkeypatch):
    def refused(content, cause):
        (path := tmp_path / "damaged").write_bytes(content)
        with pytest.raises(InputError, match=f"^{path}: (?!{path}).*{cause}"):
            read(path, key="url")

    plain, packed = (saved(tmp_path, codec=codec).read_bytes() for codec in ("null", "snappy"))
    refused(plain[:40], "header is damaged")
    refused(plain[:-1] + bytes([plain[-1] ^ 1]), r"after record 2\d\d .*marker")
    refused(plain.replace(b"\x08null", b"\x08nuIl"), "codec 'nuIl' is none of")
    refused(plain.replace(b'"int"', b'"inT"'), "not an Avro schema")
    refused(plain.replace(b'"int"}, ', b'"null"},'), "does not fit the schema")
    refused(packed[:-17] + bytes([packed[-17] ^ 1]) + packed[-16:], "checksum")
    monkeypatch.setattr(limits, "LONGEST_BLOCK", 2000)
    refused(container(SCHEMA, ROWS[:1] * 300, codec="deflate"), "more than 2,000 bytes")


def test_a_missing_field_is_named_with_the_likely_one(tmp_path):
    with pytest.raises(InputError, match=r"did you mean 'user\.id'"):
        read(saved(tmp_path), key="user.ids")


def test_jobs_give_what_they_give_on_a_table_of_the_same_types(tmp_path):
    table, path = pa.Table.from_pylist(ROWS), saved(tmp_path)
    fields = {"page": "split_part(url, '/', 4)"}
    sessions = {
        "input": {"key": "page", "fields": fields},
        "job": {"gap": "1h", "aggregates": AGGREGATES},
    }
    statements = {"input": {"key": "status"}, "job": {"kind": "statements", "amount": "amount"}}
    for config in (statements, sessions):
        found, expected = (streamgom.compute(config, [source]) for source in (path, table))
        assert len(found) and found.equals(expected)
    kinds = [str(found.schema.field(name).type) for name in list(AGGREGATES)[1:]]
    assert kinds == ["int64", "double", "bool"]


def test_init_incremental_runs_and_rebuild(tmp_path):
    path, out = saved(tmp_path, ROWS[:120]), tmp_path / "out"
    written = run_streamgom("init", path, "--key", "url", "--output", "-").stdout
    assert "is read as Avro, key url, time ts" in " ".join(written.replace("## ", "").split())
    logic = {
        "input": tomllib.loads(written)["input"],
        "job": {"gap": "1h", "aggregates": AGGREGATES},
    }
    config = write_config(tmp_path / "config.toml", sink={"to": out}, **logic)

    def stored():
        return rows_of(
            pa.concat_tables(pq.ParquetFile(each).read() for each in out.rglob("*.parquet"))
        )

    run_streamgom("run", config, path, "--incremental")
    with path.open("a+b") as file:
        fastavro.writer(file, SCHEMA, ROWS[120:200])
    later = saved(tmp_path, ROWS[200:], "later", codec="snappy")
    run_streamgom("run", config, path, later, "--incremental")
    assert stored() == rows_of(streamgom.compute(logic, [path, later]))

    run_streamgom("run", config, later, "--overwrite")
    streamgom.rebuild(config, [path, later], since="earliest")
    assert stored() == rows_of(streamgom.compute(logic, [path, later]))
