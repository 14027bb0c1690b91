"""Opens the destinations of a config, or one address, for corrections."""

from collections.abc import Iterator
from contextlib import ExitStack, closing, contextmanager
from functools import partial

from streamgom.config import Config
from streamgom.config.sink import SinkSettings
from streamgom.errors import ConfigError
from streamgom.queries.reading import Source, config_of, description_of, job_of, open_source
from streamgom.sink.address import parse_address
from streamgom.sink.base import Description, Store
from streamgom.sink.corrector import Corrector
from streamgom.sink.correctors import (
    BlankCorrector,
    SplitCorrector,
    WriteOnlyCorrector,
    open_corrector,
)
from streamgom.sink.description import refuse_differences
from streamgom.sink.destinations import (
    is_store,
    name_of,
    open_events_store,
    open_store,
    open_write_only,
    refuse_repeats,
)
from streamgom.sink.selection import Selection


@contextmanager
def open_correctors(
    source: Source,
    description: Description | None = None,
    events: Description | None = None,
    *,
    create: bool = True,
) -> Iterator[list[Corrector]]:
    """Each holds every result once. Topics come first, and labelled events last.

    Given a `description`, and one of `events`, a store with others is refused, and an empty one is
    prepared if `create` allows. It raises `LockedError` if a run or a correction has a store.
    """
    with ExitStack() as stack:
        if (config := config_of(source)) is None:
            stores = stack.enter_context(open_source(source, Selection()))
            yield [_open(stack, stores[0], description or description_of(stores), create)]
            return
        sink = config.sink
        if not (places := sink.to or sink.choose) and not sink.events_to:
            raise ConfigError("the config names no destination; set `to` under [sink]")
        refuse_repeats([*places, sink.events_to])
        job = description.job if description else job_of(config)
        stores = [stack.enter_context(open_store(at, sink, job)) for at in filter(is_store, places)]
        correctors = [_open(stack, store, description, create) for store in stores]
        if len(sink.choose) > 1:
            correctors = [_as_one(stack, config, correctors)]
        held = description or next(filter(None, (store.describe() for store in stores)), None)
        topics = [at for at in places if not is_store(at)]
        correctors[:0] = [_open_topic(stack, at, held if create else None, sink) for at in topics]
        if sink.events_to:
            store = stack.enter_context(open_events_store(sink.events_to, sink))
            correctors.append(_open(stack, store, events, create))
            correctors[-1].holds_events = True
        yield correctors


def _open(stack: ExitStack, store: Store, wanted: Description | None, create: bool) -> Corrector:
    if wanted and create:
        store.prepare(wanted)
    if (held := store.describe()) is None:
        return BlankCorrector(store.address, store.metadata)
    if wanted:
        refuse_differences(store.address, held.differences(wanted))
    return stack.enter_context(open_corrector(store, held))


def _open_topic(
    stack: ExitStack, destination: str, description: Description | None, settings: SinkSettings
) -> Corrector:
    address = parse_address(destination)
    if description is None:
        return BlankCorrector(address, None)
    sink = stack.enter_context(closing(open_write_only(destination, description, settings)))
    return WriteOnlyCorrector(address, sink)


def _as_one(stack: ExitStack, config: Config, correctors: list[Corrector]) -> Corrector:
    from streamgom.cost.corrections import split_by_period
    from streamgom.cost.journal import open_journal

    named = dict(zip(map(name_of, config.sink.choose), correctors, strict=True))
    journal = stack.enter_context(open_journal(config))
    return SplitCorrector(named, partial(split_by_period, config, journal))
