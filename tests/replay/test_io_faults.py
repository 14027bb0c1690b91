"""While files are watched, an I/O fault is waited for, and only bad content is passed over."""

import asyncio
import errno
import time
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from streamgom.problems import PROBLEMS, Kind
from streamgom.replay.dispatch import open_dispatch
from streamgom.replay.leader import Leader
from streamgom.service.metrics import ReplayMetrics
from streamgom.sources.faults import ReadError
from tests.deploy.drops import upload
from tests.replay.logs import EPOCH, append, line, lines, seconds_taken, send, write
from tests.replay.test_catalog import Looker
from tests.servers.relay import relaying


def reported(kind):
    return " ".join(each.message for each in PROBLEMS.current() if each.kind == kind)


def test_an_object_that_fails_for_an_hour_is_waited_for_and_a_bad_one_passed_over(
    deployment, tmp_path, s3, unique, monkeypatch
):
    bucket = s3.bucket(unique)
    logs = {"early.gz": lines(range(20)), "late.gz": lines(range(9000, 9020)), "bad": "no JSON\n"}
    upload([write(tmp_path / name, text) for name, text in logs.items()], s3, bucket)
    deployment.configure(ingest={"files": [bucket, f"{bucket}/typo"], "schedule": "0 3 1 1 *"})

    async def lead(relay):
        async with open_dispatch(deployment.config) as dispatch:
            leader, now = Leader(dispatch, lambda: None, ReplayMetrics()), time.time()
            for seconds in (0, 0.5, 60, 3600):
                await leader.take_turn(now + seconds)
            assert (await dispatch.ledger.read()).epoch is None
            assert f"{bucket}/early.gz" in reported(Kind.UNAVAILABLE)
            relay.denies = lambda request: False
            for seconds in (3700, 3701):
                await leader.take_turn(now + seconds)
            assert (await dispatch.ledger.read()).epoch.records == 40

    with relaying(s3.endpoint) as relay:
        monkeypatch.setenv("AWS_ENDPOINT_URL", relay.endpoint)
        relay.denies = lambda request: request.endswith("/early.gz")
        asyncio.run(lead(relay))
        send(deployment)
    assert f"{bucket}/bad: passed over" in reported(Kind.FILES_REFUSED)
    assert f"{bucket}/typo: no files found" in reported(Kind.FILES_REFUSED)
    assert seconds_taken(deployment) == [*range(20), *range(9000, 9020)]


def fail_to_open(monkeypatch, name):
    real = Path.open

    def failing(path, *arguments, **options):
        if path.name == name:
            raise OSError(errno.EIO, "Input/output error")
        return real(path, *arguments, **options)

    monkeypatch.setattr(Path, "open", failing)


def test_the_last_lines_of_a_rotated_file_are_found_after_a_fault(tmp_path, monkeypatch):
    look = Looker(log := write(tmp_path / "access.log", lines(range(5))))
    look()
    append(log, line(5))
    log.rename(tmp_path / "access.log.1")
    write(log, line(6))
    with monkeypatch.context() as faulty:
        fail_to_open(faulty, "access.log.1")
        with pytest.raises(ReadError, match=r"access\.log\.1: Input/output error"):
            look()
    assert look() == 2


def test_parquet_that_is_damaged_is_no_io_fault(tmp_path):
    pq.write_table(pa.table({"client": ["a"], "time": [EPOCH]}), path := tmp_path / "a.parquet")
    whole = path.read_bytes()
    path.write_bytes(whole[:-60] + b"\xff" * 52 + whole[-8:])
    look = Looker(tmp_path, {"key": "client", "time": "time"})
    assert look() == 0
    assert list(look.watch.refused) == [str(path)]
