"""Incremental runs end up with the rows of one run over everything that they saw."""

import json
import random
import shutil
from pathlib import Path

import pyarrow as pa
import pytest

from streamgom.config import parse_config
from streamgom.embedded.incremental import run_incremental
from streamgom.embedded.runner import Watcher, run
from streamgom.errors import InputError, StateError
from tests.replay.logs import JSON, append, compress, line, lines, write
from tests.servers.commands import run_streamgom
from tests.service.deployment import Differences, parquet_rows

STORED = Path(__file__).parents[1] / "stored" / "incremental-v1"


def config_for(folder, job=None, **run):
    return parse_config({"input": JSON, "job": job or {}, "sink": {"to": str(folder)}, "run": run})


def assert_rows_of_one_run(folder, log, job=None):
    whole = folder.with_name("whole")
    run(
        config_for(whole, job), [write(folder.with_name("whole.log"), "".join(log))], overwrite=True
    )
    assert Differences.between(parquet_rows(whole), parquet_rows(folder)) == Differences()


def traffic(seed, count=3000):
    """Some days of visits, a few seconds out of order. No two events share a time."""
    rng = random.Random(seed)
    seconds = sorted(rng.sample(range(300_000), count), key=lambda s: s + rng.randint(0, 30))
    return [line(s, f"c{rng.randrange(25)}", path=f"/{s}", amount=s % 97) for s in seconds]


def test_a_log_fed_in_thirds_with_the_oldest_rotated_away_gives_the_whole_logs_rows(tmp_path):
    log, logs, out = traffic(0), tmp_path / "logs", tmp_path / "out"

    def nightly():
        return run_incremental(config_for(out), [logs]).read

    current = write(logs / "access.log", "".join(log[:900]))
    assert nightly() == 900
    append(current, "".join(log[900:1000]))
    oldest = compress(current, "access.log.1.gz")
    write(current, "".join(log[1000:2000]))
    assert nightly() == 1100
    oldest.unlink()
    compress(current, "access.log.1.gz")
    write(current, "".join(log[2000:]))
    flags = ["--key", "client", "--time", "time", "--incremental", "--json", "--to", out]
    assert json.loads(run_streamgom("sessions", logs, *flags).stdout)["read"] == 1000
    assert nightly() == 0
    assert_rows_of_one_run(out, log)


@pytest.mark.parametrize(
    "job",
    [
        {},
        {"gap": "2h", "max_duration": "5h", "collect": "path"},
        {"kind": "statements", "amount": "amount", "period": "day"},
    ],
)
def test_after_every_run_on_a_growing_file_the_rows_are_those_of_one_run(tmp_path, job):
    log, rng, out = traffic(1), random.Random(1), tmp_path / "out"
    text, path = "".join(log), tmp_path / "access.log"
    for cut in [*sorted(rng.sample(range(1000, len(text)), 5)), len(text)]:
        write(path, text[:cut])
        config = config_for(out, job, threads=rng.randint(1, 4), memory=rng.choice(["1MiB", "1GB"]))
        summary = run_incremental(config, [path])
        assert bool(summary.warnings) == (text[cut - 1] != "\n")
        assert_rows_of_one_run(out, log[: text.count("\n", 0, cut)], job)


def test_data_among_open_results_is_taken_and_data_among_closed_ones_refused(tmp_path):
    out, log = tmp_path / "out", [line(s) for s in [0, 10, *range(9000, 9020)]]
    config = config_for(out)
    run_incremental(config, [write(tmp_path / "a", "".join(log))])
    run_incremental(config, [write(tmp_path / "slow host", line(8000))])
    assert_rows_of_one_run(out, [*log, line(8000)])
    with pytest.raises(
        StateError, match=r"old has a new event at 2026-01-01T00:00:20Z.*--overwrite"
    ):
        run_incremental(config, [write(tmp_path / "old", line(20))])
    assert_rows_of_one_run(out, [*log, line(8000)])
    run_incremental(config, [tmp_path / "a", tmp_path / "old"], overwrite=True)
    assert_rows_of_one_run(out, [*log, line(20)])


def test_stamps_far_ahead_do_not_shut_out_the_next_run(tmp_path):
    log = [line(10**8 + s if s % 20 == 0 else s) for s in range(1, 400)]
    for name, part in [("a", log[:300]), ("b", log[300:])]:
        run_incremental(config_for(tmp_path / "out"), [write(tmp_path / name, "".join(part))])
    assert_rows_of_one_run(tmp_path / "out", log)


def test_a_rejected_line_is_reported_once_with_its_line_in_the_file(tmp_path):
    config, log = config_for(tmp_path / "out"), write(tmp_path / "log", lines(range(5)))
    run_incremental(config, [log])
    append(log, "\nbroken\n")
    assert f"{log}:7:" in run_incremental(config, [log]).first_reject
    assert run_incremental(config, [log]).read == 0


def test_an_overlapping_run_is_locked_out(tmp_path):
    config, log = config_for(tmp_path / "out"), write(tmp_path / "log", lines(range(5)))

    class Overlapping(Watcher):
        def opened(self, files):
            with pytest.raises(StateError, match="another run"):
                run_incremental(config, [log])

    assert run_incremental(config, [log], watcher=Overlapping()).events == 5


def test_a_table_in_memory_is_refused(tmp_path):
    with pytest.raises(InputError, match="give it files"):
        run_incremental(config_for(tmp_path), [pa.table({"client": ["a"], "time": [1]})])


def test_a_run_goes_on_from_the_state_that_the_first_release_kept(tmp_path):
    out = shutil.copytree(STORED, tmp_path / "out")
    log = [line(second) for second in range(0, 30_000, 1000)]
    assert run_incremental(config_for(out), [write(tmp_path / "log", "".join(log))]).read == 10
    assert_rows_of_one_run(out, log)
