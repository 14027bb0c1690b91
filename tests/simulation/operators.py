"""`rebuild` and `erase` in the simulator, each run again until it is not cut short.

The commands themselves reach Kafka directly. These take the same steps in the same order, with the
production diff, history, seeding and erasures.
"""

import asyncio
from contextlib import contextmanager, suppress
from dataclasses import replace

import pyarrow as pa

from streamgom.changes.correcting import correct
from streamgom.changes.diff import CorrectionScope
from streamgom.changes.erased import NOTICE_SECONDS, load_erasures, record_erasure
from streamgom.changes.history import History
from streamgom.changes.recomputed import Recomputed
from streamgom.config.base import micros
from streamgom.consumers.chunks import Segmenter
from streamgom.consumers.fetches import Chunk
from streamgom.consumers.group import group
from streamgom.consumers.horizon import Horizon
from streamgom.consumers.order import cut, order
from streamgom.consumers.progress import Progress
from streamgom.errors import UnavailableError
from streamgom.kafka.groups import Commit
from streamgom.merge.merger import Merger
from streamgom.merge.reducer.progress import ReducerProgress
from streamgom.model.arrays import concat
from streamgom.model.events import BEFORE_ALL, NEVER
from streamgom.service.seeding import store_seeded
from streamgom.shuffle import wire
from streamgom.sink.lease import LockedError
from tests.simulation.brokers import Batch
from tests.simulation.scheduler import CURRENT, Process
from tests.simulation.world import NOW

#: Stamps after this are from the future.
PRESENT = NOW * 1_000_000


async def until_done(world, command):
    """Run `command(world)` as a process of its own, again after each crash or failure."""
    while True:
        process = Process(world.dice, world.faults, NOW).start(command(world))
        await asyncio.wait([process.task])
        with suppress(asyncio.CancelledError, UnavailableError, LockedError):
            return process.task.result()
        await asyncio.sleep(0.2)


async def rebuild_beside(world):
    """`rebuild --until`, under a running service."""
    settled = min((each.stored_until(world.job) for each in _reducers(world)), default=BEFORE_ALL)
    await CURRENT.get().step()
    with _locked(world) as (correctors, stores), Recomputed(world.job) as made:
        if events := _all_events(world, stores):
            made.run(events)
            correct(correctors, made, CorrectionScope(settled=settled))


async def rebuild_afresh(world):
    """`rebuild` with no `--until`: the service is stopped, and all of its state may be lost."""
    config, job = world.config, world.job
    lateness, token = micros(config.input.lateness), str(int(world.pipeline.token) + 1)
    progress = [_read_to_the_end(world, n, token) for n in range(len(world.input))]
    watermark = min(each.watermark(lateness) for each in progress)
    mergers = [Merger(job) for _ in range(config.service.reducers)]
    await CURRENT.get().step()
    with _locked(world) as (correctors, stores), Recomputed(job) as made:
        history = History(stores[0], job, config.name)
        history.clear()
        if events := _all_events(world, stores):
            made.note(events)
            history.add(events)
            for merger, share in zip(mergers, cut(events, len(mergers)), strict=True):
                merger.add(share)
        for merger in mergers:
            made.write(merger.advance(watermark))
            if labelled := merger.take_events():
                made.write_events(labelled)
        correct(correctors, made, CorrectionScope(open_too=True))
        for corrector in correctors:
            corrector.restart()
    world.replace_pipeline(token, [each.offset for each in progress])
    process = CURRENT.get()
    context, client = world.context_for(process), world.client_for(process, "reducer")
    commits = await store_seeded(context, world.pipeline, client, world.stores(), mergers, progress)
    world.groups["reducer"].commits = commits
    await process.step()
    world.groups["consumer"].commits = {
        n: Commit(each.offset, each.to_metadata()) for n, each in enumerate(progress)
    }


async def erase(world, key, time):
    with _locked(world) as (_, stores):
        erasures = record_erasure(stores, pa.array([key]), time)
    await CURRENT.get().step()
    for log in world.shuffle if world.dice.random() < 0.7 else ():  # not with only an address
        log.append((wire.encode(wire.Erase(erasures.to_bytes())), None))
    await asyncio.sleep(2 * NOTICE_SECONDS)
    await world.until(
        lambda: min((r.erased_until for r in _reducers(world)), default=0) >= erasures.latest,
        "the erasure",
    )
    await CURRENT.get().step()
    with _locked(world) as (correctors, stores):
        for corrector in correctors:
            corrector.erase([key])
        History(stores[0], world.job, world.config.name).erase(erasures)
    return erasures.latest


@contextmanager
def _locked(world):
    with world.correctors() as correctors:
        yield correctors, [corrector.metadata for corrector in correctors]


def _reducers(world):
    """Their progress, or none until each has committed."""
    commits = world.groups["reducer"].commits.values()
    found = [ReducerProgress.from_metadata(commit.metadata) for commit in commits]
    return found if len(found) == len(world.shuffle) else []


def _chunk(world, partition):
    log = world.input[partition]
    end = len(log.records)
    return Chunk(partition, *Batch(log.between(0, end), end).whole())


def _read_to_the_end(world, partition, token):
    chunk, segmenter = _chunk(world, partition), Segmenter(world.config, world.job)
    progress = Progress(token, 0, horizon=Horizon(PRESENT, NEVER))
    while progress.offset < chunk.stop:
        done = segmenter.process(
            [chunk.next_part(progress)], {partition: progress}, len(world.input)
        )
        progress = done.progress[partition]
    # Every event is in the new state, so none waits for a repair.
    return replace(progress, horizon=Horizon(), repairable=0)


def _all_events(world, stores):
    segmenter, batches = Segmenter(world.config, world.job), []
    for partition in range(len(world.input)):
        if events := segmenter.decode(None, _chunk(world, partition).records, partition).events:
            batches.append(events)
    if not batches:
        return None
    events = order(group(concat(batches)))
    events = events.filter(events.numbers("time") <= PRESENT)
    return load_erasures(stores).drop_events(world.job, events)
