"""`erase` with no service."""

import io
import shutil
from datetime import UTC, datetime
from pathlib import Path

import fastavro
import orjson
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq
import pytest

import streamgom
from streamgom import ConfigError
from streamgom.config.input import SECRET_VARIABLE
from streamgom.config.sink import SinkSettings
from streamgom.correct import erasing
from streamgom.kafka.writer import MAX_VALUE_BYTES
from streamgom.model.arrays import strings
from streamgom.model.erasures import Erasures
from streamgom.model.events import BEFORE_ALL
from streamgom.sink.destinations import open_store
from streamgom.sink.files.folder import Folder
from tests import captures
from tests.correct.traffic import DAY, INPUT, assert_holds, results_of, stored, visits, write
from tests.servers.commands import run_streamgom, write_config

KEY = "visitor-0003"


def files_with(folder, key):
    """Files of results are compressed, so their values are looked at too."""

    def text_of(path):
        data = path.read_bytes()
        if path.suffix == ".parquet":
            data += repr(pq.ParquetFile(path).read().to_pylist()).encode()
        elif path.suffix == ".avro":
            data += repr(list(fastavro.reader(io.BytesIO(data)))).encode()
        return data

    return [path for path in folder.rglob("*") if path.is_file() and key.encode() in text_of(path)]


def without(rows, *keys):
    return rows.filter(pc.invert(pc.is_in(rows["key"], pa.array(keys))))


def test_a_key_goes_and_no_rebuild_brings_it_back(store, tmp_path):
    config, everything = (
        {"input": INPUT, "sink": {"to": store}},
        results_of(visits(0, DAY), tmp_path),
    )
    streamgom.run(config, tmp_path / "all.jsonl")
    rest = without(everything, KEY)
    assert streamgom.erase(config, KEY, dry_run=True).removed == len(everything) - len(rest) > 0
    assert_holds(store, everything)

    erased = streamgom.erase(config, [KEY, "nobody"])
    assert erased.removed == len(everything) - len(rest)
    assert "no stored result has the key 'nobody'" in erased.warnings[0]
    assert "cannot reach the input files" in erased.warnings[-1]
    assert_holds(store, rest)
    corrected = streamgom.rebuild(config, tmp_path / "all.jsonl", since="earliest")
    assert corrected == streamgom.Corrected(0, 0, 0, len(rest))


def test_a_stored_erasure_is_honoured(tmp_path):
    """In the sample, the first of the two keys was erased."""
    out = shutil.copytree(Path(__file__).parents[1] / "stored" / "erased-v1", tmp_path / "out")
    file = write(tmp_path / "1.jsonl", [(KEY, 0), ("other", 0), ("other", 1)])
    streamgom.rebuild({"input": INPUT, "sink": {"to": str(out)}}, file, since="earliest")
    assert stored(out).select(["key", "events"]).to_pylist() == [{"key": "other", "events": 2}]


def test_a_result_that_begins_while_the_key_is_being_erased_stays(store, tmp_path, monkeypatch):
    config, later = {"input": INPUT, "sink": {"to": store}}, []
    streamgom.run(config, write(tmp_path / "1.jsonl", [(KEY, 0)]))

    def serve(*_):
        event = {"client": KEY, "time": datetime.now(UTC).isoformat()}
        (tmp_path / "2.jsonl").write_bytes(orjson.dumps(event))
        later.append(streamgom.compute({"input": INPUT}, tmp_path / "2.jsonl"))
        with open_store(store, SinkSettings()) as held:
            held.sink(held.describe()).put("part-1-0-0-0", later[0])
        return []

    monkeypatch.setattr(erasing, "_notify_the_service", serve)
    assert streamgom.erase(config, KEY).removed == 1
    assert_holds(store, later[0])


@pytest.mark.parametrize("kind", ["", "avro:"])
def test_its_bytes_are_in_no_file(tmp_path, kind):
    log = write(tmp_path / "log.jsonl", visits(0, DAY))
    with log.open("a") as file:
        file.write(f'{{"client":"{KEY}","time":"never"}}\n{{"client":"other","time":"never"}}\n')
    home = tmp_path / "stores"
    sink = {"to": f"{kind}{home / 'out'}", "events_to": str(home / "events")}
    streamgom.run({"input": INPUT, "sink": sink}, log)
    assert {path.parent.name for path in files_with(home, KEY)} == {"date=2026-01-01", "_rejected"}
    streamgom.erase({"input": INPUT, "sink": sink}, KEY)
    assert files_with(home, KEY) == []
    assert files_with(home / "out" / "_rejected", "other")


def test_an_incremental_run_forgets_it_and_counts_its_later_events(tmp_path):
    out, log, events = tmp_path / "out", tmp_path / "log.jsonl", [*visits(0, DAY), (KEY, DAY)]
    config = {"input": INPUT, "sink": {"to": str(out)}, "repair": {"within": "3d"}}
    streamgom.run(config, write(log, events), incremental=True)
    streamgom.erase(out, KEY)
    assert files_with(out, KEY) == []

    late = write(tmp_path / "late.jsonl", [(KEY, 1000), ("other", 1000)])
    after_the_erasure = (KEY, 100 * 365 * DAY)
    streamgom.run(config, [write(log, [*events, after_the_erasure]), late], incremental=True)
    rows = stored(out).filter(pc.field("key") == KEY).to_pylist()
    assert [(row["start"].year, row["events"]) for row in rows] == [(2125, 1)]


def test_hashed_keys_are_given_in_the_clear_or_hashed(tmp_path, monkeypatch):
    monkeypatch.setenv(SECRET_VARIABLE, "s" * 32)
    out = tmp_path / "out"
    config = {"input": INPUT | {"hash_keys": True}, "sink": {"to": str(out)}}
    streamgom.run(config, write(tmp_path / "log.jsonl", [(key, n) for n, key in enumerate("abcd")]))
    hashes = stored(out).sort_by("start")["key"].to_pylist()
    assert streamgom.erase(config, "a").removed == streamgom.erase(out, "b").removed == 1

    monkeypatch.setenv(SECRET_VARIABLE, "t" * 32)
    with pytest.raises(ConfigError, match="another secret"):
        streamgom.erase(out, "c")
    monkeypatch.delenv(SECRET_VARIABLE)
    with pytest.raises(ConfigError, match="needs a secret"):
        streamgom.erase(out, "c")
    assert streamgom.erase(out, hashes[2].upper()).removed == 1
    assert stored(out)["key"].to_pylist() == hashes[3:]


def test_it_says_which_results_in_a_topic_get_no_null(tmp_path, kafka, unique):
    out, topic = str(tmp_path / "out"), f"kafka://{kafka.brokers}/{unique}"
    streamgom.run({"input": INPUT, "sink": {"to": out}}, write(tmp_path / "1.jsonl", [(KEY, 0)]))
    for places, told in (([out, topic], "held back for a file"), ([topic], "which get no null")):
        erased = streamgom.erase({"input": INPUT, "sink": {"to": places}}, KEY, dry_run=True)
        assert told in erased.warnings[-1]


def test_a_flow_is_named_by_its_community_id(tmp_path):
    capture = captures.write_capture(tmp_path / "1.pcap", captures.traffic(20))
    config = {"job": {"kind": "flows"}, "sink": {"to": str(tmp_path / "out")}}
    streamgom.run(config, capture)
    flows = streamgom.flows(capture)
    assert streamgom.erase(tmp_path / "out", flows["key"][0].as_py()).removed
    streamgom.rebuild(config, capture, since="earliest")
    assert_holds(tmp_path / "out", without(flows, flows["key"][0].as_py()))


def test_many_keys_cost_no_more_passes_than_one(tmp_path, monkeypatch):
    out, events = tmp_path / "out", [(f"visitor-{n}", n * 10) for n in range(12_001)]
    streamgom.run({"input": INPUT, "sink": {"to": str(out)}}, write(tmp_path / "1.jsonl", events))
    passes, read = [], Folder.read
    monkeypatch.setattr(Folder, "read", lambda *arguments: passes.append(1) or read(*arguments))
    assert streamgom.erase(out, [key for key, _ in events[1:]]).removed == 12_000
    assert len(passes) == 1
    assert stored(out)["key"].to_pylist() == ["visitor-0"]


def test_the_command_reads_keys_as_people_save_them(tmp_path):
    config = write_config(tmp_path / "web.toml", input=INPUT, sink={"to": tmp_path / "out"})
    streamgom.run(config, write(tmp_path / "1.jsonl", [(key, 0) for key in ("a", "é", "c d", "e")]))
    (tmp_path / "keys.txt").write_bytes("\ufeffé\r\n\r\n c d \r\n".encode())
    done = run_streamgom(
        "erase", config, "--key", "a", "--keys-from", tmp_path / "keys.txt", "--json"
    )
    assert orjson.loads(done.stdout) == {"added": 0, "changed": 0, "removed": 3, "unchanged": 0}
    assert "name a key" in run_streamgom("erase", config, exit_code=2).stderr


def test_erasures_know_each_keys_latest_time_and_no_other_key():
    keys = strings([f"key-{n}" for n in range(50_000)])
    first, second = Erasures.of(keys[:3], 10, b"1" * 16), Erasures.of(keys[2:4], 20, b"2" * 16)
    both = Erasures.from_bytes((second | first | Erasures.of(keys[:1], 5, b"1" * 16)).to_bytes())
    assert both.times(keys).tolist() == [10, 10, 20, 20] + [BEFORE_ALL] * 49_996
    assert (both.latest, both - first) == (20, second)
    assert b"key-" not in both.to_bytes()


def test_any_number_of_erasures_is_cut_into_records_that_fit_in_kafka():
    erasures = Erasures.of(strings([f"key-{n}" for n in range(25_000)]), 2**60, b"1" * 16)
    stored = [record.to_bytes() for record in erasures.records()]
    assert max(map(len, stored)) < MAX_VALUE_BYTES
    assert Erasures.union(map(Erasures.from_bytes, stored)) == erasures
