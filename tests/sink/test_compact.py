import itertools
import os
from contextlib import closing, suppress

import pytest

from streamgom.config import parse_config
from streamgom.config.sink import SinkSettings
from streamgom.errors import InputError, UnavailableError
from streamgom.queries.compacting import compact_source
from streamgom.queries.querying import query
from streamgom.sink.destinations import open_sink
from streamgom.sink.files.folder import Folder
from streamgom.sink.files.volume import Disk
from streamgom.sink.output import open_output
from tests.sink.results import (
    DAY,
    SESSIONS,
    Killed,
    batch,
    by_id,
    dying,
    in_parquet,
    many,
    parquet_files,
    put,
    result,
    run,
    table,
)
from tests.sink.test_corrections import holds, replace

RESULTS = many(60, step=DAY / 30)


def serve(destination, puts=6):
    with closing(open_sink(destination, SESSIONS, SinkSettings())) as sink:
        for number in range(puts):
            sink.put(f"part-{number}", table(RESULTS[number::puts]))


def counts(source):
    return [(done.files_before, done.files_after) for done in compact_source(source).values()]


@pytest.mark.parametrize("kind", ["parquet", "avro", "s3"])
def test_a_day_becomes_one_file_and_a_restarted_reducer_adds_none(kind, request, tmp_path, unique):
    folder = request.getfixturevalue("s3").bucket(unique) if kind == "s3" else f"{kind}:{tmp_path}"
    serve(folder)
    assert counts(folder) == [(12, 2)]
    replace(folder, RESULTS[:1], [])
    serve(folder)
    assert holds(folder, RESULTS[1:])
    put(folder, "part-new", [result("new")])
    assert counts(folder) == [(3, 2)]
    serve(folder)
    assert counts(folder) == [(2, 2)]
    assert holds(folder, [*RESULTS[1:], result("new")])


def test_merged_files_keep_to_the_limits_and_are_not_merged_again(tmp_path):
    serve(tmp_path, puts=10)
    config = parse_config({"sink": {"to": str(tmp_path), "file_rows": 13}})
    assert counts(config) == [(20, 6)]
    files = parquet_files(tmp_path)
    assert counts(config) == [(6, 6)]
    assert (parquet_files(tmp_path), in_parquet(tmp_path)) == (files, by_id(table(RESULTS)))


def test_runs_still_know_their_own_rows_and_open_ones(tmp_path):
    def night(number):
        with open_output([tmp_path], SESSIONS, SinkSettings(), input_id=None, mode="append") as out:
            out.write(batch([result("run", number)]))
            out.keep(b"", batch([result("run", number + 1, closed_by="open")]))

    serve(tmp_path)
    for number in range(3):
        night(number)
    assert counts(tmp_path) == [(16, 5)]
    night(3)
    nights = [*(result("run", number) for number in range(4)), result("run", 4, closed_by="open")]
    assert holds(tmp_path, RESULTS + nights)
    run(tmp_path, [result("other")], mode="overwrite")
    assert holds(tmp_path, [*RESULTS, result("other")])


def test_a_kill_at_any_step_loses_and_doubles_nothing(tmp_path, monkeypatch):
    monkeypatch.setattr(os, "fsync", lambda descriptor: None)
    for kill_at in itertools.count():
        folder = tmp_path / str(kill_at)
        serve(folder, puts=2)
        with suppress(Killed), dying(Disk, ["write", "move", "delete", "delete_tree"], kill_at):
            compact_source(folder)
            break
        serve(folder, puts=2)
        with suppress(UnavailableError):
            assert holds(folder, RESULTS), kill_at
        compact_source(folder)
        assert (len(parquet_files(folder)), in_parquet(folder)) == (2, by_id(table(RESULTS)))
    assert kill_at > 20


def test_a_put_and_a_read_that_overlap_a_merge_double_nothing(tmp_path, monkeypatch):
    def compacting_before(method):
        original = getattr(Folder, method)

        def held_up(*arguments):
            monkeypatch.setattr(Folder, method, original)
            compact_source(tmp_path)
            return original(*arguments)

        monkeypatch.setattr(Folder, method, held_up)

    serve(tmp_path)
    compacting_before("create_file")
    serve(tmp_path)
    assert (len(parquet_files(tmp_path)), in_parquet(tmp_path)) == (2, by_id(table(RESULTS)))
    put(tmp_path, "part-new", [result("new")])
    compacting_before("files")
    with pytest.raises(UnavailableError, match="read again"):
        query(tmp_path)


def test_a_folder_with_no_results_is_named(tmp_path):
    with pytest.raises(InputError, match="no results were written here"):
        compact_source(tmp_path)
