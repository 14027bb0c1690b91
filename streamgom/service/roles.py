"""A `serve` process: its roles on one event loop, until a signal or a fault that will not pass."""

import asyncio
import logging
import math
import signal
from collections.abc import AsyncIterator, Awaitable, Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import (
    AsyncExitStack,
    ExitStack,
    asynccontextmanager,
    closing,
    nullcontext,
    suppress,
)
from dataclasses import replace
from functools import partial

from streamgom.config import Config
from streamgom.config.base import core_count
from streamgom.errors import ConfigError
from streamgom.jobs import build_job
from streamgom.kafka.clients import CLOSE_SECONDS
from streamgom.kafka.topics import Topics
from streamgom.service.consumer import ConsumerWorker
from streamgom.service.destinations import open_stores
from streamgom.service.field_types import with_field_types
from streamgom.service.health import Health, listening
from streamgom.service.kafka_group_client import KafkaGroupClient, open_group_client
from streamgom.service.logs import configure_logs
from streamgom.service.metrics import ReplayMetrics
from streamgom.service.monitor import Monitor
from streamgom.service.pipeline import Pipeline, start_pipeline
from streamgom.service.processes import supervise
from streamgom.service.reducer import ReducerWorker
from streamgom.service.worker import SURVEY_SECONDS, Context, Stopped

log = logging.getLogger(__name__)

#: Roles that have not saved their work by then are cut off, and their successors do it again.
DRAIN_SECONDS = 25


async def _consumer(context: Context) -> None:
    pipeline, topics = await _start(context), Topics.of(context.config)
    async with _joined(context, pipeline, topics.consumer_group, topics.input) as client:
        await ConsumerWorker(context, pipeline, client).run()


async def _reducer(context: Context) -> None:
    config, topics = context.config, Topics.of(context.config)
    pipeline = await _start(context)
    stores = await context.retry(
        lambda: asyncio.to_thread(open_stores, config, context.job, pipeline)
    )
    with closing(stores):
        async with _joined(context, pipeline, topics.reducer_group, topics.shuffle) as client:
            await ReducerWorker(context, pipeline, client, stores).run()


async def _repairer(context: Context) -> None:
    if not context.config.repair.within or context.job.longest_pause is None:
        # Its deployment may come with the manifests, so it must not crash.
        log.info("nothing to repair: [repair] is off, or the reducers book late events themselves")
        while not context.stop.is_set():
            context.beat()
            await asyncio.sleep(SURVEY_SECONDS)
        return
    from streamgom.service.repairer import RepairWorker

    pipeline, topics = await _start(context), Topics.of(context.config)
    async with _joined(context, pipeline, topics.repairer_group, topics.shuffle) as client:
        await RepairWorker(context, pipeline, client).run()


async def _typed(context: Context) -> Context:
    """A topic with a schema gives its fields' types to the job."""
    config = await context.retry(lambda: with_field_types(context.config))
    if config is context.config:
        return context
    return replace(context, config=config, job=build_job(config))


async def _start(context: Context) -> Pipeline:
    return await context.retry(lambda: start_pipeline(context.config, context.job))


@asynccontextmanager
async def _joined(
    context: Context, pipeline: Pipeline, group: str, topic: str
) -> AsyncIterator[KafkaGroupClient]:
    config = context.config
    arguments = config, group, topic, config.service.batch_wait, pipeline.topic_ids
    async with AsyncExitStack() as stack:
        yield await context.retry(lambda: stack.enter_async_context(open_group_client(*arguments)))


async def _replayer(context: Context) -> None:
    from streamgom.replay.worker import run_replayer

    arguments = (context.config, context.stop, context.beat, ReplayMetrics())
    await context.retry(lambda: run_replayer(*arguments))


async def _controller(context: Context) -> None:
    from streamgom.replay.controller import run_controller

    arguments = (context.config, context.stop, context.beat, ReplayMetrics())
    await context.retry(lambda: run_controller(*arguments))


_ROLES: dict[str, Callable[[Context], Awaitable[None]]] = {
    "consumer": _consumer,
    "reducer": _reducer,
    "repairer": _repairer,
    "replayer": _replayer,
    "controller": _controller,
}


def serve(
    config: Config, role: str, listen: str | None, log_level: str, processes: int = 1
) -> None:
    roles = _roles_for(config, role)
    configure_logs(config.name, role, log_level)
    health = Health(config.service.stall)
    if processes > 1:
        work = partial(_serve_as_one_of, processes, config, role, log_level)
        supervise(work, processes, health, listen, config.name, DRAIN_SECONDS + CLOSE_SECONDS)
        return
    with listening(listen, health, config.name) if listen else nullcontext():
        asyncio.run(_serve(config, roles, health))


def _serve_as_one_of(
    processes: int, config: Config, role: str, log_level: str, number: int, health: Health
) -> None:
    configure_logs(config.name, role, log_level, process_number=str(number))
    roles = _roles_for(config, role)
    if number and role == "all":  # a second of these would only stand by
        roles = [each for each in roles if each not in ("repairer", "controller")]
    threads = config.service.threads or math.ceil(core_count() / processes)
    service = config.service.model_copy(update={"threads": threads})
    asyncio.run(_serve(config.model_copy(update={"service": service}), roles, health))


def _roles_for(config: Config, role: str) -> list[str]:
    everything = ["consumer", "reducer"]
    everything += ["repairer"] if config.repair.within else []
    everything += ["replayer", "controller"] if config.ingest.files else []
    roles = everything if role == "all" else [role]
    if {"reducer", "repairer"}.intersection(roles) and not (config.sink.to or config.sink.choose):
        raise ConfigError('sink.to: the results need a destination, such as to = "out/"')
    return roles


async def _serve(config: Config, roles: list[str], health: Health) -> None:
    job, stop = build_job(config), asyncio.Event()
    for number in (signal.SIGTERM, signal.SIGINT):
        asyncio.get_running_loop().add_signal_handler(number, stop.set)
    with ExitStack() as stack:
        pools = {role: stack.enter_context(_pool_for(role, roles, config)) for role in roles}
        contexts = {r: Context(config, job, stop, health.watch(r), pools[r]) for r in roles}
        tasks = [asyncio.create_task(_play(role, contexts[role]), name=role) for role in roles]
        monitor = Monitor(config, roles)
        watching = asyncio.create_task(monitor.run())
        log.info("started", extra={"roles": roles})
        await stop.wait()

        signal.signal(signal.SIGINT, signal.SIG_DFL)  # a second Ctrl-C does not wait
        health.drain()
        log.info("draining")
        finished, unfinished = await asyncio.wait(tasks, timeout=DRAIN_SECONDS)
        for task in unfinished:
            log.warning("cut off before its work was saved", extra={"as": task.get_name()})
            task.cancel()
        watching.cancel()
        await asyncio.wait([watching])
        for task in finished:
            if error := task.exception():
                await monitor.leave(task.get_name(), error)
                raise error
        await monitor.leave()
    log.info("stopped")


def _pool_for(role: str, roles: list[str], config: Config) -> ThreadPoolExecutor:
    """Each role has its own, so that results do not queue behind new input."""
    threads = config.service.threads or core_count()
    # A reducer's calls are short, so more of them than it has cores for only pass the GIL around.
    shares_cores = role == "reducer" and "consumer" in roles
    return ThreadPoolExecutor((threads + 1) // 2 if shares_cores else threads, role)


async def _play(role: str, context: Context) -> None:
    """One role's end, for any cause, ends the others."""
    try:
        with suppress(Stopped):
            runs_the_job = role not in ("replayer", "controller")
            await _ROLES[role](await _typed(context) if runs_the_job else context)
    finally:
        context.stop.set()
