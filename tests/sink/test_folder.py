import errno
import itertools
import json
import os
import random
from contextlib import suppress
from dataclasses import replace

import duckdb
import fastavro
import polars
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from streamgom.config.sink import SinkSettings
from streamgom.errors import ConfigError, StateError, UnavailableError
from streamgom.queries.querying import query
from streamgom.sink import lease
from streamgom.sink.destinations import open_sink, open_store
from streamgom.sink.files.sorting import sort_rows
from streamgom.sink.files.volume import Disk
from streamgom.sink.layout import FileLayout
from streamgom.sink.output import open_output
from streamgom.sink.publishing.rolling import Roller
from tests.sink.results import (
    DAY,
    REJECTS,
    SESSIONS,
    Killed,
    batch,
    by_id,
    dying,
    in_parquet,
    many,
    of_every_type,
    parquet_files,
    put,
    result,
    run,
    table,
)

SETTINGS = SinkSettings()


def incremental(*folders):
    return open_output(folders, SESSIONS, SETTINGS, input_id="same", mode="append")


def test_duckdb_polars_and_pyarrow_read_exactly_the_results(tmp_path):
    results = [{**row, "referrer": "x" if row["key"] < "k3" else None} for row in many(900, 400)]
    with open_output([tmp_path], SESSIONS, SETTINGS, input_id="a", mode="new") as output:
        output.write(batch(results[:800]))
        output.reject(REJECTS)
        output.keep(b"state", batch(results[800:]))
    pattern, names = f"{tmp_path}/**/*.parquet", SESSIONS.schema.names
    for found in (
        duckdb.sql(f"FROM '{pattern}'").to_arrow_table(),
        polars.read_parquet(pattern).to_arrow(),
        pq.read_table(tmp_path),
    ):
        assert by_id(found.select(names).cast(SESSIONS.schema)) == by_id(table(results))
    assert duckdb.sql(f"FROM '{pattern}' WHERE date = '2026-01-02'").shape[0] == DAY / 400


def test_a_run_with_no_results_still_reads_as_an_empty_table(tmp_path):
    run(tmp_path, [])
    assert duckdb.sql(f"SELECT key FROM '{tmp_path}/**/*.parquet'").fetchall() == []
    assert len(query(tmp_path)) == 0


def test_the_date_of_a_folder_never_hides_a_jobs_own_column(tmp_path):
    description, rows = of_every_type()
    open_sink(tmp_path, description, SETTINGS).put("a", rows)
    assert pq.read_table(tmp_path)["date"].to_pylist() == rows["date"].to_pylist()


def test_a_file_has_statistics_a_page_index_and_a_bloom_filter_that_works(tmp_path):
    put(tmp_path, "a", many(1000), row_group_rows=300)
    (path,) = parquet_files(tmp_path)
    file = pq.ParquetFile(path)
    assert file.schema_arrow == SESSIONS.schema
    assert [file.metadata.row_group(n).num_rows for n in range(4)] == [300, 300, 300, 100]
    group = file.metadata.row_group(0)
    assert [column.column_index for column in group.sorting_columns] == [1, 2]
    for column in (group.column(1), group.column(2)):
        assert column.statistics.has_min_max and column.has_column_index and column.has_offset_index
    probe = "SELECT bloom_filter_excludes FROM parquet_bloom_probe(?, 'key', 'k0')"
    assert duckdb.execute(probe, [str(path)]).fetchall() == [(False,), (True,), (True,), (True,)]


def test_a_users_setting_wins_over_the_tuned_layout(tmp_path):
    def tuned(rows):
        return FileLayout(row_group_rows=len(rows) // 2, codec="zstd", dictionary=False)

    open_sink(tmp_path, SESSIONS, SinkSettings(compression="gzip"), tuned).put("a", table(many(10)))
    metadata = pq.read_metadata(*parquet_files(tmp_path))
    closed_by = metadata.row_group(0).column(5)
    assert (metadata.num_row_groups, closed_by.compression) == (2, "GZIP")
    assert not closed_by.has_dictionary_page


@pytest.mark.parametrize("kind", ["parquet", "avro"])
@pytest.mark.parametrize("codec", ["snappy", "zstd", "lz4", "gzip", "none"])
def test_the_same_rows_give_the_same_bytes_in_every_codec(tmp_path, kind, codec):
    results = [{**row, "referrer": f"r{row['start'].second % 5}"} for row in many(200)]
    put(f"{kind}:{tmp_path}", "a", results, compression=codec)
    put(f"{kind}:{tmp_path}", "b", results[::-1], compression=codec)
    first, second = tmp_path.rglob(f"*.{kind}")
    assert first.read_bytes() == second.read_bytes()
    assert by_id(query(tmp_path)) == by_id(table(results * 2))


def test_avro_files_are_plain_records_with_real_times(tmp_path):
    run(f"avro:{tmp_path}", many(5))
    (path,) = tmp_path.rglob("*.avro")
    with path.open("rb") as file:
        assert list(fastavro.reader(file)) == table(many(5)).to_pylist()
    with pytest.raises(StateError, match='format is "avro" there and "parquet" here'):
        run(tmp_path, many(5))


@pytest.mark.parametrize("seed", range(8))
def test_rows_are_sorted_as_python_sorts_them(seed):
    rng = random.Random(seed)
    stems = ["", "a", "1234567", "12345678", "é" * 7, "x" * 300]
    rows = [
        result(
            rng.choice(stems) + "".join(rng.choices("\0ab\x7f😀", k=rng.randint(1, 1 + seed))),
            rng.choice([0, -2e9, rng.uniform(-1e5, 1e5)]),
            ordinal=n,
        )
        for n in range(rng.choice([2, 50, 3000]))
    ]
    found = pa.Table.from_batches(sort_rows(table([rows[0], *rows]).slice(1), 700))
    expected = sorted(rows, key=lambda row: (row["key"].encode(), row["start"], row["id"]))
    assert found["id"].to_pylist() == [row["id"] for row in expected]


@pytest.mark.parametrize("batch_rows", [7, 6000])
def test_s3_files_roll_by_rows_whatever_the_batches(tmp_path, batch_rows):
    rows = batch(many(6000, step=0.1))
    settings = SinkSettings(file_rows=2500)
    with open_output([tmp_path], SESSIONS, settings, input_id="a", mode="new") as output:
        for first in range(0, 6000, batch_rows):
            output.write(rows.slice(first, batch_rows))
        assert parquet_files(tmp_path) == []
    counts = [pq.read_metadata(path).num_rows for path in parquet_files(tmp_path)]
    assert counts == [2500, 2500, 1000]


def test_the_buffer_stays_bounded_when_dates_come_in_any_order():
    rows = batch(result(f"k{n}", n % 30 * DAY) for n in range(300))
    roller, cut = Roller(file_size=3 * rows.nbytes, file_rows=10**6), 0
    for added in range(1, 41):
        cut += sum(len(file) for _, file in roller.add(rows))
        assert added * 300 - cut <= 3 * 300
    assert cut + sum(len(file) for _, file in roller.flush()) == 40 * 300


def test_s3_a_reader_never_sees_a_partial_file_and_a_full_disk_can_be_retried(
    tmp_path, monkeypatch
):
    sink = open_sink(tmp_path, SESSIONS, SETTINGS)

    def full_disk(descriptor):
        assert parquet_files(tmp_path) == []
        if list((tmp_path / "_streamgom/partial").iterdir()):
            raise OSError(errno.ENOSPC, "full")

    with monkeypatch.context() as patch:
        patch.setattr(os, "fsync", full_disk)
        with pytest.raises(UnavailableError, match="No space left"):
            sink.put("a", table(many(10)))
    assert [path.name for path in tmp_path.rglob("*") if path.is_file()] == ["manifest.json"]
    sink.put("a", table(many(10)))
    assert len(in_parquet(tmp_path)) == 10


def test_a_filled_folder_is_refused_unless_the_input_is_the_same(tmp_path):
    run(tmp_path, many(9), file_rows=2)
    run(tmp_path, many(9))
    for other in ("b", None):
        with pytest.raises(StateError, match=r"another input.*--overwrite.*--incremental"):
            run(tmp_path, many(2), input_id=other)
    assert in_parquet(tmp_path) == by_id(table(many(9)))
    for path in parquet_files(tmp_path):
        path.unlink()
    run(tmp_path, many(2), input_id=None)
    with pytest.raises(StateError, match="another input"):
        run(tmp_path, many(2), input_id=None)


def test_overwriting_never_deletes_what_runs_did_not_write(tmp_path):
    ours, theirs = tmp_path / "ours", tmp_path / "theirs"
    put(ours, "r0-1", [result("live")])
    (ours / "README").write_text("mine")
    run(ours, [result("old", DAY)])
    run(ours, [result("new")], input_id="b", mode="overwrite")
    assert {row["key"] for row in in_parquet(ours)} == {"live", "new"}
    assert sorted(path.name for path in ours.iterdir()) == [
        "README",
        "_streamgom",
        "date=2026-01-01",
    ]
    with pytest.raises(StateError, match="a service's results"):
        run(ours, [], mode="overwrite", description=replace(SESSIONS, settings={}))
    theirs.mkdir()
    pq.write_table(table(many(2)), theirs / "input.parquet")
    with pytest.raises(StateError, match=r"not its results, such as input\.parquet"):
        run(theirs, many(1), mode="overwrite")
    assert [path.name for path in theirs.iterdir()] == ["input.parquet"]


def test_a_first_run_that_fails_leaves_no_folder(tmp_path):
    settings = SinkSettings(file_rows=2)
    with (
        pytest.raises(KeyboardInterrupt),
        open_output([tmp_path / "a/b"], SESSIONS, settings, input_id="a", mode="new") as output,
    ):
        output.write(batch(many(10)))
        raise KeyboardInterrupt
    assert list(tmp_path.iterdir()) == []


def test_rejected_records_are_kept_with_their_place_until_their_run_is_replaced(tmp_path):
    with open_output([tmp_path], SESSIONS, SETTINGS, input_id="a", mode="new") as output:
        assert output.rejected_at == []
        output.reject(REJECTS)
    assert output.rejected_at == [f"{tmp_path}/_rejected"]
    (path,) = (tmp_path / "_rejected").iterdir()
    assert json.loads(path.read_text()) == {**REJECTS.to_pylist()[0], "record": '\\xff "x"\n'}
    run(tmp_path, many(1))
    assert not (tmp_path / "_rejected").exists()


def test_going_incremental_after_a_plain_run_doubles_nothing(tmp_path):
    def night(folder, results):
        with incremental(folder) as output:
            output.write(batch(results))
            output.keep(b"", batch([]))
        return len(in_parquet(folder))

    run(tmp_path / "same", many(5), input_id="same")
    assert night(tmp_path / "same", many(5)) == 5
    with pytest.raises(StateError, match="incremental runs"):
        run(tmp_path / "same", many(5), input_id="same")
    run(tmp_path / "other", many(5))
    with pytest.raises(StateError, match="would double"):
        night(tmp_path / "other", many(8))
    assert night(tmp_path / "other", many(3, first=DAY)) == 8


def test_a_kill_at_any_step_of_publishing_to_two_folders_is_made_good(tmp_path, monkeypatch):
    """Each night closes the last one's open result. No operation succeeds after the kill."""

    def night(folders, last):
        with incremental(*folders) as output:
            done = int(output.state or 0)
            output.write(batch(result("a", n * DAY, events=2) for n in range(done, last)))
            output.keep(b"%d" % last, batch([result("a", last * DAY, closed_by="open")]))

    monkeypatch.setattr(os, "fsync", lambda descriptor: None)
    closed = [result("a", n * DAY, events=2) for n in range(4)]
    expected = by_id(table([*closed, result("a", 4 * DAY, closed_by="open")]))
    for kill_at in itertools.count():
        folders = [tmp_path / f"{kill_at}{name}" for name in "ab"]
        night(folders, 1)
        with suppress(Killed), dying(Disk, ["write", "move", "delete", "delete_tree"], kill_at):
            night(folders, 3)
            break
        with suppress(UnavailableError):
            assert len(query(folders[0])) in (2, 4), "the rows of one night or of the next"
        night(folders, 4)
        assert [in_parquet(folder) for folder in folders] == [expected] * 2, kill_at
    assert kill_at > 30


def test_a_destination_that_missed_earlier_incremental_runs_is_refused(tmp_path):
    with incremental(tmp_path / "a") as output:
        output.keep(b"", batch([]))
    with (
        pytest.raises(StateError, match="different incremental runs"),
        incremental(tmp_path / "a", tmp_path / "b"),
    ):
        pass


def test_a_killed_runs_lock_expires_and_a_run_that_lost_its_own_stops(s3, unique, monkeypatch):
    monkeypatch.setattr(lease, "EXPIRE_SECONDS", 0.2)
    monkeypatch.setattr(lease, "RENEW_SECONDS", 3600)
    bucket = s3.bucket(unique)
    with pytest.raises(StateError, match="took over"), incremental(bucket) as frozen:
        frozen.keep(b"", batch([result("frozen")]))
        monkeypatch.setattr(lease, "RENEW_SECONDS", 0.1)
        run(bucket, [result("later")])
    assert query(bucket)["key"].to_pylist() == ["later"]
    assert open_store(bucket, SETTINGS).volume.read("_streamgom/lock") is None


def test_a_missing_bucket_is_named(s3, unique):
    with pytest.raises(ConfigError, match="no such bucket"):
        run(f"s3://{unique}/out", many(1))


def test_unusable_places_and_damaged_files_are_explained(tmp_path):
    (tmp_path / "file").touch()
    with pytest.raises(ConfigError, match="a file; name a folder"):
        run(tmp_path / "file", many(1))
    with pytest.raises(ConfigError, match="is, or is inside"):
        run([tmp_path / "a", f"avro:{tmp_path}/a/../a/b"], many(1))
    run(tmp_path / "out", many(50))
    (path,) = parquet_files(tmp_path)
    data = bytearray(path.read_bytes())
    data[200] ^= 1
    for damaged in (data, data[:300], b""):
        path.write_bytes(damaged)
        with pytest.raises(StateError, match=rf"{path.name} cannot be read"):
            query(tmp_path / "out")
    manifest = tmp_path / "out/_streamgom/manifest.json"
    manifest.write_text(manifest.read_text().replace('"version": 1', '"version": 2'))
    with pytest.raises(StateError, match=r"has format version 2.*upgrade"):
        query(tmp_path / "out")
    manifest.write_text("[")
    with pytest.raises(StateError, match="is damaged"):
        query(tmp_path / "out")
