"""What `rebuild` and `erase` share: their answer, and how they reach the stores and Kafka."""

import asyncio
from collections.abc import Coroutine, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from itertools import chain
from typing import Any, TypeVar

from streamgom.config import Config
from streamgom.embedded.runner import Watcher
from streamgom.model.job import Job
from streamgom.queries.correcting import open_correctors
from streamgom.queries.reading import Source
from streamgom.retries import Backoff
from streamgom.sink.base import Description
from streamgom.sink.corrector import Corrector
from streamgom.sink.correctors import SplitCorrector
from streamgom.sink.lease import LockedError
from streamgom.sink.metadata import Metadata

T = TypeVar("T")

#: A repair holds the stores for a moment, so a correction waits about two minutes for its turn.
_BESIDE_A_REPAIRER = Backoff(0.1, 1, retries=120, on=LockedError)
_ALONE = Backoff(0.1, 1, retries=4, on=LockedError)


@dataclass(frozen=True)
class Corrected:
    """What a correction did, or would do, counted in results."""

    added: int
    changed: int
    removed: int
    unchanged: int
    #: What it left alone or could not reach, and why.
    warnings: tuple[str, ...] = ()


class RebuildWatcher(Watcher):
    def corrected(self, share: float) -> None:
        pass


@contextmanager
def locked(source: Source, job: Job | None, *, create: bool) -> Iterator[list[Corrector]]:
    """Every destination of the source, once no other run or correction holds it."""
    description = events = None
    patience = _ALONE
    if isinstance(source, Config) and job:
        description = Description.of(job, source.input)
        events = Description.of_events(job, source.input) if job.event_schema else None
        patience = _BESIDE_A_REPAIRER if source.repair.within else _ALONE
    with ExitStack() as stack:
        yield patience.call(
            lambda: stack.enter_context(open_correctors(source, description, events, create=create))
        )


def first_metadata(correctors: Sequence[Corrector]) -> Metadata | None:
    """That of the first store, which keeps the service's history."""
    return next(iter(all_metadata(correctors)), None)


def all_metadata(correctors: Sequence[Corrector]) -> list[Metadata]:
    """That of each store, and so of each that the cost model may choose."""
    parts = (
        each.stores.values() if isinstance(each, SplitCorrector) else [each] for each in correctors
    )
    return [each.metadata for each in chain.from_iterable(parts) if each.metadata is not None]


def has_kafka(config: Config) -> bool:
    return "kafka" in config.model_fields_set


def wait_for(work: Coroutine[Any, Any, T]) -> T:
    """On a thread of its own if this one runs a loop already, as in a notebook."""
    try:
        asyncio.get_running_loop()
    except RuntimeError:
        pass
    else:
        with ThreadPoolExecutor(1) as pool:
            return pool.submit(asyncio.run, work).result()
    return asyncio.run(work)
