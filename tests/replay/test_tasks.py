"""However files are sorted and cut into tasks, each record is in one task and in time order."""

import random

import numpy as np
import pytest

from streamgom.config import parse_config
from streamgom.consumers.clock import Clock
from streamgom.errors import InputError
from streamgom.formats.limits import LONGEST_RECORD
from streamgom.model.events import BEFORE_ALL
from streamgom.replay.epochs import Epoch, assign_tasks
from streamgom.replay.ordering import TimeOrder, _Spill
from streamgom.replay.reading import RECORD, TaskReader
from streamgom.replay.sources import Opener
from streamgom.replay.survey import Survey
from streamgom.replay.watch import Watch
from tests.replay.logs import EPOCH, JSON, compress, line, lines, second_of, write


class Planned:
    def __init__(self, folder, partitions, task_bytes=10**9):
        config = parse_config({"input": JSON, "ingest": {"task_max_size": task_bytes}})
        self.opener, self.survey = Opener(config.input, ()), Survey(config, BEFORE_ALL, False, int)
        Watch([str(folder)], self.opener).look(self.survey, {}, final=True)
        assert not self.survey.refused
        tasks, clocks = assign_tasks(self.survey.additions, [Clock()] * partitions, task_bytes)
        self.epoch = Epoch(
            1, tasks, clocks, (str(folder),), self.survey.block_bytes, 0, (0, 0), False
        )

    def records(self, task, memory=1 << 28):
        order = TimeOrder(memory, None)
        reader = TaskReader(self.epoch, task, self.opener, self.survey.entries, order)
        batches = (rows for rows in reader.batches() if rows is not None)
        return [record for rows in batches for record in rows[RECORD].to_pylist()]


def random_log(rng, host):
    start, spread = rng.randint(0, 500), rng.choice([1, 50, 3000])
    seconds = sorted(start + rng.randrange(spread) for _ in range(rng.randint(1, 500)))
    match rng.choice(["ordered", "jittered", "reversed", "shuffled", "strays"]):
        case "jittered":
            seconds = [second + rng.randint(-20, 20) for second in seconds]
        case "reversed":
            seconds.reverse()
        case "shuffled":
            rng.shuffle(seconds)
        case "strays":
            seconds = [rng.choice([-(10**8), 10**8]) if rng.random() < 0.01 else s for s in seconds]
    log = [line(second, host, n=number) for number, second in enumerate(seconds)]
    at = rng.randint(1, len(log))
    log[at:at] = [f"damaged {host} {number}\n" for number in range(rng.choice([0, 1, 150]))]
    return log


@pytest.mark.parametrize("seed", range(15))
def test_each_record_comes_once_in_time_order_and_the_same_under_any_memory(tmp_path, seed):
    rng, written = random.Random(seed), []
    for host in range(rng.randint(1, 5)):
        log = random_log(rng, f"host{host}")
        write(tmp_path / f"{host}{rng.choice(['.log', '.gz'])}", "".join(log))
        written += [each.rstrip().encode() for each in log]
    planned, found = Planned(tmp_path, rng.randint(1, 4), rng.choice([8_000, 20_000])), []
    for tasks, clock in zip(planned.epoch.tasks, planned.epoch.clocks, strict=True):
        records = [record for task in tasks for record in planned.records(task)]
        assert records == [record for task in tasks for record in planned.records(task, 16_000)]
        seconds = [second_of(record) for record in records if record.startswith(b"{")]
        assert seconds == sorted(seconds)
        if seconds:
            assert Clock().after((np.array(seconds) + EPOCH) * 10**6, 0)[0] == clock
        found += records
    assert sorted(found) == sorted(written)


def test_tasks_stay_near_their_size_and_one_large_file_fills_every_partition(tmp_path):
    write(tmp_path / "access.log", lines(range(20_000)))
    planned = Planned(tmp_path, 4, task_bytes=50_000)
    sizes = [[sum(map(len, planned.records(task))) for task in own] for own in planned.epoch.tasks]
    assert [len(own) for own in sizes] == [4] * 4
    assert all(35_000 < size <= 52_000 for own in sizes for size in own)


def test_ordered_files_never_spill_and_shuffled_ones_do(tmp_path, monkeypatch):
    spilled, spill = [], _Spill.write
    monkeypatch.setattr(
        _Spill, "write", lambda to, run: spilled.append(run.nbytes) or spill(to, run)
    )
    seconds = list(range(20_000))
    for name in ("ordered", "shuffled"):
        write(tmp_path / name / "access.log", lines(seconds))
        planned = Planned(tmp_path / name, 1, task_bytes=800_000)
        assert len(planned.records(planned.epoch.tasks[0][0], memory=2_000_000)) == 20_000
        assert bool(spilled) == (name == "shuffled")
        random.Random(0).shuffle(seconds)
    assert max(spilled) < 1_000_000


def test_a_task_finds_its_file_after_a_rotation_and_notices_other_changes(tmp_path):
    log = write(tmp_path / "access.log", lines(range(500)))
    planned = Planned(tmp_path, 1, task_bytes=20_000)
    [[task]] = planned.epoch.tasks
    before = planned.records(task)
    rotated = compress(log, "old.gz")
    write(log, lines(range(500, 1000)))
    assert planned.records(task) == before
    write(rotated, lines(range(300)))
    with pytest.raises(InputError, match="changed since it was surveyed"):
        planned.records(task)
    write(rotated, lines([*range(100), *range(101, 600)]))
    with pytest.raises(InputError, match="another record"):
        planned.records(task)
    rotated.unlink()
    with pytest.raises(InputError, match="is gone"):
        planned.records(task)


def test_a_line_past_the_limit_is_cut_to_fit_kafka_and_stays_too_long(tmp_path):
    write(tmp_path / "access.log", line(1) + "x" * 3_000_000 + "\n" + line(2))
    planned = Planned(tmp_path, 1)
    lengths = sorted(map(len, planned.records(planned.epoch.tasks[0][0])))
    assert lengths == [len(line(1)) - 1] * 2 + [LONGEST_RECORD + 1]
