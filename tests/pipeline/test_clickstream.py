"""The example of a clickstream gives the same sessions and labelled events however it is run."""

import tomllib
from collections import Counter
from pathlib import Path

import pytest

import streamgom
from examples import clicks
from examples.visits import generate
from tests.servers.commands import run_streamgom

EXAMPLE = (Path(clicks.__file__).parent / "clickstream.toml").read_text()


def config_in(folder, text=EXAMPLE):
    folder.mkdir()
    (folder / "shop.toml").write_text(text.replace('"shop/', f'"{folder}/'))
    return folder / "shop.toml"


def stored(folder):
    return [streamgom.query(folder / name).sort_by("id") for name in ("sessions", "events")]


@pytest.fixture(scope="module")
def sample(tmp_path_factory):
    """The input, and what one run on it stores."""
    folder = tmp_path_factory.mktemp("clicks")
    file = clicks.write(folder / "clicks.jsonl", generate(4000), retried=0.02)
    summary = streamgom.run(config_in(folder / "out"), file)
    assert summary.filtered and not summary.warnings
    return file, stored(folder / "out")


def test_each_event_is_stored_once_with_its_session(sample):
    _, (sessions, events) = sample
    sizes = dict(zip(*sessions.select(["id", "events"]).to_pydict().values(), strict=True))
    assert len(events) == 4000
    assert Counter(events["session_id"].to_pylist()) == sizes
    assert set(sessions["reached"].to_pylist()) == {0, 1, 2, 3}
    assert set(sessions["campaign"].to_pylist()) == {None, "news", "spring sale"}


def test_events_go_to_avro_too_and_a_second_run_doubles_none(sample, tmp_path):
    file, (_, events) = sample
    config = config_in(tmp_path / "out", EXAMPLE.replace('"shop/events', f'"avro:{tmp_path}/avro'))
    for _ in range(2):
        streamgom.run(config, file)
    assert any(tmp_path.glob("avro/date=*/*.avro"))
    assert streamgom.query(tmp_path / "avro").sort_by("id") == events


def test_incremental_runs_on_a_growing_file(sample, tmp_path):
    file, expected = sample
    lines, config = file.read_bytes().splitlines(keepends=True), config_in(tmp_path / "out")
    # One run ends between an event and its retry.
    retry = next(n for n in range(1000, len(lines)) if lines[n] == lines[n - 1])
    for stop in (retry, 3000, 3000, len(lines)):
        (tmp_path / "clicks.jsonl").write_bytes(b"".join(lines[:stop]))
        streamgom.run(config, tmp_path / "clicks.jsonl", incremental=True)
    sessions, events = stored(tmp_path / "out")
    assert events == expected[1]
    # The last sessions are still open.
    assert sessions.drop_columns("closed_by") == expected[0].drop_columns("closed_by")


def test_through_kafka(sample, kafka, spawn, tmp_path, unique):
    file, expected = sample
    example, text = tomllib.loads(EXAMPLE), EXAMPLE
    for old, new in [
        (example["name"], unique),
        (example["kafka"]["topic"], f"{unique}-input"),
        (example["kafka"]["brokers"], kafka.brokers),
    ]:
        text = text.replace(f'"{old}"', f'"{new}"')
    config = config_in(tmp_path / "out", f"{text}\n[service]\nreducers = 2\n")
    service = spawn("serve", config)
    run_streamgom("replay", config, file, "--end")

    def is_whole():
        return all(
            map(lambda found, rows: len(found) >= len(rows), stored(config.parent), expected)
        )

    service.wait_until(lambda: any(config.parent.glob("events/date=*/*")) and is_whole(), "results")
    assert service.stop() == 0
    assert stored(config.parent) == expected
