"""Merges the small files of a folder or an Iceberg table, or of all that a config names."""

from contextlib import ExitStack
from dataclasses import dataclass

from streamgom.errors import ConfigError
from streamgom.queries.reading import Source, config_of, description_of, job_of, open_source
from streamgom.sink.base import Description
from streamgom.sink.destinations import is_store, open_store
from streamgom.sink.layout import Tuner
from streamgom.sink.publishing.contract import FileStore
from streamgom.sink.selection import Selection


@dataclass(frozen=True)
class Compacted:
    files_before: int
    files_after: int


def compact_source(source: Source) -> dict[str, Compacted]:
    """By each store's address."""
    layout = None
    with ExitStack() as stack:
        if config := config_of(source):
            from streamgom.cost.tuning import tuner

            sink, layout = config.sink, tuner(config)
            places = filter(is_store, filter(None, [*sink.to, *sink.choose, sink.events_to]))
            stores = [stack.enter_context(open_store(at, sink, job_of(config))) for at in places]
        else:
            stores = stack.enter_context(open_source(source, Selection()))
        if not (of_files := [store for store in stores if isinstance(store, FileStore)]):
            raise ConfigError(
                f"{source}: only a store of files has files to merge; name a folder or a table"
            )
        filled = [(store, held) for store in of_files if (held := store.describe())]
        if not filled:
            description_of(of_files)  # says that nothing was written there
        return {
            str(store.address): _compact(store, held, None if held.job == "events" else layout)
            for store, held in filled
        }


def _compact(store: FileStore, description: Description, layout: Tuner | None) -> Compacted:
    before = len(store.files())
    store.compact(description, layout)
    return Compacted(before, len(store.files()))
