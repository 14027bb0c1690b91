"""`streamgom replay` on a real broker."""

import asyncio
import random
import time

import pytest

from streamgom.errors import ConfigError, InputError, StateError
from streamgom.model.stamps import StampKind
from streamgom.replay.command import Request, replay
from tests.deploy.drops import upload
from tests.replay.logs import (
    Heard,
    append,
    compress,
    line,
    lines,
    read_ledger,
    second_of,
    seconds_taken,
    send,
    stored,
    taken,
    write,
)
from tests.servers.commands import run_streamgom
from tests.service.deployment import Differences, event, parquet_rows


def combined(second, path, client="203.0.113.7", year=2026):
    stamp = f"04/Jan/{year}:10:{second // 60:02}:{second % 60:02} +0000"
    return f'{client} - - [{stamp}] "GET {path} HTTP/1.1" 200 5 "-" "curl"\n'


def test_l5_a_rotated_and_compressed_log_replayed_twice_gives_five_events(deployment, tmp_path):
    deployment.configure(input={"format": "combined", "key": None, "time": None})
    deployment.serve()
    first = combined(0, "/a") + combined(5, "/b") * 2
    log = write(tmp_path / "access.log", first)
    assert "Sent 3 records" in run_streamgom("replay", deployment.path, log).stdout
    rotated = compress(log, "access.log.1.gz")
    write(log, combined(5, "/c") + combined(9, "/d"))
    assert [send(deployment, log, rotated), send(deployment, rotated, log, end=True)] == [2, 0]
    account = deployment.settle().account
    assert (account["events"], account["read"]) == (5, 5)
    [session] = parquet_rows(deployment.out).to_pylist()
    assert (session["events"], session["entry_page"], session["exit_page"]) == (5, "/a", "/d")


def test_t12_monday_then_tuesday_each_with_end_and_nothing_is_late(deployment, tmp_path):
    # T4's stamp far ahead is in Monday's log, and must not shut Tuesday out.
    monday = lines(range(0, 80_000, 4000)) + line(10**7, "b") + lines([80_010, 80_020])
    send(deployment, write(tmp_path / "monday", monday), end=True)
    send(deployment, write(tmp_path / "tuesday", lines(range(86_400, 86_430))))
    assert "will be closed" in run_streamgom("replay", deployment.path, "--end").stdout
    deployment.serve()
    account = deployment.settle().account
    assert (account["events"], account["read"]) == (53, 53)
    assert sorted(events for _, events, _ in deployment.sessions()) == [1] * 21 + [2, 30]


def test_ten_year_old_disordered_logs_with_ties_give_the_embedded_rows(deployment, tmp_path):
    deployment.configure(
        kafka={"partitions": 3},
        input={"format": "auto", "key": None, "time": None, "lateness": "0s"},
        job={"gap": "20s", "collect": "path"},
        ingest={"task_max_size": 60_000},
    )
    rng = random.Random(0)
    for name, count in [("a.log", 4000), ("b.gz", 1000), ("c.log", 500)]:
        seconds = [rng.randrange(600) for _ in range(count)]
        log = [
            combined(second, f"/{name}/{n}", f"192.0.2.{rng.randrange(60)}", 2016)
            for n, second in enumerate(sorted(seconds) if name == "b.gz" else seconds)
        ]
        write(tmp_path / "logs" / name, "".join(log) + "cut sho\n")
    deployment.serve()
    began = time.time()
    assert send(deployment, tmp_path / "logs", end=True) == 5503
    stamps = [record.timestamp for records in stored(deployment) for _, _, record in records]
    assert min(stamps) >= int(began * 1000)  # retention goes by these
    expected = deployment.embedded_rows(tmp_path / "logs")
    account = deployment.settle().account
    assert (account["events"], account["late"], account["rejected"]) == (5500, 0, 3)
    assert Differences.between(expected, parquet_rows(deployment.out)) == Differences()


def test_every_partition_is_held_filled_in_order_and_released(deployment, tmp_path):
    deployment.configure(kafka={"partitions": 3})
    send(deployment, write(tmp_path / "a.gz", lines([3, 1, 2])))
    send(deployment, end=True)
    kinds = [[kind for kind, _, _ in records] for records in stored(deployment)]
    empty = [StampKind.HOLD, StampKind.RELEASE, StampKind.HOLD, StampKind.END]
    assert kinds == [[StampKind.HOLD, *[StampKind.DATA] * 3, *empty[1:]], empty, empty]
    assert seconds_taken(deployment) == [1, 2, 3]


class Killed(BaseException):
    pass


class Dying(Heard):
    def sent(self, records):
        super().sent(records)
        if self.records > 3000:
            raise Killed


def cut_short(deployment, log):
    deployment.configure(ingest={"task_max_size": 100_000, "retries": 1})
    with pytest.raises(Killed):
        send(deployment, write(log, lines(range(10_000))), listener=Dying())
    assert 3000 < len(seconds_taken(deployment)) < 10_000


def test_a_replay_cut_short_is_finished_from_where_it_stopped(deployment, tmp_path):
    cut_short(deployment, log := tmp_path / "access.log")
    append(log, line(10_000))
    send(deployment, compress(log, "access.log.1.gz"))
    assert seconds_taken(deployment) == list(range(10_001))
    assert all(fresh for records in stored(deployment) for _, fresh, _ in records)


def test_a_lost_file_is_retried_and_reported_and_can_be_given_up(deployment, tmp_path):
    cut_short(deployment, log := tmp_path / "access.log")
    log.unlink()
    with pytest.raises(InputError, match=r"(?s)access\.log is gone.*--abandon"):
        send(deployment, listener=(heard := Heard()))
    assert any("Trying again" in message for message in heard.messages)
    assert send(deployment, write(tmp_path / "next.log", line(20_000)), abandon=True) == 1
    assert [records[-1][0] for records in stored(deployment)] == [StampKind.RELEASE] * 2
    assert not read_ledger(deployment).unfinished()


def test_replays_that_run_at_the_same_time_double_nothing(deployment, tmp_path):
    deployment.configure(ingest={"task_max_size": 50_000})
    request = Request([str(write(tmp_path / "access.log", lines(range(5000))))])

    async def race():
        await asyncio.gather(*(replay(deployment.config, request, Heard()) for _ in range(3)))

    asyncio.run(race())
    assert seconds_taken(deployment) == list(range(5000))


def test_a_file_older_than_earlier_replays_stops_the_command_whole(deployment, tmp_path):
    send(deployment, write(tmp_path / "today", lines(range(9000, 9020))))
    old, new = write(tmp_path / "old", lines([5, 9030])), write(tmp_path / "new", line(9040))
    with pytest.raises(
        StateError, match=r"old has an event at 2026-01-01T00:00:05Z.*streamgom run"
    ):
        send(deployment, old, new)
    assert send(deployment, new, write(tmp_path / "within lateness", line(8990))) == 2


def test_a_file_older_than_live_traffic_is_refused_and_run_backfills_it(deployment, tmp_path):
    deployment.serve()
    deployment.ship([event("live", second) for second in range(90_000, 90_020)])
    deployment.settle()
    old = write(tmp_path / "old", lines([1, 2], "old"))
    assert "streamgom run" in run_streamgom("replay", deployment.path, old, exit_code=4).stderr
    run_streamgom("run", deployment.path, old)
    send(deployment, end=True)
    assert deployment.settle().account["late"] == 0
    assert deployment.sessions() == [("live", 20, "gap"), ("old", 2, "gap")]


def test_follow_takes_appended_lines_through_a_rotation_and_ends_on_a_signal(
    deployment, tmp_path, spawn
):
    log = write(tmp_path / "access.log", lines([1, 2]) + line(3)[:9])
    follower = spawn("replay", deployment.path, log, "--follow", "--end")
    follower.wait_until(lambda: "Following" in follower.log, "the first pass")
    assert seconds_taken(deployment) == [1, 2]
    append(log, line(3)[9:] + line(4))
    log.rename(tmp_path / "access.log.1")
    write(log, line(5) + line(6).rstrip())
    follower.wait_until(lambda: sum(map(len, taken(deployment))) == 5, "the new lines")
    assert follower.stop() == 0
    assert seconds_taken(deployment) == [1, 2, 3, 4, 5, 6]
    assert [records[-1][0] for records in stored(deployment)] == [StampKind.END] * 2


def test_speed_sends_no_event_before_its_time_and_a_stray_stamp_does_not_stall_it(
    deployment, tmp_path
):
    log = write(tmp_path / "access.log", line(-(10**8)) + lines(range(1000)) + line(10**8))
    began = time.time()
    assert send(deployment, log, speed=1000) == 1002
    for kind, _, record in stored(deployment)[0]:
        if kind == StampKind.DATA and 0 <= (second := second_of(record.value)) < 1000:
            assert record.timestamp >= int(began * 1000) + second - 20


@pytest.mark.parametrize("flags", [{"speed": 0}, {"speed": float("nan")}, {"follow": True}])
def test_flags_that_make_no_sense_are_refused(flags):
    with pytest.raises(ConfigError):
        Request(**flags)


def test_a_pipe_is_refused_with_the_way_out(deployment):
    with pytest.raises(InputError, match="save it to a file"):
        send(deployment, "-")


def test_a_bucket_is_replayed_once_whatever_its_objects_are_called(
    deployment, tmp_path, s3, unique
):
    bucket, text = s3.bucket(unique), lines(range(100))
    upload([write(tmp_path / "a[1].log", text.rstrip())], s3, bucket)
    assert send(deployment, bucket) == 100
    upload([write(tmp_path / "b.gz", text + line(100))], s3, bucket)
    assert [send(deployment, f"{bucket}/*"), send(deployment, tmp_path / "b.gz")] == [1, 0]
    assert seconds_taken(deployment) == list(range(101))
