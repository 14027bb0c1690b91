"""Replay beside wrong clocks, and files that are behind the pipeline's."""

import asyncio
import time
from contextlib import suppress

import pytest

import streamgom
from streamgom.errors import StateError, UnavailableError
from streamgom.replay.dispatch import open_dispatch
from streamgom.replay.leader import Leader
from streamgom.service.metrics import ReplayMetrics
from tests.replay.logs import EPOCH, Heard, line, lines, read_ledger, send, write

HOUR, YEAR = 3600, 365 * 86_400


def in_order(rows):
    return rows.sort_by("id").to_pylist()


def stored_rows(deployment):
    with suppress(StateError, UnavailableError):  # while a repair is publishing
        return in_order(streamgom.query(deployment.out))


def now():
    return int(time.time()) - EPOCH


@pytest.mark.parametrize(("fast", "own_file"), [(YEAR, False), (2 * HOUR, True)])
def test_stamps_from_the_future_shut_no_later_file_out(deployment, tmp_path, fast, own_file):
    start, heard = now() - HOUR, Heard()
    wrong = lines([now() + fast] * 50, "wrong")
    first = write(tmp_path / "first.gz", lines(range(start, start + 100)) + wrong * (not own_file))
    send(deployment, first, write(tmp_path / "fast.gz", wrong * own_file), end=True, listener=heard)
    assert any("50 of its events are from the future" in each for each in heard.messages)
    # Once before the consumers have read the stamps, and once after.
    send(deployment, write(tmp_path / "second", lines(range(start + 200, start + 300), "b")))
    deployment.serve()
    deployment.settle()
    send(
        deployment, write(tmp_path / "third", lines(range(start + 400, start + 500), "b")), end=True
    )
    account = deployment.settle().account
    assert (account["events"], account["late"], account["rejected"]) == (300, 0, 50)
    assert [(key, events) for key, events, _ in deployment.sessions()] == [("a", 100), ("b", 200)]


def test_where_all_input_is_ahead_an_older_file_is_still_refused(deployment, tmp_path):
    start = now() + YEAR
    send(deployment, write(tmp_path / "new", lines(range(start, start + 20))))
    with pytest.raises(StateError, match="takes nothing before"):
        send(deployment, write(tmp_path / "old", line(start - HOUR)))


def test_a_moment_of_a_fast_clock_does_not_put_the_schedule_off(deployment, tmp_path):
    (drop := tmp_path / "drop").mkdir()
    deployment.configure(ingest={"files": str(drop)})

    async def lead():
        async with open_dispatch(deployment.config) as dispatch:
            leader, present = Leader(dispatch, lambda: None, ReplayMetrics()), time.time()
            await leader.take_turn(present + YEAR)
            write(drop / "a.log", line(1))
            for seconds in (1, 62):
                await leader.take_turn(present + seconds)

    asyncio.run(lead())
    assert read_ledger(deployment).epoch.records == 1


def test_with_repair_a_file_behind_the_clock_is_taken_if_it_is_within(deployment, tmp_path):
    deployment.configure(repair={"within": "1d", "every": "1s"}, sink={"file_age": "1s"})
    today = write(
        tmp_path / "logs" / "today", lines([100_000, 103_000]) + lines(range(120_000, 120_020), "b")
    )
    behind = write(tmp_path / "logs" / "behind", line(101_500))
    assert [send(deployment, today), send(deployment, behind, end=True)] == [22, 1]
    deployment.serve()
    deployment.until(lambda status: status.account["late"] == 1, "the late event")
    expected = in_order(deployment.embedded_rows(tmp_path / "logs"))
    deployment.until(lambda _: stored_rows(deployment) == expected, "the repair")
    rebuild = r"run `streamgom rebuild \S+ --since 2026-01-01T00:00:05Z --until \S+:10Z \S+old`"
    with pytest.raises(StateError, match=rf"{rebuild}.*raise repair\.within"):
        send(deployment, write(tmp_path / "old", lines([5, 9])))
