import gzip
import json
import random

import orjson
import pyarrow as pa
import pytest

import streamgom
from streamgom.config import parse_config
from streamgom.embedded import merging, runner
from streamgom.embedded.budget import Budget
from streamgom.embedded.buffer import SegmentBuffer
from tests import reference
from tests.reference import SECOND, rows_of

EPOCH = 1_700_000_000
JSON = {"key": "user", "time": "ts"}


def write_events(path, events):
    lines = [
        {"user": event["key"], "ts": event["time"] // SECOND}
        | {name: event[name] for name in ("path", "status", "bytes", "seq") if name in event}
        for event in events
    ]
    data = b"".join(orjson.dumps(line) + b"\n" for line in lines)
    path.write_bytes(gzip.compress(data) if path.suffix == ".gz" else data)
    return path


def at(key, seconds, **fields):
    return {"key": key, "time": (EPOCH + seconds) * SECOND, **fields}


def random_files(rng):
    """Each file opens with an event that fixes its rank among the files."""
    arrangement = rng.choice(["ordered", "jittered", "shuffled", "by key", "one time"])
    files = []
    for source in range(rng.randint(1, 4)):
        clock, events = 100, []
        for number in range(rng.choice([5, 300, 1500])):
            clock += 0 if arrangement == "one time" else rng.choice([0, 0, 1, 4])
            jitter = rng.randrange(30) if arrangement == "jittered" else 0
            fields = {"path": f"/{source}/{number}", "status": rng.choice([200, 404])}
            fields |= {"bytes": number, "seq": rng.randrange(12)}
            events.append(at(f"u{int(rng.paretovariate(0.5)) % 80}", clock - jitter, **fields))
        if arrangement == "shuffled":
            rng.shuffle(events)
        if arrangement == "by key":
            events.sort(key=lambda event: event["key"])
        events.insert(0, at("first", source, path="/", status=200, bytes=0, seq=0))
        files.append([e | {"source": source, "position": n} for n, e in enumerate(events)])
    return files


@pytest.mark.parametrize("seed", range(40))
def test_any_blocks_threads_memory_and_disorder_give_the_reference(seed, tmp_path, monkeypatch):
    rng = random.Random(seed)
    files = random_files(rng)
    paths = [
        write_events(tmp_path / f"{rng.random()}{rng.choice(['.jsonl', '.gz'])}", events)
        for events in files
    ]
    rng.shuffle(paths)
    # Far below the least that a user may set, so that a few events spill and fill many slices.
    budget = Budget(rng.choice([150_000, 600_000, 1 << 30]), rng.randint(1, 4))
    monkeypatch.setattr(Budget, "of", lambda _: budget)
    monkeypatch.setattr(merging, "LEAST_SHARE_BYTES", 1)
    gap, longest, by_field = rng.choice([3, 60]), rng.choice([None, None, 50]), rng.random() < 0.3

    results = streamgom.sessions(
        paths, gap=f"{gap}s", max_duration=longest, order="seq" if by_field else None, **JSON
    )

    events = [e | {"order": bytes([e["seq"] * by_field])} for file in files for e in file]
    assert rows_of(results) == reference.sessions(
        events, gap * SECOND, longest and longest * SECOND
    )


@pytest.mark.parametrize("arrangement", ["ordered", "shuffled", "one time"])
def test_events_beyond_the_budget_wait_on_disk(arrangement, tmp_path, monkeypatch):
    events = [at(f"u{n % 3000}", 0 if arrangement == "one time" else n) for n in range(60_000)]
    if arrangement == "shuffled":
        random.Random(0).shuffle(events)
    path, held, spilled = write_events(tmp_path / "events.jsonl", events), [], []
    advance, close = runner.Merger.advance, SegmentBuffer.close

    def measuring_advance(merger, watermark):
        held.append(merger.pending_events)
        return advance(merger, watermark)

    monkeypatch.setattr(runner.Merger, "advance", measuring_advance)
    monkeypatch.setattr(
        SegmentBuffer, "close", lambda s: (spilled.append(s.spilled_bytes), close(s))
    )
    spill = tmp_path / "spill"
    spill.mkdir()
    results = streamgom.sessions(
        path, max_duration="100d", memory="2MiB", threads=2, spill=spill, **JSON
    )

    assert sum(results["events"].to_pylist()) == len(events)
    assert spilled[0] > 1 << 20
    assert max(held) < len(events) / 10
    assert list(spill.iterdir()) == []


def test_a_missing_spill_folder_is_refused_before_it_is_needed(tmp_path):
    path = write_events(tmp_path / "events.jsonl", [at("A", 0)])
    with pytest.raises(streamgom.UnavailableError, match="--spill"):
        streamgom.sessions(path, spill=tmp_path / "missing", **JSON)


@pytest.mark.parametrize("step", [1, -1])
def test_t7_an_event_in_another_file_joins_two_sessions(step, tmp_path):
    paths = [
        write_events(tmp_path / "a.jsonl", [at("A", 0), at("A", 3000)]),
        write_events(tmp_path / "b.jsonl", [at("A", 1500)]),
    ]
    assert streamgom.sessions(paths[::step], **JSON)["events"].to_pylist() == [3]


def test_rejects_have_their_line_in_the_file_whatever_the_blocks(tmp_path, monkeypatch):
    lines = [json.dumps({"user": "A", "ts": EPOCH + n}) for n in range(400)]
    lines[0], lines[150], lines[151], lines[399] = "{broken", "", '{"user": "A"}', "[1]"
    path = tmp_path / "events.jsonl"
    path.write_text("\n".join(lines))
    monkeypatch.setattr(Budget, "block_bytes", 1000)
    output, rejects = runner.Discard(), []
    output.reject = rejects.append

    summary = runner.run(parse_config({"input": JSON}), [path], output)

    assert (summary.read, summary.events, summary.rejected, summary.results) == (399, 396, 3, 1)
    kept = pa.Table.from_batches(rejects).to_pylist()
    assert [(row["file"], row["line"], row["record"].decode()) for row in kept] == [
        (str(path), number + 1, lines[number]) for number in (0, 151, 399)
    ]


def test_dictionary_columns_give_the_same_rows_as_plain_ones():
    plain = pa.table(
        {
            "user": ["b", "a", "b", "c", "a"],
            "ts": [EPOCH + seconds for seconds in (0, 1, 2, 3, 9000)],
            "path": ["/1", None, "/2", "/1", "/3"],
        }
    )
    encoded = plain.set_column(0, "user", plain["user"].dictionary_encode())
    encoded = encoded.set_column(2, "path", plain["path"].dictionary_encode())
    for options in ({}, {"collect": "path"}):
        expected = streamgom.sessions(plain[1:], **JSON, **options)
        assert len(expected) == 4
        assert streamgom.sessions(encoded[1:], **JSON, **options) == expected
