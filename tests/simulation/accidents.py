"""What ordinary life does to a pipeline, beside crashes."""

import asyncio

import orjson

from streamgom.kafka.groups import Commit
from tests.simulation.brokers import SESSION_SECONDS
from tests.simulation.world import NOW

BROKEN = (b"{broken", None)
HOUR, YEAR = 3600, 365 * 86_400


def _stamped(second):
    return orjson.dumps({"user": "hot", "ts": second, "path": "/", "amount": 1}), None


def _one_with_events(storm):
    return max(storm.world.input, key=lambda log: len(log.values()))


async def stamps_from_the_future(storm):
    _one_with_events(storm).records += [_stamped(NOW + YEAR + n) for n in range(20)]


async def stamps_at_the_horizon(storm):
    """They are from the future for some workers' clocks, and not for others'."""
    world = storm.world
    for _ in range(80):  # a partition that is far ahead stays paused until the others have more
        if not world.status().lag:
            break
        await asyncio.sleep(0.25)
    for process in world.running("consumer"):
        process.clock_error = 2 * HOUR
    _one_with_events(storm).records += [_stamped(NOW + HOUR + n) for n in range(5)]
    sent = len(world.shuffle[0].records)
    for _ in range(500):  # until something is sent, and likely not yet committed
        if len(world.shuffle[0].records) > sent:
            break
        await asyncio.sleep(0.002)
    for process in world.running("consumer"):
        process.kill()


async def a_flood_of_unreadable_records(storm):
    for _ in range(6):
        storm.dice.choice(storm.world.input).records += [BROKEN] * storm.dice.randint(1, 12)
        await asyncio.sleep(0.4)


async def leaders_change(storm):
    for log in storm.world.input:
        log.elect()


async def the_dead_letters_are_deleted(storm):
    storm.world.delete_dead_letters()


async def the_checkpoints_are_deleted(storm):
    """Reducers that hold their state store it again. One that crashed first could not."""
    world, faults = storm.world, vars(storm.world.faults).copy()
    storm.calm()
    with storm.undisturbed():
        world.kill_all()
        world.start_both()
        # A partition that is far ahead stays paused while nothing is shipped.
        await world.settle(["reducer"])
        await asyncio.sleep(2 * SESSION_SECONDS)
        for log in world.checkpoints:
            log.make_again()
        world.input[0].records += [BROKEN] * storm.dice.randint(0, 1)
        await asyncio.sleep(3)
        await world.settle(["reducer"])
    vars(world.faults).update(faults)


HARMLESS = [
    a_flood_of_unreadable_records,
    leaders_change,
    the_dead_letters_are_deleted,
    the_checkpoints_are_deleted,
]
WRONG_CLOCKS = [stamps_from_the_future, stamps_at_the_horizon]


def the_reducers_offsets_expire(world):
    world.groups["reducer"].commits.clear()


def the_checkpoints_are_lost(world):
    for log in world.checkpoints:
        log.make_again()


def the_shuffle_topic_is_lost(world):
    for log in world.shuffle:
        log.make_again()


def acknowledged_segments_are_lost(world):
    """As in an unclean election. The consumers believe that they have sent these records."""
    commits = world.groups["consumer"].commits
    for _ in range(3):
        world.input[0].append(BROKEN)
    progress = world.pipeline.progress(0, commits.get(0))
    commits[0] = Commit(len(world.input[0].records), progress.to_metadata())
    world.input[0].append(BROKEN)


LOSSES = [
    the_reducers_offsets_expire,
    the_checkpoints_are_lost,
    the_shuffle_topic_is_lost,
    acknowledged_segments_are_lost,
]


def the_input_is_made_again(world):
    for log in world.input:
        log.make_again()


def the_input_is_cut_and_grows_again(world):
    log = max(world.input, key=lambda log: len(log.values()))
    length = len(log.records)
    log.elect(cut=length // 2)
    log.records += [_stamped(n) for n in range(length)]


INPUT_LOSSES = [the_input_is_made_again, the_input_is_cut_and_grows_again]
