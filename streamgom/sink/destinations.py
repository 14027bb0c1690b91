"""From an address to its store or sink. A client library loads only when its kind is used."""

from contextlib import ExitStack
from pathlib import Path

from streamgom.config.sink import SinkSettings
from streamgom.errors import ConfigError
from streamgom.sink.address import parse_address
from streamgom.sink.base import Description, Sink, Store
from streamgom.sink.layout import Tuner


def open_store(destination: str | Path, settings: SinkSettings, job: str | None = None) -> Store:
    """Connect, and create nothing yet. `job` picks among the jobs that share a keyspace."""
    address = parse_address(destination)
    if address.kind == "kafka":
        raise ConfigError(f"{address}: results cannot be read back from a topic; name a store")
    if address.kind == "cassandra":
        from streamgom.sink.cassandra.keyspace import Keyspace

        return Keyspace(address, settings.cassandra, job)
    from streamgom.sink.files.folder import Folder

    return Folder(address, settings)


def open_sink(
    destination: str | Path,
    description: Description,
    settings: SinkSettings,
    layout: Tuner | None = None,
) -> Sink:
    """Create the destination, or check that it holds results of this description."""
    address = parse_address(destination)
    if address.kind == "kafka":
        from streamgom.sink.topic import TopicSink

        return TopicSink(address, description, settings)
    with ExitStack() as on_failure:
        sink = on_failure.enter_context(open_store(destination, settings)).sink(description, layout)
        on_failure.pop_all()
    return sink
