"""From an address to its store or sink. A client library loads only when its kind is used."""

from collections.abc import Sequence
from contextlib import ExitStack
from pathlib import Path

from streamgom.config.sink import SinkSettings
from streamgom.errors import ConfigError
from streamgom.sink.address import module_of, parse_address
from streamgom.sink.base import Description, Sink, Store, WriteOnlySink
from streamgom.sink.layout import Tuner
from streamgom.sink.publishing.contract import FileStore


def is_store(destination: str | Path) -> bool:
    """Whether it can be read back."""
    return hasattr(module_of(parse_address(destination).kind), "open_store")


def open_store(destination: str | Path, settings: SinkSettings, job: str | None = None) -> Store:
    """Connect, and create nothing yet. `job` picks among the jobs that share a keyspace."""
    address = parse_address(destination)
    if not is_store(destination):
        raise ConfigError(f"{address}: results cannot be read back from a topic; name a store")
    store: Store = module_of(address.kind).open_store(address, settings, job)
    return store


def open_events_store(destination: str, settings: SinkSettings) -> FileStore:
    """Labelled events are too many for a request each."""
    if is_store(destination):
        if isinstance(store := open_store(destination, settings), FileStore):
            return store
        store.close()
    raise ConfigError(
        f"sink.events_to: {destination} is no store of files; name a folder or an Iceberg table"
    )


def open_write_only(
    destination: str | Path, description: Description, settings: SinkSettings
) -> WriteOnlySink:
    address = parse_address(destination)
    sink: WriteOnlySink = module_of(address.kind).open_sink(address, description, settings)
    return sink


def open_sink(
    destination: str | Path,
    description: Description,
    settings: SinkSettings,
    layout: Tuner | None = None,
) -> Sink:
    """Create the destination, or check that it holds results of this description."""
    if not is_store(destination):
        return open_write_only(destination, description, settings)
    with ExitStack() as on_failure:
        sink = on_failure.enter_context(open_store(destination, settings)).sink(description, layout)
        on_failure.pop_all()
    return sink


def name_of(destination: str) -> str:
    """A store's name in checkpoints, which does not change when its address does."""
    address = parse_address(destination)
    return f"{address.kind}-s3" if "://" in address.name else address.kind


def refuse_repeats(destinations: Sequence[str | Path | None]) -> None:
    """Files in a folder inside another would count among the outer one's results."""
    addresses = [parse_address(each) for each in destinations if each]
    places = sorted((address.place + "/", bool(address.hosts)) for address in addresses)
    for number, (outer, on_a_server) in enumerate(places):
        for inner, _ in places[number + 1 :]:
            if inner == outer or (inner.startswith(outer) and not on_a_server):
                raise ConfigError(
                    f"{inner[:-1]} is, or is inside, {outer[:-1]}; give each a place of its own"
                )
