import pytest

from streamgom.config.sink import SinkSettings
from streamgom.cost import calibration
from streamgom.cost.calibration import Probe, calibrate
from streamgom.cost.prices import BUILT_IN
from tests.sink.results import many, run
from tests.sink.tables import Warehouse


@pytest.fixture(autouse=True)
def small_probes(monkeypatch):
    probes = [Probe(2, 200, numbers=2, texts=1)]
    monkeypatch.setattr(calibration, "PROBES", dict.fromkeys(calibration.PROBES, probes))


def check(prices, name):
    guess = BUILT_IN[name]
    assert prices.calibrated and prices.connect > 0
    assert 0 < prices.read.values != guess.read.values
    assert 0 < prices.write.values != guess.write.values


@pytest.mark.parametrize("kind", ["parquet", "avro"])
def test_a_folder_is_timed_and_left_as_it_was(tmp_path, kind):
    run(f"{kind}:{tmp_path}", many(5))
    before = set(tmp_path.rglob("*"))
    check(calibrate(f"{kind}:{tmp_path}", SinkSettings()), kind)
    assert set(tmp_path.rglob("*")) - before <= {tmp_path / "_streamgom/partial"}


def test_an_iceberg_table_is_timed_and_left_alone_in_its_catalog(tmp_path):
    run((lake := Warehouse(tmp_path)).address, many(5))
    before = set(tmp_path.rglob("*"))
    check(calibrate(lake.address, SinkSettings()), "iceberg")
    with lake.catalog() as catalog:
        assert catalog.list_tables("web") == [("web", "sessions")]
    assert set(tmp_path.rglob("*")) == before


def test_a_bucket_is_timed_and_left_empty(s3, unique):
    import pyarrow.fs

    check(calibrate(f"{s3.bucket(unique)}/out", SinkSettings()), "parquet-s3")
    left = s3.filesystem().get_file_info(pyarrow.fs.FileSelector(unique, recursive=True))
    assert [entry.path for entry in left if entry.is_file] == []


def test_cassandra_is_timed_and_left_with_no_keyspace(cassandra, unique):
    check(calibrate(cassandra.url(unique), SinkSettings()), "cassandra")
    with cassandra.session() as cql:
        names = cql.execute("SELECT keyspace_name FROM system_schema.keyspaces")
        assert [name for (name,) in names if name.startswith(unique)] == []


def test_a_failed_calibration_removes_its_scratch_space(tmp_path, monkeypatch):
    def interrupt(*_):
        assert list(tmp_path.rglob("probe-*"))
        raise KeyboardInterrupt

    monkeypatch.setattr(calibration, "read_all", interrupt)
    with pytest.raises(KeyboardInterrupt):
        calibrate(str(tmp_path), SinkSettings())
    assert list(tmp_path.rglob("*scratch*")) == []
