"""What each release left in Kafka still opens, and what a later one leaves is refused.

`python -m tests.simulation.test_stored` writes a new version's sample. Never rewrite one.
"""

import base64
import json
from pathlib import Path

import pytest

from streamgom.consumers.progress import Progress
from streamgom.errors import StateError
from streamgom.kafka.groups import Commit
from streamgom.merge.reducer.progress import ReducerProgress
from streamgom.service.pipeline import Pipeline
from streamgom.shuffle import wire
from tests.simulation.world import World, scenario, simulate

STORED = Path(__file__).parent.parent / "stored"


def new_world():
    return World(2, job={"gap": "20s"}, input={"lateness": "5s", "idle": "1h"})


async def write_sample():
    """Open sessions, pending events, unpublished rows, and records beyond the checkpoint."""
    world = new_world()
    for second in range(0, 80, 2):
        world.send(second // 2 % 2, f"visitor-{second // 8}", second)
    _, reducer = world.start_both()
    await world.settle()
    reducer.kill()
    world.send(0, "visitor-9", 81)
    world.send(0, "late", 0)
    world.send_end()
    await world.until(lambda: not world.status().lag, "the consumer")
    for log in world.shuffle:
        log.append((wire.encode(wire.Roll("folder", -1, 100, 10**6)), None))
    logs = world.shuffle + world.checkpoints
    sample = {
        "pipeline": base64.b64encode(world.pipeline.encode()).decode(),
        "input_ends": [len(log.records) for log in world.input],
        "commits": {
            role: [vars(group.commits[n]) for n in (0, 1)]
            for role, group in world.groups.items()
            if group.commits
        },
        "logs": [
            [log.start, *(base64.b64encode(v).decode() for v in log.values()[log.start :])]
            for log in logs
        ],
        "letters": list(world.dead_letters().values()),
    }
    folder = STORED / f"service-v{wire.SHUFFLE_RECORD.version}"
    folder.mkdir(parents=True)
    (folder / "kafka.json").write_text(json.dumps(sample, indent=1) + "\n")


@pytest.mark.parametrize("version", range(1, wire.SHUFFLE_RECORD.version + 1))
@scenario
async def test_a_pipeline_of_each_version_goes_on(version):
    sample, world = json.loads((STORED / f"service-v{version}/kafka.json").read_text()), new_world()
    world.pipeline = Pipeline.decode(base64.b64decode(sample["pipeline"]), "the sample")
    world.pipeline.check_settings(world.config, world.job)
    for log, end in zip(world.input, sample["input_ends"], strict=True):
        log.start, log.records = end, [None] * end
    for role, commits in sample["commits"].items():
        world.groups[role].commits = {n: Commit(**commit) for n, commit in enumerate(commits)}
    for log, (start, *records) in zip(
        world.shuffle + world.checkpoints, sample["logs"], strict=True
    ):
        log.start = start
        log.records = [None] * start + [(base64.b64decode(record), None) for record in records]

    world.start_both()
    world.send(0, "late", 1)
    await world.settle()
    wanted = [(f"visitor-{n}", 8 * n, 5 if n == 9 else 4, "gap") for n in range(10)]
    assert world.sessions(world.folder) == wanted
    assert world.status().account == {
        "read": 43,
        "events": 41,
        "filtered": 0,
        "late": 2,
        "rejected": 0,
    }
    [old], [new] = sample["letters"], world.dead_letters().values()
    assert old.keys() <= new.keys()


@pytest.mark.parametrize(
    "read",
    [
        lambda: wire.decode(b"SGOM\x09" + bytes(4), "a record"),
        lambda: Pipeline.decode(b"SGOM\x09" + bytes(4), "a record"),
        lambda: Progress.from_commit(0, '{"v": 9}'),
        lambda: ReducerProgress.from_metadata('{"v": 9}'),
    ],
)
def test_a_newer_version_is_refused(read):
    with pytest.raises(StateError, match=r"has format version 9.*upgrade"):
        read()


if __name__ == "__main__":
    simulate(write_sample())
