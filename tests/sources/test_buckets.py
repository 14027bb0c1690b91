"""Object stores: MinIO for S3, Azurite for Azure, and for reading from GCS fake-gcs-server."""

import gzip
import io
import os
import random
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, suppress

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from pyiceberg import catalog
from pyiceberg.utils.config import Config

import streamgom
from streamgom.errors import ConfigError, InputError, StateError, UnavailableError
from streamgom.sink import lease
from streamgom.sink.files.bucket import Bucket
from streamgom.sources import ranges
from streamgom.sources.stored import list_files
from tests.replay.logs import EPOCH, JSON, lines, write
from tests.servers.clouds import Azurite, FakeGcs
from tests.servers.process import LOOPBACK, free_port
from tests.servers.relay import relaying
from tests.servers.s3 import S3
from tests.sink.test_compact import RESULTS, counts, serve
from tests.sink.test_corrections import correcting, holds


@pytest.fixture(scope="module")
def azurite(tmp_path_factory):
    with Azurite(tmp_path_factory.mktemp("azurite")) as server:
        yield server


@pytest.fixture(scope="module")
def gcs(tmp_path_factory):
    with FakeGcs(tmp_path_factory.mktemp("gcs")) as server:
        yield server


@pytest.fixture(params=["s3", "azurite"])
def cloud(request, monkeypatch):
    for name in [name for name in os.environ if name.startswith(("GOOGLE_", "AZURE_"))]:
        monkeypatch.delenv(name)
    server = request.getfixturevalue(request.param)
    for name, value in server.environment.items():
        monkeypatch.setenv(name, value)
    return server


@pytest.fixture
def relay(s3, monkeypatch):
    with relaying(s3.endpoint) as relay:
        monkeypatch.setenv("AWS_ENDPOINT_URL", relay.endpoint)
        yield relay


def names(pattern):
    return [file.name.split("/", 3)[3] for file in list_files([pattern])]


@pytest.mark.parametrize("cloud", ["s3", "azurite", "gcs"], indirect=True)
def test_objects_folders_and_globs_are_read(cloud, unique):
    bucket, table = cloud.bucket(unique), io.BytesIO()
    pq.write_table(pa.table({"client": ["b"], "time": [EPOCH]}), table)
    contents = {
        "logs/a.log": lines(range(30)).encode(),
        "logs/a.log.1.gz": gzip.compress(lines(range(30, 5000)).encode()),
        "logs/b [1] é%41#.parquet": table.getvalue(),
        "logs/_hidden": b"x",
        "logs-old/a.log": b"x",
    }
    for key, data in contents.items():
        if isinstance(cloud, FakeGcs):
            cloud.upload(f"{bucket}/{key}", data)
        else:
            Bucket(bucket).write(key, data)
    keys = list(contents)
    assert names(f"{bucket}/logs") == names(f"{bucket}/logs/") == keys[:3]
    assert names(f"{bucket}/logs/a.log*") == keys[:2]
    assert names(f"{bucket}/*/a.log") == [keys[4], keys[0]]
    assert names(f"{bucket}/{keys[2]}") == [keys[2]]
    sessions = streamgom.sessions(f"{bucket}/logs", key="client", time="time")
    assert sessions["events"].to_pylist() == [5000, 1]
    with pytest.raises(InputError, match=r"no files found; if names only begin so, end .* with \*"):
        names(f"{bucket}/lo")


def test_incremental_runs_are_stored_and_read_back(cloud, unique, tmp_path):
    out, seconds = f"{cloud.bucket(unique)}/web/out", range(0, 200_000, 2000)
    for count in (60, 100):
        log = write(tmp_path / "log", lines(seconds[:count]))
        streamgom.run({"input": JSON, "sink": {"to": out}}, log, incremental=True)
    stored = streamgom.query(out).sort_by("start")
    assert stored.to_pylist() == streamgom.sessions(log, **JSON).to_pylist()


@pytest.mark.parametrize("kind", ["folder", "iceberg"])
def test_a_services_files_are_merged_and_erased_from(cloud, kind, unique, tmp_path, monkeypatch):
    destination = bucket = cloud.bucket(unique)
    if kind == "iceberg":
        if isinstance(cloud, Azurite):
            bucket = f"abfss://{unique}@{cloud.account}.dfs.core.windows.net"
        monkeypatch.setenv("PYICEBERG_CATALOG__LAKE__URI", f"sqlite:///{tmp_path}/catalog.db")
        monkeypatch.setenv("PYICEBERG_CATALOG__LAKE__WAREHOUSE", bucket)
        monkeypatch.setattr(catalog, "_ENV_CONFIG", Config())
        destination = "iceberg://lake/web.sessions"
    serve(destination, puts=2)
    assert counts(destination) == [(4, 2)]
    with correcting(destination) as corrector:
        corrector.erase([RESULTS[0]["key"]])
    serve(destination, puts=2)
    assert holds(destination, RESULTS[1:])


def test_of_many_first_writers_one_wins(cloud, unique):
    volume = Bucket(f"{cloud.bucket(unique)}/out")

    def write_and_read(number):
        volume.write("manifest", b"%d" % number, replace=False)
        return volume.read("manifest")

    with ThreadPoolExecutor(8) as pool:
        assert len(set(pool.map(write_and_read, range(8)))) == 1


def test_of_many_runs_one_gets_the_lock_also_from_a_killed_one(cloud, unique, monkeypatch):
    monkeypatch.setattr(lease, "RENEW_SECONDS", 0.05)
    monkeypatch.setattr(lease, "EXPIRE_SECONDS", 2)
    volume, all_have_tried = Bucket(cloud.bucket(unique)), threading.Barrier(4, timeout=60)

    def gets_it(_):
        with suppress(lease.LockedError), volume.lock() as check:
            all_have_tried.wait()
            check()
            return True
        all_have_tried.wait()
        return False

    with ThreadPoolExecutor(4) as pool:
        assert sum(pool.map(gets_it, range(4))) == 1
        assert volume.list(recursive=True) == []
        volume.write("_streamgom/lock", b"a killed run's")
        assert sum(pool.map(gets_it, range(4))) == 1


def test_a_run_that_was_held_up_has_lost_the_lock_for_good(cloud, unique, monkeypatch):
    monkeypatch.setattr(lease, "RENEW_SECONDS", 3600)
    monkeypatch.setattr(lease, "EXPIRE_SECONDS", 0)
    volume = Bucket(cloud.bucket(unique))
    with ExitStack() as held_up:
        check_first = held_up.enter_context(volume.lock())
        with volume.lock() as check_second:
            with pytest.raises(StateError, match="took over"):
                check_first()
            held_up.close()
            check_second()


def test_an_object_that_is_replaced_while_it_is_read_is_not_mixed(cloud, unique):
    volume = Bucket(cloud.bucket(unique))
    volume.write("a", bytes(200_000))
    with volume.open("a") as file:
        assert file.read(10) == bytes(10)
        volume.write("a", b"x" * 200_000)
        with pytest.raises(FileNotFoundError):
            file.read()


def test_a_mistyped_bucket_is_named(cloud, unique):
    mistyped = f"{cloud.bucket(unique)}x/logs"
    with pytest.raises(InputError, match="no such bucket"):
        list_files([mistyped], lambda _: None)
    with pytest.raises(ConfigError, match="no such bucket"):
        Bucket(mistyped).write("a", b"")


def test_a_wrong_key_is_not_waited_for_by_any_action(cloud, unique, monkeypatch):
    bucket = cloud.bucket(unique)
    Bucket(bucket).write("a", b"")
    for secret in {"AWS_SECRET_ACCESS_KEY", "AZURE_STORAGE_ACCOUNT_KEY"} & set(cloud.environment):
        monkeypatch.setenv(secret, "d3Jvbmc=")
    volume = Bucket(bucket)
    for action in (
        *(volume.open, volume.read, volume.list, volume.delete),
        lambda path: volume.write(path, b""),
        lambda path: volume.move(path, "b"),
    ):
        with pytest.raises(ConfigError, match=r"SignatureDoesNotMatch|AccessDenied|Authoriz"):
            action("a")


def test_a_store_that_is_down_is_waited_for(s3, monkeypatch):
    monkeypatch.setenv("AWS_ENDPOINT_URL", f"http://{LOOPBACK}:{free_port()}")
    with pytest.raises(UnavailableError, match="Could not connect"):
        Bucket("s3://results")


def test_a_glob_lists_only_what_begins_like_it(s3, relay, unique):
    volume = Bucket(bucket := s3.bucket(unique))
    for day in ("2025-12-31", "2026-01-01", "2026-01-02", "2026-02-01"):
        volume.write(f"{day}/a.log", b"x")
    assert names(f"{bucket}/2026-01-*/") == ["2026-01-01/a.log", "2026-01-02/a.log"]
    [listing] = [request for request in relay.requests if "list-type" in request]
    assert "start-after=2026-01-" in listing


def test_a_large_object_is_put_in_one_request_and_read_in_few(s3, relay, unique):
    data = gzip.compress(random.Random(0).randbytes(12 << 20), 0)
    Bucket(bucket := s3.bucket(unique)).write("a.gz", data)
    assert [r for r in relay.requests if not r.startswith("HEAD")] == [f"PUT /{unique}/a.gz"]
    with list_files([f"{bucket}/a.gz"])[0].open() as stream:
        assert stream.read() == gzip.decompress(data)
    assert sum(request.startswith("GET") for request in relay.requests) <= 10


def test_keys_come_from_a_profile_and_folder_markers_are_no_files(
    s3, unique, tmp_path, monkeypatch
):
    bucket = s3.bucket(unique)
    s3.filesystem().create_dir(f"{unique}/logs/day")
    keys = f"aws_access_key_id = {s3.access_key}\naws_secret_access_key = {s3.secret_key}\n"
    monkeypatch.setenv(
        "AWS_SHARED_CREDENTIALS_FILE", str(write(tmp_path / "keys", f"[web]\n{keys}"))
    )
    monkeypatch.setenv("AWS_PROFILE", "web")
    monkeypatch.delenv("AWS_ACCESS_KEY_ID")
    monkeypatch.delenv("AWS_SECRET_ACCESS_KEY")
    Bucket(bucket).write("logs/day/a.log", b"x")
    assert names(f"{bucket}/logs") == names(bucket) == ["logs/day/a.log"]


def test_a_bucket_is_reached_in_its_own_region(unique, tmp_path, monkeypatch):
    monkeypatch.setenv("MINIO_SITE_REGION", "eu-north-1")
    with S3(tmp_path) as server:
        server.region = "eu-north-1"
        bucket = server.bucket(unique)
        for name, value in (server.environment | {"AWS_REGION": "us-west-2"}).items():
            monkeypatch.setenv(name, value)
        Bucket(bucket).write("a", b"x")
        assert Bucket(bucket).read("a") == b"x"


@pytest.mark.parametrize("seed", range(5))
def test_any_reads_and_seeks_give_the_bytes(seed, monkeypatch):
    monkeypatch.setattr(ranges, "FIRST_REQUEST_BYTES", 4)
    monkeypatch.setattr(ranges, "LARGEST_REQUEST_BYTES", 64)
    rng = random.Random(seed)
    plain = io.BytesIO(data := rng.randbytes(3000))
    with ranges.RangeReader(lambda start, stop: memoryview(data[start:stop]), len(data)) as reader:
        for _ in range(300):
            if rng.random() < 0.2:
                place = rng.choice([(rng.randrange(3100),), (-rng.randrange(50), io.SEEK_END)])
                assert reader.seek(*place) == plain.seek(*place)
            size = rng.choice([0, 1, 30, 30, 700, -1])
            assert (reader.read(size), reader.tell()) == (plain.read(size), plain.tell())
