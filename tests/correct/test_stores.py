"""`rebuild` and `erase` through kills, in stores that the cost model chose, and in a release's."""

import shutil
from itertools import count

import pytest

import streamgom
from streamgom.queries.reading import read
from streamgom.sink.files.volume import Disk
from tests.correct.test_erase import KEY, files_with, without
from tests.correct.traffic import DAY, INPUT, assert_holds, results_of, visits, write
from tests.embedded.test_late import Killed, killed_at
from tests.servers.commands import write_config

EVENTS = visits(DAY - 20_000, DAY + 20_000, count=120)


@pytest.mark.parametrize("command", ["rebuild", "erase"])
def test_it_may_be_killed_and_run_again(tmp_path, command):
    home, expected = tmp_path / "stores", results_of(EVENTS, tmp_path)
    config = {"input": INPUT, "sink": {"to": str(home / "out"), "events_to": str(home / "events")}}
    streamgom.run(config, write(tmp_path / "some.jsonl", EVENTS[::2]))

    def run():
        if command == "erase":
            streamgom.erase(config, KEY)
        assert not streamgom.rebuild(config, tmp_path / "all.jsonl", since="earliest").warnings

    if command == "erase":
        streamgom.rebuild(config, tmp_path / "all.jsonl", since="earliest")
        expected = without(expected, KEY)
    before = home.rename(tmp_path / "before")
    for step in count(1, 3):
        shutil.copytree(before, home)
        try:
            with killed_at(step, Disk, ["write", "move", "delete"]):
                run()
            break
        except Killed:
            run()
        assert_holds(home / "out", expected)
        assert sum(map(len, read(home / "events"))) == sum(expected["events"].to_pylist())
        assert command != "erase" or not files_with(home, KEY)
        shutil.rmtree(home)
    assert step > 10


def test_stores_that_the_cost_model_chose(tmp_path):
    home, expected = tmp_path / "stores", results_of(EVENTS, tmp_path)
    sink = {"choose": [str(home / "parquet"), f"avro:{home / 'avro'}"]}
    for store, some in (("parquet", EVENTS[:40:2]), ("avro", EVENTS[80::2])):
        path = write_config(
            tmp_path / "web.toml", input=INPUT, sink=sink, workload={"store": store}
        )
        streamgom.rebuild(path, write(tmp_path / f"{store}.jsonl", some), since="earliest")
    assert all(any(home.rglob(f"*.{kind}")) for kind in ("parquet", "avro"))

    streamgom.rebuild(path, tmp_path / "all.jsonl", since="earliest")
    assert_holds(path, expected)
    streamgom.erase(path, KEY)
    assert_holds(path, without(expected, KEY))
    assert files_with(home, KEY) == []


def test_an_incremental_run_in_the_second_store_of_a_choice_forgets_a_key(tmp_path):
    home, log = tmp_path / "stores", write(tmp_path / "log.jsonl", [*EVENTS, (KEY, 2 * DAY)])
    sink = {"choose": [str(home / "parquet"), f"avro:{home / 'avro'}"]}
    path = write_config(tmp_path / "web.toml", input=INPUT, sink=sink, workload={"store": "avro"})
    streamgom.run(path, log, incremental=True)
    streamgom.erase(path, KEY)
    assert files_with(home, KEY) == []
    streamgom.run(path, log, overwrite=True)
    assert files_with(home, KEY) == []


def test_rows_that_the_release_wrote(tmp_path, new_table, released):
    places = [str(tmp_path / "parquet"), f"avro:{tmp_path / 'avro'}", new_table]
    path = write_config(tmp_path / "web.toml", input=INPUT, sink={"to": places})
    released.run("run", path, write(tmp_path / "some.jsonl", EVENTS[::2]))
    expected = results_of(EVENTS, tmp_path)
    corrected = streamgom.rebuild(path, tmp_path / "all.jsonl", since="earliest")
    assert min(corrected.added, corrected.changed, corrected.removed, corrected.unchanged)
    streamgom.erase(path, KEY)
    for address in places:
        assert_holds(address, without(expected, KEY))
