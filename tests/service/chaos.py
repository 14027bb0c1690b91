"""Real processes on real servers under random faults, compared with a run on the same file."""

import argparse
import random
import shutil
import signal
import sys
import tempfile
import time
from collections import Counter
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from examples import traffic, visits
from streamgom.kafka.topics import MIN_INSYNC, topic_configs
from tests.servers.cassandra import DURABLE, Cassandra
from tests.servers.kafka import kafka_cluster
from tests.servers.process import side_by_side
from tests.service.deployment import Deployment, Differences, parquet_rows, stored_rows
from tests.service.faults import (
    ALONE,
    FAULTS,
    FIRST,
    ON_SERVERS,
    PATIENCE,
    POISON,
    SESSION_SECONDS,
    Chaos,
)

HOUR_MS = 3_600_000
FEWEST_AT_ONCE, MOST_AT_ONCE = 3, 6
EVENTS_A_FAULT = 2000


def run(folder, events, volleys, dice, *, brokers=3, late=False):
    """Each volley of faults strikes while a slice of the events is at work.

    Gives each sink's differences. With `late`, events come out of order and repair is on.
    """
    batches = list(visits.generate(events, seed=dice.randrange(1000)))
    file = traffic.write(folder / "events.jsonl", batches)
    lines = pa.concat_arrays([traffic.json_lines(b, "").cast(pa.large_binary()) for b in batches])
    order = arrival_order(batches, dice) if late else np.arange(events)
    kafka, cassandra = kafka_cluster(folder, brokers), Cassandra(folder / "cassandra", DURABLE)
    say(f"starting Cassandra and {brokers} of Kafka's brokers")
    with side_by_side(*kafka, cassandra), _deploy(folder, kafka, cassandra, late) as deployment:
        chaos, done = Chaos(deployment, kafka, cassandra, dice), 0
        for volley, rows in zip(volleys, np.array_split(order, len(volleys)), strict=True):
            done += len(volley)
            say(f"{done}/{sum(map(len, volleys))} {', '.join(volley)}")
            chaos.strike(volley, lines.take(rows).to_pylist())
        _finish(deployment, chaos, late)
        expected = deployment.embedded_rows(file)
        say(f"{events:,} events make {len(expected):,} sessions")
        found = {
            "Parquet": parquet_rows(deployment.out),
            "Cassandra": stored_rows(cassandra.url("chaos")),
        }
        return {sink: _compare(expected, rows, chaos.poisoned) for sink, rows in found.items()}


def arrival_order(batches, dice):
    """Of three shippers one is an hour behind, and 5% of all events are up to a day late."""
    times = np.concatenate([batch["time"].cast(pa.int64()).to_numpy() for batch in batches])
    luck = np.random.default_rng(dice.randrange(1000))
    behind = luck.integers(0, 3, len(times)) == 0
    delays = luck.integers(0, 24 * HOUR_MS, len(times)) * (luck.random(len(times)) < 0.05)
    return np.argsort(times + behind * HOUR_MS + delays, kind="stable")


def _deploy(folder, kafka, cassandra, late):
    return Deployment(
        folder,
        "chaos",
        ",".join(broker.brokers for broker in kafka),
        kafka={"partitions": 8, "session_timeout": SESSION_SECONDS, "timeout": "10s"},
        # The input pauses while a server is down, and a run on a file knows no idle close.
        input={"idle": "1h", "where": "client != robot"},
        service={"reducers": 4, "checkpoint": "3s", "batch_size": "64KB", "batch_wait": None},
        sink={
            "to": [folder / "out", cassandra.url("chaos")],
            "file_age": "10s",
            "file_rows": 200,
            "open_results": True,
        },
        repair={"within": "3d", "every": "20s"} if late else {},
    )


def _finish(deployment, chaos, late):
    say("waiting for the last results")
    chaos.wait_for_servers()
    status, kafka = deployment.finish(**PATIENCE), deployment.config.kafka
    if late:
        say("waiting for the last repairs")
        status = deployment.until(lambda s: not s.repair.waiting, "repairs", **PATIENCE)
        assert not status.repair.too_old, status.repair
    say(f"account {status.account}")
    assert status.account["read"] == chaos.account.total(), chaos.account
    assert status.account["rejected"] == chaos.account["rejected"], chaos.account
    assert status.account["filtered"] == chaos.account["filtered"], chaos.account
    assert bool(status.account["late"]) == late
    configs = deployment.admin(lambda a: topic_configs(a, kafka, deployment.topics.shuffle))
    assert int(configs[MIN_INSYNC]) == min(2, len(kafka.brokers))
    for worker in list(deployment.workers):
        deployment.stop(worker)


def _compare(expected, found, poisoned):
    """A store may cut a poison record's result, but has to hold it once."""
    is_poison = pc.starts_with(found["key"], POISON)
    keys = found.filter(is_poison)["key"].to_pylist()
    rest = Differences.between(expected, found.filter(pc.invert(is_poison)))
    lost, doubled = poisoned - len(set(keys)), len(keys) - len(set(keys))
    return Differences(rest.lost + lost, rest.doubled + doubled, rest.different)


def draw(count, dice):
    """The controller is killed, no kind comes twice before each has come, and then odds apply."""
    kinds = sorted(dice.sample(list(FAULTS), len(FAULTS)), key="kill the controller".__ne__)
    deck = list((Counter(FAULTS) - Counter(kinds)).elements())
    more = dice.sample(deck * (1 + count // len(deck)), max(0, count - len(kinds)))
    return dice.sample(kinds[:count] + more, count)


def in_volleys(faults, dice):
    """Several faults strike at once, but only one of them a server, so that a quorum is left."""
    volleys, volley, size = [], [], 0
    for fault in faults:
        if fault in ALONE:
            volleys.append([fault])
            continue
        if len(volley) >= size or (fault in ON_SERVERS and ON_SERVERS.intersection(volley)):
            volleys.append(volley := [])
            size = dice.randint(FEWEST_AT_ONCE, MOST_AT_ONCE)
        volley.append(fault)
    first, rest = ([v for v in volleys if (v[0] in FIRST) == early] for early in (True, False))
    return rest[:1] + first + rest[1:]


def say(progress):
    print(time.strftime("%H:%M:%S"), progress, file=sys.stderr, flush=True)


def main():
    parser = argparse.ArgumentParser(prog="python -m tests.service.chaos", description=__doc__)
    parser.add_argument("--events", type=int, help=f"by default {EVENTS_A_FAULT} a fault")
    parser.add_argument("--faults", type=int, default=sum(FAULTS.values()))
    parser.add_argument("--only", nargs="+", choices=FAULTS, metavar="FAULT", help="each once")
    parser.add_argument("--late", action="store_true", help="send late events, and repair them")
    parser.add_argument("--seed", type=int, default=random.randrange(10**6))
    given = parser.parse_args()
    dice = random.Random(given.seed)
    faults = given.only or draw(given.faults, dice)
    # Leave through the `with` blocks, which stop the servers and workers.
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    folder = Path(tempfile.mkdtemp(prefix="streamgom-chaos-"))
    say(f"seed {given.seed}; logs are in {folder}, which is removed if all goes well")
    events = given.events or EVENTS_A_FAULT * len(faults)
    differences = run(folder, events, in_volleys(faults, dice), dice, late=given.late)
    print(f"{len(faults)} faults of {len(set(faults))} kinds")
    for sink, found in differences.items():
        print(
            f"{sink}: {found.lost} rows lost, {found.doubled} doubled, {found.different} different"
        )
    if set(differences.values()) != {Differences()}:
        sys.exit(1)
    shutil.rmtree(folder)


if __name__ == "__main__":
    main()
